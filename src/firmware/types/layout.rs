//! Where the members of a struct, class, union or Rust enum lie.

use std::sync::OnceLock;

use gimli::{AttributeValue, Operation, constants as dw};

use super::{Type, TypeKind};
use crate::firmware::dwarf::Die;
use crate::firmware::{DwarfExpression, SourceLine};
use crate::limits::{MAX_DWARF_DEPTH, MAX_MEMBER_SEARCH};

pub struct Record {
    pub(super) die: Die,
    pub(super) layout: OnceLock<Layout>,
}

#[derive(Default)]
pub(super) struct Layout {
    size: Option<u32>,
    members: Vec<Member>,
    variants: Option<Variants>,
}

#[derive(Clone)]
pub struct Member {
    /// `None` for an anonymous struct or union, and for a base class.
    pub name: Option<String>,
    pub offset: u32,
    pub ty: Type,
    pub bits: Option<Bits>,
    pub is_base: bool,
    /// For a virtual base, which has no fixed offset: gives its address from the object's.
    pub locator: Option<DwarfExpression>,
}

/// A bit field's place, from the least significant bit of the byte at the member's offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    pub offset: u32,
    pub width: u32,
}

/// The cases of a Rust enum with data.
pub struct Variants {
    pub discriminant: Option<Member>,
    /// The case without a value is taken when no other matches.
    pub cases: Vec<(Option<i128>, Member)>,
    /// For each case, where it is declared. For the future of an async function, that is its `.await`.
    pub sources: Vec<Option<SourceLine>>,
}

impl Record {
    fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| self.definition().map(|die| read_layout(&die)).unwrap_or_default())
    }

    /// A unit that only declares the type leaves its members to another.
    fn definition(&self) -> Option<Die> {
        if !self.die.has(dw::DW_AT_declaration) {
            return Some(self.die.clone());
        }
        let name = self.die.qualified_name()?;
        let is_record =
            |die: &Die| matches!(die.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type);
        self.die.unit.debug.named(&name).find(|die| is_record(die) && die.qualified_name().as_ref() == Some(&name))
    }

    /// `None` if the type is incomplete.
    pub fn size(&self) -> Option<u32> {
        self.layout().size
    }

    /// Its name without keyword or scopes.
    pub fn name(&self) -> Option<String> {
        self.die.name()
    }

    /// The type that a generic type's parameter `name` stands for.
    pub fn type_argument(&self, name: &str) -> Option<Type> {
        let is_it =
            |child: &Die| child.tag() == dw::DW_TAG_template_type_parameter && child.name().as_deref() == Some(name);
        Some(Type::of(self.definition()?.children().find(is_it)?.type_die().as_ref()))
    }

    /// Whether C++ copies or destroys it by running code of its own. That of its members and bases is not looked at.
    pub fn has_copy_code(&self) -> bool {
        let Some(class) = self.definition() else { return false };
        let own_name = class.name().unwrap_or_default();
        let takes_own_reference = |method: &Die| {
            let mut parameters =
                method.children().filter(|it| it.tag() == dw::DW_TAG_formal_parameter && !it.has(dw::DW_AT_artificial));
            let target = parameters.next().and_then(|it| Type::of(it.type_die().as_ref()).pointee());
            target.is_some_and(|target| target.record().and_then(Record::name).as_ref() == Some(&own_name))
        };
        let is_special = |method: &Die| {
            let name = method.name().unwrap_or_default();
            let is_constructor = own_name.split('<').next() == Some(&name);
            let is_defaulted = method.unsigned(dw::DW_AT_defaulted) == Some(dw::DW_DEFAULTED_in_class.0.into());
            !is_defaulted && (name.starts_with('~') || is_constructor && takes_own_reference(method))
        };
        match class.attribute(dw::DW_AT_calling_convention) {
            // Only clang says so itself.
            Some(AttributeValue::CallingConvention(convention)) => convention == dw::DW_CC_pass_by_reference,
            _ => class.children().any(|child| {
                child.has(dw::DW_AT_virtuality) || child.tag() == dw::DW_TAG_subprogram && is_special(&child)
            }),
        }
    }

    pub fn variants(&self) -> Option<&Variants> {
        self.layout().variants.as_ref()
    }
}

fn read_layout(die: &Die) -> Layout {
    let members = |die: &Die| die.children().filter_map(|child| read_member(&child)).collect::<Vec<_>>();
    let variants = die.children().find(|child| child.tag() == dw::DW_TAG_variant_part).map(|part| {
        let case = |variant: Die| {
            let member = variant.children().last()?;
            Some(((variant.number(dw::DW_AT_discr_value), read_member(&member)?), member.declared_at()))
        };
        let (cases, sources) =
            part.children().filter(|child| child.tag() == dw::DW_TAG_variant).filter_map(case).unzip();
        Variants { discriminant: part.reference(dw::DW_AT_discr).as_ref().and_then(read_member), cases, sources }
    });
    let size = die.unsigned(dw::DW_AT_byte_size).and_then(|size| size.try_into().ok());
    Layout { size, members: members(die), variants }
}

