//! bxCAN (RM0090, chapter 32).

use std::collections::VecDeque;

use super::{ACKNOWLEDGE_ERROR, ERROR_WARNING, Link, Setup, pin_of};
use crate::instruments::can_bus::{ERROR_PASSIVE, Frame};
use crate::peripherals::{Behaviour, Context, Registers, Write, field, is_set};
use crate::signals::Interrupts;
use crate::time::Time;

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
// MSR, and the enables in IER
const ERRI: u32 = 2;
const SLAKI: u32 = 4;
const LECIE: u32 = 11;
const ERRIE: u32 = 15;
const SLKIE: u32 = 17;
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
    /// Counted from 1. The first two share their filters, which lie among the first one's registers.
    number: u32,
    shares_filters: bool,
    registers: Registers,
    mode: Mode,
    /// Mailboxes that wait to be sent, in the order asked.
    pending: Vec<u32>,
    link: Link,
    fifos: [Fifo; 2],
}

fn frame_in([identifier, length, low, high]: Mailbox) -> Frame {
    let extended = is_set(identifier, 2);
    let data = [low, high].into_iter().flat_map(u32::to_le_bytes).take(field(length, 0, 4) as usize).collect();
    Frame {
        id: identifier >> if extended { 3 } else { 21 },
        extended,
        remote: is_set(identifier, 1),
        data,
        ..Frame::default()
    }
}

fn mailbox_of(frame: &Frame) -> Mailbox {
    let identifier = if frame.extended { frame.id << 3 | 4 } else { frame.id << 21 };
    let data = frame.data.iter().rev().fold(0, |data, &byte| data << 8 | u64::from(byte));
    [identifier | u32::from(frame.remote) << 1, frame.data.len() as u32, data as u32, (data >> 32) as u32]
}

impl Can {
    pub fn new(number: u32, shares_filters: bool) -> Can {
        Can { number, shares_filters, ..Can::default() }
    }

    fn is(&self, register: u32, bit: u32) -> bool {
        is_set(self.registers.get(register), bit)
    }

    fn filter_block(&self) -> usize {
        usize::from(self.number > 2)
    }

    fn setup(&self, cx: &Context) -> Option<Setup> {
        let timing = self.registers.get(BTR);
        let bitrate = cx.clock_hz / ((field(timing, 0, 10) + 1) * (3 + field(timing, 16, 4) + field(timing, 20, 3)));
        let (is_looped, is_silent) = (self.is(BTR, LBKM), self.is(BTR, SILM));
        (self.mode == Mode::Normal).then_some(Setup { bitrate, data_bitrate: None, is_looped, is_silent })
    }

    /// ESR's EWGF and EPVF.
    fn error_states(&self) -> u32 {
        let errors = self.link.transmit_errors;
        u32::from(errors >= ERROR_PASSIVE) << 1 | u32::from(errors >= ERROR_WARNING)
    }

    fn mailbox(&self, number: u32) -> Mailbox {
        [0, 4, 8, 12].map(|word| self.registers.get(TX_MAILBOXES + 16 * number + word))
    }

    /// Joining the bus takes a recessive level on RX, which an unrouted pin never gives.
    fn follow_requests(&mut self, cx: &Context) {
        let was_asleep = self.mode == Mode::Sleep;
        self.mode = match (self.is(MCR, INRQ), self.is(MCR, SLEEP)) {
            (true, _) => Mode::Initialising,
            (false, true) => Mode::Sleep,
            (false, false) if pin_of("RX", cx).is_some() || self.is(BTR, LBKM) => Mode::Normal,
            (false, false) => self.mode,
        };
        if was_asleep != (self.mode == Mode::Sleep) {
            self.registers.set_bit(MSR, SLAKI, !was_asleep && self.is(IER, SLKIE));
        }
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
        let (frame, before) = (frame_in(self.mailbox(number)), self.error_states());
        if self.link.deliver(&frame, cx) {
            if self.link.is_looped() {
                self.receive(&frame, cx);
            }
            self.registers.set(ESR, 0);
            return self.complete(number, TXOK);
        }
        if self.is(IER, LECIE) || self.error_states() & !before & field(self.registers.get(IER), 8, 2) != 0 {
            self.registers.set_bit(MSR, ERRI, true);
        }
        self.registers.set(ESR, ACKNOWLEDGE_ERROR << 4);
        if self.is(MCR, NART) { self.complete(number, TERR) } else { self.set_outcome(number, TERR) }
    }

    /// The FIFO and number of the filter that takes a frame. 32-bit filters win over 16-bit ones, then lists over
    /// masks, then the lowest number.
    fn filter(&self, identifier: u32, filters: &Registers) -> Option<(usize, u32)> {
        let narrow = identifier >> 16 & 0xFFE0 | (identifier & 2) << 3 | (identifier & 4) << 1 | identifier >> 18 & 7;
        let mut numbers = [0; 2];
        let mut matches = Vec::new();
        let is = |register, bit| is_set(filters.get(register), bit);
        // The banks from CAN2SB on belong to the second controller.
        let split =
            if self.shares_filters { field(filters.get(FMR), 8, 6).min(FILTER_BANKS) } else { FILTER_BANKS / 2 };
        for bank in if self.number == 2 { split..FILTER_BANKS } else { 0..split } {
            let [first, second] = [0, 4].map(|word| filters.get(FILTERS + 8 * bank + word));
            let (is_wide, is_list, fifo) = (is(FS1R, bank), is(FM1R, bank), usize::from(is(FFA1R, bank)));
            let tests = match (is_wide, is_list) {
                (true, false) => vec![(identifier ^ first) & second & !1 == 0],
                (true, true) => [first, second].map(|listed| listed & !1 == identifier).to_vec(),
                (false, false) => [first, second].map(|pair| (narrow ^ pair) & pair >> 16 == 0).to_vec(),
                (false, true) => {
                    [first, first >> 16, second, second >> 16].map(|half| half & 0xFFFF == narrow).to_vec()
                }
            };
            for passes in tests {
                matches.extend((passes && is(FA1R, bank)).then_some((!is_wide, !is_list, numbers[fifo], fifo)));
                numbers[fifo] += 1;
            }
        }
        matches.into_iter().min().filter(|_| !is(FMR, FINIT)).map(|(_, _, number, fifo)| (fifo, number))
    }

