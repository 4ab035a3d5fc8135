//! Zephyr. It lists its threads only with CONFIG_THREAD_MONITOR, so they are also sought among the variables.

use std::collections::{BTreeMap, HashMap};

use super::context;
use super::kernel::{Fill, Kernel, Saved, Snapshot, State, Task, Wait, WaitKind};
use super::object::{self, Object, chain, ring};
use super::profile::{Coded, FatalHandler, Profile, Report};
use crate::analysis::fault::Cause;
use crate::analysis::unwind::{ExcReturn, Machine};
use crate::analysis::value::FrameRegisters;
use crate::firmware::{SymbolKind, Type};
use base::Result;

pub const PROFILE: Profile = Profile {
    name: "Zephyr",
    detect,
    thread_entries: &["z_thread_entry", "_thread_entry"],
    folders: &[
        "/zephyr/kernel/",
        "/zephyr/arch/",
        "/zephyr/lib/os/",
        "/include/zephyr/",
        "/zephyr/include/arch/",
        "/zephyr/include/kernel.h",
        "/zephyr/include/generated/",
        "/zephyr_base/",
    ],
    handlers: &[FatalHandler {
        functions: &["arch_system_halt", "z_arch_system_halt", "k_fatal_halt"],
        report: Report::Code(Coded {
            argument: "reason",
            // `enum k_fatal_error_reason`.
            codes: &[
                (0, Cause::KernelHalt, "a CPU exception"),
                (1, Cause::UnhandledInterrupt, "an interrupt that has no handler"),
                (2, Cause::StackOverflow, "a stack overflow"),
                (3, Cause::KernelHalt, "a kernel oops"),
                (4, Cause::KernelHalt, "a kernel panic"),
            ],
            only_with: None,
            thread: None,
            raised_by_assertion_in: Some("assert_post_action"),
        }),
    }],
    ..Profile::BLANK
};

/// Bits of `thread_state`. Bit 2 is a thread that has not been started, and since release 4.1 also one that sleeps.
const DUMMY: u32 = 1 << 0;
const PENDING: u32 = 1 << 1;
const DEAD: u32 = 1 << 3;
const STOPPED: u32 = 1 << 2 | 1 << 4;

/// A structure that holds a wait queue, the function that waits on it, and what for.
const WAITS: [(&str, &str, WaitKind); 13] = [
    ("k_mutex", "k_mutex_lock", WaitKind::Mutex),
    ("k_sem", "k_sem_take", WaitKind::Semaphore),
    ("k_msgq", "k_msgq_get", WaitKind::QueueReceive),
    ("k_msgq", "k_msgq_put", WaitKind::QueueSend),
    ("k_queue", "k_queue_get", WaitKind::QueueReceive),
    ("k_stack", "k_stack_pop", WaitKind::QueueReceive),
    ("k_work_q", "work_queue_main", WaitKind::QueueReceive),
    ("k_event", "k_event_wait_internal", WaitKind::EventGroup),
    ("k_condvar", "k_condvar_wait", WaitKind::Notification),
    ("k_timer", "k_timer_status_sync", WaitKind::Delay),
    ("k_mem_slab", "k_mem_slab_alloc", WaitKind::Memory),
    ("k_heap", "k_heap_aligned_alloc", WaitKind::Memory),
    ("k_thread", "k_thread_join", WaitKind::Join),
];
/// How many frames of a waiting thread are searched for one of those functions.
const KERNEL_FRAMES: usize = 6;

struct Zephyr {
    kernel: Object,
    thread: Object,
}

fn detect(machine: &mut Machine) -> Result<Option<Box<dyn Kernel>>> {
    let has = |name| machine.programs.symbol(name).is_some();
    if !has("_kernel") || !PROFILE.thread_entries.iter().any(|entry| has(entry)) {
        return Ok(None);
    }
    let found = Object::global(machine, "_kernel").zip(Object::of_type(machine, "struct k_thread", 0));
    let (kernel, thread) = found.ok_or_else(|| object::undescribed(PROFILE.name, "sources"))?;
    Ok(Some(Box::new(Zephyr { kernel, thread })))
}

fn is_struct(ty: &Type, name: &str) -> bool {
    ty.record().and_then(|record| record.name()).is_some_and(|own| own == name)
}

/// The variable that holds `address`, and its name.
fn variable_around(machine: &Machine, address: u32) -> Option<(String, Object)> {
    let (variable, offset) = machine.programs.variable_at(address)?;
    Some((variable.name(), Object { ty: variable.ty().peeled(), address: address - offset }))
}

/// The threads within the variable at `address`, named as their authors know them.
fn threads_in_variable(machine: &Machine, address: u32) -> Vec<(u32, String)> {
    let parts = variable_around(machine, address).map(|(name, it)| it.parts(&name, &|ty| is_struct(ty, "k_thread")));
    let named = |(name, thread): (String, Object)| {
        let name = match name.as_str() {
            "z_main_thread" => "main",
            "z_idle_threads[0]" | "z_idle_thread" => "idle",
            "k_sys_work_q.thread" => "sysworkq",
            other => other.strip_prefix("_k_thread_obj_").unwrap_or(other),
        };
        (thread.address, name.to_owned())
    };
    parts.into_iter().flatten().map(named).collect()
}

