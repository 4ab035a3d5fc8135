//! Bytes at any alignment, and the cache that serves a halted core for the length of one call.

use std::collections::BTreeMap;

use super::{Core, Permit};
use crate::probe::{Op, Width};
use base::{Address, AddressRange, Error, ErrorCode, Result};

const LINE: u32 = 256;

#[derive(Default)]
pub struct Cache {
    /// RAM and flash, where reading more than was asked has no side effect.
    ranges: Vec<AddressRange>,
    lines: BTreeMap<u32, Vec<u8>>,
}

impl Cache {
    pub fn new(ranges: Vec<AddressRange>) -> Self {
        Self { ranges, lines: BTreeMap::new() }
    }

    pub fn clear(&mut self) {
        self.lines.clear();
    }
}

impl Core<'_> {
    /// DMA goes on during a halt, so nothing read in one call is used in the next.
    pub fn clear_cache(&mut self) {
        self.state.cache.clear();
    }

    pub fn read_cached(&mut self, address: u32, into: &mut [u8]) -> Result<()> {
        let wanted = span(address, into.len())?;
        let lines = (address / LINE * LINE..=(wanted.end().max(1) - 1) as u32).step_by(LINE as usize);
        let cacheable = |line| self.state.cache.ranges.iter().any(|range| range.covers(AddressRange::new(line, LINE)));
        if !self.is_halted() || into.is_empty() || into.len() > LINE as usize || !lines.clone().all(cacheable) {
            return self.read(address, into);
        }
        let mut bytes = Vec::new();
        for line in lines {
            if !self.state.cache.lines.contains_key(&line) {
                let mut contents = vec![0; LINE as usize];
                match self.read(line, &mut contents) {
                    Err(error) if error.code == ErrorCode::MemoryUnreadable => return self.read(address, into),
                    other => other?,
                }
                self.state.cache.lines.insert(line, contents);
            }
            bytes.extend_from_slice(&self.state.cache.lines[&line]);
        }
        into.copy_from_slice(&bytes[(address % LINE) as usize..][..into.len()]);
        Ok(())
    }

    /// Reads exactly these bytes, in the widest accesses that their alignment allows.
    pub fn read(&mut self, address: u32, into: &mut [u8]) -> Result<()> {
        let range = span(address, into.len())?;
        let pieces = pieces(range);
        let ops: Vec<Op> = pieces
            .iter()
            .map(|&(address, width, count)| match width {
                Width::Word => Op::ReadBlock(address, count),
                narrow => Op::ReadNarrow(address, narrow),
            })
            .collect();
        // One refusal may be noise on the wire. Where reading changes nothing, ask again before blaming the address.
        let may_repeat = address < 0x4000_0000;
        let words = self.read_awake(address, |core| {
            let words = match core.run(&ops) {
                Err(error) if error.code == ErrorCode::MemoryUnreadable && may_repeat => core.run(&ops),
                first => first,
            };
            words.map_err(|error| refused(error, ErrorCode::MemoryUnreadable, "read", range))
        });
        let mut words = words?.into_iter();
        let mut rest = into;
        for (_, width, count) in pieces {
            for word in words.by_ref().take(count) {
                let (unit, later) = rest.split_at_mut(width.bytes() as usize);
                unit.copy_from_slice(&word.to_le_bytes()[..unit.len()]);
                rest = later;
            }
        }
        Ok(())
    }

    /// One access of exactly this width, as a peripheral's register needs.
    pub fn read_sized(&mut self, address: u32, width: Width) -> Result<u32> {
        let mut word = [0; 4];
        self.read(address, &mut word[..width.bytes() as usize])?;
        Ok(u32::from_le_bytes(word))
    }

    /// Reads an aligned word, and does not try again if that is refused.
    pub fn read_word(&mut self, address: u32) -> Result<u32> {
        Ok(self.read_awake(address, |core| core.port.run(&[Op::Read(address)]))?[0])
    }

    /// Reads aligned words, and does not try again if that is refused.
    pub fn read_words(&mut self, address: u32, count: usize) -> Result<Vec<u32>> {
        self.read_awake(address, |core| core.port.run(&[Op::ReadBlock(address, count)]))
    }

    /// Reads runs of whole words of RAM and then stores a word, as one batch.
    pub fn read_then_store(&mut self, runs: &[AddressRange], store: Option<(Permit, u32)>) -> Result<Vec<u8>> {
        let store = store.map(|(permit, value)| permit.spend(4).map(|address| (address, value))).transpose()?;
        let reads = runs.iter().map(|run| Op::ReadBlock(run.start(), run.length as usize / 4));
        let ops: Vec<Op> = reads.chain(store.map(|(address, value)| Op::Write(address, value))).collect();
        self.state.cache.clear();
        // A refusal stops the batch before its store, so asking again is harmless.
        let words = match self.run(&ops) {
            Err(error) if error.code == ErrorCode::MemoryUnreadable => self.run(&ops),
            first => first,
        };
        Ok(words?.into_iter().flat_map(u32::to_le_bytes).collect())
    }

    /// Writes whole words and reads them back, as one batch.
    pub fn write_and_read_back(&mut self, permit: Permit, words: &[u32]) -> Result<Vec<u32>> {
        let address = permit.spend(4 * words.len())?;
        self.state.cache.clear();
        self.run(&[Op::WriteBlock(address, words), Op::ReadBlock(address, words.len())])
    }

    pub fn write(&mut self, permit: Permit, bytes: &[u8]) -> Result<()> {
        let address = permit.spend(bytes.len())?;
        let range = span(address, bytes.len())?;
        let pieces = pieces(range);
        let values: Vec<Vec<u32>> = pieces
            .iter()
            .map(|&(start, width, count)| {
                let units = bytes[(start - address) as usize..].chunks(width.bytes() as usize).take(count);
                units.map(|unit| unit.iter().rfold(0, |value, byte| value << 8 | u32::from(*byte))).collect()
            })
            .collect();
        let ops: Vec<Op> = pieces
            .iter()
            .zip(&values)
            .map(|(&(address, width, _), values)| match width {
                Width::Word => Op::WriteBlock(address, values),
                narrow => Op::WriteNarrow(address, narrow, values[0]),
            })
            .collect();
        self.state.cache.clear();
        self.before_writing(address)?;
        self.run(&ops).map(drop).map_err(|error| refused(error, ErrorCode::MemoryUnwritable, "write", range))
    }
}

