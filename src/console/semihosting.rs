//! Arm semihosting: the console, the clocks and exit. Firmware is never given the host's files or shell.

use std::collections::VecDeque;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use super::firmware::Ram;
use super::stream::Streams;
use super::{Link, Source};
use crate::limits::MAX_SEMIHOSTING_BYTES;
use base::{Address, Result};

const BKPT_0XAB: [u8; 2] = [0xAB, 0xBE];
const PC: u8 = 15;

const SYS_OPEN: u32 = 0x01;
const SYS_CLOSE: u32 = 0x02;
const SYS_WRITEC: u32 = 0x03;
const SYS_WRITE0: u32 = 0x04;
const SYS_WRITE: u32 = 0x05;
const SYS_READ: u32 = 0x06;
const SYS_READC: u32 = 0x07;
const SYS_ISERROR: u32 = 0x08;
const SYS_ISTTY: u32 = 0x09;
const SYS_SEEK: u32 = 0x0A;
const SYS_FLEN: u32 = 0x0C;
const SYS_TMPNAM: u32 = 0x0D;
const SYS_REMOVE: u32 = 0x0E;
const SYS_RENAME: u32 = 0x0F;
const SYS_CLOCK: u32 = 0x10;
const SYS_TIME: u32 = 0x11;
const SYS_SYSTEM: u32 = 0x12;
const SYS_ERRNO: u32 = 0x13;
const SYS_GET_CMDLINE: u32 = 0x15;
const SYS_HEAPINFO: u32 = 0x16;
const SYS_EXIT: u32 = 0x18;
const SYS_EXIT_EXTENDED: u32 = 0x20;
const APPLICATION_EXIT: u32 = 0x2_0026;

// Small programs use 0, 1 and 2 without opening them, but an opened handle may not be 0.
const STDOUT: u32 = 1;
const STDERR: u32 = 2;
const STDIN: u32 = 3;
const FEATURES: u32 = 4;
/// Announces SYS_EXIT_EXTENDED, without which newlib passes no exit code, and a separate stderr.
const FEATURES_FILE: &[u8] = b"SHFB\x03";

/// What to do about a halt on a `BKPT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Semihosted {
    NotACall,
    /// The call is answered and the PC is past it.
    Resume,
    Exited(i32),
    /// Leave the core halted and ask again: the firmware is reading, and nothing has been written to it.
    WaitingForInput,
}

#[derive(Clone, Copy)]
enum Errno {
    BadHandle = 9,
    Denied = 13,
    BadPointer = 14,
    NotImplemented = 88,
}

enum Answer {
    Value(u32),
    /// The call leaves `r0` alone.
    Nothing,
    Later,
    Exit(i32),
}

pub(super) struct Semihosting {
    input: VecDeque<u8>,
    pub is_waiting: bool,
    /// Whether this run has made any call.
    pub is_used: bool,
    started: Instant,
    features_read: usize,
    errno: u32,
    has_warned: bool,
}

impl Default for Semihosting {
    fn default() -> Self {
        let (input, started) = (VecDeque::new(), Instant::now());
        Self { input, is_waiting: false, is_used: false, started, features_read: 0, errno: 0, has_warned: false }
    }
}

/// The target's memory, as far as a call's pointers may reach.
struct Memory<'a> {
    link: &'a mut dyn Link,
    ram: &'a Ram,
}

impl Memory<'_> {
    fn bytes(&mut self, address: u32, length: u32) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; MAX_SEMIHOSTING_BYTES.min(length as usize)];
        let read = bytes.is_empty()
            || self.ram.is_harmless_to_read(address, bytes.len() as u32) && self.link.read(address, &mut bytes).is_ok();
        if read { Ok(bytes) } else { Err(Errno::BadPointer) }
    }

    fn words<const N: usize>(&mut self, address: u32) -> Result<[u32; N], Errno> {
        let harmless = self.ram.is_harmless_to_read(address, 4 * N as u32);
        harmless.then(|| self.link.read_words(address).ok()).flatten().ok_or(Errno::BadPointer)
    }

    fn store(&mut self, address: u32, bytes: &[u8]) -> Result<(), Errno> {
        let stored =
            bytes.is_empty() || self.ram.holds(address, bytes.len() as u32) && self.link.write(address, bytes).is_ok();
        if stored { Ok(()) } else { Err(Errno::BadPointer) }
    }
}

impl Semihosting {
    /// Queues input for the firmware, and says how much there was room for.
    pub fn give(&mut self, bytes: &[u8]) -> usize {
        let count = bytes.len().min(MAX_SEMIHOSTING_BYTES - self.input.len());
        self.input.extend(&bytes[..count]);
        count
    }

    pub fn serve(&mut self, link: &mut dyn Link, ram: &Ram, streams: &mut Streams) -> Result<Semihosted> {
        self.is_waiting = false;
        let pc = link.core_register(PC)? & !1;
        let mut instruction = [0; 2];
        if link.read(pc, &mut instruction).is_err() || instruction != BKPT_0XAB {
            return Ok(Semihosted::NotACall);
        }
        self.is_used = true;
        let (operation, argument) = (link.core_register(0)?, link.core_register(1)?);
        match self.answer(operation, argument, &mut Memory { link, ram }, streams) {
            Ok(Answer::Exit(code)) => return Ok(Semihosted::Exited(code)),
            Ok(Answer::Later) => {
                self.is_waiting = true;
                return Ok(Semihosted::WaitingForInput);
            }
            Ok(Answer::Nothing) => {}
            Ok(Answer::Value(value)) => link.set_core_register(0, value)?,
            Err(errno) => {
                link.set_core_register(0, u32::MAX)?;
                self.fail(errno, pc, streams);
            }
        }
        link.set_core_register(PC, pc.wrapping_add(2))?;
        Ok(Semihosted::Resume)
    }

