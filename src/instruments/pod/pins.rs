//! The pod's pins as general inputs and outputs.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::connection::Flag;
use super::{Channel, Commands};
use base::{Error, ErrorCode, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GpioMode {
    Input,
    Output,
    OpenDrain,
}

#[derive(Clone, Debug)]
pub struct PinState {
    pub channel: Channel,
    /// As measured.
    pub high: bool,
    /// The pod's name for the function that has claimed the pin.
    pub owner: Option<String>,
    pub mode: Option<GpioMode>,
    /// `up` or `down`, while the resistor is switched in.
    pub pull: Option<String>,
}

impl Commands<'_> {
    pub fn pins(&self) -> Result<Vec<PinState>> {
        #[derive(Deserialize)]
        struct Reply {
            pins: Vec<Entry>,
            levels: u16,
        }
        #[derive(Deserialize)]
        struct Entry {
            la: Channel,
            function: String,
            gpio: Option<GpioMode>,
            pull: Option<Resistor>,
        }
        #[derive(Deserialize)]
        struct Resistor {
            dir: String,
            on: Flag,
        }
        let Reply { pins, levels } = self.ask(json!({"cmd": "la_pins"}))?;
        let state = |entry: Entry| PinState {
            channel: entry.la,
            high: entry.la.is_high_in(levels),
            owner: (entry.function != "none").then_some(entry.function),
            mode: entry.gpio,
            pull: entry.pull.filter(|pull| pull.on.0).map(|pull| pull.dir),
        };
        Ok(pins.into_iter().map(state).collect())
    }

    pub fn claim_pins(&self, pins: &[Channel], mode: GpioMode, high: Option<bool>) -> Result<()> {
        self.tell(json!({"cmd": "gpio", "la": pins, "mode": mode, "level": high.map(u8::from)}))
    }

    /// Ends GPIO use of these pins, or of all if none is given.
    pub fn release_pins(&self, pins: &[Channel]) -> Result<()> {
        self.tell(json!({"cmd": "gpio", "la": if pins.is_empty() { json!("all") } else { json!(pins) }, "mode": "off"}))
    }

    pub fn set_pull(&self, pin: Channel, on: bool) -> Result<()> {
        #[derive(Deserialize)]
        struct Reply {
            pullup: Flag,
        }
        let reply: Reply = self.order(json!({"cmd": "la", "la": pin, "pullup": if on { "on" } else { "off" }}))?;
        if reply.pullup.0 != on {
            return Err(Error::new(ErrorCode::VerifyFailed, format!("the resistor of {pin} did not switch")));
        }
        Ok(())
    }

    /// Starts `count` pulses, each `width` long and as far apart. `direction` is a pin held at a level meanwhile.
    pub fn pulse(&self, pin: Channel, width: Duration, count: u16, direction: Option<(Channel, bool)>) -> Result<()> {
        let microseconds = (width.as_secs_f64() * 1e6).round() as u64;
        if count == 0 || !(4..=65535).contains(&microseconds) {
            return Err(Error::invalid_argument("a pod makes 1 to 65535 pulses of 0.000004 to 0.065535 s")
                .hint("For a longer pulse, write the pin twice."));
        }
        self.tell(json!({
            "cmd": "la", "la": pin, "steps": count, "delay_us": microseconds,
            "dir_la": direction.map(|(pin, _)| pin), "direction": direction.map(|(_, high)| u8::from(high)),
        }))
    }
}
