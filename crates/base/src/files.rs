//! Reading with limits and writing atomically. Check a path with `Roots` first.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::{Error, ErrorCode, Result, limits, text, variable};

/// Opens an ordinary file of at most `limit` bytes. A FIFO or device is refused, since opening one can block.
pub fn open(path: &Path, limit: usize) -> Result<File> {
    let metadata = path.metadata().map_err(|cause| Error::io("read", path, &cause))?;
    if !metadata.is_file() {
        return Err(Error::invalid_argument(format!("{} is not an ordinary file", path.display())));
    }
    if metadata.len() > limit as u64 {
        let message = format!("{} has {} bytes, over the limit of {limit}", path.display(), metadata.len());
        return Err(Error::new(ErrorCode::LimitExceeded, message).hint("Check that this is the file you meant."));
    }
    File::open(path).map_err(|cause| Error::io("read", path, &cause))
}

pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let file = open(path, limit)?;
    let mut bytes = Vec::with_capacity(file.metadata().map_or(0, |metadata| limit.min(metadata.len() as usize)));
    file.take(limit as u64).read_to_end(&mut bytes).map_err(|cause| Error::io("read", path, &cause))?;
    Ok(bytes)
}

/// Like [`read`], with no second copy of a large file.
pub fn read_shared(path: &Path, limit: usize) -> Result<Arc<[u8]>> {
    let mut file = open(path, limit)?;
    let length = file.metadata().map_or(0, |metadata| limit.min(metadata.len() as usize));
    let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, length).collect();
    file.read_exact(Arc::make_mut(&mut bytes)).map_err(|cause| Error::io("read", path, &cause))?;
    Ok(bytes)
}

/// Reads a text file in whatever encoding it was saved.
pub fn read_text(path: &Path) -> Result<String> {
    Ok(text::decode(&read(path, limits::MAX_TEXT_FILE_BYTES)?).0)
}

/// Replaces or creates `path` so that a crash leaves the old contents or the new. Permissions are kept.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // Created like any other file, so that the umask decides a new file's permissions.
        let mut staged = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        staged.write_all(contents)?;
        if let Ok(old) = path.metadata() {
            if !old.is_file() {
                return Err(io::Error::other("it is not an ordinary file"));
            }
            staged.as_file().set_permissions(old.permissions())?;
        }
        staged.as_file().sync_all()?;
        staged.persist(path)?;
        // Makes the rename durable where folders can be opened at all.
        File::open(folder).map_or(Ok(()), |folder| folder.sync_all().or(Ok(())))
    };
    write().map_err(|cause| Error::io("write", path, &cause))
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The per-user folder `name` for what outlives a call: leases, logs, saved flash sectors.
pub fn state_folder(name: &str) -> Result<PathBuf> {
    let default = || dirs::data_local_dir().unwrap_or_else(std::env::temp_dir).join("stm32-mcp");
    let folder = variable(&["STM32_MCP_STATE_DIR"]).map_or_else(default, PathBuf::from).join(name);
    fs::create_dir_all(&folder).map_err(|cause| {
        Error::io("create", &folder, &cause).hint("Set STM32_MCP_STATE_DIR to a folder that you can write.")
    })?;
    Ok(folder)
}
