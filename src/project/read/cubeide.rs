//! STM32CubeIDE's `.project` and `.cproject`.
//!
//! There is no list of sources. The project is a tree of real and linked files, and a configuration builds the
//! source folders of that tree, less what they exclude.

use std::path::{Path, PathBuf};

use super::{distinct, non_empty};
use crate::project::xml::{Document, Element};
use crate::project::{Configuration, Hook, Kind, Project, discover, paths};
use base::{Result, Roots};

pub const ROOT: &str = "cproject";
pub const DESCRIPTION_ROOT: &str = "projectDescription";
pub const CONFIGURATIONS: &str = "storageModule/cconfiguration/storageModule/configuration";
pub const LINKS: &str = "linkedResources/link";

/// The project as Eclipse shows it.
pub struct Tree {
    pub name: String,
    folder: PathBuf,
    /// Each link's place in the tree, and where it leads.
    links: Vec<(String, PathBuf)>,
}

pub(super) fn project(path: &Path, text: &str, roots: &Roots) -> Result<Project> {
    let document = Document::parse(text, ROOT, path)?;
    let description_path = path.with_file_name(".project");
    let description =
        Document::parse(&paths::read_text(&description_path, roots)?, DESCRIPTION_ROOT, &description_path)?;
    let tree = Tree::new(&description.root, paths::folder_of(path));
    let sources = tree.sources(roots);
    let all = document.root.all(CONFIGURATIONS);
    let mut configurations: Vec<_> = all.iter().map(|each| configuration(each, &tree, &sources)).collect();
    for launch in description.root.all("buildSpec/buildCommand/name") {
        if launch.text.ends_with("ExternalToolBuilder") {
            configurations.iter_mut().for_each(|each| each.hooks.extend(Hook::new("builder", &launch.text)));
        }
    }
    let mut project = Project::new(Kind::CubeIde, path, tree.name, configurations);
    project.notes = [document.faults, description.faults].concat();
    Ok(project)
}

