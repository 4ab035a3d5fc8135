//! Changes to a µVision project, where each target has its own files and options.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::splice::wrap;
use super::{Change, Scope, Splices, distinct, pick};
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
    if let Change::RemoveSources(paths) = change {
        return remove_sources(paths, scope, root, splices).map(|()| true);
    }
    let mut found = false;
    for target in targets(scope, root) {
        found |= match change {
            Change::AddSources { paths, group } => {
                add_sources(target, paths, group.as_deref(), folder, splices)?;
                true
            }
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

/// The group and the entry of each file, by the key of its path. Of two entries for one file, the first counts.
fn entries<'a>(target: &'a Element, folder: &Path) -> HashMap<OsString, (&'a Element, &'a Element)> {
    let of_group = |group: &'a Element| group.all("Files/File").into_iter().map(move |file| (group, file));
    let all = target.all("Groups/Group").into_iter().flat_map(of_group).rev();
    all.map(|(group, file)| (paths::key(&paths::join(folder, file.text_at("FilePath"))), (group, file))).collect()
}

fn remove_sources(named: &[PathBuf], scope: &Scope, root: &Element, splices: &mut Splices) -> Result<()> {
    let of_targets: Vec<_> = targets(scope, root).map(|target| entries(target, scope.project.folder())).collect();
    for path in distinct(named) {
        let key = paths::key(path);
        let found: Vec<_> = of_targets.iter().filter_map(|entries| entries.get(&key)).collect();
        if found.is_empty() {
            return Err(scope.unused(path));
        }
        found.into_iter().for_each(|(_, file)| splices.remove(file));
    }
    Ok(())
}

fn add_sources(
    target: &Element,
    named: &[PathBuf],
    group: Option<&str>,
    folder: &Path,
    splices: &mut Splices,
) -> Result<()> {
    let check_built = |group: &Element| match exclusion(group) {
        None => Ok(()),
        Some(_) => {
            Err(Error::invalid_argument(format!("the group `{}` is left out of the build", group.text_at("GroupName")))
                .hint("Remove the file if it is there, and add it to another `group`."))
        }
    };
    let (entries, groups) = (entries(target, folder), target.all("Groups/Group"));
    // A new file goes to the first group that has a file of its folder.
    let mut homes = HashMap::new();
    for group in groups.iter().rev().filter(|group| exclusion(group).is_none()) {
        let folders = group.all("Files/File/FilePath").into_iter().map(|file| paths::join(folder, &file.text));
        let name = group.text_at("GroupName");
        homes.extend(folders.map(|file| (paths::folder_of(&file).to_owned(), name)));
    }
    let mut added: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for path in distinct(named) {
        if let Some((group, file)) = entries.get(&paths::key(path)) {
            exclusion(file).into_iter().for_each(|switch| splices.set_text(switch, "1"));
            check_built(group)?;
        } else {
            let name = group.or(homes.get(paths::folder_of(path)).copied()).unwrap_or(DEFAULT_GROUP);
            added.entry(name).or_default().push(new_entry(path, folder, splices));
        }
    }
    // At most one group is new: the one that was asked for, or the default.
    for (name, files) in added {
        let files = files.join("\n");
        match groups.iter().find(|group| group.text_at("GroupName") == name) {
            Some(group) => check_built(group).map(|()| splices.append_in(group, "Files", &files))?,
            None => {
                let contents = format!("{}\n{}", splices.leaf("GroupName", name), wrap("Files", &files));
                splices.append_in(target, "Groups", &wrap("Group", &contents));
            }
        }
    }
    Ok(())
}

fn new_entry(path: &Path, folder: &Path, splices: &Splices) -> String {
    let file_type = match paths::extension(path).as_str() {
        "c" => "1",
        "s" | "asm" => "2",
        "o" | "obj" => "3",
        "a" | "lib" => "4",
        "cc" | "cpp" | "cxx" => "8",
        _ => "5",
    };
    let fields = [("FileName", &*paths::file_name(path)), ("FileType", file_type), ("FilePath", &spell(folder, path))];
    wrap("File", &fields.map(|(name, value)| splices.leaf(name, value)).join("\n"))
}
