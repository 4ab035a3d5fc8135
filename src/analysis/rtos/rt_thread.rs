//! RT-Thread. The numbers of its thread states differ between releases, so a state is read from the list that the
//! thread is on.

use std::collections::HashMap;

use super::context::{self, Part, Port, R4_TO_R11};
use super::kernel::{Fill, Kernel, Snapshot, State, Task, Wait, WaitKind};
use super::object::{self, Object, number, ring};
use super::profile::{FatalHandler, Profile, Report};
use crate::analysis::unwind::Machine;
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::TypeKind;
use base::{Address, Result};

pub const PROFILE: Profile = Profile {
    name: "RT-Thread",
    detect,
    thread_exits: &["rt_thread_exit", "_rt_thread_exit", "_thread_exit"],
    folders: &["/rt-thread/src/", "/rt-thread/libcpu/"],
    files: &[
        "ipc.c",
        "thread.c",
        "scheduler",
        "timer.c",
        "idle.c",
        "clock.c",
        "mem",
        "object.c",
        "context_",
        "rtservice",
    ],
    functions: &["rt_", "_rt_", "_thread_", "_ipc_", "PendSV_"],
    handlers: &[
        FatalHandler { functions: &["rt_assert_handler"], report: Report::Assertion("ex_string") },
        FatalHandler {
            functions: &["rt_scheduler_stack_check", "_rt_scheduler_stack_check", "_scheduler_stack_check"],
            report: Report::Overflow {
                thread: &["thread->parent.name", "thread->name"],
                only_if_spinning: true,
                hook: None,
            },
        },
    ],
    ..Profile::BLANK
};

const PORTS: [Port; 3] = [
    // The M0 and M3, and others without the FPU; the M4 and M7 with it; the M33.
    &[R4_TO_R11],
    &[Part::FpuFlag, R4_TO_R11, Part::Fpu],
    &[Part::Skipped(1), Part::ExcReturn, Part::Skipped(2), R4_TO_R11, Part::Fpu],
];
const FILL: u8 = b'#';

/// Release 5 moved these members of a thread.
const NAME: &str = "parent.name|name";
const OBJECT_NODE: &str = "parent.list|list";
const SCHEDULER_NODE: &str = "tlist|sched_thread_ctx.thread_list_node";
const PRIORITY: &str = "current_priority|sched_thread_ctx.sched_thread_priv.current_priority";

/// The end of a class's enumerator, its structure, a list of waiters in that, and what they wait for.
const WAITS: [(&str, &str, &str, WaitKind); 8] = [
    ("_Semaphore", "struct rt_semaphore", "parent.suspend_thread", WaitKind::Semaphore),
    ("_Mutex", "struct rt_mutex", "parent.suspend_thread", WaitKind::Mutex),
    ("_Event", "struct rt_event", "parent.suspend_thread", WaitKind::EventGroup),
    ("_MailBox", "struct rt_mailbox", "parent.suspend_thread", WaitKind::QueueReceive),
    ("_MailBox", "struct rt_mailbox", "suspend_sender_thread", WaitKind::QueueSend),
    ("_MessageQueue", "struct rt_messagequeue", "parent.suspend_thread", WaitKind::QueueReceive),
    ("_MessageQueue", "struct rt_messagequeue", "suspend_sender_thread", WaitKind::QueueSend),
    ("_MemPool", "struct rt_mempool", "suspend_thread", WaitKind::Memory),
];

struct RtThread {
    current: Object,
    /// One list of objects for each class.
    containers: Object,
    ready_lists: Object,
    thread: Object,
    object_node: u32,
    scheduler_node: u32,
}

fn detect(machine: &mut Machine) -> Result<Option<Box<dyn Kernel>>> {
    if machine.programs.symbol("rt_thread_priority_table").is_none() {
        return Ok(None);
    }
    let mut describe = || {
        let thread = Object::of_type(machine, "struct rt_thread", 0)?;
        Some(RtThread {
            current: Object::global(machine, "rt_current_thread")
                .or_else(|| Object::global(machine, "_cpu")?.member("current_thread"))?,
            containers: Object::global(machine, "_object_container")
                .or_else(|| Object::global(machine, "rt_object_container"))?,
            ready_lists: Object::global(machine, "rt_thread_priority_table")?,
            object_node: thread.offset_of(OBJECT_NODE)?,
            scheduler_node: thread.offset_of(SCHEDULER_NODE)?,
            thread,
        })
    };
    Ok(Some(Box::new(describe().ok_or_else(|| object::undescribed(PROFILE.name, "sources"))?)))
}

