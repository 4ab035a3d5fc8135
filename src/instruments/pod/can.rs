//! The pod as a CAN node.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::{flag, garbled};
use super::{Commands, Feature};
use base::{Error, Result};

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

impl Commands<'_> {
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
            #[serde(alias = "ts_ms")]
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
        CanStatus::deserialize(self.can_report()?).map_err(garbled)
    }

    /// All that the pod says of its CAN port.
    pub fn can_report(&self) -> Result<Value> {
        self.ask(json!({"cmd": "can_status"}))
    }

    pub fn close_can(&self) -> Result<()> {
        self.clear_can_replies()?;
        self.tell_verb("can_disable")?;
        // Closing the controller does not switch the termination resistor out.
        self.tell(json!({"cmd": "can_term", "on": false}))
    }
}
