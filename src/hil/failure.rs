//! Why a test failed, and whose fault that is.

use std::fmt;

use base::{Error, ErrorCode, text};

/// Where to look for the cause of a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// The firmware did not build, crashed, or did not do what was expected.
    Firmware,
    /// The probe, the board or an instrument is missing or not working.
    Bench,
    /// The test asked for something that cannot be done, such as reading a variable that does not exist.
    Test,
}

/// A failed call. Its `Debug` form, which a test harness prints, is the readable report.
#[derive(Clone)]
pub struct Failure {
    kind: FailureKind,
    report: String,
}

impl Failure {
    pub(super) fn new(kind: FailureKind, report: impl AsRef<str>) -> Self {
        Self { kind, report: text::for_terminal(report.as_ref()) }
    }

    /// Where to look for the cause.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }
}

#[doc(hidden)]
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_bench = error.code.is_equipment() || error.code == ErrorCode::ConsoleUnavailable;
        let kind = if is_bench { FailureKind::Bench } else { FailureKind::Test };
        Self::new(kind, format!("{error} [{}]\n{}", error.code, error.hint))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let culprit = match self.kind {
            FailureKind::Firmware => "firmware",
            FailureKind::Bench => "bench",
            FailureKind::Test => "test",
        };
        write!(f, "{culprit} failure: {}", self.report)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}
