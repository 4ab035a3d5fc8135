//! Asks the person behind the client, since `confirm: true` is only the model agreeing with itself.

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

/// A question that must go back as the call's result, for the client to repeat the call with the answer.
pub type Unanswered = Arc<Mutex<Option<InputRequiredResult>>>;

/// None if the client cannot ask anyone.
pub fn approver(
    context: &RequestContext<RoleServer>,
    answers: Option<InputResponses>,
    unanswered: Unanswered,
    job: Job,
) -> Option<Approver> {
    context.client_capabilities()?.elicitation.filter(|elicitation| elicitation.supports_form())?;
    if context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28) {
        return Some(Box::new(move |question| {
            // An answer counts only for the very question that it was given to.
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
