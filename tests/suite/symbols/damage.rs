//! Files that are stripped, damaged or not ELF at all.

use std::ops::Range;
use std::sync::Arc;

use base::ErrorCode;
use proptest::prelude::*;
use stm32_mcp::internals::analysis::value::{Context, FrameContext, Limits, Slot};
use stm32_mcp::internals::firmware::{Program, Programs};

use super::{AtStart, programs_of};
use crate::support::{image, seeded};

fn parsed(bytes: Vec<u8>) -> Option<Programs> {
    Program::parse(&image("mutated"), bytes).ok().map(Arc::new).map(programs_of)
}

/// Where a section's contents are in the file.
fn span(program: &Program, section: &str) -> Option<Range<usize>> {
    let contents = program.section_bytes(section)?;
    let start = contents.as_ptr().addr() - program.bytes().as_ptr().addr();
    Some(start..start + contents.len())
}

#[test]
fn a_stripped_image_still_gives_addresses_and_symbols() {
    let whole = Program::load(&image("values")).unwrap();
    let mut bytes = whole.bytes().to_vec();
    let names = span(&whole, ".shstrtab").unwrap();
    bytes[names].iter_mut().filter(|byte| **byte == b'g').for_each(|byte| *byte = b'_');
    let programs = parsed(bytes).unwrap();
    assert!(!programs.application().unwrap().has_debug_info());

    let location = &programs.resolve_breakpoint("factorial").unwrap().locations[0];
    assert_eq!((location.function.as_deref(), location.line), (Some("factorial"), None));
    assert_eq!(programs.resolve_breakpoint("main.c:20").unwrap_err().code, ErrorCode::NoSymbols);
    assert_eq!(programs.describe_data(whole.symbol("grid").unwrap().address + 8).unwrap(), "grid+8");
    let mut target = AtStart::new(&programs);
    assert_eq!(target.show("(float)single"), Ok("0.1".into()));
    assert_eq!(target.show("u16"), Ok("65535".into()));
}

#[test]
fn a_damaged_unit_fails_alone() {
    let whole = Program::load(&image("values")).unwrap();
    let first_unit = span(&whole, ".debug_info").unwrap().start;
    // Its length, its version, and its entries.
    for damaged in [0..4, 4..6, 60..400] {
        let mut bytes = whole.bytes().to_vec();
        bytes[first_unit..][damaged.clone()].fill(0xee);
        let programs = parsed(bytes).unwrap();
        assert_eq!(programs.application().unwrap().damaged_units(), 1, "{damaged:?}");
        assert_eq!(AtStart::new(&programs).show("storage.state"), Ok("FAILED".into()), "{damaged:?}");
        assert!(programs.resolve_breakpoint("consume").unwrap().locations[0].line.is_some());
        assert_eq!(
            programs.resolve_breakpoint("factorial").unwrap().locations[0].function.as_deref(),
            Some("factorial")
        );
    }
}

#[test]
fn a_wrong_address_table_changes_no_line() {
    let whole = Program::load(&image("values")).unwrap();
    let lines = |program: &Program| {
        let code = program.section(".text").map(|text| text.address..text.address + text.size).unwrap();
        let name = |address| program.function_at(address).map(|function| (function.has_debug_info(), function.name));
        code.step_by(2).map(|address| (program.line_at(address), name(address))).collect::<Vec<_>>()
    };
    let expected = lines(&whole);
    assert!(expected.iter().filter(|(line, _)| line.is_some()).count() > 500);

    let table = span(&whole, ".debug_aranges").unwrap();
    let word = |at: usize| u32::from_le_bytes(*whole.bytes()[at..].first_chunk().unwrap()) as usize;
    let next = |start: &usize| Some(start + 4 + word(*start)).filter(|next| *next < table.end);
    let sets: Vec<_> = std::iter::successors(Some(table.start), next).collect();
    // A set is its length, a version, its unit's offset, two sizes, four bytes of padding, and its ranges.
    type Damage = fn(&mut [u8]);
    let mistakes: [(&str, Damage); 4] = [
        ("no padding, as IAR 8 writes it", |set| set.copy_within(16.., 12)),
        ("the first unit for all", |set| set[6..10].fill(0)),
        ("no unit's offset", |set| set[6] += 1),
        ("the first range alone", |set| set[24..].fill(0)),
    ];
    for (mistake, make) in mistakes {
        let mut bytes = whole.bytes().to_vec();
        sets.iter().for_each(|start| make(&mut bytes[*start..][..4 + word(*start)]));
        let program = Program::parse(&image("mutated"), bytes).unwrap();
        assert!(lines(&program) == expected, "{mistake}");
        assert_eq!(program.damaged_units(), 0, "{mistake}");
    }
}

