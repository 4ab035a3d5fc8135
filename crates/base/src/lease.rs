//! One holder for each probe, across processes. The system drops the lock when its holder dies.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{Error, ErrorCode, Job, Result, files};

/// The holders of probes that exist only in this process.
static PRIVATE: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

pub enum Lease {
    Shared(File),
    Private(String),
}

impl Lease {
    /// Takes the probe whose identity is `key`, waiting up to `wait` for another holder to let go.
    pub fn take(key: &str, is_private: bool, holder: &str, wait: Duration, job: &Job) -> Result<Self> {
        let started = Instant::now();
        loop {
            match if is_private { Self::try_private(key, holder) } else { Self::try_shared(key, holder) } {
                Err(busy) if busy.code == ErrorCode::DeviceBusy && started.elapsed() < wait => {
                    job.sleep(Duration::from_millis(25))?
                }
                result => return result,
            }
        }
    }

    fn try_private(key: &str, holder: &str) -> Result<Self> {
        let mut holders = PRIVATE.lock();
        if let Some(other) = holders.get(key) {
            return Err(busy(other));
        }
        holders.insert(key.into(), holder.into());
        Ok(Self::Private(key.into()))
    }

    fn try_shared(key: &str, holder: &str) -> Result<Self> {
        // The holder's name has its own file, since Windows lets nobody read a locked one.
        let (lock_path, holder_path) = (path(key, "lock")?, path(key, "holder")?);
        let file = File::options().create(true).truncate(false).write(true).open(&lock_path);
        let file = file.map_err(|cause| Error::io("open", &lock_path, &cause))?;
        file.try_lock().map_err(|failure| match failure {
            TryLockError::Error(cause) => Error::io("lock", &lock_path, &cause),
            TryLockError::WouldBlock => {
                busy(&fs::read_to_string(&holder_path).unwrap_or_else(|_| "another process".into()))
            }
        })?;
        let program = std::env::current_exe().ok().and_then(|path| Some(path.file_stem()?.display().to_string()));
        let holder = format!("{holder} of {} (process {})", program.unwrap_or_default(), std::process::id());
        fs::write(&holder_path, holder).map_err(|cause| Error::io("write", &holder_path, &cause))?;
        Ok(Self::Shared(file))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        match self {
            // Closing is not enough while a child process that is just being started shares the descriptor.
            Self::Shared(file) => drop(file.unlock()),
            Self::Private(key) => drop(PRIVATE.lock().remove(key)),
        }
    }
}

fn busy(holder: &str) -> Error {
    Error::new(ErrorCode::DeviceBusy, format!("the probe is held by {holder}"))
}

/// The file with this `extension` that belongs to the probe whose identity is `key`.
pub fn path(key: &str, extension: &str) -> Result<PathBuf> {
    let name = &files::sha256_hex(key.as_bytes())[..16];
    Ok(files::state_folder("probes")?.join(format!("{name}.{extension}")))
}
