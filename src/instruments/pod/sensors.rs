//! The pod as an I2C sensor and as a GPS receiver.
//!
//! Up to firmware 3.10.1 their models are built in. Later firmware has none, and compiles a definition that we upload.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::{flag, garbled};
use super::link::Traffic;
use super::{Channel, Commands, Feature};
use base::{Error, ErrorCode, Result};

/// A piece of a definition, which fits in one command as base64.
const DEFINITION_BLOCK_BYTES: usize = 720;
const NMEA_SENTENCES: [&str; 6] = ["RMC", "VTG", "GGA", "GSA", "GSV", "GLL"];

/// A sensor's readings by name, such as `temperature_c`.
pub type Readings = BTreeMap<String, f64>;

/// A sensor's model, as the JSON text that a pod compiles.
pub struct Definition(String);

impl Definition {
    /// Reads YAML or JSON.
    pub fn parse(text: &str) -> Result<Self> {
        let refuse = |cause: String| Error::new(ErrorCode::InvalidFile, format!("{cause:.300}"));
        crate::limits::check_settings(text).map_err(refuse)?;
        let document: yaml_serde::Value = yaml_serde::from_str(text).map_err(|cause| refuse(cause.to_string()))?;
        serde_json::to_string(&document).map(Self).map_err(|cause| refuse(cause.to_string()))
    }
}

/// One of each can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Emulation {
    Sensor,
    Gps,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SensorModel {
    pub sensor: String,
    pub readings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SensorStatus {
    #[serde(deserialize_with = "flag")]
    pub active: bool,
    #[serde(alias = "type", skip_serializing_if = "Option::is_none")]
    pub sensor: Option<String>,
    #[serde(alias = "addr", skip_serializing_if = "Option::is_none")]
    pub address: Option<u8>,
    /// Rises when the firmware addresses the sensor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transactions: Option<u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: Readings,
}

// What is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GpsFix {
    pub latitude_deg: Option<f64>,
    pub longitude_deg: Option<f64>,
    pub altitude_m: Option<f64>,
    pub speed_kmh: Option<f64>,
    pub course_deg: Option<f64>,
    /// 0 to 12
    pub satellites: Option<u8>,
    pub hdop: Option<f64>,
    /// 0 none, 1 GPS, 2 differential
    pub fix: Option<u8>,
    /// Such as 2030-01-31T12:00:00Z; it then runs on
    pub utc: Option<String>,
}

#[derive(Clone, Debug)]
pub struct GpsSettings {
    pub tx: Channel,
    pub baud: u32,
    pub rate_hz: u32,
    /// With commas between. With none, all are sent.
    pub sentences: Option<String>,
}

impl GpsFix {
    /// The fields that are given, if all are in range.
    fn fields(&self) -> Result<Value> {
        let mut fields = json!(self);
        for (name, range) in [
            ("latitude_deg", -90.0..=90.0),
            ("longitude_deg", -180.0..=180.0),
            ("speed_kmh", 0.0..=2000.0),
            ("course_deg", 0.0..=360.0),
            ("satellites", 0.0..=12.0),
            ("hdop", 0.5..=99.0),
            ("fix", 0.0..=2.0),
        ] {
            if fields[name].as_f64().is_some_and(|value| !range.contains(&value)) {
                return Err(Error::invalid_argument(format!("`{name}` is {} to {}", range.start(), range.end())));
            }
        }
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        Ok(fields)
    }
}

