//! A place in the code as results show it, with its source text where that may be read.

use std::collections::HashMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Program, SourceLine};
use crate::limits::{KEPT_SOURCE_FILES, MAX_SOURCE_LINE_CHARS};
use base::foreign_path;
use base::{Address, Roots, files, text};

/// Where Rust's library and Cargo's downloads are compiled.
const OTHER_PACKAGES: [&str; 4] = ["/rustc/", "/rust/library/", "/registry/src/", "/git/checkouts/"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Location {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub address: Address,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    // The file was saved after the build, so `source` may not be the line that was compiled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub source_is_newer: bool,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.function, self.file.as_ref().zip(self.line)) {
            (Some(function), Some((file, line))) => write!(f, "{function} ({file}:{line})"),
            (Some(function), None) => write!(f, "{function} ({})", self.address),
            (None, Some((file, line))) => write!(f, "{file}:{line}"),
            (None, None) => self.address.fmt(f),
        }
    }
}

fn shown(line: &str) -> String {
    text::for_terminal(&line.trim().chars().take(MAX_SOURCE_LINE_CHARS).collect::<String>())
}

/// Source files under the allowed roots.
pub(super) struct Sources {
    pub roots: Roots,
    recent: Mutex<HashMap<PathBuf, (SystemTime, Arc<str>)>>,
}

impl Sources {
    pub fn new(roots: Roots) -> Self {
        Self { roots, recent: Mutex::default() }
    }

    /// Fills in the file, line and text of `location`.
    pub fn describe(&self, location: &mut Location, source: &SourceLine, program: &Program) {
        /// A checkout writes an image and its sources at about the same time, in either order.
        const CHECKOUT: Duration = Duration::from_secs(2);
        let found = self.find(&source.file, program.path());
        location.file = Some(found.as_ref().map_or_else(|| source.file.to_string(), |path| self.roots.display(path)));
        location.line = Some(source.line);
        let Some((saved, contents)) = found.and_then(|path| self.read(path)) else { return };
        let line = contents.lines().nth((source.line as usize).saturating_sub(1)).unwrap_or_default();
        location.source = Some(shown(line)).filter(|line| !line.is_empty());
        let age = program.modified().and_then(|built| saved.duration_since(built).ok());
        location.source_is_newer = age.is_some_and(|age| age > CHECKOUT);
    }

    /// Those of the `lines` of a file that are not blank, each after its number. None if the file may not be read.
    pub fn excerpt(&self, file: &str, lines: RangeInclusive<u32>, program: &Program) -> Option<Vec<String>> {
        let (_, contents) = self.read(self.find(file, program.path())?)?;
        let wanted = (1..=*lines.end()).zip(contents.lines()).filter(|(number, _)| lines.contains(number));
        let wanted = wanted.filter(|(_, line)| !line.trim().is_empty());
        Some(wanted.map(|(number, line)| format!("{number} {}", shown(line))).collect())
    }

    /// The file where the compiler saw it. A project that was built elsewhere is looked for around the image, by the
    /// longest tail of the path that exists there.
    fn find(&self, compiled: &str, image: &Path) -> Option<PathBuf> {
        let allowed = |path: &Path| path.is_file().then(|| self.roots.readable(path).ok())?;
        if Path::new(compiled).is_absolute() && Path::new(compiled).exists() {
            return allowed(Path::new(compiled));
        }
        // A tail such as `src/lib.rs` of another package would find the project's own file.
        if OTHER_PACKAGES.iter().any(|folder| compiled.contains(folder)) {
            return None;
        }
        // The working directory may hold another project, so only a whole relative path is tried there.
        let folders =
            |tail: &str| foreign_path::folders_around(image).chain((tail == compiled).then(|| self.roots.base()));
        // A bare name such as `mod.rs` is ambiguous, so it counts only in the image's folder or just above it.
        let reach = |tail: &str| if tail.contains('/') || tail == compiled { usize::MAX } else { 2 };
        foreign_path::tails(compiled)
            .flat_map(|tail| folders(tail).take(reach(tail)).map(move |folder| folder.join(tail)))
            .find_map(|path| allowed(&path))
    }

    fn read(&self, path: PathBuf) -> Option<(SystemTime, Arc<str>)> {
        let saved = path.metadata().and_then(|metadata| metadata.modified()).ok()?;
        let mut recent = self.recent.lock();
        if let Some(known) = recent.get(&path).filter(|(when, _)| *when == saved) {
            return Some(known.clone());
        }
        if recent.len() >= KEPT_SOURCE_FILES {
            recent.clear();
        }
        let file = (saved, Arc::from(files::read_text(&path).ok()?));
        recent.insert(path, file.clone());
        Some(file)
    }
}
