//! The settings of the instruments around the board.

use std::path::PathBuf;
use std::time::Duration;

use super::number;
use base::{Result, variable};

/// How long a pod on the network is held with no call, unless `--idle-timeout` says otherwise.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// The instruments around the board.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct BenchSettings {
    /// A BenchPod (HOST[:PORT], embeddedci:NAME, usb, discover, saved), sim, or probe for the probe's reset line and UART
    #[arg(long = "bench", global = true, env = "STM32_MCP_BENCH", value_name = "BENCH")]
    pub connection: Option<String>,
    /// The board's I/O voltage, for the bench's pins: 1.8 or 3.3
    #[arg(long = "la-voltage", global = true, env = "STM32_MCP_LA_VOLTAGE", value_name = "VOLTS")]
    pub io_volts: Option<f64>,
    /// The bench's wiring profile, in JSON or TOML
    #[arg(long = "wiring", global = true, env = "STM32_MCP_WIRING", value_name = "FILE")]
    pub wiring_file: Option<PathBuf>,
    /// How long to wait for each of a pod's replies, if the operator has said.
    #[arg(skip)]
    pub timeout: Option<Duration>,
    /// When to release an idle pod. `None` is never.
    #[arg(skip)]
    pub idle_timeout: Option<Duration>,
}

impl BenchSettings {
    /// Adds the variables of the pod's own server, and `--idle-timeout`.
    pub(super) fn resolve(self, idle_timeout: Option<Duration>) -> Result<Self> {
        Ok(Self {
            connection: self.connection.or_else(|| variable(&["BENCHPOD_CONNECTION"])),
            io_volts: self.io_volts.or(number(&["BENCHPOD_LA_VOLTAGE"])?),
            wiring_file: self.wiring_file.or_else(|| variable(&["BENCHPOD_WIRING"]).map(PathBuf::from)),
            idle_timeout: idle_timeout.or(Some(IDLE_TIMEOUT)).filter(|timeout| !timeout.is_zero()),
            ..self
        })
    }

    /// The name of the debug probe that is part of the bench called `connection`.
    pub fn probe_of(connection: &str) -> String {
        let name = connection.trim().to_ascii_lowercase();
        let is_probe = name.starts_with("benchpod://") || name.split([':', '#']).next() == Some("sim");
        if is_probe { connection.trim().into() } else { format!("benchpod://{}", connection.trim()) }
    }
}