impl Commands<'_> {
    /// Whether the pod needs a definition for each thing that it emulates.
    pub fn takes_definitions(&self) -> Result<bool> {
        self.check_level().map(|()| self.pod.takes_definitions.load(Ordering::Relaxed))
    }

    /// The built-in models, as the pod describes them.
    pub fn sensor_types(&self) -> Result<Vec<Value>> {
        #[derive(Deserialize)]
        struct Reply {
            types: Vec<Value>,
        }
        let status = self.status()?;
        if status.has(Feature::SensorModels) {
            return self.ask::<Reply>(json!({"cmd": "sensor_types"})).map(|reply| reply.types);
        }
        let first_model = json!({"type": "bmp280", "params": [{"key": "temperature_c"}, {"key": "pressure_pa"}]});
        Ok(Vec::from_iter((!status.has(Feature::Definitions)).then_some(first_model)))
    }

    pub fn sensor_models(&self) -> Result<Vec<SensorModel>> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let model = |model: &Value| SensorModel {
            sensor: text(&model["type"]),
            readings: model["params"].as_array().into_iter().flatten().map(|reading| text(&reading["key"])).collect(),
        };
        Ok(self.sensor_types()?.iter().map(model).collect())
    }

    /// Uploads the definition that the next start uses.
    pub fn define(&self, instance: Emulation, Definition(text): &Definition) -> Result<()> {
        text.as_bytes().chunks(DEFINITION_BLOCK_BYTES).enumerate().try_for_each(|(index, block)| {
            self.tell(json!({
                "cmd": "sensor_define", "instance": instance, "offset": index * DEFINITION_BLOCK_BYTES,
                "total": text.len(), "data_b64": STANDARD.encode(block),
            }))
        })
    }

    pub fn start_sensor(&self, sensor: &str, sda: Channel, scl: Channel, address: Option<u8>) -> Result<()> {
        let address = address.map(|address| format!("{address:#04x}"));
        self.tell(if self.takes_definitions()? {
            json!({"cmd": "sensor_start", "instance": Emulation::Sensor, "pins": {"sda": sda, "scl": scl}, "address": address})
        } else {
            json!({"cmd": "sensor_start", "type": sensor, "sda": sda, "scl": scl, "addr": address})
        })
    }

    /// Built-in models ignore readings that they do not have.
    pub fn set_sensor(&self, readings: &Readings) -> Result<()> {
        self.set_values(Emulation::Sensor, json!(readings))
    }

    pub fn sensor_status(&self) -> Result<SensorStatus> {
        SensorStatus::deserialize(self.report_on(Emulation::Sensor)?).map_err(garbled)
    }

    /// The pod's own account, which always has `active`.
    pub fn report_on(&self, emulation: Emulation) -> Result<Value> {
        if !self.takes_definitions()? {
            return self.ask(json!({"cmd": format!("{}_status", emulation.prefix())}));
        }
        let mut request = json!({"cmd": "sensor_status"});
        // A long list comes in pages.
        loop {
            let page: Value = self.ask(request.clone())?;
            let mut entries = page["instances"].as_array().into_iter().flatten();
            if let Some(entry) =
                entries.find(|entry| entry["instance"] == emulation.prefix() && entry["running"] == true)
            {
                let values = entry["values"].as_object().into_iter().flatten().filter(|(_, value)| value.is_number());
                let values: Value = values.map(|(name, value)| (name.clone(), value.clone())).collect();
                return Ok(json!({"active": true, "type": entry["name"], "values": values, "bus": entry["bus"]}));
            }
            match page["next"].as_u64().filter(|next| (request["first"].as_u64().unwrap_or(0) + 1..64).contains(next)) {
                Some(next) => request["first"] = json!(next),
                None => return Ok(json!({"active": false})),
            }
        }
    }

    pub fn sensor_registers(&self, start: u8, length: u16) -> Result<Vec<u8>> {
        #[derive(Deserialize)]
        struct Chunk {
            data: Vec<u8>,
        }
        #[derive(Deserialize)]
        struct Reply {
            data_b64: String,
        }
        let mut request = json!({"cmd": "sensor_regs", "start": format!("{start:#x}"), "len": length});
        if self.takes_definitions()? {
            request["instance"] = json!(Emulation::Sensor);
            return STANDARD_NO_PAD.decode(self.ask::<Reply>(request)?.data_b64.trim_end_matches('=')).map_err(garbled);
        }
        let mut connection = self.connect(Traffic::Capture)?;
        connection.request(&request)?;
        let mut registers = Vec::new();
        connection.chunks(self.job, Duration::ZERO, |chunk: Chunk| {
            registers.extend(chunk.data);
            if registers.len() > length.into() { Err(garbled("there are too many registers")) } else { Ok(()) }
        })?;
        Ok(registers)
    }

    pub fn stop_emulation(&self, emulation: Emulation) -> Result<()> {
        if !self.takes_definitions()? {
            self.tell_verb(&format!("{}_stop", emulation.prefix()))
        } else if self.report_on(emulation)?["active"] == true {
            self.tell(json!({"cmd": "sensor_stop", "instance": emulation}))
        } else {
            Ok(())
        }
    }

    /// Also those that another program defined.
    pub fn stop_defined_sensors(&self) -> Result<()> {
        self.tell(json!({"cmd": "sensor_stop", "all": true}))
    }

    /// `definition` is for a pod that takes one.
    pub fn start_gps(&self, settings: &GpsSettings, fix: &GpsFix, definition: Option<&Definition>) -> Result<()> {
        let GpsSettings { tx, baud, rate_hz, sentences } = settings;
        let sentences = sentences.as_ref().map(|list| list.to_uppercase().replace(' ', ""));
        let are_known = sentences.iter().flat_map(|list| list.split(',')).all(|name| NMEA_SENTENCES.contains(&name));
        if !(300..=921_600).contains(baud) || !(1..=10).contains(rate_hz) || !are_known {
            let names = NMEA_SENTENCES.join(", ");
            return Err(Error::invalid_argument(format!(
                "a GPS sends some of {names}, 1 to 10 times a second, at 300 to 921600 baud"
            )));
        }
        let mut fields = fix.fields()?;
        let Some(definition) = definition else {
            self.require(Feature::Gps)?;
            (fields["cmd"], fields["tx"], fields["baud"]) = (json!("gps_start"), json!(tx), json!(baud));
            (fields["rate_hz"], fields["sentences"]) = (json!(rate_hz), json!(sentences));
            return self.tell(fields);
        };
        if *rate_hz != 1 || sentences.is_some() || fix.utc.is_some() {
            return Err(Error::new(
                ErrorCode::Unsupported,
                "this firmware takes the rate, sentences and time from the definition",
            )
            .hint("Leave out rate_hz, sentences and utc, and edit the definition."));
        }
        self.define(Emulation::Gps, definition)?;
        self.tell(json!({"cmd": "sensor_start", "instance": Emulation::Gps, "pins": {"tx": tx}, "baud": baud, "values": fields}))
    }

    pub fn set_gps(&self, fix: &GpsFix) -> Result<()> {
        if *fix == GpsFix::default() {
            return Err(Error::invalid_argument("no part of the fix is given"));
        }
        self.set_values(Emulation::Gps, fix.fields()?)
    }

    fn set_values(&self, emulation: Emulation, mut values: Value) -> Result<()> {
        if self.takes_definitions()? {
            return self.tell(json!({"cmd": "sensor_set", "instance": emulation, "values": values}));
        }
        values["cmd"] = json!(format!("{}_set", emulation.prefix()));
        self.tell(values)
    }
}

impl Emulation {
    /// How the verbs of its built-in model begin, and the name of its defined instance.
    fn prefix(self) -> &'static str {
        if self == Self::Gps { "gps" } else { "sensor" }
    }
}
