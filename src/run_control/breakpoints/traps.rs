//! Puts breakpoints into the chip: comparators where they reach, BKPT instructions in RAM where they do not.

use super::{Access, Breakpoint, Breakpoints, Comparators, Site, Watch};
use crate::chip::RegionKind;
use crate::cortex_m::Purpose;
use crate::probe::Width;
use crate::run_control::Debuggee;
use crate::run_control::patches::BKPT;
use base::{Address, AddressRange, Error, ErrorCode, Result};

/// The traps that a step in progress needs besides the breakpoints.
#[derive(Default)]
pub(in crate::run_control) struct StepTraps {
    pub targets: Vec<u32>,
    /// Where the step began.
    pub origin: Option<u32>,
}

impl Breakpoints {
    pub(in crate::run_control) fn arm(&mut self, target: &mut Debuggee, step: &StepTraps) -> Result<()> {
        self.arm_except(target, step, None)
    }

    pub(in crate::run_control) fn arm_except(
        &mut self,
        target: &mut Debuggee,
        step: &StepTraps,
        lifted: Option<u32>,
    ) -> Result<()> {
        if !target.policy.may_halt() {
            return Ok(());
        }
        let mut traps = self.traps(target, step);
        traps.retain(|address| Some(*address) != lifted);
        let blocks = self.watched_blocks(target);
        self.load(target, traps, &blocks)
    }

    pub(in crate::run_control) fn disarm(&mut self, target: &mut Debuggee) -> Result<()> {
        self.load(target, Vec::new(), &[])
    }

    /// Whether one of our traps is at `address`.
    pub(in crate::run_control) fn is_trapped(&self, target: &Debuggee, step: &StepTraps, address: u32) -> bool {
        self.traps(target, step).contains(&address)
    }

    /// The comparators that no breakpoint needs.
    pub(in crate::run_control) fn spare_comparators(&self, target: &Debuggee) -> usize {
        let used = self.comparator_use(target);
        used.code_total.saturating_sub(used.code_used)
    }

    /// The breakpoint that goes without a comparator when a step needs one and none is spare.
    pub(in crate::run_control) fn displaced(&self, target: &Debuggee, step: &StepTraps) -> Option<u32> {
        let (traps, core) = (self.traps(target, step), &target.core);
        let unarmed =
            traps.into_iter().filter(|address| core.comparator_reaches(*address)).nth(core.code_comparators());
        let unarmed = unarmed.filter(|address| !step.targets.contains(address))?;
        self.enabled().find(|breakpoint| breakpoint.addresses().contains(&unarmed)).map(|breakpoint| breakpoint.number)
    }

    pub(in crate::run_control) fn after_reset(&mut self, target: &mut Debuggee) -> Result<()> {
        self.before_main = target.core.is_halted();
        self.all.iter_mut().for_each(Breakpoint::end_with_its_frame);
        target.patches.lift_where(&mut target.core, target.guard, |_| true)?;
        self.arm(target, &StepTraps::default())
    }

    pub(super) fn check_capacity(&self, target: &Debuggee) -> Result<()> {
        let Comparators { code_used, code_total, data_used, data_total } = self.comparator_use(target);
        let refuse = |kind: &str, used: usize, total: usize| {
            Err(Error::new(
                ErrorCode::NoComparator,
                format!("that would need {used} {kind} comparators, and the core has {total}"),
            ))
        };
        match (code_used > code_total, data_used > data_total) {
            (true, _) => refuse("breakpoint", code_used, code_total),
            (_, true) => refuse("watchpoint", data_used, data_total),
            _ => Ok(()),
        }
    }

    pub(super) fn comparator_use(&self, target: &Debuggee) -> Comparators {
        let core = &target.core;
        Comparators {
            code_used: self.addresses().into_iter().filter(|address| core.comparator_reaches(*address)).count(),
            code_total: core.code_comparators(),
            data_used: self.watched_blocks(target).len(),
            data_total: core.data_comparators(),
        }
    }

    fn addresses(&self) -> Vec<u32> {
        let mut addresses: Vec<u32> = self.enabled().flat_map(Breakpoint::addresses).collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    /// Every address to stop at, those that matter most first.
    fn traps(&self, target: &Debuggee, step: &StepTraps) -> Vec<u32> {
        let (mut traps, mut wanted) = (step.targets.clone(), self.addresses());
        // If a comparator must be given up, the best one to lose is at the place that the core is leaving.
        wanted.sort_by_key(|address| Some(*address) == step.origin);
        if self.before_main && wanted.iter().chain(&traps).any(|address| !target.core.comparator_reaches(*address)) {
            wanted.extend(main_address(target));
        }
        // These come last, because the end of a local's frame is also found without them, only later.
        let returns = self.all.iter().filter_map(|breakpoint| breakpoint.owner()?.returns_to).map(|(pc, _)| pc);
        wanted.extend(returns.filter(|address| target.core.comparator_reaches(*address)));
        for address in wanted {
            if !traps.contains(&address) {
                traps.push(address);
            }
        }
        traps
    }

    fn watched_blocks(&self, target: &Debuggee) -> Vec<(AddressRange, Access)> {
        let mut blocks = Vec::new();
        for breakpoint in self.enabled() {
            let Site::Data(Watch { range, access, .. }) = breakpoint.place else { continue };
            for block in target.core.watch_blocks(range) {
                if !blocks.contains(&(block, access)) {
                    blocks.push((block, access));
                }
            }
        }
        blocks
    }

    /// Makes the chip hold these traps and watched blocks, and no others.
    fn load(&mut self, target: &mut Debuggee, traps: Vec<u32>, blocks: &[(AddressRange, Access)]) -> Result<()> {
        let core = &mut target.core;
        let (mut compared, patched): (Vec<u32>, Vec<u32>) =
            traps.into_iter().partition(|address| core.comparator_reaches(*address));
        compared.truncate(core.code_comparators());
        core.break_at(&compared);
        core.watch(blocks);
        target.patches.lift_where(core, target.guard, |address| !patched.contains(&address))?;
        patched.into_iter().try_for_each(|address| self.patch(target, address))
    }

    /// Makes sure of a BKPT at `address`, unless the code has yet to be copied there.
    fn patch(&mut self, target: &mut Debuggee, address: u32) -> Result<()> {
        let found = target.core.read_sized(address, Width::Half)? as u16;
        let expected = target.programs.program_at(address).and_then(|elf| elf.loaded_bytes(address, 2));
        if found == BKPT || expected.is_some_and(|expected| expected != found.to_le_bytes()) {
            self.before_main |= found != BKPT;
            return Ok(());
        }
        target.patches.place(&mut target.core, target.guard, address, found)
    }
}

pub(super) fn check_trappable(target: &Debuggee, address: u32) -> Result<()> {
    if target.core.comparator_reaches(address) {
        return Ok(());
    }
    if !target.chip.is_kind(address, RegionKind::Ram) {
        let message = format!("no comparator reaches {}, and it is not RAM", Address(address));
        return Err(Error::new(ErrorCode::Unsupported, message));
    }
    target.policy.check_target_write("a breakpoint in RAM, which is a write,")?;
    target.guard.permit(address, 2, Purpose::Request).map(drop)
}

pub(super) fn main_address(target: &Debuggee) -> Option<u32> {
    target.programs.symbol("main").map(|main| main.address)
}
