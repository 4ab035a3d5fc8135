//! SEGGER's Real-Time Transfer: rings in the target's RAM, read while the core runs.
//!
//! `probe_rs::rtt` needs a `Session`, whose attach halts the core, so the rings are read here. The control block is read
//! and checked anew on every poll: firmware sets it up late, changes it, and leaves a stale one behind at a reset.

mod block;
mod channel;
mod scan;
mod status;
pub(super) mod terminal;

use std::collections::BTreeMap;

use block::{Block, Found, Ring};
use channel::{Channel, name_of};
use scan::{Scanner, Step};
pub use status::{ChannelStatus, RttState, RttStatus};

use super::firmware::{Expected, Firmware, Ram};
use super::stream::Streams;
use super::{Link, Options};
use base::{Address, AddressRange, Error, ErrorCode, Result};

/// Start-up code may write the signature before the rest, so a block must look wrong this often before we say so.
const POLLS_BEFORE_COMPLAINT: u32 = 8;
const CANDIDATES_SHOWN: usize = 8;

pub(super) struct Rtt {
    firmware: Firmware,
    pub ram: Ram,
    /// Present when no symbol or option says where the block is.
    scanner: Option<Scanner>,
    /// Where a search must not find the block.
    pub excluded: Vec<AddressRange>,
    make_blocking: bool,
    open: Option<Open>,
    pub status: RttStatus,
    polls_with_problem: u32,
    /// A bootloader may have printed and started the application before we saw its block, so that is read once more.
    bootloader_is_unread: bool,
    search_is_paused: bool,
    /// Read offsets that we stored so close to a reset that they may have landed in the new block.
    stored_at_reset: BTreeMap<u8, u32>,
}

struct Open {
    address: u32,
    up_count: usize,
    channels: BTreeMap<u8, Channel>,
    /// The flags of the channels that we made block.
    flags_to_restore: BTreeMap<u8, u32>,
}

impl Open {
    fn new(address: u32) -> Self {
        Self { address, up_count: 1, channels: BTreeMap::new(), flags_to_restore: BTreeMap::new() }
    }
}

impl Rtt {
    pub fn new(mut firmware: Firmware, chip_ram: &[AddressRange], options: &Options) -> Self {
        if let Some(address) = options.rtt_address {
            firmware.places = vec![Expected { address, table: firmware.table.clone() }];
        }
        let mut rtt = Self {
            ram: Ram::new(chip_ram, &firmware.variables),
            scanner: (firmware.places.is_empty() && (options.rtt_search || !firmware.has_symbols))
                .then(|| Scanner::new(chip_ram)),
            excluded: Vec::new(),
            firmware,
            make_blocking: options.rtt_blocking,
            open: None,
            status: RttStatus::default(),
            polls_with_problem: 0,
            bootloader_is_unread: true,
            search_is_paused: false,
            stored_at_reset: BTreeMap::new(),
        };
        rtt.close();
        rtt
    }

