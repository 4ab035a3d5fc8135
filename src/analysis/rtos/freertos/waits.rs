//! What a blocked task waits for, found from the list that its event item is in.

use super::FreeRtos;
use super::layout::Field;
use crate::analysis::rtos::kernel::{Wait, WaitKind};
use crate::analysis::unwind::Machine;
use crate::firmware::SymbolKind;
use base::Result;

const WAITING_FOR_NOTIFICATION: u8 = 1;
const MAX_NAME_BYTES: u32 = 32;
const MAX_REGISTRY_ENTRIES: u32 = 256;
/// How many variables are read in search of one that holds a handle.
const MAX_HANDLE_VARIABLES: usize = 1024;

impl FreeRtos {
    /// `None` for a task that is suspended.
    pub(super) fn wait(&self, machine: &mut Machine, task: u32, timeout_ticks: Option<u64>) -> Result<Option<Wait>> {
        let plain = |kind| Wait { kind, object: None, name: None, holder: None, timeout_ticks };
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
            wait.name =
                registered_name(machine, object)?.map_or_else(|| variable_name(machine, object), |it| Ok(Some(it)))?;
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
    let Some((address, registry)) = super::global(machine, "xQueueRegistry") else { return Ok(None) };
    let layout = registry.element().and_then(|entry| {
        Some((entry.size()?, Field::of(&entry, &["pcQueueName"])?, Field::of(&entry, &["xHandle"])?))
    });
    let Some((size, name, handle)) = layout else { return Ok(None) };
    for index in 0..registry.array_len().unwrap_or(0).min(MAX_REGISTRY_ENTRIES) {
        let entry = address.wrapping_add(index.wrapping_mul(size));
        if handle.word(machine, entry)? == Some(queue)
            && let Some(text) = name.word(machine, entry)?.filter(|text| *text != 0)
        {
            return Ok(machine.bytes(text, MAX_NAME_BYTES)?.map(|bytes| super::name_from(&bytes)));
        }
    }
    Ok(None)
}

/// The global pointer that holds the handle, or else the static object itself.
fn variable_name(machine: &mut Machine, object: u32) -> Result<Option<String>> {
    let programs = machine.programs;
    let symbols = programs.iter().flat_map(|program| {
        let is_variable = |address| program.section_at(address).is_some_and(|section| section.writable);
        program
            .symbols()
            .iter()
            .filter(move |it| it.kind == SymbolKind::Data && it.size == 4 && is_variable(it.address))
    });
    for symbol in symbols.take(MAX_HANDLE_VARIABLES) {
        if machine.word(symbol.address)? == Some(object)
            && super::global(machine, &symbol.name).is_some_and(|(_, ty)| ty.pointee().is_some())
        {
            return Ok(Some(symbol.name.clone()));
        }
    }
    Ok(programs.symbol_at(object).filter(|(_, offset)| *offset == 0).map(|(symbol, _)| symbol.name.clone()))
}
