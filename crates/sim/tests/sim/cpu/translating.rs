//! Code that is translated into the host's leaves exactly the state of code that is interpreted.

use proptest::prelude::*;
use stm32_mcp_sim::Dice;
use stm32_mcp_sim::cpu::{Shortcuts, Size, State};
use thumb::{ItState, Operation};

use super::*;
use crate::seeded;

const CPACR: u32 = 0xE000_ED88;
const CCR: u32 = 0xE000_ED14;
const MPU_CTRL: u32 = 0xE000_ED94;
const SYST_CSR: u32 = 0xE000_E010;
const FPSCR: u32 = 33;
const INEXACT: u32 = 1 << 4;

/// Numbers at the edges of the integers, of shifts, and of single precision.
const EDGES: [u32; 12] =
    [0, 1, 31, 32, 0x8000, 1 << 31, u32::MAX, 0x0080_0000, 0x3F80_0000, 0x4F00_0000, 0x7F7F_FFFF, 0x7F80_0000];

fn number(dice: &mut Dice) -> u32 {
    match dice.below(4) {
        0 => dice.pick(&EDGES).wrapping_sub(dice.below(4) / 3),
        1 => dice.word(),
        _ => dice.word() & 0x87FF_FFFF | dice.pick(&[0x3800_0000, 0x4000_0000]),
    }
}

/// One that computes, or that loads or stores near r7 or the stack pointer, and changes neither of them.
fn random_instruction(dice: &mut Dice) -> Vec<u16> {
    let mut registers = [UNMAPPED; 16];
    (registers[7], registers[13]) = (DATA, STACK);
    // The bits to set and to clear for: anything, wide data processing, multiplication, transfers, and the FPU.
    let (set, clear) = dice.pick(&[
        (0, 0),
        (0, 0x8000),
        (0xE800, 0),
        (0xF000_FA00, 0x0400),
        (0xFB00, 0x0400),
        (0xE807, 0x0608),
        (0x0A00_EE00, 0x0500_1100),
        (0x0A00_EEB0, 0x0500_1100),
        (0x0A00_EC00, 0x0500_1000),
    ]);
    loop {
        let word = dice.word() & !clear | set;
        let instruction = thumb::decode(MAIN, &word.to_le_bytes(), ItState::OUTSIDE).unwrap();
        let is_wanted = match instruction.operation {
            Operation::Undefined | Operation::Coprocessor | Operation::IfThen(_) | Operation::Hint(_) => false,
            Operation::SupervisorCall(_) | Operation::Breakpoint(_) | Operation::WriteSpecial { .. } => false,
            _ => instruction.written_registers() & (1 << 7 | 1 << 13 | 1 << 15) == 0,
        };
        let is_in_ram = |address: u32| address.wrapping_sub(STACK) < 0xF00;
        if is_wanted && instruction.access(&registers).is_none_or(|access| is_in_ram(access.address)) {
            return [word as u16, (word >> 16) as u16][..instruction.length as usize / 2].to_vec();
        }
    }
}

/// Random instructions, some of them in IT blocks, branched over, or in a function.
fn random_loop(dice: &mut Dice) -> Vec<u16> {
    let mut main = Vec::new();
    while main.len() < 30 {
        let (one, condition) = (random_instruction(dice), dice.below(14) as u16);
        let over = one.len() as u16 - 1;
        main.extend(match dice.below(12) {
            0 => [vec![0xBF08 | condition << 4], one].concat(),
            1 => [vec![dice.pick(&[0xBF04, 0xBF0C]) | condition << 4], one, random_instruction(dice)].concat(),
            2 => [vec![0xD000 | condition << 8 | over], one].concat(),
            3 => [vec![dice.pick(&[0xB100, 0xB900]) | over << 3 | (condition % 7)], one].concat(),
            // bl function; b after. function: push {r4, lr}; the instruction; pop {r4, pc}
            4 => [vec![0xF000, 0xF801, 0xE002 + over, 0xB510], one, vec![0xBD10]].concat(),
            _ => one,
        });
    }
    main.push(0xE000 | (-(main.len() as i16) - 2) as u16 & 0x7FF);
    main
}

/// Gives the registers and some of the memory new values, and starts the loop again.
fn scramble(core: &mut BareCore, dice: &mut Dice) {
    core.write(BareCore::DHCSR, BareCore::HALT);
    for selector in (0..13).chain(64..96) {
        core.set_register(selector, number(dice));
    }
    let status = if dice.below(4) == 0 { dice.word() } else { INEXACT };
    for (selector, value) in [(7, DATA), (FPSCR, status)] {
        core.set_register(selector, value);
    }
    core.write(DATA + 4 * dice.below(32), number(dice));
    core.write(BareCore::DHCSR, BareCore::DEBUG_ON);
}

