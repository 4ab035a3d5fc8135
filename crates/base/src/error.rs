//! The one error type: a stable code, the cause and the next step.

use std::path::Path;
use std::{fmt, io};

use schemars::JsonSchema;
use serde::Serialize;

use super::{ErrorCode, Means};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call could not run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Error {
    pub code: ErrorCode,
    pub message: String,
    pub hint: String,
    pub retryable: bool,
    #[serde(skip)]
    pub means: Option<Means>,
}

impl Error {
    /// An error with its code's general hint. Give a better one with [`Error::hint`] where there is one.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            hint: code.hint().into(),
            retryable: code.retryable(),
            means: code.means(),
        }
    }

    pub fn invalid_argument(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidArgument, message)
    }

    /// A failure to `action` (such as "read") the file at `path`.
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let code = if cause.kind() == io::ErrorKind::NotFound { ErrorCode::FileNotFound } else { ErrorCode::IoError };
        Self::new(code, format!("cannot {action} {}: {cause}", path.display()))
    }

    /// What a caught panic said.
    pub fn from_panic(payload: &(dyn std::any::Any + Send)) -> Self {
        let said = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Self::new(ErrorCode::Internal, format!("panic: {}", said.unwrap_or("no message")))
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        self.hint_by(None, hint)
    }

    /// A hint whose last sentence is an instruction that `means` carries out.
    #[must_use]
    pub fn hint_by(self, means: impl Into<Option<Means>>, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), means: means.into(), ..self }
    }

    /// Makes the hint list the `known` names nearest to `wrong`, if any is near.
    #[must_use]
    pub fn suggest<S: AsRef<str>>(self, wrong: &str, known: impl IntoIterator<Item = S>) -> Self {
        match super::text::nearest(wrong, known).join(", ") {
            names if names.is_empty() => self,
            names => self.hint(format!("Did you mean {names}?")),
        }
    }

    /// Puts what was being done in front of the cause.
    #[must_use]
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.message = format!("{doing}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
