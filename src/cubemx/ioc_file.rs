//! An `.ioc` file as it was read from disk, and what is wrong with it.

use std::path::{Path, PathBuf};

use super::configuration::{DMA_REQUESTS, PERIPHERALS, PINS};
use super::ioc::{Document, Problem};
use super::{Code, Context, Diagnostic};
use crate::limits;
use crate::project::{paths, transaction};
use base::{Error, ErrorCode, Result, files};

pub struct IocFile {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub sha256: String,
    pub document: Document,
}

impl IocFile {
    /// Reads the file that a caller named.
    pub fn open(path: impl AsRef<Path>, context: &Context) -> Result<Self> {
        let path = context.settings.roots.readable(path)?;
        if paths::extension(&path) != "ioc" {
            return Err(Error::invalid_argument(format!("{} is not an .ioc file", path.display()))
                .hint("Pass the file itself, not its folder."));
        }
        transaction::recover(&path, context.settings, context.job)?;
        let file = Self::read(&path, context)?;
        files::check_text(&file.document.to_string(), &path).map(|()| file)
    }

    pub(super) fn read(path: &Path, context: &Context) -> Result<Self> {
        Ok(Self::from_bytes(path, files::read(path, context.max_ioc_bytes)?))
    }

    pub fn from_bytes(path: &Path, bytes: Vec<u8>) -> Self {
        Self { path: path.into(), sha256: files::sha256_hex(&bytes), document: Document::parse(&bytes), bytes }
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let mut problems = self.document.problems();
        problems.sort_by_key(|problem| !matches!(problem, Problem::MergeMarker { .. }));
        let describe = |problem: &Problem| {
            let (code, line) = match problem {
                Problem::DuplicateKey { line, .. } => (Code::DuplicateKey, line),
                Problem::MergeMarker { line } => (Code::MergeConflict, line),
                Problem::MalformedLine { line } => (Code::MalformedLine, line),
                Problem::EmptyKey { line } => (Code::EmptyKey, line),
            };
            Diagnostic { line: Some(*line), ..code.saying(problem.to_string()) }
        };
        let mut found: Vec<_> = problems.iter().take(limits::LISTED_IOC_PROBLEMS).map(describe).collect();
        if problems.len() > found.len() {
            found.push(Code::MoreProblems.saying(format!("{} more lines have problems", problems.len() - found.len())));
        }
        let guessed = self.document.guessed_encoding();
        found.extend(
            guessed.map(|name| Code::EncodingGuessed.saying(format!("it is not Unicode, and was read as {name}"))),
        );
        if self.document.get("Mcu.Name").is_none() {
            found.push(Code::McuMissing.saying("there is no Mcu.Name, so this is not a whole CubeMX configuration"));
        }
        for list in [PERIPHERALS, PINS, DMA_REQUESTS].iter().filter(|list| !list.is_sound(&self.document)) {
            found.push(Code::Numbering.saying(format!(
                "the {}<n> keys have a gap or a repeat, or disagree with {}; a plan that changes this list repairs it",
                list.prefix, list.count
            )));
        }
        found
    }

    /// Refuses a file with a merge conflict or a duplicate key.
    pub(super) fn check_unambiguous(&self) -> Result<()> {
        self.document.check_merged().map_err(|error| error.context(self.path.display()))?;
        match self.document.problems().into_iter().find(|problem| matches!(problem, Problem::DuplicateKey { .. })) {
            Some(duplicate) => {
                Err(Error::new(ErrorCode::InvalidFile, format!("{}: duplicate key: {duplicate}", self.path.display()))
                    .hint("Delete the line that is not meant. Inspecting the file lists the duplicates."))
            }
            None => Ok(()),
        }
    }
}
