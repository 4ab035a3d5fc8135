//! The thread that owns a probe: it runs callers' work in turn, and watches the core in between.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use super::session::{Leave, Session};
use base::{Error, Job, Result};

const FIRST_POLL: Duration = Duration::from_micros(500);
const POLL_WHILE_AWAITED: Duration = Duration::from_millis(5);
const POLL_WHILE_RUNNING: Duration = Duration::from_millis(25);
const POLL_WHILE_HALTED: Duration = Duration::from_secs(1);
const RETRY_LOST_LINK: Duration = Duration::from_millis(500);

pub enum Message {
    Work(Box<dyn FnOnce(&mut Session) + Send>),
    Close(Leave, SyncSender<Result<()>>),
}

pub fn serve(mut session: Session, inbox: &Receiver<Message>) {
    let (mut pause, mut last_poll, mut last_call) = (FIRST_POLL, Instant::now(), Instant::now());
    loop {
        let wait = session.poll_interval(pause).saturating_sub(last_poll.elapsed());
        match inbox.recv_timeout(wait) {
            Ok(Message::Work(work)) => {
                work(&mut session);
                (pause, last_call) = (FIRST_POLL, Instant::now());
                // A stream of calls must not starve the console, but a halted core needs no second look.
                if session.is_halted() {
                    last_poll = last_call;
                }
                if last_poll.elapsed() < POLL_WHILE_RUNNING {
                    continue;
                }
            }
            Ok(Message::Close(leave, reply)) => {
                let detached = session.guarded(|session| session.detach(leave));
                // The lease must be free before anyone hears that it is.
                drop(session);
                return drop(reply.send(detached));
            }
            Err(RecvTimeoutError::Disconnected) => {
                return drop(session.guarded(|session| session.detach(Leave::Running)));
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        let busy = session.guarded(|session| session.tend(last_call.elapsed())).unwrap_or(false);
        pause = if busy { Duration::ZERO } else { (pause * 2).clamp(FIRST_POLL, POLL_WHILE_RUNNING) };
        last_poll = Instant::now();
    }
}

impl Session {
    /// Runs one caller's work on a live link with an up-to-date state.
    pub(crate) fn serve<T>(&mut self, job: &Job, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // A link that died while nobody was looking is found here, and made again below.
        let _ = self.guarded(Self::refresh);
        self.serve_as_is(job, work)
    }

    /// Runs work that does not depend on the core's state, which saves the round trip that reads it.
    pub(crate) fn serve_as_is<T>(&mut self, job: &Job, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.guarded(|session| {
            session.reconnect(job)?;
            if let Ok(core) = session.core() {
                core.clear_cache();
            }
            let result = work(session);
            let flushed = session.core().map_or(Ok(()), |core| core.flush());
            // Analysis shows what it cannot read as unknown, which must not hide that the link has gone.
            let broken = session.core().ok().and_then(|core| core.port.broken().cloned());
            result.and_then(|value| flushed.and(broken.map_or(Ok(value), Err)))
        })
    }

    /// After a panic, or a failure of the link, the probe is in no known state and is opened afresh.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or_else(|panic| {
            let error = Error::from_panic(&*panic);
            self.drop_link(error.clone());
            Err(error)
        });
        self.drop_broken_link();
        result
    }

    fn tend(&mut self, idle: Duration) -> Result<bool> {
        if self.status().lost.is_some() {
            return self.reconnect(&Job::default()).map(|()| true);
        }
        if self.core().is_err() {
            return Ok(false);
        }
        let in_use = self.is_halted() || self.breakpoints.any_enabled() || self.stepping.is_some() || self.is_awaited();
        if !in_use && self.settings.idle_timeout.is_some_and(|limit| idle > limit) {
            return self.release_probe().map(|()| false);
        }
        self.poll()
    }

    fn poll_interval(&mut self, pause: Duration) -> Duration {
        if self.status().lost.is_some() {
            RETRY_LOST_LINK
        } else if self.is_halted() || self.core().is_err() {
            POLL_WHILE_HALTED
        } else if self.is_awaited() {
            pause.min(POLL_WHILE_AWAITED)
        } else {
            pause
        }
    }

    fn is_awaited(&self) -> bool {
        self.published.waiters.load(Ordering::Relaxed) > 0
    }
}
