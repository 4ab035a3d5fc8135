//! Regenerates a copy of an existing project and shows what would change. [`apply`] makes those changes.

mod apply;
mod store;
mod user_code;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use apply::{Applied, apply};

use super::diagnostic::{errors_in, has_error};
use super::ioc::Document;
use super::program::{CubeMx, Run, Stage, as_java_reads, restore_preferences};
use super::tree::{self, Manifest};
use super::validate::{self, Validation};
use super::{Code, Context, Diagnostic, IocFile, Toolchain, artifacts, generate, some_of, summary, toolchain};
use crate::limits;
use crate::project::{paths, transaction};
use base::{Error, ErrorCode, Result, files, text};
use store::StoredPlan;

/// The copies are backdated by this much, so that the files that CubeMX writes can be recognised by their time.
const LONG_AGO: Duration = Duration::from_secs(1_000_000_000);

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Request {
    pub project_directory: PathBuf,
    /// If there are several
    pub ioc_path: Option<String>,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Preview {
    pub succeeded: bool,
    pub plan_id: Option<String>,
    pub project_path: PathBuf,
    pub ioc_path: PathBuf,
    pub source_manifest_sha256: String,
    pub planned_manifest_sha256: Option<String>,
    /// With ST's libraries last.
    pub changes: Vec<FileChange>,
    pub change_count: usize,
    /// A file with every change and diff, when they do not all fit here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full_diff_path: Option<PathBuf>,
    pub validation: Option<Validation>,
    pub cubemx: Option<Run>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct FileChange {
    pub path: String,
    pub change: ChangeKind,
    pub before_sha256: Option<String>,
    pub after_sha256: Option<String>,
    pub before_size: Option<usize>,
    pub after_size: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unified_diff: Option<String>,
}

pub fn preview(request: &Request, context: &Context) -> Result<Preview> {
    let ioc = find_ioc(request, context)?;
    // CubeMX generates beside the .ioc file.
    let project = paths::folder_of(&ioc.path);
    let ioc_name = paths::file_name(&ioc.path);
    let own_name = ioc.document.get(toolchain::PROJECT_NAME).filter(|name| !name.is_empty());
    let name = own_name.map_or_else(|| paths::stem(&ioc.path), Into::into);
    toolchain::check_project_name(&name)?;
    let cubemx = CubeMx::require(context.settings)?;
    let source = Manifest::of(project, context)?;
    let toolchain = toolchain_of(&ioc.document, &source)?;
    let mut staged = ioc.document.clone();
    let mut preview = Preview {
        project_path: project.into(),
        ioc_path: ioc.path.clone(),
        source_manifest_sha256: source.sha256(),
        diagnostics: Vec::from_iter(cubemx.prepare_to_generate(&mut staged)?),
        ..Preview::default()
    };
    let differs = |folder: &Path, code: Code| -> Result<Option<Diagnostic>> {
        let names = some_of(source.differences(&Manifest::of(folder, context)?));
        Ok((!names.is_empty()).then(|| code.saying(format!("these files changed meanwhile: {names}"))))
    };
    if source.0.get(&ioc_name).is_none_or(|file| file.sha256 != ioc.sha256) {
        return Ok(preview.failing(Code::ChangedBeforeCopy.saying(format!("{ioc_name} changed while it was read"))));
    }

    let stage = Stage::new()?;
    let copy = stage.folder().join(&name);
    let copied = tree::copy(source.names(), project, &copy, context);
    if let Some(changed) = differs(project, Code::ChangedDuringCopy)? {
        return Ok(preview.failing(changed));
    }
    if let Some(changed) = copied.and_then(|()| differs(&copy, Code::CopyMismatch))? {
        return Ok(preview.failing(changed));
    }
    let validation = preview.validation.insert(validate::round_trip(&ioc, &[], &cubemx, context)?);
    let invalid = (!validation.valid).then(|| Code::RegenerationIocInvalid.saying(errors_in(&validation.diagnostics)));
    if let Some(problem) = differs(project, Code::ChangedAfterValidation)?.or(invalid) {
        return Ok(preview.failing(problem));
    }

    source.names().try_for_each(|name| make_old(&copy.join(name)))?;
    let run = preview.cubemx.insert(generate::run(&staged, &ioc_name, &name, toolchain, &stage, &cubemx, context)?);
    preview.diagnostics.extend(run.diagnostics.iter().cloned());
    let failed = (!run.succeeded).then(|| Code::RegenerationFailed.saying("CubeMX could not regenerate the copy"));
    if let Some(problem) = differs(project, Code::ChangedDuringPreview)?.or(failed) {
        return Ok(preview.failing(problem));
    }
    preview.diagnostics.extend(settle_ioc(&copy.join(&ioc_name), &ioc, &staged, context)?);
    let planned = Manifest::of(&copy, context)?;
    preview.diagnostics.extend(missing_output(&copy, &source, &planned, toolchain));
    if has_error(&preview.diagnostics) {
        return Ok(preview);
    }

    let plan = compare(&ioc, &source, &copy, &planned, context)?;
    preview.show(&plan, plan.save(&copy, context)?);
    Ok(preview)
}

impl Preview {
    fn failing(mut self, why: Diagnostic) -> Self {
        self.diagnostics.push(why);
        self
    }

    fn show(&mut self, plan: &StoredPlan, full_diff_path: PathBuf) {
        self.changes.clone_from(&plan.changes);
        self.succeeded = true;
        self.plan_id = Some(plan.id.clone());
        self.planned_manifest_sha256 = Some(plan.planned_manifest_sha256.clone());
        self.change_count = plan.changes.len();
        self.full_diff_path = Some(full_diff_path);
        if let Err(refusal) = plan.check_user_code() {
            self.diagnostics.push(Code::UserCodeLost.saying(format!("{refusal}. {}", refusal.hint)));
        }
    }
}

fn find_ioc(request: &Request, context: &Context) -> Result<IocFile> {
    let folder = context.settings.roots.readable(&request.project_directory)?;
    if !folder.is_dir() {
        return Err(Error::invalid_argument(format!("{} is not a folder", folder.display())));
    }
    transaction::recover(&folder, context.settings, context.job)?;
    let found = match &request.ioc_path {
        Some(named) => vec![paths::join(&folder, named)],
        None => Some(summary::list(&folder, false))
            .filter(|top| !top.is_empty())
            .unwrap_or_else(|| summary::list(&folder, true)),
    };
    let [only] = found.as_slice() else {
        let names = some_of(found.iter().map(|path| paths::relative(&folder, path)));
        return Err(Error::invalid_argument(format!("{} holds {} .ioc files {names}", folder.display(), found.len()))
            .hint("Pass the project's folder, and ioc_path if it has several."));
    };
    let file = IocFile::open(only, context)?;
    if !file.path.starts_with(&folder) {
        return Err(Error::invalid_argument(format!("{} is not in {}", file.path.display(), folder.display())));
    }
    Ok(file)
}

/// The toolchain that the `.ioc` names, or else STM32CubeIDE if the project has a `.cproject`.
fn toolchain_of(document: &Document, source: &Manifest) -> Result<Toolchain> {
    let written = document.get(toolchain::key_in(document));
    let has_eclipse_project = written.is_none() && artifacts::nearest(source.names(), ".cproject").is_some();
    Toolchain::of(document).or(has_eclipse_project.then_some(Toolchain::CubeIde)).ok_or_else(|| {
        Error::new(ErrorCode::Unsupported, format!("the .ioc file's toolchain is {}", written.unwrap_or("not set")))
            .hint("Plan and apply a change of `toolchain` first.")
    })
}

fn make_old(path: &Path) -> Result<()> {
    let aged =
        File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH + LONG_AGO));
    aged.map_err(|cause| Error::io("write", path, &cause))
}

