//! What a session knows about the contents of flash.

use std::path::PathBuf;

use super::Comparison;
use base::{Error, ErrorCode, Result};

#[derive(Default)]
pub struct FlashState {
    /// With the application's ELF. None while that is unknown.
    pub comparison: Option<Comparison>,
    /// Why this chip must not be flashed under its name.
    pub contradiction: Option<String>,
    /// A flash began erasing and did not finish.
    pub image_is_partial: bool,
    /// The record of an unfinished flash that was found on attaching.
    pub unfinished_journal: Option<PathBuf>,
}

impl FlashState {
    /// Whether the code in flash is known to be the ELF's.
    pub fn holds_the_code(&self) -> bool {
        self.comparison.as_ref().is_some_and(|comparison| comparison.code_matches)
    }

    /// Whether the code in flash is known not to be the ELF's.
    pub fn holds_other_code(&self) -> bool {
        self.comparison.as_ref().is_some_and(|comparison| !comparison.code_matches)
    }

    /// Refuses to start an image that was only partly written.
    pub fn check_whole_image(&self) -> Result<()> {
        if self.image_is_partial {
            return Err(Error::new(
                ErrorCode::FlashFailed,
                "the last flash did not finish, so flash holds a partial image",
            )
            .hint("Flash again. If another program has flashed the board since, connect with that ELF."));
        }
        Ok(())
    }
}
