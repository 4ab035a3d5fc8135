//! The scratch folder in which CubeMX works, so that it never sees the user's own files.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::script::can_hold;
use base::{Error, ErrorCode, Result, files};

/// Removed when dropped.
pub struct Stage {
    top: TempDir,
    folder: PathBuf,
}

impl Stage {
    pub fn new() -> Result<Self> {
        // The usual folder holds the user's name on Windows, and that need not be ASCII.
        let shared = if cfg!(windows) { dirs::public_dir() } else { Some("/tmp".into()) };
        let candidates = [std::env::temp_dir()].into_iter().chain(shared);
        let mut real = candidates.filter_map(|folder| dunce::canonicalize(folder).ok());
        let parent = real.find(|folder| folder.to_str().is_some_and(can_hold)).ok_or_else(|| {
            Error::new(ErrorCode::IoError, "there is no temporary folder whose path is plain ASCII, as CubeMX needs")
                .hint("Set TMPDIR, or TMP on Windows, to one.")
        })?;
        let top = tempfile::Builder::new().prefix("stm32-mcp-").tempdir_in(&parent);
        let top = top.map_err(|cause| Error::io("create a folder in", &parent, &cause))?;
        let folder = top.path().join("stage");
        // It will hold a copy of the user's project, in a folder that all users share.
        files::create_private_folder(&folder)?;
        Ok(Self { top, folder })
    }

    /// Starts empty. Our script and logs stay outside it, so they never end up in a project.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn private_file(&self, name: &str) -> PathBuf {
        self.top.path().join(name)
    }
}