impl Kernel for Zephyr {
    fn stack_fill(&self) -> Option<Fill> {
        let option = "set CONFIG_INIT_STACKS and CONFIG_THREAD_STACK_INFO";
        Some(Fill { byte: 0xAA, guard: Some(0xF0F0_F0F0), option })
    }

    fn running_task(&self, machine: &mut Machine) -> Result<Option<Task>> {
        let current = self.kernel.pointer(machine, "cpus.current|current")?;
        current.map_or(Ok(None), |handle| self.task(machine, handle))
    }

    fn snapshot(&self, machine: &mut Machine) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        let timeouts = self.timeouts(machine)?;
        let mut pending = self.listed(machine, &mut snapshot.notes)?;
        pending.extend(timeouts.keys());
        pending.extend(self.kernel.pointer(machine, "ready_q.cache")?);
        while let Some(handle) = pending.pop() {
            let found = if snapshot.tasks.contains_key(&handle) { None } else { self.task(machine, handle)? };
            let Some(mut task) = found else { continue };
            let timeout = timeouts.get(&handle).copied();
            let bits = self.thread.at(handle).word(machine, "base.thread_state")?.unwrap_or(0);
            (task.state, task.wait) = match timeout {
                _ if bits & DEAD != 0 => (State::Deleted, None),
                _ if bits & PENDING != 0 => (State::Blocked, Some(self.wait(machine, &task, timeout)?)),
                Some(_) => (State::Blocked, Some(Wait::new(WaitKind::Delay, timeout))),
                None if bits & STOPPED != 0 => (State::Suspended, None),
                None => (State::Ready, None),
            };
            pending.extend(task.wait.as_ref().and_then(|wait| wait.holder));
            if !snapshot.add(task) {
                break;
            }
        }
        match self.running_task(machine)? {
            Some(running) => snapshot.set_running(running),
            None if snapshot.tasks.is_empty() => return Ok(Snapshot::unstarted()),
            None => snapshot.note_unstarted(),
        }
        let mutexes = snapshot.tasks.values().filter_map(|task| task.wait.as_ref());
        for (mutex, holder) in mutexes.filter_map(|wait| wait.object.zip(wait.holder)).collect::<Vec<_>>() {
            let is_thread = mutex == holder;
            let mutex = Object::of_type(machine, "struct k_mutex", mutex).filter(|_| !is_thread);
            if let Some((mutex, holder)) = mutex.zip(snapshot.tasks.get_mut(&holder)) {
                let own = mutex.priority(machine, "owner_orig_prio")?;
                holder.base_priority = own.filter(|own| Some(*own) != holder.priority);
            }
        }
        (snapshot.heap_free, snapshot.heap_least_free) = heap(machine)?;
        Ok(snapshot)
    }
}

impl Zephyr {
    /// The threads on the kernel's list, or else those in variables.
    fn listed(&self, machine: &mut Machine, notes: &mut Vec<String>) -> Result<Vec<u32>> {
        let mut handles = Vec::new();
        if let Some(link) = self.thread.offset_of("next_thread") {
            let first = self.kernel.pointer(machine, "threads")?;
            match chain(machine, first, link, 0)? {
                (whole, true) => return Ok(whole),
                (part, false) => handles = part,
            }
            notes.push("The list of threads is corrupt.".into());
        } else {
            notes.push(
                "Without CONFIG_THREAD_MONITOR, a thread that is not in a static variable may be missing.".into(),
            );
        }
        let size = self.thread.ty.size().unwrap_or(0);
        for symbol in machine.programs.iter().flat_map(|program| program.symbols()) {
            if symbol.kind == SymbolKind::Data && symbol.size >= size {
                handles.extend(threads_in_variable(machine, symbol.address).into_iter().map(|(handle, _)| handle));
            }
        }
        Ok(handles)
    }

    /// The ticks left to each thread that has a timeout. Each entry of the list counts from the one before it.
    fn timeouts(&self, machine: &mut Machine) -> Result<BTreeMap<u32, u64>> {
        let (mut found, mut ticks) = (BTreeMap::new(), 0u64);
        let programs = machine.programs;
        let Some((list, timeout)) = programs.symbol("timeout_list").zip(self.thread.member("base.timeout")) else {
            return Ok(found);
        };
        for node in ring(machine, list.address)?.0 {
            ticks = ticks.saturating_add(timeout.at(node).number(machine, "dticks")?.unwrap_or(0).max(0) as u64);
            let handler = timeout.at(node).pointer(machine, "fn")?.and_then(|code| programs.symbol_at(code & !1));
            if handler.is_some_and(|(function, _)| function.name.contains("thread_timeout")) {
                found.insert(node.wrapping_sub(timeout.address), ticks);
            }
        }
        Ok(found)
    }