    fn fail(&mut self, errno: Errno, pc: u32, streams: &Streams) {
        self.errno = errno as u32;
        let why = match errno {
            Errno::Denied => "firmware is given no access to the host's files or programs",
            Errno::BadPointer => "it passed a bad pointer",
            Errno::BadHandle | Errno::NotImplemented => return,
        };
        if !std::mem::replace(&mut self.has_warned, true) {
            streams.console.warn(&format!("the semihosting call at {} failed: {why}", Address(pc)));
        }
    }

    fn answer(
        &mut self,
        operation: u32,
        argument: u32,
        memory: &mut Memory,
        streams: &mut Streams,
    ) -> Result<Answer, Errno> {
        Ok(Answer::Value(match operation {
            SYS_WRITEC | SYS_WRITE0 => {
                let text = match operation {
                    SYS_WRITEC => memory.bytes(argument, 1)?,
                    _ => memory.ram.read_text(memory.link, argument, MAX_SEMIHOSTING_BYTES),
                };
                streams.push(Source::Semihosting, &text);
                return Ok(Answer::Nothing);
            }
            SYS_WRITE => {
                let [STDOUT | STDERR | 0, address, length] = memory.words(argument)? else {
                    return Err(Errno::BadHandle);
                };
                let text = memory.bytes(address, length)?;
                streams.push(Source::Semihosting, &text);
                length - text.len() as u32
            }
            SYS_READ => return self.read(memory.words(argument)?, memory),
            SYS_READC => return Ok(self.input.pop_front().map_or(Answer::Later, |byte| Answer::Value(byte.into()))),
            SYS_OPEN => self.open(memory.words(argument)?, memory)?,
            SYS_CLOSE | SYS_ISTTY | SYS_FLEN | SYS_SEEK => match (operation, memory.words(argument)?) {
                (_, [handle]) if handle > FEATURES => return Err(Errno::BadHandle),
                (SYS_ISTTY, [handle]) => (handle != FEATURES).into(),
                (SYS_FLEN, [FEATURES]) => FEATURES_FILE.len() as u32,
                (SYS_SEEK, [FEATURES]) => {
                    self.features_read = memory.words::<2>(argument)?[1] as usize;
                    0
                }
                _ => 0,
            },
            SYS_ISERROR => memory.words::<1>(argument)?[0] >> 31,
            SYS_ERRNO => self.errno,
            SYS_CLOCK => (self.started.elapsed().as_millis() / 10) as u32,
            SYS_TIME => SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs() as u32),
            SYS_GET_CMDLINE => {
                let [address, room] = memory.words(argument)?;
                memory.store(address, &[0][..room.min(1) as usize])?;
                memory.store(argument.wrapping_add(4), &[0; 4])?;
                0
            }
            SYS_HEAPINFO => {
                // Zeros tell the C library to use its linker script's heap and stack.
                let [block] = memory.words(argument)?;
                memory.store(block, &[0; 16])?;
                return Ok(Answer::Nothing);
            }
            SYS_EXIT => return Ok(Answer::Exit((argument != APPLICATION_EXIT).into())),
            SYS_EXIT_EXTENDED => {
                return Ok(Answer::Exit(match memory.words(argument) {
                    Ok([APPLICATION_EXIT, code]) => code as i32,
                    _ => 1,
                }));
            }
            SYS_TMPNAM | SYS_REMOVE | SYS_RENAME | SYS_SYSTEM => return Err(Errno::Denied),
            _ => return Err(Errno::NotImplemented),
        }))
    }

    fn open(&mut self, [name, mode, length]: [u32; 3], memory: &mut Memory) -> Result<u32, Errno> {
        match (&memory.bytes(name, length.min(32))?[..], mode) {
            (b":tt", 0..4) => Ok(STDIN),
            (b":tt", 4..8) => Ok(STDOUT),
            (b":tt", _) => Ok(STDERR),
            (b":semihosting-features", 0..2) => {
                self.features_read = 0;
                Ok(FEATURES)
            }
            _ => Err(Errno::Denied),
        }
    }

    /// Answers with the number of bytes that were not filled.
    fn read(&mut self, [handle, address, length]: [u32; 3], memory: &mut Memory) -> Result<Answer, Errno> {
        let available = match handle {
            FEATURES => FEATURES_FILE.get(self.features_read..).unwrap_or_default(),
            STDIN | 0 if self.input.is_empty() && length > 0 => return Ok(Answer::Later),
            STDIN | 0 => self.input.make_contiguous(),
            _ => return Err(Errno::BadHandle),
        };
        let count = available.len().min(length as usize);
        memory.store(address, &available[..count])?;
        if handle == FEATURES {
            self.features_read += count;
        } else {
            self.input.drain(..count);
        }
        Ok(Answer::Value(length - count as u32))
    }
}
