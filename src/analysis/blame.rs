//! The line to blame for an instruction, where the line table's own answer would mislead.

use super::Target;
use super::unwind::{Listing, Machine};
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Location, Programs};
use base::{Error, ErrorCode, Result};

/// [`Programs::frame_locations`] of the instruction at `pc`, for blaming what it did.
pub fn places(programs: &Programs, pc: u32) -> Vec<Location> {
    let places = programs.frame_locations(pc, false).into_iter();
    places.map(|place| statement_before_brace(programs, &place).unwrap_or(place)).collect()
}

/// Optimised GCC code gives a `return`'s last instruction the line of the closing brace. This is the `return` itself.
pub fn statement_before_brace(programs: &Programs, blamed: &Location) -> Option<Location> {
    let pc = blamed.address.0;
    let own_row = |at: u32| programs.line_at(at).filter(|_| programs.inline_chain(at).len() == 1);
    if blamed.source.as_deref().is_some_and(|text| text != "}") || own_row(pc)?.is_stmt {
        return None;
    }
    let listing = Listing::around(&mut Machine::new(&mut FilesOnly, programs), pc).ok()??;
    let last_line = listing.instructions().filter_map(|it| own_row(it.address)).map(|row| row.source.line).max();
    let statement = listing.history(pc).iter().filter_map(|it| own_row(it.address)).find(|row| row.is_stmt)?;
    (blamed.line == last_line).then(|| programs.located(pc, blamed.function.clone(), Some(&statement.source)))
}

/// Code that has a line is in an ELF file, so no core is needed to list it.
struct FilesOnly;

impl Target for FilesOnly {
    fn read(&mut self, _: u32, _: &mut [u8]) -> Result<()> {
        Err(Error::new(ErrorCode::MemoryUnreadable, "there is no memory to read"))
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        Err(Error::new(ErrorCode::RegisterUnavailable, format!("there is no {register} to read")))
    }
}
