//! One channel of GPDMA or LPDMA, with its linked list (RM0456, chapters 17 and 18).

use super::{Demand, DmaBus, Fifo, exchange, size_of};
use crate::cpu::{BusError, Size};
use crate::peripherals::{Write, field, is_set};
use crate::signals::Change;

const LBAR: u32 = 0x00;
const FCR: u32 = 0x0C;
const SR: u32 = 0x10;
const CR: u32 = 0x14;
// The registers that a node can hold, in its order. All but the last lie side by side from `FIRST_OF_NODE`.
const FIRST_OF_NODE: u32 = 0x40;
const TR1: usize = 0;
const TR2: usize = 1;
const BR1: usize = 2;
const SAR: usize = 3;
const TR3: usize = 5;
const BR2: usize = 6;
const LLR: usize = 7;
/// The bit of LLR that puts each of them in the node.
const UPDATES: [u32; 8] = [31, 30, 29, 28, 27, 26, 25, 16];

// In CR.
const ENABLED: u32 = 1 << 0;
const RESET: u32 = 1 << 1;
const SUSPEND: u32 = 1 << 2;
const ONE_NODE: u32 = 1 << 16;
// In SR, with their interrupt enables in the same places of CR.
const COMPLETE: u32 = 1 << 8;
const HALF: u32 = 1 << 9;
const DATA_ERROR: u32 = 1 << 10;
const LINK_ERROR: u32 = 1 << 11;
const SETTING_ERROR: u32 = 1 << 12;
const SUSPENDED: u32 = 1 << 13;
const TRIGGER_OVERRUN: u32 = 1 << 14;
// In TR2.
const BY_SOFTWARE: u32 = 9;
const DESTINATION_REQUESTS: u32 = 10;
const REQUESTS_BLOCKS: u32 = 11;
// The values of TRIGM and TCEM.
const EACH_BLOCK: u32 = 0;
const EACH_REPEATED_BLOCK: u32 = 1;
const EACH_NODE: u32 = 2;
const EACH_BURST: u32 = 3;
const LAST_NODE: u32 = 3;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct LinkedChannel {
    base: u32,
    control: u32,
    flags: u32,
    node: [u32; 8],
    /// BR1 as it was written or loaded.
    programmed: u32,
    fifo: Fifo,
    /// The items left of what the last request asked for.
    granted: u32,
    /// The items that the source and the destination have moved in their present bursts.
    beats: [u32; 2],
    awaits_link: bool,
    /// The unit that TRIGM names has begun, so it needs no further trigger.
    is_under_way: bool,
    has_trigger: bool,
    has_completed: bool,
    has_linked: bool,
}

impl LinkedChannel {
    fn node_register(offset: u32) -> Option<usize> {
        match offset {
            FIRST_OF_NODE..=0x58 => Some((offset - FIRST_OF_NODE) as usize / 4),
            0x7C => Some(LLR),
            _ => None,
        }
    }

    fn is_running(&self) -> bool {
        self.control & (ENABLED | SUSPEND) == ENABLED
    }

    pub fn read(&self, offset: u32) -> u32 {
        match offset {
            LBAR => self.base,
            SR => self.flags | u32::from(!self.is_running()),
            CR => self.control,
            _ => Self::node_register(offset).map_or(0, |register| self.node[register]),
        }
    }

    pub fn write(&mut self, offset: u32, data: Write) {
        match (offset, Self::node_register(offset)) {
            (FCR, _) => self.flags &= !data.value,
            (CR, _) => self.write_control(data.merge(self.control)),
            _ if self.is_running() => {}
            (LBAR, _) => self.base = data.merge(self.base) & 0xFFFF_0000,
            (_, Some(register)) => self.load(register, data.merge(self.node[register])),
            _ => {}
        }
    }

    fn load(&mut self, register: usize, value: u32) {
        self.node[register] = value;
        if register == BR1 {
            self.programmed = value;
        }
    }

    fn write_control(&mut self, value: u32) {
        let (old, was_running) = (self.control, self.is_running());
        self.control = value & 0xC3_7F05 | old & ENABLED;
        if value & RESET != 0 && !was_running {
            self.control &= !(ENABLED | SUSPEND);
        } else if value & !old & SUSPEND != 0 {
            self.flags |= SUSPENDED;
        }
        if self.control & !old & ENABLED != 0 {
            (self.fifo, self.granted, self.beats) = Default::default();
            (self.is_under_way, self.has_trigger) = (false, false);
            self.awaits_link = self.remaining() == 0 && self.node[LLR] != 0;
            if !self.awaits_link {
                self.check_settings();
            }
        }
    }