impl Kernel for RtThread {
    fn stack_fill(&self) -> Option<Fill> {
        Some(Fill { byte: FILL, guard: None, option: "something has cleared them since" })
    }

    fn running_task(&self, machine: &mut Machine) -> Result<Option<Task>> {
        let Some(handle) = self.current.pointer(machine, "")? else { return Ok(None) };
        let Some(current) = self.task(machine, handle)? else { return Ok(None) };
        // The scheduler names the next thread well before the switch, with interrupts masked or PendSV requested.
        let may_be_switching = !machine.is_running()
            && (machine.register(CoreRegister::Primask)? == Some(1)
                || number(machine, "rt_thread_switch_interrupt_flag")? == Some(1));
        // A thread that has overflowed also has its stack pointer in another's stack.
        if may_be_switching
            && machine.bytes(current.stack_base.unwrap_or(0), 1)? == Some(vec![FILL])
            && let Some(sp) = machine.register(CoreRegister::Psp)?
        {
            for handle in self.objects(machine, "_Thread")?.0 {
                let thread = self.thread.at(handle);
                let stack = thread.word(machine, "stack_addr")?.zip(thread.word(machine, "stack_size")?);
                if stack.is_some_and(|(base, size)| sp.wrapping_sub(base) < size) {
                    return self.task(machine, handle);
                }
            }
        }
        Ok(Some(current))
    }

    fn snapshot(&self, machine: &mut Machine) -> Result<Snapshot> {
        let (handles, mut is_whole) = self.objects(machine, "_Thread")?;
        if handles.is_empty() {
            return Ok(Snapshot::unstarted());
        }
        let mut snapshot = Snapshot::default();
        let (mut waits, own_priorities) = self.waits(machine)?;
        let now = number(machine, "rt_tick")?.unwrap_or(0) as u32;
        let mut ready = Vec::new();
        for list in self.ready_lists.elements() {
            ready.extend(ring(machine, list.address)?.0);
        }
        let chosen = self.current.pointer(machine, "")?;
        for handle in handles {
            let Some(mut task) = self.task(machine, handle)? else {
                is_whole = false;
                continue;
            };
            let (thread, node) = (self.thread.at(handle), handle.wrapping_add(self.scheduler_node));
            let is_timed = thread.word(machine, "thread_timer.parent.flag")?.is_some_and(|flags| flags & 1 != 0);
            let due = thread.word(machine, "thread_timer.timeout_tick")?.filter(|_| is_timed);
            let timeout_ticks = due.map(|due| due.wrapping_sub(now).cast_signed().max(0) as u64);
            (task.state, task.wait) = match waits.remove(&node) {
                Some(wait) => (State::Blocked, Some(Wait { timeout_ticks, ..wait })),
                None if ready.contains(&node) || chosen == Some(handle) => (State::Ready, None),
                None if self.has_ended(machine, node)? => (State::Deleted, None),
                None if machine.word(node)? != Some(node) => {
                    (State::Blocked, Some(Wait::new(WaitKind::Unknown, timeout_ticks)))
                }
                None if is_timed => (State::Blocked, Some(Wait::new(WaitKind::Delay, timeout_ticks))),
                None => (State::Suspended, None),
            };
            let own = thread.priority(machine, "sched_thread_ctx.sched_thread_priv.init_priority")?;
            task.base_priority = own.or(own_priorities.get(&handle).copied()).filter(|own| Some(*own) != task.priority);
            snapshot.add(task);
        }
        snapshot.notes.extend((!is_whole).then(|| "The list of threads is corrupt.".into()));
        match (chosen, self.running_task(machine)?) {
            (_, Some(running)) => snapshot.set_running(running),
            (None, _) => snapshot.note_unstarted(),
            (Some(handle), _) => snapshot.notes.push(format!("The current thread, {}, is not one.", Address(handle))),
        }
        context::read_all(machine, &PORTS, &mut snapshot)?;
        (snapshot.heap_free, snapshot.heap_least_free) = heap(machine)?;
        Ok(snapshot)
    }
}

