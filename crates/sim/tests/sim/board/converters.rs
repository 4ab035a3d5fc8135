//! The ADCs of every family, the timers' triggers, and the random number generator.

use super::rig::*;

const RCC: u32 = 0x4002_1000;
const F4_RCC: u32 = 0x4002_3800;
const TIM3: u32 = 0x4000_0400;

/// An ADC that is on and set to convert PA0 and then PA1, which are high and low.
struct Converter {
    rig: Rig,
    base: u32,
    data: u32,
}

fn scanning(device: &str) -> Converter {
    let rig = Rig::new(device);
    let (gate, base, data, setup): (_, _, _, &[(u32, u32)]) = match device {
        F1 => ((RCC + 0x18, 9), 0x4001_2400, 0x4C, &[(4, 0x100), (0x2C, 1 << 20), (0x34, 1 << 5), (8, 1)]),
        F4 => ((F4_RCC + 0x44, 8), 0x4001_2000, 0x4C, &[(4, 0x100), (0x2C, 1 << 20), (0x34, 1 << 5), (8, 1)]),
        G0 => ((RCC + 0x40, 20), 0x4001_2400, 0x40, &[(8, 1 << 28), (8, 9 << 28), (0x28, 3), (8, 1 << 28 | 1)]),
        _ => (
            (RCC + 0x4C, 13),
            0x5000_0000,
            0x40,
            &[(0x308, 1 << 16), (8, 1 << 28), (8, 9 << 28), (0x30, 0x2041), (8, 1 << 28 | 1)],
        ),
    };
    rig.set_bit(gate);
    setup.iter().for_each(|&(offset, value)| rig.write(base + offset, value));
    rig.drive("PA0", Some(true));
    Converter { rig, base, data: base + data }
}

#[test]
fn a_timer_triggers_a_scan_that_dma_stores() {
    let channel = |data| vec![(0x4002_000C, 6), (0x4002_0010, data), (0x4002_0014, RAM), (0x4002_0008, 0xA81)];
    for device in FAMILIES {
        let Converter { rig, base, data } = scanning(device);
        let stream = vec![(0x4002_6414, 6), (0x4002_6418, data), (0x4002_641C, RAM), (0x4002_6410, 0x5401)];
        // DMA's clocks and channel, then the ADC with DMA on and TIM3's TRGO as its trigger.
        let writes = match device {
            F1 => [vec![(RCC + 0x14, 1)], channel(data), vec![(base + 8, 0x18_0101)]],
            F4 => [vec![(F4_RCC + 0x30, 1 << 22)], stream, vec![(base + 8, 0x1800_0101)]],
            G0 => [vec![(RCC + 0x38, 1), (0x4002_0800, 5)], channel(data), vec![(base + 0xC, 0x4C1), (base + 8, 5)]],
            _ => [vec![(RCC + 0x48, 5), (0x4002_0800, 5)], channel(data), vec![(base + 0xC, 0x481), (base + 8, 5)]],
        };
        rig.write_all(&writes.concat());
        rig.write_all(&[0, 4, 8, 12, 16, 20].map(|offset| (RAM + offset, 7)));
        rig.enable_on_apb1(1);
        // UG is a trigger too, and then there is an update every 10 ms.
        let prescaler = rig.map.hsi_hz / 10_000 - 1;
        rig.write_all(&[(TIM3 + 0x28, prescaler), (TIM3 + 0x2C, 99), (TIM3 + 0x14, 1), (TIM3 + 4, 0x20), (TIM3, 1)]);
        rig.wait_ms(15);
        assert_eq!(words(&rig.board.read_memory(RAM, 24).unwrap()), [0xFFF, 0, 0xFFF, 0, 7, 7], "{device}");
        assert_eq!(rig.board.observations().unmodelled, [], "{device}");
    }
}

