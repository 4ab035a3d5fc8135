//! What the checks are told about the firmware. The simulator reads no ELF files.

use std::ops::Range;
use std::sync::Arc;

#[derive(Clone)]
pub struct Program {
    /// By address. Nothing is reported in code outside them, such as a bootloader's.
    pub functions: Vec<Function>,
    /// By address, and never overlapping.
    pub variables: Vec<Variable>,
    /// Sorted addresses that the linker script names. A pointer made from one may cross from variable to variable.
    pub labels: Vec<u32>,
    /// The sections that something must write before they are read.
    pub unwritten: Vec<Range<u32>>,
    /// The address of the kernel's pointer to the running task, and the offset of a task's name.
    pub task_name: Option<(u32, u32)>,
    pub details: Arc<dyn Details>,
}

/// What is too costly to work out for a whole program in advance. Each question is asked once.
pub trait Details: Send + Sync {
    fn frame(&self, function: u32) -> Frame;

    /// Whether a peripheral only passes on what is written to this register, so that writing it is copying.
    fn carries_data(&self, register: u32) -> bool;
}

#[derive(Clone)]
pub struct Function {
    pub code: Range<u32>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// Start-up code treats whole sections as arrays, so bounds count only from here on.
    Main,
    Allocator(Service),
    /// May load a little beyond the end of its source.
    Copies,
    /// May also test whole words of which only the first bytes were written.
    Scans,
    /// Puts a peripheral back as it was after reset, whether or not its clock is on.
    Deinitialises,
    /// A piece that the compiler cut out of other functions. Its registers are not arguments.
    Fragment,
    /// The kernel's own critical section, which only tasks may enter. It shows the kernel's priority ceiling.
    EntersCritical,
    /// A kernel function for interrupts at or below that ceiling.
    ForInterrupts,
}

/// What an allocator's function does. The numbers are those of the registers that hold the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Allocate {
        size: usize,
    },
    AllocateZeroed {
        count: Option<usize>,
        size: usize,
    },
    Resize {
        block: usize,
        size: usize,
    },
    Free {
        block: usize,
    },
    /// Anything else that touches the heap's own records.
    Other,
}

#[derive(Clone)]
pub struct Variable {
    pub bytes: Range<u32>,
    /// False for one that merely marks a place, as the vector table marks the start of flash.
    pub has_bounds: bool,
}

/// A function's variables on the stack.
#[derive(Default)]
pub struct Frame {
    pub locals: Vec<Local>,
    /// Every address in its code is that of the variable meant, and no two variables share a slot unseen.
    pub is_unoptimised: bool,
    /// Its language lets no unwritten value be used, so a branch on one is the optimiser's, and harmless.
    pub is_memory_safe: bool,
}

pub struct Local {
    pub name: String,
    pub base: Base,
    pub offset: i32,
    pub size: u32,
    /// The code in which it exists.
    pub scope: Vec<Range<u32>>,
}

#[derive(Clone, Copy)]
pub enum Base {
    /// The stack pointer when the function was called.
    Entry,
    StackPointer,
    /// r7.
    FramePointer,
}

impl Program {
    pub(super) fn function_at(&self, address: u32) -> Option<usize> {
        let index = self.functions.partition_point(|function| function.code.start <= address).checked_sub(1)?;
        (address < self.functions[index].code.end).then_some(index)
    }

    /// The last variable that starts at or below `address`.
    pub(super) fn variable_from(&self, address: u32) -> Option<usize> {
        self.variables.partition_point(|variable| variable.bytes.start <= address).checked_sub(1)
    }

    /// Whether an address in the code is meant for a variable, and not for a region or a table of the linker's.
    pub(super) fn leads_to_variable(&self, address: u32) -> bool {
        /// Loops often start one element before their table.
        const NEAR: u32 = 16;
        let next_label = self.labels.get(self.labels.partition_point(|&label| label < address));
        let variable = self.variable_from(address + NEAR).map(|index| &self.variables[index]);
        next_label.is_none_or(|label| label - address > NEAR)
            && variable.is_some_and(|it| it.has_bounds && address <= it.bytes.end)
    }
}
