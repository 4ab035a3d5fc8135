//! The 32-bit multiply and divide encodings.

use super::Bits;
use crate::{LongProduct, Operation, Product};

pub(super) fn short(bits: Bits) -> Option<Operation> {
    let (ra, low_bit) = (bits.optional_register(12), bits.is_set(4));
    let product = match (bits.field(20, 3), bits.field(4, 4)) {
        (0, 0) => Product::Low { set_flags: false },
        (0, 1) if ra.is_some() => Product::LowSubtracted,
        (1, 0..=3) => Product::Halves { n_top: bits.is_set(5), m_top: low_bit },
        (2, 0 | 1) => Product::Dual { subtract: false, swap: low_bit },
        (3, 0 | 1) => Product::WordByHalf { m_top: low_bit },
        (4, 0 | 1) => Product::Dual { subtract: true, swap: low_bit },
        (5, 0 | 1) => Product::High { subtract: false, round: low_bit },
        (6, 0 | 1) if ra.is_some() => Product::High { subtract: true, round: low_bit },
        (7, 0) => Product::SumOfDifferences,
        _ => return None,
    };
    Some(Operation::Multiply { product, rd: bits.destination()?, rn: bits.register(16), rm: bits.register(0), ra })
}

pub(super) fn long(bits: Bits) -> Option<Operation> {
    let (high, rn, rm) = (bits.destination()?, bits.register(16), bits.register(0));
    let signed = !bits.is_set(21);
    let product = match (bits.field(20, 3), bits.field(4, 4)) {
        (1 | 3, 15) if bits.field(12, 4) == 15 => return Some(Operation::Divide { signed, rd: high, rn, rm }),
        (0 | 2 | 4 | 6, 0) => LongProduct::Words { signed, accumulate: bits.is_set(22) },
        (4, 8..=11) => LongProduct::Halves { n_top: bits.is_set(5), m_top: bits.is_set(4) },
        (4 | 5, 12 | 13) => LongProduct::Dual { subtract: bits.is_set(20), swap: bits.is_set(4) },
        (6, 6) => LongProduct::TwoAddends,
        _ => return None,
    };
    Some(Operation::LongMultiply { product, low: bits.optional_register(12)?, high, rn, rm })
}
