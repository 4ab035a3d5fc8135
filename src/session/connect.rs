//! Opening a session, and losing, regaining and giving up its link.

use std::path::PathBuf;
use std::sync::Arc;

use super::console_link::BoardUarts;
use super::debugger::is_same_part;
use super::session::{Backend, Leave, Live, Session};
use super::status::{Reason, State, Stop};
use crate::analysis::Target;
use crate::analysis::dump::Dump;
use crate::chip::cortex_m::CoreRegister;
use crate::chip::{Chip, Identity, RegionKind, Sources, Verdict};
use crate::console::{Console, Options, Reader, SwoOptions, UartOptions};
use crate::cortex_m::{Attached, Attachment};
use crate::firmware::{Program, Programs};
use crate::flash::Comparison;
use crate::probe::{Claim, ProbeName, Wiring};
use crate::project::toolchain;
use crate::serial::SerialChoice;
use crate::settings::{Interface, Savings, Settings};
use base::{AddressRange, Error, ErrorCode, Job, Result};

const DEFAULT_FREQUENCY_KHZ: u32 = 4000;

/// Paths are as the caller gave them; they are checked against the roots here.
#[derive(Clone, Debug, Default)]
pub struct ConnectRequest {
    pub elf: Option<PathBuf>,
    pub extra_elfs: Vec<PathBuf>,
    pub device: Option<String>,
    pub probe: Option<String>,
    pub interface: Option<Interface>,
    pub frequency_khz: Option<u32>,
    pub halt: bool,
    pub under_reset: bool,
    pub core: Option<String>,
    /// Chooses the core by its access port instead.
    pub access_port: Option<u8>,
    pub svd: Option<PathBuf>,
    pub dump: Option<PathBuf>,
    /// The session is about to end, so the firmware's output is left in its buffers for the next one.
    pub leaves_console: bool,
    /// The serial port and SWO come from the settings unless they are given here.
    pub console: Options,
}

impl ConnectRequest {
    fn programs(&self, settings: &Settings) -> Result<Programs> {
        let load = |path: &PathBuf| Program::load(&settings.roots.readable(path)?);
        let mut programs = Programs::new(settings.roots.clone());
        if let Some(path) = &self.elf {
            programs.set_application(load(path)?);
        }
        for path in &self.extra_elfs {
            programs.add(load(path)?);
        }
        Ok(programs)
    }

    fn sources(&self, settings: &Settings) -> Result<Sources> {
        let svd = self.svd.as_ref().map(|path| settings.roots.readable(path)).transpose()?;
        Ok(Sources { target_files: settings.target_files.clone(), svd, svd_folders: toolchain::svd_folders() })
    }

    fn choose_core(&self, chip: Chip) -> Result<Chip> {
        match (&self.core, self.access_port) {
            (Some(core), _) => chip.with_core(core),
            (None, Some(port)) => crate::cortex_m::core_behind(&chip, port),
            (None, None) => Ok(chip),
        }
    }

    fn console_options(&self, settings: &Settings, claim: &Claim) -> Options {
        let port = match settings.uart.as_deref() {
            Some(name) if name.eq_ignore_ascii_case("none") => None,
            Some(name) => Some(SerialChoice::Named(name.into())),
            None => claim.usb_serial().map(|serial| SerialChoice::OfProbe(serial.into())),
        };
        let swo = settings.swo_clock_hz.filter(|_| !settings.policy.read_only).map(SwoOptions::at_clock);
        let mut options = self.console.clone();
        options.uart = options.uart.or(port.map(|port| UartOptions { port, baud: settings.baud }));
        options.swo = options.swo.or(swo);
        options
    }
}

