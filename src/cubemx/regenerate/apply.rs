//! Makes the changes of a previewed regeneration, all or none.

use std::fs;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::store::StoredPlan;
use super::{ChangeKind, FileChange};
use crate::cubemx::Context;
use crate::cubemx::tree::Manifest;
use crate::limits;
use base::lock::Lock;
use base::{Error, ErrorCode, Job, Result, files};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Applied {
    pub plan_id: String,
    pub project_path: PathBuf,
    pub changed: bool,
    /// The first of them, with ST's libraries last.
    pub changed_files: Vec<String>,
    pub change_count: usize,
    /// A folder with the files that were modified or deleted.
    pub backup_path: Option<PathBuf>,
    pub applied_manifest_sha256: String,
}

pub fn apply(project_directory: &Path, plan_id: &str, context: &Context) -> Result<Applied> {
    context.settings.policy.check_change("regenerating a project")?;
    let roots = &context.settings.roots;
    let folder = roots.writable(project_directory)?;
    let plan = StoredPlan::load(plan_id.trim())?;
    let project = &roots.writable(&plan.project)?;
    if !project.starts_with(&folder) {
        return Err(Error::invalid_argument(format!("that plan is for {}", project.display())));
    }
    let _turn = Lock::for_edits(context.job)?;
    if Manifest::of(project, context)?.sha256() != plan.source_manifest_sha256 {
        return Err(Error::new(ErrorCode::StaleHash, format!("{} has changed since the preview", project.display()))
            .hint("Call cubemx_plan_regeneration again."));
    }
    plan.check_user_code()?;

    let backup = roots.writable(project.join(files::BACKUP_FOLDER).join(format!("regeneration-{}", plan.id)))?;
    let replaced: Vec<_> = plan.changes.iter().filter(|file| file.change != ChangeKind::Added).collect();
    for file in &replaced {
        context.job.check()?;
        files::check_replaceable(&project.join(&file.path))?;
        put(&file.path, project, &backup, context)?;
    }
    let new_files = plan.new_files()?;
    let change = |file: &FileChange| match file.change {
        ChangeKind::Deleted => remove(&project.join(&file.path)),
        _ => put(&file.path, &new_files, project, context),
    };
    // From here on it is safer to finish than to heed a cancellation.
    let uncancelled = Context { job: &Job::default(), ..*context };
    let outcome = plan.changes.iter().try_for_each(change).and_then(|()| Manifest::of(project, &uncancelled));
    let failure = match outcome {
        Ok(now) if now.sha256() == plan.planned_manifest_sha256 => None,
        Ok(_) => Some(Error::new(ErrorCode::IoError, "the project did not read back as previewed")),
        Err(error) => Some(error),
    };
    if let Some(failure) = failure {
        return Err(roll_back(&plan.changes, project, &backup, failure, context));
    }
    Ok(Applied {
        project_path: project.clone(),
        changed: !plan.changes.is_empty(),
        changed_files: plan.changes.iter().take(limits::LISTED_GENERATED_FILES).map(|file| file.path.clone()).collect(),
        change_count: plan.changes.len(),
        backup_path: (!replaced.is_empty()).then_some(backup),
        applied_manifest_sha256: plan.planned_manifest_sha256,
        plan_id: plan.id,
    })
}

fn roll_back(changes: &[FileChange], project: &Path, backup: &Path, failure: Error, context: &Context) -> Error {
    let undo = |file: &FileChange| match file.change {
        ChangeKind::Added => remove(&project.join(&file.path)),
        _ => put(&file.path, backup, project, context),
    };
    match changes.iter().map(undo).filter(Result::is_err).count() {
        0 => failure.context("regeneration failed and was undone"),
        stuck => Error::new(ErrorCode::OutcomeUnknown, format!("{failure}, and {stuck} files could not be restored"))
            .hint(format!("The old files are in {}.", backup.display())),
    }
}

fn put(name: &str, from: &Path, to: &Path, context: &Context) -> Result<()> {
    let target = context.settings.roots.writable(to.join(name))?;
    files::write_atomically(&target, &files::read(&from.join(name), context.max_project_bytes)?)
}

fn remove(path: &Path) -> Result<()> {
    if path.is_file() { fs::remove_file(path).map_err(|cause| Error::io("remove", path, &cause)) } else { Ok(()) }
}
