//! A project's identity in an `.ioc` file: its name and its toolchain.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ioc::Document;
use crate::limits;
use base::{Error, Result};

pub(super) const PROJECT_NAME: &str = "ProjectManager.ProjectName";
pub(super) const PROJECT_FILE_NAME: &str = "ProjectManager.ProjectFileName";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Toolchain {
    #[default]
    #[serde(rename = "STM32CubeIDE")]
    CubeIde,
    CMake,
    Makefile,
    #[serde(rename = "MDK-ARM")]
    Keil,
    #[serde(rename = "EWARM")]
    Iar,
}

impl Toolchain {
    pub(super) fn of(document: &Document) -> Option<Self> {
        let written = document.get(key_in(document))?;
        let all = [Self::CubeIde, Self::CMake, Self::Makefile, Self::Keil, Self::Iar];
        all.into_iter().find(|toolchain| written.split(' ').next() == toolchain.default_value().split(' ').next())
    }

    /// The value to store in `document`. A version that is there already is kept.
    pub(super) fn value_in(self, document: &Document) -> String {
        let own = document.get(key_in(document)).filter(|_| Self::of(document) == Some(self));
        own.unwrap_or(self.default_value()).to_owned()
    }

    fn default_value(self) -> &'static str {
        match self {
            Self::CubeIde => "STM32CubeIDE",
            Self::CMake => "CMake",
            Self::Makefile => "Makefile",
            Self::Keil => "MDK-ARM V5.32",
            Self::Iar => "EWARM V8.50",
        }
    }
}

pub(super) fn key_in(document: &Document) -> &'static str {
    let (current, older) = ("ProjectManager.TargetToolchain", "ProjectManager.ToolChain");
    if document.get(current).is_none() && document.get(older).is_some() { older } else { current }
}

pub(super) fn set_identity(document: &mut Document, name: &str, toolchain: Toolchain) {
    document.set(PROJECT_NAME, name);
    document.set(PROJECT_FILE_NAME, &format!("{name}.ioc"));
    let (key, value) = (key_in(document), toolchain.value_in(document));
    document.set(key, &value);
}

/// The name is used as a folder's name and in CubeMX's script, so it must be safe in both.
pub(super) fn check_project_name(name: &str) -> Result<()> {
    let allowed = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    if allowed && name.len() <= limits::MAX_PROJECT_NAME_BYTES && name.contains(|c| c != '.') {
        return Ok(());
    }
    Err(Error::invalid_argument(format!("`{name}` cannot be a project's name"))
        .hint(format!("Use 1 to {} letters, digits, `_`, `.` and `-`.", limits::MAX_PROJECT_NAME_BYTES)))
}
