//! Keil's RTX5. A thread is on the ready list, on one of two lists of waiters, or on that of ended threads.

use super::context::{self, Part, Port, R4_TO_R11};
use super::kernel::{Fill, Kernel, Snapshot, State, Task, Wait, WaitKind};
use super::object::{self, Object};
use super::profile::{Coded, FatalHandler, Profile, Report};
use crate::analysis::fault::Cause;
use crate::analysis::unwind::Machine;
use crate::limits::MAX_TASKS;
use base::{Address, Result};

/// From `rtx_os.h`. RTX 4 gives the first three the same meanings, with a mailbox for the timer queue.
const CODES: &[(u32, Cause, &str)] = &[
    (1, Cause::StackOverflow, "a stack overflow"),
    (2, Cause::KernelHalt, "a full queue of calls from interrupts"),
    (3, Cause::KernelHalt, "a full timer queue or mailbox"),
    (4, Cause::KernelHalt, "too little C library space for threads (OS_THREAD_LIBSPACE_NUM)"),
    (5, Cause::KernelHalt, "a C library mutex that could not be created"),
    (6, Cause::KernelHalt, "an invalid supervisor call"),
];

pub const PROFILE: Profile = Profile {
    name: "RTX5",
    detect,
    thread_entries: &["osThreadEntry"],
    thread_exits: &["osThreadExit", "osRtxThreadExit"],
    folders: &["/rtx/source/"],
    files: &["rtx_", "irq_cm", "irq_armv"],
    functions: &["os", "svcRtx", "isrRtx", "__svc", "SVC_", "PendSV_", "SysTick_"],
    handlers: &[FatalHandler {
        functions: &["osRtxErrorNotify"],
        report: Report::Code(Coded {
            argument: "code",
            codes: CODES,
            only_with: None,
            thread: Some(("object_id", 4)),
            raised_by_assertion_in: None,
        }),
    }],
    ..Profile::BLANK
};

/// RTX 4, whose threads are not listed.
pub const OLDER_PROFILE: Profile = Profile {
    name: "RTX",
    handlers: &[FatalHandler {
        functions: &["os_error"],
        report: Report::Code(Coded {
            argument: "err_code",
            codes: CODES.split_at(3).0,
            only_with: Some("os_tsk"),
            thread: None,
            raised_by_assertion_in: None,
        }),
    }],
    ..Profile::BLANK
};

/// EXC_RETURN is in the thread's control block.
const PORT: Port = &[Part::Fpu, R4_TO_R11];
/// A thread's `id`, before and since release 5.4.
const THREAD_IDS: [u32; 2] = [0x01, 0xF1];
const DELAY_LIST: &str = "thread.delay_list";
/// Each list's head in `osRtxInfo`, and the member that links it.
const LISTS: [(&str, &str); 4] = [
    ("thread.ready.thread_list", "thread_next"),
    (DELAY_LIST, "delay_next"),
    ("thread.wait_list", "delay_next"),
    ("thread.terminate_list", "thread_next"),
];
/// By the upper half of a blocked thread's `state`, from 1.
const WAITS: [WaitKind; 9] = [
    WaitKind::Delay,
    WaitKind::Join,
    WaitKind::Notification,
    WaitKind::EventGroup,
    WaitKind::Mutex,
    WaitKind::Semaphore,
    WaitKind::Memory,
    WaitKind::QueueReceive,
    WaitKind::QueueSend,
];

struct Rtx {
    info: Object,
    thread: Object,
}

fn detect(machine: &mut Machine) -> Result<Option<Box<dyn Kernel>>> {
    let Some(symbol) = machine.programs.symbol("osRtxInfo") else { return Ok(None) };
    // The kernel often comes as a library, and then only the project's rtx_lib.c describes its types.
    let info = Object::of_type(machine, "osRtxInfo_t", symbol.address);
    let found = info.zip(Object::of_type(machine, "osRtxThread_t", 0));
    let (info, thread) = found.ok_or_else(|| object::undescribed(PROFILE.name, "sources"))?;
    Ok(Some(Box::new(Rtx { info, thread })))
}

impl Kernel for Rtx {
    fn stack_fill(&self) -> Option<Fill> {
        Some(Fill { byte: 0xCC, guard: Some(0xE25A_2EA5), option: "set OS_STACK_WATERMARK to 1" })
    }

    fn running_task(&self, machine: &mut Machine) -> Result<Option<Task>> {
        self.info.pointer(machine, "thread.run.curr")?.map_or(Ok(None), |handle| self.task(machine, handle, None))
    }

