//! The board around a simulated chip: its wires, parts and the levels on its pins.

use sim::pins::{Mode, Pull};
use sim::{Board, PinSetting};
pub use sim::{Circuit, Pin, SecondBoard};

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

/// `[simulator.second_board]`.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecondBoardRequest {
    pub image: std::path::PathBuf,
    pub device: Option<String>,
    pub crystal_hz: Option<u32>,
    pub join: Vec<[Pin; 2]>,
}

/// Reads a `[simulator]` table. `resting_high` is a button that the named board pulls up.
pub fn circuit_of(
    table: Option<&toml::Table>,
    resting_high: Option<&str>,
    load: impl FnOnce(SecondBoardRequest) -> Result<SecondBoard>,
) -> Result<Circuit> {
    let invalid = |name: &'static str, keys: &'static str| {
        move |cause: toml::de::Error| {
            let cause = cause.to_string().trim().replace('\n', " ");
            Error::new(ErrorCode::InvalidFile, format!("[{name}] in stm32-mcp.toml: {cause}"))
                .hint(format!("The table takes {keys}."))
        }
    };
    let mut table = table.cloned().unwrap_or_default();
    let second = table.remove("second_board").map(toml::Value::try_into).transpose();
    let second = second.map_err(invalid("simulator.second_board", "image, device, crystal_hz and join"))?;
    let mut circuit: Circuit =
        table.try_into().map_err(invalid("simulator", "crystal_hz, join, pins, parts and second_board"))?;
    circuit.second_board = second.map(load).transpose()?;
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
        let part =
            sim::Part { kind: kind.into(), scl: Some(scl), sda: Some(sda), address, readings, ..sim::Part::default() };
        self.add(&Circuit { parts: vec![part], ..Circuit::default() })
    }

    pub fn second_console(&self) -> Option<Vec<u8>> {
        self.0.second_console()
    }

    pub fn toggles(&self, pin: Pin) -> u64 {
        self.0.pin(pin).toggles
    }

    pub fn pin_named(name: &str) -> Result<Pin> {
        name.parse().map_err(refusal)
    }
}
