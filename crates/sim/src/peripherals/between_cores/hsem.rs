//! HSEM, the hardware semaphores (RM0399 and RM0453, "Hardware semaphore").

use crate::peripherals::{Behaviour, Context, Write};
use crate::signals::Interrupts;
use crate::time::Time;

const READ_LOCKS: u32 = 0x80;
/// From here each core has four registers: enable, clear, status and masked status.
const INTERRUPTS: u32 = 0x100;
const INTERRUPTS_END: u32 = 0x120;
const CLEAR_ALL: u32 = 0x140;
const KEY: u32 = 0x144;
const LOCK: u32 = 1 << 31;
const CORE_ID: u32 = 0xF00;
const OWNER: u32 = 0xFFF;

#[derive(Clone, Default, PartialEq)]
pub struct Hsem {
    /// What each core shows on the bus, in COREID's place.
    core_ids: [u32; 2],
    semaphores: Vec<u32>,
    enabled: [u32; 2],
    freed: [u32; 2],
    key: u32,
}

impl Hsem {
    pub fn new(core_ids: [u32; 2], count: usize) -> Hsem {
        Hsem { core_ids, semaphores: vec![0; count], ..Hsem::default() }
    }

    fn free(&mut self, index: usize, cx: &mut Context) {
        self.semaphores[index] = 0;
        for core in 0..2 {
            self.freed[core] |= 1 << index;
            // Through EXTI, this also wakes a core from a `wfe` in Stop, with the interrupt off in its NVIC.
            if self.enabled[core] >> index & 1 == 1 {
                cx.send_event(core);
            }
        }
    }
}

impl Behaviour for Hsem {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let core = (offset >> 4 & 1) as usize;
        match (offset, offset & 0xC) {
            (..INTERRUPTS, _) => {
                let Some(semaphore) = self.semaphores.get_mut((offset % READ_LOCKS / 4) as usize) else { return 0 };
                if offset >= READ_LOCKS && *semaphore == 0 && cx.master == Some(crate::cpu::Master::Core) {
                    *semaphore = LOCK | self.core_ids[cx.core()];
                }
                *semaphore
            }
            (..INTERRUPTS_END, 0x0) => self.enabled[core],
            (..INTERRUPTS_END, 0x8) => self.freed[core],
            (..INTERRUPTS_END, 0xC) => self.freed[core] & self.enabled[core],
            (KEY, _) => self.key,
            _ => 0,
        }
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let (core, index, value) = ((offset >> 4 & 1) as usize, (offset / 4) as usize, data.value);
        let is_own = value & CORE_ID == self.core_ids[cx.core()];
        match (offset, offset & 0xC) {
            (..READ_LOCKS, _) if is_own => match self.semaphores.get(index) {
                Some(0) if value & LOCK != 0 => self.semaphores[index] = value & (LOCK | OWNER),
                Some(&held) if value & LOCK == 0 && held == LOCK | value & OWNER => self.free(index, cx),
                _ => {}
            },
            (INTERRUPTS..INTERRUPTS_END, 0x0) => self.enabled[core] = data.merge(self.enabled[core]),
            (INTERRUPTS..INTERRUPTS_END, 0x4) => self.freed[core] &= !value,
            (CLEAR_ALL, _) if value & 0xFFFF_0000 == self.key => {
                for index in 0..self.semaphores.len() {
                    if self.semaphores[index] & (LOCK | CORE_ID) == LOCK | value & CORE_ID {
                        self.free(index, cx);
                    }
                }
            }
            (KEY, _) => self.key = value & 0xFFFF_0000,
            _ => {}
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        *self = Hsem { core_ids: self.core_ids, semaphores: vec![0; self.semaphores.len()], ..Hsem::default() };
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((0..2).map(|core| u32::from(self.freed[core] & self.enabled[core] != 0) << core).sum())
    }
}
