//! The variables and the `config.yaml` of keil-mcp-server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use yaml_serde::Value;

use super::{SettingsArgs, seconds};
use base::{Error, Result, files, variable};

#[derive(Clone, Debug, Default)]
pub struct KeilSettings {
    /// Whether the environment is set up for that server.
    pub is_configured: bool,
    pub config_file: Option<PathBuf>,
    /// Where projects are looked for.
    pub project_folder: Option<PathBuf>,
    /// More folders that tools may use.
    pub source_folders: Vec<PathBuf>,
    pub build_timeout: Option<Duration>,
    pub max_errors: Option<usize>,
}

impl KeilSettings {
    /// Adds the variables, which go before the file.
    pub(super) fn resolve(self) -> Self {
        Self {
            is_configured: variable(&["KEIL_PROJECT_DIR", "KEIL_UV4_PATH", "KEIL_PATH"]).is_some(),
            project_folder: variable(&["KEIL_PROJECT_DIR"]).map(PathBuf::from).or(self.project_folder),
            ..self
        }
    }

    /// The folders that tools may use besides the working directory. One that is gone does not stop the server.
    pub(super) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.project_folder.iter().chain(&self.source_folders).filter(|folder| folder.is_dir()).cloned()
    }
}

/// A `config.yaml`. Each setting is removed as it is used, so that what is left can be reported.
struct Config(BTreeMap<String, Option<BTreeMap<String, Value>>>);

impl Config {
    fn take<T: DeserializeOwned>(&mut self, section: &str, key: &str) -> Result<Option<T>> {
        let value = self.0.get_mut(section).and_then(|section| section.as_mut()?.remove(key));
        let value = value.filter(|value| !value.is_null() && value.as_str() != Some(""));
        let read = value.map(yaml_serde::from_value).transpose();
        read.map_err(|cause| Error::invalid_argument(format!("{section}.{key}: {cause}")))
    }
}

impl SettingsArgs {
    /// Fills in from `file` what flags and variables leave open. Returns the settings that mean nothing here.
    pub fn read_keil_config(&mut self, file: &Path) -> Result<Vec<String>> {
        let text = files::read_text(file)?;
        crate::limits::check_settings(&text).map_err(Error::invalid_argument)?;
        let parsed = yaml_serde::from_str(&text);
        let mut config = Config(parsed.map_err(|cause| Error::invalid_argument(cause.to_string()))?);
        let uv4 = config.take("keil", "uv4_path")?.filter(|_| variable(&["KEIL_UV4_PATH", "KEIL_PATH"]).is_none());
        self.tool_paths.uv4_path = self.tool_paths.uv4_path.take().or(uv4);
        self.interface = self.interface.or(config.take("debug", "default_interface")?);
        let build_timeout: Option<f64> = config.take("build", "build_timeout")?;
        self.keil = KeilSettings {
            is_configured: true,
            config_file: Some(file.into()),
            project_folder: config.take("keil", "default_project_dir")?,
            source_folders: config.take("source", "allow_paths")?.unwrap_or_default(),
            build_timeout: build_timeout.map(|number| seconds(&number.to_string())).transpose()?,
            max_errors: config.take("error", "max_errors")?,
        };
        let left = config.0.into_iter().flat_map(|(section, keys)| {
            keys.unwrap_or_default().into_keys().map(move |key| format!("{section}.{key}"))
        });
        Ok(left.collect())
    }
}
