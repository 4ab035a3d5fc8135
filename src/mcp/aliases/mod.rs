//! The tool names of the servers that this one replaces: callable, but not listed.

mod bench;
mod cspy;
mod cubemx;
mod keil;
mod row;
mod stlink;

use serde_json::Value;

use super::{Arguments, Call};
use base::Result;

/// One row of the alias table.
pub struct Alias {
    pub name: &'static str,
    pub action: Action,
}

pub enum Action {
    /// Calls `tool` with the same arguments.
    Same { tool: &'static str },
    /// Does the job with [`Call::invoke`]. `tools` names what it calls, for the migration guide.
    Adapt {
        #[cfg_attr(not(feature = "internals"), expect(dead_code, reason = "only the guide's generator reads it"))]
        tools: &'static str,
        run: fn(&Call, Arguments) -> Result<Value>,
    },
    /// The old tool has the name of one of ours. A call is the old one's if `applies` says so.
    Overload { applies: fn(&Call, &Arguments) -> bool, run: fn(&Call, Arguments) -> Result<Value> },
    /// There is no honest equivalent; the text says what to use instead.
    Instead(&'static str),
}

/// What the old servers keep between calls, and our tools take as arguments.
#[derive(Default)]
pub struct Remembered {
    /// With its configuration.
    flashed_project: Option<(String, Option<String>)>,
    workspace: Option<String>,
    /// The session that `strtt_start` opened.
    rtt_session: Option<String>,
    /// A session, and the cursor up to which its output was cleared.
    cleared_output: Option<(String, u64)>,
}

/// The whole table, under the name of each replaced server.
pub fn all() -> Vec<(&'static str, Vec<Alias>)> {
    vec![
        ("stm32cubemx-mcp", cubemx::aliases()),
        ("stm32-stlink-mcp", stlink::aliases()),
        ("strtt-mcp", stlink::rtt_aliases()),
        ("keil-mcp-server", keil::aliases()),
        ("iar-cspy-mcp", cspy::aliases()),
        ("embeddedci-mcp", bench::aliases()),
    ]
}
