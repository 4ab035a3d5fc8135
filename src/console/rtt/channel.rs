//! Empties one up channel.
//!
//! Most libraries drop what does not fit. `defmt-rtt` instead writes on over unread bytes unless its channel blocks, and
//! the offsets do not show that. To reach the unread bytes, the writer must first overwrite those that we read last. So a
//! copy of these, called the witness, is compared with the ring after each read.

use std::sync::Arc;
use std::time::Duration;

use super::block::Ring;
use crate::console::firmware::Ram;
use crate::console::stream::Streams;
use crate::console::{Link, Source, defmt};
use crate::limits::MAX_RTT_READ_BYTES;
use base::Result;

const WITNESS_BYTES: u32 = 16;
const NAME_BYTES: usize = 32;
/// A library may refuse a message while this much is still free.
const LONG_MESSAGE_BYTES: u32 = 128;
const BETWEEN_WARNINGS: Duration = Duration::from_secs(1);

enum Content {
    Text,
    Defmt(defmt::Decoder),
    /// defmt with no table to decode it.
    Undecodable,
}

pub struct Channel {
    number: u8,
    ring: Ring,
    content: Content,
    /// The read offset as we left it.
    left_at: Option<u32>,
    /// How much the last poll took. The writer had that much less room meanwhile.
    last_taken: u32,
    witness: Vec<u8>,
    /// After an overrun: how many of the newest bytes to try to save.
    salvage: Option<u32>,
    warned_at: Option<Duration>,
}

pub fn name_of(ring: &Ring, link: &mut dyn Link, ram: &Ram) -> String {
    if ring.name == 0 {
        String::new()
    } else {
        String::from_utf8_lossy(&ram.read_text(link, ring.name, NAME_BYTES)).into()
    }
}

impl Channel {
    /// Call this once the ring holds data: until then start-up code may still be copying its name.
    pub fn open(number: u8, ring: Ring, name: &str, table: Option<&Arc<defmt::Table>>) -> Self {
        let content = match (name, table) {
            ("defmt", Some(table)) => Content::Defmt(defmt::Decoder::new(table.clone(), Source::Rtt(number))),
            ("defmt", None) => Content::Undecodable,
            _ => Content::Text,
        };
        Self {
            number,
            ring,
            content,
            left_at: None,
            last_taken: 0,
            witness: Vec::new(),
            salvage: None,
            warned_at: None,
        }
    }

    /// False once the firmware has set the channel up anew.
    pub fn is_still(&self, ring: &Ring) -> bool {
        (ring.name, ring.buffer, ring.size) == (self.ring.name, self.ring.buffer, self.ring.size)
            && self.left_at.is_none_or(|offset| offset == ring.read)
    }

    /// The read offset that the last poll stored, if it stored one.
    pub fn just_stored(&self) -> Option<u32> {
        self.left_at.filter(|_| self.last_taken > 0)
    }

    /// Moves what is unread to the console, and frees its room unless this is only a `peek`.
    pub fn take(&mut self, link: &mut dyn Link, ring: &Ring, streams: &mut Streams, peek: bool) -> Result<bool> {
        let unread = ring.unread();
        let room_lost = std::mem::take(&mut self.last_taken);
        if unread == 0 && self.salvage.is_none() {
            return Ok(false);
        }
        let may_overwrite = matches!(self.content, Content::Defmt(_)) && !ring.blocks_when_full();
        let taken = if may_overwrite && ring.size >= 4 * WITNESS_BYTES {
            let copied = self.copy_with_witness(link, ring, streams)?;
            copied.iter().filter(|_| !peek).try_for_each(|(_, end)| ring.store_read(link, *end))?;
            copied
        } else {
            self.witness.clear();
            self.salvage = None;
            let count = unread.min(MAX_RTT_READ_BYTES as u32);
            let bytes = if peek { ring.copy_out(link, ring.read, count) } else { ring.consume(link, count) };
            Some((bytes?, ring.ahead(ring.read, count)))
        };
        let Some((bytes, end)) = taken else { return Ok(true) };

        (self.left_at, self.last_taken) = (Some(end), bytes.len() as u32);
        let nearly_full = ring.size - 1 - LONG_MESSAGE_BYTES.min(ring.size / 4);
        if !ring.blocks_when_full() && !may_overwrite && unread.saturating_add(room_lost) >= nearly_full {
            self.warn(
                streams,
                "was full, so the firmware may have dropped output. Enlarge its buffer or make it block",
            );
        }
        match &mut self.content {
            Content::Text => streams.push(Source::Rtt(self.number), &bytes),
            Content::Defmt(decoder) => decoder.push(&bytes, &streams.console),
            Content::Undecodable if self.warned_at.is_some() => {}
            Content::Undecodable => self.warn(streams, "carries defmt, which only this build's ELF file can decode"),
        }
        Ok(true)
    }

    /// The bytes to decode and the offset after them, or nothing if the writer overtook the read.
    fn copy_with_witness(
        &mut self,
        link: &mut dyn Link,
        ring: &Ring,
        streams: &Streams,
    ) -> Result<Option<(Vec<u8>, u32)>> {
        let count = self.salvage.unwrap_or(ring.unread()).min(MAX_RTT_READ_BYTES as u32);
        let start = if self.salvage.is_some() { ring.behind(ring.write, count) } else { ring.read };
        let witness_at = ring.behind(start, WITNESS_BYTES);
        let is_fresh_start = self.witness.is_empty();
        if is_fresh_start {
            self.witness = ring.copy_out(link, witness_at, WITNESS_BYTES)?;
        }
        let bytes = ring.copy_out(link, start, count)?;
        let witness = ring.copy_out(link, witness_at, WITNESS_BYTES)?;
        if witness != self.witness && !self.stopped_short(link, ring, witness_at, &witness)? {
            self.witness.clear();
            self.salvage = Some((self.salvage.unwrap_or(ring.size) / 2).max(2 * WITNESS_BYTES));
            self.warn(streams, "overflowed, and the firmware overwrote output. Enlarge its buffer or make it block");
            return Ok(None);
        }
        if let Content::Defmt(decoder) = &mut self.content {
            match (self.salvage.take(), self.left_at) {
                (Some(_), _) => decoder.skip_gap(witness.last().copied()),
                (None, None) if decoder.join(witness.last().copied(), bytes.first().copied()) => {
                    self.warn(streams, "had overflowed before it was first read, so its oldest output is lost");
                }
                _ => {}
            }
        }
        self.witness = witness.iter().chain(&bytes).skip(bytes.len()).copied().collect();
        Ok(Some((bytes, ring.ahead(start, count))))
    }

    /// Whether the writer changed part of the witness but stopped inside it. The ring is then full, and nothing is lost.
    fn stopped_short(&self, link: &mut dyn Link, ring: &Ring, witness_at: u32, witness: &[u8]) -> Result<bool> {
        let write = ring.fetch_write(link)?;
        let covered = if write < ring.size { ring.behind(write, witness_at) } else { WITNESS_BYTES } as usize;
        Ok(covered < WITNESS_BYTES as usize && witness.get(covered..) == self.witness.get(covered..))
    }

    fn warn(&mut self, streams: &Streams, problem: &str) {
        let now = streams.console.clock().now();
        if self.warned_at.is_none_or(|time| now >= time + BETWEEN_WARNINGS) {
            self.warned_at = Some(now);
            streams.console.warn(&format!("RTT channel {} {problem}", self.number));
        }
    }
}
