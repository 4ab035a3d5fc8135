//! An SDHC card of 4 GB, command by command (SD Physical Layer Simplified Specification, chapters 4, 5 and 7).

use std::collections::BTreeMap;
use std::sync::Arc;

/// Under 4 GiB, as real ones are. ST's driver for SPI counts the bytes in 32 bits.
pub const BLOCKS: u32 = 7563 * 1024;
pub type Block = [u8; 512];

const ADDRESS: u32 = 0xB368;
const IDENTITY: [u8; 15] = *b"\0SMSIMSD\x10\0\0\0\x01\x01\x81";
const SPECIFIC_DATA: [u8; 15] = {
    let [.., high, low] = (BLOCKS / 1024 - 1).to_be_bytes();
    [0x40, 0x0E, 0, 0x32, 0x5B, 0x59, 0, 0, high, low, 0x7F, 0x80, 0x0A, 0x40, 0]
};
/// Version 2.00, with one or four data lines.
const CONFIGURATION: [u8; 8] = [0x02, 0x05, 0, 0, 0, 0, 0, 0];
const VOLTAGES: u32 = 0x00FF_8000;
const HIGH_CAPACITY: u32 = 1 << 30;
const POWERED_UP: u32 = 1 << 31;
// The card's status.
pub const OUT_OF_RANGE: u32 = 1 << 31;
const READY_FOR_DATA: u32 = 1 << 8;
const EXPECTS_APPLICATION_COMMAND: u32 = 1 << 5;

/// In the order of their numbers in the card's status.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum State {
    Idle,
    Ready,
    Identified,
    StandingBy,
    Selected,
    Sending,
    Receiving,
}

pub enum Reply {
    Silence,
    Illegal,
    Status(u32),
    Echo(u32),
    /// OCR, which is sent without a CRC.
    Conditions(u32),
    Register([u8; 16]),
}

#[derive(Clone, PartialEq)]
pub struct SdCard {
    /// The others are zeros. Copies of the board share them until one writes.
    blocks: Arc<BTreeMap<u32, Arc<Block>>>,
    pub is_on_spi: bool,
    state: State,
    expects_application_command: bool,
    has_four_lines: bool,
    /// What is sent in place of a block, if anything.
    register: Vec<u8>,
    next_block: u32,
    moves_many: bool,
    to_erase: [u32; 2],
}

/// The card's CRCs, whose polynomial is given without its top term and aligned to 16 bits.
pub fn crc(polynomial: u16, bytes: &[u8]) -> u16 {
    let shift = |crc: u16, _| crc << 1 ^ if crc >> 15 == 1 { polynomial } else { 0 };
    bytes.iter().fold(0, |crc, &byte| (0..8).fold(crc ^ u16::from(byte) << 8, shift))
}

fn sealed(register: [u8; 15]) -> [u8; 16] {
    std::array::from_fn(|index| register.get(index).copied().unwrap_or((crc(0x1200, &register) >> 8) as u8 | 1))
}

impl SdCard {
    pub fn formatted() -> SdCard {
        SdCard {
            blocks: Arc::new(super::fat::empty_volume().map(|(number, block)| (number, Arc::new(block))).into()),
            is_on_spi: false,
            state: State::Idle,
            expects_application_command: false,
            has_four_lines: false,
            register: Vec::new(),
            next_block: 0,
            moves_many: false,
            to_erase: [0; 2],
        }
    }

    pub fn is_idle(&self) -> bool {
        self.state == State::Idle
    }

    pub fn is_sending(&self) -> bool {
        self.state == State::Sending
    }

    pub fn is_receiving(&self) -> bool {
        self.state == State::Receiving
    }

    pub fn stop(&mut self) {
        self.state = State::Selected;
        self.register.clear();
    }

    fn conditions(&self) -> Reply {
        Reply::Conditions(VOLTAGES | if self.is_idle() { 0 } else { POWERED_UP | HIGH_CAPACITY })
    }

    /// Sends these bytes, and zeros up to `length`, on the data lines.
    fn send(&mut self, bytes: &[u8], length: usize) {
        (self.register, self.state) = (bytes.to_vec(), State::Sending);
        self.register.resize(length, 0);
    }

