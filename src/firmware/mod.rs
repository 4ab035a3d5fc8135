//! Firmware images and their debug information.

mod asynchronous;
mod breakpoints;
mod dwarf;
mod elf;
mod function;
pub mod image;
mod line_places;
mod line_rows;
mod listing;
mod loader;
mod location;
mod lookup;
mod names;
mod program;
mod programs;
mod prologue;
mod provenance;
mod range_map;
mod report;
mod search;
mod stack_slots;
mod symbols;
mod tail_calls;
mod types;
mod usage;
mod variable;

pub use asynchronous::Await;
pub use breakpoints::Resolved;
pub use dwarf::{DwarfExpression, Language, LineSpan, Macro, Reader, SourceLine};
pub use elf::Section;
pub use function::{CallSite, Function};
pub use listing::Listing;
pub use loader::Loader;
pub use location::Location;
pub use lookup::{Global, Scope};
pub use program::Program;
pub use programs::Programs;
pub use report::{Difference, Occupant};
pub use search::{Found, Match, MatchKind};
pub use stack_slots::{SlotBase, StackSlot};
pub use symbols::{Symbol, SymbolKind};
pub use types::{
    Bits, Bound, Character, Enumeration, Length, Member, Pointer, Record, Signature, Type, TypeKind, Variants,
};
pub use usage::{Footprint, Usage};
pub use variable::{Storage, Variable};
