//! Hands boards out to tests, one test to a board. The probe's lease keeps other processes away.

mod labgrid;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

pub use labgrid::Farm;

use crate::session::{ConnectRequest, Debugger, SessionHandle};
use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Result};

const DEFAULT_WAIT: Duration = Duration::from_secs(60 * 60);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Slot {
    taken_by: Option<ThreadId>,
    /// A board that could not be reached fails the other tests at once.
    broken: Option<Error>,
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

/// Waits for a free board, of the `farm` or else of those that the settings list, that `connect` finds suitable.
pub fn take(
    settings: &Settings,
    farm: Option<&Farm>,
    request: &ConnectRequest,
    connect: impl Fn(&Debugger, ConnectRequest) -> Result<SessionHandle>,
    job: &Job,
) -> Result<Turn> {
    let deadline = Instant::now() + if settings.lease_wait.is_zero() { DEFAULT_WAIT } else { settings.lease_wait };
    let (mut holder, mut unsuitable) = ("another test in this process holds it".to_owned(), BTreeMap::new());
    loop {
        let listed = farm.map_or(Ok(settings.probes.clone()), |farm| farm.probes(deadline, job))?;
        // An empty name means the only USB probe. It never means the simulator.
        let mut probes = if listed.is_empty() { vec![String::new()] } else { listed.clone() };
        probes.retain(|probe| !unsuitable.contains_key(probe));
        for ticket in probes.iter().filter_map(|probe| Ticket::take(probe)) {
            let settings = Settings { lease_wait: Duration::ZERO, probes: listed.clone(), ..settings.clone() };
            let debugger = Debugger::new(Arc::new(settings));
            let request = ConnectRequest { probe: Some(ticket.0.clone()), ..request.clone() };
            // The last test's firmware may be asleep, or may have taken the debug pins.
            let connected = connect(&debugger, request.clone()).or_else(|error| match error.code {
                ErrorCode::TargetUnreachable if !request.under_reset => {
                    connect(&debugger, ConnectRequest { under_reset: true, ..request })
                }
                _ => Err(error),
            });
            match connected {
                Ok(handle) => return Ok(Turn { handle, debugger, _ticket: ticket }),
                Err(busy) if busy.code == ErrorCode::DeviceBusy => holder = busy.message,
                Err(other) if matches!(other.code, ErrorCode::DeviceMismatch | ErrorCode::ImageMismatch) => {
                    unsuitable.insert(ticket.0.clone(), other);
                }
                Err(error) if error.code.is_equipment() => {
                    return Err(ticket.slot(|slot| slot.broken.insert(error).clone()));
                }
                Err(error) => return Err(error),
            }
        }
        if farm.map(|farm| farm.grow(listed.len(), job)).transpose()? == Some(true) {
            continue;
        }
        let mut slots = SLOTS.lock();
        let left = || probes.iter().filter(|probe| !unsuitable.contains_key(*probe)).filter_map(|it| slots.get(it));
        if left().all(|slot| slot.broken.is_some() || slot.taken_by == Some(thread::current().id())) {
            let why = left().find_map(|slot| slot.broken.clone()).or_else(|| unsuitable.values().next().cloned());
            return Err(why.unwrap_or_else(|| {
                Error::invalid_argument("this test already holds every board").hint("Drop one, or list another.")
            }));
        }
        if Instant::now() >= deadline {
            return Err(Error::new(ErrorCode::DeviceBusy, format!("no board became free: {holder}")));
        }
        RETURNED.wait_for(&mut slots, BETWEEN_ATTEMPTS);
        job.check()?;
    }
}
