//! The limits on waits, files and child processes. `docs/limits.md` states them.

use std::time::Duration;

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

// Calls

/// The longest that a caller may ask to wait.
pub const MAX_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

// Files and programs

/// A project file, `.ioc`, SVD or source file.
pub const MAX_TEXT_FILE_BYTES: usize = 32 * MIB;
/// A file that is backed up before it is replaced.
pub const MAX_BACKUP_BYTES: usize = 1024 * MIB;
/// What is read of a text that is not Unicode, to guess its encoding.
pub const ENCODING_SAMPLE_BYTES: usize = 64 * KIB;
/// The wait for another process's edit of a file.
pub const EDIT_WAIT: Duration = Duration::from_secs(120);
/// What is read of one line of a program's output.
pub const MAX_LINE_BYTES: usize = 256 * KIB;
/// What is held of the output of a program other than a build.
pub const MAX_PROGRAM_OUTPUT_BYTES: usize = MIB;
/// For a build or a vendor's program, unless the call says otherwise.
pub const DEFAULT_PROGRAM_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// How long another program may keep us from replacing a file, on Windows.
pub const BUSY_FILE_WAIT: Duration = Duration::from_secs(5);
