//! Previewed regenerations, kept in the state folder so that exactly what was reviewed can be applied.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{ChangeKind, FileChange};
use crate::cubemx::{Context, PLAN_ID_DIGITS, plan_id, some_of, tree};
use crate::limits;
use crate::project::paths;
use crate::project::transaction::{PREVIEW_RECORD, PREVIEWS};
use base::lock::Lock;
use base::{Error, ErrorCode, Result, files};

#[derive(Deserialize, Serialize)]
pub(super) struct StoredPlan {
    pub id: String,
    pub project: PathBuf,
    pub source_manifest_sha256: String,
    pub planned_manifest_sha256: String,
    pub changes: Vec<FileChange>,
    pub lost_user_code: Vec<String>,
}

impl StoredPlan {
    pub fn new(ioc: &Path, source: String, planned: String) -> Self {
        #[derive(Serialize)]
        struct Identity<'a> {
            ioc: &'a Path,
            planned: &'a str,
            project: &'a Path,
            source: &'a str,
        }
        let project = paths::folder_of(ioc);
        Self {
            id: plan_id(&Identity { ioc, planned: &planned, project, source: &source }),
            project: project.into(),
            source_manifest_sha256: source,
            planned_manifest_sha256: planned,
            changes: Vec::new(),
            lost_user_code: Vec::new(),
        }
    }

    pub fn load(id: &str) -> Result<Self> {
        let is_id = id.len() == PLAN_ID_DIGITS && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        let record = all_plans()?.join(id.to_ascii_lowercase()).join(PREVIEW_RECORD);
        let bytes = is_id.then(|| fs::read(record).ok()).flatten();
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).ok_or_else(|| {
            Error::invalid_argument(format!("there is no previewed regeneration `{id}`"))
                .hint("Only recent ones are kept. Preview the regeneration again.")
        })
    }

    /// Where the added and modified files are kept.
    pub fn new_files(&self) -> Result<PathBuf> {
        Ok(all_plans()?.join(&self.id).join("files"))
    }

    /// Keeps the plan with the new files from `regenerated`. Gives the path of the whole diff.
    pub fn save(&self, regenerated: &Path, context: &Context) -> Result<PathBuf> {
        let _turn = Lock::for_edits(context.job)?;
        let plans = all_plans()?;
        let folder = plans.join(&self.id);
        files::create_private_folder(&folder)?;
        let written = self.changes.iter().filter(|file| file.change != ChangeKind::Deleted);
        tree::copy(written.map(|file| file.path.as_str()), regenerated, &self.new_files()?, context)?;
        let describe = |file: &FileChange| {
            format!("{:?}: {}\n{}", file.change, file.path, file.unified_diff.as_deref().unwrap_or_default())
        };
        let diff_path = folder.join("changes.diff");
        files::write_atomically(&diff_path, self.changes.iter().map(describe).collect::<String>().as_bytes())?;
        let record = serde_json::to_vec(self).map_err(|cause| Error::new(ErrorCode::IoError, cause.to_string()))?;
        files::write_atomically(&folder.join(PREVIEW_RECORD), &record)?;

        let mut others = paths::entries(&plans);
        others.retain(|other| *other != folder);
        others.sort_by_cached_key(|other| std::cmp::Reverse(other.metadata().and_then(|own| own.modified()).ok()));
        for old in others.iter().skip(limits::KEPT_REGENERATIONS - 1) {
            let _ = fs::remove_dir_all(old);
        }
        Ok(diff_path)
    }

    pub fn check_user_code(&self) -> Result<()> {
        if self.lost_user_code.is_empty() {
            return Ok(());
        }
        let message = format!("regenerating would lose USER CODE {}", some_of(&self.lost_user_code));
        Err(Error::new(ErrorCode::PlanRefused, message)
            .hint("Move that code elsewhere, check that ProjectManager.KeepUserCode is true, and preview again."))
    }
}

fn all_plans() -> Result<PathBuf> {
    files::state_folder(PREVIEWS)
}
