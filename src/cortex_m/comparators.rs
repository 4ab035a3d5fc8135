//! The breakpoint unit (FPB, C1.11) and the watchpoint unit (DWT, C1.8).

use probe_rs::CoreType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Core;
use crate::chip::cortex_m::scs::{DCCMVAU, DWT_COMP0, DWT_CTRL, FP_COMP0, FP_CTRL, ICIALLU};
use crate::probe::Op;
use base::{AddressRange, Error, ErrorCode, Result};

const FP_KEY: u32 = 2;
const FP_ENABLE: u32 = 1;

/// The accesses that a watchpoint stops on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(clippy::enum_variant_names, reason = "these are the names that callers write")]
pub enum Access {
    Read,
    Write,
    Access,
}

#[derive(Default)]
pub struct Comparators {
    /// The first revision reaches only the lowest 512 MiB.
    reaches_everywhere: bool,
    code: Vec<Option<u32>>,
    data: Vec<Option<(AddressRange, Access)>>,
}

impl Core<'_> {
    /// Counts the comparators, and clears any that a killed debugger left behind.
    pub(super) fn take_comparators(&mut self) -> Result<()> {
        let words = self.control(&[Op::Read(FP_CTRL), Op::Read(DWT_CTRL)])?;
        let (code, data) = (words[0] >> 4 & 0xF | words[0] >> 8 & 0x70, words[1] >> 28);
        self.state.comparators = Comparators {
            reaches_everywhere: words[0] >> 28 != 0,
            code: vec![None; code as usize],
            data: vec![None; data as usize],
        };
        self.state.deferred.extend((0..code).map(|index| Op::Write(FP_COMP0 + 4 * index, 0)));
        // Only each FUNCTION register matters, but an ST-Link writes a run of words in one command.
        let words = (0..(4 * data).saturating_sub(1)).filter(|word| word % 4 == 2 || self.port.is_banked());
        self.state.deferred.extend(words.map(|word| Op::Write(DWT_COMP0 + 4 * word, 0)));
        self.state.deferred.push(Op::Write(FP_CTRL, FP_KEY | FP_ENABLE));
        Ok(())
    }

    pub(super) fn release_comparators(&mut self) {
        self.break_at(&[]);
        self.watch(&[]);
        self.state.deferred.push(Op::Write(FP_CTRL, FP_KEY));
    }

    pub fn code_comparators(&self) -> usize {
        self.state.comparators.code.len()
    }

    pub fn data_comparators(&self) -> usize {
        self.state.comparators.data.len()
    }

    pub(super) fn is_watching(&self) -> bool {
        self.state.comparators.data.iter().any(Option::is_some)
    }

    pub fn comparator_reaches(&self, address: u32) -> bool {
        self.state.comparators.reaches_everywhere || address < 0x2000_0000
    }

    /// Makes the comparators hold these addresses and no others. The writes are deferred.
    pub fn break_at(&mut self, addresses: &[u32]) {
        for index in assign(&mut self.state.comparators.code, addresses) {
            self.state.deferred.push(Op::Write(FP_COMP0 + 4 * index as u32, self.code_word(index)));
        }
    }

    fn code_word(&self, index: usize) -> u32 {
        match self.state.comparators.code[index] {
            None => 0,
            Some(address) if self.state.comparators.reaches_everywhere => address | 1,
            Some(address) => address & 0x1FFF_FFFC | 1 << (30 + (address >> 1 & 1)) | 1,
        }
    }

    /// Splits a range into the aligned blocks that one comparator each can watch.
    pub fn watch_blocks(&self, range: AddressRange) -> Vec<AddressRange> {
        let largest = if self.state.route.kind == CoreType::Armv8m { 2 } else { 15 };
        let (mut blocks, mut address, mut left) = (Vec::new(), range.start(), range.length);
        while left > 0 && blocks.len() <= 16 {
            let length = 1 << address.trailing_zeros().min(left.ilog2()).min(largest);
            blocks.push(AddressRange::new(address, length));
            (address, left) = (address.wrapping_add(length), left - length);
        }
        blocks
    }

    /// Makes the data comparators watch these blocks and no others. The writes are deferred.
    pub fn watch(&mut self, blocks: &[(AddressRange, Access)]) {
        for index in assign(&mut self.state.comparators.data, blocks) {
            let base = DWT_COMP0 + 16 * index as u32;
            self.state.deferred.push(Op::Write(base + 8, 0));
            if let Some((block, access)) = self.state.comparators.data[index] {
                self.state.deferred.push(Op::Write(base, block.start()));
                if self.state.route.kind != CoreType::Armv8m {
                    self.state.deferred.push(Op::Write(base + 4, block.length.ilog2()));
                }
                self.state.deferred.push(Op::Write(base + 8, watch_function(self.state.route.kind, block, access)));
            }
        }
    }

    /// The watched blocks that have matched since this was last asked.
    pub fn matched_watches(&mut self) -> Result<Vec<(AddressRange, Access)>> {
        const MATCHED: u32 = 1 << 24;
        let used: Vec<_> =
            (0u32..).zip(&self.state.comparators.data).filter_map(|(index, slot)| Some((index, (*slot)?))).collect();
        let functions =
            self.control(&used.iter().map(|(index, _)| Op::Read(DWT_COMP0 + 16 * index + 8)).collect::<Vec<_>>())?;
        Ok(used
            .into_iter()
            .zip(functions)
            .filter(|(_, function)| function & MATCHED != 0)
            .map(|((_, block), _)| block)
            .collect())
    }

    /// Sends the deferred writes, and reads the comparators back.
    pub fn check_comparators(&mut self) -> Result<()> {
        let mut expected = vec![(FP_CTRL, FP_ENABLE, FP_ENABLE)];
        for index in (0..self.code_comparators()).filter(|index| self.state.comparators.code[*index].is_some()) {
            expected.push((FP_COMP0 + 4 * index as u32, u32::MAX, self.code_word(index)));
        }
        for (base, slot) in (DWT_COMP0..).step_by(16).zip(&self.state.comparators.data) {
            if let Some((block, access)) = *slot {
                expected.push((base, u32::MAX, block.start()));
                if self.state.route.kind != CoreType::Armv8m {
                    expected.push((base + 4, 0x1F, block.length.ilog2()));
                }
                // Reading DWT_FUNCTION clears its MATCHED bit, so on a running core that could lose a hit.
                if self.is_halted() {
                    expected.push((base + 8, 0xF, watch_function(self.state.route.kind, block, access) & 0xF));
                }
            }
        }
        let words = self.control(&expected.iter().map(|(address, ..)| Op::Read(*address)).collect::<Vec<_>>())?;
        match expected.iter().zip(words).find(|((_, mask, value), word)| word & mask != *value) {
            None => Ok(()),
            Some(((address, ..), word)) => Err(Error::new(
                ErrorCode::VerifyFailed,
                format!("the debug register at {address:#010x} reads back {word:#x}"),
            )
            .hint("The core cannot do this, or the firmware uses the debug unit itself.")),
        }
    }

    /// Makes a Cortex-M7 see an instruction that was changed behind its caches.
    pub fn publish_code(&mut self, address: u32) {
        if self.state.is_m7 {
            self.state.deferred.extend([Op::Write(DCCMVAU, address), Op::Write(ICIALLU, 0)]);
        }
    }
}

