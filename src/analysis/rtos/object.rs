//! A kernel's variables and structures. Their layouts change with every option, so they come from DWARF.

use std::collections::HashSet;

use crate::analysis::unwind::Machine;
use crate::firmware::{SymbolKind, Type};
use crate::limits::{MAX_DWARF_DEPTH, MAX_TASKS};
use base::{Address, Error, ErrorCode, Result, text};

const MAX_NAME_BYTES: u32 = 64;
/// How many variables are read in search of one that holds a handle.
const MAX_HANDLE_VARIABLES: usize = 1024;

/// Something of a known type in the target's memory. What is missing from the type, or unreadable, is `None`.
#[derive(Clone)]
pub struct Object {
    pub ty: Type,
    pub address: u32,
}

impl Object {
    pub fn global(machine: &mut Machine, name: &str) -> Option<Self> {
        // Looking up a missing name is slow, because the error searches for similar names.
        machine.programs.iter().flat_map(|program| program.symbols()).find(|symbol| symbol.name.starts_with(name))?;
        let value = machine.context(None).global(name).ok()?;
        Some(Self { address: value.address()?, ty: value.ty().peeled() })
    }

    /// The structure `type_name` at `address`.
    pub fn of_type(machine: &Machine, type_name: &str, address: u32) -> Option<Self> {
        let ty = machine.programs.find_type(type_name).filter(|ty| !ty.members().is_empty())?;
        Some(Self { ty: ty.peeled(), address })
    }

    /// Another of the same type.
    pub fn at(&self, address: u32) -> Self {
        Self { ty: self.ty.clone(), address }
    }

    /// A member such as `thread.run.curr`. Releases renamed some, so `path` may list alternatives, as in `a|b.c`. An
    /// array on the way stands for its first element, and the empty path for the object itself.
    pub fn member(&self, path: &str) -> Option<Self> {
        path.split('|').find_map(|path| {
            path.split_terminator('.').try_fold(self.clone(), |object, name| {
                let member = object.ty.element().unwrap_or(object.ty).member(name)?;
                Some(Self { ty: member.ty.peeled(), address: object.address.wrapping_add(member.offset) })
            })
        })
    }

    pub fn offset_of(&self, path: &str) -> Option<u32> {
        Some(self.member(path)?.address.wrapping_sub(self.address))
    }

    pub fn elements(&self) -> impl Iterator<Item = Self> + '_ {
        (0..self.ty.array_len().unwrap_or(0)).map_while(|index| {
            let ty = self.ty.element()?.peeled();
            Some(Self { address: self.address.wrapping_add(index.wrapping_mul(ty.size()?)), ty })
        })
    }

    pub fn holds(&self, address: u32) -> bool {
        address.wrapping_sub(self.address) < self.ty.size().unwrap_or(0)
    }

    pub fn number(&self, machine: &mut Machine, path: &str) -> Result<Option<i64>> {
        let Some(Self { ty, address }) = self.member(path) else { return Ok(None) };
        let size = ty.size().unwrap_or(4).clamp(1, 8);
        let unused = 64 - 8 * size;
        Ok(machine.bytes(address, size)?.map(|bytes| {
            let bits = bytes.iter().rev().fold(0i64, |bits, byte| bits << 8 | i64::from(*byte));
            if ty.is_signed() { bits << unused >> unused } else { bits }
        }))
    }

    pub fn word(&self, machine: &mut Machine, path: &str) -> Result<Option<u32>> {
        Ok(self.number(machine, path)?.map(|number| number as u32))
    }

    pub fn priority(&self, machine: &mut Machine, path: &str) -> Result<Option<i32>> {
        Ok(self.number(machine, path)?.map(|number| number as i32))
    }

    /// `None` also for null.
    pub fn pointer(&self, machine: &mut Machine, path: &str) -> Result<Option<u32>> {
        Ok(self.word(machine, path)?.filter(|address| *address != 0))
    }

    /// What a typed pointer points to.
    pub fn follow(&self, machine: &mut Machine, path: &str) -> Result<Option<Self>> {
        let target = self.member(path).and_then(|pointer| pointer.ty.pointee());
        Ok(target.zip(self.pointer(machine, path)?).map(|(ty, address)| Self { ty: ty.peeled(), address }))
    }

    /// The string in a character array or behind a pointer, unless it is empty.
    pub fn text(&self, machine: &mut Machine, path: &str) -> Result<Option<String>> {
        let bytes = match self.member(path).and_then(|array| Some((array.address, array.ty.array_len()?))) {
            Some((address, length)) => machine.bytes(address, length.min(MAX_NAME_BYTES))?,
            None => match self.pointer(machine, path)? {
                // A dump's flash ends with the image, which a string may be last in.
                Some(address) => {
                    let mut bytes = Vec::new();
                    while bytes.len() < MAX_NAME_BYTES as usize && !bytes.contains(&0) {
                        let next = address.wrapping_add(bytes.len() as u32);
                        let Some(part) = machine.bytes(next, 4 - next % 4)? else { break };
                        bytes.extend(part);
                    }
                    Some(bytes)
                }
                None => None,
            },
        };
        Ok(bytes.map(|bytes| name_from(&bytes)).filter(|name| !name.is_empty()))
    }

    /// The name that the application gave it at `path`, or else that of its variable.
    pub fn name(&self, machine: &mut Machine, path: &str) -> Result<Option<String>> {
        self.text(machine, path)?.map_or_else(|| variable_name(machine, self.address), |name| Ok(Some(name)))
    }

    /// The same for a task, which falls back on the function that `entry` points to.
    pub fn task_name(&self, machine: &mut Machine, path: &str, entry: &str) -> Result<String> {
        if let Some(name) = self.text(machine, path)? {
            return Ok(name);
        }
        let function = self.pointer(machine, entry)?.and_then(|entry| machine.programs.function_at(entry & !1));
        Ok(function.map_or_else(|| Address(self.address).to_string(), |function| function.name))
    }

    /// The structures within it, and itself, that `is_wanted`, outermost first. Each comes with its path from `name`.
    pub fn parts(&self, name: &str, is_wanted: &dyn Fn(&Type) -> bool) -> Vec<(String, Self)> {
        let mut found = Vec::new();
        self.collect_parts(name, is_wanted, 0, &mut found);
        found
    }

    fn collect_parts(
        &self,
        name: &str,
        is_wanted: &dyn Fn(&Type) -> bool,
        depth: usize,
        found: &mut Vec<(String, Self)>,
    ) {
        if depth > MAX_DWARF_DEPTH / 4 {
            return;
        }
        found.extend(is_wanted(&self.ty).then(|| (name.to_owned(), self.clone())));
        for (index, element) in self.elements().enumerate().take(MAX_TASKS) {
            let before = found.len();
            element.collect_parts(&format!("{name}[{index}]"), is_wanted, depth + 1, found);
            if found.len() == before {
                break;
            }
        }
        for member in self.ty.members().iter().filter(|member| !member.ty.is_scalar()) {
            let path = member.name.as_ref().map_or_else(|| name.to_owned(), |member| format!("{name}.{member}"));
            let part = Self { ty: member.ty.peeled(), address: self.address.wrapping_add(member.offset) };
            part.collect_parts(&path, is_wanted, depth + 1, found);
        }
    }
}

