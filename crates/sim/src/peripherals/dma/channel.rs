//! One stream (RM0090, section 10.5) or channel (RM0008, section 13.4) of a DMA controller.

use super::Transfer;
use crate::cpu::Size;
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
};

const ENABLED: u32 = 1;
const DOUBLE_BUFFER: u32 = 18;
const SECOND_BUFFER: u32 = 19;
const FIFO_EMPTY: u32 = 0x20;

#[derive(Clone, PartialEq)]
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
        }
    }

    pub fn read(&self, offset: u32) -> u32 {
        match offset {
            0x00 => self.control,
            0x04 => self.remaining,
            0x08 => self.peripheral,
            0x0C => self.memory[0],
            0x10 if self.layout.is_stream => self.memory[1],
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
            0x10 if self.layout.is_stream => self.memory[1] = value,
            0x14 => self.fifo_control = value & 0x87,
            _ => {}
        }
    }

    fn write_control(&mut self, value: u32) {
        let was_enabled = self.control & ENABLED != 0;
        if !self.layout.is_stream {
            self.control = value & 0x7FFF;
        } else if was_enabled {
            // A running stream takes only its enable and interrupt bits, and flags its end when stopped.
            self.control = self.control & !0x1F | value & 0x1F;
            if value & ENABLED == 0 {
                self.flag(self.layout.complete);
            }
        } else {
            self.control = value & 0x0FEF_FFFF;
            if value & ENABLED != 0 {
                self.length = if self.remaining == 0 { self.length } else { self.remaining };
                self.remaining = self.length;
            }
        }
    }

    fn flag(&mut self, event: u32) {
        // A channel also has a flag for any event.
        self.flags |= 1 << (event + self.layout.flag_shift) | u32::from(!self.layout.is_stream);
    }

    pub fn interrupts(&self) -> bool {
        self.flags >> self.layout.flag_shift & self.control & !ENABLED != 0
    }

    pub fn is_active(&self) -> bool {
        self.control & ENABLED != 0 && self.remaining > 0
    }

    pub fn is_memory_to_memory(&self) -> bool {
        is_set(self.control, self.layout.memory_to_memory)
    }

    pub fn priority(&self) -> u32 {
        field(self.control, self.layout.priority, 2)
    }

    /// A stream's CHSEL.
    pub fn selector(&self) -> u8 {
        field(self.control, 25, 3) as u8
    }

    pub fn peripheral_address(&self) -> u32 {
        self.peripheral
    }

    pub fn next_transfer(&self) -> Transfer {
        let bits = self.control >> self.layout.increments;
        let size_at = |position| [Size::Byte, Size::Half, Size::Word, Size::Word][field(bits, position, 2) as usize];
        // A stream's FIFO packs items, so that memory always sees them side by side.
        let sizes = [size_at(2), size_at(if self.layout.is_stream { 2 } else { 4 })];
        let bases = [self.peripheral, self.memory[usize::from(is_set(self.control, SECOND_BUFFER))]];
        let [peripheral, memory] = [0, 1].map(|side| {
            let bytes = sizes[side].bytes();
            let done = if is_set(bits, side as u32) { self.length - self.remaining } else { 0 };
            ((bases[side] & !(bytes - 1)).wrapping_add(done * bytes), sizes[side])
        });
        match is_set(self.control, self.layout.to_peripheral) {
            true => Transfer { from: memory, to: peripheral },
            false => Transfer { from: peripheral, to: memory },
        }
    }

    pub fn finish_transfer(&mut self, succeeded: bool) {
        let layout = self.layout;
        if !succeeded {
            self.control &= !ENABLED;
            return self.flag(layout.error);
        }
        self.remaining = self.remaining.saturating_sub(1);
        if self.remaining == self.length / 2 {
            self.flag(layout.half);
        }
        if self.remaining > 0 {
            return;
        }
        self.flag(layout.complete);
        let is_double = is_set(self.control, DOUBLE_BUFFER);
        if (is_set(self.control, layout.circular) || is_double) && !self.is_memory_to_memory() {
            self.remaining = self.length;
            self.control ^= u32::from(is_double) << SECOND_BUFFER;
        } else if layout.is_stream {
            self.control &= !ENABLED;
        }
    }
}
