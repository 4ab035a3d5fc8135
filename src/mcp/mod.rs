//! The MCP server. Only this layer knows the protocol and JSON.

pub mod aliases;
mod approval;
mod arguments;
mod budget;
mod call;
mod framing;
mod hints;
mod http;
mod jobs;
mod prompts;
pub mod reports;
mod resources;
mod roots;
mod schema;
mod server;
mod stdio;
mod tool;
mod toolbox;
pub mod tools;

pub use call::Call;
pub use hints::naming_the_tool;
pub use http::{Http, serve as serve_http};
pub use stdio::serve as serve_stdio;
pub use tool::{Effect, Tool};
pub use toolbox::Toolbox;

/// A call's arguments.
pub type Arguments = serde_json::Map<String, serde_json::Value>;
