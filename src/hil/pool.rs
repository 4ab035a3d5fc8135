//! Hands the listed boards out to tests, one test to a board. The probe's lease keeps other processes away.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::{Failure, FailureKind, Result};
use crate::session::{ConnectRequest, Debugger, SessionHandle};
use crate::settings::Settings;
use base::{ErrorCode, Job};

const DEFAULT_WAIT: Duration = Duration::from_secs(60 * 60);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Slot {
    taken_by: Option<ThreadId>,
    /// A board that could not be reached fails the other tests at once.
    broken: Option<Failure>,
    is_announced: bool,
}

static SLOTS: Mutex<BTreeMap<String, Slot>> = Mutex::new(BTreeMap::new());
static RETURNED: Condvar = Condvar::new();

/// One test's exclusive use of a board. The session closes before the board is released.
pub struct Turn {
    pub handle: SessionHandle,
    pub debugger: Debugger,
    _ticket: Ticket,
}

struct Ticket(String);

impl Ticket {
    fn take(probe: &str) -> Option<Self> {
        let mut slots = SLOTS.lock();
        let slot =
            Some(slots.entry(probe.into()).or_default()).filter(|s| s.taken_by.is_none() && s.broken.is_none())?;
        slot.taken_by = Some(thread::current().id());
        Some(Self(probe.into()))
    }

    fn slot<T>(&self, work: impl FnOnce(&mut Slot) -> T) -> T {
        work(SLOTS.lock().entry(self.0.clone()).or_default())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.slot(|slot| slot.taken_by = None);
        RETURNED.notify_one();
    }
}

pub fn take(settings: &Settings, request: &ConnectRequest) -> Result<Turn> {
    // An empty name means the only USB probe. It never means the simulator.
    let probes = if settings.probes.is_empty() { vec![String::new()] } else { settings.probes.clone() };
    let deadline = Instant::now() + if settings.lease_wait.is_zero() { DEFAULT_WAIT } else { settings.lease_wait };
    let without_waiting = Arc::new(Settings { lease_wait: Duration::ZERO, ..settings.clone() });
    let mut holder = "another test in this process holds it".to_owned();
    loop {
        for ticket in probes.iter().filter_map(|probe| Ticket::take(probe)) {
            let debugger = Debugger::new(without_waiting.clone());
            match connect(&debugger, ConnectRequest { probe: Some(ticket.0.clone()), ..request.clone() }) {
                Ok(handle) => {
                    if !ticket.slot(|slot| std::mem::replace(&mut slot.is_announced, true)) {
                        let simulated = if handle.is_simulated() { "a SIMULATED " } else { "" };
                        announce(&format!(
                            "testing on {simulated}{} at {}",
                            handle.chip().name(),
                            handle.probe_name().unwrap_or_default()
                        ));
                    }
                    return Ok(Turn { handle, debugger, _ticket: ticket });
                }
                Err(busy) if busy.code == ErrorCode::DeviceBusy => holder = busy.message,
                Err(error) => {
                    let error = match error.code {
                        ErrorCode::ProbeNotFound => error.hint("Plug the board in, and name it in STM32_MCP_PROBE."),
                        _ => error,
                    };
                    return Err(ticket.slot(|slot| slot.broken.insert(error.into()).clone()));
                }
            }
        }
        let mut slots = SLOTS.lock();
        let listed = || probes.iter().filter_map(|probe| slots.get(probe));
        if listed().all(|slot| slot.broken.is_some() || slot.taken_by == Some(thread::current().id())) {
            let broken = listed().find_map(|slot| slot.broken.clone());
            return Err(
                broken.unwrap_or_else(|| Failure::new(FailureKind::Test, "this test already holds every board"))
            );
        }
        if Instant::now() >= deadline {
            return Err(Failure::new(FailureKind::Bench, format!("no board became free: {holder}")));
        }
        RETURNED.wait_for(&mut slots, BETWEEN_ATTEMPTS);
    }
}

/// The last test's firmware may be asleep, or may have taken the debug pins.
fn connect(debugger: &Debugger, request: ConnectRequest) -> base::Result<SessionHandle> {
    debugger.connect(request.clone(), &Job::default()).or_else(|error| {
        if error.code != ErrorCode::TargetUnreachable {
            return Err(error);
        }
        announce(&format!("{error}; trying again under reset"));
        debugger.connect(ConnectRequest { under_reset: true, ..request }, &Job::default())
    })
}

/// Writes to standard error directly, because the test harness hides `eprintln!` when a test passes.
fn announce(message: &str) {
    let _ = writeln!(std::io::stderr(), "hil: {message}");
}
