//! IAR Embedded Workbench's `.ewp` and `.eww`.

use std::path::{Path, PathBuf};

use super::non_empty;
use crate::limits;
use crate::project::model::Batch;
use crate::project::xml::{Document, Element};
use crate::project::{Configuration, Hook, Kind, Project, Workspace, paths};
use base::{Result, Roots};

pub const ROOT: &str = "project";

pub(super) fn workspace(path: &Path, text: &str) -> Result<Workspace> {
    let root = Document::parse(text, "workspace", path)?.root;
    let member = |entry: &&Element| paths::join(paths::folder_of(path), &entry.text.replace("$WS_DIR$", "."));
    let step = |step: &&Element| (step.text_at("project").into(), step.text_at("configuration").into());
    let batch = |batch: &&Element| Batch {
        name: batch.text_at("name").into(),
        steps: batch.all("member").iter().map(step).collect(),
    };
    Ok(Workspace {
        kind: Kind::Iar,
        path: path.into(),
        members: root.all("project/path").iter().map(member).collect(),
        batches: root.all("batchBuild/batchDefinition").iter().map(batch).collect(),
    })
}

pub(super) fn project(path: &Path, text: &str, workspace: Option<&Path>, roots: &Roots) -> Result<Project> {
    let document = Document::parse(text, ROOT, path)?;
    let workspace = workspace.map(Path::to_owned).or_else(|| workspace_beside(path, roots));
    let variables = Variables::new(path, workspace.as_deref(), roots);
    let all = document.root.all("configuration");
    let configurations =
        super::gather(path, all.iter().map(|each| configuration(each, &document.root, path, &variables)))?;
    let mut project = Project::new(Kind::Iar, path, paths::stem(path), configurations);
    project.workspace = workspace;
    project.notes = document.faults;
    if all.iter().any(|each| each.text_at("toolchain/name") != "ARM") {
        project.notes.push("Not every configuration is for an Arm device.".into());
    }
    Ok(project)
}

fn workspace_beside(project: &Path, roots: &Roots) -> Option<PathBuf> {
    let lists_it = |path: &PathBuf| {
        let read = paths::read_text(path, roots).and_then(|text| workspace(path, &text));
        read.is_ok_and(|read| read.members.iter().any(|member| paths::same(member, project)))
    };
    paths::entries(paths::folder_of(project)).into_iter().filter(|path| paths::extension(path) == "eww").find(lists_it)
}

/// The `$NAME$` variables of a project, in the order in which they are replaced.
#[derive(Clone)]
pub struct Variables(Vec<(String, String)>);

/// The names and values that a workspace gives its projects.
pub fn workspace_variables(workspace: &Path, roots: &Roots) -> Vec<(String, String)> {
    let path = workspace.with_extension("custom_argvars");
    let custom = paths::read_text(&path, roots).and_then(|text| Document::parse(&text, "iarUserArgVars", &path));
    let groups = custom.iter().flat_map(|document| document.root.all("group"));
    let own = groups.filter(|group| group.attribute("active") != "false").flat_map(|group| group.all("variable"));
    let folder = paths::folder_of(workspace).to_string_lossy();
    let own =
        own.map(|variable| (variable.text_at("name").into(), variable.text_at("value").replace("$WS_DIR$", &folder)));
    own.chain([("WS_DIR".into(), folder.to_string())]).collect()
}

impl Variables {
    pub fn new(project: &Path, workspace: Option<&Path>, roots: &Roots) -> Self {
        let given = workspace.map(|workspace| workspace_variables(workspace, roots)).unwrap_or_default();
        let mut variables: Vec<_> = given.into_iter().map(|(name, value)| (format!("${name}$"), value)).collect();
        variables.push(("$PROJ_FNAME$".into(), paths::stem(project)));
        variables.push(("$PROJ_DIR$".into(), paths::folder_of(project).to_string_lossy().into()));
        Self(variables)
    }

    #[must_use]
    pub fn of_configuration(&self, name: &str) -> Self {
        Self(self.0.iter().cloned().chain([("$CONFIG_NAME$".into(), name.into())]).collect())
    }

