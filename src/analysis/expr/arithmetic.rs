//! C's rules for numbers on a 32-bit Arm: literals, promotions, conversions and operators.

use std::cmp::Ordering;

use super::invalid;
use super::tree::{Binary, Unary};
use crate::analysis::value::{Context, Number, Value};
use crate::firmware::{Type, TypeKind};
use base::Result;

pub(super) fn int(value: i32) -> Value {
    Value::of_number(integer(4, true), Number::Integer(value.into()))
}

pub(super) fn integer(size: u32, signed: bool) -> Type {
    let name = match size {
        0..=4 => "int",
        5..=8 => "long long",
        _ => "__int128",
    };
    Type::integer(&format!("{}{name}", if signed { "" } else { "unsigned " }), size, signed)
}

pub(super) fn is_function_pointer(ty: &Type) -> bool {
    ty.pointee().is_some_and(|target| matches!(target.kind(), TypeKind::Function(_)))
}

/// As in C, an integer literal takes the first type that can hold it, among those that its base and suffix allow.
pub(super) fn literal(text: &str) -> Result<Value> {
    let lower = text.to_ascii_lowercase().replace('_', "");
    let bad = || invalid(format!("`{text}` is not a number"));
    let (radix, digits) = match lower.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        _ if lower.contains(['.', 'e']) => {
            let ty = if lower.ends_with('f') { Type::float("float", 4) } else { Type::float("double", 8) };
            let value = lower.strip_suffix(['f', 'l']).unwrap_or(&lower).parse().map_err(|_| bad())?;
            return Ok(Value::of_number(ty, Number::Float(value)));
        }
        _ => (if lower.starts_with('0') { 8 } else { 10 }, lower.as_str()),
    };
    let (digits, suffix) = digits.split_at(digits.trim_end_matches(['u', 'l']).len());
    if !["", "u", "l", "ul", "lu", "ll", "ull", "llu"].contains(&suffix) {
        return Err(bad());
    }
    let value = u64::from_str_radix(digits, radix).map_err(|cause| match cause.kind() {
        std::num::IntErrorKind::PosOverflow => invalid(format!("{text} does not fit in 64 bits")),
        _ => bad(),
    })?;
    let is_allowed = |(size, signed): &(u32, bool)| {
        let by_suffix = (*size == 8 || !suffix.contains("ll")) && !(*signed && suffix.contains('u'));
        let by_base = *signed || radix != 10 || suffix.contains('u');
        by_suffix && by_base && u128::from(value) >> (8 * size - u32::from(*signed)) == 0
    };
    let (size, signed) = [(4, true), (4, false), (8, true)].into_iter().find(is_allowed).unwrap_or((8, false));
    Ok(Value::of_number(integer(size, signed), Number::Integer(value.into())))
}

/// The type of `value` after C's integer promotions.
pub(super) fn promoted(value: &Value) -> Result<Type> {
    let (ty, size) = (value.ty(), value.ty().size().unwrap_or(4));
    let width = value.bit_width().unwrap_or(size.saturating_mul(8));
    match ty.kind() {
        TypeKind::Float => Ok(if size > 4 { Type::float("double", 8) } else { Type::float("float", 4) }),
        TypeKind::Enum(enumeration)
            if size <= 4 && enumeration.enumerators.iter().all(|(_, value)| i32::try_from(*value).is_ok()) =>
        {
            Ok(integer(4, true))
        }
        TypeKind::Bool | TypeKind::Int { .. } | TypeKind::Enum(_) if width < 32 => Ok(integer(4, true)),
        TypeKind::Bool | TypeKind::Int { .. } | TypeKind::Enum(_) => Ok(integer(size.clamp(4, 16), ty.is_signed())),
        _ => Err(value.absence().unwrap_or_else(|| invalid(format!("this operator does not take {ty}")))),
    }
}

fn is_float(ty: &Type) -> bool {
    matches!(ty.kind(), TypeKind::Float)
}

/// The usual arithmetic conversions.
pub(super) fn common_type(left: &Value, right: &Value) -> Result<Type> {
    let rank = |ty: &Type| (is_float(ty), ty.size(), !ty.is_signed());
    Ok(std::cmp::max_by_key(promoted(left)?, promoted(right)?, rank))
}

