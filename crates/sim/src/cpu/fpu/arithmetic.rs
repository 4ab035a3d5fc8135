//! Floating-point arithmetic with Arm's NaNs and flags, on the bits of single or double numbers.
//!
//! The host computes each result first. That settles NaNs and infinities, and most ordinary results once the inexact
//! flag is set. The rest are computed again in integers, and rounded as the FPSCR says.

use std::cmp::Ordering;

use super::exact::Exact;
use super::rounding::{
    DEFAULT_NAN, DIVISION_BY_ZERO, FLUSH_TO_ZERO, Format, Fpscr, INEXACT, INPUT_DENORMAL, INVALID, Rounding,
};

/// The bits of a host's number, rounded to the nearest.
#[inline(always)]
fn pack(format: Format, value: f64) -> u64 {
    if matches!(format, Format::Double) { value.to_bits() } else { (value as f32).to_bits().into() }
}

fn to_integral(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::Nearest => value.round_ties_even(),
        Rounding::Away => value.round(),
        Rounding::Up => value.ceil(),
        Rounding::Down => value.floor(),
        Rounding::Zero => value.trunc(),
    }
}

/// A fixed-point format. An integer has no fraction.
#[derive(Clone, Copy)]
pub struct Fixed {
    pub signed: bool,
    pub width: u8,
    pub fraction: u8,
}

impl Fpscr {
    #[inline(always)]
    pub(super) fn add(&mut self, format: Format, a: u64, b: u64, subtract: bool) -> u64 {
        let (x, y) = (self.unpack(format, a), self.unpack(format, b));
        let y = if subtract { -y } else { y };
        self.finish(format, x + y, [a, b], |down| {
            (x.is_finite() && y.is_finite()).then(|| Exact::of(x).plus(Exact::of(y), down))
        })
    }

    #[inline(always)]
    pub(super) fn multiply(&mut self, format: Format, a: u64, b: u64) -> u64 {
        let (x, y) = (self.unpack(format, a), self.unpack(format, b));
        self.finish(format, x * y, [a, b], |_| {
            (x.is_finite() && y.is_finite()).then(|| Exact::of(x).times(Exact::of(y)))
        })
    }

    pub(super) fn divide(&mut self, format: Format, a: u64, b: u64) -> u64 {
        let (x, y) = (self.unpack(format, a), self.unpack(format, b));
        let is_ordinary = |value: f64| value.is_finite() && value != 0.0;
        if y == 0.0 && is_ordinary(x) {
            self.raise(DIVISION_BY_ZERO);
        }
        self.finish(format, x / y, [a, b], |_| {
            (is_ordinary(x) && is_ordinary(y)).then(|| Exact::of(x).over(Exact::of(y)))
        })
    }

    pub(super) fn square_root(&mut self, format: Format, a: u64) -> u64 {
        let x = self.unpack(format, a);
        self.finish(format, x.sqrt(), [a], |_| (x.is_finite() && x > 0.0).then(|| Exact::of(x).square_root()))
    }

    #[inline(always)]
    pub(super) fn multiply_add(&mut self, format: Format, addend: u64, a: u64, b: u64) -> u64 {
        let (start, x, y) = (self.unpack(format, addend), self.unpack(format, a), self.unpack(format, b));
        // Zero times infinity is invalid even beside a quiet NaN.
        if (x * y).is_nan() && !x.is_nan() && !y.is_nan() && !format.is_signalling(addend) {
            return self.nan_from(format, &[]);
        }
        let host = match format {
            Format::Double => x.mul_add(y, start),
            _ => (x as f32).mul_add(y as f32, start as f32).into(),
        };
        self.finish(format, host, [addend, a, b], |down| {
            let is_finite = start.is_finite() && x.is_finite() && y.is_finite();
            is_finite.then(|| Exact::of(start).plus(Exact::of(x).times(Exact::of(y)), down))
        })
    }

    /// `vmaxnm` and `vminnm`, for which a number wins against a quiet NaN.
    pub(super) fn extreme(&mut self, format: Format, a: u64, b: u64, wanted: Ordering) -> u64 {
        let (x, y) = (self.unpack(format, a), self.unpack(format, b));
        if format.is_signalling(a) || format.is_signalling(b) || x.is_nan() && y.is_nan() {
            return self.nan_from(format, &[a, b]);
        }
        pack(format, if y.is_nan() || !x.is_nan() && x.total_cmp(&y) == wanted { x } else { y })
    }

    pub(super) fn compare(&mut self, format: Format, a: u64, b: u64, signal: bool) {
        let nzcv = match self.unpack(format, a).partial_cmp(&self.unpack(format, b)) {
            Some(Ordering::Less) => 0b1000,
            Some(Ordering::Equal) => 0b0110,
            Some(Ordering::Greater) => 0b0010,
            None => {
                if signal || format.is_signalling(a) || format.is_signalling(b) {
                    self.raise(INVALID);
                }
                0b0011
            }
        };
        self.set_bits(self.bits() & 0x0FFF_FFFF | nzcv << 28);
    }

