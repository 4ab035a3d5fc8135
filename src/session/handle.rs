//! A session as every thread but its worker sees it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::connect::{self, Leave};
use super::cores;
use super::status::{Published, Status};
use super::worker::{self, Message};
use super::{ConnectRequest, Event, EventCursor, ResetTally, Session};
use crate::chip::Chip;
use crate::clock::{Attendant, Clock};
use crate::console::Console;
use crate::probe::Simulator;
use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Result};

/// How often a waiting caller looks whether it has been cancelled.
const CHECK_INTERVAL: Duration = Duration::from_millis(25);
/// How long work may go without reporting progress, waiting its turn included.
const STALL_LIMIT: Duration = Duration::from_secs(300);
/// How long cancelled work may take to reach a safe place to stop. Erasing a large sector takes 4 s.
const CANCEL_GRACE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct SessionHandle(Arc<Shared>);

struct Shared {
    id: String,
    chip: Chip,
    is_chip_named: bool,
    frequency_khz: Option<u32>,
    simulated: bool,
    probe: Option<Held>,
    published: Arc<Published>,
    resets: Mutex<ResetTally>,
    is_checked: Mutex<bool>,
    worker: Arc<Worker>,
}

/// What the sessions on the cores of one chip share.
struct Worker {
    inbox: Sender<Message>,
    sessions: Mutex<Vec<Weak<Shared>>>,
}

struct Held {
    name: String,
    identity: String,
    simulator: Option<Arc<dyn Simulator>>,
}

impl SessionHandle {
    pub(super) fn open(id: String, request: ConnectRequest, settings: Arc<Settings>, job: &Job) -> Result<Self> {
        let ((reply, opened), job) = (mpsc::sync_channel(1), job.clone());
        let start = move || {
            let _in_log = tracing::info_span!("session", %id).entered();
            let is_chip_named = request.device.is_some() || settings.device.is_some();
            let mut session = match connect::open(&id, &request, settings, &job) {
                Ok(session) => session,
                Err(error) => return drop(reply.send(Err(error))),
            };
            let (inbox, messages) = mpsc::channel();
            let worker = Arc::new(Worker { inbox, sessions: Mutex::default() });
            session.clock().attend_with(&worker);
            session.id = Some(id.clone());
            drop(reply.send(Ok(Self::of(id, &session, is_chip_named, worker))));
            worker::serve(session, &messages);
        };
        let thread = std::thread::Builder::new().name("probe".into()).stack_size(8 << 20).spawn(start);
        let thread = thread.map_err(|cause| {
            Error::new(ErrorCode::LimitExceeded, format!("cannot start a thread: {cause}")).hint("End another session.")
        })?;
        opened
            .recv()
            .unwrap_or_else(|_| Err(thread.join().err().map_or_else(closed, |panic| Error::from_panic(&*panic))))
    }

    /// Opens the session `id` on another core of this chip.
    pub(super) fn join(&self, id: String, request: ConnectRequest, job: &Job) -> Result<Self> {
        let (is_chip_named, worker) = (self.0.is_chip_named, self.0.worker.clone());
        self.run(job, move |session| {
            cores::join(session, &id, &request).map(|()| Self::of(id, session, is_chip_named, worker))
        })
    }

    /// The open sessions on the chip's other cores.
    pub fn others(&self) -> Vec<Self> {
        let sessions = self.0.worker.sessions.lock();
        sessions.iter().filter_map(Weak::upgrade).filter(|other| other.id != self.0.id).map(Self).collect()
    }

    /// Those and this one, which comes last.
    pub fn all_cores(&self) -> Vec<Self> {
        [self.others(), vec![self.clone()]].concat()
    }

    fn of(id: String, session: &Session, is_chip_named: bool, worker: Arc<Worker>) -> Self {
        let probe = session.link().map(|link| &link.claim);
        let shared = Arc::new(Shared {
            id,
            chip: session.chip.clone(),
            is_chip_named,
            frequency_khz: session.link().map(|link| link.wiring.frequency_khz.unwrap_or(link.claim.speed.khz())),
            simulated: session.is_simulated(),
            probe: probe.map(|claim| Held {
                name: claim.name().to_string(),
                identity: claim.identity(),
                simulator: claim.simulator(),
            }),
            published: session.published.clone(),
            resets: Mutex::default(),
            is_checked: Mutex::default(),
            worker,
        });
        shared.worker.sessions.lock().push(Arc::downgrade(&shared));
        Self(shared)
    }

    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn chip(&self) -> &Chip {
        &self.0.chip
    }

    /// The clock that the probe was asked for.
    pub(super) fn frequency_khz(&self) -> Option<u32> {
        self.0.frequency_khz
    }

    /// False if the chip was detected or assumed.
    pub fn is_chip_named(&self) -> bool {
        self.0.is_chip_named
    }

    pub fn console(&self) -> &Console {
        &self.0.published.console
    }

    pub fn clock(&self) -> &Clock {
        self.console().clock()
    }

    pub fn is_simulated(&self) -> bool {
        self.0.simulated
    }

    /// The simulated board, when it is in this process.
    pub fn simulator(&self) -> Option<&Arc<dyn Simulator>> {
        self.0.probe.as_ref()?.simulator.as_ref()
    }

    /// Whether firmware that is flashed to be run gets the simulator's checks.
    pub fn is_checked(&self) -> bool {
        *self.0.is_checked.lock()
    }

    pub fn set_checked(&self, is_checked: bool) {
        *self.0.is_checked.lock() = is_checked;
    }

    /// None for a dump.
    pub fn probe_name(&self) -> Option<&str> {
        self.0.probe.as_ref().map(|probe| probe.name.as_str())
    }

