//! The ways in which real boards and links go wrong.

use stm32_mcp_sim::{LinkFault, LinkOptions};

use super::rig::*;

#[test]
fn a_sleeping_core_blocks_or_blanks_memory_until_dbg_sleep_is_set() {
    for (options, expected) in [("sleep-wait", Err(WAIT)), ("sleep-zeros", Ok(0)), ("", Ok(RAM + 0x1000))] {
        let rig = Rig::running(F4, options, SLEEP);
        assert_eq!(rig.try_read(FLASH), expected, "{options}");
        rig.pull_nrst(true);
        rig.write(0xE004_2004, 1);
        rig.pull_nrst(false);
        assert_eq!(rig.try_read(FLASH), Ok(RAM + 0x1000));
    }
}

/// Takes SWD away, as firmware would.
fn take_debug_pins(rig: &Rig) {
    rig.set_bit(rig.map.gpioa_gate);
    let last = if rig.board.device() == F1 {
        rig.set_bit((0x4002_1018, 0));
        rig.write(0x4001_0004, 2 << 24);
        (0x4001_0004, Some(4 << 24))
    } else {
        (rig.map.gpioa, Some(!0))
    };
    assert_eq!(rig.access(4, &[last]), Err(NO_ANSWER));
}

#[test]
fn taken_debug_pins_come_back_under_reset() {
    for device in FAMILIES {
        let rig = Rig::new(device);
        take_debug_pins(&rig);
        assert_eq!(rig.connect(), Err(NO_ANSWER), "{device}");
        rig.pull_nrst(true);
        rig.connect().unwrap();
        rig.write_all(&[(DHCSR, 0xA05F_0001), (0xE000_EDFC, 1)]);
        rig.pull_nrst(false);
        assert_eq!((rig.read(DHCSR) >> 17 & 1, rig.pc()), (1, FLASH + 0x202), "halted at the reset vector");
    }
}

#[test]
fn the_reset_wire_may_be_missing_or_work_only_the_second_time() {
    for (options, second_works) in [("no-nrst", false), ("flaky-reset", true)] {
        let rig = Rig::running(F4, options, SPIN);
        let connects_under_reset = || {
            take_debug_pins(&rig);
            rig.pull_nrst(true);
            let connects = rig.connect().is_ok();
            rig.pull_nrst(false);
            connects
        };
        assert!(!connects_under_reset());
        rig.board.hold_reset(true);
        rig.board.hold_reset(false);
        assert_eq!(connects_under_reset(), second_works);
    }
}

#[test]
fn the_link_dies_or_stalls_at_the_chosen_packet_until_plugged_in_again() {
    for (options, fault) in [("die-at=3", LinkFault::Dead), ("stall-at=3", LinkFault::Stalled)] {
        let board = Rig::unconnected(F4, options).board;
        let outcomes = [(); 4].map(|()| board.exchange(&[0x00, 0xFE]).err());
        assert_eq!(outcomes, [None, None, Some(fault), Some(fault)]);
        board.set_link(LinkOptions::default());
        assert!(board.exchange(&[0x00, 0xFE]).is_ok());
        assert_eq!(board.counters().packets, 3);
    }
}

#[test]
fn waits_are_retried_as_configured_and_an_injected_fault_comes_once() {
    let rig = Rig::running(F4, "wait-every=2", SPIN);
    assert_eq!(rig.try_read(FLASH), Ok(RAM + 0x1000));
    rig.send(&[0x04, 0, 2, 0, 0, 0]);
    assert_eq!(rig.try_read(RAM), Err(WAIT));
    let rig = Rig::running(F4, "fault-at=6", SPIN);
    assert_eq!([(); 3].map(|()| rig.try_read(RAM).err()), [None, Some(FAULT), None]);
}

#[test]
fn identities_can_be_overridden() {
    let rig = Rig::running(F1, "dpidr=0x1234,idcode=0x10076413,flash-kib=256", SPIN);
    assert_eq!((rig.connect(), rig.read(0xE004_2000), rig.read(0x1FFF_F7E0) & 0xFFFF), (Ok(0x1234), 0x1007_6413, 256));
}

#[test]
fn boot0_or_an_empty_flash_leads_into_the_rom() {
    assert_eq!(Rig::running(F4, "boot-rom", SPIN).pc() >> 16, 0x1FFF);
    for (device, options, boots_rom) in [(G0, "", true), (F4, "empty-check", true), (F4, "", false)] {
        let rig = Rig::unconnected(device, options);
        rig.connect().unwrap();
        // The first two vectors, written as a flash algorithm would.
        let (keyr, control, program) =
            if device == G0 { (0x4002_2008, 0x4002_2014, 1) } else { (0x4002_3C04, 0x4002_3C10, 0x201) };
        rig.write_all(&[
            (keyr, 0x4567_0123),
            (keyr, 0xCDEF_89AB),
            (control, program),
            (FLASH, RAM + 0x1000),
            (FLASH + 4, FLASH + 0x203),
        ]);
        rig.system_reset();
        assert_eq!(rig.pc() >> 16 == 0x1FFF, boots_rom, "{device} {options}");
        rig.board.set_power(false);
        rig.board.set_power(true);
        assert_eq!(rig.pc(), FLASH + 0x202);
    }
}
