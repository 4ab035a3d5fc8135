//! What the check finds.

use schemars::JsonSchema;
use serde::Serialize;

use super::Clocks;

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Report {
    /// There are no `findings`.
    pub ok: bool,
    /// What will misbehave.
    pub findings: Vec<Finding>,
    /// What is unused or not started yet, as in many working programs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<Finding>,
    pub clocks: Clocks,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peripherals: Vec<Operating>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_checked: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub side_effects: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Finding {
    pub code: Code,
    pub peripheral: String,
    pub message: String,
    pub fix: String,
}

/// Programs match on these, so a code is never renamed or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schemars(with = "String")]
pub enum Code {
    ClockDisabled,
    HeldInReset,
    PeripheralDisabled,
    OutputDisabled,
    PinNotRouted,
    PinNotOpenDrain,
    BaudMismatch,
    Overrun,
    LineError,
    InterruptNotEnabled,
    DefaultHandler,
    DmaNotRouted,
    DmaNotEnabled,
    DmaUnreachableMemory,
    DmaError,
    FlashWaitStates,
    ClockTooFast,
    ClockNotReady,
    ClockMismatch,
    TimerMismatch,
    PinMismatch,
    FormatMismatch,
}

/// How a peripheral is really running.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Operating {
    pub name: String,
    /// The clock that it divides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_hz: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baud: Option<u32>,
    /// A timer's periods, or the clock of an SPI or I2C master.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frequency_hz: Option<f64>,
    /// Such as `TX=PA2`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<String>,
    /// Such as `RX=DMA1 stream 5`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dma: Vec<String>,
}

/// `clock / divisor` to three decimals.
pub fn frequency(clock_hz: Option<u32>, divisor: u64) -> Option<f64> {
    clock_hz.filter(|_| divisor > 0).map(|hz| (f64::from(hz) / divisor as f64 * 1e3).round() / 1e3)
}

pub fn megahertz(hz: u32) -> String {
    format!("{} MHz", (f64::from(hz) / 1e3).round() / 1e3)
}
