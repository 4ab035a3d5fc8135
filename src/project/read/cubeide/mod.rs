//! The `.project` and `.cproject` of STM32CubeIDE, and of SW4STM32 and TrueSTUDIO before it.
//!
//! There is no list of sources. The project is a tree of real and linked files, and a configuration builds the
//! source folders of that tree, less what they exclude.

mod flags;
mod plan;
mod references;
mod tree;

use std::path::{Path, PathBuf};

use super::{distinct, non_empty};
use crate::project::xml::{Document, Element};
use crate::project::{Configuration, Hook, Kind, Project, paths};
use base::{Result, Roots};
use flags::Dialect;
pub use plan::plan;
pub use references::referenced_folders;
pub use tree::{Tree, link_target, percent_encoded};

pub const ROOT: &str = "cproject";
pub const DESCRIPTION_ROOT: &str = "projectDescription";
pub const CONFIGURATIONS: &str = "storageModule/cconfiguration/storageModule/configuration";
pub const LINKS: &str = "linkedResources/link";

/// A project's two files.
struct Files {
    settings: Document,
    description: Document,
    tree: Tree,
}

impl Files {
    fn read(path: &Path, text: &str, roots: &Roots) -> Result<Self> {
        let settings = Document::parse(text, ROOT, path)?;
        let description_path = path.with_file_name(".project");
        let description =
            Document::parse(&paths::read_text(&description_path, roots)?, DESCRIPTION_ROOT, &description_path)?;
        Ok(Self { tree: Tree::new(&description.root, paths::folder_of(path)), settings, description })
    }
}

pub(super) fn project(path: &Path, text: &str, roots: &Roots) -> Result<Project> {
    let Files { settings, description, tree } = Files::read(path, text, roots)?;
    let sources = tree.sources(roots);
    let all = settings.root.all(CONFIGURATIONS);
    let mut configurations = super::gather(path, all.iter().map(|each| configuration(each, &tree, &sources)))?;
    for builder in external_builders(&description.root) {
        configurations.iter_mut().for_each(|each| each.hooks.extend(Hook::new("builder", builder)));
    }
    let mut project = Project::new(Kind::CubeIde, path, tree.name, configurations);
    project.notes = [settings.faults, description.faults].concat();
    Ok(project)
}

fn external_builders(description: &Element) -> impl Iterator<Item = &str> {
    let names = description.all("buildSpec/buildCommand/name").into_iter().map(|name| name.text.as_str());
    names.filter(|name| name.ends_with("ExternalToolBuilder"))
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

/// The sources that a configuration builds.
fn built<'a>(
    configuration: &'a Element,
    sources: &'a [(String, PathBuf)],
) -> impl Iterator<Item = &'a (String, PathBuf)> {
    let entries = configuration.all("sourceEntries/entry");
    sources.iter().filter(move |(place, _)| entries.is_empty() || entries.iter().any(|entry| builds(entry, place)))
}

fn configuration(element: &Element, tree: &Tree, sources: &[(String, PathBuf)]) -> Configuration {
    let options = options(element);
    let among = |ends: &'static [&str]| options.iter().filter(move |option| flags::is_among(option, ends));
    let value = |ends| among(ends).find_map(|option| non_empty(option.attribute("value")));
    let list = |ends| {
        let of_compilers = among(ends).filter(|option| !flags::is_the_assemblers(option));
        let items = of_compilers.flat_map(|option| option.all("listOptionValue"));
        distinct(items.filter_map(|item| non_empty(item.attribute("value"))))
    };
    let command = element.at("folderInfo/toolChain/builder").map_or("", |builder| builder.attribute("command"));
    let hooks = [
        Hook::new("pre-build", element.attribute("prebuildStep")),
        Hook::new("build", command).filter(|hook| hook.command != "make"),
        Hook::new("post-build", element.attribute("postbuildStep")),
    ];
    Configuration {
        name: element.attribute("name").into(),
        device: value(flags::DEVICE),
        compiler: Some("gcc".into()),
        sources: distinct(built(element, sources).map(|(_, file)| file.clone())),
        defines: list(flags::DEFINES),
        include_paths: distinct(list(flags::INCLUDE_PATHS).iter().map(|path| tree.option_path(element, path))),
        linker_script: value(flags::SCRIPT).map(|script| tree.option_path(element, &script)),
        output: Some(tree.option_path(element, &format!("./{}", tree.artifact(element)))),
        build_folder: Some(tree.build_folder(element)),
        hooks: hooks.into_iter().flatten().collect(),
        is_for_an_older_ide: matches!(Dialect::of(element), Some(Dialect::Workbench | Dialect::TrueStudio)),
        is_secure: value(&["mcmse"]).is_some_and(|value| value == "true"),
        ..Configuration::default()
    }
}
