//! Rewrites the sectors that differ from a plan, and verifies them.

use std::collections::BTreeMap;

use probe_rs::config::Target;
use schemars::JsonSchema;
use serde::Serialize;

use super::journal::Journal;
use super::loader::{Lender, Loader};
use super::plan::Sector;
use super::runner::Runner;
use super::sectors::{self, Digest, Rewrite};
use super::stock::Stock;
use super::{FlashState, Plan, geometry};
use crate::chip::{Chip, OptionBytes, ReadProtection, RegionKind};
use crate::cortex_m::Guard;
use crate::firmware::image::Image;
use crate::probe::{Width, outcome_unknown};
use crate::settings::{Savings, Settings};
use base::{Address, Error, ErrorCode, Job, Result};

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

/// The parts of a session that flashing borrows.
pub struct Flasher<'a> {
    pub link: &'a mut dyn Lender,
    pub chip: &'a Chip,
    pub guard: &'a Guard,
    pub settings: &'a Settings,
    pub state: &'a mut FlashState,
}

impl Flasher<'_> {
    /// Returns whether the chip is in dual-bank mode, if an option bit chooses that.
    pub fn check_flashable(&mut self) -> Result<Option<bool>> {
        let mut core = self.link.core()?;
        if let Some(why) = &self.state.contradiction {
            return Err(Error::new(ErrorCode::DeviceMismatch, format!("{why} Nothing was written.")));
        }
        let options = unprotected_options(self.chip, &mut |address| core.read_sized(address, Width::Word))?;
        Ok(options.and_then(|options| options.dual_bank))
    }

    /// Refuses a secure image while the chip has no secure side.
    pub fn check_trustzone(&mut self, image: &Image) -> Result<()> {
        match image.segments.iter().find(|segment| self.chip.is_secure_alias(segment.address)) {
            Some(secure) if !self.has_trustzone_on()? => Err(Error::new(
                ErrorCode::ImageMismatch,
                format!("{} is a secure address, and TrustZone is off on this chip", Address(secure.address)),
            )
            .hint("Ask the user to set the option bit TZEN and the secure pages, as with STM32CubeProgrammer.")),
            _ => Ok(()),
        }
    }

    fn has_trustzone_on(&mut self) -> Result<bool> {
        self.chip.has_trustzone_on(&mut |address| self.link.core()?.read_sized(address, Width::Word))
    }

    /// The journal of a flash of this chip that some process began and did not finish.
    pub fn unfinished_flash(&mut self) -> Result<Option<std::path::PathBuf>> {
        Journal::unfinished(self.link, self.chip)
    }

    /// Carries `plan` out. The core must be halted at its reset vector, and needs another reset afterwards.
    pub fn rewrite_sectors(&mut self, plan: &Plan, job: &Job) -> Result<Flashed> {
        let mut flashed = Flashed { notes: plan.notes.clone(), ..Flashed::default() };
        let mut journal = Journal::of(self.link, self.chip)?;
        let target = geometry::target(self.chip, plan.dual_bank, &plan.loaders)?;
        let trustzone = self.has_trustzone_on()?;
        let Self { chip, guard, settings, .. } = *self;
        let (policy, is_conservative) = (&settings.policy, settings.savings == Savings::None);
        let mut runner = Runner::new(chip, guard.clone(), target.clone(), trustzone);
        let mut read = |plan: &Plan, range| runner.read(self.link, plan, range);
        let plan = &journal.complete(plan, &mut read, chip, policy, &mut flashed.notes)?;
        // probe-rs's loader knows only the chip's own flash, and reads none of it through an algorithm.
        let is_flash = |sector: &Sector| chip.is_kind(sector.range.start(), RegionKind::Flash);
        runner.is_enabled = !is_conservative || trustzone || !plan.sectors.iter().all(is_flash);

        job.report("comparing", 0, None);
        let digests = self.digests(&mut runner, plan, job)?;
        let mut rewrites = sectors::rewrites(plan, &digests, &mut |block| {
            job.check().and_then(|()| runner.read(self.link, plan, block))
        })?;
        tracing::info!(
            to_write = rewrites.len(),
            unchanged = plan.sectors.len() - rewrites.len(),
            dual_bank = plan.dual_bank,
            algorithm = target.flash_algorithms[plan.sectors[0].algorithm].name,
            "compared flash with the image"
        );
        if !rewrites.is_empty() {
            job.check()?;
            journal.begin(rewrites.iter().flat_map(|rewrite| rewrite.kept.clone()).collect())?;
            self.state.image_is_partial = true;
            self.state.comparison = None;
            match self.write(&mut runner, &target, &rewrites, job) {
                // An image often includes an unchanged bootloader whose sectors are write-protected.
                Err(error) if error.code == ErrorCode::FlashFailed && self.is_intact(&rewrites[0])? => {
                    let kept = rewrites.remove(0).sector.range;
                    tracing::info!("the unchanged vector table at {kept} cannot be rewritten, so it stays: {error}");
                    runner.unload();
                    self.write(&mut runner, &target, &rewrites, job)?;
                }
                written => written?,
            }
            self.verify_sectors(&mut runner, plan, &digests, &rewrites)?;
        }
        flashed.sectors_written = rewrites.len();
        flashed.sectors_skipped = plan.sectors.len() - rewrites.len();
        flashed.bytes_written = rewrites.iter().map(|rewrite| rewrite.image_bytes).sum();
        journal.finish()?;
        self.state.image_is_partial = false;
        tracing::info!("flash is verified");
        job.report("verified", 1, Some(1));
        Ok(flashed)
    }

    fn write(&mut self, runner: &mut Runner, target: &Target, rewrites: &[Rewrite], job: &Job) -> Result<()> {
        let is_plain = rewrites.iter().all(|rewrite| runner.can_run(rewrite.sector.algorithm));
        tracing::info!(loader = if is_plain { "ours" } else { "probe-rs" }, "writing flash");
        if is_plain {
            return runner.write(self.link, rewrites, job);
        }
        runner.unload();
        Stock(target.clone()).write(self.link, rewrites, job)
    }

    /// Whether a sector that needed no change is still as it was, after a failed write. This resets the chip.
    fn is_intact(&mut self, rewrite: &Rewrite) -> Result<bool> {
        if rewrite.differs {
            return Ok(false);
        }
        self.link.core()?.reset_and_halt()?;
        let found = crate::chip::unless_unreadable(self.link.read(rewrite.sector.range))?;
        Ok(found.is_some_and(|found| found == rewrite.contents))
    }

    /// What each block of the plan holds now.
    fn digests(&mut self, runner: &mut Runner, plan: &Plan, job: &Job) -> Result<Vec<Digest>> {
        let mut digests = Vec::new();
        let loader = |sector: &Sector| sector.is_external.then_some(sector.algorithm);
        for sectors in plan.sectors.chunk_by(|one, next| loader(one) == loader(next)) {
            job.check()?;
            digests.extend(self.digests_in_one_memory(runner, plan, sectors)?);
        }
        Ok(digests)
    }

    /// Computed on the target where that works, else from reading the blocks.
    fn digests_in_one_memory(&mut self, runner: &mut Runner, plan: &Plan, sectors: &[Sector]) -> Result<Vec<Digest>> {
        let blocks: Vec<_> = sectors.iter().flat_map(|sector| sector.blocks()).collect();
        if runner.open(&mut self.link.core()?, &sectors[0])? && runner.can_run(sectors[0].algorithm) {
            let digests = runner.digests(&mut self.link.core()?, sectors[0].algorithm, &blocks);
            match digests {
                Err(error) if error.code == ErrorCode::FlashFailed => self.link.core()?.reset_and_halt()?,
                result => return result,
            }
            runner.unload();
        }
        // A write that lost power can leave an ECC error, which faults every read until its sector is erased.
        let digest = |bytes: Option<Vec<u8>>| bytes.map_or(Digest::UNREADABLE, |bytes| Digest::of(&bytes));
        blocks
            .iter()
            .map(|block| crate::chip::unless_unreadable(runner.read(self.link, plan, *block)).map(digest))
            .collect()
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
        for ((block, now), before) in blocks.iter().zip(self.digests(runner, plan, &Job::default())?).zip(before) {
            let first_wrong = match written.get(block) {
                None => (now != *before).then_some(0),
                Some(wanted) if now == Digest::of(wanted) => None,
                // Reading the block confirms that it differs, and finds where.
                Some(wanted) => runner
                    .read(self.link, plan, *block)?
                    .iter()
                    .zip(*wanted)
                    .position(|(found, wanted)| found != wanted),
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

    /// Adds the likely causes, and what flash holds now, to an error from [`Flasher::rewrite_sectors`].
    pub fn explain_failure(&mut self, mut error: Error, plan: &Plan) -> Error {
        tracing::info!(code = ?error.code, partial = self.state.image_is_partial, "flashing failed: {error}");
        if matches!(error.code, ErrorCode::VerifyFailed | ErrorCode::FlashFailed) {
            let mut read = |address| self.link.core()?.read_sized(address, Width::Word);
            let options = self.chip.option_bytes(&mut read).ok().flatten();
            tracing::info!(?options, "the option bytes");
            let bank_mode = match options.as_ref().and_then(|options| options.dual_bank) {
                Some(true) => "the bank option bit, which selects dual-bank mode",
                Some(false) => "the bank option bit, which selects single-bank mode",
                None => "a bank option bit",
            };
            let mut suspects = vec!["write protection", bank_mode, "a clone with less flash than it reports"];
            if options.and_then(|options| options.hardware_watchdog) == Some(true) {
                suspects.insert(0, "the hardware watchdog, which the option bytes turn on");
            }
            if plan.sectors.iter().any(|sector| sector.is_external) {
                suspects.insert(0, "a loader that is for another board or another flash chip");
            }
            error.hint = format!("Suspects: {}. The FLASH registers show the option bytes.", suspects.join("; "));
        }
        if self.state.image_is_partial {
            error = outcome_unknown(error);
            error.message += ". Flash holds a partial image, which will not be started";
            error.hint = format!("Flash again, which also restores the bytes that were to be kept. {}", error.hint);
        }
        error
    }
}

/// The option bytes, unless they turn read-out protection on.
pub fn unprotected_options(chip: &Chip, read: &mut dyn FnMut(u32) -> Result<u32>) -> Result<Option<OptionBytes>> {
    match chip.option_bytes(read)? {
        Some(options) if matches!(options.read_protection, ReadProtection::Level1 | ReadProtection::Level2) => {
            Err(Error::new(
                ErrorCode::ReadProtected,
                "read-out protection (RDP) is on, so a debugger can neither read nor program flash",
            ))
        }
        options => Ok(options),
    }
}
