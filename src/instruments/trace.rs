//! One pin of a logic capture, as the samples at which it changes.

use super::EdgeKind;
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
        let mut trace = Self::as_sampled(logic_of(capture)?, channel);
        let arrival = if trace.starts_high { TriggerEdge::Rising } else { TriggerEdge::Falling };
        if capture.trigger.is_some_and(|trigger| (trigger.channel, trigger.edge) == (channel, arrival)) {
            trace.starts_high = !trace.starts_high;
            trace.edges.insert(0, 0);
        }
        Ok(trace)
    }

    /// Without the edge that triggered the capture.
    pub fn as_sampled(logic: &Logic, channel: Channel) -> Self {
        let starts_high = logic.changes.first().is_some_and(|(_, word)| channel.is_high_in(*word));
        let mut high = starts_high;
        let changes =
            logic.changes.iter().filter(|(_, word)| std::mem::replace(&mut high, channel.is_high_in(*word)) != high);
        let edges = changes.map(|(sample, _)| *sample).collect();
        Self { rate_hz: logic.rate_hz, samples: logic.samples, starts_high, edges }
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

    pub fn edges_of(&self, kind: EdgeKind) -> impl Iterator<Item = u32> {
        let is_chosen = move |rises: bool| kind == EdgeKind::Both || rises == (kind == EdgeKind::Rising);
        self.transitions().filter(move |&(_, rises)| is_chosen(rises)).map(|(sample, _)| sample)
    }

    /// The length in samples of each whole pulse, and whether it is high.
    pub fn pulses(&self) -> impl Iterator<Item = (u32, bool)> + Clone {
        self.transitions().zip(self.edges.iter().skip(1)).map(|((start, high), end)| (end - start, high))
    }

    /// The part of the capture for which it is high.
    pub fn high_fraction(&self) -> f64 {
        let bounds: Vec<u32> = [0].into_iter().chain(self.edges.iter().copied()).chain([self.samples]).collect();
        let high: u32 =
            bounds.windows(2).skip(usize::from(!self.starts_high)).step_by(2).map(|span| span[1] - span[0]).sum();
        rounded(f64::from(high) / f64::from(self.samples))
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
