//! Timers and watchdogs, and how DBGMCU freezes them.

use super::rig::*;

const TIM2: u32 = 0x4000_0000;
const DIER: u32 = 0x0C;
const SR: u32 = 0x10;
const EGR: u32 = 0x14;
const CCMR1: u32 = 0x18;
const CCER: u32 = 0x20;
const CNT: u32 = 0x24;
const PSC: u32 = 0x28;
const ARR: u32 = 0x2C;
const CCR1: u32 = 0x34;
const IWDG: u32 = 0x4000_3000;
const WWDG: u32 = 0x4000_2C00;

/// Starts TIM2 counting microseconds, with its first channel on PA0.
fn start_tim2(rig: &Rig, control: u32, settings: &[(u32, u32)]) {
    rig.enable_on_apb1(0);
    rig.route(0, if rig.board.device() == G0 { 2 } else { 1 }, true);
    let start = [(PSC, rig.map.hsi_hz / 1_000_000 - 1), (EGR, 1), (SR, 0), (0, control | 1)];
    rig.write_all(&settings.iter().chain(&start).map(|&(offset, value)| (TIM2 + offset, value)).collect::<Vec<_>>());
}

#[test]
fn a_timer_counts_and_interrupts_on_update() {
    for (device, interrupt) in [(F1, 28), (F4, 28), (G0, 15), (G4, 28)] {
        let rig = Rig::new(device);
        start_tim2(&rig, 0, &[(ARR, 2499), (DIER, 1), (CCR1, 1500)]);
        let state = || rig.access(4, &[(TIM2 + CNT, None), (TIM2 + SR, None)]).map(|read| (read[0], read[1] & 3));
        assert_eq!([state(), state(), state()], [Ok((1000, 0)), Ok((2000, 2)), Ok((500, 3))], "{device}");
        assert!(rig.is_pending(interrupt));
        rig.wait_ms(3_600_000);
        assert_eq!(rig.read(TIM2 + CNT), 0, "after an hour and 5 ms");
    }
}

#[test]
fn the_prescaler_waits_for_an_update_and_a_divided_bus_doubles_the_clock() {
    let rig = Rig::new(F4);
    rig.write_all(&[(0x4002_3808, 5 << 10), (0x4002_3840, 1), (TIM2 + PSC, 99), (TIM2, 1)]);
    assert_eq!(rig.read(TIM2 + CNT), 8000);
    rig.write(TIM2 + EGR, 1);
    assert_eq!(rig.read(TIM2 + CNT), 80);
}

#[test]
fn one_pulse_mode_stops_the_counter() {
    let rig = Rig::new(F4);
    start_tim2(&rig, 8, &[(ARR, 299)]);
    assert_eq!([rig.read(TIM2), rig.read(TIM2 + CNT), rig.read(TIM2 + SR) & 1], [8, 0, 1]);
}

/// The lengths of the first whole high and low phases on PA0, in microseconds.
fn phases(rig: &Rig) -> (u64, u64) {
    let edges = rig.edges("PA0", 900, 1);
    let rise = edges.iter().position(|edge| edge.1).expect("the pin rises");
    (edges[rise + 1].0 - edges[rise].0, edges[rise + 2].0 - edges[rise + 1].0)
}

#[test]
fn compare_modes_shape_the_pin() {
    // CR1, CCMR1, CCER and the phases, for ARR = 199 and CCR1 = 50.
    for (control, mode, enable, expected) in [
        (0x00, 0x60, 1, (50, 150)),
        (0x00, 0x70, 1, (150, 50)),
        (0x00, 0x60, 3, (150, 50)),
        (0x10, 0x60, 1, (51, 149)),
        (0x20, 0x60, 1, (100, 298)),
        (0x00, 0x30, 1, (200, 200)),
    ] {
        let rig = Rig::new(F4);
        start_tim2(&rig, control, &[(ARR, 199), (CCR1, 50), (CCMR1, mode), (CCER, enable)]);
        assert_eq!(phases(&rig), expected, "{control:#x} {mode:#x} {enable}");
    }
}

#[test]
fn a_preloaded_duty_cycle_starts_with_the_next_period() {
    for device in FAMILIES {
        let rig = Rig::new(device);
        start_tim2(&rig, 0, &[(ARR, 3999), (CCR1, 500), (CCMR1, 0x68), (CCER, 1)]);
        // One millisecond into the first period.
        rig.write(TIM2 + CCR1, 3000);
        assert_eq!(rig.edges("PA0", 80, 100), [(30, true), (60, false), (70, true)], "{device}");
    }
}

