//! Finding entries by name across all units. Built on the first such search; a backtrace needs none.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use gimli::constants as dw;

use super::{DebugInfo, Die, DieId, Unit};
use crate::firmware::names;

/// Entries, sorted by the hash of their unqualified name. Names are not copied out of the file.
pub(super) struct NameIndex(Vec<(u32, DieId)>);

fn hash(name: &str) -> u32 {
    let mut hasher = DefaultHasher::new();
    names::without_arguments(name).hash(&mut hasher);
    hasher.finish() as u32
}

/// Definitions of functions, their inlined copies, variables with static storage, types and enumerators.
fn is_indexed(die: &Die) -> bool {
    match die.tag() {
        dw::DW_TAG_subprogram => !die.has(dw::DW_AT_declaration),
        dw::DW_TAG_inlined_subroutine | dw::DW_TAG_enumerator | dw::DW_TAG_typedef | dw::DW_TAG_base_type => true,
        dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type | dw::DW_TAG_enumeration_type => {
            !die.has(dw::DW_AT_declaration)
        }
        dw::DW_TAG_member => die.has(dw::DW_AT_const_value),
        dw::DW_TAG_variable => die.enclosing_function().is_none() || die.fixed_address().is_some(),
        _ => false,
    }
}

impl DebugInfo {
    fn index(self: &Arc<Self>) -> &[(u32, DieId)] {
        let build = || {
            let mut entries = Vec::new();
            for unit in self.units() {
                entries.extend(
                    unit.dies().filter(is_indexed).filter_map(|die| Some((hash(&die.lookup_name()?), die.id()))),
                );
            }
            entries.sort_unstable();
            NameIndex(entries)
        };
        &self.names.get_or_init(build).0
    }

    fn die(self: &Arc<Self>, id: DieId) -> Option<Die> {
        Die::new(&Unit::new(self, id.unit as usize), id.node)
    }

    /// The entries that have the last component of `path` as their name, whatever their scope, in file order.
    pub fn named<'a>(self: &'a Arc<Self>, path: &'a str) -> impl Iterator<Item = Die> + 'a {
        let name = names::components(path).pop().unwrap_or(path);
        let (index, wanted) = (self.index(), hash(name));
        let candidates = index.iter().skip(index.partition_point(|(hash, _)| *hash < wanted));
        let dies = candidates.take_while(move |(hash, _)| *hash == wanted).filter_map(|(_, id)| self.die(*id));
        dies.filter(move |die| die.lookup_name().is_some_and(|own| own == name || names::matches(name, &own)))
    }

    /// One entry for each indexed name.
    pub fn one_of_each_name(self: &Arc<Self>) -> impl Iterator<Item = Die> + '_ {
        self.index().chunk_by(|a, b| a.0 == b.0).filter_map(|same| self.die(same.first()?.1))
    }
}

impl Die {
    /// The address of a variable with static storage, as stated: 0 if the linker discarded it.
    pub fn fixed_address(&self) -> Option<u64> {
        let expression = self.expression(dw::DW_AT_location)?;
        let mut operations = expression.operations();
        let base = match operations.next()? {
            gimli::Operation::Address { address } => address,
            gimli::Operation::AddressIndex { index } => expression.indexed_address(index)?,
            _ => return None,
        };
        // LLVM merges small globals into one, and adds each one's offset.
        match (operations.next(), operations.next()) {
            (None, _) => Some(base),
            (Some(gimli::Operation::PlusConstant { value }), None) if base != 0 => base.checked_add(value),
            (Some(gimli::Operation::PlusConstant { .. }), None) => Some(0),
            _ => None,
        }
    }
}
