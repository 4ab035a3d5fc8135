//! The USART's register maps and what its control registers mean.

use crate::peripherals::{Context, Registers, field, is_set};
use crate::pins::{Parity, SerialFormat, Signal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    /// With SR and DR.
    Classic,
    /// With ISR, ICR, RDR and TDR.
    Modern,
    /// The same with LPUART's baud rate generator.
    LowPower,
}

/// A bit of CR1, CR2 or CR3. One that the classic version lacks, or uses otherwise, reads as clear there.
#[derive(Clone, Copy)]
pub enum Bit {
    Any(u32, u32),
    Modern(u32, u32),
}

pub const RE: Bit = Bit::Any(1, 2);
pub const TE: Bit = Bit::Any(1, 3);
pub const UESM: Bit = Bit::Modern(1, 1);
pub const WAKES_ON_ADDRESS: Bit = Bit::Any(1, 11);
pub const MME: Bit = Bit::Modern(1, 13);
pub const FIFOEN: Bit = Bit::Modern(1, 29);
pub const ADDM7: Bit = Bit::Modern(2, 4);
pub const LBDL: Bit = Bit::Any(2, 5);
pub const LBCL: Bit = Bit::Any(2, 8);
pub const CPHA: Bit = Bit::Any(2, 9);
pub const CPOL: Bit = Bit::Any(2, 10);
pub const CLKEN: Bit = Bit::Any(2, 11);
pub const LINEN: Bit = Bit::Any(2, 14);
pub const SWAP: Bit = Bit::Modern(2, 15);
pub const RXINV: Bit = Bit::Modern(2, 16);
pub const TXINV: Bit = Bit::Modern(2, 17);
pub const DATAINV: Bit = Bit::Modern(2, 18);
pub const MSBFIRST: Bit = Bit::Modern(2, 19);
pub const ABREN: Bit = Bit::Modern(2, 20);
pub const RTOEN: Bit = Bit::Modern(2, 23);
pub const EIE: Bit = Bit::Any(3, 0);
pub const HDSEL: Bit = Bit::Any(3, 3);
pub const DMAR: Bit = Bit::Any(3, 6);
pub const DMAT: Bit = Bit::Any(3, 7);
pub const RTSE: Bit = Bit::Any(3, 8);
pub const CTSE: Bit = Bit::Any(3, 9);
pub const OVRDIS: Bit = Bit::Modern(3, 12);
pub const DEM: Bit = Bit::Modern(3, 14);
pub const DEP: Bit = Bit::Modern(3, 15);

const UNMODELLED: [(Bit, &str); 3] =
    [(Bit::Modern(2, 0), "synchronous slave mode"), (Bit::Any(3, 1), "IrDA mode"), (Bit::Any(3, 5), "smartcard mode")];
const RTOR: u32 = 0x14;
const PRESC: u32 = 0x2C;
/// The writable bits of each register. The classic CR1's SBK and RWU are kept elsewhere.
const CLASSIC_MASKS: [u32; 7] = [0, 0, 0xFFFF, 0xBFFC, 0x7F6F, 0xFFF, 0xFFFF];
const MODERN_MASKS: [u32; 6] = [0x1FFF_FFFF, 0xFFFF_FF70, 0x01FE_FFFF, 0xF_FFFF, 0xFFFF, !0];
const FIFO_MASKS: [u32; 12] = [!0, !0, !0, 0xF_FFFF, 0xFFFF, !0, 0, 0, 0, 0, 0, 0xF];

#[derive(Clone, PartialEq)]
pub struct Settings {
    pub version: Version,
    /// One where there are no FIFOs.
    pub fifo_depth: usize,
    pub registers: Registers,
    brr: u32,
    /// The offset of CR1, which CR2 and CR3 follow.
    control: u32,
}

impl Settings {
    pub fn new(version: Version, fifo_depth: usize) -> Settings {
        let (brr, control, masks): (_, _, &[_]) = match (version, fifo_depth) {
            (Version::Classic, _) => (0x08, 0x0C, &CLASSIC_MASKS),
            (_, 1) => (0x0C, 0x00, &MODERN_MASKS),
            _ => (0x0C, 0x00, &FIFO_MASKS),
        };
        let rows: Vec<_> = (0..).zip(masks).map(|(index, &writable)| (4 * index, 0, writable)).collect();
        Settings { version, fifo_depth, registers: Registers::new(&rows), brr, control }
    }

