//! The CMSIS-DAP commands, the debug port and the access port.

use stm32_mcp_sim::{Board, Error, Options, Pace};

use super::rig::*;

#[test]
fn chips_are_found_by_order_code_in_any_case() {
    let found = |name| Board::new(name, "lock-step".parse().unwrap()).map(|board| board.device());
    for name in ["STM32F401RE", "STM32F401RETx", "stm32f401ret6", "F401RE"] {
        assert_eq!(found(Some(name)), Ok(F4), "{name}");
    }
    assert_eq!(found(None), Ok(F4));
    assert_eq!(found(Some("STM32F103C8T6TR")), Ok("STM32F103C8"));
    for name in ["STM32F401", "STM32N657X0", "", "STM32F401RE or so"] {
        let error = found(Some(name)).unwrap_err();
        assert_eq!(error, Error::UnknownDevice(name.into()));
        assert!(error.hint().unwrap().contains("G0, G4"));
    }
}

#[test]
fn every_chip_has_its_identity_and_memory() {
    let chips = [
        (F4, 0x2BA0_1477, 0x433, 0x1FFF_7A20, 512, 96),
        ("STM32F411RE", 0x2BA0_1477, 0x431, 0x1FFF_7A20, 512, 128),
        ("STM32F407VG", 0x2BA0_1477, 0x413, 0x1FFF_7A20, 1024, 128),
        ("STM32F103C8", 0x1BA0_1477, 0x410, 0x1FFF_F7E0, 64, 20),
        (F1, 0x1BA0_1477, 0x410, 0x1FFF_F7E0, 128, 20),
        ("STM32G431CB", 0x2BA0_1477, 0x468, 0x1FFF_75E0, 128, 32),
        (G4, 0x2BA0_1477, 0x468, 0x1FFF_75E0, 128, 32),
        (G0, 0x0BC1_1477, 0x460, 0x1FFF_75E0, 128, 36),
    ];
    for (name, dpidr, id, size_word, flash_kib, ram_kib) in chips {
        let rig = Rig::new(name);
        assert_eq!(rig.connect(), Ok(dpidr));
        assert_eq!(rig.read(rig.map.dbgmcu) & 0xFFF, id);
        assert_eq!(rig.read(size_word) >> (if name.contains("F4") { 16 } else { 0 }) & 0xFFFF, flash_kib);
        for end in [FLASH + flash_kib * 1024, RAM + ram_kib * 1024] {
            assert!(rig.try_read(end - 4).is_ok());
            assert_eq!(rig.try_read(end), Err(FAULT), "{name} {end:#x}");
        }
        assert_eq!(rig.read(4), FLASH + 0x203, "flash is mapped at zero");
    }
}

#[test]
fn options_are_read_from_text_and_mistakes_are_named() {
    let options: Options = " Lock_Step, packet=64,,die-at=0x10".parse().unwrap();
    assert_eq!((options.pace, options.packet_size, options.link.die_at), (Pace::LockStep, 64, Some(16)));
    let error = |text: &str| text.parse::<Options>().unwrap_err();
    assert!(error("no-nrts").hint().unwrap().contains("no-nrst"));
    assert!(error("packet=8").to_string().contains("from 64 to 1024"));
    assert!(error("die-at").to_string().contains("needs a number"));
    assert!(error("clone=0").to_string().contains("takes no value"));
}

#[test]
fn info_describes_the_probe_and_its_target() {
    let rig = Rig::unconnected(G4, "packet=64");
    assert_eq!(rig.send(&[0x00, 0xFF]), [0x00, 2, 64, 0]);
    assert_eq!(rig.send(&[0x00, 0x06]), b"\x00\x0cSTM32G431RB\x00");
    assert_eq!(rig.send(&[0x02, 2]), [0x02, 0], "there is no JTAG");
    assert_eq!(rig.send(&[0x7F, 2, 0x00, 0xFE, 0x02, 1]), [0x7F, 2, 0x00, 1, 1, 0x02, 1]);
    for malformed in [&[][..], &[0x42], &[0x05, 0, 1, 0x05, 0], &[0; 65]] {
        assert_eq!(rig.send(malformed), [0xFF]);
    }
}

#[test]
fn the_debug_port_needs_the_switch_to_swd_then_an_id_read_then_power() {
    let rig = Rig::unconnected(F4, "");
    let line_reset = [&[0x12, 64][..], &[0xFF; 7], &[0]].concat();
    rig.send(&[0x02, 1]);
    rig.send(&line_reset);
    assert_eq!(rig.transfer(&[(READ_DPIDR, None)]), Err(NO_ANSWER));
    rig.connect().unwrap();
    rig.send(&line_reset);
    assert_eq!(rig.try_read(RAM), Err(NO_ANSWER));
    assert_eq!(rig.transfer(&[(READ_DPIDR, None), (0x06, None)]), Ok(vec![0x2BA0_1477, 0xF000_0000]));
    rig.transfer(&[(0x04, Some(0))]).unwrap();
    assert_eq!(rig.try_read(RAM), Err(FAULT));
}

