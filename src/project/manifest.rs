//! `stm32-mcp.toml`: a project's defaults. It can grant no right, and name no program and no network address.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::paths;
use crate::firmware::Loader;
use base::{Error, ErrorCode, Result, Roots};

pub const FILE_NAME: &str = "stm32-mcp.toml";
/// Raised when a file's meaning changes. Files of every earlier format stay readable.
const FORMAT: i64 = 1;

/// Paths start at the file's folder, and have not been checked against the roots.
#[derive(Debug, Clone)]
pub struct Manifest {
    pub path: PathBuf,
    pub project: Option<PathBuf>,
    pub configuration: Option<String>,
    pub device: Option<String>,
    pub image: Option<PathBuf>,
    pub extra_images: Vec<PathBuf>,
    pub svd: Option<PathBuf>,
    /// Files, or names of probe-rs's algorithms.
    pub loaders: Vec<PathBuf>,
    /// The board around a simulated chip. The layer that makes the board reads it.
    pub simulator: Option<toml::Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(rename = "format")]
    _format: Option<i64>,
    project: Option<String>,
    configuration: Option<String>,
    device: Option<String>,
    image: Option<String>,
    #[serde(default)]
    extra_images: Vec<String>,
    svd: Option<String>,
    #[serde(default)]
    loaders: Vec<String>,
    simulator: Option<toml::Table>,
    /// Read by the layer that talks to a pod, since the probe needs it too.
    #[serde(rename = "wiring")]
    _wiring: Option<toml::Table>,
}

impl Manifest {
    /// The nearest one at or above `folder`, within the roots.
    pub fn find(folder: &Path, roots: &Roots) -> Result<Option<Self>> {
        let mut allowed = folder.ancestors().take_while(|folder| roots.readable(folder).is_ok());
        allowed.find_map(|folder| Self::in_folder(folder, roots).transpose()).transpose()
    }

    /// The nearest one for the project whose main file is `project`. If it is meant for another project, its `image`
    /// and `configuration` are dropped.
    pub(super) fn of(project: &Path, roots: &Roots) -> Result<Option<Self>> {
        let Some(manifest) = Self::find(paths::folder_of(project), roots)? else { return Ok(None) };
        let (_, meant) = super::discover::locate(paths::folder_of(&manifest.path), roots).unwrap_or_default();
        let is_beside = manifest.project.is_none() && manifest.path.parent() == project.parent();
        let is_meant = matches!(&meant[..], [only]
            if only == project || (super::discover::is_workspace(only) && only.parent() == project.parent()));
        Ok(Some(if is_beside || is_meant {
            manifest
        } else {
            Self { image: None, extra_images: Vec::new(), configuration: None, ..manifest }
        }))
    }

    pub(super) fn in_folder(folder: &Path, roots: &Roots) -> Result<Option<Self>> {
        let path = folder.join(FILE_NAME);
        if !path.exists() {
            return Ok(None);
        }
        Self::parse(&path, &paths::read_text(&path, roots)?).map(Some)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        crate::limits::check_settings(text).map_err(|why| invalid(path, why))?;
        let table: toml::Table = toml::from_str(text).map_err(|cause| {
            invalid(path, cause).hint("Correct the line. Write Windows paths with / or in 'single quotes'.")
        })?;
        if let Some(format) = table.get("format").filter(|format| format.as_integer() != Some(FORMAT)) {
            let is_later = format.as_integer().is_some_and(|format| format > FORMAT);
            return Err(invalid(path, format!("it has format {format}, and this version reads format {FORMAT}"))
                .hint(if is_later { "Update stm32-mcp." } else { "Write `format = 1`, with no quotes." }));
        }
        let stored: Stored = table.try_into().map_err(|cause| {
            invalid(path, cause).hint("Correct the key. Rights, programs and probes come from flags, never this file.")
        })?;
        let resolve = |written: Option<String>| written.map(|written| paths::join(paths::folder_of(path), &written));
        let mut simulator = stored.simulator;
        let second_board = simulator.as_mut().and_then(|table| table.get_mut("second_board"));
        if let Some(toml::Value::String(image)) = second_board.and_then(|board| board.get_mut("image")) {
            *image = paths::join(paths::folder_of(path), image).to_string_lossy().into();
        }
        let loader = |written: String| match Loader::is_name(Path::new(&written)) {
            true => Some(written.into()),
            false => resolve(Some(written)),
        };
        Ok(Self {
            path: path.into(),
            loaders: stored.loaders.into_iter().filter_map(loader).collect(),
            project: resolve(stored.project),
            configuration: stored.configuration,
            device: stored.device,
            image: resolve(stored.image),
            extra_images: stored.extra_images.into_iter().filter_map(|written| resolve(Some(written))).collect(),
            svd: resolve(stored.svd),
            simulator,
        })
    }
}

fn invalid(path: &Path, cause: impl ToString) -> Error {
    Error::new(
        ErrorCode::InvalidFile,
        format!("{}: {}", path.display(), super::log::cut(cause.to_string().trim(), 500)),
    )
}
