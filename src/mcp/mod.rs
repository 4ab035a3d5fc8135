//! The MCP front door. Only this layer knows the protocol and JSON.

pub mod aliases;
mod call;
mod tool;
pub mod tools;

pub use call::Call;
pub use tool::{Effect, Tool};

/// A call's arguments.
pub type Arguments = serde_json::Map<String, serde_json::Value>;
