//! An ST-Link's commands. ST publishes no specification: this is the protocol as OpenOCD, pyOCD and stlink speak it.

mod port;

use std::time::Duration;

use sim::Wires;

use self::port::{DEBUG_PORT, Port, Status};
use crate::{half, word, words};

const COMMAND_BYTES: usize = 16;
const GET_VERSION: u8 = 0xF1;
const DEBUG: u8 = 0xF2;
const LEAVE_DFU: u8 = 0xF3;
const GET_MODE: u8 = 0xF5;
const GET_VOLTAGE: u8 = 0xF7;
const GET_LONG_VERSION: u8 = 0xFB;

// The second byte of a DEBUG command.
const READ_WORDS: u8 = 0x07;
const WRITE_WORDS: u8 = 0x08;
const READ_BYTES: u8 = 0x0C;
const WRITE_BYTES: u8 = 0x0D;
const LEAVE: u8 = 0x21;
const ENTER: u8 = 0x30;
const READ_IDS: u8 = 0x31;
const RESET_SYSTEM: u8 = 0x32;
const READ_CORE_REGISTER: u8 = 0x33;
const WRITE_CORE_REGISTER: u8 = 0x34;
const WRITE_WORD: u8 = 0x35;
const READ_WORD: u8 = 0x36;
const READ_CORE_REGISTERS: u8 = 0x3A;
const GET_STATUS: u8 = 0x3B;
const DRIVE_RESET: u8 = 0x3C;
const GET_LONG_STATUS: u8 = 0x3E;
const START_TRACE: u8 = 0x40;
const STOP_TRACE: u8 = 0x41;
const COUNT_TRACE: u8 = 0x42;
const SET_SWD_DIVISOR: u8 = 0x43;
const SET_JTAG_DIVISOR: u8 = 0x44;
const READ_PORT: u8 = 0x45;
const WRITE_PORT: u8 = 0x46;
const READ_HALVES: u8 = 0x47;
const WRITE_HALVES: u8 = 0x48;
const OPEN_PORT: u8 = 0x4B;
const CLOSE_PORT: u8 = 0x4C;
const SEND_LIST: u8 = 0x51;
const FETCH_LIST: u8 = 0x52;
const SET_CLOCK: u8 = 0x61;
const GET_CLOCKS: u8 = 0x62;

const SWD: u8 = 0xA3;
const OK: Status = 0x80;
const NO_JTAG_CHAIN: Status = 0x04;
const BAD_COMMAND: Status = 0x08;
const BAD_CLOCK: Status = 0x41;
const UNKNOWN_COMMAND: Status = 0x42;

/// A V2's divisors, each with its clock in kHz.
const V2_CLOCKS: [(u16, u32); 15] = [
    (0, 4000),
    (1, 1800),
    (2, 1200),
    (3, 950),
    (5, 650),
    (7, 480),
    (9, 400),
    (10, 360),
    (15, 240),
    (25, 150),
    (31, 125),
    (40, 100),
    (79, 50),
    (158, 25),
    (265, 15),
];
const V3_CLOCKS: [u32; 7] = [24_000, 8000, 3300, 1000, 200, 50, 5];
const TRACE_BYTES: usize = 4096;
/// What the converter makes of its 1.2 V reference, and of half of 3.25 V and of 0.02 V.
const REFERENCE: u32 = 1500;
const SUPPLY: [u32; 2] = [12, 2031];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Dfu,
    MassStorage,
    Debug,
}

pub struct StLink {
    /// A status to give in place of reaching the chip, and how many more times.
    pub failures: (Status, u32),
    ids: (u16, u16),
    generation: u8,
    firmware: u8,
    mode: Mode,
    khz: u32,
    port: Port,
    /// How the last memory command ended, and where.
    last: (Status, u32),
    list_results: Vec<u8>,
    trace: Vec<u8>,
}

impl StLink {
    pub fn new(ids: (u16, u16), generation: u8, firmware: u8) -> StLink {
        StLink {
            failures: (OK, 0),
            ids,
            generation,
            firmware,
            // A V2 starts in its boot loader.
            mode: if ids.1 == 0x3748 { Mode::Dfu } else { Mode::MassStorage },
            khz: if generation == 2 { 1800 } else { 1000 },
            port: Port::new(generation > 2 || firmware >= 28),
            last: (OK, 0),
            list_results: Vec::new(),
            trace: Vec::new(),
        }
    }

