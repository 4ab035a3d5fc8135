//! Everything around the core: the peripherals, the signals between them, and the order of their events in time.

mod bus;
mod clock;
mod dma;
mod observe;

pub use bus::Peripherals;

pub use self::clock::CoreClock;
use crate::cpu::{CachedMemory, Master, Port, Size};
use crate::device::{Description, Slot};
use crate::instruments::Bench;
use crate::logs::Logs;
use crate::observations::{Gap, ResetCause, VoltageRange};
use crate::peripherals::{Context, Peripheral};
use crate::pins::{Listener, Pins};
use crate::signals::{CoreInput, DmaLines, Interrupts, Irq, PeripheralId, PowerMode, Wires};
use crate::time::{Time, earliest};

/// The most edges handled at one instant, so that an oscillating circuit cannot stop time.
const MOST_EDGES_AT_ONCE: usize = 10_000;
/// How long an overdue deadline is put off, for the same reason.
const LEAST_STEP: Time = Time(10_000);

/// A peripheral, with its inputs and outputs as they were when it last ran.
#[derive(Clone, PartialEq)]
struct Fitted {
    peripheral: Peripheral,
    clock_hz: u32,
    is_held_in_reset: bool,
    deadline: Option<Time>,
    interrupts: Interrupts,
    dma_lines: DmaLines,
    gap: Option<Gap>,
}

#[derive(Clone, Default, PartialEq)]
pub struct SocState {
    pub pins: Pins,
    pub bench: Bench,
    pub wires: Wires,
    pub core_clock: CoreClock,
    /// When the core's present run stops. An event that comes sooner cuts the run short.
    pub run_ends: Time,
    /// One for each slot of the description.
    fitted: Vec<Fitted>,
    /// How many outputs hold each interrupt line of each core high.
    raised: Vec<Vec<u8>>,
    /// HCLK, the flash latency and the voltage range, when they were last compared.
    flash_timing: (u32, u32, VoltageRange),
    peripheral_deadline: Option<Time>,
    deadlines_changed: bool,
    dma_may_have_work: bool,
    dma_resumes: Option<Time>,
    deadline: Option<Time>,
}

impl SocState {
    pub fn new(chip: &Description) -> SocState {
        let fit = |slot: &Slot| Fitted {
            peripheral: slot.model.clone(),
            clock_hz: 0,
            is_held_in_reset: false,
            deadline: None,
            interrupts: Interrupts::default(),
            dma_lines: DmaLines::default(),
            gap: None,
        };
        let crystal_hz = chip.options.hse_hz.unwrap_or(chip.device.family.hse_hz);
        SocState {
            pins: Pins::new(&chip.device.functions),
            wires: Wires {
                has_second_core: chip.device.cores.len() > 1,
                crystal_hz,
                crystal_is_assumed: chip.options.hse_hz.is_none(),
                ..Wires::default()
            },
            fitted: chip.slots.iter().map(fit).collect(),
            raised: chip.device.cores.iter().map(|core| vec![0; core.config.interrupts.into()]).collect(),
            ..SocState::default()
        }
    }

    /// The chip's time. While the core runs it moves on at each access to a peripheral.
    pub fn now(&self) -> Time {
        self.pins.now()
    }

    /// The interrupt lines that are high, of the core whose turn it is.
    pub fn raised_lines(&self) -> impl Iterator<Item = Irq> {
        (0..).zip(&self.raised[self.wires.core]).filter(|(_, holders)| **holders > 0).map(|(number, _)| Irq(number))
    }

    /// The time of the next event.
    pub fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    fn clock_hz(&self, slot: &Slot) -> u32 {
        let wires = &self.wires;
        let rate = wires.clocks.rate(slot.clock);
        let is_frozen = wires.is_halted && wires.debug.frozen.is_set(slot.freeze);
        let is_stopped = wires.clocks_are_stopped() && !rate.runs_in_stop;
        let is_gated = !slot.is_always_clocked && !wires.clocks.is_open(slot.gate);
        if is_frozen || is_stopped || is_gated { 0 } else { rate.whole_hz() }
    }
}

