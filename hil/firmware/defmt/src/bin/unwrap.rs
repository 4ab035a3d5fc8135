//! Logs a burst that is larger than its buffer, then fails in one of defmt's own macros.

#![no_std]
#![no_main]

use {defmt_rtt as _, panic_probe as _};

#[cortex_m_rt::entry]
fn main() -> ! {
    for number in 0..300u32 {
        defmt::info!("line {=u32}", number);
    }
    let reading: Result<u8, u8> = core::hint::black_box(Err(7));
    defmt::info!("{}", defmt::unwrap!(reading)); // unwraps
    loop {
        cortex_m::asm::wfi();
    }
}
