//! Arm semihosting: the console, the clocks, the command line, exit, and files in one folder. Firmware is never given
//! the host's shell.

mod errno;
mod files;

use std::collections::VecDeque;
use std::time::Duration;

pub use files::Folder;

use crate::clock::Clock;
use crate::limits::{MAX_SEMIHOSTING_BYTES, MAX_STRING_BYTES};
use base::{Address, Error, Result};
use errno::Errno;
use files::{FIRST_HANDLE, Files};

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
/// embedded-test's own call, before its release 0.7.
const SEND_TEST_LIST: u32 = 0x100;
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

enum Answer {
    Value(u32),
    /// The call leaves `r0` alone.
    Nothing,
    Later,
    Exit(i32),
}

/// What the host offers to firmware.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub command_line: String,
    pub folder: Option<Folder>,
}

/// Joins `words` so that a C library's start-up code splits them again. It knows quotes, but no escapes.
pub fn command_line(words: &[String]) -> Result<String> {
    let quoted = |word: &String| {
        if !word.is_empty() && !word.contains(' ') && !word.starts_with(['"', '\'']) {
            return Ok(word.clone());
        }
        let quote = ['"', '\''].into_iter().find(|quote| !word.contains(*quote));
        quote.map(|quote| format!("{quote}{word}{quote}")).ok_or_else(|| {
            Error::invalid_argument(format!("`{word}` cannot be passed to firmware"))
                .hint("Use only one kind of quote in an argument.")
        })
    };
    Ok(words.iter().map(quoted).collect::<Result<Vec<_>>>()?.join(" "))
}

pub struct Semihosting {
    /// The JSON that embedded-test has sent.
    pub test_list: Vec<u8>,
    files: Files,
    pub input: VecDeque<u8>,
    pub is_waiting: bool,
    /// Whether this run has made any call.
    pub is_used: bool,
    clock: Clock,
    /// When the run started, by the clock and as a date.
    started: (Duration, Duration),
    features_read: usize,
    errno: u32,
    has_warned: bool,
}

impl Semihosting {
    pub fn new(clock: &Clock) -> Self {
        let (input, started, clock) = (VecDeque::new(), (clock.now(), clock.unix_time()), clock.clone());
        Self {
            test_list: Vec::new(),
            files: Files::default(),
            clock,
            input,
            is_waiting: false,
            is_used: false,
            started,
            features_read: 0,
            errno: 0,
            has_warned: false,
        }
    }

    fn elapsed(&self) -> Duration {
        self.clock.now().saturating_sub(self.started.0)
    }
}

/// The halted core that makes a call, and the console that it prints to.
pub trait Guest {
    /// `r0` to `r15`.
    fn register(&mut self, number: u8) -> Result<u32>;

    fn set_register(&mut self, number: u8, value: u32) -> Result<()>;

    /// False if the memory cannot be read, or if reading it could disturb a peripheral.
    fn read(&mut self, address: u32, into: &mut [u8]) -> bool;

    /// The text at `address`, up to its NUL, `max_bytes` or the end of readable memory.
    fn read_text(&mut self, address: u32, max_bytes: usize) -> Vec<u8>;

    /// Writes to RAM. `is_input` marks bytes that a caller sent.
    fn store(&mut self, address: u32, bytes: &[u8], is_input: bool) -> Stored;

    fn print(&mut self, bytes: &[u8]);

    fn warn(&mut self, problem: &str);
}

pub enum Stored {
    Done,
    BadPointer,
    /// By the write guard.
    Refused,
}

/// The guest's memory, with failures as a call reports them.
struct Memory<'a>(&'a mut dyn Guest);

impl Memory<'_> {
    fn bytes(&mut self, address: u32, length: u32) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; MAX_SEMIHOSTING_BYTES.min(length as usize)];
        if bytes.is_empty() || self.0.read(address, &mut bytes) { Ok(bytes) } else { Err(Errno::BadPointer) }
    }

    fn name(&mut self, address: u32, length: u32) -> Result<Vec<u8>, Errno> {
        if length as usize > MAX_STRING_BYTES { Err(Errno::Invalid) } else { self.bytes(address, length) }
    }

    fn words<const N: usize>(&mut self, address: u32) -> Result<[u32; N], Errno> {
        let mut words = [[0; 4]; N];
        self.0.read(address, words.as_flattened_mut()).then(|| words.map(u32::from_le_bytes)).ok_or(Errno::BadPointer)
    }

    fn store(&mut self, address: u32, bytes: &[u8], is_input: bool) -> Result<(), Errno> {
        match if bytes.is_empty() { Stored::Done } else { self.0.store(address, bytes, is_input) } {
            Stored::Done => Ok(()),
            Stored::BadPointer => Err(Errno::BadPointer),
            Stored::Refused => Err(Errno::NotPermitted),
        }
    }
}

