//! Puts breakpoints into the chip: comparators where they reach, BKPT instructions in RAM where they do not.

use super::{Access, Breakpoint, Breakpoints, Comparators, Site};
use crate::chip::RegionKind;
use crate::session::{Session, Width};
use base::{Address, AddressRange, Error, ErrorCode, Result};

const BKPT: u16 = 0xBE00;

impl Breakpoints {
    /// Shows the instructions that a read has found BKPTs in place of.
    pub fn hide_patches(&self, start: u32, bytes: &mut [u8]) {
        for (address, original) in &self.patches {
            for (address, byte) in (*address..).zip(original.to_le_bytes()) {
                if let Some(shown) = address.checked_sub(start).and_then(|offset| bytes.get_mut(offset as usize)) {
                    *shown = byte;
                }
            }
        }
    }

    fn addresses(&self) -> Vec<u32> {
        let mut addresses: Vec<u32> = self.enabled().flat_map(Breakpoint::addresses).collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }
}

impl Session {
    pub(crate) fn arm_breakpoints(&mut self) -> Result<()> {
        self.arm_breakpoints_except(None)
    }

    pub(crate) fn arm_breakpoints_except(&mut self, lifted: Option<u32>) -> Result<()> {
        if !self.settings.policy.may_halt() {
            return Ok(());
        }
        let mut traps = self.traps()?;
        traps.retain(|address| Some(*address) != lifted);
        let blocks = self.watched_blocks()?;
        self.arm(traps, &blocks)
    }

    pub(crate) fn disarm_breakpoints(&mut self) -> Result<()> {
        self.arm(Vec::new(), &[])
    }

    /// Whether one of our traps is at `address`.
    pub(crate) fn is_trapped(&mut self, address: u32) -> bool {
        self.traps().is_ok_and(|traps| traps.contains(&address))
    }

    /// The comparators that no breakpoint needs.
    pub(crate) fn spare_comparators(&mut self) -> Result<usize> {
        self.comparator_use().map(|used| used.code_total.saturating_sub(used.code_used))
    }

    /// The breakpoint that goes without a comparator when a step needs one and none is spare.
    pub(crate) fn displaced_breakpoint(&mut self, by: &[u32]) -> Result<Option<u32>> {
        let (traps, core) = (self.traps()?, self.backend.core()?);
        let unarmed =
            traps.into_iter().filter(|address| core.comparator_reaches(*address)).nth(core.code_comparators());
        let unarmed = unarmed.filter(|address| !by.contains(address));
        let owner = |address| self.breakpoints.enabled().find(|breakpoint| breakpoint.addresses().contains(&address));
        Ok(unarmed.and_then(owner).map(|breakpoint| breakpoint.number))
    }

    pub(crate) fn breakpoints_after_reset(&mut self) -> Result<()> {
        self.breakpoints.before_main = self.core()?.is_halted();
        self.lift_patches(AddressRange::new(0, u32::MAX))?;
        self.arm_breakpoints()
    }

    /// Puts back the instructions in `range`, where the firmware has not overwritten our BKPT itself.
    pub(crate) fn lift_patches(&mut self, range: AddressRange) -> Result<()> {
        let within = |address: &u32| range.overlaps(AddressRange::new(*address, 2));
        for address in self.breakpoints.patches.keys().copied().filter(within).collect::<Vec<_>>() {
            if self.read_sized(address, Width::Half)? == u32::from(BKPT) {
                let original = self.breakpoints.patches[&address];
                self.write_instruction(address, original)?;
            }
            self.breakpoints.patches.remove(&address);
        }
        Ok(())
    }

    pub(crate) fn check_trappable(&mut self, address: u32) -> Result<()> {
        if self.core()?.comparator_reaches(address) {
            return Ok(());
        }
        if !self.is_kind(address, RegionKind::Ram) {
            return Err(Error::new(
                ErrorCode::Unsupported,
                format!("no comparator reaches {}, and it is not RAM", Address(address)),
            ));
        }
        self.settings.policy.check_target_write("a breakpoint in RAM, which is a write,")?;
        crate::session::guard::check_write(&self.chip, &self.settings.policy, AddressRange::new(address, 2))
    }

