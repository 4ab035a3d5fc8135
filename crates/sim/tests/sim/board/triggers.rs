//! Peripherals that start, clock and feed one another, and the DMA controllers that follow lists.

use stm32_mcp_sim::PinSetting;

use super::families::{H7, L4, TIM2, U5, clocked, write_at};
use super::rig::*;

const TIM3: u32 = 0x4000_0400;
const CNT: u32 = 0x24;

fn memory(rig: &Rig, address: u32, count: u32) -> Vec<u32> {
    words(&rig.board.read_memory(address, 4 * count).unwrap())
}

#[test]
fn a_timer_counts_the_updates_of_another() {
    for device in FAMILIES {
        let rig = clocked(device);
        // TIM2 is ITR1 of TIM3, and updates every millisecond.
        write_at(&rig, TIM3, &[(8, 0x17), (0, 1)]);
        write_at(&rig, TIM2, &[(0x2C, rig.map.hsi_hz / 1000 - 1), (4, 0x20), (0, 1)]);
        rig.wait_ms(100);
        rig.write(TIM2, 0);
        assert!((100..=102).contains(&rig.read(TIM3 + CNT)), "{device}: {}", rig.read(TIM3 + CNT));
    }
}

#[test]
fn an_encoder_counts_both_ways() {
    let rig = clocked(F4);
    (0..2).for_each(|number| rig.route(number, 1, false));
    write_at(&rig, TIM2, &[(0x18, 0x101), (8, 3), (0x2C, 999), (0, 1)]);
    let turn = |first, second| {
        let steps = [(first, true), (second, true), (first, false), (second, false)];
        steps.into_iter().for_each(|(name, high)| rig.drive(name, Some(high)));
        (rig.read(TIM2 + CNT), rig.read(TIM2) >> 4)
    };
    assert_eq!([turn("PA0", "PA1"), turn("PA1", "PA0"), turn("PA1", "PA0")], [(4, 0), (0, 1), (996, 1)]);
}

#[test]
fn pwm_input_measures_another_timers_output() {
    let rig = clocked(F4);
    rig.route(0, 1, false);
    rig.route(6, 2, true);
    rig.board.with_bench(|_, pins| pins.join(pin("PA0"), pin("PA6")));
    write_at(&rig, TIM2, &[(0x18, 0x201), (0x20, 0x31), (8, 0x54), (0, 1)]);
    write_at(&rig, TIM3, &[(0x18, 0x60), (0x20, 1), (0x2C, 1599), (0x34, 400), (0, 1)]);
    rig.wait_ms(2);
    assert_eq!([0x34, 0x38].map(|offset| rig.read(TIM2 + offset)), [1600, 400]);
}

#[test]
fn a_low_power_timer_makes_pulses_and_interrupts() {
    let rig = clocked(L4);
    // LPTIM2_OUT is on PA4.
    rig.route(4, 14, true);
    assert!(!rig.board.pin(pin("PA4")).is_floating);
    write_at(&rig, 0x4000_9400, &[(8, 2), (0x10, 1), (0x18, 39_999), (0x14, 29_999), (0x10, 5)]);
    assert_eq!((rig.board.pin(pin("PA4")).pulses, rig.is_pending(66)), (Some((100.0, 0.25)), false));
    rig.wait_ms(10);
    assert!(rig.is_pending(66));
}

#[test]
fn a_triggered_dac_is_read_back_by_an_injected_conversion() {
    let (rig, dac, adc) = (clocked("STM32F407VG"), 0x4000_7400, 0x4001_2000);
    write_at(&rig, dac, &[(0, 0x25), (8, 1234)]);
    write_at(&rig, adc, &[(0x38, 4 << 15), (8, 1)]);
    let convert = || {
        rig.write(adc + 8, 1 << 22 | 1);
        rig.wait_ms(1);
        rig.read(adc + 0x3C)
    };
    assert_eq!(convert(), 0);
    write_at(&rig, TIM2, &[(4, 0x20), (0x14, 1)]);
    assert_eq!(convert(), 1234);
}

#[test]
fn a_comparator_follows_its_pin_and_interrupts() {
    let (rig, comparator) = (clocked(G4), 0x4001_0200);
    // PA1 against VREFINT, and the rising edge of EXTI's line 21.
    rig.write_all(&[(comparator, 0x31), (0x4001_0400, 1 << 21), (0x4001_0408, 1 << 21)]);
    for (volts, is_high) in [(1.1, false), (1.3, true)] {
        rig.board.set_pin(pin("PA1"), PinSetting::Volts(volts));
        assert_eq!((rig.read(comparator) >> 30 == 1, rig.is_pending(64)), (is_high, is_high));
    }
}

#[test]
fn dmamux_makes_two_requests_of_each_edge() {
    let rig = clocked(G4);
    rig.route(0, 0, false);
    rig.write_all(&[(0x4001_0408, 1), (0x4002_0800, 1), (0x4002_0900, 1 << 19 | 3 << 16)]);
    write_at(&rig, 0x4002_0008, &[(4, 9), (8, FLASH), (12, RAM), (0, 0xA81)]);
    for (is_high, left) in [(false, 9), (true, 7), (false, 7), (true, 5)] {
        rig.drive("PA0", Some(is_high));
        assert_eq!(rig.read(0x4002_000C), left);
    }
}

#[test]
fn gpdma_follows_a_list_and_packs_bytes() {
    let (rig, node, to) = (clocked(U5), RAM + 0x100, RAM + 0x200);
    write_at(&rig, RAM, &[(0, 0x0403_0201), (4, 0x0807_0605)]);
    // The node has TR1, BR1, SAR, DAR and LLR. It widens two bytes to words, where the first block packs four into one.
    write_at(&rig, node, &[(0, 0xA_0008), (4, 2), (8, RAM + 4), (12, to + 4), (16, 0)]);
    let first =
        [(0x50, RAM), (0x90, 0xA_1008), (0x94, 0xC000_0200), (0x98, 4), (0x9C, RAM), (0xA0, to), (0xCC, 0xB801_0100)];
    write_at(&rig, 0x4002_0000, &first);
    rig.write(0x4002_0064, 0x101);
    assert_eq!((memory(&rig, to, 3), rig.is_pending(29)), (vec![0x0403_0201, 5, 6], true));
}

#[test]
fn only_mdma_reaches_the_tightly_coupled_memory() {
    let (rig, from) = (clocked(H7), 0x2400_0000);
    rig.write_all(&[(from, 5), (from + 4, 6), (RAM, 0), (RAM + 4, 0)]);
    write_at(&rig, 0x4002_0010, &[(4, 2), (8, from), (12, RAM), (0, 0x5681)]);
    write_at(&rig, 0x5802_5408, &[(4, 2), (8, from), (12, RAM), (0, 0x4AC1)]);
    assert_eq!(
        (memory(&rig, RAM, 2), rig.read(0x4002_0000), rig.read(0x5802_5400)),
        (vec![0, 0], 8, 9),
        "transfer errors"
    );
    write_at(
        &rig,
        0x5200_0040,
        &[(0x10, 0x7000_0AAA), (0x14, 8), (0x18, from), (0x1C, RAM), (0xC, 5), (0xC, 0x1_0005)],
    );
    assert_eq!((memory(&rig, RAM, 2), rig.is_pending(122)), (vec![5, 6], true));
}
