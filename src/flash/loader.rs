//! What flashing borrows from a session, and what both loaders do with it.

use std::path::PathBuf;

use probe_rs::probe::Probe;

use super::sectors::Rewrite;
use crate::cortex_m::Core;
use base::{AddressRange, Job, Result};

/// The link to the core that is being flashed.
pub trait Lender {
    fn core(&mut self) -> Result<Core<'_>>;

    /// Detaches with the core halted, gives `work` the whole probe, and attaches again.
    fn with_probe(&mut self, work: &mut dyn FnMut(Probe) -> Result<()>) -> Result<()>;

    /// A file that belongs to the probe.
    fn file(&self, extension: &str) -> Result<PathBuf>;

    fn read(&mut self, range: AddressRange) -> Result<Vec<u8>> {
        let mut bytes = vec![0; range.length as usize];
        self.core()?.read(range.start(), &mut bytes)?;
        Ok(bytes)
    }
}

/// Erases and programs whole sectors: our own runner, or probe-rs's loader as the fallback.
pub(super) trait Loader {
    /// The first sector is erased first and programmed last, and its lowest page last of all. So the vector table is
    /// blank for as long as the image is partial. The core is halted before and after.
    fn write(&mut self, link: &mut dyn Lender, rewrites: &[Rewrite], job: &Job) -> Result<()>;
}
