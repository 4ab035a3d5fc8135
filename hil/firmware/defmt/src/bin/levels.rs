//! Logs at every level and with every kind of argument, then panics.

#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU32, Ordering};

use {defmt_rtt as _, panic_probe as _};

static MICROS: AtomicU32 = AtomicU32::new(0);
defmt::timestamp!("{=u32:us}", MICROS.fetch_add(250, Ordering::Relaxed));

#[derive(defmt::Format)]
enum Motor {
    Stopped,
    Turning { rpm: i16 },
}

struct Volts(f32);

impl defmt::Format for Volts {
    fn format(&self, f: defmt::Formatter) {
        defmt::write!(f, "{} V", self.0);
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    defmt::trace!("starting");
    defmt::debug!("bits {0=0..4} and {0=8..12}, bytes {1=[u8]:02x}", 0x0A05u16, [1, 0, 0xFF]);
    defmt::info!("motors {}", [Motor::Stopped, Motor::Turning { rpm: -300 }].as_slice()); // motors
    defmt::warn!("supply {} in {=str}, {}", Volts(3.25), "Zürich", defmt::Debug2Format(&Some(7)));
    defmt::error!("{=u64} {=bool} {=char} {=[?; 2]}", u64::MAX, true, 'é', [Some(1u8), None]);
    defmt::println!("no level");
    panic!("gave up after {} tries", core::hint::black_box(3)); // panics
}
