//! What a floating-point instruction does.

use super::{Address, Condition, Register};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatRegister {
    Single(u8),
    Double(u8),
}

impl FloatRegister {
    /// The number of the single-precision register at which it starts.
    pub fn first_word(self) -> u8 {
        match self {
            FloatRegister::Single(number) => number,
            FloatRegister::Double(number) => number.wrapping_mul(2),
        }
    }

    pub fn words(self) -> u8 {
        match self {
            FloatRegister::Single(_) => 1,
            FloatRegister::Double(_) => 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatOperation {
    Arithmetic {
        op: FloatArithmetic,
        d: FloatRegister,
        n: FloatRegister,
        m: FloatRegister,
    },
    Unary {
        op: FloatUnary,
        d: FloatRegister,
        m: FloatRegister,
    },
    /// `packed` is the 8-bit form; see [`FloatOperation::unpack_constant`].
    Constant {
        d: FloatRegister,
        packed: u8,
    },
    /// Without `m`, against zero. `signal` makes a quiet NaN an invalid operation too.
    Compare {
        signal: bool,
        d: FloatRegister,
        m: Option<FloatRegister>,
    },
    ToInteger {
        signed: bool,
        rounding: IntegerRounding,
        d: FloatRegister,
        m: FloatRegister,
    },
    FromInteger {
        signed: bool,
        d: FloatRegister,
        m: FloatRegister,
    },
    Fixed {
        to_fixed: bool,
        signed: bool,
        width: u8,
        fraction: u8,
        d: FloatRegister,
    },
    Half {
        to_half: bool,
        top: bool,
        d: FloatRegister,
        m: FloatRegister,
    },
    /// Between single and double precision.
    Resize {
        d: FloatRegister,
        m: FloatRegister,
    },
    /// Between a core register and single register `word`, which `as_lane` writes as half of a double.
    Move {
        to_core: bool,
        as_lane: bool,
        rt: Register,
        word: u8,
    },
    MovePair {
        to_core: bool,
        rt: Register,
        rt2: Register,
        first: FloatRegister,
    },
    /// `vmrs` and `vmsr`. Reading into the PC copies the flags to the APSR.
    Status {
        to_core: bool,
        rt: Register,
    },
    Transfer {
        load: bool,
        d: FloatRegister,
        address: Address,
    },
    Multiple {
        load: bool,
        decrement: bool,
        writeback: bool,
        rn: Register,
        first: FloatRegister,
        words: u8,
    },
}

impl FloatOperation {
    /// The single-precision bits of a `vmov` constant.
    pub fn unpack_constant(packed: u8) -> u32 {
        let packed = u32::from(packed);
        let exponent = if packed & 0x40 == 0 { 0x4000_0000 } else { 0x3E00_0000 };
        (packed & 0x80) << 24 | exponent | (packed & 0x3F) << 19
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatArithmetic {
    Add,
    Subtract,
    Multiply,
    NegatedMultiply,
    Divide,
    /// ±d ± n × m. A fused one rounds once.
    Accumulate {
        fused: bool,
        negate_addend: bool,
        negate_product: bool,
    },
    Maximum,
    Minimum,
    Select(Condition),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatUnary {
    Move,
    Absolute,
    Negate,
    SquareRoot,
    Round(IntegerRounding),
    /// `vrintx`.
    RoundExactly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntegerRounding {
    /// As the FPSCR says.
    Current,
    Zero,
    Away,
    Nearest,
    Up,
    Down,
}