    /// Reads the block at `address` and no other.
    pub fn choose(&mut self, address: u32) {
        if self.status.address != Some(Address(address)) {
            self.firmware.places = vec![Expected { address, table: self.firmware.table.clone() }];
            self.scanner = None;
            self.close();
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = u32> {
        self.firmware.places.iter().map(|place| place.address)
    }

    /// Also gives up a block there that a search has already found.
    pub fn exclude_from_search(&mut self, excluded: Vec<AddressRange>) {
        self.excluded = excluded;
        if self.scanner.is_some() && self.blocks().any(|address| self.is_excluded(address)) {
            self.firmware.places.clear();
            self.close();
        }
    }

    fn is_excluded(&self, address: u32) -> bool {
        self.excluded.iter().any(|range| range.contains(address))
    }

    fn close(&mut self) {
        self.open = None;
        let address = self.firmware.places.first().map(|place| Address(place.address));
        let state = match (address, &self.scanner) {
            (Some(_), _) => RttState::Waiting,
            (None, Some(_)) => RttState::Scanning,
            (None, None) => RttState::Absent,
        };
        self.status = RttStatus { state, address, ..RttStatus::default() };
    }

    pub fn words_to_watch(&self) -> Vec<u32> {
        let channels = self.open.as_ref().map_or(1, |open| open.up_count) as u32;
        self.firmware.places.iter().flat_map(|place| block::telling_words(place.address, channels)).collect()
    }

    /// Says whether there may be more to do at once.
    pub fn poll(&mut self, link: &mut dyn Link, streams: &mut Streams) -> Result<bool> {
        let mut corrupt = None;
        for index in 0..self.firmware.places.len() {
            let place = self.firmware.places[index].clone();
            let expected_up = self.open.as_ref().filter(|open| open.address == place.address).map_or(1, |o| o.up_count);
            match Block::read(link, &self.ram, place.address, expected_up)? {
                Found::Block(block) if block.up.iter().any(Ring::is_configured) => {
                    if index == 0 && std::mem::take(&mut self.bootloader_is_unread) {
                        self.peek_at_bootloaders(link, streams)?;
                    }
                    return self.empty(link, &place, &block, streams);
                }
                Found::Corrupt(problem) => corrupt = corrupt.or(Some((place.address, problem))),
                Found::Nothing | Found::Block(_) => {}
            }
        }
        if self.status.state != RttState::Ambiguous {
            self.close();
        }
        self.note_problem(corrupt, streams);
        self.scan(link, streams)
    }

    /// Reads what the bootloaders left in their rings. That RAM now belongs to the application, so it is not written.
    fn peek_at_bootloaders(&mut self, link: &mut dyn Link, streams: &mut Streams) -> Result<()> {
        for place in self.firmware.places.iter().skip(1) {
            let Found::Block(block) = Block::read(link, &self.ram, place.address, 1)? else { continue };
            for (number, ring) in self.sound_rings(&block) {
                let name = name_of(ring, link, &self.ram);
                Channel::open(number, *ring, &name, place.table.as_ref()).take(link, ring, streams, true)?;
            }
        }
        Ok(())
    }

    fn sound_rings<'a>(&self, block: &'a Block) -> Vec<(u8, &'a Ring)> {
        (0..=u8::MAX)
            .zip(&block.up)
            .filter(|(_, ring)| ring.is_configured() && ring.problem(&self.ram).is_none())
            .collect()
    }

    fn empty(&mut self, link: &mut dyn Link, place: &Expected, block: &Block, streams: &mut Streams) -> Result<bool> {
        let rings = self.sound_rings(block);
        self.describe(link, block, &rings, streams);
        self.open.take_if(|open| open.address != block.address);
        let open = self.open.get_or_insert_with(|| Open::new(block.address));
        open.up_count = block.up.len();
        let mut flowed = false;
        for (number, &(mut ring)) in rings {
            if self.stored_at_reset.remove(&number) == Some(ring.read) && ring.write < ring.read {
                ring.read = 0;
                ring.store_read(link, 0)?;
            }
            if self.make_blocking && !ring.blocks_when_full() {
                open.flags_to_restore.insert(number, ring.flags);
                ring.store_flags(link, ring.blocking_flags())?;
            }
            if open.channels.get(&number).is_some_and(|channel| !channel.is_still(&ring)) {
                // The core was probably reset since it was last polled. Return, so that the next poll puts the reset's
                // mark before this text.
                open.channels.remove(&number);
                return Ok(true);
            }
            if ring.unread() > 0 && !open.channels.contains_key(&number) {
                let name = name_of(&ring, link, &self.ram);
                open.channels.insert(number, Channel::open(number, ring, &name, place.table.as_ref()));
                self.status.channels.iter_mut().filter(|c| c.number == number).for_each(|c| c.name.clone_from(&name));
            }
            if let Some(channel) = open.channels.get_mut(&number) {
                flowed |= channel.take(link, &ring, streams, false)?;
            }
        }
        Ok(flowed)
    }

    fn describe(&mut self, link: &mut dyn Link, block: &Block, rings: &[(u8, &Ring)], streams: &Streams) {
        let address = Some(Address(block.address));
        let known = if self.status.address == address { std::mem::take(&mut self.status.channels) } else { Vec::new() };
        let channels = rings.iter().map(|&(number, ring)| {
            let same = known.iter().find(|channel| (channel.number, channel.size) == (number, ring.size));
            let name = same.map_or_else(|| name_of(ring, link, &self.ram), |channel| channel.name.clone());
            ChannelStatus { number, name, size: ring.size, blocking: ring.blocks_when_full() }
        });
        let state = if rings.is_empty() { RttState::Waiting } else { RttState::Attached };
        self.status = RttStatus { state, address, channels: channels.collect(), problem: None };
        let mut configured = block.up.iter().enumerate().filter(|(_, ring)| ring.is_configured());
        let problem =
            configured.find_map(|(number, ring)| Some(format!("channel {number}: {}", ring.problem(&self.ram)?)));
        self.note_problem(problem.map(|problem| (block.address, problem)), streams);
    }

    fn note_problem(&mut self, problem: Option<(u32, String)>, streams: &Streams) {
        self.polls_with_problem = if problem.is_some() { self.polls_with_problem.saturating_add(1) } else { 0 };
        let Some((address, problem)) = problem else { return };
        let problem = format!(
            "the RTT control block at {} is corrupt ({problem}). Check that the ELF file is the build that is running, \
             and that nothing overwrites the block",
            Address(address)
        );
        if self.polls_with_problem == POLLS_BEFORE_COMPLAINT {
            streams.console.warn(&problem);
        }
        if self.polls_with_problem >= POLLS_BEFORE_COMPLAINT && self.status.state != RttState::Attached {
            self.status.state = RttState::Corrupt;
        }
        self.status.problem = Some(problem);
    }

    fn scan(&mut self, link: &mut dyn Link, streams: &Streams) -> Result<bool> {
        let mut hits = match self
            .scanner
            .as_mut()
            .filter(|_| !self.search_is_paused)
            .map(|scanner| scanner.step(link, streams.console.clock()))
        {
            None | Some(Step::Resting) => return Ok(false),
            Some(Step::Scanning) => return Ok(true),
            Some(Step::Done(hits)) => hits,
        };
        hits.retain(|address| !self.is_excluded(*address));
        let sound = self.sound_blocks(link, &hits)?;
        if sound.len() > 1 {
            let list: Vec<_> =
                sound.iter().take(CANDIDATES_SHOWN).map(|address| Address(*address).to_string()).collect();
            let problem =
                format!("RAM holds RTT control blocks at {}. Give the ELF file, or one address", list.join(", "));
            if self.status.problem.as_ref() != Some(&problem) {
                streams.console.warn(&problem);
            }
            self.firmware.places.clear();
            self.status = RttStatus { state: RttState::Ambiguous, problem: Some(problem), ..RttStatus::default() };
        } else if let Some(&address) = sound.first().or(hits.first()) {
            self.firmware.places = vec![Expected { address, table: self.firmware.table.clone() }];
            self.close();
        }
        Ok(sound.len() == 1)
    }

    fn sound_blocks(&self, link: &mut dyn Link, hits: &[u32]) -> Result<Vec<u32>> {
        let mut sound = Vec::new();
        for &address in hits {
            if matches!(Block::read(link, &self.ram, address, 1)?, Found::Block(b) if !self.sound_rings(&b).is_empty())
            {
                sound.push(address);
            }
        }
        Ok(sound)
    }

    /// The word that the firmware's first output changes, if the channel must be blocked or read from that moment on.
    ///
    /// `defmt-rtt` writes over unread bytes, which can be noticed only once the channel has been read.
    pub fn word_to_catch(&self) -> Option<u32> {
        let place = self.firmware.places.first().filter(|place| self.make_blocking || place.table.is_some())?;
        place.address.checked_add(block::FIRST_WRITE_OFFSET)
    }

    /// Makes the next polls look at all of RAM, if the block has yet to be found.
    pub fn scan_now(&mut self) {
        self.scanner.iter_mut().for_each(Scanner::restart);
    }

    /// While this is set, RAM is not searched.
    pub fn pause_search(&mut self, is_paused: bool) {
        self.search_is_paused = is_paused;
    }

    /// Forgets the channels after a reset that was noticed only once the firmware was running again.
    pub fn after_reset(&mut self) {
        if let Some(open) = &mut self.open {
            let channels = std::mem::take(&mut open.channels);
            self.stored_at_reset =
                channels.iter().filter_map(|(number, c)| Some((*number, c.just_stored()?))).collect();
        }
        self.scan_now();
    }

    /// With the core halted at its reset vector, removes the signatures and offsets that the last run left in RAM.
    pub fn clear_stale_blocks(&mut self, link: &mut dyn Link) -> Result<()> {
        let stale = match &mut self.scanner {
            Some(scanner) => scanner.all(link),
            None => self.firmware.places.iter().map(|place| place.address).collect(),
        };
        // Start-up code copies defmt-rtt's signature first. With the old offsets, the old text would then be read again.
        let zeros = [0; block::FIRST_WRITE_OFFSET as usize + 8];
        for address in stale.into_iter().filter(|address| self.ram.holds(*address, zeros.len() as u32)) {
            // Checks for the signature first, so that a wrong symbol or address does not erase other data.
            if link.read_words(address)? == [u32::from_le_bytes(*b"SEGG")] {
                link.write(address, &zeros)?;
            }
        }
        self.close();
        self.scan_now();
        self.stored_at_reset.clear();
        self.bootloader_is_unread = true;
        link.flush()
    }

    fn open_block(&self, link: &mut dyn Link) -> Result<Option<Block>> {
        let Some(open) = &self.open else { return Ok(None) };
        Ok(match Block::read(link, &self.ram, open.address, open.up_count)? {
            Found::Block(block) => Some(block),
            Found::Nothing | Found::Corrupt(_) => None,
        })
    }

    /// The down channel with this number, if the firmware has set it up.
    fn down_ring(&self, link: &mut dyn Link, number: u8) -> Result<Option<Ring>> {
        let Some(block) = self.open_block(link)? else { return Ok(None) };
        Ok(block.read_down(link)?.get(usize::from(number)).copied().filter(Ring::is_configured))
    }

    pub fn can_write(&self, link: &mut dyn Link, number: u8) -> Result<bool> {
        Ok(self.down_ring(link, number)?.is_some())
    }

    /// Says how many bytes the down channel had room for.
    pub fn write(&self, link: &mut dyn Link, number: u8, bytes: &[u8]) -> Result<usize> {
        let unavailable = |why: &str| {
            Error::new(ErrorCode::ConsoleUnavailable, format!("cannot write to RTT down channel {number}: {why}"))
                .hint("Let the firmware run until it has set the channel up, or choose another source.")
        };
        let ring = self.down_ring(link, number)?.ok_or_else(|| unavailable("the firmware has no such channel now"))?;
        match ring.problem(&self.ram) {
            Some(problem) => Err(unavailable(&problem)),
            None => ring.copy_in(link, bytes),
        }
    }

    /// Lets the channels that we made block drop output again, or the firmware would hang once we are gone.
    pub fn restore_modes(&mut self, link: &mut dyn Link) -> Result<()> {
        let flags = self.open.as_mut().map(|open| std::mem::take(&mut open.flags_to_restore)).unwrap_or_default();
        if !flags.is_empty()
            && let Some(block) = self.open_block(link)?
        {
            for (number, ring) in self.sound_rings(&block) {
                flags.get(&number).map_or(Ok(()), |flags| ring.store_flags(link, *flags))?;
            }
        }
        Ok(())
    }
}
