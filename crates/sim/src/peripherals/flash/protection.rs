//! Which sectors may not be changed.

use super::layout::{Serves, WriteProtection};
use super::{Flash, layout, map};
use crate::device::{FLASH_BASE, Sector};
use crate::options::ReadProtection;
use crate::peripherals::{Context, field, is_set};

const BLOCK_BYTES: u32 = 4096;

impl Flash {
    /// Read-out protection shuts flash to changes once a debugger has connected, and write protection always does.
    pub(super) fn is_protected(&self, port: usize, sector: &Sector, cx: &Context) -> bool {
        cx.wires.option_bytes.read_protection != ReadProtection::Off && cx.wires.debugger_was_seen
            || sector.range.start < FLASH_BASE + cx.chip.options.write_protected_kib * 1024
            || self.is_write_protected(sector, cx)
            || self.is_secure(sector, cx) != (layout(cx).ports[port].serves == Serves::Secure)
    }

    fn is_write_protected(&self, sector: &Sector, cx: &Context) -> bool {
        let (options, geometry) = (&map(cx).options, self.geometry(cx));
        let word = |offset| self.options.in_force(offset, options);
        let bank = sector.bank ^ usize::from(self.options.banks_are_swapped);
        match options.write_protection {
            WriteProtection::Sectors(fields, per_bit) => {
                let (bits, bit) = match fields {
                    // With two banks under one field, each bit covers twice as many sectors.
                    [all] if geometry.banks.len() == 2 => (all, (bank as u32 * all.width + sector.index) / 2),
                    _ => (&fields[bank], sector.index / per_bit),
                };
                !is_set(word(bits.offset), bits.shift + bit.min(bits.width - 1))
            }
            WriteProtection::Blocks(offsets, protects) => {
                let block = ((sector.range.start - FLASH_BASE) / BLOCK_BYTES).min(32 * offsets.len() as u32 - 1);
                is_set(word(offsets[block as usize / 32]), block % 32) == protects
            }
            WriteProtection::Areas(areas) => {
                let areas = if geometry.banks.len() == 1 { areas.as_flattened() } else { &areas[bank] };
                areas.iter().any(|&offset| offset != 0 && covers(word(offset), sector))
            }
        }
    }

    fn is_secure(&self, sector: &Sector, cx: &Context) -> bool {
        let options = &map(cx).options;
        let Some(zones) = options.trustzone.filter(|_| cx.wires.option_bytes.trustzone) else { return false };
        let bank = sector.bank ^ usize::from(self.options.banks_are_swapped);
        let blocks = self.held.get(&(zones.blocks[bank] + sector.index / 32 * 4)).copied().unwrap_or(0);
        covers(self.options.in_force(zones.watermarks[bank], options), sector) || is_set(blocks, sector.index % 32)
    }
}

/// An area that starts after its end covers nothing.
fn covers(area: u32, sector: &Sector) -> bool {
    (field(area, 0, 8)..=field(area, 16, 8)).contains(&sector.index)
}