impl Semihosting {
    /// Queues input for the firmware, and says how much there was room for.
    pub fn give(&mut self, bytes: &[u8]) -> usize {
        let count = bytes.len().min(MAX_SEMIHOSTING_BYTES - self.input.len());
        self.input.extend(&bytes[..count]);
        count
    }

    pub fn serve(&mut self, host: &Host, guest: &mut dyn Guest) -> Result<Semihosted> {
        self.is_waiting = false;
        let pc = guest.register(PC)? & !1;
        let mut instruction = [0; 2];
        if !guest.read(pc, &mut instruction) || instruction != BKPT_0XAB {
            return Ok(Semihosted::NotACall);
        }
        self.is_used = true;
        let (operation, argument) = (guest.register(0)?, guest.register(1)?);
        match self.answer(operation, argument, host, &mut Memory(guest)) {
            Ok(Answer::Exit(code)) => return Ok(Semihosted::Exited(code)),
            Ok(Answer::Later) => {
                self.is_waiting = true;
                return Ok(Semihosted::WaitingForInput);
            }
            Ok(Answer::Nothing) => {}
            Ok(Answer::Value(value)) => guest.set_register(0, value)?,
            Err(errno) => {
                guest.set_register(0, u32::MAX)?;
                self.fail(errno, pc, host, guest);
            }
        }
        guest.set_register(PC, pc.wrapping_add(2))?;
        Ok(Semihosted::Resume)
    }

    fn fail(&mut self, errno: Errno, pc: u32, host: &Host, guest: &mut dyn Guest) {
        self.errno = errno as u32;
        let why = match errno {
            Errno::Denied if host.folder.is_some() => "firmware may use only the files in --semihosting-dir",
            Errno::Denied => {
                "firmware is given no access to the host's files or programs. --semihosting-dir gives it a folder"
            }
            Errno::TooLong => "its buffer is too small for the command line",
            Errno::NoSpace => "the disk is full, or this run has written as much as it may",
            Errno::NotPermitted => "its buffer lies in a protected range, so the input was not written",
            Errno::BadPointer => "it passed a bad pointer",
            _ => return,
        };
        if !std::mem::replace(&mut self.has_warned, true) {
            guest.warn(&format!("the semihosting call at {} failed: {why}", Address(pc)));
        }
    }

