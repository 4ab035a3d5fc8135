//! Fits the parts that a user's circuit names.

use super::Bench;
use super::eeprom::{self, Eeprom};
use super::i2c_target::OnI2c;
use super::sensor::Sensor;
use super::sensor_models::{Device, MODELS, Model};
use crate::circuit::Part;
use crate::error::Result;
use crate::pins::{PinSetting, Pins, Pull};

/// The addresses that the I2C specification leaves to devices.
const ADDRESSES: std::ops::RangeInclusive<u8> = 0x08..=0x77;
/// Stands in for any device that firmware mostly writes to.
const GENERIC: &str = "registers";
/// The same, at the usual address of an OLED module.
const DISPLAY: &str = "display";
const DISPLAY_ADDRESS: u8 = 0x3C;
const MOST_PARTS: usize = 32;

/// The model's readings, with those that the part gives in place of the defaults.
fn values_of(part: &Part, model: &Model) -> Result<Vec<f64>> {
    let mut values: Vec<f64> = model.readings.iter().map(|reading| reading.default).collect();
    for (key, &value) in &part.readings {
        let keys = || model.readings.iter().map(|reading| reading.key);
        let index = keys().position(|known| known == key).ok_or_else(|| {
            part.refusal(format!("has no {key:?}"), format!("It has {}.", keys().collect::<Vec<_>>().join(", ")))
        })?;
        let (min, max) = (model.readings[index].min, model.readings[index].max);
        if !(min..=max).contains(&value) {
            return Err(part.refusal(format!("cannot read {key} = {value}"), format!("Give {min} to {max}.")));
        }
        values[index] = value;
    }
    Ok(values)
}

impl Bench {
    /// Fits a part with its pull-ups. A sensor that is already there only gets the new readings.
    pub(crate) fn attach(&mut self, part: &Part, pins: &mut Pins) -> Result<()> {
        let kind = part.name();
        let model = MODELS.iter().find(|model| model.name == kind);
        let memory = eeprom::KINDS.iter().find(|row| row.0 == kind);
        if model.is_none() && memory.is_none() && kind != GENERIC && kind != DISPLAY {
            let known: Vec<_> = MODELS
                .iter()
                .map(|model| model.name)
                .chain(eeprom::KINDS.map(|row| row.0))
                .chain([GENERIC])
                .chain(crate::parts::KINDS)
                .collect();
            return Err(part.refusal("is unknown", format!("The parts are {}.", known.join(", "))));
        }
        let (Some(scl), Some(sda), None) = (part.scl, part.sda, part.sck.or(part.mosi).or(part.miso).or(part.cs))
        else {
            return Err(part.refusal("is not on an I2C bus", "Give it the pins `scl` and `sda`, and no others."));
        };
        if kind == GENERIC && part.address.is_none() {
            return Err(part.refusal("has no usual address", "Give its 7-bit `address`."));
        }
        let usual = if kind == DISPLAY { DISPLAY_ADDRESS } else { eeprom::ADDRESS };
        let address = part.address.unwrap_or(model.map_or(usual, |model| model.address));
        if !ADDRESSES.contains(&address) {
            let hint = "Give the 7-bit address, from 0x08 to 0x77. ST's HAL takes twice that.";
            return Err(part.refusal(format!("cannot have the address {address:#x}"), hint));
        }
        if sda == scl {
            return Err(part.refusal(format!("has both SCL and SDA on {sda}"), "Give two pins."));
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
            return Err(part.refusal(format!("would share the address {address:#x}"), "Give it another `address`."));
        }
        if self.sensors.len() + self.eeproms.len() >= MOST_PARTS {
            return Err(part.refusal(format!("is one more than the {MOST_PARTS} that fit"), "Leave some out."));
        }
        let pull_up = |pins: &mut Pins| [scl, sda].map(|pin| pins.set(pin, PinSetting::Resistor(Pull::Up)));
        if let Some(model) = model {
            let mut device = Device::new(model);
            device.set_values(values_of(part, model)?);
            pull_up(pins);
            self.sensors.push(OnI2c::new(Sensor::new(device, address), sda, scl, pins));
        } else if let Some(&(_, size, page)) = memory {
            if let Some(key) = part.readings.keys().next() {
                return Err(part.refusal(format!("has no {key:?}"), "It takes `scl`, `sda` and `address`."));
            }
            pull_up(pins);
            self.eeproms.push(OnI2c::new(Eeprom::new(size, page, address), sda, scl, pins));
        } else {
            let registers = Eeprom::of_registers(part.registers()?, address);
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
