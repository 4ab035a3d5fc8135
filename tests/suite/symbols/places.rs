//! From names and lines to addresses, and back.

use base::{ErrorCode, Roots};
use stm32_mcp::internals::firmware::{Program, Programs, SourceLine};

use super::programs;
use crate::support::{image, line_of};

fn marked(file: &str, marker: &str) -> u32 {
    line_of(&format!("values/{file}"), marker) as u32
}

fn functions(programs: &Programs, spec: &str) -> Vec<String> {
    let resolved = programs.resolve_breakpoint(spec).unwrap_or_else(|error| panic!("{spec}: {error}"));
    resolved.locations.into_iter().map(|location| location.function.unwrap()).collect()
}

#[test]
fn every_live_copy_is_found() {
    for programs in [programs("values"), programs("values-optimised")] {
        assert_eq!(functions(&programs, "helper"), ["helper"; 2]);
        assert_eq!(functions(&programs, "other.c:helper"), ["helper"]);
        assert_eq!(functions(&programs, "clamp"), ["clamp"; 3]);
        assert_eq!(functions(&programs, &format!("values.h:{}", marked("values.h", "in clamp"))).len(), 3);
    }
    let programs = programs("values-optimised");
    assert_eq!(functions(&programs, "overloaded"), ["overloaded"; 2]);
    assert_eq!(functions(&programs, "Sensor::read"), ["sensors::Sensor::read"]);
    assert_eq!(functions(&programs, "Ring::push"), ["Ring<short int, 3>::push"]);
    assert_eq!(functions(&programs, "HardFault_Handler"), ["Default_Handler"]);
}

#[test]
fn a_line_without_code_moves_forward_and_says_so() {
    let line = marked("main.c", "no code here");
    let resolved = programs("values").resolve_breakpoint(&format!("main.c:{line}")).unwrap();
    assert_eq!(resolved.locations[0].line, Some(line + 1));
    assert!(resolved.locations[0].source.as_ref().unwrap().starts_with("twin += value"));
    assert_eq!(resolved.note.unwrap(), format!("line {line} has no code; moved forward to line {}", line + 1));
}

#[test]
fn a_file_may_be_named_as_any_host_would() {
    let (programs, line) = (programs("values"), marked("other.c", "in consume"));
    for file in [
        "other.c",
        "OTHER.C",
        r"values\other.c",
        "./values/../values/other.c",
        r"C:\Users\me\values\other.c",
        "/elsewhere/other.c",
    ] {
        assert_eq!(functions(&programs, &format!("{file}:{line}")), ["consume"], "{file}");
    }
}

#[test]
fn a_place_that_has_no_code_is_explained() {
    let programs = programs("values");
    for (spec, expected) in [
        ("unused_function", "discarded by the linker"),
        (&format!("other.c:{}", marked("other.c", "never linked")), "discarded by the linker"),
        ("other.c:9999", "last line with code"),
        ("otter.c:3", "Did you mean other.c"),
        ("drivers/other.c:3", "Did you mean hil/firmware/values/other.c"),
        ("factorail", "Did you mean factorial"),
        ("grid", "is data"),
        ("42", "main.c:42"),
    ] {
        let error = programs.resolve_breakpoint(spec).unwrap_err();
        assert!(format!("{error} {}", error.hint).contains(expected), "{spec}: {error:?}");
    }
    assert_eq!(programs.location(4).function, None, "discarded code is not at address 0");
}

#[test]
fn an_inlined_frame_is_at_the_line_of_its_call() {
    let programs = programs("values-optimised");
    let copies =
        programs.resolve_breakpoint(&format!("values.h:{}", marked("values.h", "in clamp"))).unwrap().locations;
    let deepest =
        copies.iter().map(|copy| programs.frame_locations(copy.address.0, false)).max_by_key(Vec::len).unwrap();
    let names: Vec<_> = deepest.iter().map(|frame| frame.function.as_deref().unwrap()).collect();
    assert_eq!(names, ["clamp", "twice_clamped", "inlining"]);
    assert_eq!(deepest[2].line, Some(marked("main.c", "calls an inlined function")));
}

#[test]
fn data_is_named_down_to_the_member() {
    let programs = programs("values");
    let inside = |name, offset| programs.describe_data(programs.symbol(name).unwrap().address + offset).unwrap();
    assert_eq!(inside("message", 18), "message.corners[1].y");
    assert_eq!(inside("grid", 28), "grid[1][0][1]");
}

#[test]
fn source_outside_the_roots_is_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let mut programs = Programs::new(Roots::new(&[folder.path().into()]).unwrap());
    assert_eq!(programs.resolve_breakpoint("main").unwrap_err().code, ErrorCode::NoSymbols);
    programs.set_application(Program::load(&image("values")).unwrap());
    let location = &programs.resolve_breakpoint("main").unwrap().locations[0];
    assert_eq!((location.file.as_deref(), &location.source), (Some("hil/firmware/values/main.c"), &None));
}

#[test]
fn a_project_built_elsewhere_is_found_but_never_stands_in_for_a_dependency() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("src")).unwrap();
    std::fs::write(folder.path().join("src/lib.rs"), "mod ours;").unwrap();
    std::fs::copy(image("values"), folder.path().join("app.elf")).unwrap();
    let mut programs = Programs::new(Roots::new(&[folder.path().into()]).unwrap());
    programs.set_application(Program::load(&folder.path().join("app.elf")).unwrap());
    let text = |file: &str| programs.located(0, None, Some(&SourceLine { file: file.into(), line: 1 })).source;
    assert_eq!(text("C:/ci/app/src/lib.rs").as_deref(), Some("mod ours;"));
    assert_eq!(text("C:/ci/.cargo/registry/src/index/cortex-m-rt-0.7.5/src/lib.rs"), None);
    assert_eq!(text("/rustc/59807616e/library/core/src/lib.rs"), None);
}

#[test]
fn a_rebuilt_file_is_read_again_and_an_unchanged_one_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.elf");
    std::fs::copy(image("values"), &path).unwrap();
    let first = Program::load(&path).unwrap();
    assert!(std::sync::Arc::ptr_eq(&first, &Program::load(&path).unwrap()));
    std::fs::copy(image("dialects"), &path).unwrap();
    assert!(Program::load(&path).unwrap().symbol("iar_leaf").is_some());
}

#[test]
fn a_function_without_statement_marks_keeps_its_lines() {
    let spec = format!("classes.cpp:{}", marked("classes.cpp", "in a template"));
    assert_eq!(functions(&programs("values-optimised"), &spec), ["Ring<short int, 3>::push"]);
}
