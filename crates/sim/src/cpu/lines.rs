//! The lines of memory that a core may load from, store to or execute with no further check.
//!
//! A line is as small as the smallest region of the MPU, so one check of one address decides for all of it. A
//! watchpoint or a stack guard slows only the accesses to its own line.

use super::ppb::Intent;

pub const LINE_BYTES: u32 = 32;
const SLOTS: usize = 1 << 13;
/// Mixing the address with itself, shifted this far, keeps the starts of flash and of each RAM in different slots.
pub const MIXING_SHIFT: u32 = 12;
pub const SLOT_BITS: u32 = (SLOTS as u32 - 1) * LINE_BYTES;

/// As large as the line that it describes, so that a masked address is its offset in the table.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct Line {
    /// For each [`Intent`], the line's address if it is open.
    pub tags: [u32; 3],
    /// What turns an address into an offset in `Memory`.
    to_offset: u32,
    /// What turns an address into the host's, for translated code.
    pub to_host: u64,
    is_listed: bool,
}

/// No address matches this tag.
const CLOSED: u32 = u32::MAX;
const EMPTY: Line = Line { tags: [CLOSED; 3], to_offset: 0, to_host: 0, is_listed: false };

pub struct Lines {
    pub table: Box<[Line; SLOTS]>,
    /// The slots in use, so that closing them all costs no more than opening them did.
    listed: Vec<u16>,
    /// The core's privilege and other state under which they were opened.
    pub regime: u8,
    /// How often they have all been closed.
    pub generation: u64,
}

#[inline(always)]
fn slot(address: u32) -> usize {
    (((address ^ address >> MIXING_SHIFT) & SLOT_BITS) / LINE_BYTES) as usize
}

/// The bits of an address that must equal the tag. An unaligned address keeps low bits, so it misses.
#[inline(always)]
pub fn tag_bits(bytes: u8) -> u32 {
    !(LINE_BYTES - 1) | (bytes as u32 - 1)
}

impl Default for Lines {
    fn default() -> Lines {
        Lines { table: super::code_cache::table(EMPTY), listed: Vec::new(), regime: 0, generation: 0 }
    }
}

impl Lines {
    /// Where in `Memory` the bytes are, if their line is open.
    #[inline(always)]
    pub fn find(&self, address: u32, bytes: u8, intent: Intent) -> Option<u32> {
        let line = &self.table[slot(address)];
        if line.tags[intent as usize] == address & tag_bits(bytes) {
            Some(address.wrapping_add(line.to_offset))
        } else {
            None
        }
    }

    /// Whether the instruction at this address may run.
    #[inline(always)]
    pub fn executes(&self, address: u32, length: u8) -> bool {
        self.find(address, 1, Intent::Execute).is_some()
            && self.find(address.wrapping_add(length as u32 - 1), 1, Intent::Execute).is_some()
    }

    /// Opens the line of this address, whose first byte is kept at `offset` in `Memory` and at `host`.
    pub fn open_data(&mut self, address: u32, intent: Intent, offset: u32, host: u64) {
        let (start, line) = (address & tag_bits(1), self.claim(address));
        let (to_offset, to_host) = (offset.wrapping_sub(start), host.wrapping_sub(start.into()));
        if (line.to_offset, line.to_host) != (to_offset, to_host) {
            (line.tags[Intent::Read as usize], line.tags[Intent::Write as usize]) = (CLOSED, CLOSED);
        }
        (line.tags[intent as usize], line.to_offset, line.to_host) = (start, to_offset, to_host);
    }

    pub fn open_code(&mut self, address: u32) {
        self.claim(address).tags[Intent::Execute as usize] = address & tag_bits(1);
    }

    /// Closes the line of this address to loads and stores.
    pub fn close(&mut self, address: u32) {
        let tags = &mut self.table[slot(address)].tags;
        (tags[Intent::Read as usize], tags[Intent::Write as usize]) = (CLOSED, CLOSED);
    }

    pub fn close_all(&mut self) {
        self.generation += 1;
        for slot in self.listed.drain(..) {
            self.table[usize::from(slot)] = EMPTY;
        }
    }

    fn claim(&mut self, address: u32) -> &mut Line {
        let line = &mut self.table[slot(address)];
        if !std::mem::replace(&mut line.is_listed, true) {
            self.listed.push(slot(address) as u16);
        }
        line
    }
}
