//! Backtraces of the cores that are not Cortex-M, which probe-rs-debug does for us.

use probe_rs::{CoreType, InstructionSet, MemoryInterface};
use probe_rs_debug::{DebugInfo, DebugRegisters, StackFrame, exception_handler_for_core};

use super::TraceFrame;
use crate::firmware::{Location, Program};
use base::{Address, Error, ErrorCode, Result};

/// A halted core, or a dump of one, as probe-rs describes it.
pub struct Core<'a, M> {
    pub memory: &'a mut M,
    pub registers: DebugRegisters,
    pub core_type: CoreType,
    pub instruction_set: InstructionSet,
}

impl<M: MemoryInterface> Core<'_, M> {
    /// Innermost first, without variables.
    pub fn unwind(self, program: &Program, max_frames: usize) -> Result<Vec<TraceFrame>> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorCode::NoSymbols, format!("cannot unwind with {}: {cause}", program.path().display()))
        };
        let debug_info = DebugInfo::from_raw(program.bytes()).map_err(|cause| failed(&cause))?;
        let exceptions = exception_handler_for_core(self.core_type);
        let frames = debug_info
            .unwind(self.memory, self.registers, exceptions.as_ref(), Some(self.instruction_set), max_frames)
            .map_err(|cause| failed(&cause))?;
        Ok(frames.into_iter().enumerate().map(|(number, frame)| convert(number, frame)).collect())
    }
}

fn convert(number: usize, frame: StackFrame) -> TraceFrame {
    let source = frame.source_location.as_ref();
    // probe-rs-debug appends its error messages to the function's name.
    let function = frame.function_name.split(" : ERROR").next();
    let location = Location {
        function: function.filter(|name| !name.starts_with("<unknown")).map(String::from),
        file: source.map(|source| source.path.to_string_lossy().into_owned()),
        line: source.and_then(|source| source.line?.try_into().ok()),
        address: Address(frame.pc.try_into().unwrap_or(0)),
        ..Location::default()
    };
    TraceFrame { frame: Some(number), inlined: frame.is_inlined, ..TraceFrame::at(location) }
}
