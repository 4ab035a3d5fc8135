//! An entry of VS Code's `launch.json`, for Cortex-Debug, C-SPY or probe-rs.
//!
//! Only what describes the firmware, the chip and the probe is taken. Servers, commands and network addresses are not,
//! and every setting that is left out is reported.

mod workbench;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::{Defaults, paths};
use base::{Error, ErrorCode, Result, Roots};
pub use workbench::LaunchConfiguration;

const TYPES: &[&str] = &["cortex-debug", "cspy", "probe-rs-debug"];
/// Settings of the editor and its own debugger, which change nothing on the board. These are not reported.
const EDITOR_SETTINGS: &[&str] = &[
    "name",
    "type",
    "armToolchainPath",
    "toolchainPrefix",
    "gdbPath",
    "objdumpPath",
    "workbenchPath",
    "showDevDebugOutput",
    "showDevDebugTimestamps",
    "consoleLogLevel",
    "internalConsoleOptions",
    "presentation",
    "liveWatch",
    "target",
    "targetOrEmpty",
    "verifyAllDownloads",
];
const MAX_REPORTED: usize = 20;

/// Paths have not been checked against the roots.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub defaults: Defaults,
    pub extra_images: Vec<PathBuf>,
    pub interface: Option<String>,
    pub probe_serial: Option<String>,
    pub frequency_khz: Option<u32>,
    /// The index of a core other than the first.
    pub core: Option<u32>,
    /// Where a `launch` request runs to after a reset. An `attach` request has none.
    pub stop_at: Option<String>,
    /// Nothing is downloaded, and the chip is not reset.
    pub is_attach: bool,
    /// The image only gives symbols.
    pub skips_program: bool,
    /// Flashed with the image.
    pub extra_downloads: Vec<PathBuf>,
    pub erases_first: bool,
    pub opens_all_cores: bool,
    /// The core is to stay halted when the session ends.
    pub leaves_halted: bool,
    /// An IAR project, for what the entry itself leaves out.
    pub project_file: Option<PathBuf>,
    pub project_configuration: Option<String>,
    /// The entry is for C-SPY's simulator, not a board.
    pub is_for_simulator: bool,
    /// The settings that are not used, each with the reason if it is one that we would use.
    pub unused: Vec<String>,
}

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
        crate::limits::check_settings(text).map_err(invalid)?;
        let top: Value = json5::from_str(text).map_err(|cause| invalid(super::log::cut(&cause.to_string(), 300)))?;
        let entries = top["configurations"].as_array().map_or(std::slice::from_ref(&top), Vec::as_slice);
        // An entry that is given by itself needs no type.
        let is_alone =
            |entry: &Value| top.is_object() && top.get("configurations").is_none() && entry["type"].is_null();
        let usable = || entries.iter().filter(|it| is_alone(it) || TYPES.iter().any(|known| it["type"] == *known));
        let entry = usable().find(|entry| name.is_none_or(|name| entry["name"] == name)).ok_or_else(|| {
            let names: Vec<&str> = usable().take(MAX_REPORTED).filter_map(|entry| entry["name"].as_str()).collect();
            let wanted = name.map_or(String::new(), |name| format!(" called `{name}`"));
            Error::invalid_argument(format!("launch.json has no cortex-debug, cspy or probe-rs-debug entry{wanted}"))
                .hint(format!("Its usable entries are: [{}].", names.join(", ")))
        })?;
        let settings = entry.as_object().cloned().unwrap_or_default();
        Ok(Entry { settings, workspace, folder: Some(workspace.into()), unused: Vec::new() }.describe())
    }

    /// The entry's project. One that is gone is not missed if the entry names the image.
    pub fn project(&self, roots: &Roots) -> Option<&Path> {
        let file = self.project_file.as_deref();
        file.filter(|file| self.defaults.image.is_none() || paths::readable(file, roots).is_ok())
    }

    /// Says what was not used, if anything.
    pub fn note(&self) -> Option<String> {
        let listed: Vec<_> = self.unused.iter().take(MAX_REPORTED).map(|one| super::log::cut(one, 160)).collect();
        let more = self.unused.len() - listed.len();
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        (!listed.is_empty()).then(|| format!("Not used from launch.json: {}{more}.", listed.join(", ")))
    }
}

/// Each setting is removed as it is used, so that what is left can be reported.
struct Entry<'a> {
    settings: Map<String, Value>,
    workspace: &'a Path,
    /// Where relative paths start. `None` if `cwd` could not be resolved.
    folder: Option<PathBuf>,
    unused: Vec<String>,
}

