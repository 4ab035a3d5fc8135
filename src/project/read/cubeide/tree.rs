//! A project as Eclipse shows it: real and linked files, and the variables by which options name them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{LINKS, below};
use crate::limits;
use crate::project::read::non_empty;
use crate::project::xml::Element;
use crate::project::{discover, paths};
use base::Roots;

pub struct Tree {
    pub name: String,
    pub(super) folder: PathBuf,
    /// Each link's place in the tree, and where it leads.
    pub(super) links: Vec<(String, PathBuf)>,
    filters: Vec<Filter>,
    /// The other projects of the workspace that have been found, by name.
    pub(super) neighbours: Vec<(String, PathBuf)>,
    /// Only a build may read the environment: inspecting a project must not show its values.
    pub(super) environment: Vec<(String, String)>,
}

/// A resource filter, which hides files and folders of `folder` from the tree.
struct Filter {
    folder: String,
    /// Eclipse's `IResourceFilterDescription` bits.
    kind: u32,
    is_on_whole_place: bool,
    pattern: Regex,
}

const INCLUDE_ONLY: u32 = 1;
const FILES: u32 = 4;
const FOLDERS: u32 = 8;
const INHERITED: u32 = 16;
const FILTERS: &str = "filteredResources/filter";

/// `${name}` or `${name:argument}`, where the argument may hold variables too.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{((?:\$\{[^{}]*\}|[^{}])*)\}").expect("the pattern is valid"));

impl Tree {
    pub fn new(description: &Element, folder: &Path) -> Self {
        let variables = description.all("variableList/variable");
        let through_variable = |target: PathBuf| {
            let written = target.to_string_lossy();
            let (first, rest) = written.split_once('/').unwrap_or((&written, ""));
            let name = first.trim_start_matches("${").trim_end_matches('}');
            let variable = variables.iter().find(|variable| variable.text_at("name") == name);
            let start = variable.and_then(|variable| location(&percent_decoded(variable.text_at("value")), folder));
            start.map_or(target.clone(), |start| paths::join(&start, &format!("./{rest}")))
        };
        let link = |link: &&Element| Some((link.text_at("name").into(), through_variable(link_target(link, folder)?)));
        Self {
            name: non_empty(description.text_at("name")).unwrap_or_else(|| paths::file_name(folder)),
            folder: folder.into(),
            links: description.all(LINKS).iter().filter_map(link).collect(),
            filters: description.all(FILTERS).into_iter().filter_map(Filter::new).collect(),
            neighbours: Vec::new(),
            environment: Vec::new(),
        }
    }

    pub(super) fn knows_every_filter(&self, description: &Element) -> bool {
        self.filters.len() == description.all(FILTERS).len()
    }

    /// Where the file at `path` is in the tree, if it is.
    pub fn place_of(&self, path: &Path) -> Option<String> {
        let inside = |folder: &Path| Some(path.strip_prefix(folder).ok()?.to_string_lossy().replace('\\', "/"));
        let linked = self.links.iter().find_map(|(place, target)| match paths::same(target, path) {
            true => Some(place.clone()),
            false => Some(format!("{place}/{}", inside(target)?)),
        });
        linked.or_else(|| inside(&self.folder))
    }

    /// The place and path of every source file. A link hides the real file that is in its place.
    pub(super) fn sources(&self, roots: &Roots) -> Vec<(String, PathBuf)> {
        let under = |real: &Path| {
            let files = discover::own_and_linked_files(real, roots).filter(|file| paths::is_source(file));
            files.map(|file| paths::relative(real, &file)).collect::<Vec<_>>()
        };
        let mut linked = Vec::new();
        for (place, target) in &self.links {
            if paths::is_source(place.as_ref()) {
                linked.push((place.clone(), target.clone()));
            } else if let Some(real) = paths::readable(target, roots).ok().filter(|real| real.is_dir()) {
                linked.extend(under(&real).iter().map(|rest| (format!("{place}/{rest}"), target.join(rest))));
            }
        }
        let hidden: std::collections::HashSet<&str> = self.links.iter().map(|(place, _)| place.as_str()).collect();
        let is_hidden = |place: &String| ancestors(place).any(|above| hidden.contains(above));
        let own = under(&self.folder).into_iter().filter(|place| !is_hidden(place));
        let own = own.map(|place| (place.clone(), self.folder.join(place)));
        let shown = own.chain(linked).filter(|(place, _)| !self.is_filtered_out(place));
        shown.map(|(place, path)| (place, path.components().collect())).collect()
    }

