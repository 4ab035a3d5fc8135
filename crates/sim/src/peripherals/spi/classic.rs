//! The SPI with one data register (RM0090, chapter 28), and its version with FIFOs (RM0440, "Serial peripheral
//! interface").

use std::collections::VecDeque;

use super::checksum::{Checksum, Polynomial};
use super::{Controller, Format, Select};
use crate::cpu::Size;
use crate::peripherals::{Context, Field, Registers, Write, field, is_set};
use crate::signals::DmaRequests;

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const SR: u32 = 0x08;
const DR: u32 = 0x0C;
const CRCPR: u32 = 0x10;
const RXCRCR: u32 = 0x14;
const TXCRCR: u32 = 0x18;
const I2SCFGR: u32 = 0x1C;
const LAYOUT: [(u32, u32, u32); 5] =
    [(CR1, 0, 0xFFFF), (CR2, 0, 0xF7), (CRCPR, 7, 0xFFFF), (I2SCFGR, 0, 0x1FBF), (0x20, 2, 0x3FF)];

// CR1
const CPHA: u32 = 0;
const CPOL: u32 = 1;
const MSTR: u32 = 2;
const SPE: u32 = 6;
const LSBFIRST: u32 = 7;
const SSI: u32 = 8;
const SSM: u32 = 9;
const RXONLY: u32 = 10;
/// The frame has 16 bits, or where there are FIFOs the CRC has.
const WIDE: u32 = 11;
const CRCNEXT: u32 = 12;
const CRCEN: u32 = 13;
const BIDIOE: u32 = 14;
const BIDIMODE: u32 = 15;
// CR2
const RXDMAEN: u32 = 0;
const TXDMAEN: u32 = 1;
const SSOE: u32 = 2;
const NSSP: u32 = 3;
const ERRIE: u32 = 5;
const RXNEIE: u32 = 6;
const TXEIE: u32 = 7;
const FRXTH: u32 = 12;
// SR
const CRCERR: u32 = 1 << 4;
const MODF: u32 = 1 << 5;
const OVR: u32 = 1 << 6;

const UNMODELLED: [(Field, &str); 3] = [
    (Field::bit(CR2, 4), "TI frames"),
    (Field::new(CR2, 13, 2), "packed DMA of an odd length"),
    (Field::bit(I2SCFGR, 10), "I2S mode"),
];
const FIFO_BYTES: usize = 4;

#[derive(Clone, Default, PartialEq)]
pub struct Classic {
    /// With them, frames have 4 to 16 bits, and a 16-bit access moves two short ones.
    has_fifos: bool,
    registers: Registers,
    to_send: VecDeque<u16>,
    /// What was last sent, which a slave sends again if nothing new comes.
    last_sent: u16,
    received: VecDeque<u16>,
    /// What DR last gave, which it gives again while nothing new has come.
    last_read: u32,
    errors: u32,
    checksum: Checksum,
    /// Data has gone out since the last CRC.
    owes_checksum: bool,
}

impl Classic {
    pub fn new(has_fifos: bool) -> Classic {
        let rows: Vec<_> = LAYOUT.into_iter().chain(has_fifos.then_some((CR2, 0x700, 0x7FFF))).collect();
        Classic { has_fifos, registers: Registers::new(&rows), ..Classic::default() }
    }

    fn control(&self, bit: u32) -> bool {
        is_set(self.registers.get(CR1), bit)
    }

    fn option(&self, bit: u32) -> bool {
        is_set(self.registers.get(CR2), bit)
    }

    fn bits(&self) -> u32 {
        match (self.has_fifos, field(self.registers.get(CR2), 8, 4)) {
            (false, _) if self.control(WIDE) => 16,
            (true, size @ 3..) => size + 1,
            _ => 8,
        }
    }

    fn frame_bytes(&self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// How many frames can wait each way.
    fn depth(&self) -> usize {
        if self.has_fifos { FIFO_BYTES / self.frame_bytes() } else { 1 }
    }

    /// How many frames an access of so many bytes moves.
    fn frames_per_access(&self, bytes: u32) -> u32 {
        if self.has_fifos && self.frame_bytes() == 1 && bytes > 1 { 2 } else { 1 }
    }

    /// RXNE.
    fn has_received(&self) -> bool {
        self.received.len() >= self.frames_per_access(if self.option(FRXTH) { 1 } else { 2 }) as usize
    }

    /// TXE.
    fn has_room(&self) -> bool {
        self.to_send.len() <= self.depth() / 2
    }

    /// FRLVL and FTLVL.
    fn fifo_levels(&self) -> u32 {
        let level = |fifo: &VecDeque<u16>| (fifo.len() * self.frame_bytes()).min(3) as u32;
        if self.has_fifos { level(&self.received) << 9 | level(&self.to_send) << 11 } else { 0 }
    }

    fn polynomial(&self) -> Polynomial {
        let bits = if self.control(WIDE) { 16 } else { 8 };
        Polynomial { value: self.registers.get(CRCPR), bits, bits_sent: bits }
    }

    /// DMA refills the queue at once, so an empty one means that its transfer has ended.
    fn checksum_is_next(&self) -> bool {
        let is_asked = self.control(CRCNEXT) || self.option(TXDMAEN) && self.owes_checksum;
        self.control(CRCEN) && (self.checksum.is_under_way() || is_asked && self.to_send.is_empty())
    }
}

impl Controller for Classic {
    const FINISHES_FRAME: bool = true;
    const STATUS: u32 = SR;

