//! A caller's changes to memory, registers and breakpoints, which must leave every trap armed.

use super::Control;
use crate::chip::cortex_m::CoreRegister;
use crate::cortex_m::{Permit, Purpose};
use crate::probe::outcome_unknown;
use crate::run_control::breakpoints::{Access, Comparators, Listed, Request};
use base::Result;

impl Control<'_> {
    /// Writes a caller's bytes, and keeps any breakpoint among them armed.
    pub fn write(&mut self, permit: Permit, bytes: &[u8]) -> Result<()> {
        self.run.diagnosis = None;
        let range = permit.range();
        self.target.patches.lift(&mut self.target.core, self.target.guard, range)?;
        self.target.core.write(permit, bytes).map_err(outcome_unknown)?;
        self.arm()
    }

    /// Writes a register of the halted core for a caller. Returns what it reads back as.
    pub fn write_register(&mut self, register: CoreRegister, value: u32) -> Result<u32> {
        let permit = self.target.guard.permit_registers(Purpose::Request)?;
        self.run.diagnosis = None;
        self.target.core.set_register(permit, register, value).map_err(outcome_unknown)?;
        let now = self.target.core.register(register).map_err(outcome_unknown)?;
        if register == CoreRegister::PC {
            *self.target.hidden_inline_frames = 0;
            self.run.amend_stop(|stop| stop.location = Some(self.target.programs.location(now)));
        }
        Ok(now)
    }

    pub fn set_breakpoint(&mut self, request: Request) -> Result<Listed> {
        self.breakpoints.set(&mut self.target, &self.run.step_traps(), request)
    }

    pub fn change_breakpoint(&mut self, number: u32, change: impl FnOnce(&mut Request)) -> Result<Listed> {
        self.breakpoints.change(&mut self.target, &self.run.step_traps(), number, change)
    }

    pub fn clear_breakpoints(&mut self, number: Option<u32>) -> Result<Vec<u32>> {
        self.breakpoints.clear(&mut self.target, &self.run.step_traps(), number)
    }

    /// See [`super::Breakpoints::set_tripwire`].
    pub fn set_tripwire(&mut self, address: u32, watch: Option<Access>) -> Result<()> {
        self.breakpoints.set_tripwire(&mut self.target, &self.run.step_traps(), address, watch)
    }

    /// Takes the tripwire out, and says whether it had been hit.
    pub fn clear_tripwire(&mut self) -> Result<bool> {
        let was_hit = !self.breakpoints.remove_tripwire();
        self.arm().map(|()| was_hit)
    }

    pub fn list_breakpoints(&self) -> (Vec<Listed>, Comparators) {
        self.breakpoints.list(&self.target)
    }
}
