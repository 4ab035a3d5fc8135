//! A pod's instruments for the length of one call.

use std::sync::Arc;

use super::Bench;
use crate::instruments::pod::{Carrier, Commands, Library, Pod, Wiring};
use base::{Job, Result};

/// While one of these exists the bench is not idle.
pub struct Instruments<'a> {
    /// The pod's own commands, for calls that need nothing around them.
    pub commands: Commands<'a>,
    pub(super) bench: &'a Bench,
    pub(super) pod: &'a Arc<Pod>,
    pub(super) job: &'a Job,
}

impl<'a> Instruments<'a> {
    pub(super) fn new(bench: &'a Bench, pod: &'a Arc<Pod>, job: &'a Job) -> Self {
        bench.tenancy.lock().begin_call();
        Self { commands: pod.commands(job), bench, pod, job }
    }

    pub fn carrier(&self) -> Carrier {
        self.pod.carrier()
    }

    /// Whether this process holds the cloud's or the pod's lease.
    pub fn is_leased(&self) -> bool {
        self.pod.is_leased()
    }

    pub fn library(&self) -> Result<Library<'a>> {
        self.commands.library(&self.bench.settings)
    }

    pub fn wiring(&self) -> Result<Wiring> {
        self.commands.wiring(&self.bench.settings)
    }

    /// Sets the wiring until this process ends. Debugging through the pod uses it too.
    pub fn choose_wiring(&self, wiring: Wiring) {
        self.pod.choose_wiring(wiring);
    }

    /// The wiring, with the pins ready for use.
    pub(super) fn wired(&self) -> Result<Wiring> {
        self.commands.prepare_pins(&self.bench.settings)?;
        self.wiring()
    }

    /// False in a rehearsal, since taking the pod over will stop whatever runs on it now.
    pub(super) fn keeps_outputs(&self) -> bool {
        !self.commands.is_rehearsal
    }

    /// Whether a debug session uses the pod. Nothing else shares it with the bench.
    pub(super) fn has_debugger(&self) -> bool {
        Arc::strong_count(self.pod) > 1
    }
}

impl Drop for Instruments<'_> {
    fn drop(&mut self) {
        self.bench.tenancy.lock().end_call();
    }
}
