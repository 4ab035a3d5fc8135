//! Changes to an STM32CubeIDE project: options and exclusions in `.cproject`, links in `.project`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::splice::wrap;
use super::{Change, Scope, Splices, XmlFile, distinct, pick};
use crate::project::paths;
use crate::project::read::cubeide::{self, Tree, below, builds, exclusions, percent_encoded};
use crate::project::xml::Element;
use base::{Error, Result, files};

const OPTION_PREFIX: &str = "com.st.stm32cube.ide.mcu.gnu.managedbuild.";

pub(super) fn configurations<'a>(scope: &Scope, root: &'a Element) -> impl Iterator<Item = &'a Element> {
    root.all(cubeide::CONFIGURATIONS).into_iter().filter(|each| scope.covers(each.attribute("name")))
}

/// The options with a single value, named like `tool.c.compiler.option.optimization.level`.
pub(super) fn options(configuration: &Element) -> Vec<(String, &Element)> {
    let single = cubeide::options(configuration).into_iter().filter(|option| option.children.is_empty());
    let named =
        single.map(|option| (option.attribute("superClass").trim_start_matches(OPTION_PREFIX).to_owned(), option));
    named.filter(|(name, _)| !name.contains("toolchain") && !name.ends_with("defaults")).collect()
}

/// Gives whether there was anything for the change to apply to.
pub(super) fn apply(change: &Change, scope: &Scope, settings: &mut XmlFile, description: &mut XmlFile) -> Result<bool> {
    let folder = scope.project.folder();
    let tree = Tree::new(&description.root()?, folder);
    match change {
        Change::AddSources { paths, group } => {
            add_sources(paths, group.as_deref(), &tree, scope, settings, description)
        }
        Change::RemoveSources(paths) => remove_sources(paths, &tree, scope, settings, description),
        Change::SetOption { name, value } => each(scope, settings, |configuration, splices| {
            set_option(pick(options(configuration), name)?, value, splices);
            Ok(true)
        }),
        _ => each(scope, settings, |configuration, splices| Ok(change_lists(change, configuration, &tree, splices))),
    }
}

fn add_sources(
    named: &[PathBuf],
    group: Option<&str>,
    tree: &Tree,
    scope: &Scope,
    settings: &mut XmlFile,
    description: &mut XmlFile,
) -> Result<bool> {
    let (mut placed, mut outside) = (Vec::new(), Vec::new());
    for path in distinct(named) {
        match tree.place_of(path) {
            Some(place) => placed.push((path, place)),
            None => outside.push(path),
        }
    }
    if !outside.is_empty() {
        placed.extend(outside.iter().copied().zip(link(&outside, group, scope, settings, description)?));
    }
    let root = settings.root()?;
    placed.retain(|(_, place)| !configurations(scope, &root).all(|configuration| is_built(configuration, place)));
    for (path, place) in placed {
        let is_neighbour = |other: &PathBuf| other != path && (paths::is_source(other) || other.is_dir());
        let neighbours = || {
            let others = paths::entries(paths::folder_of(path)).into_iter().filter(is_neighbour);
            others.map(|other| paths::file_name(&other)).collect()
        };
        each(scope, settings, |configuration, splices| {
            include(configuration, &place, &neighbours, splices).map(|()| true)
        })?;
    }
    Ok(true)
}

/// A file that is linked loses its link. Any other is excluded from the build.
fn remove_sources(
    named: &[PathBuf],
    tree: &Tree,
    scope: &Scope,
    settings: &mut XmlFile,
    description: &mut XmlFile,
) -> Result<bool> {
    let mut left: Vec<&PathBuf> = distinct(named).collect();
    description.edit(|root, splices| {
        let links = root.all(cubeide::LINKS).into_iter().rev().filter(|_| scope.only.is_none());
        let keyed = |link| Some((paths::key(&cubeide::link_target(link, scope.project.folder())?), link));
        let links: HashMap<_, _> = links.filter_map(keyed).collect();
        left.retain(|path| links.get(&paths::key(path)).map(|link| splices.remove(link)).is_none());
        Ok(())
    })?;
    let in_scope = scope.project.configurations.iter().filter(|each| scope.covers(&each.name));
    let listed: HashSet<_> = in_scope.flat_map(|each| &each.sources).map(|source| paths::key(source)).collect();
    let place = |path: &PathBuf| {
        tree.place_of(path).filter(|_| listed.contains(&paths::key(path))).ok_or_else(|| scope.unused(path))
    };
    let places = left.into_iter().map(place).collect::<Result<Vec<_>>>()?;
    each(scope, settings, |configuration, splices| {
        exclude(configuration, &places, splices);
        Ok(true)
    })
}

