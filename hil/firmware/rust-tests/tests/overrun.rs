//! A test that passes unless the simulator's checks are on.

#![no_std]
#![no_main]

use {cortex_m as _, cortex_m_rt as _, defmt_rtt as _};

static mut LINE: [u8; 18] = [0; 18];

#[embedded_test::tests]
mod lines {
    use core::hint::black_box;

    #[test]
    fn overruns() {
        let line = black_box((&raw const crate::LINE).cast::<u8>());
        black_box(unsafe { *line.wrapping_add(black_box(18)) }); /* overruns */
    }
}
