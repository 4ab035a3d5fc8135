//! Numbers, enumerators and strings, written as source code would have them.

use super::{Datum, Number};
use crate::firmware::{Character, Enumeration, Type, TypeKind};

/// A value as data and as text.
pub(super) type Shown = (Datum, String);

pub(super) fn is_prose(bytes: &[u8]) -> bool {
    bytes.len() >= 2 && bytes.iter().all(|byte| byte.is_ascii_graphic() || b" \r\n\t".contains(byte))
}

pub(super) fn escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\'' => text.push(character),
                '\0' | '\n' | '\r' | '\t' => text.extend(character.escape_debug()),
                _ if character.is_ascii_control() => text += &format!("\\x{:02x}", character as u8),
                _ => text.extend(character.escape_debug()),
            }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}

pub(super) fn scalar(ty: &Type, number: Number) -> Shown {
    let value = match number {
        Number::Integer(value) => value,
        Number::Float(value) => {
            // The shortest digits that give the same `float` again.
            let text = if ty.size() == Some(8) { format!("{value:?}") } else { format!("{:?}", value as f32) };
            let datum = text
                .parse()
                .ok()
                .filter(|value: &f64| value.is_finite())
                .map_or_else(|| Datum::Text(text.clone()), Datum::Float);
            return (datum, text);
        }
    };
    let text = if ty.is_signed() { value.to_string() } else { value.cast_unsigned().to_string() };
    let signed = i64::try_from(value).ok().filter(|_| ty.is_signed()).map(Datum::Signed);
    let datum = u64::try_from(value).ok().map(Datum::Unsigned).or(signed).unwrap_or_else(|| Datum::Text(text.clone()));
    match ty.kind() {
        TypeKind::Bool if matches!(value, 0 | 1) => (Datum::Bool(value == 1), (value == 1).to_string()),
        TypeKind::Enum(enumeration) => match enumeration.enumerators.iter().find(|(_, known)| *known == value) {
            Some((name, _)) => (Datum::Text(name.clone()), name.clone()),
            None => (datum, flags(enumeration, value).unwrap_or(text)),
        },
        TypeKind::Int { character: Character::Text | Character::Unicode, .. } => {
            let character =
                u32::try_from(value).ok().and_then(char::from_u32).filter(|c| c.is_ascii() || ty.size() > Some(1));
            (datum, character.map_or(text.clone(), |character| format!("{text} {character:?}")))
        }
        _ => (datum, text),
    }
}

/// `A | B`, where every enumerator is one bit and they make up `value`.
fn flags(enumeration: &Enumeration, value: i128) -> Option<String> {
    let all = enumeration.enumerators.iter().filter(|(_, bit)| *bit != 0);
    let set: Vec<_> = all.clone().filter(|(_, bit)| value & bit != 0).collect();
    let is_flags = all.clone().count() > 2 && all.clone().all(|(_, bit)| bit.count_ones() == 1);
    let is_made_up = value != 0 && set.iter().fold(0, |sum, (_, bit)| sum | bit) == value;
    (is_flags && is_made_up).then(|| set.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" | "))
}