    fn reset(&mut self) {
        *self = Classic::new(self.has_fifos);
    }

    fn read(&mut self, offset: u32, size: Size, is_busy: bool) -> u32 {
        match offset {
            DR => {
                if !self.received.is_empty() {
                    let frames = 0..self.frames_per_access(size.bytes());
                    self.last_read = frames.map(|n| u32::from(self.received.pop_front().unwrap_or(0)) << (8 * n)).sum();
                }
                self.last_read
            }
            SR => {
                let flags = u32::from(self.has_received()) | u32::from(self.has_room()) << 1 | u32::from(is_busy) << 7;
                let status = flags | self.errors | self.fifo_levels();
                // An overrun clears when DR and then SR have been read.
                if self.received.len() < self.depth() {
                    self.errors &= !OVR;
                }
                status
            }
            RXCRCR => self.checksum.received,
            TXCRCR => self.checksum.sent,
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let had_checksum = self.control(CRCEN);
        self.registers.write(offset, data);
        cx.report_if_set(&UNMODELLED, offset, data);
        match offset {
            CR1 => self.errors &= !MODF,
            SR => self.errors &= !(data.zeros() & CRCERR),
            DR => {
                for frame in 0..self.frames_per_access(data.lanes.count_ones() / 8) {
                    self.to_send.truncate(self.depth() - 1);
                    self.to_send.push_back((data.value >> (8 * frame)) as u16);
                }
            }
            _ => {}
        }
        if self.control(CRCEN) && !had_checksum {
            (self.checksum, self.owes_checksum) = (Checksum::default(), false);
        }
    }

    fn format(&self) -> Format {
        let (is_master, has_one_line) = (self.control(MSTR), self.control(BIDIMODE));
        let format = Format {
            is_on: self.control(SPE),
            is_master,
            bits: self.bits(),
            cpol: self.control(CPOL),
            cpha: self.control(CPHA),
            lsb_first: self.control(LSBFIRST),
            divider: 2 << field(self.registers.get(CR1), 3, 3),
            select: match (self.control(SSM), self.control(SSI)) {
                _ if is_master && self.option(SSOE) => Select::Output(false),
                (true, true) => Select::Unselected,
                (true, false) => Select::Selected,
                (false, _) => Select::Input(false),
            },
            ..Format::default()
        };
        let sends = if has_one_line { self.control(BIDIOE) } else { !self.control(RXONLY) };
        format.with_lines(sends, !(has_one_line && sends), has_one_line, false)
    }

    fn keeps_selecting(&self) -> bool {
        !self.option(NSSP) || self.control(CPHA)
    }

    fn note_mode_fault(&mut self) {
        self.errors |= MODF;
        [MSTR, SPE].into_iter().for_each(|bit| self.registers.set_bit(CR1, bit, false));
    }

    /// A master that only receives clocks for as long as it is on.
    fn has_frame(&self, format: &Format) -> bool {
        !self.to_send.is_empty() || self.checksum_is_next() || format.output.is_none()
    }

    fn next_word(&self, format: &Format) -> u32 {
        match self.checksum_is_next() {
            true => self.checksum.next_frame(self.polynomial(), format),
            false => self.to_send.front().copied().unwrap_or(self.last_sent).into(),
        }
    }

    fn begin_frame(&mut self, format: &Format) {
        if self.checksum_is_next() {
            self.checksum.begin_frame();
            self.owes_checksum = false;
            return self.registers.set_bit(CR1, CRCNEXT, false);
        }
        let word = self.to_send.pop_front();
        self.last_sent = word.unwrap_or(self.last_sent);
        if self.control(CRCEN) {
            self.checksum.sent = self.polynomial().add(self.checksum.sent, self.last_sent.into(), format);
            self.owes_checksum |= word.is_some();
        }
    }

    fn finish_frame(&mut self, word: u32, format: &Format) {
        if self.checksum.is_under_way() {
            let (is_right, is_last) = self.checksum.check(word, self.polynomial(), format);
            self.errors |= if is_right || format.input.is_none() { 0 } else { CRCERR };
            if is_last && self.has_fifos {
                self.checksum = Checksum::default();
            }
        } else if self.control(CRCEN) {
            self.checksum.received = self.polynomial().add(self.checksum.received, word, format);
        }
        if format.input.is_none() {
        } else if self.received.len() >= self.depth() {
            self.errors |= OVR;
        } else if self.errors & OVR == 0 {
            self.received.push_back(word as u16);
        }
    }

    fn interrupt(&self) -> bool {
        let causes = [(TXEIE, self.has_room()), (RXNEIE, self.has_received()), (ERRIE, self.errors != 0)];
        causes.into_iter().any(|(enable, on)| on && self.option(enable))
    }

    fn dma_requests(&self) -> DmaRequests {
        DmaRequests { rx: self.option(RXDMAEN) && self.has_received(), tx: self.option(TXDMAEN) && self.has_room() }
    }
}
