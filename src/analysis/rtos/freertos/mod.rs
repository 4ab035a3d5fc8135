//! FreeRTOS. A task's state is the list that it is in.

mod context;
mod layout;
mod secure;
mod waits;

use self::layout::Layout;
use super::kernel::{Fill, Kernel, ReadyMark, Snapshot, State, Task};
use super::object::{self, Object, name_from, number};
use super::profile::{DeadEnd, Profile};
use crate::analysis::fault::Cause;
use crate::analysis::unwind::Machine;
use crate::limits::MAX_TASKS;
use base::{Address, Result};

pub const PROFILE: Profile = Profile {
    name: "FreeRTOS",
    detect,
    thread_exits: &["prvTaskExitError", "vRequestSystemCallExit"],
    stack_builder: Some("pxPortInitialiseStack"),
    folders: &["/freertos/source/", "/freertos-kernel/", "/cmsis_rtos"],
    files: &["tasks.c", "queue.c", "list.c", "timers.c", "event_groups.c", "port.c", "portmacro.h", "heap_4.c", "mpu_"],
    functions: &[
        "xTask",
        "vTask",
        "ulTask",
        "xQueue",
        "vList",
        "uxList",
        "xEventGroup",
        "xTimer",
        "vPort",
        "pvPort",
        "prv",
        "xPort",
        "SysTick_",
        "PendSV_",
        "SVC_",
        "MPU_",
    ],
    dead_ends: &[
        DeadEnd { functions: &["vAssertCalled"], cause: Cause::Assertion, what: "an assertion failed", hint: None },
        DeadEnd {
            functions: &["vApplicationStackOverflowHook"],
            cause: Cause::StackOverflow,
            what: "stack overflow: FreeRTOS found that",
            hint: None,
        },
        DeadEnd {
            functions: &["vApplicationMallocFailedHook"],
            cause: Cause::OutOfMemory,
            what: "the FreeRTOS heap ran out",
            hint: Some("Raise configTOTAL_HEAP_SIZE, or look for a leak; the task list shows what is left."),
        },
        DeadEnd {
            functions: &["prvTaskExitError"],
            cause: Cause::TaskReturned,
            what: "a task's function returned",
            hint: Some("A task must loop for ever, or end with vTaskDelete(NULL)."),
        },
    ],
    looping_assertion: Some(("pxCurrentTCB", "configASSERT")),
    ..Profile::BLANK
};

const MAX_NAME_BYTES: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Meaning {
    Ready,
    Delayed,
    /// Suspended, or blocked with no timeout.
    Parked,
    Deleted,
}

const OTHER_LISTS: [(&str, Meaning); 4] = [
    ("xDelayedTaskList1", Meaning::Delayed),
    ("xDelayedTaskList2", Meaning::Delayed),
    ("xSuspendedTaskList", Meaning::Parked),
    ("xTasksWaitingTermination", Meaning::Deleted),
];

struct FreeRtos {
    layout: Layout,
    /// A task's control block, at address 0.
    block: Object,
    current: u32,
    ready_lists: u32,
    priorities: u32,
}

fn detect(machine: &mut Machine) -> Result<Option<Box<dyn Kernel>>> {
    if machine.programs.symbol("pxCurrentTCB").is_none() {
        return Ok(None);
    }
    let mut describe = || {
        let Object { address: current, ty: task } = Object::global(machine, "pxCurrentTCB")?;
        let Object { address: ready_lists, ty: lists } = Object::global(machine, "pxReadyTasksLists")?;
        let complete = |names: [&str; 2]| {
            names
                .iter()
                .filter_map(|name| machine.programs.find_type(name))
                .map(|ty| ty.peeled())
                .find(|ty| !ty.members().is_empty())
        };
        // Other files declare `pxCurrentTCB` as a plain pointer.
        let task = task.pointee().map(|ty| ty.peeled()).filter(|ty| !ty.members().is_empty());
        let task = task.or_else(|| complete(["struct tskTaskControlBlock", "TCB_t"]))?;
        let layout = Layout::new(&task, &lists.element()?.peeled(), complete(["struct QueueDefinition", "Queue_t"]))?;
        let priorities = lists.array_len()?.min(MAX_TASKS as u32);
        Some(FreeRtos { layout, block: Object { ty: task, address: 0 }, current, ready_lists, priorities })
    };
    Ok(Some(Box::new(describe().ok_or_else(|| object::undescribed(PROFILE.name, "tasks.c"))?)))
}