/// The DWT_FUNCTION that halts on `access` to `block`.
pub fn watch_function(kind: CoreType, block: AddressRange, access: Access) -> u32 {
    const DEBUG_EVENT: u32 = 1 << 4;
    match (kind == CoreType::Armv8m, access) {
        (false, Access::Read) => 5,
        (false, Access::Write) => 6,
        (false, Access::Access) => 7,
        (true, Access::Access) => 4 | DEBUG_EVENT | block.length.ilog2() << 10,
        (true, Access::Write) => 5 | DEBUG_EVENT | block.length.ilog2() << 10,
        (true, Access::Read) => 6 | DEBUG_EVENT | block.length.ilog2() << 10,
    }
}

/// Puts `wanted` into `slots`, moving nothing that is already there, and returns the slots that changed.
fn assign<T: Copy + PartialEq>(slots: &mut [Option<T>], wanted: &[T]) -> Vec<usize> {
    let before = slots.to_vec();
    slots.iter_mut().for_each(|slot| *slot = slot.filter(|held| wanted.contains(held)));
    for item in wanted {
        if !slots.contains(&Some(*item))
            && let Some(free) = slots.iter_mut().find(|slot| slot.is_none())
        {
            *free = Some(*item);
        }
    }
    (0..slots.len()).filter(|index| slots[*index] != before[*index]).collect()
}
