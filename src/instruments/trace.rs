//! One pin of a logic capture, as the samples at which it changes.

use crate::instruments::pod::{Capture, Channel, Logic, TriggerEdge};
use base::{Error, Result};

pub struct Trace {
    pub rate_hz: f64,
    pub samples: u32,
    /// The level before the first edge.
    pub starts_high: bool,
    /// The first sample at each new level. The edge that triggered the capture is at 0.
    pub edges: Vec<u32>,
}

pub fn logic_of(capture: &Capture) -> Result<&Logic> {
    let missing = || Error::invalid_argument("this capture has no logic samples").hint("Take one that has.");
    capture.logic.as_ref().ok_or_else(missing)
}

impl Trace {
    pub fn of(capture: &Capture, channel: Channel) -> Result<Self> {
        let logic = logic_of(capture)?;
        let first = logic.changes.first().is_some_and(|(_, word)| channel.is_high_in(*word));
        let arrival = if first { TriggerEdge::Rising } else { TriggerEdge::Falling };
        let starts_high =
            first != capture.trigger.is_some_and(|trigger| (trigger.channel, trigger.edge) == (channel, arrival));
        let mut high = starts_high;
        let changes =
            logic.changes.iter().filter(|(_, word)| std::mem::replace(&mut high, channel.is_high_in(*word)) != high);
        let edges = changes.map(|(sample, _)| *sample).collect();
        Ok(Self { rate_hz: logic.rate_hz, samples: logic.samples, starts_high, edges })
    }

    pub fn is_high_at(&self, sample: u32) -> bool {
        self.starts_high != (self.edges.partition_point(|&edge| edge <= sample) % 2 == 1)
    }

    /// Each edge's sample, and whether it rises.
    pub fn transitions(&self) -> impl Iterator<Item = (u32, bool)> + Clone {
        self.edges.iter().enumerate().map(|(index, &sample)| (sample, self.starts_high == (index % 2 == 1)))
    }

    pub fn edges_to(&self, high: bool) -> impl Iterator<Item = u32> + Clone {
        self.transitions().filter(move |&(_, rises)| rises == high).map(|(sample, _)| sample)
    }

    /// The length in samples of each whole pulse, and whether it is high.
    pub fn pulses(&self) -> impl Iterator<Item = (u32, bool)> + Clone {
        self.transitions().zip(self.edges.iter().skip(1)).map(|((start, high), end)| (end - start, high))
    }

    pub fn shortest_pulse(&self) -> Option<u32> {
        self.pulses().map(|(length, _)| length).min()
    }

    pub fn seconds(&self, samples: u32) -> f64 {
        rounded(f64::from(samples) / self.rate_hz)
    }
}

/// To seven significant digits, which is more than any instrument here resolves.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.6e}").parse().unwrap_or(value)
}
