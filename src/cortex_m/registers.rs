//! The core's own registers, reached through DCRSR and DCRDR (C1.6.3, C1.6.4) and cached for each halt.

use probe_rs::CoreType;

use super::{Core, Permit, RegisterPermit};
use crate::chip::cortex_m::scs::{self, DCRDR, DCRSR, DCRSR_WRITE, DHCSR, DSCSR, MVFR0, dhcsr};
use crate::chip::cortex_m::{Banked, CoreRegister, Security};
use crate::probe::{Op, Port};
use base::{Error, ErrorCode, Result};

/// The DCRSR selectors of r0 to r15, xPSR, MSP, PSP and the packed special registers.
const INTEGER: &[u32] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, SPECIAL];
const SPECIAL: u32 = 20;
const FPSCR: u32 = 0x21;
const S0: u32 = 0x40;

/// Waits for S_REGRDY. On a core with a slow clock, DCRDR would otherwise still hold the previous register.
const AWAIT_READY: Op = Op::Await { address: DHCSR, bits: dhcsr::S_REGRDY };

/// The registers to read in the same packet as a halt: all the integer ones if packets are large, else PC and xPSR.
/// A probe that cannot batch reads each register only when it is needed, but a banked one has the PC cheapest now.
pub fn free_with_a_halt(port: &Port) -> &'static [u32] {
    match port.packet_size() {
        Some(512..) => INTEGER,
        Some(_) => &[15, 16],
        None if port.is_banked() => &[15],
        None => &[],
    }
}

pub fn reads(selectors: &[u32]) -> Vec<Op<'static>> {
    selectors.iter().flat_map(|selector| [Op::Write(DCRSR, *selector), AWAIT_READY, Op::Read(DCRDR)]).collect()
}

fn writes(selector: u32, value: u32) -> [Op<'static>; 3] {
    [Op::Write(DCRDR, value), Op::Write(DCRSR, selector | DCRSR_WRITE), AWAIT_READY]
}

/// Where a register is: some share a selector, a byte each.
struct Slot {
    selector: u32,
    byte: Option<u32>,
}

impl Core<'_> {
    pub fn register(&mut self, register: CoreRegister) -> Result<u32> {
        let Slot { selector, byte } = self.place(register)?;
        let word = self.selected(selector)?;
        Ok(byte.map_or(word, |byte| word >> (8 * byte) & 0xFF))
    }

    pub fn set_register(&mut self, _: RegisterPermit, register: CoreRegister, value: u32) -> Result<()> {
        let Slot { selector, byte } = self.place(register)?;
        let word = match byte {
            Some(byte) => self.selected(selector)? & !(0xFF << (8 * byte)) | (value & 0xFF) << (8 * byte),
            None if register == CoreRegister::PC => value & !1,
            None => value,
        };
        // Registers alias each other, as SP does MSP.
        self.state.registers.clear();
        self.control(&writes(selector, word)).map(drop)
    }

    /// Sets several registers, by DCRSR selector, as one batch.
    pub fn set_registers(&mut self, _: RegisterPermit, values: &[(u32, u32)]) -> Result<()> {
        self.state.registers.clear();
        // On an ST-Link, the first shows whether the others need their waits.
        let (first, rest) = values.split_at(values.len().min(if self.port.is_banked() { 1 } else { usize::MAX }));
        for part in [first, rest].into_iter().filter(|part| !part.is_empty()) {
            let ops = self.unless_prompt(part.iter().flat_map(|(selector, value)| writes(*selector, *value)));
            if self.state.is_prompt {
                self.state.deferred.extend(ops);
            } else {
                self.run(&ops)?;
                self.state.is_prompt = self.port.was_prompt();
            }
        }
        Ok(())
    }

    /// Writes `arguments` to memory and runs from `pc`, as one batch.
    pub fn call(&mut self, _: RegisterPermit, pc: u32, permit: Permit, arguments: &[u32]) -> Result<()> {
        let address = permit.spend(4 * arguments.len())?;
        let jump = self.unless_prompt(writes(15, pc));
        self.resume_with(&[&[Op::WriteBlock(address, arguments)], jump.as_slice()].concat())
    }

    /// Leaves out the waits for S_REGRDY, once the core has proved faster than one command.
    fn unless_prompt(&self, ops: impl IntoIterator<Item = Op<'static>>) -> Vec<Op<'static>> {
        ops.into_iter().filter(|op| !(self.state.is_prompt && matches!(op, Op::Await { .. }))).collect()
    }

    fn selected(&mut self, selector: u32) -> Result<u32> {
        if !self.state.registers.contains_key(&selector) {
            let selectors: Vec<u32> = match selector {
                _ if !self.port.is_batched() => vec![selector],
                ..=SPECIAL => {
                    INTEGER.iter().copied().filter(|known| !self.state.registers.contains_key(known)).collect()
                }
                FPSCR | S0.. => (S0..S0 + 32).chain([FPSCR]).collect(),
                _ => vec![selector],
            };
            let words = self.control(&self.unless_prompt(reads(&selectors)))?;
            self.state.is_prompt |= self.port.was_prompt();
            self.state.registers.extend(selectors.into_iter().zip(words));
        }
        Ok(self.state.registers[&selector])
    }

    fn place(&mut self, register: CoreRegister) -> Result<Slot> {
        if !self.is_halted() {
            return Err(Error::new(
                ErrorCode::TargetRunning,
                format!("{register} cannot be reached while the core runs"),
            ));
        }
        let is_v6 = self.state.route.kind == CoreType::Armv6m;
        let (selector, byte) = match register {
            CoreRegister::R(number @ ..16) => (number.into(), None),
            CoreRegister::Xpsr => (16, None),
            CoreRegister::Msp => (17, None),
            CoreRegister::Psp => (18, None),
            CoreRegister::Primask => (SPECIAL, Some(0)),
            CoreRegister::Basepri if !is_v6 => (SPECIAL, Some(1)),
            CoreRegister::Faultmask if !is_v6 => (SPECIAL, Some(2)),
            CoreRegister::Control => (SPECIAL, Some(3)),
            CoreRegister::Msplim | CoreRegister::Psplim if self.state.route.kind == CoreType::Armv8m => {
                let state = Security::from_bit(self.control(&[Op::Read(DSCSR)])?[0] & scs::DSCSR_IS_SECURE != 0);
                let limit = if register == CoreRegister::Psplim { Banked::Psplim } else { Banked::Msplim };
                limit.place(state)
            }
            CoreRegister::Of(state, banked) if self.has_secure_debug()? => banked.place(state),
            CoreRegister::Fpscr if self.has_fpu()? => (FPSCR, None),
            CoreRegister::S(number @ ..32) if self.has_fpu()? => (S0 + u32::from(number), None),
            _ => return Err(Error::new(ErrorCode::RegisterUnavailable, format!("this core has no {register}"))),
        };
        Ok(Slot { selector, byte })
    }

    pub(super) fn has_secure_debug(&mut self) -> Result<bool> {
        Ok(self.state.route.kind == CoreType::Armv8m
            && self.control(&[Op::Read(scs::DAUTHSTATUS)])?[0] & scs::SECURE_DEBUG == scs::SECURE_DEBUG)
    }

    fn has_fpu(&mut self) -> Result<bool> {
        if self.state.registers.range(S0..).next().is_some() {
            return Ok(true);
        }
        Ok(matches!(self.state.route.kind, CoreType::Armv7em | CoreType::Armv8m)
            && self.control(&[Op::Read(MVFR0)])?[0] != 0)
    }
}
