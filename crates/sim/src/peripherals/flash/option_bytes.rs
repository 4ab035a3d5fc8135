//! The option bytes: writing them, storing them, and bringing them into force.

use super::layout::{Loading, OptionLayout, Programming};
use super::{Flash, layout, map};
use crate::device::Geometry;
use crate::observations::ResetCause;
use crate::options::ReadProtection;
use crate::peripherals::{Context, Field, Write, field};
use crate::signals::LoadedOptions;

/// The most that an image which software programs takes up.
const IMAGE_BYTES: u32 = 16;
/// A bank's lowest and highest page, as an area.
const EVERY_PAGE: u32 = 0xFF << 16;
const NO_PAGE: u32 = 0xFF;

/// Each list has a value for each word of the layout.
#[derive(Clone, Default, PartialEq)]
pub struct OptionBytes {
    /// What software has written to the registers.
    staged: Vec<u32>,
    stored: Vec<u32>,
    loaded: Vec<u32>,
    launches: bool,
    pub banks_are_swapped: bool,
}

impl OptionLayout {
    /// The bits of the register at `offset` that start something and do not stay set.
    pub(super) fn commands_in(&self, offset: u32) -> u32 {
        let start = if self.decoder().is_some() { Field::ABSENT } else { self.start };
        [start, self.launch].iter().filter(|bit| bit.offset == offset).map(|bit| bit.width << bit.shift).sum()
    }

    pub(super) fn is_programmed_at(&self, address: u32) -> bool {
        self.decoder().is_some_and(|start| (start..start + IMAGE_BYTES).contains(&address))
    }

    /// Where the image is, if software programs the image itself.
    fn decoder(&self) -> Option<u32> {
        self.image.filter(|image| image.decode.is_some()).map(|image| image.address)
    }

    fn index(&self, offset: u32) -> Option<usize> {
        self.words.iter().position(|word| word.0 == offset)
    }

    fn get(&self, words: &[u32], bits: Field) -> u32 {
        self.index(bits.offset).map_or(0, |index| field(words[index], bits.shift, bits.width))
    }

    fn set(&self, words: &mut [u32], bits: Field, value: u32) {
        if let Some(index) = self.index(bits.offset) {
            let mask = ((1 << bits.width) - 1) << bits.shift;
            words[index] = words[index] & !mask | value << bits.shift & mask;
        }
    }

    /// Makes the first bank secure, and the second not.
    fn set_trustzone(&self, words: &mut [u32], is_on: bool) {
        let Some(zones) = self.trustzone else { return };
        let (bits, on) = zones.enable;
        let factory: Vec<_> = self.words.iter().map(|word| word.2).collect();
        self.set(words, bits, if is_on { on } else { self.get(&factory, bits) });
        for (offset, area) in zones.watermarks.into_iter().zip([EVERY_PAGE, NO_PAGE]) {
            self.set(words, Field::new(offset, 0, 24), area);
        }
    }

    fn level(&self, words: &[u32]) -> ReadProtection {
        let (bits, [off, first, second]) = self.read_protection;
        match self.get(words, bits) {
            value if value == off => ReadProtection::Off,
            value if value == second && second != first => ReadProtection::Level2,
            _ => ReadProtection::Level1,
        }
    }
}

impl OptionBytes {
    pub fn read(&self, offset: u32, layout: &OptionLayout) -> u32 {
        let staged = layout.words.iter().position(|word| word.1 == offset).map(|index| self.staged[index]);
        let shows_swap = layout.swap.1.offset == offset && self.banks_are_swapped;
        staged.unwrap_or_else(|| self.in_force(offset, layout)) | (u32::from(shows_swap) << layout.swap.1.shift)
    }

    pub fn in_force(&self, offset: u32, layout: &OptionLayout) -> u32 {
        layout.index(offset).map_or(0, |index| self.loaded[index])
    }
}

