//! Finds changes that the build tool would miss, so that it is not left to call an old image up to date.
//!
//! CubeMX's makefile and CMake scripts do not relink for a new linker script, nor does Cargo for `memory.x`. Many
//! makefiles also miss their own flags and their headers. No compiler reports what `.incbin` reads, and all three tools
//! go by modification times, which a restored copy keeps. The IDEs keep their own records.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use regex::bytes::Regex;

use super::freshness::{changed, sources_of};
use crate::limits;
use crate::project::{Configuration, Kind, Project, discover, paths};
use base::{Roots, files};

pub(super) const LINKER_SCRIPTS: &[&str] = &["ld", "lds", "x", "icf", "sct"];
const MAKEFILES: &[&str] = &["mk", "mak", "make"];
const HEADERS: &[&str] = &["h", "hh", "hpp", "hxx", "inc", "inl", "ipp", "tpp", "def"];

/// How much of a build must be forced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Redo {
    Link,
    Everything,
}

/// What the changes since `image` was linked call for, of those that the build tool does not see.
pub(super) fn redo(project: &Project, configuration: &Configuration, image: &Path, roots: &Roots) -> Option<Redo> {
    let image = paths::readable(image, roots).ok().filter(|image| super::is_for_arm(image))?;
    let (linked, now) = (changed(&image)?, SystemTime::now());
    let mut compiled: BTreeSet<PathBuf> = sources_of(&image, project.folder()).into_iter().collect();
    compiled.extend(configuration.sources.iter().cloned());
    let embedded = embedded_files(&compiled, project, configuration, roots);

    let needs = |file: &PathBuf| {
        let extension = paths::extension(file);
        let is = |extensions: &[&str]| extensions.contains(&extension.as_str());
        let is_makefile = is(MAKEFILES) || paths::file_name(file).to_lowercase().contains("makefile");
        let is_header = is(HEADERS) || compiled.contains(file) && !paths::is_source(file);
        let (redo, is_watched) = if is(LINKER_SCRIPTS) || configuration.linker_script.as_ref() == Some(file) {
            (Redo::Link, false)
        } else if embedded.contains(file) || project.kind == Kind::Make && (is_makefile || *file == project.path) {
            (Redo::Everything, false)
        } else if is_header || compiled.contains(file) {
            (Redo::Everything, !(is_header && configuration.ignores_headers))
        } else {
            return None;
        };
        let modified = changed(file)?;
        // A date in the future comes from a wrong clock, and would force every build.
        let is_edited = linked < modified && modified <= now;
        let is_restored =
            modified <= linked && put_in_place(&file.metadata().ok()?).is_some_and(|time| linked < time && time <= now);
        (is_edited && !is_watched || is_restored).then_some(redo)
    };
    // Included files are named nowhere that we can read, so everything near the project is looked at.
    let beside_script = configuration.linker_script.iter().map(|script| paths::folder_of(script));
    let outside = configuration.include_paths.iter().map(PathBuf::as_path).chain(beside_script);
    let outside = outside.filter(|folder| !folder.starts_with(project.folder()));
    let folders: BTreeSet<PathBuf> = outside.filter_map(|folder| paths::readable(folder, roots).ok()).collect();
    let nearby = folders.iter().map(PathBuf::as_path).chain([project.folder()]).flat_map(discover::own_files);
    let named = compiled.iter().chain(&embedded).chain(&configuration.linker_script).cloned();
    named.chain(nearby).filter_map(|file| needs(&file).filter(|_| paths::readable(&file, roots).is_ok())).max()
}

/// The places where each file that `sources` embed with `.incbin` may lie.
fn embedded_files(
    sources: &BTreeSet<PathBuf>,
    project: &Project,
    configuration: &Configuration,
    roots: &Roots,
) -> BTreeSet<PathBuf> {
    let mut embedded = BTreeSet::new();
    for source in sources.iter().filter_map(|source| paths::readable(source, roots).ok()) {
        let text = files::read(&source, limits::MAX_TEXT_FILE_BYTES).unwrap_or_default();
        let includes = configuration.include_paths.iter().chain(&configuration.build_folder).map(PathBuf::as_path);
        let folders = includes.chain([project.folder(), paths::folder_of(&source)]);
        for name in embedded_names(&text) {
            embedded.extend(folders.clone().map(|folder| paths::join(folder, &name)));
        }
    }
    embedded
}

/// The files that a source has the assembler read.
pub(super) fn embedded_names(source: &[u8]) -> impl Iterator<Item = String> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:incbin|INCBIN|\.include)[^"\n]*"([^"\\\n]+)"#).expect("the pattern is valid")
    });
    NAMED.captures_iter(source).map(|found| String::from_utf8_lossy(&found[1]).into_owned())
}

/// When the file was last moved or copied to where it is.
#[cfg(unix)]
pub(super) fn put_in_place(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let since = std::time::Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since)
}

/// When the file was copied to where it is. A move keeps this time.
#[cfg(not(unix))]
pub(super) fn put_in_place(metadata: &Metadata) -> Option<SystemTime> {
    metadata.created().ok()
}
