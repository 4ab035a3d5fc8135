//! CMake and Make.

use std::num::NonZero;

use super::{Action, Build, Verdict, changed, existing_images};
use crate::host::process::Program;
use crate::host::{Error, Result, files};
use crate::project::paths;
use crate::project::read::cmake::reply;
use crate::project::read::make::DEFAULT_GOAL;
use crate::project::toolchain::{self, Tool};

pub(super) fn cmake(build: &mut Build) -> Result<Verdict> {
    let (configuration, settings) = (build.configuration, build.settings);
    let cmake = build.program(toolchain::require(Tool::Cmake, settings)?);
    let stated = configuration.build_folder.as_deref().filter(|folder| !folder.to_string_lossy().contains('$'));
    let folder = settings.roots.writable(stated.ok_or_else(|| {
        Error::invalid_argument(format!(
            "the build folder of `{}` depends on a macro that is not known",
            configuration.name
        ))
        .hint("Give the preset a binaryDir without $env{} or vendor macros.")
    })?)?;
    let is_configured = folder.join("CMakeCache.txt").exists();
    let run = cmake.clone().args(&configuration.build);
    if build.action == Action::Clean {
        return if is_configured { build.step(run.args(["--target", "clean"])) } else { Ok(Ok(())) };
    }
    files::write_atomically(&settings.roots.writable(folder.join(reply::QUERY))?, b"")?;
    let mut configure = cmake.args(&configuration.configure);
    // The default generator on Windows is Visual Studio, which cannot build for a microcontroller. CMake heeds this
    // only in a new folder, and only if the preset names no generator.
    if toolchain::find(Tool::Ninja, settings).is_some() && std::env::var_os("CMAKE_GENERATOR").is_none() {
        configure = configure.env("CMAKE_GENERATOR", "Ninja");
    }
    if let failed @ Err(_) = build.step(configure)? {
        return Ok(failed);
    }
    let clean_first = (build.action == Action::Rebuild).then_some("--clean-first");
    let verdict = build.step(run.args(["--parallel", &jobs()]).args(clean_first))?;
    if let Some(targets) = reply::targets(&folder, configuration.build_type.as_deref(), &settings.roots) {
        let mut images = reply::images(&targets, &folder);
        build.has_no_image = images.is_empty();
        // Targets that are left out of `all` are listed too.
        if images.iter().any(|image| image.exists()) {
            images.retain(|image| image.exists());
        }
        let principal = images.iter().find(|image| paths::stem(image) == build.project.name).cloned();
        build.images = principal.map_or(images, |image| vec![image]);
    }
    Ok(verdict)
}

pub(super) fn make(build: &mut Build) -> Result<Verdict> {
    let make = make_program(build)?.arg("-f").arg(format!("./{}", paths::file_name(&build.project.path)));
    let goal = Some(&build.configuration.name).filter(|name| *name != DEFAULT_GOAL);
    if let Some(goal) = goal.filter(|goal| goal.starts_with('-') || goal.contains('=')) {
        return Err(Error::invalid_argument(format!("make would not take `{goal}` for a target")));
    }
    if build.action == Action::Clean {
        return build.step(make.arg("clean"));
    }
    let (project, configuration, roots) = (build.project, build.configuration, &build.settings.roots);
    let look = || existing_images(project, configuration, roots).into_iter().map(|image| (changed(&image), image));
    let before: Vec<_> = if build.images.is_empty() { look().collect() } else { Vec::new() };
    let always = (build.action == Action::Rebuild).then_some("--always-make");
    let verdict = build.step(make.arg(format!("-j{}", jobs())).args(always).args(goal))?;
    // What the makefile seemed to say gives way to what it did.
    if !build.images.iter().any(|image| image.exists()) {
        let (old, new): (Vec<_>, Vec<_>) = look().partition(|image| before.contains(image));
        let found = if new.is_empty() { old } else { new };
        if !found.is_empty() {
            build.images = found.into_iter().map(|(_, image)| image).collect();
        }
    }
    Ok(verdict)
}

/// Without the options and job server of a make that started us.
pub(super) fn make_program(build: &Build) -> Result<Program> {
    Ok(build.program(toolchain::require(Tool::Make, build.settings)?).env("MAKEFLAGS", ""))
}

pub(super) fn jobs() -> String {
    std::thread::available_parallelism().map_or(1, NonZero::get).to_string()
}
