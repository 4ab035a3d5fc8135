//! Halting, stepping, breakpoints, watchpoints and vector catch, as a debugger sees them.

use stm32_mcp_sim::cpu::{Reset, State};

use super::*;

const DHCSR: u32 = BareCore::DHCSR;
const STEP: u32 = BareCore::DEBUG_ON | 4;
const MASK_INTERRUPTS: u32 = 8;
const DFSR: u32 = 0xE000_ED30;
const FP_CTRL: u32 = 0xE000_2000;
const DWT_CTRL: u32 = 0xE000_1000;

fn debugged(mut core: BareCore) -> BareCore {
    core.write(DHCSR, BareCore::DEBUG_ON);
    core
}

fn watch(core: &mut BareCore, comparator: u32, [address, mask, function]: [u32; 3]) {
    core.write(DEMCR, TRCENA);
    for (offset, value) in [(0, address), (4, mask), (8, function)] {
        core.write(DWT_CTRL + 0x20 + 16 * comparator + offset, value);
    }
}

#[test]
fn a_halt_needs_the_key_and_is_counted() {
    let mut core = m4(&[INCREMENT_R4, LOOP_BACK], &[]);
    let halts = core.cpu.halt_count();
    core.write(DHCSR, 3);
    assert_eq!(core.run(100), State::Running);
    assert_eq!((core.read(DHCSR) >> 24, core.read(DHCSR) >> 24), (3, 0), "the sticky bits clear when read");
    core.write(0xE000_EDF4, 4);
    assert_eq!(core.read(DHCSR) & 1 << 16, 0, "a running core gives no register");

    core.write(DHCSR, BareCore::HALT);
    let count = core.cpu.register(4);
    assert_eq!((core.run(100), core.cpu.register(4)), (State::Halted, count));
    assert_eq!((core.read(DHCSR), core.read(DFSR), core.cpu.halt_count()), (0x0003_0003, 1, halts + 1));
}

#[test]
fn a_step_enters_a_pending_interrupt_unless_masked() {
    let mut core = m4(&[NOP, NOP], &[]);
    core.write(DHCSR, BareCore::HALT | MASK_INTERRUPTS);
    core.write(ISER, 1);
    core.write(ISPR, 1);
    core.write(DHCSR, STEP | MASK_INTERRUPTS);
    assert_eq!((core.cpu.state(), pc(&core)), (State::Halted, MAIN + 2));
    core.write(DHCSR, STEP);
    assert_eq!((core.cpu.state(), pc(&core), exception(&core)), (State::Halted, HANDLER, 16));
}

#[test]
fn steps_go_through_an_it_block_a_wfi_and_a_fault_one_at_a_time() {
    // cmp r0, r0; ite ne
    let mut core = m4(&[0x4280, 0xBF14, INCREMENT_R4, INCREMENT_R5, WFI, UDF], &[]);
    core.write(DHCSR, BareCore::HALT);
    let places = [(); 6].map(|()| {
        core.write(DHCSR, STEP);
        pc(&core)
    });
    assert_eq!(places, [MAIN + 2, MAIN + 4, MAIN + 6, MAIN + 8, MAIN + 10, HANDLER]);
    assert_eq!((core.cpu.register(4), core.cpu.register(5)), (0, 1));
}

#[test]
fn a_comparator_breaks_in_code_that_has_already_run() {
    for model in [Model::M0Plus, Model::M3, Model::M4F] {
        let mut core = debugged(boot(model, [0, 0], &[INCREMENT_R4, LOOP_BACK], &[]));
        core.run(100);
        core.write(FP_CTRL + 8, 2 << 30 | MAIN | 1);
        core.write(FP_CTRL, 1);
        assert_eq!(core.run(100), State::Running, "enabling needs the key bit");
        core.write(FP_CTRL, 3);
        assert_eq!((core.run(100), pc(&core), core.read(DFSR)), (State::Halted, MAIN + 2, 2));
        core.write(DHCSR, STEP);
        assert_eq!(pc(&core), MAIN + 2, "a step does not get past an armed comparator");
        core.write(FP_CTRL + 8, 0);
        core.write(DHCSR, BareCore::DEBUG_ON);
        assert_eq!(core.run(100), State::Running);
    }
}