/// Checks the copy's `.ioc`, and takes our own changes out of it.
fn settle_ioc(path: &Path, original: &IocFile, staged: &Document, context: &Context) -> Result<Vec<Diagnostic>> {
    let Ok(saved) = IocFile::read(path, context) else {
        return Ok(vec![Code::RegeneratedArtifactsMissing.saying("CubeMX removed the .ioc file")]);
    };
    let mut found = validate::compare(&original.document, &saved.document, &[]);
    found.retain(Diagnostic::is_error);
    let mut settled = saved.document;
    restore_preferences(&original.document, &mut settled);
    let entries = |document: &Document| {
        document.entries().map(|(key, value)| format!("{key}={value}")).collect::<std::collections::BTreeSet<_>>()
    };
    let is_unchanged = saved.bytes == as_java_reads(staged) || entries(&settled) == entries(&original.document);
    files::write_atomically(path, &if is_unchanged { original.bytes.clone() } else { settled.to_bytes()? })?;
    Ok(found)
}

/// The copy was a whole project before CubeMX ran, so only the files' times show that CubeMX wrote any.
fn missing_output(copy: &Path, source: &Manifest, planned: &Manifest, toolchain: Toolchain) -> Option<Diagnostic> {
    let is_fresh = |name: &str| {
        let modified = copy.join(name).metadata().and_then(|metadata| metadata.modified());
        !name.ends_with(".ioc") && modified.is_ok_and(|time| time != SystemTime::UNIX_EPOCH + LONG_AGO)
    };
    let nested = format!("{}/", paths::file_name(copy));
    let has_nested =
        |manifest: &Manifest| manifest.names().any(|name| name.starts_with(&nested) && name.ends_with("/main.c"));
    let pattern = artifacts::main_file_pattern(toolchain);
    let why = if !planned.names().any(is_fresh) {
        "CubeMX wrote no file of the project".into()
    } else if has_nested(planned) && !has_nested(source) {
        format!("CubeMX made a second project in {nested} instead of updating this one")
    } else if artifacts::nearest(planned.names(), pattern).is_none() {
        format!("the regenerated project has no {pattern}")
    } else {
        return None;
    };
    Some(Code::RegeneratedArtifactsMissing.saying(why))
}

fn compare(ioc: &IocFile, source: &Manifest, copy: &Path, planned: &Manifest, context: &Context) -> Result<StoredPlan> {
    let mut plan = StoredPlan::new(&ioc.path, source.sha256(), planned.sha256());
    let mut names = source.differences(planned);
    names.sort_by_key(|name| tree::is_library(name));
    for name in names {
        context.job.check()?;
        let (before, after) = (source.0.get(name), planned.0.get(name));
        let text_in = |folder: &Path, file: Option<&tree::Fingerprint>| match file {
            Some(_) => files::read(&folder.join(name), context.max_project_bytes).map(|bytes| text::decode(&bytes).0),
            None => Ok(String::new()),
        };
        let (old, new) = (text_in(&plan.project, before)?, text_in(copy, after)?);
        plan.lost_user_code.extend(user_code::lost(&old, &new).into_iter().map(|tag| format!("`{tag}` in {name}")));
        let is_small_text =
            [&old, &new].iter().all(|text| text.len() <= limits::MAX_DIFFED_BYTES && !text.contains('\0'));
        plan.changes.push(FileChange {
            path: name.into(),
            change: match (before, after) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            },
            before_sha256: before.map(|file| file.sha256.clone()),
            after_sha256: after.map(|file| file.sha256.clone()),
            before_size: before.map(|file| file.size),
            after_size: after.map(|file| file.size),
            unified_diff: is_small_text.then(|| super::unified_diff(&old, &new, name)),
        });
    }
    Ok(plan)
}
