//! Single-precision arithmetic with Arm's NaNs and flags.
//!
//! Results are computed in the host's double precision and then rounded. That rounds only once in effect: a product
//! of singles is exact, a quotient or root cannot come close enough to a rounding boundary to cross it, and sums are
//! rounded to odd.

use std::cmp::Ordering;

use super::rounding::{
    ALTERNATIVE_HALF, DEFAULT_NAN, DIVISION_BY_ZERO, FLUSH_TO_ZERO, Format, Fpscr, INEXACT, INPUT_DENORMAL, INVALID,
    Rounding,
};

pub const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7F80_0000;
const QUIET: u32 = 1 << 22;
const STANDARD_NAN: u32 = INFINITY | QUIET;

fn is_nan(bits: u32) -> bool {
    bits & !SIGN > INFINITY
}

fn is_signalling(bits: u32) -> bool {
    is_nan(bits) && bits & QUIET == 0
}

impl Fpscr {
    pub(super) fn add(&mut self, a: u32, b: u32, subtract: bool) -> u32 {
        let (x, y) = (self.unpack(a), self.unpack(b));
        let sum = self.sum(x, if subtract { -y } else { y });
        self.finish(sum, &[a, b])
    }

    pub(super) fn multiply(&mut self, a: u32, b: u32) -> u32 {
        let product = self.unpack(a) * self.unpack(b);
        self.finish(product, &[a, b])
    }

    pub(super) fn divide(&mut self, a: u32, b: u32) -> u32 {
        let (x, y) = (self.unpack(a), self.unpack(b));
        if y == 0.0 && x != 0.0 && x.is_finite() {
            self.raise(DIVISION_BY_ZERO);
        }
        self.finish(x / y, &[a, b])
    }

    pub(super) fn square_root(&mut self, a: u32) -> u32 {
        let root = self.unpack(a).sqrt();
        self.finish(root, &[a])
    }

    pub(super) fn multiply_add(&mut self, addend: u32, a: u32, b: u32) -> u32 {
        let (start, product) = (self.unpack(addend), self.unpack(a) * self.unpack(b));
        // Zero times infinity is invalid even beside a quiet NaN.
        if product.is_nan() && !is_nan(a) && !is_nan(b) && !is_signalling(addend) {
            return self.nan_from(&[]);
        }
        self.finish(self.sum(start, product), &[addend, a, b])
    }

    pub(super) fn compare(&mut self, a: u32, b: u32, signal: bool) {
        let nzcv = match self.unpack(a).partial_cmp(&self.unpack(b)) {
            Some(Ordering::Less) => 0b1000,
            Some(Ordering::Equal) => 0b0110,
            Some(Ordering::Greater) => 0b0010,
            None => {
                if signal || is_signalling(a) || is_signalling(b) {
                    self.raise(INVALID);
                }
                0b0011
            }
        };
        self.set_bits(self.bits() & 0x0FFF_FFFF | nzcv << 28);
    }

    pub(super) fn float_to_fixed(&mut self, a: u32, signed: bool, width: u8, fraction: u8, truncate: bool) -> u32 {
        let exact = self.unpack(a) * (1u64 << fraction) as f64;
        let rounded = match if truncate { Rounding::Zero } else { self.rounding() } {
            Rounding::Nearest => exact.round_ties_even(),
            Rounding::Up => exact.ceil(),
            Rounding::Down => exact.floor(),
            Rounding::Zero => exact.trunc(),
        };
        let limit = 1i64 << (width - u8::from(signed));
        let result = (rounded as i64).clamp(if signed { -limit } else { 0 }, limit - 1);
        if result as f64 != rounded {
            self.raise(INVALID);
        } else if rounded != exact {
            self.raise(INEXACT);
        }
        result as u32
    }

    pub(super) fn fixed_to_float(&mut self, a: u32, signed: bool, width: u8, fraction: u8, nearest: bool) -> u32 {
        let at_top = a << (32 - width);
        let integer = if signed { f64::from(at_top as i32 >> (32 - width)) } else { f64::from(at_top >> (32 - width)) };
        let rounding = if nearest { Rounding::Nearest } else { self.rounding() };
        self.round(integer / (1u64 << fraction) as f64, Format::Single, rounding)
    }

    pub(super) fn single_to_half(&mut self, a: u32) -> u32 {
        let (value, alternative) = (self.unpack(a), self.has(ALTERNATIVE_HALF));
        if !is_nan(a) {
            self.round(value, if alternative { Format::AlternativeHalf } else { Format::Half }, self.rounding())
        } else if alternative {
            self.raise(INVALID);
            a >> 16 & 0x8000
        } else {
            let nan = self.nan_from(&[a]);
            nan >> 16 & 0x8000 | nan >> 13 & 0x7FFF
        }
    }

    pub(super) fn half_to_single(&mut self, half: u32) -> u32 {
        let (sign, exponent, fraction) = (half >> 15 << 31, half >> 10 & 31, half & 0x3FF);
        match exponent {
            0 => sign | (fraction as f32 / (1 << 24) as f32).to_bits(),
            31 if !self.has(ALTERNATIVE_HALF) => {
                let bits = sign | INFINITY | fraction << 13;
                if is_nan(bits) { self.nan_from(&[bits]) } else { bits }
            }
            _ => sign | (exponent + 127 - 15) << 23 | fraction << 13,
        }
    }

    fn unpack(&mut self, mut bits: u32) -> f64 {
        if self.has(FLUSH_TO_ZERO) && bits & INFINITY == 0 && bits & !SIGN != 0 {
            self.raise(INPUT_DENORMAL);
            bits &= SIGN;
        }
        f32::from_bits(bits) as f64
    }

    /// The sum, made odd if it is inexact.
    fn sum(self, x: f64, y: f64) -> f64 {
        let sum = x + y;
        if sum == 0.0 && self.rounding() == Rounding::Down {
            // Opposite values then cancel to minus zero.
            return -(-x - y);
        }
        let part = sum - x;
        let error = (x - (sum - part)) + (y - part);
        if error == 0.0 || !sum.is_finite() || sum.to_bits() & 1 != 0 {
            sum
        } else if error > 0.0 {
            sum.next_up()
        } else {
            sum.next_down()
        }
    }

    fn finish(&mut self, result: f64, operands: &[u32]) -> u32 {
        if result.is_nan() { self.nan_from(operands) } else { self.round(result, Format::Single, self.rounding()) }
    }

    /// The first signalling NaN wins, then the first quiet one. With neither, the operation itself was invalid.
    fn nan_from(&mut self, operands: &[u32]) -> u32 {
        let first = |test: fn(u32) -> bool| operands.iter().copied().find(|&bits| test(bits));
        let chosen = first(is_signalling).or(first(is_nan));
        if chosen.is_none_or(is_signalling) {
            self.raise(INVALID);
        }
        chosen.filter(|_| !self.has(DEFAULT_NAN)).map_or(STANDARD_NAN, |nan| nan | QUIET)
    }
}
