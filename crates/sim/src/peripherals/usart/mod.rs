//! USART, UART and LPUART, timed bit by bit on their pins (RM0090, chapter 30; RM0440, "Universal
//! synchronous/asynchronous receiver transmitter").

mod fit;
mod receiver;
mod settings;
mod transmitter;

pub use fit::fit;

use self::receiver::Receiver;
use self::settings::{Bit, CTSE, DMAR, DMAT, EIE, FIFOEN, MME, RXINV, Settings, Version};
use self::transmitter::Transmitter;
use super::{Behaviour, Context, Write, is_set};
use crate::pins::{Edge, SerialFormat, Signal};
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
const LIN_BREAK: u32 = 1 << 8;
const CTS_CHANGED: u32 = 1 << 9;
const RECEIVE_FLAGS: u32 = 0x1F;
// In ISR only.
const CTS: u32 = 1 << 10;
const TIMED_OUT: u32 = 1 << 11;
const AUTO_BAUD: u32 = 1 << 15;
const BUSY: u32 = 1 << 16;
const MATCHED: u32 = 1 << 17;
const SENDS_BREAK: u32 = 1 << 18;
const MUTED: u32 = 1 << 19;
const WOKEN: u32 = 1 << 20;
const TRANSMITTER_READY: u32 = 1 << 21;
const RECEIVER_READY: u32 = 1 << 22;
const TX_FIFO_EMPTY: u32 = 1 << 23;
const RX_FIFO_FULL: u32 = 1 << 24;
const RX_THRESHOLD: u32 = 1 << 26;
const TX_THRESHOLD: u32 = 1 << 27;
/// The other interrupt enables, each with its flags.
const INTERRUPTS: [(Bit, u32); 11] = [
    (Bit::Any(1, 5), OVERRUN),
    (Bit::Any(1, 8), PARITY_ERROR),
    (Bit::Modern(1, 14), MATCHED),
    (Bit::Modern(1, 26), TIMED_OUT),
    (Bit::Modern(1, 30), TX_FIFO_EMPTY),
    (Bit::Modern(1, 31), RX_FIFO_FULL),
    (Bit::Any(2, 6), LIN_BREAK),
    (Bit::Any(3, 10), CTS_CHANGED),
    (Bit::Modern(3, 22), WOKEN),
    (Bit::Modern(3, 23), TX_THRESHOLD),
    (Bit::Modern(3, 28), RX_THRESHOLD),
];

const SR: u32 = 0x00;
const DR: u32 = 0x04;
const CLASSIC_CR1: u32 = 0x0C;
const RQR: u32 = 0x18;
const ISR: u32 = 0x1C;
const ICR: u32 = 0x20;
const RDR: u32 = 0x24;
const TDR: u32 = 0x28;

#[derive(Clone, PartialEq)]
pub struct Usart {
    settings: Settings,
    clock_hz: u32,
    format: Option<SerialFormat>,
    /// The flags that stay set until software clears them.
    flags: u32,
    /// What SR last showed: the classic USART clears flags by a read of SR and then an access to DR.
    flags_seen: u32,
    enabled_interrupts: u32,
    transmitter: Transmitter,
    receiver: Receiver,
}

fn flag(flag: u32, is_set: bool) -> u32 {
    if is_set { flag } else { 0 }
}

impl Usart {
    fn new(version: Version, fifo_depth: usize) -> Usart {
        Usart {
            settings: Settings::new(version, fifo_depth),
            clock_hz: 0,
            format: None,
            flags: COMPLETE,
            flags_seen: 0,
            enabled_interrupts: 0,
            transmitter: Transmitter::default(),
            receiver: Receiver::default(),
        }
    }

    fn is_classic(&self) -> bool {
        self.settings.version == Version::Classic
    }

    fn status(&self) -> u32 {
        let settings = &self.settings;
        let (depth, waiting, received) = (settings.depth(), self.transmitter.waiting.len(), self.receiver.words.len());
        let mut status = self.flags | flag(TXE, waiting < depth) | flag(RXNE, received > 0);
        if self.is_classic() {
            return status;
        }
        status |= flag(BUSY, self.receiver.reception.is_some())
            | flag(SENDS_BREAK, self.transmitter.owes_break)
            | flag(MUTED, self.receiver.is_muted)
            | flag(TRANSMITTER_READY, settings.transmits())
            | flag(RECEIVER_READY, settings.receives());
        if settings.is(FIFOEN) {
            status |= flag(TX_FIFO_EMPTY, waiting == 0)
                | flag(RX_FIFO_FULL, received >= depth)
                | flag(RX_THRESHOLD, received >= settings.threshold(25))
                | flag(TX_THRESHOLD, depth.saturating_sub(waiting) >= settings.threshold(29));
        }
        status
    }

