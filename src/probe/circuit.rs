//! The board around a simulated chip: its wires, parts and the levels on its pins.

use sim::pins::{Mode, Pull};
use sim::{Board, PinSetting};
pub use sim::{Circuit, Pin};

use super::simulated::refusal;
use base::{Error, ErrorCode, Result};

/// A simulated board, seen from outside its chip.
#[derive(Clone)]
pub struct Surroundings(pub(super) Board);

pub struct PinReading {
    pub is_high: bool,
    /// What the pin is set up as, and what it has been doing.
    pub description: String,
}

/// Reads a `[simulator]` table. `resting_high` is a button that the named board pulls up.
pub fn circuit_of(table: Option<&toml::Table>, resting_high: Option<&str>) -> Result<Circuit> {
    let mut circuit: Circuit = table.cloned().unwrap_or_default().try_into().map_err(|cause| {
        let cause = cause.to_string().trim().replace('\n', " ");
        Error::new(ErrorCode::InvalidFile, format!("[simulator] in stm32-mcp.toml: {cause}"))
            .hint("The table takes crystal_hz, join, pins and parts.")
    })?;
    if let Some(button) = resting_high.and_then(|name| name.parse().ok()) {
        circuit.pins.entry(button).or_insert(PinSetting::Resistor(Pull::Up));
    }
    Ok(circuit)
}

impl Surroundings {
    /// Rebuilds the board, unless this is the circuit that it was last built to.
    pub fn fit(&self, circuit: &Circuit) -> Result<()> {
        self.0.fit_circuit(circuit).map_err(refusal)
    }

    pub fn set_pin(&self, pin: Pin, setting: &str) -> Result<()> {
        self.0.set_pin(pin, setting.parse().map_err(refusal)?);
        Ok(())
    }

    pub fn pin(&self, pin: Pin) -> PinReading {
        let state = self.0.pin(pin);
        let mut description = match (state.mode, state.signal) {
            (Mode::Alternate(_), Some(signal)) => format!("{}_{}", signal.unit, signal.line),
            (Mode::Alternate(function), None) => format!("alternate function {function}"),
            (Mode::Output, _) => format!("output; changes so far: {}", state.toggles),
            (Mode::Input, _) => "input".into(),
            (Mode::Analog, _) => "analog".into(),
        };
        if let Some((hz, duty)) = state.pulses {
            description += &format!(", {hz:.2} Hz, high for {:.1}%", 100.0 * duty);
        }
        if state.is_floating {
            description += ", floating";
        }
        PinReading { is_high: state.high, description }
    }
}

/// What only the test API asks for.
#[cfg(any(feature = "hil", feature = "internals"))]
impl Surroundings {
    /// Like [`Self::fit`], but takes off whatever has been added since.
    pub fn rebuild(&self, circuit: &Circuit) -> Result<()> {
        self.0.rebuild_circuit(circuit).map_err(refusal)
    }

    pub fn add(&self, more: &Circuit) -> Result<()> {
        self.0.add_to_circuit(more).map_err(refusal)
    }

    pub fn attach(&self, kind: &str, [scl, sda]: [Pin; 2], address: Option<u8>, values: &[(&str, f64)]) -> Result<()> {
        let readings = values.iter().map(|&(key, value)| (key.into(), value)).collect();
        let part = sim::Part { kind: kind.into(), scl, sda, address, readings };
        self.add(&Circuit { parts: vec![part], ..Circuit::default() })
    }

    pub fn toggles(&self, pin: Pin) -> u64 {
        self.0.pin(pin).toggles
    }

    pub fn pin_named(name: &str) -> Result<Pin> {
        name.parse().map_err(refusal)
    }
}
