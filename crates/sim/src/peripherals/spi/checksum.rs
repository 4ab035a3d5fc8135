//! The CRC that an SPI adds to a transfer, and checks.

use super::Format;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Checksum {
    pub sent: u32,
    pub received: u32,
    /// How many frames of it have been begun, and how many of those have come in.
    begun: u32,
    arrived: u32,
}

#[derive(Clone, Copy)]
pub struct Polynomial {
    pub value: u32,
    pub bits: u32,
    /// How many of its upper bits go on the wire.
    pub bits_sent: u32,
}

impl Polynomial {
    pub fn add(self, crc: u32, word: u32, format: &Format) -> u32 {
        let shift = |crc: u32, nth| {
            let differs = (crc >> (self.bits - 1) ^ word >> format.position(nth)) & 1 == 1;
            crc << 1 ^ if differs { self.value } else { 0 }
        };
        (0..format.bits).fold(crc, shift) & !0 >> (32 - self.bits)
    }

    fn frames(self, format: &Format) -> u32 {
        (self.bits_sent / format.bits).max(1)
    }

    fn frame(self, crc: u32, nth: u32, format: &Format) -> u32 {
        crc >> self.bits.saturating_sub((nth + 1) * format.bits) & format.mask()
    }
}

impl Checksum {
    pub fn starting(sent: u32, received: u32) -> Checksum {
        Checksum { sent, received, ..Checksum::default() }
    }

    /// Whether the frames on the wire are the CRC's.
    pub fn is_under_way(&self) -> bool {
        self.begun > 0
    }

    pub fn next_frame(&self, polynomial: Polynomial, format: &Format) -> u32 {
        polynomial.frame(self.sent, self.begun, format)
    }

    pub fn begin_frame(&mut self) {
        self.begun += 1;
    }

    /// Takes a frame of the other side's CRC. Returns whether it is right, and whether it was the last.
    pub fn check(&mut self, word: u32, polynomial: Polynomial, format: &Format) -> (bool, bool) {
        let is_right = word == polynomial.frame(self.received, self.arrived, format);
        self.arrived += 1;
        let is_last = self.arrived >= polynomial.frames(format);
        if is_last {
            (self.begun, self.arrived) = (0, 0);
        }
        (is_right, is_last)
    }
}
