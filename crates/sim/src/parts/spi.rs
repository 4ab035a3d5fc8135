//! Puts a part on four pins as an SPI slave in mode 0 or 3.

use std::collections::VecDeque;

use super::sd_card::{Block, OUT_OF_RANGE, Reply, SdCard, crc};
use crate::pins::{Edge, Pin, Pins};

const IDLE: u8 = 0xFF;
const BUSY: u8 = 0x00;
// The tokens around a card's blocks.
const ONE_BLOCK: u8 = 0xFE;
const ONE_OF_MANY: u8 = 0xFC;
const NO_MORE: u8 = 0xFD;
const ACCEPTED: u8 = 0xE5;
const REJECTED: u8 = 0xED;
const COMMAND_BYTES: usize = 6;
const IS_READ: u8 = 0x80;

#[derive(Clone, PartialEq)]
pub enum SpiTarget {
    Card(CardOnSpi),
    /// The first byte chooses a register, and with its top bit set reads from there on.
    Registers {
        values: Box<[u8; 256]>,
        command: Option<u8>,
    },
}

impl SpiTarget {
    pub fn card() -> SpiTarget {
        let mut card = SdCard::formatted();
        card.is_on_spi = true;
        SpiTarget::Card(CardOnSpi { card, command: Vec::new(), block: None, to_send: VecDeque::new() })
    }

    pub fn registers(values: [u8; 256]) -> SpiTarget {
        SpiTarget::Registers { values: Box::new(values), command: None }
    }

    /// Takes a byte, and gives the one to send during the next.
    fn exchange(&mut self, byte: u8) -> u8 {
        match self {
            SpiTarget::Card(card) => card.exchange(byte),
            SpiTarget::Registers { values, command } => {
                if let Some(written) = command.filter(|command| command & IS_READ == 0) {
                    values[usize::from(written)] = byte;
                }
                let next = command.map_or(byte, |last| last & IS_READ | last.wrapping_add(1) & !IS_READ);
                *command = Some(next);
                if next & IS_READ == 0 { IDLE } else { values[usize::from(next & !IS_READ)] }
            }
        }
    }

    fn deselect(&mut self) {
        match self {
            SpiTarget::Card(card) => card.command.clear(),
            SpiTarget::Registers { command, .. } => *command = None,
        }
    }
}

/// The framing of a card's SPI mode. The CRCs that it is sent are not checked.
#[derive(Clone, PartialEq)]
pub struct CardOnSpi {
    card: SdCard,
    command: Vec<u8>,
    /// The block that is coming in, and then its CRC.
    block: Option<Vec<u8>>,
    to_send: VecDeque<u8>,
}

impl CardOnSpi {
    fn exchange(&mut self, byte: u8) -> u8 {
        if let Some(block) = &mut self.block {
            block.push(byte);
            if let Some(block) = self.block.take_if(|block| block.len() == size_of::<Block>() + 2) {
                let is_taken = self.card.write_block(&block[..size_of::<Block>()]);
                self.to_send.extend([if is_taken { ACCEPTED } else { REJECTED }, BUSY]);
            }
        } else if !self.command.is_empty() || byte >> 6 == 1 {
            self.command.push(byte);
            if let Ok(command) = <[u8; COMMAND_BYTES]>::try_from(&self.command[..]) {
                self.command.clear();
                self.obey(command);
            }
        } else if self.card.is_receiving() && matches!(byte, ONE_BLOCK | ONE_OF_MANY) {
            self.block = Some(Vec::new());
        } else if self.card.is_receiving() && byte == NO_MORE {
            self.card.stop();
            self.to_send.extend([IDLE, BUSY]);
        }
        if self.to_send.is_empty()
            && self.command.is_empty()
            && let Some(block) = self.card.read_block()
        {
            self.to_send.extend([&[IDLE, ONE_BLOCK][..], &block, &crc(0x1021, &block).to_be_bytes()].concat());
        }
        self.to_send.pop_front().unwrap_or(IDLE)
    }

    fn obey(&mut self, [first, argument @ .., _]: [u8; COMMAND_BYTES]) {
        let index = first & 0x3F;
        let (errors, rest) = match self.card.command(index, u32::from_be_bytes(argument)) {
            Reply::Illegal => (0x04, vec![]),
            Reply::Status(status) if status & OUT_OF_RANGE != 0 => (0x40, vec![]),
            Reply::Status(_) if index == 13 => (0, vec![0]),
            Reply::Echo(word) | Reply::Conditions(word) => (0, word.to_be_bytes().to_vec()),
            Reply::Silence | Reply::Status(_) | Reply::Register(_) => (0, vec![]),
        };
        self.to_send = [IDLE, errors | u8::from(self.card.is_idle())].into_iter().chain(rest).collect();
    }
}

#[derive(Clone, PartialEq)]
pub struct OnSpi {
    target: SpiTarget,
    pub sck: Pin,
    mosi: Pin,
    miso: Pin,
    pub cs: Pin,
    is_selected: bool,
    /// The bits of this byte so far.
    count: u8,
    received: u8,
    sending: u8,
}

impl OnSpi {
    pub fn new(target: SpiTarget, [sck, mosi, miso, cs]: [Pin; 4], pins: &Pins) -> OnSpi {
        OnSpi { target, sck, mosi, miso, cs, is_selected: !pins.level(cs), count: 0, received: 0, sending: IDLE }
    }

    pub fn on_edge(&mut self, edge: Edge, pins: &mut Pins) {
        if edge.pin == self.cs {
            (self.is_selected, self.count) = (!edge.high, 0);
            self.target.deselect();
        } else if edge.pin != self.sck || !self.is_selected {
            return;
        } else if edge.high {
            (self.received, self.count) = (self.received << 1 | u8::from(pins.level(self.mosi)), (self.count + 1) % 8);
            if self.count == 0 {
                self.sending = self.target.exchange(self.received);
            }
            return;
        }
        pins.drive(self.miso, self.is_selected.then_some(self.sending << self.count & 0x80 != 0));
    }
}
