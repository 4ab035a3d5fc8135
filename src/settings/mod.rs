//! The operator's settings. Each is a flag and an `STM32_MCP_*` variable.

mod policy;
mod ranges;
mod variables;

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::BoolishValueParser;

use crate::limits;
use base::{AddressRange, Error, Result, Roots, variable};

pub use policy::{Policy, Right};
pub use ranges::BEYOND_THE_MAP;

const DEFAULT_BAUD: u32 = 115_200;

/// A group of tools that is listed, or not, as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Toolset {
    Debug,
    Project,
    Cubemx,
    Source,
    Trace,
    Vendor,
    Bench,
    All,
}

/// The wires between probe and chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Interface {
    Swd,
    Jtag,
}

/// Which ways of saving probe round trips are in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Savings {
    None,
    /// Only those that work through probe-rs's drivers. A USB probe never gets more.
    #[cfg(feature = "internals")]
    AboveDriver,
    /// Also many accesses in one packet, through our own CMSIS-DAP client.
    All,
}

/// The settings as given on the command line and in the environment.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingsArgs {
    /// Folder that tools may use; repeat for more [default: the working directory] [env: STM32_MCP_ROOT]
    #[arg(long, global = true, value_name = "DIR")]
    pub root: Vec<PathBuf>,
    /// Tools to offer [default: debug,project,cubemx]
    #[arg(long, global = true, env = "STM32_MCP_TOOLSETS", value_delimiter = ',', value_name = "LIST")]
    pub toolsets: Vec<Toolset>,
    /// A serial number, VID:PID[:serial], sim, tcp://host:port or benchpod://host:port; repeat for more
    #[arg(long, global = true, env = "STM32_MCP_PROBE")]
    pub probe: Vec<String>,
    /// Chip or board, such as STM32F401RE or NUCLEO-G431RB [default: the project's, else detected]
    #[arg(long, alias = "chip", global = true, env = "STM32_MCP_DEVICE")]
    pub device: Option<String>,
    /// [default: swd]
    #[arg(long, alias = "protocol", global = true, env = "STM32_MCP_INTERFACE", ignore_case = true)]
    pub interface: Option<Interface>,
    /// The probe's clock [default: the fastest that works]
    #[arg(long, alias = "speed", global = true, env = "STM32_MCP_FREQUENCY_KHZ", value_name = "KHZ")]
    pub frequency_khz: Option<u32>,
    /// Sessions that may be open at once [default: 16]
    #[arg(long, global = true, env = "STM32_MCP_MAX_SESSIONS", value_name = "COUNT")]
    pub max_sessions: Option<usize>,
    /// Change nothing and never stop the core
    #[arg(long, global = true, env = "STM32_MCP_READ_ONLY", value_parser = BoolishValueParser::new())]
    pub read_only: bool,
    /// Never stop the core
    #[arg(long, global = true, env = "STM32_MCP_NO_HALT", value_parser = BoolishValueParser::new())]
    pub no_halt: bool,
    /// Addresses never to write or erase, such as 0x08000000..0x08004000
    #[arg(long, global = true, env = "STM32_MCP_PROTECT", value_delimiter = ',', value_parser = ranges::protected, value_name = "RANGE")]
    pub protect: Vec<AddressRange>,
    /// Rights to grant
    #[arg(long, global = true, env = "STM32_MCP_ALLOW", value_delimiter = ',', value_name = "LIST")]
    pub allow: Vec<Right>,
    /// Release a probe that has been idle this long, unless its target is halted or has breakpoints
    #[arg(long, global = true, env = "STM32_MCP_IDLE_TIMEOUT", value_parser = seconds, value_name = "SECONDS")]
    pub idle_timeout: Option<Duration>,
    /// Wait this long for a probe that another process holds
    #[arg(long, global = true, env = "STM32_MCP_LEASE_WAIT", value_parser = seconds, value_name = "SECONDS")]
    pub lease_wait: Option<Duration>,
    /// Answer with a job_id when a call takes longer than this [default: 45]
    #[arg(long, global = true, env = "STM32_MCP_JOB_AFTER", value_parser = seconds, value_name = "SECONDS")]
    pub job_after: Option<Duration>,
    /// Serial port of the board's UART, or `none` [default: the probe's own]
    #[arg(long, global = true, env = "STM32_MCP_UART", value_name = "PORT")]
    pub uart: Option<String>,
    /// Baud rate of that port [default: 115200]
    #[arg(long, global = true, env = "STM32_MCP_BAUD")]
    pub baud: Option<u32>,
    /// Read SWO, from a core that runs at this clock
    #[arg(long, global = true, env = "STM32_MCP_SWO_CLOCK_HZ", value_name = "HZ")]
    pub swo_clock_hz: Option<u32>,
    /// Let watchdogs and motor-control timers run while the core is halted
    #[arg(long, global = true, env = "STM32_MCP_NO_FREEZE", value_parser = BoolishValueParser::new())]
    pub no_freeze: bool,
    /// Do not keep the debug clocks on in Sleep, Stop and Standby
    #[arg(long, global = true, env = "STM32_MCP_NO_SLEEP_DEBUG", value_parser = BoolishValueParser::new())]
    pub no_sleep_debug: bool,
    /// Extra probe-rs target file (YAML); repeat for more
    #[arg(long, alias = "chip-description-path", global = true, env = "STM32_MCP_TARGET_FILE", value_name = "FILE")]
    pub target_file: Vec<PathBuf>,
    /// A .FLM or .stldr for external flash, or the name of one of probe-rs's; repeat for more
    #[arg(long, global = true, env = "STM32_MCP_LOADER", value_name = "FILE")]
    pub loader: Vec<PathBuf>,
    /// Turn off batching, caching and target-side checksums, and flash with probe-rs's own loader
    #[arg(long, global = true, env = "STM32_MCP_CONSERVATIVE", value_parser = BoolishValueParser::new())]
    pub conservative: bool,
    #[command(flatten)]
    pub tool_paths: ToolPaths,
    #[command(flatten)]
    pub bench: BenchSettings,
}

