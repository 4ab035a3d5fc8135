//! Reading a type from its entry. Encoding and size decide what it is, since compilers spell names differently.

use std::collections::HashMap;
use std::sync::Arc;

use gimli::{AttributeValue, constants as dw};
use parking_lot::Mutex;

use super::{Bound, Character, Enumeration, Length, Pointee, Pointer, Record, Signature, Type, TypeData, TypeKind};
use crate::firmware::dwarf::{Die, DieId};
use crate::firmware::{Language, Variable};
use crate::limits::MAX_DWARF_DEPTH;

/// The types read so far. Each refers back to the debug information that owns this cache, so the program
/// must close it when dropped, to break that cycle.
pub(in crate::firmware) struct TypeCache(Mutex<Option<HashMap<DieId, Type>>>);

impl Default for TypeCache {
    fn default() -> Self {
        Self(Mutex::new(Some(HashMap::new())))
    }
}

impl TypeCache {
    pub fn close(&self) {
        self.0.lock().take();
    }
}

impl Type {
    /// The type that `die` describes, or a function's own type. `None` stands for `void`.
    pub(in crate::firmware) fn of(die: Option<&Die>) -> Self {
        let Some(die) = die else { return Self::void() };
        let cache = &die.unit.debug.types.0;
        if let Some(known) = cache.lock().as_ref().and_then(|known| known.get(&die.id())) {
            return known.clone();
        }
        let ty = read(die, 0);
        if let Some(known) = cache.lock().as_mut() {
            known.insert(die.id(), ty.clone());
        }
        ty
    }
}

/// `depth` counts the typedefs, qualifiers and dimensions above `die`, which in a damaged file may be endless.
fn read(die: &Die, depth: usize) -> Type {
    let die = &die.reference(dw::DW_AT_signature).unwrap_or_else(|| die.clone());
    let size = die.unsigned(dw::DW_AT_byte_size).and_then(|size| u32::try_from(size).ok());
    let language = die.unit.language();
    let made = |name, size, kind| Type(Arc::new(TypeData { name, size, language, kind }));
    let unknown = || made(Some(die.name().unwrap_or_else(|| "<unknown type>".into())), size, TypeKind::Unknown);
    let inner = |depth| match die.type_die() {
        Some(inner) => read(&inner, depth + 1),
        None if die.has(dw::DW_AT_type) => unknown(),
        None => Type::void(),
    };
    let qualified = |qualifier| made(None, None, TypeKind::Qualified { qualifier, inner: inner(depth) });
    let pointer = |sigil| {
        let pointer = Pointer { sigil, target: Pointee::Described(die.type_die()) };
        made(die.name().filter(|_| language == Language::Rust), size.or(Some(4)), TypeKind::Pointer(pointer))
    };
    match die.tag() {
        _ if depth > MAX_DWARF_DEPTH => unknown(),
        dw::DW_TAG_base_type => made(die.name(), size, base_kind(die, size)),
        dw::DW_TAG_unspecified_type => made(die.name(), None, TypeKind::Void),
        dw::DW_TAG_typedef => made(die.qualified_name(), None, TypeKind::Typedef(inner(depth))),
        dw::DW_TAG_const_type => qualified("const"),
        dw::DW_TAG_volatile_type => qualified("volatile"),
        dw::DW_TAG_restrict_type => qualified("restrict"),
        dw::DW_TAG_atomic_type => qualified("_Atomic"),
        dw::DW_TAG_packed_type => qualified("__packed"),
        dw::DW_TAG_pointer_type => pointer("*"),
        dw::DW_TAG_reference_type => pointer("&"),
        dw::DW_TAG_rvalue_reference_type => pointer("&&"),
        dw::DW_TAG_structure_type | dw::DW_TAG_class_type => {
            made(tagged(die, "struct"), None, TypeKind::Record(Record::new(die)))
        }
        dw::DW_TAG_union_type => made(tagged(die, "union"), None, TypeKind::Record(Record::new(die))),
        dw::DW_TAG_enumeration_type => {
            let underlying = die.type_die().map(|_| inner(depth));
            let size = size.or_else(|| underlying.as_ref()?.bare().0.size);
            made(tagged(die, "enum"), size, TypeKind::Enum(enumeration(die, size, underlying)))
        }
        dw::DW_TAG_array_type => {
            let mut lengths: Vec<_> =
                die.children().filter(|die| die.tag() == dw::DW_TAG_subrange_type).map(|die| length(&die)).collect();
            lengths.resize(lengths.len().clamp(1, MAX_DWARF_DEPTH), Length::Unknown);
            let element = inner(depth + lengths.len());
            lengths.into_iter().rfold(element, |element, length| made(None, None, TypeKind::Array { element, length }))
        }
        dw::DW_TAG_subroutine_type | dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine => {
            made(None, None, TypeKind::Function(Signature(Some(die.clone()))))
        }
        _ => unknown(),
    }
}