#[test]
fn a_function_has_a_line_even_if_it_begins_with_an_inlined_call_that_has_none() {
    let whole = Program::load(&image("values-optimised")).unwrap();
    let mut bytes = whole.bytes().to_vec();
    // As IAR writes them, inlined calls have no DW_AT_call_line. This makes each a DW_AT_call_column.
    let abbreviations = &mut bytes[span(&whole, ".debug_abbrev").unwrap()];
    for index in memchr::memmem::find_iter(abbreviations, &[0x59, 0x0b]).collect::<Vec<_>>() {
        abbreviations[index] = 0x57;
    }
    let programs = parsed(bytes).unwrap();
    let functions = whole.symbols().iter().filter_map(|symbol| programs.function_at(symbol.address));
    let lacks_line = |entry| programs.frame_locations(entry, false).last().unwrap().line.is_none();
    let affected: Vec<_> = functions.filter(|it| it.declared_at().is_some() && lacks_line(it.entry)).collect();
    assert!(!affected.is_empty());
    for function in affected {
        let found = programs.search(&function.name).unwrap().matches.remove(0);
        assert_eq!(found.line, function.declared_at().map(|at| at.line), "{}", function.name);
    }
}

#[test]
fn other_files_are_refused_by_name() {
    let whole = std::fs::read(image("values")).unwrap();
    let mut object_file = whole.clone();
    object_file[16] = 1;
    for (bytes, reason) in [
        (b":020000040800F2\n".to_vec(), "not an ELF"),
        (whole[..2000].to_vec(), "cut short"),
        (object_file, "not been linked"),
    ] {
        let error = Program::parse(&image("other"), bytes).unwrap_err();
        assert!(error.code == ErrorCode::InvalidImage && error.message.contains(reason), "{error:?}");
    }
}

/// Asks every kind of question, of every function and variable.
fn interrogate(programs: &Programs) {
    let program = programs.application().unwrap();
    let mut target = AtStart::new(programs);
    let _ = (program.usage(), program.largest_symbols(), program.compilers(), program.difference_from(program));
    for query in ["main", "clamp", "main.c:100", "leaf.c:5", "message", "Diamond", "DEVICE", "in_"] {
        let _ = programs.search(query);
    }
    for symbol in program.symbols().iter().filter(|symbol| symbol.size > 0 && !symbol.weak) {
        let pc = symbol.address.wrapping_add(symbol.size / 2);
        if program.section_at(pc).is_some_and(|section| section.executable) {
            let mut frame = FrameContext { pc, cfa: Some(0x2000_1000), ..FrameContext::default() };
            frame.registers.core = [Some(Slot::live(0x2000_0010)); 16];
            frame.caller = Some(Arc::new(frame.clone()));
            let mut context = Context::new(programs, &mut target, Some(&frame));
            for variable in context.arguments().into_iter().chain(context.locals()) {
                let _ = (variable.value.ty().to_string(), variable.value.render(&mut context, Limits::BRIEF));
            }
            let _ = (
                programs.frame_locations(pc, true),
                programs.function_at(pc).map(|function| programs.after_prologue(&function)),
            );
        } else if let Some((variable, _)) = programs.variable_at(symbol.address) {
            let mut context = Context::new(programs, &mut target, None);
            let _ = (context.variable(&variable).render(&mut context, Limits::BRIEF), programs.describe_data(pc));
        }
    }
}

#[test]
fn no_mutated_image_panics() {
    let originals = ["values-optimised", "dialects"].map(|name| Program::load(&image(name)).unwrap());
    let byte = prop_oneof![any::<u8>(), 0..20u8, Just(0xff)];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), any::<prop::sample::Index>(), byte), 1..8);
    proptest!(seeded(40), |(original in prop::sample::select(originals.to_vec()), edits in edits)| {
        let mut bytes = original.bytes().to_vec();
        let sections = original.sections().iter().filter(|section| !section.allocated);
        let mut spans: Vec<_> = sections.filter_map(|section| span(&original, &section.name)).collect();
        // The headers, and the entries again, which have the most to go wrong.
        spans.extend([16..148, bytes.len() - 40 * original.sections().len()..bytes.len()]);
        spans.extend(std::iter::repeat_n(span(&original, ".debug_info").unwrap(), 8));
        for (which, place, byte) in edits {
            let span = which.get(&spans);
            bytes[span.start + place.index(span.len())] = byte;
        }
        if let Some(programs) = parsed(bytes) {
            interrogate(&programs);
        }
    });
}
