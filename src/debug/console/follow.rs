//! Reads the console of another process, which holds the probe.

use std::fs::File;
use std::path::PathBuf;

use super::spool::Header;
use super::{Console, Cursor};
use crate::host::limits::MIB;

pub struct Follower {
    path: PathBuf,
    /// The spool being followed, and the offset reached in it.
    place: Option<(u64, u64)>,
}

impl Follower {
    /// Follows whichever console is shared at `path`, from the last time that its owner started the firmware.
    pub fn new(path: PathBuf) -> Self {
        Self { path, place: None }
    }

    /// Copies new records into `console`, and says whether there were any.
    pub fn copy_into(&mut self, console: &Console) -> bool {
        self.try_copy(console).unwrap_or(false)
    }

    fn try_copy(&mut self, console: &Console) -> Option<bool> {
        let file = File::open(&self.path).ok()?;
        let header = Header::read(&file)?;
        let wanted = match self.place {
            Some((identity, offset)) if identity == header.identity => offset,
            _ => header.boot.max(header.oldest),
        };
        let start = wanted.max(header.oldest);
        let end = header.end.min(start.saturating_add(MIB as u64));
        let (records, reached) = header.records(&file, start..end.max(start), Cursor::START).ok()?;
        if Header::read(&file)?.oldest > start {
            return None;
        }
        if start > wanted {
            console.warn("this viewer fell behind, and some output was skipped");
        }
        self.place = Some((header.identity, reached));
        let any = !records.is_empty();
        console.push(records);
        Some(any)
    }
}
