//! What stm32-metapac lacks about each die: its device ID, and where its system memory keeps what.

use super::pattern::fits;
use base::AddressRange;

pub struct Die {
    /// DBGMCU_IDCODE.DEV_ID.
    pub id: u32,
    /// The parts made of it.
    parts: &'static str,
    pub system: System,
    pub bank_option: Option<BankOption>,
}

#[derive(Clone, Copy)]
pub struct System {
    /// The 16-bit register that gives the flash size.
    pub flash_size: u32,
    pub rom: &'static [AddressRange],
    pub otp: &'static [AddressRange],
    pub option_bytes: &'static [AddressRange],
}

/// The option bit that splits the flash into two banks.
#[derive(Clone, Copy)]
pub enum BankOption {
    DualWhenSet(u32),
    SingleWhenSet(u32),
    /// Parts with the die's full flash have two banks whatever the bit says.
    BelowFullSize {
        bit: u32,
        full_kib: u32,
    },
    /// Bit 22 on parts with the die's full flash, and bit 21 on smaller ones.
    BySize {
        full_kib: u32,
    },
}

const fn span(start: u32, end: u32) -> AddressRange {
    AddressRange::new(start, end - start)
}

// Where the dies of a family differ only in how much of a window the ROM fills, the whole window is given.
const C0: System = System {
    flash_size: 0x1FFF_75A0,
    rom: &[span(0x1FFF_0000, 0x1FFF_7000)],
    otp: &[span(0x1FFF_7000, 0x1FFF_7400)],
    option_bytes: &[span(0x1FFF_7800, 0x1FFF_7880)],
};
const F0_F3: System = System {
    flash_size: 0x1FFF_F7CC,
    rom: &[span(0x1FFF_C400, 0x1FFF_F800)],
    otp: &[],
    option_bytes: &[span(0x1FFF_F800, 0x1FFF_F810)],
};
const F1: System = System {
    flash_size: 0x1FFF_F7E0,
    rom: &[span(0x1FFF_F000, 0x1FFF_F800)],
    otp: &[],
    option_bytes: &[span(0x1FFF_F800, 0x1FFF_F810)],
};
const F1_LARGE: System = System { rom: &[span(0x1FFF_B000, 0x1FFF_F800)], ..F1 };
const F2_F4: System = System {
    flash_size: 0x1FFF_7A22,
    rom: &[span(0x1FFF_0000, 0x1FFF_7800)],
    otp: &[span(0x1FFF_7800, 0x1FFF_7A10)],
    option_bytes: &[span(0x1FFF_C000, 0x1FFF_C010)],
};
const F4_DUAL: System = System { option_bytes: &[F2_F4.option_bytes[0], span(0x1FFE_C000, 0x1FFE_C010)], ..F2_F4 };
const F72: System = System {
    flash_size: 0x1FF0_7A22,
    rom: &[span(0x1FF0_0000, 0x1FF0_7800)],
    otp: &[span(0x1FF0_7800, 0x1FF0_7A10)],
    option_bytes: &[span(0x1FFF_0000, 0x1FFF_0040)],
};
const F7: System = System {
    flash_size: 0x1FF0_F442,
    rom: &[span(0x1FF0_0000, 0x1FF0_F000)],
    otp: &[span(0x1FF0_F000, 0x1FF0_F420)],
    option_bytes: &[span(0x1FFF_0000, 0x1FFF_0020)],
};
const L4: System = System { flash_size: 0x1FFF_75E0, ..C0 };
const L4_DUAL: System = System {
    flash_size: 0x1FFF_75E0,
    rom: &[span(0x1FFF_0000, 0x1FFF_7000), span(0x1FFF_8000, 0x1FFF_F000)],
    otp: &[span(0x1FFF_7000, 0x1FFF_7400)],
    option_bytes: &[span(0x1FFF_7800, 0x1FFF_7880), span(0x1FFF_F800, 0x1FFF_F880)],
};
const L4_PLUS: System =
    System { option_bytes: &[span(0x1FF0_0000, 0x1FF0_0030), span(0x1FF0_1000, 0x1FF0_1030)], ..L4_DUAL };
const WB: System = System { option_bytes: &[span(0x1FFF_7800, 0x1FFF_7880), span(0x1FFF_8000, 0x1FFF_8080)], ..L4 };
const H5: System = System {
    flash_size: 0x08FF_F80C,
    rom: &[span(0x0BF8_0000, 0x0BFA_0000)],
    otp: &[span(0x08FF_F000, 0x08FF_F800)],
    option_bytes: &[],
};
const H7: System =
    System { flash_size: 0x1FF1_E880, rom: &[span(0x1FF0_0000, 0x1FF2_0000)], otp: &[], option_bytes: &[] };
