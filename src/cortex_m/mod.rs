//! One Cortex-M core, driven through its debug registers.
//!
//! probe-rs's own `Session` halts the core to attach and to detach, and spends three round trips on each register.
//! So this uses the level below it, and keeps probe-rs for the drivers and the chip-specific sequences.
//!
//! Sections cited in this folder are those of the ARMv7-M Architecture Reference Manual. Halting debug is in C1.6.

mod attach;
mod comparators;
mod connection;
mod greeting;
pub mod guard;
mod memory;
mod permit;
mod registers;
mod reset;
mod sleep;
mod trial;

use std::collections::BTreeMap;
use std::time::Duration;

use probe_rs::architecture::arm::{ArmError, SwoConfig};

pub use attach::{Attached, Attachment};
pub use comparators::Access;
use connection::Route;
pub use connection::{Connection, core_behind};
pub use greeting::LEAST_VOLTS;
pub use permit::{Guard, Permit, Purpose, RegisterPermit};
pub use trial::{Check, Grade, Trial};

use crate::chip::cortex_m::CoreRegister;
use crate::chip::cortex_m::scs::{self, DFSR, DHCSR, dfsr, dhcsr};
use crate::probe::{Attributes, Op, Port};
use base::{AddressRange, Error, ErrorCode, Result};

const RUN: u32 = dhcsr::KEY | dhcsr::DEBUGEN;
const HALT: u32 = RUN | dhcsr::HALT;
const AWAIT_HALT: Op = Op::Await { address: DHCSR, bits: dhcsr::S_HALT };

/// A core, for as long as its [`Connection`] lends it the port.
///
/// The port is private, so the only way to write memory or a register is with a permit from the [`Guard`].
pub struct Core<'a> {
    port: &'a mut Port,
    state: &'a mut CoreState,
}

/// What is known of a core between loans of the port. It is valid for one connection only.
pub struct CoreState {
    route: Route,
    /// Whether the last reset on this connection was one that we asked for.
    was_reset_by_us: bool,
    is_m7: bool,
    attributes: Option<Attributes>,
    /// Whether we may halt it. If not, its debug registers are left alone.
    controlled: bool,
    /// DHCSR as last read (C1.6.2). Reading it clears S_RESET_ST, so that bit is kept here until `take_reset`.
    dhcsr: u32,
    /// How many reads of DHCSR in a row have shown a reset.
    resets_in_a_row: u8,
    /// DFSR (C1.6.1), if it has been read since the core halted.
    cause: Option<u32>,
    registers: BTreeMap<u32, u32>,
    /// Whether a register has been ready at the first look during this halt, in which the core's clock cannot change.
    is_prompt: bool,
    /// Writes that go out with the next operations, at no cost in round trips.
    deferred: Vec<Op<'static>>,
    cache: memory::Cache,
    comparators: comparators::Comparators,
    /// The DBGMCU bits that we want set, and of those the ones that were not set before.
    debug_bits: Vec<attach::Borrowed>,
    sleep: sleep::Sleep,
    /// The rate at which the probe listens to SWO.
    swo_baud: Option<u32>,
}

/// Why the core halted.
#[derive(Clone, Copy, Debug)]
pub struct Cause {
    pub breakpoint: bool,
    pub watchpoint: bool,
    pub vector_catch: bool,
}

impl CoreState {
    fn new(route: Route, controlled: bool) -> Self {
        Self {
            route,
            was_reset_by_us: false,
            is_m7: false,
            attributes: None,
            is_prompt: false,
            sleep: Default::default(),
            swo_baud: None,
            controlled,
            dhcsr: 0,
            resets_in_a_row: 0,
            cause: None,
            registers: BTreeMap::new(),
            deferred: Vec::new(),
            cache: Default::default(),
            comparators: Default::default(),
            debug_bits: Vec::new(),
        }
    }

    /// As last seen.
    pub fn is_halted(&self) -> bool {
        self.dhcsr & dhcsr::S_HALT != 0
    }

    pub fn was_reset_by_us(&self) -> bool {
        self.was_reset_by_us
    }
}

