//! Finds the projects in a folder.

use std::path::{Path, PathBuf};

use super::manifest::{self, Manifest};
use super::read::zephyr;
use super::{Kind, paths};
use base::{Error, ErrorCode, Job, Result, Roots, files};

/// Build output, and libraries that bring project files of their own.
const FOREIGN_FOLDERS: &[&str] = &["target", "node_modules", "Drivers", "Middlewares", "stm32cubemx", "CMakeFiles"];
pub(super) const KINDS: &str = "Pass a CMakeLists.txt, Makefile, Cargo.toml, .cproject, .uvprojx, .uvproj, .uvmpw, .ewp, \
                                .eww, platformio.ini or .csolution.yml, or its folder.";
const GENERATE_FIRST: &str = "An .ioc file alone cannot be built. Have CubeMX generate its code first.";
const MAKEFILES: &[&str] = &["gnumakefile", "makefile"];

/// The kind of project that a file of this name is.
pub fn kind_of(path: &Path) -> Option<Kind> {
    match (paths::file_name(path).to_ascii_lowercase().as_str(), paths::extension(path).as_str()) {
        ("cmakelists.txt", _) if zephyr::is_application(path) => Some(Kind::West),
        ("cmakelists.txt", _) => Some(Kind::Cmake),
        ("platformio.ini", _) => Some(Kind::PlatformIo),
        (name, "yml" | "yaml") if name.contains(".csolution.") => Some(Kind::Csolution),
        ("cargo.toml", _) => Some(Kind::Cargo),
        (".cproject", _) => Some(Kind::CubeIde),
        (name, extension) if MAKEFILES.contains(&name) || extension == "mk" => Some(Kind::Make),
        (_, "uvprojx" | "uvproj" | "uvmpw") => Some(Kind::Keil),
        (_, "ewp" | "eww") => Some(Kind::Iar),
        _ => None,
    }
}

pub fn is_workspace(path: &Path) -> bool {
    matches!(paths::extension(path).as_str(), "uvmpw" | "eww")
}

/// The projects and workspaces in `folder` and, if `recursive`, under it, nearest first. Links are not followed.
pub fn list(folder: &Path, recursive: bool, job: &Job) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut pending = std::collections::VecDeque::from([folder.to_owned()]);
    let mut budget = crate::limits::MAX_WALKED_FILES;
    while let Some(next) = pending.pop_front() {
        job.check()?;
        let entries = paths::entries(&next);
        budget = budget.checked_sub(entries.len()).ok_or_else(|| too_many_files(folder))?;
        if next != folder && is_build_folder(&next) {
            continue;
        }
        for entry in entries {
            let Ok(metadata) = entry.symlink_metadata() else { continue };
            let name = paths::file_name(&entry);
            if metadata.is_file() && stands_alone(&entry) {
                found.push(entry);
            } else if metadata.is_dir() && recursive && !name.starts_with('.') && !FOREIGN_FOLDERS.contains(&&*name) {
                pending.push_back(entry);
            }
        }
    }
    Ok(found)
}

/// The files under `folder`, less hidden ones and those in build folders.
pub(super) fn own_files(folder: &Path) -> Vec<PathBuf> {
    paths::walk(folder, |inner| !is_build_folder(inner)).collect()
}

/// The same as Eclipse sees them, through links too.
pub(super) fn own_and_linked_files(folder: &Path, roots: &Roots) -> impl Iterator<Item = PathBuf> + use<> {
    let roots = roots.clone();
    paths::walk_links(folder, true, move |inner| {
        (!inner.is_symlink() || roots.readable(inner).is_ok()) && !is_build_folder(inner)
    })
}

pub(super) fn too_many_files(folder: &Path) -> Error {
    Error::new(ErrorCode::LimitExceeded, format!("{} holds too many files to search", folder.display()))
        .hint("Name a folder further down.")
}

/// Whether CMake, STM32CubeIDE or Cargo made this folder.
fn is_build_folder(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).exists();
    (has("CMakeCache.txt") && !has("CMakeLists.txt")) || has("CACHEDIR.TAG") || (has("sources.mk") && has("objects.mk"))
}

/// Whether the file is a project by itself, not an include, a backup or a generated file.
fn stands_alone(path: &Path) -> bool {
    let name = paths::file_name(path);
    match kind_of(path) {
        Some(Kind::Cmake) => files::read_text(path).is_ok_and(|text| {
            let after_word =
                |line: &str| Some(line.trim_start().to_ascii_lowercase().strip_prefix("project")?.to_owned());
            text.lines().filter_map(after_word).any(|rest| rest.trim_start().starts_with('('))
        }),
        Some(Kind::Make) => paths::extension(path) != "mk" && !path.with_file_name("cmake_install.cmake").exists(),
        Some(Kind::Iar) => !name.starts_with("Backup ") && !name.contains("バックアップ"),
        // µVision 5 leaves the version 4 file behind when it converts one.
        Some(Kind::Keil) => paths::extension(path) != "uvproj" || !path.with_extension("uvprojx").exists(),
        kind => kind.is_some(),
    }
}

/// Where the search for what `path` stands for ended, and the main files that were found there. There is at least one.
pub(super) fn locate(path: &Path, roots: &Roots) -> Result<(PathBuf, Vec<PathBuf>)> {
    let alone = |file: PathBuf| (file.clone(), vec![file]);
    let path = roots.readable(path)?;
    if !path.is_dir() {
        let main = match paths::file_name(&path).as_str() {
            // The two projects of a dual-core or TrustZone part lie in one that has no settings.
            ".project" if !path.with_file_name(".cproject").exists() => return locate(paths::folder_of(&path), roots),
            ".project" => ".cproject",
            "CMakePresets.json" | "CMakeUserPresets.json" => "CMakeLists.txt",
            manifest::FILE_NAME => return locate(paths::folder_of(&path), roots),
            _ => return Ok(alone(path)),
        };
        return roots.readable(path.with_file_name(main)).map(alone);
    }
    let named = Manifest::in_folder(&path, roots)?.and_then(|manifest| manifest.project);
    let folder = match named.map(|named| paths::readable(&named, roots)).transpose()? {
        Some(named) if !named.is_dir() => return Ok(alone(named)),
        named => named.unwrap_or(path),
    };
    let mut found = list(&folder, false, &Job::default())?;
    if found.is_empty() {
        found = list(&folder, true, &Job::default())?;
    }
    if found.iter().any(|each| !is_workspace(each)) {
        found.retain(|each| !is_workspace(each));
    }
    if found.is_empty() {
        let has_ioc = paths::entries(&folder).iter().any(|file| paths::extension(file) == "ioc");
        return Err(Error::new(ErrorCode::ProjectNotFound, format!("{} holds no project", folder.display()))
            .hint(if has_ioc { GENERATE_FIRST } else { KINDS }));
    }
    Ok((folder, found))
}

pub(super) fn ambiguous(place: &Path, projects: &[PathBuf], roots: &Roots) -> Error {
    let names: Vec<String> = projects.iter().take(10).map(|project| roots.display(project)).collect();
    Error::invalid_argument(format!("{} holds {} projects: {}", place.display(), projects.len(), names.join(", ")))
        .hint("Pass one of them as `project`, or name it in stm32-mcp.toml.")
}
