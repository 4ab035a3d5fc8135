//! An entry of VS Code's `launch.json`, for Cortex-Debug, C-SPY or probe-rs.
//!
//! Only what describes the firmware and the chip is taken. Servers, commands and network addresses are not.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Defaults, paths};
use base::{Error, ErrorCode, Result, Roots};

/// Paths have not been checked against the roots.
#[derive(Debug, Default, PartialEq)]
pub struct Launch {
    pub defaults: Defaults,
    pub extra_images: Vec<PathBuf>,
    pub interface: Option<String>,
    pub probe_serial: Option<String>,
    /// Where a `launch` request runs to after a reset. An `attach` request has none.
    pub stop_at: Option<String>,
    /// The entry is for C-SPY's simulator, not a board.
    pub is_for_simulator: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    configurations: Vec<Entry>,
    core_configs: Vec<Entry>,
    name: String,
    r#type: String,
    request: String,
    cwd: Loose,
    executable: Loose,
    program: Loose,
    program_binary: Loose,
    symbol_files: Vec<SymbolFile>,
    device: Loose,
    chip: Loose,
    svd_file: Loose,
    svd_path: Loose,
    interface: Loose,
    serial_number: Loose,
    run_to_entry_point: Loose,
    stop_on_symbol: Loose,
    run_to_main: Loose,
    stop_on_entry: Loose,
    driver: Loose,
    driver_options: Vec<String>,
}

/// Other debuggers' entries use the same names for other things.
#[derive(Default, Deserialize)]
#[serde(untagged)]
enum Loose {
    #[default]
    Absent,
    Text(String),
    Switch(bool),
    Other(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum SymbolFile {
    Path(String),
    Described { file: String },
}

impl Loose {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) if !text.trim().is_empty() => Some(text.trim()),
            _ => None,
        }
    }
}

const TYPES: &[&str] = &["cortex-debug", "cspy", "probe-rs-debug"];

impl Launch {
    /// `source` is JSON, or the path of a file of it. Without `name`, the first entry for a known debugger is used.
    pub fn read(source: &str, name: Option<&str>, roots: &Roots) -> Result<Self> {
        if source.trim_start().starts_with('{') {
            return Self::parse(source, name, roots.base());
        }
        let path = roots.readable(source)?;
        let folder = paths::folder_of(&path);
        let workspace = if folder.ends_with(".vscode") { paths::folder_of(folder) } else { folder };
        Self::parse(&paths::read_text(&path, roots)?, name, workspace)
    }

    pub fn parse(text: &str, name: Option<&str>, workspace: &Path) -> Result<Self> {
        let invalid = |why: String| Error::new(ErrorCode::InvalidFile, format!("launch.json: {why}"));
        // The parser recurses once for each level.
        let levels = text.bytes().scan(0usize, |depth, byte| {
            *depth = (*depth + usize::from(b"[{".contains(&byte))).saturating_sub(usize::from(b"]}".contains(&byte)));
            Some(*depth)
        });
        if levels.max() > Some(crate::limits::MAX_PROJECT_DEPTH) {
            return Err(invalid("it is nested too deeply".into()));
        }
        let mut top: Entry =
            json5::from_str(text).map_err(|cause| invalid(super::log::cut(&cause.to_string(), 300)))?;
        let entries = if top.configurations.is_empty() { vec![top] } else { std::mem::take(&mut top.configurations) };
        let usable = || entries.iter().filter(|entry| TYPES.contains(&entry.r#type.as_str()));
        let entry = usable().find(|entry| name.is_none_or(|name| entry.name == name)).ok_or_else(|| {
            let names: Vec<&str> = usable().take(20).map(|entry| entry.name.as_str()).collect();
            let wanted = name.map_or(String::new(), |name| format!(" called `{name}`"));
            Error::invalid_argument(format!("launch.json has no cortex-debug, cspy or probe-rs-debug entry{wanted}"))
                .hint(format!("Its usable entries are: [{}].", names.join(", ")))
        })?;
        Ok(entry.describe(workspace))
    }
}

impl Entry {
    fn describe(&self, workspace: &Path) -> Launch {
        // A variable that only the editor knows, such as `${command:...}`, leaves the value unknown.
        let expand = |written: &str| {
            let expanded = (written.replace("${workspaceFolderBasename}", &paths::file_name(workspace)))
                .replace("${workspaceFolder}", &workspace.to_string_lossy())
                .replace("${workspaceRoot}", &workspace.to_string_lossy());
            Some(expanded).filter(|expanded| !expanded.contains("${"))
        };
        let folder = paths::join(workspace, &self.cwd.text().and_then(expand).unwrap_or_default());
        let path = |written: &str| Some(paths::join(&folder, &expand(written)?));
        let core = self.core_configs.first().unwrap_or(self);
        let driver_option = |start: &str| self.driver_options.iter().find_map(|option| option.strip_prefix(start));
        let symbol_file = |(SymbolFile::Path(file) | SymbolFile::Described { file }): &SymbolFile| path(file);
        let image = self.executable.text().or(self.program.text()).or(core.program_binary.text()).and_then(path);
        let to_main =
            [&self.run_to_main, &self.stop_on_entry].iter().any(|switch| matches!(switch, Loose::Switch(true)));
        let stop_at = self.run_to_entry_point.text().or(self.stop_on_symbol.text()).or(to_main.then_some("main"));
        Launch {
            extra_images: self
                .symbol_files
                .iter()
                .filter_map(symbol_file)
                .filter(|file| Some(file) != image.as_ref())
                .collect(),
            defaults: Defaults {
                image,
                device: self.device.text().or(self.chip.text()).or_else(|| driver_option("--device=")).and_then(expand),
                svd: core.svd_file.text().or(self.svd_path.text()).and_then(path),
            },
            interface: self.interface.text().or_else(|| driver_option("--drv_interface=")).map(str::to_ascii_lowercase),
            // With a colon it could be read as a network address.
            probe_serial: (self.serial_number.text())
                .filter(|serial| serial.len() > 4 && serial.chars().all(|c| c.is_ascii_alphanumeric()))
                .map(Into::into),
            stop_at: stop_at.filter(|_| self.request != "attach").map(Into::into),
            is_for_simulator: self.driver.text().is_some_and(|driver| driver.to_ascii_lowercase().contains("sim")),
        }
    }
}
