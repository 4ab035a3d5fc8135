//! Changes Keil, IAR and STM32CubeIDE projects by splicing their text, so that all else stays byte for byte.

mod cubeide;
mod iar;
mod keil;
mod splice;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::saved::SavedText;
use super::xml::Element;
use super::{Kind, Project, paths};
use base::encoding::Encoding;
use base::lock::Lock;
use base::{Error, ErrorCode, Job, Result, Roots, files};
pub use splice::{Splices, XmlFile};

/// Each change reads the project's text anew, so sources, which come by the hundred, make one change together.
#[derive(Debug, Clone)]
pub enum Change {
    AddSources {
        paths: Vec<PathBuf>,
        group: Option<String>,
    },
    RemoveSources(Vec<PathBuf>),
    /// `NAME` or `NAME=value`. It replaces another value of the same name.
    AddDefine(String),
    RemoveDefine(String),
    AddIncludePath(PathBuf),
    RemoveIncludePath(PathBuf),
    SetOption {
        name: String,
        value: String,
    },
}

/// A value that a project stores, under the name by which an edit can set it.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct StoredOption {
    pub name: String,
    pub value: String,
}

/// The edited text of a project's files, not yet saved.
pub struct Edit {
    files: Vec<XmlFile>,
}

impl Edit {
    /// Makes `changes` to one configuration, or to all. `named` is the files' encoding, if the caller gave it.
    pub fn new(
        project: &Project,
        configuration: Option<&str>,
        changes: &[Change],
        named: Option<&'static Encoding>,
        roots: &Roots,
    ) -> Result<Self> {
        let only = configuration.map(|name| project.configuration(Some(name))).transpose()?;
        let scope = Scope { project, only: only.map(|only| only.name.as_str()), roots };
        let mut files = open(project, named, roots)?;
        for change in changes {
            change.check(project.kind)?;
            let found = match (project.kind, files.as_mut_slice()) {
                (Kind::Keil, [file]) => file.edit(|root, splices| keil::apply(change, &scope, root, splices))?,
                (Kind::Iar, [file]) => file.edit(|root, splices| iar::apply(change, &scope, root, splices))?,
                (_, [settings, description]) => cubeide::apply(change, &scope, settings, description)?,
                _ => false,
            };
            if !found {
                return Err(change.not_found(&scope));
            }
        }
        Ok(Self { files })
    }

    /// The hash of the files as they are on disk, concatenated.
    pub fn sha256(&self) -> String {
        files::sha256_hex(&self.files.iter().map(|file| file.saved.original()).collect::<Vec<_>>().concat())
    }

    pub fn guessed_encoding(&self) -> Option<&'static str> {
        self.files.iter().find_map(|file| file.saved.saved_as().guessed())
    }

    /// Empty when the project already is as asked.
    pub fn diff(&self, roots: &Roots) -> Result<String> {
        let mut diff = String::new();
        for file in self.changed()? {
            let (old, new) = (file.saved_as().decode(file.original()), file.saved_as().decode(&file.to_bytes()?));
            let name = roots.display(&file.path);
            diff += &similar::TextDiff::from_lines(&old, &new)
                .unified_diff()
                .context_radius(1)
                .header(&name, &name)
                .to_string();
        }
        Ok(diff.replace('\r', ""))
    }

    /// Saves the files if they are still those that `expected_sha256` was made from. Gives the backups.
    pub fn save(&self, expected_sha256: &str, job: &Job) -> Result<Vec<PathBuf>> {
        let _turn = Lock::for_edits(job)?;
        let is_current = |file: &XmlFile| std::fs::read(&file.saved.path).is_ok_and(|now| now == file.saved.original());
        if !self.sha256().eq_ignore_ascii_case(expected_sha256.trim()) || !self.files.iter().all(is_current) {
            return Err(Error::new(
                ErrorCode::StaleHash,
                "the project is not the one that expected_sha256 was made from",
            ));
        }
        match self.changed()?.as_slice() {
            [] => Ok(Vec::new()),
            [only] => Ok(vec![only.save()?]),
            several => {
                let (backups, transaction) = SavedText::save_together(several, "an edit of a project", false, job)?;
                transaction.commit().map(|()| backups)
            }
        }
    }

    fn changed(&self) -> Result<Vec<&SavedText>> {
        let differs = |file| SavedText::to_bytes(file).map(|bytes| (bytes != file.original()).then_some(file));
        self.files.iter().filter_map(|file| differs(&file.saved).transpose()).collect()
    }
}