    fn check_settings(&mut self) {
        let is_aligned = |side: usize| self.node[SAR + side].is_multiple_of(self.width(side));
        if self.remaining() == 0 || !self.remaining().is_multiple_of(self.width(0)) || !is_aligned(0) || !is_aligned(1)
        {
            self.stop(SETTING_ERROR);
        }
    }

    fn stop(&mut self, flag: u32) {
        self.flags |= flag;
        self.control &= !ENABLED;
    }

    pub fn is_interrupting(&self) -> bool {
        self.flags & self.control != 0
    }

    pub fn priority(&self) -> u32 {
        field(self.control, 22, 2)
    }

    /// Whether it has flagged a completion, and whether it has loaded a node, since the last call.
    pub fn take_news(&mut self) -> (bool, bool) {
        (std::mem::take(&mut self.has_completed), std::mem::take(&mut self.has_linked))
    }

    /// TRIGPOL, where 3 means the same as 0.
    fn trigger_edges(&self) -> u32 {
        field(self.node[TR2], 24, 2) % 3
    }

    pub fn trigger_selector(&self) -> Option<u32> {
        (self.control & ENABLED != 0 && self.trigger_edges() != 0).then(|| field(self.node[TR2], 16, 7))
    }

    pub fn on_trigger(&mut self, change: Change) {
        if change.is_among(self.trigger_edges()) && std::mem::replace(&mut self.has_trigger, true) {
            self.flags |= TRIGGER_OVERRUN;
        }
    }

    fn trigger_mode(&self) -> u32 {
        field(self.node[TR2], 14, 2)
    }

    fn needs_trigger(&self) -> bool {
        self.trigger_edges() != 0 && !self.is_under_way && self.awaits_link == (self.trigger_mode() == EACH_NODE)
    }

    pub fn demand(&self) -> Demand {
        if !self.is_running() || self.needs_trigger() && !self.has_trigger {
            Demand::Idle
        } else if self.awaits_link || self.granted > 0 || is_set(self.node[TR2], BY_SOFTWARE) {
            Demand::Bus
        } else {
            Demand::Request(field(self.node[TR2], 0, 8))
        }
    }

    fn remaining(&self) -> u32 {
        self.node[BR1] & 0xFFFF
    }

    /// The half of TR1 that concerns the source (0) or the destination (1).
    fn settings(&self, side: usize) -> u32 {
        self.node[TR1] >> (16 * side)
    }

    fn width(&self, side: usize) -> u32 {
        size_of(self.settings(side)).bytes()
    }

    fn burst(&self, side: usize) -> u32 {
        field(self.settings(side), 4, 6) + 1
    }

    /// The address of a side's next item. It moves on, and after a burst also by the offset in TR3.
    fn take_address(&mut self, side: usize) -> u32 {
        let address = self.node[SAR + side];
        self.beats[side] = (self.beats[side] + 1) % self.burst(side);
        if is_set(self.settings(side), 3) {
            let offset = if self.beats[side] == 0 { field(self.node[TR3], 16 * side as u32, 13) } else { 0 };
            let next = address.wrapping_add(self.width(side));
            self.node[SAR + side] = moved(next, offset, is_set(self.node[BR1], 28 + side as u32));
        }
        address
    }

    fn fetch(&mut self, bus: &mut impl DmaBus) -> Result<(), BusError> {
        let (from, to, settings) = (self.width(0), self.width(1), self.node[TR1]);
        let mut value = bus.read(self.take_address(0), size_of(settings))?;
        if is_set(settings, 13) && from == 4 {
            value = value & 0xFF00_00FF | value >> 8 & 0xFF00 | value << 8 & 0xFF_0000;
        }
        let unused = 32 - 8 * from;
        // PAM packs, or else pads or cuts each item on one side or the other.
        let (value, length) = match field(settings, 11, 2) {
            2.. => (value, from),
            1 if from < to => (((value << unused) as i32 >> unused) as u32, to),
            1 => (value >> (8 * (from - to)), to),
            _ => (value, to),
        };
        self.fifo.push((value & size_of(length.ilog2()).mask()).into(), length);
        let before = self.remaining();
        self.node[BR1] -= from.min(before);
        self.flag_half(before);
        Ok(())
    }

