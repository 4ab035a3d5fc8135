//! USART, UART and LPUART in asynchronous mode, timed bit by bit on their pins (RM0090, chapter 30; RM0440,
//! "Universal synchronous/asynchronous receiver transmitter").

mod receiver;
mod settings;

use std::collections::VecDeque;

pub use settings::Version;

use self::receiver::{Frame, Reception};
use self::settings::Settings;
use super::{Behaviour, Context, Write, is_set};
use crate::pins::{Edge, SerialFormat, Signal, Wave};
use crate::signals::{DmaRequests, Interrupts};
use crate::time::{Time, earliest};

// Status flags, the same in SR and ISR. From IDLE to TXE, CR1 has each one's interrupt enable in the same place.
const PARITY_ERROR: u32 = 1 << 0;
const FRAMING_ERROR: u32 = 1 << 1;
const OVERRUN: u32 = 1 << 3;
const IDLE: u32 = 1 << 4;
const RXNE: u32 = 1 << 5;
const COMPLETE: u32 = 1 << 6;
const TXE: u32 = 1 << 7;
const RECEIVE_FLAGS: u32 = 0x1F;
// Positions in ISR only.
const BUSY: u32 = 16;
const TRANSMITTER_READY: u32 = 21;
const RECEIVER_READY: u32 = 22;
const TX_FIFO_EMPTY: u32 = 23;
const RX_FIFO_FULL: u32 = 24;
const RX_THRESHOLD: u32 = 26;
const TX_THRESHOLD: u32 = 27;

const SR: u32 = 0x00;
const DR: u32 = 0x04;
const RQR: u32 = 0x18;
const ISR: u32 = 0x1C;
const ICR: u32 = 0x20;
const RDR: u32 = 0x24;
const TDR: u32 = 0x28;

#[derive(Clone, PartialEq)]
struct Transmission {
    ends: Time,
    /// `None` for the idle frame that follows switching on.
    data: Option<u32>,
    baud: u32,
}

#[derive(Clone, PartialEq)]
pub struct Usart {
    settings: Settings,
    clock_hz: u32,
    format: Option<SerialFormat>,
    /// The flags that stay set until software clears them.
    flags: u32,
    /// What SR last showed: the classic USART clears flags by a read of SR and then an access to DR.
    flags_seen: u32,
    was_transmitting: bool,
    /// The transmitter has been switched on, and sends an idle frame before any more data.
    owes_idle_frame: bool,
    to_send: VecDeque<u32>,
    sending: Option<Transmission>,
    receiving: Option<Reception>,
    received: VecDeque<u32>,
    last_received: u32,
    idle_at: Option<Time>,
}

impl Usart {
    pub fn new(version: Version) -> Usart {
        Usart {
            settings: Settings::new(version),
            clock_hz: 0,
            format: None,
            flags: COMPLETE,
            flags_seen: 0,
            was_transmitting: false,
            owes_idle_frame: false,
            to_send: VecDeque::new(),
            sending: None,
            receiving: None,
            received: VecDeque::new(),
            last_received: 0,
            idle_at: None,
        }
    }

    fn is_classic(&self) -> bool {
        self.settings.version == Version::Classic
    }

    fn status(&self) -> u32 {
        let settings = &self.settings;
        let (depth, waiting, received) = (settings.depth(), self.to_send.len(), self.received.len());
        let mut status = self.flags | if waiting < depth { TXE } else { 0 } | if received > 0 { RXNE } else { 0 };
        if self.is_classic() {
            return status;
        }
        status |= u32::from(self.receiving.is_some()) << BUSY
            | u32::from(settings.transmits()) << TRANSMITTER_READY
            | u32::from(settings.receives()) << RECEIVER_READY;
        if settings.has_fifos() {
            status |= u32::from(waiting == 0) << TX_FIFO_EMPTY
                | u32::from(received >= depth) << RX_FIFO_FULL
                | u32::from(received >= settings.threshold(25)) << RX_THRESHOLD
                | u32::from(depth.saturating_sub(waiting) >= settings.threshold(29)) << TX_THRESHOLD;
        }
        status
    }

    /// Follows a change of the control registers or of the clock.
    fn reconfigure(&mut self, cx: &mut Context) {
        self.clock_hz = cx.clock_hz;
        self.format = self.settings.format(cx.clock_hz);
        let transmits = self.settings.transmits();
        self.owes_idle_frame |= transmits && !self.was_transmitting;
        self.was_transmitting = transmits;
        if !self.is_classic() && !self.settings.is_on() {
            // Clearing UE abandons everything on this version. Otherwise the frame under way is finished.
            (self.sending, self.flags) = (None, COMPLETE);
            self.to_send.clear();
        }
        let listening = self.format.filter(|_| self.settings.receives());
        if listening.is_none() {
            (self.receiving, self.idle_at) = (None, None);
        }
        match listening {
            Some(format) => cx.wires.serial_receivers.insert(cx.name, format),
            None => cx.wires.serial_receivers.remove(cx.name),
        };
        self.rewire(cx);
        self.send_next(cx);
    }

    fn send_next(&mut self, cx: &mut Context) {
        let line = Signal::new(cx.name, "TX");
        if self.sending.is_some() {
        } else if !self.was_transmitting {
            cx.pins.set_wave(line, Wave::Released);
        } else if std::mem::take(&mut self.owes_idle_frame) {
            cx.pins.set_wave(line, Wave::Level(true));
            self.sending = self.format.map(|it| Transmission { ends: cx.now + it.frame_time(), data: None, baud: 0 });
        } else if let Some(format) = self.format
            && let Some(data) = self.to_send.pop_front()
        {
            cx.pins.output_all(line, format.waveform(data, cx.now));
            let ends = cx.now + format.frame_time();
            self.sending = Some(Transmission { ends, data: Some(format.data(data)), baud: format.baud });
        }
    }