fn each(scope: &Scope, file: &mut XmlFile, change: impl Fn(&Element, &mut Splices) -> Result<bool>) -> Result<bool> {
    file.edit(|root, splices| {
        configurations(scope, root).try_fold(false, |found, each| Ok(change(each, splices)? || found))
    })
}

/// The choices of an enumerated option are named after it, and `os` may stand for `<option>.value.os`.
fn set_option(option: &Element, value: &str, splices: &mut Splices) {
    let (class, kind) = (option.attribute("superClass"), option.attribute("valueType"));
    let is_choice =
        kind == "enumerated" || (kind.is_empty() && (class.ends_with(".level") || class.ends_with(".debuglevel")));
    let full = if is_choice && !value.contains('.') { format!("{class}.value.{value}") } else { value.into() };
    splices.set_attribute(option, "value", &full);
    if is_choice {
        splices.set_attribute(option, "valueType", "enumerated");
    }
}

/// The C compiler's list, and the C++ compiler's in a project that uses it.
fn change_lists(change: &Change, configuration: &Element, tree: &Tree, splices: &mut Splices) -> bool {
    let (suffix, kind) =
        if change.is_of_defines() { ("definedsymbols", "definedSymbols") } else { ("includepaths", "includePath") };
    let whole = configuration.all("folderInfo").into_iter().filter(|info| info.attribute("resourcePath").is_empty());
    let mut found = false;
    for tool in whole.flat_map(|info| info.all("toolChain/tool")) {
        let tool_class = tool.attribute("superClass");
        let class = format!("{tool_class}.option.{suffix}");
        let option = tool.all("option").into_iter().find(|option| option.attribute("superClass") == class);
        let is_used = tool_class.ends_with(".c.compiler")
            || (tool_class.ends_with(".cpp.compiler") && (option.is_some() || tool.at("inputType").is_some()));
        let items = option.map(|option| option.all("listOptionValue")).unwrap_or_default();
        let old: Vec<String> = items.iter().map(|item| item.attribute("value").into()).collect();
        let resolve = |item: &str| tree.option_path(configuration, item);
        let spell = |path: &Path| paths::relative(&tree.build_folder(configuration), path);
        let Some(new) = change.applied_to(old.clone(), resolve, spell).filter(|_| is_used) else { continue };
        found = true;
        items
            .iter()
            .filter(|item| !new.iter().any(|kept| kept == item.attribute("value")))
            .for_each(|item| splices.remove(item));
        let Some(added) = new.iter().find(|item| !old.contains(item)) else { continue };
        let line = format!("<listOptionValue builtIn=\"false\" value=\"{}\"/>", splices.escape(added));
        if let Some(option) = option {
            splices.append(option, &line);
            if option.attribute("IS_VALUE_EMPTY") == "true" {
                splices.set_attribute(option, "IS_VALUE_EMPTY", "false");
            }
        } else {
            // Eclipse wants an id that no other configuration has.
            let number = u32::from_str_radix(&files::sha256_hex(tool.attribute("id").as_bytes())[..7], 16).unwrap_or(1);
            let class = splices.escape(&class);
            let lines = format!(
                "<option id=\"{class}.{number}\" superClass=\"{class}\" valueType=\"{kind}\">\n\t{line}\n</option>"
            );
            match tool.all("option").last() {
                Some(last) => splices.insert_after(last, &lines),
                None => splices.append(tool, &lines),
            }
        }
    }
    found
}

