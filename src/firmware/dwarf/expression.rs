//! DWARF expressions, which say where a value is. Running them needs a target, and is `analysis`'s job.

use gimli::{AttributeValue, DebugAddrIndex, DebugInfoOffset, DwAt, Encoding, Operation, UnitOffset, constants as dw};

use super::{Die, Reader, Unit};
use crate::firmware::Variable;

#[derive(Clone)]
pub struct DwarfExpression {
    unit: Unit,
    bytes: Reader,
}

impl DwarfExpression {
    pub fn bytes(&self) -> &Reader {
        &self.bytes
    }

    pub fn encoding(&self) -> Encoding {
        self.unit.data().header.encoding()
    }

    /// A part of this expression, or one nested in it.
    pub fn part(&self, bytes: Reader) -> Self {
        Self { unit: self.unit.clone(), bytes }
    }

    /// The operations up to the first that cannot be read.
    pub fn operations(&self) -> impl Iterator<Item = Operation<Reader>> + use<> {
        gimli::Expression(self.bytes.clone()).operations(self.encoding()).map_while(Result::ok)
    }

    /// The operation, if there is exactly one.
    pub fn only_operation(&self) -> Option<Operation<Reader>> {
        let mut rest = self.bytes.clone();
        Operation::parse(&mut rest, self.encoding()).ok().filter(|_| rest.bytes().is_empty())
    }

    pub fn indexed_address(&self, index: DebugAddrIndex) -> Option<u64> {
        self.unit.parsed()?.address(index).ok()
    }

    /// The base type that an operation refers to.
    pub fn value_type(&self, offset: UnitOffset) -> Option<gimli::ValueType> {
        if offset.0 == 0 {
            return Some(gimli::ValueType::Generic);
        }
        let die = self.unit.die_at(offset.0)?;
        let AttributeValue::Encoding(encoding) = die.attribute(dw::DW_AT_encoding)? else { return None };
        let encoding = match encoding {
            dw::DW_ATE_signed_char => dw::DW_ATE_signed,
            dw::DW_ATE_unsigned_char | dw::DW_ATE_boolean => dw::DW_ATE_unsigned,
            other => other,
        };
        gimli::ValueType::from_encoding(encoding, die.unsigned(dw::DW_AT_byte_size)?)
    }

    /// The variable that an operation refers to within this unit.
    pub fn local_variable(&self, offset: UnitOffset) -> Option<Variable> {
        self.unit.die_at(offset.0).map(Variable::new)
    }

    /// The variable that an operation refers to within the whole section.
    pub fn variable(&self, offset: DebugInfoOffset) -> Option<Variable> {
        let (unit, offset) = self.unit.debug.locate(offset)?;
        Unit::new(&self.unit.debug, unit).die_at(offset).map(Variable::new)
    }
}

impl Die {
    /// An attribute that holds one expression.
    pub fn expression(&self, name: DwAt) -> Option<DwarfExpression> {
        Some(DwarfExpression { unit: self.unit.clone(), bytes: self.attribute(name)?.exprloc_value()?.0 })
    }

    /// An attribute's expression, or the one that its location list gives for `pc`.
    pub fn expression_at(&self, name: DwAt, pc: Option<u32>) -> Option<DwarfExpression> {
        self.expression(name).or_else(|| {
            let (pc, elf) = (pc?, &self.unit.debug.elf);
            let code = |address: u64| elf.code_address(address.try_into().unwrap_or(u32::MAX));
            let list = self.unit.parsed()?.attr_locations(self.attribute(name)?).ok()??;
            let mut entries = list.map_while(Result::ok);
            let entry = entries.find(|entry| (code(entry.range.begin)..code(entry.range.end)).contains(&pc))?;
            Some(DwarfExpression { unit: self.unit.clone(), bytes: entry.data.0 })
        })
    }

    pub fn has_location_list(&self) -> bool {
        matches!(
            self.attribute(dw::DW_AT_location),
            Some(AttributeValue::LocationListsRef(_) | AttributeValue::DebugLocListsIndex(_))
        )
    }
}
