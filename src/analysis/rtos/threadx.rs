//! ThreadX. Every thread is on one ring, and says itself what it waits for.

use super::context::{self, Part, Port, R4_TO_R11};
use super::kernel::{Fill, Kernel, Snapshot, State, Task, Wait, WaitKind};
use super::object::{self, Object, number};
use super::profile::{FatalHandler, Profile, Report};
use crate::analysis::unwind::{ExcReturn, Machine};
use crate::chip::cortex_m::scs::CPUID;
use base::{Address, Result};

pub const PROFILE: Profile = Profile {
    name: "ThreadX",
    detect,
    thread_entries: &["_tx_thread_shell_entry"],
    folders: &["/threadx/common/", "/threadx/ports/"],
    files: &["tx_", "txe_"],
    functions: &["_", "PendSV_"],
    handlers: &[FatalHandler {
        functions: &["_tx_thread_stack_error_handler"],
        report: Report::Overflow {
            thread: &["thread_ptr->tx_thread_name"],
            only_if_spinning: false,
            hook: Some("_tx_thread_application_stack_error_handler"),
        },
    }],
    idles_in_pend_sv: Some("_tx_thread_execute_ptr"),
    ..Profile::BLANK
};

/// "THRD".
const THREAD_ID: u32 = 0x5448_5244;
/// The slots of the timer wheel.
const TIMER_ENTRIES: u32 = 32;
/// The part numbers in CPUID of the Cortex-M0 and M0+, whose port saves the high registers first.
const ARMV6_M: [u32; 2] = [0xC20, 0xC60];
const ARMV6_M_PORT: Port = &[Part::ExcReturn, Part::Core(8, 4), Part::Core(4, 4)];
const OTHER_PORTS: Port = &[Part::ExcReturn, Part::Fpu, R4_TO_R11];

/// By `tx_thread_state`: the kind of wait, and the object's type, whose members start with that name in lower case.
const WAITS: [(u32, WaitKind, &str); 6] = [
    (5, WaitKind::QueueReceive, "TX_QUEUE"),
    (6, WaitKind::Semaphore, "TX_SEMAPHORE"),
    (7, WaitKind::EventGroup, "TX_EVENT_FLAGS_GROUP"),
    (8, WaitKind::Memory, "TX_BLOCK_POOL"),
    (9, WaitKind::Memory, "TX_BYTE_POOL"),
    (13, WaitKind::Mutex, "TX_MUTEX"),
];

struct ThreadX {
    current: Object,
    thread: Object,
    port: Port,
}

fn detect(machine: &mut Machine) -> Result<Option<Box<dyn Kernel>>> {
    if machine.programs.symbol("_tx_thread_current_ptr").is_none() {
        return Ok(None);
    }
    let found = Object::global(machine, "_tx_thread_current_ptr").zip(Object::of_type(machine, "TX_THREAD", 0));
    let (current, thread) = found.ok_or_else(|| object::undescribed(PROFILE.name, "sources"))?;
    let is_armv6_m = machine.device_word(CPUID)?.is_some_and(|id| ARMV6_M.contains(&(id >> 4 & 0xFFF)));
    Ok(Some(Box::new(ThreadX { current, thread, port: if is_armv6_m { ARMV6_M_PORT } else { OTHER_PORTS } })))
}

impl Kernel for ThreadX {
    fn stack_fill(&self) -> Option<Fill> {
        Some(Fill { byte: 0xEF, guard: None, option: "build without TX_DISABLE_STACK_FILLING" })
    }

    fn running_task(&self, machine: &mut Machine) -> Result<Option<Task>> {
        self.current.pointer(machine, "")?.map_or(Ok(None), |handle| self.task(machine, handle))
    }

    fn snapshot(&self, machine: &mut Machine) -> Result<Snapshot> {
        let Some(first) = number(machine, "_tx_thread_created_ptr")?.filter(|first| *first != 0) else {
            return Ok(Snapshot::unstarted());
        };
        let mut snapshot = Snapshot::default();
        // What lies beyond a damaged thread is reached from the other side.
        for link in ["tx_thread_created_next", "tx_thread_created_previous"] {
            let mut handle = first as u32;
            let damage = loop {
                let Some(task) = self.task(machine, handle)? else { break Some(handle) };
                let has_room = snapshot.add(task);
                handle = self.thread.at(handle).word(machine, link)?.unwrap_or(0);
                if !has_room || snapshot.tasks.contains_key(&handle) {
                    break None;
                }
            };
            let Some(damage) = damage else { break };
            let note = format!("The list of threads is corrupt: it leads to {}, which is not one.", Address(damage));
            snapshot.notes = vec![note];
        }
        if let Some(running) = self.running_task(machine)? {
            snapshot.set_running(running);
        }
        // Start-up keeps this far above any depth of nested interrupts.
        if number(machine, "_tx_thread_system_state")?.is_some_and(|state| state >= 0xF0F0_F0F0) {
            snapshot.note_unstarted();
        }
        snapshot.note_count(number(machine, "_tx_thread_created_count")?);
        snapshot.heap_free = free_in_byte_pools(machine)?;
        Ok(snapshot)
    }
}

