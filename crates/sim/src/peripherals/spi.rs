//! SPI as a full-duplex master or slave, edge by edge on its pins (RM0090, chapter 28;
//! RM0440, "Serial peripheral interface").

use std::collections::VecDeque;

use super::{Behaviour, Context, Registers, Write, field, is_set};
use crate::pins::{Edge, Signal, Wave};
use crate::signals::{DmaRequests, Interrupts};
use crate::time::Time;

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const SR: u32 = 0x08;
const DR: u32 = 0x0C;
const I2SCFGR: u32 = 0x1C;
const LAYOUT: [(u32, u32, u32); 5] =
    [(CR1, 0, 0xFFFF), (CR2, 0, 0xF7), (0x10, 7, 0xFFFF), (I2SCFGR, 0, 0xFBF), (0x20, 2, 0x3FF)];

// CR1
const CPHA: u32 = 0;
const CPOL: u32 = 1;
const MSTR: u32 = 2;
const SPE: u32 = 6;
const LSBFIRST: u32 = 7;
const SSI: u32 = 8;
const SSM: u32 = 9;
const DFF: u32 = 11;
/// RXONLY, CRCEN and BIDIMODE.
const UNMODELLED_MODES: u32 = 1 << 10 | 1 << 13 | 1 << 15;
// CR2
const RXDMAEN: u32 = 0;
const TXDMAEN: u32 = 1;
const SSOE: u32 = 2;
const ERRIE: u32 = 5;
const RXNEIE: u32 = 6;
const TXEIE: u32 = 7;
const FRXTH: u32 = 12;
/// LDMA_RX and LDMA_TX.
const ODD_DMA: u32 = 3 << 13;
const FIFO_BYTES: usize = 4;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Version {
    /// Frames of 8 or 16 bits, with a buffer of one frame each way.
    #[default]
    V1,
    /// Frames of 4 to 16 bits, with FIFOs. A 16-bit access moves two short frames.
    V2,
}

#[derive(Clone, Default, PartialEq)]
pub struct Spi {
    version: Version,
    registers: Registers,
    to_send: VecDeque<u16>,
    /// What was last written, which a slave sends again if nothing new comes.
    sending: u16,
    receiving: u16,
    received: VecDeque<u16>,
    /// What DR last gave, which it gives again while nothing new has come.
    last_read: u32,
    overrun: bool,
    mode_fault: bool,
    /// Clock edges so far in this frame.
    edges: u32,
    /// A master's next edge.
    next: Option<Time>,
}

impl Spi {
    pub fn new(version: Version) -> Spi {
        let fifo_control = (version == Version::V2).then_some((CR2, 0x700, 0x7FFF));
        let rows: Vec<_> = LAYOUT.into_iter().chain(fifo_control).collect();
        Spi { version, registers: Registers::new(&rows), ..Spi::default() }
    }

