//! Preprocessor macros, from `.debug_macro` or `.debug_macinfo`. A search scans the lists and keeps nothing, since a
//! HAL build defines tens of thousands of macros in every unit.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use gimli::{AttributeValue, MacroEntry, MacroIter, constants as dw};

use super::{DebugInfo, Reader, Unit, text};
use crate::limits::MAX_DWARF_DEPTH;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Macro {
    /// `None` for an object-like macro.
    pub parameters: Option<Vec<String>>,
    pub body: String,
}

/// One `#define`, or with `None` one `#undef`, and the line of the compiled file at which it takes effect.
type Change = (u64, Option<Macro>);

/// Looks for one name, scanning each shared list once.
struct Search<'a> {
    name: &'a str,
    imported: HashMap<usize, Vec<Change>>,
}

impl Search<'_> {
    fn in_unit(&mut self, unit: &Unit) -> Vec<Change> {
        let Some(dwarf) = unit.parsed().map(|parsed| parsed.dwarf) else { return Vec::new() };
        let names = [dw::DW_AT_macros, dw::DW_AT_GNU_macros, dw::DW_AT_macro_info];
        let list = match names.into_iter().find_map(|name| unit.root_attribute(name)) {
            Some(AttributeValue::DebugMacinfoRef(offset)) => dwarf.macinfo(offset),
            Some(AttributeValue::DebugMacroRef(offset)) => dwarf.macros(offset),
            // The GNU attribute is a plain number before DWARF 4.
            Some(other) => {
                let offset = other.offset_value().or_else(|| other.udata_value()?.try_into().ok());
                dwarf.macros(gimli::DebugMacroOffset(offset.unwrap_or(usize::MAX)))
            }
            None => return Vec::new(),
        };
        list.map(|list| self.in_list(unit, list, 0)).unwrap_or_default()
    }

    fn in_list(&mut self, unit: &Unit, list: MacroIter<Reader>, imports: usize) -> Vec<Change> {
        let mut changes = Vec::new();
        let Some(parsed) = unit.parsed() else { return changes };
        let (mut depth, mut included_at) = (0usize, 0);
        for entry in list.map_while(Result::ok) {
            let effective = move |line| if depth > 1 { included_at } else { line };
            match entry {
                MacroEntry::StartFile { line, .. } => (depth, included_at) = (depth + 1, effective(line)),
                MacroEntry::EndFile => depth = depth.saturating_sub(1),
                MacroEntry::Define { line, text } => {
                    let definition = text.string(parsed).ok().and_then(|text| self.definition(&text));
                    changes.extend(definition.map(|definition| (effective(line), Some(definition))));
                }
                MacroEntry::Undef { line, name }
                    if name.string(parsed).is_ok_and(|n| n.bytes() == self.name.as_bytes()) =>
                {
                    changes.push((effective(line), None));
                }
                // The linker leaves a discarded import pointing at offset 0, which is the first unit's own list.
                MacroEntry::Import { offset } if offset.0 != 0 && imports < MAX_DWARF_DEPTH => {
                    if let Entry::Vacant(slot) = self.imported.entry(offset.0) {
                        // Mark the list as seen first, in case it imports itself.
                        slot.insert(Vec::new());
                        let list = parsed.dwarf.macros(offset);
                        let found = list.map(|list| self.in_list(unit, list, imports + 1)).unwrap_or_default();
                        self.imported.insert(offset.0, found);
                    }
                    let last = self.imported.get(&offset.0).and_then(|found| found.last());
                    changes.extend(last.map(|(line, change)| (effective(*line), change.clone())));
                }
                _ => {}
            }
        }
        changes
    }

    fn definition(&self, line: &Reader) -> Option<Macro> {
        let rest = line.bytes().strip_prefix(self.name.as_bytes())?;
        matches!(rest.first(), None | Some(b' ' | b'(')).then_some(())?;
        let rest = text(&line.range_from(self.name.len()..));
        Some(match rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            Some((parameters, body)) => {
                let parameters =
                    parameters.split(',').map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
                Macro { parameters: Some(parameters.collect()), body: body.trim().into() }
            }
            None => Macro { parameters: None, body: rest.trim().into() },
        })
    }
}

impl Unit {
    /// What `name` stands for at `line` of the compiled file, or else at its end.
    pub fn macro_at(&self, name: &str, line: Option<u32>) -> Option<Macro> {
        let changes = Search { name, imported: HashMap::new() }.in_unit(self);
        changes.into_iter().rfind(|(from, _)| line.is_none_or(|line| *from <= line.into()))?.1
    }
}

impl DebugInfo {
    /// Each different meaning that `name` has at the end of some unit, with the first such unit.
    pub fn macros(self: &Arc<Self>, name: &str) -> Vec<(Macro, Unit)> {
        let mut search = Search { name, imported: HashMap::new() };
        let mut meanings: Vec<(Macro, Unit)> = Vec::new();
        for unit in self.units() {
            let meaning = search.in_unit(&unit).pop().and_then(|(_, meaning)| meaning);
            let new = meaning.filter(|meaning| meanings.iter().all(|(known, _)| known != meaning));
            meanings.extend(new.map(|meaning| (meaning, unit)));
        }
        meanings
    }
}
