//! Searches RAM for the RTT signature, a piece at a time so that the worker stays free for calls.

use std::time::Duration;

use super::block::SIGNATURE;
use crate::clock::Clock;
use crate::console::Link;
use base::AddressRange;

const PIECE_BYTES: u32 = 8 * 1024;
const OVERLAP_BYTES: u32 = 12;
const FIRST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(2);

pub enum Step {
    Resting,
    Scanning,
    /// All of RAM has been seen, and these addresses hold the signature.
    Done(Vec<u32>),
}

pub struct Scanner {
    pieces: Vec<AddressRange>,
    next: usize,
    hits: Vec<u32>,
    rest: Duration,
    resting_until: Option<Duration>,
}

impl Scanner {
    pub fn new(ram: &[AddressRange]) -> Self {
        let pieces = ram.iter().flat_map(|region| {
            (0..region.length).step_by(PIECE_BYTES as usize).map(move |offset| {
                let length = (region.length - offset).min(PIECE_BYTES + OVERLAP_BYTES);
                AddressRange::new(region.start().saturating_add(offset), length)
            })
        });
        Self { pieces: pieces.collect(), next: 0, hits: Vec::new(), rest: FIRST_REST, resting_until: None }
    }

    pub fn restart(&mut self) {
        (self.next, self.rest, self.resting_until) = (0, FIRST_REST, None);
        self.hits.clear();
    }

    pub fn step(&mut self, link: &mut dyn Link, clock: &Clock) -> Step {
        if self.resting_until.is_some_and(|until| clock.now() < until) {
            return Step::Resting;
        }
        if let Some(piece) = self.pieces.get(self.next) {
            let mut bytes = vec![0; piece.length as usize];
            // RAM whose clock is off faults. The worker notices a lost probe by itself.
            if link.read(piece.start(), &mut bytes).is_ok() {
                let offsets = memchr::memmem::find_iter(&bytes, SIGNATURE).filter(|offset| offset % 4 == 0);
                self.hits.extend(offsets.map(|offset| piece.start().saturating_add(offset as u32)));
            }
            self.next += 1;
            return Step::Scanning;
        }
        self.next = 0;
        self.resting_until = Some(clock.now() + self.rest);
        self.rest = LONGEST_REST.min(self.rest * 2);
        self.hits.dedup();
        Step::Done(std::mem::take(&mut self.hits))
    }

    /// Scans everything now.
    pub fn all(&mut self, link: &mut dyn Link) -> Vec<u32> {
        self.restart();
        loop {
            if let Step::Done(hits) = self.step(link, &Clock::default()) {
                return hits;
            }
        }
    }
}
