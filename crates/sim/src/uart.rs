//! A terminal on the board's serial pins.

use std::collections::VecDeque;

use super::board::Board;
use super::pins::{Pin, SerialFormat, Signal, misheard};

pub const USB_PORT: &str = "USB";
const KEPT_BYTES: usize = 256 * 1024;
/// How far two baud rates may differ, in percent, before bytes are garbled.
const BAUD_TOLERANCE: u64 = 4;

/// The byte that a receiver at `heard_at` baud makes of one sent at `sent_at` baud.
pub(super) fn heard(byte: u8, sent_at: u32, heard_at: u32) -> u8 {
    let is_close = u64::from(sent_at.abs_diff(heard_at)) * 100 <= u64::from(heard_at) * BAUD_TOLERANCE;
    if is_close { byte } else { misheard(byte, sent_at, heard_at) }
}

#[derive(Clone)]
struct Sent {
    unit: &'static str,
    /// The pin and the baud rate, which USB does not have.
    wire: Option<(Pin, u32)>,
    byte: u8,
}

/// The latest bytes that left the chip.
#[derive(Clone, Default)]
pub struct SerialLog {
    sent: VecDeque<Sent>,
    forgotten: u64,
}

impl SerialLog {
    pub fn push(&mut self, unit: &'static str, pin: Pin, byte: u8, baud: u32) {
        self.keep(Sent { unit, wire: Some((pin, baud)), byte });
    }

    pub fn push_packet(&mut self, packet: &[u8]) {
        packet.iter().for_each(|&byte| self.keep(Sent { unit: USB_PORT, wire: None, byte }));
    }

    pub fn bytes(&self) -> impl Iterator<Item = u8> {
        self.sent.iter().map(|sent| sent.byte)
    }

    fn keep(&mut self, sent: Sent) {
        if self.sent.len() == KEPT_BYTES {
            self.sent.pop_front();
            self.forgotten += 1;
        }
        self.sent.push_back(sent);
    }

    pub fn end(&self) -> u64 {
        self.forgotten + self.sent.len() as u64
    }
}

/// What a terminal is attached to.
#[derive(Clone, Copy)]
pub(super) enum Attachment {
    Everything,
    Unit(&'static str),
    TxPin(Pin),
}

/// Each terminal reads at its own pace, starting from the oldest byte kept.
pub struct Uart {
    board: Board,
    attachment: Attachment,
    baud: Option<u32>,
    cursor: u64,
    dropped: u64,
}

impl Board {
    /// The names that [`Board::uart`] takes. `USB` is the CDC port of any USB controller.
    pub fn serial_ports(&self) -> Vec<&'static str> {
        self.with_machine(|machine| {
            let names = machine.chip.slots.iter().map(|slot| slot.name);
            let usb = names.clone().any(|name| name.starts_with(USB_PORT)).then_some(USB_PORT);
            names.filter(|name| name.contains("ART")).chain(usb).collect()
        })
    }
}

impl Uart {
    pub(super) fn new(board: Board, attachment: Attachment) -> Uart {
        let cursor = board.with_machine(|machine| machine.logs.serial.forgotten);
        Uart { board, attachment, baud: None, cursor, dropped: 0 }
    }

    /// With a rate of its own, the terminal garbles bytes at any other. With `None` it follows the chip.
    pub fn set_baud(&mut self, baud: Option<u32>) {
        self.baud = baud;
    }

    /// The bytes that have arrived since the last call.
    pub fn read(&mut self) -> Vec<u8> {
        self.board.with_machine(|machine| {
            let log = &machine.logs.serial;
            self.dropped += log.forgotten.saturating_sub(self.cursor);
            let unread = log.sent.range(self.cursor.saturating_sub(log.forgotten) as usize..);
            self.cursor = log.end();
            let is_attached = |sent: &&Sent| match self.attachment {
                Attachment::Everything => true,
                Attachment::Unit(unit) => sent.unit == unit,
                Attachment::TxPin(pin) => sent.wire.is_some_and(|(used, _)| used == pin),
            };
            let hear = |sent: &Sent| {
                sent.wire.zip(self.baud).map_or(sent.byte, |((_, baud), own)| heard(sent.byte, baud, own))
            };
            unread.filter(is_attached).map(hear).collect()
        })
    }

    /// How many bytes, on any port, have left the log unread by this terminal since the last call.
    pub fn take_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }

    pub fn skip_to_end(&mut self) {
        self.cursor = self.board.with_machine(|machine| machine.logs.serial.end());
    }

    /// Sends bytes to the RX pin, and says how many it took: none while no receiver is listening on a pin.
    /// A terminal on every port writes to an open USB port, or else to the board's console port, or else to the first that listens.
    pub fn write(&self, bytes: &[u8]) -> usize {
        let (attachment, baud, bytes) = (self.attachment, self.baud, bytes[..bytes.len().min(KEPT_BYTES)].to_vec());
        self.board.change(bytes.len(), move |machine| {
            let console = machine.device().console;
            let soc = &mut machine.state.soc;
            if let (Attachment::Everything | Attachment::Unit(USB_PORT), Some(input)) =
                (attachment, &mut soc.wires.buses.usb_input)
            {
                let taken = bytes.len().min(KEPT_BYTES - input.len());
                input.extend(&bytes[..taken]);
                return taken;
            }
            let is_attached = |unit: &'static str| match attachment {
                Attachment::Everything => true,
                Attachment::Unit(attached) => unit == attached,
                Attachment::TxPin(pin) => soc.pins.routed(Signal::new(unit, "TX")) == Some(pin),
            };
            let listening = soc.wires.serial_receivers.iter().filter(|(unit, _)| is_attached(unit));
            let Some((_, &(pin, format))) = listening.min_by_key(|(unit, _)| **unit != console) else { return 0 };
            let sent = soc.pins.send_frames(pin, baud.map_or(format, SerialFormat::plain), &bytes);
            machine.with_soc(|soc| soc.settle());
            sent
        })
    }
}
