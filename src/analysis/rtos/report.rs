//! The task list as it is handed out.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::Whereabouts;
use super::kernel::{Kernel, Snapshot, State, Task, WaitKind};
use super::stacks::Stacks;
use crate::analysis::unwind::{Detail, End, Machine, TraceFrame};
use crate::analysis::{Target, library};
use crate::firmware::Programs;
use base::{Address, Result, foreign_path};

const MAX_TASK_FRAMES: usize = 64;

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
    /// As the kernel counts. 0 if it has no priorities.
    pub priority: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_priority: Option<i32>,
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
    /// Whether it runs, is in a deadlock or has overflowed.
    #[serde(skip)]
    pub stands_out: bool,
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
    /// For embassy, in place of `timeout_ticks`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_at_tick: Option<u64>,
}

pub fn tasks(target: &mut dyn Target, programs: &Programs) -> Result<TaskList> {
    programs.require("the kernel")?;
    let machine = &mut Machine::new(target, programs);
    let Some((profile, kernel)) = super::detect(machine)? else {
        let note = "The ELF file has none of FreeRTOS, ThreadX, Zephyr, RTX5, RT-Thread and embassy.";
        return Ok(TaskList { notes: vec![note.into()], ..TaskList::default() });
    };
    let snapshot = kernel.snapshot(machine)?;
    let (cycles, stacks) = (snapshot.deadlocks(), Stacks::of(machine, &snapshot, kernel.stack_fill())?);
    let mut list = TaskList {
        rtos: Some(profile.name),
        tasks: Vec::new(),
        deadlocks: cycles.iter().map(|cycle| cycle.iter().map(|task| task.name.clone()).collect()).collect(),
        heap_free: snapshot.heap_free,
        heap_least_free: snapshot.heap_least_free,
        notes: snapshot.notes.clone(),
    };
    if machine.is_running() {
        list.notes
            .insert(0, "Read while the core ran, so a task that moved meanwhile may look wrong or missing.".into());
    }
    let overflowed = || stacks.overflows.iter().map(|overflow| &overflow.task);
    let troubled: HashSet<_> = cycles.iter().flatten().copied().chain(overflowed()).map(|task| task.handle).collect();
    for task in snapshot.tasks.values() {
        let stack_free = stacks.free.get(&task.handle).copied();
        if overflowed().any(|other| other.handle == task.handle) {
            list.notes.push(format!("Task \"{}\" has overflowed its stack.", task.name));
        } else if stack_free == Some(0) {
            list.notes.push(format!("The end of the stack of task \"{}\" has been written to.", task.name));
        }
        let stands_out = task.state == State::Running || troubled.contains(&task.handle);
        list.tasks.push(TaskEntry { stack_free, stands_out, ..entry(machine, &*kernel, &snapshot, task)? });
    }
    if let Some(fill) = kernel.stack_fill().filter(|_| stacks.free.is_empty() && !list.tasks.is_empty()) {
        list.notes.push(format!("Stacks were not filled, so their use is unknown: {}.", fill.option));
    }
    Ok(list)
}

/// Such as " at app.rs:119", for a task that is a chain of futures.
pub(super) fn place_of_await(task: &Task) -> String {
    let mut places = task.futures.iter().map(|future| &future.location);
    let place = places.find(|place| !library::holds(place)).and_then(|place| place.file.as_ref().zip(place.line));
    place.map_or(String::new(), |(file, line)| format!(" at {}:{line}", foreign_path::file_name(file)))
}

fn entry(machine: &mut Machine, kernel: &dyn Kernel, snapshot: &Snapshot, task: &Task) -> Result<TaskEntry> {
    let (frames, frames_end, own_frame) = match super::task_whereabouts(machine, kernel, snapshot, task)? {
        // What is left of its stack may be in other use.
        _ if task.state == State::Deleted => (Vec::new(), None, 0),
        None => (Vec::new(), Some("its saved registers cannot be found".into()), 0),
        Some(whereabouts) => {
            let own_frame = frames_in_libraries(&whereabouts, machine.programs);
            let (start, most) = (own_frame.saturating_sub(1), MAX_TASK_FRAMES);
            let detail = Detail { arguments: false, locals: false, source: false, hidden: 0, start, most };
            let (trace, end) = whereabouts.trace(machine, None, detail);
            let cut = trace.next.map(|_| "cut for length".into());
            (trace.frames, cut.or_else(|| (end != End::Outermost).then(|| end.to_string())), own_frame)
        }
    };
    let holder_name = |handle| match snapshot.tasks.get(&handle) {
        Some(holder) => holder.name.clone(),
        None => format!("no known task ({})", Address(handle)),
    };
    let waiting_on = task.wait.as_ref().map(|wait| WaitingOn {
        kind: wait.kind,
        name: wait.name.clone(),
        address: wait.object.map(Address),
        holder: wait.holder.map(holder_name),
        timeout_ticks: wait.timeout_ticks,
        due_at_tick: wait.due_at_tick,
    });
    let Task { state, priority, base_priority, .. } = *task;
    let (name, handle) = (task.name.clone(), Address(task.handle));
    Ok(TaskEntry {
        name,
        handle,
        state,
        priority: priority.unwrap_or(0),
        base_priority,
        stack_free: None,
        waiting_on,
        frames,
        frames_end,
        own_frame,
        stands_out: false,
    })
}

/// How many library frames precede the first frame of the project's own code, or 0 if there is no such frame.
fn frames_in_libraries(whereabouts: &Whereabouts, programs: &Programs) -> usize {
    let first_own = match whereabouts {
        Whereabouts::Stack(stack) => {
            stack.frames.iter().flat_map(|frame| frame.locations(programs)).position(|place| !library::holds(&place))
        }
        Whereabouts::Futures(futures) => futures.iter().position(|future| !library::holds(&future.location)),
    };
    first_own.unwrap_or(0)
}
