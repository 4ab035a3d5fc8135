//! Each version's option bytes, with their values from the factory.

use super::controllers::KEYS;
use crate::device::{FLASH_BASE, RAM_BASE};
use crate::peripherals::flash::layout::{Latch, Loading, OptionImage, OptionLayout, TrustZone, WriteProtection};
use crate::peripherals::{Field, field};

const LEVELS: [u32; 3] = [0xAA, 0xBB, 0xCC];

const fn latch(key: u32, bit: Field) -> Latch {
    Latch { key, keys: [0x0819_2A3B, 0x4C5D_6E7F], bit, is_enable: false }
}

/// A word that is written where it is read.
const fn word(offset: u32, factory: u32) -> (u32, u32, u32) {
    (offset, offset, factory)
}

/// A word with a `_CUR` and a `_PRG` register.
const fn pair(offset: u32, factory: u32) -> (u32, u32, u32) {
    (offset, offset + 4, factory)
}

/// An area whose first page comes after its last.
const fn no_area(offset: u32) -> (u32, u32, u32) {
    word(offset, 0xFF)
}

/// RDP, USER, two bytes of data and four of WRP, each beside its complement.
fn paired_bytes(rdp: u32, user_and_data: u32, wrp: u32) -> Vec<u32> {
    let bytes = [rdp | user_and_data << 8, wrp].map(u32::to_le_bytes);
    bytes.as_flattened().chunks(2).map(|two| u32::from_le_bytes([two[0], !two[0], two[1], !two[1]])).collect()
}

/// The reverse of [`paired_bytes`].
fn unpaired_bytes(image: &[u32]) -> (u32, u32, u32) {
    let half = |index: usize| field(image[index], 0, 8) | field(image[index], 16, 8) << 8;
    (half(0) & 0xFF, half(0) >> 8 | half(1) << 8, half(2) | half(3) << 16)
}

/// The lower half, with its complement above it.
fn paired_half(value: u32) -> u32 {
    value & 0xFFFF | !value << 16
}

pub const F1: OptionLayout = OptionLayout {
    latch: Latch { key: 0x08, keys: KEYS, bit: Field::bit(0x10, 9), is_enable: true },
    words: &[word(0x1C, 0x03FF_FFFC), word(0x20, !0)],
    image: Some(OptionImage {
        address: 0x1FFF_F800,
        encode: |words| paired_bytes(if words[0] & 2 == 0 { 0xA5 } else { 0 }, words[0] >> 2, words[1]),
        decode: Some(|image| {
            let (rdp, user_and_data, wrp) = unpaired_bytes(image);
            vec![u32::from(rdp != 0xA5) << 1 | user_and_data << 2, wrp]
        }),
    }),
    start: Field::bit(0x10, 4),
    erase: Field::bit(0x10, 5),
    launch: Field::ABSENT,
    loading: Loading::Reset,
    read_protection: (Field::bit(0x1C, 1), [0, 1, 1]),
    software_watchdog: Field::bit(0x1C, 2),
    write_protection: WriteProtection::Blocks(&[0x20], false),
    swap: (Field::ABSENT, Field::ABSENT),
    boot: [None; 2],
    starts: [Field::ABSENT; 2],
    trustzone: None,
};
/// Also the F3.
pub const F0: OptionLayout = OptionLayout {
    words: &[word(0x1C, 0xFFFF_FF00), word(0x20, !0)],
    image: Some(OptionImage {
        address: 0x1FFF_F800,
        encode: |words| paired_bytes(LEVELS[field(words[0], 1, 2).min(2) as usize], words[0] >> 8, words[1]),
        decode: Some(|image| {
            let (rdp, user_and_data, wrp) = unpaired_bytes(image);
            vec![u32::from(rdp != LEVELS[0]) << 1 | u32::from(rdp == LEVELS[2]) << 2 | user_and_data << 8, wrp]
        }),
    }),
    launch: Field::bit(0x10, 13),
    loading: Loading::Launch,
    read_protection: (Field::new(0x1C, 1, 2), [0, 1, 3]),
    software_watchdog: Field::bit(0x1C, 8),
    ..F1
};