    fn finish_sending(&mut self, sent: &Transmission, cx: &mut Context) {
        if let Some(data) = sent.data {
            if let Some(pin) = cx.pins.routed(Signal::new(cx.name, "TX")) {
                cx.logs.serial.push(cx.name, pin, data as u8, sent.baud);
            }
            self.flags |= if self.to_send.is_empty() { COMPLETE } else { 0 };
        }
        self.send_next(cx);
    }

    fn accept(&mut self, frame: &Frame, format: SerialFormat, now: Time) {
        self.idle_at = Some(now + format.frame_time() + format.half_bits(1));
        if self.received.len() >= self.settings.depth() {
            // OVRDIS lets the new word replace the old one.
            if !is_set(self.settings.cr3(), 12) {
                self.flags |= OVERRUN;
                return;
            }
            self.received.pop_back();
        }
        self.received.push_back(frame.word);
        self.flags |= if frame.has_stop_bit { 0 } else { FRAMING_ERROR };
        self.flags |= if format.word(frame.word) == frame.word { 0 } else { PARITY_ERROR };
    }

    fn read_data(&mut self) -> u32 {
        self.flags &= !(self.flags_seen & RECEIVE_FLAGS);
        self.flags_seen &= !RECEIVE_FLAGS;
        self.last_received = self.received.pop_front().unwrap_or(self.last_received);
        self.last_received
    }

    fn write_data(&mut self, data: u32, cx: &mut Context) {
        if !self.is_classic() || self.flags_seen & COMPLETE != 0 {
            self.flags &= !COMPLETE;
        }
        self.flags_seen &= !COMPLETE;
        if self.to_send.len() >= self.settings.depth() {
            self.to_send.pop_back();
        }
        self.to_send.push_back(data);
        self.send_next(cx);
    }
}

impl Behaviour for Usart {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        match (self.is_classic(), offset) {
            (true, SR) => {
                self.flags_seen = self.flags;
                self.status()
            }
            (false, ISR) => self.status(),
            (true, DR) | (false, RDR) => self.read_data(),
            _ => self.settings.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        match (self.is_classic(), offset) {
            (true, DR) | (false, TDR) => self.write_data(data.value, cx),
            (true, SR) => {
                self.flags &= !(data.zeros() & COMPLETE);
                if data.zeros() & RXNE != 0 {
                    self.received.clear();
                }
            }
            (false, ICR) => self.flags &= !data.value,
            (false, RQR) => {
                if is_set(data.value, 3) {
                    self.received.clear();
                }
                if is_set(data.value, 4) {
                    self.to_send.clear();
                }
            }
            _ => {
                self.settings.registers.write(offset, data);
                self.settings.report_unmodelled_modes(cx);
                self.reconfigure(cx);
            }
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Usart::new(self.settings.version);
        self.reconfigure(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        let now = cx.now;
        if cx.clock_hz != self.clock_hz {
            self.reconfigure(cx);
        }
        if let Some(sent) = self.sending.take_if(|sending| sending.ends <= now) {
            self.finish_sending(&sent, cx);
        }
        if let Some(frame) = self.receiving.take_if(|receiving| receiving.ends() <= now).and_then(Reception::finish)
            && let Some(format) = self.format
        {
            self.accept(&frame, format, now);
        }
        if self.idle_at.take_if(|at| *at <= now).is_some() {
            self.flags |= IDLE;
        }
    }

    fn deadline(&self) -> Option<Time> {
        let sent = self.sending.as_ref().map(|sending| sending.ends);
        earliest(earliest(sent, self.idle_at), self.receiving.as_ref().map(Reception::ends))
    }

    fn interrupts(&self) -> Interrupts {
        let (cr1, cr3) = (self.settings.cr1(), self.settings.cr3());
        let reports_errors = is_set(cr3, 0) && (is_set(cr3, 6) || !self.is_classic());
        let enabled = cr1 & (IDLE | RXNE | COMPLETE | TXE)
            | cr1 >> 8 & PARITY_ERROR
            | if cr1 & RXNE != 0 { OVERRUN } else { 0 }
            | if reports_errors { FRAMING_ERROR | OVERRUN } else { 0 }
            | (cr1 >> 30) << TX_FIFO_EMPTY
            | (cr3 >> 28 & 1) << RX_THRESHOLD
            | (cr3 >> 23 & 1) << TX_THRESHOLD;
        Interrupts(u32::from(enabled != 0 && self.status() & enabled != 0))
    }

    fn dma_requests(&self) -> DmaRequests {
        let cr3 = self.settings.cr3();
        let has_room = self.was_transmitting && self.to_send.len() < self.settings.depth();
        DmaRequests { rx: is_set(cr3, 6) && !self.received.is_empty(), tx: is_set(cr3, 7) && has_room }
    }

    fn rewire(&mut self, cx: &mut Context) {
        let pin = cx.pins.routed(Signal::new(cx.name, "RX")).filter(|_| self.settings.receives());
        cx.watch(pin.as_slice());
    }

    fn on_edge(&mut self, edge: Edge, _cx: &mut Context) {
        match (&mut self.receiving, self.format) {
            (Some(receiving), _) => receiving.on_edge(edge),
            (None, Some(format)) if !edge.high => {
                (self.receiving, self.idle_at) = (Some(Reception::new(format, edge.at)), None);
            }
            (None, _) => {}
        }
    }
}
