//! The low-power timer (RM0351, chapter 34; RM0456, chapter 58). Writes take effect at once, and inputs have no filters.

mod fit;

pub use fit::fit;

use super::{Behaviour, Context, Registers, Ticker, Write, field, is_set};
use crate::pins::{Edge, Pulses, Signal, Wave};
use crate::signals::{Change, Choices, DmaAck, DmaLines, Interrupts, Trigger};
use crate::time::Time;

const ISR: u32 = 0x00;
const ICR: u32 = 0x04;
const IER: u32 = 0x08;
const CFGR: u32 = 0x0C;
const CR: u32 = 0x10;
const COMPARES: [u32; 2] = [0x14, 0x34];
const ARR: u32 = 0x18;
const CNT: u32 = 0x1C;
const OR: u32 = 0x20;
const CFGR2: u32 = 0x24;
const RCR: u32 = 0x28;
const CCMR: u32 = 0x2C;

// ISR
const MATCHES: [u32; 2] = [0, 9];
const TOP_MATCH: u32 = 1;
const TRIGGERED: u32 = 2;
const TURNED_UP: u32 = 5;
const UPDATE: u32 = 7;
const OVERCAPTURE: u32 = 12;
/// The flag that confirms a write to each of these registers.
const CONFIRMATIONS: [(u32, u32); 5] = [(COMPARES[0], 3), (ARR, 4), (RCR, 8), (COMPARES[1], 19), (IER, 24)];
/// In IER, the DMA requests for the update event and for each channel.
const DMA_ENABLES: [u32; 3] = [23, 16, 25];
// CFGR
const CLOCKED_BY_INPUT: u32 = 0;
const TIMES_OUT: u32 = 19;
const SETS_ONCE: u32 = 20;
const INVERTED: u32 = 21;
const PRELOADED: u32 = 22;
const COUNTS_INPUT: u32 = 23;
const ENCODER: u32 = 24;
// CR
const ENABLED: u32 = 0;
const RESET_AFTER_READ: u32 = 4;
/// An input that is also the timer's clock loses its first edges.
const EDGES_TO_WAKE: u32 = 5;

#[derive(Clone, Copy, PartialEq)]
struct Kind {
    /// Two that can also capture. Otherwise it has one output.
    has_channels: bool,
    has_repetitions: bool,
    /// The first is its ETR pin, unless this names another.
    triggers: Choices,
}

#[derive(Clone, Default, PartialEq)]
struct Run {
    /// Whether it goes on after a period, once it has been started.
    is_continuous: Option<bool>,
    is_counting: bool,
    count: u32,
    prescaled: u64,
    repeats: u32,
    has_finished: bool,
    is_down: bool,
    edges_seen: u32,
    capture_edges: [u32; 2],
}

#[derive(Clone, PartialEq)]
pub struct LowPowerTimer {
    kind: Kind,
    registers: Registers,
    ticker: Ticker,
    run: Run,
    /// ARR and the compare values in force.
    top: u32,
    compares: [u32; 2],
    requests: u32,
    is_awaited: bool,
    waves: [Wave; 2],
}

impl LowPowerTimer {
    fn new(kind: Kind) -> LowPowerTimer {
        let only = |has_it: bool, mask| if has_it { mask } else { 0 };
        let registers = Registers::new(&[
            (IER, 0, !0),
            (CFGR, 0, !0),
            (CR, 0, 0x11),
            (COMPARES[0], 0, 0xFFFF),
            (ARR, 1, 0xFFFF),
            (OR, 0, !0),
            (CFGR2, 0, !0),
            (RCR, 0, only(kind.has_repetitions, 0xFF)),
            (CCMR, 0, only(kind.has_channels, !0)),
            (COMPARES[1], 0, only(kind.has_channels, 0xFFFF)),
        ]);
        let (ticker, run, compares, waves) = Default::default();
        LowPowerTimer { kind, registers, ticker, run, top: 1, compares, requests: 0, is_awaited: false, waves }
    }

