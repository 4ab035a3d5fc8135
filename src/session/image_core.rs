//! Which core of a dual-core chip an image is for.

use std::ops::RangeInclusive;

use crate::chip::{Chip, CoreKind};
use crate::firmware::image::{Architecture, FLASH_START, Format, Image};

/// Where each chip's second core finds its vector table, with the option bytes as sold.
const H7_SECOND_BOOT: u32 = 0x0810_0000;
const WL_SECOND_BOOT: u32 = 0x0802_0000;
/// Tops of stacks in the memory that only the H7's Cortex-M7 reaches, and in the alias that is made for its Cortex-M4.
const H7_DTCM: RangeInclusive<u32> = 0x2000_0001..=0x2002_0000;
const H7_D2_ALIAS: RangeInclusive<u32> = 0x1000_0001..=0x1004_8000;

/// The index of the core that `image` starts. None if it does not tell, or the chip has one core.
pub fn core_of(image: &Image, chip: &Chip) -> Option<usize> {
    let [first, _] = chip.cores() else { return None };
    let ((stack, _), start) = (image.vectors()?, image.segments[0].address);
    let built_for = if let Format::Elf { architecture, .. } = image.format { Some(architecture) } else { None };
    match (first.kind, built_for) {
        _ if start == FLASH_START => Some(0),
        (CoreKind::M7, Some(Some(Architecture::V7EMWithFpv5))) => Some(0),
        (CoreKind::M7, _) if H7_DTCM.contains(&stack) => Some(0),
        (CoreKind::M7, _) => (start == H7_SECOND_BOOT || H7_D2_ALIAS.contains(&stack)).then_some(1),
        // The WL's second core is a Cortex-M0+, which runs no more than ARMv6-M.
        (_, Some(architecture)) => Some(architecture.is_none().into()),
        _ => (start == WL_SECOND_BOOT).then_some(1),
    }
}
