//! Loops that are skipped leave exactly the state of loops that are run.

use proptest::prelude::*;
use stm32_mcp_sim::Dice;
use stm32_mcp_sim::cpu::{Shortcuts, Trace};

use super::*;
use crate::seeded;

const SYST_CSR: u32 = 0xE000_E010;
const DWT_CTRL: u32 = 0xE000_1000;

/// Counts its calls in the word at `DATA`: ldr r0, [r7]; adds r0, #1; str r0, [r7]; bx lr.
const TICK: &[u16] = &[0x6838, 0x3001, 0x6038, BX_LR];

/// A core with `DATA` in r7, SysTick's registers at r6 and the DWT's at r5, and both counters running.
fn prepared(main: &[u16], low_registers: [u32; 5], reload: u32, control: u32) -> BareCore {
    let mut core = m4(main, TICK);
    core.write(BareCore::DHCSR, BareCore::HALT);
    for (selector, value) in (0..).zip(low_registers.into_iter().chain([DWT_CTRL, SYST_CSR, DATA])) {
        core.set_register(selector, value);
    }
    for (address, value) in [(DEMCR, TRCENA), (DWT_CTRL, 1), (SYST_CSR + 4, reload), (SYST_CSR, control)] {
        core.write(address, value);
    }
    core.write(BareCore::DHCSR, BareCore::DEBUG_ON);
    core
}

/// Runs until this cycle, and returns the work that it took.
fn run_until(core: &mut BareCore, end: u64) -> u64 {
    let mut work = u64::MAX;
    while core.cpu.port.cycles() < end {
        core.with_bus(|cpu, bus| cpu.run_within(bus, end - cpu.port.cycles(), &mut work));
    }
    u64::MAX - work
}

/// Arithmetic on r0 to r4 and the words at `DATA`, reads of the counters, and branches over the next instruction.
fn random_instruction(dice: &mut Dice) -> u16 {
    let (d, m, small) = (dice.below(5) as u16, dice.below(5) as u16, dice.below(4) as u16);
    let pair = m << 3 | d;
    match dice.below(16) {
        0..=3 => dice.pick(&[0x3000, 0x3800, 0x2800]) | d << 8 | dice.pick(&[1, 1, 2, 3, 128, 255]),
        4 => dice.pick(&[0x1800, 0x1A00]) | (dice.below(5) as u16) << 6 | pair,
        5 => dice.pick(&[0x0000, 0x0800, 0x1000]) | (dice.below(32) as u16) << 6 | pair,
        6 | 7 => 0x4000 | (dice.below(16) as u16) << 6 | pair,
        8 => 0xB200 | small << 6 | pair,
        9..=11 => dice.pick(&[0x6000, 0x6800, 0x7000, 0x7800, 0x8000, 0x8800]) | small << 6 | 7 << 3 | d,
        12 => dice.pick(&[0x6868, 0x6830, 0x68B0]) | d,
        13 => 0xBF08 | (dice.below(14) as u16) << 4,
        _ => 0xD000 | (dice.below(14) as u16) << 8,
    }
}

fn random_loop(dice: &mut Dice) -> BareCore {
    let mut main: Vec<u16> = (0..1 + dice.below(7)).map(|_| random_instruction(dice)).collect();
    // An instruction that is repeated in the same registers makes a counter in memory more likely.
    if dice.below(2) == 0 {
        let width = dice.pick(&[0x6078, 0x7178, 0x80F8]);
        main.splice(0..0, [width | 0x0800, dice.pick(&[0x3001, 0x3801, 0x3003]), width]);
    }
    main.push(NOP);
    let back = |from: usize| (-(from as i16) - 2) as u16;
    main.push(0xD000 | (dice.below(14) as u16) << 8 | back(main.len()) & 0xFF);
    main.push(INCREMENT_R4);
    main.push(0xE000 | back(main.len()) & 0x7FF);
    let edge = |dice: &mut Dice| dice.pick(&[0, 0, 1 << 8, 1 << 15, 1 << 16, 1 << 31, 0xFFFF_0000u32]);
    let registers = [(); 5].map(|()| edge(dice).wrapping_add((dice.word() as i32 >> dice.pick(&[31, 22, 19])) as u32));
    prepared(&main, registers, 500 + dice.below(9000), dice.pick(&[0, 1, 3, 5, 7, 7]))
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn random_loops_end_alike_whether_skipped_or_run_and_however_time_is_cut(seed: u64) {
        const CYCLES: u64 = 20_000;
        let mut skipped = 0;
        for seed in (0..50).map(|index| seed.wrapping_add(index)) {
            let [mut run, mut eager, mut sliced] = [(); 3].map(|()| random_loop(&mut Dice(seed)));
            run.set_shortcuts(Shortcuts::Never);
            eager.set_shortcuts(Shortcuts::SkipEagerly);
            run_until(&mut run, CYCLES);
            skipped += u32::from(run_until(&mut eager, CYCLES) < CYCLES / 2);
            let mut dice = Dice(seed);
            while sliced.cpu.port.cycles() < CYCLES {
                let end = sliced.cpu.port.cycles() + 1 + u64::from(dice.below(3000));
                run_until(&mut sliced, end.min(CYCLES));
            }
            prop_assert!(is_same(&mut run, &mut eager) && is_same(&mut run, &mut sliced), "seed {}", seed);
        }
        prop_assert!(skipped >= 10, "only {} of 50 loops were skipped", skipped);
    }
}