impl ThreadX {
    fn task(&self, machine: &mut Machine, handle: u32) -> Result<Option<Task>> {
        let thread = self.thread.at(handle);
        if thread.word(machine, "tx_thread_id")? != Some(THREAD_ID) {
            return Ok(None);
        }
        let (state, wait) = match thread.word(machine, "tx_thread_state")?.unwrap_or(0) {
            // 14 is a change of priority.
            0 | 14 => (State::Ready, None),
            1 | 2 => (State::Deleted, None),
            3 => (State::Suspended, None),
            state => (State::Blocked, Some(wait(machine, &thread, state)?)),
        };
        let priority = thread.priority(machine, "tx_thread_priority")?;
        let sp = thread.pointer(machine, "tx_thread_stack_ptr")?;
        // With stack checking and no handler, the kernel notes an overflow here and runs on.
        let checked = thread.pointer(machine, "tx_thread_stack_highest_ptr")?;
        Ok(Some(Task {
            priority,
            base_priority: thread.priority(machine, "tx_thread_user_priority")?.filter(|own| Some(*own) != priority),
            stack_base: thread.pointer(machine, "tx_thread_stack_start")?,
            deepest: sp.into_iter().chain(checked).min(),
            saved: context::read(machine, self.port, sp.unwrap_or(0), ExcReturn::to_task())?,
            wait,
            ..Task::new(handle, thread.task_name(machine, "tx_thread_name", "tx_thread_entry")?, state)
        }))
    }
}

fn wait(machine: &mut Machine, thread: &Object, state: u32) -> Result<Wait> {
    const SLEEP: u32 = 4;
    let timeout = ticks_left(machine, thread)?;
    let Some(&(_, kind, type_name)) = WAITS.iter().find(|(known, ..)| *known == state) else {
        return Ok(Wait::new(if state == SLEEP { WaitKind::Delay } else { WaitKind::Unknown }, timeout));
    };
    let address = thread.pointer(machine, "tx_thread_suspend_control_block")?;
    let mut wait = Wait { object: address, ..Wait::new(kind, timeout) };
    if let Some(object) = address.and_then(|address| Object::of_type(machine, type_name, address)) {
        wait.name = object.name(machine, &format!("{}_name", type_name.to_ascii_lowercase()))?;
        wait.holder = object.pointer(machine, "tx_mutex_owner")?;
        // Both sides share one list. Only a sender can wait on a queue that holds something.
        if object.word(machine, "tx_queue_enqueued")?.is_some_and(|count| count > 0) {
            wait.kind = WaitKind::QueueSend;
        }
    }
    Ok(wait)
}

/// The slots until the wheel reaches the thread's timer, and what is left for later turns.
fn ticks_left(machine: &mut Machine, thread: &Object) -> Result<Option<u64>> {
    let slot = thread.pointer(machine, "tx_thread_timer.tx_timer_internal_list_head")?;
    let ticks = thread.word(machine, "tx_thread_timer.tx_timer_internal_remaining_ticks")?;
    let Some((slot, ticks)) = slot.zip(ticks) else { return Ok(None) };
    let Some(now) = number(machine, "_tx_timer_current_ptr")? else { return Ok(Some(ticks.into())) };
    let slots = slot.wrapping_sub(now as u32) / 4 % TIMER_ENTRIES + 1;
    Ok(Some(u64::from(slots) + u64::from(ticks.saturating_sub(TIMER_ENTRIES))))
}

fn free_in_byte_pools(machine: &mut Machine) -> Result<Option<u32>> {
    let Some(list) = Object::global(machine, "_tx_byte_pool_created_ptr") else { return Ok(None) };
    let Some(first) = list.follow(machine, "")? else { return Ok(None) };
    let Some(link) = first.offset_of("tx_byte_pool_created_next") else { return Ok(None) };
    let second = first.pointer(machine, "tx_byte_pool_created_next")?;
    let (others, is_whole) = object::chain(machine, second, link, first.address)?;
    let mut free = 0u32;
    for pool in others.into_iter().chain([first.address]) {
        free = free.saturating_add(first.at(pool).word(machine, "tx_byte_pool_available")?.unwrap_or(0));
    }
    Ok(is_whole.then_some(free))
}
