//! The signals that join peripherals to each other and to the core: interrupts, DMA requests, triggers and clocks.
//! Those that reach a pin are in [`crate::pins`].

mod clocks;
mod wires;

pub use clocks::{Clock, ClockId, Clocks, Gate, Rate};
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DmaLine {
    /// The peripheral has data to be read.
    Rx,
    /// The peripheral has room for data.
    Tx,
}

/// One DMA request line of the chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DmaRequest {
    pub from: PeripheralId,
    pub line: DmaLine,
}

/// The levels of a peripheral's DMA request lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DmaRequests {
    pub rx: bool,
    pub tx: bool,
}

impl DmaRequests {
    pub fn has(self, line: DmaLine) -> bool {
        match line {
            DmaLine::Rx => self.rx,
            DmaLine::Tx => self.tx,
        }
    }
}

/// An event of a timer, which can start another peripheral.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trigger(pub &'static str, pub TimerOutput);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimerOutput {
    /// The event that CR2.MMS chooses.
    Trgo,
    /// The event that CR2.MMS2 chooses.
    Trgo2,
    /// A match on this channel, counted from 1.
    Compare(u32),
}
