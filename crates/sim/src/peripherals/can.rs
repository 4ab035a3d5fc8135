//! A chip's first bxCAN controller, frame by frame (RM0090, chapter 32).

use std::collections::VecDeque;

use super::{Behaviour, Context, Registers, Write, field, is_set};
use crate::instruments::can_bus::{ERROR_PASSIVE, Frame};
use crate::pins::Signal;
use crate::signals::Interrupts;
use crate::time::{Time, earliest};

const MCR: u32 = 0x00;
const MSR: u32 = 0x04;
const TSR: u32 = 0x08;
const RF0R: u32 = 0x0C;
const RF1R: u32 = 0x10;
const IER: u32 = 0x14;
const ESR: u32 = 0x18;
const BTR: u32 = 0x1C;
const TX_MAILBOXES: u32 = 0x180;
const RX_MAILBOXES: u32 = 0x1B0;
const RX_MAILBOXES_END: u32 = 0x1D0;
const FMR: u32 = 0x200;
const FM1R: u32 = 0x204;
const FS1R: u32 = 0x20C;
const FFA1R: u32 = 0x214;
const FA1R: u32 = 0x21C;
const FILTERS: u32 = 0x240;
const FILTER_BANKS: u32 = 28;

// MCR
const INRQ: u32 = 0;
const SLEEP: u32 = 1;
const TXFP: u32 = 2;
const RFLM: u32 = 3;
const NART: u32 = 4;
const RESET: u32 = 15;
// BTR
const LBKM: u32 = 30;
const SILM: u32 = 31;
// FMR
const FINIT: u32 = 0;
// One mailbox's byte of TSR
const RQCP: u32 = 1 << 0;
const TXOK: u32 = 1 << 1;
const TERR: u32 = 1 << 3;
const ABRQ: u32 = 1 << 7;
// RFxR
const FULL: u32 = 1 << 3;
const FOVR: u32 = 1 << 4;
const RFOM: u32 = 1 << 5;

const FIFO_DEPTH: usize = 3;
const ACKNOWLEDGE_ERROR: u32 = 3;

/// A mailbox's identifier, length, low data and high data registers.
type Mailbox = [u32; 4];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Mode {
    #[default]
    Sleep,
    Initialising,
    Normal,
}

#[derive(Clone, Default, PartialEq)]
struct Fifo {
    frames: VecDeque<Mailbox>,
    flags: u32,
}

#[derive(Clone, Default, PartialEq)]
pub struct Can {
    registers: Registers,
    mode: Mode,
    /// Mailboxes that wait to be sent, in the order asked.
    pending: Vec<u32>,
    sending: Option<(u32, Time)>,
    arrival: Option<Time>,
    fifos: [Fifo; 2],
    transmit_errors: u32,
}

fn frame_in([identifier, length, low, high]: Mailbox) -> Frame {
    let extended = is_set(identifier, 2);
    let data = [low, high].into_iter().flat_map(u32::to_le_bytes).take(field(length, 0, 4) as usize).collect();
    Frame { id: identifier >> if extended { 3 } else { 21 }, extended, remote: is_set(identifier, 1), data }
}

fn mailbox_of(frame: &Frame) -> Mailbox {
    let identifier = if frame.extended { frame.id << 3 | 4 } else { frame.id << 21 };
    let data = frame.data.iter().rev().fold(0, |data, &byte| data << 8 | u64::from(byte));
    [identifier | u32::from(frame.remote) << 1, frame.data.len() as u32, data as u32, (data >> 32) as u32]
}

impl Can {
    fn is(&self, register: u32, bit: u32) -> bool {
        is_set(self.registers.get(register), bit)
    }

    fn is_routed(cx: &Context, line: &'static str) -> bool {
        cx.pins.routed(Signal::new(cx.name, line)).is_some()
    }

    fn bitrate(&self, cx: &Context) -> u32 {
        let timing = self.registers.get(BTR);
        cx.clock_hz / ((field(timing, 0, 10) + 1) * (3 + field(timing, 16, 4) + field(timing, 20, 3)))
    }

    fn mailbox(&self, number: u32) -> Mailbox {
        [0, 4, 8, 12].map(|word| self.registers.get(TX_MAILBOXES + 16 * number + word))
    }

    /// Joining the bus takes a recessive level on RX, which an unrouted pin never gives.
    fn follow_requests(&mut self, cx: &Context) {
        self.mode = match (self.is(MCR, INRQ), self.is(MCR, SLEEP)) {
            (true, _) => Mode::Initialising,
            (false, true) => Mode::Sleep,
            (false, false) if Self::is_routed(cx, "RX") || self.is(BTR, LBKM) => Mode::Normal,
            (false, false) => self.mode,
        };
    }