impl Entry<'_> {
    fn describe(mut self) -> Launch {
        self.unnest();
        if self.settings.get("cwd").is_some_and(|cwd| !is_empty(cwd)) {
            self.folder = self.path(&["cwd"]);
        }
        let image = self.path(&["executable", "program", "programBinary"]);
        let mut extra_images = self.symbol_files();
        extra_images.retain(|file| Some(file) != image.as_ref());
        let (device, svd) = (self.text(&["device", "chip", "--device"]), self.path(&["svdFile", "svdPath"]));
        let interface = self.take(&["interface", "wireProtocol", "--drv_interface"], |entry, value| {
            let name = entry.expand(value)?.to_ascii_lowercase();
            if ["swd", "jtag"].contains(&name.as_str()) { Ok(name) } else { Err("not swd or jtag".into()) }
        });
        let probe_serial = self.take(&["serialNumber", "probe"], |entry, value| serial_number(&entry.expand(value)?));
        let frequency_khz = self.number(&["speed"]);
        let core = self.number(&["coreIndex", "targetProcessor"]).filter(|index| *index > 0);
        let to_main = self.take(&["runToMain", "stopOnEntry"], |_, _| Ok("main".to_owned()));
        // With `true`, C-SPY stays at the reset vector, as every launch with no symbol does here.
        self.settings.retain(|key, value| key != "stopOnSymbol" || !value.is_boolean());
        let is_attach = self.is_on("attachToTarget") || self.settings.get("request").is_some_and(|it| it == "attach");
        let stop_at = self.text(&["runToEntryPoint", "stopOnSymbol"]).or(to_main).filter(|_| !is_attach);
        let driver = self.text(&["driver", "driverNameOrEmpty"]);
        let is_for_simulator = driver.is_some_and(|name| name.to_ascii_lowercase().contains("sim"));
        let downloads = !self.is_on("suppressAllDownloads") && !is_attach;
        let mut extra_downloads = self.extra_images(&mut extra_images);
        extra_downloads.retain(|_| downloads);
        let skips_program = (self.is_on("suppressProgramDownload") || !downloads) && !is_attach;
        let erases_first = self.is_on("performMassErase") && downloads;
        let opens_all_cores = self.text(&["--multicore_nr_of_cores"]).is_some_and(|count| count != "1");
        let leaves_halted = self.settings.shift_remove("leaveTargetRunning") == Some(Value::Bool(false));
        let project_file = self.project_file();
        let project_configuration = self.text(&["projectConfiguration", "configNameOrEmpty"]);

        let is_worth_saying = |(key, value): &(&String, &Value)| {
            !is_empty(value) && *key != "request" && !EDITOR_SETTINGS.contains(&key.as_str())
        };
        self.unused.extend(self.settings.iter().filter(is_worth_saying).map(|(key, _)| key.clone()));
        Launch {
            defaults: Defaults { image, device, svd, ..Defaults::default() },
            extra_images,
            interface,
            probe_serial,
            frequency_khz,
            core,
            stop_at,
            is_attach,
            skips_program,
            extra_downloads,
            erases_first,
            opens_all_cores,
            leaves_halted,
            project_file,
            project_configuration,
            is_for_simulator,
            unused: self.unused,
        }
    }

    /// Moves the settings of probe-rs's first core, and C-SPY's of downloads and its `--name=value` options, up among the others.
    fn unnest(&mut self) {
        for (index, core) in self.list("coreConfigs").into_iter().enumerate() {
            match core {
                Value::Object(settings) if index == 0 => self.settings.extend(settings),
                _ => self.unused.push(format!("coreConfigs[{index}]")),
            }
        }
        let download =
            self.take(&["download"], |_, value| value.as_object().cloned().ok_or_else(|| "not an object".into()));
        self.settings.extend(download.unwrap_or_default());
        for option in self.list("driverOptions").iter().filter_map(Value::as_str) {
            let (name, value) = option.split_once('=').unwrap_or((option, "true"));
            self.settings.insert(name.into(), value.into());
        }
    }

    /// A file whose symbols must be moved to another address is left out: unmoved, they would all be wrong.
    fn symbol_files(&mut self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for (index, item) in self.list("symbolFiles").iter().enumerate() {
            let is_moved =
                item.as_object().is_some_and(|all| all.iter().any(|(key, to)| key != "file" && !is_empty(to)));
            match self.resolve(item.get("file").unwrap_or(item)) {
                Ok(_) if is_moved => self.unused.push(format!("symbolFiles[{index}] (symbols cannot be relocated)")),
                Ok(file) => files.push(file),
                Err(reason) => self.unused.push(format!("symbolFiles[{index}] ({reason})")),
            }
        }
        files
    }

    /// C-SPY's further images that are downloaded. Those that have symbols are added to `with_symbols`.
    fn extra_images(&mut self, with_symbols: &mut Vec<PathBuf>) -> Vec<PathBuf> {
        let mut downloaded = Vec::new();
        for (index, item) in self.list("extraImages").iter().enumerate() {
            let offset = &item["offset"];
            let is_moved = !is_empty(offset) && offset.as_str().and_then(base::parse_number) != Some(0);
            match self.resolve(&item["image"]) {
                Ok(_) if is_moved => self.unused.push(format!("extraImages[{index}] (an image cannot be moved)")),
                Ok(file) => {
                    let has_symbols = !["hex", "srec", "s19", "bin"].contains(&paths::extension(&file).as_str());
                    with_symbols.extend(has_symbols.then(|| file.clone()));
                    downloaded.extend((item["suppressDownload"] != true).then_some(file));
                }
                Err(reason) => self.unused.push(format!("extraImages[{index}] ({reason})")),
            }
        }
        downloaded
    }

    fn project_file(&mut self) -> Option<PathBuf> {
        let in_parts = self.path(&["projectDirOrEmpty"]).zip(self.text(&["projectFilenameOrEmpty"]));
        let whole = self.take(&["projectPath"], |entry, value| {
            let path = entry.resolve(value)?;
            if paths::extension(&path) == "ewp" { Ok(path) } else { Err("not an .ewp file".into()) }
        });
        whole.or(in_parts.map(|(folder, name)| paths::join(&folder, &name)))
    }

    fn is_on(&mut self, key: &str) -> bool {
        self.take(&[key], |_, value| value.as_bool().ok_or_else(|| "not true or false".into())) == Some(true)
    }

    fn list(&mut self, key: &str) -> Vec<Value> {
        let items = self.take(&[key], |_, value| value.as_array().cloned().ok_or_else(|| "not a list".into()));
        items.unwrap_or_default()
    }

    fn text(&mut self, keys: &[&str]) -> Option<String> {
        self.take(keys, Self::expand)
    }

    fn path(&mut self, keys: &[&str]) -> Option<PathBuf> {
        self.take(keys, Self::resolve)
    }

    fn number(&mut self, keys: &[&str]) -> Option<u32> {
        self.take(keys, |_, value| value.as_u64().and_then(|n| n.try_into().ok()).ok_or_else(|| "not a number".into()))
    }

    /// Removes all of `keys`, which are different debuggers' names for one setting, and gives the first usable value.
    fn take<T>(&mut self, keys: &[&str], read: impl Fn(&Self, &Value) -> Result<T, String>) -> Option<T> {
        let mut found = None;
        for key in keys {
            match self.settings.shift_remove(*key).filter(|value| !is_empty(value)).map(|value| read(self, &value)) {
                Some(Ok(value)) => found = found.or(Some(value)),
                Some(Err(reason)) => self.unused.push(format!("{key} ({reason})")),
                None => {}
            }
        }
        found
    }

    fn expand(&self, value: &Value) -> Result<String, String> {
        let expanded = (value.as_str().ok_or("not text")?.trim())
            .replace("${workspaceFolderBasename}", &paths::file_name(self.workspace))
            .replace("${workspaceFolder}", &self.workspace.to_string_lossy())
            .replace("${workspaceRoot}", &self.workspace.to_string_lossy())
            .replace("${pathSeparator}", "/")
            .replace("${/}", "/");
        match expanded.split_once("${") {
            Some((_, rest)) => Err(format!("only the editor knows ${{{}}}", rest.split('}').next().unwrap_or(rest))),
            None => Ok(expanded),
        }
    }

    fn resolve(&self, value: &Value) -> Result<PathBuf, String> {
        let written = self.expand(value)?;
        let folder = self.folder.as_deref().or(Path::new(&written).is_absolute().then_some(self.workspace));
        Ok(paths::join(folder.ok_or("it is relative to cwd")?, &written))
    }
}

/// Whether a value asks for nothing.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.values().all(is_empty),
    }
}

/// probe-rs writes `VID:PID:serial`. The result has no colon, so that it can never be read as a network address.
fn serial_number(written: &str) -> Result<String, String> {
    let is_usb_id = |id: &str| u16::from_str_radix(id, 16).is_ok();
    let serial = match written.split(':').collect::<Vec<_>>()[..] {
        [vendor, product, serial] if is_usb_id(vendor) && is_usb_id(product) => serial,
        _ => written,
    };
    let is_plain = serial.len() > 4 && serial.chars().all(|c| c.is_ascii_alphanumeric());
    if is_plain { Ok(serial.into()) } else { Err("not a probe's serial number".into()) }
}