#[test]
fn bkpt_halts_even_where_its_condition_fails_and_keeps_the_it_state() {
    // cmp r0, r0; itt ne; bkpt
    let mut core = debugged(m4(&[0x4280, 0xBF1C, 0xBE00, NOP], &[]));
    assert_eq!((core.run(100), pc(&core), core.cpu.register(16)), (State::Halted, MAIN + 4, 0x6100_1C00));
}

#[test]
fn bkpt_without_a_debugger_goes_to_the_monitor_or_to_hard_fault() {
    for (monitor, expected) in [(0, (3, 1 << 31)), (1 << 16, (12, 0))] {
        let mut core = m4(&[0xBE00], &[]);
        core.write(DEMCR, monitor);
        core.run(100);
        assert_eq!(((exception(&core), core.read(HFSR)), stacked_pc(&mut core)), (expected, MAIN));
    }
}

#[test]
fn a_watchpoint_halts_after_the_access_that_matches() {
    // The last is strb r1, [r0, #2].
    let code = [LDR_R1_AT_R0, STR_R1_AT_R0, 0x7081];
    let cases = [
        ([DATA, 2, 5], Some(2)),
        ([DATA, 2, 6], Some(4)),
        ([DATA + 3, 0, 7], Some(2)),
        ([DATA + 4, 2, 7], None),
        ([DATA + 0x40, 7, 6], Some(4)),
        ([MAIN + 4, 0, 4], Some(6)),
    ];
    for (comparator, stop) in cases {
        let mut core = debugged(m4(&code, &[]));
        watch(&mut core, 3, comparator);
        core.write(DATA, 1);
        let halted = core.run(100) == State::Halted;
        assert_eq!(halted.then(|| pc(&core) - MAIN), stop, "{comparator:x?}");
        let matched = [(); 2].map(|()| core.read(DWT_CTRL + 0x58) >> 24);
        assert_eq!((core.read(DFSR), matched), if halted { (4, [1, 0]) } else { (0, [0, 0]) });
    }
}

#[test]
fn a_watchpoint_can_wait_for_a_value_or_a_cycle() {
    // adds r1, #1; str; b back
    let code = [0x3101, STR_R1_AT_R0, 0xE7FC];
    let mut core = debugged(m4(&code, &[]));
    watch(&mut core, 0, [DATA, 0, 0]);
    watch(&mut core, 1, [7, 0, 0x906]);
    assert_eq!((core.run(1000), core.read(DATA)), (State::Halted, 7));

    let mut core = debugged(m4(&code, &[]));
    watch(&mut core, 0, [400, 0, 0x84]);
    core.write(DWT_CTRL, 1);
    assert_eq!((core.run(1000), core.read(DWT_CTRL + 4)), (State::Halted, 400));
}

#[test]
fn vector_catch_halts_before_the_handler_that_is_entered() {
    const USAGE_FAULT_ON: u32 = 1 << 18;
    let (state_errors, hard_errors) = (1 << 7, 1 << 10);
    for (shcsr, catch, caught) in [
        (0, hard_errors, true),
        (0, state_errors, false),
        (USAGE_FAULT_ON, state_errors, true),
        (USAGE_FAULT_ON, hard_errors, false),
    ] {
        let mut core = debugged(m4(&[UDF], &[NOP]));
        core.write(0xE000_ED24, shcsr);
        core.write(DEMCR, catch);
        core.run(100);
        assert_eq!((pc(&core), core.read(DFSR)), if caught { (HANDLER, 8) } else { (HANDLER + 2, 0) });
    }
}

