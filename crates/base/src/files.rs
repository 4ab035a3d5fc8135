//! Reading with limits, writing atomically, and backups. Check a path with `Roots` first.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use sha2::{Digest, Sha256};

use super::encoding::{Encoding, TextEncoding};
use super::{Error, ErrorCode, Result, limits, variable};

pub const BACKUP_FOLDER: &str = ".stm32-mcp-backups";
/// Ends the name of a file that is still being written. A killed process can leave one behind.
pub const STAGED_SUFFIX: &str = ".stm32-mcp-staged";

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
    Ok(read_text_as(path, None)?.0)
}

/// The same, in the encoding that a caller `named` if any. Also gives the encoding that was used.
pub fn read_text_as(path: &Path, named: Option<&'static Encoding>) -> Result<(String, TextEncoding)> {
    let bytes = read(path, limits::MAX_TEXT_FILE_BYTES)?;
    let saved_as = TextEncoding::choose(&bytes, named).map_err(|error| error.context(path.display()))?;
    let mut text = saved_as.decode(&bytes);
    // An editor that crashed can leave padding at the end.
    text.truncate(text.trim_end_matches('\0').len());
    check_text(&text, path).map(|()| (text, saved_as))
}

/// Refuses what was decoded from a binary file.
pub fn check_text(decoded: &str, path: &Path) -> Result<()> {
    if decoded.contains('\0') {
        let message = format!("{} is not a text file, or is UTF-16 with no byte order mark", path.display());
        return Err(Error::new(ErrorCode::InvalidFile, message).hint("If it is text, save it as UTF-8."));
    }
    Ok(())
}

/// Replaces or creates `path` so that a crash leaves the old contents or the new. Its permissions and owner are kept.
/// This makes no backup: for a file in the user's folders, see [`save`].
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    write_like(path, contents, path.metadata().ok().as_ref())
}

/// Writes a new file beside `path`, with the permissions and owner of `model`, and renames it over `path`.
fn write_like(path: &Path, contents: &[u8], model: Option<&Metadata>) -> Result<()> {
    let write = || -> io::Result<()> {
        if model.is_some_and(|model| !model.is_file()) {
            return Err(io::Error::other("it is not an ordinary file"));
        }
        let folder = folder_of(path);
        fs::create_dir_all(folder)?;
        let mut staged =
            tempfile::Builder::new().suffix(STAGED_SUFFIX).make_in(folder, |name| create_like(name, model))?;
        staged.write_all(contents)?;
        staged.as_file().sync_all()?;
        rename_patiently(staged.into_temp_path(), path)?;
        // Makes the rename durable where folders can be opened at all.
        File::open(folder).map_or(Ok(()), |folder| folder.sync_all().or(Ok(())))
    };
    write().map_err(|cause| Error::io("write", path, &cause))
}

/// On Windows a file cannot be replaced while an editor, an indexer or a virus scanner has it open, which is seldom long.
fn rename_patiently(mut staged: tempfile::TempPath, path: &Path) -> io::Result<()> {
    const SHARING_VIOLATION: i32 = 32;
    let deadline = Instant::now() + limits::BUSY_FILE_WAIT;
    loop {
        let Err(failure) = staged.persist(path) else { return Ok(()) };
        let is_busy = failure.error.kind() == io::ErrorKind::PermissionDenied
            || failure.error.raw_os_error() == Some(SHARING_VIOLATION);
        if !cfg!(windows) || !is_busy || Instant::now() > deadline {
            return Err(failure.error);
        }
        staged = failure.path;
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// With no `model`, the umask decides the permissions.
fn create_like(path: &Path, model: Option<&Metadata>) -> io::Result<File> {
    let Some(model) = model else { return File::create_new(path) };
    let mut options = File::options();
    // Private from the start, since permissions are checked only when a file is opened.
    #[cfg(unix)]
    options.mode(0o600);
    let file = options.write(true).create_new(true).open(path)?;
    // Only root may give a file away, but anyone may choose among their own groups.
    #[cfg(unix)]
    let _ = fchown(&file, Some(model.uid()), Some(model.gid())).or_else(|_| fchown(&file, None, Some(model.gid())));
    file.set_permissions(model.permissions()).map(|()| file)
}

/// Gives one of the user's files new contents. A file with other hard links is written in place, so that they all
/// change; a crash can then leave it half written, so back it up first. Any other is replaced atomically.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    check_replaceable(path)?;
    if !has_other_links(path) {
        return write_atomically(path, contents);
    }
    let write = || {
        let mut file = File::options().write(true).open(path)?;
        file.write_all(contents)?;
        file.set_len(contents.len() as u64)?;
        file.sync_all()
    };
    write().map_err(|cause| Error::io("write", path, &cause))
}

/// A rename would replace a read-only file without complaint.
pub fn check_replaceable(path: &Path) -> Result<()> {
    if path.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
        return Err(Error::new(ErrorCode::IoError, format!("{} is read-only", path.display())));
    }
    Ok(())
}

