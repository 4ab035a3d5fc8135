//! The SPI with TXDR, RXDR and a frame counter (RM0433, "Serial peripheral interface").

use std::collections::VecDeque;

use super::checksum::{Checksum, Polynomial};
use super::{Controller, Format, Select};
use crate::cpu::Size;
use crate::peripherals::{Context, Field, Registers, Write};
use crate::signals::DmaRequests;

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const CFG1: u32 = 0x08;
const CFG2: u32 = 0x0C;
const IER: u32 = 0x10;
const SR: u32 = 0x14;
const IFCR: u32 = 0x18;
const AUTOCR: u32 = 0x1C;
const TXDR: u32 = 0x20;
const RXDR: u32 = 0x30;
const CRCPOLY: u32 = 0x40;
const TXCRC: u32 = 0x44;
const RXCRC: u32 = 0x48;
const UDRDR: u32 = 0x4C;
const I2SCFGR: u32 = 0x50;
const LAYOUT: [(u32, u32, u32); 9] = [
    (CR1, 0, 0x1_F901),
    (CR2, 0, !0),
    (CFG1, 0x7_0007, 0xF05F_DFFF),
    (CFG2, 0, 0xF7FE_E0FF),
    (IER, 0, 0x7FF),
    (AUTOCR, 0, 0x3F_0000),
    (CRCPOLY, 0x107, !0),
    (UDRDR, 0, !0),
    (I2SCFGR, 0, 0x03FF_7FBF),
];

const SPE: Field = Field::bit(CR1, 0);
const MASRX: Field = Field::bit(CR1, 8);
const CSTART: Field = Field::bit(CR1, 9);
const CSUSP: Field = Field::bit(CR1, 10);
const HDDIR: Field = Field::bit(CR1, 11);
const SSI: Field = Field::bit(CR1, 12);
const CRC33_17: Field = Field::bit(CR1, 13);
const RCRCINI: Field = Field::bit(CR1, 14);
const TCRCINI: Field = Field::bit(CR1, 15);
const TSIZE: Field = Field::new(CR2, 0, 16);
const DSIZE: Field = Field::new(CFG1, 0, 5);
const FTHLV: Field = Field::new(CFG1, 5, 4);
const RXDMAEN: Field = Field::bit(CFG1, 14);
const TXDMAEN: Field = Field::bit(CFG1, 15);
const CRCSIZE: Field = Field::new(CFG1, 16, 5);
const CRCEN: Field = Field::bit(CFG1, 22);
const MBR: Field = Field::new(CFG1, 28, 3);
const BPASS: Field = Field::bit(CFG1, 31);
const IOSWP: Field = Field::bit(CFG2, 15);
const COMM: Field = Field::new(CFG2, 17, 2);
const MASTER: Field = Field::bit(CFG2, 22);
const LSBFRST: Field = Field::bit(CFG2, 23);
const CPHA: Field = Field::bit(CFG2, 24);
const CPOL: Field = Field::bit(CFG2, 25);
const SSM: Field = Field::bit(CFG2, 26);
const SSIOP: Field = Field::bit(CFG2, 28);
const SSOE: Field = Field::bit(CFG2, 29);
/// Each counts only once the SPI is on.
const UNMODELLED: [(Field, &str); 5] = [
    (Field::new(CR2, 16, 16), "reloaded transfer sizes"),
    (Field::bit(CFG2, 13), "RDY input"),
    (Field::new(CFG2, 19, 3), "TI frames"),
    (Field::bit(AUTOCR, 21), "triggers"),
    (Field::bit(I2SCFGR, 0), "I2S mode"),
];

// SR. Up to MODF, IER has each one's interrupt enable in the same place.
const RXP: u32 = 1 << 0;
const TXP: u32 = 1 << 1;
const DXP: u32 = 1 << 2;
const EOT: u32 = 1 << 3;
const TXTF: u32 = 1 << 4;
const UDR: u32 = 1 << 5;
const OVR: u32 = 1 << 6;
const CRCE: u32 = 1 << 7;
const MODF: u32 = 1 << 9;
const SUSP: u32 = 1 << 11;
const TXC: u32 = 1 << 12;
const RXWNE: u32 = 1 << 15;

#[derive(Clone, Default, PartialEq)]
pub struct Modern {
    fifo_bytes: usize,
    registers: Registers,
    /// Those that IFCR clears.
    flags: u32,
    transfer: Transfer,
}

/// What clearing SPE forgets.
#[derive(Clone, Default, PartialEq)]
struct Transfer {
    to_send: VecDeque<u32>,
    received: VecDeque<u32>,
    /// Frames of data that have been queued, begun and finished.
    queued: u32,
    begun: u32,
    finished: u32,
    is_in_frame: bool,
    suspends: bool,
    checksum: Checksum,
}

impl Modern {
    pub fn new(fifo_bytes: usize) -> Modern {
        Modern { fifo_bytes, registers: Registers::new(&LAYOUT), ..Modern::default() }
    }

