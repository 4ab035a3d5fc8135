//! Stand-ins for the peripherals that have no model, and the record of who touched them.

use std::collections::BTreeMap;

use super::{Context, Peripheral, Write};
use crate::cpu::Master;

/// Accesses to one peripheral, or uses of one feature, that the simulator lacks.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
pub struct Unmodelled {
    pub peripheral: &'static str,
    /// The first address touched.
    pub address: u32,
    pub reads: u64,
    pub writes: u64,
    /// Those of the reads that a debugger made.
    pub debugger_reads: u64,
}

#[derive(Default)]
pub struct UnmodelledLog(BTreeMap<&'static str, Unmodelled>);

impl UnmodelledLog {
    pub fn note(&mut self, peripheral: &'static str, address: u32) -> &mut Unmodelled {
        self.0.entry(peripheral).or_insert(Unmodelled { peripheral, address, reads: 0, writes: 0, debugger_reads: 0 })
    }

    pub fn note_read(&mut self, peripheral: &'static str, address: u32, master: Master) {
        let entry = self.note(peripheral, address);
        entry.reads += 1;
        entry.debugger_reads += u64::from(master == Master::Debugger);
    }

    pub fn list(&self) -> Vec<Unmodelled> {
        self.0.values().cloned().collect()
    }
}

/// Holds what is written and does nothing else.
#[derive(Default)]
pub struct StandIn(BTreeMap<u32, u32>);

impl Peripheral for StandIn {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        cx.wires.unmodelled.note_read(cx.name, cx.base + offset, cx.master);
        self.0.get(&offset).copied().unwrap_or(0)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        cx.report_unmodelled(cx.name, offset);
        let word = self.0.entry(offset).or_default();
        *word = data.merge(*word);
    }

    fn reset(&mut self, _cx: &mut Context) {
        self.0.clear();
    }
}
