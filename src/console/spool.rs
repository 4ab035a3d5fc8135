//! A ring of records in a file, so that days of output cost no memory and a bounded amount of disk.
//!
//! Each record is its length, the cursor at its end, and itself. Offsets count every byte ever written; the file holds
//! them modulo its capacity. A shared spool also keeps a [`Header`] for readers in other processes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{Cursor, Record};
use crate::limits::KIB;

/// Records are indexed, and dropped when the ring is full, in blocks of about this size.
const BLOCK_BYTES: u64 = 16 * KIB as u64;
const PREFIX_BYTES: usize = 12;
const HEADER_BYTES: usize = 48;

/// Offsets that a follower needs. It is rewritten before old records are overwritten, and after new ones are complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    /// Tells this spool from an earlier one at the same path.
    pub identity: u64,
    pub capacity: u64,
    pub oldest: u64,
    /// Where the debugger last started the firmware.
    pub boot: u64,
    pub end: u64,
}

impl Header {
    fn write(self, mut file: &File) -> io::Result<()> {
        let mut bytes = [self.identity, self.capacity, self.oldest, self.boot, self.end].map(u64::to_le_bytes).concat();
        bytes.extend(u64::from(crc32fast::hash(&bytes)).to_le_bytes());
        file.rewind()?;
        file.write_all(&bytes)
    }

    /// `None` while it is being written.
    pub fn read(mut file: &File) -> Option<Self> {
        let mut bytes = [0; HEADER_BYTES];
        file.rewind().and_then(|()| file.read_exact(&mut bytes)).ok()?;
        let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let [identity, capacity, oldest, boot, end, checksum] = words[..] else { return None };
        let whole = checksum == u64::from(crc32fast::hash(&bytes[..HEADER_BYTES - 8])) && capacity > 0;
        whole.then_some(Self { identity, capacity, oldest, boot, end })
    }

