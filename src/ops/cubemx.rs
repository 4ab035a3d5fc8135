//! Reading and changing `.ioc` files, and generating projects from them.

use std::path::{Path, PathBuf};

use crate::cubemx::apply::{self, Approval};
use crate::cubemx::plan::{self, Plan};
use crate::cubemx::summary::{self, Summary};
use crate::cubemx::validate::{self, Validation};
use crate::cubemx::{Context, Diagnostic, IocFile, create, generate, regenerate};
use crate::settings::Settings;
use base::{Error, Job, Result};

/// The real path of `folder`, and the `.ioc` files in it.
pub fn list(folder: &Path, recursive: bool, settings: &Settings) -> Result<(PathBuf, Vec<PathBuf>)> {
    let folder = settings.roots.readable(folder)?;
    if !folder.is_dir() {
        return Err(Error::invalid_argument(format!("{} is not a folder", folder.display())));
    }
    let found = summary::list(&folder, recursive);
    Ok((folder, found))
}

pub fn inspect(path: &Path, settings: &Settings, job: &Job) -> Result<(Summary, Vec<Diagnostic>)> {
    let file = IocFile::open(path, &Context::new(settings, job)?)?;
    Ok((Summary::of(&file), file.diagnostics()))
}

pub fn plan(request: &plan::Request, settings: &Settings, job: &Job) -> Result<Plan> {
    let context = Context::new(settings, job)?;
    Plan::new(&IocFile::open(&request.path, &context)?, request, &context)
}

pub fn apply(request: &plan::Request, approval: &Approval, settings: &Settings, job: &Job) -> Result<apply::Applied> {
    apply::apply(request, approval, &Context::new(settings, job)?)
}

pub fn validate(path: &Path, settings: &Settings, job: &Job) -> Result<Validation> {
    let context = Context::new(settings, job)?;
    validate::validate(&IocFile::open(path, &context)?, &context)
}

pub fn create(request: &create::Request, settings: &Settings, job: &Job) -> Result<create::Created> {
    create::create(request, &Context::new(settings, job)?)
}

pub fn generate(request: &generate::Request, settings: &Settings, job: &Job) -> Result<generate::Generated> {
    generate::generate(request, &Context::new(settings, job)?)
}

pub fn preview_regeneration(
    request: &regenerate::Request,
    settings: &Settings,
    job: &Job,
) -> Result<regenerate::Preview> {
    regenerate::preview(request, &Context::new(settings, job)?)
}

pub fn apply_regeneration(
    project: &Path,
    plan_id: &str,
    settings: &Settings,
    job: &Job,
) -> Result<regenerate::Applied> {
    regenerate::apply(project, plan_id, &Context::new(settings, job)?)
}