pub const F4: OptionLayout = OptionLayout {
    latch: latch(0x08, Field::bit(0x14, 0)),
    words: &[word(0x14, 0x0FFF_AAEC), word(0x18, 0x0FFF_0000)],
    image: Some(OptionImage {
        address: 0x1FFF_C000,
        encode: |words| [words[0] | 3, words[0] | 3, words[0] >> 16, words[0] >> 16].map(paired_half).into(),
        decode: None,
    }),
    start: Field::bit(0x14, 1),
    erase: Field::ABSENT,
    loading: Loading::Immediate,
    read_protection: (Field::new(0x14, 8, 8), LEVELS),
    software_watchdog: Field::bit(0x14, 5),
    write_protection: WriteProtection::Sectors(&[Field::new(0x14, 16, 12), Field::new(0x18, 16, 12)], 1),
    ..F1
};
pub const F7: OptionLayout = OptionLayout {
    words: &[word(0x14, 0xFFFF_AAFC), word(0x18, 0x0040_0080)],
    image: Some(OptionImage {
        address: 0x1FFF_0000,
        encode: |words| {
            let halves = [words[0] | 3, words[0] >> 16, words[1], words[1] >> 16];
            halves.into_iter().flat_map(|half| [paired_half(half); 2]).collect()
        },
        decode: None,
    }),
    write_protection: WriteProtection::Sectors(&[Field::new(0x14, 16, 12)], 1),
    boot: [Some((0x18, |word| field(word, 0, 16) << 14)), None],
    ..F4
};

/// Also the G4.
pub const L4: OptionLayout = OptionLayout {
    latch: latch(0x0C, Field::bit(0x14, 30)),
    words: &[
        word(0x20, 0xFFEF_F8AA),
        word(0x24, 0xFFFF),
        word(0x28, 0),
        no_area(0x2C),
        no_area(0x30),
        word(0x34, 0xFFFF),
        word(0x38, 0),
        word(0x44, 0xFFFF),
        word(0x48, 0),
        no_area(0x4C),
        no_area(0x50),
    ],
    image: Some(OptionImage {
        address: 0x1FFF_7800,
        encode: |words| words[..5].iter().flat_map(|word| [*word, !word]).collect(),
        decode: None,
    }),
    start: Field::bit(0x14, 17),
    launch: Field::bit(0x14, 27),
    loading: Loading::Launch,
    read_protection: (Field::new(0x20, 0, 8), LEVELS),
    software_watchdog: Field::bit(0x20, 16),
    write_protection: WriteProtection::Areas([[0x2C, 0x30], [0x4C, 0x50]]),
    ..F4
};
pub const G0: OptionLayout = OptionLayout { swap: (Field::bit(0x20, 20), Field::ABSENT), ..L4 };
/// SFR says that no flash is kept for the second core.
pub const WB: OptionLayout = OptionLayout {
    words: &[
        word(0x20, 0x3DFF_F0AA),
        word(0x24, 0x1FF),
        word(0x28, 0),
        no_area(0x2C),
        no_area(0x30),
        word(0x34, 0x1FF),
        word(0x38, 0),
        word(0x3C, 0),
        word(0x80, 0xFFFF_EFFF),
        word(0x84, 0xFFFF_8000),
    ],
    write_protection: WriteProtection::Areas([[0x2C, 0x30], [0; 2]]),
    ..L4
};
/// SRRVR counts the words before the second core's vector table, and C2OPT chooses flash or RAM.
pub const WL: OptionLayout = OptionLayout {
    boot: [None, Some((0x84, |word| 4 * field(word, 0, 16) + if word >> 31 == 1 { FLASH_BASE } else { RAM_BASE }))],
    ..WB
};
/// Also the U5.
pub const L5: OptionLayout = OptionLayout {
    latch: latch(0x10, Field::bit(0x28, 30)),
    words: &[
        word(0x40, 0x7FEF_F8AA),
        word(0x44, 0x0800_007F),
        word(0x48, 0x0BF9_007F),
        word(0x4C, 0x0C00_007C),
        word(0x50, 0xFFFF_FF00),
        word(0x54, 0),
        word(0x58, 0xFF00_FFFF),
        word(0x5C, 0xFF00_FFFF),
        word(0x60, 0xFFFF_FF00),
        word(0x64, 0),
        word(0x68, 0xFF00_FFFF),
        word(0x6C, 0xFF00_FFFF),
    ],
    image: None,
    start: Field::bit(0x28, 17),
    launch: Field::bit(0x28, 27),
    read_protection: (Field::new(0x40, 0, 8), LEVELS),
    software_watchdog: Field::bit(0x40, 16),
    write_protection: WriteProtection::Areas([[0x58, 0x5C], [0x68, 0x6C]]),
    swap: (Field::bit(0x40, 20), Field::ABSENT),
    boot: [Some((0x44, |word| word & !0x7F)), None],
    trustzone: Some(TrustZone {
        enable: (Field::bit(0x40, 31), 1),
        boot: (0x4C, |word| word & !0x7F),
        watermarks: [0x50, 0x60],
        blocks: [0x80, 0xA0],
    }),
    ..L4
};

