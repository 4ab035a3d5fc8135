//! CMake and Make.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use super::{Action, Build, Verdict, changed, existing_images, expect_success};
use crate::project::log::Log;
use crate::project::paths;
use crate::project::read::cmake::reply;
use crate::project::read::make::DEFAULT_GOAL;
use crate::project::toolchain::{self, Tool};
use base::process::{Ending, Program};
use base::{Error, Result, files};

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
    // CMake refuses the cache of a project that has been copied or moved.
    let cache = folder.join("CMakeCache.txt");
    if build.action == Action::Rebuild && was_made_elsewhere(&cache) {
        std::fs::remove_file(&cache).map_err(|cause| Error::io("remove", &cache, &cause))?;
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

fn was_made_elsewhere(cache: &Path) -> bool {
    let text = files::read_text(cache).unwrap_or_default();
    let origin = text.lines().find_map(|line| line.strip_prefix("CMAKE_CACHEFILE_DIR:INTERNAL="));
    origin.is_some_and(|origin| dunce::canonicalize(origin).ok().as_deref() != cache.parent())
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
    let look = || {
        let named = project.configurations.iter().filter_map(|each| paths::readable(each.output.as_ref()?, roots).ok());
        let all: BTreeSet<PathBuf> = named.chain(existing_images(project, configuration, roots)).collect();
        all.into_iter().map(|image| (changed(&image), image))
    };
    let before: Vec<_> = look().collect();
    let make = make.args((build.action == Action::Rebuild).then_some("--always-make"));
    let is_default = configuration.name == DEFAULT_GOAL;
    let verdict = make_goal(build, make.clone().args(configuration.build.iter().filter(|_| !is_default)))?;
    if verdict.is_err() || !is_default {
        return Ok(verdict);
    }
    let (old, new): (Vec<_>, Vec<_>) = look().partition(|image| before.contains(image));
    let [old, new] = [old, new].map(|images| images.into_iter().map(|(_, image)| image).collect::<Vec<_>>());
    let is_among = |images: &[PathBuf], expected| paths::readable(expected, roots).is_ok_and(|it| images.contains(&it));
    // Which of several images is the firmware must never depend on which happened to change.
    match &configuration.output {
        Some(expected) if is_among(&new, expected) => {}
        // The first target may be one such as `help`, which leaves an old image lying.
        Some(_) if new.is_empty() => return make_goal(build, make.args(&configuration.build)),
        Some(expected) => {
            build.images = new.into_iter().chain(is_among(&old, expected).then(|| expected.clone())).collect()
        }
        None if new.is_empty() && old.len() == 1 => {
            let newer = configuration.sources.iter().find(|source| changed(source) > changed(&old[0]));
            if newer.is_some() || build.action == Action::Rebuild {
                let image = roots.display(&old[0]);
                return Ok(Err(format!("make's first target did not update {image}; have that target build it")));
            }
            build.images = old;
        }
        None => build.images = [new, old].concat(),
    }
    Ok(verdict)
}

/// In parallel, and if that fails with no error in a source, again in order: `all: clean app.elf` works only so.
fn make_goal(build: &mut Build, make: Program) -> Result<Verdict> {
    let ending = build.recorder.run(&make.clone().arg(format!("-j{}", jobs())), |_| true)?;
    let blames_a_line = build.recorder.log.errors.kept.iter().any(|error| error.line.is_some());
    if matches!(ending, Ending::Exited(code) if code != 0) && !blames_a_line {
        build.recorder.log = Log::default();
        return build.step(make);
    }
    Ok(expect_success(&make, ending))
}

/// Without the options and job server of a make that started us.
pub(super) fn make_program(build: &Build) -> Result<Program> {
    Ok(build.program(toolchain::require(Tool::Make, build.settings)?).env("MAKEFLAGS", ""))
}

pub(super) fn jobs() -> String {
    std::thread::available_parallelism().map_or(1, NonZero::get).to_string()
}
