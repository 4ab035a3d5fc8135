//! UART, I2C and SPI traffic from a logic capture. Items that may be wrong or cut off are marked.

mod i2c;
mod spi;
mod uart;

pub use i2c::{I2cMessage, i2c};
pub use spi::{SpiLines, SpiTransfer, spi};
pub use uart::{Parity, UartFormat, UartTraffic, uart};

use super::trace::Trace;
use base::{Error, Result};

/// With fewer than four samples to a period, whole pulses can go missing and the bits that are left are wrong.
fn check_clock(clock: &Trace) -> Result<()> {
    let short = clock.edges.windows(3).filter(|period| period[2] - period[0] < 4).count();
    if short * 4 > clock.edges.len() {
        return Err(Error::invalid_argument("the clock is too fast for this capture's sample rate")
            .hint("Capture again at four times the clock's rate or more."));
    }
    Ok(())
}

fn as_hex<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&hex::encode(bytes))
}
