//! Turns that hold across threads and processes, and end with their holder.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::limits;
use base::{Error, ErrorCode, Job, Result, files};

const RETRY: Duration = Duration::from_millis(20);

pub(super) struct Turn {
    _locked: File,
}

impl Turn {
    /// Two copies of CubeMX would share one folder of settings.
    pub fn to_run_cubemx(job: &Job) -> Result<Self> {
        Self::wait("program", "another run of CubeMX", job)
    }

    /// For the `.ioc` files in `folder`, and for what is generated from them.
    pub fn to_write_in(folder: &Path, job: &Job) -> Result<Self> {
        let name = files::sha256_hex(folder.as_os_str().as_encoded_bytes());
        Self::wait(&name[..2], "another change", job)
    }

    fn wait(name: &str, holder: &str, job: &Job) -> Result<Self> {
        let path = files::state_folder("cubemx")?.join(format!("{name}.lock"));
        let file = File::options().create(true).truncate(false).write(true).open(&path);
        let file = file.map_err(|cause| Error::io("open", &path, &cause))?;
        let deadline = Instant::now() + limits::CUBEMX_TURN_WAIT;
        loop {
            match file.try_lock() {
                Ok(()) => return job.check().map(|()| Self { _locked: file }),
                Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &path, &cause)),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => job.sleep(RETRY)?,
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::new(ErrorCode::Timeout, format!("gave up waiting for {holder} to end")));
                }
            }
        }
    }
}