    /// `None` for a thread that has not been created, and for the one that stands in during start-up.
    fn task(&self, machine: &mut Machine, handle: u32) -> Result<Option<Task>> {
        let thread = self.thread.at(handle);
        let Some(sp) = thread.pointer(machine, "callee_saved.psp")? else { return Ok(None) };
        if thread.word(machine, "base.thread_state")?.is_none_or(|bits| bits & DUMMY != 0) {
            return Ok(None);
        }
        let variables: HashMap<_, _> = threads_in_variable(machine, handle).into_iter().collect();
        let name = match thread.text(machine, "name")?.or_else(|| variables.get(&handle).cloned()) {
            Some(name) => name,
            None => thread.task_name(machine, "name", "entry.pEntry")?,
        };
        // A user thread makes system calls on a second stack, whose size is not recorded.
        let has_system_stack = thread.pointer(machine, "arch.priv_stack_start")?.is_some();
        Ok(Some(Task {
            priority: thread.priority(machine, "base.prio")?,
            stack_base: thread.pointer(machine, "stack_info.start")?,
            system_stack: if has_system_stack { 0..u32::MAX } else { 0..0 },
            deepest: Some(sp),
            saved: saved(machine, &thread, sp)?,
            ..Task::new(handle, name, State::Ready)
        }))
    }

    /// The wait queue is known by the variable that it is in, or else by the function that waits.
    fn wait(&self, machine: &mut Machine, task: &Task, timeout: Option<u64>) -> Result<Wait> {
        let mut wait = Wait::new(WaitKind::Unknown, timeout);
        let Some(queue) = self.thread.at(task.handle).pointer(machine, "base.pended_on")? else { return Ok(wait) };
        let row_of = |ty: &Type| WAITS.iter().find(|(name, ..)| is_struct(ty, name));
        let variable = variable_around(machine, queue);
        let parts = variable.iter().flat_map(|(name, variable)| variable.parts(name, &|ty| row_of(ty).is_some()));
        let object = match parts.filter(|(_, part)| part.holds(queue)).last() {
            Some((name, object)) => {
                wait.name = Some(name.trim_end_matches("._queue").to_owned());
                wait.kind = row_of(&object.ty).map_or(wait.kind, |(.., kind)| *kind);
                Some(object)
            }
            None => {
                let stack = task.saved.as_ref().map(|saved| saved.stack(machine, KERNEL_FRAMES)).transpose()?;
                let places = stack.iter().flat_map(|it| &it.frames).flat_map(|it| it.locations(machine.programs));
                let row = places.filter_map(|place| place.function).find_map(|function| {
                    WAITS.iter().find(|(_, waits, _)| function.trim_start_matches("z_impl_") == *waits)
                });
                wait.kind = row.map_or(wait.kind, |(.., kind)| *kind);
                let object = row.and_then(|(name, ..)| Object::of_type(machine, &format!("struct {name}"), 0));
                object.and_then(|it| Some(it.at(queue.wrapping_sub(it.offset_of("wait_q|join_queue|notifyq")?))))
            }
        };
        let Some(object) = object else { return Ok(wait) };
        wait.object = Some(object.address);
        wait.holder = if wait.kind == WaitKind::Join { wait.object } else { object.pointer(machine, "owner")? };
        // Both sides share one wait queue. Only a sender can wait on a message queue that holds something.
        if object.word(machine, "used_msgs")?.is_some_and(|count| count > 0) {
            wait.kind = WaitKind::QueueSend;
        }
        Ok(wait)
    }
}

/// Only the exception frame is on the stack. The other registers are in the thread.
fn saved(machine: &mut Machine, thread: &Object, sp: u32) -> Result<Option<Saved>> {
    /// In `arch.mode`, before that came to hold EXC_RETURN.
    const HAS_USED_FPU: u32 = 1 << 2;
    let float = thread.member("arch.preempt_float");
    let stated = match thread.word(machine, "arch.mode_exc_return")? {
        None if float.is_some() => {
            thread.word(machine, "arch.mode")?.filter(|mode| mode & HAS_USED_FPU != 0).map(|_| 0xED)
        }
        stated => stated,
    };
    let exc_return = stated.and_then(context::of_low_byte).unwrap_or(ExcReturn::to_task());
    let mut registers = FrameRegisters::default();
    if let Some(first) = thread.member("callee_saved.v1") {
        context::load(machine, first.address, &mut registers.core[4..12])?;
    }
    if let Some(float) = float.filter(|_| exc_return.has_fpu_state()) {
        context::load(machine, float.address, &mut registers.fpu[16..])?;
    }
    context::unstack(machine, sp, exc_return, registers)
}

/// The bytes of `k_malloc`'s heap that are free now and at worst, which need CONFIG_SYS_HEAP_RUNTIME_STATS.
fn heap(machine: &mut Machine) -> Result<(Option<u32>, Option<u32>)> {
    let Some(outer) = Object::global(machine, "_system_heap") else { return Ok((None, None)) };
    let Some(heap) = outer.follow(machine, "heap.heap")? else { return Ok((None, None)) };
    let free = heap.word(machine, "free_bytes")?;
    let (used, most) = (heap.word(machine, "allocated_bytes")?, heap.word(machine, "max_allocated_bytes")?);
    let least = || free?.checked_add(used?)?.checked_sub(most?);
    Ok((free, least()))
}
