//! Values as numbers and as text.

use super::context::misuse;
use super::{Context, Value, View};
use crate::firmware::{Character, Type, TypeKind};
use crate::limits::{MAX_DWARF_DEPTH, MAX_STRING_BYTES};
use base::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// An unsigned 128-bit value above `i128::MAX` appears as negative.
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    pub fn to_i128(self) -> i128 {
        match self {
            Self::Integer(value) => value,
            Self::Float(value) => value as i128,
        }
    }
}

/// Text read from the target, and whether more followed.
pub(super) struct Text {
    pub bytes: Vec<u8>,
    pub is_cut: bool,
}

impl Value {
    /// `number` converted to the scalar type `ty`, as a cast would.
    pub fn of_number(ty: Type, number: Number) -> Self {
        let bits = match (ty.kind(), ty.size()) {
            (TypeKind::Float, Some(2)) => half_bits(number.to_f64()).into(),
            (TypeKind::Float, Some(4)) => match number {
                Number::Integer(value) => (value as f32).to_bits().into(),
                Number::Float(value) => (value as f32).to_bits().into(),
            },
            (TypeKind::Float, _) => number.to_f64().to_bits().into(),
            (TypeKind::Bool, _) => (number.to_f64() != 0.0).into(),
            // C leaves a float that does not fit undefined. Arm's conversions saturate.
            (TypeKind::Int { signed, .. }, Some(size @ (4 | 8))) if matches!(number, Number::Float(_)) => {
                let limit = 1i128 << (8 * size - u32::from(*signed));
                number.to_i128().clamp(if *signed { -limit } else { 0 }, limit - 1)
            }
            _ => number.to_i128(),
        };
        Self::of_bytes(ty, &bits.to_le_bytes())
    }

    /// The scalar inside wrappers such as `AtomicU32`, `Cell` and `std::atomic`, or else itself.
    pub fn unwrapped(&self, cx: &mut Context) -> Result<Self> {
        let mut value = self.clone().referent(cx)?.contents(cx)?;
        if let Some(View::Optional(None)) = value.view(cx)? {
            return Err(misuse(format!("this {} is empty", value.ty())).hint("Compare it with nullopt first."));
        }
        let outer = value.clone();
        for _ in 0..MAX_DWARF_DEPTH {
            let ty = value.ty().clone();
            match &ty.members().iter().filter(|member| member.ty.size() != Some(0)).collect::<Vec<_>>()[..] {
                [only] => value = value.field(only, cx)?,
                _ => break,
            }
        }
        Ok(if value.ty().is_scalar() { value } else { outer })
    }

    pub fn to_number(&self, cx: &mut Context) -> Result<Number> {
        self.unwrapped(cx)?.own_number(cx)
    }

    /// Its number, without looking through wrappers or references. A reference gives the address that it holds.
    pub(super) fn own_number(&self, cx: &mut Context) -> Result<Number> {
        let ty = self.ty();
        if !ty.is_scalar() {
            return Err(self.absence().unwrap_or_else(|| misuse(format!("{ty} is not a number"))));
        }
        if cx.is_dry {
            return Ok(Number::Integer(1));
        }
        let bits = self.to_bytes(cx)?.iter().take(16).rev().fold(0u128, |bits, byte| bits << 8 | u128::from(*byte));
        let unused = 128 - self.extent().1.clamp(1, 128);
        Ok(match (ty.kind(), ty.size()) {
            (TypeKind::Float, Some(2)) => Number::Float(half_value(bits as u16)),
            (TypeKind::Float, Some(4)) => Number::Float(f32::from_bits(bits as u32).into()),
            (TypeKind::Float, _) => Number::Float(f64::from_bits(bits as u64)),
            _ if ty.is_signed() => Number::Integer((bits << unused).cast_signed() >> unused),
            _ => Number::Integer(bits.cast_signed()),
        })
    }

    pub fn to_u64(&self, cx: &mut Context) -> Result<u64> {
        Ok(self.to_number(cx)?.to_i128() as u64)
    }

    pub fn to_u32(&self, cx: &mut Context) -> Result<u32> {
        Ok(self.to_u64(cx)? as u32)
    }

    pub fn to_i64(&self, cx: &mut Context) -> Result<i64> {
        Ok(self.to_u64(cx)?.cast_signed())
    }

    pub fn to_f64(&self, cx: &mut Context) -> Result<f64> {
        Ok(self.to_number(cx)?.to_f64())
    }

    pub fn is_true(&self, cx: &mut Context) -> Result<bool> {
        if let Some(View::Optional(value)) = self.view(cx)? {
            return Ok(value.is_some());
        }
        let decays = matches!(self.ty().kind(), TypeKind::Array { .. } | TypeKind::Function(_));
        Ok(decays || self.to_f64(cx)? != 0.0)
    }

    /// The string in a character array, behind a character pointer, or in a Rust `&str`.
    pub fn to_text(&self, cx: &mut Context) -> Result<String> {
        let mut bytes = self.text(cx, MAX_STRING_BYTES)?.bytes;
        bytes.truncate(bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len()));
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// An array and a `&str` give all their bytes; a pointer gives those before the first zero.
    pub(super) fn text(&self, cx: &mut Context, limit: usize) -> Result<Text> {
        let value = self.contents(cx)?;
        let value = value.slice(cx)?.unwrap_or(value);
        let ty = value.ty();
        if ty
            .element()
            .or_else(|| ty.pointee())
            .is_none_or(|unit| character_of(&unit) == Character::No || unit.size() != Some(1))
        {
            return Err(misuse(format!("{ty} is not a string")));
        }
        if let Some(length) = ty.array_len().map(|length| length as usize) {
            return Ok(Text { bytes: value.place.read(cx, 0, 8 * length.min(limit) as u64)?, is_cut: length > limit });
        }
        let first = value.deref(cx)?;
        let mut bytes = Vec::new();
        while bytes.len() < limit {
            // Read up to the next multiple of 64, so that no read crosses the end of a memory.
            let next = first.place.advanced(bytes.len() as u32);
            let count = first.address().map_or(1, |address| 64 - address.wrapping_add(bytes.len() as u32) % 64);
            let run = next.read(cx, 0, 8 * u64::from(count))?;
            let end = run.iter().position(|byte| *byte == 0);
            bytes.extend(run.iter().take(end.unwrap_or(run.len())));
            if end.is_some() && bytes.len() <= limit {
                return Ok(Text { bytes, is_cut: false });
            }
        }
        bytes.truncate(limit);
        Ok(Text { bytes, is_cut: true })
    }
}

pub(super) fn character_of(ty: &Type) -> Character {
    if let TypeKind::Int { character, .. } = ty.kind() { *character } else { Character::No }
}

fn half_value(bits: u16) -> f64 {
    use rustc_apfloat::{Float, FloatConvert, ieee};
    let double: ieee::Double = ieee::Half::from_bits(bits.into()).convert(&mut false).value;
    f64::from_bits(double.to_bits() as u64)
}

fn half_bits(value: f64) -> u16 {
    use rustc_apfloat::{Float, FloatConvert, ieee};
    let half: ieee::Half = ieee::Double::from_bits(value.to_bits().into()).convert(&mut false).value;
    half.to_bits() as u16
}
