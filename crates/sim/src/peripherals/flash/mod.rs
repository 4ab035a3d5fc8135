//! The flash controller: keys, locks, status and busy time ("Embedded flash memory" in each reference manual, and
//! PM0075). One engine serves every version, from the tables in `device/flash`.

mod erase;
mod fit;
pub mod layout;
mod lock;
mod option_bytes;
mod program;
mod protection;

use std::collections::{BTreeMap, BTreeSet};

pub use fit::fit;

use self::layout::{Erasing, Layout, Serves};
use self::lock::Lock;
use self::option_bytes::OptionBytes;
use self::program::WriteBuffer;
use super::{Behaviour, Context, Write};
use crate::cpu::Master;
use crate::device::FlashMap;
use crate::signals::Interrupts;
use crate::time::Time;

const ACR: u32 = 0x00;
const SECOND_BANK_BLOCK: u32 = 0x100;
/// Each read of a set busy flag costs the core this much time, so that the host need not run the polling loop.
const POLL_STRIDE: Time = Time::from_micros(200);

/// The state behind one of the layout's ports.
#[derive(Clone, Default, PartialEq)]
struct PortState {
    lock: Lock,
    status: u32,
    /// Without its lock bits and commands.
    control: u32,
    erase_address: u32,
    buffer: Option<WriteBuffer>,
    busy_until: Option<Time>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Flash {
    access_control: u32,
    ports: [PortState; 2],
    program_lock: Lock,
    option_lock: Lock,
    held: BTreeMap<u32, u32>,
    is_interrupting: bool,
    /// These two outlast a reset.
    options: OptionBytes,
    /// The flash words that read as erased, though their error-correcting code has been programmed.
    spent_words: BTreeSet<u32>,
}

fn map(cx: &Context) -> &'static FlashMap {
    &cx.chip.device.flash_map
}

fn layout(cx: &Context) -> &'static Layout {
    &map(cx).layout
}

impl Flash {
    /// Keeps a port busy for `time` with a change at `address`.
    fn occupy(&mut self, port: usize, address: u32, time: Time, cx: &mut Context) {
        let time = cx.chip.options.flash_time(time);
        let end = self.ports[port].busy_until.unwrap_or(cx.now) + time;
        self.ports[port].busy_until = Some(end);
        let banks = self.geometry(cx);
        let running_in = map(cx).unalias(cx.pc).and_then(|pc| banks.bank_at(pc));
        if running_in == Some(banks.bank_at(address).unwrap_or(0)) {
            // Code in the same bank cannot be fetched meanwhile.
            stall_core(end - cx.now, cx);
        }
    }

    fn fail(&mut self, port: usize, flag: u32, cx: &Context) {
        let (layout, port) = (layout(cx), &mut self.ports[port]);
        port.status |= flag;
        if port.control & layout.control.error_interrupts != 0 {
            port.status |= layout.status.any_error;
        }
        self.update_interrupt(layout);
    }

    fn update_interrupt(&mut self, Layout { status, control, .. }: &Layout) {
        let sources = [(status.end, control.end_interrupt), (status.errors(), control.error_interrupts)];
        let asks =
            |port: &PortState| sources.iter().any(|(flags, on)| port.status & flags != 0 && port.control & on != 0);
        self.is_interrupting = self.ports.iter().any(asks);
    }

    fn is_unlocked(&self, port: usize, layout: &Layout) -> bool {
        self.ports[if layout.ports[port].serves == Serves::SecondCore { 0 } else { port }].lock.is_open()
    }

    /// The port that has a register at `offset`. The secure one exists only while TrustZone is on.
    fn port_at(offset: u32, cx: &Context) -> Option<usize> {
        let layout = layout(cx);
        layout.ports.iter().position(|port| {
            ([port.key, port.status, port.control, port.clear].contains(&offset)
                || layout.erasing == Erasing::Address && offset == port.control + 4)
                && (port.serves != Serves::Secure || cx.wires.option_bytes.trustzone)
        })
    }

    fn read_port(&self, index: usize, offset: u32, cx: &mut Context) -> u32 {
        let (layout, state) = (layout(cx), &self.ports[index]);
        let port = &layout.ports[index];
        if offset == port.status {
            let waiting = if state.buffer.is_some() { layout.status.waiting } else { 0 };
            let Some(end) = state.busy_until else { return state.status | waiting | layout.status.idle };
            stall_core((end - cx.now).min(POLL_STRIDE), cx);
            state.status | waiting | layout.status.busy
        } else if offset == port.control {
            let shows_lock = port.serves != Serves::SecondCore && !state.lock.is_open();
            state.control | if shows_lock { layout.control.lock } else { 0 }
        } else if offset == port.key || offset == port.clear {
            0
        } else {
            state.erase_address
        }
    }

