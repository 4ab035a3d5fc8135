//! BKPT instructions written over code in RAM, where no comparator reaches.

use std::collections::BTreeMap;

use crate::cortex_m::{Core, Guard, Purpose};
use crate::probe::Width;
use base::{Address, AddressRange, Error, ErrorCode, Result};

pub(super) const BKPT: u16 = 0xBE00;

/// The instructions that a BKPT has replaced, by address.
#[derive(Default)]
pub struct Patches(BTreeMap<u32, u16>);

impl Patches {
    /// Puts the original instructions into `bytes`, which were read from `start`.
    pub(super) fn hide(&self, start: u32, bytes: &mut [u8]) {
        for (address, original) in &self.0 {
            for (address, byte) in (*address..).zip(original.to_le_bytes()) {
                if let Some(shown) = address.checked_sub(start).and_then(|offset| bytes.get_mut(offset as usize)) {
                    *shown = byte;
                }
            }
        }
    }

    pub(super) fn place(&mut self, core: &mut Core, guard: &Guard, address: u32, original: u16) -> Result<()> {
        self.0.insert(address, original);
        write_instruction(core, guard, address, BKPT)
    }

    /// Puts back the instructions that overlap `range`.
    pub(super) fn lift(&mut self, core: &mut Core, guard: &Guard, range: AddressRange) -> Result<()> {
        self.lift_where(core, guard, |address| range.overlaps(AddressRange::new(address, 2)))
    }

    /// Puts back the `chosen` instructions, unless the firmware has overwritten our BKPT itself.
    pub(super) fn lift_where(&mut self, core: &mut Core, guard: &Guard, chosen: impl Fn(u32) -> bool) -> Result<()> {
        for (address, original) in self.0.clone().into_iter().filter(|(address, _)| chosen(*address)) {
            if core.read_sized(address, Width::Half)? == u32::from(BKPT) {
                write_instruction(core, guard, address, original)?;
            }
            self.0.remove(&address);
        }
        Ok(())
    }
}

fn write_instruction(core: &mut Core, guard: &Guard, address: u32, instruction: u16) -> Result<()> {
    core.write(guard.permit(address, 2, Purpose::Request)?, &instruction.to_le_bytes())?;
    core.publish_code(address);
    if core.read_sized(address, Width::Half)? != u32::from(instruction) {
        let message = format!("the instruction at {} cannot be changed", Address(address));
        return Err(Error::new(ErrorCode::VerifyFailed, message));
    }
    Ok(())
}
