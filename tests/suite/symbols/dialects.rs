//! The habits of Keil's and IAR's debug information, from `hil/firmware/dialects`.

use stm32_mcp::internals::analysis::value::{FrameContext, Slot};

use super::{AtStart, programs};

#[test]
fn types_are_read_across_units_and_forms() {
    let mut target = AtStart::new(&programs("dialects"));
    for (expression, expected) in [
        ("device", "{id = 48879, level = -3, owner = 0x20000000 <mode>}"),
        ("DEVICE->level", "-3"),
        ("mode", "NonMaskableInt_IRQn"),
        ("mode + 0", "-14"),
        ("anything + 1", "0x20000005 <device+1>"),
    ] {
        assert_eq!(target.show(expression), Ok(expected.into()), "{expression}");
    }
}

#[test]
fn breakpoints_skip_a_prologue_but_never_a_statement() {
    let programs = programs("dialects");
    let place = |spec| programs.resolve_breakpoint(spec).map(|resolved| resolved.locations[0].to_string());
    // The folder's name is four bytes of GBK, too few to tell the encoding by.
    let in_folder = |spec| place(spec).unwrap().split_once("/USER/").unwrap().1.to_owned();
    assert_eq!([in_folder("main"), in_folder(r"e:\实验\user\main.c:13")], ["main.c:11)", "main.c:14)"]);
    assert_eq!(place("iar_leaf"), Ok("iar_leaf (D:/work/Src/leaf.c:5)".into()));
    assert!(place("dropped").unwrap_err().message.contains("discarded by the linker"));
    assert!(place("leaf.c:21").unwrap_err().message.contains("discarded by the linker"));
}

#[test]
fn locals_hold_only_where_the_compiler_says() {
    let programs = programs("dialects");
    let mut target = AtStart::new(&programs);
    let mut at = |line, expression| {
        let pc = programs.resolve_breakpoint(line).unwrap().locations[0].address.0;
        let mut frame = FrameContext { pc, ..FrameContext::default() };
        for (number, value) in [(0, 0x1255), (4, 7), (13, 0x2000_1000)] {
            frame.registers.core[number] = Some(Slot::live(value));
        }
        target.show_in(expression, Some(&frame)).unwrap()
    };
    assert_eq!(at("main.c:11", "count"), "<optimized out>");
    assert_eq!(at("main.c:12", "count"), "7");
    assert_eq!(at("main.c:12", "&saved_lr"), "0x20001004");
    assert_eq!(at("*main", "saved_lr"), "<not stored yet>");
    assert_eq!(at("leaf.c:5", "code"), "85");
    assert_eq!(at("leaf.c:6", "code"), "<optimized out>");
}
