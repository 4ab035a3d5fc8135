//! The RTT control block as it lies in the target's RAM. Every number in it is checked before it is used.

use crate::console::Link;
use crate::console::firmware::Ram;
use crate::limits::MAX_RTT_CHANNELS;
use base::{Address, AddressRange, Result};

/// Only up to the NUL, because libraries differ in what they put after it.
pub const SIGNATURE: &[u8] = b"SEGGER RTT\0";
const HEADER_BYTES: u32 = 24;
const RING_BYTES: u32 = 24;
// Offsets of the fields in a descriptor.
const WRITE_OFFSET: u32 = 12;
/// Where in the block the first up channel keeps its write offset.
pub const FIRST_WRITE_OFFSET: u32 = HEADER_BYTES + WRITE_OFFSET;
const READ_OFFSET: u32 = 16;
const FLAGS: u32 = 20;
const MODE_MASK: u32 = 3;
const MODE_BLOCKING: u32 = 2;

/// The words that change when the block at `address` is set up, and when one of its first `channels` is written to.
pub fn telling_words(address: u32, channels: u32) -> impl Iterator<Item = u32> {
    let write_offsets = (0..channels).map(|channel| FIRST_WRITE_OFFSET + channel * RING_BYTES);
    [0].into_iter().chain(write_offsets).map(move |offset| address.wrapping_add(offset))
}

/// One channel's descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ring {
    descriptor: u32,
    pub name: u32,
    pub buffer: u32,
    pub size: u32,
    pub write: u32,
    pub read: u32,
    pub flags: u32,
}

impl Ring {
    /// Libraries leave spare descriptors zeroed until the firmware asks for the channel.
    pub fn is_configured(&self) -> bool {
        self.buffer != 0 && self.size != 0
    }

    /// What is wrong with a configured ring. The other methods need a ring with nothing wrong.
    pub fn problem(&self, ram: &Ram) -> Option<String> {
        if !ram.holds(self.buffer, self.size) {
            return Some(format!("its buffer of {} bytes at {} is not in RAM", self.size, Address(self.buffer)));
        }
        let furthest = self.write.max(self.read);
        (furthest >= self.size).then(|| format!("offset {furthest} is outside its buffer of {} bytes", self.size))
    }

    pub fn blocks_when_full(&self) -> bool {
        self.flags & MODE_MASK == MODE_BLOCKING
    }

    pub fn blocking_flags(&self) -> u32 {
        self.flags & !MODE_MASK | MODE_BLOCKING
    }

    pub fn unread(&self) -> u32 {
        self.behind(self.write, self.read)
    }

    /// The offset `count` bytes before `offset`.
    pub fn behind(&self, offset: u32, count: u32) -> u32 {
        if offset >= count { offset - count } else { self.size - (count - offset) }
    }

    pub fn ahead(&self, offset: u32, count: u32) -> u32 {
        self.behind(offset, self.size - count)
    }

    /// Copies `count` bytes, at most the ring's size, from `offset` on.
    pub fn copy_out(&self, link: &mut dyn Link, offset: u32, count: u32) -> Result<Vec<u8>> {
        self.transfer(link, offset, count, None)
    }

    /// Copies the `count` oldest unread bytes, and gives their room back to the writer.
    pub fn consume(&self, link: &mut dyn Link, count: u32) -> Result<Vec<u8>> {
        self.transfer(link, self.read, count, Some((self.descriptor + READ_OFFSET, self.ahead(self.read, count))))
    }

    /// Reads whole words and throws the excess away, since unaligned ends cost a probe extra round trips.
    fn transfer(&self, link: &mut dyn Link, offset: u32, count: u32, store: Option<(u32, u32)>) -> Result<Vec<u8>> {
        let to_the_end = count.min(self.size - offset);
        let parts = [(self.buffer + offset, to_the_end), (self.buffer, count - to_the_end)];
        let parts = parts.iter().filter(|(_, length)| *length > 0);
        let in_words = |(address, length): &(u32, u32)| {
            AddressRange::new(address & !3, (address % 4 + length).next_multiple_of(4))
        };
        let runs: Vec<AddressRange> = parts.clone().map(in_words).collect();
        let words = link.read_then_store(&runs, store)?;
        let (mut bytes, mut run_start) = (Vec::with_capacity(count as usize), 0);
        for ((address, length), run) in parts.zip(runs) {
            bytes.extend_from_slice(&words[run_start + *address as usize % 4..][..*length as usize]);
            run_start += run.length as usize;
        }
        Ok(bytes)
    }

