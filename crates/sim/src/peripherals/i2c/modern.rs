//! The I2C with ISR, ICR and a byte counter (RM0440, "Inter-integrated circuit interface").

use super::slave::{News, Own, Slave, Wait, header_of};
use super::{Shifter, Step, is_bus_free, release_lines};
use crate::peripherals::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::pins::Edge;
use crate::signals::{DmaRequests, Interrupts};
use crate::time::Time;

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const OAR1: u32 = 0x08;
const OAR2: u32 = 0x0C;
const TIMINGR: u32 = 0x10;
const ISR: u32 = 0x18;
const ICR: u32 = 0x1C;
const RXDR: u32 = 0x24;
const TXDR: u32 = 0x28;
const LAYOUT: [(u32, u32, u32); 6] = [
    (CR1, 0, 0xC1FF_DFFF),
    (CR2, 0, 0x07FF_FFFF),
    (OAR1, 0, 0x87FF),
    (OAR2, 0, 0x87FE),
    (TIMINGR, 0, 0xF0FF_FFFF),
    (0x14, 0, !0),
];

const PE: Field = Field::bit(CR1, 0);
const ERRIE: Field = Field::bit(CR1, 7);
const TXDMAEN: Field = Field::bit(CR1, 14);
const RXDMAEN: Field = Field::bit(CR1, 15);
const NOSTRETCH: Field = Field::bit(CR1, 17);
const GCEN: Field = Field::bit(CR1, 19);
const READS: Field = Field::bit(CR2, 10);
const ADD10: Field = Field::bit(CR2, 11);
const HEAD10R: Field = Field::bit(CR2, 12);
const START: Field = Field::bit(CR2, 13);
const STOP: Field = Field::bit(CR2, 14);
const NACK: Field = Field::bit(CR2, 15);
const NBYTES: Field = Field::new(CR2, 16, 8);
const RELOAD: Field = Field::bit(CR2, 24);
const AUTOEND: Field = Field::bit(CR2, 25);
const UNMODELLED: [(Field, &str); 3] = [
    (Field::bit(CR1, 16), "slave byte control"),
    (Field::new(CR1, 20, 4), "SMBus mode and PEC"),
    (Field::new(CR1, 30, 2), "autonomous mode"),
];

// ISR. From TXIS to TC, CR1 has each one's interrupt enable in the same place.
const TXE: u32 = 1 << 0;
const TXIS: u32 = 1 << 1;
const RXNE: u32 = 1 << 2;
const ADDR: u32 = 1 << 3;
const NACKF: u32 = 1 << 4;
const STOPF: u32 = 1 << 5;
const TC: u32 = 1 << 6;
const TCR: u32 = 1 << 7;
const OVR: u32 = 1 << 10;
const BUSY: u32 = 1 << 15;

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Idle,
    Addressing,
    Sending,
    Receiving,
    Stopping,
}

#[derive(Clone, Default, PartialEq)]
pub struct ModernI2c {
    registers: Registers,
    shifter: Shifter,
    phase: Phase,
    /// All but TXE, TXIS and BUSY.
    flags: u32,
    /// The bytes of NBYTES that have not begun.
    remaining: u32,
    to_send: Option<u8>,
    received: u8,
    /// The bytes of the address that are still to be acknowledged.
    address_bytes: u32,
    slave: Slave,
}

impl ModernI2c {
    fn status(&self) -> u32 {
        let wants_byte =
            self.phase == Phase::Sending && self.remaining > 0 || self.slave.is_sending() && self.flags & ADDR == 0;
        let transmitter = if self.to_send.is_some() { 0 } else { TXE | if wants_byte { TXIS } else { 0 } };
        let is_busy = self.phase != Phase::Idle || self.slave.bus_is_busy;
        // DIR and ADDCODE.
        self.flags | transmitter | if is_busy { BUSY } else { 0 } | u32::from(self.slave.address) << 16
    }

