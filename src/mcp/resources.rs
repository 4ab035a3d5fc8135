//! The resources: the bench's guide and its wiring, under the addresses that embeddedci-mcp gave them.

use rmcp::ErrorData;
use rmcp::model::{Resource, ResourceContents};
use serde_json::json;

use super::{Call, Toolbox};
use crate::settings::{Settings, Toolset};

const HELP: &str = "benchpod://help";
const WIRING: &str = "benchpod://wiring";
const MARKDOWN: &str = "text/markdown";
const JSON: &str = "application/json";

pub fn list(settings: &Settings) -> Vec<Resource> {
    let all = [
        Resource::new(HELP, "bench-help").with_description("How to use the bench tools").with_mime_type(MARKDOWN),
        Resource::new(WIRING, "bench-wiring").with_description("The bench's wiring profile").with_mime_type(JSON),
    ];
    all.into_iter().filter(|_| settings.offers(Toolset::Bench)).collect()
}

/// May block, since the default wiring depends on whether the pod reports itself as simulated.
pub fn read(call: &Call, uri: &str) -> Result<ResourceContents, ErrorData> {
    let (text, kind) = match uri {
        HELP => (include_str!("bench-help.md").into(), MARKDOWN),
        WIRING => {
            let status = Toolbox::run(call, "bench_status", json!({}));
            let status = status
                .map_err(super::naming_the_tool)
                .map_err(|error| ErrorData::internal_error(format!("{error}. {}", error.hint), None))?;
            (json!({"source": status["wiring_source"], "profile": status["wiring"]}).to_string(), JSON)
        }
        _ => return Err(ErrorData::resource_not_found(format!("there is no resource {uri:.200}"), None)),
    };
    Ok(ResourceContents::text(text, uri).with_mime_type(kind))
}
