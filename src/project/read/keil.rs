//! Keil µVision's `.uvprojx`, `.uvproj` and `.uvmpw`.

use std::path::{Path, PathBuf};

use super::{non_empty, words};
use crate::chip::Chip;
use crate::project::xml::{Document, Element};
use crate::project::{Configuration, Hook, Kind, Project, Workspace, paths};
use base::{Result, Roots};

pub const ROOT: &str = "Project";
pub const TARGETS: &str = "Targets/Target";
const COMMON: &str = "TargetOption/TargetCommonOption";
pub const DEFINES: &str = "TargetOption/TargetArmAds/Cads/VariousControls/Define";
pub const INCLUDE_PATHS: &str = "TargetOption/TargetArmAds/Cads/VariousControls/IncludePath";
/// C, assembly and C++.
const SOURCE_TYPES: &[&str] = &["1", "2", "8"];

pub(super) fn workspace(path: &Path, text: &str) -> Result<Workspace> {
    let document = Document::parse(text, "ProjectWorkspace", path)?;
    let member = |entry: &&Element| paths::join(paths::folder_of(path), &entry.text);
    let members = document.root.all("project/PathAndName").iter().map(member).collect();
    Ok(Workspace { kind: Kind::Keil, path: path.into(), members, batches: Vec::new() })
}

pub(super) fn project(path: &Path, text: &str, roots: &Roots) -> Result<Project> {
    let document = Document::parse(text, ROOT, path)?;
    let targets = document.root.all(TARGETS);
    let configurations = targets.iter().map(|target| configuration(target, paths::folder_of(path))).collect();
    let mut project = Project::new(Kind::Keil, path, paths::stem(path), configurations);
    project.preferred = current_target(path, roots).filter(|name| project.configuration(Some(name)).is_ok());
    project.notes = document.faults;
    if document.root.at("RTE/components/component").is_some() {
        project.notes.push("Run-time environment components may add sources that are not listed.".into());
    }
    if targets.iter().any(|target| !target.text_at("ToolsetName").starts_with("ARM")) {
        project.notes.push("Not every target is for an Arm device.".into());
    }
    Ok(project)
}

/// What µVision shows of a target, beyond what all kinds of project have.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Target {
    vendor: String,
    pack_id: String,
    cpu: String,
    groups: Vec<String>,
}

pub fn target(project: &Path, name: &str, roots: &Roots) -> Result<Target> {
    let root = Document::parse(&paths::read_text(project, roots)?, ROOT, project)?.root;
    let own = root.all(TARGETS).into_iter().find(|target| target.text_at("TargetName") == name);
    let [vendor, pack_id, cpu] =
        ["Vendor", "PackID", "Cpu"].map(|name| own.map_or("", |own| own.text_at(&format!("{COMMON}/{name}"))).into());
    let groups = own.iter().flat_map(|own| own.all("Groups/Group/GroupName")).map(|group| group.text.clone());
    Ok(Target { vendor, pack_id, cpu, groups: groups.collect() })
}

/// The file beside a project that holds its debugger settings.
pub fn options_file(project: &Path) -> PathBuf {
    project.with_extension(if paths::extension(project) == "uvproj" { "uvopt" } else { "uvoptx" })
}

/// The target that µVision had open last.
fn current_target(project: &Path, roots: &Roots) -> Option<String> {
    let path = options_file(project);
    let document = Document::parse(&paths::read_text(&path, roots).ok()?, "ProjectOpt", &path).ok()?;
    let targets = document.root.all("Target");
    non_empty(
        targets.iter().find(|each| each.text_at("TargetOption/OPTFL/IsCurrentTarget") == "1")?.text_at("TargetName"),
    )
}

fn configuration(target: &Element, folder: &Path) -> Configuration {
    let common = |name: &str| target.text_at(&format!("{COMMON}/{name}"));
    let linker = |name: &str| target.text_at(&format!("TargetOption/TargetArmAds/LDads/{name}"));
    let build_folder = paths::join(folder, common("OutputDirectory"));
    let suffix = if common("CreateLib") == "1" { ".lib" } else { ".axf" };
    let output = non_empty(common("OutputName")).map(|name| match paths::extension(Path::new(&name)).as_str() {
        "axf" | "elf" | "lib" => paths::join(&build_folder, &name),
        _ => paths::join(&build_folder, &(name + suffix)),
    });
    let mut hooks = Vec::new();
    for (element, when) in [("BeforeCompile", "pre-compile"), ("BeforeMake", "pre-build"), ("AfterMake", "post-build")]
    {
        let enabled = [1, 2].into_iter().filter(|slot| common(&format!("{element}/RunUserProg{slot}")) == "1");
        hooks.extend(enabled.filter_map(|slot| Hook::new(when, common(&format!("{element}/UserProg{slot}Name")))));
    }
    // A file can have a build command of its own.
    let custom = target.descendants("CustomArgument");
    hooks.extend(custom.iter().filter_map(|command| Hook::new("custom", &command.text)));
    Configuration {
        name: target.text_at("TargetName").into(),
        device: device(common("Device")),
        compiler: Some(if target.text_at("uAC6") == "1" { "armclang" } else { "armcc" }.into()),
        sources: sources(target, folder),
        defines: defines(target.text_at(DEFINES)),
        include_paths: include_paths(target.text_at(INCLUDE_PATHS)).map(|path| paths::join(folder, path)).collect(),
        linker_script: non_empty(linker("ScatterFile"))
            .filter(|_| linker("umfTarg") != "1")
            .map(|script| paths::join(folder, &script)),
        build_folder: Some(build_folder),
        output,
        hooks,
        is_secure: target.text_at("TargetOption/TargetArmAds/ArmAdsMisc/nSecure") == "1",
        ..Configuration::default()
    }
}

/// A part with several cores is written as `STM32WL55JCIx:CM0P`. The core is kept where it is one that we know.
pub(super) fn device(written: &str) -> Option<String> {
    let part = written.split(':').next().filter(|part| *part == written || Chip::named(written).is_err());
    non_empty(part.unwrap_or(written))
}

pub fn defines(list: &str) -> Vec<String> {
    words(list, &[','])
}

pub fn include_paths(list: &str) -> impl Iterator<Item = &str> {
    list.split(';').map(str::trim).filter(|path| !path.is_empty())
}

/// The switch that takes a file or group out of the build, if it is set so.
pub fn exclusion(element: &Element) -> Option<&Element> {
    element.at(&format!("{}Option/CommonProperty/IncludeInBuild", element.name)).filter(|switch| switch.text == "0")
}

fn sources(target: &Element, folder: &Path) -> Vec<PathBuf> {
    let groups = target.all("Groups/Group").into_iter().filter(|group| exclusion(group).is_none());
    groups
        .flat_map(|group| group.all("Files/File"))
        .filter(|file| exclusion(file).is_none() && SOURCE_TYPES.contains(&file.text_at("FileType")))
        .map(|file| paths::join(folder, file.text_at("FilePath")))
        .collect()
}