    fn own_addresses(&self) -> Own {
        if self.phase != Phase::Idle {
            return Own::default();
        }
        let [first, second] = [OAR1, OAR2].map(|offset| self.registers.get(offset));
        let of = |register, ignored: u32| is_set(register, 15).then_some((field(register, 1, 7) as u8, ignored as u8));
        Own {
            ten_bit: (is_set(first, 15) && is_set(first, 10)).then_some(field(first, 0, 10)),
            seven_bit: [
                of(first, 0).filter(|_| !is_set(first, 10)),
                of(second, (1 << field(second, 8, 3)) - 1),
                self.registers.is_set(GCEN).then_some((0, 0)),
            ],
        }
    }

    /// Gives the slave what it waits for, if software has done its part or may not be waited for.
    fn serve_slave(&mut self, cx: &mut Context) {
        let must_go_on = self.registers.is_set(NOSTRETCH);
        if self.flags & ADDR == 0 || must_go_on {
            self.slave.release_address();
        }
        match self.slave.wait {
            Wait::Room(byte) if self.flags & RXNE == 0 => {
                (self.received, self.flags) = (byte, self.flags | RXNE);
                self.slave.answer(!self.registers.is_set(NACK));
                self.registers.set_field(NACK, false);
            }
            Wait::Room(_) if must_go_on => {
                self.flags |= OVR;
                self.slave.answer(false);
            }
            Wait::FirstByte | Wait::NextByte if self.to_send.is_some() || must_go_on => {
                self.flags |= if self.to_send.is_some() { 0 } else { OVR };
                self.slave.send(self.to_send.take().unwrap_or(0xFF));
            }
            _ => {}
        }
        self.slave.drive(cx);
    }

    /// A 10-bit read first writes the whole address, unless HEAD10R says that this has been done.
    fn send_address(&mut self) {
        let (address, reads) = (self.registers.get(CR2), self.registers.is_set(READS));
        let has_ten_bits = self.registers.is_set(ADD10);
        self.address_bytes = 0;
        if has_ten_bits && !(reads && self.registers.is_set(HEAD10R)) {
            self.shifter.start();
            self.shifter.send(header_of(address));
            self.shifter.send(address as u8);
            self.address_bytes = 2;
        }
        if reads || !has_ten_bits {
            self.shifter.start();
            self.shifter.send(if has_ten_bits { header_of(address) } else { address as u8 & !1 } | u8::from(reads));
            self.address_bytes += 1;
        }
    }

    fn stop(&mut self) {
        (self.phase, self.flags) = (Phase::Stopping, self.flags & !(TC | TCR));
        self.shifter.stop();
    }

    /// Decides what comes next on an idle shift register.
    fn plan(&mut self, cx: &Context) {
        let is = |field| self.registers.is_set(field);
        let may_start =
            if self.phase == Phase::Idle { !self.slave.bus_is_busy && is_bus_free(cx) } else { self.flags & TC != 0 };
        if is(START) && is(PE) && may_start {
            (self.phase, self.remaining, self.flags) =
                (Phase::Addressing, self.registers.field(NBYTES), self.flags & !TC);
            self.send_address();
        } else if self.phase == Phase::Idle {
            self.registers.set_field(STOP, false);
        } else if is(STOP) || self.remaining == 0 && is(AUTOEND) && !is(RELOAD) && self.flags & TC == 0 {
            self.stop();
        } else if self.remaining == 0 {
            self.flags |= if self.flags & (TC | TCR) != 0 {
                0
            } else if is(RELOAD) {
                TCR
            } else {
                TC
            };
        } else if self.phase == Phase::Receiving {
            if self.flags & RXNE == 0 {
                self.remaining -= 1;
                self.shifter.receive();
            }
        } else if let Some(byte) = self.to_send.take() {
            self.remaining -= 1;
            self.shifter.send(byte);
        }
    }

