//! What is known about each register and word of RAM, besides its value.

use super::tag::{Place, Tag};
use crate::memory::PAGE_BYTES;

const PAGE_WORDS: usize = PAGE_BYTES as usize / 4;

/// No two fields of one size are neighbours, for the reason given at [`Shadow::assign`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Shadow {
    pub tag: Tag,
    /// The bits that nothing has written. If there are any, the tag says where they came from.
    pub unwritten: u32,
    /// This and `other_source` are two of the loads that the value was computed from.
    pub source: Source,
    /// For part of a word, one more than the number of its first byte. Pointers are often copied a byte at a time.
    pub piece: u32,
    pub other_source: Source,
}

/// A load from shared memory or from a peripheral. Address 0 stands for none.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct Source(u64);

pub const NO_SOURCE: Source = Source(0);

impl Source {
    #[inline(always)]
    pub fn new(address: u32, value: u32) -> Source {
        Source(u64::from(address) | u64::from(value) << 32)
    }

    #[inline(always)]
    pub fn address(self) -> u32 {
        self.0 as u32
    }

    pub fn value(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

impl Shadow {
    pub const PLAIN: Shadow = Shadow::tagged(Tag::PLAIN);

    #[inline(always)]
    pub const fn tagged(tag: Tag) -> Shadow {
        Shadow { unwritten: 0, tag, piece: 0, source: NO_SOURCE, other_source: NO_SOURCE }
    }

    /// Copies field by field. The host stalls on a wide copy of fields that it has just stored one at a time, which
    /// would cost more than all else that an instruction needs.
    #[inline(always)]
    pub fn assign(&mut self, new: Shadow) {
        (self.tag, self.unwritten, self.piece) = (new.tag, new.unwritten, new.piece);
        (self.source, self.other_source) = (new.source, new.other_source);
    }

    pub fn sources(&self) -> [Source; 2] {
        [self.source, self.other_source]
    }

    #[inline(always)]
    pub fn with_only(self, source: Source) -> Shadow {
        Shadow { source, other_source: NO_SOURCE, ..self }
    }

    pub fn unwritten(place: Place) -> Shadow {
        Shadow { unwritten: u32::MAX, ..Shadow::tagged(Tag::unwritten(place)) }
    }

    #[inline(always)]
    pub fn place(&self) -> Option<Place> {
        self.tag.place()
    }

    /// The tag of a whole value.
    #[inline(always)]
    pub fn pointer(&self) -> Tag {
        if self.piece == 0 { self.tag } else { Tag::PLAIN }
    }

    /// A result of `self` and `other` that has these unwritten bits, and otherwise this tag.
    #[inline(always)]
    pub fn joined(&self, other: &Shadow, unwritten: u32, tag: Tag) -> Shadow {
        let tag = match (unwritten, self.unwritten) {
            (0, _) => tag,
            (_, 0) => other.tag,
            _ => self.tag,
        };
        let (source, other_source) = match (self.source.address(), other.source.address()) {
            (_, 0) => (self.source, self.other_source),
            (0, _) => (other.source, other.other_source),
            _ => (self.source, other.source),
        };
        Shadow { unwritten, tag, piece: 0, source, other_source }
    }

    /// A result of `self` alone that is no pointer.
    #[inline(always)]
    pub fn changed(&self, unwritten: u32) -> Shadow {
        self.joined(&Shadow::PLAIN, unwritten, Tag::PLAIN)
    }

    /// A result in which each bit depends on all the bits of both.
    #[inline(always)]
    pub fn mixed(&self, other: &Shadow) -> Shadow {
        self.joined(other, if self.unwritten | other.unwritten == 0 { 0 } else { u32::MAX }, Tag::PLAIN)
    }
}

/// An exception's number, a task's, or one of the two below.
pub type Actor = u16;
pub const NOBODY: Actor = u16::MAX;
pub const DMA: Actor = u16::MAX - 1;

/// One word of RAM.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Cell {
    pub shadow: Shadow,
    /// Who last wrote each byte, and with which instruction.
    pub writers: [Actor; 4],
    pub written_by: [u32; 4],
    /// Who last read or wrote it.
    pub visitor: Actor,
    /// What the core last stored, if that went to its data cache. An `Option` would make a cell outgrow a cache line.
    pub cached: u32,
    pub is_cached: bool,
}

impl Cell {
    #[inline(always)]
    pub const fn of(shadow: Shadow) -> Cell {
        Cell { shadow, writers: [NOBODY; 4], written_by: [0; 4], visitor: NOBODY, cached: 0, is_cached: false }
    }

    /// Gives the bits of `lanes` the state of `value`, whose own bits are already in those lanes.
    #[inline(always)]
    pub fn write_part(&mut self, lanes: u32, value: Shadow) {
        let unwritten = self.shadow.unwritten & !lanes | value.unwritten & lanes;
        let tag = if unwritten != 0 && value.unwritten & lanes == 0 {
            self.shadow.tag
        } else if unwritten == 0 && value.unwritten != 0 {
            Tag::PLAIN
        } else {
            value.tag
        };
        self.shadow.assign(Shadow { unwritten, tag, piece: 0, ..value });
    }
}

/// The cells, by their offset in the chip's memory, so that aliases share them.
#[derive(Default)]
pub struct Cells(Vec<Option<Box<[Cell; PAGE_WORDS]>>>);

impl Cells {
    /// `None` if nothing in its page has been reached yet.
    #[inline(always)]
    pub fn known(&mut self, offset: u32) -> Option<&mut Cell> {
        Some(&mut self.0.get_mut((offset / PAGE_BYTES) as usize)?.as_mut()?[(offset % PAGE_BYTES / 4) as usize])
    }

    #[inline(always)]
    pub fn at(&mut self, offset: u32) -> &mut Cell {
        let page = (offset / PAGE_BYTES) as usize;
        if page >= self.0.len() {
            self.0.resize_with(page + 1, || None);
        }
        &mut self.0[page].get_or_insert_with(blank_page)[(offset % PAGE_BYTES / 4) as usize]
    }

    /// Keeps only which static variables have never been written.
    pub fn forget_run(&mut self) {
        for cell in self.0.iter_mut().flatten().flat_map(|page| page.iter_mut()) {
            let is_kept = matches!(cell.shadow.place(), Some(Place::Static(_)));
            *cell = Cell::of(if is_kept { cell.shadow } else { Shadow::PLAIN });
        }
    }

    /// Gives `length` bytes this state, and no writer.
    pub fn fill(&mut self, offset: u32, length: u32, shadow: Shadow) {
        let (mut at, end) = (offset, offset + length);
        while at < end {
            let bytes = (4 - at % 4).min(end - at);
            let cell = self.at(at);
            cell.write_part(lanes(at, bytes), shadow);
            (cell.writers, cell.visitor, cell.is_cached) = ([NOBODY; 4], NOBODY, false);
            at += bytes;
        }
    }
}

#[cold]
#[inline(never)]
fn blank_page() -> Box<[Cell; PAGE_WORDS]> {
    Box::new([Cell::of(Shadow::PLAIN); PAGE_WORDS])
}

/// The bits of its word that an access covers.
#[inline(always)]
pub fn lanes(address: u32, bytes: u32) -> u32 {
    u32::MAX >> (32 - 8 * bytes) << (8 * (address % 4))
}
