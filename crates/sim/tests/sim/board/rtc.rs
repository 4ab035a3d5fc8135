//! The real-time clocks and the backup registers.

use stm32_mcp_sim::{Activity, ResetCause};

use super::rig::*;

const RTC: u32 = 0x4000_2800;
const PWR: u32 = 0x4000_7000;

/// A halted board whose RTC runs from LSE and is unlocked. It will sleep when it resumes.
fn with_rtc(device: &str) -> Rig {
    let rig = Rig::running(device, "", SLEEP);
    rig.halt();
    unlock(&rig);
    rig.write(rig.map.rcc_csr - 4, 0x8101);
    rig
}

fn unlock(rig: &Rig) {
    rig.write(rig.map.apb1_enable, 3 << 27 | 1 << 10);
    rig.set_bit((PWR, 8));
    if rig.board.device() != F1 {
        rig.write_all(&[(RTC + 0x24, 0xCA), (RTC + 0x24, 0x53)]);
    }
}

fn control(device: &str) -> u32 {
    RTC + if device == F4 { 0x08 } else { 0x18 }
}

#[test]
fn the_calendar_rolls_over_days_months_and_years() {
    // CR.FMT, then TR and DR before and two seconds after.
    for (format, before, after) in [
        (0, (0x23_5959, 0x24_6228), (0x00_0001, 0x24_8229)),
        (0, (0x23_5959, 0x23_4228), (0x00_0001, 0x23_6301)),
        (0, (0x23_5958, 0x99_F231), (0x00_0000, 0x00_2101)),
        (0x40, (0x11_5959, 0x24_2430), (0x52_0001, 0x24_2430)),
        (0x40, (0x51_5959, 0x24_2430), (0x12_0001, 0x24_4501)),
    ] {
        for device in [F4, G0, G4] {
            let rig = with_rtc(device);
            rig.write_all(&[(RTC, 0x11_1111), (RTC + 0xC, 0x80)]);
            assert_eq!((rig.read(RTC), rig.read(RTC + 0xC) & 0xE0), (0, 0xC0), "{device}: INITF");
            rig.write_all(&[(control(device), format), (RTC, before.0), (RTC + 4, before.1), (RTC + 0xC, 0)]);
            rig.wait_ms(2100);
            assert_eq!((rig.read(RTC), rig.read(RTC + 4)), after, "{device}");
        }
    }
}

#[test]
fn without_a_clock_the_calendar_never_gets_ready() {
    let rig = Rig::new(F4);
    unlock(&rig);
    rig.write(RTC + 0xC, 0x80);
    assert_eq!(rig.read(RTC + 0xC) & 0xC0, 0x80);
}

#[test]
fn an_alarm_interrupts_at_its_second() {
    let exti = |base: u32| [(base, 1 << 17), (base + 8, 1 << 17)];
    for (device, writes, interrupt) in [
        (F1, [&exti(0x4001_0400)[..], &[(RTC + 4, 0x10), (RTC + 0x20, 0), (RTC + 0x24, 2), (RTC + 4, 0)]].concat(), 41),
        (F4, [&exti(0x4001_3C00)[..], &[(RTC + 0x1C, 0x8080_8003), (RTC + 0x08, 0x1100)]].concat(), 41),
        (G4, [&exti(0x4001_0400)[..], &[(RTC + 0x48, 0x8080_8003), (RTC + 0x18, 0x2200)]].concat(), 41),
        (G0, vec![(RTC + 0x40, 0x8080_8003), (RTC + 0x18, 0x1100)], 2),
    ] {
        let rig = with_rtc(device);
        rig.write_all(&writes);
        rig.wait_ms(2990);
        assert!(!rig.is_pending(interrupt), "{device}");
        rig.wait_ms(20);
        assert!(rig.is_pending(interrupt), "{device}");
        assert_eq!(rig.board.observations().unmodelled, [], "{device}");
    }
}

#[test]
fn the_wake_up_timer_ends_standby() {
    for (device, standby) in [(F4, 0x102), (G0, 0x303), (G4, 0x303)] {
        let rig = with_rtc(device);
        rig.write_all(&[(RTC + 0x14, 4), (control(device), 0x4404), (PWR, standby), (SCR, 4), (DHCSR, 0xA05F_0001)]);
        rig.wait_ms(4990);
        assert_eq!(rig.board.activity(), Activity::Stopped, "{device}");
        rig.wait_ms(20);
        assert_eq!(rig.board.observations().resets[0].cause, ResetCause::StandbyExit, "{device}");
    }
}

#[test]
fn backup_registers_outlast_a_reset_but_not_a_reset_of_their_domain() {
    for (device, register) in [(F1, 0x4000_6C04), (F4, RTC + 0x50), (G0, 0x4000_B100), (G4, 0x4000_2500)] {
        let rig = with_rtc(device);
        rig.write(register, 0x1234);
        rig.system_reset();
        rig.write_all(&[(rig.map.apb1_enable, 3 << 27 | 1 << 10), (register, 1)]);
        assert_eq!(rig.read(register), 0x1234, "{device}: DBP is clear");
        unlock(&rig);
        rig.write_all(&[(rig.map.rcc_csr - 4, 1 << 16), (rig.map.rcc_csr - 4, 0)]);
        assert_eq!(rig.read(register), 0, "{device}");
    }
}

#[test]
fn the_synchronised_flag_stays_clear_for_a_moment() {
    for (device, register, flag) in [(F1, RTC + 4, 8), (F4, RTC + 0xC, 0x20), (G0, RTC + 0xC, 0x20)] {
        let rig = with_rtc(device);
        assert_eq!(rig.access(4, &[(register, Some(0)), (register, None)]).unwrap()[0] & flag, 0, "{device}");
        rig.wait_ms(1);
        assert_eq!(rig.read(register) & flag, flag, "{device}");
    }
}

#[test]
fn writing_all_ones_to_start_initialising_leaves_the_calendar_counting() {
    for device in [G0, G4] {
        let rig = with_rtc(device);
        rig.write_all(&[(RTC + 0xC, !0), (RTC + 0xC, !0x80)]);
        rig.wait_ms(2500);
        assert_eq!(rig.read(RTC), 2, "{device}");
    }
}