const H7_OTP: System = System {
    flash_size: 0x08FF_F80C,
    rom: &[span(0x1FF0_0000, 0x1FF2_0000)],
    otp: &[span(0x08FF_F000, 0x08FF_F400)],
    option_bytes: &[],
};
const L0: System = System {
    flash_size: 0x1FF8_007C,
    rom: &[span(0x1FF0_0000, 0x1FF0_2000)],
    otp: &[],
    option_bytes: &[span(0x1FF8_0000, 0x1FF8_0020)],
};
const L1_SMALL: System = System { flash_size: 0x1FF8_004C, ..L0 };
const L1: System = System {
    flash_size: 0x1FF8_00CC,
    rom: &[span(0x1FF0_0000, 0x1FF0_2000)],
    otp: &[],
    option_bytes: &[span(0x1FF8_0000, 0x1FF8_0020), span(0x1FF8_0080, 0x1FF8_00A0)],
};
const L5: System = System {
    flash_size: 0x0BFA_05E0,
    rom: &[span(0x0BF9_0000, 0x0BFA_0000)],
    otp: &[span(0x0BFA_0000, 0x0BFA_0200)],
    option_bytes: &[],
};
const U3_U5: System = System { flash_size: 0x0BFA_07A0, ..L5 };
const U031: System = System {
    flash_size: 0x1FFF_3EA0,
    rom: &[span(0x1FFF_0000, 0x1FFF_6800)],
    otp: &[span(0x1FFF_6800, 0x1FFF_6C00)],
    option_bytes: &[span(0x1FFF_7000, 0x1FFF_8000)],
};
const U0: System = System { flash_size: 0x1FFF_6EA0, ..U031 };
const WBA5: System = System {
    flash_size: 0x0BF9_07A0,
    rom: &[span(0x0BF8_8000, 0x0BF9_0000)],
    otp: &[span(0x0BF9_0000, 0x0BF9_0200)],
    option_bytes: &[],
};
/// The WB0 has no DBGMCU, and the N6 no flash, so neither is in [`DIES`].
const WB0: System = System {
    flash_size: 0,
    rom: &[span(0x1000_0000, 0x1000_1800)],
    otp: &[span(0x1000_1800, 0x1000_1C00)],
    option_bytes: &[],
};

const fn die(id: u32, parts: &'static str, system: System) -> Die {
    Die { id, parts, system, bank_option: None }
}

impl Die {
    const fn banks(mut self, option: BankOption) -> Self {
        self.bank_option = Some(option);
        self
    }
}

