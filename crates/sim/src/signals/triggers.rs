//! The lines inside the chip by which one peripheral starts, stops or clocks another.

use std::collections::VecDeque;

use super::PeripheralId;
use crate::pins::Signal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Rise,
    Fall,
    /// High for one cycle of the sender's clock.
    Pulse,
}

impl Change {
    pub fn to(high: bool) -> Change {
        if high { Change::Rise } else { Change::Fall }
    }

    /// Whether it is one of `edges`, where bit 0 stands for rising and bit 1 for falling, as in an ADC's EXTEN.
    pub fn is_among(self, edges: u32) -> bool {
        let own = match self {
            Change::Rise => 1,
            Change::Fall => 2,
            Change::Pulse => 3,
        };
        edges & own != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trigger {
    pub signal: Signal,
    pub change: Change,
}

/// The inputs of a multiplexer, as words such as `TIM1.CC2`. A bare name stands for its `TRGO`, `-` for an input with no
/// model, and `18=LPTIM1.OUT` skips ahead to input 18.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choices(pub &'static str);

impl Choices {
    pub fn word(self, selector: u32) -> Option<&'static str> {
        let mut next = 0;
        self.0.split_whitespace().find_map(|word| {
            let numbered = word.split_once('=').and_then(|(number, word)| Some((number.parse().ok()?, word)));
            let (position, word) = numbered.unwrap_or((next, word));
            next = position + 1;
            (position == selector && word != "-").then_some(word)
        })
    }

    pub fn signal(self, selector: u32) -> Option<Signal> {
        let word = self.word(selector)?;
        let (unit, line) = word.split_once('.').unwrap_or((word, "TRGO"));
        Some(Signal::new(unit, line))
    }
}

/// The names of numbered lines, such as EXTI's.
pub const NUMBERED: [&str; 16] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15"];

#[derive(Clone, Default, PartialEq)]
pub struct Triggers {
    listeners: Vec<(PeripheralId, Signal)>,
    high: Vec<Signal>,
    undelivered: VecDeque<(PeripheralId, Trigger)>,
}

impl Triggers {
    /// Replaces what a peripheral listens to, and returns whether that is a change.
    pub fn listen(&mut self, id: PeripheralId, signals: &[Signal]) -> bool {
        if self.listeners.iter().filter(|it| it.0 == id).map(|it| &it.1).eq(signals) {
            return false;
        }
        self.listeners.retain(|it| it.0 != id);
        self.listeners.extend(signals.iter().map(|&signal| (id, signal)));
        true
    }

    pub fn is_awaited(&self, signal: Signal) -> bool {
        self.listeners.iter().any(|it| it.1 == signal)
    }

    pub fn is_high(&self, signal: Signal) -> bool {
        self.high.contains(&signal)
    }

    pub fn drive(&mut self, signal: Signal, high: bool) {
        if high != self.is_high(signal) {
            self.high.retain(|&other| other != signal);
            self.high.extend(high.then_some(signal));
            self.send(signal, Change::to(high));
        }
    }

    pub fn pulse(&mut self, signal: Signal) {
        self.send(signal, Change::Pulse);
    }

    fn send(&mut self, signal: Signal, change: Change) {
        let first = self.undelivered.len();
        for &(id, _) in self.listeners.iter().filter(|it| it.1 == signal) {
            // A peripheral may listen to one signal on several of its inputs.
            if !self.undelivered.range(first..).any(|it| it.0 == id) {
                self.undelivered.push_back((id, Trigger { signal, change }));
            }
        }
    }

    pub fn take(&mut self) -> Option<(PeripheralId, Trigger)> {
        self.undelivered.pop_front()
    }
}
