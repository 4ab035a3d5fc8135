//! I2C messages with 7-bit addresses.

use schemars::JsonSchema;
use serde::Serialize;

use super::check_clock;
use crate::instruments::pod::{Capture, Channel};
use crate::instruments::trace::Trace;
use base::Result;

/// From a start to the next start or stop.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct I2cMessage {
    pub time: f64,
    pub address: u8,
    pub read: bool,
    /// The address, and each byte that the master wrote, was acknowledged.
    pub acknowledged: bool,
    #[serde(rename = "data_hex", serialize_with = "super::as_hex")]
    #[schemars(with = "String")]
    pub data: Vec<u8>,
    /// It ends in the middle of a byte, or the capture ends before its stop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    /// Of the address, and then of each byte.
    #[serde(skip)]
    pub acknowledgements: Vec<bool>,
    /// A stop ends it, and not a repeated start.
    #[serde(skip)]
    pub is_stopped: bool,
}

pub fn i2c(capture: &Capture, sda: Channel, scl: Channel) -> Result<Vec<I2cMessage>> {
    let (data, clock) = (Trace::of(capture, sda)?, Trace::of(capture, scl)?);
    check_clock(&clock)?;
    // Data that changes in the same sample as the clock belongs to the clock's low half.
    let conditions =
        data.transitions().filter(|&(at, _)| clock.is_high_at(at) && clock.is_high_at(at.saturating_sub(1)));
    let conditions: Vec<(u32, bool)> = conditions.collect();
    let rises: Vec<u32> = clock.edges_to(true).collect();
    let message = |(index, &(start, _)): (usize, &(u32, bool))| {
        let end = conditions.get(index + 1).map(|&(at, _)| at);
        let upto = |sample: u32| rises.partition_point(|&rise| rise <= sample);
        let bits: Vec<bool> =
            rises[upto(start)..upto(end.unwrap_or(u32::MAX))].iter().map(|&at| data.is_high_at(at)).collect();
        let bytes = bits
            .chunks_exact(9)
            .map(|bits| (bits[..8].iter().fold(0, |byte, &bit| byte << 1 | u8::from(bit)), !bits[8]));
        let (bytes, acknowledgements): (Vec<u8>, Vec<bool>) = bytes.unzip();
        let (header, payload) = bytes.split_first()?;
        let read = header & 1 == 1;
        Some(I2cMessage {
            time: data.seconds(start),
            address: header >> 1,
            read,
            acknowledged: acknowledgements.iter().take(if read { 1 } else { usize::MAX }).all(|&given| given),
            data: payload.into(),
            // The clock rises once more to prepare a stop or a repeated start.
            incomplete: end.is_none() || bits.len() % 9 > 1,
            acknowledgements,
            is_stopped: conditions.get(index + 1).is_some_and(|&(_, is_stop)| is_stop),
        })
    };
    Ok(conditions.iter().enumerate().filter(|(_, (_, is_stop))| !is_stop).filter_map(message).collect())
}