/// The options of `configuration` that an edit can set.
pub fn options(project: &Project, configuration: &str, roots: &Roots) -> Result<Vec<StoredOption>> {
    let scope = Scope { project, only: Some(configuration), roots };
    let root = open(project, None, roots)?.first().map(XmlFile::root).transpose()?.unwrap_or_default();
    let stored = match project.kind {
        Kind::Keil => keil::targets(&scope, &root).flat_map(keil::options).collect::<Vec<_>>(),
        Kind::Iar => iar::configurations(&scope, &root).flat_map(iar::options).collect(),
        _ => cubeide::configurations(&scope, &root).flat_map(cubeide::options).collect(),
    };
    let value = |element: &Element| match project.kind {
        Kind::CubeIde => element.attribute("value").into(),
        Kind::Iar => iar::value(element),
        _ => element.text.clone(),
    };
    Ok(stored.into_iter().map(|(name, element)| StoredOption { name, value: value(element) }).collect())
}

fn open(project: &Project, named: Option<&'static Encoding>, roots: &Roots) -> Result<Vec<XmlFile>> {
    use super::read::{cubeide, iar, keil};
    let main = |root| XmlFile::open(&project.path, root, named, roots);
    Ok(match project.kind {
        Kind::Keil => vec![main(keil::ROOT)?],
        Kind::Iar => vec![main(iar::ROOT)?],
        Kind::CubeIde => {
            let description = project.path.with_file_name(".project");
            vec![main(cubeide::ROOT)?, XmlFile::open(&description, cubeide::DESCRIPTION_ROOT, named, roots)?]
        }
        _ => {
            return Err(Error::new(ErrorCode::Unsupported, "only Keil, IAR and STM32CubeIDE projects store options")
                .hint(format!("Edit {} as text.", paths::file_name(&project.path))));
        }
    })
}

impl Project {
    pub fn file_to_add(&self, written: &str, roots: &Roots) -> Result<PathBuf> {
        let refusal = || Error::invalid_argument(format!("`{written}` is not a file")).hint("Name each source file.");
        Some(self.existing_path(written, roots)?).filter(|path| path.is_file()).ok_or_else(refusal)
    }

    pub fn folder_to_add(&self, written: &str, roots: &Roots) -> Result<PathBuf> {
        let refusal =
            || Error::invalid_argument(format!("`{written}` is not a folder")).hint("Name the headers' folder.");
        Some(self.existing_path(written, roots)?).filter(|path| path.is_dir()).ok_or_else(refusal)
    }

    /// A path to add, from the working directory as in every tool, or else from the project's folder.
    fn existing_path(&self, written: &str, roots: &Roots) -> Result<PathBuf> {
        let from_project = |error| paths::readable(&paths::join(self.folder(), written), roots).or(Err(error));
        roots.readable(written).or_else(from_project)
    }

    /// The same for paths to remove, which may be gone or lie outside the roots.
    pub fn listed_paths(&self, written: &[String], roots: &Roots) -> Vec<PathBuf> {
        if written.is_empty() {
            return Vec::new();
        }
        let listed = self.configurations.iter().flat_map(|each| each.sources.iter().chain(&each.include_paths));
        let listed: HashSet<_> = listed.map(|path| paths::key(path)).collect();
        let is_listed = |path: &Path| listed.contains(&paths::key(path));
        let meant = |written: &String| {
            let (from_project, usual) = (paths::join(self.folder(), written), paths::join(roots.base(), written));
            if is_listed(&from_project) && !is_listed(&usual) { from_project } else { usual }
        };
        written.iter().map(meant).collect()
    }
}

/// What a change applies to.
struct Scope<'a> {
    project: &'a Project,
    only: Option<&'a str>,
    roots: &'a Roots,
}

impl Scope<'_> {
    fn covers(&self, configuration: &str) -> bool {
        self.only.is_none_or(|only| only == configuration)
    }

    fn unused(&self, path: &Path) -> Error {
        not_found(format!("the project does not use {}", self.roots.display(path)))
    }
}

