//! What this machine has, and what is wrong with it.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use crate::probe::simulator;
use crate::probe::usb::{self, UsbProbe};
use crate::probe::{Claim, ProbeName};
use crate::project::toolchain;
use crate::settings::{Policy, Settings};
use base::{Error, ErrorCode, Job};

#[derive(Serialize, JsonSchema)]
pub struct Report {
    pub version: &'static str,
    pub probes: Vec<UsbProbe>,
    /// Those named with `--probe`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub configured_probes: Vec<String>,
    pub simulated_devices: Vec<String>,
    pub toolchains: Vec<toolchain::Found>,
    pub vendor_tools: Vec<toolchain::Found>,
    pub missing: Vec<&'static str>,
    pub roots: Vec<PathBuf>,
    pub policy: Policy,
    pub problems: Vec<Problem>,
}

#[derive(Serialize, JsonSchema)]
pub struct Problem {
    pub code: ErrorCode,
    pub message: String,
    pub fix: String,
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self { code: error.code, message: error.message, fix: error.hint }
    }
}

/// Tries each USB probe except those that our own sessions have `in_use`. It never touches a chip.
pub fn examine(settings: &Settings, in_use: &[String], job: &Job) -> Report {
    let probes = usb::list();
    let mut problems: Vec<Problem> = Vec::new();
    if probes.is_empty() && settings.probes.is_empty() {
        problems.extend(usb::choose(Vec::new(), None).err().map(Into::into));
    }
    for probe in probes.iter().filter(|probe| !in_use.contains(&probe.probe)) {
        let name = ProbeName::Usb(Some(probe.probe.clone()));
        let opened = Claim::take(&name, None, "doctor".into(), settings, job).and_then(|_claim| probe.open().map(drop));
        problems.extend(opened.err().map(Into::into));
    }
    let tools = toolchain::report(settings, job);
    problems.extend(tools.problems.into_iter().map(Into::into));
    Report {
        version: env!("CARGO_PKG_VERSION"),
        probes,
        configured_probes: settings.probes.clone(),
        simulated_devices: simulator::families(),
        toolchains: tools.toolchains,
        vendor_tools: tools.vendor_tools,
        missing: tools.missing,
        roots: settings.roots.folders().to_vec(),
        policy: settings.policy.clone(),
        problems,
    }
}
