//! Which crystal an ELF file was built for.

use crate::firmware::Program;
use crate::project::crystal::{HSE_RANGE_HZ, parse_hse_value};

/// The functions of ST's libraries that compute the clock from `HSE_VALUE`.
const CLOCK_FUNCTIONS: [&str; 3] = ["HAL_RCC_GetSysClockFreq", "RCC_GetClocksFreq", "SystemCoreClockUpdate"];
/// The other frequencies in those functions: HSI, its half on the F1, and HSI48.
const F1_INTERNAL_HZ: [u32; 2] = [8_000_000, 4_000_000];
const INTERNAL_HZ: [u32; 2] = [16_000_000, 48_000_000];
const MHZ: u32 = 1_000_000;

/// `HSE_VALUE` as it was compiled: from the macros, or without them from the code that uses it.
pub fn of_program(program: &Program, is_f1: bool) -> Option<u32> {
    let internal = if is_f1 { F1_INTERNAL_HZ } else { INTERNAL_HZ };
    // Every common crystal is a whole number of hundreds of hertz, and at least 4 MHz. Bit masks seldom are.
    let is_crystal =
        |hz: &u32| HSE_RANGE_HZ.contains(hz) && *hz >= 4 * MHZ && hz.is_multiple_of(100) && !internal.contains(hz);
    let in_code = |function: &&str| the_only(program.constants_in(function).into_iter().filter(is_crystal));
    let defined = program.macro_bodies("HSE_VALUE");
    let hz = the_only(defined.iter().filter_map(|body| parse_hse_value(body)));
    let hz = hz.or_else(|| CLOCK_FUNCTIONS.iter().find_map(in_code));
    // The F4's Standard Peripheral Library defaults to 25 MHz, and users often change only PLL_M to suit their board.
    // The PLL takes 1 to 2 MHz, and the library's PLL_N is for 1 MHz.
    let divider = the_only(program.macro_bodies("PLL_M").iter().filter_map(|body| body.parse().ok()));
    match divider.filter(|divider| (4..=26).contains(divider)) {
        Some(divider) if hz.is_none_or(|hz| !(MHZ..=2 * MHZ).contains(&(hz / divider))) => Some(divider * MHZ),
        _ => hz,
    }
}

fn the_only(mut values: impl Iterator<Item = u32>) -> Option<u32> {
    values.next().filter(|first| values.all(|value| value == *first))
}
