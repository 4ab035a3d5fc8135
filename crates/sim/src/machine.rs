//! The whole chip: runs the core between the peripherals' events, and handles power, resets and low-power modes.

use super::cpu::{BusError, Cpu, Reset, Size, State};
use super::device::{BootMemory, Device, FLASH_BASE, Family};
use super::observations::{DebugPortOff, Gap, Moment, Observations, Polling, ResetCause, Unmodelled};
use super::options::{Options, ReadProtection};
use super::peripherals::wires::PowerMode;
use super::soc::Soc;
use super::time::{Time, earliest};

const PC: u32 = 15;
/// What one pass of the event loop costs the host, in instructions.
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

/// What RAM holds at power-on: the SplitMix64 sequence from a seed.
struct Noise(u64);

impl Noise {
    fn fill(&mut self, cells: &mut [u8]) {
        for cell in cells.as_chunks_mut::<8>().0 {
            self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
            let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
            let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
            *cell = (mixed ^ mixed >> 31).to_le_bytes();
        }
    }
}

pub struct Machine {
    pub cpu: Cpu,
    pub soc: Soc,
    pub resets: u64,
    /// Set when the debug logic loses power, for the debug port to notice.
    pub debug_power_was_lost: bool,
    is_powered: bool,
    reset_drivers: [bool; 2],
    noise: Noise,
}

impl Machine {
    pub fn new(device: &'static Device, options: Options) -> Machine {
        let mut machine = Machine {
            cpu: Cpu::new(device.core(), device.memory(&options)),
            noise: Noise(options.seed),
            soc: Soc::new(device, options),
            resets: 0,
            debug_power_was_lost: false,
            is_powered: true,
            reset_drivers: [false; 2],
        };
        machine.reset(ResetCause::PowerOn);
        machine.resets = 0;
        machine.soc.wires.recorder.restart(Time::ZERO);
        machine
    }

