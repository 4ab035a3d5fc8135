//! What the debugger learns from a decoded instruction.

use crate::{Destination, Direction, Flow, Instruction, ItState, Register};

const AT: u32 = 0x0800_0102;

/// Checks the encoding against its text, so that each case says what it is.
fn instruction(encoding: u32, text: &str) -> Instruction {
    let (first, second) = if encoding > 0xFFFF { (encoding >> 16, encoding) } else { (encoding, 0) };
    let instruction = Instruction::new(AT, first as u16, second as u16, ItState::OUTSIDE);
    assert_eq!(instruction.to_string(), text);
    instruction
}

#[test]
fn control_flow() {
    let cases = [
        (0xF7FF_FFFC, "bl 0x80000fe", Flow::Call(Destination::Address(0x0800_00FE)), false),
        (0x4798, "blx r3", Flow::Call(Destination::Register(Register(3))), false),
        (0xD102, "bne.n 0x800010a", Flow::Branch(Destination::Address(0x0800_010A)), true),
        (0xB108, "cbz r0, 0x8000108", Flow::Branch(Destination::Address(0x0800_0108)), true),
        (0x4718, "bx r3", Flow::Branch(Destination::Register(Register(3))), false),
        (0xE8DF_F001, "tbb [pc, r1]", Flow::Branch(Destination::Computed), false),
        (0xF852_F023, "ldr.w pc, [r2, r3, lsl #2]", Flow::Branch(Destination::Computed), false),
        (0x4770, "bx lr", Flow::Return, false),
        (0x4774, "bxns lr", Flow::Return, false),
        (0x47A4, "blxns r4", Flow::Call(Destination::Register(Register(4))), false),
        (0xE97F_E97F, "sg", Flow::Next, false),
        (0x46F7, "mov pc, lr", Flow::Return, false),
        (0xBD10, "pop {r4, pc}", Flow::Return, false),
        (0xF85D_FB04, "ldr.w pc, [sp], #4", Flow::Return, false),
        (0xBC10, "pop {r4}", Flow::Next, false),
    ];
    for (encoding, text, flow, conditional) in cases {
        let instruction = instruction(encoding, text);
        assert_eq!((instruction.flow(), instruction.is_conditional()), (flow, conditional), "{text}");
    }
}

#[test]
fn memory_accesses() {
    use Direction::{Load, Store};
    let registers = std::array::from_fn(|number| 0x1000 * number as u32);
    let cases = [
        (0x687B, "ldr r3, [r7, #4]", (Load, 0x7004, 4, 1)),
        (0x4801, "ldr r0, [pc, #4]", (Load, 0x0800_0108, 4, 1)),
        (0xF801_0B01, "strb.w r0, [r1], #1", (Store, 0x1000, 1, 1)),
        (0xF831_0012, "ldrh.w r0, [r1, r2, lsl #1]", (Load, 0x5000, 2, 1)),
        (0xB510, "push {r4, lr}", (Store, 0xCFF8, 8, 4)),
        (0xE952_0102, "ldrd r0, r1, [r2, #-8]", (Load, 0x1FF8, 8, 4)),
        (0xE8C1_0FD2, "stlexh r2, r0, [r1]", (Store, 0x1000, 2, 2)),
        (0xED2D_8B04, "vpush {d8-d9}", (Store, 0xCFF0, 16, 4)),
        (0xE8DF_F001, "tbb [pc, r1]", (Load, 0x0800_1106, 1, 1)),
    ];
    for (encoding, text, expected) in cases {
        let access = instruction(encoding, text).access(&registers).unwrap();
        assert_eq!((access.direction, access.address, access.length, access.alignment), expected, "{text}");
    }
    assert_eq!(instruction(0x1840, "adds r0, r0, r1").access(&registers), None);
}

#[test]
fn stack_growth_and_written_registers() {
    let cases = [
        (0xB510, "push {r4, lr}", Some(8), 0x2000),
        (0xBD10, "pop {r4, pc}", Some(-8), 0xA010),
        (0xB084, "sub sp, #16", Some(16), 0x2000),
        (0xED2D_8B04, "vpush {d8-d9}", Some(16), 0x2000),
        (0x46BD, "mov sp, r7", None, 0x2000),
        (0x4288, "cmp r0, r1", None, 0),
        (0x4798, "blx r3", None, 0xC000),
        (0xFBA2_0103, "umull r0, r1, r2, r3", None, 3),
    ];
    for (encoding, text, growth, written) in cases {
        let instruction = instruction(encoding, text);
        assert_eq!((instruction.stack_growth(), instruction.written_registers()), (growth, written), "{text}");
    }
}

#[test]
fn disassembly_follows_it_blocks_and_stops_at_a_cut() {
    let code = [0x0C, 0xBF, 0x01, 0x20, 0x02, 0x20, 0x03, 0x20, 0x80, 0xB6, 0x00, 0xF0, 0x00];
    let lines: Vec<_> = crate::disassemble(AT, &code).map(|instruction| instruction.to_string()).collect();
    assert_eq!(lines, ["ite eq", "moveq r0, #1", "movne r0, #2", "movs r0, #3", ".inst.n 0xb680"]);
}