/// Each starts again when it ends.
const WAITS: [(&str, &[u16]); 8] = [
    // ldr r1, [r7]; bl get; subs r0, r0, r1; cmp r0, #5; bcc; b. get: push {r7}; ldr r0, [r7]; pop {r7}; bx lr
    ("HAL_Delay", &[0x6839, 0xF000, 0xF804, 0x1A40, 0x2805, 0xD3FA, 0xE7F8, 0xB480, 0x6838, 0xBC80, BX_LR]),
    // cpsid i; ldr r0, [r7, #4]; dsb; cpsie i; cmp r0, #0; beq
    ("an idle task", &[0xB672, 0x6878, 0xF3BF, 0x8F4F, 0xB662, 0x2800, 0xD0F8]),
    // movs r0, #3; subs r0, #1; bne; b
    ("a loop in a loop", &[0x2003, 0x3801, 0xD1FD, 0xE7FB]),
    // mov r0, r2; subs r0, #1; bne; b
    ("a count in a register", &[0x4610, 0x3801, 0xD1FD, 0xE7FB]),
    // str r3, [r7, #4]; ldr r0, [r7, #4]; adds r0, #1; str r0, [r7, #4]; cmp r0, r2; blt; b
    ("a count in memory", &[0x607B, 0x6878, 0x3001, 0x6078, 0x4290, 0xDBFA, 0xE7F8]),
    // ldr r1, [r5, #4]; ldr r0, [r5, #4]; subs r0, r0, r1; cmp r0, r2; bcc; b
    ("the cycle counter", &[0x6869, 0x6868, 0x1A40, 0x4290, 0xD3FB, 0xE7F9]),
    // ldr r0, [r6]; lsls r0, r0, #15; bpl; b
    ("SysTick's count flag", &[0x6830, 0x03C0, 0xD5FC, 0xE7FB]),
    // ldr r0, [r6, #8]; cmp r0, #200; bhi; b
    ("SysTick's value", &[0x68B0, 0x28C8, 0xD8FC, 0xE7FB]),
];

#[test]
fn the_waits_of_real_firmware_are_skipped_also_under_the_mpu_a_watchpoint_and_a_trace() {
    const CYCLES: u64 = 1_000_000;
    for (name, main) in WAITS {
        let [mut run, mut skipping] = [Shortcuts::Never, Shortcuts::WhenWorthwhile].map(|shortcuts| {
            let mut core = prepared(main, [0, 0, 70_000, 0, 0], 83_999, 7);
            for (address, value) in [(0xE000_ED94, 5), (DWT_CTRL + 0x20, DATA + 32), (DWT_CTRL + 0x28, 7)] {
                core.write(address, value);
            }
            core.set_shortcuts(shortcuts);
            core.trace = Some(Trace::new(50));
            core
        });
        assert!(run_until(&mut run, CYCLES) > CYCLES - 1000, "{name}");
        let work = run_until(&mut skipping, CYCLES);
        assert!(work < CYCLES / 20, "{name} took {work}");
        assert!(is_same(&mut run, &mut skipping), "{name}");
        let traces = [run, skipping].map(|core| core.trace.unwrap());
        let [run, skipping] = traces.map(|it| (it.total(), it.coverage(), it.recent().collect::<Vec<_>>()));
        assert_eq!(run, skipping, "{name}");
    }
}
