//! FreeRTOS. A task's state is the list that it is in.

mod context;
mod layout;
mod waits;

use self::layout::{Field, Layout};
use super::kernel::{Kernel, RunningTask, Snapshot, State, Task};
use crate::analysis::unwind::Machine;
use crate::firmware::Type;
use crate::limits::MAX_TASKS;
use base::{Address, Error, ErrorCode, Result, text};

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
    current: u32,
    ready_lists: u32,
    priorities: u32,
}

pub fn detect(machine: &mut Machine) -> Result<Option<Box<dyn Kernel>>> {
    if machine.programs.symbol("pxCurrentTCB").is_none() {
        return Ok(None);
    }
    let mut describe = || {
        let (current, task) = global(machine, "pxCurrentTCB")?;
        let (ready_lists, lists) = global(machine, "pxReadyTasksLists")?;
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
        Some(FreeRtos { layout, current, ready_lists, priorities: lists.array_len()?.min(MAX_TASKS as u32) })
    };
    let undescribed = Error::new(ErrorCode::NoSymbols, "the ELF file has FreeRTOS, but not the types of its tasks");
    Ok(Some(Box::new(describe().ok_or_else(|| undescribed.hint("Build the kernel's tasks.c with -g."))?)))
}

fn global(machine: &mut Machine, name: &str) -> Option<(u32, Type)> {
    // Looking up a missing name is slow, because the error searches for similar names.
    machine.programs.iter().flat_map(|program| program.symbols()).find(|symbol| symbol.name.starts_with(name))?;
    let value = machine.context(None).global(name).ok()?;
    Some((value.address()?, value.ty().peeled()))
}

fn number(machine: &mut Machine, name: &str) -> Result<Option<u64>> {
    let field = global(machine, name).and_then(|(offset, ty)| Some(Field { offset, size: ty.size()? }));
    field.map_or(Ok(None), |field| field.read(machine, 0))
}

fn name_from(bytes: &[u8]) -> String {
    let name = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    text::for_terminal(&String::from_utf8_lossy(name))
}

impl Kernel for FreeRtos {
    fn name(&self) -> &'static str {
        "FreeRTOS"
    }

    fn stack_fill(&self) -> u8 {
        0xA5
    }

    fn running_task(&self, machine: &mut Machine) -> Result<Option<RunningTask>> {
        let handle = machine.word(self.current)?.unwrap_or(0);
        let task = self.task(machine, handle, State::Running)?;
        Ok(task.map(|Task { name, stack_base, .. }| RunningTask { name, stack_base }))
    }

    fn snapshot(&self, machine: &mut Machine) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        if !self.is_list(machine, self.ready_lists)? && machine.word(self.current)? == Some(0) {
            snapshot.notes.push("The scheduler has not started, and no task has been created yet.".into());
            return Ok(snapshot);
        }
        let mut lists: Vec<_> = (0..self.priorities)
            .map(|priority| (self.ready_lists.wrapping_add(priority.wrapping_mul(self.layout.list.size)), priority))
            .map(|(address, priority)| (format!("pxReadyTasksLists[{priority}]"), address, Meaning::Ready))
            .collect();
        lists.extend(
            OTHER_LISTS.iter().filter_map(|&(name, meaning)| Some((name.into(), global(machine, name)?.0, meaning))),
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
        snapshot.tasks.sort_by_key(|task| task.handle);

        let expected = number(machine, "uxCurrentNumberOfTasks")?;
        if let Some(expected) = expected.filter(|count| *count > snapshot.tasks.len() as u64) {
            snapshot
                .notes
                .push(format!("The kernel counts {expected} tasks, but {} were found.", snapshot.tasks.len()));
        }
        let tops = snapshot
            .tasks
            .iter()
            .map(|task| Ok(self.layout.task.top_of_stack.word(machine, task.handle)?.unwrap_or(0)));
        let tops = tops.collect::<Result<Vec<_>>>()?;
        let running = snapshot.tasks.iter().position(|task| task.state == State::Running);
        let contexts = context::read_all(machine, &tops, running)?;
        snapshot.tasks.iter_mut().zip(contexts).for_each(|(task, saved)| task.saved = saved);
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
            if snapshot.task(handle).is_some() {
                return Ok(Some(format!("it leads to the task at {} a second time", Address(handle))));
            }
            if snapshot.tasks.len() == MAX_TASKS {
                return Ok(Some(format!("it goes on past the limit of {MAX_TASKS} tasks")));
            }
            let Some(task) = self.listed_task(machine, handle, meaning)? else { break };
            snapshot.tasks.push(task);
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
            || global(machine, "xPendingReadyList").is_some_and(|(at, _)| event_list == Some(at))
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
        let base_priority = base_priority.filter(|base| *base != priority);
        Ok(Some(Task {
            handle,
            name: name_from(&name),
            state,
            priority,
            base_priority,
            stack_base,
            wait: None,
            saved: None,
        }))
    }

    fn mark_running(&self, machine: &mut Machine, snapshot: &mut Snapshot) -> Result<()> {
        if number(machine, "xSchedulerRunning")? == Some(0) {
            snapshot.notes.push("The scheduler has not started.".into());
            return Ok(());
        }
        let handle = machine.word(self.current)?.unwrap_or(0);
        match (
            snapshot.tasks.iter_mut().find(|task| task.handle == handle),
            self.task(machine, handle, State::Running)?,
        ) {
            (Some(listed), _) => listed.state = State::Running,
            (None, Some(unlisted)) => snapshot.tasks.push(unlisted),
            (None, None) => snapshot.notes.push(format!("pxCurrentTCB is {}, which is not a task.", Address(handle))),
        }
        Ok(())
    }
}

/// The bytes free now and at worst. heap_3 keeps no count, and heap_1 only how much it has handed out.
fn heap(machine: &mut Machine) -> Result<(Option<u32>, Option<u32>)> {
    let size = machine.programs.symbol("ucHeap").map(|heap| u64::from(heap.size));
    let bumped = size.zip(number(machine, "xNextFreeByte")?).map(|(size, used)| size.saturating_sub(used));
    // heap_4 counts nothing until its first allocation.
    if number(machine, "pxEnd")? == Some(0) {
        return Ok((None, None));
    }
    let free = number(machine, "xFreeBytesRemaining")?.or(bumped);
    let least = number(machine, "xMinimumEverFreeBytesRemaining")?;
    Ok((free.map(|bytes| bytes as u32), least.map(|bytes| bytes as u32)))
}