/// The instruments around the board.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct BenchSettings {
    /// A BenchPod's HOST[:PORT], sim, or probe for the probe's reset line and UART
    #[arg(long = "bench", global = true, env = "STM32_MCP_BENCH", value_name = "BENCH")]
    pub connection: Option<String>,
    /// The board's I/O voltage, for the bench's pins: 1.8 or 3.3
    #[arg(long = "la-voltage", global = true, env = "STM32_MCP_LA_VOLTAGE", value_name = "VOLTS")]
    pub io_volts: Option<f64>,
    /// The bench's wiring profile, in JSON or TOML
    #[arg(long = "wiring", global = true, env = "STM32_MCP_WIRING", value_name = "FILE")]
    pub wiring_file: Option<PathBuf>,
}

/// The vendors' programs, where they are not in their usual places. Each is the program or its installation.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ToolPaths {
    /// STM32CubeMX
    #[arg(long, global = true, env = "STM32_MCP_CUBEMX_PATH", value_name = "PATH")]
    pub cubemx_path: Option<PathBuf>,
    /// STM32CubeIDE
    #[arg(long, global = true, env = "STM32_MCP_CUBEIDE_PATH", value_name = "PATH")]
    pub cubeide_path: Option<PathBuf>,
    /// STM32CubeProgrammer
    #[arg(long, global = true, env = "STM32_MCP_CUBEPROGRAMMER_PATH", value_name = "PATH")]
    pub cubeprogrammer_path: Option<PathBuf>,
    /// Keil's UV4.exe
    #[arg(long, global = true, env = "STM32_MCP_UV4_PATH", value_name = "PATH")]
    pub uv4_path: Option<PathBuf>,
    /// IAR Embedded Workbench
    #[arg(long, global = true, env = "STM32_MCP_IAR_PATH", value_name = "PATH")]
    pub iar_path: Option<PathBuf>,
}

