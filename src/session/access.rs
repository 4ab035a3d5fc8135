//! Reading and writing a session's memory and registers.

use schemars::JsonSchema;
use serde::Serialize;

use super::guard;
use super::session::{Backend, Session};
use crate::analysis::expr::Expression;
use crate::analysis::value::{Context, FrameContext, Value};
use crate::analysis::{Target, rtos};
use crate::chip::RegionKind;
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::TypeKind;
use crate::probe::Width;
use crate::settings::Right;
use base::{Address, AddressRange, Error, ErrorCode, Job, Result};

#[derive(Serialize, JsonSchema)]
pub struct Written {
    pub address: Address,
    pub bytes_written: usize,
    /// Whether it read back as written.
    pub verified: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Target for Session {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        if let Backend::Dump(dump) = &mut self.backend {
            return dump.read(address, buffer);
        }
        self.core()?.read_cached(address, buffer)?;
        self.breakpoints.hide_patches(address, buffer);
        Ok(())
    }

    fn was_reset_by_debugger(&self) -> bool {
        match &self.backend {
            Backend::Dump(dump) => dump.was_reset_by_debugger(),
            Backend::Live(live) => live.core.as_ref().is_some_and(|core| core.was_reset_by_us),
        }
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        match &mut self.backend {
            Backend::Dump(dump) => dump.register(register),
            live => live.core()?.register(register),
        }
    }
}

impl Session {
    /// Reads memory for a person to see, with the likely cause if that fails.
    pub fn read_memory(&mut self, address: u32, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        match self.read(address, &mut bytes) {
            Ok(()) => Ok(bytes),
            Err(error) if error.code == ErrorCode::MemoryUnreadable && self.is_kind(address, RegionKind::Flash) => {
                self.unprotected_options().and(Err(error))
            }
            Err(error) => Err(error),
        }
    }

    /// One access of exactly this width, as a peripheral's register needs.
    pub fn read_sized(&mut self, address: u32, width: Width) -> Result<u32> {
        let mut word = [0; 4];
        let bytes = &mut word[..width.bytes() as usize];
        match &mut self.backend {
            Backend::Dump(dump) => dump.read(address, bytes)?,
            live => live.core()?.read(address, bytes)?,
        }
        Ok(u32::from_le_bytes(word))
    }

    pub fn read_word_or_none(&mut self, address: u32) -> Option<u32> {
        self.read_sized(address, Width::Word).ok()
    }

    /// One guarded access of exactly this width. It is not read back.
    pub fn write_sized(&mut self, address: u32, width: Width, value: u32) -> Result<()> {
        self.write_guarded(address, &value.to_le_bytes()[..width.bytes() as usize])
    }

    /// A guarded write, read back unless reading has a side effect.
    pub fn write_memory(&mut self, address: u32, bytes: &[u8], job: &Job) -> Result<Written> {
        let range = AddressRange::new(address, bytes.len() as u32);
        let written =
            |verified, note| Ok(Written { address: Address(address), bytes_written: bytes.len(), verified, note });
        if guard::is_flash(&self.chip, range) {
            guard::check_write(&self.chip, &self.settings.policy, range)?;
            self.settings.policy.check_right(Right::FlashWrite, "writing to flash as memory")?;
            self.patch_flash(address, bytes, job)?;
            return written(true, Some("Writing flash reset the chip. It is halted.".into()));
        }
        self.write_guarded(address, bytes)?;
        if let Some(effect) = self.chip.read_side_effect(range) {
            return written(
                false,
                Some(format!("Not read back, since reading {} has a side effect.", effect.register)),
            );
        }
        let mut now = vec![0; bytes.len()];
        self.read(address, &mut now).map_err(outcome_unknown)?;
        let Some(offset) = now.iter().zip(bytes).position(|(now, wanted)| now != wanted) else {
            return written(true, None);
        };
        let shown = hex::encode(&now[offset..now.len().min(offset + 8)]);
        let difference = format!("{} reads back as {shown}", Address(address.wrapping_add(offset as u32)));
        match (self.is_kind(address, RegionKind::Ram), self.is_halted()) {
            (true, false) => written(false, Some(format!("{difference}: the running firmware may have changed it."))),
            (false, _) if address >= 0x4000_0000 => {
                written(false, Some(format!("{difference}: bits may be read-only, or the peripheral's clock off.")))
            }
            _ => Err(Error::new(ErrorCode::VerifyFailed, difference)),
        }
    }

