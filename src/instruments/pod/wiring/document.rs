//! A wiring profile as a JSON or TOML document.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Role, Signal, Wiring, pin_number};
use crate::instruments::pod::{Channel, IoVoltage};
use base::{Error, Result, parse_number, text};

const VERSION: u64 = 1;
const SETTINGS: [&str; 8] =
    ["version", "la_mv", "efuse", "uart_baud", "i2c_addr", "swd_nreset", "swd_target", "signals"];
const SIGNAL_KEYS: [&str; 5] = ["name", "la", "direction", "active_low", "description"];
/// An error lists at most this many problems.
const PROBLEMS_SHOWN: usize = 12;

pub type Fields = serde_json::Map<String, Value>;

pub fn read(text: &str) -> Result<Fields> {
    let parsed = match text.trim_start().chars().next() {
        None => Err("it is empty".into()),
        Some('{' | '/') => serde_json::from_str(text).map_err(|cause| cause.to_string()),
        Some(_) => toml::from_str(text).map_err(|cause| cause.to_string()),
    };
    table(parsed.map_err(|cause| refuse(&format!("{cause:.400}")))?)
}

pub fn table(document: Value) -> Result<Fields> {
    match document {
        Value::Object(fields) => Ok(fields),
        _ => Err(refuse("it is not a table of keys")),
    }
}

fn refuse(problems: &str) -> Error {
    Error::invalid_argument(format!("bad wiring profile: {problems}"))
        .hint("Correct it. The resource benchpod://help lists the keys.")
}

fn typed<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|cause| Error::invalid_argument(cause.to_string()))
}

fn ensure(holds: bool, otherwise: impl Into<String>) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid_argument(otherwise)) }
}

impl Wiring {
    /// Reports all problems together. A pin that the profile uses is taken from any role that only had it by default.
    pub fn from_fields(fields: Fields, source: &str) -> Result<Self> {
        if let Some(version) = fields.get("version").filter(|version| **version != VERSION) {
            return Err(refuse(&format!(
                "it has version {:.20}, and only version {VERSION} is known",
                version.to_string()
            ))
            .hint(match version.as_u64() {
                Some(2..) => "Update stm32-mcp to read it.",
                _ => "Write the version as 1, with no quotes or point.",
            }));
        }
        let mut wiring = Self { source: source.into(), ..Self::default() };
        let mut defaults = std::mem::take(&mut wiring.roles);
        let mut problems = Vec::new();
        let mut note = |place: &str, outcome: Result<()>| {
            problems.extend(outcome.err().map(|problem| format!("{place:.40}: {:.160}", problem.message)));
        };
        for (key, value) in &fields {
            match (Role::all().find(|role| role.to_string() == *key), value) {
                (Some(role), _) => {
                    defaults.remove(&role);
                    note(key, wiring.set_role(role, value));
                }
                (None, Value::Array(signals)) if key == "signals" => {
                    for (index, signal) in signals.iter().enumerate() {
                        note(&format!("signals[{index}]"), wiring.add_signal(signal));
                    }
                }
                (None, _) => note(key, wiring.set(key, value)),
            }
        }
        if !problems.is_empty() {
            problems.truncate(PROBLEMS_SHOWN);
            return Err(refuse(&problems.join("; ")));
        }
        defaults.retain(|_, pin| wiring.name_of(*pin).is_none());
        wiring.roles.extend(defaults);
        Ok(wiring)
    }

    /// The cloud's editor may know keys that we do not, and nobody here can correct them, so they are passed over.
    pub fn from_cloud(profile: Value) -> Result<Self> {
        let mut fields = table(profile)?;
        let is_role = |key: &str| Role::all().any(|role| role.to_string() == key);
        fields.retain(|key, _| SETTINGS.contains(&key.as_str()) || key.starts_with("loop_input_") || is_role(key));
        for signal in fields.get_mut("signals").and_then(Value::as_array_mut).into_iter().flatten() {
            signal
                .as_object_mut()
                .into_iter()
                .for_each(|signal| signal.retain(|key, _| SIGNAL_KEYS.contains(&key.as_str())));
        }
        Self::from_fields(fields, Self::FROM_CLOUD)
    }