    fn is(&self, register: u32, bit: u32) -> bool {
        is_set(self.registers.get(register), bit)
    }

    fn setting(&self, shift: u32, width: u32) -> u32 {
        field(self.registers.get(CFGR), shift, width)
    }

    fn lines(&self) -> &'static [&'static str] {
        if self.kind.has_channels { &["CH1", "CH2"] } else { &["OUT"] }
    }

    /// A channel's half of CCMR1: it captures, it is on, and then its polarity or edges.
    fn mode(&self, channel: usize) -> u32 {
        match self.kind.has_channels {
            true => field(self.registers.get(CCMR), 16 * channel as u32, 16),
            false => 2 | self.setting(INVERTED, 1) << 2,
        }
    }

    fn outputs(&self) -> impl Iterator<Item = usize> + use<> {
        let is_output = [0, 1].map(|channel| !is_set(self.mode(channel), 0));
        (0..self.lines().len()).filter(move |&channel| is_output[channel])
    }

    fn counts_input(&self) -> bool {
        [CLOCKED_BY_INPUT, COUNTS_INPUT, ENCODER].into_iter().any(|bit| self.is(CFGR, bit))
    }

    fn divider(&self) -> u64 {
        1 << self.setting(9, 3)
    }

    fn flag(&mut self, bit: u32) {
        self.registers.set_bit(ISR, bit, true);
    }

    fn request(&mut self, event: usize) {
        self.requests |= u32::from(self.is(IER, DMA_ENABLES[event])) << event;
    }

    fn load_shadows(&mut self) {
        (self.top, self.compares) = (self.registers.get(ARR), COMPARES.map(|offset| self.registers.get(offset)));
    }

    /// The steps to the next count at which a flag or an output changes.
    fn steps_to_event(&self) -> u32 {
        let last = if self.run.count > self.top { 0xFFFF } else { self.top };
        let compares = self.outputs().flat_map(|channel| [self.compares[channel], self.compares[channel] + 1]);
        compares.chain([last, last + 1]).filter(|&it| it > self.run.count).min().unwrap_or(last + 1) - self.run.count
    }

    fn count(&mut self, ticks: u64) {
        let (total, mut rounds) = (self.run.prescaled + ticks, 0);
        let mut steps = total / self.divider();
        self.run.prescaled = total % self.divider();
        while self.run.is_counting && steps > 0 {
            let (step, was_top) = (steps.min(self.steps_to_event().into()), self.run.count == self.top);
            (self.run.count, steps) = ((self.run.count + step as u32) & 0xFFFF, steps - step);
            if was_top {
                rounds += u32::from(self.wrap());
                if rounds == 2 {
                    // Every flag is set by now.
                    steps %= u64::from(self.top + 1) * u64::from(self.run.repeats + 1);
                }
            }
            self.flag_matches();
        }
    }

    /// Ends a period, and returns whether that is an update event.
    fn wrap(&mut self) -> bool {
        self.run.count = 0;
        if self.run.repeats > 0 {
            self.run.repeats -= 1;
            return false;
        }
        self.load_shadows();
        self.run.repeats = self.registers.get(RCR);
        (self.run.is_counting, self.run.has_finished) = (self.run.is_continuous == Some(true), true);
        if self.kind.has_repetitions {
            self.flag(UPDATE);
            self.request(0);
        }
        true
    }

    fn flag_matches(&mut self) {
        for channel in self.outputs() {
            if self.run.count == self.compares[channel] {
                self.flag(MATCHES[channel]);
            }
        }
        if self.run.count == self.top {
            self.flag(TOP_MATCH);
        }
    }

    fn write_control(&mut self, value: u32) {
        if !self.is(CR, ENABLED) {
            self.run = Run::default();
        } else if value & 0b110 != 0 {
            self.run.is_continuous = Some(is_set(value, 2));
            if self.setting(17, 2) == 0 {
                self.start();
            }
        }
        if is_set(value, 3) {
            self.run.count = 0;
        }
    }

    fn start(&mut self) {
        if !self.run.is_counting {
            self.load_shadows();
            (self.run.is_counting, self.run.repeats) = (true, self.registers.get(RCR));
        }
    }

    fn trigger(&mut self, change: Change) {
        let is_spent = self.is(CFGR, SETS_ONCE) && self.run.has_finished;
        if !change.is_among(self.setting(17, 2)) || self.run.is_continuous.is_none() || is_spent {
            return;
        }
        if self.run.is_counting && self.is(CFGR, TIMES_OUT) {
            self.run.count = 0;
        }
        if !self.run.is_counting || self.is(CFGR, TIMES_OUT) {
            self.flag(TRIGGERED);
        }
        self.start();
    }

    fn decode(&mut self, is_down: bool) {
        if is_down != std::mem::replace(&mut self.run.is_down, is_down) {
            self.flag(TURNED_UP + u32::from(is_down));
        }
        self.run.count = (self.run.count + if is_down { self.top } else { 1 }) % (self.top + 1);
        self.flag_matches();
    }

    fn capture(&mut self, channel: usize) {
        let edges = (self.run.capture_edges[channel] + 1) % (1 << field(self.mode(channel), 8, 2));
        self.run.capture_edges[channel] = edges;
        if edges == 0 {
            if self.is(ISR, MATCHES[channel]) {
                self.flag(OVERCAPTURE + channel as u32);
            }
            self.flag(MATCHES[channel]);
            self.request(channel + 1);
            self.registers.set(COMPARES[channel], self.run.count);
        }
    }

    fn is_periodic(&self) -> bool {
        self.run.is_counting
            && self.run.is_continuous == Some(true)
            && !self.counts_input()
            && !self.is(CFGR, SETS_ONCE)
    }

    fn publish(&mut self, cx: &mut Context) {
        for (channel, &line) in self.lines().iter().enumerate() {
            let (mode, compare, count) = (self.mode(channel), self.compares[channel], self.run.count);
            let is_inverted = is_set(mode, 2);
            let is_high = (count > compare || self.is(CFGR, SETS_ONCE) && self.run.has_finished) != is_inverted;
            let wave = if mode & 3 != 2 {
                Wave::Released
            } else if self.is_periodic() && cx.clock_hz > 0 && compare < self.top && count <= self.top {
                let [period, rise, elapsed] =
                    [self.top + 1, compare + 1, count].map(|it| u64::from(it) * self.divider());
                let start =
                    (cx.now.cycles(cx.clock_hz) + period + rise - elapsed - self.run.prescaled % self.divider())
                        % period;
                Wave::Pulses(Pulses { hz: cx.clock_hz, period, start, width: period - rise, active_high: !is_inverted })
            } else {
                Wave::Level(is_high)
            };
            if wave != std::mem::replace(&mut self.waves[channel], wave) {
                cx.pins.set_wave(Signal::new(cx.name, line), wave);
            }
            cx.drive_trigger(line, is_high && wave != Wave::Released);
        }
    }

    fn has_trigger_pin(&self) -> bool {
        self.setting(13, 3) == 0 && self.kind.triggers.word(0).is_none()
    }
}

