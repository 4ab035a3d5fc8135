//! A text file that is being edited: saving it changes no byte that the edit did not mean to change.

use std::path::{Path, PathBuf};

use crate::limits;
use base::encoding::{Encoding, RoundTrip, TextEncoding};
use base::{Result, Roots, files};

pub struct SavedText {
    pub path: PathBuf,
    /// Pass whatever is put into this through [`SavedText::admit`].
    pub text: String,
    original: Vec<u8>,
    round_trip: RoundTrip,
}

impl SavedText {
    /// `named` is the file's encoding, if the caller gave it.
    pub fn open(path: &Path, named: Option<&'static Encoding>, roots: &Roots) -> Result<Self> {
        let path = roots.writable(path)?;
        let original = files::read(&path, limits::MAX_TEXT_FILE_BYTES)?;
        let saved_as = TextEncoding::choose(&original, named).map_err(|error| error.context(path.display()))?;
        let (text, round_trip) = RoundTrip::of(&original, saved_as);
        files::check_text(&text, &path)?;
        Ok(Self { path, text, original, round_trip })
    }

    pub fn original(&self) -> &[u8] {
        &self.original
    }

    pub fn saved_as(&self) -> TextEncoding {
        self.round_trip.saved_as
    }

    /// The line end that the file uses first.
    pub fn line_end(&self) -> &'static str {
        match self.text.find(['\r', '\n']).map(|at| &self.text[at..]) {
            Some(rest) if rest.starts_with("\r\n") => "\r\n",
            Some(rest) if rest.starts_with('\r') => "\r",
            _ => "\n",
        }
    }

    /// `new` as it must be put into `text`. Refuses new text whose encoding in this file would be a guess.
    pub fn admit(&self, new: &str) -> Result<String> {
        self.round_trip.admit(new).map_err(|error| error.context(self.path.display()))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.round_trip.encode(&self.text)
    }

    /// Backs the file up, then replaces it. Gives the backup's path.
    pub fn save(&self) -> Result<PathBuf> {
        let bytes = self.to_bytes()?;
        files::check_replaceable(&self.path)?;
        let backup = files::back_up(&self.path)?;
        files::replace(&self.path, &bytes).map(|()| backup)
    }

    pub fn restore(&self) -> Result<()> {
        files::replace(&self.path, &self.original)
    }
}
