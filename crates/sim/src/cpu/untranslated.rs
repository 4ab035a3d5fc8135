//! Stands in for `translate` on the hosts that only interpret.

use super::code_cache::CodeCache;
use super::{Bus, Cpu};

#[derive(Default)]
pub struct Translations {
    pub countdown: u32,
}

impl Translations {
    pub fn door(&self, _address: u32) -> u16 {
        0
    }
}

impl CodeCache {
    pub fn forget_translations(&mut self, _first: u32, _span: u32) {}
}

impl Cpu {
    pub(super) fn sample(&mut self, _: &mut Bus) -> u32 {
        u32::MAX
    }

    pub(super) fn run_translation<const CHECKED: bool>(&mut self, _: &mut Bus, _number: u16) -> bool {
        false
    }
}
