//! Every way of naming a chip.

use base::ErrorCode;
use proptest::prelude::*;
use stm32_mcp::internals::chip::{Chip, CoreKind, KnownBoard, RegionKind, Sources};

use super::chip;

#[test]
fn every_spelling_leads_to_its_part() {
    for (written, name, exact) in [
        ("STM32F401RE", "STM32F401RE", true),
        (" stm32f401re ", "STM32F401RE", true),
        ("f401re", "STM32F401RE", true),
        ("STM32F103C8T6", "STM32F103C8", true),
        ("STM32F103C8T6TR", "STM32F103C8", true),
        ("STM32G431CBTx", "STM32G431CB", true),
        ("STM32G431CBT6TR", "STM32G431CB", true),
        ("STM32H7A3ZIT6Q", "STM32H7A3ZI", true),
        ("STM32H743XIHx", "STM32H743XI", true),
        ("stm32h743xih6", "STM32H743XI", true),
        ("STM32N657X0H3Q", "STM32N657X0", true),
        ("STM32WBA52CGU6", "STM32WBA52CG", true),
        ("STM32WB5MMGH6", "STM32WB55VG", true),
        ("STM32L151CBT6", "STM32L151CB", true),
        ("STM32L151CBT6A", "STM32L151CB-A", true),
        ("STM32L151CB-A", "STM32L151CB-A", true),
        ("STM32L152VDTxX", "STM32L152VD-X", true),
        ("STM32F401R(D-E)Tx", "STM32F401RE", false),
        ("STM32G431K(6-8-B)Tx", "STM32G431KB", false),
        ("STM32F103xB", "STM32F103xB", false),
        ("STM32F103XB", "STM32F103xB", false),
        ("STM32F407xx", "STM32F407xx", false),
        ("STM32H743xx", "STM32H743xx", false),
        ("STM32H743xI", "STM32H743xI", false),
        ("STM32L151xBA", "STM32L151xBA", false),
        ("STM32F10X_MD", "STM32F103xB", false),
        ("STM32F40_41xxx", "STM32F407xx", false),
        ("NUCLEO-F401RE", "STM32F401RE", true),
        ("nucleo_g431rb", "STM32G431RB", true),
        ("NUCLEO-H745ZI-Q", "STM32H745ZI", true),
        ("NUCLEO-WL55JC1", "STM32WL55JC", true),
        ("STM32F407G-DISC1", "STM32F407VG", true),
        ("Blue Pill", "STM32F103C8", true),
    ] {
        let found = chip(written);
        assert_eq!((found.name(), found.note().is_none()), (name, exact), "{written}");
        assert_eq!(chip(name).name(), name, "a resolved name resolves to itself");
    }
}

#[test]
fn a_wrong_or_short_name_says_what_to_write() {
    for (written, hint) in [
        ("STM32F103", "STM32F103C4"),
        ("STM32F103xx", "STM32F103C4"),
        ("STM32F401RZ", "STM32F401RB"),
        ("STM32F4O1RE", "STM32F401RE"),
        ("NUCLEO-F401RZ", "NUCLEO-F401RE"),
        ("", "STM32F401RE"),
    ] {
        let error = Chip::named(written).unwrap_err();
        assert_eq!(error.code, ErrorCode::UnknownDevice);
        assert!(error.hint.contains(hint), "{written}: {}", error.hint);
    }
}

#[test]
fn every_board_has_its_chip_and_its_pins() {
    for board in KnownBoard::all() {
        let pinout = chip(&board.name).pinout().unwrap();
        assert_eq!(chip(&board.name).name(), board.chip);
        for pin in board.led.iter().chain(&board.button) {
            assert!(pinout.pin(pin).is_some(), "{} {pin}", board.name);
        }
        for (line, pin) in board.console.iter().flat_map(|console| [("TX", &console.tx), ("RX", &console.rx)]) {
            let signal = format!("{}_{line}", board.console.as_ref().unwrap().peripheral);
            assert!(pinout.carriers(&signal).iter().any(|(own, _)| own.name == *pin), "{} {signal}", board.name);
        }
    }
}

#[test]
fn each_core_of_a_dual_core_part_has_its_own_interrupts() {
    let first = chip("STM32WL55JC");
    let second = first.with_core("Cortex-M0+").unwrap();
    assert_eq!((first.core().kind, first.interrupt_name(36)), (CoreKind::M4, Some("USART1")));
    assert_eq!((second.core().kind, second.interrupt_name(27)), (CoreKind::M0Plus, Some("USART1")));
    assert_eq!(chip("STM32H745ZI").core().name, "cm7");
    assert_eq!(chip("STM32H745ZI_M4").core_index(), 1);
    assert_eq!(chip("STM32F401RE").with_core("cm7").unwrap_err().hint, "Its cores are: main.");
}

#[test]
fn other_makers_chips_come_from_probe_rs_and_from_target_files() {
    let nordic = chip("nrf52840_xxaa");
    assert_eq!((nordic.name(), nordic.family(), nordic.flash_bytes()), ("nRF52840_xxAA", None, 1 << 20));
    assert!(nordic.resolve("SCB.CFSR").is_ok());
    assert!(nordic.forbidden_writes().iter().any(|one| one.range.contains(0x1000_1208)), "UICR.APPROTECT");
    assert_eq!(chip("MPS2-AN385").region_at(0).unwrap().kind, RegionKind::Ram);

    let folder = tempfile::tempdir().unwrap();
    let yaml = include_str!("../../../targets/mps2.yaml").replace("MPS2-AN385", "ACME1000").replace('\n', "\r\n");
    std::fs::write(folder.path().join("acme.YAML"), format!("\u{feff}{yaml}")).unwrap();
    let sources = Sources { target_files: vec![folder.path().into()], ..Sources::default() };
    assert_eq!(Chip::find("acme1000", &sources).unwrap().target().unwrap().name, "ACME1000");

    std::fs::write(folder.path().join("broken.yaml"), "name: [").unwrap();
    let error = Chip::find("acme1000", &sources).unwrap_err();
    assert!(error.code == ErrorCode::InvalidFile && error.message.contains("broken.yaml"), "{error}");
}

proptest! {
    #![proptest_config(super::seeded(48))]

    #[test]
    fn a_damaged_name_is_found_or_refused(at in 5usize..17, junk in "[-_()xXé0-9A-Z ]{0,3}", removed in 0usize..3) {
        let mut name = "STM32F401R(D-E)Tx".to_owned();
        name.replace_range(at..(at + removed).min(17), &junk);
        match Chip::named(&name) {
            Ok(found) => prop_assert!(found.name().starts_with("STM32")),
            Err(error) => prop_assert!([ErrorCode::UnknownDevice, ErrorCode::InvalidArgument].contains(&error.code)),
        }
    }
}
