//! The expression language, over the initial values of `hil/firmware/values`.

use base::ErrorCode;
use proptest::prelude::*;
use stm32_mcp::internals::analysis::expr::{Expression, Template, Write};
use stm32_mcp::internals::analysis::value::{Context, FrameContext};
use stm32_mcp::internals::limits::MAX_EXPRESSION_DEPTH;

use super::{AtStart, programs};
use crate::support::seeded;

/// An expression, and how its value is shown. `*` in that stands for an address.
const SHOWN: &[(&str, &str)] = &[
    ("i8", "-128"),
    ("u64", "18364758544493064720"),
    ("single", "0.1"),
    ("letter", "113 'q'"),
    ("failed", "FAILED"),
    ("(state_t)5", "5"),
    ("flags", "{ready = 1, armed = true, trim = -7, colour = BLUE, wide = 95145455, huge = 78187493530, last = -2}"),
    ("frame", "{kind = 7, length = 287454020, low = 1445, straddling = 732819469, scale = 1.5}"),
    ("message.high", "1027"),
    ("message.name", "\"uart\""),
    ("message.text", r#"* "say \"hi\"\n""#),
    ("message.handler", "* <consume>"),
    ("message.handler == consume", "1"),
    ("message.name == \"uart\" && names[0] != \"on\"", "1"),
    ("names[1]", "* \"två\""),
    ("line", "{65, 84, 43, 79, 75, 0, 0, 0} \"AT+OK\""),
    ("grid[1]", "{{7, 8}, {9, 10}, {11, 12}}"),
    ("*cursor@3", "{7, 8, 9}"),
    ("line@2", "{65, 84} \"AT\""),
    ("cursor - grid[0][0]", "6"),
    ("samples", "{0 <repeats 256 times>, ... 344 more}"),
    ("first", "{value = 1, next = * <second>}"),
    ("first.next->next->next->value", "2"),
    ("*secret", "{key = {1, 2, 3, 4}, state = FAILED}"),
    ("main.c::twin * 100 + 'values/other.c'::twin", "1122"),
    ("helper::calls", "0"),
    ("unused_variable", "<discarded by the linker>"),
    ("&_estack", "0x20018000"),
    ("&UART->BRR", "0x40004408"),
    ("READY | BIT(1 + 1)", "36"),
    ("SUM * 3", "7"),
    ("sizeof(struct frame) + sizeof *names[0] + sizeof(int (*)[3])", "24"),
    ("sizeof(*(struct message *)0)", "28"),
    ("-1 < 1u", "0"),
    ("-1 < 1LL", "1"),
    ("u8 - 201", "-1"),
    ("flags.ready - 2", "-1"),
    ("0xffffffff + 1", "0"),
    ("4294967295 + 1", "4294967296"),
    ("-7 / 2 * 10 + -7 % 2", "-31"),
    ("1 ? -1 : 0u", "4294967295"),
    ("0 && 1 / 0 || 1 ? 010 + 0b11 : 1 / 0", "11"),
    ("(u8)-1", "199"),
    ("(uint8_t)-1", "255"),
    ("(bool)0.5 + '\\n' + '\\x01'", "12"),
    ("1e3f / 8 + .5", "125.5"),
    ("*(unsigned *)&single", "1036831949"),
];

#[test]
fn values_are_those_that_c_gives() {
    let mut target = AtStart::new(&programs("values"));
    for (expression, expected) in SHOWN {
        let shown = target.show(expression).unwrap_or_else(|error| panic!("{expression}: {error}"));
        let pattern = format!("^{}$", regex::escape(expected).replace(r"\*", "0x[0-9a-f]{8}"));
        assert!(regex::Regex::new(&pattern).unwrap().is_match(&shown), "{expression} is {shown}, not {expected}");
    }
}

#[test]
fn cpp_names_are_found_by_scope() {
    let mut target = AtStart::new(&programs("values-optimised"));
    for (expression, expected) in [
        ("count", "30"),
        ("sensors::count", "3"),
        ("Sensor::created + sensor.created", "18"),
        ("anonymous", "4"),
        ("counter.alias + 1", "31"),
        ("sensors::Unit::Pascal", "Pascal"),
        ("sizeof('Ring<short int, 3>')", "12"),
        ("(char *)(sensors::Sensor *)(sensors::Counted *)&sensor - (char *)&sensor", "0"),
    ] {
        assert_eq!(target.show(expression), Ok(expected.into()), "{expression}");
    }
}

#[test]
fn a_mistake_gives_its_column_and_a_way_on() {
    use ErrorCode::{InvalidExpression, MemoryUnreadable, SymbolNotFound, TargetRunning};
    let mut target = AtStart::new(&programs("values"));
    for (expression, code, message, hint) in [
        ("1 + mesage", SymbolNotFound, "column 5: there is no `mesage`", "message"),
        ("message.corner", InvalidExpression, "column 9: struct message has no member `corner`", "corners"),
        ("grid[1", InvalidExpression, "column 7: expected `]`", ""),
        ("u8 = 3", InvalidExpression, "column 4: `=` would change the target", "assign"),
        ("u8++", InvalidExpression, "column 3", "assign"),
        ("consume(1)", InvalidExpression, "column 8: functions cannot be called", ""),
        ("twin", InvalidExpression, "ambiguous: main.c::twin, other.c::twin", ""),
        ("LEVEL", InvalidExpression, "ambiguous: 1 in main.c, 2 in other.c", "Stop in the file"),
        ("unused_function", SymbolNotFound, "discarded by the linker", ""),
        ("(struct nod *)0", InvalidExpression, "no type `struct nod`", "node"),
        ("u8 / (1 - 1)", InvalidExpression, "column 4: division by zero", ""),
        ("1 << 32", InvalidExpression, "undefined", "1ULL"),
        ("&flags.trim", InvalidExpression, "a bit field has no address", ""),
        ("message + 1", InvalidExpression, "does not take struct message", ""),
        ("09", InvalidExpression, "not a number", ""),
        ("", InvalidExpression, "column 1: expected a value", ""),
        ("*(struct node *)0x70000000", MemoryUnreadable, "0x70000000", ""),
        ("$pc", TargetRunning, "", ""),
        ("$xspr", InvalidExpression, "no register", "xpsr"),
    ] {
        let error = stm32_mcp::internals::mcp::naming_the_tool(target.show(expression).expect_err(expression));
        assert!(
            error.code == code && error.message.contains(message) && error.hint.contains(hint),
            "{expression}: {error:?}"
        );
    }
}

#[test]
fn a_name_means_what_it_does_in_the_file_that_runs() {
    let programs = programs("values");
    let mut target = AtStart::new(&programs);
    let expression = Expression::parse("twin + LEVEL").unwrap();
    for (function, expected) in [("main", 12), ("consume", 24), ("main", 12)] {
        let frame = FrameContext { pc: programs.symbol(function).unwrap().address, ..FrameContext::default() };
        let mut context = Context::new(&programs, &mut target, Some(&frame));
        assert_eq!(expression.evaluate(&mut context).unwrap().to_u32(&mut context), Ok(expected));
    }
}

#[test]
fn peripherals_are_read_only_when_named() {
    let mut target = AtStart::new(&programs("values"));
    for expression in
        ["data_register", "data_character", "*UART", "&UART->DR", "sizeof(UART->DR + 1)", "1 ? 2 : UART->DR"]
    {
        target.show(expression).unwrap();
        assert!(target.reads.iter().all(|(address, _)| *address < 0x4000_0000), "{expression}: {:x?}", target.reads);
    }
    target.reads.clear();
    target.show("UART->DR & 0xff").unwrap();
    assert_eq!(target.reads, [(0x4000_4404, 4)]);
}

#[test]
fn a_struct_is_read_in_one_go() {
    let mut target = AtStart::new(&programs("values"));
    target.show("flags").unwrap();
    assert_eq!(target.reads.len(), 1);
}

#[test]
fn an_assignment_changes_only_its_own_bits() {
    let programs = programs("values");
    let mut target = AtStart::new(&programs);
    let mut assign = |place: &str, value: &str| {
        let (place, value) = (Expression::parse(place).unwrap(), Expression::parse(value).unwrap());
        place.assignment(&value, &mut Context::new(&programs, &mut target, None)).map(|(_, writes)| writes)
    };
    let address = |name| programs.symbol(name).unwrap().address;
    let memory = |address, bytes: &[u8]| Ok(vec![Write::Memory { address, bytes: bytes.into() }]);
    assert_eq!(assign("flags.trim", "1"), memory(address("flags"), &[0b0000_0111]));
    assert_eq!(assign("state", "FAILED"), memory(address("state"), &[0xfd, 0xff]));
    assert_eq!(assign("single", "1"), memory(address("single"), &1f32.to_le_bytes()));
    assert_eq!(assign("message.name", "\"spi\""), memory(address("message"), b"spi\0\0\0\0\0"));
    assert_eq!(
        assign("message.handler", "other_work"),
        memory(address("message") + 24, &(address("other_work") | 1).to_le_bytes())
    );
    for (place, value, reason) in [
        ("u8", "256", "does not fit"),
        ("flags.trim", "32", "does not fit"),
        ("i32", "1.5", "does not fit"),
        ("message.name", "\"too long\"", "needs 9 bytes"),
        ("u8 + 1", "2", "stored nowhere"),
        ("message", "1", "cannot assign"),
        ("((struct flags *)UART)->ready", "1", "whole register"),
    ] {
        assert!(assign(place, value).unwrap_err().message.contains(reason), "{place} = {value}");
    }
}

#[test]
fn an_assignment_converts_as_the_language_does_and_says_what_is_odd() {
    let programs = programs("values-optimised");
    let mut target = AtStart::new(&programs);
    let mut assign = |place: &str, value: &str| {
        let (place, value) = (Expression::parse(place).unwrap(), Expression::parse(value).unwrap());
        let context = &mut Context::new(&programs, &mut target, None);
        (place.assignment(&value, context).unwrap().1, context.notes().concat())
    };
    let second_base = programs.symbol("sensor").unwrap().address + 12;
    let written = vec![Write::Memory { address: 0x2000_0000, bytes: second_base.to_le_bytes().into() }];
    assert_eq!(assign("*(sensors::Counted **)0x20000000", "&sensor"), (written, String::new()));
    assert!(assign("i8", "200").1.contains("stored as -56"));
    assert!(assign("grid[7][0][0]", "1").1.contains("outside an array"));
}

#[test]
fn a_log_message_shows_values_and_failures() {
    let programs = programs("values");
    let template = Template::parse("{{u8}}={u8} {message.corners[0]} {u8 / 0}").unwrap();
    let message = template.format(&mut Context::new(&programs, &mut AtStart::new(&programs), None));
    assert_eq!(message, "{u8}=200 {x = 1, y = -2} <column 4: division by zero>");
    assert!(Template::parse("{u8").is_err());
    assert!(Template::parse("{nothing}").unwrap().check(&programs, None, None).is_err());
}

#[test]
fn nesting_is_refused_just_past_the_limit() {
    let mut target = AtStart::new(&programs("values"));
    for (before, after) in [("(", ")"), ("!", ""), ("(int)", ""), ("", "+0"), ("1?1:", ""), ("line[0*", "]")] {
        let nested = |depth: usize| format!("{}1{}", before.repeat(depth), after.repeat(depth));
        target.show(&nested(MAX_EXPRESSION_DEPTH / 2 - 1)).unwrap();
        assert_eq!(
            target.show(&nested(MAX_EXPRESSION_DEPTH + 1)).unwrap_err().code,
            ErrorCode::LimitExceeded,
            "{before}{after}"
        );
    }
    let brackets = format!("{}1{}", "(".repeat(MAX_EXPRESSION_DEPTH), ")".repeat(MAX_EXPRESSION_DEPTH));
    assert_eq!(target.show(&brackets), Ok("1".into()));
    assert_eq!(target.show(&"1".repeat(5000)).unwrap_err().code, ErrorCode::LimitExceeded);
}

#[test]
fn no_expression_panics() {
    const PARTS: [&str; 24] = [
        "(",
        ")",
        "[",
        "]",
        "*",
        "&",
        "-",
        "@",
        "::",
        ".",
        "'",
        "\"",
        "\\",
        "é",
        "0x7fffffffffffffff",
        "(u128)",
        "(i128)1<<127",
        "/-1",
        "@4000000000",
        "sizeof",
        "BIT(",
        "(struct hidden[9])",
        "1e999",
        "$",
    ];
    let target = std::cell::RefCell::new(AtStart::new(&programs("values")));
    let edits =
        prop::collection::vec((any::<prop::sample::Index>(), 0..3usize, prop::sample::select(&PARTS[..])), 1..4);
    proptest!(seeded(200), |((good, _) in prop::sample::select(SHOWN), edits in edits)| {
        let mut text: Vec<_> = good.chars().collect();
        for (place, removed, part) in edits {
            let start = place.index(text.len() + 1);
            text.splice(start..text.len().min(start + removed), part.chars());
        }
        match target.borrow_mut().show(&text.into_iter().collect::<String>()) {
            Ok(shown) => prop_assert!(shown.len() < 4096),
            Err(error) => prop_assert!(!error.message.is_empty() && !error.hint.is_empty()),
        }
    });
}

/// A running target with a 64-bit counter at every address, which goes up by `step` before each word is read.
struct Counting {
    now: u64,
    step: u64,
}

impl stm32_mcp::internals::analysis::Target for Counting {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> base::Result<()> {
        for (offset, word) in (address as usize % 8..).step_by(4).zip(buffer.chunks_mut(4)) {
            self.now += self.step;
            word.copy_from_slice(&self.now.to_le_bytes()[offset..][..4]);
        }
        Ok(())
    }

    fn register(&mut self, register: stm32_mcp::internals::chip::cortex_m::CoreRegister) -> base::Result<u32> {
        panic!("{register} was read")
    }

    fn is_running(&self) -> bool {
        true
    }
}

#[test]
fn a_64_bit_counter_is_not_torn_by_its_carry() {
    let (programs, expression) = (programs("values"), Expression::parse("u64").unwrap());
    let read = |now, step| {
        let mut target = Counting { now, step };
        let context = &mut Context::new(&programs, &mut target, None);
        (expression.evaluate(context).unwrap().to_u64(context).unwrap(), context.notes().to_vec())
    };
    for start in 0xffff_fffb..=0xffff_ffff {
        let (value, notes) = read(start, 1);
        assert!((start..start + 8).contains(&value) && notes.is_empty(), "{value:#x} from {start:#x}");
    }
    assert!(read(0, 1 << 32).1[0].starts_with("u64 changes faster"));
}