    pub fn device(&self) -> &'static Device {
        self.soc.wires.device
    }

    pub fn options(&self) -> &Options {
        &self.soc.wires.options
    }

    pub fn now(&self) -> Time {
        self.soc.now(&self.cpu.port)
    }

    /// Runs until `end`, or until about `work` instructions have been spent, and says whether it got there.
    /// Time in which the core is idle costs nothing.
    pub fn run_until(&mut self, end: Time, work: &mut u64) -> bool {
        self.run_while(end, work, |_| true)
    }

    /// The same, but also stops as soon as the core's state is not what `goes_on` wants.
    pub fn run_while(&mut self, end: Time, work: &mut u64, goes_on: impl Fn(State) -> bool) -> bool {
        while self.now() < end {
            if *work == 0 || !goes_on(self.cpu.state()) {
                return false;
            }
            let stop = self.soc.deadline().map_or(end, |deadline| deadline.min(end));
            let instructions = self.cpu.instructions();
            self.run_core(stop, *work);
            *work = work.saturating_sub(self.cpu.instructions() - instructions + WORK_PER_EVENT);
            self.soc.catch_up(&mut self.cpu.port);
            self.follow_core();
        }
        true
    }

    fn run_core(&mut self, stop: Time, work: u64) {
        if self.soc.clock().hz() == 0 {
            return self.soc.clock().wait_until(stop);
        }
        // A core that wakes from Stop must not run on before the chip has followed.
        let busy = if self.soc.wires.power_mode == PowerMode::Run { work } else { 0 };
        let affordable = self.cpu.idle_cycles().map_or(u64::MAX, |idle| idle.saturating_add(busy));
        let wanted = self.soc.clock().cycle_at(stop).saturating_sub(self.cpu.port.cycles());
        self.soc.run_ends = stop;
        self.cpu.run(&mut self.soc, wanted.min(affordable).max(1));
        self.soc.run_ends = Time::ZERO;
    }

    /// When the chip next does anything, if it is left alone.
    pub fn next_activity(&mut self) -> Option<Time> {
        let cycles = self.cpu.port.cycles();
        let clock = self.soc.clock();
        let core =
            self.cpu.idle_cycles().filter(|_| clock.hz() > 0).map(|idle| clock.time_at(cycles.saturating_add(idle)));
        earliest(core, self.soc.deadline())
    }

    /// Lets the chip follow what the core, the debugger or a watchdog has just done.
    pub fn follow_core(&mut self) {
        let by_software = self.cpu.take_reset_request().then_some(ResetCause::Software);
        if let Some(cause) = self.soc.wires.reset_request.take().or(by_software)
            && !self.is_held()
        {
            self.reset(cause);
        }
        let (state, now) = (self.cpu.state(), self.soc.pins.now());
        let wires = &mut self.soc.wires;
        let power_mode = match state {
            State::DeepSleep if wires.power_mode == PowerMode::Standby => PowerMode::Standby,
            State::DeepSleep if self.cpu.idle_cycles() == Some(0) => PowerMode::Run,
            State::DeepSleep if wires.deep_sleep_is_standby => PowerMode::Standby,
            State::DeepSleep => PowerMode::Stop,
            _ => PowerMode::Run,
        };
        self.cpu.set_clocked_in_sleep(wires.debug.in_sleep);
        if (power_mode, state == State::Halted) != (wires.power_mode, wires.is_halted) {
            (wires.power_mode, wires.is_halted, wires.changed) = (power_mode, state == State::Halted, true);
            wires.recorder.note_halted(wires.is_halted, now);
            self.soc.settle(&mut self.cpu.port);
        }
    }

    fn reset(&mut self, cause: ResetCause) {
        let moment = Moment { at: self.now(), pc: self.cpu.register(PC) };
        let wires = &mut self.soc.wires;
        let device = wires.device;
        let was_in_standby = wires.power_mode == PowerMode::Standby;
        let memory = &mut self.cpu.port.memory;
        if cause == ResetCause::PowerOn {
            let checks = device.family == Family::G0 || wires.options.empty_check;
            wires.flash_seemed_empty = checks && memory.read(FLASH_BASE, Size::Word) == Some(!0);
            wires.debugger_was_seen = false;
        }
        if cause == ResetCause::PowerOn || was_in_standby {
            for (base, length) in device.rams() {
                memory.bytes_mut(base, length).into_iter().for_each(|cells| self.noise.fill(cells));
            }
        }
        device.map_at_zero(BootMemory::chosen_by(wires), memory);
        let debug_loses_power = cause == ResetCause::PowerOn || was_in_standby && !wires.debug.in_standby;
        self.debug_power_was_lost |= debug_loses_power;
        self.soc.reset(cause, &mut self.cpu.port);
        self.cpu.reset(if debug_loses_power { Reset::PowerOn } else { Reset::System });
        if self.is_held() {
            self.cpu.hold_in_reset();
        } else {
            self.resets += 1;
            self.soc.wires.recorder.note_reset(cause, was_in_standby, moment);
        }
    }

    fn is_held(&self) -> bool {
        !self.is_powered || self.reset_is_low()
    }

    pub fn reset_is_low(&self) -> bool {
        self.reset_drivers.contains(&true)
    }

    pub fn drive_reset(&mut self, driver: ResetDriver, is_low: bool) {
        let was_low = self.reset_is_low();
        self.reset_drivers[driver as usize] = is_low;
        if self.reset_is_low() != was_low && self.is_powered {
            self.reset(ResetCause::Pin);
            self.follow_core();
        }
    }

    pub fn is_powered(&self) -> bool {
        self.is_powered
    }

    pub fn set_power(&mut self, on: bool) {
        if std::mem::replace(&mut self.is_powered, on) != on {
            self.power_cycle();
        }
    }

    pub fn power_cycle(&mut self) {
        self.reset(ResetCause::PowerOn);
        self.follow_core();
    }

    pub fn activity(&self) -> Activity {
        let hz = self.soc.wires.clocks.ahb_hz;
        match self.cpu.state() {
            _ if !self.is_powered => Activity::Off,
            State::InReset => Activity::Reset,
            State::DeepSleep => Activity::Stopped,
            State::Sleeping => Activity::Sleeping { hz },
            State::Running | State::Halted | State::LockedUp => Activity::Running { hz },
        }
    }

    /// Whether the debug port is powered, clocked and connected to its pins.
    pub fn answers_swd(&self) -> bool {
        self.is_powered && self.debug_port_off().is_none() && self.options().read_protection != ReadProtection::Level2
    }

    fn debug_port_off(&self) -> Option<DebugPortOff> {
        let wires = &self.soc.wires;
        self.soc.swd_pins_off().or(match wires.power_mode {
            PowerMode::Stop if !wires.debug.in_stop => Some(DebugPortOff::Stop),
            PowerMode::Standby if !wires.debug.in_standby => Some(DebugPortOff::Standby),
            _ => None,
        })
    }

    pub fn observations(&self) -> Observations {
        let (wires, now, pc) = (&self.soc.wires, self.now(), self.cpu.register(PC));
        let mut observations = wires.recorder.report(now, wires.crystal_hz, self.debug_port_off());
        observations.crystal_is_assumed = wires.crystal_is_assumed;
        // The firmware has jumped to the loop that stands in for the bootloader.
        if wires.device.is_boot_rom(pc) && BootMemory::chosen_by(wires) == BootMemory::Flash {
            let (gap, polling) = (Gap::whole("ST's bootloader"), Polling::Now);
            let used = Unmodelled {
                gap,
                reads: 1,
                writes: 0,
                address: pc,
                last_at: now,
                pc: Some(pc),
                polling,
                ended_in_read: true,
                moved_on: false,
            };
            observations.unmodelled.insert(0, used);
        }
        observations
    }

    pub fn debug_read(&mut self, address: u32, size: Size) -> Result<u32, BusError> {
        let result = self.cpu.debug_read(&mut self.soc, address, size);
        self.follow_debugger(address);
        result
    }

    pub fn debug_write(&mut self, address: u32, size: Size, value: u32) -> Result<(), BusError> {
        let result = self.cpu.debug_write(&mut self.soc, address, size, value);
        self.follow_debugger(address);
        result
    }

    fn follow_debugger(&mut self, address: u32) {
        // Plain memory has no consequences, and most traffic goes there.
        if address >= 0x4000_0000 {
            self.soc.catch_up(&mut self.cpu.port);
            if self.cpu.take_reset_request() {
                self.soc.wires.reset_request = Some(ResetCause::Debugger);
            }
            self.follow_core();
        }
    }
}