impl Tree {
    pub fn new(description: &Element, folder: &Path) -> Self {
        let link = |link: &&Element| Some((link.text_at("name").to_owned(), link_target(link, folder)?));
        let name = non_empty(description.text_at("name")).unwrap_or_else(|| paths::file_name(folder));
        Self { name, folder: folder.into(), links: description.all(LINKS).iter().filter_map(link).collect() }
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

    /// The place and path of every source file.
    fn sources(&self, roots: &Roots) -> Vec<(String, PathBuf)> {
        let mut files: Vec<PathBuf> = discover::own_files(&self.folder);
        for (_, target) in &self.links {
            match paths::readable(target, roots) {
                Ok(real) if real.is_dir() => files.extend(
                    discover::own_files(&real)
                        .into_iter()
                        .map(|file| paths::join(target, &paths::relative(&real, &file))),
                ),
                _ => files.push(target.clone()),
            }
        }
        let sources = distinct(files.into_iter().filter(|file| paths::is_source(file)));
        sources.into_iter().filter_map(|file| Some((self.place_of(&file)?, file))).collect()
    }

    /// Resolves a path in an option. Relative ones start at the build folder.
    pub fn option_path(&self, configuration: &Element, written: &str) -> PathBuf {
        self.path(&self.build_folder(configuration), configuration, written)
    }

    pub fn build_folder(&self, configuration: &Element) -> PathBuf {
        let stated = configuration.at("folderInfo/toolChain/builder").map(|builder| builder.attribute("buildPath"));
        // A managed build goes to the configuration's folder even when a renamed project's `buildPath` is out of date.
        let managed =
            configuration.at("folderInfo/toolChain/builder").is_none_or(|b| b.attribute("managedBuildOn") != "false");
        let written = stated.filter(|path| !managed && !path.is_empty()).unwrap_or(configuration.attribute("name"));
        self.path(&self.folder, configuration, written)
    }

    fn path(&self, from: &Path, configuration: &Element, written: &str) -> PathBuf {
        let written = (written.trim_matches('"').replace("${ProjName}", &self.name))
            .replace("${ConfigName}", configuration.attribute("name"))
            .replace("${ProjDirPath}", &self.folder.to_string_lossy());
        let in_workspace = written.strip_prefix("${workspace_loc:").map(|rest| rest.replacen('}', "", 1));
        let place = in_workspace.as_ref().and_then(|rest| rest.trim_start_matches('/').strip_prefix(&self.name));
        let Some(place) = place.filter(|place| place.is_empty() || place.starts_with('/')) else {
            return paths::join(from, &written);
        };
        let place = place.trim_start_matches('/');
        let linked = self.links.iter().find_map(|(link, target)| Some(paths::join(target, below(place, link)?)));
        linked.unwrap_or_else(|| paths::join(&self.folder, place))
    }
}

/// `None` for a virtual folder.
pub fn link_target(link: &Element, folder: &Path) -> Option<PathBuf> {
    let written = match link.at("locationURI") {
        Some(uri) => percent_decoded(&uri.text),
        None => link.text_at("location").into(),
    };
    if written.is_empty() || written.starts_with("virtual:") {
        return None;
    }
    if let Some(absolute) = written.strip_prefix("file:") {
        let path = absolute.trim_start_matches('/');
        return Some(paths::join(folder, &if path.get(1..2) == Some(":") { path.into() } else { format!("/{path}") }));
    }
    let (first, rest) = written.split_once('/').unwrap_or((&written, ""));
    let levels = match first.trim_start_matches("${").trim_end_matches('}') {
        "PROJECT_LOC" => Some(0),
        name => name.strip_prefix("PARENT-").and_then(|name| name.strip_suffix("-PROJECT_LOC")?.parse::<u8>().ok()),
    };
    Some(match levels {
        Some(levels) => paths::join(folder, &format!("./{}{rest}", "../".repeat(levels.into()))),
        None if first.is_empty() || first.ends_with(':') => paths::join(folder, &written),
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

/// The rest of `place` if it is `folder` or inside it.
pub fn below<'a>(place: &'a str, folder: &str) -> Option<&'a str> {
    let folder = folder.trim_end_matches('/');
    let rest = place.strip_prefix(folder)?;
    if folder.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

pub fn exclusions(entry: &Element) -> impl Iterator<Item = &str> {
    entry.attribute("excluding").split('|').filter(|pattern| !pattern.is_empty())
}

/// Whether the source folder `entry` builds the file at `place`.
pub fn builds(entry: &Element, place: &str) -> bool {
    below(place, entry.attribute("name")).is_some_and(|rest| {
        !exclusions(entry).any(|pattern| match pattern.strip_prefix("**/") {
            Some(name) => rest.split('/').any(|part| paths::matches(name.trim_end_matches('/'), part)),
            None => below(rest, pattern).is_some() || paths::matches(pattern, rest),
        })
    })
}

/// The options for the whole project, and not those of single files or folders.
pub fn options(configuration: &Element) -> Vec<&Element> {
    let whole = configuration.all("folderInfo").into_iter().find(|info| info.attribute("resourcePath").is_empty());
    whole.map(|info| info.descendants("option")).unwrap_or_default()
}

fn configuration(element: &Element, tree: &Tree, sources: &[(String, PathBuf)]) -> Configuration {
    let options = options(element);
    let ending = |end: &'static str| options.iter().filter(move |option| option.attribute("superClass").ends_with(end));
    let value = |end| ending(end).find_map(|option| non_empty(option.attribute("value")));
    let list = |end| {
        let items = ending(end).flat_map(|option| option.all("listOptionValue"));
        distinct(items.filter_map(|item| non_empty(item.attribute("value"))))
    };
    let entries = element.all("sourceEntries/entry");
    let is_built = |place: &str| entries.is_empty() || entries.iter().any(|entry| builds(entry, place));
    let build_folder = tree.build_folder(element);
    let artifact = non_empty(element.attribute("artifactName")).unwrap_or_else(|| tree.name.clone());
    let output = match element.attribute("artifactExtension") {
        "a" => format!("lib{artifact}.a"),
        "" => format!("{artifact}.elf"),
        extension => format!("{artifact}.{extension}"),
    };
    let command = element.at("folderInfo/toolChain/builder").map_or("", |builder| builder.attribute("command"));
    let hooks = [
        Hook::new("pre-build", element.attribute("prebuildStep")),
        Hook::new("build", command).filter(|hook| hook.command != "make"),
        Hook::new("post-build", element.attribute("postbuildStep")),
    ];
    Configuration {
        name: element.attribute("name").into(),
        device: value("target_mcu"),
        compiler: Some("gcc".into()),
        sources: sources.iter().filter(|(place, _)| is_built(place)).map(|(_, file)| file.clone()).collect(),
        defines: list("compiler.option.definedsymbols"),
        include_paths: distinct(
            list("compiler.option.includepaths").iter().map(|path| tree.option_path(element, path)),
        ),
        linker_script: value("linker.option.script").map(|script| tree.option_path(element, &script)),
        output: Some(tree.option_path(element, &format!("./{output}"))),
        build_folder: Some(build_folder),
        hooks: hooks.into_iter().flatten().collect(),
        ..Configuration::default()
    }
}
