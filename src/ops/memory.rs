//! Reading and writing raw memory.

use crate::session::{SessionHandle, Written};
use base::{Address, AddressRange, Error, Job, Means, Result};

pub struct Read {
    pub address: u32,
    pub bytes: Vec<u8>,
    /// What the read has done to a peripheral.
    pub note: Option<String>,
}

/// Like [`read`], for callers that have a number and nobody to tell of a side effect.
pub fn read_bytes(handle: &SessionHandle, address: u32, length: usize, job: &Job) -> Result<Vec<u8>> {
    handle.run(job, move |session| session.read_memory(address, length))
}

/// Reads from `place`, a number or an expression. A register that reading changes may be read only by itself.
pub fn read(handle: &SessionHandle, place: String, length: usize, job: &Job) -> Result<Read> {
    let address = match place.parse() {
        Ok(Address(number)) => number,
        Err(_) => handle.run(job, move |session| session.address_of(&place))?,
    };
    handle.run_as_is(job, move |session| {
        let effect =
            session.chip.read_side_effect(AddressRange::new(address, length as u32)).filter(|_| !session.is_dump());
        // Reading one such register is deliberate. Sweeping over it is not.
        if let Some(effect) = effect.as_ref().filter(|effect| length > 4 || effect.address != address) {
            return Err(Error::invalid_argument(format!("the range holds {}, and {}", effect.register, effect.effect))
                .hint_by(
                    Means::ReadRegisters,
                    "Read that register alone, or skip it by reading the peripheral by name.",
                ));
        }
        let note = effect.map(|effect| effect.after_reading());
        Ok(Read { address, bytes: session.read_memory(address, length)?, note })
    })
}

/// Writes to `place`, a number or an expression, and reads the bytes back unless that has a side effect.
pub fn write(handle: &SessionHandle, place: String, bytes: Vec<u8>, job: &Job) -> Result<Written> {
    let worker_job = job.clone();
    handle.run(job, move |session| {
        let address = session.address_of(&place)?;
        session.write_memory(address, &bytes, &worker_job)
    })
}
