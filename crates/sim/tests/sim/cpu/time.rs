//! SysTick, the cycle counter, sleep and interrupt lines.

use stm32_mcp_sim::Irq;
use stm32_mcp_sim::cpu::State;

use super::*;

const SYST_CSR: u32 = 0xE000_E010;
const CYCCNT: u32 = 0xE000_1004;
const WFE: u16 = 0xBF20;

fn tick_every(core: &mut BareCore, period: u32, control: u32) {
    core.write(SYST_CSR + 4, period - 1);
    core.write(SYST_CSR, control);
}

#[test]
fn systick_keeps_its_period_whether_the_core_works_spins_or_sleeps() {
    for main in [&[INCREMENT_R4, LOOP_BACK][..], &[SPIN], &[WFI, LOOP_BACK]] {
        for (control, ticks) in [(7, 80), (3, 10), (5, 0)] {
            let mut core = m4(main, &[INCREMENT_R5, BX_LR]);
            tick_every(&mut core, 1000, control);
            core.run(80_500);
            assert_eq!(core.cpu.register(5), ticks);
        }
    }
}

#[test]
fn waiting_costs_no_work_and_says_how_long_it_will_last() {
    for (main, state) in [(SPIN, State::Running), (WFI, State::Sleeping)] {
        let mut core = m4(&[main], &[]);
        assert_eq!(core.with_bus(|cpu, bus| cpu.run_within(bus, 1 << 40, &mut 200)), 1 << 40);
        assert_eq!((core.cpu.state(), core.idle_cycles()), (state, None));
        tick_every(&mut core, 5000, 7);
        core.run(1000);
        assert_eq!(core.idle_cycles(), Some(4000));
    }
}

#[test]
fn the_debugger_does_not_take_the_count_flag() {
    let mut core = boot(Model::M4F, [SYST_CSR, 0], &[WFE, LDR_R1_AT_R0], &[]);
    tick_every(&mut core, 1000, 5);
    core.run(1200);
    assert_eq!([(); 2].map(|()| core.read(SYST_CSR)), [0x1_0005; 2]);
    assert_eq!(core.read(SYST_CSR + 8), 800);
    core.cpu.port.send_event();
    core.run(10);
    assert_eq!((core.cpu.register(1), core.read(SYST_CSR)), (0x1_0005, 5));
}

#[test]
fn counters_stand_still_in_a_halt_and_the_cycle_counter_in_sleep() {
    let mut core = m4(&[NOP, NOP, WFI], &[]);
    core.write(0xE000_1000, 1);
    assert_eq!(core.read(0xE000_1000) & 1, 0, "the DWT needs TRCENA");
    core.write(DEMCR, TRCENA);
    core.write(0xE000_1000, 1);
    tick_every(&mut core, 1000, 5);
    core.run(100);
    assert_eq!((core.read(CYCCNT), core.read(0xE000_101C)), (3, MAIN + 6));
    core.cpu.set_clocked_in_sleep(true);
    core.run(100);
    core.write(BareCore::DHCSR, BareCore::HALT);
    core.run(100);
    assert_eq!((core.read(CYCCNT), core.read(SYST_CSR + 8), core.read(0xE000_101C)), (103, 800, u32::MAX));
}

#[test]
fn a_line_that_stays_high_interrupts_again_and_a_pulse_once() {
    let mut core = m4(&[], &[INCREMENT_R5, BX_LR]);
    core.write(ISER, 1 << 3);
    core.cpu.port.pulse_irq(Irq(3));
    core.run(500);
    assert_eq!(core.cpu.register(5), 1);
    core.cpu.port.set_irq(Irq(3), true);
    core.run(500);
    core.cpu.port.set_irq(Irq(3), false);
    core.run(100);
    let count = core.cpu.register(5);
    core.run(500);
    assert!(count > 10 && core.cpu.register(5) == count && exception(&core) == 0, "{count}");
}

#[test]
fn a_disabled_interrupt_ends_wfe_only_with_sevonpend() {
    for (scr, state) in [(0, State::Sleeping), (1 << 4, State::Running)] {
        let mut core = m4(&[WFE], &[]);
        core.write(SCR, scr);
        assert_eq!(core.run(100), State::Sleeping);
        core.cpu.port.pulse_irq(Irq(0));
        assert_eq!((core.run(100), exception(&core)), (state, 0));
    }
}

#[test]
fn sleep_on_exit_never_returns_to_the_thread() {
    let mut core = m4(&[WFI, INCREMENT_R4], &[INCREMENT_R5, BX_LR]);
    core.write(SCR, 2);
    tick_every(&mut core, 100, 7);
    assert_eq!((core.run(1050), core.cpu.register(4), core.cpu.register(5)), (State::Sleeping, 0, 10));
}

#[test]
fn armv6_m_returns_from_a_tick_whatever_bit_0_of_the_code() {
    // `movs r0, #8`, `negs r0, r0` and `bx r0`.
    let mut core = boot(Model::M0Plus, [0, 0], &[SPIN], &[INCREMENT_R5, 0x2008, 0x4240, 0x4700]);
    tick_every(&mut core, 100, 7);
    core.run(1090);
    assert_eq!((exception(&core), core.cpu.register(5)), (0, 10));
}

#[test]
fn deep_sleep_stops_systick_but_a_line_ends_it() {
    let mut core = m4(&[WFI], &[]);
    core.write(SCR, 4);
    core.write(ISER, 1);
    tick_every(&mut core, 100, 7);
    assert_eq!((core.run(1000), core.idle_cycles()), (State::DeepSleep, None));
    core.cpu.port.set_irq(Irq(0), true);
    assert_eq!(core.idle_cycles(), Some(0));
    assert_eq!((core.run(50), exception(&core)), (State::Running, 16));
}

#[test]
fn all_240_interrupts_can_be_taken_in_order_of_priority() {
    let vectors = [STACK].into_iter().chain([0x401; 255]).chain([u32::from(SPIN)]);
    let flash: Vec<u8> = vectors.flat_map(u32::to_le_bytes).collect();
    let mut core = BareCore::with_interrupts(Model::M4F, &flash, 240);
    assert_eq!(core.read(0xE000_E004), 7, "ICTR");
    for (irq, priority) in [(111u32, 0xF0), (112, 0xC0), (239, 0x80)] {
        let (word, bit) = (irq / 32 * 4, 1 << (irq % 32));
        core.write(0xE000_E400 + irq / 4 * 4, priority << (irq % 4 * 8));
        core.write(ISER + word, bit);
        core.cpu.port.pulse_irq(Irq(irq as u16));
        assert_eq!(core.read(ISPR + word), bit);
        core.run(100);
        assert_eq!(exception(&core), 16 + irq);
    }
}