impl Kernel for FreeRtos {
    fn stack_fill(&self) -> Option<Fill> {
        Some(Fill { byte: 0xA5, guard: None, option: "set configCHECK_FOR_STACK_OVERFLOW to 2" })
    }

    /// Each of a task's two list items names the list that it is in.
    fn ready_marks(&self, machine: &mut Machine, handle: u32) -> Vec<ReadyMark> {
        let (task, list) = (&self.layout.task, &self.layout.list);
        let mark = |item: u32, first: u32, lists: u32| ReadyMark {
            address: handle.wrapping_add(item).wrapping_add(list.item_container.offset),
            values: first..first.saturating_add(lists.saturating_mul(list.size)),
        };
        let pending = Object::global(machine, "xPendingReadyList").map(|it| mark(task.event_item, it.address, 1));
        [mark(task.state_item, self.ready_lists, self.priorities)].into_iter().chain(pending).collect()
    }

    fn running_task(&self, machine: &mut Machine) -> Result<Option<Task>> {
        let handle = machine.word(self.current)?.unwrap_or(0);
        self.task(machine, handle, State::Running)
    }

    fn snapshot(&self, machine: &mut Machine) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        if !self.is_list(machine, self.ready_lists)? && machine.word(self.current)? == Some(0) {
            return Ok(Snapshot::unstarted());
        }
        let mut lists: Vec<_> = (0..self.priorities)
            .map(|priority| (self.ready_lists.wrapping_add(priority.wrapping_mul(self.layout.list.size)), priority))
            .map(|(address, priority)| (format!("pxReadyTasksLists[{priority}]"), address, Meaning::Ready))
            .collect();
        lists.extend(
            OTHER_LISTS
                .iter()
                .filter_map(|&(name, meaning)| Some((name.into(), Object::global(machine, name)?.address, meaning))),
        );
        let mut corrupt = Vec::new();
        for (name, address, meaning) in lists {
            corrupt.extend(
                self.walk(machine, address, meaning, &mut snapshot)?
                    .map(|problem| format!("{name} is corrupt: {problem}.")),
            );
        }
        if corrupt.len() > 3 {
            let all = format!("{} task lists are corrupt, or start-up has not yet cleared them.", corrupt.len());
            corrupt.splice(1.., [all]);
        }
        snapshot.notes.append(&mut corrupt);
        self.mark_running(machine, &mut snapshot)?;
        snapshot.note_count(number(machine, "uxCurrentNumberOfTasks")?);
        context::read_all(machine, &self.block, &mut snapshot)?;
        secure::add_stacks(machine, &self.block, &mut snapshot)?;
        (snapshot.heap_free, snapshot.heap_least_free) = heap(machine)?;
        Ok(snapshot)
    }
}

impl FreeRtos {
    /// Checks for the end marker that every list has: an item whose value is all ones.
    fn is_list(&self, machine: &mut Machine, address: u32) -> Result<bool> {
        let value = self.layout.list.item_value;
        Ok(value.read(machine, address.wrapping_add(self.layout.list.end))? == Some(value.all_ones()))
    }

    /// Adds a list's tasks to `snapshot`, up to the first sign of damage, which is returned.
    fn walk(
        &self,
        machine: &mut Machine,
        list: u32,
        meaning: Meaning,
        snapshot: &mut Snapshot,
    ) -> Result<Option<String>> {
        let layout = &self.layout.list;
        if !self.is_list(machine, list)? {
            return Ok(Some("its end marker is overwritten".into()));
        }
        let end = list.wrapping_add(layout.end);
        let mut item = end;
        for walked in 0.. {
            item = layout.item_next.word(machine, item)?.unwrap_or(0);
            if item == end {
                // The two differ by one while the kernel is moving a task.
                let count = layout.count.word(machine, list)?.unwrap_or(0);
                return Ok((count.abs_diff(walked) > 1).then(|| format!("it counts {count} tasks but links {walked}")));
            }
            let handle = item.wrapping_sub(self.layout.task.state_item);
            if snapshot.tasks.contains_key(&handle) {
                return Ok(Some(format!("it leads to the task at {} a second time", Address(handle))));
            }
            let Some(task) = self.listed_task(machine, handle, meaning)? else { break };
            if !snapshot.add(task) {
                return Ok(None);
            }
        }
        Ok(Some(format!("it leads to {}, which is not in a task", Address(item))))
    }

