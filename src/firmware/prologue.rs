//! Where a function's own statements begin: the first place at which its arguments can be read.

use std::ops::Range;

use super::dwarf::{Row, Unit};
use super::{Function, Language, Program, Programs};
use thumb::{Flow, Instruction};

impl Programs {
    /// Where a breakpoint on `function`, or a step into it, stops.
    pub fn after_prologue(&self, function: &Function) -> u32 {
        let body = || after_prologue(self.program_at(function.entry)?, function);
        body().filter(|address| function.contains(*address)).unwrap_or(function.entry)
    }

    /// False if the optimiser may have dropped some of `function`'s arguments, or its result. GCC does that only in a
    /// clone, whose symbol has a suffix. LLVM does it to any function that nothing outside can call.
    pub fn follows_call_standard(&self, function: &Function) -> bool {
        let symbols = self.symbols_at(function.entry);
        let is_clone = |name: &str| [".constprop", ".isra", ".part"].iter().any(|suffix| name.contains(suffix));
        let Some(unit) = function.die.as_ref().map(|die| &die.unit) else { return true };
        match unit.producer().is_some_and(|producer| producer.contains("clang")) {
            _ if symbols.iter().any(|symbol| is_clone(&symbol.linkage_name)) => false,
            true => symbols.iter().any(|symbol| symbol.global) || function.keeps_arguments_in_frame(),
            false => true,
        }
    }
}

fn after_prologue(program: &Program, function: &Function) -> Option<u32> {
    let unit = &function.die.as_ref().filter(|_| !function.inlined)?.unit;
    let producer = unit.producer().unwrap_or_default();
    let is_gcc = producer.starts_with("GNU ");
    // When GCC optimises, its location lists hold from the first instruction, and the prologue may be anywhere.
    if unit.language() == Language::Assembler || (is_gcc && unit.has_location_lists()) {
        return None;
    }
    let rows = unit.rows_in(function.ranges.iter().find(|range| range.start == function.entry)?);
    if let Some(marked) = rows.iter().find(|row| row.ends_prologue) {
        return Some(marked.address);
    }
    let second = second_row(unit, rows, function.entry)?;
    // These compilers always give the prologue a row. Keil's and IAR's first row may be a statement.
    (is_gcc || producer.contains("clang") || builds_frame(program, function.entry..second)).then_some(second)
}

/// Two rows at the entry mean that there is no prologue.
fn second_row(unit: &Unit, rows: &[Row], entry: u32) -> Option<u32> {
    let has_none = rows.iter().filter(|row| row.address == entry).count() > 1;
    (!has_none).then(|| unit.line_at(entry))?.map(|span| span.range.end)
}

/// Whether `code` grows the stack, and neither branches nor touches other memory.
fn builds_frame(program: &Program, code: Range<u32>) -> bool {
    let bytes = program.loaded_bytes(code.start, code.len()).filter(|_| program.is_arm()).unwrap_or_default();
    let instructions: Vec<_> = thumb::disassemble(code.start, bytes).collect();
    let is_harmless = |instruction: &Instruction| {
        let only_uses_stack = instruction.access(&[0; 16]).is_none_or(|access| access.base.index() == 13);
        matches!(instruction.flow(), Flow::Next) && only_uses_stack
    };
    instructions.iter().all(is_harmless) && instructions.iter().any(|first| first.stack_growth() > Some(0))
}