/// Takes a fault or a tick by returning to the start of the loop:
/// movw r0, #MAIN; str r0, [sp, #24]; ldr r0, [sp, #28]; and r0, r0, #0x200; orr r0, r0, #1 << 24; str r0, [sp, #28]
const START_AGAIN: &[u16] = &[0xF240, 0x1000, 0x9006, 0x9807, 0xF400, 0x7000, 0xF040, 0x7080, 0x9007, BX_LR];

fn random_core(dice: &mut Dice, shortcuts: Shortcuts) -> BareCore {
    let model = dice.pick(&[Model::M4F, Model::M7Double, Model::M33]);
    let mut core = boot(model, [0, 0], &random_loop(dice), START_AGAIN);
    core.set_shortcuts(shortcuts);
    let (protection, caches) = (dice.pick(&[0, 5]), core.read(CCR) | dice.pick(&[0, 3 << 16]));
    for (address, value) in [(CPACR, !0), (MPU_CTRL, protection), (CCR, caches), (SYST_CSR + 4, 997), (SYST_CSR, 7)] {
        core.write(address, value);
    }
    core
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn random_loops_end_alike_whether_translated_or_interpreted(seed: u64) {
        let mut twins = [Shortcuts::Never, Shortcuts::TranslateEagerly].map(|shortcuts| {
            let mut dice = Dice(seed);
            (random_core(&mut dice, shortcuts), dice)
        });
        for _ in 0..60 {
            for (core, dice) in &mut twins {
                scramble(core, dice);
                core.run(dice.below(300).into());
            }
            let [(interpreted, _), (translated, _)] = &mut twins;
            prop_assert!(is_same(interpreted, translated), "seed {}", seed);
        }
        let [interpreted, translated] = twins.map(|(core, _)| core.translated_instructions());
        prop_assert!(interpreted == 0 && translated > 0, "seed {}", seed);
    }
}

/// A core that has run this loop as the host's code.
fn hot(main: &[u16], writes: &[(u32, u32)]) -> BareCore {
    let mut core = m4(main, &[SPIN]);
    core.set_shortcuts(Shortcuts::TranslateEagerly);
    core.write(BareCore::DHCSR, BareCore::DEBUG_ON);
    writes.iter().for_each(|&(address, value)| core.write(address, value));
    core.run(20_000);
    assert!(core.translated_instructions() > core.cpu.instructions() / 2);
    core
}

/// Squares and stores for ever, which cannot be skipped: adds r4, #1; muls r1, r1; adds r1, r1, r4; str r1, [r0]; b
const SQUARE: &[u16] = &[INCREMENT_R4, 0x4349, 0x1909, STR_R1_AT_R0, 0xE7FA];
const WATCH_STORES: fn(u32) -> [(u32, u32); 3] = |address| [(DEMCR, TRCENA), (0xE000_1020, address), (0xE000_1028, 6)];

#[test]
fn code_stays_translated_under_the_mpu_and_beside_a_watchpoint() {
    let mut core = hot(SQUARE, &[&[(MPU_CTRL, 5)][..], &WATCH_STORES(DATA + 32)].concat());
    // The looks for a loop to skip are interpreted, and become rare only with time.
    core.run(1_000_000);
    assert!(core.translated_instructions() > core.cpu.instructions() * 9 / 10);
}

#[test]
fn translated_code_stops_at_a_new_breakpoint_or_watchpoint() {
    let breakpoint = [(0xE000_2000, 3), (0xE000_2008, 1 << 30 | (MAIN + 4) | 1)];
    for (writes, stop) in [(&breakpoint[..], MAIN + 4), (&WATCH_STORES(DATA), MAIN + 8)] {
        let mut core = hot(SQUARE, &[]);
        writes.iter().for_each(|&(address, value)| core.write(address, value));
        assert_eq!((core.run(100), pc(&core)), (State::Halted, stop));
    }
}

#[test]
fn translated_code_obeys_a_new_region_of_the_mpu() {
    // 32 bytes that are read-only and must not be executed.
    for (base, status) in [(DATA, 0x82), (MAIN, 0x01)] {
        let mut core = hot(SQUARE, &[(MPU_CTRL, 5)]);
        core.write(MPU_CTRL + 8, base | 1 << 4);
        core.write(MPU_CTRL + 12, 1 << 28 | 6 << 24 | 4 << 1 | 1);
        core.run(100);
        assert_eq!((exception(&core), core.read(CFSR)), (3, status));
    }
}

#[test]
fn translated_code_is_dropped_when_its_memory_changes() {
    let mut core = hot(SQUARE, &[]);
    core.memory().put(MAIN, &INCREMENT_R5.to_le_bytes());
    let r4 = core.cpu.register(4);
    core.run(600);
    assert_eq!((core.cpu.register(4), core.cpu.register(5)), (r4, 100));
    assert_ne!(core.memory().read(DATA, Size::Word), Some(0));
}
