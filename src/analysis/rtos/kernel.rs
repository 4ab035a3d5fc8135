//! What a kernel must be able to say about itself.

use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::unwind::{Frame, Machine};
use base::Result;

pub trait Kernel {
    fn name(&self) -> &'static str;

    /// Needs only a few reads. `None` if the kernel's record of the task is damaged.
    fn running_task(&self, machine: &mut Machine) -> Result<Option<RunningTask>>;

    /// Every task that can be found. Damage to the kernel's data is a note, not an error.
    fn snapshot(&self, machine: &mut Machine) -> Result<Snapshot>;

    /// The byte with which it fills a new task's stack.
    fn stack_fill(&self) -> u8;
}

#[derive(Clone)]
pub struct RunningTask {
    pub name: String,
    /// The lowest address of its stack.
    pub stack_base: u32,
}

#[derive(Default)]
pub struct Snapshot {
    pub tasks: Vec<Task>,
    pub heap_free: Option<u32>,
    pub heap_least_free: Option<u32>,
    pub notes: Vec<String>,
}

pub struct Task {
    pub handle: u32,
    pub name: String,
    pub state: State,
    pub priority: u32,
    /// Its own priority, while it has inherited a higher one.
    pub base_priority: Option<u32>,
    pub stack_base: u32,
    pub wait: Option<Wait>,
    /// From when it was last switched out, so stale for the running task.
    pub saved: Option<Saved>,
}

pub struct Saved {
    pub frame: Frame,
    /// The address of the exception frame that the core pushed.
    pub stacked_at: u32,
    /// The lowest address in use, with the registers that the kernel pushed.
    pub lowest: u32,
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

pub struct Wait {
    pub kind: WaitKind,
    pub object: Option<u32>,
    pub name: Option<String>,
    /// The handle of the task that holds the mutex.
    pub holder: Option<u32>,
    /// `None` is for ever.
    pub timeout_ticks: Option<u64>,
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
    Unknown,
}

impl Snapshot {
    pub fn task(&self, handle: u32) -> Option<&Task> {
        self.tasks.iter().find(|task| task.handle == handle)
    }

    /// Cycles in which each task waits for a mutex that the next one holds.
    pub fn deadlocks(&self) -> Vec<Vec<&Task>> {
        let holder = |task: &&Task| self.task(task.wait.as_ref()?.holder?);
        let cycle_from = |first| {
            let chain: Vec<&Task> = std::iter::successors(Some(first), holder).take(self.tasks.len() + 1).collect();
            let length = chain.iter().skip(1).position(|task| task.handle == first.handle)? + 1;
            // Each cycle is reported once, from its oldest member.
            Some(chain[..length].to_vec()).filter(|cycle| cycle.iter().all(|task| task.handle >= first.handle))
        };
        self.tasks.iter().filter_map(cycle_from).collect()
    }
}