    pub(crate) fn check_capacity(&mut self) -> Result<()> {
        let Comparators { code_used, code_total, data_used, data_total } = self.comparator_use()?;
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

    pub(crate) fn comparator_use(&mut self) -> Result<Comparators> {
        let (data_used, core) = (self.watched_blocks()?.len(), self.backend.core()?);
        let code_used =
            self.breakpoints.addresses().into_iter().filter(|address| core.comparator_reaches(*address)).count();
        Ok(Comparators {
            code_used,
            code_total: core.code_comparators(),
            data_used,
            data_total: core.data_comparators(),
        })
    }

    pub(crate) fn main_address(&self) -> Option<u32> {
        self.programs.symbol("main").map(|main| main.address)
    }

    /// Every address to stop at, those that matter most first.
    fn traps(&mut self) -> Result<Vec<u32>> {
        let mut traps = self.stepping.as_ref().map(|stepping| stepping.targets().to_vec()).unwrap_or_default();
        let mut wanted = self.breakpoints.addresses();
        let core = self.backend.core()?;
        // A comparator that must be given up had best be the one that the core is leaving.
        if let Some(origin) = self.stepping.as_ref().map(|stepping| stepping.origin) {
            wanted.sort_by_key(|address| *address == origin);
        }
        if self.breakpoints.before_main && wanted.iter().chain(&traps).any(|address| !core.comparator_reaches(*address))
        {
            wanted.extend(self.main_address());
        }
        for address in wanted {
            if !traps.contains(&address) {
                traps.push(address);
            }
        }
        Ok(traps)
    }

    fn watched_blocks(&mut self) -> Result<Vec<(AddressRange, Access)>> {
        let core = self.backend.core()?;
        let mut blocks = Vec::new();
        for breakpoint in self.breakpoints.enabled() {
            if let Site::Data { range, access, .. } = breakpoint.place {
                let new: Vec<_> = core
                    .watch_blocks(range)
                    .into_iter()
                    .map(|block| (block, access))
                    .filter(|new| !blocks.contains(new))
                    .collect();
                blocks.extend(new);
            }
        }
        Ok(blocks)
    }

    fn arm(&mut self, traps: Vec<u32>, blocks: &[(AddressRange, Access)]) -> Result<()> {
        let core = self.core()?;
        let (mut compared, patched): (Vec<u32>, Vec<u32>) =
            traps.into_iter().partition(|address| core.comparator_reaches(*address));
        compared.truncate(core.code_comparators());
        core.break_at(&compared);
        core.watch(blocks);
        let stale: Vec<u32> =
            self.breakpoints.patches.keys().copied().filter(|address| !patched.contains(address)).collect();
        stale.into_iter().try_for_each(|address| self.lift_patches(AddressRange::new(address, 2)))?;
        patched.into_iter().try_for_each(|address| self.patch(address))
    }

    /// Makes sure of a BKPT at `address`, unless the code has yet to be copied there.
    fn patch(&mut self, address: u32) -> Result<()> {
        let found = self.read_sized(address, Width::Half)? as u16;
        let expected = self.programs.program_at(address).and_then(|elf| elf.loaded_bytes(address, 2));
        if found == BKPT || expected.is_some_and(|expected| expected != found.to_le_bytes()) {
            self.breakpoints.before_main |= found != BKPT;
            return Ok(());
        }
        self.breakpoints.patches.insert(address, found);
        self.write_instruction(address, BKPT)
    }

    fn write_instruction(&mut self, address: u32, instruction: u16) -> Result<()> {
        self.core()?.write(address, &instruction.to_le_bytes())?;
        self.core()?.publish_code(address);
        if self.read_sized(address, Width::Half)? != u32::from(instruction) {
            return Err(Error::new(
                ErrorCode::VerifyFailed,
                format!("the instruction at {} cannot be changed", Address(address)),
            ));
        }
        Ok(())
    }
}