impl RtThread {
    /// The objects of the class whose enumerator ends in `class`, and whether their list is whole.
    fn objects(&self, machine: &mut Machine, class: &str) -> Result<(Vec<u32>, bool)> {
        for container in self.containers.elements() {
            let Some((kind, list)) = container.member("type").zip(container.member("object_list")) else { break };
            let TypeKind::Enum(classes) = kind.ty.kind() else { break };
            let found = kind.number(machine, "")?.map(i128::from);
            if classes.enumerators.iter().any(|(name, value)| name.ends_with(class) && Some(*value) == found) {
                let (nodes, is_whole) = ring(machine, list.address)?;
                return Ok((nodes.iter().map(|node| node.wrapping_sub(self.object_node)).collect(), is_whole));
            }
        }
        Ok((Vec::new(), true))
    }

    /// What each node on a list of waiters waits for, and the own priority of each thread that holds a mutex.
    fn waits(&self, machine: &mut Machine) -> Result<(HashMap<u32, Wait>, HashMap<u32, i32>)> {
        let (mut waits, mut own_priorities) = (HashMap::new(), HashMap::new());
        for (class, type_name, list, kind) in WAITS {
            for address in self.objects(machine, class)?.0 {
                let Some(object) = Object::of_type(machine, type_name, address) else { break };
                let Some(list) = object.member(list) else { break };
                let holder = object.pointer(machine, "owner")?;
                own_priorities.extend(holder.zip(object.priority(machine, "original_priority")?));
                for node in ring(machine, list.address)?.0 {
                    let name = object.name(machine, "parent.parent.name|parent.name")?;
                    waits.insert(node, Wait { object: Some(address), name, holder, ..Wait::new(kind, None) });
                }
            }
        }
        Ok((waits, own_priorities))
    }

    fn has_ended(&self, machine: &mut Machine, node: u32) -> Result<bool> {
        let list = ["_rt_thread_defunct", "rt_thread_defunct"].iter().find_map(|name| machine.programs.symbol(name));
        list.map_or(Ok(false), |list| Ok(ring(machine, list.address)?.0.contains(&node)))
    }

    /// `None` unless `handle` is a thread, whose timer has it as its parameter.
    fn task(&self, machine: &mut Machine, handle: u32) -> Result<Option<Task>> {
        let thread = self.thread.at(handle);
        if thread.pointer(machine, "thread_timer.parameter")? != Some(handle) {
            return Ok(None);
        }
        Ok(Some(Task {
            priority: thread.priority(machine, PRIORITY)?,
            stack_base: thread.pointer(machine, "stack_addr")?,
            deepest: thread.pointer(machine, "sp")?,
            ..Task::new(handle, thread.task_name(machine, NAME, "entry")?, State::Ready)
        }))
    }
}

/// The bytes free now and at worst. Before release 4.1 the small allocator counted in variables of its own.
fn heap(machine: &mut Machine) -> Result<(Option<u32>, Option<u32>)> {
    let heap = Object::global(machine, "system_heap").or_else(|| Object::global(machine, "_heap"));
    let heap = match heap {
        Some(pointer) if pointer.ty.pointee().is_some() => pointer.follow(machine, "")?,
        other => other,
    };
    let mut count = |member: &str, variable: &str| match &heap {
        Some(heap) if !heap.ty.members().is_empty() => heap.word(machine, member),
        _ => Ok(number(machine, variable)?.map(|bytes| bytes as u32)),
    };
    let size = count("total|pool_size", "mem_size_aligned")?.filter(|size| *size > 0);
    let left = |used: Option<u32>| size?.checked_sub(used?);
    let free = match left(count("used", "used_mem")?) {
        None => count("available_size", "available_size")?,
        free => free,
    };
    Ok((free, left(count("max|max_used_size", "max_mem")?)))
}