    /// `vrint`. Only `vrintx` reports that the result differs.
    pub(super) fn round_to_integral(&mut self, format: Format, a: u64, rounding: Rounding, reports: bool) -> u64 {
        let value = self.unpack(format, a);
        if value.is_nan() {
            return self.nan_from(format, &[a]);
        }
        let rounded = to_integral(value, rounding);
        if reports && rounded != value {
            self.raise(INEXACT);
        }
        pack(format, rounded)
    }

    /// The result is extended to 64 bits.
    pub(super) fn float_to_fixed(&mut self, format: Format, a: u64, to: Fixed, rounding: Rounding) -> u64 {
        let exact = self.unpack(format, a) * (1u64 << to.fraction) as f64;
        let rounded = to_integral(exact, rounding);
        let limit = 1i64 << (to.width - u8::from(to.signed));
        let result = (rounded as i64).clamp(if to.signed { -limit } else { 0 }, limit - 1);
        if result as f64 != rounded {
            self.raise(INVALID);
        } else if rounded != exact {
            self.raise(INEXACT);
        }
        result as u64
    }

    pub(super) fn fixed_to_float(&mut self, format: Format, a: u64, from: Fixed, rounding: Rounding) -> u64 {
        let unused = 32 - from.width;
        let at_top = (a as u32) << unused;
        let integer = if from.signed { f64::from(at_top as i32 >> unused) } else { f64::from(at_top >> unused) };
        self.round(Exact::of(integer / (1u64 << from.fraction) as f64), format, rounding)
    }

    /// From one precision to another.
    pub(super) fn convert(&mut self, from: Format, to: Format, a: u64) -> u64 {
        let value = if from.can_flush() { self.unpack(from, a) } else { unpack_half(from, a) };
        let sign = if a & from.sign() != 0 { to.sign() } else { 0 };
        if value.is_finite() {
            self.round(Exact::of(value), to, self.rounding())
        } else if to == Format::AlternativeHalf {
            self.raise(INVALID);
            sign | if value.is_nan() { 0 } else { 0x7FFF }
        } else if value.is_nan() {
            let nan = self.nan_from(from, &[a]);
            let payload = nan << (64 - from.fraction_bits()) >> (64 - to.fraction_bits());
            to.infinity() | payload | if nan & from.sign() != 0 { to.sign() } else { 0 }
        } else {
            sign | to.infinity()
        }
    }

    #[inline(always)]
    fn unpack(&mut self, format: Format, mut bits: u64) -> f64 {
        if self.has(FLUSH_TO_ZERO) && bits & format.infinity() == 0 && bits & !format.sign() != 0 {
            self.raise(INPUT_DENORMAL);
            bits &= format.sign();
        }
        if matches!(format, Format::Double) { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() }
    }

    /// `exact` is told whether rounding is downwards. It gives `None` where the host's result needs no rounding.
    #[inline(always)]
    fn finish<const N: usize>(
        &mut self,
        format: Format,
        host: f64,
        operands: [u64; N],
        exact: impl FnOnce(bool) -> Option<Exact>,
    ) -> u64 {
        let bits = pack(format, host);
        let (magnitude, smallest_normal) = (bits & !format.sign(), 1 << format.fraction_bits());
        if self.accepts_host_results() && smallest_normal < magnitude && magnitude < format.infinity() {
            bits
        } else if host.is_nan() {
            self.nan_from(format, &operands)
        } else {
            exact(self.rounding() == Rounding::Down).map_or(bits, |value| self.round(value, format, self.rounding()))
        }
    }

    /// The first signalling NaN wins, then the first quiet one. With neither, the operation itself was invalid.
    fn nan_from(&mut self, format: Format, operands: &[u64]) -> u64 {
        let first = |test: fn(Format, u64) -> bool| operands.iter().copied().find(|&bits| test(format, bits));
        let chosen = first(Format::is_signalling).or(first(Format::is_nan));
        if chosen.is_none_or(|nan| format.is_signalling(nan)) {
            self.raise(INVALID);
        }
        chosen.filter(|_| !self.has(DEFAULT_NAN)).unwrap_or(format.infinity()) | format.quiet()
    }
}

fn unpack_half(format: Format, bits: u64) -> f64 {
    let magnitude = match (bits >> 10 & 31, bits & 0x3FF) {
        (31, 0) if format == Format::Half => f64::INFINITY,
        (31, _) if format == Format::Half => f64::NAN,
        (0, fraction) => fraction as f64,
        (exponent, fraction) => ((0x400 | fraction) << (exponent - 1)) as f64,
    };
    (if bits & format.sign() != 0 { -magnitude } else { magnitude }) / f64::from(1 << 24)
}
