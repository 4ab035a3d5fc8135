//! The tools of embeddedci-mcp.

use super::Alias;

pub fn aliases() -> Vec<Alias> {
    vec![]
}
