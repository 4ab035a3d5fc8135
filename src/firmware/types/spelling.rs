//! Writing a type as its language does.

use std::fmt;

use gimli::constants as dw;

use super::{Length, Signature, Type, TypeKind};
use crate::firmware::Language;
use crate::limits::MAX_DWARF_DEPTH;

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.declare(""))
    }
}

impl Type {
    /// A declaration of `name` with this type, such as `int (*handler)(void)`.
    pub fn declare(&self, name: &str) -> String {
        self.spell(name.into(), &mut (4 * MAX_DWARF_DEPTH))
    }

    /// Wraps the `declarator` written so far. `budget` stops the recursion if a damaged type contains itself.
    fn spell(&self, declarator: String, budget: &mut usize) -> String {
        let before = |word: &str, rest: &str| format!("{word} {rest}").trim().to_owned();
        let Some(left) = budget.checked_sub(1) else { return before("...", &declarator) };
        *budget = left;
        let grouped =
            || if declarator.starts_with(['*', '&']) { format!("({declarator})") } else { declarator.clone() };
        let is_rust = self.language() == Language::Rust;
        match (&self.0.name, &self.0.kind) {
            (Some(name), _) => before(name, &declarator),
            (_, TypeKind::Pointer(pointer)) => pointer.target().spell(format!("{}{declarator}", pointer.sigil), budget),
            (_, TypeKind::Qualified { qualifier, inner }) if matches!(inner.0.kind, TypeKind::Pointer(_)) => {
                inner.spell(format!(" {}", before(qualifier, &declarator)), budget)
            }
            (_, TypeKind::Qualified { qualifier, inner }) => match inner.spell(declarator, budget) {
                // GCC qualifies both an array and its elements.
                inner if inner.split(' ').take(2).any(|word| word == *qualifier) => inner,
                inner => before(qualifier, &inner),
            },
            (_, TypeKind::Array { element, length }) => {
                let length = if let Length::Fixed(length) = length { length.to_string() } else { String::new() };
                match is_rust {
                    true => before(&format!("[{}; {length}]", element.spell(String::new(), budget)), &declarator),
                    false => element.spell(format!("{}[{length}]", grouped()), budget),
                }
            }
            (_, TypeKind::Function(Signature(Some(die)))) => {
                let spell_parameter = |parameter: crate::firmware::dwarf::Die| match parameter.tag() {
                    dw::DW_TAG_formal_parameter => {
                        Some(Self::of(parameter.type_die().as_ref()).spell(String::new(), budget))
                    }
                    dw::DW_TAG_unspecified_parameters => Some("...".into()),
                    _ => None,
                };
                let parameters = die.origin().children().filter_map(spell_parameter).collect::<Vec<_>>().join(", ");
                let result = Self::of(die.type_die().as_ref());
                match (is_rust, parameters.as_str()) {
                    (true, _) if die.type_die().is_none() => format!("fn {declarator}({parameters})"),
                    (true, _) => format!("fn {declarator}({parameters}) -> {}", result.spell(String::new(), budget)),
                    (false, "") => result.spell(format!("{}(void)", grouped()), budget),
                    (false, _) => result.spell(format!("{}({parameters})", grouped()), budget),
                }
            }
            (_, TypeKind::Function(Signature(None))) => before("<function without debug information>", &declarator),
            _ => before("<unknown type>", &declarator),
        }
    }

    /// A record's members or an enum's values, one declaration each.
    pub fn outline(&self) -> Vec<String> {
        if let TypeKind::Enum(enumeration) = self.kind() {
            return enumeration.enumerators.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        }
        let cases = self.record().and_then(|record| record.variants()).into_iter().flat_map(|variants| &variants.cases);
        let members = self.members().iter().map(|member| {
            let declaration = member.ty.declare(member.name.as_deref().unwrap_or_default());
            match (member.bits, &member.locator) {
                (_, Some(_)) => format!("virtual {declaration}"),
                (Some(bits), _) => format!("+{}.{} {declaration} : {}", member.offset, bits.offset, bits.width),
                (None, _) => format!("+{} {declaration}", member.offset),
            }
        });
        members.chain(cases.filter_map(|(_, case)| case.name.clone())).collect()
    }
}