    pub fn command(&mut self, index: u8, argument: u32) -> Reply {
        let (state, is_on_spi) = (self.state, self.is_on_spi);
        let is_application = std::mem::take(&mut self.expects_application_command);
        let status = (state as u32) << 9 | READY_FOR_DATA;
        let is_addressed = is_on_spi || argument >> 16 == if state < State::StandingBy { 0 } else { ADDRESS };
        match (index, is_application) {
            (0, _) => {
                (self.state, self.has_four_lines) = (State::Idle, false);
                self.register.clear();
                return Reply::Silence;
            }
            (8, _) if state == State::Idle => return Reply::Echo(argument & 0xFFF),
            (55, _) if is_addressed => self.expects_application_command = true,
            (41, true) | (1, _) if is_on_spi && state == State::Idle && argument & HIGH_CAPACITY == 0 => {}
            (41, true) | (1, _) if is_on_spi => self.stop(),
            (41, true) if state <= State::Ready => {
                // With no voltages, the host only asks. One that cannot address such a card waits for ever.
                if argument & VOLTAGES != 0 && argument & HIGH_CAPACITY != 0 {
                    self.state = State::Ready;
                }
                return self.conditions();
            }
            (58, _) if is_on_spi => return self.conditions(),
            (59, _) if is_on_spi => {}
            (2, _) if state == State::Ready => {
                self.state = State::Identified;
                return Reply::Register(sealed(IDENTITY));
            }
            (3, _) if matches!(state, State::Identified | State::StandingBy) => {
                self.state = State::StandingBy;
                return Reply::Echo(ADDRESS << 16 | status);
            }
            _ if state < State::StandingBy => return Reply::Illegal,
            (7, _) if !is_on_spi => {
                self.state = if is_addressed { State::Selected } else { State::StandingBy };
                return if is_addressed { Reply::Status(status) } else { Reply::Silence };
            }
            (9 | 10, _) if is_addressed => {
                let register = sealed(if index == 9 { SPECIFIC_DATA } else { IDENTITY });
                if !is_on_spi {
                    return Reply::Register(register);
                }
                self.send(&register, register.len());
            }
            (13, false) if is_addressed => {}
            (12, _) if state > State::Selected || is_on_spi => self.stop(),
            _ if state != State::Selected => return Reply::Illegal,
            _ => return self.transfer(index, is_application, argument, status),
        }
        Reply::Status(status | if self.expects_application_command { EXPECTS_APPLICATION_COMMAND } else { 0 })
    }

    /// The commands for a card that is selected.
    fn transfer(&mut self, index: u8, is_application: bool, argument: u32, status: u32) -> Reply {
        match (index, is_application) {
            (6, true) => self.has_four_lines = argument & 3 == 2,
            // Its class is 4, and its allocation unit 4 MiB.
            (13, true) => self.send(&[u8::from(self.has_four_lines) << 7, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0x90], 64),
            (51, true) => self.send(&CONFIGURATION, CONFIGURATION.len()),
            (23 | 42, true) | (16, _) => {}
            (6, _) => {
                // Of the six groups of functions only the first has a choice, which is high speed.
                let speed = [0, 1, 0xF][if argument & 0xF == 0xF { 0 } else { (argument & 0xF).min(2) as usize }];
                self.send(&[0, 100, 0x80, 1, 0x80, 1, 0x80, 1, 0x80, 1, 0x80, 1, 0x80, 3, 0, 0, speed], 64);
            }
            (17 | 18 | 24 | 25 | 32 | 33, _) if argument >= BLOCKS => return Reply::Status(status | OUT_OF_RANGE),
            (17 | 18 | 24 | 25, _) => {
                self.state = if index < 24 { State::Sending } else { State::Receiving };
                (self.next_block, self.moves_many) = (argument, matches!(index, 18 | 25));
            }
            (32 | 33, _) => self.to_erase[usize::from(index - 32)] = argument,
            (38, _) => {
                let [first, last] = self.to_erase;
                Arc::make_mut(&mut self.blocks).retain(|number, _| !(first..=last).contains(number));
            }
            _ => return Reply::Illegal,
        }
        Reply::Status(status)
    }

    /// The number of the block that moves now.
    fn step(&mut self) -> Option<u32> {
        if !self.moves_many {
            self.stop();
        }
        let number = Some(self.next_block).filter(|&number| number < BLOCKS)?;
        self.next_block += 1;
        Some(number)
    }

    pub fn read_block(&mut self) -> Option<Vec<u8>> {
        if !self.is_sending() {
            return None;
        }
        if !self.register.is_empty() {
            self.state = State::Selected;
            return Some(std::mem::take(&mut self.register));
        }
        let number = self.step()?;
        Some(self.blocks.get(&number).map_or([0; _], |block| **block).to_vec())
    }

    /// Returns whether the card took it.
    pub fn write_block(&mut self, bytes: &[u8]) -> bool {
        let Some(block) = Block::try_from(bytes).ok().filter(|_| self.is_receiving()) else { return false };
        self.step().map(|number| Arc::make_mut(&mut self.blocks).insert(number, Arc::new(block))).is_some()
    }
}
