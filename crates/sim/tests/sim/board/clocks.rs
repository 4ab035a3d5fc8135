//! RCC, resets, low-power modes and the CRC unit.

use stm32_mcp_sim::Activity;

use super::rig::*;

const F4_RCC: u32 = 0x4002_3800;
const RCC: u32 = 0x4002_1000;
const PWR: u32 = 0x4000_7000;
/// HSE at 8 MHz, divided by 8, times 336, divided by 4.
const F4_AT_84_MHZ: [(u32, u32); 3] = [(F4_RCC + 4, 0x0741_5408), (F4_RCC, 0x0101_0083), (F4_RCC + 8, 0x1002)];

#[test]
fn each_family_runs_from_its_pll() {
    let settings = [
        (F4, F4_AT_84_MHZ, 84u32),
        (F1, [(RCC + 4, 0x001D_0400), (RCC, 0x0101_0083), (RCC + 4, 0x001D_0402)], 72),
        (G4, [(RCC + 0xC, 0x0100_5532), (RCC, 0x0100_0500), (RCC + 8, 3)], 170),
        (G0, [(RCC + 0xC, 0x3000_0802), (RCC, 0x0100_0500), (RCC + 8, 2)], 64),
    ];
    for (device, writes, megahertz) in settings {
        let rig = Rig::new(device);
        assert_eq!(rig.board.activity(), Activity::Running { hz: rig.map.hsi_hz });
        rig.write_all(&writes);
        assert_eq!(rig.read(writes[1].0) >> 25 & 1, 1, "{device}: PLLRDY");
        let cycles = || rig.board.with_cpu(|cpu| cpu.port.cycles());
        let before = cycles();
        rig.wait_ms(1000);
        assert!((cycles() - before).abs_diff(u64::from(megahertz) * 1_000_000) <= 4, "{device}");
    }
}

#[test]
fn the_clock_switches_only_to_a_ready_source_and_that_cannot_be_stopped() {
    let rig = Rig::running(F4, "no-hse", SPIN);
    rig.write_all(&F4_AT_84_MHZ);
    assert_eq!((rig.read(F4_RCC), rig.read(F4_RCC + 8)), (0x0101_0083, 0x1002));
    rig.write(F4_RCC, 0);
    assert_eq!(rig.read(F4_RCC) & 3, 3);
}

#[test]
fn a_peripheral_needs_its_clock_and_obeys_its_reset_bit() {
    let rig = Rig::new(F4);
    let reload = 0x4000_042C;
    rig.write(reload, 5);
    assert_eq!(rig.read(reload), 0);
    rig.enable_on_apb1(1);
    assert_eq!(rig.read(reload), 0xFFFF);
    rig.write(reload, 5);
    assert_eq!(rig.read(reload), 5);
    rig.write_all(&[(F4_RCC + 0x20, 2), (F4_RCC + 0x20, 0)]);
    assert_eq!(rig.read(reload), 0xFFFF);
}

#[test]
fn reset_causes_gather_until_removed_and_ram_survives_all_but_power() {
    for device in FAMILIES {
        let rig = Rig::new(device);
        let flags = || rig.read(rig.map.rcc_csr) >> 26;
        assert_eq!(flags(), 0b11, "{device}");
        rig.write_all(&[(rig.map.rcc_csr, 3 << 23), (RAM, 7)]);
        rig.pull_nrst(true);
        assert_eq!(rig.board.activity(), Activity::Reset);
        rig.pull_nrst(false);
        assert_eq!(flags(), 0b1);
        rig.system_reset();
        assert_eq!((flags(), rig.read(RAM)), (0b101, 7));
        rig.board.set_power(false);
        assert_eq!(rig.connect(), Err(NO_ANSWER));
        rig.board.set_power(true);
        assert_eq!(rig.try_read(RAM), Err(NO_ANSWER), "the debug port starts afresh");
        rig.connect().unwrap();
        assert_eq!((flags(), rig.read(RAM) == 7), (0b11, false));
    }
}

#[test]
fn the_backup_domain_is_guarded_and_survives_a_reset() {
    let rig = Rig::new(F4);
    let bdcr = F4_RCC + 0x70;
    rig.write(bdcr, 1);
    assert_eq!(rig.read(bdcr), 0);
    rig.enable_on_apb1(28);
    rig.write_all(&[(PWR, 0x100), (bdcr, 1)]);
    rig.system_reset();
    assert_eq!(rig.read(bdcr), 3);
}

/// A halted board that will enter its deep sleep when it resumes.
fn about_to_sleep_deeply() -> Rig {
    let rig = Rig::running(F4, "", SLEEP);
    rig.halt();
    rig.enable_on_apb1(28);
    rig.write(SCR, 4);
    rig
}

#[test]
fn stop_mode_loses_the_link_and_wakes_on_hsi_by_exti() {
    let rig = about_to_sleep_deeply();
    rig.write_all(&F4_AT_84_MHZ);
    rig.write_all(&[(0x4001_3C00, 1), (0x4001_3C08, 1), (NVIC_ISER, 1 << 6), (DHCSR, 0xA05F_0001)]);
    assert_eq!((rig.try_read(RAM), rig.board.activity()), (Err(NO_ANSWER), Activity::Stopped));
    rig.drive("PA0", Some(true));
    assert_eq!((rig.read(F4_RCC), rig.read(F4_RCC + 8) & 0xF), (0x83, 0));

    let rig = about_to_sleep_deeply();
    rig.write_all(&[(0xE004_2004, 2), (DHCSR, 0xA05F_0001)]);
    assert_eq!((rig.try_read(FLASH), rig.board.activity()), (Ok(RAM + 0x1000), Activity::Stopped));
}

