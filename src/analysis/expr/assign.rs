//! Turning an assignment into writes. A value that would not survive being stored is refused.

use super::arithmetic::is_function_pointer;
use super::evaluate::{cast, decayed, is_text_literal};
use super::{Write, invalid};
use crate::analysis::value::{Context, Number, Value};
use crate::firmware::TypeKind;
use crate::limits::MAX_MEMORY_ACCESS_BYTES;
use base::Result;

pub(super) fn writes(place: &Value, value: &Value, cx: &mut Context) -> Result<Vec<Write>> {
    let is_copy =
        place.ty().peeled().to_string() == value.ty().peeled().to_string() && place.ty().size() == value.ty().size();
    if is_copy && !place.ty().is_scalar() {
        return place.writes(&value.to_bytes(cx)?, cx);
    }
    // A container's length would have to change with its elements.
    let inner = place.unwrapped(cx)?;
    let place = if inner.ty().is_scalar() { inner } else { place.clone() };
    let ty = place.ty();
    let bytes = match ty.array_len().map(|length| length as usize) {
        // Converting a pointer to a class into one to its second or later base changes the address.
        _ if ty.pointee().is_some() && value.ty().pointee().is_some_and(|target| target.record().is_some()) => {
            scalar_bytes(&place, &cast(value, ty, cx)?, cx)?
        }
        _ if ty.is_scalar() => scalar_bytes(&place, &decayed(value, cx)?, cx)?,
        Some(length @ ..=MAX_MEMORY_ACCESS_BYTES) if is_text_literal(value) && ty.size() == ty.array_len() => {
            let mut bytes = value.to_bytes(cx)?;
            if bytes.len() > length {
                return Err(invalid(format!(
                    "the string needs {} bytes with its terminator, and {ty} has {length}",
                    bytes.len()
                )));
            }
            bytes.resize(length, 0);
            bytes
        }
        _ => {
            return Err(invalid(format!("cannot assign {} to {ty}", value.ty()))
                .hint("Assign its members or elements one at a time."));
        }
    };
    place.writes(&bytes, cx)
}

fn scalar_bytes(place: &Value, value: &Value, cx: &mut Context) -> Result<Vec<u8>> {
    let (ty, number) = (place.ty(), value.to_number(cx)?);
    if matches!(ty.kind(), TypeKind::Float | TypeKind::Bool) {
        let mut bytes = Value::of_number(ty.clone(), number).to_bytes(cx)?;
        bytes.resize(16, 0);
        return Ok(bytes);
    }
    let width = place.bit_width().unwrap_or(ty.size().unwrap_or(4).saturating_mul(8)).clamp(1, 128);
    let mut integer = number.to_i128();
    // The number may fit as signed or as unsigned, so that both -1 and 0xff can be put in a byte.
    let fits = width >= 127 || (-(1 << (width - 1))..1 << width).contains(&integer);
    if !fits || matches!(number, Number::Float(float) if float != integer as f64) {
        let shown = if let Number::Float(float) = number { float.to_string() } else { integer.to_string() };
        return Err(
            invalid(format!("{shown} does not fit in {width} bits of {ty}")).hint("Cast it if it is meant to be cut.")
        );
    }
    // A function pointer needs the Thumb bit, or calling it would fault.
    if (is_function_pointer(ty) || is_function_pointer(value.ty()))
        && integer != 0
        && cx.programs.is_code(integer as u32)
    {
        integer |= 1;
    }
    let top = integer << (128 - width);
    let stored =
        if ty.is_signed() { top >> (128 - width) } else { (top.cast_unsigned() >> (128 - width)).cast_signed() };
    if stored != integer {
        cx.note(format!("{integer} is stored as {stored} in {width} bits of {ty}"));
    }
    Ok(stored.to_le_bytes().into())
}
