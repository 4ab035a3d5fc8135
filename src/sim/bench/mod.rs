//! The simulated bench instruments.

use super::Family;
use super::peripheral::Slot;
use super::pins::{Edge, Pins};
use super::time::Time;

/// Everything outside the chip.
#[derive(Default)]
pub struct Bench {}

impl Bench {
    pub fn advance(&mut self, _pins: &mut Pins) {}

    pub fn on_edge(&mut self, _edge: Edge, _pins: &mut Pins) {}

    pub fn deadline(&self) -> Option<Time> {
        None
    }
}

pub fn peripherals(_family: Family) -> Vec<Slot> {
    Vec::new()
}
