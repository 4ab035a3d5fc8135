//! Timers, DMA, the ADC and the RTC of each family, with addresses and request numbers from the reference manuals.

use stm32_mcp_sim::PinSetting;

use super::rig::*;

pub const TIM1: u32 = 0x4001_2C00;
pub const TIM2: u32 = 0x4000_0000;
pub const H7: &str = "STM32H743ZI";
pub const L4: &str = "STM32L476RG";
pub const U5: &str = "STM32U575ZI";

/// A board with the clock of every peripheral on.
pub fn clocked(part: &str) -> Rig {
    let rig = Rig::new(part);
    let enables = match &rig.board.device()[5..7] {
        "F0" | "F1" | "F3" => 0x4002_1014..=0x4002_101C,
        "F4" | "F7" => 0x4002_3830..=0x4002_3844,
        "C0" | "G0" => 0x4002_1034..=0x4002_1040,
        "L0" => 0x4002_102C..=0x4002_1038,
        "G4" | "L4" => 0x4002_1048..=0x4002_1060,
        "WB" | "WL" => 0x5800_0048..=0x5800_0060,
        "H7" => 0x5802_44D4..=0x5802_44F4,
        "H5" => 0x4402_0C88..=0x4402_0CA8,
        _ => 0x4602_0C88..=0x4602_0CA8,
    };
    enables.step_by(4).for_each(|register| rig.write(register, !0));
    rig
}

pub fn write_at(rig: &Rig, base: u32, writes: &[(u32, u32)]) {
    writes.iter().for_each(|&(offset, value)| rig.write(base + offset, value));
}

#[test]
fn a_timers_update_paces_dma() {
    // Each copies four words from memory to the timer's CCR1.
    let channel = |at: u32, timer: u32| vec![(at + 4, 4), (at + 8, timer + 0x34), (at + 12, RAM), (at, 0xA91)];
    let second = |selectors| [vec![(0x4002_00A8, selectors)], channel(0x4002_001C, TIM2)].concat();
    let multiplexed = |request, timer| [vec![(0x4002_0800, request)], channel(0x4002_0008, timer)].concat();
    let stream = |at: u32, timer: u32, from, choice: u32| {
        vec![(at + 4, 4), (at + 8, timer + 0x34), (at + 12, from), (at, choice << 25 | 0x5441)]
    };
    let linked = |request: u32| {
        let writes =
            [(0x90, 0x2_000A), (0x94, 0x400 | request), (0x98, 16), (0x9C, RAM), (0xA0, TIM2 + 0x34), (0x64, 1)];
        writes.map(|(offset, value)| (0x4002_0000 + offset, value)).to_vec()
    };
    let (early_tim1, axi_ram) = (0x4001_0000, 0x2400_0000);
    for (part, timer, from, writes) in [
        ("F072RB", TIM2, RAM, second(0)),
        ("F103RB", TIM2, RAM, second(0)),
        ("F303RE", TIM2, RAM, second(0)),
        ("L073RZ", TIM2, RAM, second(0x80)),
        ("L476RG", TIM2, RAM, second(0x40)),
        ("F446RE", early_tim1, RAM, stream(0x4002_6488, early_tim1, RAM, 6)),
        ("F767ZI", early_tim1, RAM, stream(0x4002_6488, early_tim1, RAM, 6)),
        ("C031C6", TIM1, RAM, multiplexed(25, TIM1)),
        ("G071RB", TIM2, RAM, multiplexed(31, TIM2)),
        ("G474RE", TIM2, RAM, multiplexed(60, TIM2)),
        ("WB55RG", TIM2, RAM, multiplexed(32, TIM2)),
        ("WLE5JC", TIM2, RAM, multiplexed(34, TIM2)),
        ("H743ZI", TIM2, axi_ram, [vec![(0x4002_0800, 22)], stream(0x4002_0010, TIM2, axi_ram, 0)].concat()),
        ("U575ZI", TIM2, RAM, linked(60)),
        ("H563ZI", TIM2, RAM, linked(76)),
    ] {
        let rig = clocked(part);
        write_at(&rig, from, &[(0, 11), (4, 22), (8, 33), (12, 44)]);
        write_at(&rig, 0, &writes);
        rig.write(timer + 0xC, 0x100);
        for expected in [0, 11, 22, 33, 44, 44] {
            assert_eq!(rig.read(timer + 0x34), expected, "{part}");
            rig.write(timer + 0x14, 1);
        }
        assert_eq!(rig.board.observations().unmodelled, [], "{part}");
    }
}

