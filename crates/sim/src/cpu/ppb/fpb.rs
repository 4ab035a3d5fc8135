//! The breakpoint unit (ARMv7-M, section C1.11). Its first revision reaches only the first 512 MiB; the
//! Cortex-M7 and M33 have the second. Flash patching is not modelled, and FP_REMAP reports it as absent.

use super::Write;
use crate::cpu::registers::{bit, flag};
use crate::cpu::{Cache, Cpu, Model};

const CTRL: u32 = 0x000;
const FIRST_COMPARATOR: u32 = 0x008;

const ADDRESS_BITS: u32 = 0x1FFF_FFFC;
const IMPLEMENTED: u32 = 0xC000_0001 | ADDRESS_BITS;

#[derive(Clone, PartialEq)]
pub struct Fpb {
    enabled: bool,
    reaches_everywhere: bool,
    /// Those for code, then those for literals.
    comparators: Vec<u32>,
    code_comparators: usize,
}

impl Fpb {
    pub fn new(model: Model) -> Fpb {
        let reaches_everywhere = model.is_m7() || model.is_v8m();
        let (code_comparators, literal_comparators) = match model {
            _ if reaches_everywhere => (8, 0),
            Model::M0 | Model::M0Plus => (4, 0),
            _ => (6, 2),
        };
        Fpb {
            enabled: false,
            reaches_everywhere,
            comparators: vec![0; code_comparators + literal_comparators],
            code_comparators,
        }
    }

    pub(super) fn read(&self, offset: u32) -> u32 {
        let literal_comparators = self.comparators.len() - self.code_comparators;
        match offset {
            CTRL => {
                (literal_comparators << 8 | self.code_comparators << 4) as u32
                    | flag(self.reaches_everywhere, 28)
                    | flag(self.enabled, 0)
            }
            _ => self.comparators.get(index(offset)).copied().unwrap_or(0),
        }
    }

    fn matches(&self, address: u32) -> bool {
        let half = if address & 2 == 0 { 30 } else { 31 };
        let hit = |&comparator: &u32| {
            if self.reaches_everywhere {
                return comparator == address | 1;
            }
            bit(comparator, 0) && bit(comparator, half) && comparator & ADDRESS_BITS == address & !3
        };
        self.enabled && self.comparators[..self.code_comparators].iter().any(hit)
    }
}

fn index(offset: u32) -> usize {
    (offset.wrapping_sub(FIRST_COMPARATOR) / 4) as usize
}

impl Cpu {
    /// Asked when an instruction is decoded, so breakpoints cost nothing while it runs.
    pub(in crate::cpu) fn breaks_at(&self, address: u32) -> bool {
        self.debug.fpb.matches(address) && (self.debug.can_halt() || !self.is_v6m())
    }

    pub(crate) fn has_breakpoints_of(&self, other: &Cpu) -> bool {
        self.debug.fpb == other.debug.fpb && self.debug.can_halt() == other.debug.can_halt()
    }

    pub(super) fn write_fpb(&mut self, Write { offset, value, .. }: Write) {
        let fpb = &mut self.debug.fpb;
        if offset == CTRL && bit(value, 1) {
            fpb.enabled = bit(value, 0);
        } else if let Some(comparator) = fpb.comparators.get_mut(index(offset)) {
            *comparator = if fpb.reaches_everywhere { value } else { value & IMPLEMENTED };
        }
    }

    pub(super) fn forget_breakpoint_code(&self, cache: &mut Cache) {
        for comparator in &self.debug.fpb.comparators {
            cache.code.forget(comparator & if self.debug.fpb.reaches_everywhere { !3 } else { ADDRESS_BITS }, 4);
        }
    }
}