    fn set_outcome(&mut self, number: u32, outcome: u32) {
        self.registers.set(TSR, self.registers.get(TSR) & !(0xFF << (8 * number)) | outcome << (8 * number));
    }

    fn complete(&mut self, number: u32, outcome: u32) {
        self.pending.retain(|&other| other != number);
        self.registers.set_bit(TX_MAILBOXES + 16 * number, 0, false);
        self.set_outcome(number, RQCP | outcome);
    }

    fn finish_sending(&mut self, number: u32, cx: &mut Context) {
        let frame = frame_in(self.mailbox(number));
        let reaches_bus = Self::is_routed(cx, "TX") && !self.is(BTR, SILM);
        let bitrate = self.bitrate(cx);
        let is_acknowledged = reaches_bus && cx.bench.can.send_from_chip(&frame, bitrate, cx.now);
        if self.is(BTR, LBKM) {
            self.receive(&frame);
        }
        if is_acknowledged || self.is(BTR, LBKM) {
            self.transmit_errors = self.transmit_errors.saturating_sub(1);
            self.registers.set(ESR, 0);
            return self.complete(number, TXOK);
        }
        self.transmit_errors = (self.transmit_errors + 8).min(ERROR_PASSIVE);
        self.registers.set(ESR, ACKNOWLEDGE_ERROR << 4);
        if self.is(MCR, NART) { self.complete(number, TERR) } else { self.set_outcome(number, TERR) }
    }

    /// The FIFO and number of the filter that takes a frame. 32-bit filters win over 16-bit ones, then lists over
    /// masks, then the lowest number.
    fn filter(&self, identifier: u32) -> Option<(usize, u32)> {
        let narrow = identifier >> 16 & 0xFFE0 | (identifier & 2) << 3 | (identifier & 4) << 1 | identifier >> 18 & 7;
        let mut numbers = [0; 2];
        let mut matches = Vec::new();
        // The banks from CAN2SB on belong to the second controller.
        for bank in 0..field(self.registers.get(FMR), 8, 6).min(FILTER_BANKS) {
            let [first, second] = [0, 4].map(|word| self.registers.get(FILTERS + 8 * bank + word));
            let (is_wide, is_list, fifo) =
                (self.is(FS1R, bank), self.is(FM1R, bank), usize::from(self.is(FFA1R, bank)));
            let tests = match (is_wide, is_list) {
                (true, false) => vec![(identifier ^ first) & second & !1 == 0],
                (true, true) => [first, second].map(|listed| listed & !1 == identifier).to_vec(),
                (false, false) => [first, second].map(|pair| (narrow ^ pair) & pair >> 16 == 0).to_vec(),
                (false, true) => {
                    [first, first >> 16, second, second >> 16].map(|half| half & 0xFFFF == narrow).to_vec()
                }
            };
            for passes in tests {
                matches.extend((passes && self.is(FA1R, bank)).then_some((!is_wide, !is_list, numbers[fifo], fifo)));
                numbers[fifo] += 1;
            }
        }
        matches.into_iter().min().filter(|_| !self.is(FMR, FINIT)).map(|(_, _, number, fifo)| (fifo, number))
    }

    fn receive(&mut self, frame: &Frame) {
        let mut mailbox = mailbox_of(frame);
        let Some((fifo, filter)) = self.filter(mailbox[0]) else { return };
        mailbox[1] |= filter << 8;
        let is_locked = self.is(MCR, RFLM);
        let Fifo { frames, flags } = &mut self.fifos[fifo];
        if frames.len() == FIFO_DEPTH {
            *flags |= FOVR;
            if is_locked {
                return;
            }
            frames.pop_back();
        }
        frames.push_back(mailbox);
        *flags |= if frames.len() == FIFO_DEPTH { FULL } else { 0 };
    }

    fn transmit_status(&self) -> u32 {
        let empty = (0..3).filter(|number| !self.pending.contains(number));
        let next = empty.clone().next().unwrap_or(0);
        self.registers.get(TSR) | next << 24 | empty.map(|number| 1 << (26 + number)).sum::<u32>()
    }

    fn write_mailbox(&mut self, offset: u32, data: Write) {
        let number = (offset - TX_MAILBOXES) / 16;
        if !self.pending.contains(&number) {
            self.registers.write(offset, data);
            if self.is(TX_MAILBOXES + 16 * number, 0) {
                self.pending.push(number);
                self.set_outcome(number, 0);
            }
        }
    }
}

