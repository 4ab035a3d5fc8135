//! The arguments by which the flash tools choose a board, and the session that they get for it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::session::probe_of;
use crate::mcp::Call;
use crate::ops::firmware;
use crate::ops::flash::{self, Change};
use crate::project::Defaults;
use crate::session::{ConnectRequest, Leave, SessionHandle};
use base::{Error, ErrorCode, Result};

/// The board to use: an open session's, or else one that is connected to for this call.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct BoardChoice {
    pub session_id: Option<String>,
    /// Chip or board; detected if left out
    pub device: Option<String>,
    /// Serial number, VID:PID or sim
    pub probe: Option<String>,
    pub serial: Option<String>,
    pub frequency_khz: Option<u32>,
    #[serde(default)]
    pub under_reset: bool,
    #[serde(skip)]
    is_borrowed: bool,
}

impl BoardChoice {
    pub fn of(probe: Option<String>, device: Option<String>) -> Self {
        Self { probe, device, ..Self::default() }
    }

    /// The session and, if this call has opened it, how to end it so that the core is as it was.
    /// Connecting disturbs nothing, unless a change that `is_confirmed` asks for `under_reset`.
    pub fn open(
        self,
        call: &Call,
        change: Option<Change>,
        is_confirmed: bool,
        defaults: &Defaults,
    ) -> Result<(SessionHandle, Option<Leave>)> {
        let (debugger, settings) = (call.debugger(), &call.settings);
        let fitting = if let Some(Change::Program(fitting)) = change { Some(fitting) } else { None };
        let confirmed = change.filter(|_| is_confirmed);
        let under_reset = self.under_reset && is_confirmed;
        let mut request = ConnectRequest {
            device: self.device,
            probe: probe_of(self.probe, self.serial)?,
            frequency_khz: self.frequency_khz,
            under_reset,
            halt: under_reset,
            leaves_console: self.is_borrowed,
            ..ConnectRequest::default()
        };
        let mut open = match self.session_id {
            Some(_) => Some(check_same_board(call, call.session(&self.session_id)?, &request)?),
            None => debugger.session_for(&request)?,
        };
        // Only a new connection can hold the chip in reset.
        if let Some(lost) = open.take_if(|handle| under_reset && handle.status().lost.is_some()) {
            confirmed.map(|change| change.plan_for(lost.chip(), settings)).transpose()?;
            request.probe = request.probe.or(lost.probe_name().filter(|_| settings.probes.len() != 1).map(Into::into));
            let _ = debugger.disconnect_chip(&lost, Leave::Running);
        }
        // A simulated board that nobody chose follows the image.
        if let (Some(handle), Some(fitting), None, true) = (&open, fitting, &self.session_id, is_confirmed)
            && fitting.needs_another_board(handle)?
        {
            request.probe = handle.probe_name().map(Into::into);
            debugger.disconnect_chip(handle, Leave::Running)?;
            open = None;
        }
        let (handle, leave) = match open {
            Some(handle) if request.device.is_some() || settings.device.is_some() => (handle, None),
            Some(handle) => firmware::check_family(handle.chip(), defaults).map(|()| (handle, None))?,
            None => {
                let request = match fitting {
                    Some(fitting) => fitting.complete(request)?,
                    None => firmware::complete(request, defaults, settings)?,
                };
                let handle = match confirmed {
                    Some(change) => flash::connect(debugger, request, change, settings, &call.job)?,
                    None => debugger.connect(request, &call.job).map_err(|error| match error.code {
                        ErrorCode::TargetUnreachable if self.under_reset => {
                            error.hint("The chip is reset only with confirm: true, so there is no plan without it.")
                        }
                        _ => error,
                    })?,
                };
                let leave = if under_reset { Leave::Running } else { flash::as_found(&handle, settings) };
                (handle, Some(leave))
            }
        };
        call.concerns(&handle);
        Ok((handle, leave))
    }

    /// Runs `work` on the board, and ends a session that was opened for it. Only a change that is confirmed
    /// says how to leave the core `afterwards`. Any other call leaves it as it was.
    pub fn borrow<T>(
        self,
        call: &Call,
        change: Option<Change>,
        afterwards: Option<Leave>,
        defaults: &Defaults,
        work: impl FnOnce(&SessionHandle) -> Result<T>,
    ) -> Result<T> {
        let (handle, as_found) =
            Self { is_borrowed: true, ..self }.open(call, change, afterwards.is_some(), defaults)?;
        let result = work(&handle);
        if let Some(as_found) = as_found {
            // A failure to disconnect does not undo the flash, so it does not fail the call.
            let _ = call.debugger().disconnect(&handle, afterwards.filter(|_| result.is_ok()).unwrap_or(as_found));
        }
        result
    }
}

/// Refuses a probe, chip or clock that is not that of the session which the call also names.
fn check_same_board(call: &Call, handle: SessionHandle, request: &ConnectRequest) -> Result<SessionHandle> {
    if request.probe.is_some() || request.device.is_some() || request.frequency_khz.is_some() {
        let probe = request.probe.clone().or(handle.probe_name().map(Into::into));
        let holder = call.debugger().session_for(&ConnectRequest { probe, ..request.clone() })?;
        if holder.is_none_or(|holder| {
            holder.id() != handle.id() && holder.others().iter().all(|other| other.id() != handle.id())
        }) {
            return Err(Error::invalid_argument(format!("session {} is not on that probe", handle.id()))
                .hint("Pass either session_id or probe."));
        }
    }
    Ok(handle)
}
