//! The board around the chip, as a user describes it: a crystal, wires, levels and parts.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};

use crate::board::Board;
use crate::error::{Error, Result};
use crate::instruments::Bench;
use crate::pins::{Pin, PinSetting, PinState, Pins};
use crate::second_board::{Partner, SecondBoard};

const CRYSTALS_HZ: std::ops::RangeInclusive<u32> = 1_000_000..=50_000_000;

/// The `[simulator]` table of `stm32-mcp.toml`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Circuit {
    /// Zero for none.
    pub crystal_hz: Option<u32>,
    /// Each list is one net.
    pub join: Vec<Vec<Pin>>,
    pub pins: BTreeMap<Pin, PinSetting>,
    pub parts: Vec<Part>,
    /// Whoever reads the table must load its firmware.
    #[serde(skip)]
    pub second_board: Option<SecondBoard>,
}

/// A sensor or an EEPROM on an I2C bus.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Part {
    #[serde(rename = "type")]
    pub kind: String,
    pub scl: Pin,
    pub sda: Pin,
    pub address: Option<u8>,
    #[serde(flatten)]
    pub readings: BTreeMap<String, f64>,
}

impl<'de> Deserialize<'de> for PinSetting {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<PinSetting, D::Error> {
        // A bare 1 could mean high or one volt, so only a number with a fraction counts as volts.
        let text = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text,
            serde_json::Value::Number(volts) if volts.is_f64() => format!("{volts}V"),
            other => other.to_string(),
        };
        text.parse().map_err(|cause: Error| de::Error::custom(format!("{cause}. {}", cause.hint().unwrap_or_default())))
    }
}

impl Circuit {
    fn add_to(&self, bench: &mut Bench, pins: &mut Pins) -> Result<()> {
        if let Some(hz) = self.crystal_hz.filter(|&hz| hz != 0 && !CRYSTALS_HZ.contains(&hz)) {
            let hint = "Give 1000000 to 50000000, or 0 for none.";
            return Err(Error::BadCircuit(format!("no crystal runs at {hz} Hz"), hint.into()));
        }
        bench.crystal_hz = self.crystal_hz.or(bench.crystal_hz);
        for net in &self.join {
            if net.iter().all(|&pin| pin == net[0]) {
                let hint = r#"Write it as join = [["PA2", "PA3"]]."#;
                return Err(Error::BadCircuit("a wire needs two pins".into(), hint.into()));
            }
            net.windows(2).for_each(|pair| pins.join(pair[0], pair[1]));
        }
        self.parts.iter().try_for_each(|part| bench.attach(part, pins))?;
        self.pins.iter().for_each(|(&pin, &setting)| pins.set(pin, setting));
        Ok(())
    }
}

impl Board {
    /// Rebuilds the board as `circuit` says, unless that is the one last fitted. What has been added since then stays
    /// in that case, and so does what an EEPROM holds.
    pub fn fit_circuit(&self, circuit: &Circuit) -> Result<()> {
        let is_fitted = self.with_machine(|machine| machine.state.soc.bench.circuit == *circuit);
        if is_fitted { Ok(()) } else { self.rebuild_circuit(circuit) }
    }

    pub fn rebuild_circuit(&self, circuit: &Circuit) -> Result<()> {
        let partner = circuit.second_board.as_ref().map(Partner::new).transpose()?;
        self.change_circuit(|bench, pins| {
            bench.remove_parts(pins);
            pins.clear_settings();
            (bench.circuit, bench.crystal_hz) = (circuit.clone(), None);
            circuit.add_to(bench, pins)
        })?;
        self.with_machine(|machine| machine.wire_to(partner));
        Ok(())
    }

    pub fn add_to_circuit(&self, more: &Circuit) -> Result<()> {
        let partner = more.second_board.as_ref().map(Partner::new).transpose()?;
        self.change_circuit(|bench, pins| more.add_to(bench, pins))?;
        if partner.is_some() {
            self.with_machine(|machine| machine.wire_to(partner));
        }
        Ok(())
    }

    pub fn set_pin(&self, pin: Pin, setting: PinSetting) {
        self.with_bench(|_, pins| pins.set(pin, setting));
    }

    pub fn pin(&self, pin: Pin) -> PinState {
        self.with_bench(|_, pins| pins.state(pin))
    }

    /// Makes all of a change or none of it.
    fn change_circuit(&self, change: impl FnOnce(&mut Bench, &mut Pins) -> Result<()>) -> Result<()> {
        let crystal_hz = self.with_bench(|bench, pins| {
            let mut changed = (bench.clone(), pins.clone());
            change(&mut changed.0, &mut changed.1)?;
            (*bench, *pins) = changed;
            Ok(bench.crystal_hz)
        })?;
        if crystal_hz.is_some() {
            self.fit_crystal(crystal_hz);
        }
        Ok(())
    }
}
