//! The board around the chip, as a user describes it: a crystal, wires, levels and parts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Deserializer, de};

use crate::board::Board;
use crate::error::{Error, Result};
use crate::instruments::Bench;
use crate::parts::Parts;
use crate::pins::{Pin, PinSetting, PinState, Pins};
use crate::second_board::{Partner, SecondBoard};

const CRYSTALS_HZ: RangeInclusive<u32> = 1_000_000..=50_000_000;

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

/// Something that is wired to the chip. Which of the pins it needs depends on its kind.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Part {
    #[serde(rename = "type")]
    pub kind: String,
    pub scl: Option<Pin>,
    pub sda: Option<Pin>,
    pub address: Option<u8>,
    pub sck: Option<Pin>,
    pub mosi: Option<Pin>,
    pub miso: Option<Pin>,
    pub cs: Option<Pin>,
    #[serde(flatten)]
    pub readings: BTreeMap<String, f64>,
}

impl Part {
    pub(crate) fn name(&self) -> String {
        self.kind.trim().to_ascii_lowercase()
    }

    pub(crate) fn refusal(&self, cause: impl std::fmt::Display, hint: impl Into<String>) -> Error {
        Error::BadCircuit(format!("the part {:?} {cause}", self.kind), hint.into())
    }

    /// Refuses any key but these.
    pub(crate) fn check_keys(&self, known: &[&str]) -> Result<()> {
        let pins = [self.scl, self.sda, self.sck, self.mosi, self.miso, self.cs];
        let named = ["scl", "sda", "sck", "mosi", "miso", "cs"]
            .into_iter()
            .zip(pins)
            .filter_map(|(key, pin)| pin.and(Some(key)));
        let mut keys = named.chain(self.address.map(|_| "address")).chain(self.readings.keys().map(String::as_str));
        keys.find(|key| !known.contains(key)).map_or(Ok(()), |key| {
            Err(self.refusal(format!("has no {key:?}"), format!("Wired this way, it takes {}.", known.join(", "))))
        })
    }

    pub(crate) fn number(&self, key: &str, range: RangeInclusive<u32>, default: Option<u32>) -> Result<u32> {
        let value = self.readings.get(key).copied().or(default.map(f64::from));
        let whole = value.filter(|value| value.fract() == 0.0 && range.contains(&(*value as u32)));
        let hint = format!("Give a whole number from {} to {}.", range.start(), range.end());
        whole.map(|value| value as u32).ok_or_else(|| self.refusal(format!("needs a valid {key:?}"), hint))
    }

    /// A generic part's registers, which its keys name as in `0x75 = 0x68`.
    pub(crate) fn registers(&self) -> Result<[u8; 256]> {
        let mut registers = [0; 256];
        for (key, &value) in &self.readings {
            let register = key.strip_prefix("0x").and_then(|digits| u8::from_str_radix(digits, 16).ok());
            let register = register.filter(|_| f64::from(value as u8) == value).ok_or_else(|| {
                self.refusal(format!("cannot have {key} = {value}"), "Give a register and a byte, as in 0x75 = 0x68.")
            })?;
            registers[usize::from(register)] = value as u8;
        }
        Ok(registers)
    }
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
        for part in &self.parts {
            if Parts::takes(part) { bench.parts.attach(part, pins) } else { bench.attach(part, pins) }?;
        }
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
            bench.parts.clear(pins);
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
        self.change(0, move |machine| {
            machine.state.soc.pins.set(pin, setting);
            machine.with_soc(|soc| soc.follow_bench());
        });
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
