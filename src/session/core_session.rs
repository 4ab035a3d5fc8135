//! Everything that a session keeps for one core. It outlasts a lost link.

use std::sync::Arc;

use super::link::Link;
use super::status::Published;
use crate::chip::{Chip, RegionKind};
use crate::console::{Consoles, Options, Reader};
use crate::cortex_m::Guard;
use crate::firmware::Programs;
use crate::firmware::image::RamImage;
use crate::flash::FlashState;
use crate::probe::BoardUarts;
use crate::run_control::breakpoints::Breakpoints;
use crate::run_control::{Control, Debuggee, Patches, Run};
use crate::settings::Policy;
use base::{AddressRange, Result};

pub struct CoreSession {
    /// The chip, with this core chosen.
    pub chip: Chip,
    pub programs: Programs,
    pub(super) guard: Guard,
    pub(super) run: Run,
    pub(super) breakpoints: Breakpoints,
    pub(super) consoles: Consoles,
    pub(super) hidden_inline_frames: usize,
    pub(super) ram_image: Option<RamImage>,
    patches: Patches,
}

impl CoreSession {
    pub(super) fn new(
        chip: Chip,
        programs: Programs,
        policy: &Policy,
        published: Arc<Published>,
        options: Options,
        uarts: Option<BoardUarts>,
    ) -> Self {
        let (guard, log) = (Guard::new(chip.clone(), policy.clone()), published.console.clone());
        let elves: Vec<&[u8]> = programs.iter().map(|program| program.bytes()).collect();
        let is_wanted = !elves.is_empty() || options.rtt_address.is_some() || options.swo.is_some();
        let reader = Reader::new(log.clone(), &elves, chip.ranges_of(&[RegionKind::Ram]), options);
        let mut core = Self {
            consoles: Consoles::new(log, reader, is_wanted, guard.clone(), uarts),
            chip,
            programs,
            guard,
            run: Run::new(published),
            breakpoints: Breakpoints::default(),
            hidden_inline_frames: 0,
            ram_image: None,
            patches: Patches::default(),
        };
        core.limit_rtt_search(Vec::new());
        core
    }

    /// Keeps a search for RTT from finding one block under two addresses, and from the blocks `of_other_core`: text
    /// that one reader takes is lost to the other.
    pub(super) fn limit_rtt_search(&mut self, of_other_core: Vec<u32>) {
        let aliases = self.chip.memory().iter().filter(|region| region.alias).map(|region| region.range);
        let taken = of_other_core.into_iter().flat_map(|block| self.chip.reached_by(AddressRange::new(block, 1)));
        self.consoles.reader.exclude_from_rtt_search(aliases.chain(taken).collect());
    }

    /// Borrows the link's port for this core.
    pub(super) fn control<'a>(
        &'a mut self,
        link: &'a mut Link,
        policy: &'a Policy,
        flash: &FlashState,
    ) -> Result<Control<'a>> {
        // Another process can follow any probe but a simulated board that lives in this one.
        let may_be_followed = !link.claim.has_simulator();
        Ok(Control {
            target: Debuggee {
                core: link.lend(&self.chip)?,
                chip: &self.chip,
                programs: &self.programs,
                policy,
                guard: &self.guard,
                patches: &mut self.patches,
                hidden_inline_frames: &mut self.hidden_inline_frames,
                flash_holds_elf: flash.holds_the_code(),
            },
            run: &mut self.run,
            breakpoints: &mut self.breakpoints,
            consoles: &mut self.consoles,
            ram_image: self.ram_image.as_ref(),
            may_start: if self.ram_image.is_some() { Ok(()) } else { flash.check_whole_image() },
            may_be_followed,
        })
    }
}
