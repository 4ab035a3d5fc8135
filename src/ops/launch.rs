//! Carrying out a `launch.json` entry: connecting, downloading, resetting and running to its symbol.

use std::path::Path;

use super::control::{self, Motion};
use super::flash::{self, Change};
use super::hardware::Fitting;
use super::{cores, firmware, run};
use crate::chip::Chip;
use crate::firmware::Program;
use crate::firmware::image::Image;
use crate::flash::{Flashed, Plan, Start};
use crate::probe::ProbeName;
use crate::project::launch::Launch;
use crate::project::{Defaults, paths};
use crate::session::{ConnectRequest, Debugger, Reason, SessionHandle};
use crate::settings::{Right, Settings};
use base::{Error, ErrorCode, Job, Result};

/// An entry whose files have been read, and which the policy allows.
#[derive(Clone)]
pub struct Launching {
    pub launch: Launch,
    pub request: ConnectRequest,
    defaults: Defaults,
    /// All that is downloaded.
    image: Option<Image>,
}

impl Launching {
    pub fn new(launch: Launch, settings: &Settings) -> Result<Self> {
        let (roots, policy) = (&settings.roots, &settings.policy);
        if !launch.is_attach {
            policy.check_halt("a launch, which resets the chip,")?;
        }
        if launch.erases_first {
            policy.check_right(Right::Erase, "the entry's mass erase")?;
        }
        // An entry for C-SPY's simulator must not reach a real board.
        let is_simulated = matches!(ProbeName::choose(None, settings), Ok(ProbeName::Sim(_)));
        let probe = (launch.is_for_simulator && !is_simulated).then(|| "sim".into());
        let mut request =
            firmware::to_connect(ConnectRequest { probe, ..Default::default() }, Some(&launch), None, None, settings)?;
        if request.elf.is_none() && !launch.is_attach {
            let unused = launch.note().unwrap_or_default();
            return Err(Error::invalid_argument("the entry names no image")
                .hint(format!("Give it `program`, or the `projectPath` of a project that is built. {unused}")));
        }
        let defaults = firmware::defaults(launch.project(roots), launch.project_configuration.as_deref(), settings)?;
        let program = request.elf.iter().filter(|_| !launch.is_attach && !launch.skips_program);
        let files = program.chain(&launch.extra_downloads).map(|file| paths::built_image(file, roots));
        let image = match &files.collect::<Result<Vec<_>>>()?[..] {
            [] => None,
            [first, others @ ..] => Some(Image::load(first, None)?.with_files(others)?),
        };
        if let Some(image) = &image {
            request = Fitting::new(image.clone(), launch.defaults.device.as_deref(), &defaults, settings)?
                .complete(request)?;
        }
        Ok(Self { launch, request, defaults, image })
    }

    fn fitting<'a>(&'a self, settings: &'a Settings) -> Result<Option<Fitting<'a>>> {
        let device = self.launch.defaults.device.as_deref();
        self.image.clone().map(|image| Fitting::new(image, device, &self.defaults, settings)).transpose()
    }

    /// What starting would change in flash, if anything. The board and its open session are left as they are.
    pub fn plan(&self, debugger: &Debugger, settings: &Settings, job: &Job) -> Result<Option<(Chip, Plan)>> {
        let Some(fitting) = self.fitting(settings)? else { return Ok(None) };
        let change = if self.launch.erases_first { Change::Erase(None) } else { Change::Program(&fitting) };
        let plan_on = |handle: &SessionHandle| {
            let image = fitting.admit(handle, false)?;
            let is_there = flash::verify(handle, image.clone(), job).is_ok_and(|compared| compared.is_equal());
            if is_there && !self.launch.erases_first {
                return Ok(None);
            }
            let plan = flash::plan(handle, image, job)?;
            let plan = if self.launch.erases_first { change.plan_on(handle, job)? } else { plan };
            Ok(Some((handle.chip().clone(), plan)))
        };
        match debugger.session_for(&ConnectRequest { frequency_khz: None, ..self.request.clone() }) {
            Ok(Some(open)) if !fitting.needs_another_board(&open)? => plan_on(&open),
            Ok(None) => {
                let handle = debugger.connect(ConnectRequest { leaves_console: true, ..self.request.clone() }, job)?;
                let (leave, planned) = (flash::as_found(&handle, settings), plan_on(&handle));
                debugger.disconnect(&handle, leave).and(planned)
            }
            Err(error) if error.code != ErrorCode::DeviceMismatch => Err(error),
            // The open session takes the board for another chip, so only the entry's own can be planned for.
            _ => {
                let device = self.request.device.as_deref().or(self.request.assumed_device.as_deref());
                let chip = flash::named_chip(device, settings)?;
                let chip = chip.ok_or_else(|| Error::new(ErrorCode::UnknownDevice, "the entry names no chip"))?;
                change.plan_for(&chip, settings).map(|plan| Some((chip, plan)))
            }
        }
    }

    /// Opens the other cores that the entry asks for. Unless it only attaches, downloads and halts at the reset vector.
    pub fn load(
        &self,
        debugger: &Debugger,
        handle: &SessionHandle,
        settings: &Settings,
        job: &Job,
    ) -> Result<Option<Flashed>> {
        for index in (0..handle.chip().cores().len()).filter(|_| self.launch.opens_all_cores) {
            let request = ConnectRequest { core: Some(index.to_string()), ..self.request.clone() };
            debugger.session_on_core(handle, request, job)?;
        }
        let mut flashed = None;
        if let Some(fitting) = self.fitting(settings)? {
            let image = fitting.admit(handle, true)?;
            let first = cores::open_for(debugger, handle, &image, &self.request, job)?;
            self.launch.erases_first.then(|| flash::erase(&first, None, job)).transpose()?;
            flashed = Some(run::flash(&first, image, Start::Halt, job)?.0);
        } else if !self.launch.is_attach {
            control::start(handle, Motion::Reset { halt: true }.of_all_cores(!handle.others().is_empty()), job)?;
        }
        Ok(flashed)
    }

    /// Runs from the reset vector to the entry's symbol, if it has one. Any other core runs on.
    pub fn run_to_symbol(&self, handle: &SessionHandle, job: &Job) -> Result<()> {
        let Some(place) = &self.launch.stop_at else { return Ok(()) };
        let motion = Motion::Continue { to: Some(place.clone()) }.of_all_cores(!handle.others().is_empty());
        match control::run_and_wait(handle, motion, firmware::START_UP, job)?.0.stop {
            Some(stop) if stop.reason == Reason::BreakpointHit => Ok(()),
            Some(stop) => Err(Error::new(ErrorCode::Timeout, format!("before {place} the core stopped: {stop}"))),
            None => Err(Error::new(ErrorCode::Timeout, format!("the core has not reached {place}, and runs on"))),
        }
    }
}

/// Adds the symbols of a further ELF file, such as a bootloader's, to an open session. Nothing is flashed.
pub fn add_symbols(handle: &SessionHandle, file: &Path, settings: &Settings, job: &Job) -> Result<()> {
    let program = Program::load(&settings.roots.readable(file)?)?;
    handle.run(job, move |session| {
        session.add_program(program);
        Ok(())
    })
}