impl Behaviour for LowPowerTimer {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        if let Some(channel) = COMPARES.iter().position(|&it| it == offset).filter(|&it| is_set(self.mode(it), 0)) {
            self.registers.set_bit(ISR, MATCHES[channel], false);
        }
        match offset {
            CNT if self.is(CR, RESET_AFTER_READ) => std::mem::take(&mut self.run.count),
            CNT => self.run.count,
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        if let Some(&(_, flag)) = CONFIRMATIONS.iter().find(|it| it.0 == offset) {
            self.registers.set_bit(ISR, flag, flag < UPDATE || self.kind.has_repetitions);
        }
        if !self.is(CFGR, PRELOADED) || !self.run.is_counting {
            self.load_shadows();
        }
        match offset {
            ICR => self.registers.set(ISR, self.registers.get(ISR) & !data.value),
            CR => self.write_control(data.value),
            OR | CFGR2 if data.value != 0 => cx.report_unmodelled("internal inputs"),
            _ => {}
        }
        if matches!(offset, CR | CFGR | CCMR) {
            self.rewire(cx);
        }
        self.publish(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.lines().iter().for_each(|line| cx.pins.set_wave(Signal::new(cx.name, line), Wave::Released));
        *self = LowPowerTimer { ticker: Ticker::starting(cx), ..LowPowerTimer::new(self.kind) };
        self.rewire(cx);
        self.publish(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        let ticks = self.ticker.advance(cx);
        if self.run.is_counting {
            self.count(if self.counts_input() { 0 } else { ticks });
            self.publish(cx);
        }
    }

    fn deadline(&self) -> Option<Time> {
        let is_stale =
            self.top != self.registers.get(ARR) || self.compares != COMPARES.map(|it| self.registers.get(it));
        let matters = self.registers.get(IER) & !self.registers.get(ISR) != 0
            || self.is_awaited
            || is_stale
            || !self.is_periodic();
        let ticks = (u64::from(self.steps_to_event()) * self.divider()).saturating_sub(self.run.prescaled);
        self.ticker.after(ticks).filter(|_| matters && self.run.is_counting && !self.counts_input())
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((self.registers.get(ISR) & self.registers.get(IER) != 0).into())
    }

    fn dma_lines(&self) -> DmaLines {
        DmaLines::of_events(self.requests)
    }

    fn on_dma_ack(&mut self, ack: DmaAck, _cx: &mut Context) {
        self.requests &= !ack.lines.events();
    }

    fn rewire(&mut self, cx: &mut Context) {
        self.is_awaited = self.lines().iter().any(|line| cx.wires.triggers.is_awaited(Signal::new(cx.name, line)));
        let (is_on, is_triggered) = (self.is(CR, ENABLED), self.setting(17, 2) != 0);
        let inputs = [
            ("ETR", is_triggered && self.has_trigger_pin()),
            ("IN1", self.counts_input()),
            ("IN2", self.is(CFGR, ENCODER)),
            ("CH1", self.mode(0) & 3 == 3),
            ("CH2", self.mode(1) & 3 == 3),
        ];
        let used = inputs.into_iter().filter(|it| is_on && it.1);
        let pins: Vec<_> = used.filter_map(|(line, _)| cx.pins.routed(Signal::new(cx.name, line))).collect();
        cx.watch(&pins);
        let is_inside = is_on && is_triggered && !self.has_trigger_pin();
        let trigger = is_inside.then(|| cx.trigger_from(self.kind.triggers, self.setting(13, 3))).flatten();
        cx.listen(trigger.as_slice());
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        let change = Change::to(edge.high);
        let is_on = |line| cx.pins.routed(Signal::new(cx.name, line)) == Some(edge.pin);
        if is_on("ETR") {
            self.trigger(change);
        } else if let Some(channel) = ["CH1", "CH2"].into_iter().position(is_on) {
            if change.is_among([1, 2, 0, 3][field(self.mode(channel), 2, 2) as usize]) {
                self.capture(channel);
            }
        } else if self.run.is_counting && change.is_among(self.setting(1, 2) + 1) {
            let [first, second] = ["IN1", "IN2"].map(|line| cx.pins.input(Signal::new(cx.name, line)));
            self.run.edges_seen = self.run.edges_seen.saturating_add(1);
            if self.is(CFGR, ENCODER) {
                self.decode((first == second) == is_on("IN1"));
            } else if !self.is(CFGR, CLOCKED_BY_INPUT) || self.run.edges_seen > EDGES_TO_WAKE {
                self.count(1);
            }
        }
        self.publish(cx);
    }

    fn on_trigger(&mut self, trigger: Trigger, cx: &mut Context) {
        self.trigger(trigger.change);
        self.publish(cx);
    }
}
