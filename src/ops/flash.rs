//! Planning, verifying and erasing flash, and connecting in order to change it. Programming it is in [`super::run`].

use super::hardware::Fitting;
use crate::chip::{Chip, Sources};
use crate::firmware::Loader;
use crate::firmware::image::Image;
use crate::flash::{Comparison, Flashed, Plan};
use crate::project::Defaults;
use crate::session::{ConnectRequest, Debugger, Leave, SessionHandle, State};
use crate::settings::Settings;
use base::{AddressRange, Error, ErrorCode, Job, Result};

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Program(&'a Fitting<'a>),
    /// A range, or all of flash.
    Erase(Option<AddressRange>),
}

impl Change<'_> {
    /// The plan as far as it can be made with no board, which is for the chip's default bank mode.
    pub fn plan_for(self, chip: &Chip, settings: &Settings) -> Result<Plan> {
        match self {
            Self::Program(fitting) => Plan::new(chip, None, &fitting.admit_to(chip)?, &settings.policy),
            Self::Erase(range) => Plan::erasing(chip, None, range, settings),
        }
    }

    /// Checks the change against the chip that is really there, and says what it would touch.
    pub fn plan_on(self, handle: &SessionHandle, job: &Job) -> Result<Plan> {
        match self {
            Self::Program(fitting) => plan(handle, fitting.admit(handle, false)?, job),
            Self::Erase(range) => handle.run(job, move |session| session.plan_erase(range)),
        }
    }
}

pub fn plan(handle: &SessionHandle, image: Image, job: &Job) -> Result<Plan> {
    handle.run(job, move |session| session.plan_flash(&image))
}

pub fn erase(handle: &SessionHandle, range: Option<AddressRange>, job: &Job) -> Result<Flashed> {
    let worker_job = job.clone();
    handle.run(job, move |session| session.erase(range, &worker_job))
}

pub fn verify(handle: &SessionHandle, image: Image, job: &Job) -> Result<Comparison> {
    let worker_job = job.clone();
    let comparison = handle.run(job, move |session| session.verify(&image, &worker_job))?;
    match comparison.not_compared.first().filter(|_| comparison.differing_bytes == 0) {
        Some(range) => Err(Error::new(
            ErrorCode::MemoryUnreadable,
            format!("{range} is in external flash, which is not mapped just now"),
        )
        .hint("Let the firmware run until it has mapped it. Or flash the image, which rewrites only what differs.")),
        None => Ok(comparison),
    }
}

/// The loaders for external flash: the operator's, and then the project's.
pub fn loaders(defaults: &Defaults, settings: &Settings) -> Result<Vec<Loader>> {
    Loader::load_all(settings.loaders.iter().chain(&defaults.loaders), &settings.roots)
}

/// The chip that `device`, or else the operator, names.
pub fn named_chip(device: Option<&str>, settings: &Settings) -> Result<Option<Chip>> {
    let sources = Sources { target_files: settings.target_files.clone(), ..Sources::default() };
    device.or(settings.device.as_deref()).map(|device| Chip::find(device, &sources)).transpose()
}

/// Opens a session in which to make `change`. The chip is reset only once all that can be checked without has passed.
pub fn connect(
    debugger: &Debugger,
    request: ConnectRequest,
    change: Change,
    settings: &Settings,
    job: &Job,
) -> Result<SessionHandle> {
    if request.under_reset {
        let quietly = ConnectRequest { under_reset: false, halt: false, leaves_console: true, ..request.clone() };
        let planned = debugger.connect(quietly, job).and_then(|handle| {
            let leave = as_found(&handle, settings);
            let planned = change.plan_on(&handle, job);
            planned.and(debugger.disconnect(&handle, leave))
        });
        match planned {
            Err(error) if NEEDS_RESET.contains(&error.code) => {
                named_chip(request.device.as_deref(), settings)?
                    .map(|chip| change.plan_for(&chip, settings))
                    .transpose()?;
            }
            planned => planned?,
        }
    }
    debugger.connect(request, job)
}

/// How a chip fails whose firmware sleeps or has taken the debug pins. While asleep, some read as zeros.
const NEEDS_RESET: [ErrorCode; 4] =
    [ErrorCode::TargetUnreachable, ErrorCode::MemoryUnreadable, ErrorCode::UnknownDevice, ErrorCode::Timeout];

/// How to end a session that has just been opened without halting, so that the core is left as it was.
pub fn as_found(handle: &SessionHandle, settings: &Settings) -> Leave {
    if handle.status().state == State::Halted && settings.policy.may_halt() { Leave::Halted } else { Leave::Running }
}
