//! CMake and Make.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use super::unwatched::Redo;
use super::{Action, Build, Verdict, changed, existing_images, expect_success};
use crate::project::log::Log;
use crate::project::read::cmake::reply::{self, Executable, Model};
use crate::project::read::cmake::was_made_elsewhere;
use crate::project::read::make::DEFAULT_GOAL;
use crate::project::toolchain::{self, Tool};
use crate::project::{Configuration, paths};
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
    let was_moved = was_made_elsewhere(&folder, &settings.roots);
    let is_configured = folder.join("CMakeCache.txt").exists() && !was_moved;
    let run = cmake.clone().args(&configuration.build);
    if build.action == Action::Clean {
        return if is_configured { build.step(run.args(["--target", "clean"])) } else { Ok(Ok(())) };
    }
    // CMake refuses such a cache, and `CMakeFiles` holds the paths of the other machine's compilers.
    if was_moved {
        let (cache, found) = (folder.join("CMakeCache.txt"), folder.join("CMakeFiles"));
        let backup = settings.roots.display(&files::back_up(&cache)?);
        build.recorder.record(&format!("warning: the cache was made in another folder; it is now {backup}"));
        if found.is_dir() {
            std::fs::remove_dir_all(&found).map_err(|cause| Error::io("remove", &found, &cause))?;
        }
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
    let run = run.args(["--parallel", &build.jobs.to_string()]);
    let mut cleans = build.action == Action::Rebuild;
    let Some(model) = reply::read(&folder, configuration.build_type.as_deref(), &settings.roots) else {
        return build.step(run.args(cleans.then_some("--clean-first")));
    };
    // With several configurations, the one that CMake builds by default need not be the one whose paths we have.
    let only = |program: Program, executables: &[Executable]| {
        let has_config = model.configuration.is_empty() || configuration.build.contains(&"--config".into());
        let config = ["--config", &model.configuration].into_iter().filter(|_| !has_config);
        program.args(config).arg("--target").args(executables.iter().map(|executable| executable.target))
    };
    let mut chosen = choose_executables(build, &model, &folder);
    build.has_no_image = chosen.is_empty();
    for Executable { path, .. } in &chosen {
        let Some(redo) = build.redo(path) else { continue };
        cleans |= redo == Redo::Everything;
        std::fs::remove_file(settings.roots.writable(path)?).map_err(|cause| Error::io("remove", path, &cause))?;
    }
    let first = run.clone().args(cleans.then_some("--clean-first"));
    let is_executable = |name: &String| model.executables(&folder).iter().any(|each| each.target == name);
    let is_all_that_is_asked = !configuration.targets.is_empty()
        && configuration.targets.iter().all(is_executable)
        && build.wanted.is_none_or(|wanted| chosen.iter().any(|each| each.path == wanted));
    let mut verdict = build.step(if is_all_that_is_asked { only(first, &chosen) } else { first })?;
    if chosen.iter().any(|executable| executable.path.exists()) {
        chosen.retain(|executable| executable.path.exists());
    }
    // It may be left out of `all`, and lie there from an earlier build.
    if verdict.is_ok() && !is_all_that_is_asked && chosen.len() == 1 {
        verdict = build.step(only(run, &chosen))?;
    }
    build.images = chosen.into_iter().map(|executable| executable.path).collect();
    Ok(verdict)
}

/// The executable behind the wanted image; or else those of the preset's targets, and of several the project's namesake.
fn choose_executables<'m>(build: &Build, model: &'m Model, folder: &Path) -> Vec<Executable<'m>> {
    let mut wanted = model.executables(folder);
    wanted.retain(|executable| Some(executable.path.file_stem()) == build.wanted.map(Path::file_stem));
    let mut chosen =
        if wanted.is_empty() { model.executables_for(&build.configuration.targets, folder) } else { wanted };
    let is_namesake = |executable: &Executable| paths::stem(&executable.path) == build.project.name;
    if chosen.iter().any(is_namesake) {
        chosen.retain(is_namesake);
    }
    chosen
}

pub(super) fn make(build: &mut Build) -> Result<Verdict> {
    let make = make_program(build)?.arg("-f").arg(format!("./{}", paths::file_name(&build.project.path)));
    let (project, configuration, roots) = (build.project, build.configuration, &build.settings.roots);
    let mut goals = project.configurations.iter().flat_map(|each| &each.build);
    if let Some(goal) = goals.find(|goal| goal.starts_with('-') || goal.contains('=')) {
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
    let make =
        make.args((build.action == Action::Rebuild || build.is_last_image_outdated()).then_some("--always-make"));
    let is_default = configuration.name == DEFAULT_GOAL;
    let verdict = make_goal(build, make.clone().args(configuration.build.iter().filter(|_| !is_default)))?;
    if verdict.is_err() || !is_default {
        return Ok(verdict);
    }
    let makes_wanted = |other: &&Configuration| {
        other.name != DEFAULT_GOAL && other.output.as_deref().map(Path::file_stem) == build.wanted.map(Path::file_stem)
    };
    if let Some(other) = project.configurations.iter().find(makes_wanted) {
        build.images = other.output.iter().cloned().collect();
        return make_goal(build, make.args(&other.build));
    }
    let (old, new): (Vec<_>, Vec<_>) = look().partition(|image| before.contains(image));
    let [old, new] = [old, new].map(|images| images.into_iter().map(|(_, image)| image).collect::<Vec<_>>());
    let is_among = |images: &[PathBuf], expected| paths::readable(expected, roots).is_ok_and(|it| images.contains(&it));
    // The choice among several images must not depend on which of them this build happened to relink.
    match &configuration.output {
        Some(expected) if is_among(&new, expected) => {}
        // The first target may be one such as `help`, which builds nothing.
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

/// Runs make in parallel, and again serially if that fails with no error in a source. A rule such as
/// `all: clean app.elf` works only serially.
fn make_goal(build: &mut Build, make: Program) -> Result<Verdict> {
    let ending = build.recorder.run(&make.clone().arg(format!("-j{}", build.jobs)), |_| true)?;
    let blames_a_line = build.recorder.log.errors.kept.iter().any(|error| error.line.is_some());
    if matches!(ending, Ending::Exited(code) if code != 0) && !blames_a_line {
        build.recorder.log = Log::default();
        return build.step(make);
    }
    Ok(expect_success(&make, ending))
}

/// Make, without the options and job server of any make that started us.
pub(super) fn make_program(build: &Build) -> Result<Program> {
    Ok(build.program(toolchain::require(Tool::Make, build.settings)?).env("MAKEFLAGS", ""))
}

pub(super) fn job_count() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}
