//! Changes to several files that stand or fall together, even if this process is killed.
//!
//! A journal in the state folder lists the files and their backups until the change is complete. Whoever next touches
//! the project, and finds a journal whose writer is gone, puts the old files back. The journal is not kept in the
//! project, where a downloaded one could make us write files.

mod unjournalled;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use unjournalled::{PREVIEW_RECORD, PREVIEWS};

use super::paths;
use crate::limits;
use crate::settings::Settings;
use base::lock::Lock;
use base::{Error, ErrorCode, Job, Result, files};

const JOURNALS: &str = "unfinished";

/// The change of one file. A hash is `None` where the file does not exist.
#[derive(Deserialize, Serialize)]
pub struct Step {
    pub path: PathBuf,
    pub before_sha256: Option<String>,
    pub after_sha256: Option<String>,
    /// A copy of the old file, which was made before the transaction began.
    pub backup: Option<PathBuf>,
}

#[derive(Deserialize, Serialize)]
pub struct Journal {
    /// For messages, such as "a regeneration".
    pub what: String,
    pub folder: PathBuf,
    pub steps: Vec<Step>,
    /// The change was never meant to stay, so it is undone even if every step was made.
    pub is_temporary: bool,
}

#[must_use = "commit it or undo it"]
pub struct Transaction {
    journal: Journal,
    record: PathBuf,
    _alive: Lock,
}

impl Transaction {
    /// Call this before the first file changes.
    pub fn begin(journal: Journal, job: &Job) -> Result<Self> {
        let record = journal.record()?;
        let _alive = Lock::take(&record, &journal.what, limits::EDIT_WAIT, job)?;
        journal.save(&record).map(|()| Self { journal, record, _alive })
    }

    pub fn commit(self) -> Result<()> {
        remove(&self.record)
    }

    /// Puts every old file back. If one cannot be, the journal stays for a later try.
    pub fn undo(self) -> Result<()> {
        self.journal.restore(self.journal.steps.iter().filter(|step| step.current() != step.before_sha256))?;
        self.commit()
    }

    /// Undoes the change after `failure`, and gives the error to report.
    pub fn abandon(self, failure: Error) -> Error {
        let what = self.journal.what.clone();
        match self.undo() {
            Ok(()) => failure.context(format!("{what} failed and was undone")),
            Err(stuck) => stuck.context(failure),
        }
    }
}

/// Undoes what a killed process left half done at, above or below `path`. Gives whether any file changed.
pub fn recover(path: &Path, settings: &Settings, job: &Job) -> Result<bool> {
    // With no state folder, nothing can have been begun.
    let Ok(folder) = files::state_folder(JOURNALS) else { return Ok(false) };
    unjournalled::adopt()?;
    let mut has_changed = false;
    for record in paths::entries(&folder).into_iter().filter(|record| paths::extension(record) == "json") {
        let is_touched = |journal: &Journal| {
            (path.starts_with(&journal.folder) || journal.folder.starts_with(path))
                && settings.roots.writable(&journal.folder).is_ok()
        };
        if Journal::load(&record).is_some_and(|journal| is_touched(&journal)) {
            // A change that is still being made holds this lock, and has no journal once it lets go.
            let _turn = Lock::for_edits(job)?;
            let _alive = match Lock::take(&record, "a change", Duration::ZERO, job) {
                Err(held) if held.code == ErrorCode::Timeout => continue,
                lock => lock?,
            };
            has_changed |= Journal::load(&record).map_or(Ok(false), |journal| journal.recover(&record, settings))?;
        }
    }
    Ok(has_changed)
}

impl Journal {
    fn record(&self) -> Result<PathBuf> {
        let name = files::sha256_hex(&[self.folder.as_os_str().as_encoded_bytes(), self.what.as_bytes()].concat());
        Ok(files::state_folder(JOURNALS)?.join(format!("{}.json", &name[..16])))
    }

    fn save(&self, record: &Path) -> Result<()> {
        let bytes = serde_json::to_vec(self).map_err(|cause| Error::new(ErrorCode::IoError, cause.to_string()))?;
        files::write_atomically(record, &bytes)
    }

    fn load(record: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(record).ok()?).ok()
    }

    fn recover(&self, record: &Path, settings: &Settings) -> Result<bool> {
        let cut_off = format!("{} in {} was cut off", self.what, self.folder.display());
        let (mut made, mut edited_since, mut is_partial) = (Vec::new(), Vec::new(), self.is_temporary);
        for step in &self.steps {
            match step.current() {
                now if now == step.before_sha256 => is_partial = true,
                now if now == step.after_sha256 => made.push(step),
                _ => edited_since.push(step),
            }
        }
        if !is_partial {
            return remove(record).map(|()| false);
        }
        if !made.is_empty() {
            settings.policy.check_change("undoing it").map_err(|error| error.context(&cut_off))?;
            made.iter().try_for_each(|step| settings.roots.writable(&step.path).map(drop))?;
            self.restore(made.iter().copied()).map_err(|error| error.context(&cut_off))?;
            tracing::warn!("{cut_off}, and has been undone");
        }
        self.remove_staged_files();
        remove(record)?;
        let Some(first) = edited_since.first() else { return Ok(!made.is_empty()) };
        let (name, count) = (first.path.display(), edited_since.len());
        let message =
            format!("{cut_off}. It has been undone, except in {count} files that changed since, such as {name}");
        let old = first
            .backup
            .as_ref()
            .map_or("It did not exist before".into(), |old| format!("Its old text is in {}", old.display()));
        Err(Error::new(ErrorCode::OutcomeUnknown, message).hint(format!("{old}. Check it, then call again.")))
    }

    fn restore<'a>(&self, steps: impl Iterator<Item = &'a Step>) -> Result<()> {
        let failures: Vec<Error> = steps.filter_map(|step| step.restore().err()).collect();
        let Some(first) = failures.first() else { return Ok(()) };
        Err(Error::new(ErrorCode::OutcomeUnknown, format!("{} files could not be restored: {first}", failures.len()))
            .hint(format!("Correct that and call again. The old files are in {}.", files::BACKUP_FOLDER)))
    }

    fn remove_staged_files(&self) {
        let folders: std::collections::BTreeSet<_> =
            self.steps.iter().map(|step| paths::folder_of(&step.path)).collect();
        for path in folders.into_iter().flat_map(paths::entries) {
            if paths::file_name(&path).ends_with(files::STAGED_SUFFIX) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

impl Step {
    fn current(&self) -> Option<String> {
        files::read(&self.path, limits::MAX_BACKUP_BYTES).ok().map(|bytes| files::sha256_hex(&bytes))
    }

    fn restore(&self) -> Result<()> {
        match &self.backup {
            None => remove(&self.path),
            Some(backup) if self.path.exists() => {
                files::replace(&self.path, &files::read(backup, limits::MAX_BACKUP_BYTES)?)
            }
            Some(backup) => files::copy(backup, &self.path),
        }
    }
}

/// Removes a file if it is there.
pub fn remove(path: &Path) -> Result<()> {
    if path.is_file() { fs::remove_file(path).map_err(|cause| Error::io("remove", path, &cause)) } else { Ok(()) }
}
