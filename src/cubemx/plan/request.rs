//! The changes that a caller asks for. Comments on fields become the tool's schema, which must stay small.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::cubemx::Toolchain;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Request {
    pub path: PathBuf,
    #[serde(default)]
    pub pin_assignments: Vec<PinAssignment>,
    #[serde(default)]
    pub enabled_peripherals: Vec<String>,
    /// Exact keys, such as USART2.BaudRate or PA5.GPIO_PuPd
    #[serde(default)]
    pub parameter_updates: BTreeMap<String, String>,
    #[serde(default)]
    pub removed_pins: Vec<String>,
    #[serde(default)]
    pub removed_peripherals: Vec<String>,
    #[serde(default)]
    pub interrupts: Vec<InterruptChange>,
    #[serde(default)]
    pub dma_requests: Vec<DmaChange>,
    pub project_name: Option<String>,
    pub toolchain: Option<Toolchain>,
    /// Core that owns what is added, such as CortexM4
    pub context: Option<String>,
    #[serde(default)]
    pub allow_debug_pin_change: bool,
    /// Also give the changes as a unified diff
    #[serde(default)]
    pub diff: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct PinAssignment {
    /// Omit to have a free one chosen
    pub pin: Option<String>,
    /// USART2_TX, TIM3_CH1, GPIO_Output, GPIO_EXTI
    pub signal: String,
    pub label: Option<String>,
    #[serde(default = "yes")]
    pub locked: bool,
    /// CubeMX's name, if not the usual mode
    pub mode: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct InterruptChange {
    /// Interrupt, peripheral or EXTI pin
    pub name: String,
    pub priority: Option<u8>,
    pub sub_priority: Option<u8>,
    #[serde(default = "yes")]
    pub enabled: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct DmaChange {
    /// USART2_RX, ADC1
    pub request: String,
    /// Default: a free one
    pub channel: Option<String>,
    pub circular: Option<bool>,
    #[serde(default = "yes")]
    pub enabled: bool,
}

fn yes() -> bool {
    true
}

impl Request {
    pub(super) fn item_count(&self) -> usize {
        self.pin_assignments.len()
            + self.enabled_peripherals.len()
            + self.parameter_updates.len()
            + self.removed_pins.len()
            + self.removed_peripherals.len()
            + self.interrupts.len()
            + self.dma_requests.len()
    }
}
