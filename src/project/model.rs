//! What all kinds of project have in common.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::manifest::Manifest;
use super::{discover, pair, paths, read};
use base::{Error, ErrorCode, Result, Roots};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Cmake,
    Make,
    Cargo,
    CubeIde,
    Keil,
    Iar,
    PlatformIo,
    Csolution,
    West,
}

impl Kind {
    pub fn is_an_ides(self) -> bool {
        matches!(self, Self::CubeIde | Self::Keil | Self::Iar)
    }
}

#[derive(Debug, Clone)]
pub struct Project {
    pub kind: Kind,
    /// The main file, such as `CMakeLists.txt` or `.cproject`.
    pub path: PathBuf,
    pub name: String,
    /// Never empty. Keil calls them targets, CMake presets and Cargo profiles.
    pub configurations: Vec<Configuration>,
    /// The one used when a call names none, if that is not the first.
    pub preferred: Option<String>,
    /// The IAR workspace that it is in, which gives it variables.
    pub workspace: Option<PathBuf>,
    /// What was wrong with the files, or could not be known from them.
    pub notes: Vec<String>,
}

/// Paths are as the project gives them: they may not exist, or lie outside the roots.
#[derive(Debug, Clone, Default)]
pub struct Configuration {
    pub name: String,
    pub device: Option<String>,
    pub compiler: Option<String>,
    /// Without those that are excluded from the build.
    pub sources: Vec<PathBuf>,
    pub defines: Vec<String>,
    pub include_paths: Vec<PathBuf>,
    pub linker_script: Option<PathBuf>,
    pub build_folder: Option<PathBuf>,
    pub output: Option<PathBuf>,
    pub hooks: Vec<Hook>,
    /// For CMake: the type to build with a generator that has several.
    pub build_type: Option<String>,
    /// For CMake: the arguments that configure it.
    pub configure: Vec<String>,
    /// For CMake: the arguments that build it, from `--build` on. For Make: the target that is the image.
    /// For Cargo: the `--target`, which `cargo clean` does not take from the configuration. For west: the board.
    pub build: Vec<String>,
    /// For CMake: the targets that its build preset names.
    pub targets: Vec<String>,
    /// For Make: the compiler is not asked for dependency files, so a changed header may rebuild nothing.
    pub ignores_headers: bool,
    /// It is of SW4STM32 or TrueSTUDIO, which STM32CubeIDE would first have to convert.
    pub is_for_an_older_ide: bool,
    /// It makes the secure image of TrustZone firmware.
    pub is_secure: bool,
}

/// A command of the project's own that a build runs.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Hook {
    pub when: String,
    pub command: String,
}

/// A Keil `.uvmpw`, an IAR `.eww`, or a folder with the two projects of one firmware.
#[derive(Debug, Clone)]
pub struct Workspace {
    pub kind: Kind,
    pub path: PathBuf,
    pub members: Vec<PathBuf>,
    pub batches: Vec<Batch>,
}

/// A named list of IAR projects and their configurations.
#[derive(Debug, Clone)]
pub struct Batch {
    pub name: String,
    pub steps: Vec<(String, String)>,
}

#[derive(Debug, Clone)]
pub enum Opened {
    Project(Project),
    Workspace(Workspace),
}

impl Opened {
    /// Reads a project's file, or the one project or pair of projects in or under a folder.
    pub fn at(path: &Path, roots: &Roots) -> Result<Self> {
        let (place, found) = discover::locate(path, roots)?;
        let mut opened = match found.as_slice() {
            [only] => read::file(only, roots)?,
            several => Self::Workspace(
                pair::workspace(&place, several, roots).ok_or_else(|| discover::ambiguous(&place, several, roots))?,
            ),
        };
        if let Self::Project(project) = &mut opened
            && let Some(manifest) = Manifest::of(&project.path, roots)?
        {
            project.preferred = manifest.configuration.or(project.preferred.take());
        }
        Ok(opened)
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Project(project) => &project.path,
            Self::Workspace(workspace) => &workspace.path,
        }
    }

    /// The projects to build, in order, each with its configuration.
    pub fn expand(self, configuration: Option<&str>, roots: &Roots) -> Result<Vec<(Project, Option<String>)>> {
        let workspace = match self {
            Self::Project(project) => return Ok(vec![(project, configuration.map(Into::into))]),
            Self::Workspace(workspace) => workspace,
        };
        let Some(batch) = workspace.batches.iter().find(|batch| Some(batch.name.as_str()) == configuration) else {
            let each = |member: &PathBuf| Ok((workspace.open(member, roots)?, configuration.map(Into::into)));
            return workspace.members.iter().map(each).collect();
        };
        let step = |(name, configuration): &(String, String)| {
            let member = workspace.members.iter().find(|member| paths::stem(member).eq_ignore_ascii_case(name));
            let missing = || Error::new(ErrorCode::InvalidFile, format!("the workspace has no project `{name}`"));
            Ok((workspace.open(member.ok_or_else(missing)?, roots)?, Some(configuration.clone())))
        };
        batch.steps.iter().map(step).collect()
    }
}

impl Workspace {
    fn open(&self, member: &Path, roots: &Roots) -> Result<Project> {
        let path = paths::readable(member, roots)?;
        let workspace = Some(self.path.as_path()).filter(|file| discover::is_workspace(file));
        match read::file_in(&path, workspace, roots)? {
            Opened::Project(project) if project.kind == self.kind => Ok(project),
            _ => Err(Error::new(ErrorCode::InvalidFile, format!("{} cannot be in this workspace", path.display()))),
        }
    }
}

impl Project {
    pub(super) fn new(kind: Kind, path: &Path, name: String, configurations: Vec<Configuration>) -> Self {
        Self { kind, path: path.into(), name, configurations, preferred: None, workspace: None, notes: Vec::new() }
    }

    /// Like [`Opened::at`], where only a single project will do.
    pub fn open(path: &Path, roots: &Roots) -> Result<Self> {
        match Opened::at(path, roots)? {
            Opened::Project(project) => Ok(project),
            Opened::Workspace(workspace) => match workspace.members.as_slice() {
                [only] => workspace.open(only, roots),
                members => Err(discover::ambiguous(&workspace.path, members, roots)),
            },
        }
    }

    pub fn folder(&self) -> &Path {
        paths::folder_of(&self.path)
    }

    /// The named configuration, in any case, or the default one.
    pub fn configuration(&self, name: Option<&str>) -> Result<&Configuration> {
        let all = &self.configurations;
        let wanted = name.filter(|name| !name.is_empty()).or(self.preferred.as_deref());
        let found = match wanted {
            Some("debug" | "Debug") if self.kind == Kind::Cargo => all.first(),
            Some(name) => {
                let alike = || all.iter().find(|each| each.name.eq_ignore_ascii_case(name));
                all.iter().find(|each| each.name == name).or_else(alike)
            }
            None => all.first(),
        };
        found.ok_or_else(|| {
            let names: Vec<_> = all.iter().take(30).map(|each| each.name.as_str()).collect();
            Error::invalid_argument(format!("{} has no configuration `{}`", self.name, wanted.unwrap_or("")))
                .hint(format!("It has: {}.", names.join(", ")))
        })
    }
}

impl Hook {
    /// `None` for an empty command.
    pub(super) fn new(when: &str, command: &str) -> Option<Self> {
        (!command.trim().is_empty()).then(|| Self { when: when.into(), command: command.trim().into() })
    }
}
