//! The bytes that a flash must keep, saved before the erase so that a kill or a lost link cannot lose them.
//!
//! The file is plain Intel HEX, which any programmer can write back. It exists only while a flash is unfinished, and
//! is called `PROBE.CHIP.hex`. `CHIP` is a hash of the chip's unique ID, so the file is found through any probe. For
//! a chip with no unique ID, `PROBE` must match too: one board's calibration must never reach another.

use std::path::{Path, PathBuf};

use super::loader::Lender;
use super::plan::Plan;
use super::sectors::uncovered;
use crate::chip::{Chip, Family, unless_unreadable};
use crate::firmware::image::{self, Segment, hex};
use crate::probe::simulator;
use crate::settings::Policy;
use base::{AddressRange, Error, ErrorCode, Result, files};

const ID_BYTES: usize = 12;

pub struct Journal {
    path: PathBuf,
    /// The files that unfinished flashes of this chip left, perhaps through other probes.
    earlier: Vec<PathBuf>,
    /// What those saved, which stays saved until this flash has finished.
    rescued: Vec<Segment>,
}

impl Journal {
    pub fn of(link: &mut dyn Lender, chip: &Chip) -> Result<Self> {
        let id = unique_id(link, chip)?;
        let is_unique = id.iter().any(|byte| *byte != id[0]) && !simulator::is_default_id(&id);
        let kind = chip.family().map_or_else(|| chip.name().into(), |family| format!("{family:?}"));
        let own = key(&kind, &id);
        let mut earlier = journals_beside(&link.file("hex")?)?;
        if !earlier.is_empty() {
            // Version 0.1.0 hashed the chip's name, as that session spelled it, with the first 12 bytes of the ID.
            let mut keys: Vec<_> = chip.spellings().iter().map(|name| key(name, &id[..ID_BYTES])).collect();
            keys.push(own.clone());
            let own_probe = link.file("hex")?;
            earlier.retain(|path| {
                let (probe, key) = parts_of(path).unwrap_or_default();
                keys.iter().any(|ours| ours == key) && (is_unique || own_probe.file_stem() == Some(probe.as_ref()))
            });
        }
        Ok(Self { path: link.file(&format!("{own}.hex"))?, earlier, rescued: Vec::new() })
    }

    /// The file that an unfinished flash of this chip left. It costs no round trip unless some chip has one.
    pub fn unfinished(link: &mut dyn Lender, chip: &Chip) -> Result<Option<PathBuf>> {
        if journals_beside(&link.file("hex")?)?.is_empty() {
            return Ok(None);
        }
        Ok(Self::of(link, chip)?.earlier.pop())
    }

    /// Adds to `plan` whatever an unfinished flash erased and did not put back.
    pub fn complete(
        &mut self,
        plan: &Plan,
        read: &mut dyn FnMut(&Plan, AddressRange) -> Result<Vec<u8>>,
        chip: &Chip,
        policy: &Policy,
        notes: &mut Vec<String>,
    ) -> Result<Plan> {
        let mut saved = Vec::new();
        for path in &self.earlier {
            let more = hex::read(&files::read_text(path)?);
            saved = more.and_then(|more| image::join([saved, more].concat())).map_err(|error| {
                Error::new(ErrorCode::InvalidFile, format!("{}: {error}", path.display()))
                    .hint("This file holds bytes saved by an unfinished flash. Repair or remove it.")
            })?;
        }
        let mut missing = Vec::new();
        for segment in &saved {
            let gaps = uncovered(&plan.segments, segment.range());
            missing.extend(
                gaps.iter()
                    .filter_map(|gap| segment.within(*gap))
                    .map(|(address, bytes)| Segment { address, bytes: bytes.to_vec() }),
            );
        }
        if missing.is_empty() {
            return Ok(plan.clone());
        }
        let segments = [plan.segments.clone(), missing.clone()].concat();
        let whole = Plan::of_segments(chip, plan.dual_bank, segments, plan.loaders.clone(), policy)
            .map_err(|error| error.context("an unfinished flash left bytes that must be put back"))?;
        let mut written_since = false;
        for segment in &missing {
            // A write that was cut can leave an ECC error, which faults reads until the sector is erased again.
            let now = unless_unreadable(read(&whole, segment.range()))?.unwrap_or_default();
            let erased = whole.sector_at(segment.address).map(|sector| sector.erased);
            written_since |= now.iter().zip(&segment.bytes).any(|(now, saved)| now != saved && Some(*now) != erased);
        }
        if written_since {
            let text = hex::write(&saved);
            let aside = self.path.with_extension(format!("{}.hex", &files::sha256_hex(text.as_bytes())[..8]));
            files::write_atomically(&aside, text.as_bytes())?;
            notes.push(format!(
                "Bytes saved by an unfinished flash were not restored, because flash has been written since. They are in {}.",
                aside.display()
            ));
            return Ok(plan.clone());
        }
        notes.push("Restored the bytes that an unfinished flash was to keep.".into());
        self.rescued = missing;
        Ok(Plan { code: plan.code.clone(), is_forced: plan.is_forced, ..whole })
    }

    /// Saves `kept`. This must come before the first erase.
    pub fn begin(&self, kept: Vec<Segment>) -> Result<()> {
        let saved = image::join([kept, self.rescued.clone()].concat())?;
        files::write_atomically(&self.path, hex::write(&saved).as_bytes())?;
        self.earlier.iter().filter(|path| **path != self.path).try_for_each(|path| remove(path))
    }

    pub fn finish(&self) -> Result<()> {
        self.earlier.iter().chain([&self.path]).try_for_each(|path| remove(path))
    }
}

/// Zeros for a chip that has none, or where it cannot be read.
fn unique_id(link: &mut dyn Lender, chip: &Chip) -> Result<Vec<u8>> {
    // On the L0 and L1 the ID's last word, which tells the dies of one wafer apart, is at offset 0x14.
    let length = if matches!(chip.family(), Some(Family::L0 | Family::L1)) { 0x18 } else { ID_BYTES };
    let range = chip.built_in_registers().peripheral("UID").map(|uid| AddressRange::new(uid.address, length as u32));
    let id = range.map(|range| unless_unreadable(link.read(range))).transpose()?;
    Ok(id.flatten().unwrap_or_else(|| vec![0; length]))
}

fn key(name: &str, id: &[u8]) -> String {
    files::sha256_hex(&[name.as_bytes(), id].concat())[..12].into()
}

/// The `PROBE` and `CHIP` in a journal's name. `None` for any other file, such as one that was set aside.
fn parts_of(path: &Path) -> Option<(&str, &str)> {
    let (probe, chip) = path.file_name()?.to_str()?.strip_suffix(".hex")?.split_once('.')?;
    (!chip.contains('.')).then_some((probe, chip))
}

/// The journals of all chips, which are in the same folder as `file`.
fn journals_beside(file: &Path) -> Result<Vec<PathBuf>> {
    let folder = file.parent().unwrap_or(file);
    let entries = std::fs::read_dir(folder).map_err(|cause| Error::io("list", folder, &cause))?;
    Ok(entries.flatten().map(|entry| entry.path()).filter(|path| parts_of(path).is_some()).collect())
}

fn remove(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => Err(Error::io("remove", path, &cause)),
        _ => Ok(()),
    }
}
