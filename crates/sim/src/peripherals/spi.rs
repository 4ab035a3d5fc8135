//! SPI as a full-duplex master or slave, edge by edge on its pins (RM0090, chapter 28).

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

#[derive(Clone, Default, PartialEq)]
pub struct Spi {
    registers: Registers,
    to_send: Option<u16>,
    /// What was last written, which a slave sends again if nothing new comes.
    sending: u16,
    receiving: u16,
    received: u16,
    has_received: bool,
    overrun: bool,
    mode_fault: bool,
    /// Clock edges so far in this frame.
    edges: u32,
    /// A master's next edge.
    next: Option<Time>,
}

impl Spi {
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
        if self.control(DFF) { 16 } else { 8 }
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
            self.put_bit(self.to_send.unwrap_or(self.sending), 0, cx);
        }
    }

    /// Samples or shifts, as the mode says.
    fn clock_edge(&mut self, cx: &mut Context) {
        let (nth, is_leading) = (self.edges / 2, self.edges.is_multiple_of(2));
        if self.edges == 0 && self.is_slave() {
            self.sending = self.to_send.take().unwrap_or(self.sending);
        }
        self.edges = (self.edges + 1) % (2 * self.bits());
        if is_leading != self.control(CPHA) {
            let bit = cx.pins.input(self.data_lines(cx).1) == Some(true);
            self.receiving |= u16::from(bit) << self.position(nth);
            if nth + 1 == self.bits() {
                let word = std::mem::take(&mut self.receiving);
                self.overrun |= self.has_received;
                if !self.overrun {
                    (self.received, self.has_received) = (word, true);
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
            self.put_bit(self.to_send.unwrap_or(self.sending), 0, cx);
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
    fn read(&mut self, offset: u32, _: &mut Context) -> u32 {
        match offset {
            DR => {
                self.has_received = false;
                self.received.into()
            }
            SR => {
                let is_busy = self.edges != 0 || self.next.is_some();
                let flags = [
                    (0, self.has_received),
                    (1, self.to_send.is_none()),
                    (5, self.mode_fault),
                    (6, self.overrun),
                    (7, is_busy),
                ];
                // An overrun clears when DR and then SR have been read.
                self.overrun &= self.has_received;
                flags.into_iter().map(|(bit, on)| u32::from(on) << bit).sum()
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
            I2SCFGR if is_set(data.value, 11) => cx.report_unmodelled("I2S mode"),
            DR => {
                self.to_send = Some(data.value as u16);
                if self.is_slave() && self.edges == 0 && self.is_select_low(cx) {
                    self.present_first_bit(cx);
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
        *self = Self { registers: Registers::new(&LAYOUT), ..Self::default() };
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
            let Some(word) = self.to_send.take() else { return };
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
            [(TXEIE, self.to_send.is_none()), (RXNEIE, self.has_received), (ERRIE, self.overrun || self.mode_fault)];
        Interrupts(causes.into_iter().any(|(enable, on)| on && self.option(enable)).into())
    }

    fn dma_requests(&self) -> DmaRequests {
        DmaRequests {
            rx: self.option(RXDMAEN) && self.has_received,
            tx: self.option(TXDMAEN) && self.to_send.is_none(),
        }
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