    fn write_guarded(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        let range = AddressRange::new(address, bytes.len() as u32);
        self.core()?;
        guard::check_write(&self.chip, &self.settings.policy, range)?;
        if guard::is_flash(&self.chip, range) {
            return Err(Error::new(ErrorCode::MemoryUnwritable, format!("{range} is flash")).hint("Use flash_program."));
        }
        self.lift_patches(range)?;
        self.core()?.write(address, bytes).map_err(outcome_unknown)?;
        self.arm_breakpoints()
    }

    /// A guarded write to a register of the halted core. Returns what it reads back as.
    pub fn write_register(&mut self, register: CoreRegister, value: u32) -> Result<u32> {
        self.settings.policy.check_target_write("writing a register")?;
        self.core()?.set_register(register, value).map_err(outcome_unknown)?;
        let now = self.core()?.register(register).map_err(outcome_unknown)?;
        if register == CoreRegister::PC {
            self.hidden_inline_frames = 0;
            let location = self.programs.location(now);
            self.publish(|status| status.stop.iter_mut().for_each(|stop| stop.location = Some(location.clone())));
        }
        Ok(now)
    }

    /// The address that a number or an expression names.
    pub fn address_of(&mut self, text: &str) -> Result<u32> {
        if base::parse_number(text).is_some() {
            return text.parse().map(|Address(address)| address);
        }
        let expression = Expression::parse(text)?;
        let is_name = text.trim().chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        self.in_frame(|context| {
            // Whoever names a plain number variable means the variable, not what its value points at.
            let is_number = |value: Value| {
                value.address().is_some() && matches!(value.ty().peeled().kind(), TypeKind::Int { .. } | TypeKind::Bool)
            };
            if is_name && expression.evaluate(context).is_ok_and(is_number) {
                return Err(Error::invalid_argument(format!("`{text}` is a number, not a pointer"))
                    .hint(format!("Write &{text} for its address, or (void *){text} to use its value as one.")));
            }
            expression.address(context)
        })
    }

    /// The innermost frame, or none while the core runs.
    pub fn frame(&mut self) -> Result<Option<FrameContext>> {
        if !self.is_dump() && !self.core()?.is_halted() {
            return Ok(None);
        }
        let (programs, hidden) = (self.programs.clone(), self.hidden_inline_frames);
        rtos::frame_context(self, &programs, None, hidden).map(Some)
    }

    /// Evaluates in the innermost frame, or among the globals while the core runs.
    pub fn in_frame<T>(&mut self, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
        let (programs, frame) = (self.programs.clone(), self.frame()?);
        work(&mut Context::new(&programs, self, frame.as_ref()))
    }

    /// Up to `length` bytes of code: from the ELF where flash is known to hold it, which costs no round trip.
    pub(crate) fn code_at(&mut self, address: u32, length: usize) -> Result<Vec<u8>> {
        let trusted = self.comparison.as_ref().is_some_and(|flash| flash.code_matches)
            && self.is_kind(address, RegionKind::Flash);
        if let Some(bytes) =
            self.programs.application().filter(|_| trusted).and_then(|elf| elf.loaded_bytes(address, length))
        {
            return Ok(bytes.to_vec());
        }
        // Whole words, past the cache: a step drops it, so a line of it would be read for one instruction.
        let (start, skipped) = (address & !3, (address & 3) as usize);
        let mut bytes = vec![0; (skipped + length).next_multiple_of(4)];
        match self.core()?.read(start, &mut bytes) {
            Err(error) if error.code == ErrorCode::MemoryUnreadable => return Ok(Vec::new()),
            result => result?,
        }
        self.breakpoints.hide_patches(start, &mut bytes);
        Ok(bytes[skipped..][..length].to_vec())
    }

    pub(crate) fn is_kind(&self, address: u32, kind: RegionKind) -> bool {
        self.chip.region_at(address).is_some_and(|region| region.kind == kind)
    }
}

/// A link that fails during a write leaves it unknown whether the write arrived.
pub(crate) fn outcome_unknown(error: Error) -> Error {
    match error.code {
        ErrorCode::ProbeLost | ErrorCode::TargetUnreachable | ErrorCode::Timeout => {
            Error::new(ErrorCode::OutcomeUnknown, format!("the write may or may not have happened: {error}"))
        }
        _ => error,
    }
}