/// The settings in force.
#[derive(Clone, Debug)]
pub struct Settings {
    pub roots: Roots,
    pub policy: Policy,
    /// Empty when the operator chose none.
    pub toolsets: Vec<Toolset>,
    /// The first is the default. These are the only network addresses that a call may name.
    pub probes: Vec<String>,
    pub device: Option<String>,
    pub interface: Interface,
    pub frequency_khz: Option<u32>,
    pub max_sessions: usize,
    pub idle_timeout: Option<Duration>,
    pub lease_wait: Duration,
    pub job_after: Duration,
    pub uart: Option<String>,
    pub baud: u32,
    pub swo_clock_hz: Option<u32>,
    pub no_sleep_debug: bool,
    pub no_freeze: bool,
    pub target_files: Vec<PathBuf>,
    pub loaders: Vec<PathBuf>,
    pub savings: Savings,
    pub tool_paths: ToolPaths,
    pub bench: BenchSettings,
}

impl SettingsArgs {
    /// Adds the variables of the servers that this one replaces, and checks all that needs no chip.
    pub fn resolve(self) -> Result<Settings> {
        variables::check_names()?;
        // A target file can put memory anywhere.
        if self.target_file.is_empty() {
            self.protect.iter().copied().try_for_each(ranges::check_exists)?;
        }
        let mut allow = self.allow;
        for (name, right) in [
            ("STMCP_ALLOW_FLASH_ERASE", Right::Erase),
            ("STMCP_ALLOW_FLASH_ADDRESS_WRITE", Right::FlashWrite),
            ("CUBEMX_MCP_ALLOW_UNVALIDATED_APPLY", Right::UnvalidatedApply),
        ] {
            allow.extend(switch(name)?.and_then(|on| on.then_some(right)));
        }
        let mut probes: Vec<String> = self.probe.iter().flat_map(|list| split_probes(list)).map(Into::into).collect();
        if probes.is_empty() {
            probes.extend(variable(&["STMCP_STLINK_SERIAL"]));
        }
        let pod = variable(&["BENCHPOD_CONNECTION"]).filter(|_| self.bench.connection.is_none());
        if probes.is_empty() {
            // In the vendor's own server, that variable also chooses the pod as the debug probe.
            probes.extend(pod.as_deref().map(BenchSettings::probe_of));
        }
        let bench = BenchSettings {
            connection: self.bench.connection.or(pod),
            io_volts: self.bench.io_volts.or(number(&["BENCHPOD_LA_VOLTAGE"])?),
            wiring_file: self.bench.wiring_file.or_else(|| variable(&["BENCHPOD_WIRING"]).map(PathBuf::from)),
        };
        let older_interface = variable(&["STMCP_DEFAULT_INTERFACE"]).map(|name| {
            <Interface as clap::ValueEnum>::from_str(name.trim(), true).map_err(|_| {
                Error::invalid_argument(format!("STMCP_DEFAULT_INTERFACE is `{name}`")).hint("Set it to swd or jtag.")
            })
        });
        let mut roots = Roots::new(&if self.root.is_empty() { roots_from_environment() } else { self.root })?;
        roots.max_file_bytes = number(&["STMCP_MAX_FILE_SIZE_BYTES"])?;
        Ok(Settings {
            bench,
            roots,
            policy: Policy {
                read_only: self.read_only,
                no_halt: self.no_halt,
                no_memory_write: switch("STMCP_ALLOW_MEMORY_WRITE")? == Some(false),
                allow,
                protect: self.protect,
                flash_window: ranges::flash_window()?,
            },
            toolsets: self.toolsets,
            probes,
            device: self.device.or_else(|| variable(&["STMCP_DEFAULT_DEVICE"])),
            interface: self.interface.or(older_interface.transpose()?).unwrap_or(Interface::Swd),
            frequency_khz: self.frequency_khz.or(number(&["STMCP_DEFAULT_FREQUENCY_KHZ"])?),
            max_sessions: self
                .max_sessions
                .or(number(&["STMCP_MAX_SESSIONS"])?)
                .unwrap_or(limits::DEFAULT_MAX_SESSIONS),
            idle_timeout: self.idle_timeout,
            lease_wait: self.lease_wait.unwrap_or_default(),
            target_files: self.target_file,
            loaders: self.loader,
            job_after: self.job_after.unwrap_or(Duration::from_secs(45)),
            uart: self.uart,
            baud: self.baud.unwrap_or(DEFAULT_BAUD),
            swo_clock_hz: self.swo_clock_hz,
            no_freeze: self.no_freeze,
            no_sleep_debug: self.no_sleep_debug,
            savings: if self.conservative { Savings::None } else { Savings::All },
            tool_paths: self.tool_paths,
        })
    }
}

