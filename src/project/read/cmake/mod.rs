//! A CMake project: its presets, and its targets as CMake last reported them or, before that, as its scripts read.

mod presets;
pub mod reply;
mod script;

use std::path::{Path, PathBuf};

use super::{distinct, implied_device, read_flags, wildcard};
use crate::project::{Configuration, Kind, Project, paths};
use base::{Result, Roots};
use presets::Preset;
use script::Script;

pub(super) fn project(path: &Path, text: &str, roots: &Roots) -> Result<Project> {
    let folder = paths::folder_of(path);
    let mut presets = presets::read(folder, roots)?;
    if presets.is_empty() {
        let toolchain = implied_toolchain(folder, text, roots);
        presets = ["Debug", "Release"].map(|name| Preset::plain(name, folder, toolchain.clone())).into();
    }
    let mut project = Project::new(Kind::Cmake, path, paths::file_name(folder), Vec::new());
    let mut estimated = false;
    for preset in presets {
        let script = Script::run(folder, text, &preset, roots);
        project.name = script.project_name().unwrap_or(project.name);
        let mut configuration = script.configuration;
        let is_ours = !was_made_elsewhere(&preset.build_folder, roots);
        let reported =
            is_ours.then(|| reply::read(&preset.build_folder, preset.build_type.as_deref(), roots)).flatten();
        match reported.filter(|_| reply::is_newer_than(&preset.build_folder, &script.files)) {
            Some(model) => describe(&model, folder, &preset, &project.name, &mut configuration),
            None => estimated = true,
        }
        configuration.device = implied_device(folder, &configuration, roots);
        let Preset { name, build_folder, build_type, configure, build, targets, .. } = preset;
        let build_folder = Some(build_folder);
        let named = Configuration { name, build_folder, build_type, configure, build, targets, ..configuration };
        super::add(path, &mut project.configurations, named)?;
    }
    if estimated {
        project.notes.push("Until a configuration has been built, its lists are estimated from the scripts.".into());
    }
    Ok(project)
}

/// A value in the cache of `build_folder`.
pub fn cached(build_folder: &Path, name: &str, roots: &Roots) -> Option<String> {
    let text = paths::read_text(&build_folder.join("CMakeCache.txt"), roots).ok()?;
    text.lines().find_map(|line| super::non_empty(line.strip_prefix(name)?.strip_prefix(':')?.split_once('=')?.1))
}

/// Whether `build_folder` was configured in another place or on another machine, so that its paths are wrong here.
pub fn was_made_elsewhere(build_folder: &Path, roots: &Roots) -> bool {
    let real = |folder: &Path| paths::readable(folder, roots).ok();
    let origin = cached(build_folder, "CMAKE_CACHEFILE_DIR", roots);
    origin.is_some_and(|origin| real(origin.as_ref()) != real(build_folder))
}

/// Replaces the estimates with what CMake reported.
fn describe(model: &reply::Model, folder: &Path, preset: &Preset, name: &str, into: &mut Configuration) {
    let (targets, build_folder) = (&model.targets, &preset.build_folder);
    let groups = || targets.iter().flat_map(|target| &target.compile_groups);
    let sources = targets.iter().flat_map(|target| &target.sources).filter(|each| each.compile_group_index.is_some());
    into.sources = distinct(sources.map(|source| paths::join(folder, &source.path)));
    into.defines = groups().flat_map(|group| &group.defines).map(|each| each.define.clone()).collect();
    into.include_paths =
        groups().flat_map(|group| &group.includes).map(|each| paths::join(folder, &each.path)).collect();
    let fragments = targets.iter().flat_map(|target| &target.link).flat_map(|link| &link.command_fragments);
    let flags: Vec<String> = fragments.flat_map(|each| super::words(&each.fragment, &[])).collect();
    read_flags(flags.iter().map(|flag| flag.trim_matches('"')), build_folder, into);
    let executables = model.executables_for(&preset.targets, build_folder);
    into.output = principal(executables.into_iter().map(|executable| executable.path).collect(), name);
}

/// The only image, or the one named after the project.
fn principal(mut images: Vec<PathBuf>, project: &str) -> Option<PathBuf> {
    if images.len() > 1 {
        images.retain(|image| paths::stem(image) == project);
    }
    images.pop()
}

/// For a project with no presets: its only toolchain file, unless its script sets up the compiler itself.
fn implied_toolchain(folder: &Path, script: &str, roots: &Roots) -> Option<PathBuf> {
    let code = || script.lines().map(|line| line.split('#').next().unwrap_or(""));
    if code().any(|line| line.contains("CMAKE_TOOLCHAIN_FILE") || line.contains("CMAKE_SYSTEM_NAME")) {
        return None;
    }
    let mut found = [wildcard(folder, "*.cmake", roots), wildcard(folder, "cmake/*.cmake", roots)].concat();
    found.retain(|file| {
        paths::read_text(file, roots)
            .is_ok_and(|text| text.contains("CMAKE_SYSTEM_NAME") && text.contains("arm-none-eabi"))
    });
    if found.len() > 1 {
        found.retain(|file| paths::file_name(file).contains("gcc"));
    }
    found.pop().filter(|file| found.is_empty() && !code().any(|line| line.contains(&paths::file_name(file))))
}