impl Core<'_> {
    pub fn is_halted(&self) -> bool {
        self.state.is_halted()
    }

    pub fn was_reset_by_us(&self) -> bool {
        self.state.was_reset_by_us
    }

    /// Records who made the reset that has just happened.
    pub fn note_reset(&mut self, by_us: bool) {
        self.state.was_reset_by_us = by_us;
    }

    /// Whether several operations cost no more than one.
    pub fn is_batched(&self) -> bool {
        self.port.is_batched()
    }

    pub fn is_link_broken(&self) -> bool {
        self.port.broken().is_some()
    }

    /// Has the probe listen to SWO, unless it does already. The inner error is the probe's refusal.
    pub fn start_swo(&mut self, baud: u32) -> Result<Result<(), ArmError>> {
        if self.state.swo_baud == Some(baud) {
            return Ok(Ok(()));
        }
        let config = SwoConfig::new(baud).set_baud(baud).set_mode_uart();
        let started = self.port.with_interface(|interface| Ok(interface.enable_swo(&config)))?;
        self.state.swo_baud = started.is_ok().then_some(baud);
        Ok(started)
    }

    /// What the probe has received. That is nothing if it has been opened again since it was told to listen.
    pub fn read_swo(&mut self) -> Result<Vec<u8>> {
        if self.state.swo_baud.is_none() {
            return Ok(Vec::new());
        }
        self.port.with_interface(|interface| {
            // An ST-Link returns at once when it has nothing, and loses its data if the transfer times out. The other
            // probes block for the whole timeout.
            let is_st_link = interface.try_dap_probe().is_none();
            interface.read_swo_timeout(Duration::from_millis(if is_st_link { 200 } else { 1 }))
        })
    }

    pub fn is_sleeping(&self) -> bool {
        self.state.dhcsr & dhcsr::S_SLEEP != 0
    }

    pub fn is_locked_up(&self) -> bool {
        self.state.dhcsr & dhcsr::S_LOCKUP != 0
    }

    /// Whether the chip has been reset since this was last asked.
    pub fn take_reset(&mut self) -> bool {
        let was_reset = self.state.dhcsr & dhcsr::S_RESET_ST != 0;
        self.state.dhcsr &= !dhcsr::S_RESET_ST;
        was_reset
    }

    /// Whether an instruction was executed between the last two reads of DHCSR.
    pub fn has_run(&self) -> bool {
        self.state.dhcsr & dhcsr::S_RETIRE_ST != 0
    }

    /// Whether the last two reads of DHCSR both showed a reset, as happens while NRST is held.
    pub fn is_still_resetting(&self) -> bool {
        self.state.resets_in_a_row > 1
    }

    /// Reads the core's state.
    pub fn observe(&mut self) -> Result<()> {
        // The chip may refuse one access, and this read is safe to repeat.
        let words = self.control(&[Op::Read(DHCSR)]).or_else(|error| match self.port.broken() {
            None => self.control(&[Op::Read(DHCSR)]).inspect_err(|error| self.port.give_up(error)),
            Some(_) => Err(error),
        })?;
        self.saw(words[0]);
        Ok(())
    }

    /// Like [`Core::observe`], but lets the probe wait a moment for a halt where it can.
    pub fn observe_until_halted(&mut self) -> Result<()> {
        if let Some(dhcsr) = self.port.read_awaiting(DHCSR, dhcsr::S_HALT).map_err(debug_register_refused)? {
            self.saw(dhcsr);
        }
        Ok(())
    }

    pub fn halt(&mut self) -> Result<()> {
        self.forget();
        self.halt_after(&[Op::Write(DHCSR, HALT), AWAIT_HALT])
    }

    /// Runs one instruction, with interrupts held off.
    pub fn step(&mut self) -> Result<()> {
        let has_old_cause = self.state.cause.is_none_or(|cause| cause & !dfsr::HALTED != 0);
        let clear = has_old_cause.then_some(Op::Write(DFSR, dfsr::ALL));
        let origin = self.known_position().filter(|_| self.state.is_prompt && !self.is_watching());
        self.forget();
        // C_MASKINTS may be changed only by a write that keeps the core halted (C1.6.2).
        let [mask, unmask] = [HALT | dhcsr::MASKINTS, HALT].map(|value| Op::Write(DHCSR, value));
        let step = [mask, Op::Write(DHCSR, RUN | dhcsr::MASKINTS | dhcsr::STEP), AWAIT_HALT];
        let ops = [clear.as_slice(), &step].concat();
        let stepped = if let Some(origin) = origin {
            self.step_from(origin, &ops, unmask)
        } else {
            self.halt_after(&[ops, vec![unmask]].concat())
        };
        match stepped {
            // A WFI with nothing pending, or a lockup, never ends its step.
            Err(error) if error.code == ErrorCode::Timeout => self.halt_after(&[mask, AWAIT_HALT, unmask]),
            other => other,
        }
    }

    /// Steps without reading DFSR, if the new position shows that no breakpoint or fault can have ended the step.
    fn step_from(&mut self, (pc, exception): (u32, u32), ops: &[Op], last: Op<'static>) -> Result<()> {
        self.control(ops)?;
        self.state.deferred.push(last);
        self.state.is_prompt = self.port.was_prompt();
        self.state.dhcsr = self.state.dhcsr & dhcsr::S_RESET_ST | dhcsr::S_HALT;
        let (new_pc, xpsr) = (self.register(CoreRegister::PC)?, self.register(CoreRegister::Xpsr)?);
        let is_locked_up = new_pc >= scs::PRIVATE_PERIPHERAL_BUS.start;
        if new_pc != pc && !is_locked_up && xpsr & scs::EXCEPTION_NUMBER == exception {
            self.state.cause = Some(dfsr::HALTED);
        }
        Ok(())
    }

    /// The PC and the exception number, if both have been read in this halt.
    fn known_position(&self) -> Option<(u32, u32)> {
        Some((*self.state.registers.get(&15)?, self.state.registers.get(&16)? & scs::EXCEPTION_NUMBER))
    }

    pub fn resume(&mut self) -> Result<()> {
        self.resume_with(&[Op::Write(DFSR, dfsr::ALL)])
    }

    /// Resumes with interrupts held off, until [`Core::halt_and_unmask`].
    pub fn resume_masked(&mut self) -> Result<()> {
        self.forget();
        self.state.dhcsr &= dhcsr::S_RESET_ST;
        let masked = [HALT, RUN].map(|state| Op::Write(DHCSR, state | dhcsr::MASKINTS));
        self.control(&[&[Op::Write(DFSR, dfsr::ALL)], masked.as_slice()].concat()).map(drop)
    }

    pub fn halt_and_unmask(&mut self) -> Result<()> {
        self.forget();
        self.halt_after(&[Op::Write(DHCSR, HALT | dhcsr::MASKINTS), AWAIT_HALT])?;
        self.state.deferred.push(Op::Write(DHCSR, HALT));
        Ok(())
    }

    /// Resumes after `first`, which costs a batching probe no round trip of its own.
    fn resume_with(&mut self, first: &[Op]) -> Result<()> {
        self.forget();
        self.state.dhcsr &= dhcsr::S_RESET_ST;
        self.control(&[first, &[Op::Write(DHCSR, RUN)]].concat()).map(drop)
    }

    pub fn cause(&mut self) -> Result<Cause> {
        if self.state.cause.is_none() {
            self.halt_details(&[])?;
        }
        let has = |bit: u32| self.state.cause.is_some_and(|dfsr| dfsr & bit != 0);
        Ok(Cause { breakpoint: has(dfsr::BKPT), watchpoint: has(dfsr::DWTTRAP), vector_catch: has(dfsr::VCATCH) })
    }

    /// The exception that the core is handling, read without halting it.
    pub fn active_exception(&mut self) -> Result<u32> {
        Ok(self.control(&[Op::Read(scs::ICSR)])?[0] & scs::EXCEPTION_NUMBER)
    }

    /// Sends the deferred writes.
    pub fn flush(&mut self) -> Result<()> {
        if self.state.deferred.is_empty() { Ok(()) } else { self.control(&[]).map(drop) }
    }

    fn halt_after(&mut self, ops: &[Op]) -> Result<()> {
        self.halt_details(ops)?;
        self.state.dhcsr = self.state.dhcsr & dhcsr::S_RESET_ST | dhcsr::S_HALT;
        Ok(())
    }

    /// Runs `ops`, which leave the core halted, then reads DFSR and the registers that fit in the same packet.
    fn halt_details(&mut self, ops: &[Op]) -> Result<()> {
        let selectors = registers::free_with_a_halt(self.port);
        let words = self.control(&[ops, &registers::reads(selectors), &[Op::Read(DFSR)]].concat())?;
        self.state.cause = words.last().copied();
        self.state.is_prompt = self.port.was_prompt();
        self.state.registers.extend(selectors.iter().copied().zip(words));
        Ok(())
    }

    fn saw(&mut self, dhcsr: u32) {
        if dhcsr & dhcsr::S_HALT == 0 || dhcsr & dhcsr::S_RESET_ST != 0 {
            self.forget();
        }
        self.state.sleep.was_seen |= dhcsr & dhcsr::S_SLEEP != 0;
        self.state.resets_in_a_row =
            if dhcsr & dhcsr::S_RESET_ST == 0 { 0 } else { self.state.resets_in_a_row.saturating_add(1) };
        self.state.dhcsr = self.state.dhcsr & dhcsr::S_RESET_ST | dhcsr;
    }

    /// Drops what was known of a halted core.
    fn forget(&mut self) {
        (self.state.cause, self.state.is_prompt) = (None, false);
        self.state.registers.clear();
        self.state.cache.clear();
    }

    fn run(&mut self, ops: &[Op]) -> Result<Vec<u32>> {
        if self.state.deferred.is_empty() {
            return self.port.run(ops);
        }
        let deferred = std::mem::take(&mut self.state.deferred);
        let result = self.port.run(&[deferred.as_slice(), ops].concat());
        if result.is_err() {
            self.state.deferred = deferred;
        }
        result
    }

    /// Runs operations on debug registers. Every core has them, so a refusal is blamed on the link.
    fn control(&mut self, ops: &[Op]) -> Result<Vec<u32>> {
        self.run(ops).map_err(debug_register_refused)
    }

    pub fn set_cacheable(&mut self, ranges: Vec<AddressRange>) {
        self.state.cache = memory::Cache::new(ranges);
    }
}

fn debug_register_refused(error: Error) -> Error {
    match error.code {
        ErrorCode::MemoryUnreadable => {
            Error::new(ErrorCode::TargetUnreachable, "the chip refused an access to a debug register")
                .hint("Call again. If it keeps happening, lower frequency_khz or shorten the wires.")
        }
        _ => error,
    }
}