    fn snapshot(&self, machine: &mut Machine) -> Result<Snapshot> {
        const READY: u32 = 1;
        let kernel_state = self.info.word(machine, "kernel.state")?.unwrap_or(0);
        if kernel_state == 0 {
            return Ok(Snapshot::unstarted());
        }
        let mut snapshot = Snapshot::default();
        for (list, link) in LISTS {
            // Each delay counts from the one before it.
            let (mut next, mut ticks) = (self.info.pointer(machine, list)?, 0);
            while let Some(handle) = next {
                let thread = self.thread.at(handle);
                ticks += u64::from(thread.word(machine, "delay")?.unwrap_or(0));
                let task = self.task(machine, handle, (list == DELAY_LIST).then_some(ticks))?;
                let Some(task) = task.filter(|_| !snapshot.tasks.contains_key(&handle)) else {
                    snapshot.notes.push(format!("osRtxInfo.{list} is corrupt where it leads to {}.", Address(handle)));
                    break;
                };
                let has_room = snapshot.add(task);
                next = thread.pointer(machine, link)?.filter(|_| has_room);
            }
        }
        // The thread that is about to run is on no list.
        if let Some(next) = self.info.pointer(machine, "thread.run.next")?
            && !snapshot.tasks.contains_key(&next)
            && let Some(task) = self.task(machine, next, None)?
        {
            snapshot.add(task);
        }
        if let Some(running) = self.running_task(machine)? {
            snapshot.set_running(running);
        }
        for joined in snapshot.tasks.keys().copied().collect::<Vec<_>>() {
            let joiner = self.thread.at(joined).pointer(machine, "thread_join")?;
            let wait = joiner.and_then(|joiner| snapshot.tasks.get_mut(&joiner)?.wait.as_mut());
            if let Some(wait) = wait.filter(|wait| wait.kind == WaitKind::Join) {
                wait.holder = Some(joined);
            }
        }
        if kernel_state == READY {
            snapshot.note_unstarted();
        }
        (snapshot.heap_free, snapshot.heap_least_free) = self.heap(machine)?;
        Ok(snapshot)
    }
}

impl Rtx {
    fn is_thread(&self, machine: &mut Machine, address: u32) -> Result<bool> {
        Ok(self.thread.at(address).word(machine, "id")?.is_some_and(|id| THREAD_IDS.contains(&id)))
    }

    fn task(&self, machine: &mut Machine, handle: u32, timeout: Option<u64>) -> Result<Option<Task>> {
        if !self.is_thread(machine, handle)? {
            return Ok(None);
        }
        let thread = self.thread.at(handle);
        let bits = thread.word(machine, "state")?.unwrap_or(0);
        let kind = (bits as usize >> 4).checked_sub(1).and_then(|index| WAITS.get(index));
        let (state, wait) = match (bits & 0x0F, kind) {
            (1 | 2, _) => (State::Ready, None),
            (3, Some(kind)) => (State::Blocked, Some(self.wait(machine, &thread, Wait::new(*kind, timeout))?)),
            (3, None) => (State::Suspended, None),
            _ => (State::Deleted, None),
        };
        let (priority, sp) = (thread.priority(machine, "priority")?, thread.pointer(machine, "sp")?);
        let saved = match sp.zip(thread.word(machine, "stack_frame")?.and_then(context::of_low_byte)) {
            Some((sp, exc_return)) => context::read(machine, PORT, sp, exc_return)?,
            None => None,
        };
        Ok(Some(Task {
            priority,
            base_priority: thread.priority(machine, "priority_base")?.filter(|own| Some(*own) != priority),
            stack_base: thread.pointer(machine, "stack_mem")?,
            deepest: sp,
            saved,
            wait,
            ..Task::new(handle, thread.task_name(machine, "name", "thread_addr")?, state)
        }))
    }

    /// Waiters link backwards to the object that they wait for.
    fn wait(&self, machine: &mut Machine, thread: &Object, mut wait: Wait) -> Result<Wait> {
        let mut before = thread.pointer(machine, "thread_prev")?;
        for _ in 0..MAX_TASKS {
            let Some(address) = before else { break };
            let object = self.thread.at(address);
            if self.is_thread(machine, address)? {
                before = object.pointer(machine, "thread_prev")?;
                continue;
            }
            // Every object has its name where a thread does.
            (wait.object, wait.name) = (Some(address), object.name(machine, "name")?);
            if let Some(mutex) = Object::of_type(machine, "osRtxMutex_t", address)
                && wait.kind == WaitKind::Mutex
            {
                wait.holder = mutex.pointer(machine, "owner_thread")?;
            }
            break;
        }
        Ok(wait)
    }

    /// The common pool begins with its size and the bytes in use, and ends with the most that ever were.
    fn heap(&self, machine: &mut Machine) -> Result<(Option<u32>, Option<u32>)> {
        let Some(pool) = self.info.pointer(machine, "mem.common")? else { return Ok((None, None)) };
        let Some(&[size, used]) = machine.words(pool, 2)?.as_deref() else { return Ok((None, None)) };
        let most = machine.word(pool.wrapping_add(size).wrapping_sub(4))?.filter(|most| *most >= used);
        Ok((size.checked_sub(used), most.and_then(|most| size.checked_sub(most))))
    }
}