    fn answer(&mut self, operation: u32, argument: u32, host: &Host, memory: &mut Memory) -> Result<Answer, Errno> {
        let folder = || host.folder.as_ref().ok_or(Errno::Denied);
        Ok(Answer::Value(match operation {
            SYS_WRITEC | SYS_WRITE0 => {
                let text = match operation {
                    SYS_WRITEC => memory.bytes(argument, 1)?,
                    _ => memory.0.read_text(argument, MAX_SEMIHOSTING_BYTES),
                };
                memory.0.print(&text);
                return Ok(Answer::Nothing);
            }
            SYS_WRITE => {
                let [handle, address, length] = memory.words(argument)?;
                let text = memory.bytes(address, length)?;
                match handle {
                    STDOUT | STDERR | 0 => memory.0.print(&text),
                    file => self.files.write(file, &text)?,
                }
                length - text.len() as u32
            }
            SYS_READ => return self.read(memory.words(argument)?, memory),
            SYS_READC => return Ok(self.input.pop_front().map_or(Answer::Later, |byte| Answer::Value(byte.into()))),
            SYS_OPEN => self.open(memory.words(argument)?, host, memory)?,
            SYS_CLOSE | SYS_ISTTY | SYS_FLEN | SYS_SEEK => match (operation, memory.words(argument)?) {
                (SYS_CLOSE, [file @ FIRST_HANDLE..=u32::MAX]) => self.files.close(file).map(|()| 0)?,
                (SYS_FLEN, [file @ FIRST_HANDLE..=u32::MAX]) => self.files.length(file)?,
                (SYS_SEEK, [file @ FIRST_HANDLE..=u32::MAX]) => {
                    self.files.seek(file, memory.words::<2>(argument)?[1]).map(|()| 0)?
                }
                (SYS_ISTTY, [file @ FIRST_HANDLE..=u32::MAX]) => self.files.length(file).map(|_| 0)?,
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
            SYS_CLOCK => (self.elapsed().as_millis() / 10) as u32,
            SYS_TIME => (self.started.1 + self.elapsed()).as_secs() as u32,
            SYS_GET_CMDLINE => {
                let [address, room] = memory.words(argument)?;
                let line = host.command_line.as_bytes();
                if line.len() >= room as usize {
                    return Err(Errno::TooLong);
                }
                memory.store(address, &[line, &[0]].concat(), false)?;
                memory.store(argument.wrapping_add(4), &(line.len() as u32).to_le_bytes(), false)?;
                0
            }
            SYS_HEAPINFO => {
                // Zeros tell the C library to use its linker script's heap and stack.
                let [block] = memory.words(argument)?;
                memory.store(block, &[0; 16], false)?;
                return Ok(Answer::Nothing);
            }
            SYS_EXIT => return Ok(Answer::Exit((argument != APPLICATION_EXIT).into())),
            SYS_EXIT_EXTENDED => {
                return Ok(Answer::Exit(match memory.words(argument) {
                    Ok([APPLICATION_EXIT, code]) => code as i32,
                    _ => 1,
                }));
            }
            SYS_REMOVE => {
                let (folder, [name, length]) = (folder()?, memory.words(argument)?);
                folder.remove(&memory.name(name, length)?).map(|()| 0)?
            }
            SYS_RENAME => {
                let (folder, [old, old_length, new, new_length]) = (folder()?, memory.words(argument)?);
                folder.rename(&memory.name(old, old_length)?, &memory.name(new, new_length)?).map(|()| 0)?
            }
            SEND_TEST_LIST => {
                let [address, length] = memory.words(argument)?;
                self.test_list = memory.bytes(address, length)?;
                0
            }
            SYS_TMPNAM | SYS_SYSTEM => return Err(Errno::Denied),
            _ => return Err(Errno::NotImplemented),
        }))
    }

    fn open(&mut self, [name, mode, length]: [u32; 3], host: &Host, memory: &mut Memory) -> Result<u32, Errno> {
        match (&memory.name(name, length)?[..], mode) {
            (b":tt", 0..4) => Ok(STDIN),
            (b":tt", 4..8) => Ok(STDOUT),
            (b":tt", _) => Ok(STDERR),
            (b":semihosting-features", 0..2) => {
                self.features_read = 0;
                Ok(FEATURES)
            }
            (name, _) => self.files.open(host.folder.as_ref().ok_or(Errno::Denied)?, name, mode),
        }
    }

    /// Answers with the number of bytes that were not filled.
    fn read(&mut self, [handle, address, length]: [u32; 3], memory: &mut Memory) -> Result<Answer, Errno> {
        let available = match handle {
            FEATURES => FEATURES_FILE.get(self.features_read..).unwrap_or_default(),
            STDIN | 0 if self.input.is_empty() && length > 0 => return Ok(Answer::Later),
            STDIN | 0 => self.input.make_contiguous(),
            file => {
                // Firmware takes a short read for the end of the file, so a long one is made in pieces.
                let mut done = 0;
                while let bytes @ [_, ..] =
                    &self.files.read(file, MAX_SEMIHOSTING_BYTES.min((length - done) as usize))?[..]
                {
                    memory.store(address.wrapping_add(done), bytes, true)?;
                    done += bytes.len() as u32;
                }
                return Ok(Answer::Value(length - done));
            }
        };
        let count = available.len().min(length as usize);
        memory.store(address, &available[..count], handle != FEATURES)?;
        if handle == FEATURES {
            self.features_read += count;
        } else {
            self.input.drain(..count);
        }
        Ok(Answer::Value(length - count as u32))
    }
}
