//! The files of a project as a whole: listing, hashing, copying and publishing them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::TempDir;

use super::Context;
use crate::chip::fits;
use crate::project::paths;
use base::{Error, ErrorCode, Result, files};

const SKIPPED: &str = ".git .venv Debug Release build dist cmake-build-*";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint {
    pub sha256: String,
    pub size: usize,
}

/// Files by their path from the top folder, with forward slashes.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Manifest(pub BTreeMap<String, Fingerprint>);

impl Manifest {
    /// Leaves out version control, build output and our backups. A link is refused, since a write could follow it.
    pub fn of(top: &Path, context: &Context) -> Result<Self> {
        let over = |what: String, variable: &str| {
            Error::new(ErrorCode::LimitExceeded, format!("{} has more than {what}", top.display()))
                .hint(format!("Name the project's own folder, or raise STM32_MCP_{variable}."))
        };
        let (mut found, mut room, mut folders) = (BTreeMap::new(), context.max_project_bytes, vec![top.to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(&folder).map_err(|cause| Error::io("list", &folder, &cause))? {
                context.job.check()?;
                let path = entry.map_err(|cause| Error::io("list", &folder, &cause))?.path();
                let metadata = path.symlink_metadata().map_err(|cause| Error::io("read", &path, &cause))?;
                let name = paths::file_name(&path);
                if (!metadata.is_file() && fits(SKIPPED, &name))
                    || name.ends_with(files::STAGED_SUFFIX)
                    || name == files::BACKUP_FOLDER
                {
                    continue;
                }
                if metadata.is_dir() {
                    folders.push(path);
                    continue;
                }
                if !metadata.is_file() || path.file_name() != Some(name.as_ref()) || name.contains('\\') {
                    let message = format!("{} is a link, a special file or oddly named", path.display());
                    return Err(Error::new(ErrorCode::Unsupported, message).hint("Move it out of the project first."));
                }
                if found.len() >= context.max_project_files {
                    return Err(over(format!("{} files", context.max_project_files), "MAX_PROJECT_FILES"));
                }
                if metadata.len() > room as u64 {
                    return Err(over(format!("{} bytes", context.max_project_bytes), "MAX_PROJECT_BYTES"));
                }
                let bytes = files::read(&path, room)?;
                room -= bytes.len();
                let fingerprint = Fingerprint { sha256: files::sha256_hex(&bytes), size: bytes.len() };
                found.insert(paths::relative(top, &path), fingerprint);
            }
        }
        Ok(Self(found))
    }

    pub fn sha256(&self) -> String {
        #[derive(Serialize)]
        struct Row<'a> {
            path: &'a str,
            sha256: &'a str,
            size: usize,
        }
        let rows = self.0.iter().map(|(path, file)| Row { path, sha256: &file.sha256, size: file.size });
        super::digest(&rows.collect::<Vec<_>>())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The files that differ between the two, or that only one has, in order.
    pub fn differences<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        let differs = |name: &&str| self.0.get(*name) != other.0.get(*name);
        let mut names: Vec<_> = self.names().chain(other.names()).filter(differs).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// ST's libraries, which are many and of little interest.
pub(super) fn is_library(name: &str) -> bool {
    name.split('/').any(|part| ["Drivers", "Middlewares"].contains(&part))
}

/// The copies are writable, and have no other attribute of the originals.
pub(super) fn copy<'a>(
    names: impl IntoIterator<Item = &'a str>,
    from: &Path,
    to: &Path,
    context: &Context,
) -> Result<()> {
    for name in names {
        context.job.check()?;
        let (bytes, target) = (files::read(&from.join(name), context.max_project_bytes)?, to.join(name));
        let written = fs::create_dir_all(paths::folder_of(&target)).and_then(|()| fs::write(&target, bytes));
        written.map_err(|cause| Error::io("write", &target, &cause))?;
    }
    Ok(())
}

/// A folder that is created atomically.
pub(super) struct NewFolder {
    pub path: PathBuf,
}

impl NewFolder {
    pub fn at(path: &Path, context: &Context) -> Result<Self> {
        let new = Self { path: context.settings.roots.writable(path)? };
        new.check_absent().map(|()| new)
    }

    /// A staging folder on the same file system, with a guard that deletes it unless it is published.
    pub fn draft(&self) -> Result<(PathBuf, TempDir)> {
        let parent = self.path.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(&self.path);
        let holder = tempfile::Builder::new().prefix(".stm32-mcp-").tempdir_in(parent);
        let holder = holder.map_err(|cause| Error::io("create a folder in", parent, &cause))?;
        Ok((holder.path().join(paths::file_name(&self.path)), holder))
    }

    pub fn publish(&self, draft: &Path) -> Result<()> {
        self.check_absent()?;
        let moved = fs::create_dir_all(paths::folder_of(&self.path)).and_then(|()| fs::rename(draft, &self.path));
        moved.map_err(|cause| Error::io("create", &self.path, &cause))
    }

    fn check_absent(&self) -> Result<()> {
        if self.path.symlink_metadata().is_ok() {
            return Err(Error::new(ErrorCode::FileExists, format!("{} already exists", self.path.display()))
                .hint("Choose a new output_directory, or preview a regeneration of the existing project."));
        }
        Ok(())
    }
}