impl Session {
    pub(crate) fn open(id: &str, request: &ConnectRequest, settings: Arc<Settings>, job: &Job) -> Result<Self> {
        let (programs, sources) = (request.programs(&settings)?, request.sources(&settings)?);
        let find = |name: &str| request.choose_core(Chip::find(name, &sources)?);
        let named = request.device.as_deref().or(settings.device.as_deref());
        if let Some(path) = &request.dump {
            let dump = Dump::open(&settings.roots.readable(path)?)?;
            let device = request.device.as_deref().or(dump.device()).or(named);
            let chip =
                find(device.ok_or_else(|| Error::new(ErrorCode::UnknownDevice, "the dump does not name its chip"))?)?;
            let chip =
                dump.core().filter(|_| request.core.is_none()).map_or(Ok(chip.clone()), |core| chip.with_core(core))?;
            if let Some(recorded) = dump.device().filter(|recorded| !is_same_part(recorded, chip.name())) {
                return Err(Error::new(
                    ErrorCode::DeviceMismatch,
                    format!("the dump is of an {recorded}, not an {}", chip.name()),
                ));
            }
            return Self::of_dump(dump, chip, programs, settings);
        }
        if request.halt || request.under_reset {
            settings.policy.check_halt("halting the core")?;
        }
        let chip = named.map(find).transpose()?;
        let probe = ProbeName::choose(request.probe.as_deref(), &settings)?;
        let claim = Claim::take(&probe, chip.as_ref().map(Chip::name), format!("session {id}"), &settings, job)?;
        let frequency_khz = request.frequency_khz.or(settings.frequency_khz).unwrap_or(DEFAULT_FREQUENCY_KHZ);
        if !(1..=200_000).contains(&frequency_khz) {
            return Err(Error::invalid_argument(format!("{frequency_khz} kHz is not a clock that a probe can make")));
        }
        let wiring = Wiring { interface: request.interface.unwrap_or(settings.interface), frequency_khz };
        let console = Console::shared(&claim.file("console")?)?;
        if claim.board().is_none() {
            crate::console::announce_owner(&claim.file("console")?);
        }
        let attachment = Attachment { claim: &claim, wiring, under_reset: request.under_reset, settings: &settings };
        let attached = attachment.attach(chip.as_ref(), &|identity, wired_to| {
            // IDs do not tell the package, which a probe on the same board may know.
            let claimed = wired_to
                .and_then(|name| find(name).ok())
                .filter(|chip| matches!(chip.judge(identity), Verdict::Agrees));
            claimed.map_or_else(|| request.choose_core(identity.chip(&sources)?), Ok)
        })?;

        let options = request.console_options(&settings, &claim);
        let live = Live { core: None, uarts: BoardUarts::of(&claim), claim, wiring, borrowed_bits: Default::default() };
        let mut session =
            Self::new(attached.chip.clone(), programs, settings, Backend::Live(Box::new(live)), console, options);
        session.leaves_console = request.leaves_console;
        session.notes.extend(attached.note.clone());
        match session.start(attached, request) {
            Ok(()) => Ok(session),
            Err(error) => {
                let _ = session.detach(Leave::Running);
                Err(error)
            }
        }
    }

    fn start(&mut self, attached: Attached, request: &ConnectRequest) -> Result<()> {
        self.adopt(attached)?;
        self.restart_trace();
        if request.under_reset {
            self.after_caught_reset("reset")?;
        }
        if request.halt {
            self.halt()?;
        }
        self.compare_with_flash()?;
        self.note_interrupted_flash()?;
        if request.under_reset && !request.halt {
            self.resume()?;
        }
        self.core()?.flush()
    }

    fn new(
        chip: Chip,
        programs: Programs,
        settings: Arc<Settings>,
        backend: Backend,
        console: Console,
        options: Options,
    ) -> Self {
        let elves: Vec<&[u8]> = programs.iter().map(|program| program.bytes()).collect();
        Self {
            leaves_console: false,
            end_of_reset_mark: None,
            is_paused: false,
            console_wanted: !elves.is_empty() || options.rtt_address.is_some() || options.swo.is_some(),
            reader: Reader::new(console.clone(), &elves, ranges_of(&chip, &[RegionKind::Ram]), options),
            notes: chip.note().map(Into::into).into_iter().collect(),
            chip,
            programs,
            settings,
            backend,
            simulated: false,
            console,
            breakpoints: Default::default(),
            stepping: None,
            hidden_inline_frames: 0,
            comparison: None,
            contradiction: None,
            image_is_partial: false,
            frozen: Vec::new(),
            published: Arc::default(),
        }
    }

    fn of_dump(mut dump: Dump, chip: Chip, programs: Programs, settings: Arc<Settings>) -> Result<Self> {
        dump.add_code(&programs);
        let location = dump.register(CoreRegister::PC).ok().map(|pc| programs.location(pc));
        let comparison = programs.application().and_then(|program| Comparison::with_dump(&dump, &chip, program));
        let differs = comparison.as_ref().is_some_and(|comparison| !comparison.code_matches);
        let (simulated, backend) = (dump.simulated(), Backend::Dump(Box::new(dump)));
        let session = Self {
            simulated,
            comparison,
            ..Self::new(chip, programs, settings, backend, Console::new()?, Options::default())
        };
        session.publish(|status| {
            status.state = State::Halted;
            status.stop = Some(Stop { location, ..Stop::new(Reason::Request) });
            status.warning =
                differs.then(|| "The dump is of another build than the ELF, so names and lines may be wrong.".into());
        });
        Ok(session)
    }

