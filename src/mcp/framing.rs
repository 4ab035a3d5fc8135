//! The parts of JSON-RPC that rmcp leaves out: replies to malformed JSON, batches, and `arguments: null`.

use serde_json::{Value, json};

use crate::limits;

/// One line of standard input, or one HTTP body.
pub struct Frame {
    /// For rmcp.
    pub messages: Vec<Value>,
    /// Our own replies to what cannot be passed on.
    pub refusals: Vec<Value>,
    /// Whether the replies go back together, as a list. Protocol 2025-03-26 has batches.
    pub is_batch: bool,
}

impl Frame {
    pub fn read(bytes: &[u8]) -> Self {
        let refused = |code, why: &str| Self { messages: vec![], refusals: vec![refusal(code, why)], is_batch: false };
        let (items, is_batch) = match serde_json::from_slice(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)) {
            Err(cause) => return refused(-32700, &format!("Parse error: {cause}")),
            Ok(Value::Array(items)) if !(1..=limits::MAX_BATCH_MESSAGES).contains(&items.len()) => {
                return refused(-32600, &format!("A batch holds 1 to {} messages", limits::MAX_BATCH_MESSAGES));
            }
            Ok(Value::Array(items)) => (items, true),
            Ok(single) => (vec![single], false),
        };
        let is_message = |item: &Value| item["method"].is_string() || !is_batch && item.is_object() || is_reply(item);
        let (mut messages, others): (Vec<_>, Vec<_>) = items.into_iter().partition(is_message);
        for params in messages.iter_mut().filter_map(|message| message.get_mut("params")?.as_object_mut()) {
            params.retain(|name, value| name != "arguments" || !value.is_null());
        }
        let refusals = others.iter().map(|_| refusal(-32600, "Invalid request: not a JSON-RPC message")).collect();
        Self { messages, refusals, is_batch }
    }
}

pub fn is_reply(message: &Value) -> bool {
    message.get("result").or(message.get("error")).is_some()
}

fn refusal(code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": message}})
}

/// The batches that still wait for some of their replies.
#[derive(Default)]
pub struct Batches(Vec<Batch>);

struct Batch {
    awaited: Vec<Value>,
    replies: Vec<Value>,
}

impl Batches {
    /// Notes what `frame` asks for. Returns what can be sent at once.
    pub fn expect(&mut self, frame: &Frame) -> Vec<Value> {
        let requests = frame.messages.iter().filter(|message| !is_reply(message));
        let awaited = requests.filter_map(|request| request.get("id")).filter(|id| id.is_string() || id.is_i64());
        if frame.is_batch {
            self.0.push(Batch { awaited: awaited.cloned().collect(), replies: frame.refusals.clone() });
        }
        // A cancelled request gets no reply.
        for notice in frame.messages.iter().filter(|message| message["method"] == "notifications/cancelled") {
            self.0.iter_mut().for_each(|batch| batch.awaited.retain(|id| *id != notice["params"]["requestId"]));
        }
        let alone = frame.refusals.iter().filter(|_| !frame.is_batch).cloned();
        alone.chain(self.complete()).collect()
    }

    /// If `line` answers part of a batch, keeps it, and returns the batches that are complete.
    pub fn keep(&mut self, line: &str) -> Option<Vec<Value>> {
        self.0.first()?;
        let reply = serde_json::from_str(line).ok().filter(is_reply)?;
        let batch = self.0.iter_mut().find(|batch| batch.awaited.contains(&reply["id"]))?;
        batch.awaited.retain(|id| *id != reply["id"]);
        batch.replies.push(reply);
        Some(self.complete())
    }

    fn complete(&mut self) -> Vec<Value> {
        let complete = self.0.extract_if(.., |batch| batch.awaited.is_empty());
        complete.filter(|batch| !batch.replies.is_empty()).map(|batch| batch.replies.into()).collect()
    }
}
