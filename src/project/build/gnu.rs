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
    let (project, configuration, roots) = (build.project, build.configuration, &build.settings.roots);
    if let Some(goal) = configuration.build.iter().find(|goal| goal.starts_with('-') || goal.contains('=')) {
        return Err(Error::invalid_argument(format!("make would not take `{goal}` for a target")));
    }
    if build.action == Action::Clean {
        return build.step(make.arg("clean"));
    }
    let look = || existing_images(project, configuration, roots).into_iter().map(|image| (changed(&image), image));
    let before: Vec<_> = look().collect();
    let make = make.arg(format!("-j{}", jobs())).args((build.action == Action::Rebuild).then_some("--always-make"));
    let is_default = configuration.name == DEFAULT_GOAL;
    let verdict = build.step(make.clone().args(configuration.build.iter().filter(|_| !is_default)))?;
    if verdict.is_err() || !is_default {
        return Ok(verdict);
    }
    let (old, new): (Vec<_>, Vec<_>) = look().partition(|image| before.contains(image));
    let [old, new] = [old, new].map(|images| images.into_iter().map(|(_, image)| image).collect::<Vec<_>>());
    // What the makefile seemed to say gives way to what it did.
    match &configuration.output {
        Some(expected) if new.contains(expected) => {}
        _ if !new.is_empty() => build.images = new,
        // The first target may be one such as `help`, which leaves an old image lying.
        Some(expected) if old.is_empty() || old.contains(expected) => {
            return build.step(make.args(&configuration.build));
        }
        _ => build.images = old,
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
