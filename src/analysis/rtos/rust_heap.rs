//! The heaps of Rust firmware, which belong to no kernel: embedded-alloc's two, and the crates that they are built on.

use super::object::{Object, chain};
use crate::analysis::unwind::Machine;
use crate::analysis::value::family_of;
use crate::firmware::{SymbolKind, Type};
use base::Result;

/// The crates whose types a heap's variable may have.
const CRATES: [&str; 3] = ["embedded_alloc::", "alloc_cortex_m::", "linked_list_allocator::"];
const LINKED_LIST: &str = "linked_list_allocator::Heap";
const TLSF: &str = "rlsf::tlsf::Tlsf";
/// No heap's variable is smaller.
const LEAST_BYTES: u32 = 16;
/// A TLSF block begins with its size and its neighbour's address. In a free one, the link to the next follows.
const TLSF_HEADER_BYTES: u32 = 8;
const TLSF_SIZE_FLAGS: u32 = 0xF;

/// What the heaps' own `free()` would return, summed. `None` if there is no heap, or one is damaged.
pub fn free_bytes(machine: &mut Machine) -> Result<Option<u32>> {
    let programs = machine.programs;
    let is = |ty: &Type, wanted: &str| family_of(ty).is_some_and(|family| family == wanted);
    let symbols = programs.iter().flat_map(|program| program.symbols());
    let mut total = None;
    for symbol in symbols.filter(|symbol| symbol.kind == SymbolKind::Data && symbol.size >= LEAST_BYTES) {
        let Some((variable, 0)) = programs.variable_at(symbol.address) else { continue };
        let holder = Object { ty: variable.ty().peeled(), address: symbol.address };
        if !family_of(&holder.ty).is_some_and(|family| CRATES.iter().any(|name| family.starts_with(name))) {
            continue;
        }
        for (_, heap) in holder.parts("", &|ty| is(ty, LINKED_LIST) || is(ty, TLSF)) {
            let free = if is(&heap.ty, TLSF) { free_in_tlsf(machine, &heap)? } else { free_in_list(machine, &heap)? };
            let Some(free) = free else { return Ok(None) };
            total = Some(free.saturating_add(total.unwrap_or(0)));
        }
    }
    Ok(total)
}

fn free_in_list(machine: &mut Machine, heap: &Object) -> Result<Option<u32>> {
    let size = match heap.word(machine, "holes.top")?.zip(heap.word(machine, "holes.bottom")?) {
        Some((top, bottom)) => top.checked_sub(bottom),
        // Before release 0.10.
        None => heap.word(machine, "size")?,
    };
    Ok(size.zip(heap.word(machine, "used")?).and_then(|(size, used)| size.checked_sub(used)))
}

/// TLSF keeps no count, only a list of free blocks for each class of size.
fn free_in_tlsf(machine: &mut Machine, heap: &Object) -> Result<Option<u32>> {
    let Some(lists) = heap.member("first_free") else { return Ok(None) };
    let Some(firsts) = machine.words(lists.address, lists.ty.size().unwrap_or(0) / 4)? else { return Ok(None) };
    let mut free = 0u32;
    for first in firsts {
        let (blocks, true) = chain(machine, Some(first), TLSF_HEADER_BYTES, 0)? else { return Ok(None) };
        for block in blocks {
            let size = machine.word(block)?.filter(|size| size & TLSF_SIZE_FLAGS == 0);
            let Some(payload) = size.and_then(|size| size.checked_sub(TLSF_HEADER_BYTES)) else { return Ok(None) };
            free = free.saturating_add(payload);
        }
    }
    Ok(Some(free))
}
