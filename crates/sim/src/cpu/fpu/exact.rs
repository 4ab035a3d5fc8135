//! Arithmetic on finite numbers that keeps all that rounding needs to know.

/// `mantissa` × 2^`exponent`. If bits were lost, there are at least 60 left and the lowest is set.
#[derive(Clone, Copy)]
pub struct Exact {
    pub negative: bool,
    pub mantissa: u128,
    pub exponent: i32,
}

impl Exact {
    pub fn of(value: f64) -> Exact {
        let (biased, fraction) = ((value.to_bits() >> 52 & 0x7FF) as i32, value.to_bits() & ((1 << 52) - 1));
        let mantissa = (fraction | u64::from(biased != 0) << 52).into();
        Exact { negative: value.is_sign_negative(), mantissa, exponent: biased.max(1) - 1075 }
    }

    /// The same number, which must not be zero, with its leading one at this bit.
    pub fn with_top_bit(self, position: u32) -> Exact {
        let shift = position - self.mantissa.ilog2();
        Exact { mantissa: self.mantissa << shift, exponent: self.exponent - shift as i32, ..self }
    }

    pub fn times(self, other: Exact) -> Exact {
        let negative = self.negative != other.negative;
        Exact { negative, mantissa: self.mantissa * other.mantissa, exponent: self.exponent + other.exponent }
    }

    /// Opposite numbers cancel to minus zero if `rounds_down`, and else to plus zero.
    pub fn plus(self, other: Exact, rounds_down: bool) -> Exact {
        let sum = if self.mantissa == 0 {
            other
        } else if other.mantissa == 0 {
            self
        } else {
            let (a, b) = (self.with_top_bit(125), other.with_top_bit(125));
            let (large, small) = if (a.exponent, a.mantissa) >= (b.exponent, b.mantissa) { (a, b) } else { (b, a) };
            let shift = (large.exponent - small.exponent).min(127) as u32;
            let aligned = small.mantissa >> shift | u128::from(small.mantissa.trailing_zeros() < shift);
            let mantissa = if a.negative == b.negative { large.mantissa + aligned } else { large.mantissa - aligned };
            Exact { mantissa, ..large }
        };
        if sum.mantissa == 0 && self.negative != other.negative { Exact { negative: rounds_down, ..sum } } else { sum }
    }

    /// Neither may be zero.
    pub fn over(self, other: Exact) -> Exact {
        let (a, b) = (self.with_top_bit(125), other.with_top_bit(52));
        let mantissa = (a.mantissa / b.mantissa) | u128::from(a.mantissa % b.mantissa != 0);
        Exact { negative: a.negative != b.negative, mantissa, exponent: a.exponent - b.exponent }
    }

    /// Of a number above zero.
    pub fn square_root(self) -> Exact {
        let wide = self.with_top_bit(124);
        let square = wide.mantissa << (wide.exponent & 1);
        let root = square.isqrt();
        Exact { negative: false, mantissa: root | u128::from(root * root != square), exponent: wide.exponent >> 1 }
    }
}