    /// The length of the command that starts with `bytes`, with its data.
    pub fn length(bytes: &[u8]) -> usize {
        COMMAND_BYTES
            + match bytes {
                [DEBUG, WRITE_WORDS | WRITE_HALVES | WRITE_BYTES, ..] => half(bytes, 6).into(),
                [DEBUG, SEND_LIST, ..] => (word(bytes, 2).next_multiple_of(4) + 4 * word(bytes, 2)) as usize,
                _ => 0,
            }
    }

    pub fn asks_for_status(command: &[u8]) -> bool {
        matches!(command, [DEBUG, GET_STATUS | GET_LONG_STATUS, ..])
    }

    pub fn read_trace(&mut self, most: usize) -> Option<Vec<u8>> {
        (!self.trace.is_empty()).then(|| self.trace.drain(..most.min(self.trace.len())).collect())
    }

    pub fn answer(&mut self, command: &[u8], wires: &mut Wires) -> Vec<u8> {
        wires.set_clock(1000 * self.khz);
        let ids = [self.ids.0.to_le_bytes(), self.ids.1.to_le_bytes()].concat();
        match command[0] {
            GET_VERSION => {
                let parts = if self.generation == 2 { u16::from(self.firmware) << 6 | 26 } else { 0 };
                [&(u16::from(self.generation) << 12 | parts).to_be_bytes(), ids.as_slice()].concat()
            }
            GET_LONG_VERSION => [&[self.generation, 0, self.firmware, 3, 0, 0, 0, 0], ids.as_slice()].concat(),
            GET_MODE => vec![self.mode as u8, 0],
            GET_VOLTAGE => words(&[REFERENCE, SUPPLY[usize::from(wires.is_powered())]]),
            LEAVE_DFU => {
                self.mode = Mode::MassStorage;
                Vec::new()
            }
            DEBUG => self.debug(command, wires),
            _ => vec![UNKNOWN_COMMAND, 0],
        }
    }

