//! The emulated I2C sensor and GPS receiver.

use std::path::Path;

use super::Instruments;
use crate::instruments::pod::{Definition, Emulation, GpsFix, GpsSettings, Readings, Role};
use crate::limits;
use base::{Error, ErrorCode, Result, files, text};

/// Where definitions are looked for in the first root. The vendor's library has this layout.
const DEFINITION_FOLDERS: [&str; 3] = ["sensors", "sensors/i2c", "sensors/uart"];
const GPS_DEFINITION: &str = "gps_nmea";

/// A field that is `None` comes from the wiring profile.
#[derive(Clone, Debug, Default)]
pub struct SensorRequest {
    pub sensor: String,
    pub sda: Option<String>,
    pub scl: Option<String>,
    pub address: Option<u8>,
    pub readings: Readings,
}

impl Instruments<'_> {
    /// Replaces any other sensor, and pulls the bus up where the pod can.
    pub fn start_sensor(&self, request: &SensorRequest) -> Result<()> {
        let sensor = request.sensor.to_ascii_lowercase();
        self.check_readings(&sensor, &request.readings)?;
        let (definition, wiring) = (self.definition_of(&sensor)?, self.wired()?);
        let sda = wiring.pin_or(request.sda.as_deref(), Role::I2cSda)?;
        let scl = wiring.pin_or(request.scl.as_deref(), Role::I2cScl)?;
        let usual = matches!(sensor.as_str(), "bmp280" | "bme280").then_some(wiring.i2c_address);
        definition.map_or(Ok(()), |definition| self.commands.define(Emulation::Sensor, &definition))?;
        self.commands.start_sensor(&sensor, sda, scl, request.address.or(usual))?;
        if !request.readings.is_empty() {
            // If the readings are refused, the sensor stops, so that the firmware does not read its defaults.
            let stop = |cause| self.commands.stop_emulation(Emulation::Sensor).and(Err(cause));
            self.commands.set_sensor(&request.readings).or_else(stop)?;
        }
        for pin in [sda, scl] {
            if !pin.has_pull_up() || self.commands.set_pull(pin, true).is_err() {
                self.bench.note(format!("The pod cannot pull {pin} up, so the board must."));
            }
        }
        Ok(())
    }

    pub fn set_sensor(&self, readings: &Readings) -> Result<()> {
        let sensor = self.commands.sensor_status()?.sensor.filter(|_| self.keeps_outputs());
        let sensor = sensor.ok_or_else(|| Error::invalid_argument("no sensor is running").hint("Start one first."))?;
        self.check_readings(&sensor, readings)?;
        self.commands.set_sensor(readings)
    }

    /// Replaces any other receiver. `tx` is the pin that it sends on.
    pub fn start_gps(&self, tx: &str, baud: u32, rate_hz: u32, sentences: Option<&str>, fix: &GpsFix) -> Result<()> {
        let definition = self.definition_of(GPS_DEFINITION)?;
        let settings = GpsSettings { tx: self.wired()?.pin(tx)?, baud, rate_hz, sentences: sentences.map(Into::into) };
        self.commands.start_gps(&settings, fix, definition.as_ref())
    }

    pub fn set_gps(&self, fix: &GpsFix) -> Result<()> {
        let is_active = &self.commands.report_on(Emulation::Gps)?["active"];
        if !self.keeps_outputs() || (*is_active != true && *is_active != 1) {
            return Err(Error::invalid_argument("no GPS receiver is running").hint("Start one first."));
        }
        self.commands.set_gps(fix)
    }

    /// A pod that takes definitions checks the readings itself.
    fn check_readings(&self, sensor: &str, readings: &Readings) -> Result<()> {
        if self.commands.takes_definitions()? {
            return Ok(());
        }
        let models = self.commands.sensor_models()?;
        let Some(model) = models.iter().find(|model| model.sensor == sensor) else {
            let names: Vec<&str> = models.iter().map(|model| model.sensor.as_str()).collect();
            return Err(Error::invalid_argument(format!("the pod cannot emulate a `{sensor:.40}`"))
                .hint(format!("It has {}.", names.join(", "))));
        };
        match readings.keys().find(|name| !model.readings.contains(name)) {
            Some(name) => Err(Error::invalid_argument(format!("a {sensor} has no reading `{name:.40}`"))
                .hint(format!("It has {}.", model.readings.join(", ")))),
            None => Ok(()),
        }
    }

    /// `None` for a pod whose models are built in.
    fn definition_of(&self, model: &str) -> Result<Option<Definition>> {
        if !self.commands.takes_definitions()? {
            return Ok(None);
        }
        let roots = &self.bench.settings.roots;
        let files_in =
            |folder| ["yaml", "json"].map(|extension| Path::new(folder).join(format!("{model}.{extension}")));
        let found = DEFINITION_FOLDERS.into_iter().flat_map(files_in).find(|path| roots.base().join(path).is_file());
        let path = roots.readable(found.ok_or_else(|| {
            Error::new(ErrorCode::FileNotFound, format!("this pod's firmware needs a definition of the {model:.40}")).hint(format!(
                "Put it in sensors/{model:.40}.yaml. The vendor's are in github.com/embeddedci-com/benchpod-sensors."
            ))
        })?)?;
        let text = text::decode(&files::read(&path, limits::MAX_POD_SETTINGS_BYTES)?).0;
        Definition::parse(&text).map(Some).map_err(|error| error.context(roots.display(&path)))
    }
}
