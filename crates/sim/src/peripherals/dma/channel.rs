//! One stream (RM0090, section 10.5) or channel (RM0008, section 13.4) of a DMA controller.

use std::ops::Range;

use super::{Demand, DmaBus, size_of};
use crate::cpu::BusError;
use crate::peripherals::{Write, field, is_set};

/// The positions of the bits in a control register. Each flag lies `flag_shift` above its interrupt enable.
#[derive(PartialEq)]
pub struct Layout {
    is_stream: bool,
    complete: u32,
    half: u32,
    error: u32,
    flag_shift: u32,
    to_peripheral: u32,
    memory_to_memory: u32,
    circular: u32,
    /// PINC, which MINC, PSIZE and MSIZE follow.
    increments: u32,
    priority: u32,
    /// DBM, which CT follows.
    double_buffer: u32,
    writable: u32,
    /// With a field of CSELR.
    pub has_selector: bool,
    /// What the peripheral port is connected to.
    peripherals: Range<u32>,
}

pub const STREAM: Layout = Layout {
    is_stream: true,
    complete: 4,
    half: 3,
    error: 2,
    flag_shift: 1,
    to_peripheral: 6,
    memory_to_memory: 7,
    circular: 8,
    increments: 9,
    priority: 16,
    double_buffer: 18,
    writable: 0x1FFF_FFFF,
    has_selector: false,
    peripherals: 0..!0,
};

pub const CHANNEL: Layout = Layout {
    is_stream: false,
    complete: 1,
    half: 2,
    error: 3,
    flag_shift: 0,
    to_peripheral: 4,
    memory_to_memory: 14,
    circular: 5,
    increments: 6,
    priority: 12,
    double_buffer: 15,
    writable: 0x7FFF,
    has_selector: false,
    peripherals: 0..!0,
};

pub const APB1_STREAM: Layout = Layout { peripherals: 0x4000_0000..0x4000_8000, ..STREAM };
pub const SELECTING_CHANNEL: Layout = Layout { has_selector: true, ..CHANNEL };
pub const DOUBLE_BUFFERED_CHANNEL: Layout = Layout { writable: 0x1_FFFF, ..CHANNEL };

const ENABLED: u32 = 1;
/// PFCTRL: a stream runs until its peripheral says that the data has ended.
const PERIPHERAL_COUNTS: u32 = 5;
const FIFO_EMPTY: u32 = 0x20;

#[derive(Clone, Copy, PartialEq)]
pub struct Channel {
    layout: &'static Layout,
    control: u32,
    remaining: u32,
    length: u32,
    peripheral: u32,
    memory: [u32; 2],
    fifo_control: u32,
    /// As they appear in the status register, from bit 0.
    pub flags: u32,
    /// CHSEL, or its field of CSELR.
    pub selector: u32,
}

impl Channel {
    pub fn new(layout: &'static Layout) -> Channel {
        Channel {
            layout,
            control: 0,
            remaining: 0,
            length: 0,
            peripheral: 0,
            memory: [0; 2],
            fifo_control: 1,
            flags: 0,
            selector: 0,
        }
    }

    pub fn read(&self, offset: u32) -> u32 {
        match offset {
            0x00 => self.control,
            0x04 => self.remaining,
            0x08 => self.peripheral,
            0x0C => self.memory[0],
            0x10 if is_set(self.layout.writable, self.layout.double_buffer) => self.memory[1],
            0x14 => self.fifo_control | FIFO_EMPTY,
            _ => 0,
        }
    }

    pub fn write(&mut self, offset: u32, data: Write) {
        let value = data.merge(self.read(offset));
        let is_enabled = self.control & ENABLED != 0;
        match offset {
            0x00 => self.write_control(value),
            0x04 if !is_enabled => (self.remaining, self.length) = (value & 0xFFFF, value & 0xFFFF),
            0x08 if !is_enabled => self.peripheral = value,
            0x0C => self.memory[0] = value,
            0x10 if is_set(self.layout.writable, self.layout.double_buffer) => self.memory[1] = value,
            0x14 => self.fifo_control = value & 0x87,
            _ => {}
        }
    }