fn base_kind(die: &Die, size: Option<u32>) -> TypeKind {
    let Some(AttributeValue::Encoding(encoding)) = die.attribute(dw::DW_AT_encoding) else { return TypeKind::Unknown };
    // On Arm, `char` and `unsigned char` have the same DWARF encoding and differ only in name.
    let narrow = || if die.name().is_some_and(|name| name == "char") { Character::Text } else { Character::Byte };
    let int = |signed, character| TypeKind::Int { signed, character };
    match (encoding, size) {
        // IAR's `void` and Rust's `()`.
        (_, Some(0)) => TypeKind::Void,
        (_, None | Some(17..)) => TypeKind::Unknown,
        (dw::DW_ATE_boolean, _) => TypeKind::Bool,
        (dw::DW_ATE_float, Some(2 | 4 | 8)) => TypeKind::Float,
        (dw::DW_ATE_signed | dw::DW_ATE_signed_char, Some(1)) => int(true, narrow()),
        (dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char, Some(1)) => int(false, narrow()),
        (dw::DW_ATE_signed | dw::DW_ATE_signed_char, _) => int(true, Character::No),
        (dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char | dw::DW_ATE_address, _) => int(false, Character::No),
        (dw::DW_ATE_UTF, _) => int(false, Character::Unicode),
        _ => TypeKind::Unknown,
    }
}

/// C names a record by keyword and tag; the other languages by its path.
fn tagged(die: &Die, keyword: &str) -> Option<String> {
    Some(match die.qualified_name() {
        Some(name) if die.unit.language() != Language::C => name,
        name => format!("{keyword} {}", name.as_deref().unwrap_or("{...}")),
    })
}

fn enumeration(die: &Die, size: Option<u32>, underlying: Option<Type>) -> Enumeration {
    let enumerators = die.children().filter_map(|child| Some((child.name()?, child.number(dw::DW_AT_const_value)?)));
    let mut enumerators: Vec<_> = enumerators.collect();
    // Keil, IAR and strict DWARF 2 state no underlying type.
    let signed = underlying.map_or_else(|| enumerators.iter().any(|(_, value)| *value < 0), |ty| ty.is_signed());
    let unused = 128 - 8 * size.unwrap_or(4).clamp(1, 16);
    for (_, value) in &mut enumerators {
        let top = *value << unused;
        *value = if signed { top >> unused } else { (top.cast_unsigned() >> unused).cast_signed() };
    }
    Enumeration { signed, enumerators }
}

fn length(subrange: &Die) -> Length {
    let (name, extra) = if subrange.has(dw::DW_AT_count) { (dw::DW_AT_count, 0) } else { (dw::DW_AT_upper_bound, 1) };
    let computed = subrange.expression(name).map(Bound::Computed);
    match computed.or_else(|| subrange.reference(name).map(|die| Bound::Held(Variable::new(die)))) {
        Some(bound) => Length::Variable { bound, extra },
        // An upper bound of -1, however it is written, wraps to a length of 0.
        None => {
            subrange.number(name).map_or(Length::Unknown, |bound| Length::Fixed((bound as u32).wrapping_add(extra)))
        }
    }
}