    fn finish_byte(&mut self) {
        let (byte, is_acknowledged) = self.shifter.last_byte();
        if self.phase == Phase::Addressing {
            self.address_bytes -= 1;
            if is_acknowledged && self.address_bytes > 0 {
                return;
            }
            self.shifter.steps.clear();
            self.registers.set_field(START, false);
        }
        match self.phase {
            Phase::Receiving => (self.received, self.flags) = (byte, self.flags | RXNE),
            _ if !is_acknowledged => {
                self.flags |= NACKF;
                self.stop();
            }
            Phase::Addressing if self.registers.is_set(READS) => self.phase = Phase::Receiving,
            _ => self.phase = Phase::Sending,
        }
    }
}

impl Behaviour for ModernI2c {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        match offset {
            ISR => self.status(),
            RXDR => {
                let byte = self.received;
                self.flags &= !RXNE;
                self.advance(cx);
                byte.into()
            }
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        // Only the hardware clears START and STOP.
        let requests = self.registers.get(CR2) & 0x6000;
        self.registers.write(offset, data);
        self.registers.set(CR2, self.registers.get(CR2) | requests);
        cx.report_if_set(&UNMODELLED, offset, data);
        match offset {
            CR1 if !self.registers.is_set(PE) => {
                *self = ModernI2c { registers: std::mem::take(&mut self.registers), ..ModernI2c::default() };
                [START, STOP].into_iter().for_each(|request| self.registers.set_field(request, false));
                release_lines(cx);
                cx.watch(&[]);
            }
            CR1 => self.rewire(cx),
            CR2 if self.flags & TCR != 0 && self.registers.is_set(NBYTES) => {
                (self.remaining, self.flags) = (self.registers.field(NBYTES), self.flags & !TCR);
            }
            ISR if data.value & TXE != 0 => self.to_send = None,
            ICR => self.flags &= !(data.value & (ADDR | NACKF | STOPF | OVR)),
            TXDR => _ = self.to_send.get_or_insert(data.value as u8),
            _ => {}
        }
        self.advance(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = ModernI2c { registers: Registers::new(&LAYOUT), ..ModernI2c::default() };
        release_lines(cx);
        cx.watch(&[]);
    }

    fn steady_until(&self, offset: u32, _: &Context) -> Time {
        if offset == RXDR { Time::ZERO } else { Time::NEVER }
    }

    fn rewire(&mut self, cx: &mut Context) {
        self.slave.rewire(self.registers.is_set(PE), cx);
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        let news = self.slave.on_edge(edge, self.own_addresses());
        self.flags |= match news {
            Some(News::Addressed(_)) => ADDR,
            Some(News::Refused) => NACKF,
            Some(News::Stopped) => STOPF,
            None => 0,
        };
        if news.is_some() {
            self.registers.set_field(NACK, false);
        }
        self.advance(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        self.serve_slave(cx);
        let timing = self.registers.get(TIMINGR);
        // Each half of SCL also takes two cycles to synchronise.
        let half = |shift| u64::from((field(timing, shift, 8) + 1) * (field(timing, 28, 4) + 1) + 2);
        while self.shifter.is_due(cx.now) {
            if self.shifter.steps.is_empty() {
                self.plan(cx);
            }
            let acknowledges = self.remaining > 0 || self.registers.is_set(RELOAD);
            match self.shifter.step((half(8), half(0)), acknowledges, cx) {
                None => return,
                Some(Step::ByteDone) => self.finish_byte(),
                Some(Step::StopDone) => (self.phase, self.flags) = (Phase::Idle, self.flags | STOPF),
                Some(_) => {}
            }
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.shifter.next
    }

    fn interrupts(&self) -> Interrupts {
        let control = self.registers.get(CR1);
        let enabled = control & (TXIS | RXNE | ADDR | NACKF | STOPF | TC) | if is_set(control, 6) { TCR } else { 0 };
        let has_error = self.registers.is_set(ERRIE) && self.flags & OVR != 0;
        Interrupts(u32::from(self.status() & enabled != 0) | u32::from(has_error) << 1)
    }

    fn dma_requests(&self) -> DmaRequests {
        let asks = |enable, flag| self.registers.is_set(enable) && self.status() & flag != 0;
        DmaRequests { rx: asks(RXDMAEN, RXNE), tx: asks(TXDMAEN, TXIS) }
    }
}
