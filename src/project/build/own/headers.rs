//! Finds the headers that a source names in a way that only Windows accepts: in another case, with backslashes, or
//! through a folder that does not exist.
//!
//! Each gets a file of that very name which includes the real one. They are made anew whenever their source is compiled.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::records::values_of;
use crate::project::paths;
use crate::project::plan::Command;
use base::{Error, Result, Roots, files};

/// The folder that GCC searches lies this deep, so that a name which starts with `..` stays among our files.
const DEPTH: &str = "1/2/3/4/5/6/7/8";

pub(super) struct Aliases<'a> {
    command: &'a Command,
    build_folder: &'a Path,
    top: PathBuf,
    /// A warning for each alias.
    pub warnings: String,
}

impl<'a> Aliases<'a> {
    /// Removes those of the last compilation.
    pub(super) fn new(command: &'a Command, build_folder: &'a Path) -> Result<Self> {
        let top = paths::join(build_folder, &format!("{}.headers", command.output));
        if top.symlink_metadata().is_ok() {
            std::fs::remove_dir_all(&top).map_err(|cause| Error::io("remove", &top, &cause))?;
        }
        Ok(Self { command, build_folder, top, warnings: String::new() })
    }

    pub(super) fn flag(&self) -> Option<String> {
        (!self.warnings.is_empty()).then(|| format!("-I{}", self.top.join(DEPTH).display()))
    }

    /// Adds an alias for the header that GCC's `output` misses. False if there is none to add.
    pub(super) fn add(&mut self, output: &str, roots: &Roots) -> Result<bool> {
        static MISSING: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^(.+):(\d+):\d+: fatal error: (.+): No such file or directory$")
                .expect("the pattern is valid")
        });
        let Some((_, [source, line, name])) = MISSING.captures(output).map(|found| found.extract()) else {
            return Ok(false);
        };
        let beside = self.build_folder.join(paths::folder_of(source.as_ref()));
        let folders = [beside].into_iter().chain(values_of("-I", self.command).map(|it| self.build_folder.join(it)));
        let mut found = folders.filter_map(|folder| paths::readable(&paths::join(&folder, name), roots).ok());
        let real = match found.find(|file| file.is_file()) {
            Some(file) => file.to_string_lossy().into_owned(),
            None if is_in_the_library(name) => name.to_ascii_lowercase(),
            None => return Ok(false),
        };
        let folder = self.top.join(DEPTH);
        let alias = folder.join(name);
        let stays_inside = alias.starts_with(&folder) && name.matches("..").count() <= DEPTH.split('/').count();
        if !stays_inside || alias.exists() || real.contains(['"', '\n']) {
            return Ok(false);
        }
        files::create_private_folder(&folder)?;
        files::write_atomically(&alias, format!("#include \"{real}\"\n").as_bytes())?;
        let shown = roots.display(real.as_ref());
        self.warnings += &format!("{source}:{line}: warning: `{name}` is taken to mean {shown}, as on Windows\n");
        Ok(true)
    }
}

fn is_in_the_library(name: &str) -> bool {
    const HEADERS: &str =
        "assert ctype errno float inttypes limits math stdarg stdbool stddef stdint stdio stdlib string time";
    name.to_ascii_lowercase().strip_suffix(".h").is_some_and(|stem| HEADERS.split(' ').any(|known| known == stem))
}