    pub(super) fn holds(&self, identity: &str) -> bool {
        self.0.probe.as_ref().is_some_and(|probe| probe.identity == identity)
    }

    pub fn status(&self) -> Status {
        self.0.published.status.lock().clone()
    }

    /// The status, for a result that shows it. From then on its stop counts as seen.
    pub fn report_status(&self) -> Status {
        let status = self.status();
        if status.stop.is_some() {
            self.0.published.is_stop_unseen.store(false, Ordering::Relaxed);
        }
        status
    }

    pub fn resets(&self) -> ResetTally {
        let mut tally = self.0.resets.lock();
        tally.catch_up(|cursor| self.take_events(cursor));
        tally.clone()
    }

    /// The events from `cursor` on, which moves past them. Each new event wakes those who wait on the console.
    pub fn take_events(&self, cursor: &mut EventCursor) -> Vec<Event> {
        self.0.published.events.lock().take(cursor, self.console().end())
    }

    /// Runs `work` on the worker. Front ends call `ops` instead. Work whose caller gives up before its turn is never started.
    pub fn run<T: Send + 'static>(
        &self,
        job: &Job,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worker_job = job.clone();
        self.submit(job, move |session| worker::call(session, &worker_job, work))
    }

    /// Like [`SessionHandle::run`], for work that does not care whether the core is halted.
    pub fn run_as_is<T: Send + 'static>(
        &self,
        job: &Job,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worker_job = job.clone();
        self.submit(job, move |session| worker::call_as_is(session, &worker_job, work))
    }

    /// Runs `work` on what the session knows, whether or not its link is up.
    pub fn inspect<T: Send + 'static>(
        &self,
        job: &Job,
        work: impl FnOnce(&Session) -> T + Send + 'static,
    ) -> Result<T> {
        self.submit(job, move |session| Ok(work(session)))
    }

    fn submit<T: Send + 'static>(
        &self,
        job: &Job,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        job.check()?;
        // The worker sets this to start the work, and the caller to withdraw it. Whichever is first wins.
        let decided = Arc::new(AtomicBool::new(false));
        let ((reply, answer), decided_by_worker) = (mpsc::sync_channel(1), decided.clone());
        let id = self.0.id.clone();
        let message = Message::Work(Box::new(move |session| {
            if !decided_by_worker.swap(true, Ordering::SeqCst) {
                drop(reply.send(session.select(&id).and_then(|()| work(session))));
            }
        }));
        self.0.worker.inbox.send(message).map_err(|_| closed())?;
        let (mut progress, mut since) = (job.progress(), Instant::now());
        while !job.is_cancelled() && since.elapsed() < STALL_LIMIT {
            match answer.recv_timeout(CHECK_INTERVAL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Disconnected) => return Err(closed()),
                Err(RecvTimeoutError::Timeout) if job.progress() != progress => {
                    (progress, since) = (job.progress(), Instant::now())
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        if !decided.swap(true, Ordering::SeqCst) {
            job.check()?;
            return Err(Error::new(
                ErrorCode::Timeout,
                "the probe stayed busy with another call, so this one was not started",
            ));
        }
        job.cancel();
        answer.recv_timeout(CANCEL_GRACE).unwrap_or_else(|_| {
            Err(Error::new(ErrorCode::OutcomeUnknown, "the probe stopped answering in the middle of this call"))
        })
    }

    /// Waits until the core stops, another core crashes, the link is lost, or the chip has run for `span`.
    pub fn wait_for_stop(&self, job: &Job, span: Duration) -> Result<Status> {
        let (published, deadline) = (&self.0.published, self.clock().deadline(span));
        let goes_on = |status: &mut Status| status.stop.is_none() && status.lost.is_none();
        let mut healthy = self.others();
        healthy.retain(|other| !other.status().has_faulted());
        self.awaiting(|| {
            while goes_on(&mut self.status()) && !healthy.iter().any(|other| other.status().has_faulted()) {
                job.check()?;
                if deadline.has_passed() {
                    deadline.check_covered()?;
                    break;
                } else if !deadline.drive(job) {
                    let longest = deadline.remaining().min(CHECK_INTERVAL);
                    published.changed.wait_while_for(&mut published.status.lock(), goes_on, longest);
                }
            }
            Ok(self.report_status())
        })
    }

    /// Runs `wait`, during which the worker polls sooner and never counts as idle.
    pub fn awaiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.0.published.waiters.fetch_add(1, Ordering::Relaxed);
        let result = wait();
        self.0.published.waiters.fetch_sub(1, Ordering::Relaxed);
        result
    }

    pub(super) fn close(&self, leave: Leave) -> Result<()> {
        let (reply, answer) = mpsc::sync_channel(1);
        self.0.worker.sessions.lock().retain(|session| session.as_ptr() != Arc::as_ptr(&self.0));
        self.0.worker.inbox.send(Message::Close(self.0.id.clone(), leave, reply)).map_err(|_| closed())?;
        let result = answer.recv_timeout(CANCEL_GRACE * 2);
        self.0.published.set_lost(Some(closed()));
        result
            .unwrap_or_else(|_| Err(Error::new(ErrorCode::OutcomeUnknown, "the probe did not answer while detaching")))
    }
}

impl Attendant for Worker {
    fn attend(&self, goes_on: &dyn Fn() -> bool) -> Vec<u32> {
        let (reply, answer) = mpsc::sync_channel(1);
        drop(self.inbox.send(Message::Attend(reply)));
        loop {
            match answer.recv_timeout(CHECK_INTERVAL) {
                Err(RecvTimeoutError::Timeout) if goes_on() => {}
                answer => return answer.unwrap_or_default(),
            }
        }
    }
}

fn closed() -> Error {
    Error::new(ErrorCode::NoSession, "the session has ended")
}
