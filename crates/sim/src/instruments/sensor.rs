//! A sensor's side of the I2C bus: the first byte written picks a register, and each access moves on to the next.

use super::i2c_target::Target;
use super::sensor_models::Device;
use crate::time::Time;

#[derive(Clone, PartialEq)]
pub struct Sensor {
    pub device: Device,
    pub address: u8,
    pub transactions: u64,
    pub writes: u64,
    pub pointer: u8,
}

impl Sensor {
    pub fn new(device: Device, address: u8) -> Self {
        Self { device, address, transactions: 0, writes: 0, pointer: 0 }
    }

    fn next_register(&mut self) -> u8 {
        let next = self.pointer.wrapping_add(1);
        std::mem::replace(&mut self.pointer, next)
    }
}

impl Target for Sensor {
    fn select(&mut self, address: u8, _: Time) -> bool {
        self.transactions += u64::from(address == self.address);
        address == self.address
    }

    fn write(&mut self, nth: usize, byte: u8) {
        if nth == 0 {
            self.pointer = byte;
        } else {
            let register = self.next_register();
            self.writes += 1;
            self.device.write(register, byte);
        }
    }

    fn read(&mut self) -> u8 {
        let register = self.next_register();
        self.device.registers[usize::from(register)]
    }
}
