//! Registers, peripherals and pins described for someone with no board.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::pattern::fits;
use super::{Access, Chip, DmaVia, FieldRef, Function, OnWrite, Peripheral, Pinout, RegisterRef, debug_role};
use base::{Address, Error, Result};

/// A field with more enumerated values, such as a PLL's multiplier, shows only its first and last few.
const VALUES_SHOWN: usize = 16;

#[derive(Debug, Serialize, JsonSchema)]
pub struct RegisterInfo {
    pub name: String,
    pub address: Address,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Any side effect of reading or writing it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FieldInfo {
    pub name: String,
    pub bit_offset: u32,
    pub bit_width: u32,
    /// Only when its bits are not adjacent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mask: Option<Address>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, u32>,
    /// How many more enumerated values lie between those shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_values: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// How a peripheral is wired to the rest of the chip.
#[derive(Debug, Serialize, JsonSchema)]
pub struct PeripheralInfo {
    pub name: String,
    pub address: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_enable: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub interrupts: BTreeMap<String, u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dma: Vec<String>,
    /// On the F1, the field whose values are the pins' `remaps`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remap: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PinInfo {
    pub pin: String,
    #[serde(flatten)]
    pub function: Function,
}

impl RegisterRef<'_> {
    /// Describes a register with the given fields. `in_full` adds enumerated values and descriptions.
    pub fn info<'f>(self, fields: impl IntoIterator<Item = FieldRef<'f>>, in_full: bool) -> RegisterInfo {
        let writing = match (self.access, self.on_write()) {
            (Access::ReadOnly, _) => Some("read-only"),
            (Access::WriteOnly, _) => Some("write-only"),
            (_, OnWrite::OneClears) => Some("writing 1 clears a flag"),
            (_, OnWrite::ZeroClears) => Some("writing 0 clears a flag"),
            (_, OnWrite::OneActs) => Some("writing 0 to a bit does nothing"),
            _ => None,
        };
        let notes: Vec<_> =
            writing.map(str::to_owned).into_iter().chain(self.read_effect().map(|effect| effect.to_string())).collect();
        RegisterInfo {
            name: self.to_string(),
            address: Address(self.address()),
            fields: fields.into_iter().map(|field| field.info(in_full)).collect(),
            description: self.description.clone().filter(|_| in_full),
            note: (!notes.is_empty()).then(|| notes.join("; ")),
        }
    }
}

impl FieldRef<'_> {
    fn info(self, in_full: bool) -> FieldInfo {
        let values = if in_full { &self.values[..] } else { &[] };
        let hidden = VALUES_SHOWN / 2..values.len().saturating_sub(VALUES_SHOWN / 2);
        let shown = values.iter().enumerate().filter(|(position, _)| !hidden.contains(position));
        let adjacent = self.mask.leading_zeros() + self.width() + self.offset() == 32;
        FieldInfo {
            name: self.name.clone(),
            bit_offset: self.offset(),
            bit_width: self.width(),
            mask: (!adjacent).then_some(Address(self.mask)),
            values: shown.map(|(_, value)| value.clone()).collect(),
            more_values: (!hidden.is_empty()).then_some(hidden.len()),
            description: self.description.clone().filter(|_| in_full),
        }
    }
}

impl Chip {
    /// From the built-in table, also for a peripheral that was found in an SVD file.
    pub fn peripheral_info(&self, peripheral: &Peripheral) -> Option<PeripheralInfo> {
        let own =
            self.built_in_registers().peripheral(&peripheral.name).filter(|own| own.address == peripheral.address);
        let own = own.or_else(|| self.built_in_registers().peripheral_at(peripheral.address))?;
        let raised =
            self.interrupts().iter().filter(|one| own.interrupts.iter().any(|line| line.interrupt == one.name));
        let dma = own.dma.iter().map(|route| {
            let (DmaVia::Channel(via) | DmaVia::Mux(via) | DmaVia::Controller(via)) = &route.via;
            let streams = fits("F[247]*", self.part().unwrap_or_default());
            let via = via.replace("_CH", if streams { " stream " } else { " channel " });
            let selector =
                route.request.map(|request| format!(", {} {request}", if streams { "CHSEL" } else { "request" }));
            format!("{}: {via}{}", route.signal, selector.unwrap_or_default())
        });
        Some(PeripheralInfo {
            name: peripheral.name.clone(),
            address: Address(peripheral.address),
            description: peripheral.description.clone(),
            clock_enable: own
                .clock
                .as_ref()
                .and_then(|clock| self.rcc_field(clock.enable.as_ref()?))
                .map(|gate| gate.to_string()),
            interrupts: raised.map(|one| (one.name.clone(), one.number)).collect(),
            dma: dma.collect(),
            remap: own.remap.as_ref().map(|remap| format!("AFIO.{}.{}", remap.field.register, remap.field.field)),
        })
    }
}

impl Pinout {
    /// What a pin can do, or which pins can carry a signal (`SPI1_SCK`), any signal of a peripheral (`SPI1`), or a
    /// signal of any peripheral of a kind (`SPI_SCK`). Given both, what fits both.
    pub fn search(&self, pin: Option<&str>, signal: Option<&str>) -> Result<Vec<PinInfo>> {
        let find_pin = |spelling: &str| {
            let lacking = || Error::invalid_argument(format!("this part has no pin `{spelling}`"));
            self.pin(spelling).ok_or_else(|| lacking().suggest(spelling, self.pins().iter().map(|pin| &pin.name)))
        };
        let pin = pin.map(find_pin).transpose()?;
        let mut found: Vec<_> = self.functions().collect();
        if let Some(signal) = signal {
            let wanted = signal.trim().to_ascii_uppercase().replace(['.', ' '], "_");
            let is_it = |own: &str| {
                let (unit, line) = own.split_once('_').unwrap_or((own, ""));
                let kind = unit.trim_end_matches(|c: char| c.is_ascii_digit());
                own == wanted
                    || own.starts_with(&format!("{wanted}_"))
                    || format!("{kind}_{line}") == wanted
                    || line.split('-').any(|name| name.replace('_', "") == wanted.replace('_', ""))
                    || (debug_role(own).is_some() && debug_role(own) == debug_role(&wanted))
            };
            found.retain(|(_, function)| is_it(&function.signal.to_ascii_uppercase()));
            if found.is_empty() {
                let error = Error::invalid_argument(format!("no pin of this part carries `{signal}`"));
                return Err(error.suggest(signal, self.functions().map(|(_, function)| &function.signal)));
            }
        }
        found.retain(|(own, _)| pin.is_none_or(|pin| pin.name == own.name));
        Ok(found
            .into_iter()
            .map(|(pin, function)| PinInfo { pin: pin.name.clone(), function: function.clone() })
            .collect())
    }
}