fn span(address: u32, length: usize) -> Result<AddressRange> {
    let range = u32::try_from(length).map(|length| AddressRange::new(address, length));
    range.ok().filter(|range| range.end() <= 1 << 32).ok_or_else(|| {
        Error::new(
            ErrorCode::MemoryUnreadable,
            format!("{length} bytes at {} pass the end of memory", Address(address)),
        )
    })
}

/// Splits a range into runs of aligned accesses: where each starts, how wide it is, and how many it has.
fn pieces(range: AddressRange) -> Vec<(u32, Width, usize)> {
    let (mut pieces, mut address, mut left) = (Vec::new(), range.start(), range.length);
    while left > 0 {
        let fits = |width: &Width| address.is_multiple_of(width.bytes()) && left >= width.bytes();
        let width = [Width::Word, Width::Half].into_iter().find(fits).unwrap_or(Width::Byte);
        let count = if width == Width::Word { left / 4 } else { 1 };
        pieces.push((address, width, count as usize));
        address = address.wrapping_add(count * width.bytes());
        left -= count * width.bytes();
    }
    pieces
}

fn refused(error: Error, code: ErrorCode, action: &str, range: AddressRange) -> Error {
    match error.code {
        ErrorCode::MemoryUnreadable => {
            Error::new(code, format!("cannot {action} {range}: the bus answered with a fault"))
        }
        _ => error,
    }
}