impl Flash {
    /// The banks and sectors in the bank mode that is in force.
    pub(super) fn geometry(&self, cx: &Context) -> &'static Geometry {
        map(cx).geometry(self.options.loaded[0])
    }

    /// Changes TZEN as a programming tool would. The core follows at its next reset.
    pub fn fit_trustzone(&mut self, is_on: bool, cx: &mut Context) {
        if map(cx).options.trustzone.is_some() && cx.wires.option_bytes.trustzone != is_on {
            map(cx).options.set_trustzone(&mut self.options.stored, is_on);
            self.load_options(cx);
        }
    }

    /// Follows a store to any register while the option bytes are unlocked.
    pub(super) fn write_options(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let options = &map(cx).options;
        if let Some(address) = options.decoder() {
            let starts = data.value & layout(cx).control.start != 0;
            if starts && options.erase.is_set_by(offset, data) {
                self.change_image(address, &[0xFF; IMAGE_BYTES as usize], cx);
            }
        } else {
            if let Some(index) = options.words.iter().position(|word| word.1 == offset) {
                self.options.staged[index] = data.merge(self.options.staged[index]) & !options.commands_in(offset);
            }
            if options.start.is_set_by(offset, data) && self.store_options(self.options.staged.clone(), cx) {
                self.write_image(cx);
            }
        }
        if options.launch.is_set_by(offset, data) {
            self.options.launches = true;
            cx.wires.reset_request = Some(ResetCause::Software);
        }
    }

    /// A store to the image, on the versions that are programmed that way.
    pub(super) fn store_option_bytes(&mut self, address: u32, bytes: &[u8], cx: &mut Context) -> Result<(), u32> {
        let (layout, start) = (layout(cx), map(cx).options.start);
        let is_enabled = start.width == 0 || field(self.ports[0].control, start.shift, 1) == 1;
        if !self.option_lock.is_open() || !is_enabled {
            return Err(layout.status.protected);
        }
        match layout.programming {
            Programming::HalfWords if cx.memory.bytes(address, 2) != Some(vec![0xFF; 2]) => {
                return Err(layout.status.protected);
            }
            Programming::HalfWords => self.change_image(address, &[bytes[0], !bytes[0]], cx),
            _ => self.change_image(address, bytes, cx),
        }
        Ok(())
    }

    fn change_image(&mut self, address: u32, bytes: &[u8], cx: &mut Context) {
        let Some((start, Some(decode))) = map(cx).options.image.map(|image| (image.address, image.decode)) else {
            return;
        };
        let mut image = cx.memory.bytes(start, IMAGE_BYTES).unwrap_or_default();
        image[(address - start) as usize..][..bytes.len()].copy_from_slice(bytes);
        let words: Vec<u32> = image.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        if self.store_options(decode(&words), cx) {
            cx.memory.put(start, &image);
        }
    }

    /// Returns false at level 2, where nothing can change any more.
    fn store_options(&mut self, words: Vec<u32>, cx: &mut Context) -> bool {
        let (layout, options) = (layout(cx), &map(cx).options);
        if options.level(&self.options.loaded) == ReadProtection::Level2 {
            self.fail(0, layout.status.protected, cx);
            return false;
        }
        let is_protected = |words: &[u32]| options.level(words) != ReadProtection::Off;
        if is_protected(&self.options.loaded) && is_protected(&self.options.stored) && !is_protected(&words) {
            self.wipe_all(cx);
        }
        self.options.stored = words;
        if options.loading == Loading::Immediate {
            self.load_options(cx);
        }
        self.occupy(0, 0, layout.erase_time(0, 2), cx);
        true
    }

    fn write_image(&self, cx: &mut Context) {
        if let Some(image) = map(cx).options.image {
            let bytes: Vec<u8> = (image.encode)(&self.options.stored).into_iter().flat_map(u32::to_le_bytes).collect();
            cx.memory.put(image.address, &bytes);
        }
    }

    pub(super) fn load_options_at_reset(&mut self, cause: ResetCause, cx: &mut Context) {
        let (map, options) = (map(cx), &map(cx).options);
        if self.options.stored.is_empty() {
            self.options.stored = as_delivered(cx);
            self.write_image(cx);
        }
        let is_powering_up = matches!(cause, ResetCause::PowerOn | ResetCause::StandbyExit);
        let launches = std::mem::take(&mut self.options.launches);
        if is_powering_up || launches || options.loading != Loading::Launch {
            self.load_options(cx);
        }
        self.options.staged = self.options.loaded.clone();
        let swaps =
            options.get(&self.options.loaded, options.swap.0) != options.get(&map.factory_words(), options.swap.0);
        if let [first, second] = &self.geometry(cx).banks[..]
            && std::mem::replace(&mut self.options.banks_are_swapped, swaps) != swaps
        {
            let length = second.end - second.start;
            let [low, high] = [first, second].map(|bank| cx.memory.bytes(bank.start, length).unwrap_or_default());
            cx.memory.put(first.start, &high);
            cx.memory.put(second.start, &low);
            let distance = second.start - first.start;
            let moved = |word: &u32| if first.contains(word) { word + distance } else { word - distance };
            self.spent_words = self.spent_words.iter().map(moved).collect();
        }
    }

    fn load_options(&mut self, cx: &mut Context) {
        self.options.loaded = self.options.stored.clone();
        let (options, words) = (&map(cx).options, &self.options.loaded);
        let zones = options.trustzone.filter(|zones| options.get(words, zones.enable.0) == zones.enable.1);
        let boot = [zones.map(|zones| zones.boot).or(options.boot[0]), options.boot[1]];
        cx.wires.option_bytes = LoadedOptions {
            read_protection: options.level(words),
            hardware_watchdog: options.get(words, options.software_watchdog) == 0,
            trustzone: zones.is_some(),
            boot_address: boot.map(|boot| boot.map(|(offset, read)| read(self.options.in_force(offset, options)))),
            starts_at_reset: options.starts.map(|bit| bit.present().map(|bit| options.get(words, bit) == 1)),
        };
    }
}

/// The factory's values, with the changes that the board's options ask for.
fn as_delivered(cx: &Context) -> Vec<u32> {
    let (map, asked) = (map(cx), &cx.chip.options);
    let (options, mut words) = (&map.options, map.factory_words());
    let (bits, levels) = options.read_protection;
    options.set(&mut words, bits, levels[asked.read_protection as usize]);
    options.set(&mut words, options.software_watchdog, (!asked.hardware_watchdog).into());
    options.set(&mut words, options.starts[1], (!asked.second_core_waits).into());
    if let Some((bit, _)) = map.other_mode.as_ref().filter(|_| asked.wrong_bank) {
        words[0] ^= 1 << bit;
    }
    if asked.trustzone {
        options.set_trustzone(&mut words, true);
    }
    words
}