    fn deliver(&mut self, bus: &mut impl DmaBus) -> Result<(), BusError> {
        let (width, settings) = (self.width(1), self.node[TR1]);
        let mut value = self.fifo.pop(width);
        for (bit, bits) in [(26, 8), (27, 16)] {
            if is_set(settings, bit) && 8 * width > bits {
                value = exchange(value, bits);
            }
        }
        bus.write(self.take_address(1), size_of(settings >> 16), value as u32)
    }

    /// Moves one item of the side that asks for it.
    fn transfer(&mut self, side: usize, bus: &mut impl DmaBus) -> Result<(), BusError> {
        if side == 1 {
            while self.fifo.length < self.width(1) && self.remaining() > 0 {
                self.fetch(bus)?;
            }
            return self.deliver(bus);
        }
        if self.remaining() > 0 {
            self.fetch(bus)?;
        }
        while self.fifo.length >= self.width(1) || self.remaining() == 0 && self.fifo.length > 0 {
            self.deliver(bus)?;
        }
        Ok(())
    }

    fn flag_half(&mut self, before: u32) {
        let (size, [blocks, blocks_left]) =
            (self.programmed & 0xFFFF, [self.programmed, self.node[BR1]].map(|it| field(it, 16, 11)));
        let (half, later) = match field(self.node[TR2], 30, 2) {
            EACH_BLOCK => (size / 2, 0),
            LAST_NODE if self.node[LLR] != 0 => return,
            _ => (size * (blocks + 1) / 2, size * blocks_left),
        };
        if later + before > half && later + self.remaining() <= half {
            self.flags |= HALF;
        }
    }

    fn complete(&mut self, levels: &[u32]) {
        if levels.contains(&field(self.node[TR2], 30, 2)) {
            self.flags |= COMPLETE;
            self.has_completed = true;
        }
    }

    fn end_block(&mut self) {
        (self.granted, self.beats) = Default::default();
        self.complete(&[EACH_BLOCK]);
        for side in 0..2 {
            let (offset, is_back) = (field(self.node[BR2], 16 * side, 16), is_set(self.node[BR1], 30 + side));
            self.node[SAR + side as usize] = moved(self.node[SAR + side as usize], offset, is_back);
        }
        if field(self.node[BR1], 16, 11) > 0 {
            self.node[BR1] = (self.node[BR1] - (1 << 16)) | self.programmed & 0xFFFF;
            self.is_under_way &= self.trigger_mode() == EACH_REPEATED_BLOCK;
            return;
        }
        self.complete(&[EACH_REPEATED_BLOCK, EACH_NODE]);
        self.is_under_way = false;
        self.awaits_link = self.node[LLR] != 0;
        if !self.awaits_link {
            self.complete(&[LAST_NODE]);
            self.stop(0);
        }
    }

    fn link(&mut self, bus: &mut impl DmaBus) -> Result<(), BusError> {
        let link = self.node[LLR];
        let mut address = self.base | link & 0xFFFC;
        self.node[BR1] = self.programmed;
        for register in (0..UPDATES.len()).filter(|&register| is_set(link, UPDATES[register])) {
            self.load(register, bus.read(address, Size::Word)?);
            address = address.wrapping_add(4);
        }
        (self.awaits_link, self.is_under_way, self.has_linked) = (false, false, true);
        if self.control & ONE_NODE != 0 {
            self.stop(0);
        } else {
            self.check_settings();
        }
        Ok(())
    }

    pub fn step(&mut self, bus: &mut impl DmaBus) -> bool {
        if self.needs_trigger() {
            (self.has_trigger, self.is_under_way) = (false, true);
        }
        if self.awaits_link {
            self.link(bus).unwrap_or_else(|BusError| self.stop(LINK_ERROR));
            return false;
        }
        let request = self.node[TR2];
        let side = usize::from(is_set(request, DESTINATION_REQUESTS) && !is_set(request, BY_SOFTWARE));
        if self.granted == 0 {
            self.granted = if is_set(request, REQUESTS_BLOCKS) { u32::MAX } else { self.burst(side) };
        }
        self.granted -= 1;
        self.is_under_way &= self.granted > 0 || self.trigger_mode() != EACH_BURST;
        if self.transfer(side, bus).is_err() {
            self.stop(DATA_ERROR);
            return false;
        }
        let ends_block = self.remaining() == 0 && self.fifo.length == 0;
        if ends_block {
            self.end_block();
        }
        ends_block
    }
}

fn moved(address: u32, offset: u32, is_back: bool) -> u32 {
    if is_back { address.wrapping_sub(offset) } else { address.wrapping_add(offset) }
}