    /// Every role is spelled out, so that the vendor's tools read the same wiring.
    pub fn fields(&self) -> Fields {
        let settings = [
            ("version", json!(VERSION)),
            ("la_mv", json!(self.io_voltage.map(|voltage| voltage as u16))),
            ("efuse", json!(self.rail)),
            ("uart_baud", json!(self.uart_baud)),
            ("i2c_addr", json!(format!("{:#04x}", self.i2c_address))),
            ("swd_nreset", json!(self.swd_nreset)),
        ];
        let settings =
            settings.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.into(), value));
        let roles = Role::all().map(|role| (role.to_string(), json!(self.wired(role))));
        settings.chain(roles).chain([("signals".into(), json!(self.signals))]).chain(self.foreign.clone()).collect()
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        match key {
            _ if key == "swd_target" || key.starts_with("loop_input_") => {
                self.foreign.insert(key.into(), value.clone());
            }
            _ if key == "version" || (value.is_null() && SETTINGS.contains(&key)) => {}
            "la_mv" => {
                let voltage = IoVoltage::from_volts(typed::<f64>(value)? / 1e3);
                self.io_voltage = Some(voltage.map_err(|_| Error::invalid_argument("must be 1800 or 3300"))?);
            }
            "efuse" => self.rail = typed(value)?,
            "swd_nreset" => self.swd_nreset = typed(value)?,
            "uart_baud" => {
                self.uart_baud = typed(value)?;
                ensure(Self::BAUD_RATES.contains(&self.uart_baud), format!("must be in {:?}", Self::BAUD_RATES))?;
            }
            "i2c_addr" => {
                let address = value.as_str().map_or(value.as_u64(), parse_number);
                let address = address.filter(|address| (0x03..=0x77).contains(address));
                self.i2c_address = address.ok_or_else(|| Error::invalid_argument("must be 0x03 to 0x77"))? as u8;
            }
            "signals" => return Err(Error::invalid_argument("must be a list")),
            _ => {
                let known = SETTINGS.into_iter().map(String::from).chain(Role::all().map(|role| role.to_string()));
                let nearest = text::nearest(key, known).into_iter().next();
                let suggestion = nearest.map(|name| format!(", did you mean {name}?")).unwrap_or_default();
                return Err(Error::invalid_argument(format!("unknown key{suggestion}")));
            }
        }
        Ok(())
    }

    fn set_role(&mut self, role: Role, value: &Value) -> Result<()> {
        // TOML has no null, so `false` also means unwired.
        if !matches!(value, Value::Null | Value::Bool(false)) {
            let pin = typed(value)?;
            self.check_free(pin)?;
            self.roles.insert(role, pin);
        }
        Ok(())
    }

    fn add_signal(&mut self, value: &Value) -> Result<()> {
        let signal: Signal = typed(value)?;
        let name = signal.name.as_str();
        let well_formed = name.len() <= 32
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure(well_formed, "a name is a letter and up to 31 more letters, digits or underscores")?;
        let mut taken =
            Role::all().map(|role| role.to_string()).chain(self.signals.iter().map(|other| other.name.clone()));
        let names_another_pin = pin_number(name).is_some_and(|number| number != u64::from(signal.la.number()));
        ensure(
            !names_another_pin && !taken.any(|other| other.eq_ignore_ascii_case(name)),
            format!("the name {name} is taken"),
        )?;
        self.check_free(signal.la)?;
        self.signals.push(signal);
        Ok(())
    }

    fn check_free(&self, pin: Channel) -> Result<()> {
        self.name_of(pin).map_or(Ok(()), |other| Err(Error::invalid_argument(format!("{pin} is already {other}"))))
    }
}