impl BenchSettings {
    /// The name of the debug probe that is part of the bench called `connection`.
    pub fn probe_of(connection: &str) -> String {
        let name = connection.trim().to_ascii_lowercase();
        let is_probe = name.starts_with("benchpod://") || name.split([':', '#']).next() == Some("sim");
        if is_probe { name } else { format!("benchpod://{name}") }
    }
}

impl Settings {
    pub fn offers(&self, toolset: Toolset) -> bool {
        let is_pod = |probe: &String| probe.to_ascii_lowercase().starts_with("benchpod://");
        match self.toolsets.as_slice() {
            [] if toolset == Toolset::Bench => self.bench.connection.is_some() || self.probes.iter().any(is_pod),
            [] => matches!(toolset, Toolset::Debug | Toolset::Project | Toolset::Cubemx),
            chosen => chosen.contains(&toolset) || chosen.contains(&Toolset::All),
        }
    }

    /// The settings with no flags given, for callers that have no command line.
    #[cfg(any(feature = "hil", feature = "internals"))]
    pub fn from_environment() -> Result<Self> {
        use clap::{Args, FromArgMatches};
        SettingsArgs::augment_args(clap::Command::new("stm32-mcp"))
            .try_get_matches_from(["stm32-mcp"])
            .and_then(|matches| SettingsArgs::from_arg_matches(&matches))
            .map_err(|cause| Error::invalid_argument(cause.to_string()).hint("Correct the STM32_MCP_* variable."))?
            .resolve()
    }
}

/// Names are separated by spaces or commas, except that the simulator's options have commas of their own.
fn split_probes(list: &str) -> impl Iterator<Item = &str> {
    let names = list
        .split_whitespace()
        .flat_map(|word| word.splitn(if word.starts_with("sim:") { 1 } else { usize::MAX }, ','));
    names.filter(|name| !name.is_empty())
}

fn roots_from_environment() -> Vec<PathBuf> {
    if let Some(list) = variable(&["STM32_MCP_ROOT", "CUBEMX_MCP_ALLOWED_ROOTS", "KEIL_PROJECT_DIR"]) {
        return std::env::split_paths(&list).collect();
    }
    variable(&["STMCP_ALLOWED_FILE_PATHS"])
        .iter()
        .flat_map(|list| list.split(','))
        .map(|path| path.trim().into())
        .collect()
}

fn switch(name: &str) -> Result<Option<bool>> {
    variable(&[name])
        .map(|value| match value.trim().to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(true),
            "0" | "false" | "no" | "off" => Ok(false),
            _ => Err(Error::invalid_argument(format!("{name} is `{value}`")).hint("Set it to true or false.")),
        })
        .transpose()
}

fn number<T: FromStr>(names: &[&str]) -> Result<Option<T>> {
    let refuse = |value: &str| {
        Error::invalid_argument(format!("{} is `{value}`", names.join(" or "))).hint("Set it to a number.")
    };
    variable(names).map(|value| value.trim().parse().map_err(|_| refuse(&value))).transpose()
}

/// Reads a time in seconds from the command line.
pub fn seconds(text: &str) -> Result<Duration> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|duration| *duration <= limits::MAX_WAIT)
        .ok_or_else(|| Error::invalid_argument(format!("not a number of seconds up to {}", limits::MAX_WAIT.as_secs())))
}
