//! The bytes that a flash must keep, saved before the erase so that a kill or a lost link cannot lose them.
//!
//! The file is plain Intel HEX, which any programmer can write back. It exists only while a flash is unfinished.

use std::path::PathBuf;

use super::loader::Lender;
use super::plan::Plan;
use super::sectors::uncovered;
use crate::chip::Chip;
use crate::firmware::image::{self, Segment, hex};
use crate::settings::Policy;
use base::{Error, ErrorCode, Result, files};

pub struct Journal {
    path: PathBuf,
    /// What an earlier flash saved, which stays saved until this one has finished.
    rescued: Vec<Segment>,
}

impl Journal {
    /// The journal of this very chip, by its unique ID: one board's calibration must never reach the next one.
    pub fn of(link: &mut dyn Lender, chip: &Chip) -> Result<Self> {
        let mut unique_id = [0; 12];
        if let Some(address) = chip.built_in_registers().peripheral("UID").map(|uid| uid.address) {
            match link.core()?.read(address, &mut unique_id) {
                Err(error) if error.code != ErrorCode::MemoryUnreadable => return Err(error),
                _ => {}
            }
        }
        let chip = files::sha256_hex(&[chip.name().as_bytes(), &unique_id].concat());
        Ok(Self { path: link.file(&format!("{}.hex", &chip[..12]))?, rescued: Vec::new() })
    }

    pub fn is_open(&self) -> bool {
        self.path.exists()
    }

    /// Adds to `plan` whatever an unfinished flash erased and did not put back.
    pub fn complete(
        &mut self,
        plan: &Plan,
        link: &mut dyn Lender,
        chip: &Chip,
        policy: &Policy,
        notes: &mut Vec<String>,
    ) -> Result<Plan> {
        if !self.is_open() {
            return Ok(plan.clone());
        }
        let saved = hex::read(&files::read_text(&self.path)?).and_then(image::join).map_err(|error| {
            Error::new(ErrorCode::InvalidFile, format!("{}: {error}", self.path.display()))
                .hint("This file holds bytes saved by an unfinished flash. Repair or remove it.")
        })?;
        let mut missing = Vec::new();
        for segment in &saved {
            let gaps = uncovered(&plan.segments, segment.range());
            missing.extend(
                gaps.iter()
                    .filter_map(|gap| segment.within(*gap))
                    .map(|(address, bytes)| Segment { address, bytes: bytes.to_vec() }),
            );
        }
        let mut still_ours = true;
        for segment in &missing {
            let (now, erased) = (link.read(segment.range())?, plan.sectors[0].erased);
            still_ours &= now.iter().zip(&segment.bytes).all(|(now, saved)| now == saved || *now == erased);
        }
        if missing.is_empty() {
            return Ok(plan.clone());
        }
        if !still_ours {
            let aside =
                self.path.with_extension(format!("{}.hex", &files::sha256_hex(hex::write(&saved).as_bytes())[..8]));
            files::write_atomically(&aside, hex::write(&saved).as_bytes())?;
            notes.push(format!(
                "Bytes saved by an unfinished flash were not restored, because flash has been written since. They are in {}.",
                aside.display()
            ));
            return Ok(plan.clone());
        }
        notes.push("Restored the bytes that an unfinished flash was to keep.".into());
        self.rescued = missing.clone();
        Plan::of_segments(chip, plan.dual_bank, image::join([plan.segments.clone(), missing].concat())?, policy)
    }

    pub fn begin(&self, kept: Vec<Segment>) -> Result<()> {
        files::write_atomically(&self.path, hex::write(&image::join([kept, self.rescued.clone()].concat())?).as_bytes())
    }

    pub fn finish(&self) -> Result<()> {
        match std::fs::remove_file(&self.path) {
            Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => Err(Error::io("remove", &self.path, &cause)),
            _ => Ok(()),
        }
    }
}
