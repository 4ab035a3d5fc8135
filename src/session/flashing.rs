//! Flashing within a session: stopping the firmware first, and afterwards taking the new image's symbols.

use super::restart;
use super::{Session, core_of};
use crate::analysis::Target;
use crate::chip::RegionKind;
use crate::firmware::image::{Image, Segment};
use crate::flash::{self, Comparison, Flashed, Plan, Start};
use crate::probe::Width;
use crate::run_control::Stop;
use crate::settings::{Right, Toolset};
use base::{AddressRange, ErrorCode, Job, Result};

pub(super) fn plan_flash(session: &mut Session, image: &Image) -> Result<Plan> {
    let dual_bank = session.with_flasher(|flasher| flasher.check_flashable())?;
    let plan = Plan::new(&session.chip, dual_bank, image, &session.settings.policy)?;
    // A simulated board gets the option bytes that its image needs.
    if session.link().is_some_and(|link| !link.claim.has_simulator()) {
        session.with_flasher(|flasher| flasher.check_trustzone(image))?;
    }
    Ok(plan)
}

pub(super) fn plan_erase(session: &mut Session, range: Option<AddressRange>) -> Result<Plan> {
    let dual_bank = session.with_flasher(|flasher| flasher.check_flashable())?;
    Plan::erasing(&session.chip, dual_bank, range, &session.settings)
}

pub(super) fn flash(session: &mut Session, image: &Image, start: Start, job: &Job) -> Result<Flashed> {
    let plan = plan_flash(session, image)?;
    let mut flashed = carry_out(session, &plan, job)?;
    flashed.bytes_written += plan.ram_bytes as u32;
    start_image(session, image, start, &mut flashed.notes).map_err(|error| match plan.sectors[..] {
        [] => error,
        _ => error.context("the image is in flash and verified, but starting it failed"),
    })?;
    Ok(flashed)
}

pub(super) fn erase(session: &mut Session, range: Option<AddressRange>, job: &Job) -> Result<Flashed> {
    session.settings.policy.check_right(Right::Erase, "erasing flash")?;
    let plan = plan_erase(session, range)?;
    change(session, &plan, "erased", job)
}

pub(super) fn patch(session: &mut Session, address: u32, bytes: &[u8], job: &Job) -> Result<()> {
    let dual_bank = session.with_flasher(|flasher| flasher.check_flashable())?;
    let segments = vec![Segment { address, bytes: bytes.to_vec() }];
    let plan = Plan::of_segments(&session.chip, dual_bank, segments, Vec::new(), &session.settings.policy)?;
    change(session, &plan, "reset", job).map(drop)
}

fn change(session: &mut Session, plan: &Plan, why: &str, job: &Job) -> Result<Flashed> {
    let flashed = carry_out(session, plan, job)?;
    compare_with_elf(session)?;
    restart::restart(session, why)?;
    Ok(flashed)
}

fn carry_out(session: &mut Session, plan: &Plan, job: &Job) -> Result<Flashed> {
    session.settings.policy.check_halt("flashing")?;
    job.check()?;
    restart::prepare_for_flashing(session)?;
    if plan.sectors.is_empty() {
        return Ok(Flashed { notes: plan.notes.clone(), ..Flashed::default() });
    }
    let flashed = session.on_first_core(|first| first.with_flasher(|flasher| flasher.rewrite_sectors(plan, job)));
    flashed.inspect(|_| session.flash.unfinished_journal = None).or_else(|error| {
        if session.link().is_some_and(|link| link.broken().is_none()) {
            // Leave the core at its reset vector, not in the algorithm. The first error is the one that matters.
            let restarted = restart::restart(session, "reset");
            let _ = restarted.and_then(|()| compare_with_elf(session));
        }
        session.with_flasher(|flasher| Err(flasher.explain_failure(error, plan)))
    })
}

fn start_image(session: &mut Session, image: &Image, start: Start, notes: &mut Vec<String>) -> Result<()> {
    restart_trace(session);
    let (chip, home) = (session.chip.clone(), session.chip.core_index());
    let files_of = |core: usize| {
        image.files().iter().filter(|file| core_of(file, &chip).unwrap_or(home) == core).cloned().collect::<Vec<_>>()
    };
    let files = [0, 1].map(files_of);
    session.on_each(|core| adopt(core, &files[core.chip.core_index()], image, notes))?;
    restart::restart(session, "flashed")?;
    let mut control = session.control()?;
    if let Some(Stop { location: Some(location), note, .. }) = control.run.stop() {
        let problems = files[home]
            .iter()
            .map(|file| flash::start_problem(control.target.chip, file, location.address, note.clone()));
        // Of a bootloader and its application, or a secure and a non-secure image, one is enough to start.
        notes.extend(problems.collect::<Option<Vec<_>>>().into_iter().flatten().take(1));
    }
    if start == Start::Run { control.resume() } else { Ok(()) }
}

