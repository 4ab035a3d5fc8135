//! The tools of the servers that this one replaces. They can always be called, and a server's toolset lists them.

mod bench;
mod cspy;
mod cubemx;
mod keil;
mod shape;
mod stlink;
mod strtt;

use serde_json::Value;

use super::{Call, Tool};
use crate::settings::Toolset;
use base::{Error, Means};

pub const SERVERS: &[Replaced] =
    &[cubemx::SERVER, stlink::SERVER, strtt::SERVER, keil::SERVER, cspy::SERVER, bench::SERVER];

/// A server that this one replaces.
pub struct Replaced {
    pub toolset: Toolset,
    /// For the model, in place of ours.
    pub instructions: &'static str,
    /// Each tool, with the toolset of ours that must be on for it.
    pub tools: fn() -> Vec<(Toolset, Tool)>,
    /// Its own tool for a hint's next step.
    pub means: fn(Means) -> Option<&'static str>,
    /// Words a tool error, for a server whose errors are plain text.
    pub error_text: Option<fn(&Error) -> String>,
    /// Fields that stand beside `error` in a tool error.
    pub error_fields: fn(tool: &str) -> Value,
    /// Whether a call is meant for its tool, although another has the same name.
    pub claims: fn(&Call, tool: &str, &Value) -> bool,
    /// Its tools that have no meaning here, with what to do instead. They are not listed.
    pub refusals: &'static [(&'static [&'static str], &'static str)],
    /// For the migration guide.
    #[cfg_attr(not(feature = "internals"), expect(dead_code, reason = "only the guide's generator reads it"))]
    pub differences: &'static [&'static str],
}

impl Replaced {
    const PLAIN: Self = Self {
        toolset: Toolset::All,
        instructions: "",
        tools: Vec::new,
        means: |_| None,
        error_text: None,
        error_fields: |_| Value::Null,
        claims: |_, _, _| false,
        refusals: &[],
        differences: &[],
    };
}

/// A tool of a replaced server.
pub struct Theirs {
    pub server: &'static Replaced,
    pub needs: Toolset,
    pub tool: Tool,
}

pub fn all() -> Vec<Theirs> {
    let tools_of = |server: &'static Replaced| {
        (server.tools)().into_iter().map(move |(needs, tool)| Theirs { server, needs, tool })
    };
    SERVERS.iter().flat_map(tools_of).collect()
}

/// What the old servers keep between calls, and our tools take as arguments.
#[derive(Default)]
pub struct Remembered {
    strtt: strtt::State,
    keil: keil::State,
    cspy: cspy::State,
    pod: parking_lot::Mutex<bench::Kept>,
}
