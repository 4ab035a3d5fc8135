//! The link between a piece of work and whoever waits for it: cancellation one way, progress the other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Error, ErrorCode, Result};

/// How far a job has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Progress {
    pub message: String,
    pub done: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<u64>,
}

type Observer = Box<dyn Fn(&Progress) + Send + Sync>;

/// A cheap handle; clones are the same job. The default one has nobody watching.
#[derive(Clone, Default)]
pub struct Job(Arc<Shared>);

#[derive(Default)]
struct Shared {
    cancelled: Mutex<bool>,
    on_cancel: Condvar,
    latest: Mutex<Option<Progress>>,
    observer: Option<Observer>,
}

impl Job {
    /// A job that shows each report to `observer`, on the reporting thread.
    pub fn observed(observer: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared { observer: Some(Box::new(observer)), ..Shared::default() }))
    }

    pub fn cancel(&self) {
        *self.0.cancelled.lock() = true;
        self.0.on_cancel.notify_all();
    }

    pub fn is_cancelled(&self) -> bool {
        *self.0.cancelled.lock()
    }

    /// Fails with `CANCELLED` once the caller has given up. Call it wherever stopping is safe.
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::new(ErrorCode::Cancelled, "the call was cancelled")) } else { Ok(()) }
    }

    /// Sleeps, but fails at once when cancelled.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let deadline = Instant::now() + duration.min(super::limits::MAX_WAIT);
        self.0.on_cancel.wait_while_until(&mut self.0.cancelled.lock(), |cancelled| !*cancelled, deadline);
        self.check()
    }

    pub fn report(&self, message: impl Into<String>, done: u64, total: Option<u64>) {
        let progress = Progress { message: message.into(), done, total };
        if let Some(observer) = &self.0.observer {
            observer(&progress);
        }
        *self.0.latest.lock() = Some(progress);
    }

    pub fn progress(&self) -> Option<Progress> {
        self.0.latest.lock().clone()
    }
}
