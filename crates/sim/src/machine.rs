//! The whole chip: runs the core between the peripherals' events, and handles power, resets and low-power modes.
//!
//! A machine has four parts. The [`Description`] never changes. The [`MachineState`] is a plain value, and alone decides
//! what happens next. The cache only makes that faster, and the logs only record it.

use std::sync::Arc;

use crate::cpu::{Boot, Bus, BusError, Cache, CachedMemory, Cpu, Reset, Size, State, Trace};
use crate::debug_port::DebugPort;
use crate::device::{BootMemory, Description, Device, FLASH_BASE};
use crate::dice::Dice;
use crate::history::{DebugAccess, History, Input};
use crate::logs::Logs;
use crate::memory::Memory;
use crate::observations::{DebugPortOff, Moment, Observations, ResetCause, Unmodelled};
use crate::options::Options;
use crate::second_board::Partner;
use crate::second_core::OtherCore;
use crate::signals::PowerMode;
use crate::soc::{Peripherals, Soc, SocState};
use crate::time::{Time, earliest};

const PC: u32 = 15;
/// What one pass of the event loop costs the host, counted as this many cycles.
const WORK_PER_EVENT: u64 = 20;

/// What the chip is doing, as far as its supply current goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Off,
    Reset,
    Running { hz: u32 },
    Sleeping { hz: u32 },
    Stopped,
}

/// Who can pull NRST low.
#[derive(Clone, Copy)]
pub enum ResetDriver {
    Probe,
    Bench,
}

/// The core, memory, peripherals, pins, debug port, instruments and time of a board.
#[derive(Clone, PartialEq)]
pub struct MachineState {
    pub(crate) cpu: Cpu,
    pub(crate) other_core: Option<Box<OtherCore>>,
    pub(crate) memory: Memory,
    pub(crate) soc: SocState,
    pub(crate) debug_port: DebugPort,
    pub(crate) partner: Option<Box<Partner>>,
    is_powered: bool,
    reset_drivers: [bool; 2],
    /// What RAM will hold at the next power-on.
    noise: Dice,
}

pub struct Machine {
    pub chip: Arc<Description>,
    pub state: MachineState,
    pub logs: Logs,
    pub trace: Option<Trace>,
    pub cache: Box<Cache>,
    pub history: History,
}

impl Machine {
    pub fn new(device: &'static Device, options: Options) -> Machine {
        let chip = Arc::new(Description::new(device, options));
        let state = MachineState {
            cpu: Cpu::new(device.core()),
            other_core: OtherCore::of(device),
            memory: device.memory(&chip.options),
            soc: SocState::new(&chip),
            debug_port: DebugPort::new(device.family.has_jtag),
            partner: None,
            is_powered: true,
            reset_drivers: [false; 2],
            noise: Dice(chip.options.seed),
        };
        let mut machine = Machine::resuming(chip, state);
        machine.with_soc(|soc| device.program_factory_data(&soc.chip.options, &mut soc.memory));
        machine.reset(ResetCause::PowerOn);
        machine.follow_core();
        machine.logs = Logs::default();
        machine
    }

    /// A machine in this state, with nothing cached, logged or observed.
    pub(crate) fn resuming(chip: Arc<Description>, state: MachineState) -> Machine {
        Machine { chip, state, logs: Logs::default(), trace: None, cache: Box::default(), history: History::default() }
    }

    /// A copy of the state that shares its memory pages with the machine until either writes to them.
    pub fn checkpoint(&mut self) -> MachineState {
        self.state.memory.share();
        self.state.clone()
    }

    /// A second machine in the same state, with an empty cache and no trace.
    pub fn fork(&mut self) -> Machine {
        self.state.memory.share();
        self.copy()
    }

    pub(crate) fn copy(&self) -> Machine {
        Machine { logs: self.logs.clone(), ..Machine::resuming(Arc::clone(&self.chip), self.state.clone()) }
    }