impl Change {
    fn check(&self, kind: Kind) -> Result<()> {
        let (text, forbidden): (_, &[char]) = match self {
            Self::AddDefine(define) => {
                let name = define_name(define);
                if name.starts_with(|c: char| c.is_ascii_digit())
                    || name.is_empty()
                    || name.contains(|c: char| c != '_' && !c.is_ascii_alphanumeric())
                {
                    return Err(Error::invalid_argument(format!("`{define}` is not NAME or NAME=value")));
                }
                (define.clone(), &[])
            }
            Self::AddSources { paths, group } => {
                let mut names = paths.iter().map(|path| paths::file_name(path)).chain(group.clone());
                return names.try_for_each(|name| check_storable(&name, &['|']));
            }
            Self::AddIncludePath(path) => (path.to_string_lossy().into(), &[';', '"']),
            Self::SetOption { value, .. } if kind == Kind::Iar => (value.replace(['\t', '\n'], " "), &[]),
            Self::SetOption { value, .. } => (value.replace('\t', " "), &[]),
            Self::RemoveSources(_) | Self::RemoveDefine(_) | Self::RemoveIncludePath(_) => return Ok(()),
        };
        check_storable(&text, forbidden)
    }

    fn not_found(&self, scope: &Scope) -> Error {
        match self {
            Self::RemoveIncludePath(path) => scope.unused(path),
            Self::RemoveDefine(name) => not_found(format!("the project does not define {name}")),
            _ => not_found("the project has no place for this change".into()),
        }
    }

    /// For a change of defines or include paths: `list` as it should be, or `None` if there is nothing to remove.
    /// `resolve` gives the path that an item means, and `spell` the item for a path.
    fn applied_to(
        &self,
        mut list: Vec<String>,
        resolve: impl Fn(&str) -> PathBuf,
        spell: impl Fn(&Path) -> String,
    ) -> Option<Vec<String>> {
        let is_it = |item: &String| match self {
            Self::AddDefine(define) | Self::RemoveDefine(define) => define_name(item) == define_name(define),
            Self::AddIncludePath(path) | Self::RemoveIncludePath(path) => paths::same(&resolve(item), path),
            _ => false,
        };
        match (self, list.iter().position(is_it)) {
            (Self::AddDefine(define), Some(index)) => list[index] = define.clone(),
            (Self::AddDefine(define), None) => list.push(define.clone()),
            (Self::AddIncludePath(_), Some(_)) => {}
            (Self::AddIncludePath(path), None) => list.push(spell(path)),
            (_, Some(_)) => list.retain(|item| !is_it(item)),
            (_, None) => return None,
        }
        Some(list)
    }

    fn is_of_defines(&self) -> bool {
        matches!(self, Self::AddDefine(_) | Self::RemoveDefine(_))
    }
}

fn check_storable(text: &str, forbidden: &[char]) -> Result<()> {
    match text.chars().find(|c| c.is_control() || forbidden.contains(c)) {
        Some(c) => Err(Error::invalid_argument(format!("a project cannot store {c:?} in {text:?}"))),
        None => Ok(()),
    }
}

fn not_found(message: String) -> Error {
    Error::invalid_argument(message).hint("Inspect the project to see what it has. Nothing was changed.")
}

/// Without those that were named before.
fn distinct(named: &[PathBuf]) -> impl Iterator<Item = &PathBuf> {
    let mut seen = HashSet::new();
    named.iter().filter(move |path| seen.insert(paths::key(path)))
}

fn define_name(define: &str) -> &str {
    define.split('=').next().unwrap_or(define).trim()
}

/// The one option whose name is `wanted`, or ends with it after a `/` or `.`.
fn pick<'a>(options: Vec<(String, &'a Element)>, wanted: &str) -> Result<&'a Element> {
    let fits =
        |name: &str| name.strip_suffix(wanted).is_some_and(|start| start.is_empty() || start.ends_with(['/', '.']));
    let fitting: Vec<_> = options.iter().filter(|(name, _)| fits(name)).collect();
    match fitting.as_slice() {
        [(_, only)] => Ok(only),
        [] => Err(Error::invalid_argument(format!("the project stores no option `{wanted}` that can be set"))
            .hint("Inspecting the project with `options` lists them. Those that name a program cannot be set.")),
        several => {
            let names: Vec<&str> = several.iter().take(10).map(|(name, _)| name.as_str()).collect();
            Err(Error::invalid_argument(format!("`{wanted}` fits several options"))
                .hint(format!("Use one of: {}.", names.join(", "))))
        }
    }
}
