//! A script for `STM32CubeMX -q`. Its language has no escapes, so what cannot be quoted is refused.

use std::path::Path;

use crate::cubemx::Toolchain;
use crate::cubemx::ioc::Document;
use base::{Error, Result};

#[derive(Default)]
pub struct Script {
    lines: Vec<String>,
}

impl Script {
    pub fn load(self, file: &Path) -> Result<Self> {
        self.with_path("config load", file)
    }

    pub fn load_mcu(self, mcu: &str) -> Result<Self> {
        Ok(self.with(format!("load {}", word(mcu)?)))
    }

    pub fn load_board(self, board: &str, with_peripherals: bool) -> Result<Self> {
        Ok(self.with(format!("loadboard {} {}", word(board)?, if with_peripherals { "allmodes" } else { "nomode" })))
    }

    /// Sets the name and toolchain, keeping any toolchain version that the loaded `document` has.
    pub fn identity(self, name: &str, toolchain: Toolchain, document: &Document) -> Result<Self> {
        // The command takes IAR's name without a version, whose spelling differs between releases.
        let toolchain = if toolchain == Toolchain::Iar { "EWARM".into() } else { toolchain.value_in(document) };
        Ok(self.with(format!("project name {}", word(name)?)).with(format!("project toolchain {}", word(&toolchain)?)))
    }

    /// The project goes into a folder of its name under `parent`.
    pub fn path(self, parent: &Path) -> Result<Self> {
        self.with_path("project path", parent)
    }

    pub fn save_as(self, file: &Path) -> Result<Self> {
        self.with_path("config saveas", file)
    }

    pub fn generate(self) -> Self {
        self.with("project generate".into())
    }

    pub(super) fn text(self) -> String {
        self.with("exit\n".into()).lines.join("\n")
    }

    fn with_path(self, command: &str, path: &Path) -> Result<Self> {
        let path = path.to_string_lossy();
        Ok(self
            .with(format!("{command} {}", quoted(&if cfg!(windows) { path.replace('\\', "/") } else { path.into() })?)))
    }

    fn with(mut self, line: String) -> Self {
        self.lines.push(line);
        self
    }
}

/// Java reads the script in an encoding that depends on the machine, so only ASCII is safe.
pub(super) fn can_hold(text: &str) -> bool {
    text.chars().all(|c| matches!(c, ' '..='~') && c != '"')
}

fn quoted(text: &str) -> Result<String> {
    if can_hold(text) {
        return Ok(format!("\"{text}\""));
    }
    Err(Error::invalid_argument(format!("{text:?} cannot be put in a CubeMX script")).hint("Use printable ASCII."))
}

fn word(text: &str) -> Result<String> {
    quoted(text).map(|quoted| if text.contains(' ') { quoted } else { text.into() })
}
