//! Finding `.ioc` files, and what one says in brief.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::dma::UsedChannel;
use super::{Configuration, IocFile, UsedPin, toolchain};
use crate::project::paths;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Summary {
    pub path: PathBuf,
    pub source_sha256: String,
    pub size_bytes: usize,
    pub mcu_name: Option<String>,
    pub mcu_user_name: Option<String>,
    pub mcu_part_number: Option<String>,
    pub mcu_family: Option<String>,
    pub mcu_package: Option<String>,
    pub board: Option<String>,
    pub project_name: Option<String>,
    pub toolchain: Option<String>,
    pub cubemx_version: Option<String>,
    pub database_version: Option<String>,
    pub peripherals: Vec<String>,
    pub pins: Vec<PinSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub virtual_pins: Vec<String>,
    /// Those that are enabled.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub interrupts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dma_requests: Vec<String>,
    /// As CubeMX last stored them, by key.
    pub clock_values_hz: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sysclk_hz: Option<u64>,
    pub entry_count: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PinSummary {
    pub pin: String,
    pub signal: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub locked: bool,
}

impl Summary {
    pub fn of(file: &IocFile) -> Self {
        let document = &file.document;
        let text = |key: &str| document.get(key).filter(|value| !value.is_empty()).map(String::from);
        let Configuration { peripherals, pins } = Configuration::of(document);
        let (virtual_pins, pins): (Vec<_>, Vec<_>) = pins.into_iter().partition(UsedPin::is_virtual);
        let summarise = |pin: UsedPin| PinSummary {
            signal: pin.signal().into(),
            label: text(&format!("{}.GPIO_Label", pin.spelling)),
            locked: text(&format!("{}.Locked", pin.spelling)).is_some_and(|value| value.eq_ignore_ascii_case("true")),
            pin: pin.spelling,
        };
        let frequency = |(key, value): (&str, &str)| {
            let name = key.strip_prefix("RCC.")?.to_ascii_lowercase();
            let is_frequency = name.ends_with("_value") || name.ends_with("freqvalue");
            let hertz = value.trim().parse::<f64>().ok().filter(|hz| is_frequency && (0.0..1e12).contains(hz))?;
            Some((key.to_owned(), hertz.round() as u64))
        };
        let clock_values_hz: BTreeMap<_, _> = document.entries().filter_map(frequency).collect();
        let interrupt = |(key, value): (&str, &str)| {
            let name = key.strip_prefix("NVIC")?.split_once('.')?.1.strip_suffix("_IRQn")?;
            (value.starts_with("true") && !super::plan::is_system_exception(name)).then(|| name.to_owned())
        };
        Self {
            path: file.path.clone(),
            source_sha256: file.sha256.clone(),
            size_bytes: file.bytes.len(),
            mcu_name: text("Mcu.Name"),
            mcu_user_name: text("Mcu.UserName"),
            mcu_part_number: text("Mcu.CPN"),
            mcu_family: text("Mcu.Family"),
            mcu_package: text("Mcu.Package"),
            board: text("board"),
            project_name: text(toolchain::PROJECT_NAME),
            toolchain: text(toolchain::key_in(document)),
            cubemx_version: text("MxCube.Version"),
            database_version: text("MxDb.Version"),
            peripherals,
            pins: pins.into_iter().map(summarise).collect(),
            virtual_pins: virtual_pins.into_iter().map(|pin| pin.spelling).collect(),
            interrupts: document.entries().filter_map(interrupt).collect(),
            dma_requests: UsedChannel::all_in(document)
                .iter()
                .map(|own| format!("{} on {}", own.request, own.channel))
                .collect(),
            sysclk_hz: ["RCC.SYSCLKFreq_VALUE", "RCC.SysCLKFreq_VALUE"]
                .iter()
                .find_map(|key| clock_values_hz.get(*key).copied()),
            clock_values_hz,
            entry_count: document.entries().count(),
        }
    }
}

/// The `.ioc` files in `folder`, sorted without regard to case.
pub fn list(folder: &Path, recursive: bool) -> Vec<PathBuf> {
    let top = folder.to_owned();
    let files = paths::walk(folder, move |inner| recursive || inner == top);
    let mut found: Vec<_> = files.filter(|path| paths::extension(path) == "ioc").collect();
    found.sort_by_cached_key(|path| path.to_string_lossy().to_lowercase());
    found
}
