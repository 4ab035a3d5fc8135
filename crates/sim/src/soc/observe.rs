//! Feeds the log of observations from the accesses on the bus.

use super::Soc;
use crate::cpu::{Master, Port};
use crate::device::{Family, RAM_BASE};
use crate::observations::{DebugPortOff, Gap, Moment, TooFewWaitStates};
use crate::pins::{Mode, Pin};

const SWD_PINS: [Pin; 2] = [Pin::new(0, 13), Pin::new(0, 14)];

impl Soc {
    /// What has disconnected the debug port from its pins, if anything has.
    pub fn swd_pins_off(&self) -> Option<DebugPortOff> {
        match self.wires.device.family {
            Family::F1 => self.wires.swd_is_disabled.then_some(DebugPortOff::SwjDisabled),
            _ => {
                SWD_PINS.into_iter().find(|&pin| self.pins.mode(pin) != Mode::Alternate(0)).map(DebugPortOff::PinTaken)
            }
        }
    }

    pub(super) fn moment(&self, port: &Port) -> Moment {
        Moment { at: self.pins.now(), pc: port.instruction_address() }
    }

    /// Logs a read that gave `value`, or with `None` a write.
    pub(super) fn note_unmodelled(&mut self, gap: Gap, address: u32, value: Option<u32>, port: &Port) {
        if self.master != Master::Debugger || value.is_none() {
            let pc = (self.master == Master::Core).then(|| port.instruction_address());
            self.wires.recorder.note_unmodelled(gap, address, value, pc, self.pins.now());
        }
    }

    pub(super) fn check_wait_states(&mut self, port: &Port) {
        let wires = &self.wires;
        let timing @ (hclk_hz, latency, range) = (wires.clocks.ahb_hz, wires.flash_latency, wires.voltage_range);
        if timing == std::mem::replace(&mut self.flash_timing, timing) {
            return;
        }
        let (needed, since) = (wires.device.wait_states_needed(hclk_hz, range), self.moment(port));
        // A program that runs from RAM needs no wait states.
        let found =
            (latency < needed && self.master == Master::Core && since.pc < RAM_BASE).then_some(TooFewWaitStates {
                hclk_hz,
                latency,
                needed,
                range,
                crystal_hz: wires.clocks.crystal_hz,
                since,
            });
        self.wires.recorder.note_wait_states(found, since.at);
    }
}
