//! The USART's register maps and what its control registers mean.

use crate::peripherals::{Context, Registers, field, is_set};
use crate::pins::{Parity, SerialFormat};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    /// With SR and DR.
    Classic,
    /// With ISR, ICR, RDR, TDR and FIFOs.
    Modern,
    /// The same with LPUART's baud rate generator.
    LowPower,
}

// In CR1.
const RECEIVER_ON: u32 = 2;
const TRANSMITTER_ON: u32 = 3;
const FIFO_ON: u32 = 29;
const FIFO_DEPTH: usize = 8;
const PRESC: u32 = 0x2C;
/// The modes without a model, each with its bits in CR2 and CR3.
const UNMODELLED: [(&str, u32, u32); 8] = [
    ("synchronous mode", 1 << 11, 0),
    ("LIN mode", 1 << 14, 0),
    ("swapped pins, inverted levels and reversed bits", 0x000F_8000, 0),
    ("automatic baud rate", 1 << 20, 0),
    ("receiver timeout", 1 << 23, 0),
    ("IrDA mode", 0, 1 << 1),
    ("half duplex", 0, 1 << 3),
    ("smartcard mode", 0, 1 << 5),
];
/// RTSE and CTSE in CR3. The model always has clearance to send.
const FLOW_CONTROL: u32 = 0x300;
/// The writable bits of each register.
const CLASSIC_MASKS: [u32; 7] = [0, 0, 0xFFFF, 0xBFFF, 0x7F6F, 0xFFF, 0xFFFF];
const MODERN_MASKS: [u32; 12] = [!0, !0, !0, 0xF_FFFF, 0xFFFF, !0, 0, 0, 0, 0, 0, 0xF];

#[derive(Clone, PartialEq)]
pub struct Settings {
    pub version: Version,
    pub registers: Registers,
    brr: u32,
    /// The offset of CR1, which CR2 and CR3 follow.
    control: u32,
}

impl Settings {
    pub fn new(version: Version) -> Settings {
        let (brr, control, masks): (_, _, &[_]) = match version {
            Version::Classic => (0x08, 0x0C, &CLASSIC_MASKS),
            _ => (0x0C, 0x00, &MODERN_MASKS),
        };
        let rows: Vec<_> = (0..).zip(masks).map(|(index, &writable)| (4 * index, 0, writable)).collect();
        Settings { version, registers: Registers::new(&rows), brr, control }
    }

    pub fn cr1(&self) -> u32 {
        self.registers.get(self.control)
    }

    fn cr2(&self) -> u32 {
        self.registers.get(self.control + 4)
    }

    pub fn cr3(&self) -> u32 {
        self.registers.get(self.control + 8)
    }

    pub fn is_on(&self) -> bool {
        is_set(self.cr1(), if self.version == Version::Classic { 13 } else { 0 })
    }

    pub fn transmits(&self) -> bool {
        self.is_on() && is_set(self.cr1(), TRANSMITTER_ON)
    }

    pub fn receives(&self) -> bool {
        self.is_on() && is_set(self.cr1(), RECEIVER_ON)
    }

    pub fn has_fifos(&self) -> bool {
        is_set(self.cr1(), FIFO_ON)
    }

    /// How many words wait behind each shift register.
    pub fn depth(&self) -> usize {
        if self.has_fifos() { FIFO_DEPTH } else { 1 }
    }

    /// The FIFO threshold whose three bits are at this position of CR3.
    pub fn threshold(&self, position: u32) -> usize {
        [1, 2, 4, 6, 7, 8, 8, 8][field(self.cr3(), position, 3) as usize]
    }

    pub fn report_unmodelled_modes(&self, cx: &mut Context) {
        if !self.is_on() {
            return;
        }
        let (mode, bits) = match self.version {
            Version::Classic => ("break and mute mode", 1 << 0 | 1 << 1),
            Version::Modern | Version::LowPower => ("character match and waking from Stop", 1 << 1 | 1 << 14),
        };
        let is_used = |&&(_, cr2, cr3): &&(&str, u32, u32)| self.cr2() & cr2 | self.cr3() & cr3 != 0;
        if let Some(mode) =
            UNMODELLED.iter().find(is_used).map(|row| row.0).or((self.cr1() & bits != 0).then_some(mode))
        {
            cx.report_unmodelled(mode);
        } else if self.cr3() & FLOW_CONTROL != 0 {
            cx.report_ignored("flow control");
        }
    }

    /// The format on the wire, if the baud rate generator runs.
    pub fn format(&self, clock_hz: u32) -> Option<SerialFormat> {
        let cr1 = self.cr1();
        let parity = match field(cr1, 9, 2) {
            2 => Parity::Even,
            3 => Parity::Odd,
            _ => Parity::None,
        };
        let word_bits = 8 + field(cr1, 12, 1) - field(cr1, 28, 1);
        let data_bits = word_bits - u32::from(parity != Parity::None);
        Some(SerialFormat { baud: self.baud(clock_hz)?, data_bits, parity, stop_bits: 1 + field(self.cr2(), 13, 1) })
    }

    fn baud(&self, clock_hz: u32) -> Option<u32> {
        const PRESCALERS: [u32; 12] = [1, 2, 4, 6, 8, 10, 12, 16, 32, 64, 128, 256];
        let clock = u64::from(clock_hz / PRESCALERS[self.registers.get(PRESC).min(11) as usize]);
        let brr = u64::from(self.registers.get(self.brr));
        let (clock, divider, least) = match self.version {
            Version::LowPower => (256 * clock, brr, 0x300),
            _ if is_set(self.cr1(), 15) => (clock, brr >> 4 << 3 | brr & 7, 8),
            _ => (clock, brr, 16),
        };
        (divider >= least).then(|| ((clock + divider / 2) / divider) as u32).filter(|&baud| baud > 0)
    }
}
