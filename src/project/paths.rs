//! Finding on this machine the files that projects name, in any case and with wildcards.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::limits;
use base::{Error, ErrorCode, Result, Roots, files, foreign_path};

const WILDCARDS: [char; 3] = ['*', '?', '['];
const SOURCE_EXTENSIONS: &[&str] = &["c", "cc", "cpp", "cxx", "s", "asm"];

/// `written` from `folder`, without `.` and `..`. No file is touched.
pub fn join(folder: &Path, written: &str) -> PathBuf {
    let written = written.trim().trim_matches('"');
    // Only the vendor's tool knows what a variable stands for.
    if written.starts_with('$') {
        return written.replace('\\', "/").into();
    }
    let written = foreign_path::join([written]);
    if foreign_path::has_drive(&written) && !cfg!(windows) {
        return written.into();
    }
    let mut joined = PathBuf::new();
    for component in folder.join(written).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(joined.pop()),
            other => joined.push(other),
        }
    }
    joined
}

/// The way from `folder` to `path`, with forward slashes.
pub fn relative(folder: &Path, path: &Path) -> String {
    let shared = folder.components().zip(path.components()).take_while(|(a, b)| a == b).count();
    if shared == 0 {
        return path.to_string_lossy().replace('\\', "/");
    }
    let up = folder.components().skip(shared).map(|_| "..".into());
    let down = path.components().skip(shared).map(|part| part.as_os_str().to_string_lossy());
    Some(up.chain(down).collect::<Vec<_>>().join("/")).filter(|way| !way.is_empty()).unwrap_or(".".into())
}

/// Whether Windows would take the two for one file.
pub fn same(a: &Path, b: &Path) -> bool {
    a.as_os_str().eq_ignore_ascii_case(b)
}

/// Equal for paths that are [`same`].
pub fn key(path: &Path) -> OsString {
    path.as_os_str().to_ascii_lowercase()
}

/// The real path of something that a project file names, if it exists under the roots in any case.
pub fn readable(path: &Path, roots: &Roots) -> Result<PathBuf> {
    if path.is_relative() {
        return Err(Error::new(ErrorCode::PathNotAllowed, format!("{} is not on this machine", path.display())));
    }
    roots.readable(path).or_else(|error| match error.code {
        ErrorCode::FileNotFound => in_any_case(path).and_then(|found| roots.readable(found).ok()).ok_or(error),
        _ => Err(error),
    })
}

pub fn read_text(path: &Path, roots: &Roots) -> Result<String> {
    files::read_text(&readable(path, roots)?)
}

fn in_any_case(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.exists())?;
    path.strip_prefix(existing).ok()?.iter().try_fold(existing.to_owned(), |folder, name| {
        entries(&folder).into_iter().find(|entry| entry.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name)))
    })
}

/// What is in `folder`, in order of name.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let listing = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut entries: Vec<PathBuf> = listing.take(limits::MAX_WALKED_FILES).map(|entry| entry.path()).collect();
    entries.sort();
    entries
}

/// What exists of `pattern` under `folder`. Each part of it may hold wildcards.
pub fn glob(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let start = if pattern.starts_with('/') { PathBuf::from("/") } else { folder.to_owned() };
    let mut found = vec![start];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        let step = |folder: &PathBuf| match part.contains(WILDCARDS) {
            // A folder may well be called `[old]`.
            true if !folder.join(part).exists() => {
                entries(folder).into_iter().filter(|entry| matches(part, &file_name(entry))).collect()
            }
            false if part.ends_with(':') => vec![PathBuf::from(format!("{part}/"))],
            _ => vec![join(folder, part)],
        };
        found = found.iter().flat_map(step).take(limits::MAX_WALKED_FILES).collect();
    }
    found.retain(|path| path.exists());
    found
}

/// Whether `name` fits `pattern`, in which `*`, `?` and `[ab]` match within one part of a path, and `**` across parts.
pub fn matches(pattern: &str, name: &str) -> bool {
    thread_local! {
        /// Callers try a few patterns on thousands of names, and compiling one takes far longer than a match.
        static COMPILED: RefCell<HashMap<String, Option<GlobMatcher>>> = RefCell::default();
    }
    let compile = || Some(GlobBuilder::new(pattern).literal_separator(true).build().ok()?.compile_matcher());
    pattern == name
        || pattern.contains(WILDCARDS)
            && COMPILED.with_borrow_mut(|known| {
                known.entry(pattern.into()).or_insert_with(compile).as_ref().is_some_and(|glob| glob.is_match(name))
            })
}

/// The files under `folder`, in order. Hidden ones, links and folders that `enter` refuses are left out.
pub fn walk(folder: &Path, enter: impl Fn(&Path) -> bool + Send + Sync + 'static) -> impl Iterator<Item = PathBuf> {
    walk_links(folder, false, enter)
}

pub(super) fn walk_links<F: Fn(&Path) -> bool + Send + Sync + 'static>(
    folder: &Path,
    follows_links: bool,
    enter: F,
) -> impl Iterator<Item = PathBuf> + use<F> {
    ignore::WalkBuilder::new(folder)
        .follow_links(follows_links)
        .standard_filters(false)
        .hidden(true)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| !entry.file_type().is_some_and(|kind| kind.is_dir()) || enter(entry.path()))
        .build()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .take(limits::MAX_WALKED_FILES)
        .map(ignore::DirEntry::into_path)
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// In lower case, or empty.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// A C, C++ or assembly file.
pub fn is_source(path: &Path) -> bool {
    SOURCE_EXTENSIONS.contains(&extension(path).as_str())
}

/// The real path of the image that a project makes.
pub fn built_image(image: &Path, roots: &Roots) -> Result<PathBuf> {
    readable(image, roots).map_err(|error| match error.code {
        ErrorCode::FileNotFound => error.hint("Build the project first."),
        _ => error,
    })
}
