//! The pod's pins as general inputs and outputs.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::connection::flag;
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
    /// What an output is told to drive.
    pub commanded: Option<u8>,
    pub resistor: Option<Resistor>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Resistor {
    /// `up` or `down`.
    pub dir: String,
    /// Such as `4.7k`.
    #[serde(default)]
    pub ohms: String,
    #[serde(deserialize_with = "flag")]
    pub on: bool,
}

impl PinState {
    /// `up` or `down`, while the resistor is switched in.
    pub fn pull(&self) -> Option<String> {
        self.resistor.as_ref().filter(|resistor| resistor.on).map(|resistor| resistor.dir.clone())
    }
}

impl Commands<'_> {
    pub fn pins(&self) -> Result<Vec<PinState>> {
        #[derive(Deserialize)]
        struct Reply {
            pins: Vec<Entry>,
            levels: u16,
            /// The pin at which the next page starts.
            next: Option<Channel>,
        }
        #[derive(Deserialize)]
        struct Entry {
            la: Channel,
            function: String,
            gpio: Option<GpioMode>,
            level: Option<u8>,
            pull: Option<Resistor>,
        }
        let (mut states, mut from) = (Vec::new(), None);
        loop {
            let Reply { pins, levels, next } = self.ask(json!({"cmd": "la_pins", "from": from}))?;
            states.extend(pins.into_iter().map(|entry| PinState {
                channel: entry.la,
                high: entry.la.is_high_in(levels),
                owner: (entry.function != "none").then_some(entry.function),
                mode: entry.gpio,
                commanded: entry.level,
                resistor: entry.pull,
            }));
            if next <= from {
                return Ok(states);
            }
            from = next;
        }
    }

    pub fn claim_pins(&self, pins: &[Channel], mode: GpioMode, high: Option<bool>) -> Result<()> {
        self.tell(json!({"cmd": "gpio", "la": pins, "mode": mode, "level": high.map(u8::from)}))
    }

    /// Ends GPIO use of these pins, or of all if none is given.
    pub fn release_pins(&self, pins: &[Channel]) -> Result<()> {
        self.tell(json!({"cmd": "gpio", "la": if pins.is_empty() { json!("all") } else { json!(pins) }, "mode": "off"}))
    }

    pub fn set_pull(&self, pin: Channel, on: bool) -> Result<()> {
        self.tell(json!({"cmd": "la", "la": pin, "pullup": if on { "on" } else { "off" }}))?;
        if !self.pins()?.iter().any(|state| state.channel == pin && state.pull().is_some() == on) {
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
