//! PlatformIO, CMSIS-Toolbox and Zephyr's west, each of which sets up and drives a build of its own.

use super::{Action, Build, Verdict, existing_images};
use crate::project::read::cmake::was_made_elsewhere;
use crate::project::toolchain::{self, Tool};
use crate::project::{Configuration, paths};
use base::Result;

pub(super) fn platformio(build: &mut Build) -> Result<Verdict> {
    let run = build.program(toolchain::require(Tool::PlatformIo, build.settings)?);
    let run = run.args(["run", &format!("--environment={}", build.configuration.name)]);
    if build.action != Action::Build {
        let cleaned = build.step(run.clone().arg("--target=clean"))?;
        if cleaned.is_err() || build.action == Action::Clean {
            return Ok(cleaned);
        }
    }
    // With no target named, the `targets` of `platformio.ini` would run, and those often upload.
    find_image(build, run.arg("--target=buildprog"))
}

pub(super) fn csolution(build: &mut Build) -> Result<Verdict> {
    let cbuild = build.program(toolchain::require(Tool::Cbuild, build.settings)?).arg(&build.project.path);
    let cbuild = cbuild.arg(format!("--context={}", build.configuration.name));
    match build.action {
        Action::Clean => build.step(cbuild.arg("--clean")),
        Action::Rebuild => find_image(build, cbuild.arg("--rebuild")),
        Action::Build => find_image(build, cbuild),
    }
}

pub(super) fn west(build: &mut Build) -> Result<Verdict> {
    let Configuration { build_folder, build: board, .. } = build.configuration;
    let roots = &build.settings.roots;
    let folder = roots.writable(build_folder.as_deref().unwrap_or("build".as_ref()))?;
    let west =
        build.program(toolchain::require(Tool::West, build.settings)?).args(["build", "--build-dir"]).arg(&folder);
    if build.action == Action::Clean {
        return if folder.exists() { build.step(west.arg("--target=clean")) } else { Ok(Ok(())) };
    }
    let is_afresh = build.action == Action::Rebuild || was_made_elsewhere(&folder, roots);
    let pristine = if is_afresh { "--pristine=always" } else { "--pristine=auto" };
    let verdict = build.step(west.arg(pristine).args(board).arg(build.project.folder()))?;
    // Sysbuild gives each image a folder, and the application's has the name of its own.
    let in_sysbuild = folder.join(paths::file_name(build.project.folder())).join("zephyr").join("zephyr.elf");
    if folder.join("domains.yaml").exists() {
        build.images = vec![in_sysbuild];
    }
    Ok(verdict)
}

/// Builds. A script of the project's may give the image another name than the usual one.
fn find_image(build: &mut Build, program: base::process::Program) -> Result<Verdict> {
    let verdict = build.step(program)?;
    let found = existing_images(build.project, build.configuration, &build.settings.roots);
    if let Some(newest) = found.into_iter().max_by_key(|image| super::changed(image)) {
        build.images = vec![newest];
    }
    Ok(verdict)
}