    fn receive(&mut self, frame: &Frame, cx: &Context) {
        let mut mailbox = mailbox_of(frame);
        let filters = &cx.wires.buses.can_filters[self.filter_block()];
        let Some((fifo, filter)) = self.filter(mailbox[0], filters) else { return };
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

    fn reset_all_but_filters(&mut self, cx: &mut Context) {
        let mut rows = vec![(MCR, 0x0001_0002, 0x0001_00FF), (MSR, 0xC00, 0), (IER, 0, 0x0003_8F7F), (ESR, 0, 0x70)];
        rows.push((BTR, 0x0123_0000, 0xC37F_03FF));
        rows.extend((TX_MAILBOXES..RX_MAILBOXES).step_by(4).map(|offset| (offset, 0, !0)));
        *self = Can { registers: Registers::new(&rows), ..Can::new(self.number, self.shares_filters) };
        self.link.follow(None, cx);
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
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        match offset {
            MSR => {
                self.registers.get(MSR)
                    | u32::from(self.mode == Mode::Sleep) << 1
                    | u32::from(self.mode == Mode::Initialising)
            }
            TSR => self.transmit_status(),
            RF0R | RF1R => {
                let fifo = &self.fifos[usize::from(offset == RF1R)];
                fifo.frames.len() as u32 | fifo.flags
            }
            ESR => self.registers.get(ESR) | self.link.transmit_errors << 16 | self.error_states(),
            FMR.. if self.number != 2 => cx.wires.buses.can_filters[self.filter_block()].get(offset),
            RX_MAILBOXES..RX_MAILBOXES_END => {
                let word = (offset - RX_MAILBOXES) as usize / 4;
                self.fifos[word / 4].frames.front().map_or(0, |mailbox| mailbox[word % 4])
            }
            _ => self.registers.get(offset),
        }
    }

    fn steady_until(&self, _: u32, _: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        match offset {
            MCR if is_set(data.value, RESET) => self.reset_all_but_filters(cx),
            MSR => self.registers.set(MSR, self.registers.get(MSR) & !(data.value & 0x1C)),
            TSR => {
                for number in 0..3 {
                    let byte = data.value >> (8 * number);
                    if byte & RQCP != 0 {
                        self.set_outcome(number, 0);
                    }
                    if byte & ABRQ != 0 && self.pending.contains(&number) {
                        self.link.sending.take_if(|(sent, _)| *sent == number);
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
            BTR if self.mode != Mode::Initialising => {}
            FMR.. => {
                let filters = &mut cx.wires.buses.can_filters[self.filter_block()];
                if self.number != 2 && (is_set(filters.get(FMR), FINIT) || !matches!(offset, FM1R | FS1R | FFA1R)) {
                    filters.write(offset, data);
                }
            }
            TX_MAILBOXES..RX_MAILBOXES => self.write_mailbox(offset, data),
            _ => self.registers.write(offset, data),
        }
        self.advance(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.reset_all_but_filters(cx);
        if self.number != 2 {
            let mut rows = vec![(FMR, 0x2A1C_0E01, 0x3F01)];
            rows.extend([FM1R, FS1R, FFA1R, FA1R].map(|offset| (offset, 0, 0x0FFF_FFFF)));
            rows.extend((FILTERS..FILTERS + 8 * FILTER_BANKS).step_by(4).map(|offset| (offset, 0, !0)));
            cx.wires.buses.can_filters[self.filter_block()] = Registers::new(&rows);
        }
    }

    fn advance(&mut self, cx: &mut Context) {
        self.follow_requests(cx);
        self.link.follow(self.setup(cx), cx);
        if let Some(number) = self.link.take_ended(cx.now) {
            self.finish_sending(number, cx);
        }
        let by_identifier = self.pending.iter().min_by_key(|&&number| (self.mailbox(number)[0], number));
        let next = if self.is(MCR, TXFP) { self.pending.first() } else { by_identifier };
        if let Some(&number) = next.filter(|_| self.link.is_free()) {
            self.link.start(number, &frame_in(self.mailbox(number)), cx.now);
        }
        self.link.take_arrivals(cx).iter().for_each(|frame| self.receive(frame, cx));
    }

    fn rewire(&mut self, cx: &mut Context) {
        self.advance(cx);
    }

    fn deadline(&self) -> Option<Time> {
        self.link.deadline()
    }

    fn interrupts(&self) -> Interrupts {
        let enabled = self.registers.get(IER);
        let has_completed = is_set(enabled, 0) && self.registers.get(TSR) & (RQCP * 0x0001_0101) != 0;
        let fifo_line = |number: usize| {
            let Fifo { frames, flags } = &self.fifos[number];
            let causes = u32::from(!frames.is_empty()) | flags >> 2;
            u32::from(causes & field(enabled, 1 + 3 * number as u32, 3) != 0) << (1 + number)
        };
        let has_changed =
            [(ERRI, ERRIE), (SLAKI, SLKIE)].iter().any(|&(flag, on)| self.is(MSR, flag) && self.is(IER, on));
        Interrupts(u32::from(has_completed) | fifo_line(0) | fifo_line(1) | u32::from(has_changed) << 3)
    }
}
