//! The flash controller: keys, locks, status and busy time. Option bytes can be read but not changed.

mod array;
mod layout;

use self::layout::Layout;
use super::{Context, Peripheral, Write, is_set};
use crate::cpu::Master;
use crate::device::{Family, option_word};
use crate::time::Time;

const ACR: u32 = 0x00;
const F1_AR: u32 = 0x14;
const F1_WRPR: u32 = 0x20;
const F1_OPTION_OPERATIONS: u32 = 0x30;
const F1_OPTIONS_UNLOCKED: u32 = 1 << 9;
const G_OPTIONS_LOCKED: u32 = 1 << 30;
const G_OPTION_OPERATIONS: u32 = 1 << 17 | 1 << 27;
const G_WRITE_PROTECTION: [u32; 2] = [0x2C, 0x30];
const G0_EMPTY: u32 = 16;
const KEYS: [u32; 2] = [0x4567_0123, 0xCDEF_89AB];
const OPTION_KEYS: [u32; 2] = [0x0819_2A3B, 0x4C5D_6E7F];
const OPTION_PROGRAMMING: &str = "option byte programming";
/// A core that polls the busy flag is moved on by this much for each look, which spares the host the loop.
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

pub struct Flash {
    family: Family,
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
    pub fn new(family: Family) -> Flash {
        let layout = layout::of(family);
        Flash {
            family,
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
        if !cx.wires.options.real_flash_times {
            return self.finish();
        }
        let end = self.busy_until.unwrap_or(cx.now) + time;
        self.busy_until = Some(end);
        let address = cx.port.instruction_address();
        if cx.wires.device.flash().contains(&address) {
            // Code that runs from flash cannot be fetched meanwhile.
            stall_core(end - cx.now, cx);
        }
    }

    fn finish(&mut self) {
        self.busy_until = None;
        if self.family == Family::F1 || self.control & self.layout.end_interrupt != 0 {
            self.status |= self.layout.end_of_operation;
        }
    }

    fn read_status(&self, cx: &mut Context) -> u32 {
        let Some(end) = self.busy_until else { return self.status };
        stall_core((end - cx.now).min(POLL_STRIDE), cx);
        self.status | self.layout.busy
    }

    fn read_control(&self) -> u32 {
        let option_bits = match (self.family, self.option_lock) {
            (Family::F1, Lock::Open) => F1_OPTIONS_UNLOCKED,
            (Family::F1 | Family::F4, _) | (_, Lock::Open) => 0,
            _ => G_OPTIONS_LOCKED,
        };
        self.control | option_bits | if self.lock == Lock::Open { 0 } else { self.layout.lock }
    }

    fn write_control(&mut self, data: Write, cx: &mut Context) {
        if self.lock != Lock::Open {
            return;
        }
        let layout = self.layout;
        let value = data.merge(self.read_control());
        self.control = value & layout.control_writable & !(layout.lock | G_OPTIONS_LOCKED);
        let (locks_options, changes_options) = match self.family {
            Family::F1 => (value & F1_OPTIONS_UNLOCKED == 0, value & F1_OPTION_OPERATIONS != 0),
            Family::F4 => (false, false),
            Family::G0 | Family::G4 => (value & G_OPTIONS_LOCKED != 0, value & G_OPTION_OPERATIONS != 0),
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

    fn write_f4_options(&mut self, data: Write, cx: &mut Context) {
        if self.option_lock == Lock::Open && is_set(data.value, 1) {
            cx.report_unmodelled(OPTION_PROGRAMMING);
        }
        if is_set(data.value, 0) {
            self.option_lock.close();
        }
    }

    fn write_access_control(&mut self, data: Write, cx: &mut Context) {
        let value = data.merge(self.read(ACR, cx));
        self.access_control = match self.family {
            // PRFTBS follows PRFTBE.
            Family::F1 => value & 0x1F | (value & 0x10) << 1,
            Family::F4 => value & 0x1F0F,
            Family::G0 | Family::G4 => value & 0x4_7F0F,
        };
        cx.wires.flash_latency = self.access_control & if self.family == Family::F1 { 7 } else { 15 };
        if self.family == Family::G0 {
            cx.wires.flash_seemed_empty = is_set(value, G0_EMPTY);
        }
    }
}

fn stall_core(time: Time, cx: &mut Context) {
    if cx.master == Master::Core {
        cx.port.stall(time.cycles(cx.wires.clocks.ahb_hz));
    }
}

impl Peripheral for Flash {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let layout = self.layout;
        match (self.family, offset) {
            (Family::G0, ACR) => self.access_control | u32::from(cx.wires.flash_seemed_empty) << G0_EMPTY,
            (_, ACR) => self.access_control,
            _ if offset == layout.sr => self.read_status(cx),
            _ if offset == layout.cr => self.read_control(),
            _ if offset == layout.options => {
                let is_locked = self.family == Family::F4 && self.option_lock != Lock::Open;
                option_word(self.family, &cx.wires.options) | u32::from(is_locked)
            }
            (Family::F1, F1_AR) => self.erase_address,
            (Family::F1, F1_WRPR) => !0,
            // An area that starts after its end protects nothing.
            (Family::G0 | Family::G4, 0x24) => 0xFF,
            (Family::G0 | Family::G4, _) if G_WRITE_PROTECTION.contains(&offset) => 0x3F,
            _ => 0,
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let layout = self.layout;
        match (self.family, offset) {
            (_, ACR) => self.write_access_control(data, cx),
            _ if offset == layout.keyr => self.lock.turn(data.value, KEYS),
            (Family::F1, _) if offset == layout.optkeyr => self.option_lock.turn(data.value, KEYS),
            _ if offset == layout.optkeyr => self.option_lock.turn(data.value, OPTION_KEYS),
            _ if offset == layout.sr => self.status &= !(data.value & layout.clearable),
            _ if offset == layout.cr => self.write_control(data, cx),
            (Family::F1, F1_AR) => self.erase_address = data.merge(self.erase_address),
            (Family::F4, _) if offset == layout.options => self.write_f4_options(data, cx),
            _ => {}
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        cx.wires.flash_latency = 0;
        *self = Flash::new(self.family);
    }

    fn advance(&mut self, cx: &mut Context) {
        if self.busy_until.is_some_and(|end| end <= cx.now) {
            self.finish();
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.busy_until
    }

    fn interrupts(&self) -> u32 {
        u32::from(self.status & self.layout.end_of_operation != 0 && self.control & self.layout.end_interrupt != 0)
    }
}
