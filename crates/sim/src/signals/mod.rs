//! The signals that join peripherals to each other and to the core: interrupts, DMA requests, triggers and clocks.
//! Those that reach a pin are in [`crate::pins`].

mod analog;
mod buses;
mod clocks;
mod dma;
mod triggers;
mod wires;

pub use analog::AnalogOutputs;
pub use buses::{BusWires, CanNode};
pub use clocks::{Clock, ClockId, Clocks, Gate, LSE_HZ, Rate};
pub use dma::{DmaAck, DmaLines, DmaRequests};
pub use triggers::{Change, Choices, NUMBERED, Trigger, Triggers};
pub use wires::{CoreInput, DebugControl, LoadedOptions, PowerMode, Wires};

/// A peripheral's position in its chip's list of slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PeripheralId(pub(crate) usize);

/// One of the NVIC's external interrupt lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Irq(pub u16);

/// The levels of a peripheral's interrupt outputs. Its slot says which [`Irq`] each bit drives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interrupts(pub u32);
