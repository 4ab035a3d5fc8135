//! What is known about RTT, for results.

use schemars::JsonSchema;
use serde::Serialize;

use crate::console::{Filter, Source};
use base::Address;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RttState {
    /// The firmware has no RTT.
    #[default]
    Absent,
    Scanning,
    /// The firmware has not set its control block up yet.
    Waiting,
    /// A scan found several control blocks.
    Ambiguous,
    Corrupt,
    Attached,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ChannelStatus {
    pub number: u8,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub size: u32,
    pub blocking: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct RttStatus {
    pub state: RttState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    /// The up channels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub channels: Vec<ChannelStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl RttStatus {
    /// Says so if the firmware has RTT channels, but not the one that `filter` chooses.
    pub fn missing_channel(&self, filter: Filter) -> Option<String> {
        let is_chosen = |channel: &ChannelStatus| match filter {
            Filter::Defmt => channel.name == "defmt",
            Filter::Only(Source::Rtt(number)) => channel.number == number,
            _ => true,
        };
        let names: Vec<String> =
            self.channels.iter().map(|channel| format!("rtt:{} {:?}", channel.number, channel.name)).collect();
        (!names.is_empty() && !self.channels.iter().any(is_chosen))
            .then(|| format!("the firmware has only {}", names.join(", ")))
    }
}
