//! The lease that keeps other machines off a pod: the cloud's, or from firmware 3.10.13 the pod's own.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use super::link::{Link, Route};
use super::{Commands, Feature};
use base::{Error, ErrorCode, Job, Result, variable};

/// A holder that dies keeps the pod no longer than this.
const SECONDS: u64 = 120;
const RETRY: Duration = Duration::from_secs(1);

/// Renewed in the background, and released when it is dropped. The instruments and a debug session share one.
pub struct PodLease {
    link: Arc<Link>,
    id: String,
    /// `None` for the lease of a CI runner, which the runner renews and releases.
    renewal: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

pub(super) type Shared = Mutex<Weak<PodLease>>;

#[derive(Clone, Copy)]
enum Step {
    Acquire,
    Renew,
    Release,
}

impl Commands<'_> {
    /// Waits up to `wait` for another holder to finish. `None` for a pod that has no leases.
    pub fn lease(&self, wait: Duration) -> Result<Option<Arc<PodLease>>> {
        let mut shared = self.pod.lease.lock();
        if let Some(lease) = shared.upgrade() {
            return Ok(Some(lease));
        }
        let link = &self.pod.link;
        let is_in_cloud = matches!(link.route, Route::Cloud(_));
        if !is_in_cloud && !self.status()?.has(Feature::Lease) {
            return Ok(None);
        }
        let runners = variable(&["BENCHPOD_LEASE"]).filter(|_| !is_in_cloud).map(|id| id.trim().to_owned());
        let id = runners.clone().map_or_else(new_id, Ok)?;
        let deadline = Instant::now() + wait;
        let lasts = loop {
            match send(link, Step::Acquire, &id, self.job) {
                Err(busy) if busy.code == ErrorCode::DeviceBusy && Instant::now() < deadline => {
                    self.job.report(busy.message, 0, None);
                    self.job.sleep(RETRY.min(deadline.saturating_duration_since(Instant::now())))?;
                }
                outcome => break outcome?,
            }
        };
        *link.lease.lock() = Some(id.clone());
        let renewal = runners.is_none().then(|| {
            let ((stop, stopped), link, id) = (mpsc::channel(), link.clone(), id.clone());
            (stop, thread::spawn(move || keep(&link, &id, lasts, &stopped)))
        });
        let lease = Arc::new(PodLease { link: link.clone(), id, renewal });
        *shared = Arc::downgrade(&lease);
        Ok(Some(lease))
    }
}

/// Renews after each third of the lease's time, so that two renewals may fail. One that ran out, as when this machine
/// slept, is taken again if it is still free.
fn keep(link: &Link, id: &str, mut lasts: Duration, stopped: &mpsc::Receiver<()>) {
    let job = Job::default();
    while stopped.recv_timeout((lasts / 3).max(RETRY)) == Err(RecvTimeoutError::Timeout) {
        match send(link, Step::Renew, id, &job).or_else(|_| send(link, Step::Acquire, id, &job)) {
            Ok(renewed) => lasts = renewed,
            Err(cause) => tracing::warn!("cannot renew the lease of {}: {cause}", link.name),
        }
    }
}

/// Returns how long the lease now lasts.
fn send(link: &Link, step: Step, id: &str, job: &Job) -> Result<Duration> {
    let holder = match variable(&["GITHUB_RUN_ID"]) {
        Some(run) => format!("stm32-mcp, run {run:.24}"),
        None => {
            format!("stm32-mcp, {:.16} {}", variable(&["USER", "USERNAME"]).unwrap_or_default(), std::process::id())
        }
    };
    let granted = match &link.route {
        Route::Cloud(pod) => {
            pod.lease(["lease", "lease/renew", "lease/release"][step as usize], id, &holder, SECONDS)?
        }
        _ => {
            let verb = ["lease_acquire", "lease_renew", "lease_release"][step as usize];
            let request = json!({"cmd": verb, "id": id, "holder": holder, "purpose": "bench", "ttl_s": SECONDS});
            let reply = link.ask(job, &request, false)?;
            reply.get("lease").unwrap_or(&reply)["left_s"].as_u64()
        }
    };
    Ok(Duration::from_secs(granted.map_or(SECONDS, |granted| granted.min(SECONDS))))
}

fn new_id() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new(ErrorCode::Internal, format!("no random numbers: {cause}")))?;
    Ok(format!("lease-{}", hex::encode(bytes)))
}

impl Drop for PodLease {
    fn drop(&mut self) {
        if let Some((stop, renewer)) = self.renewal.take() {
            drop(stop);
            // A renewal that is under way must not follow the release. Its panic would have been reported already.
            let _ = renewer.join();
            if let Err(cause) = send(&self.link, Step::Release, &self.id, &Job::default()) {
                tracing::warn!("{} stays leased for up to {SECONDS} s: {cause}", self.link.name);
            }
        }
        self.link.lease.lock().take_if(|held| *held == self.id);
    }
}
