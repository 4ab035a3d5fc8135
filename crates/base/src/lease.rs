//! One holder for each probe, across processes. The system drops the lock when its holder dies.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;

use crate::lock::{self, Lock};
use crate::{Error, ErrorCode, Job, Result, files};

/// The holders of probes that exist only in this process.
static PRIVATE: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

pub enum Lease {
    Shared(Lock),
    Private(String),
}

impl Lease {
    /// Takes the probe whose identity is `key`, waiting up to `wait` for another holder to let go.
    pub fn take(key: &str, is_private: bool, holder: &str, wait: Duration, job: &Job) -> Result<Self> {
        if is_private { Self::private(key, holder, wait, job) } else { Self::shared(key, holder, wait, job) }
    }

    fn private(key: &str, holder: &str, wait: Duration, job: &Job) -> Result<Self> {
        let mut other = String::new();
        let lease = lock::retry(wait, job, || {
            let mut holders = PRIVATE.lock();
            if let Some(name) = holders.get(key) {
                other.clone_from(name);
                return Ok(None);
            }
            holders.insert(key.into(), holder.into());
            Ok(Some(Self::Private(key.into())))
        })?;
        lease.ok_or_else(|| busy(&other))
    }

    fn shared(key: &str, holder: &str, wait: Duration, job: &Job) -> Result<Self> {
        // The holder's name has its own file, since Windows lets nobody read a locked one.
        let holder_path = path(key, "holder")?;
        let lock = Lock::on_file(&path(key, "lock")?, wait, job)?
            .ok_or_else(|| busy(&fs::read_to_string(&holder_path).unwrap_or_else(|_| "another process".into())))?;
        let program = std::env::current_exe().ok().and_then(|path| Some(path.file_stem()?.display().to_string()));
        let holder = format!("{holder} of {} (process {})", program.unwrap_or_default(), std::process::id());
        fs::write(&holder_path, holder).map_err(|cause| Error::io("write", &holder_path, &cause))?;
        Ok(Self::Shared(lock))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Self::Private(key) = self {
            PRIVATE.lock().remove(key);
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
