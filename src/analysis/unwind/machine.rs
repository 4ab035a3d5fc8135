//! A target together with its programs, read the way a post-mortem needs: what is missing is `None`, not an error.

use std::ops::Range;

use super::Exception;
use crate::analysis::Target;
use crate::analysis::value::{Context, FrameContext};
use crate::chip::cortex_m::scs::{self, PRIVATE_PERIPHERAL_BUS, VTOR};
use crate::chip::cortex_m::{CoreRegister, Security};
use crate::chip::unless_unreadable;
use crate::firmware::Programs;
use base::{ErrorCode, Result};
use thumb::{Flow, Instruction, ItState};

const PERIPHERALS: Range<u32> = 0x4000_0000..0x6000_0000;

/// Its methods return `Err` only when the link to the probe fails.
pub struct Machine<'a> {
    pub target: &'a mut dyn Target,
    pub programs: &'a Programs,
    vector_table: Option<Option<u32>>,
    is_viewed_non_secure: bool,
}

impl<'a> Machine<'a> {
    pub fn new(target: &'a mut dyn Target, programs: &'a Programs) -> Self {
        Self { target, programs, vector_table: None, is_viewed_non_secure: false }
    }

    /// The state whose registers are read. `None` unless TrustZone is on and both states can be seen.
    pub fn security(&mut self) -> Result<Option<Security>> {
        if self.is_viewed_non_secure {
            return Ok(Some(Security::NonSecure));
        } else if self.register(CoreRegister::Msp.of(Security::Secure))?.is_none() {
            return Ok(None);
        }
        Ok(self.device_word(scs::DSCSR)?.map(|status| Security::from_bit(status & scs::DSCSR_IS_SECURE != 0)))
    }

    /// From now on, gives the stack and system registers as Non-secure code sees them, though a Secure handler runs.
    pub fn view_non_secure(&mut self) -> Result<()> {
        if self.security()? == Some(Security::Secure) {
            (self.is_viewed_non_secure, self.vector_table) = (true, None);
        }
        Ok(())
    }

    pub fn context<'b>(&'b mut self, frame: Option<&'b FrameContext>) -> Context<'b> {
        Context::new(self.programs, &mut *self.target, frame)
    }

    pub fn register(&mut self, register: CoreRegister) -> Result<Option<u32>> {
        let register = if self.is_viewed_non_secure { register.of(Security::NonSecure) } else { register };
        match self.target.register(register) {
            Err(error) if error.code == ErrorCode::RegisterUnavailable => Ok(None),
            other => other.map(Some),
        }
    }

    pub fn is_running(&mut self) -> bool {
        self.target.register(CoreRegister::PC).is_err_and(|error| error.code == ErrorCode::TargetRunning)
    }

    /// A memory-mapped register that the caller knows to be safe to read.
    pub fn device_word(&mut self, address: u32) -> Result<Option<u32>> {
        let is_banked = self.is_viewed_non_secure && [VTOR, scs::CPACR, scs::MPU_CTRL].contains(&address);
        unless_unreadable(self.target.read_u32(if is_banked { address + scs::NON_SECURE_ALIAS } else { address }))
    }

    /// Memory that a possibly corrupt pointer leads to. Peripherals are left alone, since reading can change them.
    pub fn bytes(&mut self, address: u32, length: u32) -> Result<Option<Vec<u8>>> {
        let end = address.saturating_add(length);
        if end > PRIVATE_PERIPHERAL_BUS.start || (address < PERIPHERALS.end && end > PERIPHERALS.start) {
            return Ok(None);
        }
        let mut bytes = vec![0; length as usize];
        Ok(unless_unreadable(self.target.read(address, &mut bytes))?.map(|()| bytes))
    }

    pub fn words(&mut self, address: u32, count: u32) -> Result<Option<Vec<u32>>> {
        let bytes = if address.is_multiple_of(4) { self.bytes(address, count.saturating_mul(4))? } else { None };
        Ok(bytes.map(|bytes| bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()))
    }

    pub fn word(&mut self, address: u32) -> Result<Option<u32>> {
        Ok(self.words(address, 1)?.and_then(|words| words.first().copied()))
    }

    /// Code or a constant: from an ELF file, which costs no round trip, or else from on-chip memory.
    pub fn constant<const N: usize>(&mut self, address: u32) -> Result<Option<[u8; N]>> {
        if let Some(bytes) = self.programs.iter().find_map(|program| program.loaded_bytes(address, N)) {
            return Ok(bytes.try_into().ok());
        }
        let bytes = if address < PERIPHERALS.start { self.bytes(address, N as u32)? } else { None };
        Ok(bytes.and_then(|bytes| bytes.try_into().ok()))
    }

    pub fn instruction(&mut self, address: u32, it: ItState) -> Result<Option<Instruction>> {
        let Some(first) = self.constant(address)?.map(u16::from_le_bytes) else { return Ok(None) };
        let second = if thumb::length(first) == 4 { self.constant(address.wrapping_add(2))? } else { Some([0; 2]) };
        Ok(second.map(|second| Instruction::new(address, first, u16::from_le_bytes(second), it)))
    }

    /// The call that would leave `link` in the link register.
    pub fn call_before(&mut self, link: u32) -> Result<Option<Instruction>> {
        if link & 1 == 0 {
            return Ok(None);
        }
        for length in [4, 2] {
            let Some(address) = (link - 1).checked_sub(length) else { continue };
            let instruction = self.instruction(address, ItState::OUTSIDE)?;
            if let Some(call) = instruction.filter(|it| it.length == length && matches!(it.flow(), Flow::Call(_))) {
                return Ok(Some(call));
            }
        }
        Ok(None)
    }

    /// Whether `address` is code. With no ELF file, any address of the code region past the vectors may be.
    pub fn is_code(&self, address: u32) -> bool {
        if self.programs.is_empty() { (0x40..0x2000_0000).contains(&address) } else { self.programs.is_code(address) }
    }

    /// Where the vector table is. Cores without VTOR read it as 0, which is right for them.
    pub fn vector_table(&mut self) -> Result<Option<u32>> {
        if self.vector_table.is_none() {
            self.vector_table = Some(self.device_word(VTOR)?);
        }
        Ok(self.vector_table.flatten())
    }

    /// An entry of the vector table, Thumb bit included. Entry 0, for thread mode, is the initial stack pointer.
    pub fn vector(&mut self, exception: Exception) -> Result<Option<u32>> {
        let Some(table) = self.vector_table()? else { return Ok(None) };
        self.word(table.wrapping_add(u32::from(exception.0) * 4))
    }
}
