//! A borrowed core, seen as the firmware that runs on it.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::patches::{self, Patches};
use crate::analysis::value::{Context, FrameContext};
use crate::analysis::{Target, rtos};
use crate::chip::cortex_m::{CoreRegister, scs};
use crate::chip::{Chip, RegionKind, SideEffect};
use crate::cortex_m::{Core, Guard, Purpose};
use crate::firmware::Programs;
use crate::settings::Policy;
use base::{Address, AddressRange, ErrorCode, Result};

/// The exception numbers of HardFault, MemManage, BusFault, UsageFault and SecureFault.
pub(super) const FAULTS: RangeInclusive<u32> = 3..=7;
const BKPT_OPCODE: u8 = 0xBE;

pub struct Debuggee<'a> {
    pub core: Core<'a>,
    pub chip: &'a Chip,
    pub programs: &'a Programs,
    pub policy: &'a Policy,
    pub guard: &'a Guard,
    pub patches: &'a mut Patches,
    /// How many inlined calls start exactly at the PC, and have not been stepped into yet.
    pub hidden_inline_frames: &'a mut usize,
    /// Whether flash is known to hold the ELF's code.
    pub flash_holds_elf: bool,
}

impl Target for Debuggee<'_> {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        match self.side_effect(AddressRange::new(address, buffer.len() as u32)) {
            Some(effect) => Err(effect.refusal()),
            None => self.read_named(address, buffer),
        }
    }

    fn read_named(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        self.core.read_cached(address, buffer)?;
        self.patches.hide(address, buffer);
        Ok(())
    }

    fn side_effect(&self, range: AddressRange) -> Option<SideEffect> {
        self.chip.read_side_effect(range)
    }

    fn chip(&self) -> Option<&Chip> {
        Some(self.chip)
    }

    fn is_running(&self) -> bool {
        !self.core.is_halted()
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        self.core.register(register)
    }

    fn was_reset_by_debugger(&self) -> bool {
        self.core.was_reset_by_us()
    }
}

impl Debuggee<'_> {
    pub(super) fn pc(&mut self) -> Result<u32> {
        self.core.register(CoreRegister::PC)
    }

    pub(super) fn sp(&mut self) -> Result<u32> {
        self.core.register(CoreRegister::SP)
    }

    /// The exception that the halted core is handling, or 0.
    pub(super) fn exception(&mut self) -> Result<u32> {
        Ok(self.core.register(CoreRegister::Xpsr)? & scs::EXCEPTION_NUMBER)
    }

    /// Whether vector catch has halted the core at the start of a fault's handler.
    pub(super) fn has_caught_fault(&mut self) -> Result<bool> {
        Ok(self.core.cause()?.vector_catch && FAULTS.contains(&self.exception()?))
    }

    /// Whether the core is in a fault's handler. That needs no halt, and shows a crash from before we attached.
    pub fn is_handling_fault(&mut self) -> Result<bool> {
        Ok(FAULTS.contains(&self.core.active_exception()?))
    }

    /// Whether the firmware itself has a BKPT instruction at `address`.
    pub(super) fn is_firmware_bkpt(&mut self, address: u32) -> Result<bool> {
        Ok(self.code_at(address, 2)?.get(1) == Some(&BKPT_OPCODE))
    }

    /// Removes the BKPTs that a killed session listed in `file`, and says where they were.
    pub fn repair_patches(&mut self, file: PathBuf) -> Result<Vec<Address>> {
        self.patches.take_over(&mut self.core, self.guard, file)
    }

    /// Removes a BKPT in RAM that the ELF does not have, as a debugger on another machine may have left. True if it did.
    pub(super) fn repair_stray_bkpt(&mut self, address: u32) -> Result<bool> {
        let may_repair = self.flash_holds_elf
            && self.chip.is_kind(address, RegionKind::Ram)
            && self.guard.permit(address, 2, Purpose::Request).is_ok();
        let elf = self.programs.application().filter(|elf| may_repair && elf.is_code(address));
        let Some(&[low, high]) = elf.and_then(|elf| elf.loaded_bytes(address, 2)) else { return Ok(false) };
        let original = u16::from_le_bytes([low, high]);
        Ok(high != BKPT_OPCODE && patches::restore(&mut self.core, self.guard, address, original)?)
    }

    /// The innermost frame, or none while the core runs.
    pub fn frame(&mut self) -> Result<Option<FrameContext>> {
        let (programs, hidden) = (self.programs, *self.hidden_inline_frames);
        self.core.is_halted().then(|| rtos::frame_context(self, programs, None, hidden)).transpose()
    }

    /// Evaluates in the innermost frame, or among the globals while the core runs.
    pub(super) fn in_frame<T>(&mut self, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
        let (programs, frame) = (self.programs, self.frame()?);
        work(&mut Context::new(programs, self, frame.as_ref()))
    }

    /// Up to `length` bytes of code: from the ELF where flash is known to hold it, which costs no round trip.
    pub(super) fn code_at(&mut self, address: u32, length: usize) -> Result<Vec<u8>> {
        let trusted = self.flash_holds_elf && self.chip.is_kind(address, RegionKind::Flash);
        if let Some(bytes) =
            self.programs.application().filter(|_| trusted).and_then(|elf| elf.loaded_bytes(address, length))
        {
            return Ok(bytes.to_vec());
        }
        // Read whole words and bypass the cache. Each step clears it, so it would fetch a line for each instruction.
        let (start, skipped) = (address & !3, (address & 3) as usize);
        let mut bytes = vec![0; (skipped + length).next_multiple_of(4)];
        match self.core.read(start, &mut bytes) {
            Err(error) if error.code == ErrorCode::MemoryUnreadable => return Ok(Vec::new()),
            result => result?,
        }
        self.patches.hide(start, &mut bytes);
        Ok(bytes[skipped..][..length].to_vec())
    }
}
