//! The test images that a project builds.

use std::path::Path;

use super::Framework;
use crate::firmware::image::Image;
use crate::ops::{firmware, project};
use crate::project::build::{self, Outcome, Request};
use crate::project::{Defaults, Kind, pair};
use crate::settings::Settings;
use base::{Error, Job, Result};

/// An image to test, with what its project says of the board.
#[derive(Clone)]
pub struct Subject {
    pub image: Image,
    pub defaults: Defaults,
}

/// Builds a project. It has no subjects if the build failed. Of several images, those without a framework are left out.
pub fn build(path: &Path, request: &Request, settings: &Settings, job: &Job) -> Result<(Outcome, Vec<Subject>)> {
    let roots = &settings.roots;
    let load = |file: &Path, defaults: &Defaults| -> Result<Subject> {
        let image = Image::load(&roots.readable(file)?, None)?.with_files(&defaults.built_extra_images(roots)?)?;
        Ok(Subject { image, defaults: defaults.clone() })
    };
    let steps = pair::images(project::open(path, settings, job)?, request.configuration.as_deref(), roots)?;
    let [(project, name)] = &steps[..] else {
        // The halves of a dual-core or TrustZone firmware are one subject.
        let built = firmware::build_as(path, request, None, settings, job)?;
        let subject = built.defaults.iter().filter_map(|it| Some(load(it.image.as_ref()?, it)));
        return Ok((built.outcome, subject.collect::<Result<_>>()?));
    };
    let mut request = Request { configuration: Some(name.clone()), ..request.clone() };
    request.cargo.builds_tests = project.kind == Kind::Cargo;
    let outcome = build::build(project, &request, None, settings, job)?;
    if outcome.failure.is_some() {
        return Ok((outcome, Vec::new()));
    }
    let defaults = project.defaults(Some(name), roots)?;
    let mut subjects = outcome.images.iter().map(|file| load(file, &defaults)).collect::<Result<Vec<_>>>()?;
    if subjects.len() > 1 && project.kind != Kind::Cargo {
        subjects.retain(|subject| subject.image.symbols().is_some_and(|program| Framework::of(program).is_some()));
    }
    if subjects.is_empty() {
        return Err(Error::invalid_argument(format!("{} builds no image with tests", roots.display(path)))
            .hint("Choose the configuration that builds them, or name their image."));
    }
    Ok((outcome, subjects))
}
