//! The CAN controllers, frame by frame, and how any of them takes part in a bus.
//!
//! Each has a transceiver. Controllers whose RX pins are joined share a bus, and the pod is on the first one's.

mod basic;
mod flexible;
mod message_ram;

pub use basic::Can;
pub use flexible::Fdcan;

use super::Context;
use crate::device::{Fit, Spec};
use crate::instruments::can_bus::{ERROR_PASSIVE, Frame};
use crate::observations::{Absent, Gap};
use crate::pins::{Pin, Signal};
use crate::signals::CanNode;
use crate::time::{Time, earliest};

const ERROR_WARNING: u32 = 96;
/// The last error code of a frame that nobody acknowledged.
const ACKNOWLEDGE_ERROR: u32 = 3;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let number = spec.name.chars().last()?.to_digit(10).unwrap_or(1);
    let is_one_of_two = number < 3 && spec.table.peripherals.iter().any(|it| it.name == "CAN2");
    Some(match (spec.kind, spec.version) {
        ("can", "bxcan") => Fit::new(Can::new(number, is_one_of_two)).interrupts(&["TX", "RX0", "RX1", "SCE"]),
        ("can", "fdcan_v1") => Fit::new(Fdcan::new(Some(number - 1))).interrupts(&["IT0", "IT1"]),
        ("can", _) => Fit::new(Fdcan::new(None)).interrupts(&["IT0", "IT1"]),
        _ => return None,
    })
}

fn pin_of(line: &'static str, cx: &Context) -> Option<Pin> {
    cx.pins.routed(Signal::new(cx.name, line))
}

/// How a running controller is set up.
#[derive(Clone, Copy, PartialEq)]
struct Setup {
    bitrate: u32,
    /// That of the data of a frame that switches rate. `None` without CAN FD.
    data_bitrate: Option<u32>,
    /// It hears itself and nobody else, and needs no acknowledgement.
    is_looped: bool,
    is_silent: bool,
}

/// A controller's place on its bus.
#[derive(Clone, Default, PartialEq)]
struct Link {
    setup: Option<Setup>,
    /// The mailbox whose frame is under way, and when that ends.
    sending: Option<(u32, Time)>,
    arrival: Option<Time>,
    transmit_errors: u32,
}

impl Link {
    /// Joins the bus, or with `None` leaves it.
    fn follow(&mut self, setup: Option<Setup>, cx: &mut Context) {
        self.setup = setup.filter(|setup| setup.bitrate > 0);
        let node = self.setup.filter(|setup| !setup.is_looped).and_then(|setup| self.node(setup, cx));
        match node {
            Some(node) => cx.wires.buses.can_nodes.entry(cx.id).or_insert((node, Vec::new())).0 = node,
            None => _ = cx.wires.buses.can_nodes.remove(&cx.id),
        }
        if self.setup.is_none() {
            (self.sending, self.arrival) = (None, None);
        }
    }

    fn node(&self, setup: Setup, cx: &Context) -> Option<CanNode> {
        let acknowledges = !setup.is_silent && pin_of("TX", cx).is_some();
        let takes_fd = setup.data_bitrate.is_some();
        Some(CanNode { rx: pin_of("RX", cx)?, bitrate: setup.bitrate, acknowledges, takes_fd })
    }

    fn is_free(&self) -> bool {
        self.sending.is_none() && self.setup.is_some_and(|setup| setup.is_looped || !setup.is_silent)
    }

    fn start(&mut self, mailbox: u32, frame: &Frame, now: Time) {
        let duration = |setup: Setup| frame.duration_at(setup.bitrate, setup.data_bitrate.unwrap_or(setup.bitrate));
        self.sending = self.setup.map(|setup| (mailbox, now + duration(setup)));
    }

    /// The mailbox whose frame has just ended.
    fn take_ended(&mut self, now: Time) -> Option<u32> {
        self.sending.take_if(|(_, end)| *end <= now).map(|(mailbox, _)| mailbox)
    }

    fn is_looped(&self) -> bool {
        self.setup.is_some_and(|setup| setup.is_looped)
    }

    fn has_pod(cx: &Context) -> bool {
        let first = cx.wires.buses.can_nodes.iter().next();
        let is_joined = |node: &CanNode| cx.pins.net(node.rx).any(|pin| Some(pin) == pin_of("RX", cx));
        first.is_none_or(|(_, (node, _))| is_joined(node))
    }

    /// Hands over a frame that has ended, and returns whether that succeeded.
    fn deliver(&mut self, frame: &Frame, cx: &mut Context) -> bool {
        let Some(setup) = self.setup else { return false };
        let mut succeeded = setup.is_looped;
        if !setup.is_silent && pin_of("TX", cx).is_some() {
            succeeded |= Link::has_pod(cx) && cx.bench.can.send_from_chip(frame, setup.bitrate, cx.now);
            succeeded |= self.node(setup, cx).is_some_and(|sender| Link::broadcast(sender, frame, cx));
            let is_wired = pin_of("RX", cx).is_some_and(|rx| cx.pins.is_connected(rx));
            if !succeeded && !is_wired && !cx.bench.can.is_on() {
                cx.log_gap(Gap::lacking(cx.name, Absent::Slave));
            }
        }
        let errors = self.transmit_errors;
        self.transmit_errors = if succeeded { errors.saturating_sub(1) } else { (errors + 8).min(ERROR_PASSIVE) };
        succeeded
    }

    /// To the other controllers of this board and of a second one.
    fn broadcast(sender: CanNode, frame: &Frame, cx: &mut Context) -> bool {
        let (buses, own) = (&mut cx.wires.buses, cx.id);
        let is_on_bus = |rx| cx.pins.net(sender.rx).any(|pin| pin == rx);
        let mut is_acknowledged = buses.deliver(frame, sender.bitrate, |id, rx| id != own && is_on_bus(rx));
        let far =
            buses.far_can_nodes.iter().filter(|node| is_on_bus(node.rx) && node.understands(frame, sender.bitrate));
        if let Some(acknowledges) = far.map(|node| node.acknowledges).max() {
            buses.far_can_frames.push((sender, frame.clone()));
            is_acknowledged |= acknowledges;
        }
        cx.wires.changed |= buses.can_nodes.values().any(|(_, inbox)| !inbox.is_empty());
        is_acknowledged
    }

    /// The frames of others that have ended.
    fn take_arrivals(&mut self, cx: &mut Context) -> Vec<Frame> {
        let node = cx.wires.buses.can_nodes.get(&cx.id).map(|(node, _)| *node);
        // The pod's frames get through only if this controller acknowledges them.
        let node = node.filter(|node| node.acknowledges && Link::has_pod(cx));
        let arrival = |cx: &Context| cx.bench.can.next_arrival(node?.bitrate);
        if let Some(node) = node.filter(|_| arrival(cx).is_some_and(|at| at <= cx.now))
            && let Some(frame) = cx.bench.can.take_for_chip(cx.now)
        {
            Link::broadcast(node, &frame, cx);
            cx.wires.buses.deliver(&frame, node.bitrate, |id, _| id == cx.id);
        }
        self.arrival = arrival(cx);
        cx.wires.buses.can_nodes.get_mut(&cx.id).map(|(_, inbox)| std::mem::take(inbox)).unwrap_or_default()
    }

    fn deadline(&self) -> Option<Time> {
        earliest(self.sending.map(|(_, end)| end), self.arrival)
    }
}
