//! Has CubeMX load and save a copy of a file, and compares what comes back.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::configuration::same_signal;
use super::diagnostic::has_error;
use super::ioc::Document;
use super::program::{CubeMx, Run, Script, Stage};
use super::{Code, Configuration, Context, Diagnostic, IocFile, some_of};
use crate::chip::fits;
use base::{Result, files};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Validation {
    pub path: PathBuf,
    pub valid: bool,
    pub source_sha256: String,
    pub roundtrip_sha256: Option<String>,
    /// Null when the file was rejected before CubeMX was started.
    pub cubemx: Option<Run>,
    pub diagnostics: Vec<Diagnostic>,
}

pub fn validate(file: &IocFile, context: &Context) -> Result<Validation> {
    round_trip(file, &[], &CubeMx::require(context.settings)?, context)
}

/// Each of the `requested` keys must come back as it is, or stay absent.
pub(super) fn round_trip(file: &IocFile, requested: &[&str], cubemx: &CubeMx, context: &Context) -> Result<Validation> {
    let mut validation = Validation {
        path: file.path.clone(),
        valid: false,
        source_sha256: file.sha256.clone(),
        roundtrip_sha256: None,
        cubemx: None,
        diagnostics: file.diagnostics(),
    };
    let mut staged = file.document.clone();
    validation.diagnostics.extend(cubemx.prepare_to_load(&mut staged));
    if has_error(&validation.diagnostics) {
        return Ok(validation);
    }
    let stage = Stage::new()?;
    let (input, output) = (stage.folder().join("input.ioc"), stage.folder().join("roundtrip.ioc"));
    files::write_atomically(&input, &super::program::as_java_reads(&staged))?;
    let script = Script::default().load(&input)?.path(stage.folder())?.save_as(&output)?;
    let run = cubemx.run(script, &stage, "Validating with CubeMX", context)?;
    validation.diagnostics.extend(run.diagnostics.iter().cloned());
    if run.succeeded {
        match IocFile::read(&output, context) {
            Ok(saved) => {
                validation.diagnostics.extend(compare(&file.document, &saved.document, requested));
                validation.roundtrip_sha256 = Some(saved.sha256);
            }
            Err(error) => {
                validation.diagnostics.push(Code::RoundtripMissing.saying(format!(
                    "CubeMX saved no copy, as when it gives up on a file from another version: {error}"
                )))
            }
        }
    }
    Ok(Validation { valid: !has_error(&validation.diagnostics), cubemx: Some(run), ..validation })
}

/// CubeMX renumbers, respells and adds to what it saves, so only the meaning is compared.
pub(super) fn compare(given: &Document, saved: &Document, requested: &[&str]) -> Vec<Diagnostic> {
    let (before, after) = (Configuration::of(given), Configuration::of(saved));
    let (mut lost, mut changed) = (Vec::new(), Vec::new());
    let mcu = |document: &Document| {
        Vec::from_iter(["Mcu.Name", "Mcu.UserName"].map(|key| document.get(key).map(String::from)))
    };
    if !mcu(given).iter().flatten().any(|name| mcu(saved).contains(&Some(name.clone()))) {
        lost.push(format!("the MCU became {}", saved.get("Mcu.Name").unwrap_or("nothing")));
    }
    // CubeMX adds and drops these entries by itself, depending on its version.
    let is_fixture = |name: &&String| fits("SYS* DEBUG NVIC# CORTEX_* PWR MEMORYMAP BOOTPATH NUCLEO-*", name);
    let absent_from = |from: &Configuration, to: &Configuration| -> Vec<String> {
        from.peripherals.iter().filter(|name| !is_fixture(name) && to.peripheral(name).is_none()).cloned().collect()
    };
    lost.extend(absent_from(&before, &after).iter().map(|name| format!("{name} was dropped")));
    changed.extend(absent_from(&after, &before).iter().map(|name| format!("{name} was added")));
    for pin in &before.pins {
        let report = if pin.is_virtual() { &mut changed } else { &mut lost };
        match after.pin(&pin.name) {
            Some(now) if now.carries(pin.signal()) || same_signal(&now.written, &pin.written) => {
                if pin.has_mode() && !now.has_mode() {
                    report.push(format!("{} ({}) lost its mode", pin.name, pin.signal()));
                }
            }
            Some(now) => report.push(format!("{} became {}", pin.name, now.signal())),
            None => report.push(format!("{} ({}) was dropped", pin.name, pin.signal())),
        }
    }
    let new_pins = after.pins.iter().filter(|pin| !pin.is_virtual() && before.pin(&pin.name).is_none());
    changed.extend(new_pins.map(|pin| format!("{} ({}) was added", pin.name, pin.signal())));

    let difference = |key: &str| {
        let (owner, name) = key.split_once('.').unwrap_or((key, ""));
        let respelled = after.pin(owner).map(|pin| format!("{}.{name}", pin.spelling));
        match (given.get(key), saved.get(key).or_else(|| saved.get(respelled.as_deref()?))) {
            (Some(old), Some(new)) if means_the_same(key, old, new) => None,
            (None, None) => None,
            // CubeMX does not save a value that equals its default, and this is the only default that we know.
            (Some("115200"), None) if name == "BaudRate" && !owner.starts_with("LP") => None,
            (Some(old), None) => Some(format!("{key}={old} was dropped (it is unknown, or the default)")),
            (_, Some(new)) => Some(format!("{key} became {new}")),
        }
    };
    lost.extend(requested.iter().copied().filter_map(difference));
    let is_setting = |key: &&str| {
        let (owner, name) = key.split_once('.').unwrap_or_default();
        let is_parameter = before.peripheral(owner).is_some() && !owner.starts_with("NVIC");
        let is_computed = name.contains("Parameters") || (name.contains("Freq") && !name.starts_with("SYSCLK"));
        (name == "GPIO_Label" || (is_parameter && !is_computed)) && !requested.contains(key)
    };
    changed.extend(given.entries().map(|(key, _)| key).filter(is_setting).filter_map(difference));

    let report = |(code, found): (Code, Vec<String>)| {
        (!found.is_empty()).then(|| code.saying(format!("in the file that CubeMX saved, {}", some_of(found))))
    };
    [(Code::RoundtripMismatch, lost), (Code::RoundtripChanged, changed)].into_iter().filter_map(report).collect()
}

fn means_the_same(key: &str, old: &str, new: &str) -> bool {
    if key.ends_with("_IRQn") {
        // Enabled, priority and sub-priority. The other fields differ between versions.
        return old.split(':').take(3).eq(new.split(':').take(3));
    }
    old.trim() == new.trim()
}