    pub fn device(&self) -> &'static Device {
        self.chip.device
    }

    pub fn options(&self) -> &Options {
        &self.chip.options
    }

    pub fn now(&self) -> Time {
        self.state.soc.now()
    }

    /// Lends the core its bus.
    pub fn with_core<R>(&mut self, action: impl FnOnce(&mut Cpu, &mut Bus) -> R) -> R {
        let MachineState { cpu, memory, soc, .. } = &mut self.state;
        self.history.was_lent = true;
        if let Some(spy) = &mut self.cache.spy {
            spy.turn = (soc.wires.core, soc.core_clock.clone(), soc.now());
        }
        let devices = &mut Peripherals { chip: &self.chip, state: soc, logs: &mut self.logs };
        action(
            cpu,
            &mut Bus { memory: CachedMemory::new(memory, &mut self.cache), devices, trace: self.trace.as_mut() },
        )
    }

    pub fn with_soc<R>(&mut self, action: impl FnOnce(&mut Soc) -> R) -> R {
        let MachineState { cpu, memory, soc, .. } = &mut self.state;
        self.history.was_lent = true;
        let (pc, memory) = (cpu.register(PC), CachedMemory::new(memory, &mut self.cache));
        let (chip, logs) = (&*self.chip, &mut self.logs);
        action(&mut Soc { chip, state: soc, logs, port: &mut cpu.port, memory, master: None, pc })
    }

    /// Runs until `end`, or until about `work` cycles have been executed, and returns whether it got there.
    /// Sleep and skipped loops cost nothing.
    pub fn run_until(&mut self, end: Time, work: &mut u64) -> bool {
        self.run_recorded(work, |machine, work| {
            let Some(mut partner) = machine.state.partner.take() else { return machine.run_alone(end, work) };
            let has_arrived = machine.run_beside(&mut partner, end, work);
            machine.state.partner = Some(partner);
            has_arrived
        })
    }

    /// Also stops at an edge that a second board must be told of.
    pub(crate) fn run_alone(&mut self, end: Time, work: &mut u64) -> bool {
        while self.now() < end {
            if *work == 0 || self.state.soc.pins.has_exported() {
                return false;
            }
            let stop = earliest(self.state.soc.deadline(), self.next_turn()).map_or(end, |next| next.min(end));
            self.run_core(stop, work);
            *work = work.saturating_sub(WORK_PER_EVENT);
            self.with_soc(|soc| soc.catch_up());
            self.follow_core();
        }
        true
    }

    pub fn run_core(&mut self, stop: Time, work: &mut u64) {
        let MachineState { cpu, memory, soc, .. } = &mut self.state;
        if soc.core_clock.hz() == 0 {
            return soc.core_clock.wait_until(stop);
        }
        // A core that wakes from Stop must not run on before the rest of the chip has woken too.
        let is_awake = soc.wires.power_mode == PowerMode::Run;
        let allowed = if is_awake { u64::MAX } else { cpu.idle_cycles(memory).unwrap_or(u64::MAX) };
        let wanted = soc.core_clock.cycle_at(stop).saturating_sub(cpu.port.cycles());
        soc.run_ends = stop;
        self.with_core(|cpu, bus| cpu.run_within(bus, wanted.min(allowed).max(1), work));
        self.state.soc.run_ends = Time::ZERO;
    }

    /// When the chip next does anything, if it is left alone.
    pub fn next_activity(&self) -> Option<Time> {
        let MachineState { cpu, memory, soc, .. } = &self.state;
        let idle = cpu.idle_cycles(memory).filter(|_| soc.core_clock.hz() > 0);
        earliest(
            idle.map(|idle| soc.core_clock.time_at(cpu.port.cycles().saturating_add(idle))),
            earliest(soc.deadline(), self.next_turn()),
        )
    }

    /// Carries out a reset that has been asked for, and follows the core into or out of a halt or a low-power mode.
    pub fn follow_core(&mut self) {
        if self.state.soc.wires.core != 0 {
            return;
        }
        if let Some(on) = self.state.soc.bench.supply_request.take() {
            self.set_power(on);
        }
        self.follow_second_core();
        let by_software = self.state.cpu.take_reset_request().then_some(ResetCause::Software);
        if let Some(cause) = self.state.soc.wires.reset_request.take().or(by_software)
            && !self.is_held()
        {
            self.reset(cause);
            self.follow_second_core();
        }
        let MachineState { cpu, memory, soc, .. } = &mut self.state;
        let (wires, is_halted) = (&mut soc.wires, cpu.state() == State::Halted);
        let power_mode = match cpu.state() {
            State::DeepSleep if wires.power_mode == PowerMode::Standby => PowerMode::Standby,
            State::DeepSleep if cpu.idle_cycles(memory) == Some(0) || wires.second_core_is_awake => PowerMode::Run,
            State::DeepSleep if wires.deep_sleep_is_standby => PowerMode::Standby,
            State::DeepSleep => PowerMode::Stop,
            _ => PowerMode::Run,
        };
        cpu.set_clocked_in_sleep(wires.debug.in_sleep);
        if (power_mode, is_halted) != (wires.power_mode, wires.is_halted) {
            (wires.power_mode, wires.is_halted, wires.changed) = (power_mode, is_halted, true);
            self.logs.recorder.note_halted(is_halted, soc.now());
            self.with_soc(|soc| soc.settle());
            self.follow_second_core();
        }
    }

    fn reset(&mut self, cause: ResetCause) {
        if matches!(cause, ResetCause::PowerOn | ResetCause::Pin | ResetCause::Debugger) {
            self.state.partner.iter_mut().for_each(|partner| partner.hold());
        }
        let moment = Moment { at: self.now(), pc: self.state.cpu.register(PC) };
        self.note_coming_reset(cause, self.state.soc.wires.power_mode == PowerMode::Standby);
        // A seeded cut spares the debug port, so that the run is watched from the first instruction after it.
        let is_seeded_cut = self.vary(cause);
        let (device, is_power_on) = (self.device(), cause == ResetCause::PowerOn);
        let MachineState { memory, soc: SocState { wires, .. }, debug_port, noise, .. } = &mut self.state;
        let mut memory = CachedMemory::new(memory, &mut self.cache);
        let was_in_standby = wires.power_mode == PowerMode::Standby;
        if is_power_on {
            let checks = device.family.checks_for_empty_flash || self.chip.options.empty_check;
            let erased = u32::from_le_bytes([device.flash_map.layout.erased_byte(); 4]);
            wires.flash_seemed_empty = checks && memory.read(FLASH_BASE, Size::Word) == Some(erased);
            wires.debugger_was_seen = false;
        }
        if is_power_on || was_in_standby {
            for (base, length) in device.rams_but(if is_power_on { 0..0 } else { wires.retained_ram.clone() }) {
                memory.change(base, length, |cells| noise.fill(cells));
            }
        }
        let boot = self.chip.boot_memory(wires);
        device.map_at_zero(boot, &mut memory);
        let debug_loses_power = is_power_on && !is_seeded_cut || was_in_standby && !wires.debug.in_standby;
        if debug_loses_power {
            *debug_port = DebugPort::new(device.family.has_jtag);
        }
        self.with_soc(|soc| soc.reset(cause));
        let options = self.state.soc.wires.option_bytes;
        let vector_table = match options.boot_address[0].unwrap_or(device.cores[0].boot_address) {
            1.. if boot == BootMemory::Rom => device.boot_rom().start,
            address => address,
        };
        self.state.cpu.set_boot(Boot { vector_table, trustzone: options.trustzone });
        let kind = if debug_loses_power { Reset::PowerOn } else { Reset::System };
        self.with_core(|cpu, bus| {
            cpu.reset(bus, kind);
            cpu.tell_checker(bus, |checker, core| checker.reset(core, is_power_on));
        });
        self.cache.count_starts_at(self.state.cpu.register(PC));
        self.reset_second_core(kind);
        if self.is_held() {
            self.state.cpu.hold_in_reset();
        } else {
            self.logs.resets += 1;
            self.logs.recorder.note_reset(cause, was_in_standby, moment);
        }
    }

    pub fn is_held(&self) -> bool {
        !self.is_powered() || self.reset_is_low()
    }

    pub fn reset_is_low(&self) -> bool {
        self.state.reset_drivers.contains(&true)
    }

    pub fn drive_reset(&mut self, driver: ResetDriver, is_low: bool) {
        let was_low = self.reset_is_low();
        self.state.reset_drivers[driver as usize] = is_low;
        if self.reset_is_low() != was_low && self.is_powered() {
            self.reset(ResetCause::Pin);
            self.follow_core();
        }
    }

    pub fn is_powered(&self) -> bool {
        self.state.is_powered
    }

    pub fn set_power(&mut self, on: bool) {
        if std::mem::replace(&mut self.state.is_powered, on) != on {
            self.power_cycle();
        }
    }

    pub fn power_cycle(&mut self) {
        self.reset(ResetCause::PowerOn);
        self.follow_core();
    }

    pub fn activity(&self) -> Activity {
        let hz = self.state.soc.wires.clocks.core_hz[0];
        match self.state.cpu.state() {
            _ if !self.is_powered() => Activity::Off,
            State::InReset => Activity::Reset,
            State::DeepSleep => Activity::Stopped,
            State::Sleeping => Activity::Sleeping { hz },
            State::Running | State::Halted | State::LockedUp => Activity::Running { hz },
        }
    }

    /// What the firmware has done to stop the debug port from answering.
    pub fn debug_port_off(&self) -> Option<DebugPortOff> {
        let soc = &self.state.soc;
        soc.swd_pins_off(&self.chip).or(match soc.wires.power_mode {
            PowerMode::Stop if !soc.wires.debug.in_stop => Some(DebugPortOff::Stop),
            PowerMode::Standby if !soc.wires.debug.in_standby => Some(DebugPortOff::Standby),
            _ => None,
        })
    }

    pub fn observations(&self) -> Observations {
        let (wires, at, pc) = (&self.state.soc.wires, self.now(), self.state.cpu.register(PC));
        let mut observations = self.logs.recorder.report(at, wires.crystal_hz, self.debug_port_off());
        observations.unmodelled.extend(self.state.partner.iter().flat_map(|partner| partner.unmodelled()));
        observations.starts = self.cache.starts;
        observations.failed_store = self.state.cpu.failed_store;
        observations.crystal_is_assumed = wires.crystal_is_assumed;
        if self.device().is_boot_rom(pc) && self.chip.boot_memory(wires) == BootMemory::Flash {
            observations.unmodelled.insert(0, Unmodelled::bootloader(Moment { at, pc }));
        }
        observations
    }

    /// A word of memory as the core would read it. None where reading might have an effect.
    pub fn peek(&mut self, address: u32) -> Option<u32> {
        self.state.cpu.peek(&self.state.memory, address, Size::Word)
    }

    /// A read, or with a `value` a write, by a debugger that sees all that the core does.
    pub fn debug_access(&mut self, address: u32, size: Size, value: Option<u32>) -> Result<u32, BusError> {
        const SECURE_AND_CACHEABLE: u32 = 0x0B00_0000;
        self.debug_access_with(SECURE_AND_CACHEABLE, address, size, value)
    }

    /// The same with the attributes in an access port's CSW.
    pub fn debug_access_with(
        &mut self,
        csw: u32,
        address: u32,
        size: Size,
        value: Option<u32>,
    ) -> Result<u32, BusError> {
        self.recorded(|machine| {
            if value.is_some() || machine.state.memory.find(address, 1).is_none() {
                let core = machine.state.soc.wires.core as u8;
                machine.log_input(Input::Access(DebugAccess { core, csw, address, size, value }), 0);
            }
            machine.carry_out_access(csw, address, size, value)
        })
    }

    fn carry_out_access(&mut self, csw: u32, address: u32, size: Size, value: Option<u32>) -> Result<u32, BusError> {
        self.state.cpu.set_debug_csw(csw);
        let result = self.with_core(|cpu, bus| match value {
            Some(value) => cpu.debug_write(bus, address, size, value).map(|()| value),
            None => cpu.debug_read(bus, address, size),
        });
        // An access to plain memory has no consequences, and most traffic goes there.
        if address >= 0x4000_0000 {
            self.with_soc(|soc| soc.catch_up());
            if self.state.cpu.take_reset_request() {
                self.state.soc.wires.reset_request = Some(ResetCause::Debugger);
            }
            self.follow_core();
        }
        result
    }
}
