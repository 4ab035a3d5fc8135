//! Where FreeRTOS keeps things. Its structures change with every option, so all of this comes from DWARF.

use crate::analysis::unwind::Machine;
use crate::firmware::Type;
use base::Result;

/// An integer or pointer, at an offset into a structure or at an address.
#[derive(Clone, Copy)]
pub struct Field {
    pub offset: u32,
    pub size: u32,
}

pub struct Layout {
    pub task: TaskLayout,
    pub list: ListLayout,
    /// `None` if the firmware uses no queue.
    pub queue: Option<QueueLayout>,
}

pub struct TaskLayout {
    pub top_of_stack: Field,
    pub state_item: u32,
    pub event_item: u32,
    pub priority: Field,
    pub base_priority: Option<Field>,
    pub stack: Field,
    pub name: Field,
    pub notify_state: Option<Field>,
}

pub struct ListLayout {
    pub size: u32,
    pub count: Field,
    /// The offset of the item that marks the list's end.
    pub end: u32,
    pub item_value: Field,
    pub item_next: Field,
    pub item_owner: Field,
    pub item_container: Field,
}

pub struct QueueLayout {
    pub storage: Field,
    pub holder: Field,
    pub senders: u32,
    pub receivers: u32,
    pub item_size: Field,
}

impl Field {
    /// The first of `paths`, such as `u.xSemaphore.xMutexHolder`, that `ty` has. Releases renamed some members.
    pub fn of(ty: &Type, paths: &[&str]) -> Option<Self> {
        paths.iter().find_map(|path| {
            let (offset, ty) = path.split('.').try_fold((0u32, ty.clone()), |(offset, ty), name| {
                ty.peeled().member(name).and_then(|member| Some((offset.checked_add(member.offset)?, member.ty)))
            })?;
            Some(Self { offset, size: ty.size()? })
        })
    }

    pub fn read(self, machine: &mut Machine, base: u32) -> Result<Option<u64>> {
        let bytes = machine.bytes(base.wrapping_add(self.offset), self.size.min(8))?;
        Ok(bytes.map(|bytes| bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))))
    }

    pub fn word(self, machine: &mut Machine, base: u32) -> Result<Option<u32>> {
        Ok(self.read(machine, base)?.map(|value| value as u32))
    }

    pub fn all_ones(self) -> u64 {
        u64::MAX >> (64 - 8 * self.size.clamp(1, 8))
    }
}

impl Layout {
    pub fn new(task: &Type, list: &Type, queue: Option<Type>) -> Option<Self> {
        let state_item = task.member("xStateListItem").or_else(|| task.member("xGenericListItem"))?;
        let item = &state_item.ty;
        Some(Self {
            task: TaskLayout {
                top_of_stack: Field::of(task, &["pxTopOfStack"])?,
                state_item: state_item.offset,
                event_item: task.member("xEventListItem")?.offset,
                priority: Field::of(task, &["uxPriority"])?,
                base_priority: Field::of(task, &["uxBasePriority"]),
                stack: Field::of(task, &["pxStack"])?,
                name: Field::of(task, &["pcTaskName"])?,
                notify_state: Field::of(task, &["ucNotifyState", "eNotifyState"]),
            },
            list: ListLayout {
                size: list.size()?,
                count: Field::of(list, &["uxNumberOfItems"])?,
                end: list.member("xListEnd")?.offset,
                item_value: Field::of(item, &["xItemValue"])?,
                item_next: Field::of(item, &["pxNext"])?,
                item_owner: Field::of(item, &["pvOwner"])?,
                item_container: Field::of(item, &["pxContainer", "pvContainer"])?,
            },
            queue: queue.and_then(|queue| {
                Some(QueueLayout {
                    storage: Field::of(&queue, &["pcHead"])?,
                    holder: Field::of(&queue, &["u.xSemaphore.xMutexHolder", "pcTail"])?,
                    senders: Field::of(&queue, &["xTasksWaitingToSend"])?.offset,
                    receivers: Field::of(&queue, &["xTasksWaitingToReceive"])?.offset,
                    item_size: Field::of(&queue, &["uxItemSize"])?,
                })
            }),
        })
    }
}
