//! Everything around the core: the peripherals, their clocks and interrupt lines, and the order of their events.

mod bus;
mod clock;
mod dma;
mod observe;

use std::any::Any;

use self::clock::CoreClock;
use super::cpu::{Master, Port};
use super::device::Device;
use super::instruments::Bench;
use super::observations::{Gap, ResetCause, VoltageRange};
use super::options::Options;
use super::peripherals::dma::Dma;
use super::peripherals::wires::{PowerMode, Wires};
use super::peripherals::{Context, Peripheral, Slot};
use super::pins::{Listener, Pins};
use super::time::{Time, earliest};

/// Edges handled at one instant, so that an oscillating circuit cannot stop time.
const MOST_EDGES_AT_ONCE: usize = 10_000;
/// How long an overdue deadline is put off, for the same reason.
const LEAST_STEP: Time = Time(10_000);

/// A peripheral, with what it last told the chip.
struct Fitted {
    slot: Slot,
    clock_hz: u32,
    is_held_in_reset: bool,
    deadline: Option<Time>,
    interrupts: u32,
    dma_requests: u32,
    gap: Option<Gap>,
}

pub struct Soc {
    pub pins: Pins,
    pub bench: Bench,
    pub wires: Wires,
    /// Where the core's present run stops. An event that comes sooner cuts the run short.
    pub run_ends: Time,
    /// In order of address.
    fitted: Vec<Fitted>,
    dma_controllers: Vec<usize>,
    /// How many outputs hold each interrupt line high.
    raised: [u8; 128],
    clock: CoreClock,
    master: Master,
    /// HCLK, the flash latency and the voltage range, when they were last compared.
    flash_timing: (u32, u32, VoltageRange),
    peripheral_deadline: Option<Time>,
    deadlines_changed: bool,
    dma_may_have_work: bool,
    dma_resumes: Option<Time>,
    deadline: Option<Time>,
}

impl Soc {
    pub fn new(device: &'static Device, options: Options) -> Soc {
        let fit = |slot| Fitted {
            slot,
            clock_hz: 0,
            is_held_in_reset: false,
            deadline: None,
            interrupts: 0,
            dma_requests: 0,
            gap: None,
        };
        let fitted: Vec<Fitted> = device.slots().into_iter().map(fit).collect();
        let is_dma = |&index: &usize| (&*fitted[index].slot.peripheral as &dyn Any).is::<Dma>();
        Soc {
            pins: Pins::new(device.functions),
            bench: Bench::default(),
            wires: Wires::new(device, options),
            run_ends: Time::ZERO,
            dma_controllers: (0..fitted.len()).filter(is_dma).collect(),
            fitted,
            raised: [0; 128],
            clock: CoreClock::default(),
            master: Master::Debugger,
            flash_timing: Default::default(),
            peripheral_deadline: None,
            deadlines_changed: false,
            dma_may_have_work: false,
            dma_resumes: None,
            deadline: None,
        }
    }

    pub fn clock(&mut self) -> &mut CoreClock {
        &mut self.clock
    }

    pub fn now(&self, port: &Port) -> Time {
        self.clock.time_at(port.cycles())
    }