    /// Follows a change of the control registers or of the clock.
    fn reconfigure(&mut self, cx: &mut Context) {
        self.clock_hz = cx.clock_hz;
        self.format = self.settings.format(self.clock_hz);
        let settings = &self.settings;
        let reports_errors = settings.is(EIE) && (settings.is(DMAR) || !self.is_classic());
        let usual = settings.cr(1) & (IDLE | RXNE | COMPLETE | TXE) | flag(FRAMING_ERROR | OVERRUN, reports_errors);
        self.enabled_interrupts =
            INTERRUPTS.iter().fold(usual, |all, &(bit, flags)| all | flag(flags, settings.is(bit)));
        self.transmitter.owes_idle_frame |= settings.transmits() && !self.transmitter.is_on;
        self.transmitter.is_on = settings.transmits();
        if !self.is_classic() && !settings.is_on() {
            // Clearing UE abandons everything on this version. Otherwise the frame under way is finished.
            (self.transmitter, self.receiver, self.flags) = (Transmitter::default(), Receiver::default(), COMPLETE);
        }
        if self.format.is_none() || !self.settings.receives() {
            self.receiver.stop();
        }
        self.rewire(cx);
        self.request_to_send(cx);
        self.send_next(cx);
    }

    fn read_data(&mut self, cx: &mut Context) -> u32 {
        self.flags &= !(self.flags_seen & RECEIVE_FLAGS);
        self.flags_seen &= !RECEIVE_FLAGS;
        self.receiver.last_read = self.receiver.words.pop_front().unwrap_or(self.receiver.last_read);
        self.request_to_send(cx);
        self.receiver.last_read
    }

    fn write_data(&mut self, data: u32) {
        if !self.is_classic() || self.flags_seen & COMPLETE != 0 {
            self.flags &= !COMPLETE;
        }
        self.flags_seen &= !COMPLETE;
        self.transmitter.waiting.truncate(self.settings.depth() - 1);
        self.transmitter.waiting.push_back(data);
    }

    /// Carries out a write to RQR.
    fn request(&mut self, requests: u32, cx: &mut Context) {
        self.flags &= !flag(AUTO_BAUD, is_set(requests, 0));
        self.transmitter.owes_break |= is_set(requests, 1);
        self.receiver.is_muted |= is_set(requests, 2) && self.settings.is(MME);
        if is_set(requests, 3) {
            self.receiver.words.clear();
            self.request_to_send(cx);
        }
        if is_set(requests, 4) {
            self.transmitter.waiting.clear();
        }
    }
}

impl Behaviour for Usart {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        match (self.is_classic(), offset) {
            (true, SR) => {
                self.flags_seen = self.flags;
                self.status()
            }
            (true, CLASSIC_CR1) => {
                self.settings.cr(1) | u32::from(self.transmitter.owes_break) | u32::from(self.receiver.is_muted) << 1
            }
            (false, ISR) => self.status() | flag(CTS, self.settings.is(CTSE) && self.is_clear_to_send(cx)),
            (true, DR) | (false, RDR) => self.read_data(cx),
            _ => self.settings.registers.get(offset),
        }
    }

    fn steady_until(&self, offset: u32, _: &Context) -> Time {
        if self.receiver.words.is_empty() || offset != if self.is_classic() { DR } else { RDR } {
            Time::NEVER
        } else {
            Time::ZERO
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        match (self.is_classic(), offset) {
            (true, DR) | (false, TDR) => self.write_data(data.value),
            (true, SR) => {
                self.flags &= !(data.zeros() & (COMPLETE | LIN_BREAK | CTS_CHANGED));
                self.request(flag(1 << 3, data.zeros() & RXNE != 0), cx);
            }
            (false, ICR) => self.flags &= !data.value | AUTO_BAUD,
            (false, RQR) => self.request(data.value, cx),
            (is_classic, _) => {
                if is_classic && offset == CLASSIC_CR1 && is_set(data.lanes, 0) {
                    self.transmitter.owes_break |= is_set(data.value, 0);
                    self.receiver.is_muted = is_set(data.value, 1);
                }
                self.settings.registers.write(offset, data);
                self.settings.report_unmodelled_modes(cx);
                return self.reconfigure(cx);
            }
        }
        self.send_next(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Usart::new(self.settings.version, self.settings.fifo_depth);
        self.reconfigure(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        if cx.clock_hz != self.clock_hz {
            self.reconfigure(cx);
        }
        self.advance_transmitter(cx);
        self.advance_receiver(cx);
    }

    fn deadline(&self) -> Option<Time> {
        earliest(self.transmitter.sending.map(|(ends, _)| ends), self.receiver.deadline())
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(u32::from(self.enabled_interrupts != 0 && self.status() & self.enabled_interrupts != 0))
    }

    fn dma_requests(&self) -> DmaRequests {
        let has_room = self.transmitter.is_on && self.transmitter.waiting.len() < self.settings.depth();
        DmaRequests {
            rx: self.settings.is(DMAR) && !self.receiver.words.is_empty(),
            tx: self.settings.is(DMAT) && has_room,
        }
    }

    fn rewire(&mut self, cx: &mut Context) {
        let input = cx.pins.routed(self.settings.input(cx.name)).filter(|_| self.settings.receives());
        let clearance = cx.pins.routed(Signal::new(cx.name, "CTS")).filter(|_| self.settings.is(CTSE));
        cx.watch(&input.into_iter().chain(clearance).collect::<Vec<_>>());
        match input.zip(self.format) {
            Some(listening) => cx.wires.serial_receivers.insert(cx.name, listening),
            None => cx.wires.serial_receivers.remove(cx.name),
        };
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        if self.settings.is(CTSE) && cx.pins.routed(Signal::new(cx.name, "CTS")) == Some(edge.pin) {
            self.flags |= CTS_CHANGED;
            self.send_next(cx);
        } else {
            self.hear(edge.at, edge.high != self.settings.is(RXINV), cx);
        }
    }
}