/// Takes the symbols of `files`, which are this core's share of the `image` that has just been flashed.
fn adopt(session: &mut Session, files: &[Image], image: &Image, notes: &mut Vec<String>) -> Result<()> {
    if !files.is_empty() {
        session.core.ram_image = flash::ram_image(&session.chip, files)?;
    }
    let is_overwritten = |program| {
        let is_shared = |old: &Segment| image.segments.iter().any(|new| new.within(old.range()).is_some());
        Image::of_program(program).is_ok_and(|old| old.segments.iter().any(is_shared))
    };
    if session.id.is_none() || files.is_empty() && !session.programs.iter().any(is_overwritten) {
        return Ok(());
    }
    let is_extra = |path| session.programs.iter().skip(1).any(|extra| extra.path() == path);
    let application =
        files.first().and_then(Image::symbols).filter(|program| files.len() > 1 || !is_extra(program.path()));
    files.iter().skip(1).filter_map(Image::symbols).for_each(|program| session.core.programs.add(program.clone()));
    if let Some(program) = application {
        session.core.consoles.is_wanted = !session.leaves_console;
        session.core.programs.set_application(program.clone());
        set_comparison(session, Comparison::equal());
        let mut control = session.control()?;
        notes.extend(control.breakpoints.resolve_again(&mut control.target));
    } else {
        compare_with_elf(session)?;
    }
    // Another build has its control block elsewhere, so RAM is searched for it.
    let known = session.core.programs.iter().filter(|_| !session.flash.holds_other_code());
    session.core.consoles.reader.load(&known.map(|program| program.bytes()).collect::<Vec<_>>());
    Ok(())
}

/// Recording slows the simulator, so it is done only when the tool that shows it is on.
pub(super) fn restart_trace(session: &Session) {
    if let Some(board) = session.link().and_then(|link| link.claim.simulator())
        && session.settings.offers(Toolset::Trace)
    {
        board.restart_trace();
    }
}

/// Reads memory. If flash cannot be read because of read-out protection, the error says so.
pub(super) fn read_explained(session: &mut Session, address: u32, length: usize) -> Result<Vec<u8>> {
    let (mut bytes, chip) = (vec![0; length], session.chip.clone());
    // Asking for one register at its own address names it. A range that merely holds it does not.
    let effect = session.side_effect(AddressRange::new(address, length as u32));
    let is_named = length <= 4 && effect.is_some_and(|effect| effect.address == address);
    match if is_named { session.read_named(address, &mut bytes) } else { session.read(address, &mut bytes) } {
        Ok(()) => Ok(bytes),
        Err(error) if error.code == ErrorCode::MemoryUnreadable && chip.is_kind(address, RegionKind::Flash) => {
            flash::unprotected_options(&chip, &mut |address| session.read_sized(address, Width::Word)).and(Err(error))
        }
        Err(error) => Err(error),
    }
}

pub(super) fn verify(session: &mut Session, image: &Image, job: &Job) -> Result<Comparison> {
    let chip = session.chip.clone();
    Comparison::of(&chip, image, &mut |address, length| read_explained(session, address, length), job)
}

/// Compares the application's ELF with flash, and publishes a warning if its code is not there.
pub(super) fn compare_with_elf(session: &mut Session) -> Result<()> {
    let Some(program) = session.programs.application().cloned() else { return Ok(()) };
    match Image::of_program(&program).and_then(|image| verify(session, &image, &Job::default())) {
        Ok(comparison) => set_comparison(session, comparison),
        Err(error) if matches!(error.code, ErrorCode::ProbeLost | ErrorCode::TargetUnreachable) => return Err(error),
        Err(error) => {
            session.flash.comparison = None;
            let warning =
                format!("The ELF could not be compared with flash, so names and lines may be wrong: {error}.");
            session.published.set_warning(Some(warning));
        }
    }
    Ok(())
}

fn set_comparison(session: &mut Session, comparison: Comparison) {
    session.flash.comparison = Some(comparison);
    let warning = "The code in flash is not the ELF's, so names, lines and values may be wrong. Flash the ELF.";
    session.published.set_warning(session.flash.holds_other_code().then(|| warning.into()));
}

/// Finds out whether any process left this chip half flashed. Only an ELF that matches shows that it no longer is.
pub(super) fn note_interrupted_flash(session: &mut Session) -> Result<()> {
    let journal = session.with_flasher(|flasher| flasher.unfinished_flash())?;
    let holds_elf = session.flash.comparison.as_ref().is_some_and(Comparison::is_equal);
    let journal = journal.filter(|_| session.flash.image_is_partial || !holds_elf);
    session.flash.image_is_partial = journal.is_some();
    session.flash.unfinished_journal = journal;
    Ok(())
}
