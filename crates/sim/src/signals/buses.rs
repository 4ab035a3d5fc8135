//! What the USB and CAN controllers share with each other, with their RAMs and with the board.

use std::collections::{BTreeMap, VecDeque};

use super::PeripheralId;
use crate::instruments::can_bus::Frame;
use crate::peripherals::Registers;
use crate::pins::Pin;

/// A CAN controller that is on a bus.
#[derive(Clone, Copy, PartialEq)]
pub struct CanNode {
    /// Controllers share a bus when their RX pins are joined.
    pub rx: Pin,
    pub bitrate: u32,
    pub acknowledges: bool,
    pub takes_fd: bool,
}

impl CanNode {
    pub fn understands(&self, frame: &Frame, bitrate: u32) -> bool {
        self.bitrate.abs_diff(bitrate) <= self.bitrate / 100 && (self.takes_fd || !frame.is_fd)
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct BusWires {
    /// USB's packet memory, and FDCAN's message RAM.
    pub rams: [Registers; 2],
    /// What a terminal has sent to the USB serial port. `None` while the host has no such port open.
    pub usb_input: Option<VecDeque<u8>>,
    /// The filter banks of CAN1 and CAN2, and those of CAN3.
    pub can_filters: [Registers; 2],
    /// FDCAN_CKDIV.
    pub can_divider: u32,
    /// Each with the frames that have reached it and that it has not taken yet.
    pub can_nodes: BTreeMap<PeripheralId, (CanNode, Vec<Frame>)>,
    /// A second board's controllers, each at the pin of this board that it is wired to.
    pub far_can_nodes: Vec<CanNode>,
    /// Frames for them, each with its sender.
    pub far_can_frames: Vec<(CanNode, Frame)>,
}

impl BusWires {
    pub const USB_RAM: usize = 0;
    pub const CAN_RAM: usize = 1;

    /// Hands a frame to each controller that `is_on_bus`, and returns whether one acknowledged it.
    pub fn deliver(&mut self, frame: &Frame, bitrate: u32, is_on_bus: impl Fn(PeripheralId, Pin) -> bool) -> bool {
        let mut is_acknowledged = false;
        for (&id, (node, inbox)) in &mut self.can_nodes {
            if is_on_bus(id, node.rx) && node.understands(frame, bitrate) {
                inbox.push(frame.clone());
                is_acknowledged |= node.acknowledges;
            }
        }
        is_acknowledged
    }
}
