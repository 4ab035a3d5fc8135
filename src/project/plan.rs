//! A build as a list of GCC commands, which a reader works out and our own builder runs.

use std::path::{Path, PathBuf};

use super::paths;

/// Every path in it starts at `folder`.
#[derive(Debug, Default)]
pub struct Plan {
    pub folder: PathBuf,
    /// The projects to build first, each with its configuration.
    pub references: Vec<(PathBuf, String)>,
    pub before: Option<Script>,
    pub compilations: Vec<Command>,
    /// Links or archives the objects, which it reads from [`OBJECT_LIST`].
    pub link: Command,
    /// Make HEX files and the like of what was linked.
    pub conversions: Vec<Command>,
    /// The settings that the commands lack, each as a sentence.
    pub left_out: Vec<String>,
}

pub const OBJECT_LIST: &str = "objects.list";
/// Starts the name of our build folders. Eclipse does not show a folder whose name starts with a dot.
pub const OWN_PREFIX: &str = ".stm32-mcp-";

#[derive(Debug, Default)]
pub struct Command {
    /// `gcc`, `g++`, `ar` or `objcopy`.
    pub tool: &'static str,
    pub arguments: Vec<String>,
    /// The source file, for a compilation.
    pub inputs: Vec<String>,
    pub output: String,
    /// What it makes besides. For a link, the first is the map.
    pub by_products: Vec<String>,
    /// The step that works on its output, which must be made again when that step changes.
    pub then: Option<Script>,
}

/// A build step of the user's own. Names and paths reach it as variables, so that the shell does not read them as code.
#[derive(Debug, Default, Hash)]
pub struct Script {
    /// With `${NAME}` for each variable.
    pub text: String,
    pub variables: Vec<(String, String)>,
}

/// Where we build in place of the IDE's `folder`. It lies beside it, so that relative paths mean the same.
pub fn own_folder(folder: &Path) -> PathBuf {
    folder.with_file_name(format!("{OWN_PREFIX}{}", paths::file_name(folder)))
}

/// Our counterpart of a file in the IDE's build folder.
pub fn own_file(file: &Path) -> PathBuf {
    own_folder(paths::folder_of(file)).join(file.file_name().unwrap_or_default())
}

/// `image`, or our counterpart of it if we built that later than the IDE built its own.
pub fn latest(image: PathBuf) -> PathBuf {
    let changed = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let own = own_file(&image);
    if changed(&own) > changed(&image) { own } else { image }
}
