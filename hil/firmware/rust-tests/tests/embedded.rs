#![no_std]
#![no_main]

use {cortex_m as _, cortex_m_rt as _, defmt_rtt as _};

#[embedded_test::tests]
mod sums {
    use core::hint::black_box;

    #[test]
    fn passes() {
        defmt::info!("adding");
        assert_eq!(black_box(2) + 2, 4);
    }

    #[test]
    fn fails() {
        assert_eq!(black_box(2) + 2, 5); /* fails */
    }

    #[test]
    fn crashes() {
        unsafe { (0xF000_0000 as *const u32).read_volatile() }; /* crashes */
    }

    #[test]
    #[timeout(1)]
    fn hangs() {
        while black_box(true) {}
    }

    #[test]
    #[ignore]
    fn is_ignored() {}

    #[test]
    #[should_panic]
    fn panics_rightly() {
        panic!("as it should");
    }

    #[test]
    #[should_panic]
    fn forgets_to_panic() {}

    #[test]
    #[should_panic]
    fn crashes_instead() {
        unsafe { (0xF000_0004 as *const u32).read_volatile() };
    }

    #[test]
    fn returns_an_error() -> Result<(), u8> {
        Err(7)
    }
}
