//! The ways to reach a pod: the LAN with or without TLS, its USB console, and the vendor's cloud.
//!
//! Keys and tokens are read here, from the environment and the vendor's own files, and go no further.

mod cloud;
mod discovery;
mod place;
mod tcp;
mod tls;
mod usb;
mod vendor_files;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

pub use cloud::{Build, BuildQuery, Cloud, CloudPod};
pub use discovery::discover;
pub use place::{Place, Reach};
pub use usb::consoles;
pub use vendor_files::saved_connection;

use super::connection::{Connection, Dial, Envelope, data_of};
use super::refusal;
use base::{Error, ErrorCode, Job, Result};

/// What a connection will carry. The cloud wants to be told.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    Commands,
    Capture,
    Upload,
    Uart,
    Debug,
}

pub enum Route {
    Direct(Box<dyn Dial>),
    Lan(tcp::Lan),
    Console(usb::Console),
    Cloud(CloudPod),
}

/// A route, and what each request on it must carry.
pub struct Link {
    pub name: String,
    pub route: Route,
    /// How long a pod may take, beyond any wait that the command asks for.
    pub patience: Duration,
    pub is_at_level_2: AtomicBool,
    /// The lease that this process holds.
    pub lease: Mutex<Option<String>>,
}

impl Link {
    pub fn new(name: &str, route: Route, patience: Duration) -> Self {
        Self { name: name.into(), route, patience, is_at_level_2: AtomicBool::default(), lease: Mutex::default() }
    }

    pub fn open(&self, traffic: Traffic) -> Result<Connection> {
        let wire = match &self.route {
            Route::Direct(dial) => dial.dial().map_err(|cause| out_of_reach(&self.name, cause))?,
            Route::Lan(lan) => lan.dial().inspect_err(|_| place::forget_searches())?,
            Route::Console(_) => return Err(usb::beyond_the_console("this")),
            Route::Cloud(pod) => pod.tunnel(traffic, self.lease().as_deref())?,
        };
        Ok(Connection::new(&self.name, wire, self.envelope(), self.patience))
    }

    /// The `data` of a command's one reply. If the command `changes` something, a lost reply leaves its outcome unknown.
    pub fn ask(&self, job: &Job, request: &Value, changes: bool) -> Result<Value> {
        job.check()?;
        let reply = match &self.route {
            Route::Console(console) => console.ask(request, job),
            Route::Cloud(pod) => {
                pod.relay(&self.envelope().seal(request)?, self.lease().as_deref(), self.patience).and_then(data_of)
            }
            Route::Direct(_) | Route::Lan(_) => self.open(Traffic::Commands)?.ask(job, request),
        };
        reply.map_err(|error| if changes { refusal::outcome_unknown(error) } else { error })
    }

    fn lease(&self) -> Option<String> {
        self.lease.lock().clone()
    }

    pub fn envelope(&self) -> Envelope {
        // The cloud checks its lease itself, from a header.
        let lease = self.lease().filter(|_| !matches!(self.route, Route::Cloud(_)));
        Envelope { is_at_level_2: self.is_at_level_2.load(Ordering::Relaxed), lease }
    }
}

fn out_of_reach(pod: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::BenchUnavailable, format!("cannot reach the pod at {pod}: {cause}"))
        .hint("Check the pod's power and address.")
}