    fn is(&self, field: Field) -> bool {
        self.registers.is_set(field)
    }

    fn bits(&self) -> u32 {
        self.registers.field(DSIZE).max(3) + 1
    }

    fn depth(&self) -> usize {
        self.fifo_bytes / self.bits().div_ceil(8) as usize
    }

    /// Where in an access of so many bytes each of its frames lies.
    fn shifts(&self, bytes: u32) -> impl Iterator<Item = u32> + use<> {
        (0..8 * bytes).step_by(self.bits().next_power_of_two().max(8) as usize)
    }

    /// Whether so many frames make up the whole transfer. With TSIZE zero it has no end.
    fn is_all(&self, frames: u32) -> bool {
        (1..=frames).contains(&self.registers.field(TSIZE))
    }

    fn status(&self) -> u32 {
        let Transfer { to_send, received, finished, is_in_frame, .. } = &self.transfer;
        let packet = self.registers.field(FTHLV) as usize + 1;
        let (has_packet, has_room) = (received.len() >= packet, to_send.len() + packet <= self.depth());
        let is_complete = match self.is(TSIZE) && self.is(SPE) {
            true => self.flags & EOT != 0,
            false => to_send.is_empty() && !is_in_frame,
        };
        let per_word = self.shifts(4).count();
        let levels = [
            (RXP, has_packet),
            (TXP, has_room),
            (DXP, has_packet && has_room),
            (TXC, is_complete),
            (RXWNE, received.len() >= per_word),
        ];
        let counts =
            ((received.len() % per_word) as u32) << 13 | self.registers.field(TSIZE).saturating_sub(*finished) << 16;
        levels.into_iter().filter(|level| level.1).fold(self.flags | counts, |status, level| status | level.0)
    }

    /// Its length is given by its top bit, unless that does not fit in the register.
    fn polynomial(&self) -> Polynomial {
        let value = self.registers.get(CRCPOLY);
        let bits = if self.is(CRC33_17) { 2 * self.fifo_bytes as u32 } else { value.max(2).ilog2() };
        Polynomial { value, bits, bits_sent: self.registers.field(CRCSIZE) + 1 }
    }

    fn checksum_is_next(&self) -> bool {
        self.is(CRCEN) && self.is_all(self.transfer.begun)
    }

    fn restart_counts(&mut self) {
        let initial = |ones| if self.is(ones) { !0 >> (32 - self.polynomial().bits) } else { 0 };
        let checksum = Checksum::starting(initial(TCRCINI), initial(RCRCINI));
        let Transfer { to_send, received, .. } = std::mem::take(&mut self.transfer);
        self.transfer = Transfer { queued: to_send.len() as u32, to_send, received, checksum, ..Transfer::default() };
    }

    fn stop_with(&mut self, flag: u32) {
        (self.flags, self.transfer.suspends) = (self.flags | flag, false);
        self.registers.set_field(CSTART, false);
    }

    fn queue(&mut self, data: Write) {
        for shift in self.shifts(data.lanes.count_ones() / 8) {
            if self.transfer.to_send.len() < self.depth() && !self.is_all(self.transfer.queued) {
                self.transfer.to_send.push_back(data.value >> shift);
                self.transfer.queued = self.transfer.queued.saturating_add(1);
                if self.is_all(self.transfer.queued) {
                    self.flags |= TXTF;
                    self.registers.set(IER, self.registers.get(IER) & !(TXP | DXP));
                }
            }
        }
    }
}

impl Controller for Modern {
    const FINISHES_FRAME: bool = false;
    const STATUS: u32 = SR;

    fn reset(&mut self) {
        *self = Modern::new(self.fifo_bytes);
    }

