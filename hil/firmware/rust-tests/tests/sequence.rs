#![no_std]
#![no_main]

use {cortex_m as _, cortex_m_rt as _, defmt_rtt as _, panic_probe as _};

#[defmt_test::tests]
mod sums {
    #[test]
    fn passes() {
        defmt::assert_eq!(2 + 2, 4);
    }

    #[test]
    #[ignore]
    fn is_ignored() {}

    #[test]
    fn fails() {
        defmt::assert!(core::hint::black_box(option_env!("ALL_PASS")).is_some(), "not all"); /* fails */
    }

    #[test]
    fn passes_last() {}
}
