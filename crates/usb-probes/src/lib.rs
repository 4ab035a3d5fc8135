//! Debug probes as USB devices, each in front of a simulated board. They are test equipment, and are never shipped.
//!
//! A [`Probe`] answers USB transfers. [`plug`] shows one to the calling thread and its children through a stand-in for
//! Linux's usbfs, and [`redirect`] plugs one into a QEMU guest, whose kernel is real.

mod cable;
mod descriptors;
mod j_link;
mod model;
mod probe;
mod redirect;
mod st_link;
mod swd;
#[cfg(target_os = "linux")]
mod usbfs;

pub use cable::Traffic;
pub use model::Model;
pub use probe::Probe;
pub use redirect::redirect;
#[cfg(target_os = "linux")]
pub use usbfs::{Plugged, plug};

/// The little-endian number at `offset`. Bytes past the end count as zeros.
fn number<const BYTES: usize>(bytes: &[u8], offset: usize) -> u64 {
    bytes.iter().skip(offset).take(BYTES).rfold(0, |value, byte| value << 8 | u64::from(*byte))
}

fn half(bytes: &[u8], offset: usize) -> u16 {
    number::<2>(bytes, offset) as u16
}

fn word(bytes: &[u8], offset: usize) -> u32 {
    number::<4>(bytes, offset) as u32
}

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
