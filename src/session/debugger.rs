//! The open sessions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::request::is_same_part;
use super::{ConnectRequest, Leave, SessionHandle};
use crate::chip::{Chip, Sources};
use crate::probe::{Claim, ProbeName};
use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Means, Result};

/// Dropping it detaches from every board.
pub struct Debugger {
    settings: Mutex<Arc<Settings>>,
    sessions: Mutex<Vec<SessionHandle>>,
    opened: AtomicU64,
}

impl Debugger {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings: Mutex::new(settings), sessions: Mutex::default(), opened: AtomicU64::new(0) }
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    /// Sessions that are open keep the settings that they were opened with.
    pub fn change_settings(&self, settings: Settings) {
        *self.settings.lock() = Arc::new(settings);
    }

    pub fn connect(&self, request: ConnectRequest, job: &Job) -> Result<SessionHandle> {
        self.open(self.session_on_another_core(&request)?, request, job)
    }

    /// The session on the core that `request` names, of the chip that `handle` is on. It is opened if there is none.
    pub fn session_on_core(&self, handle: &SessionHandle, request: ConnectRequest, job: &Job) -> Result<SessionHandle> {
        let wanted = handle.chip().with_core(request.core.as_deref().unwrap_or("0"))?.core_index();
        match handle.all_cores().into_iter().find(|open| open.chip().core_index() == wanted) {
            Some(open) => Ok(open),
            None => self.open(Some(handle.clone()), ConnectRequest { halt: false, under_reset: false, ..request }, job),
        }
    }

    fn open(&self, beside: Option<SessionHandle>, request: ConnectRequest, job: &Job) -> Result<SessionHandle> {
        if self.sessions.lock().len() >= self.settings().max_sessions {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("{} sessions are open", self.settings().max_sessions),
            )
            .hint_by(Means::Disconnect, "End one."));
        }
        let id = format!("s{}", self.opened.fetch_add(1, Ordering::Relaxed) + 1);
        let handle = match beside {
            Some(other) => other.join(id, request, job)?,
            None => SessionHandle::open(id, request, self.settings(), job)?,
        };
        // A caller that has cancelled never learns the session's ID, and so could never close it.
        if let Err(cancelled) = job.check() {
            return handle.close(Leave::Running).and(Err(cancelled));
        }
        self.sessions.lock().push(handle.clone());
        Ok(handle)
    }

    fn session_on_another_core(&self, request: &ConnectRequest) -> Result<Option<SessionHandle>> {
        if request.dump.is_some() || self.sessions().iter().all(|session| session.chip().cores().len() < 2) {
            return Ok(None);
        }
        Ok(self.session_for(request)?.filter(|session| session.chip().cores().len() > 1))
    }

    /// The session called `id`, or the only one.
    pub fn session(&self, id: Option<&str>) -> Result<SessionHandle> {
        let sessions = self.sessions();
        let name = |session: &SessionHandle| match session.chip().cores() {
            [_] => session.id().to_owned(),
            _ => format!("{} ({})", session.id(), session.chip().core().name),
        };
        let open = || sessions.iter().map(name).collect::<Vec<_>>().join(", ");
        match (id.filter(|id| !id.is_empty()), sessions.as_slice()) {
            (_, []) => Err(Error::new(ErrorCode::NoSession, "no debug session is open")),
            (None, [only]) => Ok(only.clone()),
            (None, _) => {
                Err(Error::invalid_argument(format!("several sessions are open: {}", open())).hint("Pass session_id."))
            }
            (Some(id), _) => sessions.iter().find(|session| session.id() == id).cloned().ok_or_else(|| {
                Error::new(ErrorCode::NoSession, format!("there is no session `{id}`"))
                    .hint(format!("Use one of: {}.", open()))
            }),
        }
    }

    /// The open session that already holds the probe that `request` names.
    pub fn session_for(&self, request: &ConnectRequest) -> Result<Option<SessionHandle>> {
        let mut live = self.sessions();
        // Of the sessions on one chip, that on its first core stands for all.
        let is_first = |session: &SessionHandle| {
            session.others().iter().all(|other| other.chip().core_index() > session.chip().core_index())
        };
        live.retain(|session| session.probe_name().is_some() && is_first(session));
        if live.len() > 1 || live.len() == 1 && request.probe.is_some() {
            let identity = Claim::identity_of(&ProbeName::choose(request.probe.as_deref(), &self.settings())?)?;
            live.retain(|session| session.holds(&identity));
        }
        let Some(session) = live.pop() else { return Ok(None) };
        if let Some((asked, own)) =
            request.frequency_khz.zip(session.frequency_khz()).filter(|(asked, own)| asked != own)
        {
            let message = format!("session {} has that probe open at {own} kHz, not {asked}", session.id());
            return Err(Error::invalid_argument(message)
                .hint_by(Means::Disconnect, "Leave `frequency_khz` out, or end that session."));
        }
        let sources = Sources { target_files: self.settings().target_files.clone(), ..Sources::default() };
        match request.device.as_deref().map(|name| Chip::find(name, &sources)).transpose()? {
            Some(chip) if !is_same_part(chip.name(), session.chip().name()) => {
                let message = format!(
                    "session {} has that probe open as {}, not {}",
                    session.id(),
                    session.chip().name(),
                    chip.name()
                );
                Err(Error::new(ErrorCode::DeviceMismatch, message)
                    .hint_by(Means::Disconnect, "Leave `device` out, or end that session."))
            }
            _ => Ok(Some(session)),
        }
    }

    pub fn sessions(&self) -> Vec<SessionHandle> {
        self.sessions.lock().clone()
    }

    /// Ends the session, even if tidying up the target fails.
    pub fn disconnect(&self, handle: &SessionHandle, leave: Leave) -> Result<()> {
        self.sessions.lock().retain(|session| session.id() != handle.id());
        handle.close(leave)
    }

    /// Ends the session of each core of the chip, even if tidying up one fails.
    pub fn disconnect_chip(&self, handle: &SessionHandle, leave: Leave) -> Result<()> {
        let ended: Vec<_> = handle.all_cores().iter().map(|core| self.disconnect(core, leave)).collect();
        ended.into_iter().collect()
    }

    pub fn close_all(&self) {
        for session in self.sessions() {
            if let Err(error) = self.disconnect(&session, Leave::Running) {
                tracing::warn!("session {} did not detach cleanly: {error}", session.id());
            }
        }
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        self.close_all();
    }
}
