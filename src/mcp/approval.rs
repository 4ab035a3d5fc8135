//! Asks the user for approval, through MCP's elicitation. `confirm: true` comes from the model, not from them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{InputRequiredResult, InputResponses, ProtocolVersion, ServerRequest};
use rmcp::service::RequestContext;
use serde_json::{Value, json};

use super::call::Approver;
use base::{Error, ErrorCode, Job, Result, files};

const PATIENCE: Duration = Duration::from_secs(600);

/// Newer protocols return the question as the call's result, and the client repeats the call with the answer.
pub type Unanswered = Arc<Mutex<Option<InputRequiredResult>>>;

/// `None` if the client does not support elicitation.
pub fn approver(
    context: &RequestContext<RoleServer>,
    answers: Option<InputResponses>,
    unanswered: Unanswered,
    job: Job,
) -> Option<Approver> {
    context.client_capabilities()?.elicitation.filter(|elicitation| elicitation.supports_form())?;
    if context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28) {
        return Some(Box::new(move |question| {
            // The key is the question's hash, so that an answer cannot approve a different action.
            let key = files::sha256_hex(question.as_bytes())[..16].to_owned();
            let answer = answers.as_ref().and_then(|answers| answers.get(&key));
            if answer.is_none() {
                *unanswered.lock() = Some(InputRequiredResult::from_input_requests([(key, request(question)?)].into()));
            }
            check(answer.unwrap_or(&Value::Null))
        }));
    }
    let (peer, runtime) = (context.peer.clone(), tokio::runtime::Handle::current());
    Some(Box::new(move |question| {
        let (peer, request): (_, ServerRequest) = (peer.clone(), ServerRequest::ElicitRequest(request(question)?));
        let asking = runtime.spawn(async move { tokio::time::timeout(PATIENCE, peer.send_request(request)).await });
        while !asking.is_finished() {
            job.sleep(Duration::from_millis(20)).inspect_err(|_| asking.abort())?;
        }
        let answer = runtime.block_on(asking).ok().and_then(|answer| answer.ok()?.ok());
        check(&json!(answer))
    }))
}

fn request<T: serde::de::DeserializeOwned>(question: &str) -> Result<T> {
    let form = json!({"type": "object", "properties": {"approve": {"type": "boolean", "title": "Go ahead"}}});
    let request = json!({"method": "elicitation/create", "params": {"mode": "form", "message": question, "requestedSchema": form}});
    serde_json::from_value(request).map_err(|cause| Error::new(ErrorCode::Internal, cause.to_string()))
}

fn check(answer: &Value) -> Result<()> {
    if answer["action"] == "accept" && answer["content"]["approve"] != false {
        return Ok(());
    }
    Err(Error::new(ErrorCode::PermissionDenied, "the user did not approve, and nothing was changed")
        .hint("Ask the user what they want."))
}