/// The parts of a machine that peripherals work on, borrowed for one access or event.
pub struct Soc<'a> {
    pub chip: &'a Description,
    pub state: &'a mut SocState,
    pub logs: &'a mut Logs,
    pub port: &'a mut Port,
    pub memory: CachedMemory<'a>,
    /// Who makes the access under way, if there is one.
    pub master: Option<Master>,
    /// Where the core is.
    pub pc: u32,
}

impl Soc<'_> {
    /// Runs every event, in order, up to the time that the core has reached.
    pub fn catch_up(&mut self) {
        // The core that lags sees the peripherals as the other has left them.
        let now = self.state.core_clock.time_at(self.port.cycles()).max(self.state.now());
        while let Some(at) = self.state.deadline.filter(|&at| at <= now && at < Time::NEVER) {
            self.state.pins.advance(at);
            if self.state.bench.deadline().is_some_and(|due| due <= at) {
                self.state.bench.advance(&mut self.state.pins);
            }
            self.deliver_edges();
            for id in self.chip.ids() {
                if self.state.fitted[id.0].deadline.is_some_and(|due| due <= at) {
                    self.call(id, |_, _| {});
                }
            }
            self.state.dma_may_have_work |= self.state.dma_resumes.take_if(|due| *due <= at).is_some();
            self.settle();
        }
        self.state.pins.advance(now);
    }

    /// Lets the chip react to what the bench has just done.
    pub fn follow_bench(&mut self) {
        self.state.bench.advance(&mut self.state.pins);
        self.deliver_edges();
        self.chip.ids().for_each(|id| self.call(id, |_, _| {}));
        self.settle();
    }

    pub fn reset(&mut self, cause: ResetCause) {
        self.state.wires.resetting = Some(cause);
        self.state.pins.release_lines();
        // The option bytes are loaded first, because other peripherals start as they say.
        let (chip, flash) = (self.chip, self.chip.flash_controller);
        flash.into_iter().chain(chip.ids().filter(|id| Some(*id) != flash)).for_each(|id| self.reset_peripheral(id));
        let wires = &mut self.state.wires;
        (wires.resetting, wires.reset_request, wires.power_mode, wires.changed) = (None, None, PowerMode::Run, true);
        self.check_wait_states();
        self.settle();
    }

    /// Follows up the consequences of an access or an event, and finds the next deadline.
    pub fn settle(&mut self) {
        self.follow_wires();
        // What a transfer does to a pin can raise another request.
        for _ in 0..4 {
            if !std::mem::take(&mut self.state.dma_may_have_work) {
                break;
            }
            self.run_dma();
            self.follow_wires();
        }
        let state = &mut *self.state;
        if std::mem::take(&mut state.deadlines_changed) {
            state.peripheral_deadline = state.fitted.iter().filter_map(|fitted| fitted.deadline).min();
        }
        let inside = earliest(state.peripheral_deadline, state.dma_resumes);
        let outside = earliest(state.pins.deadline(), state.bench.deadline());
        let now = state.now();
        state.deadline = earliest(inside, outside).map(|at| if at > now { at } else { now + LEAST_STEP });
        if state.deadline.is_some_and(|at| at < state.run_ends)
            || state.wires.reset_request.is_some()
            || state.pins.has_exported()
        {
            self.port.end_run();
        }
    }

    fn follow_wires(&mut self) {
        self.deliver_edges();
        self.deliver_triggers();
        while std::mem::take(&mut self.state.wires.changed) | self.state.pins.take_rerouted() {
            self.distribute_clocks();
            self.deliver_edges();
            self.deliver_triggers();
        }
    }

    fn deliver_triggers(&mut self) {
        for _ in 0..MOST_EDGES_AT_ONCE {
            let Some((id, trigger)) = self.state.wires.triggers.take() else { return };
            self.call(id, |peripheral, cx| peripheral.on_trigger(trigger, cx));
            self.state.dma_may_have_work |= self.chip.slot(id).is_dma();
            self.deliver_edges();
        }
    }

    fn distribute_clocks(&mut self) {
        let core_hz = self.state.wires.core_hz(self.state.wires.core);
        if core_hz != self.state.core_clock.hz() {
            self.state.core_clock.change(core_hz, self.port.cycles());
            self.port.end_run();
        }
        for id in self.chip.ids() {
            let slot = self.chip.slot(id);
            let clock_hz = self.state.clock_hz(slot);
            let is_held = self.state.wires.clocks.holds_in_reset(slot.gate);
            if is_held != std::mem::replace(&mut self.state.fitted[id.0].is_held_in_reset, is_held) && is_held {
                self.reset_peripheral(id);
            }
            if clock_hz != self.state.fitted[id.0].clock_hz {
                // It catches up at the old rate first.
                self.call(id, |_, _| {});
                self.state.fitted[id.0].clock_hz = clock_hz;
                self.state.dma_may_have_work = true;
            } else if !self.state.wires.clocks.is_open(slot.gate) {
                continue;
            }
            self.call(id, |peripheral, cx| peripheral.rewire(cx));
        }
    }

    #[inline]
    fn deliver_edges(&mut self) {
        if self.state.pins.has_notices() {
            self.deliver_waiting_edges();
        }
    }

    #[inline(never)]
    fn deliver_waiting_edges(&mut self) {
        for _ in 0..MOST_EDGES_AT_ONCE {
            match self.state.pins.take_notice() {
                None => return,
                Some((Listener::Bench, edge)) => self.state.bench.on_edge(edge, &mut self.state.pins),
                Some((Listener::Parts, edge)) => self.state.bench.parts.on_edge(edge, &mut self.state.pins),
                Some((Listener::Peripheral(id), edge)) => self.call(id, |peripheral, cx| peripheral.on_edge(edge, cx)),
            }
        }
    }

    fn reset_peripheral(&mut self, id: PeripheralId) {
        self.state.fitted[id.0].gap = None;
        self.call(id, |peripheral, cx| peripheral.reset(cx));
    }

    /// Brings a peripheral up to date, lets `action` work on it, and passes its outputs on.
    fn call<R>(&mut self, id: PeripheralId, action: impl FnOnce(&mut Peripheral, &mut Context) -> R) -> R {
        self.logs.peripheral_calls += 1;
        let (state, slot) = (&mut *self.state, self.chip.slot(id));
        let (fitted, is_resetting) = (&mut state.fitted[id.0], state.wires.resetting.is_some());
        let mut cx = Context {
            now: state.pins.now(),
            clock_hz: fitted.clock_hz,
            id,
            name: slot.name,
            chip: self.chip,
            pins: &mut state.pins,
            bench: &mut state.bench,
            wires: &mut state.wires,
            port: self.port,
            memory: self.memory.reborrow(),
            master: self.master,
            read_size: Size::Word,
            pc: self.pc,
            gap: &mut fitted.gap,
            logs: self.logs,
        };
        if !is_resetting {
            fitted.peripheral.advance(&mut cx);
        }
        let result = action(&mut fitted.peripheral, &mut cx);

        let (deadline, interrupts, dma_lines) = fitted.peripheral.outputs();
        state.deadlines_changed |= deadline != std::mem::replace(&mut fitted.deadline, deadline);
        state.dma_may_have_work |= dma_lines != std::mem::replace(&mut fitted.dma_lines, dma_lines);
        let changed = interrupts.0 ^ std::mem::replace(&mut fitted.interrupts, interrupts).0;
        if changed != 0 {
            for wire in slot.interrupts.iter().filter(|wire| changed >> wire.output & 1 == 1) {
                let raised = &mut state.raised[wire.core][usize::from(wire.irq.0)];
                *raised = if interrupts.0 >> wire.output & 1 == 1 { *raised + 1 } else { *raised - 1 };
                state.wires.tell_core(wire.core, CoreInput::Interrupt(wire.irq, *raised > 0), self.port);
            }
            for &(output, line) in slot.exti_lines.iter().filter(|(output, _)| changed >> output & 1 == 1) {
                state.wires.exti_lines = state.wires.exti_lines & !(1 << line) | (interrupts.0 >> output & 1) << line;
                state.wires.changed = true;
            }
        }
        result
    }
}
