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
    r#type: String,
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
    kind: String,
    name: String,
    json_file: String,
    objects: Vec<Node>,
    configurations: Vec<Node>,
    targets: Vec<Node>,
}

fn index(build_folder: &Path, roots: &Roots) -> Option<PathBuf> {
    paths::glob(&paths::readable(&build_folder.join(REPLY), roots).ok()?, "index-*.json").pop()
}

/// The targets of the last configure step. `build_type` chooses among those of a multi-configuration generator.
pub fn targets(build_folder: &Path, build_type: Option<&str>, roots: &Roots) -> Option<Vec<Target>> {
    fn load<T: DeserializeOwned>(path: &Path, roots: &Roots) -> Option<T> {
        serde_json::from_str(&paths::read_text(path, roots).ok()?).ok()
    }
    let path = index(build_folder, roots)?;
    let beside = |node: &Node| paths::join(paths::folder_of(&path), &node.json_file);
    let index: Node = load(&path, roots)?;
    let model: Node = load(&beside(index.objects.iter().find(|object| object.kind == "codemodel")?), roots)?;
    let named = model.configurations.iter().find(|each| Some(each.name.as_str()) == build_type);
    named.or(model.configurations.first())?.targets.iter().map(|target| load(&beside(target), roots)).collect()
}

/// Whether the last answer came after every change to `scripts`.
pub fn is_newer_than(build_folder: &Path, scripts: &[PathBuf]) -> bool {
    let changed = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let answered = changed(&build_folder.join(REPLY));
    scripts.iter().all(|script| changed(script) <= answered)
}

pub fn images(targets: &[Target], build_folder: &Path) -> Vec<PathBuf> {
    let executables = targets.iter().filter(|target| target.r#type == "EXECUTABLE");
    executables.filter_map(|target| Some(paths::join(build_folder, &target.artifacts.first()?.path))).collect()
}