pub(super) fn convert(value: &Value, ty: &Type, cx: &mut Context) -> Result<Value> {
    Ok(Value::of_number(ty.clone(), value.to_number(cx)?))
}

pub(super) fn unary(operator: Unary, value: &Value, cx: &mut Context) -> Result<Value> {
    let ty = promoted(value)?;
    let number = match (operator, value.to_number(cx)?) {
        (Unary::Minus, Number::Integer(value)) => Number::Integer(value.wrapping_neg()),
        (Unary::Minus, Number::Float(value)) => Number::Float(-value),
        (Unary::Complement, Number::Integer(value)) => Number::Integer(!value),
        (Unary::Complement, Number::Float(_)) => return Err(invalid("~ takes an integer")),
        (_, number) => number,
    };
    Ok(Value::of_number(ty, number))
}

/// The result of `operator` if it is a comparison. NaN compares as unordered.
pub(super) fn comparison(operator: Binary, order: Option<Ordering>) -> Option<Value> {
    let holds = match operator {
        Binary::Less => order.is_some_and(Ordering::is_lt),
        Binary::LessOrEqual => order.is_some_and(Ordering::is_le),
        Binary::Greater => order.is_some_and(Ordering::is_gt),
        Binary::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
        Binary::Equal => order.is_some_and(Ordering::is_eq),
        Binary::NotEqual => order.is_none_or(Ordering::is_ne),
        _ => return None,
    };
    Some(int(holds.into()))
}

pub(super) fn binary(operator: Binary, left: &Value, right: &Value, cx: &mut Context) -> Result<Value> {
    let mut ty = common_type(left, right)?;
    let is_shift = matches!(operator, Binary::ShiftLeft | Binary::ShiftRight) && !is_float(&ty);
    if is_shift {
        ty = promoted(left)?;
    }
    let a = convert(left, &ty, cx)?.to_number(cx)?;
    let b = if is_shift { right.to_number(cx)? } else { convert(right, &ty, cx)?.to_number(cx)? };
    let (a, b) = match (a, b) {
        (Number::Integer(a), Number::Integer(b)) => (a, b),
        (a, b) => {
            let (a, b) = (a.to_f64(), b.to_f64());
            let result = match operator {
                Binary::Add => a + b,
                Binary::Subtract => a - b,
                Binary::Multiply => a * b,
                Binary::Divide => a / b,
                _ => {
                    return comparison(operator, a.partial_cmp(&b))
                        .ok_or_else(|| invalid("this operator takes integers"));
                }
            };
            return Ok(Value::of_number(ty, Number::Float(result)));
        }
    };
    let (signed, width) = (ty.is_signed(), 8 * ty.size().unwrap_or(4));
    let (unsigned_a, unsigned_b) = (a.cast_unsigned(), b.cast_unsigned());
    let result = match operator {
        Binary::Add => a.wrapping_add(b),
        Binary::Subtract => a.wrapping_sub(b),
        Binary::Multiply => a.wrapping_mul(b),
        Binary::Divide | Binary::Remainder if b == 0 => return Err(invalid("division by zero")),
        Binary::Divide if signed => a.wrapping_div(b),
        Binary::Divide => (unsigned_a / unsigned_b).cast_signed(),
        Binary::Remainder if signed => a.wrapping_rem(b),
        Binary::Remainder => (unsigned_a % unsigned_b).cast_signed(),
        Binary::ShiftLeft | Binary::ShiftRight if unsigned_b >= width.into() => {
            return Err(invalid(format!("shifting {ty} by {b} is undefined")).hint("Widen it first, as in 1ULL << 40."));
        }
        Binary::ShiftLeft => a << b,
        Binary::ShiftRight if signed => a >> b,
        Binary::ShiftRight => (unsigned_a >> b).cast_signed(),
        Binary::BitAnd => a & b,
        Binary::BitXor => a ^ b,
        Binary::BitOr => a | b,
        _ => {
            let order = if signed { a.cmp(&b) } else { unsigned_a.cmp(&unsigned_b) };
            return comparison(operator, Some(order)).ok_or_else(|| invalid("this operator does not take two numbers"));
        }
    };
    Ok(Value::of_number(ty, Number::Integer(result)))
}
