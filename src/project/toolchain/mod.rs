//! Finds compilers, build tools and the vendors' programs. Only flags, variables and the system can name one.

mod places;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use crate::settings::Settings;
use base::process::Program;
use base::{Error, ErrorCode, Job, Result, files, variable};
pub use places::{Machine, System};

const VERSION_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Gcc,
    Cmake,
    Ninja,
    Make,
    Cargo,
    PlatformIo,
    Cbuild,
    West,
    CubeMx,
    CubeIde,
    Uv4,
    IarBuild,
    CspyBat,
    CubeProgrammer,
}

impl Tool {
    const TOOLCHAINS: [Self; 8] =
        [Self::Gcc, Self::Cmake, Self::Ninja, Self::Make, Self::Cargo, Self::PlatformIo, Self::Cbuild, Self::West];
    const VENDORS: [Self; 6] =
        [Self::CubeMx, Self::CubeIde, Self::Uv4, Self::IarBuild, Self::CspyBat, Self::CubeProgrammer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gcc => "arm-none-eabi-gcc",
            Self::Cmake => "cmake",
            Self::Ninja => "ninja",
            Self::Make => "make",
            Self::Cargo => "cargo",
            Self::PlatformIo => "pio",
            Self::Cbuild => "cbuild",
            Self::West => "west",
            Self::CubeMx => "STM32CubeMX",
            Self::CubeIde => "stm32cubeide",
            Self::Uv4 => "UV4",
            Self::IarBuild => "iarbuild",
            Self::CspyBat => "cspybat",
            Self::CubeProgrammer => "STM32_Programmer_CLI",
        }
    }

    /// The flag that names this program or its installation, and the value that the operator gave.
    fn setting(self, settings: &Settings) -> Option<(&'static str, Option<PathBuf>)> {
        let paths = &settings.tool_paths;
        let (flag, given, older_variables): (_, _, &[&str]) = match self {
            Self::CubeMx => ("--cubemx-path", &paths.cubemx_path, &["CUBEMX_MCP_CUBEMX_PATH"]),
            Self::CubeIde => ("--cubeide-path", &paths.cubeide_path, &[]),
            Self::Uv4 => ("--uv4-path", &paths.uv4_path, &["KEIL_UV4_PATH", "KEIL_PATH"]),
            Self::IarBuild | Self::CspyBat => ("--iar-path", &paths.iar_path, &["IAR_INSTALL_PATH"]),
            Self::CubeProgrammer => (
                "--cubeprogrammer-path",
                &paths.cubeprogrammer_path,
                &["STMCP_PROGRAMMER_CLI_PATH", "STMCP_CUBECLT_PATH"],
            ),
            _ => return None,
        };
        Some((flag, given.clone().or_else(|| variable(older_variables).map(PathBuf::from))))
    }
}

pub fn find(tool: Tool, settings: &Settings) -> Option<PathBuf> {
    require(tool, settings).ok()
}

/// Whether the program is neither installed nor named by the operator.
pub(super) fn is_absent(tool: Tool, settings: &Settings) -> bool {
    tool.setting(settings).is_none_or(|(_, given)| given.is_none()) && find(tool, settings).is_none()
}

/// A path that the operator gave is never replaced by another installation.
pub fn require(tool: Tool, settings: &Settings) -> Result<PathBuf> {
    let name = tool.name();
    let missing = |message: String, hint: String| Error::new(ErrorCode::ToolNotFound, message).hint(hint);
    let machine = Machine::this();
    let not_found = format!("{name} was not found on PATH or where its installer puts it");
    match tool.setting(settings) {
        Some((flag, Some(given))) => machine.at(tool, &given).ok_or_else(|| {
            missing(format!("there is no {name} at {}", given.display()), format!("Correct {flag} or its variable."))
        }),
        Some((flag, None)) => machine
            .find(tool)
            .ok_or_else(|| missing(not_found, format!("Install it, or start the server with {flag} PATH."))),
        None => machine.find(tool).ok_or_else(|| missing(not_found, "Install it, or add its folder to PATH.".into())),
    }
}

/// The folders of those GNU tools that are installed but not on `PATH`, for a build's own `PATH`.
pub(super) fn folders_off_path(settings: &Settings) -> Vec<PathBuf> {
    let machine = Machine::this();
    [Tool::Gcc, Tool::Ninja, Tool::Make]
        .into_iter()
        .filter(|tool| machine.on_path(*tool).is_none())
        .filter_map(|tool| Some(find(tool, settings)?.parent()?.to_owned()))
        .collect()
}

/// The folders of SVD files that STM32CubeIDE, STM32CubeCLT and Keil's packs install.
pub fn svd_folders() -> Vec<PathBuf> {
    Machine::this().svd_folders()
}

/// What is installed, for `doctor`.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Report {
    pub toolchains: Vec<Found>,
    pub vendor_tools: Vec<Found>,
    pub missing: Vec<&'static str>,
    /// Paths that the operator gave and that lead nowhere.
    #[serde(skip)]
    pub problems: Vec<Error>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Found {
    pub name: &'static str,
    pub path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

pub fn report(settings: &Settings, job: &Job) -> Report {
    let mut report = Report::default();
    for tool in Tool::TOOLCHAINS.into_iter().chain(Tool::VENDORS) {
        match require(tool, settings) {
            Ok(path) if Tool::TOOLCHAINS.contains(&tool) => {
                // Outside the workspace, whose `rust-toolchain.toml` could name a program for rustup to run.
                let neutral = path.ancestors().last().unwrap_or(&path);
                let asked = Program::new(&path).arg("--version").current_dir(neutral).timeout(VERSION_TIMEOUT);
                let version = asked.output(job).ok().and_then(|(_, text)| printed_version(text.lines().next()?));
                report.toolchains.push(Found { name: tool.name(), path, version });
            }
            Ok(path) => report.vendor_tools.push(Found { name: tool.name(), version: installed_version(&path), path }),
            Err(error) if tool.setting(settings).is_some_and(|(_, given)| given.is_some()) => {
                report.problems.push(error);
            }
            Err(_) => report.missing.push(tool.name()),
        }
    }
    report
}

static VERSION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[0-9]+(\.[0-9]+)+").expect("the pattern is valid"));

/// GCC puts its packager's version in parentheses before its own.
fn printed_version(line: &str) -> Option<String> {
    let find = |text| VERSION.find(text).map(|found| found.as_str().to_owned());
    line.rsplit_once(") ").and_then(|(_, after)| find(after)).or_else(|| find(line))
}

/// From files and folder names alone: some of these programs open a window when asked.
fn installed_version(program: &Path) -> Option<String> {
    let records = [("Info.plist", "CFBundleShortVersionString"), ("TOOLS.INI", "\nVERSION=")];
    let recorded = records.iter().find_map(|(file, key)| {
        let text = files::read_text(&program.parent()?.parent()?.join(file)).ok()?;
        Some(VERSION.find(text.split_once(key)?.1)?.as_str().to_owned())
    });
    recorded.or_else(|| {
        program.ancestors().skip(1).take(3).find_map(|folder| {
            let name = folder.file_name()?.to_str()?.to_lowercase();
            ["stm32cubeide", "ewarm", "bxarm"].iter().find(|start| name.starts_with(**start))?;
            Some(VERSION.find(&name)?.as_str().to_owned())
        })
    })
}
