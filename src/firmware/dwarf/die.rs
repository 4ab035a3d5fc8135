//! One debugging information entry, and the attributes that it has or inherits.

use std::iter::successors;
use std::ops::Range;

use gimli::{AttributeValue, DwAt, DwTag, constants as dw};

use super::unit::Node;
use super::{Language, Reader, SourceLine, Unit, text};
use crate::firmware::names;
use crate::limits::MAX_DWARF_DEPTH;

/// Identifies an entry within one program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::firmware) struct DieId {
    pub(super) unit: u32,
    pub(super) node: u32,
}

#[derive(Clone)]
pub(in crate::firmware) struct Die {
    pub unit: Unit,
    index: u32,
    node: Node,
}

impl PartialEq for Die {
    fn eq(&self, other: &Self) -> bool {
        self.unit == other.unit && self.index == other.index
    }
}

impl Die {
    pub(super) fn new(unit: &Unit, index: u32) -> Option<Self> {
        Some(Self { node: *unit.nodes().get(index as usize)?, unit: unit.clone(), index })
    }

    pub fn id(&self) -> DieId {
        DieId { unit: self.unit.index() as u32, node: self.index }
    }

    pub fn tag(&self) -> DwTag {
        self.node.tag
    }

    pub fn parent(&self) -> Option<Self> {
        (self.index > 0).then(|| Self::new(&self.unit, self.node.parent))?
    }

    pub fn children(&self) -> impl Iterator<Item = Self> + use<> {
        let end = self.node.end;
        let within = move |unit: &Unit, index: u32| (index < end).then(|| Self::new(unit, index))?;
        successors(within(&self.unit, self.index + 1), move |child| within(&child.unit, child.node.end))
    }