#[test]
fn standby_ends_in_a_reset_that_loses_ram() {
    let rig = about_to_sleep_deeply();
    rig.write_all(&[(RAM, 7), (PWR, 2), (PWR + 4, 0x100), (DHCSR, 0xA05F_0001)]);
    assert_eq!(rig.try_read(RAM), Err(NO_ANSWER));
    rig.drive("PA0", Some(true));
    rig.connect().unwrap();
    rig.enable_on_apb1(28);
    assert_eq!((rig.read(RAM) == 7, rig.read(PWR + 4) & 3), (false, 3));
}

#[test]
fn syscfg_maps_ram_at_zero() {
    let rig = Rig::new(F4);
    rig.write_all(&[(RAM, 7), (F4_RCC + 0x44, 1 << 14), (0x4001_3800, 3)]);
    assert_eq!(rig.read(0), 7);
    rig.system_reset();
    assert_eq!(rig.read(0), RAM + 0x1000);
}

#[test]
fn the_crc_unit_gives_the_catalogued_check_values() {
    let crc = 0x4002_3000;
    let rig = Rig::new(F4);
    rig.write_all(&[(F4_RCC + 0x30, 1 << 12), (crc, 0x1234_5678)]);
    assert_eq!(rig.read(crc), 0xDF8A_8A2B);

    let rig = Rig::new(G4);
    rig.set_bit((RCC + 0x48, 12));
    let check = |control: u32, polynomial: u32| {
        rig.write_all(&[(crc + 0x14, polynomial), (crc + 8, control | 1)]);
        rig.access(1, &b"123456789".map(|byte| (crc, Some(byte.into())))).unwrap();
        rig.read(crc)
    };
    assert_eq!(check(0x00, 0x04C1_1DB7), 0x0376_E6E7, "CRC-32/MPEG-2");
    assert_eq!(!check(0xA0, 0x04C1_1DB7), 0xCBF4_3926, "CRC-32");
    assert_eq!(check(0xA8, 0x8005), 0x4B37, "CRC-16/MODBUS");
}

#[test]
fn the_clock_output_reaches_its_pin() {
    // Each gives the port's gate, PA8's mode, and the choice of a clock and its divider.
    let alternate = |port: u32, reset: u32| (port, reset & !(3 << 16) | 2 << 16);
    let settings = [
        (F1, [(RCC + 0x18, 4), (0x4001_0804, 0x4444_444B), (RCC + 4, 5 << 24)], 8e6),
        (F4, [(F4_RCC + 0x30, 1), alternate(0x4002_0000, 0xA800_0000), (F4_RCC + 8, 6 << 24)], 4e6),
        (G0, [(RCC + 0x34, 1), alternate(0x5000_0000, 0xEBFF_FFFF), (RCC + 8, 0x3100_0000)], 2e6),
        ("STM32L476RG", [(RCC + 0x4C, 1), alternate(0x4800_0000, 0xABFF_FFFF), (RCC + 8, 0x1200_0000)], 2e6),
        ("STM32H743ZI", [(0x5802_44E0, 1), alternate(0x5802_0000, 0xABFF_FFFF), (0x5802_4410, 4 << 18)], 16e6),
    ];
    for (device, writes, hz) in settings {
        let rig = Rig::new(device);
        rig.write_all(&writes);
        assert_eq!(rig.board.pin(pin("PA8")).pulses, Some((hz, 0.5)), "{device}");
    }
}

#[test]
fn standby_keeps_the_ram_that_is_asked_for_and_shutdown_keeps_none() {
    let (second_ram, wake_pin, retention) = (0x1000_0000, 1, 0x100);
    for (mode, control, is_kept, is_flagged) in
        [(3, retention, true, true), (3, 0, false, true), (4, retention, false, false)]
    {
        let rig = Rig::running("STM32L432KC", "", SLEEP);
        rig.halt();
        rig.enable_on_apb1(28);
        rig.write_all(&[(RAM, 7), (second_ram, 7), (PWR, 0x200 | mode), (PWR + 8, control | wake_pin), (SCR, 4)]);
        rig.write(DHCSR, 0xA05F_0001);
        assert_eq!(rig.try_read(RAM), Err(NO_ANSWER));
        rig.drive("PA0", Some(true));
        rig.connect().unwrap();
        rig.enable_on_apb1(28);
        let found = (rig.read(RAM) == 7, rig.read(second_ram) == 7, rig.read(PWR + 0x10) & 0x100 != 0);
        assert_eq!(found, (false, is_kept, is_flagged), "{mode} {control}");
    }
}

#[test]
fn a_running_pll_and_a_chosen_rtc_clock_ignore_writes() {
    let rig = Rig::new("STM32H743ZI");
    let (control, sources) = (0x5802_4400, 0x5802_4428);
    rig.write_all(&[(sources, 0x0202_0200), (control, 1 << 24 | 1), (sources, 1)]);
    assert_eq!((rig.read(sources), rig.read(control) >> 25 & 1), (0x200, 1));

    let (rig, bdcr) = (Rig::new(F4), F4_RCC + 0x70);
    rig.enable_on_apb1(28);
    rig.write_all(&[(PWR, 0x100), (bdcr, 0x100), (bdcr, 0x200)]);
    assert_eq!(rig.read(bdcr), 0x100);
    rig.write_all(&[(bdcr, 1 << 16), (bdcr, 0), (bdcr, 0x200)]);
    assert_eq!(rig.read(bdcr), 0x200);
}
