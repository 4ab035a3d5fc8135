//! The thread that owns a probe: it runs callers' work in turn, and watches the core in between.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use super::Session;
use super::connect::{self, Leave};
use super::link::Link;
use base::{Error, Job, Result};

const FIRST_POLL: Duration = Duration::from_micros(500);
const POLL_WHILE_AWAITED: Duration = Duration::from_millis(5);
const POLL_WHILE_RUNNING: Duration = Duration::from_millis(25);
const POLL_WHILE_HALTED: Duration = Duration::from_secs(1);
const RETRY_LOST_LINK: Duration = Duration::from_millis(500);
/// Enough to search all of RAM for RTT, or to step through a long line.
const POLLS_AT_ONE_INSTANT: usize = 256;

pub enum Message {
    Work(Box<dyn FnOnce(&mut Session) + Send>),
    /// A wait has passed simulated time. The reply is the words to watch from now on.
    Attend(SyncSender<Vec<u32>>),
    Close(String, Leave, SyncSender<Result<()>>),
}

pub fn serve(mut session: Session, inbox: &Receiver<Message>) {
    let (mut pause, mut last_poll, mut last_call) = (FIRST_POLL, Instant::now(), Instant::now());
    loop {
        let wait = poll_interval(&session, pause).saturating_sub(last_poll.elapsed());
        match inbox.recv_timeout(wait) {
            Ok(Message::Work(work)) => {
                work(&mut session);
                (pause, last_call) = (FIRST_POLL, Instant::now());
                // Poll between calls, so that a stream of them cannot starve the console. A halted core needs no poll.
                if session.is_halted() && session.parked.is_empty() {
                    last_poll = last_call;
                }
                if last_poll.elapsed() < POLL_WHILE_RUNNING {
                    continue;
                }
            }
            Ok(Message::Attend(reply)) => {
                drop(reply.send(attend(&mut session)));
                last_call = Instant::now();
                continue;
            }
            Ok(Message::Close(id, leave, reply)) => {
                if let Err(ended) = session.select(&id) {
                    drop(reply.send(Err(ended)));
                    continue;
                }
                let detached = contained(&mut session, |session| connect::detach_core(session, leave));
                if session.give_way() {
                    drop(reply.send(detached));
                    continue;
                }
                // Free the lease before replying, so that the caller can connect again at once.
                drop(session);
                return drop(reply.send(detached));
            }
            Err(RecvTimeoutError::Disconnected) => {
                return drop(contained(&mut session, |session| connect::detach(session, Leave::Running)));
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        // While waits pass the time, a poll at a moment of the host's choosing would make runs differ.
        let busy = !session.clock().is_driven()
            && contained(&mut session, |session| tend(session, last_call.elapsed())).unwrap_or(false);
        pause = if busy { Duration::ZERO } else { (pause * 2).clamp(FIRST_POLL, POLL_WHILE_RUNNING) };
        last_poll = Instant::now();
    }
}

fn attend(session: &mut Session) -> Vec<u32> {
    for _ in 0..POLLS_AT_ONE_INSTANT {
        if contained(session, |session| tend(session, Duration::ZERO)) != Ok(true) {
            break;
        }
    }
    let mut words = Vec::new();
    let _ = session.on_each(|session| {
        words.extend(session.core.consoles.reader.words_to_watch());
        Ok(())
    });
    words
}

/// Runs one caller's work on a live link with an up-to-date state.
pub fn call<T>(session: &mut Session, job: &Job, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
    // A link that died while nobody was looking is found here, and made again below.
    let _ = contained(session, |session| session.control()?.refresh());
    call_as_is(session, job, work)
}

/// Runs work that does not depend on the core's state, which saves the round trip that reads it.
pub fn call_as_is<T>(session: &mut Session, job: &Job, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
    contained(session, |session| {
        connect::reconnect(session, job)?;
        if let Ok(mut control) = session.control() {
            control.target.core.clear_cache();
        }
        let result = work(session);
        let flushed = session.control().map_or(Ok(()), |mut control| control.target.core.flush());
        // Analysis shows what it cannot read as unknown, which must not hide that the link has gone.
        let broken = session.link().and_then(Link::broken).cloned();
        result.and_then(|value| flushed.and(broken.map_or(Ok(value), Err)))
    })
}

/// After a panic, or a failure of the link, the probe is in no known state and is opened afresh.
fn contained<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(|| work(session))).unwrap_or_else(|panic| {
        let error = Error::from_panic(&*panic);
        connect::drop_link(session, error.clone());
        Err(error)
    });
    connect::drop_broken_link(session);
    result
}

/// Looks after the link and the core between calls. True means that it is worth looking again at once.
fn tend(session: &mut Session, idle: Duration) -> Result<bool> {
    if session.status().lost.is_some() {
        session.on_each(|session| {
            session.core.consoles.poll_without_link();
            Ok(())
        })?;
        return connect::reconnect(session, &Job::default()).map(|()| true);
    }
    if !session.link().is_some_and(Link::is_up) {
        return Ok(false);
    }
    let (mut in_use, mut is_busy) = (false, false);
    session.on_each(|session| {
        let core = &session.core;
        in_use |=
            session.is_halted() || core.breakpoints.any_enabled() || core.run.is_stepping() || is_awaited(session);
        Ok(())
    })?;
    if !in_use && session.settings.idle_timeout.is_some_and(|limit| idle > limit) {
        return connect::release_probe(session).map(|()| false);
    }
    session.on_each(|session| session.control()?.poll().map(|busy| is_busy |= busy))?;
    Ok(is_busy)
}

fn poll_interval(session: &Session, pause: Duration) -> Duration {
    // A simulated board with its debug port off costs nothing to ask, and its UARTs still send.
    if session.status().lost.is_some() && session.link().and_then(Link::debug_port_off).is_some() {
        POLL_WHILE_RUNNING
    } else if session.status().lost.is_some() {
        RETRY_LOST_LINK
    } else if session.is_halted() && session.parked.is_empty() || !session.link().is_some_and(Link::is_up) {
        POLL_WHILE_HALTED
    } else if is_awaited(session) {
        pause.min(POLL_WHILE_AWAITED)
    } else {
        pause
    }
}

fn is_awaited(session: &Session) -> bool {
    session.published.waiters.load(Ordering::Relaxed) > 0
}
