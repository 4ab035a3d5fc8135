//! What a kernel must be able to say about itself.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::unwind::{Banks, Frame, Machine, Stack};
use crate::analysis::value::Suspended;
use crate::limits::{MAX_STACK_SEARCH_BYTES, MAX_TASKS};
use base::Result;

pub trait Kernel {
    /// Needs only a few reads. `None` if no task runs, or the kernel's record of it is damaged.
    fn running_task(&self, machine: &mut Machine) -> Result<Option<Task>>;

    /// Every task that can be found. Damage to the kernel's data is a note, not an error.
    fn snapshot(&self, machine: &mut Machine) -> Result<Snapshot>;

    /// `None` if its tasks have no stacks of their own.
    fn stack_fill(&self) -> Option<Fill>;

    /// Empty if it is not known how this kernel marks a task as ready.
    fn ready_marks(&self, _machine: &mut Machine, _handle: u32) -> Vec<ReadyMark> {
        Vec::new()
    }
}

/// A word of a task's. Storing one of `values` there makes the task ready, and storing any other but zero ends that.
pub struct ReadyMark {
    pub address: u32,
    pub values: Range<u32>,
}

/// How a kernel marks a new task's stack.
#[derive(Clone, Copy)]
pub struct Fill {
    pub byte: u8,
    /// What it may put in the lowest word instead.
    pub guard: Option<u32>,
    /// How to make it fill stacks, to follow a colon.
    pub option: &'static str,
}

#[derive(Default)]
pub struct Snapshot {
    /// By handle.
    pub tasks: BTreeMap<u32, Task>,
    pub heap_free: Option<u32>,
    pub heap_least_free: Option<u32>,
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub struct Task {
    pub handle: u32,
    pub name: String,
    pub state: State,
    pub priority: Option<i32>,
    /// Its own priority, while it has inherited another.
    pub base_priority: Option<i32>,
    /// The lowest address of its stack.
    pub stack_base: Option<u32>,
    /// Where its stack pointer may rightly be during a system call.
    pub system_stack: Range<u32>,
    /// The lowest stack pointer that the kernel has on record for it.
    pub deepest: Option<u32>,
    pub wait: Option<Wait>,
    /// From when it was last switched out, so stale for the running task.
    pub saved: Option<Saved>,
    /// What a task without a stack has instead, innermost first.
    pub futures: Vec<Suspended>,
}

#[derive(Clone)]
pub struct Saved {
    pub frame: Frame,
    /// The address of the exception frame that the core pushed.
    pub stacked_at: u32,
    pub banks: Banks,
}

impl Saved {
    pub fn stack(&self, machine: &mut Machine, max_frames: usize) -> Result<Stack> {
        Stack::across_states(machine, self.frame.clone(), self.banks, max_frames)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Ready,
    Blocked,
    Suspended,
    Deleted,
}

#[derive(Clone)]
pub struct Wait {
    pub kind: WaitKind,
    pub object: Option<u32>,
    pub name: Option<String>,
    /// The handle of the task that holds the mutex, or that is to be joined.
    pub holder: Option<u32>,
    /// `None` if no time limit is known.
    pub timeout_ticks: Option<u64>,
    /// The time limit, for a kernel whose clock cannot be read.
    pub due_at_tick: Option<u64>,
    /// Whether something else may end the wait, as in a `select`.
    pub has_alternative: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitKind {
    Delay,
    Mutex,
    Semaphore,
    QueueReceive,
    QueueSend,
    EventGroup,
    Notification,
    Memory,
    Join,
    Unknown,
}

impl Task {
    pub fn new(handle: u32, name: String, state: State) -> Self {
        Self {
            handle,
            name,
            state,
            priority: None,
            base_priority: None,
            stack_base: None,
            system_stack: 0..0,
            deepest: None,
            wait: None,
            saved: None,
            futures: Vec::new(),
        }
    }

    /// How many bytes `sp` is past the end of its stack, if it is.
    pub fn overshoot(&self, sp: u32) -> Option<u32> {
        self.stack_base?.checked_sub(sp).filter(|bytes| *bytes > 0 && !self.system_stack.contains(&sp))
    }

    /// The same for the deepest stack pointer on record. One that is much further off is corrupt.
    pub fn recorded_overshoot(&self) -> Option<u32> {
        self.overshoot(self.deepest?).filter(|bytes| *bytes < MAX_STACK_SEARCH_BYTES)
    }
}

impl Wait {
    pub fn new(kind: WaitKind, timeout_ticks: Option<u64>) -> Self {
        Self { kind, object: None, name: None, holder: None, timeout_ticks, due_at_tick: None, has_alternative: false }
    }

    pub fn is_for_ever(&self) -> bool {
        self.timeout_ticks.is_none() && !self.has_alternative
    }
}

impl Snapshot {
    pub fn unstarted() -> Self {
        Self {
            notes: vec!["The scheduler has not started, and no task has been created yet.".into()],
            ..Self::default()
        }
    }

    /// False, with a note, once the limit on tasks is reached.
    pub fn add(&mut self, task: Task) -> bool {
        let has_room = self.tasks.len() < MAX_TASKS;
        let note = || format!("Only the first {MAX_TASKS} tasks were read.");
        if has_room {
            self.tasks.insert(task.handle, task);
        } else if !self.notes.contains(&note()) {
            self.notes.push(note());
        }
        has_room
    }

    pub fn note_unstarted(&mut self) {
        self.notes.push("The scheduler has not started.".into());
    }

    /// Says so if the kernel counts more tasks than were found.
    pub fn note_count(&mut self, expected: Option<u64>) {
        let found = self.tasks.len();
        if let Some(expected) = expected.filter(|count| *count > found as u64 && found < MAX_TASKS) {
            self.notes.push(format!("The kernel counts {expected} tasks, but {found} were found."));
        }
    }

    /// Marks the running task, and adds it if no list led to it.
    pub fn set_running(&mut self, task: Task) {
        self.tasks.entry(task.handle).or_insert(task).state = State::Running;
    }

    /// Cycles in which each task waits for the next one, each from its member with the lowest handle.
    pub fn deadlocks(&self) -> Vec<Vec<&Task>> {
        let mut seen = HashSet::new();
        let mut cycles = Vec::new();
        for first in self.tasks.values() {
            let (mut path, mut next): (Vec<&Task>, _) = (Vec::new(), Some(first));
            while let Some(task) = next.filter(|task| seen.insert(task.handle)) {
                path.push(task);
                next = task.wait.as_ref().and_then(|wait| self.tasks.get(&wait.holder?));
            }
            if let Some(start) = next.and_then(|again| path.iter().position(|task| task.handle == again.handle)) {
                let mut cycle = path.split_off(start);
                let lowest = (0..cycle.len()).min_by_key(|index| cycle[*index].handle).unwrap_or(0);
                cycle.rotate_left(lowest);
                cycles.push(cycle);
            }
        }
        cycles
    }
}
