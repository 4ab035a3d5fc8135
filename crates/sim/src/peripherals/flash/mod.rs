//! The flash controller: keys, locks, status and busy time (RM0090, chapter 3; PM0075; RM0440, "Embedded flash
//! memory"). Option bytes can be read but not changed.

mod array;
mod layout;

pub use layout::{Erasing, Layout, OptionLock, Programming};

use super::{Behaviour, Context, Write, is_set};
use crate::cpu::Master;
use crate::signals::Interrupts;
use crate::time::Time;

const ACR: u32 = 0x00;
// In CR, by version: OPTPG and OPTER, OPTWRE, OPTSTRT and OBL_LAUNCH, and OPTLOCK.
const OPTION_PROGRAM_OR_ERASE: u32 = 0x30;
const OPTIONS_WRITABLE: u32 = 1 << 9;
const OPTION_START_OR_LAUNCH: u32 = 1 << 17 | 1 << 27;
const OPTIONS_LOCKED: u32 = 1 << 30;
const KEYS: [u32; 2] = [0x4567_0123, 0xCDEF_89AB];
const OPTION_KEYS: [u32; 2] = [0x0819_2A3B, 0x4C5D_6E7F];
const OPTION_PROGRAMMING: &str = "option byte programming";
/// Without the option `real-flash`, operations take this many times less than the data sheet says.
const SPEED_UP: u64 = 100;
/// Each read of a set busy flag costs the core this much time, so that the host need not run the polling loop.
const POLL_STRIDE: Time = Time::from_micros(200);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lock {
    Locked,
    HalfOpen,
    Open,
    /// After a wrong key, until reset.
    Jammed,
}

impl Lock {
    fn turn(&mut self, key: u32, keys: [u32; 2]) {
        *self = match *self {
            Lock::Locked if key == keys[0] => Lock::HalfOpen,
            Lock::HalfOpen if key == keys[1] => Lock::Open,
            Lock::Open => Lock::Open,
            _ => Lock::Jammed,
        };
    }

