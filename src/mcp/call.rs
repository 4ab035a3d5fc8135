//! What a tool is given besides its arguments.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::Toolbox;
use crate::session::{Debugger, SessionHandle};
use crate::settings::Settings;
use base::{Job, Result};

/// Asks the person behind the client a question, and fails unless they agree.
pub type Approver = Box<dyn Fn(&str) -> Result<()> + Send + Sync>;

/// One call of one tool.
pub struct Call {
    pub settings: Arc<Settings>,
    pub job: Job,
    pub toolbox: Arc<Toolbox>,
    approver: Option<Approver>,
    images: Mutex<Vec<Vec<u8>>>,
    /// The session that the result is about.
    session: Mutex<Option<SessionHandle>>,
}

impl Call {
    pub fn new(toolbox: &Arc<Toolbox>, job: Job, approver: Option<Approver>) -> Self {
        let (settings, toolbox) = (toolbox.debugger.settings(), toolbox.clone());
        Self { settings, job, toolbox, approver, images: Mutex::default(), session: Mutex::default() }
    }

    pub fn debugger(&self) -> &Debugger {
        &self.toolbox.debugger
    }

    /// The session called `id`, or the only one.
    pub fn session(&self, id: &Option<String>) -> Result<SessionHandle> {
        self.debugger().session(id.as_deref()).inspect(|session| self.concerns(session))
    }

    /// Makes the result say whether `session` is simulated, and carry its warning.
    pub fn concerns(&self, session: &SessionHandle) {
        *self.session.lock() = Some(session.clone());
    }

    /// Adds a picture to the result.
    pub fn attach_png(&self, png: Vec<u8>) {
        self.images.lock().push(png);
    }

    /// Asks the user for approval. Succeeds at once if the client cannot ask.
    pub fn approve(&self, question: &str) -> Result<()> {
        self.approver.as_ref().map_or(Ok(()), |ask| ask(question))
    }

    /// Calls one of our own tools, under the same policy and toolsets as a client.
    pub fn invoke(&self, tool: &str, arguments: Value) -> Result<Value> {
        self.toolbox.dispatch(self, tool, arguments).map(|result| self.labelled(result))
    }

    /// `result` with what is to be said about its session.
    pub(super) fn labelled(&self, mut result: Value) -> Value {
        if let (Some(session), Some(fields)) = (self.session.lock().as_ref(), result.as_object_mut()) {
            if session.is_simulated() {
                fields.insert("simulated".into(), true.into());
            }
            if let Some(time) = session.clock().simulated() {
                fields.insert("simulated_ms".into(), crate::clock::milliseconds(time).into());
            }
            if let Some(warning) = session.status().warning {
                fields.entry("warning").or_insert(warning.into());
            }
        }
        result
    }

    pub fn take_images(&self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.images.lock())
    }
}
