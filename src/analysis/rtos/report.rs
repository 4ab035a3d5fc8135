//! The task list as it is handed out.

use schemars::JsonSchema;
use serde::Serialize;

use super::kernel::{Snapshot, State, Task, WaitKind};
use crate::analysis::unwind::{Detail, Machine, Stack, Trace, TraceFrame};
use crate::analysis::{Target, library};
use crate::firmware::Programs;
use crate::limits::MAX_STACK_SEARCH_BYTES;
use base::{Address, Result};

const MAX_TASK_FRAMES: usize = 64;
const STACK_CHUNK_BYTES: u32 = 256;

#[derive(Default, Serialize, JsonSchema)]
pub struct TaskList {
    /// Null if the firmware has no kernel that is understood.
    pub rtos: Option<&'static str>,
    pub tasks: Vec<TaskEntry>,
    pub deadlocks: Vec<Vec<String>>,
    /// Bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_free: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_least_free: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct TaskEntry {
    pub name: String,
    pub handle: Address,
    pub state: State,
    pub priority: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_priority: Option<u32>,
    /// Bytes of its stack that it has never used.
    pub stack_free: Option<u32>,
    pub waiting_on: Option<WaitingOn>,
    /// From its last call into the kernel.
    pub frames: Vec<TraceFrame>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frames_end: Option<String>,
    /// The number of the innermost frame in the project's own code.
    #[serde(skip)]
    pub own_frame: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct WaitingOn {
    pub kind: WaitKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    /// Absent when it waits for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ticks: Option<u64>,
}

pub fn tasks(target: &mut dyn Target, programs: &Programs) -> Result<TaskList> {
    programs.require("the kernel")?;
    let machine = &mut Machine::new(target, programs);
    let Some(kernel) = super::detect(machine)? else {
        let note = "The ELF file has no FreeRTOS, the one kernel that is understood.";
        return Ok(TaskList { notes: vec![note.into()], ..TaskList::default() });
    };
    let snapshot = kernel.snapshot(machine)?;
    let names = |cycle: Vec<&Task>| cycle.iter().map(|task| task.name.clone()).collect();
    let mut list = TaskList {
        rtos: Some(kernel.name()),
        tasks: Vec::new(),
        deadlocks: snapshot.deadlocks().into_iter().map(names).collect(),
        heap_free: snapshot.heap_free,
        heap_least_free: snapshot.heap_least_free,
        notes: snapshot.notes.clone(),
    };
    if machine.is_running() {
        list.notes
            .insert(0, "Read while the core ran, so a task that moved meanwhile may look wrong or missing.".into());
    }
    for task in &snapshot.tasks {
        let stack_free = untouched_bytes(machine, task.stack_base, kernel.stack_fill())?;
        list.tasks.push(TaskEntry { stack_free, ..entry(machine, &snapshot, task)? });
    }
    let full: Vec<_> =
        list.tasks.iter().filter(|task| task.stack_free == Some(0)).map(|task| task.name.clone()).collect();
    if !full.is_empty() && full.len() == list.tasks.len() {
        list.tasks.iter_mut().for_each(|task| task.stack_free = None);
        list.notes
            .push("Stacks were not filled, so their use is unknown: set configCHECK_FOR_STACK_OVERFLOW to 2.".into());
    } else {
        list.notes
            .extend(full.iter().map(|name| format!("Task \"{name}\" has used all of its stack, or overflowed it.")));
    }
    Ok(list)
}

fn entry(machine: &mut Machine, snapshot: &Snapshot, task: &Task) -> Result<TaskEntry> {
    let (frames, frames_end, own_frame) = match super::task_stack(machine, snapshot, task)? {
        None => (Vec::new(), Some("its saved registers cannot be found".into()), 0),
        Some(stack) => {
            let own_frame = frames_in_libraries(&stack, machine.programs);
            let (start, most) = (own_frame.saturating_sub(1), MAX_TASK_FRAMES);
            let detail = Detail { arguments: false, locals: false, source: false, hidden: 0, start, most };
            let trace = Trace::new(machine, None, &stack, detail);
            let end = trace.early_end(&stack);
            (trace.frames, end, own_frame)
        }
    };
    let holder_name =
        |handle| snapshot.task(handle).map_or(format!("no known task ({})", Address(handle)), |it| it.name.clone());
    let waiting_on = task.wait.as_ref().map(|wait| WaitingOn {
        kind: wait.kind,
        name: wait.name.clone(),
        address: wait.object.map(Address),
        holder: wait.holder.map(holder_name),
        timeout_ticks: wait.timeout_ticks,
    });
    let Task { state, priority, base_priority, .. } = *task;
    let (name, handle) = (task.name.clone(), Address(task.handle));
    Ok(TaskEntry {
        name,
        handle,
        state,
        priority,
        base_priority,
        stack_free: None,
        waiting_on,
        frames,
        frames_end,
        own_frame,
    })
}

/// How many library frames precede the first frame of the project's own code, or 0 if there is no such frame.
fn frames_in_libraries(stack: &Stack, programs: &Programs) -> usize {
    let mut locations = stack.frames.iter().flat_map(|frame| frame.locations(programs));
    locations.position(|location| !library::holds(&location)).unwrap_or(0)
}

/// How much of a stack still holds the fill byte, rounded down to whole words as the kernel does.
fn untouched_bytes(machine: &mut Machine, base: u32, fill: u8) -> Result<Option<u32>> {
    for offset in (0..MAX_STACK_SEARCH_BYTES).step_by(STACK_CHUNK_BYTES as usize) {
        // The last stack in RAM may end less than a chunk from its end.
        let address = base.wrapping_add(offset);
        let mut chunk = machine.bytes(address, STACK_CHUNK_BYTES)?;
        if chunk.is_none() {
            chunk = machine.bytes(address, STACK_CHUNK_BYTES - address % STACK_CHUNK_BYTES)?;
        }
        let Some(chunk) = chunk else { break };
        if let Some(used) = chunk.iter().position(|byte| *byte != fill) {
            return Ok(Some((offset + used as u32) & !3));
        }
    }
    Ok(None)
}
