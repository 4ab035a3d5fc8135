//! Reads the console of another process, which holds the probe.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::spool::Header;
use super::{Console, Cursor, Detail};
use crate::limits::MIB;

/// A shared lock for each console that this process has shared, held until it ends.
static PRESENCE: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());

fn presence_file(console: &Path) -> Option<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(console.with_extension("owner")).ok()
}

/// Takes a lock that lasts until this process ends, so that followers leave the probe free between its sessions.
pub fn announce_owner(console: &Path) {
    let mut presence = PRESENCE.lock();
    if !presence.contains_key(console) {
        presence.extend(
            presence_file(console).filter(|file| file.lock_shared().is_ok()).map(|file| (console.into(), file)),
        );
    }
}

pub struct Follower {
    path: PathBuf,
    /// The spool being followed, and the offset reached in it.
    place: Option<(u64, u64)>,
    pub has_seen_a_crash: bool,
}

impl Follower {
    /// Follows whichever console is shared at `path`, from the last time that its owner started the firmware.
    pub fn new(path: PathBuf) -> Self {
        Self { path, place: None, has_seen_a_crash: false }
    }

    /// Whether a process that has held the probe still runs. An agent releases the probe between sessions.
    pub fn owner_is_alive(&self) -> bool {
        presence_file(&self.path).is_some_and(|file| file.try_lock().is_err())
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
        let (mut records, reached) = header.records(&file, start..end.max(start), Cursor::START).ok()?;
        if Header::read(&file)?.oldest > start {
            return None;
        }
        if start > wanted {
            console.warn("this viewer fell behind, and some output was skipped");
        }
        self.place = Some((header.identity, reached));
        for crash in records.iter_mut().filter(|record| record.detail == Detail::Crash) {
            (crash.detail, self.has_seen_a_crash) = (Detail::Mark, true);
        }
        let any = !records.is_empty();
        console.push(records);
        Some(any)
    }
}
