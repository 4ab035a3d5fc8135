//! 200 small tests, for the benchmark.

#![no_std]
#![no_main]

use {cortex_m as _, cortex_m_rt as _, defmt_rtt as _};

macro_rules! ten_in_each {
    ($($group:ident)*) => { $(ten_in_each!($group: a b c d e f g h i j);)* };
    ($group:ident: $($test:ident)*) => {
        #[embedded_test::tests]
        mod $group {
            $(
                #[test]
                fn $test() {
                    assert_eq!(core::hint::black_box(stringify!($test)).len(), 1);
                }
            )*
        }
    };
}

ten_in_each!(a b c d e f g h i j k l m n o p q r s t);
