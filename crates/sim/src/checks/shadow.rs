//! What is known about each register and word of RAM, besides its value.

use super::heap::Handle;
use crate::memory::PAGE_BYTES;

const PAGE_WORDS: usize = PAGE_BYTES as usize / 4;

#[derive(Clone, Copy)]
pub struct Shadow {
    /// The bits that nothing has written. If there are any, the tag is [`Tag::Unwritten`].
    pub unwritten: u32,
    pub tag: Tag,
    /// For part of a word, one more than the number of its first byte. Pointers are often copied a byte at a time.
    pub piece: u8,
    /// Two of the loads that the value was computed from.
    pub sources: [Source; 2],
}

/// A load from shared memory or from a peripheral. Address 0 stands for none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Source {
    pub address: u32,
    pub value: u32,
}

pub const NO_SOURCE: Source = Source { address: 0, value: 0 };

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    Plain,
    Unwritten(Place),
    /// A number that the function's own code states.
    Constant,
    /// A number to which the instruction at `by` has added a constant, which may be part of an array's address.
    Biased {
        bias: u16,
        by: u32,
    },
    /// The distance between two objects. Adding it to a pointer leads from one to the other.
    Distance,
    Loose(Loose),
    /// A pointer that was bound at an object's first byte may be meant as the end of the object before.
    Global {
        index: u32,
        is_inside: bool,
    },
    Local {
        start: u32,
        size: u32,
        variable: u16,
        is_inside: bool,
    },
    Heap(Handle),
    /// The process stack pointer, as a handler has read it.
    TaskStack,
}

/// An address that is not yet known to belong to one object. Compilers reach many variables from one base.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Loose {
    /// The sum of the constants in it.
    pub anchor: u32,
    /// The instruction that last added to it.
    pub by: u32,
    /// A hash of the instructions that added variables to it.
    pub path: u8,
    pub motion: Motion,
    pub is_on_stack: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Motion {
    Fixed,
    /// A loop has stepped it.
    Walking,
    Indexed,
}

/// Where an unwritten value came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// Room that a function has made on the stack. The first load finds out whose it is.
    NewStack,
    Local(u16),
    /// With the function's index.
    Frame(u32),
    Heap(Handle),
    Static(u32),
}

impl Shadow {
    pub const PLAIN: Shadow = Shadow::tagged(Tag::Plain);

    pub const fn tagged(tag: Tag) -> Shadow {
        Shadow { unwritten: 0, tag, piece: 0, sources: [NO_SOURCE; 2] }
    }

    pub const fn unwritten(place: Place) -> Shadow {
        Shadow { unwritten: u32::MAX, ..Shadow::tagged(Tag::Unwritten(place)) }
    }

    #[inline(always)]
    pub fn place(&self) -> Option<Place> {
        if let Tag::Unwritten(place) = self.tag { Some(place) } else { None }
    }

    /// The tag of a whole value.
    #[inline(always)]
    pub fn pointer(&self) -> Tag {
        if self.piece == 0 { self.tag } else { Tag::Plain }
    }

    /// A result of `self` and `other` that has these unwritten bits, and otherwise this tag.
    #[inline(always)]
    pub fn joined(&self, other: &Shadow, unwritten: u32, tag: Tag) -> Shadow {
        let tag = match (unwritten, self.unwritten) {
            (0, _) => tag,
            (_, 0) => other.tag,
            _ => self.tag,
        };
        let sources = match (self.sources[0].address, other.sources[0].address) {
            (_, 0) => self.sources,
            (0, _) => other.sources,
            _ => [self.sources[0], other.sources[0]],
        };
        Shadow { unwritten, tag, piece: 0, sources }
    }

    /// A result of `self` alone that is no pointer.
    #[inline(always)]
    pub fn changed(&self, unwritten: u32) -> Shadow {
        self.joined(&Shadow::PLAIN, unwritten, Tag::Plain)
    }

    /// A result in which each bit depends on all the bits of both.
    pub fn mixed(&self, other: &Shadow) -> Shadow {
        self.joined(other, if self.unwritten | other.unwritten == 0 { 0 } else { u32::MAX }, Tag::Plain)
    }
}

/// An exception's number, a task's, or one of the two below.
pub type Actor = u16;
pub const NOBODY: Actor = u16::MAX;
pub const DMA: Actor = u16::MAX - 1;

/// One word of RAM.
#[derive(Clone, Copy)]
pub struct Cell {
    pub shadow: Shadow,
    /// Who last wrote each byte, and with which instruction.
    pub writers: [Actor; 4],
    pub written_by: [u32; 4],
    /// Who last read or wrote it.
    pub visitor: Actor,
    /// What the core last stored, if that went to its data cache.
    pub cached: Option<u32>,
}

impl Cell {
    pub const fn of(shadow: Shadow) -> Cell {
        Cell { shadow, writers: [NOBODY; 4], written_by: [0; 4], visitor: NOBODY, cached: None }
    }

    /// Gives the bits of `lanes` the state of `value`, whose own bits are already in those lanes.
    #[inline(always)]
    pub fn write_part(&mut self, lanes: u32, value: Shadow) {
        let unwritten = self.shadow.unwritten & !lanes | value.unwritten & lanes;
        let tag = if unwritten != 0 && value.unwritten & lanes == 0 {
            self.shadow.tag
        } else if unwritten == 0 && value.unwritten != 0 {
            Tag::Plain
        } else {
            value.tag
        };
        self.shadow = Shadow { unwritten, tag, piece: 0, sources: value.sources };
    }
}

/// The cells, by their offset in the chip's memory, so that aliases share them.
#[derive(Default)]
pub struct Cells(Vec<Option<Box<[Cell; PAGE_WORDS]>>>);

impl Cells {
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
            let is_kept = matches!(cell.shadow.tag, Tag::Unwritten(Place::Static(_)));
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
            *cell = Cell::of(cell.shadow);
            at += bytes;
        }
    }
}

#[cold]
fn blank_page() -> Box<[Cell; PAGE_WORDS]> {
    Box::new([Cell::of(Shadow::PLAIN); PAGE_WORDS])
}

/// The bits of its word that an access covers.
#[inline(always)]
pub fn lanes(address: u32, bytes: u32) -> u32 {
    u32::MAX >> (32 - 8 * bytes) << (8 * (address % 4))
}
