//! Programming and erasing flash.
//!
//! A [`Plan`] validates everything first. Then only the sectors that differ are rewritten, with the bytes that the
//! image does not cover put back, and each is verified.

mod compare;
mod geometry;
mod journal;
mod plan;
mod routines;
mod runner;
mod sectors;
mod stock;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

pub use compare::Comparison;
use journal::Journal;
pub use plan::Plan;
use runner::Runner;
use sectors::{Digest, Rewrite};

use crate::chip::{OptionBytes, ReadProtection, RegionKind};
use crate::firmware::image::{Image, Segment};
use crate::session::{Reason, Session, State, Stop};
use crate::settings::{Right, Savings};
use base::{Address, AddressRange, Error, ErrorCode, Job, Result};

/// What to do once the image is in flash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Run,
    /// Stay halted at the reset vector.
    Halt,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Flashed {
    /// Bytes of the image that lay in rewritten sectors.
    pub bytes_written: u32,
    pub sectors_written: usize,
    /// Sectors that already held the right contents.
    pub sectors_skipped: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Session {
    /// Checks that `image` can go onto the chip that is really there, and says where. It changes nothing.
    pub fn plan_flash(&mut self, image: &Image) -> Result<Plan> {
        let dual_bank = self.check_flashable()?;
        Plan::new(&self.chip, dual_bank, image, &self.settings.policy)
    }

    /// Like [`Session::plan_flash`], for erasing `range` or all of flash.
    pub fn plan_erase(&mut self, range: Option<AddressRange>) -> Result<Plan> {
        let dual_bank = self.check_flashable()?;
        Plan::erasing(&self.chip, dual_bank, range, &self.settings.policy)
    }

    pub fn flash(&mut self, image: &Image, start: Start, job: &Job) -> Result<Flashed> {
        let plan = self.plan_flash(image)?;
        let mut flashed = self.carry_out(&plan, job)?;
        let restarted = self.adopt_image(image, &mut flashed).and_then(|()| self.restart("flashed"));
        let started = restarted.and_then(|()| {
            flashed.notes.extend(self.start_problem(image));
            if start == Start::Run { self.resume() } else { Ok(()) }
        });
        started.map_err(|error| error.context("the image is in flash and verified, but starting it failed"))?;
        Ok(flashed)
    }

    /// Erases exactly `range`: the rest of a sector that it only touches is put back.
    pub fn erase(&mut self, range: Option<AddressRange>, job: &Job) -> Result<Flashed> {
        self.settings.policy.check_right(Right::Erase, "erasing flash")?;
        let plan = self.plan_erase(range)?;
        self.change_flash(&plan, "erased", job)
    }

    pub(crate) fn patch_flash(&mut self, address: u32, bytes: &[u8], job: &Job) -> Result<()> {
        let dual_bank = self.check_flashable()?;
        let plan = Plan::of_segments(
            &self.chip,
            dual_bank,
            vec![Segment { address, bytes: bytes.to_vec() }],
            &self.settings.policy,
        )?;
        self.change_flash(&plan, "reset", job).map(drop)
    }

    fn change_flash(&mut self, plan: &Plan, why: &str, job: &Job) -> Result<Flashed> {
        let flashed = self.carry_out(plan, job)?;
        self.compare_with_flash()?;
        self.restart(why)?;
        Ok(flashed)
    }

    fn restart(&mut self, why: &str) -> Result<()> {
        self.core()?.reset_and_halt()?;
        self.after_caught_reset(why)
    }

    /// Returns whether the chip is in dual-bank mode, if an option bit chooses that.
    fn check_flashable(&mut self) -> Result<Option<bool>> {
        self.core()?;
        if let Some(why) = &self.contradiction {
            return Err(Error::new(ErrorCode::DeviceMismatch, format!("{why} Nothing was written.")));
        }
        Ok(self.unprotected_options()?.and_then(|options| options.dual_bank))
    }

    /// The option bytes, unless they turn read-out protection on.
    pub(crate) fn unprotected_options(&mut self) -> Result<Option<OptionBytes>> {
        let chip = self.chip.clone();
        match chip.option_bytes(&mut |address| self.read_sized(address, crate::session::Width::Word))? {
            Some(options) if matches!(options.read_protection, ReadProtection::Level1 | ReadProtection::Level2) => {
                Err(Error::new(
                    ErrorCode::ReadProtected,
                    "read-out protection (RDP) is on, so a debugger can neither read nor program flash",
                ))
            }
            options => Ok(options),
        }
    }

    fn carry_out(&mut self, plan: &Plan, job: &Job) -> Result<Flashed> {
        self.settings.policy.check_halt("flashing")?;
        job.check()?;
        self.drain_console()?;
        self.stepping = None;
        self.disarm_breakpoints()?;
        self.core()?.reset_and_halt()?;
        self.publish(|status| (status.state, status.stop) = (State::Halted, Some(Stop::new(Reason::Reset))));
        let result = self.rewrite_sectors(plan, job);
        if result.is_err() && self.core().is_ok_and(|core| core.port.broken().is_none()) {
            // Leave the core at its reset vector, not in the algorithm. The first error is the one that matters.
            let _ = self.restart("reset").and_then(|()| self.compare_with_flash());
        }
        result.map_err(|error| self.explain_failed_flash(error))
    }

    fn rewrite_sectors(&mut self, plan: &Plan, job: &Job) -> Result<Flashed> {
        let mut flashed = Flashed { notes: plan.notes.clone(), ..Flashed::default() };
        let mut journal = Journal::of(self)?;
        let plan = &journal.complete(plan, self, &mut flashed.notes)?;
        let target = geometry::target(&self.chip, plan.dual_bank)?;
        let mut runner = Runner::new(&self.chip, target.clone(), self.settings.savings != Savings::None);

        job.report("comparing", 0, None);
        let digests = self.digests(&mut runner, plan, &plan.blocks())?;
        let rewrites = sectors::rewrites(plan, &digests, &mut |block| self.read_flash(block))?;
        flashed.sectors_written = rewrites.len();
        flashed.sectors_skipped = plan.sectors.len() - rewrites.len();
        flashed.bytes_written = rewrites.iter().map(|rewrite| rewrite.image_bytes).sum();
        if !rewrites.is_empty() {
            job.check()?;
            journal.begin(rewrites.iter().flat_map(|rewrite| rewrite.kept.clone()).collect())?;
            self.image_is_partial = true;
            self.comparison = None;
            if rewrites.iter().all(|rewrite| runner.can_run(rewrite.sector.algorithm)) {
                runner.write(self.core()?, &rewrites, job)?;
            } else {
                self.write_with_probe_rs(target, &rewrites, job)?;
                runner.unload();
            }
            self.verify_sectors(&mut runner, plan, &digests, &rewrites)?;
        }
        journal.finish()?;
        self.image_is_partial = false;
        job.report("verified", 1, Some(1));
        Ok(flashed)
    }

    /// What each block holds now: computed on the target where that works, else from reading it.
    fn digests(&mut self, runner: &mut Runner, plan: &Plan, blocks: &[AddressRange]) -> Result<Vec<Digest>> {
        let algorithm = plan.sectors[0].algorithm;
        if runner.can_run(algorithm) {
            match runner.digests(self.core()?, algorithm, blocks) {
                Err(error) if error.code == ErrorCode::FlashFailed => self.core()?.reset_and_halt()?,
                result => return result,
            }
            runner.unload();
        }
        // A write that lost power can leave an ECC error, which faults every read until its sector is erased.
        let digest = |bytes: Option<Vec<u8>>| bytes.map_or(Digest::UNREADABLE, |bytes| Digest::of(&bytes));
        blocks.iter().map(|block| crate::chip::unless_unreadable(self.read_flash(*block)).map(digest)).collect()
    }

    /// Checks the skipped sectors too, against what they held `before`: an erase may have reached further than described.
    fn verify_sectors(
        &mut self,
        runner: &mut Runner,
        plan: &Plan,
        before: &[Digest],
        rewrites: &[Rewrite],
    ) -> Result<()> {
        let (blocks, written): (_, BTreeMap<_, _>) =
            (plan.blocks(), rewrites.iter().flat_map(Rewrite::blocks).collect());
        for ((block, now), before) in blocks.iter().zip(self.digests(runner, plan, &blocks)?).zip(before) {
            let first_wrong = match written.get(block) {
                None => (now != *before).then_some(0),
                Some(wanted) if now == Digest::of(wanted) => None,
                // Reading has the last word, and finds the place.
                Some(wanted) => {
                    self.read_flash(*block)?.iter().zip(*wanted).position(|(found, wanted)| found != wanted)
                }
            };
            if let Some(address) = first_wrong.map(|offset| Address(block.start() + offset as u32)) {
                return Err(Error::new(
                    ErrorCode::VerifyFailed,
                    format!("flash differs from what it should hold, first at {address}"),
                ));
            }
        }
        Ok(())
    }

    fn read_flash(&mut self, range: AddressRange) -> Result<Vec<u8>> {
        let mut bytes = vec![0; range.length as usize];
        self.core()?.read(range.start(), &mut bytes)?;
        Ok(bytes)
    }

    fn explain_failed_flash(&mut self, mut error: Error) -> Error {
        if matches!(error.code, ErrorCode::VerifyFailed | ErrorCode::FlashFailed) {
            let chip = self.chip.clone();
            let options =
                chip.option_bytes(&mut |address| self.read_sized(address, crate::session::Width::Word)).ok().flatten();
            let bank_mode = match options.as_ref().and_then(|options| options.dual_bank) {
                Some(true) => "the bank option bit, which selects dual-bank mode",
                Some(false) => "the bank option bit, which selects single-bank mode",
                None => "a bank option bit",
            };
            let mut suspects = vec!["write protection", bank_mode, "a clone with less flash than it reports"];
            if options.and_then(|options| options.hardware_watchdog) == Some(true) {
                suspects.insert(0, "the hardware watchdog, which the option bytes turn on");
            }
            error.hint = format!("Suspects: {}. register_read of FLASH shows the option bytes.", suspects.join("; "));
        }
        if self.image_is_partial {
            error = crate::session::access::outcome_unknown(error);
            error.message += ". Flash holds a partial image, which will not be started";
            error.hint = format!("Flash again, which also restores the bytes that were to be kept. {}", error.hint);
        }
        error
    }

    /// Refuses to start an image that was only partly written.
    pub(crate) fn check_whole_image(&self) -> Result<()> {
        if self.image_is_partial {
            return Err(Error::new(
                ErrorCode::FlashFailed,
                "the last flash did not finish, so flash holds a partial image",
            )
            .hint("Flash again."));
        }
        Ok(())
    }

    /// Finds out whether a process that died left this board half flashed.
    pub(crate) fn note_interrupted_flash(&mut self) -> Result<()> {
        if Journal::of(self)?.is_open() && !self.comparison.as_ref().is_some_and(Comparison::is_equal) {
            self.image_is_partial = self.is_halted();
            self.notes.push("An earlier flash of this board did not finish. Flash again.".into());
        }
        Ok(())
    }

    /// Takes the symbols of an ELF that has just been flashed.
    fn adopt_image(&mut self, image: &Image, flashed: &mut Flashed) -> Result<()> {
        let is_extra = |path| self.programs.iter().skip(1).any(|extra| extra.path() == path);
        self.restart_trace();
        match image.program().filter(|program| !is_extra(program.path())) {
            Some(program) => {
                self.console_wanted = !self.leaves_console;
                self.programs.set_application(program.clone());
                self.reader.load(&self.programs.iter().map(|program| program.bytes()).collect::<Vec<_>>());
                self.set_comparison(Some(Comparison::equal()));
                flashed.notes.extend(self.resolve_breakpoints_again());
                Ok(())
            }
            None => {
                self.compare_with_flash()?;
                // Another build has its control block elsewhere, so RAM is searched for it.
                let is_known = self.comparison.as_ref().is_none_or(|comparison| comparison.code_matches);
                self.reader.load(
                    &self.programs.iter().filter(|_| is_known).map(|program| program.bytes()).collect::<Vec<_>>(),
                );
                Ok(())
            }
        }
    }

    /// Why the core, halted after a reset, is not about to run firmware from flash.
    pub(crate) fn boot_problem(&self, pc: u32) -> Option<String> {
        if self.is_kind(pc, RegionKind::SystemRom) {
            Some("The chip boots into ST's ROM bootloader. Check BOOT0; a chip that was blank at power-on needs a power cycle.".into())
        } else {
            (pc >= 0xFFFF_FF00).then(|| "The start of flash is blank, so there is nothing to boot.".into())
        }
    }

    fn start_problem(&self, image: &Image) -> Option<String> {
        let stop = self.status().stop?;
        let (pc, (_, entry)) = (stop.location?.address, image.vectors()?);
        let elsewhere = format!(
            "The chip starts at {pc}, not at this image's {}. The image runs only if a bootloader jumps to it and sets VTOR to {}.",
            Address(entry),
            Address(image.segments[0].address)
        );
        match stop.note {
            _ if pc.0 == entry => None,
            Some(note) if self.is_kind(pc.0, RegionKind::SystemRom) => Some(note),
            note => Some(note.into_iter().chain([elsewhere]).collect::<Vec<_>>().join(" ")),
        }
    }
}