    fn frame_bytes(&self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// How many frames can wait each way.
    fn depth(&self) -> usize {
        if self.version == Version::V1 { 1 } else { FIFO_BYTES / self.frame_bytes() }
    }

    /// How many frames an access of so many bytes moves.
    fn frames_per_access(&self, bytes: u32) -> u32 {
        if self.version == Version::V2 && self.frame_bytes() == 1 && bytes > 1 { 2 } else { 1 }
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
        if self.version == Version::V2 { level(&self.received) << 9 | level(&self.to_send) << 11 } else { 0 }
    }

    fn next_word(&self) -> u16 {
        self.to_send.front().copied().unwrap_or(self.sending)
    }

    fn control(&self, bit: u32) -> bool {
        is_set(self.registers.get(CR1), bit)
    }

    fn option(&self, bit: u32) -> bool {
        is_set(self.registers.get(CR2), bit)
    }

    fn is_slave(&self) -> bool {
        self.control(SPE) && !self.control(MSTR)
    }

    fn is_select_low(&self, cx: &Context) -> bool {
        if self.control(SSM) { !self.control(SSI) } else { cx.pins.input(Signal::new(cx.name, "NSS")) == Some(false) }
    }

    fn bits(&self) -> u32 {
        match (self.version, field(self.registers.get(CR2), 8, 4)) {
            (Version::V1, _) if self.control(DFF) => 16,
            (Version::V2, size @ 3..) => size + 1,
            _ => 8,
        }
    }

    /// Where in a word the frame's nth bit lies.
    fn position(&self, nth: u32) -> u32 {
        if self.control(LSBFIRST) { nth % self.bits() } else { self.bits() - 1 - nth % self.bits() }
    }

    /// The output and the input.
    fn data_lines(&self, cx: &Context) -> (Signal, Signal) {
        let (mosi, miso) = (Signal::new(cx.name, "MOSI"), Signal::new(cx.name, "MISO"));
        if self.control(MSTR) { (mosi, miso) } else { (miso, mosi) }
    }

    fn put_bit(&self, word: u16, nth: u32, cx: &mut Context) {
        cx.pins.output_now(self.data_lines(cx).0, word >> self.position(nth) & 1 == 1);
    }

    /// Between frames: with CPHA clear the first bit must stand before the first edge.
    fn present_first_bit(&self, cx: &mut Context) {
        if !self.control(CPHA) {
            self.put_bit(self.next_word(), 0, cx);
        }
    }

    /// Samples or shifts, as the mode says.
    fn clock_edge(&mut self, cx: &mut Context) {
        let (nth, is_leading) = (self.edges / 2, self.edges.is_multiple_of(2));
        if self.edges == 0 && self.is_slave() {
            self.sending = self.to_send.pop_front().unwrap_or(self.sending);
        }
        self.edges = (self.edges + 1) % (2 * self.bits());
        if is_leading != self.control(CPHA) {
            let bit = cx.pins.input(self.data_lines(cx).1) == Some(true);
            self.receiving |= u16::from(bit) << self.position(nth);
            if nth + 1 == self.bits() {
                let word = std::mem::take(&mut self.receiving);
                self.overrun |= self.received.len() >= self.depth();
                if !self.overrun {
                    self.received.push_back(word);
                }
            }
        } else if self.edges == 0 {
            self.present_first_bit(cx);
        } else {
            self.put_bit(self.sending, self.edges / 2, cx);
        }
    }

    fn half_period(&self, cx: &Context) -> Time {
        Time::of_cycles(1 << field(self.registers.get(CR1), 3, 3), cx.clock_hz)
    }

    /// Puts the lines in their state between frames.
    fn rest(&mut self, cx: &mut Context) {
        (self.edges, self.receiving, self.next) = (0, 0, None);
        let is_master = self.control(MSTR);
        let is_selected_slave = self.is_slave() && self.is_select_low(cx);
        let drives_select = is_master && self.option(SSOE) && !self.control(SSM) && self.control(SPE);
        let clock = is_master.then_some(self.control(CPOL));
        for (line, level) in [("SCK", clock), ("NSS", drives_select.then_some(false)), ("MISO", None), ("MOSI", None)] {
            cx.pins.set_wave(Signal::new(cx.name, line), Wave::from(level));
        }
        if is_master || is_selected_slave {
            self.put_bit(self.next_word(), 0, cx);
        }
    }

    fn configured(&mut self, cx: &mut Context) {
        let select_is_input = self.control(SSM) || !self.option(SSOE);
        if self.control(MSTR) && self.control(SPE) && select_is_input && self.is_select_low(cx) {
            self.mode_fault = true;
            [MSTR, SPE].into_iter().for_each(|bit| self.registers.set_bit(CR1, bit, false));
        }
        self.rest(cx);
        self.rewire(cx);
    }
}

impl Behaviour for Spi {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        match offset {
            DR => {
                if !self.received.is_empty() {
                    let frames = 0..self.frames_per_access(cx.read_size.bytes());
                    self.last_read = frames.map(|n| u32::from(self.received.pop_front().unwrap_or(0)) << (8 * n)).sum();
                }
                self.last_read
            }
            SR => {
                let is_busy = self.edges != 0 || self.next.is_some();
                let flags = [
                    (0, self.has_received()),
                    (1, self.has_room()),
                    (5, self.mode_fault),
                    (6, self.overrun),
                    (7, is_busy),
                ];
                // An overrun clears when DR and then SR have been read.
                self.overrun &= self.received.len() >= self.depth();
                flags.into_iter().map(|(bit, on)| u32::from(on) << bit).sum::<u32>() | self.fifo_levels()
            }
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let before = (self.registers.get(CR1), self.option(SSOE));
        self.registers.write(offset, data);
        match offset {
            CR1 if data.value & UNMODELLED_MODES != 0 => cx.report_unmodelled("CRC, receive-only and one-line modes"),
            CR1 => self.mode_fault = false,
            CR2 if self.registers.get(CR2) & ODD_DMA != 0 => cx.report_unmodelled("packed DMA of an odd length"),
            I2SCFGR if is_set(data.value, 11) => cx.report_unmodelled("I2S mode"),
            DR => {
                for frame in 0..self.frames_per_access(data.lanes.count_ones() / 8) {
                    self.to_send.truncate(self.depth() - 1);
                    self.to_send.push_back((data.value >> (8 * frame)) as u16);
                }
                if self.is_slave() && self.edges == 0 && self.is_select_low(cx) {
                    self.present_first_bit(cx);
                }
                let is_unwired = |pin| !cx.pins.is_connected(pin);
                if self.control(MSTR)
                    && cx.gap.is_none()
                    && cx.pins.routed(self.data_lines(cx).1).is_some_and(is_unwired)
                {
                    cx.report_absent_device();
                }
            }
            _ => {}
        }
        if before != (self.registers.get(CR1), self.option(SSOE)) {
            self.configured(cx);
        }
        self.advance(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Spi::new(self.version);
        self.configured(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        if !self.control(MSTR) || !self.control(SPE) || self.next.is_some_and(|at| at > cx.now) {
            return;
        }
        let is_due = self.next.take().is_some();
        if cx.clock_hz == 0 {
            return;
        }
        if is_due {
            cx.pins.output_now(Signal::new(cx.name, "SCK"), self.edges.is_multiple_of(2) != self.control(CPOL));
            self.clock_edge(cx);
        }
        if self.edges == 0 {
            let Some(word) = self.to_send.pop_front() else { return };
            self.sending = word;
            self.present_first_bit(cx);
        }
        self.next = Some(cx.now + self.half_period(cx));
    }

    fn deadline(&self) -> Option<Time> {
        self.next
    }

    fn interrupts(&self) -> Interrupts {
        let causes =
            [(TXEIE, self.has_room()), (RXNEIE, self.has_received()), (ERRIE, self.overrun || self.mode_fault)];
        Interrupts(causes.into_iter().any(|(enable, on)| on && self.option(enable)).into())
    }

    fn dma_requests(&self) -> DmaRequests {
        DmaRequests { rx: self.option(RXDMAEN) && self.has_received(), tx: self.option(TXDMAEN) && self.has_room() }
    }

    fn rewire(&mut self, cx: &mut Context) {
        let lines = ["SCK", "NSS"].into_iter().filter(|_| self.is_slave());
        let pins: Vec<_> = lines.filter_map(|line| cx.pins.routed(Signal::new(cx.name, line))).collect();
        cx.watch(&pins);
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        if cx.pins.routed(Signal::new(cx.name, "SCK")) != Some(edge.pin) {
            if !self.control(SSM) {
                self.rest(cx);
            }
        } else if self.is_select_low(cx) && (edge.high != self.control(CPOL)) == self.edges.is_multiple_of(2) {
            self.clock_edge(cx);
        }
    }
}
