//! Logs numbered messages as fast as it can. Each carries its number twice, so a damaged one shows.

#![no_std]
#![no_main]

use {defmt_rtt as _, panic_probe as _};

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut number = 0u32;
    loop {
        defmt::info!("{=u32} {=u32}", number, number.wrapping_mul(2_654_435_761));
        number = number.wrapping_add(1);
    }
}
