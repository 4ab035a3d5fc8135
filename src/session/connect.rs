//! Opening a session, and losing, regaining and giving up its link.

use std::sync::Arc;

use super::core_session::CoreSession;
use super::flashing;
use super::link::Link;
use super::request::{ConnectRequest, is_same_part};
use super::session::{Backend, Session};
use super::status::Published;
use crate::analysis::Target;
use crate::analysis::dump::Dump;
use crate::chip::cortex_m::CoreRegister;
use crate::chip::{Chip, Identity, Verdict};
use crate::console::{Console, Options};
use crate::cortex_m::{Attached, Attachment};
use crate::firmware::Programs;
use crate::flash::{Comparison, FlashState};
use crate::probe::{BoardUarts, Claim, ProbeName, Wiring};
use crate::run_control::{Reason, Stop};
use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Result};

/// How to leave the core when a session ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leave {
    Running,
    Halted,
}

pub(super) fn open(id: &str, request: &ConnectRequest, settings: Arc<Settings>, job: &Job) -> Result<Session> {
    tracing::info!(version = env!("CARGO_PKG_VERSION"), os = std::env::consts::OS, savings = ?settings.savings, "opening session {id}");
    let (elfs, sources) = (request.load_elfs(&settings)?, request.sources(&settings)?);
    let find = |name: &str| request.choose_core(Chip::find(name, &sources)?, &elfs);
    let named = request.device.as_deref().or(settings.device.as_deref());
    if let Some(path) = &request.dump {
        let mut dump = Dump::open(&settings.roots.readable(path)?)?;
        let device = request.device.as_deref().or(dump.device()).or(named);
        let chip =
            find(device.ok_or_else(|| Error::new(ErrorCode::UnknownDevice, "the dump does not name its chip"))?)?;
        let is_chosen = request.chosen_core(&chip, &elfs)?.is_some();
        let chip = dump.core().filter(|_| !is_chosen).map_or(Ok(chip.clone()), |core| chip.with_core(core))?;
        if chip.cores().len() > 1 {
            dump.choose_core(&chip.core().name)?;
        }
        if let Some(recorded) = dump.device().filter(|recorded| !is_same_part(recorded, chip.name())) {
            return Err(Error::new(
                ErrorCode::DeviceMismatch,
                format!("the dump is of an {recorded}, not an {}", chip.name()),
            ));
        }
        let programs = elfs.of_core(&chip, &settings);
        return of_dump(dump, chip, programs, settings);
    }
    if request.halt || request.under_reset {
        settings.policy.check_halt("halting the core")?;
    }
    let chip = named.or(request.assumed_device.as_deref()).map(find).transpose()?;
    let probe = ProbeName::choose(request.probe.as_deref(), &settings)?;
    let claim = Claim::take(&probe, chip.as_ref().map(Chip::name), format!("session {id}"), &settings, job)?;
    let frequency_khz = request.frequency_khz.or(settings.frequency_khz);
    if let Some(khz) = frequency_khz.filter(|khz| !(1..=200_000).contains(khz)) {
        return Err(Error::invalid_argument(format!("{khz} kHz is not a clock that a probe can make")));
    }
    let wiring = Wiring { interface: request.interface.unwrap_or(settings.interface), frequency_khz };
    let console = Console::shared(&claim.file("console")?)?.timed_by(claim.clock());
    if !claim.has_simulator() {
        crate::console::announce_owner(&claim.file("console")?);
    }
    let attachment = Attachment { claim: &claim, wiring, under_reset: request.under_reset, settings: &settings };
    let attached = attachment.attach(chip.as_ref(), &|identity, wired_to| {
        // IDs do not tell the package, which a probe on the same board may know.
        let claimed =
            wired_to.and_then(|name| find(name).ok()).filter(|chip| matches!(chip.judge(identity), Verdict::Agrees));
        claimed.map_or_else(|| request.choose_core(identity.chip(&sources)?, &elfs), Ok)
    })?;

    let options = request.console_options(&settings, &claim);
    let backend = Backend::Live(Box::new(Link::new(claim, wiring, settings.clone())));
    let programs = elfs.of_core(&attached.chip, &settings);
    let mut session = assemble(attached.chip.clone(), programs, settings, backend, console, options);
    session.leaves_console = request.leaves_console;
    session.notes.extend(attached.note.clone());
    match start(&mut session, attached, request) {
        Ok(()) => Ok(session),
        Err(error) => {
            let _ = detach(&mut session, Leave::Running);
            Err(error)
        }
    }
}

fn start(session: &mut Session, attached: Attached, request: &ConnectRequest) -> Result<()> {
    let identity = session.backend.link()?.adopt(attached)?;
    after_attaching(session, &identity)?;
    flashing::restart_trace(session);
    if request.under_reset {
        session.control()?.after_caught_reset("reset")?;
    }
    if request.halt {
        session.control()?.halt()?;
    }
    flashing::compare_with_elf(session)?;
    flashing::note_interrupted_flash(session)?;
    if request.under_reset && !request.halt {
        session.control()?.resume()?;
    }
    session.control()?.target.core.flush()
}