    /// Calls `transfer` for each unbroken stretch of the file that holds the `length` bytes from `offset`.
    fn stretches(
        self,
        mut file: &File,
        offset: u64,
        length: usize,
        mut transfer: impl FnMut(&File, Range<usize>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut done = 0;
        while done < length {
            let place = (offset + done as u64) % self.capacity;
            let count = ((length - done) as u64).min(self.capacity - place) as usize;
            file.seek(SeekFrom::Start(HEADER_BYTES as u64 + place))?;
            transfer(file, done..done + count)?;
            done += count;
        }
        Ok(())
    }

    /// The whole records in `offsets` that end after `from`, and the offset after the last whole one.
    pub fn records(self, file: &File, offsets: Range<u64>, from: Cursor) -> io::Result<(Vec<Record>, u64)> {
        let mut bytes = vec![0; offsets.end.saturating_sub(offsets.start) as usize];
        self.stretches(file, offsets.start, bytes.len(), |mut file, part| file.read_exact(&mut bytes[part]))?;
        let mut records = Vec::new();
        let mut rest = &bytes[..];
        while let Some((end, body, after)) = split_record(rest) {
            if end > from {
                records.push(postcard::from_bytes(body).map_err(io::Error::other)?);
            }
            rest = after;
        }
        Ok((records, offsets.end - rest.len() as u64))
    }
}

fn split_record(bytes: &[u8]) -> Option<(Cursor, &[u8], &[u8])> {
    let (length, bytes) = bytes.split_first_chunk()?;
    let (end, bytes) = bytes.split_first_chunk()?;
    let (body, after) = bytes.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some((Cursor(u64::from_le_bytes(*end)), body, after))
}

struct Block {
    start: Cursor,
    offset: u64,
}

pub(super) struct Spool {
    file: File,
    shared_at: Option<PathBuf>,
    header: Header,
    blocks: VecDeque<Block>,
    end: Cursor,
}

impl Spool {
    pub fn create(shared_at: Option<&Path>, capacity: usize) -> io::Result<Self> {
        let file = match shared_at {
            None => tempfile::tempfile()?,
            // A temporary file is private to its owner. Renaming it into place lets a follower finish the old file.
            Some(path) => {
                let temporary = || tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path));
                // Windows cannot replace a file that a follower has open, but it can move it aside.
                if cfg!(windows) && path.exists() {
                    std::fs::rename(path, temporary()?.into_temp_path())?;
                }
                temporary()?.persist(path)?
            }
        };
        let identity = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id());
        let header = Header { identity, capacity: capacity.max(1) as u64, oldest: 0, boot: 0, end: 0 };
        header.write(&file)?;
        Ok(Self { file, shared_at: shared_at.map(Into::into), header, blocks: VecDeque::new(), end: Cursor::START })
    }

    pub fn end(&self) -> Cursor {
        self.end
    }

    pub fn note_boot(&mut self) {
        self.header.boot = self.header.end;
    }

    /// Never fails. Records that a full disk refuses leave a gap, which readers count as dropped bytes.
    pub fn append(&mut self, records: impl IntoIterator<Item = Record>) {
        let mut bytes = Vec::new();
        let mut start = self.end;
        for mut record in records {
            record.start = self.end;
            self.end = record.end();
            let body = postcard::to_stdvec(&record).unwrap_or_default();
            bytes.reserve(PREFIX_BYTES + body.len());
            bytes.extend_from_slice(&(body.len() as u32).to_le_bytes());
            bytes.extend_from_slice(&self.end.0.to_le_bytes());
            bytes.extend_from_slice(&body);
            if bytes.len() as u64 >= BLOCK_BYTES {
                self.store(std::mem::replace(&mut start, self.end), &std::mem::take(&mut bytes));
            }
        }
        if !bytes.is_empty() {
            self.store(start, &bytes);
        }
    }

    fn store(&mut self, start: Cursor, bytes: &[u8]) {
        if self.blocks.back().is_none_or(|last| self.header.end - last.offset >= BLOCK_BYTES) {
            self.blocks.push_back(Block { start, offset: self.header.end });
        }
        if self.write(bytes).is_err() {
            // Starting again at the front of the file reuses space that the disk has already given us.
            self.blocks.clear();
            self.header.end = self.header.end.next_multiple_of(self.header.capacity);
            self.header.oldest = self.header.end;
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let end = self.header.end + bytes.len() as u64;
        while end - self.header.oldest > self.header.capacity {
            self.blocks.pop_front();
            self.header.oldest = self.blocks.front().ok_or(io::ErrorKind::StorageFull)?.offset;
            self.publish()?;
        }
        self.header
            .stretches(&self.file, self.header.end, bytes.len(), |mut file, part| file.write_all(&bytes[part]))?;
        self.header.end = end;
        self.publish()
    }

    fn publish(&self) -> io::Result<()> {
        if self.shared_at.is_some() { self.header.write(&self.file) } else { Ok(()) }
    }

    /// A batch of the oldest records that end after `from`. It is empty only if there are no such records.
    pub fn records(&self, from: Cursor) -> io::Result<Vec<Record>> {
        let index = self.blocks.partition_point(|block| block.start <= from).saturating_sub(1);
        let Some(block) = self.blocks.get(index).filter(|_| from < self.end) else { return Ok(Vec::new()) };
        let end = self.blocks.get(index + 1).map_or(self.header.end, |next| next.offset);
        Ok(self.header.records(&self.file, block.offset..end, from)?.0)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        // The probe's next holder may already have put its own spool there.
        let is_ours = |path: &&PathBuf| {
            File::open(path)
                .ok()
                .and_then(|file| Header::read(&file))
                .is_some_and(|h| h.identity == self.header.identity)
        };
        if let Some(path) = self.shared_at.as_ref().filter(is_ours) {
            let _ = std::fs::remove_file(path);
        }
    }
}
