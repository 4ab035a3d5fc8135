//! The wiring profile: which pin of the pod goes where on the board. The pod itself knows only pin numbers.
//!
//! Users keep profiles in files, in the format of the pod's vendor. Version 1 must stay readable for ever.

mod document;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Channel, IoVoltage, Rail};
use crate::limits;
use crate::settings::Settings;
use base::{Error, ErrorCode, Means, Result, files, text};

/// Where a profile is saved when the operator named no file.
const FILE_NAME: &str = "bench-wiring.json";
const MANIFEST_NAME: &str = "stm32-mcp.toml";

/// A pin with a fixed job. UART directions are the pod's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    UartRx,
    UartTx,
    I2cSda,
    I2cScl,
    SwdSwclk,
    SwdSwdio,
    SpiSclk,
    SpiMosi,
    SpiMiso,
    SpiCs,
}

impl Role {
    const DEFAULT_PINS: [(Self, Option<u64>); 10] = [
        (Self::UartRx, Some(5)),
        (Self::UartTx, Some(4)),
        (Self::I2cSda, Some(1)),
        (Self::I2cScl, Some(2)),
        (Self::SwdSwclk, Some(11)),
        (Self::SwdSwdio, Some(12)),
        (Self::SpiSclk, None),
        (Self::SpiMosi, None),
        (Self::SpiMiso, None),
        (Self::SpiCs, None),
    ];

    fn all() -> impl Iterator<Item = Self> {
        Self::DEFAULT_PINS.into_iter().map(|(role, _)| role)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Seen from the pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Input,
    Output,
    OpenDrain,
    Bidir,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    pub name: String,
    pub la: Channel,
    #[serde(default)]
    pub direction: Direction,
    #[serde(default)]
    pub active_low: bool,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wiring {
    /// The file or call that it came from, as shown in results.
    pub source: String,
    pub io_voltage: Option<IoVoltage>,
    pub rail: Rail,
    pub uart_baud: u32,
    pub i2c_address: u8,
    pub swd_nreset: bool,
    pub signals: Vec<Signal>,
    roles: BTreeMap<Role, Channel>,
    /// Keys that only the vendor's tools use, kept so that saving loses nothing.
    foreign: document::Fields,
}

impl Default for Wiring {
    fn default() -> Self {
        let wired = |(role, pin): (Role, Option<u64>)| Some((role, Channel::try_from(pin?).ok()?));
        Self {
            source: Self::DEFAULTS.into(),
            io_voltage: None,
            rail: Rail::Usb,
            uart_baud: 115_200,
            i2c_address: 0x76,
            swd_nreset: false,
            signals: Vec::new(),
            roles: Role::DEFAULT_PINS.into_iter().filter_map(wired).collect(),
            foreign: document::Fields::new(),
        }
    }
}

impl Wiring {
    pub const BAUD_RATES: RangeInclusive<u32> = 300..=4_000_000;
    // The sources of a profile that are no file and no call.
    pub const DEFAULTS: &str = "defaults";
    pub const SIMULATED: &str = "the simulated bench";
    pub const FROM_CLOUD: &str = "the cloud";

    /// The operator's file, else `bench-wiring.json` or the `[wiring]` of `stm32-mcp.toml` in the first root.
    pub(super) fn stored(settings: &Settings) -> Result<Option<Self>> {
        if let Some(named) = &settings.bench.wiring_file {
            return Self::load(named).map(Some);
        }
        for name in [FILE_NAME, MANIFEST_NAME] {
            let path = settings.roots.base().join(name);
            if path.exists() {
                let wiring = Self::load(&settings.roots.readable(&path)?)?;
                return Ok(Some(wiring).filter(|wiring| !wiring.is_default()));
            }
        }
        Ok(None)
    }

    pub(super) fn of_simulated_bench() -> Result<Self> {
        Self::parse(include_str!("../simulated-wiring.json"), Self::SIMULATED)
    }

    /// Reads JSON or TOML. A project's manifest with no `[wiring]` gives the defaults.
    pub fn load(path: &Path) -> Result<Self> {
        let (text, source) =
            (text::decode(&files::read(path, limits::MAX_WIRING_BYTES)?).0, path.display().to_string());
        let in_file =
            |error: Error| Error::new(ErrorCode::InvalidFile, error.message).hint(error.hint).context(&source);
        let mut fields = document::read(&text).map_err(in_file)?;
        if path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(MANIFEST_NAME)) {
            match fields.remove("wiring") {
                Some(table) => fields = document::table(table).map_err(in_file)?,
                None => return Ok(Self::default()),
            }
        }
        Self::from_fields(fields, &source).map_err(in_file)
    }

    pub fn parse(text: &str, source: &str) -> Result<Self> {
        Self::from_fields(document::read(text)?, source)
    }

    /// Writes it where it will be found next time, and returns that path and the backup of the file it replaced.
    pub fn save(&self, settings: &Settings) -> Result<(PathBuf, Option<PathBuf>)> {
        settings.policy.check_change("saving the wiring profile")?;
        let path = settings.roots.writable(settings.bench.wiring_file.as_deref().unwrap_or(Path::new(FILE_NAME)))?;
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            let message = format!("saving would lose the comments and layout of {}", path.display());
            return Err(
                Error::new(ErrorCode::Unsupported, message).hint("Edit that file, or name a .json file with --wiring.")
            );
        }
        if path.exists() {
            // A file that cannot be read is never overwritten: it may be a later version, or have a typo.
            Self::load(&path)
                .map_err(|error| error.hint("It was left as it is. Repair or remove it, then save again."))?;
        }
        let backup = files::save(&path, format!("{:#}\n", serde_json::Value::Object(self.fields())).as_bytes())?;
        Ok((path, backup))
    }