impl Behaviour for Can {
    fn read(&mut self, offset: u32, _: &mut Context) -> u32 {
        match offset {
            MSR => 0xC00 | u32::from(self.mode == Mode::Sleep) << 1 | u32::from(self.mode == Mode::Initialising),
            TSR => self.transmit_status(),
            RF0R | RF1R => {
                let fifo = &self.fifos[usize::from(offset == RF1R)];
                fifo.frames.len() as u32 | fifo.flags
            }
            ESR => {
                let errors = self.transmit_errors;
                self.registers.get(ESR)
                    | errors << 16
                    | u32::from(errors >= ERROR_PASSIVE) << 1
                    | u32::from(errors >= 96)
            }
            RX_MAILBOXES..RX_MAILBOXES_END => {
                let word = (offset - RX_MAILBOXES) as usize / 4;
                self.fifos[word / 4].frames.front().map_or(0, |mailbox| mailbox[word % 4])
            }
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        match offset {
            MCR if is_set(data.value, RESET) => self.reset(cx),
            TSR => {
                for number in 0..3 {
                    let byte = data.value >> (8 * number);
                    if byte & RQCP != 0 {
                        self.set_outcome(number, 0);
                    }
                    if byte & ABRQ != 0 && self.pending.contains(&number) {
                        self.sending.take_if(|(sent, _)| *sent == number);
                        self.complete(number, 0);
                    }
                }
            }
            RF0R | RF1R => {
                let fifo = &mut self.fifos[usize::from(offset == RF1R)];
                fifo.flags &= !data.value;
                if data.value & RFOM != 0 {
                    fifo.frames.pop_front();
                }
            }
            IER if data.value >> 15 != 0 => {
                cx.report_ignored("error, sleep and wake-up interrupts");
                self.registers.write(offset, data);
            }
            BTR if self.mode != Mode::Initialising => {}
            FM1R | FS1R | FFA1R if !self.is(FMR, FINIT) => {}
            TX_MAILBOXES..RX_MAILBOXES => self.write_mailbox(offset, data),
            _ => self.registers.write(offset, data),
        }
        self.advance(cx);
    }

    fn reset(&mut self, _: &mut Context) {
        let control = [
            (MCR, 0x0001_0002, 0x0001_00FF),
            (IER, 0, 0x0003_8F7F),
            (ESR, 0, 0x70),
            (BTR, 0x0123_0000, 0xC37F_03FF),
            (FMR, 0x2A1C_0E01, 0x3F01),
        ];
        let per_bank = [FM1R, FS1R, FFA1R, FA1R].map(|offset| (offset, 0, 0x0FFF_FFFF));
        let memory = (TX_MAILBOXES..RX_MAILBOXES).chain(FILTERS..FILTERS + 8 * FILTER_BANKS).step_by(4);
        let layout: Vec<_> = control.into_iter().chain(per_bank).chain(memory.map(|offset| (offset, 0, !0))).collect();
        *self = Self { registers: Registers::new(&layout), ..Self::default() };
    }

    fn advance(&mut self, cx: &mut Context) {
        self.follow_requests(cx);
        let bitrate = self.bitrate(cx);
        if self.mode != Mode::Normal || bitrate == 0 {
            (self.sending, self.arrival) = (None, None);
            return;
        }
        if let Some((number, _)) = self.sending.take_if(|(_, end)| *end <= cx.now) {
            self.finish_sending(number, cx);
        }
        if self.sending.is_none() && (!self.is(BTR, SILM) || self.is(BTR, LBKM)) {
            let by_identifier = self.pending.iter().min_by_key(|&&number| (self.mailbox(number)[0], number));
            let next = if self.is(MCR, TXFP) { self.pending.first() } else { by_identifier };
            self.sending = next.map(|&number| (number, cx.now + frame_in(self.mailbox(number)).duration(bitrate)));
        }
        // With only two nodes, a frame gets through only if this one can acknowledge it.
        let acknowledges = Self::is_routed(cx, "TX") && !self.is(BTR, LBKM) && !self.is(BTR, SILM);
        let arrival = |cx: &Context| cx.bench.can.next_arrival(bitrate).filter(|_| acknowledges);
        if arrival(cx).is_some_and(|at| at <= cx.now)
            && let Some(frame) = cx.bench.can.take_for_chip(cx.now)
        {
            self.receive(&frame);
        }
        self.arrival = arrival(cx);
    }

    fn deadline(&self) -> Option<Time> {
        earliest(self.sending.map(|(_, end)| end), self.arrival)
    }

    fn interrupts(&self) -> Interrupts {
        let enabled = self.registers.get(IER);
        let has_completed = is_set(enabled, 0) && self.registers.get(TSR) & (RQCP * 0x0001_0101) != 0;
        let fifo_line = |number: usize| {
            let Fifo { frames, flags } = &self.fifos[number];
            let causes = u32::from(!frames.is_empty()) | flags >> 2;
            u32::from(causes & field(enabled, 1 + 3 * number as u32, 3) != 0) << (1 + number)
        };
        Interrupts(u32::from(has_completed) | fifo_line(0) | fifo_line(1))
    }
}
