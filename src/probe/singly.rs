//! Runs memory operations through probe-rs's driver, which takes them one at a time.

use std::time::{Duration, Instant};

use probe_rs::architecture::arm::ArmError;
use probe_rs::architecture::arm::memory::ArmMemoryInterface;

use super::st_link::StLink;
use super::{LinkError, Op, Width};

/// How long an [`Op::Await`] reads from the host before it gives up.
const AWAIT_PATIENCE: Duration = Duration::from_millis(100);
/// The most that ST's own tools, OpenOCD and pyOCD put in one command of an ST-Link.
const MOST_WORDS: usize = 6144 / 4;
/// At 46 clocks to a word, a command this long takes a quarter of the second after which probe-rs gives up on it.
const WORDS_PER_KHZ: usize = 5;

pub(super) struct Singly {
    /// Whether neighbouring accesses are merged.
    saves: bool,
    most_words: usize,
    pub st_link: Option<StLink>,
    pub operations: u64,
    /// Whether the last [`Op::Await`] was satisfied by its first read.
    pub was_prompt: bool,
}

impl Singly {
    pub fn new(saves: bool, khz: u32, st_link: Option<StLink>) -> Self {
        let most_words = (WORDS_PER_KHZ * khz as usize).clamp(1, MOST_WORDS);
        Self { saves, most_words, st_link, operations: 0, was_prompt: false }
    }

    pub fn run(&mut self, memory: &mut dyn ArmMemoryInterface, ops: &[Op]) -> Result<Vec<u32>, ArmError> {
        let result = self.run_all(memory, ops);
        if let (Err(cause), Some(st_link)) = (&result, &mut self.st_link) {
            st_link.forget();
            if LinkError::of(cause) == LinkError::Refused {
                st_link.clear_errors(memory)?;
            }
        }
        result
    }

    fn run_all(&mut self, memory: &mut dyn ArmMemoryInterface, mut ops: &[Op]) -> Result<Vec<u32>, ArmError> {
        let mut words = Vec::new();
        if let Some(st_link) = &mut self.st_link {
            st_link.prepare(memory, ops)?;
        }
        while let Some(op) = ops.split_off_first() {
            match *op {
                Op::Read(address) => {
                    let follows = |(op, offset): &(&Op, u32)| {
                        self.saves && matches!(op, Op::Read(next) if next.wrapping_sub(address) == *offset)
                    };
                    let more = ops.iter().zip((4..).step_by(4)).take_while(follows).count();
                    ops = &ops[more..];
                    self.read(memory, address, Width::Word, 1 + more, &mut words)?
                }
                Op::ReadNarrow(address, width) => self.read(memory, address, width, 1, &mut words)?,
                Op::ReadBlock(address, count) => self.read(memory, address, Width::Word, count, &mut words)?,
                Op::Write(address, value) => {
                    let mut block = vec![value];
                    while let Some(Op::Write(next, value)) = ops.first()
                        && self.saves
                        && !self.is_banked(address)
                        && next.wrapping_sub(address) as usize == 4 * block.len()
                    {
                        block.push(*value);
                        ops = &ops[1..];
                    }
                    self.write(memory, address, Width::Word, &block, ops.is_empty())?;
                }
                Op::WriteNarrow(address, width, value) => {
                    self.write(memory, address, width, &[value], ops.is_empty())?
                }
                Op::WriteBlock(address, block) => self.write(memory, address, Width::Word, block, ops.is_empty())?,
                Op::Await { address, bits } => {
                    // A ready flag and the data near it are one read.
                    let data = match ops.first() {
                        Some(Op::Read(next)) if self.saves && !self.is_banked(address) => {
                            Some(next.wrapping_sub(address) as usize / 4).filter(|index| *index < 3)
                        }
                        _ => None,
                    };
                    let block = self.await_bits(memory, address, bits, data.unwrap_or(0) + 1)?;
                    if let Some(index) = data {
                        words.push(block[index]);
                        ops = &ops[1..];
                    }
                }
            }
        }
        if let Some(st_link) = &mut self.st_link {
            st_link.flush(memory)?;
        }
        memory.flush().map(|()| words)
    }

    fn is_banked(&self, address: u32) -> bool {
        self.st_link.as_ref().is_some_and(|st_link| st_link.keeps_window_on(address))
    }

    fn await_bits(
        &mut self,
        memory: &mut dyn ArmMemoryInterface,
        address: u32,
        bits: u32,
        count: usize,
    ) -> Result<Vec<u32>, ArmError> {
        let started = Instant::now();
        self.was_prompt = true;
        loop {
            let (overdue, mut block) = (started.elapsed() > AWAIT_PATIENCE, Vec::new());
            self.read(memory, address, Width::Word, count, &mut block)?;
            if block[0] & bits == bits {
                return Ok(block);
            } else if overdue {
                return Err(ArmError::Timeout);
            }
            self.was_prompt = false;
        }
    }

    fn read(
        &mut self,
        memory: &mut dyn ArmMemoryInterface,
        address: u32,
        width: Width,
        count: usize,
        words: &mut Vec<u32>,
    ) -> Result<(), ArmError> {
        self.operations += 1;
        let start = words.len();
        words.resize(start + count, 0);
        let into = &mut words[start..];
        if let Some(st_link) = &mut self.st_link
            && st_link.try_read(memory, address, width, into)?
        {
            return Ok(());
        }
        for (address, block) in
            (u64::from(address)..).step_by(4 * self.most_words).zip(into.chunks_mut(self.most_words))
        {
            match width {
                Width::Word => memory.read_32(address, block)?,
                Width::Half => block[0] = memory.read_word_16(address)?.into(),
                Width::Byte => block[0] = memory.read_word_8(address)?.into(),
            }
        }
        Ok(())
    }

    fn write(
        &mut self,
        memory: &mut dyn ArmMemoryInterface,
        address: u32,
        width: Width,
        values: &[u32],
        is_last: bool,
    ) -> Result<(), ArmError> {
        self.operations += 1;
        if let Some(st_link) = &mut self.st_link
            && st_link.try_write(memory, address, width, values, is_last)?
        {
            return Ok(());
        }
        for (address, block) in (u64::from(address)..).step_by(4 * self.most_words).zip(values.chunks(self.most_words))
        {
            match (width, block) {
                (Width::Word, [only]) => memory.write_word_32(address, *only)?,
                (Width::Word, _) => memory.write_32(address, block)?,
                (Width::Half, _) => memory.write_word_16(address, block[0] as u16)?,
                (Width::Byte, _) => memory.write_word_8(address, block[0] as u8)?,
            }
        }
        Ok(())
    }
}
