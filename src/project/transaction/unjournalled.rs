//! Regenerations that version 0.1.0 left half done. It kept no journal, only its previews, from which one is made.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Deserialize;

use super::{Journal, Step};
use crate::project::paths;
use base::{Error, Result, files};

/// The state folder with a folder for each previewed regeneration.
pub const PREVIEWS: &str = "regenerations";
/// A preview's record. Version 0.1.0 called it `plan.json`, and the new name shows that it has been looked at.
pub const PREVIEW_RECORD: &str = "preview.json";

#[derive(Deserialize)]
struct Preview {
    id: String,
    project: PathBuf,
    changes: Vec<Change>,
}

#[derive(Deserialize)]
struct Change {
    path: String,
    before_sha256: Option<String>,
    after_sha256: Option<String>,
}

pub(super) fn adopt() -> Result<()> {
    for folder in paths::entries(&files::state_folder(PREVIEWS)?) {
        let record = folder.join("plan.json");
        let Ok(bytes) = fs::read(&record) else { continue };
        if let Some(journal) = serde_json::from_slice(&bytes).ok().and_then(cut_off) {
            journal.save(&journal.record()?)?;
        }
        match fs::rename(&record, folder.join(PREVIEW_RECORD)) {
            Err(cause) if record.exists() => return Err(Error::io("rename", &record, &cause)),
            _ => {}
        }
    }
    Ok(())
}

/// Files were changed in order, so a cut leaves new ones and then old ones. The user may have made such a mix too, by
/// reverting files after a whole regeneration; but then those are younger than the last file that we wrote.
fn cut_off(Preview { id, project, changes }: Preview) -> Option<Journal> {
    let backups = project.join(files::BACKUP_FOLDER).join(format!("regeneration-{id}"));
    let step = |Change { path, before_sha256, after_sha256 }| Step {
        backup: before_sha256.as_ref().map(|_| backups.join(&path)),
        path: project.join(&path),
        before_sha256,
        after_sha256,
    };
    let steps: Vec<Step> = changes.into_iter().map(step).collect();
    let (made, pending) = steps.split_at(steps.iter().position(|step| step.current() != step.after_sha256)?);
    let cut = made.iter().filter_map(|step| last_change(&step.path)).max()? + Duration::from_secs(2);
    let is_cut = made.iter().flat_map(|step| &step.backup).all(|backup| backup.is_file())
        && pending.iter().all(|step| step.current() == step.before_sha256)
        && pending.iter().any(|step| last_change(&step.path).is_some_and(|time| time <= cut));
    is_cut.then(|| Journal { what: "a regeneration".into(), folder: project, steps, is_temporary: false })
}

/// Of the file, or else of the folder from which it is missing.
fn last_change(path: &Path) -> Option<SystemTime> {
    path.ancestors().find_map(|own| own.metadata().ok())?.modified().ok()
}
