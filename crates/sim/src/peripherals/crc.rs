//! The CRC unit: fixed CRC-32 (RM0090, chapter 4), or programmable (RM0440, "Cyclic redundancy check calculation unit").

use super::{Behaviour, Context, Registers, Write, field, is_set};
use crate::device::{Fit, Spec};

const DR: u32 = 0x00;
const IDR: u32 = 0x04;
const CR: u32 = 0x08;
const INIT: u32 = 0x10;
const POL: u32 = 0x14;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let version = match (spec.kind, spec.version) {
        ("crc", "v1") => Version::Fixed,
        ("crc", "v2") => Version::FixedPolynomial,
        ("crc", _) => Version::Programmable,
        _ => return None,
    };
    Some(Fit::new(Crc::new(version)))
}

#[derive(Clone, Copy, PartialEq)]
enum Version {
    Fixed,
    FixedPolynomial,
    Programmable,
}

#[derive(Clone, PartialEq)]
pub struct Crc {
    version: Version,
    registers: Registers,
    remainder: u32,
}

impl Crc {
    fn new(version: Version) -> Crc {
        let [settable, polynomial] =
            [version != Version::Fixed, version == Version::Programmable].map(|it| if it { !0 } else { 0 });
        let control = settable & 0xE0 | polynomial & 0x18;
        let rows = [(IDR, 0, settable | 0xFF), (CR, 0, control), (INIT, !0, settable), (POL, 0x04C1_1DB7, polynomial)];
        Crc { version, registers: Registers::new(&rows), remainder: !0 }
    }

    fn is_programmable(&self) -> bool {
        self.version != Version::Fixed
    }

    fn width(&self) -> u32 {
        [32, 16, 8, 7][field(self.registers.get(CR), 3, 2) as usize]
    }

    fn feed(&mut self, data: Write) {
        let (value, bits) = match self.is_programmable() {
            true => (data.value >> data.lanes.trailing_zeros(), data.lanes.count_ones()),
            false => (data.value, 32),
        };
        // REV_IN reverses the bits within each byte, half-word or word.
        let group = [1, 8, 16, 32][field(self.registers.get(CR), 5, 2) as usize].min(bits);
        let (width, polynomial) = (self.width(), self.registers.get(POL));
        for bit in (0..bits).rev() {
            let carries = is_set(self.remainder, width - 1) != is_set(value, bit ^ (group - 1));
            self.remainder = self.remainder << 1 ^ if carries { polynomial } else { 0 };
        }
    }
}

impl Behaviour for Crc {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        let unused = 32 - self.width();
        match offset {
            DR if is_set(self.registers.get(CR), 7) => (self.remainder << unused).reverse_bits(),
            DR => self.remainder << unused >> unused,
            INIT | POL if !self.is_programmable() => 0,
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, _cx: &mut Context) {
        self.registers.write(offset, data);
        if offset == DR {
            self.feed(data);
        } else if offset == CR && is_set(data.value, 0) || offset == INIT && self.is_programmable() {
            self.remainder = self.registers.get(INIT);
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        *self = Crc::new(self.version);
    }
}
