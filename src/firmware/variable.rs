//! Variables and parameters, and what the compiler says about where they are.

use gimli::constants as dw;

use super::dwarf::Die;
use super::{DwarfExpression, SourceLine, SymbolKind, Type};

#[derive(Clone, PartialEq)]
pub struct Variable {
    pub(super) die: Die,
}

/// Where a variable is at one point in the code.
pub enum Storage {
    Static(u32),
    Computed(DwarfExpression),
    Constant(Vec<u8>),
    OptimizedOut,
    /// Nothing used it, so the linker left it out.
    Discarded,
}

impl Variable {
    pub(super) fn new(die: Die) -> Self {
        Self { die }
    }

    pub fn name(&self) -> String {
        self.die.name().unwrap_or_default()
    }

    pub fn qualified_name(&self) -> String {
        self.die.qualified_name().unwrap_or_default()
    }

    pub fn ty(&self) -> Type {
        Type::of(self.die.type_die().as_ref())
    }

    pub fn is_parameter(&self) -> bool {
        self.die.tag() == dw::DW_TAG_formal_parameter
    }

    /// Whether the compiler made it up, as it does `this` and `__func__`.
    pub fn is_artificial(&self) -> bool {
        self.die.holder_of(dw::DW_AT_artificial).is_some()
    }

    pub fn is_external(&self) -> bool {
        self.die.holder_of(dw::DW_AT_external).is_some()
    }

    pub fn declared_at(&self) -> Option<SourceLine> {
        self.die.declared_at()
    }

    /// Whether it has one location for its whole scope, and not a list. A slot in the frame is then valid only once
    /// the prologue has run.
    pub fn has_one_location(&self) -> bool {
        !self.die.has_location_list()
    }

    pub fn storage(&self, pc: Option<u32>) -> Storage {
        let Some(holder) = self.die.holder_of(dw::DW_AT_location) else {
            let declared = || self.declared_address().map(Storage::Static);
            return self.die.constant().map(Storage::Constant).or_else(declared).unwrap_or(Storage::OptimizedOut);
        };
        match holder.fixed_address().map(u32::try_from) {
            Some(Ok(0)) if !holder.is_really_at_zero() => Storage::Discarded,
            Some(Ok(u32::MAX) | Err(_)) => Storage::Discarded,
            Some(Ok(address)) => Storage::Static(address),
            None if pc.is_some_and(|pc| self.is_before_scope(pc)) => Storage::OptimizedOut,
            None => holder.expression_at(dw::DW_AT_location, pc).map_or(Storage::OptimizedOut, Storage::Computed),
        }
    }

    /// The address of a variable that C only declares, because assembler or the linker script defines it.
    fn declared_address(&self) -> Option<u32> {
        let name = self.die.linkage_name().or_else(|| self.die.name()).filter(|_| self.is_external())?;
        let symbol = self.die.unit.debug.elf.symbols.named(&name)?;
        (symbol.global && symbol.kind != SymbolKind::Function).then_some(symbol.address)
    }

    /// Keil gives a variable one register for the whole function, and says where it begins to hold it. That is
    /// counted from the start of the real function, even in a block or an inlined call.
    fn is_before_scope(&self, pc: u32) -> bool {
        let start = || {
            let offset = match self.die.attribute(dw::DW_AT_start_scope)? {
                gimli::AttributeValue::RangeListsRef(_) => return None,
                constant => constant.udata_value()?,
            };
            u64::from(self.die.enclosing_function()?.address(dw::DW_AT_low_pc)?).checked_add(offset)
        };
        start().is_some_and(|start| u64::from(pc) < start)
    }
}
