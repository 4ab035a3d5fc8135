//! What is particular to Rust's values: enums with data, slices and `&str`.

use super::context::unavailable;
use super::{Context, Value};
use crate::firmware::{Language, Length, Type};
use base::Result;

impl Value {
    /// For an enum with data, the name of the case that it has now, and that case's fields.
    pub(in crate::analysis) fn active_case(&self, cx: &mut Context) -> Result<Option<(String, Self)>> {
        let Some(variants) = self.ty().record().and_then(|record| record.variants()) else { return Ok(None) };
        let tag = variants.discriminant.as_ref().map(|member| self.field(member, cx)).transpose()?;
        let unused = 128 - tag.as_ref().map_or(1, |tag| tag.extent().1).clamp(1, 128);
        // The discriminant is read even when only a type is wanted, because the type depends on the case.
        let was_dry = std::mem::replace(&mut cx.is_dry, false);
        let found = tag.map(|tag| tag.to_number(cx)).transpose();
        cx.is_dry = was_dry;
        let found = found?.map(|number| number.to_i128());
        let with = |wanted: Option<i128>| {
            variants
                .cases
                .iter()
                .find(|(value, _)| value.map(|value| value << unused) == wanted.map(|wanted| wanted << unused))
        };
        let only = || variants.cases.first().filter(|_| found.is_none());
        let (_, case) = with(found).or_else(|| with(None)).or_else(only).ok_or_else(|| {
            unavailable(format!("invalid discriminant {}", found.unwrap_or(0)))
                .hint("It is not initialised yet, or was overwritten.")
        })?;
        Ok(Some((case.name.clone().unwrap_or_default(), self.field(case, cx)?)))
    }

    /// For a slice or `&str`, the array that it refers to.
    pub fn slice(&self, cx: &mut Context) -> Result<Option<Self>> {
        let Some(element) = slice_element(self.ty()) else { return Ok(None) };
        let length = self.member("length")?.to_u32(cx)?;
        Ok(Some(self.member("data_ptr")?.deref(cx)?.retyped(element.array_of(Length::Fixed(length)))))
    }
}

/// A pointer to a struct that ends in a slice has the same two members, but is not a slice.
pub(super) fn slice_element(ty: &Type) -> Option<Type> {
    let name = ty.record().filter(|_| ty.language() == Language::Rust)?.name()?;
    let pointee = ["&mut ", "&", "*const ", "*mut ", "Box<"].iter().find_map(|sigil| name.strip_prefix(sigil))?;
    let element = ty.member("length").and(ty.member("data_ptr"))?.ty.pointee()?;
    match pointee.split([',', '>']).next()? {
        "str" => Some(Type::character()),
        slice => slice.starts_with('[').then_some(element),
    }
}