    /// Takes a core that has just been attached to, and publishes its state.
    fn adopt(&mut self, attached: Attached) -> Result<()> {
        let Attached { mut core, identity, simulated, frozen, .. } = attached;
        if self.settings.savings != Savings::None {
            core.set_cacheable(ranges_of(&self.chip, &[RegionKind::Ram, RegionKind::Flash]));
        }
        let live = self.backend.live()?;
        core.pool_borrowed_bits(&mut live.borrowed_bits);
        live.core = Some(core);
        (self.simulated, self.frozen) = (simulated, frozen);
        self.judge(&identity);
        self.arm_breakpoints()?;
        self.catch_up()?;
        self.publish(|status| status.lost = None);
        Ok(())
    }

    fn judge(&mut self, identity: &Identity) {
        self.contradiction = None;
        match self.chip.judge(identity) {
            Verdict::Contradicts(why) => self.contradiction = Some(why),
            Verdict::Warning(doubt) if !self.notes.contains(&doubt) => self.notes.push(doubt),
            _ => {}
        }
    }

    /// Attaches again if the link was lost or the probe released.
    pub(crate) fn reconnect(&mut self, job: &Job) -> Result<()> {
        if self.reattach(job)? {
            self.reader.after_reset("reconnected");
            // Another program may have flashed the board meanwhile.
            self.compare_with_flash()?;
        }
        Ok(())
    }

    pub(crate) fn reattach(&mut self, job: &Job) -> Result<bool> {
        let Backend::Live(live) = &mut self.backend else { return Ok(false) };
        if live.core.is_some() {
            return Ok(false);
        }
        live.claim.hold(&self.settings, job)?;
        let attachment =
            Attachment { claim: &live.claim, wiring: live.wiring, under_reset: false, settings: &self.settings };
        let attached = attachment.attach(Some(&self.chip), &|_, _| Ok(self.chip.clone()));
        self.adopt(attached.inspect_err(|error| self.publish(|status| status.lost = Some(error.clone())))?)?;
        Ok(true)
    }

    /// Lets go of a link that has failed, so that the next call makes a new one.
    pub fn drop_broken_link(&mut self) {
        if let Some(error) = self.core().ok().and_then(|core| core.port.broken().cloned()) {
            self.drop_link(error);
        }
    }

    pub(crate) fn drop_link(&mut self, error: Error) {
        if let Backend::Live(live) = &mut self.backend {
            live.core = None;
            (self.stepping, self.is_paused) = (None, false);
            self.console.mark(&format!("link lost: {error}"));
            self.publish(|status| status.lost = Some(error));
        }
    }

    /// Detaches and gives up the lease, so that another program can use the probe. The next call takes it back.
    pub fn release_probe(&mut self) -> Result<()> {
        let detached = self.detach(Leave::Running);
        let live = self.backend.live()?;
        live.borrowed_bits.clear();
        live.claim.release();
        self.publish(|status| (status.state, status.stop, status.lost) = (State::Running, None, None));
        detached
    }

    /// Removes every trace of the debugger. A partly flashed image is never started.
    pub(crate) fn detach(&mut self, leave: Leave) -> Result<()> {
        if self.core().is_err() {
            return Ok(());
        }
        self.stepping = None;
        let drained = if self.console_wanted { self.with_reader(|reader, link| reader.detach(link)) } else { Ok(()) };
        let disarmed = self.disarm_breakpoints();
        let run = leave == Leave::Running && self.check_whole_image().is_ok();
        let halted = if leave == Leave::Halted { self.core()?.halt() } else { Ok(()) };
        let detached = self.backend.live()?.core.take().map_or(Ok(()), |core| core.detach(run));
        drained.and(disarmed).and(halted).and(detached)
    }
}

pub(crate) fn ranges_of(chip: &Chip, kinds: &[RegionKind]) -> Vec<AddressRange> {
    let regions = chip.memory().iter().filter(|region| kinds.contains(&region.kind));
    regions.map(|region| region.range).collect()
}
