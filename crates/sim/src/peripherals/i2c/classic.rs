//! The I2C with SR1 and SR2 (RM0090, chapter 27).

use super::slave::{News, Own, Slave, TEN_BIT_HEADER, Wait};
use super::{Shifter, Step, is_bus_free, release_lines};
use crate::peripherals::{Behaviour, Context, Registers, Write, field, is_set};
use crate::pins::Edge;
use crate::signals::{DmaAck, DmaLines, DmaRequests, Interrupts};
use crate::time::Time;

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const OAR1: u32 = 0x08;
const OAR2: u32 = 0x0C;
const DR: u32 = 0x10;
const SR1: u32 = 0x14;
const SR2: u32 = 0x18;
const CCR: u32 = 0x1C;
const LAYOUT: [(u32, u32, u32); 7] = [
    (CR1, 0, 0xBFFB),
    (CR2, 0, 0x1F3F),
    (OAR1, 0, 0xC3FF),
    (OAR2, 0, 0xFF),
    (CCR, 0, 0xCFFF),
    (0x20, 2, 0x3F),
    (0x24, 0, 0x1F),
];

// CR1
const PE: u32 = 0;
const ENGC: u32 = 6;
const NOSTRETCH: u32 = 7;
const START: u32 = 8;
const STOP: u32 = 9;
const ACK: u32 = 10;
const POS: u32 = 11;
const SWRST: u32 = 15;
/// SMBUS, ENPEC and PEC.
const SMBUS_OR_PEC: u32 = 1 << 1 | 1 << 5 | 1 << 12;
// CR2
const ITERREN: u32 = 8;
const ITEVTEN: u32 = 9;
const ITBUFEN: u32 = 10;
const DMAEN: u32 = 11;
const LAST: u32 = 12;
// SR1
const SB: u32 = 1 << 0;
const ADDR: u32 = 1 << 1;
const BTF: u32 = 1 << 2;
const ADD10: u32 = 1 << 3;
const STOPF: u32 = 1 << 4;
const RXNE: u32 = 1 << 6;
const TXE: u32 = 1 << 7;
const AF: u32 = 1 << 10;
const OVR: u32 = 1 << 11;
// SR2
const GENCALL: u32 = 1 << 4;
const DUALF: u32 = 1 << 7;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Idle,
    /// The start is on the bus, and the address is to come.
    Started,
    /// The second byte of a 10-bit address is to come.
    Addressing,
    Transmitting,
    Receiving,
    /// A byte was not acknowledged. Only a start or a stop can follow.
    Refused,
}

#[derive(Clone, Default, PartialEq)]
pub struct ClassicI2c {
    registers: Registers,
    flags: u32,
    /// Some flags clear only if SR1 was read first.
    status_was_read: bool,
    phase: Phase,
    shifter: Shifter,
    data: u8,
    /// A byte to send that waits in DR, or one received that waits for DR.
    waiting: Option<u8>,
    /// ACK as it was one byte earlier, which POS makes the one that counts.
    earlier_ack: bool,
    /// With LAST, a byte goes to DMA before its acknowledgement, which depends on whether DMA then wants more.
    is_handed_over: bool,
    dma_has_ended: bool,
    slave: Slave,
    /// GENCALL and DUALF.
    matched: u32,
}

impl ClassicI2c {
    fn control(&self, bit: u32) -> bool {
        is_set(self.registers.get(CR1), bit)
    }

    fn enabled(&self, bit: u32, flags: u32) -> bool {
        is_set(self.registers.get(CR2), bit) && self.flags & flags != 0
    }

    /// The high and low halves of SCL, in bus clock cycles.
    fn clock_halves(&self) -> (u64, u64) {
        let ccr = self.registers.get(CCR);
        let (high, low) = match (is_set(ccr, 15), is_set(ccr, 14)) {
            (false, _) => (1, 1),
            (true, false) => (1, 2),
            (true, true) => (9, 16),
        };
        let unit = u64::from(field(ccr, 0, 12).max(2));
        (high * unit, low * unit)
    }

    fn bus_is_busy(&self, cx: &Context) -> bool {
        self.slave.bus_is_busy || !is_bus_free(cx)
    }

    fn own_addresses(&self) -> Own {
        if self.phase != Phase::Idle || !self.control(ACK) {
            return Own::default();
        }
        let [first, second] = [OAR1, OAR2].map(|offset| self.registers.get(offset));
        let has_ten_bits = is_set(first, 15);
        let seven_bit = [(!has_ten_bits, first), (is_set(second, 0), second), (self.control(ENGC), 0)];
        Own {
            ten_bit: has_ten_bits.then_some(field(first, 0, 10)),
            seven_bit: seven_bit.map(|(is_on, register)| is_on.then_some((field(register, 1, 7) as u8, 0))),
        }
    }