#[test]
fn an_input_edge_is_captured() {
    let rig = Rig::new(F4);
    start_tim2(&rig, 0, &[(CCMR1, 1), (CCER, 1)]);
    rig.wait_ms(7);
    rig.drive("PA0", Some(true));
    assert_eq!([rig.read(TIM2 + SR), rig.read(TIM2 + CCR1), rig.read(TIM2 + SR)], [2, 7000, 0]);
}

#[test]
fn a_motor_timer_needs_moe_and_lets_go_when_frozen() {
    let rig = Rig::new(F4);
    let tim1 = 0x4001_0000;
    rig.route(7, 1, true);
    rig.write_all(&[(0x4002_3844, 1), (tim1 + CCMR1, 0x50), (tim1 + CCER, 4), (tim1, 1)]);
    let complement = || rig.board.with_bench(|_, pins| pins.chip_drive(pin("PA7")));
    assert_eq!(complement(), None);
    rig.write(tim1 + 0x44, 0x8000);
    rig.halt();
    assert_eq!(complement(), Some(true));
    assert_ne!(rig.read(tim1 + CNT), rig.read(tim1 + CNT));
    rig.write(0xE004_200C, 1);
    assert_eq!((complement(), rig.read(tim1 + CNT)), (None, rig.read(tim1 + CNT)));
}

/// Starts the independent watchdog with about 100 ms to go.
fn start_watchdog(rig: &Rig) {
    let reload = if rig.board.device() == F1 { 124 } else { 99 };
    rig.write_all(&[(IWDG, 0xCCCC), (IWDG, 0x5555), (IWDG + 4, 3), (IWDG + 8, reload), (IWDG, 0xAAAA)]);
}

/// Whether the chip resets within so many milliseconds.
fn resets_within(rig: &Rig, milliseconds: u64) -> bool {
    let before = rig.board.counters().resets;
    rig.wait_ms(milliseconds);
    rig.board.counters().resets > before
}

#[test]
fn the_independent_watchdog_bites_unless_fed() {
    for device in FAMILIES {
        let rig = Rig::new(device);
        start_watchdog(&rig);
        assert!(!resets_within(&rig, 90));
        rig.write_all(&[(IWDG + 8, 1), (IWDG, 0xAAAA)]);
        assert!(!resets_within(&rig, 99) && resets_within(&rig, 2), "{device}");
        assert_eq!(rig.read(rig.map.rcc_csr) >> 29, 1);
        assert!(!resets_within(&rig, 10_000));
    }
    assert!(resets_within(&Rig::running(F4, "hardware-watchdog", SPIN), 512));
}

#[test]
fn a_watchdog_runs_through_a_halt_unless_frozen() {
    for (device, freeze) in [(F1, (4, 1 << 8)), (F4, (8, 1 << 12)), (G0, (8, 1 << 12)), (G4, (8, 1 << 12))] {
        let rig = Rig::new(device);
        let freeze = || rig.write(rig.map.dbgmcu + freeze.0, freeze.1);
        if device == G0 {
            freeze();
        }
        start_watchdog(&rig);
        rig.halt();
        assert!(resets_within(&rig, 200), "{device}: the G0's DBG needs its clock");
        rig.enable_on_apb1(27);
        freeze();
        start_watchdog(&rig);
        rig.halt();
        assert!(!resets_within(&rig, 10_000), "{device}");
        rig.write(DHCSR, 0xA05F_0001);
        assert!(resets_within(&rig, 200));
    }
}

#[test]
fn the_window_watchdog_warns_then_bites_and_minds_its_window() {
    let start = |configuration: u32| {
        let rig = Rig::new(F4);
        rig.enable_on_apb1(11);
        rig.write_all(&[(WWDG + 4, configuration), (WWDG, 0xFF)]);
        rig
    };
    // A count lasts 2.048 ms, and the first may be short.
    let rig = start(0x3FF);
    assert!(!resets_within(&rig, 125) && !rig.is_pending(0));
    assert!((0..4).any(|_| rig.is_pending(0)));
    assert!(resets_within(&rig, 3));
    assert_eq!(rig.read(rig.map.rcc_csr) >> 30, 1);

    let rig = start(0x1D0);
    rig.write(WWDG, 0xFF);
    assert_eq!(rig.read(rig.map.rcc_csr) >> 30, 1, "fed too early");
}