    fn debug(&mut self, command: &[u8], wires: &mut Wires) -> Vec<u8> {
        let (address, port, register) = (word(command, 2), half(command, 2), command[4]);
        // The length of the answer, and the words that follow its status.
        let (length, outcome): (usize, Result<Vec<u32>, Status>) = match command[1] {
            READ_WORDS | WRITE_WORDS => return self.memory(command, 4, wires),
            READ_HALVES | WRITE_HALVES => return self.memory(command, 2, wires),
            READ_BYTES | WRITE_BYTES => return self.memory(command, 1, wires),
            GET_STATUS => return vec![self.last.0, 0],
            GET_LONG_STATUS => return words(&[self.last.0.into(), self.last.1, 0]),
            SEND_LIST => {
                self.list_results = self.port.run_list(wires, address as usize, &command[COMMAND_BYTES..]);
                return Vec::new();
            }
            FETCH_LIST => return std::mem::take(&mut self.list_results),
            LEAVE => {
                self.mode = Mode::MassStorage;
                return Vec::new();
            }
            COUNT_TRACE => {
                self.trace.extend(wires.take_swo(TRACE_BYTES - self.trace.len()));
                return (self.trace.len() as u16).to_le_bytes().into();
            }
            START_TRACE | STOP_TRACE => {
                self.trace.clear();
                wires.listen((command[1] == START_TRACE).then(|| word(command, 4)));
                (2, Ok(Vec::new()))
            }
            ENTER => {
                self.mode = Mode::Debug;
                let entered = if command[2] == SWD { self.port.enter(wires) } else { Err(NO_JTAG_CHAIN) };
                (2, entered.map(|()| Vec::new()))
            }
            DRIVE_RESET => {
                wires.pull_reset(command[2] != 1);
                if command[2] == 2 {
                    wires.wait(Duration::from_millis(1));
                    wires.pull_reset(false);
                }
                (2, Ok(Vec::new()))
            }
            SET_SWD_DIVISOR if self.generation == 2 => {
                let khz = V2_CLOCKS.iter().find(|(divisor, _)| *divisor == port).map(|(_, khz)| *khz);
                (2, self.set_clock(khz).map(|_| Vec::new()))
            }
            SET_JTAG_DIVISOR if self.generation == 2 => (2, Ok(Vec::new())),
            SET_CLOCK if self.generation > 2 => {
                (8, self.set_clock(V3_CLOCKS.into_iter().find(|khz| *khz <= word(command, 4))).map(|khz| vec![khz]))
            }
            GET_CLOCKS if self.generation > 2 => {
                (52, Ok([&[self.khz, V3_CLOCKS.len() as u32], &V3_CLOCKS[..]].concat()))
            }
            OPEN_PORT | CLOSE_PORT if self.port.must_be_opened => {
                self.port.set_open(command[2], command[1] == OPEN_PORT);
                (2, Ok(Vec::new()))
            }
            READ_IDS => (12, self.reach(|probe| probe.register(wires, DEBUG_PORT, 0, None).map(|id| vec![id]))),
            READ_PORT => (8, self.reach(|probe| probe.register(wires, port, register, None).map(|value| vec![value]))),
            WRITE_PORT => {
                (2, self.reach(|probe| probe.register(wires, port, register, Some(word(command, 6))).map(|_| vec![])))
            }
            READ_WORD => (8, self.reach(|probe| probe.word(wires, 0, address, None).map(|value| vec![value]))),
            WRITE_WORD => {
                (2, self.reach(|probe| probe.word(wires, 0, address, Some(word(command, 6))).map(|_| vec![])))
            }
            RESET_SYSTEM => (2, self.reach(|probe| probe.reset_system(wires).map(|()| vec![]))),
            READ_CORE_REGISTER => {
                (8, self.reach(|probe| probe.core_register(wires, command[2], None).map(|value| vec![value])))
            }
            WRITE_CORE_REGISTER => {
                (2, self.reach(|probe| probe.core_register(wires, command[2], Some(word(command, 3))).map(|_| vec![])))
            }
            READ_CORE_REGISTERS => {
                (88, self.reach(|probe| (0..21).map(|index| probe.core_register(wires, index, None)).collect()))
            }
            _ => (2, Err(UNKNOWN_COMMAND)),
        };
        let mut answer = match outcome {
            Ok(values) => words(&[&[OK.into()], values.as_slice()].concat()),
            Err(status) => vec![status],
        };
        answer.resize(length, 0);
        answer
    }

    fn set_clock(&mut self, khz: Option<u32>) -> Result<u32, Status> {
        self.khz = khz.ok_or(BAD_CLOCK)?;
        Ok(self.khz)
    }

    fn reach<T>(&mut self, access: impl FnOnce(&mut Port) -> Result<T, Status>) -> Result<T, Status> {
        if let (status, left @ 1..) = &mut self.failures {
            *left -= 1;
            return Err(*status);
        }
        if self.mode == Mode::Debug { access(&mut self.port) } else { Err(BAD_COMMAND) }
    }

    /// A read is answered in full even if it fails. The host asks for the status afterwards.
    fn memory(&mut self, command: &[u8], width: usize, wires: &mut Wires) -> Vec<u8> {
        let (address, length) = (word(command, 2), usize::from(half(command, 6)));
        let is_read = matches!(command[1], READ_WORDS | READ_HALVES | READ_BYTES);
        let mut data = if is_read { vec![0; length] } else { command[COMMAND_BYTES..].to_vec() };
        let index = if self.port.must_be_opened { command[8] } else { 0 };
        let block = port::Block { index, attributes: word(command, 8) & !0xFF, address, width, is_read };
        let most_bytes = if self.generation == 2 { 64 } else { 512 };
        let is_too_long = width == 1 && length > most_bytes;
        let outcome =
            self.reach(|port| if is_too_long { Err(BAD_COMMAND) } else { port.block(wires, block, &mut data) });
        self.last = outcome.map_or_else(|status| (status, address), |()| (OK, 0));
        // A read of one byte is answered with two.
        data.resize(if is_read { length.max(2) } else { 0 }, 0);
        data
    }
}
