//! SPI transfers in bytes.

use schemars::JsonSchema;
use serde::Serialize;

use super::check_clock;
use crate::instruments::pod::{Capture, Channel};
use crate::instruments::trace::Trace;
use base::{Error, Result};

const PAUSE_PERIODS: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub struct SpiLines {
    pub sclk: Channel,
    pub mosi: Option<Channel>,
    pub miso: Option<Channel>,
    /// Active low. Without it, a pause in the clock ends a transfer.
    pub cs: Option<Channel>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct SpiTransfer {
    pub time: f64,
    #[serde(rename = "mosi_hex", serialize_with = "super::as_hex", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "String")]
    pub mosi: Vec<u8>,
    #[serde(rename = "miso_hex", serialize_with = "super::as_hex", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "String")]
    pub miso: Vec<u8>,
    /// The capture starts or ends inside it, or it is not whole bytes, so its bits may be misaligned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    #[serde(skip)]
    pub byte_times: Vec<f64>,
}

pub fn spi(capture: &Capture, lines: SpiLines, mode: u8, lsb_first: bool) -> Result<Vec<SpiTransfer>> {
    if mode > 3 || lines.mosi.or(lines.miso).is_none() {
        return Err(Error::invalid_argument("decoding SPI needs a mode of 0 to 3, and mosi or miso"));
    }
    let optional = |line: Option<Channel>| line.map(|line| Trace::of(capture, line)).transpose();
    let (clock, select) = (Trace::of(capture, lines.sclk)?, optional(lines.cs)?);
    let (mosi, miso) = (optional(lines.mosi)?, optional(lines.miso)?);
    check_clock(&clock)?;
    let selection = |at: u32| select.as_ref().map_or(0, |select| select.edges.partition_point(|&edge| edge <= at));
    let is_selected = |at: &u32| select.as_ref().is_none_or(|select| !select.is_high_at(*at));
    let samples: Vec<u32> = clock.edges_to(matches!(mode, 0 | 3)).filter(is_selected).collect();
    let transfer = |samples: &[u32]| {
        let bytes = |data: &Trace| {
            let byte = |bits: &[u32]| bits.iter().fold(0u8, |byte, &at| byte << 1 | u8::from(data.is_high_at(at)));
            samples.chunks_exact(8).map(byte).map(|byte| if lsb_first { byte.reverse_bits() } else { byte }).collect()
        };
        let is_cut = select.as_ref().is_some_and(|select| [0, select.edges.len()].contains(&selection(samples[0])));
        SpiTransfer {
            time: clock.seconds(samples[0]),
            mosi: mosi.as_ref().map(bytes).unwrap_or_default(),
            miso: miso.as_ref().map(bytes).unwrap_or_default(),
            incomplete: is_cut || !samples.len().is_multiple_of(8),
            byte_times: samples.chunks_exact(8).map(|bits| f64::from(bits[0]) / clock.rate_hz).collect(),
        }
    };
    let mut periods: Vec<u32> = samples.windows(2).map(|pair| pair[1] - pair[0]).collect();
    periods.sort_unstable();
    let pause =
        periods.get(periods.len() / 2).filter(|_| select.is_none()).map_or(u32::MAX, |usual| usual * PAUSE_PERIODS);
    Ok(samples.chunk_by(|&a, &b| selection(a) == selection(b) && b - a <= pause).map(transfer).collect())
}
