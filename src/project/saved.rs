//! A text file that is being edited: saving it changes no byte that the edit did not mean to change.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use encoding_rs::WINDOWS_1252;

use super::paths;
use crate::limits;
use base::text::{self, TextEncoding};
use base::{Error, ErrorCode, Result, Roots, files};

pub const BACKUP_FOLDER: &str = ".stm32-mcp-backups";

/// Edits of this process take turns, so that none is made on a text that another has replaced.
pub(super) static EDITING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

pub struct SavedText {
    pub path: PathBuf,
    pub text: String,
    original: Vec<u8>,
    saved_as: TextEncoding,
    /// The file mixes encodings, so `text` holds its bytes one by one.
    is_mixed: bool,
}

impl SavedText {
    pub fn open(path: &Path, roots: &Roots) -> Result<Self> {
        let path = roots.writable(path)?;
        let original = files::read(&path, limits::MAX_TEXT_FILE_BYTES)?;
        let (mut text, mut saved_as) = text::decode(&original);
        let is_exact = saved_as.encode(&text).is_ok_and(|bytes| bytes == original);
        if text.contains('\0') || !(is_exact || saved_as.encoding.is_ascii_compatible()) {
            return Err(Error::new(ErrorCode::InvalidFile, format!("{} is not a text file", path.display())));
        }
        if !is_exact {
            saved_as = TextEncoding { encoding: WINDOWS_1252, has_bom: false };
            text = WINDOWS_1252.decode_without_bom_handling(&original).0.into_owned();
        }
        Ok(Self { path, text, original, saved_as, is_mixed: !is_exact })
    }

    pub fn original(&self) -> &[u8] {
        &self.original
    }

    /// The line end that the file uses first.
    pub fn line_end(&self) -> &'static str {
        match self.text.find(['\r', '\n']).map(|at| &self.text[at..]) {
            Some(rest) if rest.starts_with("\r\n") => "\r\n",
            Some(rest) if rest.starts_with('\r') => "\r",
            _ => "\n",
        }
    }

    /// Refuses new text whose encoding in this file would be a guess.
    pub fn check_insertion(&self, new: &str) -> Result<()> {
        if self.is_mixed && !new.is_ascii() {
            return Err(Error::invalid_argument(format!("{} mixes encodings", self.path.display()))
                .hint("Use ASCII, or save the file as UTF-8 first."));
        }
        Ok(())
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.saved_as.encode(&self.text)
    }

    /// Copies the old file to the backup folder beside it, then replaces it. Gives the copy's path.
    pub fn save(&self, roots: &Roots) -> Result<PathBuf> {
        let bytes = self.to_bytes()?;
        if self.path.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
            return Err(Error::new(ErrorCode::IoError, format!("{} is read-only", self.path.display())));
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let name = |time| format!("{BACKUP_FOLDER}/{}.{time}.bak", paths::file_name(&self.path));
        let unused = (now..).map(|time| self.path.with_file_name(name(time))).find(|path| !path.exists());
        let backup = roots.writable(unused.unwrap_or_default())?;
        files::write_atomically(&backup, &self.original)?;
        files::write_atomically(&self.path, &bytes)?;
        Ok(backup)
    }

    pub fn restore(&self) -> Result<()> {
        files::write_atomically(&self.path, &self.original)
    }
}
