//! Tools.

use crate::mcp::Tool;

pub fn tools() -> Vec<Tool> {
    vec![]
}
