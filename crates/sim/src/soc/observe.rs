//! Feeds the log of observations from the accesses on the bus.

use super::{Soc, SocState};
use crate::checks::Checker;
use crate::cpu::Master;
use crate::device::{Description, RAM_BASE};
use crate::memory::Memory;
use crate::observations::{DebugPortOff, Gap, Moment, TooFewWaitStates};
use crate::pins::Mode;
use crate::signals::PeripheralId;

impl SocState {
    /// What has disconnected the debug port from its pins, if anything has.
    pub fn swd_pins_off(&self, chip: &Description) -> Option<DebugPortOff> {
        if self.wires.swd_is_disabled {
            return Some(DebugPortOff::SwjDisabled);
        }
        let mut pins = chip.device.family.swd_pins.iter().copied();
        pins.find(|&pin| self.pins.mode(pin) != Mode::Alternate(0)).map(DebugPortOff::PinTaken)
    }
}

impl Soc<'_> {
    /// Does nothing unless the access under way is by the core that the checks watch.
    pub(super) fn tell_checker(&mut self, tell: impl FnOnce(&mut Checker, &Memory)) {
        if let (Some(Master::Core), Some((checker, memory))) = (self.master, self.memory.checker_of_core()) {
            tell(checker, memory);
        }
    }

    pub(super) fn observe_store(&mut self, id: PeripheralId, address: u32, had_swd: bool) {
        if let Some(gap) = self.state.fitted[id.0].gap {
            self.note_unmodelled(gap, address, None);
        }
        if self.master == Some(Master::Core) {
            self.logs.recorder.note_firmware_write(self.chip.slot(id).name);
        }
        self.check_wait_states();
        if let Some(how) = self.state.swd_pins_off(self.chip).filter(|_| had_swd) {
            self.logs.recorder.note_swd_off(how, self.moment());
        }
    }

    /// Logs a read that gave `value`, or with `None` a write.
    pub(super) fn note_unmodelled(&mut self, gap: Gap, address: u32, value: Option<u32>) {
        if self.master != Some(Master::Debugger) || value.is_none() {
            let pc = (self.master == Some(Master::Core)).then_some(self.pc);
            self.logs.recorder.note_unmodelled(gap, address, value, pc, self.state.now());
        }
    }

    pub(super) fn check_wait_states(&mut self) {
        let wires = &self.state.wires;
        let timing @ (hclk_hz, latency, range) = (wires.clocks.flash_hz, wires.flash_latency, wires.voltage_range);
        let (crystal_hz, limits) = (wires.clocks.crystal_hz, wires.wait_state_limits);
        if timing == std::mem::replace(&mut self.state.flash_timing, timing) {
            return;
        }
        // Above the chip's top speed, this is the most that its manual lists.
        let needed = limits.iter().rev().skip(1).filter(|&&limit| hclk_hz > limit).count() as u32;
        let since = self.moment();
        // A program that runs from RAM needs no wait states.
        let is_wrong = latency < needed && self.master == Some(Master::Core) && since.pc < RAM_BASE;
        let found = is_wrong.then_some(TooFewWaitStates { hclk_hz, latency, needed, range, crystal_hz, since });
        self.logs.recorder.note_wait_states(found, since.at);
    }

    fn moment(&self) -> Moment {
        Moment { at: self.state.now(), pc: self.pc }
    }
}
