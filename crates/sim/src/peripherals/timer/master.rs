//! The triggers that a timer sends to other peripherals.

use super::channels::event_of;
use super::{COUNTING, CR2, Timer, UPDATE};
use crate::peripherals::{Context, field, is_set};
use crate::pins::Signal;

/// The last is the first channel's reference, which stands in for TRGO on the timers that have none.
pub const OUTPUTS: [&str; 7] = ["TRGO", "TRGO2", "CC1", "CC2", "CC3", "CC4", "OC"];
/// Among the events, a reset of the counter.
pub const RESTART: u32 = 31;

/// What an output shows.
enum Source {
    /// A pulse at any of these events.
    Events(u32),
    Enable,
    Reference(usize),
    /// A pulse at a rising edge of the first channel's reference, or at this edge of the second one's.
    Edges(usize, usize, bool),
}

impl Timer {
    fn source(&self, output: usize) -> Source {
        let mode = match output {
            0 => field(self.registers.get(CR2), 4, 3),
            1 => field(self.registers.get(CR2), 20, 4),
            6 => 4,
            _ => return Source::Events(1 << event_of(output - 2)),
        };
        match mode {
            0 => Source::Events(1 << RESTART),
            1 => Source::Enable,
            2 => Source::Events(1 << UPDATE),
            3 => Source::Events(1 << event_of(0)),
            4..10 => Source::Reference(mode as usize - 4),
            10 => Source::Edges(3, 3, false),
            11 => Source::Edges(5, 5, false),
            _ => Source::Edges(if mode < 14 { 3 } else { 4 }, 5, !is_set(mode, 0)),
        }
    }

    fn awaited_outputs(&self) -> impl Iterator<Item = usize> + use<> {
        let awaited = self.awaited;
        (0..OUTPUTS.len()).take_while(move |&n| awaited >> n != 0).filter(move |&n| is_set(awaited, n as u32))
    }

    pub(super) fn find_listeners(&mut self, cx: &Context) {
        let is_awaited = |&line| u32::from(cx.wires.triggers.is_awaited(Signal::new(cx.name, line)));
        self.awaited = OUTPUTS.iter().rev().fold(0, |mask, line| mask << 1 | is_awaited(line));
    }

    /// The events at which an output that somebody waits for may change.
    pub(super) fn events_for_triggers(&self) -> u32 {
        let events = |output| match self.source(output) {
            Source::Events(events) => events,
            Source::Enable => u32::from(self.control(super::ONE_PULSE)) << UPDATE,
            Source::Reference(channel) => 1 << event_of(channel) | 1 << UPDATE,
            Source::Edges(first, second, _) => 1 << event_of(first) | 1 << event_of(second) | 1 << UPDATE,
        };
        self.awaited_outputs().fold(0, |all, output| all | events(output))
    }

    pub(super) fn send_triggers(&mut self, cx: &mut Context) {
        let events = std::mem::take(&mut self.events);
        for output in self.awaited_outputs() {
            let (triggers, signal) = (&mut cx.wires.triggers, Signal::new(cx.name, OUTPUTS[output]));
            let pulses = match self.source(output) {
                Source::Events(chosen) => events & chosen != 0,
                Source::Enable => {
                    triggers.drive(signal, self.control(COUNTING) && self.gate_is_open());
                    false
                }
                Source::Reference(channel) => {
                    triggers.drive(signal, self.combined_reference(channel));
                    false
                }
                Source::Edges(first, second, rises) => {
                    let [one, other] = [first, second].map(|channel| self.reference(channel));
                    let [was_one, was_other] = std::mem::replace(&mut self.references_sent, [one, other]);
                    one && !was_one || other != was_other && other == rises
                }
            };
            if pulses {
                triggers.pulse(signal);
            }
        }
    }
}