#[test]
fn the_adc_measures_a_pin() {
    let classic = |start| vec![(0x34, 1), (8, 1), (8, start)];
    let masked =
        |channel: u32| vec![(0x10, 1 << 30), (8, 1 << 28), (0x28, 1 << channel), (8, 1 << 28 | 1), (8, 1 << 28 | 5)];
    let sequenced =
        |channel: u32| vec![(0x308, 2 << 16), (8, 1 << 28), (0x30, channel << 6), (8, 1 << 28 | 1), (8, 1 << 28 | 5)];
    for (part, base, input, writes, data, bits) in [
        ("F103RB", 0x4001_2400, "PA1", classic(1), 0x4C, 12),
        ("F446RE", 0x4001_2000, "PA1", classic(1 << 30 | 1), 0x4C, 12),
        ("F767ZI", 0x4001_2200, "PA1", classic(1 << 30 | 1), 0x4C, 12),
        ("F072RB", 0x4001_2400, "PA1", masked(1), 0x40, 12),
        ("L073RZ", 0x4001_2400, "PA1", masked(1), 0x40, 12),
        ("C031C6", 0x4001_2400, "PA1", masked(1), 0x40, 12),
        ("G071RB", 0x4001_2400, "PA1", masked(1), 0x40, 12),
        ("WLE5JC", 0x4001_2400, "PB2", masked(4), 0x40, 12),
        ("F303RE", 0x5000_0000, "PA1", sequenced(2), 0x40, 12),
        ("G474RE", 0x5000_0000, "PA1", sequenced(2), 0x40, 12),
        ("L476RG", 0x5004_0000, "PA1", sequenced(6), 0x40, 12),
        ("WB55RG", 0x5004_0000, "PA1", sequenced(6), 0x40, 12),
        ("H563ZI", 0x4202_8000, "PA1", sequenced(1), 0x40, 12),
        ("U575ZI", 0x4202_8000, "PA1", sequenced(6), 0x40, 14),
        ("H743ZI", 0x4002_2000, "PA1", sequenced(17), 0x40, 16),
    ] {
        let rig = clocked(part);
        rig.board.set_pin(pin(input), PinSetting::Volts(0.825));
        write_at(&rig, base, &writes);
        rig.wait_ms(1);
        assert_eq!(rig.read(base + data), 1 << (bits - 2), "{part}");
    }
}

