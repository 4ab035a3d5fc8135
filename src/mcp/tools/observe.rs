//! Tools.

use crate::mcp::Tool;

pub fn tools() -> Vec<Tool> {
    vec![]
}

pub fn trace_tools() -> Vec<Tool> {
    vec![]
}
