//! CMake's file API: we leave a query in the build folder, and each configure step answers it.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::project::paths;
use base::Roots;

/// An empty file of this name asks for the targets.
pub const QUERY: &str = ".cmake/api/v1/query/codemodel-v2";
const REPLY: &str = ".cmake/api/v1/reply";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    name: String,
    id: String,
    r#type: String,
    #[serde(default)]
    dependencies: Vec<Node>,
    #[serde(default)]
    artifacts: Vec<File>,
    #[serde(default)]
    pub sources: Vec<File>,
    #[serde(default)]
    pub compile_groups: Vec<CompileGroup>,
    pub link: Option<Link>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    pub path: String,
    pub compile_group_index: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CompileGroup {
    pub defines: Vec<Define>,
    pub includes: Vec<File>,
}

#[derive(Deserialize)]
pub struct Define {
    pub define: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Link {
    pub command_fragments: Vec<Fragment>,
}

#[derive(Deserialize)]
pub struct Fragment {
    pub fragment: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    id: String,
    kind: String,
    name: String,
    json_file: String,
    objects: Vec<Node>,
    configurations: Vec<Node>,
    targets: Vec<Node>,
}

/// What a configure step reported for one configuration.
pub struct Model {
    /// Such as `Debug`. It may be empty.
    pub configuration: String,
    pub targets: Vec<Target>,
}

pub struct Executable<'a> {
    pub target: &'a str,
    pub path: PathBuf,
}

fn index(build_folder: &Path, roots: &Roots) -> Option<PathBuf> {
    paths::glob(&paths::readable(&build_folder.join(REPLY), roots).ok()?, "index-*.json").pop()
}

/// The targets of the last configure step. `build_type` chooses among those of a multi-configuration generator.
pub fn read(build_folder: &Path, build_type: Option<&str>, roots: &Roots) -> Option<Model> {
    fn load<T: DeserializeOwned>(path: &Path, roots: &Roots) -> Option<T> {
        serde_json::from_str(&paths::read_text(path, roots).ok()?).ok()
    }
    let path = index(build_folder, roots)?;
    let beside = |node: &Node| paths::join(paths::folder_of(&path), &node.json_file);
    let index: Node = load(&path, roots)?;
    let model: Node = load(&beside(index.objects.iter().find(|object| object.kind == "codemodel")?), roots)?;
    let named = model.configurations.iter().find(|each| Some(each.name.as_str()) == build_type);
    let chosen = named.or(model.configurations.first())?;
    let targets = chosen.targets.iter().map(|target| load(&beside(target), roots)).collect::<Option<_>>()?;
    Some(Model { configuration: chosen.name.clone(), targets })
}

/// Whether CMake's last reply is newer than all of `scripts`.
pub fn is_newer_than(build_folder: &Path, scripts: &[PathBuf]) -> bool {
    let changed = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let answered = changed(&build_folder.join(REPLY));
    scripts.iter().all(|script| changed(script) <= answered)
}

impl Model {
    /// Includes those that are left out of `all`.
    pub fn executables(&self, build_folder: &Path) -> Vec<Executable<'_>> {
        self.targets.iter().filter_map(|target| target.executable(build_folder)).collect()
    }

    /// The executables that are among the targets `named` or that those depend on. If there are none, all of them.
    pub fn executables_for(&self, named: &[String], build_folder: &Path) -> Vec<Executable<'_>> {
        let named: Vec<_> = self.targets.iter().filter(|target| named.contains(&target.name)).collect();
        let needs = |user: &Target, id: &str| user.dependencies.iter().any(|needed| needed.id == id);
        let is_meant = |target: &&Target| {
            named.iter().any(|user| user.id == target.id || user.r#type == "UTILITY" && needs(user, &target.id))
        };
        let meant: Vec<_> = self.targets.iter().filter(is_meant).filter_map(|it| it.executable(build_folder)).collect();
        if meant.is_empty() { self.executables(build_folder) } else { meant }
    }
}

impl Target {
    fn executable(&self, build_folder: &Path) -> Option<Executable<'_>> {
        let artifact = self.artifacts.first().filter(|_| self.r#type == "EXECUTABLE")?;
        Some(Executable { target: &self.name, path: paths::join(build_folder, &artifact.path) })
    }
}
