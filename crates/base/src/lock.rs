//! The one lock between threads and between one user's processes. The system drops it when its holder dies.

use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::{Error, ErrorCode, Job, Result, files, limits};

const RETRY: Duration = Duration::from_millis(10);

/// Held until it is dropped.
pub struct Lock(File);

impl Lock {
    /// Take this around reading, changing and writing any of the user's files. Edits are brief, so one lock serves them
    /// all, however links and spellings name a file.
    pub fn for_edits(job: &Job) -> Result<Self> {
        Self::take("edits", "another edit", limits::EDIT_WAIT, job)
    }

    /// Takes the lock called `name`. `rival` says who may hold it, such as "another build".
    pub fn take(name: impl AsRef<OsStr>, rival: &str, patience: Duration, job: &Job) -> Result<Self> {
        let name = &files::sha256_hex(name.as_ref().as_encoded_bytes())[..16];
        let path = files::state_folder("locks")?.join(name);
        job.check()?;
        if let Some(lock) = Self::on_file(&path, Duration::ZERO, job)? {
            return Ok(lock);
        }
        job.report(format!("waiting for {rival}"), 0, None);
        Self::on_file(&path, patience, job)?
            .ok_or_else(|| Error::new(ErrorCode::Timeout, format!("{rival} is still running")))
    }

    /// Locks the file at `path`, which is created if need be. `None` means that it was still held after `patience`.
    pub fn on_file(path: &Path, patience: Duration, job: &Job) -> Result<Option<Self>> {
        let file = File::options().create(true).truncate(false).write(true).open(path);
        let file = file.map_err(|cause| Error::io("open", path, &cause))?;
        let locked = retry(patience, job, || match file.try_lock() {
            Ok(()) => Ok(Some(())),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", path, &cause)),
        })?;
        Ok(locked.map(|()| Self(file)))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is just being started shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// Repeats `attempt` until it gives something, fails, or `patience` is over.
pub(crate) fn retry<T>(
    patience: Duration,
    job: &Job,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let started = Instant::now();
    loop {
        match attempt()? {
            None if started.elapsed() < patience => job.sleep(RETRY)?,
            outcome => return Ok(outcome),
        }
    }
}
