//! Finding, inspecting, building and editing projects, and reading their logs.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use crate::firmware::Program;
use crate::limits;
use crate::project::build::{self, Outcome, Request};
use crate::project::edit::{self, Change, Edit, StoredOption};
use crate::project::log::{Log, Size};
use crate::project::{Configuration, Kind, Opened, Project, discover, paths, transaction};
use crate::settings::Settings;
use base::encoding::Encoding;
use base::{Error, Job, Result, Roots, files};

/// The projects and workspaces in `folder`, nearest first.
pub fn list(folder: &Path, recursive: bool, settings: &Settings, job: &Job) -> Result<Vec<(PathBuf, Kind)>> {
    let folder = settings.roots.readable(folder)?;
    if !folder.is_dir() {
        return Err(Error::invalid_argument(format!("{} is not a folder", folder.display())));
    }
    let found = discover::list(&folder, recursive, job)?.into_iter();
    Ok(found.filter_map(|path| discover::kind_of(&path).map(|kind| (path, kind))).collect())
}

/// Reads the project or workspace that `path` stands for.
pub fn open(path: &Path, settings: &Settings, job: &Job) -> Result<Opened> {
    recover(path, settings, job)?;
    Opened::at(path, &settings.roots)
}

fn recover(path: &Path, settings: &Settings, job: &Job) -> Result<()> {
    let path = settings.roots.readable(path)?;
    transaction::recover(if path.is_dir() { &path } else { paths::folder_of(&path) }, settings, job).map(drop)
}

/// One configuration, with the device and image that `stm32-mcp.toml` gives it.
pub fn configuration(project: &Project, name: Option<&str>, roots: &Roots) -> Result<Configuration> {
    let chosen = project.configuration(name)?.clone();
    let defaults = project.defaults(Some(&chosen.name), roots)?;
    Ok(Configuration { device: defaults.device.or_else(|| chosen.device.clone()), output: defaults.image, ..chosen })
}

/// The stored options of one configuration whose names contain `part`, in any case.
pub fn options(project: &Project, configuration: &str, part: &str, roots: &Roots) -> Result<Vec<StoredOption>> {
    let (mut options, part) = (edit::options(project, configuration, roots)?, part.to_lowercase());
    options.retain(|option| option.name.to_lowercase().contains(&part));
    Ok(options)
}

/// Builds a project, or each project of a workspace up to the first that fails.
pub fn build(path: &Path, request: &Request, settings: &Settings, job: &Job) -> Result<Vec<Outcome>> {
    build::build_all(open(path, settings, job)?, request, settings, job)
}

/// The size of the image that a build gave. It is measured, since a build that was up to date prints none.
pub fn size_of(outcome: &Outcome, roots: &Roots) -> Option<Size> {
    let program = roots.readable(outcome.artifact()?).and_then(|image| Program::load(&image));
    let measured = program.ok().map(|program| program.usage());
    let measured = measured.map(|usage| Size { flash: usage.flash_bytes, ram: usage.ram_bytes, ..Size::default() });
    measured.or_else(|| outcome.log.summary.size.clone())
}

/// Paths start at the working directory, or else at the project's folder.
#[derive(Default)]
pub struct EditRequest {
    /// `None` changes every configuration.
    pub configuration: Option<String>,
    pub add_sources: Vec<String>,
    pub remove_sources: Vec<String>,
    /// For the added sources.
    pub group: Option<String>,
    pub add_defines: Vec<String>,
    pub remove_defines: Vec<String>,
    pub add_include_paths: Vec<String>,
    pub remove_include_paths: Vec<String>,
    /// Each `name=value`.
    pub set_options: Vec<String>,
    pub encoding: Option<&'static Encoding>,
    /// The hash from a preview. Without it nothing is saved.
    pub expected_sha256: Option<String>,
}

pub struct Edited {
    /// Of the project as it was.
    pub sha256: String,
    pub diff: String,
    /// One for each file that was saved.
    pub backups: Vec<PathBuf>,
    pub guessed_encoding: Option<&'static str>,
}

