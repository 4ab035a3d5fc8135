//! The one view of a core that analysis has.

use crate::chip::cortex_m::CoreRegister;
use crate::chip::{Chip, SideEffect};
use base::{AddressRange, Error, ErrorCode, Result};

/// A call of a function, with its arguments where the procedure call standard puts them.
pub struct Call {
    pub entry: u32,
    /// From r0.
    pub core: Vec<u32>,
    /// From s0.
    pub singles: Vec<Option<u32>>,
    pub stack: Vec<u32>,
    /// Strings to copy to the stack, and which word of `core`, or from 4 of `stack`, is to point to each.
    pub texts: Vec<(usize, Vec<u8>)>,
    /// The size of a result that is left in memory, for which r0 is to point to room on the stack. Otherwise 0.
    pub result_bytes: usize,
}

/// Where a function may leave its result.
pub struct Returned {
    pub core: [u32; 2],
    pub singles: [u32; 8],
    pub memory: Vec<u8>,
}

/// A core's memory and registers, live or from a dump.
pub trait Target {
    /// Fills `buffer` from `address`. Memory that faults, or that a dump lacks, is `MEMORY_UNREADABLE`; any other
    /// code means that the link failed, and must be passed on instead of being shown as a missing value.
    /// A register with a [`Target::side_effect`] counts as unreadable, so that no wild pointer leads us to disturb one.
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()>;

    /// Reads in spite of a side effect. Only for a register that the user named, who must then be told.
    fn read_named(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        self.read(address, buffer)
    }

    /// The first register in `range` whose reading would change what the firmware sees. A dump has none.
    fn side_effect(&self, _range: AddressRange) -> Option<SideEffect> {
        None
    }

    /// The chip, whose registers an expression may name.
    fn chip(&self) -> Option<&Chip> {
        None
    }

    /// Whether [`Target::call`] may be tried. It is false wherever an expression is evaluated again and again.
    fn offers_calls(&self) -> bool {
        false
    }

    /// Runs a function, and puts the core's registers back.
    fn call(&mut self, _call: Call) -> Result<Returned> {
        Err(Error::new(ErrorCode::Unsupported, "this target cannot run a function"))
    }

    /// Whether the firmware may change memory between two reads.
    fn is_running(&self) -> bool {
        false
    }

    /// A core register. `TARGET_RUNNING` unless the core is halted; `REGISTER_UNAVAILABLE` if it has no such one.
    fn register(&mut self, register: CoreRegister) -> Result<u32>;

    /// Whether the debugger made the last reset. RCC's reset flags then describe earlier runs, not this one.
    fn was_reset_by_debugger(&self) -> bool {
        false
    }

    fn read_u32(&mut self, address: u32) -> Result<u32> {
        let mut bytes = [0; 4];
        self.read(address, &mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }
}