    /// Gives the slave what it waits for, if software has done its part or may not be waited for.
    fn serve_slave(&mut self, cx: &mut Context) {
        let must_go_on = self.control(NOSTRETCH);
        if self.flags & ADDR == 0 || must_go_on {
            self.slave.release_address();
        }
        match self.slave.wait {
            Wait::Room(byte) if self.flags & RXNE == 0 || must_go_on => {
                let (kept, flag) = if self.flags & RXNE == 0 { (byte, RXNE) } else { (self.data, OVR) };
                (self.data, self.flags) = (kept, self.flags | flag);
                self.slave.answer(self.control(ACK));
            }
            Wait::FirstByte | Wait::NextByte if self.waiting.is_some() || must_go_on => {
                self.flags |= if self.waiting.take().is_some() { TXE } else { OVR };
                self.slave.send(self.data);
            }
            Wait::Room(_) | Wait::NextByte => self.flags |= BTF,
            _ => {}
        }
        self.slave.drive(cx);
    }

    /// Decides what comes next on an idle shift register. Until software acts, the clock is held low.
    fn plan(&mut self, cx: &Context) {
        if !self.control(PE) || self.flags & ADDR != 0 {
            return;
        }
        if self.phase == Phase::Idle && !self.control(START) {
            self.registers.set_bit(CR1, STOP, false);
        } else if self.phase != Phase::Idle && self.control(STOP) {
            self.shifter.stop();
        } else if self.control(START) {
            if self.phase != Phase::Idle || !self.bus_is_busy(cx) {
                self.shifter.start();
            }
        } else if self.phase == Phase::Receiving {
            if self.waiting.is_none() {
                self.shifter.receive();
            }
        } else if let Some(byte) = self.waiting.take_if(|_| self.phase == Phase::Transmitting) {
            self.flags |= TXE;
            self.shifter.send(byte);
        }
    }

    /// A received byte stays in DR through a start or a stop.
    fn end_transfer(&mut self, next: Phase, request: u32) {
        if self.flags & RXNE == 0 {
            self.flags &= !BTF;
            self.waiting = None;
        }
        self.flags &= !(TXE | SB | ADD10);
        self.dma_has_ended = false;
        self.phase = next;
        self.registers.set_bit(CR1, request, false);
    }

    fn finish_byte(&mut self) {
        let (byte, is_acknowledged) = self.shifter.last_byte();
        self.earlier_ack = self.control(ACK);
        match self.phase {
            Phase::Receiving if std::mem::take(&mut self.is_handed_over) => {
                self.phase = if self.dma_has_ended { Phase::Refused } else { Phase::Receiving };
            }
            Phase::Receiving if self.flags & RXNE == 0 => (self.data, self.flags) = (byte, self.flags | RXNE),
            Phase::Receiving => (self.waiting, self.flags) = (Some(byte), self.flags | BTF),
            _ if !is_acknowledged => (self.phase, self.flags) = (Phase::Refused, self.flags | AF),
            Phase::Started if byte & 1 == 1 => (self.phase, self.flags) = (Phase::Receiving, self.flags | ADDR),
            Phase::Started if byte & 0xF8 == TEN_BIT_HEADER => {
                (self.phase, self.flags) = (Phase::Addressing, self.flags | ADD10);
            }
            Phase::Started | Phase::Addressing => {
                (self.phase, self.flags) = (Phase::Transmitting, self.flags | ADDR | TXE)
            }
            _ if self.waiting.is_none() => self.flags |= BTF,
            _ => {}
        }
    }

    fn hand_over(&mut self) {
        let control = self.registers.get(CR2);
        if is_set(control, DMAEN) && is_set(control, LAST) && self.flags & RXNE == 0 {
            (self.data, self.flags, self.is_handed_over) = (self.shifter.seen as u8, self.flags | RXNE, true);
            // DMA takes it before the next step.
            self.shifter.next = self.shifter.next.map(|at| at + Time::from_micros(1));
        }
    }

    fn write_data(&mut self, byte: u8) {
        self.data = byte;
        if self.flags & (SB | ADD10) != 0 && self.status_was_read {
            self.flags &= !(SB | ADD10 | RXNE | BTF);
            self.waiting = None;
            self.shifter.send(byte);
        } else if self.phase == Phase::Transmitting || self.slave.is_sending() {
            self.waiting = Some(byte);
            self.flags &= !(TXE | BTF);
        }
    }

    fn read_data(&mut self) -> u8 {
        let byte = self.data;
        self.flags &= !BTF;
        match self.waiting.take_if(|_| self.flags & RXNE != 0) {
            Some(next) => self.data = next,
            None => self.flags &= !RXNE,
        }
        byte
    }
}

