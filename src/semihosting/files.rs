//! The host's files, within the one folder that the user has named.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use super::errno::Errno;
use crate::limits::{MAX_SEMIHOSTING_FILES, MAX_SEMIHOSTING_WRITTEN_BYTES};
use base::Roots;

/// Above the handles of the console.
pub(super) const FIRST_HANDLE: u32 = 8;

#[derive(Clone, Debug)]
pub struct Folder {
    pub roots: Roots,
    pub is_read_only: bool,
}

/// The files that one run has open.
#[derive(Default)]
pub(super) struct Files {
    open: BTreeMap<u32, File>,
    written_bytes: usize,
}

impl Folder {
    fn path(&self, name: &[u8], will_change: bool) -> Result<PathBuf, Errno> {
        if will_change && self.is_read_only {
            return Err(Errno::ReadOnly);
        }
        let path = self.roots.writable(str::from_utf8(name).map_err(|_| Errno::Invalid)?).map_err(|_| Errno::Denied)?;
        // Opening a pipe or a device could block the session for ever.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) { Err(Errno::Invalid) } else { Ok(path) }
    }

    pub(super) fn remove(&self, name: &[u8]) -> Result<(), Errno> {
        Ok(fs::remove_file(self.path(name, true)?)?)
    }

    pub(super) fn rename(&self, old: &[u8], new: &[u8]) -> Result<(), Errno> {
        Ok(fs::rename(self.path(old, true)?, self.path(new, true)?)?)
    }
}

impl Files {
    /// `mode` counts through `fopen`'s: `r`, `rb`, `r+` and `r+b`, then the same with `w`, and with `a`.
    pub fn open(&mut self, folder: &Folder, name: &[u8], mode: u32) -> Result<u32, Errno> {
        let (mut options, is_update) = (File::options(), mode & 2 != 0);
        match mode / 4 {
            0 => options.read(true).write(is_update),
            1 => options.read(is_update).write(true).create(true).truncate(true),
            2 => options.read(is_update).append(true).create(true),
            _ => return Err(Errno::Invalid),
        };
        let mut handles = (FIRST_HANDLE..).take(MAX_SEMIHOSTING_FILES);
        let handle = handles.find(|handle| !self.open.contains_key(handle)).ok_or(Errno::TooManyFiles)?;
        self.open.insert(handle, options.open(folder.path(name, mode >= 2)?)?);
        Ok(handle)
    }

    pub fn close(&mut self, handle: u32) -> Result<(), Errno> {
        self.open.remove(&handle).map(drop).ok_or(Errno::BadHandle)
    }

    pub fn read(&mut self, handle: u32, most: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = Vec::new();
        self.file(handle)?.take(most as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn write(&mut self, handle: u32, bytes: &[u8]) -> Result<(), Errno> {
        if self.written_bytes + bytes.len() > MAX_SEMIHOSTING_WRITTEN_BYTES {
            return Err(Errno::NoSpace);
        }
        self.written_bytes += bytes.len();
        Ok(self.file(handle)?.write_all(bytes)?)
    }

    pub fn seek(&mut self, handle: u32, position: u32) -> Result<(), Errno> {
        Ok(self.file(handle)?.seek(SeekFrom::Start(position.into())).map(drop)?)
    }

    pub fn length(&mut self, handle: u32) -> Result<u32, Errno> {
        i32::try_from(self.file(handle)?.metadata()?.len()).map(i32::cast_unsigned).map_err(|_| Errno::Invalid)
    }

    fn file(&self, handle: u32) -> Result<&File, Errno> {
        self.open.get(&handle).ok_or(Errno::BadHandle)
    }
}
