//! The FPSCR, and rounding as it directs. Unlike most hosts, Arm detects underflow before rounding.

use super::MODE_BITS;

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
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Single,
    Half,
    /// Has no infinity or NaN, and uses their exponent for numbers.
    AlternativeHalf,
}

#[derive(Clone, Copy, Default, PartialEq)]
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

    /// The bits of the nearest number, in the sense of `rounding`, to a value that is not a NaN.
    pub(super) fn round(&mut self, value: f64, format: Format, rounding: Rounding) -> u32 {
        let (exponent_bits, fraction_bits) = if matches!(format, Format::Single) { (8, 23) } else { (5, 10) };
        let negative = value.is_sign_negative();
        let sign = (negative as u32) << (exponent_bits + fraction_bits);
        let infinity: u32 = ((1 << exponent_bits) - 1) << fraction_bits;
        let exponent = (value.to_bits() >> 52 & 0x7FF) as i32 - 1023;
        // How far the exponent lies above that of the smallest normal number.
        let above = exponent + (1 << (exponent_bits - 1)) - 2;
        if value == 0.0 {
            return sign;
        } else if value.is_infinite() && format != Format::AlternativeHalf {
            return sign | infinity;
        } else if above < 0 && format == Format::Single && self.has(FLUSH_TO_ZERO) {
            self.raise(UNDERFLOW);
            return sign;
        }
        let mantissa = value.to_bits() & ((1 << 52) - 1) | 1 << 52;
        let dropped = if above < 0 { (52 - fraction_bits - above).min(63) } else { 52 - fraction_bits };
        let (kept, rest, half) = (mantissa >> dropped, mantissa & ((1 << dropped) - 1), 1 << (dropped - 1));
        let (round_up, overflows_to_infinity) = match rounding {
            Rounding::Nearest => (rest > half || rest == half && kept & 1 != 0, true),
            Rounding::Up => (rest != 0 && !negative, !negative),
            Rounding::Down => (rest != 0 && negative, negative),
            Rounding::Zero => (false, false),
        };
        // The leading one, and any carry out of the fraction, add to the exponent.
        let magnitude = (if above < 0 { 0 } else { (above as u64) << fraction_bits }) + kept + round_up as u64;
        match format {
            Format::AlternativeHalf if magnitude > 0x7FFF => {
                self.raise(INVALID);
                sign | 0x7FFF
            }
            Format::Single | Format::Half if magnitude >= infinity as u64 => {
                self.raise(OVERFLOW | INEXACT);
                sign | (infinity - u32::from(!overflows_to_infinity))
            }
            _ => {
                if rest != 0 {
                    self.raise(if above < 0 { UNDERFLOW | INEXACT } else { INEXACT });
                }
                sign | magnitude as u32
            }
        }
    }
}