impl Behaviour for ClassicI2c {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let value = match offset {
            DR => self.read_data().into(),
            SR1 => {
                self.status_was_read = self.flags & (SB | ADDR | ADD10 | STOPF) != 0;
                self.flags
            }
            SR2 => {
                if self.flags & ADDR != 0 && std::mem::take(&mut self.status_was_read) {
                    self.flags &= !ADDR;
                    if self.phase == Phase::Receiving {
                        self.shifter.receive();
                    }
                }
                let is_master = self.phase != Phase::Idle;
                let transmits = self.phase == Phase::Transmitting || self.slave.is_sending();
                let is_busy = is_master || self.bus_is_busy(cx);
                u32::from(is_master) | u32::from(is_busy) << 1 | u32::from(transmits) << 2 | self.matched
            }
            _ => self.registers.get(offset),
        };
        self.advance(cx);
        value
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        match offset {
            CR1 if self.control(SWRST) => {
                self.reset(cx);
                self.registers.set_bit(CR1, SWRST, true);
            }
            CR1 if !self.control(PE) => {
                let registers = self.registers.clone();
                self.reset(cx);
                self.registers = registers;
                [START, ACK, POS].into_iter().for_each(|bit| self.registers.set_bit(CR1, bit, false));
            }
            CR1 if data.value & SMBUS_OR_PEC != 0 => cx.report_unmodelled("SMBus mode and PEC"),
            CR1 if self.status_was_read => self.flags &= !STOPF,
            DR => {
                self.write_data(data.value as u8);
                self.status_was_read = false;
            }
            SR1 => self.flags &= !(data.zeros() & (AF | OVR)),
            _ => {}
        }
        self.rewire(cx);
        self.advance(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        cx.watch(&[]);
        *self = Self { registers: Registers::new(&LAYOUT), ..Self::default() };
        release_lines(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        self.serve_slave(cx);
        while self.shifter.is_due(cx.now) {
            if self.shifter.steps.is_empty() {
                self.plan(cx);
            }
            let asked = if self.control(POS) { self.earlier_ack } else { self.control(ACK) };
            let acknowledges = asked && !(self.is_handed_over && self.dma_has_ended);
            match self.shifter.step(self.clock_halves(), acknowledges, cx) {
                None => return,
                Some(Step::StartDone) => {
                    self.end_transfer(Phase::Started, START);
                    self.flags |= SB;
                }
                Some(Step::StopDone) => self.end_transfer(Phase::Idle, STOP),
                Some(Step::BitsDone) => self.hand_over(),
                Some(Step::ByteDone) => self.finish_byte(),
                Some(_) => {}
            }
        }
    }

    fn on_dma_ack(&mut self, ack: DmaAck, _: &mut Context) {
        self.dma_has_ended |= ack.is_last && ack.lines.overlaps(DmaLines::RX) && self.phase == Phase::Receiving;
    }

    fn steady_until(&self, offset: u32, _: &Context) -> Time {
        if offset == DR { Time::ZERO } else { Time::NEVER }
    }

    fn rewire(&mut self, cx: &mut Context) {
        self.slave.rewire(self.control(PE), cx);
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        let own = self.own_addresses();
        match self.slave.on_edge(edge, own) {
            Some(News::Addressed(first)) => {
                let is_first = self.registers.get(OAR1) as u8 >> 1 == first >> 1 || first & 0xF8 == TEN_BIT_HEADER;
                self.matched = [if is_first { 0 } else { DUALF }, GENCALL][usize::from(first == 0)];
                (self.waiting, self.status_was_read) = (None, false);
                self.flags |= if self.slave.is_sending() { ADDR | TXE } else { ADDR };
            }
            Some(News::Refused) => (self.waiting, self.flags) = (None, self.flags & !(TXE | BTF) | AF),
            // There is no STOPF for a transmitter, which has had AF.
            Some(News::Stopped) => {
                self.flags |= if self.slave.was_read() { 0 } else { STOPF };
                (self.matched, self.status_was_read) = (0, false);
            }
            None => {}
        }
        self.advance(cx);
    }

    fn deadline(&self) -> Option<Time> {
        self.shifter.next
    }

    fn interrupts(&self) -> Interrupts {
        let is_buffer_event = self.enabled(ITEVTEN, TXE | RXNE) && self.enabled(ITBUFEN, TXE | RXNE);
        Interrupts(
            u32::from(self.enabled(ITEVTEN, SB | ADDR | ADD10 | STOPF | BTF) || is_buffer_event)
                | u32::from(self.enabled(ITERREN, AF | OVR)) << 1,
        )
    }

    fn dma_requests(&self) -> DmaRequests {
        DmaRequests { rx: self.enabled(DMAEN, RXNE), tx: self.enabled(DMAEN, TXE) && self.flags & ADDR == 0 }
    }
}
