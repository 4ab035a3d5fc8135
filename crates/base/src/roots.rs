//! The folders that tools may read and write.

use std::io;
use std::path::{Component, Path, PathBuf, Prefix};

use super::{Error, ErrorCode, Result};

/// Every path from a caller, a project file or debug information goes through here.
#[derive(Clone, Debug)]
pub struct Roots {
    base: PathBuf,
    folders: Vec<PathBuf>,
    read_only_folders: Vec<PathBuf>,
    /// The user's limit on the size of any file that is read, on top of the limit for each kind of file.
    pub max_file_bytes: Option<u64>,
}

impl Roots {
    /// Allows `folders`, or the working directory if there are none. Relative paths start at the working directory,
    /// or at the first folder when that is outside them all.
    pub fn new(folders: &[PathBuf]) -> Result<Self> {
        let canonical = |folder: &Path| real_path(folder).map_err(|e| Error::io("use the root", folder, &e));
        let working = canonical(Path::new("."))?;
        let mut folders = folders.iter().map(|folder| canonical(folder)).collect::<Result<Vec<_>>>()?;
        if folders.is_empty() {
            folders.push(working.clone());
        }
        let base = if folders.iter().any(|folder| working.starts_with(folder)) { working } else { folders[0].clone() };
        Ok(Self { base, folders, read_only_folders: Vec::new(), max_file_bytes: None })
    }

    /// Allows `folder` alone, and starts relative paths there.
    pub fn only(folder: &Path) -> Result<Self> {
        let roots = Self::new(&[folder.into()])?;
        Ok(Self { base: roots.folders[0].clone(), ..roots })
    }

    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// Where relative paths start.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// Also allows `path` itself, which a person typed on the command line.
    pub fn allow(&mut self, path: &Path) {
        self.folders.extend(std::path::absolute(path).and_then(|path| resolve(&path)));
    }

    /// Also allows reading under `folder`, such as a vendor's installation.
    pub fn allow_reading(&mut self, folder: &Path) {
        self.read_only_folders.extend(resolve(folder));
    }

    /// The real path of an existing file or folder that may be read.
    pub fn readable(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let real = self.under(path.as_ref(), self.folders.iter().chain(&self.read_only_folders))?;
        let metadata = real.metadata().map_err(|cause| Error::io("open", &real, &cause))?;
        if let Some(limit) = self.max_file_bytes.filter(|limit| metadata.is_file() && metadata.len() > *limit) {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("{} is larger than {limit} bytes", real.display()),
            )
            .hint("Ask the user to raise STMCP_MAX_FILE_SIZE_BYTES."));
        }
        Ok(real)
    }

    /// The real path of a file or folder that may be written. It need not exist.
    pub fn writable(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        self.under(path.as_ref(), self.folders.iter())
    }

    /// `path` as results show it: short, and accepted back as an argument.
    pub fn display(&self, path: &Path) -> String {
        match path.strip_prefix(&self.base) {
            Ok(relative) if relative.as_os_str().is_empty() => ".".into(),
            Ok(relative) => relative.display().to_string(),
            Err(_) => path.display().to_string(),
        }
    }

    fn under<'a>(&self, path: &Path, mut folders: impl Iterator<Item = &'a PathBuf>) -> Result<PathBuf> {
        let mut joined = self.base.join(path);
        // Merely looking at `\\host\share` makes Windows log in to that host.
        if let Some(Component::Prefix(prefix)) = joined.components().next()
            && !matches!(prefix.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_))
            && !self.folders.iter().chain(&self.read_only_folders).any(|folder| joined.starts_with(folder))
        {
            return Err(Error::new(ErrorCode::PathNotAllowed, format!("{} is not on this machine", path.display())));
        }
        if let Some(text) = path.to_str().filter(|text| text.contains('\\') && !joined.exists()) {
            joined = self.base.join(text.replace('\\', "/"));
        }
        let real = resolve(&joined).map_err(|cause| Error::io("resolve", path, &cause))?;
        if folders.any(|folder| real.starts_with(folder)) {
            return Ok(real);
        }
        let allowed: Vec<_> = self.folders.iter().map(|folder| folder.display().to_string()).collect();
        let message = format!("{} is outside the allowed roots ({})", path.display(), allowed.join(", "));
        Err(Error::new(ErrorCode::PathNotAllowed, message))
    }
}

/// Resolves links and `..` in an absolute path whose last parts may not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            Component::Prefix(_) | Component::RootDir => real.push(component),
            Component::Normal(name) => {
                real.push(name);
                // A dangling link fails here, so nothing can be created through one.
                if real.symlink_metadata().is_ok() {
                    real = real_path(&real)?;
                }
            }
        }
    }
    Ok(real)
}

/// Windows resolves a mapped drive to `\\?\UNC\host\share`, which compilers, make and the IDEs cannot use. Such a path
/// keeps its drive letter, and one that was given as `\\host\share` keeps that.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    let real = dunce::canonicalize(path)?;
    if !matches!(real.components().next(), Some(Component::Prefix(it)) if matches!(it.kind(), Prefix::VerbatimUNC(..)))
    {
        return Ok(real);
    }
    let given = std::path::absolute(path)?;
    let top = given.ancestors().last().unwrap_or(&given);
    Ok(real.strip_prefix(std::fs::canonicalize(top)?).map_or(real.clone(), |rest| top.join(rest)))
}
