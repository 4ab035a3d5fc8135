//! Describes an ELF file to the simulator's checks.

use std::sync::Arc;

use super::roles;
use crate::chip::Chip;
use crate::firmware::{self, Programs, Section, SlotBase, StackSlot, Symbol, SymbolKind};
use crate::probe::checks::{Base, Details, Frame, Function, Local, Program, Role, Service, Variable};

/// Parts of the names of sections that are meant to be read before they are written, or that others keep track of.
const LEFT_ALONE: [&str; 15] = [
    "noinit",
    "no_init",
    "uninit",
    "noload",
    " ui",
    "bkp",
    "backup",
    "persist",
    "retain",
    "retention",
    "keep",
    "shared",
    "rtt",
    "heap",
    "stack",
];
/// The labels that only start-up code uses, without their underscores.
const START_UP_LABELS: [&str; 19] = [
    "sdata",
    "edata",
    "sidata",
    "sbss",
    "ebss",
    "bss_start",
    "bss_end",
    "data_start",
    "data_end",
    "etext",
    "end",
    "TMC_END",
    "exidx_start",
    "exidx_end",
    "sccmram",
    "eccmram",
    "siccmram",
    "srodata",
    "erodata",
];
/// Peripherals whose every register may hold a message's unused bytes.
const MESSAGE_PERIPHERALS: [&str; 4] = ["CAN", "USB", "OTG", "BKP"];
/// Endings of the names of registers whose contents a peripheral only passes on.
const DATA_REGISTERS: [&str; 10] = ["DR", "DR8", "DR16", "DR32", "FIFO", "FIFOR", "DIN", "DINR", "DATA", "TXDR8"];
/// Names with those endings that drive pins.
const PIN_REGISTERS: [&str; 4] = ["ODR", "PUPDR", "OSPEEDR", "ADDR"];

/// `None` without the symbols of any function.
pub fn describe(programs: &Programs, chip: &Chip) -> Option<Program> {
    let program = programs.application()?;
    let functions = Some(functions(program)).filter(|functions| !functions.is_empty())?;
    let has_main = functions.iter().any(|function| function.role == Role::Main);
    let is_label = |symbol: &&Symbol| {
        let is_for_start_up = has_main && START_UP_LABELS.contains(&symbol.name.trim_matches('_'));
        symbol.size == 0 && symbol.kind != SymbolKind::Function && !is_for_start_up
    };
    let is_unwritten = |section: &&Section| {
        let is_loaded_in_place = section.has_contents && section.load_address == Some(section.address);
        let name = section.name.to_ascii_lowercase();
        section.allocated && section.writable && !is_loaded_in_place && !LEFT_ALONE.iter().any(|it| name.contains(it))
    };
    let bytes = |section: &Section| section.address..section.address.saturating_add(section.size);
    Some(Program {
        functions,
        variables: variables(program),
        labels: program.symbols().iter().filter(is_label).map(|symbol| symbol.address).collect(),
        unwritten: program.sections().iter().filter(is_unwritten).map(bytes).collect(),
        task_name: task_name(programs),
        details: Arc::new(Debugging { program: program.clone(), chip: chip.clone() }),
    })
}

fn functions(program: &firmware::Program) -> Vec<Function> {
    let symbols: Vec<_> = program.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function).collect();
    let groups: Vec<_> = symbols.chunk_by(|a, b| a.address == b.address).collect();
    // Where Rust has inlined its allocator's other half, that half would be taken for the program's own accesses.
    let is_named = |name: &str| symbols.iter().any(|symbol| symbol.name.ends_with(name));
    let knows_rust_heap = is_named("__rust_alloc") && is_named("__rust_dealloc");
    let function = |(index, aliases): (usize, &&[&Symbol])| {
        let (start, size) = (aliases[0].address, aliases.iter().map(|symbol| symbol.size).max()?);
        let section = program.section_at(start).filter(|section| section.executable || section.writable)?;
        let next = groups.get(index + 1).map_or(u32::MAX, |next| next[0].address);
        let end = if size == 0 { section.address.saturating_add(section.size) } else { start.saturating_add(size) };
        let role_of = |symbol: &&Symbol| match roles::of(&symbol.name) {
            Role::Allocator(_) if symbol.name.contains("__rust") && !knows_rust_heap => Role::Allocator(Service::Other),
            role => role,
        };
        let role = aliases.iter().map(role_of).find(|role| *role != Role::Plain).unwrap_or(Role::Plain);
        Some(Function { code: start..end.min(next), role })
    };
    groups.iter().enumerate().filter_map(function).collect()
}

fn variables(program: &firmware::Program) -> Vec<Variable> {
    let mut variables: Vec<Variable> = Vec::new();
    for symbol in program.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Data && symbol.size > 0) {
        let Some(section) = program.section_at(symbol.address) else { continue };
        let bytes = symbol.address..symbol.address.saturating_add(symbol.size);
        // A table at a round address in flash is the vector table or a header, from which the whole image is read.
        let starts_image = !section.writable && symbol.address == section.address && symbol.address % 0x200 == 0;
        let has_bounds = !starts_image && !symbol.name.contains("MergedGlobals");
        match variables.last_mut().filter(|last| bytes.start < last.bytes.end) {
            Some(last) => {
                last.has_bounds &= last.bytes == bytes;
                last.bytes.end = last.bytes.end.max(bytes.end);
            }
            None => variables.push(Variable { bytes, has_bounds }),
        }
    }
    variables
}

/// FreeRTOS's.
fn task_name(programs: &Programs) -> Option<(u32, u32)> {
    let pointer = programs.symbol("pxCurrentTCB")?.address;
    let task = programs.variable_at(pointer)?.0.ty().pointee()?;
    Some((pointer, task.member("pcTaskName")?.offset))
}

struct Debugging {
    program: Arc<firmware::Program>,
    chip: Chip,
}

impl Details for Debugging {
    fn frame(&self, function: u32) -> Frame {
        let Some(function) = self.program.function_at(function) else { return Frame::default() };
        let local = |StackSlot { name, base, offset, size, scope }| {
            let base = match base {
                SlotBase::Entry => Base::Entry,
                SlotBase::Register(7) => Base::FramePointer,
                SlotBase::Register(13) => Base::StackPointer,
                SlotBase::Register(_) => return None,
            };
            Some(Local { name, base, offset, size, scope })
        };
        // Rust checks its own indexes, and its debug information leaves out most of what shares a slot.
        let is_memory_safe = function.is_rust();
        let slots = if is_memory_safe { Vec::new() } else { function.stack_slots() };
        let locals = slots.into_iter().filter_map(local).collect();
        Frame { locals, is_unoptimised: function.is_unoptimised(), is_memory_safe }
    }

    fn carries_data(&self, register: u32) -> bool {
        let Some(path) = self.chip.describe_address(register) else { return register < 0xE000_E000 };
        // What the chip's table does not name is a FIFO or a peripheral's own RAM.
        let Some((peripheral, name)) = path.split_once('.') else { return true };
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || "[]".contains(letter));
        let is_data = DATA_REGISTERS.iter().any(|ending| name.ends_with(ending) || stem.ends_with(ending));
        is_data && !PIN_REGISTERS.contains(&stem)
            || name.starts_with("BKP")
            || peripheral.starts_with("ITM")
            || MESSAGE_PERIPHERALS.iter().any(|kind| peripheral.contains(kind))
    }
}
