//! A file that a caller wants a result saved to.

use std::path::{Path, PathBuf};

use crate::settings::Settings;
use base::{Error, Result, files};

pub struct OutputFile {
    pub path: PathBuf,
    /// An older file of that name needs no backup.
    overwrites: bool,
}

impl OutputFile {
    /// Checks all that can be checked before the work starts. `extensions` keep a slip from replacing a source file,
    /// and none means any.
    pub fn new(path: &Path, extensions: &[&str], overwrites: bool, settings: &Settings) -> Result<Self> {
        settings.policy.check_change("writing a file")?;
        let real = settings.roots.writable(path)?;
        let fits = |extension: &&str| real.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
        if !extensions.is_empty() && !extensions.iter().any(fits) {
            return Err(Error::invalid_argument(format!(
                "`{}` must end in .{}",
                path.display(),
                extensions.join(" or .")
            )));
        }
        files::check_replaceable(&real).map(|()| Self { path: real, overwrites })
    }

    /// Gives the backup of the file that was replaced, if one was made.
    pub fn write(&self, contents: &[u8]) -> Result<Option<PathBuf>> {
        self.write_with(|path| files::replace(path, contents)).map(|((), backup)| backup)
    }

    /// The same, for work that writes the file itself.
    pub fn write_with<T>(&self, write: impl FnOnce(&Path) -> Result<T>) -> Result<(T, Option<PathBuf>)> {
        let backup = (self.path.exists() && !self.overwrites).then(|| files::back_up(&self.path)).transpose()?;
        Ok((write(&self.path)?, backup))
    }
}
