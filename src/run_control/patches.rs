//! BKPT instructions written over code in RAM, where no comparator reaches.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::chip::unless_unreadable;
use crate::cortex_m::{Core, Guard, Purpose};
use crate::probe::Width;
use base::{Address, AddressRange, Error, ErrorCode, Result, files};

pub(super) const BKPT: u16 = 0xBE00;

#[derive(Default)]
pub struct Patches {
    /// The instructions that a BKPT has replaced, by address.
    originals: BTreeMap<u32, u16>,
    /// Holds the same as JSON, from before each BKPT is written, for the next session in case this one is killed.
    file: Option<PathBuf>,
}

impl Patches {
    /// Keeps the patches in `file` from now on. Removes those that another session left there, and says where they were.
    pub(super) fn take_over(&mut self, core: &mut Core, guard: &Guard, file: PathBuf) -> Result<Vec<Address>> {
        let saved = std::fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let (left, mut repaired): (BTreeMap<u32, u16>, _) = (saved.unwrap_or_default(), Vec::new());
        // A session that may not write there leaves the file for one that may.
        if left.keys().any(|address| guard.permit(*address, 2, Purpose::Request).is_err()) {
            return Ok(repaired);
        }
        for (address, original) in left.into_iter().filter(|(address, _)| !self.originals.contains_key(address)) {
            // The probe may be on another board by now, which has no RAM there.
            if unless_unreadable(restore(core, guard, address, original))? == Some(true) {
                repaired.push(Address(address));
            }
        }
        self.file = Some(file);
        self.save().map(|()| repaired)
    }

    fn save(&self) -> Result<()> {
        match &self.file {
            Some(file) if self.originals.is_empty() => drop(std::fs::remove_file(file)),
            Some(file) => files::write_atomically(file, serde_json::json!(self.originals).to_string().as_bytes())?,
            None => {}
        }
        Ok(())
    }

    /// Puts the original instructions into `bytes`, which were read from `start`.
    pub(super) fn hide(&self, start: u32, bytes: &mut [u8]) {
        for (address, original) in &self.originals {
            for (address, byte) in (*address..).zip(original.to_le_bytes()) {
                if let Some(shown) = address.checked_sub(start).and_then(|offset| bytes.get_mut(offset as usize)) {
                    *shown = byte;
                }
            }
        }
    }

    pub(super) fn place(&mut self, core: &mut Core, guard: &Guard, address: u32, original: u16) -> Result<()> {
        self.originals.insert(address, original);
        self.save()?;
        write_instruction(core, guard, address, BKPT)
    }

    /// Puts back the instructions that overlap `range`.
    pub(super) fn lift(&mut self, core: &mut Core, guard: &Guard, range: AddressRange) -> Result<()> {
        self.lift_where(core, guard, |address| range.overlaps(AddressRange::new(address, 2)))
    }

    /// Puts back the `chosen` instructions.
    pub(super) fn lift_where(&mut self, core: &mut Core, guard: &Guard, chosen: impl Fn(u32) -> bool) -> Result<()> {
        for (address, original) in self.originals.clone().into_iter().filter(|(address, _)| chosen(*address)) {
            restore(core, guard, address, original)?;
            self.originals.remove(&address);
            self.save()?;
        }
        Ok(())
    }
}

/// Replaces a BKPT with the `original` instruction. False if there is none, as when the firmware has overwritten it.
pub(super) fn restore(core: &mut Core, guard: &Guard, address: u32, original: u16) -> Result<bool> {
    let is_there = core.read_sized(address, Width::Half)? == u32::from(BKPT);
    if is_there {
        write_instruction(core, guard, address, original)?;
    }
    Ok(is_there)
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
