//! The text of floating-point instructions.

use std::fmt;

use super::{Text, load_or_store, sign_letter, when};
use crate::{FloatArithmetic, FloatOperation, FloatRegister, FloatUnary, IntegerRounding, Register};

impl fmt::Display for FloatRegister {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            FloatRegister::Single(number) => write!(f, "s{number}"),
            FloatRegister::Double(number) => write!(f, "d{number}"),
        }
    }
}

fn precision(register: FloatRegister) -> &'static str {
    match register {
        FloatRegister::Single(_) => ".f32",
        FloatRegister::Double(_) => ".f64",
    }
}

fn integer(signed: bool, width: u8) -> String {
    format!(".{}{width}", sign_letter(signed))
}

fn rounding_letter(rounding: IntegerRounding) -> &'static str {
    match rounding {
        IntegerRounding::Current => "r",
        IntegerRounding::Zero => "z",
        IntegerRounding::Away => "a",
        IntegerRounding::Nearest => "n",
        IntegerRounding::Up => "p",
        IntegerRounding::Down => "m",
    }
}

fn in_order(forwards: bool, first: &str, separator: &str, second: &str) -> String {
    if forwards { [first, separator, second] } else { [second, separator, first] }.concat()
}

pub(super) fn text(operation: FloatOperation) -> Text {
    let convert = |letter: &str, to: &str, from: &str, d: FloatRegister, m: FloatRegister| {
        Text::new(format!("vcvt{letter}"), format!("{d}, {m}")).qualified([to, from].concat())
    };
    match operation {
        FloatOperation::Arithmetic { op, d, n, m } => {
            Text::new(arithmetic(op), format!("{d}, {n}, {m}")).qualified(precision(d))
        }
        FloatOperation::Unary { op, d, m } => Text::new(unary(op), format!("{d}, {m}")).qualified(precision(d)),
        FloatOperation::Constant { d, packed } => {
            // objdump prints the packed byte and leaves the value to a comment.
            let value = f32::from_bits(FloatOperation::unpack_constant(packed));
            Text::new("vmov", format!("{d}, #{value:?}")).qualified(precision(d))
        }
        FloatOperation::Compare { signal, d, m } => {
            let other = m.map_or("#0.0".into(), |m| m.to_string());
            Text::new(format!("vcmp{}", when(signal, "e")), format!("{d}, {other}")).qualified(precision(d))
        }
        FloatOperation::ToInteger { signed, rounding, d, m } => {
            let letter = when(rounding != IntegerRounding::Zero, rounding_letter(rounding));
            convert(letter, &integer(signed, 32), precision(m), d, m)
        }
        FloatOperation::FromInteger { signed, d, m } => convert("", precision(d), &integer(signed, 32), d, m),
        FloatOperation::Fixed { to_fixed, signed, width, fraction, d } => {
            let types = in_order(to_fixed, &integer(signed, width), "", precision(d));
            Text::new("vcvt", format!("{d}, {d}, #{fraction}")).qualified(types)
        }
        FloatOperation::Half { to_half, top, d, m } => {
            let (to, from) = if to_half { (".f16", precision(m)) } else { (precision(d), ".f16") };
            convert(if top { "t" } else { "b" }, to, from, d, m)
        }
        FloatOperation::Resize { d, m } => convert("", precision(d), precision(m), d, m),
        FloatOperation::Move { to_core, as_lane, rt, word } => {
            let other = if as_lane { format!("d{}[{}]", word / 2, word % 2) } else { format!("s{word}") };
            Text::new("vmov", in_order(to_core, &rt.to_string(), ", ", &other)).qualified(when(as_lane, ".32"))
        }
        FloatOperation::MovePair { to_core, rt, rt2, first } => {
            let other = match first {
                FloatRegister::Single(number) => format!("{first}, s{}", u32::from(number) + 1),
                FloatRegister::Double(_) => first.to_string(),
            };
            Text::new("vmov", in_order(to_core, &format!("{rt}, {rt2}"), ", ", &other))
        }
        FloatOperation::Status { to_core: true, rt: Register::PC } => Text::new("vmrs", "APSR_nzcv, fpscr"),
        FloatOperation::Status { to_core: true, rt } => Text::new("vmrs", format!("{rt}, fpscr")),
        FloatOperation::Status { rt, .. } => Text::new("vmsr", format!("fpscr, {rt}")),
        FloatOperation::Transfer { load, d, address } => {
            Text::new(format!("v{}r", load_or_store(load)), format!("{d}, {address}"))
        }
        FloatOperation::Multiple { load, decrement, writeback, rn, first, words } => {
            let last_word = first.first_word().wrapping_add(words).wrapping_sub(1);
            let last = match first {
                FloatRegister::Single(_) => FloatRegister::Single(last_word),
                FloatRegister::Double(_) => FloatRegister::Double(last_word / 2),
            };
            let list = if last == first { format!("{{{first}}}") } else { format!("{{{first}-{last}}}") };
            if rn == Register::SP && writeback && load != decrement {
                Text::new(if load { "vpop" } else { "vpush" }, list)
            } else {
                let mnemonic = format!("v{}m{}", load_or_store(load), if decrement { "db" } else { "ia" });
                Text::new(mnemonic, format!("{rn}{}, {list}", when(writeback, "!")))
            }
        }
    }
}

fn arithmetic(op: FloatArithmetic) -> String {
    match op {
        FloatArithmetic::Add => "vadd".into(),
        FloatArithmetic::Subtract => "vsub".into(),
        FloatArithmetic::Multiply => "vmul".into(),
        FloatArithmetic::NegatedMultiply => "vnmul".into(),
        FloatArithmetic::Divide => "vdiv".into(),
        FloatArithmetic::Accumulate { fused, negate_addend, negate_product } => {
            let (negated, sign) = (when(negate_addend, "n"), if negate_addend == negate_product { 'a' } else { 's' });
            if fused { format!("vf{negated}m{sign}") } else { format!("v{negated}ml{sign}") }
        }
        FloatArithmetic::Maximum => "vmaxnm".into(),
        FloatArithmetic::Minimum => "vminnm".into(),
        FloatArithmetic::Select(condition) => format!("vsel{}", condition.suffix()),
    }
}

fn unary(op: FloatUnary) -> String {
    match op {
        FloatUnary::Move => "vmov".into(),
        FloatUnary::Absolute => "vabs".into(),
        FloatUnary::Negate => "vneg".into(),
        FloatUnary::SquareRoot => "vsqrt".into(),
        FloatUnary::Round(rounding) => format!("vrint{}", rounding_letter(rounding)),
        FloatUnary::RoundExactly => "vrintx".into(),
    }
}