    /// Whether this is the default wiring, which no profile has confirmed.
    pub fn is_default(&self) -> bool {
        self.source == Self::DEFAULTS
    }

    pub fn wired(&self, role: Role) -> Option<Channel> {
        self.roles.get(&role).copied()
    }

    pub fn role(&self, role: Role) -> Result<Channel> {
        self.wired(role).ok_or_else(|| {
            Error::invalid_argument(format!("the wiring profile has no {role}"))
                .hint_by(Means::SetUpBench, "Give the pin, or add it to the profile.")
        })
    }

    /// The pin that a number, `LA5`, a role or a signal's name means, in any case.
    pub fn pin(&self, name: &str) -> Result<Channel> {
        let name = name.trim();
        if let Some(number) = pin_number(name) {
            return Channel::try_from(number);
        }
        if let Some(role) = Role::all().find(|role| role.to_string().eq_ignore_ascii_case(name)) {
            return self.role(role);
        }
        let signal = self.signals.iter().find(|signal| signal.name.eq_ignore_ascii_case(name));
        signal.map(|signal| signal.la).ok_or_else(|| {
            let names: Vec<String> = Channel::all().filter_map(|pin| self.name_of(pin)).collect();
            Error::invalid_argument(format!("the wiring profile has no pin called `{name:.40}`"))
                .hint(format!("Give 1 to 14, or one of {}.", names.join(", ")))
        })
    }

    /// The pin named, else that of the role.
    pub fn pin_or(&self, name: Option<&str>, role: Role) -> Result<Channel> {
        name.map_or_else(|| self.role(role), |name| self.pin(name))
    }

    pub fn signal_on(&self, pin: Channel) -> Option<&Signal> {
        self.signals.iter().find(|signal| signal.la == pin)
    }

    pub fn name_of(&self, pin: Channel) -> Option<String> {
        let role = self.roles.iter().find(|(_, wired)| **wired == pin).map(|(role, _)| role.to_string());
        role.or_else(|| self.signal_on(pin).map(|signal| signal.name.clone()))
    }

    /// Its name if it has one, else its number.
    pub fn label(&self, pin: Channel) -> String {
        self.name_of(pin).unwrap_or_else(|| pin.to_string())
    }
}

fn pin_number(name: &str) -> Option<u64> {
    name.to_ascii_uppercase().trim_start_matches("LA").parse().ok()
}
