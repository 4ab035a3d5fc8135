//! The FPSCR, and rounding as it directs. Unlike most hosts, Arm detects underflow before rounding.

use super::MODE_BITS;
use super::exact::Exact;

pub const INVALID: u32 = 1 << 0;
pub const DIVISION_BY_ZERO: u32 = 1 << 1;
const OVERFLOW: u32 = 1 << 2;
const UNDERFLOW: u32 = 1 << 3;
pub const INEXACT: u32 = 1 << 4;
pub const INPUT_DENORMAL: u32 = 1 << 7;
pub const FLUSH_TO_ZERO: u32 = 1 << 24;
pub const DEFAULT_NAN: u32 = 1 << 25;
pub const ALTERNATIVE_HALF: u32 = 1 << 26;
const IMPLEMENTED: u32 = 0xF000_009F | MODE_BITS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Up,
    Down,
    Zero,
    /// To the nearest, and a tie away from zero.
    Away,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Double,
    Single,
    Half,
    /// Has no infinity or NaN, and uses their exponent for numbers.
    AlternativeHalf,
}

impl Format {
    #[inline(always)]
    pub fn fraction_bits(self) -> u32 {
        match self {
            Format::Double => 52,
            Format::Single => 23,
            Format::Half | Format::AlternativeHalf => 10,
        }
    }

    #[inline(always)]
    pub fn sign(self) -> u64 {
        match self {
            Format::Double => 1 << 63,
            Format::Single => 1 << 31,
            Format::Half | Format::AlternativeHalf => 1 << 15,
        }
    }

    /// Also the mask of the exponent.
    #[inline(always)]
    pub fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction_bits())
    }

    /// The bit that makes a NaN a quiet one.
    pub fn quiet(self) -> u64 {
        1 << (self.fraction_bits() - 1)
    }

    pub fn is_nan(self, bits: u64) -> bool {
        self != Format::AlternativeHalf && bits & !self.sign() > self.infinity()
    }

    pub fn is_signalling(self, bits: u64) -> bool {
        self.is_nan(bits) && bits & self.quiet() == 0
    }

    /// FPSCR.FZ does not apply to half precision.
    #[inline(always)]
    pub fn can_flush(self) -> bool {
        matches!(self, Format::Double | Format::Single)
    }
}

/// Translated code reads and writes it as a word.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub struct Fpscr(u32);

impl Fpscr {
    pub fn bits(self) -> u32 {
        self.0
    }

    pub fn set_bits(&mut self, value: u32) {
        self.0 = value & IMPLEMENTED;
    }

    #[inline(always)]
    pub(super) fn has(self, bit: u32) -> bool {
        self.0 & bit != 0
    }

    #[inline(always)]
    pub(super) fn raise(&mut self, flags: u32) {
        self.0 |= flags;
    }

    pub(super) fn rounding(self) -> Rounding {
        [Rounding::Nearest, Rounding::Up, Rounding::Down, Rounding::Zero][self.0 as usize >> 22 & 3]
    }

    /// Whether the host's result will do: it rounds the same way, and it no longer matters whether it was exact.
    #[inline(always)]
    pub(super) fn accepts_host_results(self) -> bool {
        self.0 & (3 << 22 | INEXACT) == INEXACT
    }

    /// The bits of the nearest number, in the sense of `rounding`.
    pub(super) fn round(&mut self, value: Exact, format: Format, rounding: Rounding) -> u64 {
        let (negative, fraction_bits, infinity) = (value.negative, format.fraction_bits(), format.infinity());
        let sign = if negative { format.sign() } else { 0 };
        if value.mantissa == 0 {
            return sign;
        }
        let Exact { mantissa, exponent, .. } = value.with_top_bit(126);
        // How far the exponent lies above that of the smallest normal number.
        let above = exponent + 126 + (infinity >> fraction_bits >> 1) as i32 - 1;
        if above < 0 && format.can_flush() && self.has(FLUSH_TO_ZERO) {
            self.raise(UNDERFLOW);
            return sign;
        }
        let dropped = 126 - fraction_bits + above.min(0).unsigned_abs();
        let (mantissa, dropped) = if dropped > 127 { (1, 127) } else { (mantissa, dropped) };
        let (kept, rest, half) = (mantissa >> dropped, mantissa & ((1 << dropped) - 1), 1 << (dropped - 1));
        let (round_up, overflows_to_infinity) = match rounding {
            Rounding::Nearest => (rest > half || rest == half && kept & 1 != 0, true),
            Rounding::Away => (rest >= half, true),
            Rounding::Up => (rest != 0 && !negative, !negative),
            Rounding::Down => (rest != 0 && negative, negative),
            Rounding::Zero => (false, false),
        };
        // The leading one, and any carry out of the fraction, add to the exponent.
        let magnitude = ((above.max(0) as u128) << fraction_bits) + kept + u128::from(round_up);
        if format == Format::AlternativeHalf && magnitude > 0x7FFF {
            self.raise(INVALID);
            sign | 0x7FFF
        } else if format != Format::AlternativeHalf && magnitude >= infinity.into() {
            self.raise(OVERFLOW | INEXACT);
            sign | (infinity - u64::from(!overflows_to_infinity))
        } else {
            if rest != 0 {
                self.raise(if above < 0 { UNDERFLOW | INEXACT } else { INEXACT });
            }
            sign | magnitude as u64
        }
    }
}