    fn read(&mut self, offset: u32, size: Size, _: bool) -> u32 {
        match offset {
            SR => self.status(),
            RXDR => self.shifts(size.bytes()).map(|at| self.transfer.received.pop_front().unwrap_or(0) << at).sum(),
            TXCRC => self.transfer.checksum.sent,
            RXCRC => self.transfer.checksum.received,
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let was_on = self.is(SPE);
        match offset {
            CFG1 if was_on => {
                self.registers.write(CFG1, Write { value: data.value & 0xC000, lanes: data.lanes & 0xC000 })
            }
            CFG2 | CRCPOLY | UDRDR if was_on => {}
            TXDR if was_on => self.queue(data),
            IFCR => {
                if self.flags & data.value & EOT != 0 {
                    self.restart_counts();
                }
                self.flags &= !data.value;
            }
            _ => self.registers.write(offset, data),
        }
        if !self.is(SPE) {
            // embassy's driver never clears EOT or OVR before its next transfer, and works on silicon.
            (self.transfer, self.flags) = (Transfer::default(), self.flags & MODF);
            return self.registers.set_field(CSTART, false);
        }
        if !was_on {
            self.restart_counts();
            UNMODELLED.iter().filter(|(mode, _)| self.is(*mode)).for_each(|(_, mode)| cx.report_unmodelled(mode));
        }
        if CSTART.is_set_by(offset, data) && self.is(MASTER) {
            self.registers.set_field(CSTART, true);
        }
        self.transfer.suspends |= CSUSP.is_set_by(offset, data) && self.is(CSTART);
        if self.transfer.suspends && !self.transfer.is_in_frame {
            self.stop_with(SUSP);
        }
    }

    fn format(&self) -> Format {
        let (is_master, active) = (self.is(MASTER), self.is(SSIOP));
        let format = Format {
            is_on: self.is(SPE),
            is_master,
            bits: self.bits(),
            cpol: self.is(CPOL),
            cpha: self.is(CPHA),
            lsb_first: self.is(LSBFRST),
            divider: if self.is(BPASS) { 1 } else { 2 << self.registers.field(MBR) },
            select: match self.is(SSM) {
                _ if is_master && self.is(SSOE) => Select::Output(active),
                true if self.is(SSI) == active => Select::Selected,
                true => Select::Unselected,
                false => Select::Input(active),
            },
            ..Format::default()
        };
        let mode = self.registers.field(COMM);
        let (sends, receives) =
            [(true, true), (true, false), (false, true), (self.is(HDDIR), !self.is(HDDIR))][mode as usize];
        format.with_lines(sends, receives, mode == 3, self.is(IOSWP))
    }

    fn keeps_selecting(&self) -> bool {
        self.is(CSTART)
    }

    fn note_mode_fault(&mut self) {
        self.flags |= MODF;
        [MASTER, SPE, CSTART].into_iter().for_each(|bit| self.registers.set_field(bit, false));
    }

    fn has_frame(&self, format: &Format) -> bool {
        let Transfer { to_send, received, begun, .. } = &self.transfer;
        let has_data = !self.is_all(*begun) && (format.output.is_none() || !to_send.is_empty());
        let would_overrun = self.is(MASRX) && received.len() >= self.depth();
        self.is(CSTART) && self.flags & EOT == 0 && (has_data && !would_overrun || self.checksum_is_next())
    }

    fn next_word(&self, format: &Format) -> u32 {
        match self.checksum_is_next() {
            true => self.transfer.checksum.next_frame(self.polynomial(), format),
            false => self.transfer.to_send.front().copied().unwrap_or(self.registers.get(UDRDR)),
        }
    }

    fn begin_frame(&mut self, format: &Format) {
        self.transfer.is_in_frame = true;
        if self.checksum_is_next() {
            return self.transfer.checksum.begin_frame();
        }
        if self.is(CRCEN) {
            let sent = self.polynomial().add(self.transfer.checksum.sent, self.next_word(format), format);
            self.transfer.checksum.sent = sent;
        }
        if self.transfer.to_send.pop_front().is_none() && format.output.is_some() && self.flags & EOT == 0 {
            self.flags |= UDR;
        }
        self.transfer.begun = self.transfer.begun.saturating_add(1);
    }

    fn finish_frame(&mut self, word: u32, format: &Format) {
        let (polynomial, depth) = (self.polynomial(), self.depth());
        self.transfer.is_in_frame = false;
        let is_last = if self.transfer.checksum.is_under_way() {
            let (is_right, is_last) = self.transfer.checksum.check(word, polynomial, format);
            self.flags |= if is_right || format.input.is_none() { 0 } else { CRCE };
            is_last
        } else {
            if self.is(CRCEN) {
                self.transfer.checksum.received = polynomial.add(self.transfer.checksum.received, word, format);
            }
            match format.input {
                Some(_) if self.transfer.received.len() >= depth => self.flags |= OVR,
                Some(_) => self.transfer.received.push_back(word),
                None => {}
            }
            self.transfer.finished = self.transfer.finished.saturating_add(1);
            self.is_all(self.transfer.finished) && !self.is(CRCEN)
        };
        if is_last {
            self.stop_with(EOT);
        } else if self.transfer.suspends {
            self.stop_with(SUSP);
        }
    }

    fn interrupt(&self) -> bool {
        let enabled = self.registers.get(IER);
        let enabled = if enabled & EOT != 0 { enabled | SUSP | TXC } else { enabled };
        enabled != 0 && enabled & if self.is(SPE) { self.status() } else { self.flags } != 0
    }

    fn dma_requests(&self) -> DmaRequests {
        if !self.is(SPE) || !self.is(RXDMAEN) && !self.is(TXDMAEN) {
            return DmaRequests::default();
        }
        let (status, Transfer { received, queued, finished, .. }) = (self.status(), &self.transfer);
        // The last packet may be short.
        let has_rest = self.is_all(*finished) && !received.is_empty();
        DmaRequests {
            rx: self.is(RXDMAEN) && (status & RXP != 0 || has_rest),
            tx: self.is(TXDMAEN) && status & TXP != 0 && !self.is_all(*queued),
        }
    }
}