    fn is_filtered_out(&self, file: &str) -> bool {
        ancestors(file).any(|place| {
            let (parent, name) = place.rsplit_once('/').unwrap_or(("", place));
            let applying = self.filters.iter().filter(|filter| {
                filter.kind & if place == file { FILES } else { FOLDERS } != 0
                    && below(parent, &filter.folder).is_some_and(|rest| rest.is_empty() || filter.kind & INHERITED != 0)
            });
            let (including, excluding): (Vec<_>, Vec<_>) = applying.partition(|it| it.kind & INCLUDE_ONLY != 0);
            let fits = |filter: &&Filter| filter.pattern.is_match(if filter.is_on_whole_place { place } else { name });
            excluding.iter().any(fits) || !including.is_empty() && !including.iter().any(fits)
        })
    }

    /// Resolves a path in an option. Relative ones start at the build folder.
    pub fn option_path(&self, configuration: &Element, written: &str) -> PathBuf {
        paths::join(&self.build_folder(configuration), &self.expand(configuration, written))
    }

    pub fn build_folder(&self, configuration: &Element) -> PathBuf {
        // A managed build goes to the configuration's folder even when a renamed project's `buildPath` is out of date.
        let stated = own_makefile_folder(configuration).filter(|path| !path.is_empty());
        paths::join(&self.folder, &self.expand(configuration, stated.unwrap_or(configuration.attribute("name"))))
    }

    /// The name of the file that a configuration makes.
    pub(super) fn artifact(&self, configuration: &Element) -> String {
        self.expand(configuration, &artifact(configuration))
    }

    /// `text` with the values of its variables. Those that are not known stay.
    pub(super) fn expand(&self, configuration: &Element, text: &str) -> String {
        self.expand_with(configuration, text, |value| value)
    }

    /// The same, with what `write` makes of each value.
    pub(super) fn expand_with(
        &self,
        configuration: &Element,
        text: &str,
        mut write: impl FnMut(String) -> String,
    ) -> String {
        let mut uses_left = limits::MAX_VARIABLE_USES;
        self.substitute(configuration, text, &mut uses_left, &mut write)
    }

    fn substitute(
        &self,
        configuration: &Element,
        text: &str,
        uses_left: &mut usize,
        write: &mut dyn FnMut(String) -> String,
    ) -> String {
        let mut replace = |found: &Captures| {
            *uses_left = uses_left.checked_sub(1)?;
            let name = self.substitute(configuration, &found[1], uses_left, &mut |value| value);
            let value = match self.fixed_value(configuration, &name) {
                Some(value) => value,
                None => self.substitute(configuration, &formula(configuration, &name)?, uses_left, &mut |value| value),
            };
            Some(write(value))
        };
        VARIABLE.replace_all(text, |found: &Captures| replace(found).unwrap_or_else(|| found[0].into())).into_owned()
    }

    fn fixed_value(&self, configuration: &Element, name: &str) -> Option<String> {
        let text = |path: &Path| Some(path.to_string_lossy().replace('\\', "/"));
        match name.split_once(':').unwrap_or((name, "")) {
            ("ProjName" | "project_name", _) => Some(self.name.clone()),
            ("ConfigName" | "config_name", _) => Some(configuration.attribute("name").into()),
            ("ProjDirPath" | "PROJECT_LOC" | "project_loc", "") => text(&self.folder),
            ("WorkspaceDirPath" | "workspace_loc", "") => text(self.folder.parent()?),
            ("workspace_loc" | "project_loc", place) => text(&self.in_workspace(&place.replace('\\', "/"))?),
            ("env_var", name) | (name, "") => {
                self.environment.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone())
            }
            _ => None,
        }
    }

    /// The path of `/project/place`.
    fn in_workspace(&self, place: &str) -> Option<PathBuf> {
        let place = place.trim_start_matches('/');
        let (project, place) = place.split_once('/').unwrap_or((place, ""));
        if project != self.name {
            let (_, folder) = self.neighbours.iter().find(|(name, _)| name == project)?;
            return Some(paths::join(folder, &format!("./{place}")));
        }
        let linked = self.links.iter().find_map(|(link, target)| Some((target, below(place, link)?)));
        let (start, rest) = linked.unwrap_or((&self.folder, place));
        Some(paths::join(start, &format!("./{rest}")))
    }
}