    fn write_port(&mut self, index: usize, offset: u32, data: Write, cx: &mut Context) {
        let layout = layout(cx);
        let (port, state) = (&layout.ports[index], &mut self.ports[index]);
        if offset == port.key {
            state.lock.turn(data.value, layout.keys);
        } else if offset == port.clear {
            state.status &= !data.value;
        } else if offset == port.control {
            self.write_control(index, data, cx);
        } else if offset != port.status {
            state.erase_address = data.merge(state.erase_address);
        }
    }

    fn write_control(&mut self, port: usize, data: Write, cx: &mut Context) {
        let (layout, options) = (layout(cx), &map(cx).options);
        if !self.is_unlocked(port, layout) {
            return;
        }
        let (bits, offset) = (&layout.control, layout.ports[port].control);
        let value = data.merge(self.ports[port].control);
        self.ports[port].control = value & !(bits.lock | bits.start | bits.force | options.commands_in(offset));
        if value & bits.force != 0 {
            self.flush_buffer(port, cx);
        } else if value & bits.program == 0 {
            self.ports[port].buffer = None;
        }
        if value & bits.start != 0 {
            self.start_erase(port, cx);
        }
        if value & bits.lock != 0 {
            if matches!(layout.programming, layout::Programming::HalfPages(_)) {
                // PELOCK resets PROG, DATA, FIX, ERASE and FPRG, and OpenOCD relies on that.
                self.ports[port].control &= !0x718;
            }
            self.ports[port].lock.close();
            self.program_lock.close();
            if options.latch.bit.offset == offset {
                self.option_lock.close();
            }
        }
    }

    fn write_access_control(&mut self, data: Write, cx: &mut Context) {
        let (bits, value) = (&layout(cx).access, data.merge(self.read(ACR, cx)));
        self.access_control = value & bits.writable | value << 1 & bits.prefetch_status;
        cx.wires.flash_latency = value & bits.latency;
        if bits.empty != 0 {
            cx.wires.flash_seemed_empty = value & bits.empty != 0;
        }
    }
}

fn stall_core(time: Time, cx: &mut Context) {
    if cx.master == Some(Master::Core) {
        cx.port.stall(time.cycles(cx.wires.clocks.ahb_hz));
    }
}

/// The first address of a register that has two.
fn fold(offset: u32, layout: &Layout) -> u32 {
    offset.checked_sub(SECOND_BANK_BLOCK).filter(|first| layout.repeated.contains(first)).unwrap_or(offset)
}

impl Behaviour for Flash {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let (layout, options) = (layout(cx), &map(cx).options);
        let offset = fold(offset, layout);
        let value = match Flash::port_at(offset, cx) {
            Some(port) => self.read_port(port, offset, cx),
            None if offset == ACR => {
                self.access_control | if cx.wires.flash_seemed_empty { layout.access.empty } else { 0 }
            }
            None => self.held.get(&offset).copied().unwrap_or_else(|| self.options.read(offset, options)),
        };
        let value = self.option_lock.show(&options.latch, offset, value);
        layout.program_latch.map_or(value, |latch| self.program_lock.show(&latch, offset, value))
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        // A read while busy stalls the core, so it is not free of effects.
        if self.deadline().is_some() { Time::ZERO } else { Time::NEVER }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let layout = layout(cx);
        let offset = fold(offset, layout);
        cx.note_flash_user();
        cx.report_if_set(layout.unmodelled, offset, data);
        if self.option_lock.is_open() {
            self.write_options(offset, data, cx);
        }
        match Flash::port_at(offset, cx) {
            Some(port) => self.write_port(port, offset, data, cx),
            None if offset == ACR => self.write_access_control(data, cx),
            None if layout.held.iter().any(|&(first, last)| (first..=last).contains(&offset)) => {
                let register = self.held.entry(offset).or_default();
                *register = data.merge(*register);
            }
            None => {}
        }
        self.option_lock.follow(&map(cx).options.latch, offset, data);
        if let Some(latch) = &layout.program_latch {
            self.program_lock.follow(latch, offset, data);
        }
        self.update_interrupt(layout);
    }

    fn reset(&mut self, cx: &mut Context) {
        let layout = layout(cx);
        let port = PortState { control: layout.control.reset, ..PortState::default() };
        *self = Flash {
            access_control: layout.access.reset,
            ports: [port.clone(), port],
            options: std::mem::take(&mut self.options),
            spent_words: std::mem::take(&mut self.spent_words),
            ..Flash::default()
        };
        cx.wires.flash_latency = layout.access.reset & layout.access.latency;
        if let Some(cause) = cx.wires.resetting {
            self.load_options_at_reset(cause, cx);
        }
    }

    fn advance(&mut self, cx: &mut Context) {
        let layout = layout(cx);
        for port in &mut self.ports {
            let has_ended = port.busy_until.take_if(|end| *end <= cx.now).is_some();
            if has_ended && (layout.status.always_ends || port.control & layout.control.end_interrupt != 0) {
                port.status |= layout.status.end;
            }
        }
        self.update_interrupt(layout);
    }

    fn deadline(&self) -> Option<Time> {
        self.ports.iter().filter_map(|port| port.busy_until).min()
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(self.is_interrupting.into())
    }
}
