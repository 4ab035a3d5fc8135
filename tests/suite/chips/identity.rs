//! Telling a chip from what it says about itself.

use base::{Error, ErrorCode};
use stm32_mcp::internals::chip::{Identity, Sources, Verdict};

use super::{chip, memory};

const CPUID: u32 = 0xE000_ED00;
const M0_PLUS: u32 = 0x410C_C601;
const M3: u32 = 0x411F_C231;
const M4: u32 = 0x410F_C241;

#[test]
fn a_chip_is_detected_from_its_registers() {
    for (words, name) in [
        ([(CPUID, M4), (0xE004_2000, 0x1000_6433), (0x1FFF_7A20, 0x0200_C000)], "STM32F401xE"),
        ([(CPUID, M3), (0xE004_2000, 0x2003_6410), (0x1FFF_F7E0, 0xFFFF_0040)], "STM32F103x8"),
        ([(CPUID, M4), (0xE004_2000, 0x2000_6411), (0x1FFF_7A20, 0x0400_0000)], "STM32F407xG"),
        ([(CPUID, M4), (0xE004_2000, 0x2002_6468), (0x1FFF_75E0, 0xFFFF_0080)], "STM32G431xB"),
        ([(CPUID, M0_PLUS), (0x4001_5800, 0x2000_6460), (0x1FFF_75E0, 0x80)], "STM32G071xB"),
        ([(CPUID, 0x411F_C271), (0x5C00_1000, 0x2003_6450), (0x1FF1_E880, 0x800)], "STM32H743xI"),
        ([(CPUID, 0x410F_D214), (0x4402_4000, 0x1007_6484), (0x08FF_F80C, 0x800)], "STM32H563xI"),
        // These share a die and a flash size with a part that has less RAM.
        ([(CPUID, M4), (0xE004_2000, 0x2001_6495), (0x1FFF_75E0, 0x400)], "STM32WB55xG"),
        ([(CPUID, M4), (0xE004_2000, 0x2001_6495), (0x1FFF_75E0, 0x200)], "STM32WB55xE"),
        ([(CPUID, M0_PLUS), (0x4001_5800, 0x1000_644D), (0x1FFF_75A0, 0x100)], "STM32C091xC"),
    ] {
        let identity = Identity::read(&mut memory(&words), None).unwrap();
        let found = identity.chip(&Sources::default()).unwrap();
        assert_eq!(found.name(), name);
        assert!(found.note().unwrap().contains("pass `device`"));
        assert_eq!(found.judge(&identity), Verdict::Agrees, "{name}");
    }
    let unknown = Identity::read(&mut memory(&[(CPUID, M4)]), None).unwrap();
    assert_eq!(unknown.chip(&Sources::default()).unwrap_err().code, ErrorCode::UnknownDevice);
}

#[test]
fn a_lost_link_is_not_taken_for_a_missing_register() {
    let mut read = |address| if address == CPUID { Ok(M4) } else { Err(Error::new(ErrorCode::ProbeLost, "gone")) };
    assert_eq!(Identity::read(&mut read, None).unwrap_err().code, ErrorCode::ProbeLost);
}

#[test]
fn another_chip_contradicts_a_name_and_a_clone_only_warns() {
    const GENUINE: u32 = 0x1BA0_1477;
    const LATER: u32 = 0x2BA0_1477;
    for (name, cpuid, id, kib, dpidr, verdict) in [
        ("F103C8", M3, Some(0x410), Some(64), GENUINE, "Agrees"),
        ("F103xB", M3, Some(0x410), Some(64), GENUINE, "Agrees"),
        ("F401RE", M4, Some(0x433), Some(512), LATER, "Agrees"),
        ("F401RE", M4, Some(0x433), None, LATER, "Agrees"),
        ("F407VG", M3, Some(0x410), Some(64), GENUINE, "Contradicts"),
        ("F407VG", M4, Some(0x433), Some(512), LATER, "Contradicts"),
        ("F407VG", M4, Some(0x413), Some(512), LATER, "Contradicts"),
        ("F407VG", M0_PLUS, None, None, LATER, "Contradicts"),
        ("F103C8", M3, Some(0x414), Some(256), GENUINE, "Contradicts"),
        ("F103C8", M3, Some(0x410), Some(64), LATER, "Warning"),
        ("F103C8", M3, Some(0x410), Some(128), GENUINE, "Warning"),
        ("F103CB", M3, Some(0x410), Some(64), GENUINE, "Warning"),
        ("F103C8", M3, Some(0x999), None, LATER, "Warning"),
        ("F401CC", M4, Some(0x433), Some(256), LATER, "Warning"),
        ("F401RE", M4, None, None, LATER, "Unknown"),
    ] {
        let found =
            format!("{:?}", chip(name).judge(&Identity { cpuid, idcode: id, flash_kib: kib, dpidr: Some(dpidr) }));
        assert!(found.starts_with(verdict), "{name} {id:x?} {kib:?}: {found}");
        assert!(!found.contains('(') || found.contains(&format!("{dpidr:#010x}")), "the raw IDs are shown: {found}");
    }
}