    /// Puts as much of `bytes` as fits into a down channel, and says how much that was.
    pub fn copy_in(&self, link: &mut dyn Link, bytes: &[u8]) -> Result<usize> {
        let count = bytes.len().min((self.size - 1 - self.unread()) as usize);
        let (first, wrapped) = bytes[..count].split_at(count.min((self.size - self.write) as usize));
        for (address, part) in [(self.buffer + self.write, first), (self.buffer, wrapped)] {
            if !part.is_empty() {
                link.write_input(address, part)?;
            }
        }
        link.write_input(self.descriptor + WRITE_OFFSET, &self.ahead(self.write, count as u32).to_le_bytes())?;
        link.flush()?;
        Ok(count)
    }

    pub fn fetch_write(&self, link: &mut dyn Link) -> Result<u32> {
        link.read_words(self.descriptor + WRITE_OFFSET).map(|[write]| write)
    }

    pub fn store_read(&self, link: &mut dyn Link, offset: u32) -> Result<()> {
        link.write_word(self.descriptor + READ_OFFSET, offset)?;
        link.flush()
    }

    pub fn store_flags(&self, link: &mut dyn Link, flags: u32) -> Result<()> {
        link.write_word(self.descriptor + FLAGS, flags)?;
        link.flush()
    }
}

pub enum Found {
    /// The firmware has not set the block up, or has not finished.
    Nothing,
    Corrupt(String),
    Block(Block),
}

pub struct Block {
    pub address: u32,
    pub up: Vec<Ring>,
    down_count: u32,
}

impl Block {
    /// Takes one read if the block has no more than `expected_up` up channels.
    pub fn read(link: &mut dyn Link, ram: &Ram, address: u32, expected_up: usize) -> Result<Found> {
        let fits = |rings: u32| ram.holds(address, HEADER_BYTES + rings * RING_BYTES);
        if !address.is_multiple_of(4) || !fits(1) {
            return Ok(Found::Corrupt("it is not in this chip's RAM".into()));
        }
        let rings = Some(expected_up.clamp(1, MAX_RTT_CHANNELS) as u32).filter(|rings| fits(*rings)).unwrap_or(1);
        let mut bytes = vec![0; (HEADER_BYTES + rings * RING_BYTES) as usize];
        link.read(address, &mut bytes)?;
        let [.., up_count, down_count] = six_words(&bytes);
        if !bytes.starts_with(SIGNATURE) || up_count == 0 {
            return Ok(Found::Nothing);
        }
        if up_count.max(down_count) as usize > MAX_RTT_CHANNELS || !fits(up_count + down_count) {
            return Ok(Found::Corrupt(format!("it claims {up_count} up and {down_count} down channels")));
        }
        let known = bytes.len();
        bytes.resize((HEADER_BYTES + up_count * RING_BYTES) as usize, 0);
        if up_count > rings {
            link.read(address + known as u32, &mut bytes[known..])?;
        }
        let up = parse_rings(address + HEADER_BYTES, &bytes[HEADER_BYTES as usize..]);
        Ok(Found::Block(Self { address, up, down_count }))
    }

    pub fn read_down(&self, link: &mut dyn Link) -> Result<Vec<Ring>> {
        let address = self.address + HEADER_BYTES + self.up.len() as u32 * RING_BYTES;
        let mut bytes = vec![0; (self.down_count * RING_BYTES) as usize];
        if !bytes.is_empty() {
            link.read(address, &mut bytes)?;
        }
        Ok(parse_rings(address, &bytes))
    }
}

fn six_words(bytes: &[u8]) -> [u32; 6] {
    let words = bytes.as_chunks().0;
    std::array::from_fn(|index| words.get(index).copied().map_or(0, u32::from_le_bytes))
}

fn parse_rings(address: u32, bytes: &[u8]) -> Vec<Ring> {
    let ring = |(bytes, index): (&[u8], u32)| {
        let [name, buffer, size, write, read, flags] = six_words(bytes);
        Ring { descriptor: address + index * RING_BYTES, name, buffer, size, write, read, flags }
    };
    bytes.chunks(RING_BYTES as usize).zip(0..).map(ring).collect()
}
