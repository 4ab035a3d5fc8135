//! The CAN bus between the chip and the pod, frame by frame, and the pod's node on it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::time::Time;

const QUEUE_FRAMES: usize = 64;
const MOST_RULES: usize = 8;
/// An unacknowledged sender counts errors up to here, and then goes on trying.
pub const ERROR_PASSIVE: u32 = 128;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub id: u32,
    pub extended: bool,
    pub remote: bool,
    /// A remote frame has only the length of this.
    pub data: Vec<u8>,
    pub is_fd: bool,
    /// Its data goes at the second bit rate.
    pub switches_rate: bool,
}

impl Frame {
    pub fn duration(&self, bitrate: u32) -> Time {
        self.duration_at(bitrate, bitrate)
    }

    /// With the gap after it, and without stuff bits.
    pub fn duration_at(&self, bitrate: u32, data_bitrate: u32) -> Time {
        let data_bits = if self.remote { 0 } else { 8 * self.data.len() as u64 };
        let data_bitrate = if self.switches_rate { data_bitrate } else { bitrate };
        Time::of_cycles(if self.extended { 67 } else { 47 }, bitrate) + Time::of_cycles(data_bits, data_bitrate)
    }

    /// The lower wins the bus.
    pub fn priority(&self) -> u32 {
        if self.extended { self.id } else { self.id << 18 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Normal,
    Listen,
    Internal,
    External,
}

#[derive(Clone, Default, PartialEq)]
pub struct CanBus {
    /// `None` while the pod's node is off.
    pub(super) bitrate: Option<u32>,
    pub(super) mode: Mode,
    pub(super) terminated: bool,
    pub(super) received: VecDeque<(Time, Frame)>,
    pub(super) overflow: u64,
    /// The frame to match by its identifier, and the answer.
    pub(super) rules: Vec<(Frame, Frame)>,
    pub(super) rule_hits: u64,
    /// Each with the time since which it has been ready.
    outgoing: VecDeque<(Time, Frame)>,
}

impl CanBus {
    pub fn is_on(&self) -> bool {
        self.bitrate.is_some()
    }

    /// A frame from the chip has ended. Returns whether the pod acknowledged it.
    pub fn send_from_chip(&mut self, frame: &Frame, bitrate: u32, now: Time) -> bool {
        let is_acknowledged = self.mode == Mode::Normal && self.agrees_with(bitrate) && !frame.is_fd;
        if is_acknowledged {
            self.receive(frame.clone(), now);
        }
        is_acknowledged
    }

    /// When the pod's next frame will have reached a chip that runs at `bitrate`.
    pub fn next_arrival(&self, bitrate: u32) -> Option<Time> {
        self.outgoing
            .front()
            .filter(|_| self.agrees_with(bitrate))
            .map(|(since, frame)| *since + frame.duration(bitrate))
    }

    /// The chip acknowledges the pod's next frame.
    pub fn take_for_chip(&mut self, now: Time) -> Option<Frame> {
        let (_, frame) = self.outgoing.pop_front()?;
        if let Some((since, _)) = self.outgoing.front_mut() {
            *since = now;
        }
        Some(frame)
    }

    pub(super) fn configure(&mut self, bitrate: Option<u32>, mode: Mode) {
        *self = Self {
            bitrate,
            mode,
            terminated: self.terminated,
            rules: std::mem::take(&mut self.rules),
            ..Self::default()
        };
    }

    pub(super) fn send(&mut self, frame: Frame, now: Time) -> Result<(), Refusal> {
        match (self.bitrate, self.mode) {
            (None, _) => return Err("can not enabled".into()),
            (_, Mode::Listen) => return Err("can is listening only".into()),
            (_, Mode::Normal) if self.outgoing.len() >= QUEUE_FRAMES => return Err("can tx queue full".into()),
            (_, Mode::Normal) => self.outgoing.push_back((now, frame)),
            (_, Mode::Internal | Mode::External) => self.receive(frame, now),
        }
        Ok(())
    }

    pub(super) fn add_rule(&mut self, request: Frame, reply: Frame) -> Result<(), Refusal> {
        if self.rules.len() >= MOST_RULES {
            return Err("responder table full".into());
        }
        self.rules.push((request, reply));
        Ok(())
    }

    /// Eight for each try of a frame that nobody has acknowledged.
    pub(super) fn transmit_errors(&self, now: Time) -> u32 {
        let (Some((since, frame)), Some(bitrate)) = (self.outgoing.front(), self.bitrate) else { return 0 };
        (8 * ((now - *since).0 / frame.duration(bitrate).0)).min(ERROR_PASSIVE.into()) as u32
    }

    fn agrees_with(&self, bitrate: u32) -> bool {
        self.bitrate.is_some_and(|ours| ours.abs_diff(bitrate) <= ours / 100)
    }

    fn receive(&mut self, frame: Frame, now: Time) {
        let rule = self.rules.iter().find(|(request, _)| (request.id, request.extended) == (frame.id, frame.extended));
        let reply = rule.map(|(_, reply)| reply.clone());
        self.rule_hits += u64::from(reply.is_some());
        self.keep(frame, now);
        match (reply, self.mode) {
            (Some(reply), Mode::Normal) if self.outgoing.len() < QUEUE_FRAMES => self.outgoing.push_back((now, reply)),
            (Some(reply), Mode::Internal | Mode::External) => self.keep(reply, now),
            _ => {}
        }
    }

    fn keep(&mut self, frame: Frame, now: Time) {
        if self.received.len() < QUEUE_FRAMES { self.received.push_back((now, frame)) } else { self.overflow += 1 }
    }
}
