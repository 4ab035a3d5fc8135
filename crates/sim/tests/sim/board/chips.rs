//! Every family, as it is described from the built-in table.

use stm32_mcp_sim::{Activity, part_names};

use super::rig::*;

/// The clock after a reset, by the start of a part's name.
const FIRST_CLOCKS: &[(&str, u32)] = &[
    ("C0", 12_000_000),
    ("F0 F1 F3", 8_000_000),
    ("F4 F7 G0 G4", 16_000_000),
    ("H5", 32_000_000),
    ("H7", 64_000_000),
    ("L0 L1", 2_097_152),
    ("L4 L5 U5 WB WL", 4_000_000),
];

/// As ST's device headers give them: r1p0 and r0p1.
#[test]
fn the_f722_has_a_later_core_than_the_f746() {
    assert_eq!(["STM32F722ZE", "STM32F746ZG"].map(|part| Rig::new(part).read(0xE000_ED00)), [0x411F_C270, 0x410F_C271]);
}

/// One part of each line, or with `ALL_PARTS` set every part.
#[test]
fn each_part_starts_from_flash_on_its_first_clock() {
    let mut parts: Vec<_> = part_names().collect();
    assert!(parts.len() > 1300, "{}", parts.len());
    if std::env::var_os("ALL_PARTS").is_none() {
        parts.dedup_by_key(|part| &part[..4]);
    }
    for part in parts {
        let rig = Rig::unconnected(part, "");
        assert_eq!(rig.board.device(), format!("STM32{part}"));
        rig.board.load_flash(FLASH, &program(&[0x2007, 0xE7FE])).unwrap();
        rig.board.run_for(std::time::Duration::from_micros(20));
        let hz = FIRST_CLOCKS.iter().find(|(families, _)| families.contains(&part[..2])).unwrap().1;
        assert_eq!(rig.board.activity(), Activity::Running { hz }, "{part}");
        assert_eq!((rig.pc(), rig.board.with_cpu(|cpu| cpu.register(0))), (FLASH + 0x204, 7), "{part}");
    }
}

#[test]
fn a_priority_keeps_as_many_bits_as_the_chip_has() {
    const NVIC_IPR: u32 = 0xE000_E400;
    for (device, kept) in [(G0, 0xC0), ("STM32L552ZE", 0xE0), ("STM32U575ZI", 0xF0), ("STM32H743ZI", 0xF0)] {
        let rig = Rig::new(device);
        rig.write(NVIC_IPR, 0xFF);
        assert_eq!(rig.read(NVIC_IPR), kept, "{device}");
    }
}
