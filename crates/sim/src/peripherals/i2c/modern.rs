//! The I2C with ISR, ICR and a byte counter (RM0440, "Inter-integrated circuit interface", master mode).

use super::{Shifter, Step, is_bus_free, release_lines};
use crate::peripherals::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::signals::{DmaRequests, Interrupts};
use crate::time::Time;

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const TIMINGR: u32 = 0x10;
const ISR: u32 = 0x18;
const ICR: u32 = 0x1C;
const RXDR: u32 = 0x24;
const TXDR: u32 = 0x28;
const LAYOUT: [(u32, u32, u32); 6] = [
    (CR1, 0, 0x00FF_DFFF),
    (CR2, 0, 0x07FF_FFFF),
    (0x08, 0, 0x87FF),
    (0x0C, 0, 0x87FE),
    (TIMINGR, 0, 0xF0FF_FFFF),
    (0x14, 0, !0),
];

const PE: Field = Field::bit(CR1, 0);
const TXDMAEN: Field = Field::bit(CR1, 14);
const RXDMAEN: Field = Field::bit(CR1, 15);
const READS: Field = Field::bit(CR2, 10);
const START: Field = Field::bit(CR2, 13);
const STOP: Field = Field::bit(CR2, 14);
const NBYTES: Field = Field::new(CR2, 16, 8);
const RELOAD: Field = Field::bit(CR2, 24);
const AUTOEND: Field = Field::bit(CR2, 25);
const UNMODELLED: [(Field, &str); 2] =
    [(Field::new(CR1, 20, 4), "SMBus mode and PEC"), (Field::bit(CR2, 11), "10-bit addresses")];

// ISR. From TXIS to TC, CR1 has each one's interrupt enable in the same place.
const TXE: u32 = 1 << 0;
const TXIS: u32 = 1 << 1;
const RXNE: u32 = 1 << 2;
const NACKF: u32 = 1 << 4;
const STOPF: u32 = 1 << 5;
const TC: u32 = 1 << 6;
const TCR: u32 = 1 << 7;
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
    /// RXNE, NACKF, STOPF, TC and TCR.
    flags: u32,
    /// The bytes of NBYTES that have not begun.
    remaining: u32,
    to_send: Option<u8>,
    received: u8,
}

impl ModernI2c {
    fn status(&self) -> u32 {
        let wants_byte = self.phase == Phase::Sending && self.remaining > 0;
        let transmitter = if self.to_send.is_some() { 0 } else { TXE | if wants_byte { TXIS } else { 0 } };
        self.flags | transmitter | if self.phase == Phase::Idle { 0 } else { BUSY }
    }

    fn stop(&mut self) {
        (self.phase, self.flags) = (Phase::Stopping, self.flags & !(TC | TCR));
        self.shifter.stop();
    }

    /// Decides what comes next on an idle shift register.
    fn plan(&mut self, cx: &Context) {
        let is = |field| self.registers.is_set(field);
        let may_start = if self.phase == Phase::Idle { is_bus_free(cx) } else { self.flags & TC != 0 };
        if is(START) && is(PE) && may_start {
            let address = self.registers.get(CR2) as u8 & !1 | u8::from(is(READS));
            (self.phase, self.remaining, self.flags) =
                (Phase::Addressing, self.registers.field(NBYTES), self.flags & !TC);
            self.shifter.start();
            self.shifter.send(address);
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
            self.registers.set_field(START, false);
        }
        match self.phase {
            Phase::Receiving => (self.received, self.flags) = (byte, self.flags | RXNE),
            _ if !is_acknowledged => {
                self.flags |= NACKF;
                self.stop();
            }
            Phase::Addressing if byte & 1 == 1 => self.phase = Phase::Receiving,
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
            }
            CR2 if self.flags & TCR != 0 && self.registers.is_set(NBYTES) => {
                (self.remaining, self.flags) = (self.registers.field(NBYTES), self.flags & !TCR);
            }
            ISR if data.value & TXE != 0 => self.to_send = None,
            ICR => self.flags &= !(data.value & (NACKF | STOPF)),
            TXDR => _ = self.to_send.get_or_insert(data.value as u8),
            _ => {}
        }
        self.advance(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = ModernI2c { registers: Registers::new(&LAYOUT), ..ModernI2c::default() };
        release_lines(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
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

    /// The event interrupt. The model has no bus errors to raise the other.
    fn interrupts(&self) -> Interrupts {
        let control = self.registers.get(CR1);
        let enabled = control & (TXIS | RXNE | NACKF | STOPF | TC) | if is_set(control, 6) { TCR } else { 0 };
        Interrupts((self.status() & enabled != 0).into())
    }

    fn dma_requests(&self) -> DmaRequests {
        let asks = |enable, flag| self.registers.is_set(enable) && self.status() & flag != 0;
        DmaRequests { rx: asks(RXDMAEN, RXNE), tx: asks(TXDMAEN, TXIS) }
    }
}
