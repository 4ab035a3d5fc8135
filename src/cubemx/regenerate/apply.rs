//! Makes the changes of a previewed regeneration, all or none.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::store::StoredPlan;
use super::{ChangeKind, FileChange};
use crate::cubemx::Context;
use crate::cubemx::tree::Manifest;
use crate::project::transaction::{self, Journal, Step, Transaction};
use base::lock::Lock;
use base::{Error, ErrorCode, Job, Result, files};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Applied {
    pub plan_id: String,
    pub project_path: PathBuf,
    pub changed: bool,
    /// With ST's libraries last.
    pub changed_files: Vec<String>,
    pub change_count: usize,
    /// A folder with the files that were modified or deleted, each with `.bak` after its name.
    pub backup_path: Option<PathBuf>,
    pub applied_manifest_sha256: String,
}

pub fn apply(project_directory: &Path, plan_id: &str, context: &Context) -> Result<Applied> {
    context.settings.policy.check_change("regenerating a project")?;
    let roots = &context.settings.roots;
    let folder = roots.writable(project_directory)?;
    transaction::recover(&folder, context.settings, context.job)?;
    let plan = StoredPlan::load(plan_id.trim())?;
    let project = &roots.writable(&plan.project)?;
    if !project.starts_with(&folder) {
        return Err(Error::invalid_argument(format!("that plan is for {}", project.display())));
    }
    let _turn = Lock::for_edits(context.job)?;
    if Manifest::of(project, context)?.sha256() != plan.source_manifest_sha256 {
        return Err(Error::new(ErrorCode::StaleHash, format!("{} has changed since the preview", project.display()))
            .hint("Preview the regeneration again."));
    }
    plan.check_user_code()?;

    let backups = project.join(files::BACKUP_FOLDER).join(format!("regeneration-{}", plan.id));
    let steps =
        plan.changes.iter().map(|file| back_up(file, project, &backups, context)).collect::<Result<Vec<_>>>()?;
    let has_backups = steps.iter().any(|step| step.backup.is_some());
    let new_files = plan.new_files()?;
    let change = |file: &FileChange| {
        let target = roots.writable(project.join(&file.path))?;
        match file.change {
            ChangeKind::Deleted => transaction::remove(&target),
            _ => files::replace(&target, &files::read(&new_files.join(&file.path), context.max_project_bytes)?),
        }
    };
    let journal = Journal { what: "a regeneration".into(), folder: project.clone(), steps, is_temporary: false };
    let transaction = Transaction::begin(journal, context.job)?;
    // Cancellation is ignored from here on, since stopping would leave the project half changed.
    let uncancelled = Context { job: &Job::default(), ..*context };
    match plan.changes.iter().try_for_each(change).and_then(|()| Manifest::of(project, &uncancelled)) {
        Ok(now) if now.sha256() == plan.planned_manifest_sha256 => transaction.commit()?,
        Ok(_) => {
            return Err(
                transaction.abandon(Error::new(ErrorCode::IoError, "the project did not read back as previewed"))
            );
        }
        Err(failure) => return Err(transaction.abandon(failure)),
    }
    Ok(Applied {
        project_path: project.clone(),
        changed: !plan.changes.is_empty(),
        changed_files: plan.changes.iter().map(|file| file.path.clone()).collect(),
        change_count: plan.changes.len(),
        backup_path: has_backups.then_some(backups),
        applied_manifest_sha256: plan.planned_manifest_sha256,
        plan_id: plan.id,
    })
}

/// `.bak` keeps the copy from a build that takes every `*.c` under the project.
fn back_up(file: &FileChange, project: &Path, backups: &Path, context: &Context) -> Result<Step> {
    context.job.check()?;
    let roots = &context.settings.roots;
    let (path, mut backup) = (roots.writable(project.join(&file.path))?, None);
    if file.change != ChangeKind::Added {
        files::check_replaceable(&path)?;
        files::backup_folder(project)?;
        // The original may lie in a folder that others cannot enter.
        files::create_private_folder(&roots.writable(backups)?)?;
        files::copy(&path, backup.insert(roots.writable(backups.join(format!("{}.bak", file.path)))?))?;
    }
    Ok(Step { path, before_sha256: file.before_sha256.clone(), after_sha256: file.after_sha256.clone(), backup })
}