/// The value of a global integer or pointer.
pub fn number(machine: &mut Machine, name: &str) -> Result<Option<u64>> {
    let Some(variable) = Object::global(machine, name) else { return Ok(None) };
    Ok(variable.number(machine, "")?.map(i64::cast_unsigned))
}

pub fn name_from(bytes: &[u8]) -> String {
    let name = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    text::for_terminal(&String::from_utf8_lossy(name))
}

/// The global pointer that holds the handle, or else the static object itself.
pub fn variable_name(machine: &mut Machine, object: u32) -> Result<Option<String>> {
    let programs = machine.programs;
    let symbols = programs.iter().flat_map(|program| {
        let is_variable = |address| program.section_at(address).is_some_and(|section| section.writable);
        program
            .symbols()
            .iter()
            .filter(move |it| it.kind == SymbolKind::Data && it.size == 4 && is_variable(it.address))
    });
    for symbol in symbols.take(MAX_HANDLE_VARIABLES) {
        // The kernel's own pointers, such as one to the first of a list, are no name for it.
        let is_kernels = symbol.name.starts_with('_');
        if machine.word(symbol.address)? == Some(object)
            && !is_kernels
            && Object::global(machine, &symbol.name).is_some_and(|variable| variable.ty.pointee().is_some())
        {
            return Ok(Some(symbol.name.clone()));
        }
    }
    Ok(programs.symbol_at(object).filter(|(_, offset)| *offset == 0).map(|(symbol, _)| symbol.name.clone()))
}

pub fn undescribed(kernel: &str, source: &str) -> Error {
    Error::new(ErrorCode::NoSymbols, format!("the ELF file has {kernel}, but not the types of its tasks"))
        .hint(format!("Build the kernel's {source} with -g."))
}

/// The nodes of a linked list from `first` up to null or `end`, each with its link at `offset`. The flag is false if
/// the list cannot be read that far, or runs in a circle.
pub fn chain(machine: &mut Machine, first: Option<u32>, offset: u32, end: u32) -> Result<(Vec<u32>, bool)> {
    let (mut nodes, mut seen, mut next) = (Vec::new(), HashSet::new(), first.unwrap_or(0));
    while next != 0 && next != end && nodes.len() <= MAX_TASKS {
        let Some(link) = machine.word(next.wrapping_add(offset))?.filter(|_| seen.insert(next)) else {
            return Ok((nodes, false));
        };
        nodes.push(std::mem::replace(&mut next, link));
    }
    Ok((nodes, true))
}

/// The other nodes of a circular list whose links come first in each node.
pub fn ring(machine: &mut Machine, head: u32) -> Result<(Vec<u32>, bool)> {
    let first = machine.word(head)?;
    chain(machine, first, 0, head)
}
