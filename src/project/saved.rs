//! A text file that is being edited: saving it changes no byte that the edit did not mean to change.

use std::path::{Path, PathBuf};

use super::paths;
use super::transaction::{Journal, Step, Transaction};
use crate::limits;
use base::encoding::{Encoding, RoundTrip, TextEncoding};
use base::{Job, Result, Roots, files};

pub struct SavedText {
    pub path: PathBuf,
    /// Pass whatever is put into this through [`SavedText::admit`].
    pub text: String,
    /// The NULs that an editor which crashed can leave at the end.
    padding: String,
    original: Vec<u8>,
    round_trip: RoundTrip,
}

impl SavedText {
    /// `named` is the file's encoding, if the caller gave it.
    pub fn open(path: &Path, named: Option<&'static Encoding>, roots: &Roots) -> Result<Self> {
        let path = roots.writable(path)?;
        let original = files::read(&path, limits::MAX_TEXT_FILE_BYTES)?;
        let saved_as = TextEncoding::choose(&original, named).map_err(|error| error.context(path.display()))?;
        let (mut text, round_trip) = RoundTrip::of(&original, saved_as);
        let padding = text.split_off(text.trim_end_matches('\0').len());
        files::check_text(&text, &path)?;
        Ok(Self { path, text, padding, original, round_trip })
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
        self.round_trip.encode(&[&*self.text, &self.padding].concat())
    }

    /// Backs the file up, then replaces it. Gives the backup's path.
    pub fn save(&self) -> Result<PathBuf> {
        let bytes = self.to_bytes()?;
        files::check_replaceable(&self.path)?;
        let backup = files::back_up(&self.path)?;
        files::replace(&self.path, &bytes).map(|()| backup)
    }

    /// Backs the files up, then replaces them all or none. Gives the backups, and the transaction to commit or undo.
    pub fn save_together(
        texts: &[&Self],
        what: &str,
        is_temporary: bool,
        job: &Job,
    ) -> Result<(Vec<PathBuf>, Transaction)> {
        let contents = texts.iter().map(|text| text.to_bytes()).collect::<Result<Vec<_>>>()?;
        texts.iter().try_for_each(|text| files::check_replaceable(&text.path))?;
        let backups = texts.iter().map(|text| files::back_up(&text.path)).collect::<Result<Vec<_>>>()?;
        let steps = texts.iter().zip(&contents).zip(&backups).map(|((text, bytes), backup)| Step {
            path: text.path.clone(),
            before_sha256: Some(files::sha256_hex(&text.original)),
            after_sha256: Some(files::sha256_hex(bytes)),
            backup: Some(backup.clone()),
        });
        let folder = texts.first().map(|text| paths::folder_of(&text.path).to_owned()).unwrap_or_default();
        let transaction =
            Transaction::begin(Journal { what: what.into(), folder, steps: steps.collect(), is_temporary }, job)?;
        match texts.iter().zip(&contents).try_for_each(|(text, bytes)| files::replace(&text.path, bytes)) {
            Ok(()) => Ok((backups, transaction)),
            Err(failure) => Err(transaction.abandon(failure)),
        }
    }
}