    fn write_control(&mut self, value: u32) {
        let was_enabled = self.control & ENABLED != 0;
        if !self.layout.is_stream {
            self.control = value & self.layout.writable;
        } else if was_enabled {
            // A running stream takes only its enable and interrupt bits, and flags its end when stopped.
            self.control = self.control & !0x1F | value & 0x1F;
            if value & ENABLED == 0 {
                self.flag(self.layout.complete);
            }
        } else {
            (self.control, self.selector) = (value & self.layout.writable, field(value, 25, 4));
            if value & ENABLED != 0 {
                self.length = if self.remaining == 0 { self.length } else { self.remaining };
                self.length = if self.is_counted_by_peripheral() { 0xFFFF } else { self.length };
                self.remaining = self.length;
            }
        }
    }

    fn is_counted_by_peripheral(&self) -> bool {
        self.layout.is_stream && is_set(self.control, PERIPHERAL_COUNTS) && !self.is_memory_to_memory()
    }

    /// The peripheral has no more data.
    pub fn end_flow(&mut self) {
        if self.is_counted_by_peripheral() {
            self.write_control(self.control & !ENABLED);
        }
    }

    fn flag(&mut self, event: u32) {
        // A channel also has a flag for any event.
        self.flags |= 1 << (event + self.layout.flag_shift) | u32::from(!self.layout.is_stream);
    }

    pub fn clear_flags(&mut self, cleared: u32) {
        // A channel's global flag clears the other three, and falls with the last of them.
        let flags = if self.layout.is_stream || cleared & 1 == 0 { self.flags & !cleared } else { 0 };
        self.flags = if flags == 1 { 0 } else { flags };
    }

    pub fn is_interrupting(&self) -> bool {
        self.flags >> self.layout.flag_shift & self.control & !ENABLED != 0
    }

    pub fn is_complete_stream(&self) -> bool {
        self.layout.is_stream && is_set(self.flags, self.layout.complete + self.layout.flag_shift)
    }

    fn is_memory_to_memory(&self) -> bool {
        is_set(self.control, self.layout.memory_to_memory)
    }

    pub fn demand(&self) -> Demand {
        match self.control & ENABLED != 0 && self.remaining > 0 {
            false => Demand::Idle,
            true if self.is_memory_to_memory() => Demand::Bus,
            true => Demand::Request(self.selector),
        }
    }

    pub fn priority(&self) -> u32 {
        field(self.control, self.layout.priority, 2)
    }

    pub fn peripheral_address(&self) -> u32 {
        self.peripheral
    }

    fn transfer(&self, bus: &mut impl DmaBus) -> Result<(), BusError> {
        let layout = self.layout;
        let bits = self.control >> layout.increments;
        // A stream's FIFO packs items, so that memory always sees them side by side.
        let sizes = [2, if layout.is_stream { 2 } else { 4 }].map(|position| size_of(bits >> position));
        let bases = [self.peripheral, self.memory[usize::from(is_set(self.control, layout.double_buffer + 1))]];
        let [peripheral, memory] = [0, 1].map(|side| {
            let bytes = sizes[side].bytes();
            let done = if is_set(bits, side as u32) { self.length - self.remaining } else { 0 };
            ((bases[side] & !(bytes - 1)).wrapping_add(done * bytes), sizes[side])
        });
        if !layout.peripherals.contains(&peripheral.0) {
            return Err(BusError);
        }
        let (from, to) =
            if is_set(self.control, layout.to_peripheral) { (memory, peripheral) } else { (peripheral, memory) };
        let value = bus.read(from.0, from.1)?;
        bus.write(to.0, to.1, value)
    }

    pub fn step(&mut self, bus: &mut impl DmaBus) -> bool {
        let layout = self.layout;
        if self.transfer(bus).is_err() {
            self.control &= !ENABLED;
            self.flag(layout.error);
            return false;
        }
        self.remaining -= 1;
        if self.remaining == self.length / 2 {
            self.flag(layout.half);
        }
        if self.remaining > 0 {
            return false;
        }
        self.flag(layout.complete);
        let is_double = is_set(self.control, layout.double_buffer);
        if (is_set(self.control, layout.circular) || is_double) && !self.is_memory_to_memory() {
            self.remaining = self.length;
            self.control ^= u32::from(is_double) << (layout.double_buffer + 1);
        } else if layout.is_stream {
            self.control &= !ENABLED;
        }
        true
    }
}
