//! Choosing the folders that tools may use.

use std::path::{Path, PathBuf};

use super::{KeilSettings, Settings};
use base::{Result, Roots, files, variable};

/// The roots that variables name.
pub(super) fn from_environment() -> Vec<PathBuf> {
    if let Some(list) = variable(&["STM32_MCP_ROOT", "CUBEMX_MCP_ALLOWED_ROOTS"]) {
        return std::env::split_paths(&list).collect();
    }
    variable(&["STMCP_ALLOWED_FILE_PATHS"])
        .iter()
        .flat_map(|list| list.split(','))
        .map(|path| path.trim().into())
        .collect()
}

/// `given`, or else the Keil server's folders and the working directory.
pub(super) fn choose(given: &[PathBuf], keil: &KeilSettings) -> Result<Roots> {
    if !given.is_empty() {
        return Roots::new(given);
    }
    // Relative paths then start at the Keil server's folder, as they do in that server.
    let mut roots = Roots::new(&Vec::from_iter(keil.folders()))?;
    if roots.readable(std::path::absolute(".").unwrap_or_default()).is_err() {
        roots.allow(Path::new("."));
    }
    Ok(roots)
}

/// Whether `folder` is the top of a disk, or holds the user's home. Test harnesses point `HOME` at their scratch folder,
/// which is nobody's home.
fn is_too_wide(folder: &Path) -> bool {
    let is_scratch =
        |home: &PathBuf| dunce::canonicalize(std::env::temp_dir()).is_ok_and(|temp| home.starts_with(temp));
    let home = dirs::home_dir().and_then(|home| dunce::canonicalize(home).ok()).filter(|home| !is_scratch(home));
    folder.parent().is_none() || home.is_some_and(|home| home.starts_with(folder))
}

impl Settings {
    /// Whether nobody chose the roots, and the working directory is too much to give a model. Desktop clients start
    /// their servers in `/` or the home folder.
    pub fn needs_roots(&self) -> bool {
        !self.roots_are_given && dunce::canonicalize(".").is_ok_and(|working| is_too_wide(&working))
    }

    /// These settings with `folders` in place of the working directory.
    pub fn with_roots(&self, folders: &[PathBuf]) -> Result<Self> {
        let mut folders = Vec::from_iter(self.keil.folders().chain(folders.iter().filter(|it| it.is_dir()).cloned()));
        if folders.is_empty() {
            // Relative paths and outputs need some place to go.
            folders.push(files::state_folder("files")?);
        }
        let mut roots = Roots::new(&folders)?;
        roots.max_file_bytes = self.roots.max_file_bytes;
        Ok(Self { roots, ..self.clone() })
    }
}