    pub fn descendants(&self) -> impl Iterator<Item = Self> + '_ {
        (self.index + 1..self.node.end).filter_map(|index| Self::new(&self.unit, index))
    }

    pub fn attribute(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.unit.attribute(self.node.offset as usize, name)
    }

    pub fn has(&self, name: DwAt) -> bool {
        !matches!(self.attribute(name), None | Some(AttributeValue::Flag(false)))
    }

    pub fn reference(&self, name: DwAt) -> Option<Self> {
        let debug = &self.unit.debug;
        let (unit, offset) = match self.attribute(name)? {
            AttributeValue::UnitRef(offset) => (self.unit.index(), offset.0),
            AttributeValue::DebugInfoRef(offset) => debug.locate(offset)?,
            AttributeValue::DebugTypesRef(signature) => *debug.signatures.get(&signature.0)?,
            _ => return None,
        };
        Unit::new(debug, unit).die_at(offset)
    }

    /// The entry, then the abstract instance or declaration that it completes, and so on.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        const LINKS: [DwAt; 3] = [dw::DW_AT_abstract_origin, dw::DW_AT_specification, dw::DW_AT_signature];
        successors(Some(self.clone()), |die| LINKS.iter().find_map(|link| die.reference(*link))).take(8)
    }

    /// The first entry of its [`Die::lineage`] that has the attribute.
    pub fn holder_of(&self, name: DwAt) -> Option<Self> {
        if self.has(name) { Some(self.clone()) } else { self.lineage().skip(1).find(|die| die.has(name)) }
    }

    /// The last entry of its [`Die::lineage`], which all copies of a function or variable share.
    pub fn origin(&self) -> Self {
        self.lineage().last().unwrap_or_else(|| self.clone())
    }

    fn string(&self, name: DwAt) -> Option<String> {
        let own = |die: &Self| die.unit.parsed()?.attr_string(die.attribute(name)?).ok().as_ref().map(text);
        own(self).or_else(|| self.lineage().skip(1).find_map(|die| own(&die)))
    }

    pub fn name(&self) -> Option<String> {
        self.string(dw::DW_AT_name)
    }

    pub fn linkage_name(&self) -> Option<String> {
        self.string(dw::DW_AT_linkage_name).or_else(|| self.string(dw::DW_AT_MIPS_linkage_name))
    }

    /// The language that it was written in, which with link-time optimisation is not its unit's.
    pub fn language(&self) -> Language {
        self.origin().unit.language()
    }

    /// The namespaces and classes around it, outermost first.
    pub fn scopes(&self) -> Vec<String> {
        let mut scopes = Vec::new();
        let origin = self.origin();
        if origin.unit.language() == Language::C {
            return scopes;
        }
        for scope in successors(origin.parent(), |scope| scope.origin().parent()).take(MAX_DWARF_DEPTH) {
            match scope.tag() {
                dw::DW_TAG_namespace => scopes.push(scope.name().unwrap_or_else(|| names::ANONYMOUS_NAMESPACE.into())),
                dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => {
                    scopes.extend(scope.name())
                }
                dw::DW_TAG_enumeration_type if scope.has(dw::DW_AT_enum_class) => scopes.extend(scope.name()),
                dw::DW_TAG_enumeration_type => {}
                _ => break,
            }
        }
        scopes.reverse();
        scopes
    }

    pub fn qualified_name(&self) -> Option<String> {
        let name = self.name()?;
        Some(self.scopes().into_iter().chain([name]).collect::<Vec<_>>().join("::"))
    }

    /// The entry of its type. `None` stands for `void`.
    pub fn type_die(&self) -> Option<Self> {
        self.holder_of(dw::DW_AT_type)?.reference(dw::DW_AT_type)
    }

    pub fn unsigned(&self, name: DwAt) -> Option<u64> {
        self.attribute(name)?.udata_value()
    }

    /// A constant whose sign, unless its form states one, is for the caller to decide.
    pub fn number(&self, name: DwAt) -> Option<i128> {
        match self.attribute(name)? {
            AttributeValue::Sdata(value) => Some(value.into()),
            AttributeValue::Data16(value) => Some(value.cast_signed()),
            AttributeValue::Block(block) if block.bytes().len() <= 16 => {
                Some(block.bytes().iter().rev().fold(0, |value, byte| value << 8 | i128::from(*byte)))
            }
            other => other.udata_value().map(i128::from),
        }
    }

    /// The bytes of `DW_AT_const_value`, at least as many as its type has.
    pub fn constant(&self) -> Option<Vec<u8>> {
        let holder = self.holder_of(dw::DW_AT_const_value)?;
        match holder.attribute(dw::DW_AT_const_value)? {
            AttributeValue::Block(block) => Some(block.bytes().to_vec()),
            other => match holder.number(dw::DW_AT_const_value) {
                Some(number) => Some(number.to_le_bytes().into()),
                None => Some([holder.unit.parsed()?.attr_string(other).ok()?.bytes(), &[0]].concat()),
            },
        }
    }

    pub fn address(&self, name: DwAt) -> Option<u32> {
        let address = self.unit.parsed()?.attr_address(self.attribute(name)?).ok()??;
        Some(self.unit.debug.elf.code_address(address.try_into().ok()?))
    }

    /// Whether it states a place for its code, even one that the linker has since discarded.
    pub fn states_code(&self) -> bool {
        self.has(dw::DW_AT_low_pc) || self.has(dw::DW_AT_ranges)
    }

    /// Its code, without what the linker discarded.
    pub fn live_ranges(&self) -> Vec<Range<u32>> {
        if !self.states_code() {
            return Vec::new();
        }
        let mut ranges = self.unit.ranges_of(self.node.offset as usize);
        ranges.retain(|range| range.start > 0 || self.tag() != dw::DW_TAG_subprogram || self.is_really_at_zero());
        ranges
    }

    pub fn covers(&self, address: u32) -> bool {
        self.live_ranges().iter().any(|range| range.contains(&address))
    }

    pub fn is_really_at_zero(&self) -> bool {
        self.unit.is_really_at_zero(self)
    }

    /// The function that it is part of, passing over inlined ones.
    pub fn enclosing_function(&self) -> Option<Self> {
        successors(Some(self.clone()), Self::parent).find(|die| die.tag() == dw::DW_TAG_subprogram)
    }

    fn source_line(&self, file: DwAt, line: DwAt) -> Option<SourceLine> {
        let file_holder = self.holder_of(file)?;
        let AttributeValue::FileIndex(index) = file_holder.attribute(file)? else { return None };
        let line = self.holder_of(line)?.unsigned(line)?.try_into().ok().filter(|line| *line > 0)?;
        Some(SourceLine { file: file_holder.unit.file(index)?, line })
    }

    pub fn declared_at(&self) -> Option<SourceLine> {
        self.source_line(dw::DW_AT_decl_file, dw::DW_AT_decl_line)
    }

    pub fn called_at(&self) -> Option<SourceLine> {
        self.source_line(dw::DW_AT_call_file, dw::DW_AT_call_line)
    }
}