pub fn edit(path: &Path, request: &EditRequest, settings: &Settings, job: &Job) -> Result<Edited> {
    recover(path, settings, job)?;
    let roots = &settings.roots;
    let project = Project::open(path, roots)?;
    let changes = request.changes(&project, roots)?;
    if changes.is_empty() {
        return Err(Error::invalid_argument("no change was given").hint("Pass add_sources, add_defines or the like."));
    }
    let edit = Edit::new(&project, request.configuration.as_deref(), &changes, request.encoding, roots)?;
    let (diff, mut backups) = (edit.diff(roots)?, Vec::new());
    if let Some(expected) = &request.expected_sha256 {
        settings.policy.check_change("editing a project")?;
        backups = edit.save(expected, job)?;
    }
    Ok(Edited { sha256: edit.sha256(), diff, backups, guessed_encoding: edit.guessed_encoding() })
}

impl EditRequest {
    /// Removals come first, so that one request can replace an item.
    fn changes(&self, project: &Project, roots: &Roots) -> Result<Vec<Change>> {
        let mut changes: Vec<Change> = self.remove_defines.iter().cloned().map(Change::RemoveDefine).collect();
        if !self.remove_sources.is_empty() {
            changes.push(Change::RemoveSources(project.listed_paths(&self.remove_sources, roots)));
        }
        let include_paths = project.listed_paths(&self.remove_include_paths, roots);
        changes.extend(include_paths.into_iter().map(Change::RemoveIncludePath));
        changes.extend(self.add_defines.iter().cloned().map(Change::AddDefine));
        if !self.add_sources.is_empty() {
            let paths = self.add_sources.iter().map(|path| project.file_to_add(path, roots)).collect::<Result<_>>()?;
            changes.push(Change::AddSources { paths, group: self.group.clone() });
        }
        for path in &self.add_include_paths {
            changes.push(Change::AddIncludePath(project.folder_to_add(path, roots)?));
        }
        for option in &self.set_options {
            let (name, value) = option
                .split_once('=')
                .ok_or_else(|| Error::invalid_argument(format!("`{option}` is not name=value")))?;
            changes.push(Change::SetOption { name: name.trim().into(), value: value.trim().into() });
        }
        Ok(changes)
    }
}

pub enum LogSource<'a> {
    Text(&'a str),
    /// Under the roots, or the log of one of our own builds.
    File(&'a Path),
}

pub fn read_log(source: LogSource, settings: &Settings, job: &Job) -> Result<Log> {
    let go_on = || !job.is_cancelled();
    let (log, name) = match source {
        LogSource::Text(text) => (Log::read(text.as_bytes(), go_on), PathBuf::from("the log")),
        LogSource::File(path) => {
            let path = build::roots_with_logs(&settings.roots).readable(path)?;
            (Log::read(files::open(&path, limits::MAX_LOG_BYTES)?, go_on), path)
        }
    };
    job.check()?;
    log.map_err(|cause| Error::io("read", &name, &cause))
}

/// The last lines of a log, and how many it has in all.
pub struct LogEnd {
    pub lines: Vec<String>,
    pub total: usize,
}

impl LogEnd {
    pub fn text(&self) -> String {
        self.lines.iter().map(|line| format!("{line}\n")).collect()
    }
}

/// `path` is the log of one of our own runs.
pub fn log_end(path: &Path, most_lines: usize, most_bytes: usize) -> Result<LogEnd> {
    let (mut lines, mut bytes, mut total) = (VecDeque::new(), 0, 0);
    for line in BufReader::new(files::open(path, limits::MAX_LOG_BYTES)?).lines() {
        let line = line.map_err(|cause| Error::io("read", path, &cause))?;
        let line = crate::project::log::cut(line.trim_end(), most_bytes / 4);
        (bytes, total) = (bytes + line.len() + 1, total + 1);
        lines.push_back(line);
        while lines.len() > most_lines || bytes > most_bytes {
            bytes -= lines.pop_front().map_or(bytes, |old| old.len() + 1);
        }
    }
    Ok(LogEnd { lines: lines.into(), total })
}