#[cfg(unix)]
fn has_other_links(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.nlink() > 1)
}

#[cfg(windows)]
fn has_other_links(path: &Path) -> bool {
    File::open(path).and_then(|file| winapi_util::file::information(&file)).is_ok_and(|it| it.number_of_links() > 1)
}

/// Writes a file in the user's folders. Gives the backup of the file that it replaced, if there was one.
pub fn save(path: &Path, contents: &[u8]) -> Result<Option<PathBuf>> {
    check_replaceable(path)?;
    let backup = path.exists().then(|| back_up(path)).transpose()?;
    replace(path, contents).map(|()| backup)
}

/// Copies a file to the backup folder beside it, under a new name that no `*.c` or the like matches.
pub fn back_up(path: &Path) -> Result<PathBuf> {
    let (folder, name) = (backup_folder(folder_of(path))?, path.file_name().unwrap_or_default().display());
    let mut time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    loop {
        let backup = folder.join(format!("{name}.{time}.bak"));
        if backup.symlink_metadata().is_err() {
            return copy(path, &backup).map(|()| backup);
        }
        time += 1;
    }
}

/// Removes a backup that is no longer needed, and its folder if that holds no other.
pub fn discard_backup(backup: &Path) {
    let folder = folder_of(backup);
    if fs::remove_file(backup).is_ok() && fs::read_dir(folder).is_ok_and(|entries| entries.count() == 1) {
        let _ = fs::remove_file(folder.join(".gitignore")).and_then(|()| fs::remove_dir(folder));
    }
}

/// Copies a file atomically, with its permissions and owner.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let model = from.metadata().map_err(|cause| Error::io("read", from, &cause))?;
    write_like(to, &read(from, limits::MAX_BACKUP_BYTES)?, Some(&model))
}

/// Makes the backup folder in `folder`, which git is told to ignore.
pub fn backup_folder(folder: &Path) -> Result<PathBuf> {
    let backups = folder.join(BACKUP_FOLDER);
    if backups.is_symlink() {
        let message = format!("{} is a link, which could lead outside the allowed roots", backups.display());
        return Err(Error::new(ErrorCode::PathNotAllowed, message).hint("Remove the link."));
    }
    let ignore = backups.join(".gitignore");
    if ignore.symlink_metadata().is_err() {
        write_atomically(&ignore, b"*\n")?;
    }
    Ok(backups)
}

/// Creates `folder` and its missing parents, for this user's eyes only.
pub fn create_private_folder(folder: &Path) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(folder).map_err(|cause| Error::io("create", folder, &cause))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The per-user folder `name` for what outlives a call: leases, logs, saved flash sectors.
pub fn state_folder(name: &str) -> Result<PathBuf> {
    let default = || dirs::data_local_dir().unwrap_or_else(std::env::temp_dir).join("stm32-mcp");
    let folder = variable(&["STM32_MCP_STATE_DIR"]).map_or_else(default, PathBuf::from).join(name);
    create_private_folder(&folder)
        .map_err(|error| error.hint("Set STM32_MCP_STATE_DIR to a folder that you can write."))?;
    Ok(folder)
}
