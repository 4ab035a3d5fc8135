//! Reads and sets a simulated board's pins, from outside the chip. This needs no debug link.

use super::RegisterWrite;
use crate::chip::Reading;
use crate::probe::circuit::{Pin, Surroundings};
use crate::session::SessionHandle;
use base::{Address, Error, Result};

pub fn named(name: &str) -> Option<Pin> {
    name.parse().ok()
}

fn surroundings(handle: &SessionHandle, pin: Pin) -> Result<Surroundings> {
    let port = format!("GPIO{}", char::from(b'A' + pin.port));
    if handle.chip().resolve(&port).is_err() {
        return Err(Error::invalid_argument(format!("the {} has no {pin}", handle.chip().name())));
    }
    handle.simulator().map(|board| board.surroundings()).ok_or_else(|| {
        Error::invalid_argument(format!("{pin} is a pin, and only a simulated board's pins can be reached"))
            .hint(format!("{port}.IDR has its level, and {port}.ODR sets an output."))
    })
}

pub fn read(handle: &SessionHandle, pin: Pin) -> Result<Reading> {
    let found = surroundings(handle, pin)?.pin(pin);
    let value = Some(Address(found.is_high.into()));
    Ok(Reading { name: pin.to_string(), value, note: Some(found.description), ..Reading::default() })
}

pub fn write(handle: &SessionHandle, pin: Pin, setting: &str) -> Result<RegisterWrite> {
    surroundings(handle, pin)?.set_pin(pin, setting)?;
    Ok(RegisterWrite { ok: true, verified: None, written: None, registers: vec![read(handle, pin)?] })
}
