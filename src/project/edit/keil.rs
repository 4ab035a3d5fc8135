//! Changes to a µVision project, where each target has its own files and options.

use std::path::Path;

use super::splice::wrap;
use super::{Change, Scope, Splices, pick};
use crate::project::paths;
use crate::project::read::keil::{self, exclusion};
use crate::project::xml::Element;
use base::{Error, Result};

const DEFAULT_GROUP: &str = "Application/User";
/// Options with these in their names give a program or a script to run.
const RUNS_SOMETHING: &[&str] =
    &["UserProg", "Dll", "Driver", "Flash2", "Flash3", "Flash4", "BinPath", "UseEnv", "InitializationFile", "pCCUsed"];

pub(super) fn targets<'a>(scope: &Scope, root: &'a Element) -> impl Iterator<Item = &'a Element> {
    root.all(keil::TARGETS).into_iter().filter(|target| scope.covers(target.text_at("TargetName")))
}

/// Named by their path, such as `TargetArmAds/Cads/Optim`.
pub(super) fn options(target: &Element) -> Vec<(String, &Element)> {
    let mut found: Vec<(String, &Element)> =
        target.all("uAC6").into_iter().map(|each| (each.name.clone(), each)).collect();
    let mut pending: Vec<(String, &Element)> =
        target.at("TargetOption").map(|all| (String::new(), all)).into_iter().collect();
    while let Some((name, element)) = pending.pop() {
        if element.children.is_empty() && !RUNS_SOMETHING.iter().any(|part| name.contains(part)) {
            found.push((name.trim_start_matches('/').into(), element));
        }
        pending.extend(element.children.iter().rev().map(|child| (format!("{name}/{}", child.name), child)));
    }
    found
}

/// Gives whether there was anything for the change to apply to.
pub(super) fn apply(change: &Change, scope: &Scope, root: &Element, splices: &mut Splices) -> Result<bool> {
    let folder = scope.project.folder();
    let mut found = false;
    for target in targets(scope, root) {
        found |= match change {
            Change::AddSource { path, group } => add_source(target, path, group.as_deref(), folder, splices)?,
            Change::RemoveSource(path) => entry(target, path, folder).map(|(_, file)| splices.remove(file)).is_some(),
            Change::SetOption { name, value } => {
                splices.set_text(pick(options(target), name)?, value);
                true
            }
            Change::AddDefine(define) if keil::defines(define).len() > 1 => {
                return Err(Error::invalid_argument(format!("µVision would split `{define}` at its space or comma")));
            }
            _ => change_list(change, target, folder, splices).is_some(),
        };
    }
    Ok(found)
}

fn spell(folder: &Path, path: &Path) -> String {
    let relative = paths::relative(folder, path).replace('/', "\\");
    if relative.starts_with(['.', '\\']) || relative.contains(':') { relative } else { format!(".\\{relative}") }
}

fn change_list(change: &Change, target: &Element, folder: &Path, splices: &mut Splices) -> Option<()> {
    let element = target.at(if change.is_of_defines() { keil::DEFINES } else { keil::INCLUDE_PATHS })?;
    let (old, separator) = match change.is_of_defines() {
        true if element.text.contains(", ") => (keil::defines(&element.text), ", "),
        true if element.text.contains(' ') && !element.text.contains(',') => (keil::defines(&element.text), " "),
        true => (keil::defines(&element.text), ","),
        false => (keil::include_paths(&element.text).map(Into::into).collect(), ";"),
    };
    let new = change.applied_to(old.clone(), |item| paths::join(folder, item), |path| spell(folder, path))?;
    if new != old {
        splices.set_text(element, &new.join(separator));
    }
    Some(())
}

/// The group and the entry of the file at `path`.
fn entry<'a>(target: &'a Element, path: &Path, folder: &Path) -> Option<(&'a Element, &'a Element)> {
    let is_it = |file: &&Element| paths::same(&paths::join(folder, file.text_at("FilePath")), path);
    target
        .all("Groups/Group")
        .into_iter()
        .find_map(|group| Some((group, group.all("Files/File").into_iter().find(is_it)?)))
}

fn add_source(
    target: &Element,
    path: &Path,
    group: Option<&str>,
    folder: &Path,
    splices: &mut Splices,
) -> Result<bool> {
    let excluded = |group: &Element| {
        Error::invalid_argument(format!("the group `{}` is left out of the build", group.text_at("GroupName")))
            .hint("Remove the file if it is there, and add it to another `group`.")
    };
    if let Some((group, file)) = entry(target, path, folder) {
        exclusion(file).into_iter().for_each(|switch| splices.set_text(switch, "1"));
        return exclusion(group).map_or(Ok(true), |_| Err(excluded(group)));
    }
    let file_type = match paths::extension(path).as_str() {
        "c" => "1",
        "s" | "asm" => "2",
        "o" | "obj" => "3",
        "a" | "lib" => "4",
        "cc" | "cpp" | "cxx" => "8",
        _ => "5",
    };
    let fields = [("FileName", &*paths::file_name(path)), ("FileType", file_type), ("FilePath", &spell(folder, path))];
    let file = wrap("File", &fields.map(|(name, value)| splices.leaf(name, value)).join("\n"));
    let groups = target.all("Groups/Group");
    let holds_neighbour = |group: &&&Element| {
        let mut files = group.all("Files/File/FilePath").into_iter().map(|file| paths::join(folder, &file.text));
        exclusion(group).is_none() && files.any(|file| file.parent() == path.parent())
    };
    let name =
        group.or_else(|| Some(groups.iter().find(holds_neighbour)?.text_at("GroupName"))).unwrap_or(DEFAULT_GROUP);
    match groups.iter().find(|group| group.text_at("GroupName") == name) {
        Some(group) if exclusion(group).is_some() => return Err(excluded(group)),
        Some(group) => splices.append_in(group, "Files", &file),
        None => {
            let contents = format!("{}\n{}", splices.leaf("GroupName", name), wrap("Files", &file));
            splices.append_in(target, "Groups", &wrap("Group", &contents));
        }
    }
    Ok(true)
}