    /// CR1, CR2 or CR3.
    pub fn cr(&self, number: u32) -> u32 {
        self.registers.get(self.control + 4 * (number - 1))
    }

    pub fn is(&self, bit: Bit) -> bool {
        match bit {
            Bit::Modern(..) if self.version == Version::Classic => false,
            Bit::Any(number, bit) | Bit::Modern(number, bit) => is_set(self.cr(number), bit),
        }
    }

    pub fn is_on(&self) -> bool {
        is_set(self.cr(1), if self.version == Version::Classic { 13 } else { 0 })
    }

    pub fn transmits(&self) -> bool {
        self.is_on() && self.is(TE)
    }

    pub fn receives(&self) -> bool {
        self.is_on() && self.is(RE)
    }

    pub fn output(&self, unit: &'static str) -> Signal {
        Signal::new(unit, if self.is(SWAP) { "RX" } else { "TX" })
    }

    pub fn input(&self, unit: &'static str) -> Signal {
        Signal::new(unit, if self.is(SWAP) == self.is(HDSEL) { "RX" } else { "TX" })
    }

    /// How many words wait behind each shift register.
    pub fn depth(&self) -> usize {
        if self.is(FIFOEN) { self.fifo_depth } else { 1 }
    }

    /// The FIFO threshold whose three bits are at this position of CR3.
    pub fn threshold(&self, position: u32) -> usize {
        [1, 2, 4, 6, 7, 8, 8, 8][field(self.cr(3), position, 3) as usize] * self.fifo_depth / 8
    }

    /// The node's address, or the character to match.
    pub fn address(&self) -> u32 {
        if self.version == Version::Classic { self.cr(2) & 0xF } else { self.cr(2) >> 24 }
    }

    /// The receiver's timeout, in bits.
    pub fn timeout(&self) -> Option<u32> {
        self.is(RTOEN).then(|| field(self.registers.get(RTOR), 0, 24))
    }

    /// Turns data into what is on the wire, or back.
    pub fn encode(&self, data: u32, format: SerialFormat) -> u32 {
        let data = if self.is(DATAINV) { !data } else { data };
        format.data(if self.is(MSBFIRST) { data.reverse_bits() >> (32 - format.data_bits) } else { data })
    }

    pub fn report_unmodelled_modes(&self, cx: &mut Context) {
        if let Some((_, mode)) = UNMODELLED.iter().find(|(bit, _)| self.is_on() && self.is(*bit)) {
            cx.report_unmodelled(mode);
        }
    }

    /// The format on the wire, if the baud rate generator runs.
    pub fn format(&self, clock_hz: u32) -> Option<SerialFormat> {
        let cr1 = self.cr(1);
        let parity = match field(cr1, 9, 2) {
            2 => Parity::Even,
            3 => Parity::Odd,
            _ => Parity::None,
        };
        let word_bits = 8 + field(cr1, 12, 1) - field(cr1, 28, 1);
        let data_bits = word_bits - u32::from(parity != Parity::None);
        Some(SerialFormat { baud: self.baud(clock_hz)?, data_bits, parity, stop_bits: 1 + field(self.cr(2), 13, 1) })
    }

    /// Sets BRR for a bit of so many cycles of the clock.
    pub fn measure(&mut self, cycles: u64) {
        let divider = (cycles / u64::from(self.prescaler())).min(0xFFFF) as u32;
        let brr = if self.oversamples_by_8() { (divider >> 3 << 4 | divider & 7) & 0xFFFF } else { divider };
        self.registers.set(self.brr, brr);
    }

    fn prescaler(&self) -> u32 {
        [1, 2, 4, 6, 8, 10, 12, 16, 32, 64, 128, 256][self.registers.get(PRESC).min(11) as usize]
    }

    fn oversamples_by_8(&self) -> bool {
        is_set(self.cr(1), 15)
    }

    fn baud(&self, clock_hz: u32) -> Option<u32> {
        let clock = u64::from(clock_hz / self.prescaler());
        let brr = u64::from(self.registers.get(self.brr));
        let (clock, divider, least) = match self.version {
            Version::LowPower => (256 * clock, brr, 0x300),
            _ if self.oversamples_by_8() => (clock, brr >> 4 << 3 | brr & 7, 8),
            _ => (clock, brr, 16),
        };
        (divider >= least).then(|| ((clock + divider / 2) / divider) as u32).filter(|&baud| baud > 0)
    }
}
