//! Whether flash holds an image. This only reads, so it is safe on a running core.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::external::{is_external, is_mapped};
use super::plan::flash_segments;
use crate::analysis::dump::Dump;
use crate::chip::Chip;
use crate::firmware::Program;
use crate::firmware::image::Image;
use base::{AddressRange, Job, Result};

const LISTED_RANGES: usize = 8;
/// Differences this close together count as one range.
const GAP: u64 = 16;
const READ_BYTES: usize = 32 * 1024;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Comparison {
    pub differing_bytes: usize,
    /// The first few.
    pub ranges: Vec<AddressRange>,
    /// True when only data differs, such as a checksum or signature that was patched in.
    pub code_matches: bool,
    /// External flash that was not mapped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_compared: Vec<AddressRange>,
}

impl Comparison {
    pub fn equal() -> Self {
        Self { differing_bytes: 0, ranges: Vec::new(), code_matches: true, not_compared: Vec::new() }
    }

    pub fn is_equal(&self) -> bool {
        self.verdict() == Some(true)
    }

    /// Whether the memory holds the image. None if all that could be compared is equal, but some could not be.
    pub fn verdict(&self) -> Option<bool> {
        (self.differing_bytes > 0 || self.not_compared.is_empty()).then_some(self.differing_bytes == 0)
    }

    /// Compares `image` with the memory that `read` gives, by address and length.
    pub fn of(
        chip: &Chip,
        image: &Image,
        read: &mut dyn FnMut(u32, usize) -> Result<Vec<u8>>,
        job: &Job,
    ) -> Result<Self> {
        let mut comparison = Self::equal();
        for segment in flash_segments(chip, image).0 {
            let mut read_word =
                |address| Ok(read(address, 4)?.iter().rfold(0, |word, byte| word << 8 | u32::from(*byte)));
            if is_external(chip, segment.address) && !is_mapped(chip, segment.address, &mut read_word)? {
                comparison
                    .not_compared
                    .extend((comparison.not_compared.len() < LISTED_RANGES).then(|| segment.range()));
                continue;
            }
            for (start, wanted) in
                (segment.address..=u32::MAX).step_by(READ_BYTES).zip(segment.bytes.chunks(READ_BYTES))
            {
                job.check()?;
                comparison.compare(image, start, &read(start, wanted.len())?, wanted);
            }
        }
        Ok(comparison)
    }

    /// None if the dump has none of the program's flash.
    pub fn with_dump(dump: &Dump, chip: &Chip, program: &Arc<Program>) -> Option<Self> {
        let (image, mut comparison) = (Image::of_program(program).ok()?, None);
        for segment in flash_segments(chip, &image).0.into_iter().filter(|it| !is_external(chip, it.address)) {
            for (start, wanted) in (segment.address..=u32::MAX).step_by(4).zip(segment.bytes.chunks(4)) {
                let all_different = || dump.has_whole_firmware().then(|| wanted.iter().map(|byte| !byte).collect());
                if let Some(found) = dump.recorded(start, wanted.len()).or_else(all_different) {
                    comparison.get_or_insert_with(Self::equal).compare(&image, start, &found, wanted);
                }
            }
        }
        comparison
    }

    fn compare(&mut self, image: &Image, start: u32, found: &[u8], wanted: &[u8]) {
        let is_code =
            |address| image.program().is_none_or(|elf| elf.is_code(address) && elf.function_at(address).is_some());
        for (offset, _) in found.iter().zip(wanted).enumerate().filter(|(_, (found, wanted))| found != wanted) {
            self.add(start + offset as u32, || is_code(start + offset as u32));
        }
    }

    fn add(&mut self, address: u32, is_code: impl FnOnce() -> bool) {
        self.differing_bytes += 1;
        self.code_matches = self.code_matches && !is_code();
        let room = self.ranges.len() < LISTED_RANGES;
        match self.ranges.last_mut().filter(|last| u64::from(address) <= last.end() + GAP) {
            Some(last) => last.length = address - last.start() + 1,
            None if room => self.ranges.push(AddressRange::new(address, 1)),
            None => {}
        }
    }
}