/// Links files from outside into the tree, for only the configurations in scope. Gives their paths in the tree.
fn link(
    outside: &[&PathBuf],
    group: Option<&str>,
    scope: &Scope,
    settings: &mut XmlFile,
    description: &mut XmlFile,
) -> Result<Vec<String>> {
    let folder = scope.project.folder();
    let root = settings.root()?;
    let first_folder = configurations(scope, &root).find_map(|each| each.at("sourceEntries/entry"));
    let parent = group.or(first_folder.map(|entry| entry.attribute("name"))).unwrap_or("").trim_matches('/');
    let place = |path: &&PathBuf| format!("{parent}/{}", paths::file_name(path)).trim_start_matches('/').to_owned();
    let places: Vec<String> = outside.iter().map(place).collect();
    description.edit(|root, splices| {
        let mut taken: HashSet<&str> = root.all(cubeide::LINKS).into_iter().map(|link| link.text_at("name")).collect();
        let mut links = Vec::new();
        for (path, place) in outside.iter().zip(&places) {
            if folder.join(place).exists() || !taken.insert(place) {
                let message = format!("the project has another {place}");
                return Err(Error::invalid_argument(message).hint("Choose another `group`."));
            }
            let fields = [("name", &**place), ("type", "1"), ("locationURI", &location(path, folder))];
            links.push(wrap("link", &fields.map(|(name, value)| splices.leaf(name, value)).join("\n")));
        }
        splices.append_in(root, "linkedResources", &links.join("\n"));
        Ok(())
    })?;
    settings.edit(|root, splices| {
        let others = root.all(cubeide::CONFIGURATIONS).into_iter().filter(|each| !scope.covers(each.attribute("name")));
        others.for_each(|configuration| exclude(configuration, &places, splices));
        Ok(())
    })?;
    Ok(places)
}

fn location(path: &Path, folder: &Path) -> String {
    let relative = paths::relative(folder, path);
    let rest = relative.trim_start_matches("../");
    match (relative.len() - rest.len()) / 3 {
        0 => format!("file:/{}", percent_encoded(rest.trim_start_matches('/'))),
        levels => format!("PARENT-{levels}-PROJECT_LOC/{}", percent_encoded(rest)),
    }
}

fn source_entry(name: &str, excluding: &str, splices: &Splices) -> String {
    let excluding =
        if excluding.is_empty() { String::new() } else { format!(" excluding=\"{}\"", splices.escape(excluding)) };
    format!(
        "<entry{excluding} flags=\"VALUE_WORKSPACE_PATH|RESOLVED\" kind=\"sourcePath\" name=\"{}\"/>",
        splices.escape(name)
    )
}

fn exclude(configuration: &Element, places: &[String], splices: &mut Splices) {
    let entries = configuration.all("sourceEntries/entry");
    if entries.is_empty() && !places.is_empty() {
        splices.append_in(configuration, "sourceEntries", &source_entry("", &places.join("|"), splices));
    }
    for entry in entries {
        let built = places.iter().filter(|place| builds(entry, place));
        let new: Vec<&str> = built.filter_map(|place| below(place, entry.attribute("name"))).collect();
        if !new.is_empty() {
            splices.set_attribute(entry, "excluding", &Vec::from_iter(exclusions(entry).chain(new)).join("|"));
        }
    }
}

fn is_built(configuration: &Element, place: &str) -> bool {
    let entries = configuration.all("sourceEntries/entry");
    entries.is_empty() || entries.iter().any(|entry| builds(entry, place))
}

/// `neighbours` gives the other sources and the folders beside the file.
fn include(
    configuration: &Element,
    place: &str,
    neighbours: &dyn Fn() -> Vec<String>,
    splices: &mut Splices,
) -> Result<()> {
    if is_built(configuration, place) {
        return Ok(());
    }
    let entries = configuration.all("sourceEntries/entry");
    let around = entries.iter().find_map(|entry| Some((entry, below(place, entry.attribute("name"))?)));
    match (around, place.rsplit_once('/')) {
        (Some((entry, rest)), _) if exclusions(entry).any(|pattern| pattern == rest) => {
            let list: Vec<&str> = exclusions(entry).filter(|pattern| *pattern != rest).collect();
            splices.set_attribute(entry, "excluding", &list.join("|"));
        }
        // Eclipse builds whole folders, so the file's neighbours must be excluded.
        (None, Some((folder, _))) => {
            splices.append_in(configuration, "sourceEntries", &source_entry(folder, &neighbours().join("|"), splices))
        }
        _ => {
            return Err(Error::invalid_argument(format!("{place} is in a folder that the project does not build"))
                .hint("Move the file into a source folder."));
        }
    }
    Ok(())
}
