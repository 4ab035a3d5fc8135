//! CMSIS-Toolbox's `.csolution.yml`. A configuration is a context, such as `Blinky.Debug+Nucleo`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{add, check_settings, device_of_board, invalid};
use crate::limits;
use crate::project::{Configuration, Kind, Project, paths};
use base::{Result, Roots};

/// The files nest nodes of one shape, so one type reads them all.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Node {
    solution: Option<Box<Node>>,
    target_types: Vec<Node>,
    build_types: Vec<Node>,
    projects: Vec<Listed>,
    r#type: String,
    device: Option<String>,
    board: Option<String>,
    compiler: Option<String>,
    output_dirs: Option<Box<Node>>,
    outdir: Option<String>,
    project: Option<Box<Node>>,
    groups: Vec<Node>,
    files: Vec<Node>,
    file: Option<String>,
}

#[derive(Deserialize)]
struct Listed {
    project: String,
}

pub(super) fn project(path: &Path, text: &str, roots: &Roots) -> Result<Project> {
    let solution = parse::<Node>(path, text)?.solution.ok_or_else(|| invalid(path, "it has no `solution`"))?;
    let (folder, untyped) = (paths::folder_of(path), [Node::default()]);
    let build_types = if solution.build_types.is_empty() { &untyped[..] } else { &solution.build_types };
    let (mut configurations, mut bytes) = (Vec::new(), 0);
    for listed in &solution.projects {
        let file = paths::join(folder, &listed.project);
        let text = paths::read_text(&file, roots)?;
        let own = parse::<Node>(&file, &text)?.project.ok_or_else(|| invalid(&file, "it has no `project`"))?;
        bytes += text.len();
        if bytes > limits::MAX_SETTINGS_BYTES {
            return Err(invalid(path, format!("its projects have over {} bytes", limits::MAX_SETTINGS_BYTES)));
        }
        let name = name_of(&file);
        let mut sources = Vec::new();
        list_sources(&own, paths::folder_of(&file), &mut sources);
        for (target, build) in solution.target_types.iter().flat_map(|it| build_types.iter().map(move |ty| (it, ty))) {
            let compiler = [&*own, build, target, &*solution].into_iter().find_map(|node| node.compiler.as_ref());
            let compiler = compiler.and_then(|name| name.split('@').next()).map(str::to_ascii_lowercase);
            let outdir = solution.output_dirs.as_ref().and_then(|folders| folders.outdir.as_deref());
            let outdir = (outdir.unwrap_or("out/$Project$/$TargetType$/$BuildType$").replace("$SolutionDir()$", "."))
                .replace("$Project$", &name)
                .replace("$TargetType$", &target.r#type)
                .replace("$BuildType$", &build.r#type);
            let build_folder = paths::join(folder, &outdir);
            let extension = compiler.as_deref().map(|compiler| match compiler {
                "ac6" => "axf",
                "iar" => "out",
                _ => "elf",
            });
            let dot = if build.r#type.is_empty() { "" } else { "." };
            let configuration = Configuration {
                name: format!("{name}{dot}{}+{}", build.r#type, target.r#type),
                device: device(target, &own),
                compiler,
                sources: sources.clone(),
                output: extension.map(|extension| build_folder.join(format!("{name}.{extension}"))),
                build_folder: Some(build_folder),
                ..Configuration::default()
            };
            add(path, &mut configurations, configuration)?;
        }
    }
    let mut project = Project::new(Kind::Csolution, path, name_of(path), configurations);
    project.notes.push("Sources are listed for all contexts together, without those of packs and layers.".into());
    Ok(project)
}

fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    check_settings(path, text)?;
    yaml_serde::from_str(text).map_err(|why| {
        let line = why.location().and_then(|place| text.lines().nth(place.line().saturating_sub(1)));
        match line {
            Some(line) if line.starts_with('\t') => invalid(path, why).hint("YAML is indented with spaces, not tabs."),
            _ => invalid(path, why),
        }
    })
}

/// `Blinky`, of `Blinky.cproject.yml`.
fn name_of(file: &Path) -> String {
    paths::stem(paths::stem(file).as_ref())
}

/// A target has `vendor::part:core` or `vendor::board:revision`, and a project may add `:core`.
fn device(target: &Node, project: &Node) -> Option<String> {
    let without_vendor = |name: &String| name.rsplit("::").next().unwrap_or(name).to_owned();
    let core = project.device.as_deref().filter(|core| core.starts_with(':')).unwrap_or("");
    match &target.device {
        Some(part) => super::keil::device(&(without_vendor(part) + core)),
        None => device_of_board(without_vendor(target.board.as_ref()?).split(':').next()?),
    }
}

fn list_sources(node: &Node, folder: &Path, into: &mut Vec<PathBuf>) {
    into.extend(node.file.iter().map(|file| paths::join(folder, file)).filter(|file| paths::is_source(file)));
    node.groups.iter().chain(&node.files).for_each(|inner| list_sources(inner, folder, into));
}