#[test]
fn a_fault_sticks_until_it_is_cleared() {
    let rig = Rig::new(F4);
    assert_eq!(rig.transfer(&[(WRITE_TAR, Some(0x3000_0000)), (WRITE_DRW, Some(1))]), Err(FAULT));
    assert_eq!(rig.transfer(&[(WRITE_TAR, Some(RAM))]), Err(FAULT));
    assert_eq!(rig.transfer(&[(0x06, None)]), Ok(vec![0xF000_0020]));
    rig.transfer(&[(0x00, Some(4))]).unwrap();
    assert!(rig.try_read(RAM).is_ok());
}

#[test]
fn the_address_wraps_where_the_cores_manual_says() {
    for (device, options, span) in [(F4, "", 0x1000), (F1, "", 0x1000), (G0, "", 0x400), (F4, "wrap-1k", 0x400)] {
        let rig = Rig::running(device, options, SPIN);
        rig.write(RAM + span, 0);
        rig.transfer(&[(WRITE_CSW, Some(0x2300_0012)), (WRITE_TAR, Some(RAM + span - 4))]).unwrap();
        assert_eq!(rig.send(&[0x06, 0, 2, 0, WRITE_DRW, 1, 0, 0, 0, 2, 0, 0, 0]), [0x06, 2, 0, 1]);
        assert_eq!([RAM + span - 4, RAM, RAM + span].map(|address| rig.read(address)), [1, 2, 0], "{device}");
    }
}

#[test]
fn narrow_accesses_use_their_lanes_and_banked_ones_their_block() {
    let rig = Rig::new(F4);
    rig.write(RAM + 0x400, 2);
    rig.access(1, &[(RAM + 0x401, Some(0xAB))]).unwrap();
    rig.access(2, &[(RAM + 0x402, Some(0x1234))]).unwrap();
    assert_eq!(rig.access(1, &[(RAM + 0x403, None)]), Ok(vec![0x1200_0000]));
    let banked = [(WRITE_CSW, Some(2)), (WRITE_TAR, Some(RAM + 0x408)), (0x08, Some(0x10)), (0x03, None)];
    assert_eq!(rig.transfer(&banked), Ok(vec![0x1234_AB02]));
}

#[test]
fn a_value_match_lets_the_core_run_while_it_retries() {
    let rig = Rig::running(F4, "", COUNT);
    let wait_for_bit =
        |bit: u32| rig.transfer(&[(0x20, Some(1 << bit)), (WRITE_TAR, Some(RAM)), (0x1F, Some(1 << bit))]);
    assert_eq!(wait_for_bit(16), Err(0x11));
    rig.send(&[0x04, 0, 100, 0, 0xE8, 0x03]);
    assert_eq!(wait_for_bit(16), Ok(vec![]));
    rig.halt();
    assert_eq!(wait_for_bit(30), Err(0x11));
}

#[test]
fn swo_needs_the_trace_pin_and_the_right_rate() {
    let capture = |dbgmcu_cr: u32, baud: u32| {
        let rig = Rig::new(F4);
        let start = [&[0x7F, 4, 0x17, 1, 0x18, 1, 0x19][..], &baud.to_le_bytes(), &[0x1A, 1]].concat();
        rig.send(&start);
        let (demcr, acpr, protocol, formatter) = (0xE000_EDFC, 0xE004_0010, 0xE004_00F0, 0xE004_0304);
        rig.write_all(&[(demcr, 1 << 24), (0xE004_2004, dbgmcu_cr), (acpr, 7), (protocol, 2), (formatter, 0x100)]);
        rig.write_all(&[(0xE000_0FB0, 0xC5AC_CE55), (0xE000_0E80, 0x1_0001), (0xE000_0E00, 1)]);
        rig.access(1, &[(0xE000_0000, Some(u32::from(b'A')))]).unwrap();
        rig.send(&[0x1C, 64, 0])[4..].to_vec()
    };
    assert_eq!(capture(0x20, 2_000_000), [0x01, b'A']);
    assert_eq!(capture(0, 2_000_000), [0u8; 0]);
    assert_ne!(capture(0x20, 1_000_000), [0x01, b'A']);
}

#[test]
fn what_is_not_modelled_is_reported() {
    let rig = Rig::new(F4);
    assert_eq!(rig.board.observations().unmodelled, []);
    rig.write(0x4000_3408, 7);
    assert_eq!(rig.read(0x4000_3408), 7);
    assert_eq!(rig.read(0x4000_4800), 0, "the F401 has no USART3");
    assert_eq!(rig.try_read(0x4003_0000), Err(FAULT));
    let seen: Vec<_> = rig
        .board
        .observations()
        .unmodelled
        .iter()
        .map(|it| (it.gap.peripheral, it.address, it.reads, it.writes))
        .collect();
    assert_eq!(seen, [("I2S2ext", 0x4000_3408, 0, 1)], "a debugger's reads do not count");
}