    fn listed_task(&self, machine: &mut Machine, handle: u32, meaning: Meaning) -> Result<Option<Task>> {
        let state = if meaning == Meaning::Deleted { State::Deleted } else { State::Ready };
        let Some(mut task) = self.task(machine, handle, state)? else { return Ok(None) };
        let list = &self.layout.list;
        // An interrupt that wakes a task while the scheduler is suspended leaves it in its old list for now.
        let event_list = list.item_container.word(machine, handle.wrapping_add(self.layout.task.event_item))?;
        if matches!(meaning, Meaning::Ready | Meaning::Deleted)
            || Object::global(machine, "xPendingReadyList").is_some_and(|list| event_list == Some(list.address))
        {
            return Ok(Some(task));
        }
        let wake = list.item_value.read(machine, handle.wrapping_add(self.layout.task.state_item))?;
        let ticks = wake
            .zip(number(machine, "xTickCount")?)
            .map(|(wake, now)| wake.wrapping_sub(now) & list.item_value.all_ones());
        task.wait = self.wait(machine, handle, ticks.filter(|_| meaning == Meaning::Delayed))?;
        task.state = if task.wait.is_some() || meaning == Meaning::Delayed { State::Blocked } else { State::Suspended };
        Ok(Some(task))
    }

    /// `None` unless `handle` is a task: one of its list items, at least, must name it as owner.
    fn task(&self, machine: &mut Machine, handle: u32, state: State) -> Result<Option<Task>> {
        let (layout, owner) = (&self.layout.task, self.layout.list.item_owner);
        let mut is_owner = |item| owner.word(machine, handle.wrapping_add(item)).map(|owner| owner == Some(handle));
        if handle == 0 || !(is_owner(layout.state_item)? || is_owner(layout.event_item)?) {
            return Ok(None);
        }
        let name = machine.bytes(handle.wrapping_add(layout.name.offset), layout.name.size.min(MAX_NAME_BYTES))?;
        let (Some(name), Some(priority), Some(stack_base)) =
            (name, layout.priority.word(machine, handle)?, layout.stack.word(machine, handle)?)
        else {
            return Ok(None);
        };
        let base_priority = layout.base_priority.map(|field| field.word(machine, handle)).transpose()?.flatten();
        Ok(Some(Task {
            priority: Some(priority.cast_signed()),
            base_priority: base_priority.filter(|base| *base != priority).map(u32::cast_signed),
            stack_base: Some(stack_base),
            // With an MPU, system calls have a stack in the control block.
            system_stack: match self.block.member("xMPUSettings.xSystemCallStackInfo") {
                Some(_) => handle..handle.saturating_add(self.block.ty.size().unwrap_or(0)),
                None => 0..0,
            },
            deepest: layout.top_of_stack.word(machine, handle)?,
            ..Task::new(handle, name_from(&name), state)
        }))
    }

    fn mark_running(&self, machine: &mut Machine, snapshot: &mut Snapshot) -> Result<()> {
        if number(machine, "xSchedulerRunning")? == Some(0) {
            snapshot.note_unstarted();
            return Ok(());
        }
        let handle = machine.word(self.current)?.unwrap_or(0);
        match self.task(machine, handle, State::Running)? {
            Some(task) => snapshot.set_running(task),
            None => snapshot.notes.push(format!("pxCurrentTCB is {}, which is not a task.", Address(handle))),
        }
        Ok(())
    }
}

/// The bytes free now and at worst. heap_3 keeps no count, and heap_1 only how much it has handed out.
fn heap(machine: &mut Machine) -> Result<(Option<u32>, Option<u32>)> {
    // A Secure image has a heap of its own, whose variables have the same names.
    let programs = machine.programs;
    let Some(program) = programs.iter().find(|it| it.symbol("pxCurrentTCB").is_some()) else { return Ok((None, None)) };
    let mut word = |name| program.symbol(name).map_or(Ok(None), |symbol| machine.word(symbol.address));
    // heap_4 counts nothing until its first allocation.
    if word("pxEnd")? == Some(0) {
        return Ok((None, None));
    }
    let bumped =
        program.symbol("ucHeap").zip(word("xNextFreeByte")?).map(|(heap, used)| heap.size.saturating_sub(used));
    Ok((word("xFreeBytesRemaining")?.or(bumped), word("xMinimumEverFreeBytesRemaining")?))
}