fn read_member(die: &Die) -> Option<Member> {
    let is_base = die.tag() == dw::DW_TAG_inheritance;
    let is_static = || die.has(dw::DW_AT_declaration) || die.has(dw::DW_AT_external);
    if !is_base && (die.tag() != dw::DW_TAG_member || is_static()) {
        return None;
    }
    let ty = Type::of(die.type_die().as_ref());
    let (offset, locator) = match die.expression(dw::DW_AT_data_member_location) {
        Some(expression) => constant_offset(&expression).map_or((0, Some(expression)), |offset| (offset, None)),
        None => match die.attribute(dw::DW_AT_data_member_location) {
            // Before DWARF 4, a four-byte constant cannot be told from a location list.
            Some(AttributeValue::LocationListsRef(offset)) => (offset.0 as u64, None),
            other => (other.and_then(|offset| offset.udata_value()).unwrap_or(0), None),
        },
    };
    let width = die.unsigned(dw::DW_AT_bit_size).and_then(|width| u32::try_from(width).ok());
    let within = match (die.unsigned(dw::DW_AT_data_bit_offset), die.number(dw::DW_AT_bit_offset), width) {
        (Some(from_start), ..) => i128::from(from_start),
        // The older form counts from the top of a container, and is negative for a packed field that overhangs it.
        (None, Some(from_top), Some(width)) => {
            let container =
                die.unsigned(dw::DW_AT_byte_size).or_else(|| Some(ty.is_scalar().then(|| ty.size())??.into()))?;
            i128::from(container) * 8 - i128::from(from_top as i32) - i128::from(width)
        }
        _ => 0,
    };
    let position = u64::try_from(i128::from(offset) * 8 + within).ok()?;
    let bits =
        width.filter(|_| ty.is_scalar()).map(|width| Bits { offset: (position % 8) as u32, width: width.min(128) });
    let name = die.name().filter(|name| !is_base && !name.is_empty());
    Some(Member { name, offset: (position / 8).try_into().ok()?, ty, bits, is_base, locator })
}

/// DWARF 2, Keil and IAR write an offset as an expression that adds it to the object's address.
fn constant_offset(expression: &DwarfExpression) -> Option<u64> {
    match expression.operations().take(3).collect::<Vec<_>>()[..] {
        [] => Some(0),
        [Operation::PlusConstant { value }] | [Operation::UnsignedConstant { value }, Operation::Plus] => Some(value),
        _ => None,
    }
}

impl Type {
    /// A record's own members and bases, in order.
    pub fn members(&self) -> &[Member] {
        self.record().map_or(&[], |record| &record.layout().members)
    }

    /// The anonymous members and bases that lead to the member `name`, and last that member. The nearest one wins.
    pub fn route_to(&self, name: &str) -> Option<Vec<Member>> {
        self.route_where(|member| member.name.as_deref() == Some(name))
    }

    /// The bases that lead to the class `base`, and last that one.
    pub fn route_to_base(&self, base: &Self) -> Option<Vec<Member>> {
        let name = base.peeled().to_string();
        self.route_where(|member| member.is_base && member.ty.peeled().to_string() == name)
    }

    pub fn route_where(&self, is_wanted: impl Fn(&Member) -> bool) -> Option<Vec<Member>> {
        let mut pending = std::collections::VecDeque::from([(self.clone(), Vec::new())]);
        for _ in 0..MAX_MEMBER_SEARCH {
            let (ty, route) = pending.pop_front()?;
            let through = |member: &Member| route.iter().chain([member]).cloned().collect::<Vec<_>>();
            if let Some(member) = ty.members().iter().find(|member| is_wanted(member)) {
                return Some(through(member));
            }
            let unnamed = ty.members().iter().filter(|member| member.name.is_none() && route.len() < MAX_DWARF_DEPTH);
            pending.extend(unnamed.map(|member| (member.ty.clone(), through(member))));
        }
        None
    }

    /// The member `name`, with its offset from the start of this type. `None` for one in a virtual base.
    pub fn member(&self, name: &str) -> Option<Member> {
        let mut route = self.route_to(name)?;
        let fixed = |total: u32, member: &Member| total.checked_add(member.offset).filter(|_| member.locator.is_none());
        let offset = route.iter().try_fold(0, fixed)?;
        Some(Member { offset, ..route.pop()? })
    }

    /// The names that `member` accepts.
    pub fn member_names(&self) -> Vec<String> {
        let names = std::cell::RefCell::new(Vec::new());
        self.route_where(|member| {
            names.borrow_mut().extend(member.name.clone());
            false
        });
        names.into_inner()
    }

    /// What to write after a variable of this type to name the byte at `offset`, such as `.rx.buffer[3]`.
    pub fn path_at(&self, mut offset: u32) -> Option<String> {
        if self.size().is_some_and(|size| offset >= size) {
            return None;
        }
        let (mut path, mut ty) = (String::new(), self.clone());
        for _ in 0..MAX_DWARF_DEPTH {
            if let TypeKind::Array { element, .. } = ty.kind() {
                let Some(size) = element.size().filter(|size| *size > 0) else { break };
                path += &format!("[{}]", offset / size);
                (offset, ty) = (offset % size, element.clone());
                continue;
            }
            let holds = |member: &&Member| {
                let size = member.bits.map(|bits| (bits.offset + bits.width).div_ceil(8)).or_else(|| member.ty.size());
                member.locator.is_none()
                    && offset.checked_sub(member.offset).is_some_and(|at| size.is_none_or(|size| at < size))
            };
            let Some(member) = ty.members().iter().find(holds).cloned() else { break };
            path.extend(member.name.map(|name| format!(".{name}")));
            (offset, ty) = (offset - member.offset, member.ty);
        }
        Some(path)
    }
}