#[test]
fn a_system_reset_keeps_the_debug_blocks_and_power_on_does_not() {
    let mut core = debugged(m4(&[NOP], &[]));
    core.write(DEMCR, 1);
    core.write(FP_CTRL, 3);
    core.run(100);
    core.write(0xE000_ED0C, 0x05FA_0004);
    assert!(core.cpu.take_reset_request());
    core.cpu.hold_in_reset();
    assert_eq!([(); 2].map(|()| core.read(DHCSR) >> 25), [1, 1]);
    core.reset(Reset::System);
    assert_eq!((core.cpu.state(), pc(&core), core.read(DFSR), core.read(FP_CTRL)), (State::Halted, MAIN, 8, 0x261));
    core.write(DEMCR, 0);
    core.reset(Reset::System);
    assert_eq!(core.run(100), State::Running, "without the catch, a reset ends a halt");
    core.reset(Reset::PowerOn);
    assert_eq!((core.cpu.state(), core.read(DEMCR), core.read(FP_CTRL)), (State::Running, 0, 0x260));
}

#[test]
fn code_in_ram_is_decoded_again_whoever_changes_it() {
    let movs_r4 = |value: u32| u32::from(BX_LR) << 16 | 0x2400 | value;
    // adds r2, r0, #1; blx r2; bkpt; str; blx r2; bkpt; blx r2; bkpt
    let code = [0x1C42, 0x4790, 0xBE00, STR_R1_AT_R0, 0x4790, 0xBE00, 0x4790, 0xBE00];
    let mut core = debugged(boot(Model::M4F, [DATA, movs_r4(2)], &code, &[]));
    for (round, written_by_debugger) in [(1, true), (2, false), (3, true)] {
        if written_by_debugger {
            core.write(DATA, movs_r4(round));
        }
        core.write(DHCSR, BareCore::DEBUG_ON);
        assert_eq!((core.run(100), core.cpu.register(4)), (State::Halted, round));
        core.set_register(15, pc(&core) + 2);
    }
}

#[test]
fn code_is_decoded_again_when_flash_changes_under_an_alias() {
    let mut core = m4(&[INCREMENT_R4, LOOP_BACK], &[]);
    core.memory().alias(0x0800_1000, 0, 0x300);
    core.run(100);
    assert!(core.memory().put(0x0800_1000 + MAIN + 1, &[0x35]));
    core.run(30);
    assert_eq!(core.cpu.register(5), 10);
}

#[test]
fn each_core_identifies_itself() {
    let cores = [
        (Model::M0Plus, 0x410C_C601, 0x040, 2, 3, 0x08),
        (Model::M3, 0x411F_C231, 0x260, 4, 5, 0x00),
        (Model::M4F, 0x410F_C241, 0x260, 4, 5, 0x0C),
    ];
    for (model, cpuid, breakpoints, watchpoints, blocks, scs_part) in cores {
        let mut core = boot(model, [0, 0], &[], &[]);
        assert_eq!(
            (core.read(0xE000_ED00), core.read(FP_CTRL), core.read(DWT_CTRL) >> 28),
            (cpuid, breakpoints, watchpoints)
        );
        let entries: Vec<_> = (0..8).map(|index| core.read(0xE00F_F000 + 4 * index)).collect();
        assert_eq!(entries[..3], [0xFFF0_F003, 0xFFF0_2003, 0xFFF0_3003]);
        assert_eq!(entries.iter().filter(|&entry| entry & 1 != 0).count(), blocks);
        let identity = [0, 1, 2, 4, 5, 6, 7].map(|index| core.read(0xE000_EFE0 + 4 * index));
        assert_eq!(identity, [scs_part, 0xB0, 0x0B, 0x0D, 0xE0, 0x05, 0xB1]);
    }
}

#[test]
fn firmware_that_polls_the_dhcsr_sees_its_own_instructions_retire() {
    let mut core = boot(Model::M4F, [DHCSR, 0], &[LDR_R1_AT_R0, LOOP_BACK], &[]);
    core.run(100);
    assert_eq!(core.cpu.register(1) >> 24, 1);
}

#[test]
fn firmware_sees_the_debugger_except_on_an_m0() {
    for (model, seen) in [(Model::M0Plus, 0), (Model::M4F, 1)] {
        let mut core = debugged(boot(model, [DHCSR, 0], &[LDR_R1_AT_R0], &[]));
        core.run(100);
        assert_eq!(core.cpu.register(1) & 1, seen);
    }
}
