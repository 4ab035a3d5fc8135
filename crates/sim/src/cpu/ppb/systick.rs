//! The SysTick timer (ARMv7-M, section B3.3). It catches up when it is accessed or due, not on every cycle.

use super::Write;
use crate::cpu::exception::Exception;
use crate::cpu::registers::flag;
use crate::cpu::{Cpu, Master};

pub const CSR: u32 = 0x010;
const RVR: u32 = 0x014;
const CVR: u32 = 0x018;
pub const CALIB: u32 = 0x01C;

const ENABLE: u32 = 1 << 0;
const TICKINT: u32 = 1 << 1;
const CLKSOURCE: u32 = 1 << 2;
const COUNTFLAG: u32 = 16;

/// An STM32 feeds the external reference with an eighth of the core's clock.
const REFERENCE_DIVIDER: u64 = 8;

#[derive(Clone, Default, PartialEq)]
pub struct SysTick {
    control: u32,
    reload: u64,
    current: u64,
    counted_to_zero: bool,
    /// The time at which `current` was true.
    updated: u64,
}

impl SysTick {
    /// Catches up with the time, and returns whether an interrupt fell due.
    fn advance(&mut self, now: u64) -> bool {
        let then = std::mem::replace(&mut self.updated, now);
        if self.control & ENABLE == 0 {
            return false;
        }
        let ticks = now / self.divider() - then / self.divider();
        let reached_zero = self.ticks_to_zero().is_some_and(|needed| ticks >= needed);
        self.current = match ticks.checked_sub(self.current + 1) {
            None => self.current - ticks,
            Some(since_reload) => self.reload - since_reload % (self.reload + 1),
        };
        self.counted_to_zero |= reached_zero;
        reached_zero && self.control & TICKINT != 0
    }

    fn cycles_to_interrupt(&self, now: u64) -> Option<u64> {
        if self.control & (ENABLE | TICKINT) != ENABLE | TICKINT {
            return None;
        }
        Some(((self.updated / self.divider() + self.ticks_to_zero()?) * self.divider()).saturating_sub(now))
    }

    pub(super) fn read(&mut self, offset: u32, master: Master, calibration: u32) -> u32 {
        match offset {
            CSR => {
                let value = self.control | flag(self.counted_to_zero, COUNTFLAG);
                // A debugger's read does not clear COUNTFLAG.
                self.counted_to_zero &= master == Master::Debugger;
                value
            }
            RVR => self.reload as u32,
            CVR => self.current as u32,
            _ => calibration,
        }
    }

    pub(super) fn write(&mut self, Write { offset, value, .. }: Write) {
        match offset {
            CSR => self.control = value & (ENABLE | TICKINT | CLKSOURCE),
            RVR => self.reload = u64::from(value & 0x00FF_FFFF),
            CVR => (self.current, self.counted_to_zero) = (0, false),
            _ => {}
        }
    }

    fn divider(&self) -> u64 {
        if self.control & CLKSOURCE != 0 { 1 } else { REFERENCE_DIVIDER }
    }

    /// Until the next step from 1 to 0.
    fn ticks_to_zero(&self) -> Option<u64> {
        match (self.current, self.reload) {
            (0, 0) => None,
            (0, reload) => Some(reload + 1),
            (current, _) => Some(current),
        }
    }
}

impl Cpu {
    pub(in crate::cpu) fn update_systick(&mut self) {
        let now = self.systick_time();
        for secure in [false, true] {
            if self.systick[secure].advance(now) {
                self.port.nvic.pend(Exception::SYS_TICK.of_state(secure));
            }
        }
    }

    /// Until either security state's timer next makes its exception pending.
    pub(in crate::cpu) fn cycles_to_systick(&self) -> Option<u64> {
        let of_state = |secure: bool| {
            let cycles = self.systick[secure].cycles_to_interrupt(self.systick_time())?;
            (!self.port.nvic.is_pending(Exception::SYS_TICK.of_state(secure))).then_some(cycles)
        };
        of_state(false).into_iter().chain(of_state(true)).min()
    }
}
