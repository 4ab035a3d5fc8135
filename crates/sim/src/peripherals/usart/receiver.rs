//! Recovers frames from the edges on the RX pin, sampling each bit in its middle, and decides what to keep.

use std::collections::VecDeque;

use super::settings::{ABREN, ADDM7, CLKEN, LBDL, LINEN, MME, OVRDIS, RTSE, UESM, WAKES_ON_ADDRESS};
use super::{AUTO_BAUD, FRAMING_ERROR, IDLE, LIN_BREAK, MATCHED, OVERRUN, PARITY_ERROR, TIMED_OUT, Usart, WOKEN};
use crate::peripherals::{Context, field, is_set};
use crate::pins::{SerialFormat, Signal};
use crate::time::{Time, earliest};

// What CR3.WUS chooses to wake the chip.
const ON_ADDRESS: u32 = 0;
const ON_START_BIT: u32 = 2;
const ON_FRAME: u32 = 3;

/// A frame on its way in.
#[derive(Clone, PartialEq)]
pub struct Reception {
    format: SerialFormat,
    start: Time,
    is_high: bool,
    /// The samples so far, start bit first.
    samples: u32,
    taken: u32,
}

impl Reception {
    pub fn new(format: SerialFormat, start: Time, is_high: bool) -> Reception {
        Reception { format, start, is_high, samples: 0, taken: 0 }
    }

    /// The middle of the stop bit.
    fn ends(&self) -> Time {
        self.sample_time(self.format.word_bits() + 1)
    }

    fn sample_time(&self, bit: u32) -> Time {
        self.start + self.format.half_bits(2 * bit + 1)
    }

    fn sample_until(&mut self, time: Time) {
        while self.taken < self.format.word_bits() + 2 && self.sample_time(self.taken) <= time {
            self.samples |= u32::from(self.is_high) << self.taken;
            self.taken += 1;
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Receiver {
    pub reception: Option<Reception>,
    pub words: VecDeque<u32>,
    pub last_read: u32,
    pub is_muted: bool,
    idle_at: Option<Time>,
    timeout_at: Option<Time>,
    /// When the line last fell, while it is low.
    low_since: Option<Time>,
}

impl Receiver {
    pub fn stop(&mut self) {
        (self.reception, self.idle_at, self.timeout_at, self.low_since) = (None, None, None, None);
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest(earliest(self.idle_at, self.timeout_at), self.reception.as_ref().map(Reception::ends))
    }
}

impl Usart {
    /// `high` is the idle level, whether or not the pin is inverted.
    pub(super) fn hear(&mut self, at: Time, high: bool, cx: &mut Context) {
        let low_since = std::mem::replace(&mut self.receiver.low_since, (!high).then_some(at));
        if self.settings.is(ABREN) && self.flags & AUTO_BAUD == 0 {
            // In every mode the character starts with a start bit and a one.
            let Some(start) = low_since.filter(|_| high) else { return };
            self.settings.measure((at - start).cycles(self.clock_hz));
            self.flags |= AUTO_BAUD;
            self.reconfigure(cx);
            self.receiver.reception = self.format.map(|format| Reception::new(format, start, false));
        }
        let Some(format) = self.format else { return };
        let break_time = || format.half_bits(if self.settings.is(LBDL) { 21 } else { 19 });
        if self.settings.is(LINEN) && low_since.is_some_and(|since| at - since >= break_time()) {
            self.flags |= LIN_BREAK;
        }
        if let Some(reception) = &mut self.receiver.reception {
            reception.sample_until(at);
            reception.is_high = high;
        } else if !high && !self.settings.is(CLKEN) {
            self.receiver.reception = Some(Reception::new(format, at, false));
            (self.receiver.idle_at, self.receiver.timeout_at) = (None, None);
            self.wake(ON_START_BIT);
        }
    }

    pub(super) fn advance_receiver(&mut self, cx: &mut Context) {
        let now = cx.now;
        if let Some(mut reception) = self.receiver.reception.take_if(|reception| reception.ends() <= now) {
            reception.sample_until(now);
            let Reception { format, samples, .. } = reception;
            let (word, is_clocked) = (field(samples, 1, format.word_bits()), self.settings.is(CLKEN));
            // A start bit that did not last was a glitch.
            if is_clocked || !is_set(samples, 0) {
                self.accept(word, is_clocked || is_set(samples, format.word_bits() + 1), format, now);
                self.request_to_send(cx);
            }
        }
        if self.receiver.idle_at.take_if(|at| *at <= now).is_some() {
            self.flags |= if self.receiver.is_muted { 0 } else { IDLE };
            self.receiver.is_muted &= self.settings.is(WAKES_ON_ADDRESS);
        }
        if self.receiver.timeout_at.take_if(|at| *at <= now).is_some() {
            self.flags |= TIMED_OUT;
        }
    }

    pub(super) fn request_to_send(&self, cx: &mut Context) {
        if self.settings.is(RTSE) {
            let has_room = self.settings.receives() && self.receiver.words.len() < self.settings.depth();
            cx.pins.output_now(Signal::new(cx.name, "RTS"), !has_room);
        }
    }

    fn wake(&mut self, event: u32) {
        if self.settings.is(UESM) && field(self.settings.cr(3), 20, 2) == event {
            self.flags |= WOKEN;
        }
    }

    fn accept(&mut self, word: u32, has_stop_bit: bool, format: SerialFormat, now: Time) {
        self.receiver.idle_at = Some(now + format.frame_time() + format.half_bits(1));
        self.receiver.timeout_at = self.settings.timeout().map(|bits| now + format.half_bits(2 * bits + 1));
        let data = self.settings.encode(word, format);
        if is_set(data, format.data_bits - 1) {
            let mask = if self.settings.is(ADDM7) { (1 << (format.data_bits - 1)) - 1 } else { 0xF };
            let is_ours = (data ^ self.settings.address()) & mask == 0;
            if self.settings.is(WAKES_ON_ADDRESS) && (self.is_classic() || self.settings.is(MME)) {
                self.receiver.is_muted = !is_ours;
            }
            if is_ours {
                self.wake(ON_ADDRESS);
            }
        }
        if self.receiver.is_muted {
            return;
        }
        if self.receiver.words.len() >= self.settings.depth() {
            if !self.settings.is(OVRDIS) {
                self.flags |= OVERRUN;
                return;
            }
            self.receiver.words.pop_back();
        }
        // The parity bit stays on top of the data.
        self.receiver.words.push_back(data | word & !format.data(!0));
        self.wake(ON_FRAME);
        self.flags |= if has_stop_bit { 0 } else { FRAMING_ERROR };
        self.flags |= if format.word(word) == word { 0 } else { PARITY_ERROR };
        self.flags |= if !self.is_classic() && data == self.settings.address() { MATCHED } else { 0 };
    }
}
