//! The voltages that DACs and amplifiers put out.

use crate::pins::{Pin, Signal};

#[derive(Clone, Default, PartialEq)]
pub struct AnalogOutputs(Vec<(Signal, Option<Pin>, f64)>);

impl AnalogOutputs {
    /// Sets an output and the pin that it drives, or switches it off. Returns whether that is a change.
    pub fn set(&mut self, signal: Signal, pin: Option<Pin>, volts: Option<f64>) -> bool {
        let old = self.0.iter().position(|it| it.0 == signal).map(|index| self.0.swap_remove(index));
        let new = volts.map(|volts| (signal, pin, volts));
        self.0.extend(new);
        old != new
    }

    pub fn output(&self, signal: Signal) -> Option<f64> {
        self.0.iter().find(|it| it.0 == signal).map(|it| it.2)
    }

    pub fn on_pin(&self, pin: Pin) -> Option<f64> {
        self.0.iter().find(|it| it.1 == Some(pin)).map(|it| it.2)
    }
}
