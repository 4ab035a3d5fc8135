//! The breakpoint unit (ARMv7-M, section C1.11). It is revision 1, which reaches only the first 512 MiB.
//! Flash patching is not modelled, and FP_REMAP reports it as absent.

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
    /// Those for code, then those for literals.
    comparators: Vec<u32>,
    code_comparators: usize,
}

impl Fpb {
    pub fn new(model: Model) -> Fpb {
        let (code_comparators, literal_comparators) = if model.is_v6m() { (4, 0) } else { (6, 2) };
        Fpb { enabled: false, comparators: vec![0; code_comparators + literal_comparators], code_comparators }
    }

    pub(super) fn read(&self, offset: u32) -> u32 {
        let literal_comparators = self.comparators.len() - self.code_comparators;
        match offset {
            CTRL => (literal_comparators << 8 | self.code_comparators << 4) as u32 | flag(self.enabled, 0),
            _ => self.comparators.get(index(offset)).copied().unwrap_or(0),
        }
    }

    fn matches(&self, address: u32) -> bool {
        let half = if address & 2 == 0 { 30 } else { 31 };
        let hit = |&comparator: &u32| {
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

    pub(super) fn write_fpb(&mut self, Write { offset, value, .. }: Write) {
        let fpb = &mut self.debug.fpb;
        if offset == CTRL && bit(value, 1) {
            fpb.enabled = bit(value, 0);
        } else if let Some(comparator) = fpb.comparators.get_mut(index(offset)) {
            *comparator = value & IMPLEMENTED;
        }
    }

    pub(super) fn forget_breakpoint_code(&self, cache: &mut Cache) {
        for comparator in &self.debug.fpb.comparators {
            cache.code.forget(comparator & ADDRESS_BITS, 4);
        }
    }
}
