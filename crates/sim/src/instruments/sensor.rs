//! The emulated sensor's side of the I2C bus: a slave that follows the two lines edge by edge.

use super::sensor_models::Device;
use crate::pins::{Edge, Pin, Pins};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Unaddressed,
    Address,
    /// The first byte written picks the register.
    Pointer,
    Written,
    Read,
}

#[derive(Clone, PartialEq)]
pub struct Sensor {
    pub device: Device,
    pub address: u8,
    pub transactions: u64,
    pub writes: u64,
    pub pointer: u8,
    sda: Pin,
    scl: Pin,
    scl_high: bool,
    role: Role,
    /// Clock pulses in this byte so far. The ninth is the acknowledgement.
    clocks: u8,
    byte: u8,
}

impl Sensor {
    pub fn new(device: Device, address: u8, sda: Pin, scl: Pin, pins: &Pins) -> Self {
        let (scl_high, role) = (pins.level(scl), Role::Unaddressed);
        Self { device, address, transactions: 0, writes: 0, pointer: 0, sda, scl, scl_high, role, clocks: 0, byte: 0 }
    }

    pub fn pins(&self) -> [Pin; 2] {
        [self.sda, self.scl]
    }

    pub fn on_edge(&mut self, edge: Edge, pins: &mut Pins) {
        if edge.pin == self.sda && self.scl_high {
            // A start or a stop.
            (self.role, self.clocks) = (if edge.high { Role::Unaddressed } else { Role::Address }, 0);
        } else if edge.pin == self.scl {
            self.scl_high = edge.high;
            match (self.role, edge.high) {
                (Role::Unaddressed, _) => {}
                (_, true) => self.sample(pins.level(self.sda)),
                (_, false) => {
                    let pulls_low = self.next_bit_is_low();
                    pins.drive(self.sda, pulls_low.then_some(false));
                }
            }
        }
    }

    fn sample(&mut self, high: bool) {
        self.clocks += 1;
        match (self.role, self.clocks) {
            (Role::Read, 9) if high => self.role = Role::Unaddressed,
            (Role::Read, _) | (_, 9) => {}
            _ => self.byte = self.byte << 1 | u8::from(high),
        }
    }

    fn next_bit_is_low(&mut self) -> bool {
        if self.clocks == 8 {
            return self.role != Role::Read && self.accept_byte();
        }
        if self.clocks == 9 {
            self.clocks = 0;
            if self.role == Role::Read {
                self.byte = self.device.registers[usize::from(self.pointer)];
                self.pointer = self.pointer.wrapping_add(1);
            }
        }
        self.role == Role::Read && self.byte << self.clocks & 0x80 == 0
    }

    /// Returns whether the byte is acknowledged.
    fn accept_byte(&mut self) -> bool {
        self.role = match self.role {
            Role::Address if self.byte >> 1 == self.address => {
                self.transactions += 1;
                if self.byte & 1 == 1 { Role::Read } else { Role::Pointer }
            }
            Role::Pointer => {
                self.pointer = self.byte;
                Role::Written
            }
            Role::Written => {
                self.writes += 1;
                self.device.write(self.pointer, self.byte);
                self.pointer = self.pointer.wrapping_add(1);
                Role::Written
            }
            _ => Role::Unaddressed,
        };
        self.role != Role::Unaddressed
    }
}