    fn close(&mut self) {
        if *self == Lock::Open {
            *self = Lock::Locked;
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Flash {
    layout: &'static Layout,
    access_control: u32,
    status: u32,
    /// CR without its lock and start bits.
    control: u32,
    lock: Lock,
    option_lock: Lock,
    erase_address: u32,
    /// The address and value of a double word's first half.
    first_word: Option<(u32, u32)>,
    busy_until: Option<Time>,
}

impl Flash {
    pub fn new(layout: &'static Layout) -> Flash {
        Flash {
            layout,
            access_control: layout.acr_reset,
            status: 0,
            control: 0,
            lock: Lock::Locked,
            option_lock: Lock::Locked,
            erase_address: 0,
            first_word: None,
            busy_until: None,
        }
    }

    fn occupy(&mut self, time: Time, cx: &mut Context) {
        let time = if cx.chip.options.real_flash_times { time } else { Time(time.0 / SPEED_UP) };
        let end = self.busy_until.unwrap_or(cx.now) + time;
        self.busy_until = Some(end);
        if cx.chip.device.flash().contains(&cx.pc) {
            // Code that runs from flash cannot be fetched meanwhile.
            stall_core(end - cx.now, cx);
        }
    }

    fn finish(&mut self) {
        self.busy_until = None;
        if self.layout.programming == Programming::HalfWords || self.control & self.layout.end_interrupt != 0 {
            self.status |= self.layout.end_of_operation;
        }
    }

    fn read_status(&self, cx: &mut Context) -> u32 {
        let Some(end) = self.busy_until else { return self.status };
        stall_core((end - cx.now).min(POLL_STRIDE), cx);
        self.status | self.layout.busy
    }

    fn read_control(&self) -> u32 {
        let option_bits = match (self.layout.option_lock, self.option_lock == Lock::Open) {
            (OptionLock::WriteEnableInCr, true) => OPTIONS_WRITABLE,
            (OptionLock::LockInCr, false) => OPTIONS_LOCKED,
            _ => 0,
        };
        self.control | option_bits | if self.lock == Lock::Open { 0 } else { self.layout.lock }
    }

    fn write_control(&mut self, data: Write, cx: &mut Context) {
        if self.lock != Lock::Open {
            return;
        }
        let layout = self.layout;
        let value = data.merge(self.read_control());
        self.control = value & layout.control_writable & !(layout.lock | OPTIONS_LOCKED);
        let (locks_options, changes_options) = match layout.option_lock {
            OptionLock::WriteEnableInCr => (value & OPTIONS_WRITABLE == 0, value & OPTION_PROGRAM_OR_ERASE != 0),
            OptionLock::LockInCr => (value & OPTIONS_LOCKED != 0, value & OPTION_START_OR_LAUNCH != 0),
            OptionLock::LockInOptcr => (false, false),
        };
        if changes_options {
            cx.report_unmodelled(OPTION_PROGRAMMING);
        }
        if locks_options {
            self.option_lock.close();
        }
        if value & layout.start != 0 {
            self.erase(cx);
        }
        if value & layout.lock != 0 {
            self.lock.close();
        }
    }

    fn write_option_control(&mut self, data: Write, cx: &mut Context) {
        if self.option_lock == Lock::Open && is_set(data.value, 1) {
            cx.report_unmodelled(OPTION_PROGRAMMING);
        }
        if is_set(data.value, 0) {
            self.option_lock.close();
        }
    }

    fn write_access_control(&mut self, data: Write, cx: &mut Context) {
        let (layout, value) = (self.layout, data.merge(self.read(ACR, cx)));
        self.access_control = value & layout.acr_writable | value << 1 & layout.prefetch_status;
        cx.wires.flash_latency = value & layout.latency;
        if layout.empty_flag != 0 {
            cx.wires.flash_seemed_empty = value & layout.empty_flag != 0;
        }
    }
}

fn stall_core(time: Time, cx: &mut Context) {
    if cx.master == Some(Master::Core) {
        cx.port.stall(time.cycles(cx.wires.clocks.ahb_hz));
    }
}

impl Behaviour for Flash {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let layout = self.layout;
        match offset {
            ACR => self.access_control | if cx.wires.flash_seemed_empty { layout.empty_flag } else { 0 },
            _ if offset == layout.sr => self.read_status(cx),
            _ if offset == layout.cr => self.read_control(),
            _ if offset == layout.options => {
                let is_locked = layout.option_lock == OptionLock::LockInOptcr && self.option_lock != Lock::Open;
                cx.chip.device.option_word(&cx.chip.options) | u32::from(is_locked)
            }
            _ if layout.erasing == Erasing::PageAt(offset) => self.erase_address,
            _ => layout.constants.iter().find(|row| row.0 == offset).map_or(0, |row| row.1),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let layout = self.layout;
        let option_keys = if layout.option_lock == OptionLock::WriteEnableInCr { KEYS } else { OPTION_KEYS };
        match offset {
            ACR => self.write_access_control(data, cx),
            _ if offset == layout.keyr => self.lock.turn(data.value, KEYS),
            _ if offset == layout.optkeyr => self.option_lock.turn(data.value, option_keys),
            _ if offset == layout.sr => self.status &= !(data.value & layout.clearable),
            _ if offset == layout.cr => self.write_control(data, cx),
            _ if layout.erasing == Erasing::PageAt(offset) => self.erase_address = data.merge(self.erase_address),
            _ if offset == layout.options && layout.option_lock == OptionLock::LockInOptcr => {
                self.write_option_control(data, cx);
            }
            _ => {}
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        cx.wires.flash_latency = 0;
        *self = Flash::new(self.layout);
    }

    fn advance(&mut self, cx: &mut Context) {
        if self.busy_until.is_some_and(|end| end <= cx.now) {
            self.finish();
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.busy_until
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(u32::from(
            self.status & self.layout.end_of_operation != 0 && self.control & self.layout.end_interrupt != 0,
        ))
    }
}