#[test]
fn a_sub_second_alarm_interrupts() {
    // DBP, the writes that give the RTC its LSE, the RTC, whether it is the later design, EXTI's writes and the interrupt.
    let early = |line: u32, exti: u32| vec![(exti, 1 << line), (exti + 8, 1 << line)];
    let late = |exti: u32| vec![(exti + 0x80, 1 << 17), (exti, 1 << 17)];
    let (pwr, rtc, on) = ((0x4000_7000, 8), 0x4000_2800, 0x8981);
    for (part, access, clock, rtc, is_late, exti, interrupt) in [
        ("F072RB", pwr, (0x4002_1020, on), rtc, false, early(17, 0x4001_0400), 2),
        ("F303RE", pwr, (0x4002_1020, on), rtc, false, early(17, 0x4001_0400), 41),
        ("F446RE", pwr, (0x4002_3870, on), rtc, false, early(17, 0x4001_3C00), 41),
        ("F767ZI", pwr, (0x4002_3870, on), rtc, false, early(17, 0x4001_3C00), 41),
        ("L073RZ", pwr, (0x4002_1050, 0x5_0100), rtc, false, early(17, 0x4001_0400), 2),
        ("L476RG", pwr, (0x4002_1090, on), rtc, false, early(18, 0x4001_0400), 41),
        ("WB55RG", (0x5800_0400, 8), (0x5800_0090, on), rtc, false, late(0x5800_0800), 41),
        ("H743ZI", (0x5802_4800, 8), (0x5802_4470, on), 0x5800_4000, false, late(0x5800_0000), 41),
        ("H7A3ZI", (0x5802_4800, 8), (0x5802_4470, on), 0x5800_4000, true, late(0x5800_0000), 41),
        ("G474RE", pwr, (0x4002_1090, on), rtc, true, early(17, 0x4001_0400), 41),
        ("G071RB", pwr, (0x4002_105C, on), rtc, true, vec![], 2),
        ("C031C6", pwr, (0x4002_105C, on), rtc, true, vec![], 2),
        ("WLE5JC", (0x5800_0400, 8), (0x5800_0090, on), rtc, true, vec![], 42),
        ("U575ZI", (0x4602_0828, 0), (0x4602_0CF0, on), 0x4600_7800, true, vec![], 2),
        ("H563ZI", (0x4402_0824, 0), (0x4402_0CF0, on), 0x4400_7800, true, vec![], 2),
    ] {
        let rig = clocked(part);
        rig.set_bit(access);
        rig.write(clock.0, clock.1);
        write_at(&rig, 0, &exti);
        let (alarm, control) = if is_late { (0x40, 0x18) } else { (0x1C, 0x08) };
        // SSR counts down from 255, and the alarm is a quarter of the way.
        let setup = [
            (0x24, 0xCA),
            (0x24, 0x53),
            (0xC, 0x80),
            (alarm, 0x8080_8080),
            (0x44, 8 << 24 | 191),
            (0xC, 0),
            (control, 0x1100),
        ];
        write_at(&rig, rtc, &setup);
        rig.wait_ms(240);
        assert!(!rig.is_pending(interrupt), "{part}");
        rig.wait_ms(15);
        assert!(rig.is_pending(interrupt), "{part}");
    }
}

#[test]
fn tampering_erases_the_backup_registers() {
    // A backup register, the write that arms PC13 for a rising edge, and the flag.
    for (part, backup, arm, flag) in [
        (F1, 0x4000_6C04, (0x4000_6C30, 1), (0x4000_6C34, 8)),
        (F4, 0x4000_2850, (0x4000_2840, 1), (0x4000_280C, 13)),
        (G4, 0x4000_2500, (0x4000_2400, 1), (0x4000_2430, 0)),
    ] {
        let rig = clocked(part);
        rig.set_bit((0x4000_7000, 8));
        rig.write_all(&[(backup, 77), arm]);
        let seen = || (rig.read(backup), rig.read(flag.0) >> flag.1 & 1);
        assert_eq!(seen(), (77, 0), "{part}");
        rig.drive("PC13", Some(true));
        assert_eq!(seen(), (0, 1), "{part}");
    }
}

#[test]
fn the_f7s_rtc_counts_without_its_bus_clock() {
    let rig = Rig::new("F767ZI");
    rig.write(0x4002_3840, 1 << 28);
    rig.set_bit((0x4000_7000, 8));
    rig.write(0x4002_3870, 0x8101);
    rig.wait_ms(2500);
    assert_eq!(rig.read(0x4000_2800), 2);
}

#[test]
fn the_u5s_keys_guard_only_its_calendar() {
    let (rig, rtc) = (clocked(U5), 0x4600_7800);
    rig.set_bit((0x4602_0828, 0));
    write_at(&rig, rtc, &[(0x14, 5), (0x18, 0x440), (0x28, 1)]);
    assert_eq!([0x14, 0x18, 0x28].map(|offset| rig.read(rtc + offset)), [5, 0x400, 0]);
}
