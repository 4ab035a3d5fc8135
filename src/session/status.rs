//! What a session publishes about its core, for anyone to read without using the probe.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::{Condvar, Mutex};

use super::events::{EventKind, Events};
use crate::console::Console;
use crate::probe::Simulator;
use crate::run_control::{News, Observer, Reason, State, Stop};
use base::{Error, ErrorCode};

#[derive(Clone, Default)]
pub struct Status {
    pub state: State,
    /// From a stop until the next resume. A fault that we may not halt for is a stop too.
    pub stop: Option<Stop>,
    /// Why the link is down, while it is. The rest is then only what was last seen.
    pub lost: Option<Error>,
    /// A reset that we did not ask for, since the last resume.
    pub reset: Option<String>,
    /// Why names and lines may be wrong.
    pub warning: Option<String>,
}

impl Status {
    pub fn has_faulted(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.reason == Reason::Fault)
    }

    /// Whether the firmware will do nothing more by itself. A lost link may come back; an ended session does not.
    pub fn is_over(&self) -> bool {
        self.lost.as_ref().map_or(self.stop.is_some(), |lost| lost.code == ErrorCode::NoSession)
    }
}

pub(super) struct Published {
    pub status: Mutex<Status>,
    pub changed: Condvar,
    /// While anyone waits for a stop, the worker polls sooner.
    pub waiters: AtomicUsize,
    /// The core has stopped by itself, and no caller has been told yet.
    pub is_stop_unseen: AtomicBool,
    pub events: Mutex<Events>,
    pub console: Console,
    board: Option<Arc<dyn Simulator>>,
}

impl Published {
    pub fn new(console: Console, board: Option<Arc<dyn Simulator>>) -> Self {
        Self {
            status: Mutex::default(),
            changed: Condvar::new(),
            waiters: AtomicUsize::new(0),
            is_stop_unseen: AtomicBool::new(false),
            events: Mutex::default(),
            console,
            board,
        }
    }

    pub fn set_warning(&self, warning: Option<String>) {
        self.publish(None, |status| status.warning = warning);
    }

    /// Says why the link is down, or with None that it is not.
    pub fn set_lost(&self, lost: Option<Error>) {
        let was_up = self.status.lock().lost.is_none();
        self.publish(lost.clone().filter(|_| was_up).map(EventKind::LinkLost), |status| status.lost = lost);
    }

    /// The event goes first, so that whoever sees the new status also finds its event.
    fn publish(&self, event: Option<EventKind>, change: impl FnOnce(&mut Status)) {
        if let Some(event) = event {
            log(&event);
            self.events.lock().record(event, self.console.end());
        }
        change(&mut self.status.lock());
        self.changed.notify_all();
        self.console.wake();
    }
}

impl Observer for Published {
    fn changed(&self, state: State, stop: Option<&Stop>, news: Option<News>) {
        let (event, reset) = match (news, stop) {
            (Some(News::Stopped), Some(stop)) => {
                self.is_stop_unseen.store(stop.reason != Reason::Request, Ordering::Relaxed);
                (Some(EventKind::Stopped(Box::new(stop.clone()))), self.status.lock().reset.clone())
            }
            (Some(News::Resumed), _) => (Some(EventKind::Resumed), None),
            (Some(News::Reset(reset)), _) => {
                if reset.requested {
                    self.board.iter().for_each(|board| board.restart_observations());
                }
                let unrequested = (!reset.requested).then(|| reset.to_string());
                (Some(EventKind::Reset(reset)), unrequested)
            }
            _ => (None, self.status.lock().reset.clone()),
        };
        self.publish(event, |status| (status.state, status.stop, status.reset) = (state, stop.cloned(), reset));
    }
}

fn log(event: &EventKind) {
    match event {
        EventKind::Stopped(stop) => tracing::info!("stopped: {stop}"),
        EventKind::Resumed => tracing::info!("resumed"),
        EventKind::Reset(reset) => tracing::info!(requested = reset.requested, "{reset}"),
        EventKind::LinkLost(error) => tracing::info!(code = ?error.code, "the link is down: {error}"),
        EventKind::Output => {}
    }
}
