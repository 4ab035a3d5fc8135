//! Turns waveforms into edges, for the pins that somebody listens to.

use super::{Mode, Pin, Pins};
use crate::signals::PeripheralId;
use crate::time::{Time, earliest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub at: Time,
    pub pin: Pin,
    pub high: bool,
}

/// Who is told of a pin's edges as they happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    Bench,
    Parts,
    Peripheral(PeripheralId),
}

#[derive(Clone, PartialEq)]
pub(super) struct Observed {
    pub(super) pin: Pin,
    high: bool,
    listeners: Vec<Listener>,
}

impl Pins {
    /// Chooses the pins whose edges the bench is told of.
    pub fn listen(&mut self, pins: &[Pin]) {
        self.watch(Listener::Bench, pins);
    }

    pub(crate) fn watch(&mut self, listener: Listener, pins: &[Pin]) {
        for &pin in pins {
            if !self.observed.iter().any(|observed| observed.pin == pin) {
                self.observed.push(Observed { pin, high: self.level(pin), listeners: Vec::new() });
            }
        }
        for observed in &mut self.observed {
            observed.listeners.retain(|&other| other != listener);
            observed.listeners.extend(pins.contains(&observed.pin).then_some(listener));
        }
        self.observed.retain(|observed| !observed.listeners.is_empty());
        self.sample();
    }

    pub(crate) fn has_notices(&self) -> bool {
        !self.notices.is_empty()
    }

    pub(crate) fn take_notice(&mut self) -> Option<(Listener, Edge)> {
        self.notices.pop_front()
    }

    /// When a listener may next have to be told something.
    pub(crate) fn deadline(&self) -> Option<Time> {
        self.next_change
    }

    pub(crate) fn advance(&mut self, to: Time) {
        while let Some(at) = self.next_change.filter(|&at| at <= to && at > self.now) {
            self.now = at;
            self.sample();
        }
        self.now = self.now.max(to);
    }

    /// Notes the edges that happen at this instant, and when to look again.
    pub(super) fn sample(&mut self) {
        let mut all = std::mem::take(&mut self.observed);
        self.next_change = None;
        for observed in &mut all {
            let edge = Edge { at: self.now, pin: observed.pin, high: self.level(observed.pin) };
            if edge.high != std::mem::replace(&mut observed.high, edge.high) {
                self.notices.extend(observed.listeners.iter().map(|&listener| (listener, edge)));
            }
            self.next_change = earliest(self.next_change, self.next_change_of(observed.pin));
        }
        self.observed = all;
        for index in 0..self.exports.len() {
            let pin = self.exports[index].0;
            let force = self.near_force(pin);
            if force != std::mem::replace(&mut self.exports[index].1, force) {
                self.exported.push_back((pin, force));
            }
            self.next_change = earliest(self.next_change, self.next_change_of(pin));
        }
    }

    /// Whether anybody follows the edges of this pin's net.
    pub(crate) fn is_observed(&self, pin: Pin) -> bool {
        self.net(pin).any(|pin| self.observed.iter().any(|observed| observed.pin == pin) || self.is_exported(pin))
    }

    pub(crate) fn next_change_of(&self, pin: Pin) -> Option<Time> {
        self.net(pin).filter_map(|pin| self.next_change_at_pad(pin)).min()
    }

    fn next_change_at_pad(&self, pin: Pin) -> Option<Time> {
        let pad = self.pads.get(pin.index())?;
        let outside = pad.outside.next_change(self.now);
        if !matches!(pad.config.mode, Mode::Alternate(_)) {
            return outside;
        }
        pad.lines.iter().map(|&line| self.lines[line].track.next_change(self.now)).fold(outside, earliest)
    }
}
