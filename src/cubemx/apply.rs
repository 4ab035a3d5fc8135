//! Applies a plan as one transaction: the file is afterwards the old one or the planned one.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::diagnostic::errors_in;
use super::plan::{Plan, Request};
use super::program::CubeMx;
use super::{Context, Diagnostic, IocFile, validate};
use crate::project::paths;
use crate::settings::Right;
use base::lock::Lock;
use base::{Error, ErrorCode, Result, files};

const BACKUP_HASH_DIGITS: usize = 12;

/// What the caller saw and agreed to.
pub struct Approval<'a> {
    pub source_sha256: &'a str,
    pub plan_id: Option<&'a str>,
    pub skip_validation: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Applied {
    pub plan_id: String,
    pub path: PathBuf,
    pub backup_path: Option<PathBuf>,
    pub source_sha256: String,
    pub applied_sha256: String,
    pub changed: bool,
    pub cubemx_validated: bool,
    pub changed_keys: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic>,
}

pub fn apply(request: &Request, approval: &Approval, context: &Context) -> Result<Applied> {
    let policy = &context.settings.policy;
    policy.check_change("changing an .ioc file")?;
    if approval.skip_validation {
        policy.check_right(Right::UnvalidatedApply, "skipping CubeMX's validation")?;
    }
    let approved = approval.source_sha256.trim();
    if approved.len() != 64 || !approved.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(Error::invalid_argument("expected_source_sha256 is not 64 hex digits")
            .hint("Pass the plan's source_sha256."));
    }
    let source = IocFile::open(context.settings.roots.writable(&request.path)?, context)?;
    check_hash(&source, approved)?;
    let plan = Plan::new(&source, request, context)?;
    if approval.plan_id.is_some_and(|id| !id.eq_ignore_ascii_case(&plan.plan_id)) {
        return Err(Error::new(ErrorCode::StaleHash, format!("this request gives another plan, {}", plan.plan_id))
            .hint("Pass the request that was planned, or review this one first."));
    }
    let mut applied = Applied {
        plan_id: plan.plan_id.clone(),
        path: source.path.clone(),
        backup_path: None,
        source_sha256: source.sha256.clone(),
        applied_sha256: plan.planned_sha256.clone(),
        changed: !plan.changes.is_empty(),
        cubemx_validated: false,
        changed_keys: plan.changes.iter().map(|change| change.key.clone()).collect(),
        diagnostics: Vec::new(),
    };
    if !applied.changed {
        return Ok(applied);
    }
    files::check_replaceable(&source.path)?;
    let planned = IocFile::from_bytes(&source.path, plan.bytes.clone());
    if planned.bytes.len() > context.max_ioc_bytes {
        return Err(Error::new(ErrorCode::LimitExceeded, "the planned file would be over the size limit"));
    }
    if !approval.skip_validation {
        let cubemx = CubeMx::require(context.settings).map_err(|error| {
            let hint = format!("{} Without it: skip_cubemx_validation and --allow unvalidated-apply.", error.hint);
            error.hint(hint)
        })?;
        let validation = validate::round_trip(&planned, &plan.requested_keys(), &cubemx, context)?;
        if !validation.valid {
            let message = format!("CubeMX did not accept the plan: {}", errors_in(&validation.diagnostics));
            return Err(Error::new(ErrorCode::PlanRefused, message).hint("Nothing was written. Correct the request."));
        }
        applied.cubemx_validated = true;
        applied.diagnostics = validation.diagnostics;
    }

    let _turn = Lock::for_edits(context.job)?;
    // Check the file again: someone may have saved it while CubeMX ran.
    check_hash(&IocFile::read(&source.path, context)?, approved)?;
    let backup = back_up(&source, context)?;
    files::replace(&source.path, &planned.bytes)?;
    if !holds(&source.path, &planned.bytes) {
        files::replace(&source.path, &source.bytes)
            .map_err(|error| error.context(format!("the old file is at {}", backup.display())))?;
        let message = format!("{} did not read back as planned, so it was restored", source.path.display());
        return Err(Error::new(ErrorCode::IoError, message));
    }
    Ok(Applied { backup_path: Some(backup), ..applied })
}

fn check_hash(file: &IocFile, approved: &str) -> Result<()> {
    if file.sha256.eq_ignore_ascii_case(approved) {
        return Ok(());
    }
    let message = format!("{} has changed since it was planned: its hash is not the expected one", file.path.display());
    Err(Error::new(ErrorCode::StaleHash, message))
}

fn back_up(source: &IocFile, context: &Context) -> Result<PathBuf> {
    let name = format!("{}.bak.{}", paths::file_name(&source.path), &source.sha256[..BACKUP_HASH_DIGITS]);
    let backup = context.settings.roots.writable(files::backup_folder(paths::folder_of(&source.path))?.join(name))?;
    if !backup.exists() {
        files::copy(&source.path, &backup)?;
    }
    if backup == source.path || !holds(&backup, &source.bytes) {
        return Err(Error::new(ErrorCode::FileExists, format!("the backup {} holds something else", backup.display()))
            .hint("Move it away, and apply again."));
    }
    Ok(backup)
}

fn holds(path: &Path, bytes: &[u8]) -> bool {
    files::read(path, bytes.len()).is_ok_and(|own| own == bytes)
}
