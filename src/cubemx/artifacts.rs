//! Whether what CubeMX generated is a whole project for its toolchain, that refers to nothing outside itself.

use std::path::Path;

use super::diagnostic::has_error;
use super::{Code, Diagnostic, Toolchain, some_of, tree};
use crate::chip::fits;
use crate::project::read::cubeide;
use crate::project::{self, paths, xml};
use base::{Result, Roots, files};

/// What every project needs, and the names that such a file has.
const REQUIRED: [(&str, &str); 4] = [
    ("main.c", "main.c"),
    ("main.h", "main.h"),
    ("a CMSIS core header", "core_cm*.h"),
    ("a HAL or LL source file", "stm32*_hal*.c stm32*_ll_*.c"),
];

pub(super) struct Project<'a> {
    pub folder: &'a Path,
    pub names: &'a [String],
    pub name: &'a str,
    pub toolchain: Toolchain,
}

/// The pattern of the file that a build starts from.
pub(super) fn main_file_pattern(toolchain: Toolchain) -> &'static str {
    match toolchain {
        Toolchain::CubeIde => ".cproject",
        Toolchain::CMake => "CMakeLists.txt",
        Toolchain::Makefile => "Makefile",
        Toolchain::Keil => "*.uvprojx",
        Toolchain::Iar => "*.ewp",
    }
}

/// The one of `names` nearest the top whose last part fits `patterns`, and that is in no library.
pub(super) fn nearest<'a>(names: impl IntoIterator<Item = &'a str>, patterns: &str) -> Option<&'a str> {
    let own = names.into_iter().filter(|name| !tree::is_library(name) && fits(patterns, last_part(name)));
    own.min_by_key(|name| name.matches('/').count())
}

fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

fn folder_part(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl Project<'_> {
    /// Adds what is wrong to `found`. Gives the relative path of the toolchain's project, if there is one.
    pub fn check(&self, found: &mut Vec<Diagnostic>) -> Option<String> {
        let pattern = main_file_pattern(self.toolchain);
        let Some(main_file) = self.nearest(pattern) else {
            found.push(Code::ArtifactsMissing.saying(format!(
                "CubeMX wrote no {pattern}. It writes the .ioc alone when the firmware package is not installed"
            )));
            return None;
        };
        let linker_script = matches!(self.toolchain, Toolchain::CMake | Toolchain::Makefile);
        let required = REQUIRED.into_iter().chain(linker_script.then_some(("a linker script", "*.ld")));
        let is_absent = |(_, patterns): &(&str, &str)| !self.names.iter().any(|name| fits(patterns, last_part(name)));
        let absent: Vec<&str> = required.filter(is_absent).map(|(what, _)| what).collect();
        if !absent.is_empty() {
            found.push(Code::RequiredFilesMissing.saying(format!("the project lacks {}", some_of(absent))));
        }
        let mut main_folder = folder_part(main_file);
        if self.toolchain == Toolchain::CubeIde {
            // In a dual-core layout the top project has a `.project` and no `.cproject`.
            let description = self.nearest(".project");
            main_folder = description.map_or(main_folder, folder_part);
            match description {
                Some(top) => self.check_descriptions(top, found),
                None => found.push(Code::MetadataMissing.saying("CubeMX wrote no Eclipse .project file")),
            }
        }
        if !has_error(found) {
            found.extend(self.check_sources(main_file).unwrap_or_else(|error| {
                Some(Code::ProjectUnreadable.saying(format!("this project may not build: {error}")))
            }));
        }
        Some(main_folder.to_owned())
    }

    fn nearest(&self, patterns: &str) -> Option<&str> {
        nearest(self.names.iter().map(String::as_str), patterns)
    }

    fn check_descriptions(&self, top: &str, found: &mut Vec<Diagnostic>) {
        let (mut invalid, mut outside, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for file in self.names.iter().filter(|name| last_part(name) == ".project" && !tree::is_library(name)) {
            let path = self.folder.join(file);
            let read =
                files::read_text(&path).and_then(|text| xml::Document::parse(&text, cubeide::DESCRIPTION_ROOT, &path));
            let description = match read.map_err(|error| error.message) {
                Ok(description) if description.faults.is_empty() => description.root,
                broken => {
                    let why = broken.map_or_else(|why| why, |description| description.faults.join("; "));
                    found.push(Code::MetadataInvalid.saying(format!("{file}: {why}")));
                    continue;
                }
            };
            let own = description.text_at("name");
            if file == top && own != self.name {
                found.push(Code::NameMismatch.saying(format!("the project is called `{own}`, not `{}`", self.name)));
            }
            for link in description.all(cubeide::LINKS) {
                let name = link.text_at("name").to_owned();
                match cubeide::link_target(link, paths::folder_of(&path)) {
                    None if link.text_at("locationURI").starts_with("virtual:") => {}
                    Some(target) if target.starts_with(self.folder) => {
                        missing.extend((!target.exists()).then_some(name))
                    }
                    Some(target) if target.has_root() || target.to_string_lossy().contains(':') => outside.push(name),
                    _ => invalid.push(name),
                }
            }
        }
        for (code, names, what) in [
            (Code::LinkInvalid, invalid, "cannot be resolved"),
            (Code::LinkUnsafe, outside, "lead out of the project"),
            (Code::LinkMissing, missing, "lead to no file"),
        ] {
            found.extend((!names.is_empty()).then(|| code.saying(format!("these links {what}: {}", some_of(names)))));
        }
    }

    /// Reads the project as a build would.
    fn check_sources(&self, main_file: &str) -> Result<Option<Diagnostic>> {
        let roots = Roots::only(self.folder)?;
        let project = project::Project::open(&self.folder.join(main_file), &roots)?;
        let sources = project.configuration(None)?.sources.iter().filter(|source| source.starts_with(self.folder));
        let absent = sources.filter(|source| paths::readable(source, &roots).is_err());
        let absent = some_of(absent.map(|source| paths::relative(self.folder, source)));
        Ok((!absent.is_empty()).then(|| Code::RequiredFilesMissing.saying(format!("{main_file} needs {absent}"))))
    }
}
