//! Reading, editing and searching text files.

use std::path::{Path, PathBuf};

use crate::project::build::roots_with_logs;
use crate::project::source::{self, Source};
pub use crate::project::source::{Edited, Match, Replacement, Searched};
use crate::project::transaction;
use crate::settings::Settings;
use base::encoding::Encoding;
use base::{Job, Result, text};

/// Reads a text file or a build log. Also gives its real path.
pub fn read(
    path: &Path,
    named: Option<&'static Encoding>,
    settings: &Settings,
    job: &Job,
) -> Result<(PathBuf, Source)> {
    let path = roots_with_logs(&settings.roots).readable(path)?;
    transaction::recover(&path, settings, job)?;
    source::read(&path, named).map(|source| (path, source))
}

pub fn edit(path: &Path, replacement: &Replacement, settings: &Settings, job: &Job) -> Result<Edited> {
    settings.policy.check_change("editing a file")?;
    transaction::recover(&settings.roots.writable(path)?, settings, job)?;
    source::replace_lines(path, replacement, &settings.roots, job)
}

pub struct Query<'a> {
    pub pattern: &'a str,
    pub is_regex: bool,
    pub ignores_case: bool,
    /// Files and folders.
    pub places: &'a [PathBuf],
}

/// Shows each matching line to `take`, until that returns false.
pub fn search(query: &Query, settings: &Settings, job: &Job, take: impl FnMut(Match) -> bool) -> Result<Searched> {
    let pattern = if query.is_regex { query.pattern.into() } else { regex::escape(query.pattern) };
    let pattern = text::pattern(&if query.ignores_case { format!("(?i){pattern}") } else { pattern })?;
    let roots = roots_with_logs(&settings.roots);
    for place in query.places {
        transaction::recover(&roots.readable(place)?, settings, job)?;
    }
    source::search(&pattern, query.places, &roots, job, take)
}
