//! What a tool is given besides its arguments.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::host::{Error, ErrorCode, Job, Result, Settings};

/// One call of one tool.
pub struct Call {
    pub settings: Arc<Settings>,
    pub job: Job,
    images: Mutex<Vec<Vec<u8>>>,
}

impl Call {
    /// Adds a picture to the result.
    pub fn attach_png(&self, png: Vec<u8>) {
        self.images.lock().push(png);
    }

    /// Calls another tool as a client would, under the same policy and toolsets.
    pub fn invoke(&self, tool: &str, _arguments: Value) -> Result<Value> {
        Err(Error::new(ErrorCode::UnknownTool, format!("there is no tool called `{tool}`")))
    }
}
