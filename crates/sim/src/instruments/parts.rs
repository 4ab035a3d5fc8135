//! Fits the parts that a user's circuit names.

use super::Bench;
use super::eeprom::{self, Eeprom};
use super::i2c_target::OnI2c;
use super::sensor::Sensor;
use super::sensor_models::{Device, MODELS, Model};
use crate::circuit::Part;
use crate::error::{Error, Result};
use crate::pins::{PinSetting, Pins, Pull};

/// The addresses that the I2C specification leaves to devices.
const ADDRESSES: std::ops::RangeInclusive<u8> = 0x08..=0x77;
/// Stands in for any device, such as a display, that firmware mostly writes to.
const GENERIC: &str = "registers";
const MOST_PARTS: usize = 32;

fn refusal(part: &Part, cause: impl std::fmt::Display, hint: impl Into<String>) -> Error {
    Error::BadCircuit(format!("the part {:?} {cause}", part.kind), hint.into())
}

/// The model's readings, with those that the part gives in place of the defaults.
fn values_of(part: &Part, model: &Model) -> Result<Vec<f64>> {
    let mut values: Vec<f64> = model.readings.iter().map(|reading| reading.default).collect();
    for (key, &value) in &part.readings {
        let keys = || model.readings.iter().map(|reading| reading.key);
        let index = keys().position(|known| known == key).ok_or_else(|| {
            refusal(part, format!("has no {key:?}"), format!("It has {}.", keys().collect::<Vec<_>>().join(", ")))
        })?;
        let (min, max) = (model.readings[index].min, model.readings[index].max);
        if !(min..=max).contains(&value) {
            return Err(refusal(part, format!("cannot read {key} = {value}"), format!("Give {min} to {max}.")));
        }
        values[index] = value;
    }
    Ok(values)
}

/// A generic part's registers, which its keys name as in `0x75 = 0x68`.
fn registers_of(part: &Part) -> Result<[u8; 256]> {
    let mut registers = [0; 256];
    for (key, &value) in &part.readings {
        let register = key.strip_prefix("0x").and_then(|digits| u8::from_str_radix(digits, 16).ok());
        let register = register.filter(|_| f64::from(value as u8) == value).ok_or_else(|| {
            refusal(part, format!("cannot have {key} = {value}"), "Give a register and a byte, as in 0x75 = 0x68.")
        })?;
        registers[usize::from(register)] = value as u8;
    }
    Ok(registers)
}

impl Bench {
    /// Fits a part with its pull-ups. A sensor that is already there only gets the new readings.
    pub(crate) fn attach(&mut self, part: &Part, pins: &mut Pins) -> Result<()> {
        let Part { sda, scl, .. } = *part;
        let kind = part.kind.trim().to_ascii_lowercase();
        let model = MODELS.iter().find(|model| model.name == kind);
        let memory = eeprom::KINDS.iter().find(|row| row.0 == kind);
        if model.is_none() && memory.is_none() && kind != GENERIC {
            let known: Vec<_> =
                MODELS.iter().map(|model| model.name).chain(eeprom::KINDS.map(|row| row.0)).chain([GENERIC]).collect();
            return Err(refusal(part, "is unknown", format!("The parts are {}.", known.join(", "))));
        }
        if kind == GENERIC && part.address.is_none() {
            return Err(refusal(part, "has no usual address", "Give its 7-bit `address`."));
        }
        let address = part.address.unwrap_or(model.map_or(eeprom::ADDRESS, |model| model.address));
        if !ADDRESSES.contains(&address) {
            let hint = "Give the 7-bit address, from 0x08 to 0x77. ST's HAL takes twice that.";
            return Err(refusal(part, format!("cannot have the address {address:#x}"), hint));
        }
        if sda == scl {
            return Err(refusal(part, format!("has both SCL and SDA on {sda}"), "Give two pins."));
        }
        let sensor = self.sensors.iter_mut().find(|it| it.pins() == [sda, scl] && it.part.address == address);
        let is_taken =
            sensor.is_some() || self.eeproms.iter().any(|it| it.pins() == [sda, scl] && it.part.address == address);
        if let Some(sensor) = sensor.filter(|sensor| Some(sensor.part.device.model) == model) {
            let device = &mut sensor.part.device;
            device.set_values(values_of(part, device.model)?);
            return Ok(());
        }
        if is_taken {
            return Err(refusal(part, format!("would share the address {address:#x}"), "Give it another `address`."));
        }
        if self.sensors.len() + self.eeproms.len() >= MOST_PARTS {
            return Err(refusal(part, format!("is one more than the {MOST_PARTS} that fit"), "Leave some out."));
        }
        let pull_up = |pins: &mut Pins| [scl, sda].map(|pin| pins.set(pin, PinSetting::Resistor(Pull::Up)));
        if let Some(model) = model {
            let mut device = Device::new(model);
            device.set_values(values_of(part, model)?);
            pull_up(pins);
            self.sensors.push(OnI2c::new(Sensor::new(device, address), sda, scl, pins));
        } else if let Some(&(_, size, page)) = memory {
            if let Some(key) = part.readings.keys().next() {
                return Err(refusal(part, format!("has no {key:?}"), "It takes `scl`, `sda` and `address`."));
            }
            pull_up(pins);
            self.eeproms.push(OnI2c::new(Eeprom::new(size, page, address), sda, scl, pins));
        } else {
            let registers = Eeprom::of_registers(registers_of(part)?, address);
            pull_up(pins);
            self.eeproms.push(OnI2c::new(registers, sda, scl, pins));
        }
        self.listen(pins);
        Ok(())
    }

    pub(crate) fn remove_parts(&mut self, pins: &mut Pins) {
        self.sensors.clear();
        self.eeproms.clear();
        self.listen(pins);
    }
}
