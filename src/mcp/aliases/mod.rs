//! The tool names of the servers that this one replaces: callable, but not listed.

mod bench;
mod cubemx;

use serde_json::Value;

use super::{Arguments, Call};
use crate::host::Result;

/// One row of the alias table.
pub struct Alias {
    pub name: &'static str,
    pub action: Action,
}

pub enum Action {
    /// Calls `tool` with the same arguments.
    Same { tool: &'static str },
    /// Does the job with [`Call::invoke`]. `tools` names what it calls, for the migration guide.
    Adapt { tools: &'static str, run: fn(&Call, Arguments) -> Result<Value> },
    /// There is no honest equivalent; the text says what to use instead.
    Instead(&'static str),
}

/// The whole table, under the name of each replaced server.
pub fn all() -> Vec<(&'static str, Vec<Alias>)> {
    vec![("stm32cubemx-mcp", cubemx::aliases()), ("embeddedci-mcp", bench::aliases())]
}
