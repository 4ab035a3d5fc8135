//! Erasing sectors and banks.

use super::layout::{Erasing, Serves};
use super::{Flash, layout, map};
use crate::device::{FLASH_BASE, Sector};
use crate::peripherals::{Context, field};

impl Flash {
    /// Carries out the erase that a port's control register describes.
    pub(super) fn start_erase(&mut self, port: usize, cx: &mut Context) {
        let (layout, geometry) = (layout(cx), self.geometry(cx));
        let (bits, control) = (&layout.control, self.ports[port].control);
        // A bank's own registers follow it when the banks are swapped. A bank's number does not.
        let place_of = |bank: usize| bank ^ usize::from(self.options.banks_are_swapped);
        let bank = match layout.ports[port].serves {
            Serves::Bank(bank) => bank,
            _ if geometry.banks.len() == 1 => 0,
            _ => place_of(usize::from(control & bits.second_bank != 0)),
        };
        let is_chosen = |sector: &Sector| match layout.erasing {
            _ if control & bits.erase_all != 0 => true,
            _ if control & bits.erase_bank[0] != 0 && bits.erase_bank[0] == bits.erase_bank[1] => sector.bank == bank,
            _ if control & bits.erase_bank[place_of(sector.bank)] != 0 => true,
            _ if control & bits.erase_sector == 0 => false,
            Erasing::Number(shift, width) => sector.bank == bank && sector.index == field(control, shift, width),
            _ => map(cx).unalias(self.ports[port].erase_address).is_some_and(|address| sector.range.contains(&address)),
        };
        let chosen: Vec<_> = geometry.sectors().filter(is_chosen).collect();
        if !chosen.is_empty() {
            self.erase(port, &chosen, cx);
        } else if control & bits.erase_sector != 0 && bits.parallelism.is_some() {
            // These versions know that the sector does not exist.
            self.fail(port, layout.status.protected, cx);
        }
    }

    pub(super) fn erase(&mut self, port: usize, sectors: &[Sector], cx: &mut Context) {
        let layout = layout(cx);
        if sectors.iter().any(|sector| self.is_protected(port, sector, cx)) {
            return self.fail(port, layout.status.protected, cx);
        }
        // On a chip with one bank mode, `wrong-bank` stands for a chip that is not as described.
        let is_misdescribed = cx.chip.options.wrong_bank && map(cx).other_mode.is_none();
        let upper_half = FLASH_BASE + map(cx).kib * 512;
        for sector in sectors.iter().filter(|sector| !is_misdescribed || sector.range.start < upper_half) {
            self.wipe(sector, cx);
        }
        let length = sectors.iter().map(|sector| sector.range.end - sector.range.start).sum();
        self.occupy(port, sectors[0].range.start, layout.erase_time(length, self.parallelism(port, cx)), cx);
    }

    /// Erases all of flash, whatever protects it.
    pub(super) fn wipe_all(&mut self, cx: &mut Context) {
        self.geometry(cx).sectors().for_each(|sector| self.wipe(&sector, cx));
    }

    fn wipe(&mut self, Sector { range, .. }: &Sector, cx: &mut Context) {
        let erased = layout(cx).erased_byte();
        cx.change_flash(range.start, range.end - range.start, true, |cells| cells.fill(erased));
        self.spent_words.retain(|word| !range.contains(word));
        cx.logs.sectors_erased += 1;
    }

    pub(super) fn parallelism(&self, port: usize, cx: &Context) -> u32 {
        layout(cx).control.parallelism.map_or(0, |shift| field(self.ports[port].control, shift, 2))
    }
}
