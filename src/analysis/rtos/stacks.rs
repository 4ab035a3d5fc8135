//! How much of its stack each task has used, and which have overflowed, from the marks that the kernel left in them.

use std::collections::HashMap;

use super::kernel::{Fill, Snapshot, State, Task};
use crate::analysis::unwind::Machine;
use crate::limits::MAX_STACK_SEARCH_BYTES;
use base::Result;

const CHUNK_BYTES: u32 = 256;

#[derive(Default)]
pub struct Stacks {
    /// By handle, the bytes never used. Empty if the kernel did not fill the stacks.
    pub free: HashMap<u32, u32>,
    pub overflows: Vec<Overflow>,
}

pub struct Overflow {
    pub task: Task,
    /// How far past the end its stack pointer was seen. `None` if only the mark at the end is gone.
    pub bytes: Option<u32>,
    /// The task whose stack is next below.
    pub neighbour: Option<u32>,
}

impl Overflow {
    pub fn describe(&self) -> String {
        let how = match self.bytes {
            Some(bytes) => format!("is {bytes} bytes past its end"),
            None => "has been written to its very end".into(),
        };
        format!("the stack of task \"{}\" {how}", self.task.name)
    }
}

impl Stacks {
    pub fn of(machine: &mut Machine, snapshot: &Snapshot, fill: Option<Fill>) -> Result<Self> {
        let Some(fill) = fill else { return Ok(Self::default()) };
        let live = || snapshot.tasks.values().filter(|task| task.state != State::Deleted);
        let (mut stacks, mut unmarked) = (Self::default(), Vec::new());
        for task in live() {
            let Some(base) = task.stack_base else { continue };
            let guard = if fill.guard.is_some() && machine.word(base)? == fill.guard { 4 } else { 0 };
            let Some(free) = untouched_bytes(machine, base.wrapping_add(guard), fill.byte)? else { continue };
            // A task that has not run yet may have used nothing, and the next stack's fill then follows its own.
            let size = task.saved.as_ref().and_then(|saved| saved.frame.sp()?.checked_sub(base));
            let free = size.filter(|size| *size > 0).map_or(free, |size| free.min(size));
            // A guard word counts as unused, as it does for RTX, but alone it shows nothing of the rest.
            stacks.free.insert(task.handle, if free > 0 { free + guard } else { 0 });
            unmarked.extend((free + guard == 0).then_some(task.handle));
        }
        // Most stacks do not overflow, so if most lack the mark, the kernel never made it.
        let has_marks = 2 * unmarked.len() <= stacks.free.len();
        for task in live() {
            let bytes = task.recorded_overshoot();
            if bytes.is_some() || has_marks && unmarked.contains(&task.handle) && is_mostly_used(machine, task, fill)? {
                let below = live().filter(|other| other.stack_base.is_some() && other.stack_base < task.stack_base);
                let neighbour = below.max_by_key(|other| other.stack_base).map(|other| other.handle);
                stacks.overflows.push(Overflow { task: task.clone(), bytes, neighbour });
            }
        }
        if stacks.free.values().all(|free| *free == 0) {
            stacks.free.clear();
        }
        Ok(stacks)
    }
}

/// Tells a stack that grew down to its end from one whose end was hit from below, by an overrun of another buffer.
fn is_mostly_used(machine: &mut Machine, task: &Task, fill: Fill) -> Result<bool> {
    let Some((base, sp)) = task.stack_base.zip(task.deepest) else { return Ok(false) };
    let Some(length) = sp.checked_sub(base).filter(|length| *length < MAX_STACK_SEARCH_BYTES) else { return Ok(false) };
    let below_sp = machine.bytes(base, length)?.unwrap_or_default();
    let longest_untouched = below_sp.split(|byte| *byte != fill.byte).map(<[u8]>::len).max().unwrap_or(0);
    Ok(2 * longest_untouched <= below_sp.len())
}

/// How much of a stack still holds the fill byte, rounded down to whole words as kernels do.
fn untouched_bytes(machine: &mut Machine, base: u32, fill: u8) -> Result<Option<u32>> {
    for offset in (0..MAX_STACK_SEARCH_BYTES).step_by(CHUNK_BYTES as usize) {
        // The last stack in RAM may end less than a chunk from its end.
        let address = base.wrapping_add(offset);
        let mut chunk = machine.bytes(address, CHUNK_BYTES)?;
        if chunk.is_none() {
            chunk = machine.bytes(address, CHUNK_BYTES - address % CHUNK_BYTES)?;
        }
        let Some(chunk) = chunk else { break };
        if let Some(used) = chunk.iter().position(|byte| *byte != fill) {
            return Ok(Some((offset + used as u32) & !3));
        }
    }
    Ok(None)
}
