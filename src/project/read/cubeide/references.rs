//! The other projects that a project uses. There is no workspace to ask, so they are looked for nearby.

use std::path::{Path, PathBuf};

use super::{CONFIGURATIONS, DESCRIPTION_ROOT, Files};
use crate::project::paths;
use crate::project::read::distinct;
use crate::project::xml::{Document, Element};
use base::Roots;

/// A project that must be built before another.
#[derive(Debug, Clone)]
pub(super) struct Reference {
    pub name: String,
    /// Its `.cproject`, if that was found.
    pub path: Option<PathBuf>,
    pub configuration: Option<String>,
}

/// `folder`, then those of the projects that its project uses, directly or not, in any configuration.
pub fn referenced_folders(folder: &Path, roots: &Roots) -> Vec<PathBuf> {
    let mut folders = vec![folder.to_owned()];
    let mut done = 0;
    while let Some(folder) = folders.get(done).cloned() {
        done += 1;
        let path = folder.join(".cproject");
        let Ok(files) = paths::read_text(&path, roots).and_then(|text| Files::read(&path, &text, roots)) else {
            continue;
        };
        let root = &files.settings.root;
        let names = declared(&files, root).into_iter().map(|(name, _)| name).chain(named_in_options(root));
        for name in distinct(names).into_iter().filter(|name| *name != files.tree.name) {
            folders.extend(find(name, &folder, roots).filter(|found| !folders.contains(found)));
        }
    }
    folders
}

/// The name of each reference in `scope` or of the whole project, with the id of a configuration or an empty one.
fn declared<'a>(files: &'a Files, scope: &'a Element) -> Vec<(&'a str, &'a str)> {
    let stored = scope.descendants("externalSettings").into_iter();
    let listed = files.description.root.all("projects/project").into_iter().map(|project| (project.text.as_str(), ""));
    stored.filter_map(|each| each.attribute("containerId").split_once(';')).chain(listed).collect()
}

/// The projects in the workspace paths of the options in `scope`.
pub(super) fn named_in_options(scope: &Element) -> Vec<&str> {
    let holders = ["option", "listOptionValue", "stringMacro"].map(|name| scope.descendants(name)).concat();
    let places = holders.into_iter().flat_map(|each| each.attribute("value").split("${workspace_loc:").skip(1));
    let names = places.filter_map(|place| place.trim_start_matches('/').split(['/', '}']).next());
    distinct(names.filter(|name| !name.starts_with('$')))
}

pub(super) fn of(files: &Files, configuration: &str, roots: &Roots) -> Vec<Reference> {
    let with_ids = holder(&files.settings.root, configuration).map(|it| declared(files, it)).unwrap_or_default();
    let names = with_ids.iter().map(|(name, _)| *name);
    let reference = |name: &str| {
        let path = find(name, &files.tree.folder, roots).map(|folder| folder.join(".cproject"));
        let id = with_ids.iter().find(|(own, _)| *own == name).map_or("", |(_, id)| id);
        let configuration = path.as_ref().and_then(|path| counterpart(path, id, configuration, roots));
        Reference { name: name.into(), path: path.filter(|_| configuration.is_some()), configuration }
    };
    distinct(names).into_iter().filter(|name| *name != files.tree.name).map(reference).collect()
}

/// The element around a configuration, which holds its references and its variables.
pub(super) fn holder<'a>(root: &'a Element, configuration: &str) -> Option<&'a Element> {
    let holds = |each: &&Element| {
        each.all("storageModule/configuration").iter().any(|inner| inner.attribute("name") == configuration)
    };
    root.all("storageModule/cconfiguration").into_iter().find(holds)
}

/// The configuration with this id; or else, for the IDE's active one, that of the same name or the first.
fn counterpart(path: &Path, id: &str, name: &str, roots: &Roots) -> Option<String> {
    let document = Document::parse(&paths::read_text(path, roots).ok()?, super::ROOT, path).ok()?;
    let all = document.root.all(CONFIGURATIONS);
    let with = |attribute, value| all.iter().find(|each| each.attribute(attribute) == value);
    Some(with("id", id).or_else(|| with("name", name)).or(all.first())?.attribute("name").into())
}

/// The folder of the project called `name`: beside `folder`, inside it, or one level further off.
pub(super) fn find(name: &str, folder: &Path, roots: &Roots) -> Option<PathBuf> {
    let is_it = |candidate: &PathBuf| {
        let path = candidate.join(".project");
        let text = path.is_file().then(|| paths::read_text(&path, roots).ok()).flatten().filter(|it| it.contains(name));
        let document = text.and_then(|text| Document::parse(&text, DESCRIPTION_ROOT, &path).ok());
        document.is_some_and(|document| document.root.text_at("name") == name)
    };
    let inside = |folder: &Path| roots.readable(folder).map(|real| paths::entries(&real)).unwrap_or_default();
    let above = || folder.ancestors().skip(1).take(2);
    let near = above().map(Path::to_owned).chain(above().chain([folder]).flat_map(inside));
    near.chain(above().flat_map(inside).flat_map(|cousin| inside(&cousin))).find(is_it)
}
