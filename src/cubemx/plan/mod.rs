//! Works out which keys a request changes, and refuses what is certainly wrong. It needs no CubeMX and writes nothing.

mod device;
mod dma;
mod draft;
mod interrupts;
mod modes;
mod parameters;
mod peripherals;
mod pins;
mod placement;
mod request;
mod signals;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

pub use draft::Change;
pub(super) use interrupts::is_system_exception;
pub use request::{DmaChange, InterruptChange, PinAssignment, Request};

use super::{Code, Configuration, Context, Diagnostic, IocFile, toolchain};
use crate::limits;
use base::{Error, ErrorCode, Job, Result, files};
use device::Device;
use draft::Draft;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Plan {
    pub plan_id: String,
    pub path: PathBuf,
    pub source_sha256: String,
    pub planned_sha256: String,
    /// For the assignments that named no pin.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chosen_pins: Vec<ChosenPin>,
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unified_diff: Option<String>,
    pub validation_status: ValidationStatus,
    pub diagnostics: Vec<Diagnostic>,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ChosenPin {
    pub pin: String,
    pub signal: String,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ValidationStatus {
    NotRun,
}

/// A plan that is being built. Each file of this folder adds one kind of change.
struct Planner<'a> {
    request: &'a Request,
    job: &'a Job,
    /// As it was before the plan.
    original: Configuration,
    device: Device,
    draft: Draft<'a>,
    /// The peripherals whose modes must be worked out again.
    touched: Vec<String>,
    /// The peripherals that have lost all their settings.
    removed: Vec<String>,
    /// The signals to put to use, each with the mode that was asked for.
    activated: Vec<(String, Option<String>)>,
    chosen_pins: Vec<ChosenPin>,
    diagnostics: Vec<Diagnostic>,
}

impl Plan {
    pub fn new(source: &IocFile, request: &Request, context: &Context) -> Result<Self> {
        source.check_unambiguous()?;
        if request.item_count() > limits::MAX_PLAN_ITEMS {
            let message = format!("a plan may hold at most {} changes", limits::MAX_PLAN_ITEMS);
            return Err(Error::new(ErrorCode::LimitExceeded, message));
        }
        let mut planner = Planner {
            request,
            job: context.job,
            original: Configuration::of(&source.document),
            device: Device::of(&source.document, context.settings)?,
            draft: Draft::of(&source.document),
            touched: Vec::new(),
            removed: Vec::new(),
            activated: Vec::new(),
            chosen_pins: Vec::new(),
            diagnostics: source.diagnostics(),
        };
        planner.run()?;
        let Planner { draft, chosen_pins, mut diagnostics, .. } = planner;
        diagnostics.push(Code::ValidationRequired.saying("CubeMX checks this plan when it is applied"));
        let changes = draft.changes();
        let bytes = if changes.is_empty() { source.bytes.clone() } else { draft.document().to_bytes()? };
        let unified_diff = request.diff.then(|| {
            let (old, new) = (source.document.to_string(), draft.document().to_string());
            if changes.is_empty() {
                String::new()
            } else {
                super::unified_diff(&old, &new, &source.path.to_string_lossy())
            }
        });
        Ok(Self {
            plan_id: identify(source, &changes),
            path: source.path.clone(),
            source_sha256: source.sha256.clone(),
            planned_sha256: files::sha256_hex(&bytes),
            chosen_pins,
            unified_diff,
            changes,
            validation_status: ValidationStatus::NotRun,
            diagnostics,
            bytes,
        })
    }

    /// The keys that say what the caller asked for, as opposed to bookkeeping that CubeMX may word otherwise.
    pub(super) fn requested_keys(&self) -> Vec<&str> {
        self.changes.iter().filter(|change| change.is_requested).map(|change| change.key.as_str()).collect()
    }
}

fn identify(source: &IocFile, changes: &[Change]) -> String {
    #[derive(Serialize)]
    struct Identity<'a> {
        path: &'a Path,
        source_sha256: &'a str,
        updates: Vec<(&'a str, Option<&'a str>)>,
    }
    let updates = changes.iter().map(|change| (change.key.as_str(), change.after.as_deref())).collect();
    super::plan_id(&Identity { path: &source.path, source_sha256: &source.sha256, updates })
}

impl Planner<'_> {
    fn run(&mut self) -> Result<()> {
        let request = self.request;
        self.check_context()?;
        request.removed_peripherals.iter().try_for_each(|name| self.remove_named_peripheral(name))?;
        request.removed_pins.iter().try_for_each(|pin| self.remove_named_pin(pin))?;
        request.enabled_peripherals.iter().try_for_each(|name| self.enable_named_peripheral(name))?;
        self.assign_pins()?;
        for peripheral in std::mem::take(&mut self.touched) {
            self.configure(&peripheral)?;
        }
        // Removals come first, since they free channels.
        request.dma_requests.iter().filter(|change| !change.enabled).try_for_each(|change| self.change_dma(change))?;
        self.add_dma_requests()?;
        request.interrupts.iter().try_for_each(|change| self.change_interrupt(change))?;
        request.parameter_updates.iter().try_for_each(|(key, value)| self.set_parameter(key, value))?;

        self.draft.because("project");
        if let Some(name) = &request.project_name {
            toolchain::check_project_name(name)?;
            self.draft.set(toolchain::PROJECT_NAME, name);
            self.draft.set(toolchain::PROJECT_FILE_NAME, &format!("{name}.ioc"));
        }
        if let Some(wanted) = request.toolchain {
            let value = wanted.value_in(self.draft.document());
            let key = toolchain::key_in(self.draft.document());
            self.draft.set(key, &value);
            // CubeMX may change a version after the name, as in `MDK-ARM V5.32`.
            if !value.contains(' ') {
                self.draft.insist_on(key);
            }
        }
        Ok(())
    }

    fn warn(&mut self, code: Code, message: impl AsRef<str>) {
        let diagnostic = code.saying(message);
        if !self.diagnostics.contains(&diagnostic) {
            self.diagnostics.push(diagnostic);
        }
    }

    fn touch(&mut self, peripheral: &str) {
        if !self.touched.iter().any(|own| own == peripheral) {
            self.touched.push(peripheral.into());
        }
    }
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::PlanRefused, message)
}

/// Refuses text that would not stay one value on one line.
fn check_value(what: &str, value: &str) -> Result<()> {
    let is_bad = |c: char| c == '=' || c.is_control() || ['\u{2028}', '\u{2029}'].contains(&c);
    if value.contains(is_bad) || !(1..=limits::MAX_IOC_VALUE_CHARS).contains(&value.chars().count()) {
        let most = limits::MAX_IOC_VALUE_CHARS;
        return Err(Error::invalid_argument(format!(
            "{what} must be 1 to {most} characters, with no `=` or line break"
        )));
    }
    Ok(())
}
