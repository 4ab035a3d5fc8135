//! Turns waveforms into edges, for the pins that a recorder or a listener cares about.

use super::{Mode, Pin, Pins};
use crate::sim::time::{Time, earliest};

const MOST_RECORDED_EDGES: usize = 1 << 20;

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
    Peripheral(&'static str),
}

pub(super) struct Observed {
    pub(super) pin: Pin,
    high: bool,
    is_recorded: bool,
    listeners: Vec<Listener>,
}

impl Pins {
    /// Chooses the pins whose edges are kept for [`Pins::take_edges`].
    pub fn record(&mut self, pins: &[Pin]) {
        self.observe(pins, |observed, is_chosen| observed.is_recorded = is_chosen);
    }

    /// The recorded edges up to now, oldest first.
    pub fn take_edges(&mut self) -> Vec<Edge> {
        let edges = std::mem::take(&mut self.edges);
        self.sample();
        edges
    }

    /// A lower bound on the edges that came while the recording was full.
    pub fn edges_lost(&self) -> u64 {
        self.edges_lost
    }

    /// Chooses the pins whose edges the bench is told of.
    pub fn listen(&mut self, pins: &[Pin]) {
        self.watch(Listener::Bench, pins);
    }

    pub(in crate::sim) fn watch(&mut self, listener: Listener, pins: &[Pin]) {
        self.observe(pins, |observed, is_chosen| {
            observed.listeners.retain(|&other| other != listener);
            observed.listeners.extend(is_chosen.then_some(listener));
        });
    }

    pub(in crate::sim) fn take_notice(&mut self) -> Option<(Listener, Edge)> {
        self.notices.pop_front()
    }

    /// When a listener may next have to be told something.
    pub(in crate::sim) fn deadline(&self) -> Option<Time> {
        self.next_notice
    }

    pub(in crate::sim) fn advance(&mut self, to: Time) {
        while let Some(at) = self.next_change.filter(|&at| at <= to && at > self.now) {
            self.now = at;
            self.sample();
        }
        self.now = self.now.max(to);
    }

    /// Notes the edges that happen at this instant, and when to look again.
    pub(super) fn sample(&mut self) {
        let mut all = std::mem::take(&mut self.observed);
        (self.next_change, self.next_notice) = (None, None);
        for observed in &mut all {
            let has_room = self.edges.len() < MOST_RECORDED_EDGES;
            let edge = Edge { at: self.now, pin: observed.pin, high: self.level(observed.pin) };
            if edge.high != observed.high {
                observed.high = edge.high;
                self.notices.extend(observed.listeners.iter().map(|&listener| (listener, edge)));
                match (observed.is_recorded, has_room) {
                    (true, true) => self.edges.push(edge),
                    (true, false) => self.edges_lost += 1,
                    (false, _) => {}
                }
            }
            let next = self.next_change_of(observed.pin);
            if !observed.listeners.is_empty() {
                self.next_notice = earliest(self.next_notice, next);
            } else if !has_room {
                // A forgotten recording must not keep a fast waveform playing for ever.
                self.edges_lost += u64::from(next.is_some());
                continue;
            }
            self.next_change = earliest(self.next_change, next);
        }
        self.observed = all;
    }

    fn next_change_of(&self, pin: Pin) -> Option<Time> {
        let pad = self.pads.get(pin.index())?;
        let outside = pad.outside.next_change(self.now);
        if !matches!(pad.config.mode, Mode::Alternate(_)) {
            return outside;
        }
        pad.lines.iter().map(|&line| self.lines[line].track.next_change(self.now)).fold(outside, earliest)
    }

    fn observe(&mut self, pins: &[Pin], mark: impl Fn(&mut Observed, bool)) {
        for &pin in pins {
            if !self.observed.iter().any(|observed| observed.pin == pin) {
                self.observed.push(Observed { pin, high: self.level(pin), is_recorded: false, listeners: Vec::new() });
            }
        }
        for observed in &mut self.observed {
            mark(observed, pins.contains(&observed.pin));
        }
        self.observed.retain(|observed| observed.is_recorded || !observed.listeners.is_empty());
        self.sample();
    }
}