#[test]
fn software_steps_through_a_sequence_in_discontinuous_mode() {
    // The write that chooses the mode, the one that starts, and the end-of-conversion flag.
    for (device, mode, start, flag) in [
        (F1, (4, 0x900), (8, 1), 2),
        (F4, (4, 0x900), (8, 1 << 30 | 1), 2),
        (G0, (0xC, 1 << 16), (8, 5), 4),
        (G4, (0xC, 1 << 16), (8, 5), 4),
    ] {
        let Converter { rig, base, data } = scanning(device);
        rig.write(base + mode.0, mode.1);
        for expected in [0xFFF, 0, 0xFFF] {
            assert_eq!(rig.read(base) & flag, 0, "{device}");
            rig.write(base + start.0, start.1);
            assert_eq!((rig.read(base) & flag, rig.read(data)), (flag, expected), "{device}");
        }
    }
}

#[test]
fn vrefint_and_its_calibration_give_the_supply_voltage() {
    let Converter { rig, base, data } = scanning(G4);
    rig.write_all(&[(base + 0x308, 1 << 22 | 1 << 16), (base + 0x30, 18 << 6), (base + 0xC, 0x3000), (base + 8, 5)]);
    // An hour of continuous conversions that nobody reads costs nothing.
    rig.wait_ms(3_600_000);
    let millivolts = 3000 * (rig.read(0x1FFF_75A8) >> 16) / rig.read(data);
    assert!(millivolts.abs_diff(3300) < 5, "{millivolts}");
    assert_eq!(rig.read(base) & 0x10, 0x10, "OVR");
}

#[test]
fn random_numbers_follow_the_seed() {
    let numbers = |options| {
        let rig = Rig::running(G4, options, SPIN);
        rig.set_bit((RCC + 0x4C, 26));
        assert_eq!(rig.read(0x5006_0804), 0);
        rig.write(0x5006_0800, 4);
        assert_eq!(rig.read(0x5006_0804), 0x22, "a clock error without HSI48");
        rig.write(RCC + 0x98, 1);
        assert_eq!(rig.read(0x5006_0804), 1, "DRDY");
        [(); 2].map(|()| rig.read(0x5006_0808))
    };
    assert!(numbers("") == numbers("") && numbers("") != numbers("seed=1") && numbers("")[0] != numbers("")[1]);
}

#[test]
fn a_calibration_waits_for_the_converters_clock() {
    let (rig, control) = (Rig::new("STM32F303ZE"), 0x5000_0008);
    rig.set_bit((RCC + 0x14, 28));
    rig.write(control, 9 << 28);
    assert_eq!(rig.read(control) >> 31, 1);
    assert!(rig.board.observations().clock_failure.unwrap().0.to_string().starts_with("ADC1 never finishes"));
    rig.write(0x5000_0308, 1 << 16);
    assert_eq!((rig.read(control) >> 31, rig.board.observations().clock_failure), (0, None));
}

#[test]
fn a_sigma_delta_filter_with_no_modulator_gives_its_lowest_value_at_its_rate() {
    let (rig, channel, filter) = (Rig::new("STM32L476RG"), 0x4001_6020, 0x4001_6100);
    rig.set_bit((RCC + 0x60, 24));
    // 4 MHz by 40, into a third-order filter of 100 samples: 3.03 ms.
    rig.write_all(&[(0x4001_6000, 1 << 31 | 39 << 16), (channel, 0x84), (channel + 4, 5 << 8 | 2 << 3)]);
    rig.write_all(&[(filter + 0x14, 3 << 29 | 99 << 16), (filter, 1 << 24 | 1)]);
    assert_eq!(rig.gaps(), [""; 0]);
    rig.write(filter, 1 << 24 | 1 << 17 | 1);
    assert_eq!(rig.read(filter + 8), 1 << 14);
    rig.wait_ms(3);
    assert_eq!((rig.read(filter + 8), rig.read(filter + 0x1C) as i32), (2, -250_005 << 8 | 1));
    assert_eq!((rig.read(filter + 8), rig.gaps()), (0, vec!["DFSDM1 microphone or modulator".into()]));
}