/// A part belongs to the first die whose pattern it matches.
static DIES: &[Die] = &[
    die(0x443, "C011*", C0),
    die(0x453, "C031*", C0),
    die(0x44C, "C051*", C0),
    die(0x493, "C071*", C0),
    die(0x44D, "C09*", C0),
    die(0x440, "F030?8 F05*", F0_F3),
    die(0x442, "F030?C F09*", F0_F3),
    die(0x444, "F03*", F0_F3),
    die(0x445, "F04* F070?6", F0_F3),
    die(0x448, "F07*", F0_F3),
    die(0x420, "F100?[468B]", F1),
    die(0x428, "F100*", F1),
    die(0x418, "F10[57]*", F1_LARGE),
    die(0x412, "F10??[46]", F1),
    die(0x410, "F10??[8B]", F1),
    die(0x414, "F10??[CDE]", F1),
    die(0x430, "F10??[FG]", F1_LARGE),
    die(0x411, "F2*", F2_F4),
    die(0x439, "F301* F302?[68] F318*", F0_F3),
    die(0x438, "F303?[68] F328* F334*", F0_F3),
    die(0x422, "F30[23]?[BC] F358*", F0_F3),
    die(0x446, "F30[23]?[DE] F398*", F0_F3),
    die(0x432, "F37*", F0_F3),
    die(0x423, "F401?[BC]", F2_F4),
    die(0x433, "F401?[DE]", F2_F4),
    die(0x413, "F4[01][57]*", F2_F4),
    die(0x458, "F410*", F2_F4),
    die(0x431, "F411*", F2_F4),
    die(0x441, "F412*", F2_F4),
    die(0x463, "F4[12]3*", F2_F4),
    die(0x419, "F4[23][79]*", F4_DUAL).banks(BankOption::BelowFullSize { bit: 30, full_kib: 2048 }),
    die(0x421, "F446*", F2_F4),
    die(0x434, "F4[67]9*", F4_DUAL).banks(BankOption::BelowFullSize { bit: 30, full_kib: 2048 }),
    die(0x452, "F7[23]*", F72),
    die(0x449, "F7[45]*", F7),
    die(0x451, "F7[67]*", F7).banks(BankOption::SingleWhenSet(29)),
    die(0x466, "G0[34]*", L4),
    die(0x456, "G0[56]*", L4),
    die(0x460, "G0[78]*", L4),
    die(0x467, "G0[BC]*", L4_DUAL).banks(BankOption::BelowFullSize { bit: 21, full_kib: 512 }),
    die(0x468, "G4[34]*", L4),
    die(0x469, "G4[78]*", L4_DUAL).banks(BankOption::DualWhenSet(22)),
    die(0x479, "G4[9A]*", L4),
    die(0x474, "H503*", H5),
    die(0x478, "H5[23]*", H5),
    die(0x484, "H5[67]*", H5),
    die(0x483, "H7[23]*", H7),
    die(0x450, "H7[45]*", H7),
    die(0x480, "H7[AB]*", H7_OTP),
    die(0x485, "H7[RS]*", H7_OTP),
    die(0x457, "L010?[34] L0[12]1*", L0),
    die(0x425, "L010?6 L0[34]1*", L0),
    die(0x417, "L010?8 L0[56]*", L0),
    die(0x447, "L010?B L0[78]*", L0),
    die(0x416, "L1???[68B]", L1_SMALL),
    die(0x429, "L1???[68B]-A", L1_SMALL),
    die(0x436, "L1??[QZ]C L1???C-A L1???D", L1),
    die(0x427, "L1???C", L1),
    die(0x437, "L1???E L1???D-X", L1),
    die(0x464, "L4[12]*", L4),
    die(0x435, "L4[34]*", L4),
    die(0x462, "L4[56]*", L4),
    die(0x415, "L4[78]*", L4_DUAL).banks(BankOption::BelowFullSize { bit: 21, full_kib: 1024 }),
    die(0x461, "L4[9A]*", L4_DUAL).banks(BankOption::BelowFullSize { bit: 21, full_kib: 1024 }),
    die(0x471, "L4[PQ]*", L4_PLUS).banks(BankOption::BySize { full_kib: 1024 }),
    die(0x470, "L4[RS]*", L4_PLUS).banks(BankOption::BySize { full_kib: 2048 }),
    die(0x472, "L5*", L5).banks(BankOption::BySize { full_kib: 512 }),
    die(0x459, "U031*", U031),
    die(0x489, "U0[78]*", U0),
    die(0x454, "U3[78]*", U3_U5).banks(BankOption::BelowFullSize { bit: 21, full_kib: 1024 }),
    die(0x455, "U5[34]*", U3_U5).banks(BankOption::BelowFullSize { bit: 21, full_kib: 512 }),
    die(0x482, "U5[78]*", U3_U5).banks(BankOption::BelowFullSize { bit: 21, full_kib: 2048 }),
    die(0x481, "U5[9A]*", U3_U5).banks(BankOption::BelowFullSize { bit: 21, full_kib: 4096 }),
    die(0x476, "U5[FG]*", U3_U5).banks(BankOption::BelowFullSize { bit: 21, full_kib: 4096 }),
    die(0x494, "WB1*", WB),
    die(0x495, "WB[35]*", WB),
    die(0x492, "WBA5*", WBA5),
    die(0x4B0, "WBA6*", U3_U5).banks(BankOption::BelowFullSize { bit: 21, full_kib: 2048 }),
    die(0x497, "WL*", L4),
];

/// Dies with the same flash geometry, of which ST has sold one under the other's part numbers.
const INTERCHANGEABLE: [[u32; 2]; 4] = [[0x412, 0x410], [0x423, 0x433], [0x416, 0x429], [0x427, 0x436]];

impl Die {
    pub fn of(part: &str) -> Option<&'static Self> {
        DIES.iter().find(|die| fits(die.parts, part))
    }

    pub fn with_id(id: u32) -> Option<&'static Self> {
        // Early WB35 parts report an ID of their own.
        let id = if id == 0x496 { 0x495 } else { id };
        DIES.iter().find(|die| die.id == id)
    }

    pub fn can_stand_for(&self, other: &Self) -> bool {
        self.id == other.id || INTERCHANGEABLE.iter().any(|pair| pair.contains(&self.id) && pair.contains(&other.id))
    }
}

impl System {
    pub fn of(part: &str) -> Option<Self> {
        Die::of(part).map(|die| die.system).or(part.starts_with("WB0").then_some(WB0))
    }
}
