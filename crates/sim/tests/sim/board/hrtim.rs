//! The high-resolution timer.

use super::rig::*;

const RCC: u32 = 0x4002_1000;
const MASTER: u32 = 0x4001_6800;
const TIMER_A: u32 = MASTER + 0x80;
const COMMON: u32 = MASTER + 0x380;
/// Continuous, and a step for each fourth cycle of the 16 MHz clock.
const SLOW: u32 = 8 | 7;

/// Timer A, on PA8 and PA9, with a period of 10 ms. Its first output is high until compare 1, at 2.5 ms.
fn timer_a(settings: &[(u32, u32)]) -> Rig {
    let rig = Rig::new("STM32G474RE");
    rig.write_all(&[(RCC + 0x4C, 1), (RCC + 0x60, 1 << 26), (COMMON + 0x4C, 1)]);
    assert_eq!(rig.read(COMMON + 8), 1 << 16, "calibrated");
    rig.alternate(0x4800_0000, &["PA8", "PA9"], 13);
    let usual = [(0x00, SLOW), (0x14, 40_000), (0x1C, 10_000), (0x3C, 1 << 2), (0x40, 1 << 3)];
    usual.iter().chain(settings).for_each(|&(offset, value)| rig.write(TIMER_A + offset, value));
    rig.write_all(&[(COMMON + 0x14, 3), (MASTER + 0x14, 20_000), (MASTER + 0x1C, 4_000), (MASTER, 3 << 16 | SLOW)]);
    rig
}

fn pulses(rig: &Rig, name: &str) -> Option<(f64, f64)> {
    rig.wait_ms(30);
    rig.board.pin(pin(name)).pulses
}

#[test]
fn a_pair_of_outputs_has_its_period_width_and_dead_time() {
    // Dead times of 100 µs and 200 µs.
    let rig = timer_a(&[(0x38, 200 << 16 | 7 << 10 | 100), (0x64, 1 << 8)]);
    assert_eq!((pulses(&rig, "PA8"), pulses(&rig, "PA9")), (Some((100.0, 0.24)), Some((100.0, 0.73))));
    rig.write(COMMON + 0x18, 1);
    assert_eq!((pulses(&rig, "PA8"), rig.level("PA8"), rig.gaps()), (None, false, vec![]));
}

#[test]
fn preloaded_registers_and_the_interrupt_wait_for_the_repetition() {
    let rig = timer_a(&[(0x18, 4), (0x0C, 1 << 4), (0x00, 1 << 27 | 1 << 17 | SLOW), (0x1C, 30_000)]);
    assert_eq!((pulses(&rig, "PA8"), rig.is_pending(68)), (Some((100.0, 0.25)), false));
    assert_eq!((pulses(&rig, "PA8"), rig.is_pending(68)), (Some((100.0, 0.75)), true));
}

#[test]
fn the_master_resets_a_timer_and_an_event_that_sets_and_resets_toggles() {
    let rig = timer_a(&[(0x54, 1 << 5), (0x3C, 1 << 7), (0x44, 1 << 3), (0x48, 1 << 3)]);
    assert_eq!(pulses(&rig, "PA8"), Some((200.0, 0.7)), "from the master's period to 2.5 ms after its compare");
    let edges = rig.edges("PA9", 200, 100);
    assert_eq!(edges.windows(2).map(|pair| pair[1].0 - pair[0].0).collect::<Vec<_>>(), [50; 3]);
    assert_eq!(timer_a(&[(0x54, 1 << 9)]).gaps().len(), 1, "an external event");
}