/// The variables whose values may hold other variables.
fn formula(configuration: &Element, name: &str) -> Option<String> {
    match name {
        "BuildArtifactFileName" => Some(artifact(configuration)),
        "BuildArtifactFileBaseName" => Some(base_name(configuration).into()),
        "BuildArtifactFileExt" => Some(configuration.attribute("artifactExtension").into()),
        "BuildArtifactFilePrefix" => Some(if is_library(configuration) { "lib" } else { "" }.into()),
        "CWD" | "PWD" => Some("${ProjDirPath}/${ConfigName}".into()),
        _ => None,
    }
}

fn base_name(configuration: &Element) -> &str {
    Some(configuration.attribute("artifactName").trim()).filter(|name| !name.is_empty()).unwrap_or("${ProjName}")
}

pub(super) fn is_library(configuration: &Element) -> bool {
    configuration.attribute("artifactExtension") == "a"
        || configuration.attribute("buildArtefactType").ends_with("staticLib")
}

fn artifact(configuration: &Element) -> String {
    let name = base_name(configuration);
    match configuration.attribute("artifactExtension") {
        _ if is_library(configuration) => format!("lib{name}.a"),
        "" => format!("{name}.elf"),
        extension => format!("{name}.{extension}"),
    }
}

/// Where make runs, for a configuration whose makefile is the user's own.
pub(super) fn own_makefile_folder(configuration: &Element) -> Option<&str> {
    let builder = configuration.at("folderInfo/toolChain/builder")?;
    (builder.attribute("managedBuildOn") == "false").then(|| builder.attribute("buildPath"))
}

/// `a/b/c`, `a/b` and `a`.
pub(super) fn ancestors(place: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(place), |place| Some(place.rsplit_once('/')?.0))
}

impl Filter {
    /// Its arguments are `1.0-name-matches-<case matters>-<is a regular expression>-<pattern>`.
    fn new(filter: &Element) -> Option<Self> {
        let arguments: Vec<&str> = filter.text_at("matcher/arguments").splitn(6, '-').collect();
        let ["1.0", key @ ("name" | "projectRelativePath"), "matches", case, is_regex, written] = arguments[..] else {
            return None;
        };
        let wildcards = || regex::escape(written).replace(r"\*", ".*").replace(r"\?", ".");
        let pattern = if is_regex == "true" { written.into() } else { wildcards() };
        Some(Self {
            folder: filter.text_at("name").into(),
            kind: filter.text_at("type").parse().ok()?,
            is_on_whole_place: key != "name",
            pattern: Regex::new(&format!("^(?{}:{pattern})$", if case == "true" { "" } else { "i" })).ok()?,
        })
    }
}

/// `None` for a virtual folder.
pub fn link_target(link: &Element, folder: &Path) -> Option<PathBuf> {
    match link.at("locationURI") {
        Some(uri) => location(&percent_decoded(&uri.text), folder),
        None => location(link.text_at("location"), folder),
    }
}

fn location(written: &str, folder: &Path) -> Option<PathBuf> {
    if written.is_empty() || written.starts_with("virtual:") {
        return None;
    }
    if let Some(absolute) = written.strip_prefix("file:") {
        let path = absolute.trim_start_matches('/');
        return Some(paths::join(folder, &if path.get(1..2) == Some(":") { path.into() } else { format!("/{path}") }));
    }
    let (first, rest) = written.split_once('/').unwrap_or((written, ""));
    let levels = match first.trim_start_matches("${").trim_end_matches('}') {
        "PROJECT_LOC" => Some(0),
        "WORKSPACE_LOC" | "PARENT_LOC" => Some(1),
        name => name.strip_prefix("PARENT-").and_then(|name| name.strip_suffix("-PROJECT_LOC")?.parse::<u8>().ok()),
    };
    Some(match levels {
        Some(levels) => paths::join(folder, &format!("./{}{rest}", "../".repeat(levels.into()))),
        None if first.is_empty() || first.ends_with(':') => paths::join(folder, written),
        // One of the workspace's own variables.
        None => written.into(),
    })
}

fn percent_decoded(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or("").as_bytes().to_vec();
    for piece in pieces {
        match piece.split_at_checked(2).and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].iter().chain(rest.as_bytes())),
            None => bytes.extend(b"%".iter().chain(piece.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A path as part of a URI.
pub fn percent_encoded(path: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/:-._~".contains(&byte);
    path.bytes().map(|byte| if plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}