pub const H7: OptionLayout = OptionLayout {
    latch: latch(0x08, Field::bit(0x18, 0)),
    words: &[
        pair(0x1C, 0x03C6_AAF0),
        pair(0x28, 0xFF),
        pair(0x30, 0xFF),
        pair(0x38, !0),
        pair(0x40, 0x1FF0_0800),
        pair(0x48, 0x1000_0810),
        pair(0x70, 0),
        pair(0x128, 0xFF),
        pair(0x130, 0xFF),
        pair(0x138, !0),
    ],
    image: None,
    start: Field::bit(0x18, 1),
    read_protection: (Field::new(0x1C, 8, 8), LEVELS),
    software_watchdog: Field::bit(0x1C, 4),
    write_protection: WriteProtection::Sectors(&[Field::new(0x38, 0, 8), Field::new(0x138, 0, 8)], 1),
    swap: (Field::bit(0x1C, 31), Field::bit(0x18, 31)),
    boot: [Some((0x40, |word| word << 16)), Some((0x48, |word| word << 16))],
    starts: [Field::bit(0x1C, 23), Field::bit(0x1C, 22)],
    ..F4
};
pub const H7A3: OptionLayout = OptionLayout {
    write_protection: WriteProtection::Sectors(&[Field::new(0x38, 0, 32), Field::new(0x138, 0, 32)], 4),
    ..H7
};
/// The product states "open", "closed" and "locked" stand for the three levels.
pub const H5: OptionLayout = OptionLayout {
    latch: latch(0x0C, Field::bit(0x1C, 0)),
    words: &[
        pair(0x50, 0x2D30_EDF8),
        pair(0x70, 0xC300_017C),
        pair(0x80, 0x0800_00C3),
        pair(0x88, 0x0C00_00C3),
        pair(0x90, 0),
        pair(0xE0, 0x7F),
        pair(0xE8, !0),
        pair(0xF0, 0),
        pair(0xF8, 1),
        pair(0x1E0, 0x7F),
        pair(0x1E8, !0),
        pair(0x1F0, 0),
        pair(0x1F8, 1),
    ],
    start: Field::bit(0x1C, 1),
    read_protection: (Field::new(0x50, 8, 8), [0xED, 0x72, 0x5C]),
    software_watchdog: Field::bit(0x50, 3),
    write_protection: WriteProtection::Sectors(H5_GROUPS, 4),
    swap: (Field::bit(0x50, 31), Field::bit(0x1C, 31)),
    boot: [Some((0x80, |word| word & !0xFF)), None],
    trustzone: Some(TrustZone {
        enable: (Field::new(0x70, 24, 8), 0xB4),
        boot: (0x88, |word| word & !0xFF),
        watermarks: [0xE0, 0x1E0],
        blocks: [0xA0, 0x1A0],
    }),
    ..H7
};
const H5_GROUPS: &[Field] = &[Field::new(0xE8, 0, 32), Field::new(0x1E8, 0, 32)];
pub const H503: OptionLayout =
    OptionLayout { write_protection: WriteProtection::Sectors(H5_GROUPS, 1), trustzone: None, ..H5 };

/// Also the L1. Only the first 128 KiB can be protected here.
pub const L0: OptionLayout = OptionLayout {
    latch: Latch { key: 0x14, keys: [0xFBEA_D9C8, 0x2425_2627], bit: Field::bit(0x04, 2), is_enable: false },
    words: &[word(0x1C, 0x8070_00AA), word(0x20, 0)],
    image: Some(OptionImage {
        address: 0x1FF8_0000,
        encode: |words| [words[0], words[0] >> 16, words[1], words[1] >> 16].map(paired_half).into(),
        decode: Some(|image| image.chunks(2).map(|halves| halves[0] & 0xFFFF | halves[1] << 16).collect()),
    }),
    start: Field::ABSENT,
    erase: Field::ABSENT,
    launch: Field::bit(0x04, 18),
    read_protection: (Field::new(0x1C, 0, 8), LEVELS),
    software_watchdog: Field::bit(0x1C, 20),
    write_protection: WriteProtection::Blocks(&[0x20, 0x80], true),
    ..F0
};
