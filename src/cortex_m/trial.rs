//! Tries each part of a core's debug hardware with a few instructions in RAM, and puts back what that changes.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;

use super::{Access, Core, Guard, Purpose};
use crate::chip::cortex_m::CoreRegister::{self, Msp, Primask, R, Xpsr};
use crate::chip::cortex_m::scs::{EXCEPTION_NUMBER, MPU_CTRL, PRIVATE_PERIPHERAL_BUS, SCR};
use crate::chip::{Chip, RegionKind, unless_unreadable};
use crate::probe::Attributes;
use base::{Address, AddressRange, Error, ErrorCode, Result};

const PC: CoreRegister = CoreRegister::PC;
const THUMB: u32 = 1 << 24;
const MAIN_RAM: u32 = 0x2000_0000;
const BORROWED_BYTES: u32 = 128;
/// Where in the borrowed RAM the program stores its result.
const RESULT_OFFSET: u32 = 64;
const RESULT: u32 = 0x5AA5_0F01;
const PATIENCE: Duration = Duration::from_secs(2);

/// WFE, since a pending interrupt would end a WFI even with PRIMASK set.
#[rustfmt::skip]
const PROGRAM: [u16; 6] = [
    0x3001, //        adds r0, #1
    0x6008, //        str  r0, [r1]
    0xBF00, //        nop
    0xBF00, //        nop
    0xBF20, // sleep: wfe
    0xE7FD, //        b    sleep
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Check {
    pub name: &'static str,
    pub grade: Grade,
    pub detail: String,
}

impl Check {
    pub fn new(name: &'static str, passed: bool, detail: impl Into<String>) -> Self {
        Self { name, grade: if passed { Grade::Passed } else { Grade::Failed }, detail: detail.into() }
    }

    pub fn skipped(name: &'static str, why: &str) -> Self {
        Self { name, grade: Grade::Skipped, detail: why.into() }
    }
}

pub struct Trial<'a, 'core> {
    pub core: &'a mut Core<'core>,
    pub chip: &'a Chip,
    pub guard: Guard,
    pub checks: &'a mut Vec<Check>,
}

impl Trial<'_, '_> {
    /// Leaves the core halted.
    pub fn run(&mut self) -> Result<()> {
        self.core.halt()?;
        self.core.observe()?;
        let pc = self.core.register(PC)?;
        self.checks.push(Check::new("halt", self.core.is_halted(), format!("at {}", Address(pc))));
        let place = self.spare_ram()?;
        self.time_reading(place)?;
        self.try_breakpoint(pc)?;
        self.keeping_memory(place, BORROWED_BYTES, |trial| {
            if !trial.try_memory(place)? {
                return Ok(());
            } else if trial.core.state.attributes == Some(Attributes::Secure) {
                let why = "with TrustZone on, no RAM is known to be safe to run";
                trial.checks.extend(["step", "watchpoint", "sleep"].map(|name| Check::skipped(name, why)));
                return Ok(());
            }
            // The MPU may forbid running RAM, and SLEEPDEEP would turn the sleep into Stop or Standby.
            trial.with_cleared(MPU_CTRL, |trial| {
                trial.with_cleared(SCR, |trial| {
                    trial.keeping_registers(&[R(0), R(1), PC, Xpsr, Primask], |trial| trial.try_program(place))
                })
            })
        })
    }

    /// Below the main stack, where no DMA writes, if that is RAM that can hold code.
    fn spare_ram(&mut self) -> Result<u32> {
        let below_stack = self.core.register(Msp)?.wrapping_sub(2 * BORROWED_BYTES) & !31;
        let ram = self.chip.ranges_of(&[RegionKind::Ram]);
        let holds = |place: &u32| ram.iter().any(|ram| ram.covers(AddressRange::new(*place, BORROWED_BYTES)));
        let places = [below_stack].into_iter().chain(ram.iter().map(|ram| ram.start()));
        let place = places.filter(|place| (MAIN_RAM..2 * MAIN_RAM).contains(place)).find(holds);
        place.ok_or_else(|| Error::new(ErrorCode::Unsupported, "the chip has no RAM that is known to hold code"))
    }

    fn time_reading(&mut self, place: u32) -> Result<()> {
        const ROUNDS: u32 = 16;
        let Some(ram) = self.chip.region_at(place).map(|region| region.range) else { return Ok(()) };
        let started = Instant::now();
        (0..ROUNDS).try_for_each(|_| self.core.observe())?;
        let round_trip = started.elapsed() / ROUNDS;
        let (mut bytes, started) = (vec![0; ram.length.min(16 * 1024) as usize], Instant::now());
        self.core.read(ram.start(), &mut bytes)?;
        let rate = bytes.len() as f64 / 1024.0 / started.elapsed().as_secs_f64();
        let detail = format!("{} µs for a round trip; RAM is read at {rate:.0} KiB/s", round_trip.as_micros());
        self.checks.push(Check::new("speed", true, detail));
        Ok(())
    }

    /// At the firmware's next instruction, so that nothing is harmed if the comparator misses it.
    fn try_breakpoint(&mut self, pc: u32) -> Result<()> {
        let is_lost = self.chip.region_at(pc).is_none() && pc >= PRIVATE_PERIPHERAL_BUS.start;
        let flash = self.chip.ranges_of(&[RegionKind::Flash]).first().map(|flash| flash.start());
        let address = flash.filter(|_| is_lost).unwrap_or(pc);
        if !self.core.comparator_reaches(address) {
            self.checks.push(Check::skipped("breakpoint", "the firmware runs from RAM, which no comparator reaches"));
            return Ok(());
        }
        self.keeping_registers(if is_lost { &[Primask, PC] } else { &[Primask] }, |trial| {
            trial.set(&[(Primask, 1), (PC, address)])?;
            trial.core.break_at(&[address]);
            trial.run_until(|core| core.is_halted())?;
            trial.core.break_at(&[]);
            trial.core.halt()?;
            let is_hit = trial.core.cause()?.breakpoint && trial.core.register(PC)? == address;
            let detail = format!("at {}; there are {} comparators", Address(address), trial.core.code_comparators());
            trial.checks.push(Check::new("breakpoint", is_hit, detail));
            Ok(())
        })
    }

    fn try_memory(&mut self, place: u32) -> Result<bool> {
        let mut expected: Vec<u8> = (0..BORROWED_BYTES).map(|index| (index * 0x9D) as u8).collect();
        self.write(place, &expected)?;
        // A byte, a halfword, a word, a halfword and a byte.
        expected[1..11].iter_mut().for_each(|byte| *byte = !*byte);
        self.write(place + 1, &expected[1..11])?;
        let is_right = self.read(place, BORROWED_BYTES)? == expected && self.read(place + 1, 10)? == expected[1..11];
        let detail = format!("bytes, halfwords and words at {}", Address(place));
        self.checks.push(Check::new("memory", is_right, detail));
        Ok(is_right)
    }

    fn try_program(&mut self, place: u32) -> Result<()> {
        let result = place + RESULT_OFFSET;
        self.write(place, PROGRAM.map(u16::to_le_bytes).as_flattened())?;
        self.core.publish_code(place);
        let exception = self.core.register(Xpsr)? & EXCEPTION_NUMBER;
        self.set(&[(R(0), RESULT - 1), (R(1), result), (PC, place), (Xpsr, THUMB | exception), (Primask, 1)])?;

        self.core.step()?;
        let has_stepped = (self.core.register(PC)?, self.core.register(R(0))?) == (place + 2, RESULT);
        self.checks.push(Check::new("step", has_stepped, "one instruction in RAM"));
        if !has_stepped {
            return Ok(());
        }

        self.core.watch(&[(AddressRange::new(result, 4), Access::Write)]);
        self.run_until(|core| core.is_halted())?;
        self.core.halt()?;
        let is_hit = self.core.cause()?.watchpoint && !self.core.matched_watches()?.is_empty();
        self.core.watch(&[]);
        let detail = format!("on a write; there are {} comparators", self.core.data_comparators());
        self.checks.push(Check::new("watchpoint", is_hit, detail));

        let sleeps = self.run_until(|core| core.is_sleeping())?;
        // Through the port, since the core's own reads would wake the bus.
        let (passed, detail) = match self.core.port.read_word(result)? {
            _ if !sleeps => (false, "the core does not report that it sleeps".into()),
            RESULT => (true, "memory can be read while the core sleeps".into()),
            0 => (true, "memory reads as zeros while the core sleeps, so a session will switch a DMA clock on".into()),
            other => (false, format!("{RESULT:#x} reads as {other:#x} while the core sleeps")),
        };
        self.checks.push(Check::new("sleep", passed, detail));
        Ok(())
    }

    fn run_until(&mut self, is_there: fn(&Core) -> bool) -> Result<bool> {
        self.core.resume()?;
        let started = Instant::now();
        loop {
            let overdue = started.elapsed() > PATIENCE;
            self.core.observe_until_halted()?;
            self.core.observe()?;
            if is_there(self.core) || overdue {
                return Ok(is_there(self.core));
            }
        }
    }

    fn keeping_registers(&mut self, kept: &[CoreRegister], work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let saved = kept.iter().map(|name| Ok((*name, self.core.register(*name)?))).collect::<Result<Vec<_>>>()?;
        let worked = work(self);
        worked.and(self.core.halt().and_then(|()| self.set(&saved)))
    }

    fn keeping_memory(&mut self, address: u32, length: u32, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let saved = self.read(address, length)?;
        let worked = work(self);
        let restored = self.write(address, &saved);
        self.core.publish_code(address);
        worked.and(restored)
    }

    fn with_cleared(&mut self, register: u32, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if unless_unreadable(self.core.read_word(register))?.unwrap_or(0) == 0 {
            return work(self);
        }
        self.keeping_memory(register, 4, |trial| trial.write(register, &[0; 4]).and_then(|()| work(trial)))
    }

    fn set(&mut self, values: &[(CoreRegister, u32)]) -> Result<()> {
        values.iter().try_for_each(|(register, value)| {
            self.core.set_register(self.guard.permit_registers(Purpose::Request)?, *register, *value)
        })
    }

    fn read(&mut self, address: u32, length: u32) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.core.read(address, &mut bytes).map(|()| bytes)
    }

    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        self.core.write(self.guard.permit(address, bytes.len(), Purpose::Request)?, bytes)
    }
}
