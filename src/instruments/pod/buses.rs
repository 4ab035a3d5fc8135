//! The pod as an I2C sensor, a CAN node and an SPI master.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::connection::{Flag, flag, from_base64, garbled, to_base64};
use super::{Channel, Commands, Feature};
use base::{Error, Job, Result};

/// The most that one SPI command carries.
const SPI_BLOCK_BYTES: usize = 768;

/// A sensor's readings by name, such as `temperature_c`.
pub type Readings = BTreeMap<String, f64>;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CanMode {
    #[default]
    Normal,
    Listen,
    Internal,
    External,
}

/// A classic CAN frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CanFrame {
    pub id: u32,
    /// The identifier has 29 bits.
    #[serde(default, deserialize_with = "flag", skip_serializing_if = "std::ops::Not::not")]
    pub ext: bool,
    /// A remote request.
    #[serde(default, deserialize_with = "flag", skip_serializing_if = "std::ops::Not::not")]
    pub rtr: bool,
    #[serde(default)]
    pub data: Vec<u8>,
}

impl CanFrame {
    /// Refuses an identifier or data that is too long, which a pod would truncate.
    fn check(&self) -> Result<()> {
        let (id, bits) = (self.id, if self.ext { 29 } else { 11 });
        if id >> bits != 0 {
            let message = format!("the CAN identifier {id:#x} does not fit in {bits} bits");
            return Err(Error::invalid_argument(message).hint("Set ext for a 29-bit identifier."));
        }
        if self.data.len() > 8 {
            return Err(Error::invalid_argument("a CAN frame carries at most 8 bytes"));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CanStatus {
    #[serde(alias = "enabled", deserialize_with = "flag")]
    pub open: bool,
    #[serde(default)]
    pub bitrate: u32,
    /// The transmit error counter. It rises when no node acknowledges.
    #[serde(default)]
    pub tec: u32,
    /// The receive error counter.
    #[serde(default)]
    pub rec: u32,
    #[serde(default, deserialize_with = "flag", skip_serializing_if = "std::ops::Not::not")]
    pub bus_off: bool,
    /// Frames lost since the bus was opened.
    #[serde(default)]
    pub rx_overflow: u64,
    #[serde(default)]
    pub responder_rules: u32,
    #[serde(default)]
    pub responder_hits: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct SpiSettings {
    pub sck: Channel,
    pub mosi: Channel,
    pub miso: Channel,
    pub cs: Channel,
    pub hz: u32,
    pub mode: u8,
}

impl Commands<'_> {
    pub fn sensor_models(&self) -> Result<Vec<SensorModel>> {
        #[derive(Deserialize)]
        struct Reply {
            types: Vec<Model>,
        }
        #[derive(Deserialize)]
        struct Model {
            r#type: String,
            params: Vec<Parameter>,
        }
        #[derive(Deserialize)]
        struct Parameter {
            key: String,
        }
        if !self.status()?.has(Feature::SensorModels) {
            let readings = vec!["temperature_c".into(), "pressure_pa".into()];
            return Ok(vec![SensorModel { sensor: "bmp280".into(), readings }]);
        }
        let Reply { types } = self.ask(json!({"cmd": "sensor_types"}))?;
        let model = |Model { r#type, params }| SensorModel {
            sensor: r#type,
            readings: params.into_iter().map(|parameter| parameter.key).collect(),
        };
        Ok(types.into_iter().map(model).collect())
    }

    pub fn start_sensor(&self, sensor: &str, sda: Channel, scl: Channel, address: Option<u8>) -> Result<()> {
        let address = address.map(|address| format!("{address:#04x}"));
        self.tell(json!({"cmd": "sensor_start", "type": sensor, "sda": sda, "scl": scl, "addr": address}))
    }

    /// A pod ignores readings that its sensor does not have.
    pub fn set_sensor(&self, readings: &Readings) -> Result<()> {
        let mut command = json!(readings);
        command["cmd"] = json!("sensor_set");
        self.tell(command)
    }

    pub fn sensor_status(&self) -> Result<SensorStatus> {
        self.ask(json!({"cmd": "sensor_status"}))
    }

    pub fn sensor_registers(&self, start: u8, length: u16) -> Result<Vec<u8>> {
        #[derive(Deserialize)]
        struct Chunk {
            data: Vec<u8>,
        }
        let mut connection = self.connect()?;
        connection.request(&json!({"cmd": "sensor_regs", "start": format!("{start:#x}"), "len": length}))?;
        let mut registers = Vec::new();
        connection.chunks(self.job, Duration::ZERO, |chunk: Chunk| {
            registers.extend(chunk.data);
            if registers.len() > length.into() { Err(garbled("there are too many registers")) } else { Ok(()) }
        })?;
        Ok(registers)
    }

    pub fn stop_sensor(&self) -> Result<()> {
        self.tell_verb("sensor_stop")
    }

    pub fn open_can(&self, bitrate: u32, mode: CanMode, terminate: bool) -> Result<()> {
        self.require(Feature::Can)?;
        self.tell(json!({"cmd": "can_config", "bitrate": bitrate, "mode": mode, "term": terminate, "fd": false}))
    }

    /// Only queues the frame.
    pub fn send_can(&self, frame: &CanFrame) -> Result<()> {
        frame.check()?;
        self.tell(json!({"cmd": "can_write", "id": frame.id, "ext": frame.ext, "rtr": frame.rtr, "data": frame.data}))
    }

    /// Takes the oldest few frames, each with the pod's uptime in seconds.
    pub fn take_can_frames(&self) -> Result<Vec<(f64, CanFrame)>> {
        #[derive(Deserialize)]
        struct Reply {
            frames: Vec<Received>,
        }
        #[derive(Deserialize)]
        struct Received {
            ts: f64,
            #[serde(flatten)]
            frame: CanFrame,
        }
        let Reply { frames } = self.order(json!({"cmd": "can_read", "max": 8}))?;
        Ok(frames.into_iter().map(|received| (received.ts / 1e3, received.frame)).collect())
    }

    /// Makes the pod itself answer each frame that has the identifier of `request`.
    pub fn add_can_reply(&self, request: &CanFrame, reply: &CanFrame) -> Result<()> {
        request.check()?;
        reply.check()?;
        self.tell(json!({
            "cmd": "can_respond", "match_id": request.id, "ext": request.ext,
            "reply_id": reply.id, "reply_ext": reply.ext, "reply_data": reply.data,
        }))
    }

    pub fn clear_can_replies(&self) -> Result<()> {
        self.tell(json!({"cmd": "can_respond", "clear": true}))
    }

    pub fn can_status(&self) -> Result<CanStatus> {
        self.ask(json!({"cmd": "can_status"}))
    }

    pub fn close_can(&self) -> Result<()> {
        self.clear_can_replies()?;
        self.tell_verb("can_disable")?;
        // Closing the controller does not switch the termination resistor out.
        self.tell(json!({"cmd": "can_term", "on": false}))
    }

    /// One transfer with chip select held throughout. Returns what came back, and the clock rate achieved.
    pub fn transfer_spi(&self, settings: &SpiSettings, bytes: &[u8]) -> Result<(Vec<u8>, u32)> {
        #[derive(Deserialize)]
        struct Started {
            hz: u32,
        }
        #[derive(Deserialize)]
        struct Block {
            rx: String,
        }
        self.require(Feature::Spi)?;
        let mut start = json!(settings);
        start["cmd"] = json!("spi_start");
        let Started { hz } = self.order(start)?;
        let mut received = Vec::new();
        let transferred = bytes.chunks(SPI_BLOCK_BYTES).try_for_each(|block| {
            let select = if received.len() + block.len() < bytes.len() { "hold" } else { "release" };
            let Block { rx } = self.order(json!({"cmd": "spi_xfer", "tx": to_base64(block), "cs": select}))?;
            let answer = from_base64(&rx)?;
            received.extend(&answer);
            if answer.len() == block.len() { Ok(()) } else { Err(garbled("the SPI answer has another length")) }
        });
        // The pins stay claimed until this, so it is sent even if the call was cancelled.
        let stopped = self.pod.commands(&Job::default()).stop_spi();
        transferred.and(stopped).map(|()| (received, hz))
    }

    pub fn stop_spi(&self) -> Result<()> {
        #[derive(Deserialize)]
        struct Session {
            active: Flag,
        }
        if self.ask::<Session>(json!({"cmd": "spi_status"}))?.active.0 { self.tell_verb("spi_stop") } else { Ok(()) }
    }

    /// The GPS emulation is not offered, but another program may have left it driving a pin.
    pub fn stop_gps(&self) -> Result<()> {
        self.tell_verb("gps_stop")
    }
}
