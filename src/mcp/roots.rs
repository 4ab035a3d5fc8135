//! Asks the client which folders its user works in, for a server that was started in `/` or a home folder.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{InputRequiredResult, InputResponses, ProtocolVersion};
use rmcp::service::RequestContext;
use serde_json::{Value, json};

use super::Toolbox;
use base::{Error, ErrorCode, Result};

const PATIENCE: Duration = Duration::from_secs(10);
const QUESTION: &str = "roots";

/// Only a client on stdio is asked: it started this process, so it could have given `--root` as well.
#[derive(Default)]
pub struct ClientRoots {
    are_known: AtomicBool,
    /// Calls that come during the question wait for its answer.
    asking: tokio::sync::Mutex<()>,
}

impl ClientRoots {
    pub fn forget(&self) {
        self.are_known.store(false, Ordering::Relaxed);
    }

    /// Brings the toolbox's roots up to date. Newer protocols ask by returning the question as the call's result.
    pub async fn update(
        &self,
        toolbox: &Toolbox,
        context: &RequestContext<RoleServer>,
        answers: Option<&InputResponses>,
    ) -> Result<Option<InputRequiredResult>> {
        let _asking = self.asking.lock().await;
        let can_answer = context.client_capabilities().is_some_and(|client| client.roots.is_some());
        if !can_answer || self.are_known.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let is_stateless = context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28);
        let answer = match answers.and_then(|answers| answers.get(QUESTION)) {
            Some(answer) => answer.clone(),
            None if is_stateless => {
                return Ok(Some(InputRequiredResult::from_input_requests([(QUESTION.into(), request()?)].into())));
            }
            None => {
                let answer = tokio::time::timeout(PATIENCE, context.peer.send_request(request()?)).await;
                json!(answer.ok().and_then(Result::ok))
            }
        };
        self.are_known.store(true, Ordering::Relaxed);
        let folders = answer["roots"].as_array().into_iter().flatten().filter_map(|root| folder(&root["uri"]));
        toolbox.use_roots(&Vec::from_iter(folders)).map(|()| None)
    }
}

fn request<T: serde::de::DeserializeOwned>() -> Result<T> {
    serde_json::from_value(json!({"method": "roots/list"}))
        .map_err(|cause| Error::new(ErrorCode::Internal, cause.to_string()))
}

/// The folder that a `file:` URI names on this machine.
fn folder(uri: &Value) -> Option<PathBuf> {
    let rest = uri.as_str()?.strip_prefix("file://")?;
    let path = percent_encoding::percent_decode_str(rest.strip_prefix("localhost").unwrap_or(rest));
    let path = path.decode_utf8().ok()?;
    // On Windows a slash comes before the drive. Anything else there would name another host.
    let path = if cfg!(windows) { path.trim_start_matches('/') } else { &path };
    Some(PathBuf::from(path)).filter(|folder| folder.is_absolute() && !path.starts_with('\\'))
}
