//! What a blocked task waits for, found from the list that its event item is in.

use super::FreeRtos;
use super::layout::Field;
use crate::analysis::rtos::kernel::{Wait, WaitKind};
use crate::analysis::rtos::object::{Object, variable_name};
use crate::analysis::unwind::Machine;
use base::Result;

const WAITING_FOR_NOTIFICATION: u8 = 1;
const MAX_REGISTRY_ENTRIES: usize = 256;

impl FreeRtos {
    /// `None` for a task that is suspended.
    pub(super) fn wait(&self, machine: &mut Machine, task: u32, timeout_ticks: Option<u64>) -> Result<Option<Wait>> {
        let plain = |kind| Wait::new(kind, timeout_ticks);
        let item = task.wrapping_add(self.layout.task.event_item);
        let list = self.layout.list.item_container.word(machine, item)?.unwrap_or(0);
        if list == 0 {
            let states =
                self.layout.task.notify_state.map(|at| machine.bytes(task.wrapping_add(at.offset), at.size.min(32)));
            let awaits_notification =
                states.transpose()?.flatten().is_some_and(|it| it.contains(&WAITING_FOR_NOTIFICATION));
            let delay = timeout_ticks.map(|_| plain(WaitKind::Delay));
            return Ok(if awaits_notification { Some(plain(WaitKind::Notification)) } else { delay });
        }

        let value = self.layout.list.item_value;
        // Event groups keep the awaited bits in the item's value, and mark that with its top bit.
        let mut wait = if value.read(machine, item)?.is_some_and(|bits| bits > value.all_ones() / 2) {
            let group =
                ["struct EventGroupDef_t", "EventGroup_t"].iter().find_map(|name| machine.programs.find_type(name));
            let waiters = group.and_then(|group| Field::of(&group, &["xTasksWaitingForBits"]));
            Wait { object: waiters.map(|waiters| list.wrapping_sub(waiters.offset)), ..plain(WaitKind::EventGroup) }
        } else {
            self.queue_wait(machine, list, plain(WaitKind::Unknown))?
        };
        if let Some(object) = wait.object {
            wait.name = match registered_name(machine, object)? {
                None => {
                    let handle = opaque_handle(machine, object)?.unwrap_or(object);
                    variable_name(machine, handle)?
                }
                name => name,
            };
        }
        Ok(Some(wait))
    }

    /// `list` may be either of a queue's two waiting lists. A guess is right if the other is a valid list too.
    fn queue_wait(&self, machine: &mut Machine, list: u32, unknown: Wait) -> Result<Wait> {
        let Some(layout) = &self.layout.queue else { return Ok(unknown) };
        for (own, other) in [(layout.receivers, layout.senders), (layout.senders, layout.receivers)] {
            let queue = list.wrapping_sub(own);
            if !self.is_list(machine, queue.wrapping_add(other))? {
                continue;
            }
            let kind = match (layout.storage.word(machine, queue)?, layout.item_size.word(machine, queue)?) {
                _ if own == layout.senders => WaitKind::QueueSend,
                (Some(0), _) => WaitKind::Mutex,
                (_, Some(0)) => WaitKind::Semaphore,
                _ => WaitKind::QueueReceive,
            };
            let holder = layout.holder.word(machine, queue)?.filter(|holder| kind == WaitKind::Mutex && *holder != 0);
            return Ok(Wait { kind, object: Some(queue), holder, ..unknown });
        }
        Ok(unknown)
    }
}

fn registered_name(machine: &mut Machine, queue: u32) -> Result<Option<String>> {
    let Some(registry) = Object::global(machine, "xQueueRegistry") else { return Ok(None) };
    for entry in registry.elements().take(MAX_REGISTRY_ENTRIES) {
        if entry.word(machine, "xHandle")? == Some(queue)
            && let Some(name) = entry.text(machine, "pcQueueName")?
        {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

/// With an MPU, the application's handle is the object's place in a table, counted from 1.
fn opaque_handle(machine: &mut Machine, object: u32) -> Result<Option<u32>> {
    let Some(pool) = Object::global(machine, "xKernelObjectPool") else { return Ok(None) };
    for (handle, entry) in (1..).zip(pool.elements().take(MAX_REGISTRY_ENTRIES)) {
        if entry.word(machine, "xInternalObjectHandle")? == Some(object) {
            return Ok(Some(handle));
        }
    }
    Ok(None)
}
