//! What a value stands for: a plain number, a pointer to some object, or bits that nothing wrote.
//!
//! Nearly every instruction makes a tag, so a tag is packed into one of the host's words.

use super::heap::Handle;

/// From the lowest bit: four flags, the [`Kind`], a byte, a halfword and a word. Each constructor says what they hold.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct Tag(u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind(u8);

impl Kind {
    pub const PLAIN: Kind = Kind(0x00);
    pub const CONSTANT: Kind = Kind(0x10);
    pub const BIASED: Kind = Kind(0x20);
    pub const DISTANCE: Kind = Kind(0x30);
    pub const UNWRITTEN: Kind = Kind(0x40);
    /// This and those that follow are pointers.
    pub const LOOSE: Kind = Kind(0x50);
    pub const GLOBAL: Kind = Kind(0x60);
    pub const LOCAL: Kind = Kind(0x70);
    pub const HEAP: Kind = Kind(0x80);
    pub const TASK_STACK: Kind = Kind(0x90);
}

const HAS_MOVED: u64 = 1;
const IS_INDEXED: u64 = 1 << 1;
const IS_ON_STACK: u64 = 1 << 2;
const IS_INSIDE: u64 = 1 << 3;
const BYTE: u64 = 0xFF00;
const HALFWORD: u64 = 0xFFFF_0000;
/// A variable's index takes the byte and the halfword.
pub const MOST_VARIABLES: usize = 1 << 24;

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

/// Tells an instruction from the others within 64 KiB, and from none.
#[inline(always)]
fn stamp(pc: u32) -> u64 {
    u64::from(pc << 16 | 1 << 16)
}

impl Tag {
    pub const PLAIN: Tag = Tag::of(Kind::PLAIN, 0, 0);
    /// A number that the function's own code states.
    pub const CONSTANT: Tag = Tag::of(Kind::CONSTANT, 0, 0);
    /// The distance between two objects. Adding it to a pointer leads from one to the other.
    pub const DISTANCE: Tag = Tag::of(Kind::DISTANCE, 0, 0);
    /// The process stack pointer, as a handler has read it.
    pub const TASK_STACK: Tag = Tag::of(Kind::TASK_STACK, 0, 0);

    #[inline(always)]
    const fn of(kind: Kind, details: u64, word: u32) -> Tag {
        Tag(kind.0 as u64 | details | (word as u64) << 32)
    }

    /// A number to which the instruction at `pc` has added a constant, which may be part of an array's address.
    #[inline(always)]
    pub fn biased(bias: u32, pc: u32) -> Tag {
        Tag::of(Kind::BIASED, stamp(pc), 0).with_bias(bias)
    }

    /// A loose pointer: an address that is not yet known to belong to one object, since compilers reach many variables
    /// from one base. Its anchor is the sum of the constants in it.
    #[inline(always)]
    pub fn fixed(anchor: u32, is_on_stack: bool) -> Tag {
        Tag::of(Kind::LOOSE, u64::from(is_on_stack) * IS_ON_STACK, anchor)
    }

    /// A pointer of the kind `GLOBAL` or `LOCAL`. Unless it `is_inside`, it was bound at the variable's first byte, and
    /// may be meant as the end of the one before.
    #[inline(always)]
    pub fn variable(kind: Kind, index: usize, start: u32, is_inside: bool) -> Tag {
        Tag::of(kind, (index as u64) << 8 | (u64::from(is_inside) * IS_INSIDE), start)
    }

    pub fn heap(handle: Handle) -> Tag {
        Tag::of(Kind::HEAP, 0, handle.into())
    }

    #[inline(always)]
    pub fn unwritten(place: Place) -> Tag {
        let (number, word) = match place {
            Place::NewStack => (0, 0),
            Place::Local(variable) => (1, variable.into()),
            Place::Frame(function) => (2, function),
            Place::Heap(handle) => (3, handle.into()),
            Place::Static(address) => (4, address),
        };
        Tag::of(Kind::UNWRITTEN, number << 8, word)
    }

    pub fn place(self) -> Option<Place> {
        (self.kind() == Kind::UNWRITTEN).then(|| match self.path() {
            0 => Place::NewStack,
            1 => Place::Local(self.word() as u16),
            2 => Place::Frame(self.word()),
            3 => Place::Heap(self.word().into()),
            _ => Place::Static(self.word()),
        })
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        Kind(self.0 as u8 & 0xF0)
    }

    /// The bias, the anchor, or the variable's start.
    #[inline(always)]
    pub fn word(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// A variable's.
    #[inline(always)]
    pub fn index(self) -> usize {
        (self.0 as u32 >> 8) as usize
    }

    /// For a loose pointer, a hash of the instructions that added variables to it.
    #[inline(always)]
    pub fn path(self) -> u8 {
        (self.0 >> 8) as u8
    }

    #[inline(always)]
    pub fn block(self) -> Option<Handle> {
        (self.kind() == Kind::HEAP).then(|| self.word().into())
    }

    #[inline(always)]
    pub fn is_pointer(self) -> bool {
        self.0 as u8 >= Kind::LOOSE.0
    }

    #[inline(always)]
    pub fn is_to_variable(self) -> bool {
        matches!(self.kind(), Kind::GLOBAL | Kind::LOCAL)
    }

    #[inline(always)]
    pub fn is_inside(self) -> bool {
        self.0 & IS_INSIDE != 0
    }

    /// Whether it is a loose pointer made from the stack pointer.
    #[inline(always)]
    pub fn is_on_stack(self) -> bool {
        self.0 & IS_ON_STACK != 0
    }

    /// Whether it is a loose pointer that a loop has stepped, or that is indexed.
    #[inline(always)]
    pub fn has_moved(self) -> bool {
        self.0 & HAS_MOVED != 0
    }

    /// Whether it is a loose pointer to which a variable was added.
    #[inline(always)]
    pub fn is_indexed(self) -> bool {
        self.0 & IS_INDEXED != 0
    }

    /// Whether this instruction was the last to add to a loose pointer or a biased number.
    #[inline(always)]
    pub fn was_moved_by(self, pc: u32) -> bool {
        self.0 & HALFWORD == stamp(pc)
    }

    /// A large bias is no part of an address.
    #[inline(always)]
    pub fn with_bias(self, bias: u32) -> Tag {
        if bias > 0xFFFF { Tag::PLAIN } else { Tag(u64::from(self.0 as u32) | u64::from(bias) << 32) }
    }

    /// A loose pointer, after the same instruction has added to it again.
    #[inline(always)]
    pub fn stepped(self) -> Tag {
        Tag(self.0 | HAS_MOVED)
    }

    /// A loose pointer, after the instruction at `pc` has added a constant.
    #[inline(always)]
    pub fn offset(self, amount: u32, pc: u32) -> Tag {
        Tag(self.0.wrapping_add(u64::from(amount) << 32) & !HALFWORD | stamp(pc))
    }

    /// A loose pointer, after the instruction at `pc` has added a variable with this bias.
    #[inline(always)]
    pub fn indexed(self, bias: u32, pc: u32) -> Tag {
        let path = self.path().rotate_left(3) ^ (pc >> 1) as u8;
        Tag(self.offset(bias, pc).0 & !BYTE | u64::from(path) << 8 | HAS_MOVED | IS_INDEXED)
    }
}
