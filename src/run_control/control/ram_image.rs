//! Starting an image that runs from RAM, in place of what the chip would boot.

use super::Control;
use crate::chip::CoreKind;
use crate::chip::cortex_m::CoreRegister;
use crate::chip::cortex_m::scs::VTOR;
use crate::cortex_m::Purpose;
use base::{Address, Error, ErrorCode, Result};

const THUMB: u32 = 1 << 24;

impl Control<'_> {
    /// Loads the RAM image, if there is one, into a core that is halted after a reset. A run changes its variables,
    /// whose initial values are nowhere else, so all of it is loaded each time.
    pub(super) fn start_ram_image(&mut self) -> Result<()> {
        let Some(image) = self.ram_image else { return Ok(()) };
        self.breakpoints.disarm(&mut self.target)?;
        let (core, guard) = (&mut self.target.core, self.target.guard);
        for segment in &image.segments {
            core.write(guard.permit(segment.address, segment.bytes.len(), Purpose::Upkeep)?, &segment.bytes)?;
            let mut found = vec![0; segment.bytes.len()];
            core.read(segment.address, &mut found)?;
            if let Some(offset) = found.iter().zip(&segment.bytes).position(|(found, wanted)| found != wanted) {
                let message =
                    format!("the RAM at {} does not hold the image", Address(segment.address + offset as u32));
                return Err(Error::new(ErrorCode::VerifyFailed, message)
                    .hint("That RAM may be off after a reset, or the chip may have less than `device` says."));
            }
        }
        if self.target.chip.core().kind != CoreKind::M0 {
            core.write(guard.permit(VTOR, 4, Purpose::Upkeep)?, &image.vector_table.to_le_bytes())?;
        }
        let registers = [(CoreRegister::SP, image.stack), (CoreRegister::PC, image.entry), (CoreRegister::Xpsr, THUMB)];
        for (register, value) in registers {
            core.set_register(guard.permit_registers(Purpose::Upkeep)?, register, value)?;
        }
        self.arm()
    }
}
