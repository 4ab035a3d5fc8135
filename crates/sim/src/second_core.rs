//! The second core of an H7 or a WL.
//!
//! The first core leads. Whenever it passes a multiple of [`TURN`], the second takes its place in the machine and runs up
//! to that instant. Those instants are fixed, so the outcome does not depend on how a run is cut into slices.

use std::mem::swap;

use crate::cpu::{Boot, Cpu, Reset, State};
use crate::device::Device;
use crate::machine::Machine;
use crate::observations::ResetCause;
use crate::signals::CoreInput;
use crate::soc::CoreClock;
use crate::time::Time;

/// The most by which the second core lags.
const TURN: Time = Time::from_micros(40);

/// Outside its turn this holds the second core, and during it the first.
#[derive(Clone, PartialEq)]
pub struct OtherCore {
    pub cpu: Cpu,
    clock: CoreClock,
}

impl OtherCore {
    pub fn of(device: &Device) -> Option<Box<OtherCore>> {
        Some(Box::new(OtherCore { cpu: Cpu::new(device.cores.get(1)?.config), clock: CoreClock::default() }))
    }
}

fn start_of_turn(time: Time) -> Time {
    Time(time.0 - time.0 % TURN.0)
}

impl Machine {
    /// When the second core next needs a turn.
    pub fn next_turn(&self) -> Option<Time> {
        let OtherCore { cpu, clock } = self.state.other_core.as_deref()?;
        let idle = cpu.idle_cycles(&self.state.memory).filter(|_| clock.hz() > 0)?;
        Some(start_of_turn(clock.time_at(cpu.port.cycles().saturating_add(idle)).max(self.now())) + TURN)
    }

    /// Runs `action` with the second core in the first one's place, once it has caught up.
    pub fn as_second_core<R>(&mut self, action: impl FnOnce(&mut Machine) -> R) -> R {
        let (trace, until) = (self.trace.take(), start_of_turn(self.now()));
        // What is waiting is for the second core, and reaches it only after it has caught up.
        let inputs = std::mem::take(&mut self.state.soc.wires.for_other_core);
        self.exchange_cores();
        while self.state.soc.core_clock.time_at(self.state.cpu.port.cycles()) < until && !self.wants_reset() {
            self.run_core(until, &mut { u64::MAX });
        }
        self.deliver(inputs);
        let result = action(self);
        self.follow_own_clock();
        let inputs = std::mem::take(&mut self.state.soc.wires.for_other_core);
        self.exchange_cores();
        self.deliver(inputs);
        self.follow_own_clock();
        self.trace = trace;
        result
    }

    fn wants_reset(&mut self) -> bool {
        let wires = &mut self.state.soc.wires;
        wires.reset_request =
            wires.reset_request.or(self.state.cpu.take_reset_request().then_some(ResetCause::Software));
        wires.reset_request.is_some()
    }

    fn exchange_cores(&mut self) {
        let (soc, Some(other)) = (&mut self.state.soc, &mut self.state.other_core) else { return };
        swap(&mut self.state.cpu, &mut other.cpu);
        swap(&mut soc.core_clock, &mut other.clock);
        soc.wires.core = 1 - soc.wires.core;
        self.cache.select_core(soc.wires.core);
    }

    fn deliver(&mut self, inputs: Vec<CoreInput>) {
        inputs.into_iter().for_each(|input| input.reach(&mut self.state.cpu.port));
    }

    fn follow_own_clock(&mut self) {
        let (soc, cycles) = (&mut self.state.soc, self.state.cpu.port.cycles());
        let hz = soc.wires.core_hz(soc.wires.core);
        if hz != soc.core_clock.hz() {
            soc.core_clock.change(hz, cycles);
        }
    }

    /// Gives the second core a turn if it is due, or if anything that reaches it has changed.
    pub fn follow_second_core(&mut self) {
        let Some(OtherCore { cpu, clock }) = self.state.other_core.as_deref() else { return };
        let wires = &self.state.soc.wires;
        let may_boot = wires.second_core_may_boot || wires.option_bytes.starts_at_reset[1] == Some(true);
        let boots = cpu.state() == State::InReset && may_boot && !self.is_held();
        let work_starts =
            cpu.idle_cycles(&self.state.memory).map(|idle| clock.time_at(cpu.port.cycles().saturating_add(idle)));
        let is_due = clock.hz() > 0 && work_starts.is_some_and(|at| at < start_of_turn(self.now()));
        if is_due || boots || !wires.for_other_core.is_empty() || clock.hz() != wires.core_hz(1) {
            self.as_second_core(|second| {
                if boots {
                    second.boot_second_core(Reset::System);
                }
                second.state.cpu.set_clocked_in_sleep(second.state.soc.wires.debug.in_sleep);
            });
        }
        let is_awake = self.state.other_core.as_deref().is_some_and(|OtherCore { cpu, .. }| match cpu.state() {
            State::InReset => false,
            State::DeepSleep => cpu.idle_cycles(&self.state.memory) == Some(0),
            _ => true,
        });
        let wires = &mut self.state.soc.wires;
        if is_awake != std::mem::replace(&mut wires.second_core_is_awake, is_awake) {
            wires.changed = true;
            self.with_soc(|soc| soc.settle());
        }
    }

    fn boot_second_core(&mut self, kind: Reset) {
        let vector_table =
            self.state.soc.wires.option_bytes.boot_address[1].unwrap_or(self.device().cores[1].boot_address);
        self.state.cpu.set_boot(Boot { vector_table, trustzone: false });
        self.with_core(|cpu, bus| cpu.reset(bus, kind));
        self.state.soc.raised_lines().for_each(|irq| self.state.cpu.port.set_irq(irq, true));
    }

    /// Puts the second core in reset, where it stays until it may boot.
    pub fn reset_second_core(&mut self, kind: Reset) {
        let Some(other) = &mut self.state.other_core else { return };
        other.cpu.hold_in_reset();
        if kind == Reset::PowerOn {
            self.as_second_core(|second| {
                second.boot_second_core(kind);
                second.state.cpu.hold_in_reset();
            });
        }
    }
}
