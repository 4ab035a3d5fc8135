//! Puts frames, breaks and the synchronous clock on the pins.

use std::collections::VecDeque;

use super::receiver::Reception;
use super::settings::{CLKEN, CPHA, CPOL, CTSE, DEM, DEP, LBCL, LINEN, RXINV, TXINV};
use super::{COMPLETE, Usart};
use crate::peripherals::Context;
use crate::pins::{SerialFormat, Signal, Wave};
use crate::time::Time;

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    /// The frame of ones that follows switching on.
    Idle,
    Break,
    Data {
        on_wire: u32,
        baud: u32,
    },
}

#[derive(Clone, Default, PartialEq)]
pub struct Transmitter {
    pub is_on: bool,
    pub owes_idle_frame: bool,
    pub owes_break: bool,
    pub waiting: VecDeque<u32>,
    /// With the time at which it ends.
    pub sending: Option<(Time, Content)>,
}

impl Usart {
    /// With nothing wired to CTS, the other end is taken to be ready.
    pub(super) fn is_clear_to_send(&self, cx: &Context) -> bool {
        let pin = || cx.pins.routed(Signal::new(cx.name, "CTS"));
        !(self.settings.is(CTSE) && pin().is_some_and(|pin| cx.pins.is_connected(pin) && cx.pins.level(pin)))
    }

    pub(super) fn send_next(&mut self, cx: &mut Context) {
        if self.transmitter.sending.is_some() {
            return;
        }
        let (line, idle, now) = (self.settings.output(cx.name), !self.settings.is(TXINV), cx.now);
        if !self.transmitter.is_on {
            cx.pins.set_wave(line, Wave::Released);
        } else if std::mem::take(&mut self.transmitter.owes_idle_frame) {
            cx.pins.set_wave(line, Wave::Level(idle));
            if self.settings.is(CLKEN) {
                cx.pins.set_wave(Signal::new(cx.name, "CK"), Wave::Level(self.settings.is(CPOL)));
            }
            self.transmitter.sending = self.format.map(|format| (now + format.frame_time(), Content::Idle));
        } else if let Some(format) = self.format.filter(|_| self.transmitter.owes_break) {
            let bits = if self.settings.is(LINEN) { 13 } else { format.word_bits() + 2 };
            cx.pins.output_all(line, [(now, !idle), (now + format.half_bits(2 * bits), idle)]);
            self.transmitter.sending = Some((now + format.half_bits(2 * bits + 2), Content::Break));
        } else if let Some(format) = self.format.filter(|_| self.is_clear_to_send(cx))
            && let Some(data) = self.transmitter.waiting.pop_front()
        {
            let on_wire = self.settings.encode(data, format);
            if self.settings.is(CLKEN) {
                self.clock_frame(format, cx);
            }
            cx.pins.output_all(line, format.waveform(on_wire, now).map(|(at, high)| (at, high == idle)));
            self.transmitter.sending = Some((now + format.frame_time(), Content::Data { on_wire, baud: format.baud }));
        }
        if self.settings.is(DEM) {
            let is_active = matches!(self.transmitter.sending, Some((_, Content::Data { .. } | Content::Break)));
            cx.pins.output_now(Signal::new(cx.name, "DE"), is_active != self.settings.is(DEP));
        }
    }

    /// In synchronous mode each data bit gets a pulse whose capturing edge is in its middle, and RX is sampled there.
    fn clock_frame(&mut self, format: SerialFormat, cx: &mut Context) {
        let (rests_high, now) = (self.settings.is(CPOL), cx.now);
        let pulses = format.word_bits() - u32::from(!self.settings.is(LBCL));
        let first = if self.settings.is(CPHA) { 2 } else { 3 };
        let edges = (0..2 * pulses).map(|nth| (now + format.half_bits(first + nth), (nth % 2 == 0) != rests_high));
        cx.pins.output_all(Signal::new(cx.name, "CK"), edges);
        if self.settings.receives() {
            let is_high = (cx.pins.input(self.settings.input(cx.name)) == Some(true)) != self.settings.is(RXINV);
            self.receiver.reception = Some(Reception::new(format, now, is_high));
        }
    }

    pub(super) fn advance_transmitter(&mut self, cx: &mut Context) {
        let Some((_, sent)) = self.transmitter.sending.take_if(|(ends, _)| *ends <= cx.now) else { return };
        match sent {
            Content::Idle => {}
            Content::Break => self.transmitter.owes_break = false,
            Content::Data { on_wire, baud } => {
                if let Some(pin) = cx.pins.routed(self.settings.output(cx.name)) {
                    cx.logs.serial.push(cx.name, pin, on_wire as u8, baud);
                }
                self.flags |= if self.transmitter.waiting.is_empty() { COMPLETE } else { 0 };
            }
        }
        self.send_next(cx);
    }
}
