//! Changes to an IAR project, whose configurations share one list of files and can each exclude some.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::splice::wrap;
use super::{Change, Scope, Splices, distinct, pick};
use crate::project::paths;
use crate::project::read::iar::{self, Variables, exclusion};
use crate::project::xml::Element;
use base::{Error, Result};

pub(super) fn configurations<'a>(scope: &Scope, root: &'a Element) -> impl Iterator<Item = &'a Element> {
    root.all("configuration").into_iter().filter(|each| scope.covers(each.text_at("name")))
}

/// The options, each with a `<state>` for every item of its value, named by their block, such as `ICCARM/CCOptLevel`.
pub(super) fn options(configuration: &Element) -> Vec<(String, &Element)> {
    let mut found = Vec::new();
    for block in configuration.all("settings") {
        for option in block.all("data/option") {
            if option.at("state").is_some() {
                found.push((format!("{}/{}", block.text_at("name"), option.text_at("name")), option));
            }
        }
    }
    found
}

/// A list has one item on each line.
pub(super) fn value(option: &Element) -> String {
    Vec::from_iter(option.all("state").iter().map(|state| state.text.as_str())).join("\n")
}

fn set_value(option: &Element, value: &str, splices: &mut Splices) {
    let (states, items) = (option.all("state"), Vec::from_iter(value.split('\n')));
    states.iter().zip(&items).for_each(|(state, item)| splices.set_text(state, item));
    states.iter().skip(items.len()).for_each(|state| splices.remove(state));
    items.iter().skip(states.len()).for_each(|item| splices.append(option, &splices.leaf("state", item)));
}

/// Gives whether there was anything for the change to apply to.
pub(super) fn apply(change: &Change, scope: &Scope, root: &Element, splices: &mut Splices) -> Result<bool> {
    let project = scope.project;
    let variables = Variables::new(&project.path, project.workspace.as_deref(), scope.roots);
    let resolve = |written: &str| variables.path(project.folder(), written);
    let spell = |path: &Path| match paths::relative(project.folder(), path) {
        absolute if Path::new(&absolute).is_absolute() => absolute,
        relative => format!("$PROJ_DIR$\\{}", relative.replace('/', "\\")),
    };
    let mut found = false;
    match change {
        Change::AddSources { paths, group } => {
            let (entries, mut new) = (entries(root, &resolve), Vec::new());
            for path in distinct(paths) {
                match entries.get(&paths::key(path)) {
                    Some((file, groups)) => include_again(file, groups, scope, splices)?,
                    None => new.push(spell(path)),
                }
            }
            if !new.is_empty() {
                add_files(&new, group.as_deref(), scope, root, splices);
            }
            found = true;
        }
        Change::RemoveSources(paths) => {
            let entries = entries(root, &resolve);
            for path in distinct(paths) {
                let (file, _) = entries.get(&paths::key(path)).ok_or_else(|| scope.unused(path))?;
                match scope.only.filter(|_| project.configurations.len() > 1) {
                    Some(only) if exclusion(file, only).is_some() => {}
                    Some(only) => splices.append_in(file, "excluded", &splices.leaf("configuration", only)),
                    None => splices.remove(file),
                }
            }
            found = true;
        }
        Change::SetOption { name, value } => {
            for configuration in configurations(scope, root) {
                set_value(pick(options(configuration), name)?, value, splices);
                found = true;
            }
        }
        _ => {
            let name = if change.is_of_defines() { "CCDefines" } else { "CCIncludePath2" };
            for option in configurations(scope, root).filter_map(|each| iar::option(each, "ICCARM", name)) {
                let Some(new) = change.applied_to(iar::states(option), resolve, spell) else { continue };
                set_states(option, new, splices);
                found = true;
            }
        }
    }
    Ok(found)
}

/// IAR stores an empty list as one empty `<state>`.
fn set_states(option: &Element, new: Vec<String>, splices: &mut Splices) {
    let states = option.all("state");
    let mut added = new.iter().filter(|item| states.iter().all(|state| state.text != **item));
    let mut spare = states.iter().filter(|state| !new.contains(&state.text));
    if let Some(state) = spare.next() {
        match added.next() {
            Some(item) => splices.set_text(state, item),
            None if new.is_empty() => splices.set_text(state, ""),
            None => splices.remove(state),
        }
    }
    added.for_each(|item| splices.append(option, &splices.leaf("state", item)));
    spare.filter(|state| !state.text.is_empty()).for_each(|state| splices.remove(state));
}

/// Each file's entry and the groups around it, innermost first, by the key of its path. Of two entries, the first counts.
fn entries<'a>(
    parent: &'a Element,
    resolve: &dyn Fn(&str) -> PathBuf,
) -> HashMap<OsString, (&'a Element, Vec<&'a Element>)> {
    let mut found = HashMap::new();
    for child in parent.children.iter().rev() {
        match child.name.as_str() {
            "file" => drop(found.insert(paths::key(&resolve(child.text_at("name"))), (child, Vec::new()))),
            "group" => {
                let mut inside = entries(child, resolve);
                inside.values_mut().for_each(|(_, groups)| groups.push(child));
                found.extend(inside);
            }
            _ => {}
        }
    }
    found
}

fn include_again(file: &Element, groups: &[&Element], scope: &Scope, splices: &mut Splices) -> Result<()> {
    let entries = file.all("excluded/configuration");
    let (ours, others): (Vec<&Element>, Vec<&Element>) =
        entries.into_iter().partition(|entry| scope.covers(&entry.text));
    match file.at("excluded") {
        Some(list) if others.is_empty() => splices.remove(list),
        _ => ours.into_iter().for_each(|entry| splices.remove(entry)),
    }
    match groups.iter().find(|group| is_excluded(group, scope)) {
        Some(group) => {
            Err(Error::invalid_argument(format!("the group `{}` is left out of the build", group.text_at("name")))
                .hint("Remove the file, and add it to another `group`."))
        }
        None => Ok(()),
    }
}

fn is_excluded(group: &Element, scope: &Scope) -> bool {
    group.all("excluded/configuration").iter().any(|entry| scope.covers(&entry.text))
}

fn add_files(spellings: &[String], group: Option<&str>, scope: &Scope, root: &Element, splices: &mut Splices) {
    let others = scope.project.configurations.iter().filter(|each| !scope.covers(&each.name));
    let others: Vec<String> = others.map(|each| splices.leaf("configuration", &each.name)).collect();
    let excluded =
        if others.is_empty() { String::new() } else { format!("\n{}", wrap("excluded", &others.join("\n"))) };
    let files = spellings.iter().map(|spelling| wrap("file", &(splices.leaf("name", spelling) + &excluded)));
    let files = Vec::from_iter(files).join("\n");
    match group.map(|name| (name, built_group(root, name, scope))) {
        None => splices.append(root, &files),
        Some((_, Some(group))) => splices.append(group, &files),
        Some((name, None)) => splices.append(root, &wrap("group", &format!("{}\n{files}", splices.leaf("name", name)))),
    }
}

fn built_group<'a>(parent: &'a Element, name: &str, scope: &Scope) -> Option<&'a Element> {
    let mut built = parent.all("group").into_iter().filter(|group| !is_excluded(group, scope));
    built.find_map(|group| if group.text_at("name") == name { Some(group) } else { built_group(group, name, scope) })
}
