//! Changes to an IAR project, whose configurations share one list of files and can each exclude some.

use std::path::{Path, PathBuf};

use super::splice::wrap;
use super::{Change, Scope, Splices, pick};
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
        Change::AddSource { path, group } => {
            match lineage(root, path, &resolve).as_slice() {
                [] => add_file(&spell(path), group.as_deref(), scope, root, splices),
                [file, groups @ ..] => include_again(file, groups, scope, splices)?,
            }
            found = true;
        }
        Change::RemoveSource(path) => {
            let Some(file) = lineage(root, path, &resolve).first().copied() else { return Ok(false) };
            match scope.only.filter(|_| project.configurations.len() > 1) {
                Some(only) if exclusion(file, only).is_some() => {}
                Some(only) => splices.append_in(file, "excluded", &splices.leaf("configuration", only)),
                None => splices.remove(file),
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

/// The entry of the file at `path`, then the groups around it. Empty if there is none.
fn lineage<'a>(parent: &'a Element, path: &Path, resolve: &dyn Fn(&str) -> PathBuf) -> Vec<&'a Element> {
    let search = |child: &'a Element| match child.name.as_str() {
        "file" if paths::same(&resolve(child.text_at("name")), path) => Some(vec![child]),
        "group" => Some(lineage(child, path, resolve))
            .filter(|found| !found.is_empty())
            .map(|found| [found, vec![child]].concat()),
        _ => None,
    };
    parent.children.iter().find_map(search).unwrap_or_default()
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

fn add_file(spelling: &str, group: Option<&str>, scope: &Scope, root: &Element, splices: &mut Splices) {
    let others = scope.project.configurations.iter().filter(|each| !scope.covers(&each.name));
    let others: Vec<String> = others.map(|each| splices.leaf("configuration", &each.name)).collect();
    let mut contents = splices.leaf("name", spelling);
    if !others.is_empty() {
        contents = format!("{contents}\n{}", wrap("excluded", &others.join("\n")));
    }
    let file = wrap("file", &contents);
    match group.map(|name| (name, built_group(root, name, scope))) {
        None => splices.append(root, &file),
        Some((_, Some(group))) => splices.append(group, &file),
        Some((name, None)) => splices.append(root, &wrap("group", &format!("{}\n{file}", splices.leaf("name", name)))),
    }
}

fn built_group<'a>(parent: &'a Element, name: &str, scope: &Scope) -> Option<&'a Element> {
    let mut built = parent.all("group").into_iter().filter(|group| !is_excluded(group, scope));
    built.find_map(|group| if group.text_at("name") == name { Some(group) } else { built_group(group, name, scope) })
}
