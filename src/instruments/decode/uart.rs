//! Asynchronous serial frames, least significant bit first.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::instruments::pod::{Capture, Channel};
use crate::instruments::trace::Trace;
use base::{Error, Result};

const FEWEST_SAMPLES_PER_BIT: f64 = 3.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Parity {
    #[default]
    None,
    Even,
    Odd,
}

#[derive(Clone, Copy, Debug)]
pub struct UartFormat {
    pub baud: u32,
    pub data_bits: u8,
    pub parity: Parity,
}

#[derive(Clone, Debug, Default)]
pub struct UartTraffic {
    pub bytes: Vec<u8>,
    /// Each whole frame's time and byte, and whether it is good.
    pub frames: Vec<(f64, u8, bool)>,
    /// Frames with a bad stop or parity bit. Their bytes are left out.
    pub errors: usize,
    /// Whether the capture may have begun inside a frame, so that the first bytes may be wrong.
    pub starts_unsure: bool,
    /// The baud rate that the shortest pulse suggests, if that is far from the one given.
    pub likely_baud: Option<u32>,
}

pub fn uart(capture: &Capture, line: Channel, format: UartFormat) -> Result<UartTraffic> {
    let trace = Trace::of(capture, line)?;
    let bit = trace.rate_hz / f64::from(format.baud);
    if format.baud == 0 || !(5..=8).contains(&format.data_bits) {
        return Err(Error::invalid_argument("a UART has a rate above zero, and 5 to 8 data bits"));
    }
    if bit < FEWEST_SAMPLES_PER_BIT {
        return Err(Error::invalid_argument(format!(
            "{} Hz is too slow a capture for {} baud",
            trace.rate_hz, format.baud
        ))
        .hint("Capture again at four times the baud rate or more."));
    }
    let stop_bit = 1 + format.data_bits + u8::from(format.parity != Parity::None);
    let first_start = trace.edges_to(false).next();
    let mut traffic = UartTraffic {
        starts_unsure: first_start
            .is_some_and(|start| !trace.starts_high || (start > 0 && f64::from(start) < bit * f64::from(stop_bit))),
        ..UartTraffic::default()
    };
    let mut free_from = 0;
    for start in trace.edges_to(false) {
        // The edge came up to a sample before it was seen, so rounding down finds the middle of each bit.
        let middle = |nth: u8| (f64::from(start) + (f64::from(nth) + 0.5) * bit) as u32;
        if start < free_from || middle(stop_bit) >= trace.samples {
            continue;
        }
        if trace.is_high_at(middle(0)) {
            traffic.errors += 1;
            continue;
        }
        free_from = middle(stop_bit);
        let word = (1..stop_bit).rev().fold(0u16, |word, nth| word << 1 | u16::from(trace.is_high_at(middle(nth))));
        let is_parity_right =
            format.parity == Parity::None || (word.count_ones() % 2 == 1) == (format.parity == Parity::Odd);
        let (byte, is_good) =
            ((word & ((1 << format.data_bits) - 1)) as u8, is_parity_right && trace.is_high_at(free_from));
        traffic.frames.push((f64::from(start) / trace.rate_hz, byte, is_good));
        if is_good {
            traffic.bytes.push(byte);
        } else {
            traffic.errors += 1;
        }
    }
    let shortest = trace.shortest_pulse().map(f64::from);
    let is_far = |shortest: &f64| *shortest < bit * 0.8 - 1.0 || (traffic.errors > 0 && *shortest > bit * 1.2 + 1.0);
    traffic.likely_baud = shortest.filter(is_far).map(|shortest| (trace.rate_hz / shortest) as u32);
    Ok(traffic)
}
