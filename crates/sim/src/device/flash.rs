//! A chip's flash: its sectors, its one-time-programmable area and its option bytes.

use std::ops::Range;

use super::{Device, FLASH_BASE, Series};
use crate::options::{Options, ReadProtection};

/// A family's option bytes, and the flash controller's register that shows them (OPTCR, OBR or OPTR).
pub struct OptionBytes {
    pub address: u32,
    /// The register, without its lock bits, at each level of read-out protection.
    pub by_protection: [u32; 3],
    /// The bits that change with a hardware watchdog, and in the other bank mode.
    pub hardware_watchdog: u32,
    pub other_bank_mode: u32,
    /// The first two words as they are stored, given the register. Each value is stored with its complement.
    pub stored: fn(u32) -> [u32; 2],
}

impl Device {
    pub fn flash(&self) -> Range<u32> {
        FLASH_BASE..FLASH_BASE + self.flash_kib * 1024
    }

    /// The units of erasing, in order.
    pub fn sectors(&self) -> impl Iterator<Item = Range<u32>> {
        let sizes: &[u32] = match self.series {
            Series::F1 => &[1],
            Series::F4 => &[16, 16, 16, 16, 64, 128],
            _ => &[2],
        };
        let sectors = sizes.iter().chain(sizes.last().into_iter().cycle()).scan(FLASH_BASE, |next, kib| {
            let start = std::mem::replace(next, *next + kib * 1024);
            Some(start..*next)
        });
        sectors.take_while(|sector| self.flash().contains(&sector.start))
    }

    pub fn otp(&self) -> Range<u32> {
        match self.series {
            Series::F4 => 0x1FFF_7800..0x1FFF_7A10,
            Series::G0 | Series::G4 => 0x1FFF_7000..0x1FFF_7400,
            _ => 0..0,
        }
    }

    pub(super) fn option_bytes(&self) -> OptionBytes {
        let modern = |by_protection, other_bank_mode| OptionBytes {
            address: 0x1FFF_7800,
            by_protection,
            hardware_watchdog: 1 << 16,
            other_bank_mode,
            stored: |word| [word, !word],
        };
        match self.series {
            Series::F1 => OptionBytes {
                address: 0x1FFF_F800,
                by_protection: [0x03FF_FFFC, 0x03FF_FFFE, 0x03FF_FFFE],
                hardware_watchdog: 1 << 2,
                other_bank_mode: 0,
                stored: |word| {
                    let paired = |byte: u32| byte | (byte ^ 0xFF) << 8;
                    [paired(if word & 2 == 0 { 0xA5 } else { 0 }) | paired(word >> 2 & 0xFF) << 16, 0x00FF_00FF]
                },
            },
            Series::F4 => OptionBytes {
                address: 0x1FFF_C000,
                by_protection: [0x0FFF_AAEC, 0x0FFF_BBEC, 0x0FFF_CCEC],
                hardware_watchdog: 1 << 5,
                other_bank_mode: 0,
                stored: |word| [word & 0xFFFF | 3 | !(word | 3) << 16; 2],
            },
            Series::G0 => modern([0xFFFF_FEAA, 0xFFFF_FEBB, 0xFFFF_FECC], 1 << 21),
            _ => modern([0xFFEF_F8AA, 0xFFEF_F8BB, 0xFFEF_F8CC], 1 << 22),
        }
    }

    /// The flash controller's option register, without its lock bits.
    pub fn option_word(&self, options: &Options) -> u32 {
        let bytes = self.option_bytes();
        let level = match options.read_protection {
            ReadProtection::Off => 0,
            ReadProtection::Level1 => 1,
            ReadProtection::Level2 => 2,
        };
        bytes.by_protection[level]
            ^ if options.hardware_watchdog { bytes.hardware_watchdog } else { 0 }
            ^ if options.wrong_bank { bytes.other_bank_mode } else { 0 }
    }
}
