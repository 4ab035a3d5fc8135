//! Which sectors must change, and what each must hold afterwards.

use super::plan::{BLOCK, Plan, Sector};
use super::routines;
use crate::firmware::image::Segment;
use base::{AddressRange, Result};

/// A 64-bit checksum of a block, which the host and the target compute alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest(pub [u32; 2]);

impl Digest {
    /// Stands for a block that faults when it is read.
    pub const UNREADABLE: Self = Self([0; 2]);

    pub fn of(bytes: &[u8]) -> Self {
        Self(routines::digest(bytes))
    }
}

pub struct Rewrite {
    pub sector: Sector,
    /// The whole sector, as it must be.
    pub contents: Vec<u8>,
    /// What the image does not cover and the erase would lose.
    pub kept: Vec<Segment>,
    pub image_bytes: u32,
    /// Whether it reads as erased now.
    pub is_blank: bool,
    /// False for a vector table that is rewritten only so that a partial image cannot start.
    pub differs: bool,
}

impl Rewrite {
    pub fn blocks(&self) -> impl Iterator<Item = (AddressRange, &[u8])> {
        self.sector.blocks().zip(self.contents.chunks(BLOCK as usize))
    }

    /// The address and bytes of each page that has something to program.
    pub fn pages(&self, page_size: u32) -> impl Iterator<Item = (u32, &[u8])> {
        let pages =
            (self.sector.range.start()..).step_by(page_size as usize).zip(self.contents.chunks(page_size as usize));
        pages.filter(|(_, page)| page.iter().any(|byte| *byte != self.sector.erased))
    }

    /// Like [`Self::pages`], without any blank `word`, which programming would use up.
    pub fn runs(&self, page_size: u32, word: u32) -> impl Iterator<Item = (u32, &[u8])> {
        let is_blank = |word: &[u8]| word.iter().all(|byte| *byte == self.sector.erased);
        self.pages(page_size).flat_map(move |(mut address, mut rest)| {
            std::iter::from_fn(move || {
                let words = |bytes: &[u8], blank| {
                    bytes.chunks(word as usize).take_while(|it| is_blank(it) == blank).map(<[u8]>::len).sum::<usize>()
                };
                let skipped = words(rest, true);
                let (run, later) = rest[skipped..].split_at(words(&rest[skipped..], false));
                let start = address + skipped as u32;
                (address, rest) = (start + run.len() as u32, later);
                (!run.is_empty()).then_some((start, run))
            })
        })
    }
}

/// Compares the plan with `digests`, one for each of its blocks. Only blocks with other data in them are `read`.
///
/// If any of the code differs, the sector with its vector table comes first, even if that one does not differ. It is
/// erased first and programmed last, so that no reset can start a mixture of two images.
pub fn rewrites(
    plan: &Plan,
    digests: &[Digest],
    read: &mut dyn FnMut(AddressRange) -> Result<Vec<u8>>,
) -> Result<Vec<Rewrite>> {
    let (mut rewrites, mut digests, mut unchanged_vectors) = (Vec::new(), digests.iter(), None);
    let holds_vectors =
        |rewrite: &Rewrite| plan.code.first().is_some_and(|code| rewrite.sector.range.contains(code.start()));
    for sector in &plan.sectors {
        let mut rewrite = Rewrite {
            sector: *sector,
            contents: Vec::new(),
            kept: Vec::new(),
            image_bytes: 0,
            is_blank: true,
            differs: plan.is_forced,
        };
        for (block, found) in sector.blocks().zip(digests.by_ref()) {
            let blank = vec![sector.erased; block.length as usize];
            let is_blank = *found == Digest::of(&blank);
            let (mut wanted, gaps) = overlay(plan, block, blank);
            if !is_blank && !gaps.is_empty() && *found != Digest::of(&wanted) {
                wanted = overlay(plan, block, read(block)?).0;
                let bytes = |gap: &AddressRange| {
                    wanted[(gap.start() - block.start()) as usize..][..gap.length as usize].to_vec()
                };
                let kept = gaps.iter().map(|gap| Segment { address: gap.start(), bytes: bytes(gap) });
                rewrite.kept.extend(kept.filter(|gap| gap.bytes.iter().any(|byte| *byte != sector.erased)));
            }
            rewrite.differs |= *found != Digest::of(&wanted);
            rewrite.is_blank &= is_blank;
            rewrite.image_bytes += block.length - gaps.iter().map(|gap| gap.length).sum::<u32>();
            rewrite.contents.extend(wanted);
        }
        if rewrite.differs {
            rewrites.push(rewrite);
        } else if holds_vectors(&rewrite) {
            unchanged_vectors = Some(rewrite);
        }
    }
    if plan.code.iter().any(|code| rewrites.iter().any(|rewrite| rewrite.sector.range.overlaps(*code))) {
        rewrites.extend(unchanged_vectors);
        rewrites.sort_by_key(|rewrite| !holds_vectors(rewrite));
    }
    Ok(rewrites)
}

/// Lays the plan's bytes over `contents`, and lists what they leave uncovered.
fn overlay(plan: &Plan, block: AddressRange, mut contents: Vec<u8>) -> (Vec<u8>, Vec<AddressRange>) {
    for (address, bytes) in plan.segments.iter().filter_map(|segment| segment.within(block)) {
        contents[(address - block.start()) as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    (contents, uncovered(&plan.segments, block))
}

/// The parts of `range` that none of `segments`, which are in address order, covers.
pub fn uncovered(segments: &[Segment], range: AddressRange) -> Vec<AddressRange> {
    let (mut gaps, mut next) = (Vec::new(), u64::from(range.start()));
    let covered = segments.iter().filter_map(|segment| segment.range().intersection(range));
    for (start, end) in covered.map(|part| (part.start().into(), part.end())).chain([(range.end(), range.end())]) {
        if start > next {
            gaps.push(AddressRange::new(next as u32, (start - next) as u32));
        }
        next = end;
    }
    gaps
}