    pub fn path(&self, folder: &Path, written: &str) -> PathBuf {
        let replace = |text: String, (name, value): &(String, String)| {
            let grown = text.matches(name).count().saturating_mul(value.len()).saturating_add(text.len());
            if grown > limits::MAX_VARIABLE_BYTES { text } else { text.replace(name, value) }
        };
        paths::join(folder, &self.0.iter().fold(written.to_owned(), replace))
    }
}

/// The element of the option `name` in the settings block `block`.
pub fn option<'a>(configuration: &'a Element, block: &str, name: &str) -> Option<&'a Element> {
    settings(configuration, block)?.all("data/option").into_iter().find(|option| option.text_at("name") == name)
}

fn settings<'a>(configuration: &'a Element, block: &str) -> Option<&'a Element> {
    configuration.all("settings").into_iter().find(|settings| settings.text_at("name") == block)
}

pub fn states(option: &Element) -> Vec<String> {
    option.all("state").iter().filter_map(|state| non_empty(&state.text)).collect()
}

/// The entry that takes a file or group out of `configuration`, if there is one.
pub fn exclusion<'a>(element: &'a Element, configuration: &str) -> Option<&'a Element> {
    element.all("excluded/configuration").into_iter().find(|entry| entry.text == configuration)
}

fn configuration(element: &Element, root: &Element, project: &Path, variables: &Variables) -> Configuration {
    let (folder, name) = (paths::folder_of(project), element.text_at("name"));
    let variables = variables.of_configuration(name);
    let list = |block, name| option(element, block, name).map(states).unwrap_or_default();
    let value = |block, name| list(block, name).into_iter().next();
    let build_folder = value("General", "ExePath").map(|path| variables.path(folder, &path));
    let output = match value("General", "GOutputBinary").as_deref() {
        Some("1") => value("IARCHIVE", "IarchiveOutput")
            .filter(|_| value("IARCHIVE", "IarchiveOverride").as_deref() == Some("1"))
            .unwrap_or("$PROJ_FNAME$.a".into()),
        _ => value("ILINK", "IlinkOutputFile")
            .filter(|name| !name.starts_with("###"))
            .unwrap_or("$PROJ_FNAME$.out".into()),
    };
    let mut sources = Vec::new();
    built_files(root, name, &mut sources);
    Configuration {
        name: name.into(),
        device: value("General", "OGChipSelectEditMenu").and_then(|chip| non_empty(chip.split('\t').next()?)),
        compiler: Some("iccarm".into()),
        sources: sources
            .iter()
            .map(|file| variables.path(folder, file))
            .filter(|file| paths::is_source(file))
            .collect(),
        defines: list("ICCARM", "CCDefines"),
        include_paths: list("ICCARM", "CCIncludePath2").iter().map(|path| variables.path(folder, path)).collect(),
        linker_script: value("ILINK", "IlinkIcfFile").map(|path| variables.path(folder, &path)),
        output: build_folder.as_ref().map(|build_folder| variables.path(build_folder, &output)),
        build_folder,
        hooks: hooks(element),
        is_secure: [("TrustZone", "1"), ("TrustZoneModes", "0")]
            .into_iter()
            .all(|(option, state)| value("General", option).as_deref() == Some(state)),
        ..Configuration::default()
    }
}

fn built_files<'a>(parent: &'a Element, configuration: &str, files: &mut Vec<&'a str>) {
    for child in parent.children.iter().filter(|child| exclusion(child, configuration).is_none()) {
        match child.name.as_str() {
            "file" => files.push(child.text_at("name")),
            "group" => built_files(child, configuration, files),
            _ => {}
        }
    }
}

fn hooks(configuration: &Element) -> Vec<Hook> {
    let stored = [
        ("BUILDACTION", "prebuild", "pre-build"),
        ("BUILDACTION", "postbuild", "post-build"),
        ("BUILDACTION", "cmdline", "build-action"),
        ("CUSTOM", "cmdline", "custom"),
    ];
    let commands = |(block, name, when): (&str, &str, &'static str)| {
        let found = settings(configuration, block).map(|block| block.descendants(name)).unwrap_or_default();
        found.into_iter().filter_map(move |command| Hook::new(when, &command.text))
    };
    stored.into_iter().flat_map(commands).collect()
}