    pub fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    pub fn peripheral_names(&self) -> impl Iterator<Item = &'static str> {
        self.fitted.iter().map(|fitted| fitted.slot.name)
    }

    /// Runs every event up to the core's present time, in order.
    pub fn catch_up(&mut self, port: &mut Port) {
        let now = self.now(port);
        while let Some(at) = self.deadline.filter(|&at| at <= now && at < Time::NEVER) {
            self.pins.advance(at);
            if self.bench.deadline().is_some_and(|due| due <= at) {
                self.bench.advance(&mut self.pins);
            }
            self.deliver_edges(port);
            for index in 0..self.fitted.len() {
                if self.fitted[index].deadline.is_some_and(|due| due <= at) {
                    self.call(index, port, |_, _| {});
                }
            }
            self.dma_may_have_work |= self.dma_resumes.take_if(|due| *due <= at).is_some();
            self.settle(port);
        }
        self.pins.advance(now);
    }

    /// Lets the chip see what the bench has just done.
    pub fn follow_bench(&mut self, port: &mut Port) {
        self.bench.advance(&mut self.pins);
        self.deliver_edges(port);
        for index in 0..self.fitted.len() {
            self.call(index, port, |_, _| {});
        }
        self.settle(port);
    }

    pub fn reset(&mut self, cause: ResetCause, port: &mut Port) {
        self.wires.resetting = Some(cause);
        self.pins.release_lines();
        for index in 0..self.fitted.len() {
            self.reset_peripheral(index, port);
        }
        (self.wires.resetting, self.wires.reset_request) = (None, None);
        self.wires.power_mode = PowerMode::Run;
        self.wires.changed = true;
        self.check_wait_states(port);
        self.settle(port);
    }

    /// Follows up the consequences of an access or an event, and finds the next deadline.
    pub fn settle(&mut self, port: &mut Port) {
        self.follow_wires(port);
        if std::mem::take(&mut self.dma_may_have_work) {
            self.run_dma(port);
            self.follow_wires(port);
        }
        if std::mem::take(&mut self.deadlines_changed) {
            self.peripheral_deadline = self.fitted.iter().filter_map(|fitted| fitted.deadline).min();
        }
        let inside = earliest(self.peripheral_deadline, self.dma_resumes);
        let outside = earliest(self.pins.deadline(), self.bench.deadline());
        let now = self.pins.now();
        self.deadline = earliest(inside, outside).map(|at| if at > now { at } else { now + LEAST_STEP });
        if self.deadline.is_some_and(|at| at < self.run_ends) || self.wires.reset_request.is_some() {
            port.end_run();
        }
    }

    fn follow_wires(&mut self, port: &mut Port) {
        self.deliver_edges(port);
        while std::mem::take(&mut self.wires.changed) | self.pins.take_rerouted() {
            self.distribute_clocks(port);
            self.deliver_edges(port);
        }
    }

    fn distribute_clocks(&mut self, port: &mut Port) {
        let core_hz = if self.wires.clocks_are_stopped() { 0 } else { self.wires.clocks.ahb_hz };
        if core_hz != self.clock.hz() {
            self.clock.change(core_hz, port.cycles());
            port.end_run();
        }
        for index in 0..self.fitted.len() {
            let fitted = &mut self.fitted[index];
            let clock_hz = self.wires.clock_hz(&fitted.slot);
            let is_held = fitted.slot.gate.is_some_and(|gate| self.wires.clocks.held_in_reset.has(gate));
            if is_held != std::mem::replace(&mut fitted.is_held_in_reset, is_held) && is_held {
                self.reset_peripheral(index, port);
            }
            if clock_hz != self.fitted[index].clock_hz {
                self.call(index, port, |_, _| {});
                self.fitted[index].clock_hz = clock_hz;
                self.dma_may_have_work = true;
            } else if !self.wires.is_enabled(&self.fitted[index].slot) {
                continue;
            }
            self.call(index, port, |peripheral, cx| peripheral.rewire(cx));
        }
    }

    fn deliver_edges(&mut self, port: &mut Port) {
        for _ in 0..MOST_EDGES_AT_ONCE {
            match self.pins.take_notice() {
                None => return,
                Some((Listener::Bench, edge)) => self.bench.on_edge(edge, &mut self.pins),
                Some((Listener::Peripheral(name), edge)) => {
                    if let Some(index) = self.index_of(name) {
                        self.call(index, port, |peripheral, cx| peripheral.on_edge(edge, cx));
                    }
                }
            }
        }
    }

    fn reset_peripheral(&mut self, index: usize, port: &mut Port) {
        self.fitted[index].gap = None;
        self.call(index, port, |peripheral, cx| peripheral.reset(cx));
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.fitted.iter().position(|fitted| fitted.slot.name == name)
    }

    /// Brings a peripheral up to date, lets `action` work on it, and takes note of its outputs.
    fn call<R>(
        &mut self,
        index: usize,
        port: &mut Port,
        action: impl FnOnce(&mut dyn Peripheral, &mut Context) -> R,
    ) -> R {
        let fitted = &mut self.fitted[index];
        let peripheral = &mut *fitted.slot.peripheral;
        let is_resetting = self.wires.resetting.is_some();
        let mut cx = Context {
            now: self.pins.now(),
            clock_hz: fitted.clock_hz,
            name: fitted.slot.name,
            gap: &mut fitted.gap,
            master: self.master,
            pins: &mut self.pins,
            bench: &mut self.bench,
            wires: &mut self.wires,
            port,
        };
        if !is_resetting {
            peripheral.advance(&mut cx);
        }
        let result = action(peripheral, &mut cx);

        let deadline = peripheral.deadline();
        self.deadlines_changed |= deadline != std::mem::replace(&mut fitted.deadline, deadline);
        fitted.dma_requests = peripheral.dma_requests();
        self.dma_may_have_work |= fitted.dma_requests != 0;
        let levels = peripheral.interrupts();
        let changed = levels ^ std::mem::replace(&mut fitted.interrupts, levels);
        if changed != 0 {
            for (output, &line) in fitted.slot.interrupts.iter().enumerate().filter(|(n, _)| changed >> n & 1 == 1) {
                let raised = &mut self.raised[line as usize];
                *raised = if levels >> output & 1 == 1 { *raised + 1 } else { *raised - 1 };
                port.set_irq(line, *raised > 0);
            }
        }
        result
    }

    /// The peripheral as the type that the caller knows it to be.
    fn concrete<T: Peripheral>(peripheral: &mut dyn Peripheral) -> Option<&mut T> {
        (peripheral as &mut dyn Any).downcast_mut()
    }
}
