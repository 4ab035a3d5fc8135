//! The operator's settings. Each is a flag and an `STM32_MCP_*` variable.

mod bench;
mod keil;
mod policy;
mod ranges;
mod roots;
mod toolsets;
mod variables;

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::BoolishValueParser;

use crate::limits;
use base::{AddressRange, Error, Result, Roots, variable};

pub use bench::BenchSettings;
pub use keil::KeilSettings;
pub use policy::{Policy, Right};
pub use ranges::BEYOND_THE_MAP;
pub use toolsets::Toolset;

const DEFAULT_BAUD: u32 = 115_200;
const DEFAULT_JOB_AFTER: Duration = Duration::from_secs(45);
/// The default of embeddedci-mcp.
const POD_LEASE_WAIT: Duration = Duration::from_secs(30);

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
    /// Tools to offer: ours, or those of a server that this one replaces [default: debug,project,cubemx]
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
    /// Release a probe that has been idle this long, unless its target is halted or has breakpoints; 0 is never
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
    /// The folder whose files firmware may read and write through semihosting [default: none]
    #[arg(long, global = true, env = "STM32_MCP_SEMIHOSTING_DIR", value_name = "DIR")]
    pub semihosting_dir: Option<PathBuf>,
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
    #[arg(skip)]
    pub keil: KeilSettings,
    #[arg(skip)]
    pub withheld: Vec<&'static str>,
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
    /// Whether the operator named the roots.
    pub roots_are_given: bool,
    pub policy: Policy,
    /// Empty when the operator chose none.
    pub toolsets: Vec<Toolset>,
    /// The starts of the names of a replaced server's tools that the operator has switched off.
    pub withheld: Vec<&'static str>,
    /// The first is the default. These are the only network addresses that a call may name.
    pub probes: Vec<String>,
    pub device: Option<String>,
    pub interface: Interface,
    pub frequency_khz: Option<u32>,
    pub max_sessions: usize,
    pub idle_timeout: Option<Duration>,
    pub lease_wait: Duration,
    /// `None` if calls never become jobs.
    pub job_after: Option<Duration>,
    pub uart: Option<String>,
    pub baud: u32,
    pub swo_clock_hz: Option<u32>,
    pub semihosting_dir: Option<Roots>,
    pub no_sleep_debug: bool,
    pub no_freeze: bool,
    pub target_files: Vec<PathBuf>,
    pub loaders: Vec<PathBuf>,
    pub savings: Savings,
    pub tool_paths: ToolPaths,
    pub bench: BenchSettings,
    pub keil: KeilSettings,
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
        let is_pod_s_server = self.toolsets.contains(&Toolset::EmbeddedciMcp);
        let pod_is_probe = probes.is_empty() && (self.bench.connection.is_none() || is_pod_s_server);
        let bench = self.bench.resolve(self.idle_timeout)?;
        // In the vendor's own server, the pod is also the debug probe.
        probes.extend(bench.connection.as_deref().filter(|_| pod_is_probe).map(BenchSettings::probe_of));
        let older_interface = variable(&["STMCP_DEFAULT_INTERFACE"]).map(|name| {
            <Interface as clap::ValueEnum>::from_str(name.trim(), true).map_err(|_| {
                Error::invalid_argument(format!("STMCP_DEFAULT_INTERFACE is `{name}`")).hint("Set it to swd or jtag.")
            })
        });
        let given_roots = if self.root.is_empty() { roots::from_environment() } else { self.root };
        let keil = self.keil.resolve();
        let mut roots = roots::choose(&given_roots, &keil)?;
        roots.max_file_bytes = number(&["STMCP_MAX_FILE_SIZE_BYTES"])?;
        // A replaced server's users expect its result, and have no tool that waits for a job.
        let has_jobs = self.toolsets.is_empty() || self.toolsets.iter().any(|toolset| !toolset.is_a_server());
        Ok(Settings {
            bench,
            keil,
            roots,
            roots_are_given: !given_roots.is_empty(),
            withheld: self.withheld,
            policy: Policy {
                read_only: self.read_only,
                no_halt: self.no_halt,
                no_memory_write: switch("STMCP_ALLOW_MEMORY_WRITE")? == Some(false),
                spares_core_registers: self.toolsets.contains(&Toolset::Stm32StlinkMcp),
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
            idle_timeout: self.idle_timeout.filter(|timeout| !timeout.is_zero()),
            lease_wait: self.lease_wait.or(is_pod_s_server.then_some(POD_LEASE_WAIT)).unwrap_or_default(),
            target_files: self.target_file,
            loaders: self.loader,
            job_after: self.job_after.or(has_jobs.then_some(DEFAULT_JOB_AFTER)),
            uart: self.uart,
            baud: self.baud.unwrap_or(DEFAULT_BAUD),
            swo_clock_hz: self.swo_clock_hz,
            semihosting_dir: self.semihosting_dir.as_deref().map(Roots::only).transpose()?,
            no_freeze: self.no_freeze,
            no_sleep_debug: self.no_sleep_debug,
            savings: if self.conservative { Savings::None } else { Savings::All },
            tool_paths: self.tool_paths,
        })
    }
}

impl Settings {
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