fn assemble(
    chip: Chip,
    programs: Programs,
    settings: Arc<Settings>,
    mut backend: Backend,
    console: Console,
    options: Options,
) -> Session {
    let board = backend.link().ok().and_then(|link| link.claim.simulator());
    let (published, notes) =
        (Arc::new(Published::new(console, board)), chip.note().map(Into::into).into_iter().collect());
    let uarts = backend.link().ok().and_then(|link| BoardUarts::of(&link.claim));
    let core = CoreSession::new(chip, programs, &settings.policy, published.clone(), options, uarts);
    let (id, flash, parked) = (None, FlashState::default(), Vec::new());
    Session { id, settings, backend, core, flash, published, notes, leaves_console: false, parked, was_reset: None }
}

fn of_dump(mut dump: Dump, chip: Chip, programs: Programs, settings: Arc<Settings>) -> Result<Session> {
    dump.add_code(&programs);
    let location = dump.register(CoreRegister::PC).ok().map(|pc| programs.location(pc));
    let comparison = programs.application().and_then(|program| Comparison::with_dump(&dump, &chip, program));
    let backend = Backend::Dump(Box::new(dump));
    let mut session = assemble(chip, programs, settings, backend, Console::new()?, Options::default());
    session.flash.comparison = comparison;
    session.core.run.found_halted(Stop { location, ..Stop::new(Reason::Request) });
    let warning = "The dump is of another build than the ELF, so names and lines may be wrong.";
    session.published.set_warning(session.flash.holds_other_code().then(|| warning.into()));
    Ok(session)
}

/// Checks the IDs of a chip that has just been attached to, and publishes its state.
fn after_attaching(session: &mut Session, identity: &Identity) -> Result<()> {
    session.flash.contradiction = None;
    match session.chip.judge(identity) {
        Verdict::Contradicts(why) => session.flash.contradiction = Some(why),
        Verdict::Warning(doubt) if !session.notes.contains(&doubt) => session.notes.push(doubt),
        _ => {}
    }
    let patch_file = session.backend.link()?.claim.file("bkpt")?;
    let mut control = session.control()?;
    let repaired = control.target.repair_patches(patch_file)?;
    control.catch_up()?;
    session.notes.extend(
        repaired
            .iter()
            .map(|address| format!("Removed a breakpoint that an earlier session left in RAM at {address}.")),
    );
    session.published.set_lost(None);
    Ok(())
}

/// Attaches again if the link was lost or the probe released.
pub(super) fn reconnect(session: &mut Session, job: &Job) -> Result<()> {
    let Backend::Live(link) = &mut session.backend else { return Ok(()) };
    if link.is_up() {
        return Ok(());
    }
    link.hold(job)?;
    let identity = link.debug_port_off().map_or_else(|| link.reattach(&session.core.chip), Err);
    let identity = identity.inspect_err(|error| session.published.set_lost(Some(error.clone())))?;
    session.on_each(|session| {
        session.backend.link()?.join(&session.core.chip)?;
        after_attaching(session, &identity)?;
        session.core.consoles.reader.after_reset("reconnected");
        // Another program may have flashed the board meanwhile.
        flashing::compare_with_elf(session)
    })?;
    flashing::note_interrupted_flash(session)
}

pub(super) fn drop_broken_link(session: &mut Session) {
    if let Some(error) = session.link().and_then(Link::broken).cloned() {
        drop_link(session, error);
    }
}

pub(super) fn drop_link(session: &mut Session, error: Error) {
    if let Backend::Live(link) = &mut session.backend {
        let error = link.debug_port_off().unwrap_or(error);
        link.drop_connection();
        let _ = session.on_each(|session| {
            session.core.run.abandon_step();
            session.core.consoles.poll_without_link();
            session.published.console.mark(&format!("link lost: {error}"));
            session.published.set_lost(Some(error.clone()));
            Ok(())
        });
    }
}

pub(super) fn release_probe(session: &mut Session) -> Result<()> {
    let detached = detach(session, Leave::Running);
    session.backend.link()?.release();
    detached.and(session.on_each(|session| {
        session.core.run.found_running();
        session.published.set_lost(None);
        Ok(())
    }))
}

/// Removes every trace of the debugger. A partly flashed image is never started.
pub(super) fn detach(session: &mut Session, leave: Leave) -> Result<()> {
    session.on_each(|session| detach_core(session, leave))
}

/// Like [`detach`], for this core alone. The probe is closed with the last core.
pub(super) fn detach_core(session: &mut Session, leave: Leave) -> Result<()> {
    let Ok(mut control) = session.control() else { return Ok(()) };
    let prepared = control.prepare_to_detach(leave == Leave::Halted);
    let run = leave == Leave::Running && control.may_start.is_ok();
    prepared.and(session.backend.link()?.leave(&session.core.chip, run))
}
