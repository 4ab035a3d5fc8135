//! A timer's inputs, and what they drive: captures, the slave modes, the encoder interface and breaks.
//!
//! Input filters are left out, so every edge counts at once.

use super::outputs::{CLEARED_BY_ETR, LINES};
use super::{AF1, BDTR, COUNTING, CR1, CR2, SMCR, TRIGGER, Timer};
use crate::peripherals::{Context, Field, field, is_set};
use crate::pins::{Edge, Pin, Signal};
use crate::signals::{Change, Choices, LSE_HZ, Trigger};
use crate::time::Time;

// The inputs. TI1 to TI4 come first.
const ETR: usize = 4;
const ITR: usize = 5;
/// BKIN and BKIN2, and after them the comparator that each is also joined to.
const BREAKS: usize = 6;
const INPUTS: usize = 10;
/// Each edge of an inner clock is an event, so a faster one is left out.
const FASTEST_SLOW_HZ: u32 = 1_000_000;
const COMPARATORS: [&str; 7] = ["COMP1", "COMP2", "COMP3", "COMP4", "COMP5", "COMP6", "COMP7"];

// In CR2.
const COMMUTATES_ON_TRIGGER: u32 = 2;
const FIRST_INPUT_IS_XOR: u32 = 7;
// In SMCR.
const CLOCKED_BY_ETR: u32 = 14;
const ETR_IS_INVERTED: u32 = 15;
// SMS.
const RESET: u32 = 4;
const GATED: u32 = 5;
const START: u32 = 6;
const CLOCKED: u32 = 7;
const RESET_AND_START: u32 = 8;
const GATED_AND_RESET: u32 = 9;
// TS. Every other value is an ITR.
const BOTH_EDGES_OF_TI1: u32 = 4;
const TI1: u32 = 5;
const TI2: u32 = 6;
const FROM_ETR: u32 = 7;

/// A field that can replace a channel's pin, which it chooses with zero. The sources are `LSI`, `LSE`, `MCO` or signals.
#[derive(PartialEq)]
pub struct InputChoice {
    pub input: usize,
    pub field: Field,
    pub sources: Choices,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Source {
    #[default]
    Nothing,
    Pin(Pin),
    Signal(Signal),
    SlowClock(u32),
}

#[derive(Clone, Default, PartialEq)]
pub struct Inputs {
    /// Only the inputs that are in use have one.
    sources: [Source; INPUTS],
    levels: [bool; INPUTS],
    /// The edges of ETR that its prescaler has swallowed.
    external_edges: u32,
    next_slow_edge: Option<Time>,
}

impl Inputs {
    pub fn deadline(&self) -> Option<Time> {
        self.next_slow_edge
    }
}

impl Timer {
    fn slave_mode(&self) -> u32 {
        let control = self.registers.get(SMCR);
        field(control, 0, 3) | field(control, 16, 1) << 3
    }

    fn trigger_choice(&self) -> u32 {
        let control = self.registers.get(SMCR);
        field(control, 4, 3) | field(control, 20, 2) << 3
    }

    pub(super) fn is_encoder(&self) -> bool {
        matches!(self.slave_mode(), 1..RESET | 10..)
    }

    pub(super) fn takes_own_clock(&self) -> bool {
        self.registers.get(SMCR) == 0 || self.is_clocked_inside() && self.gate_is_open()
    }

    fn is_clocked_inside(&self) -> bool {
        !self.is_encoder() && self.slave_mode() != CLOCKED && !is_set(self.registers.get(SMCR), CLOCKED_BY_ETR)
    }

    pub(super) fn gate_is_open(&self) -> bool {
        !matches!(self.slave_mode(), GATED | GATED_AND_RESET)
            || match self.trigger_choice() {
                BOTH_EDGES_OF_TI1 => false,
                TI1 => self.polarised(0),
                TI2 => self.polarised(1),
                FROM_ETR => self.external_trigger_is_high(),
                _ => self.inputs.levels[ITR],
            }
    }

    pub(super) fn external_trigger_is_high(&self) -> bool {
        self.inputs.levels[ETR] != is_set(self.registers.get(SMCR), ETR_IS_INVERTED)
    }

    fn is_xor(&self) -> bool {
        is_set(self.registers.get(CR2), FIRST_INPUT_IS_XOR)
    }

    /// TIxFPx.
    fn polarised(&self, input: usize) -> bool {
        let levels = &self.inputs.levels;
        let level = if input == 0 && self.is_xor() { levels[0] ^ levels[1] ^ levels[2] } else { levels[input] };
        level != is_set(self.channels[input].enables, 1)
    }

    /// The input that an enabled channel captures from. `None` also for the trigger.
    fn captured_input(&self, channel: usize) -> Option<usize> {
        let input = [None, Some(channel), Some(channel ^ 1), None][self.mode_bits(channel) as usize & 3];
        input.filter(|_| is_set(self.channels[channel].enables, 0))
    }

    fn is_used(&self, input: usize) -> bool {
        let (channels, choice) = (0..self.kind.channels.min(4), self.trigger_choice());
        let triggers = self.slave_mode() != 0
            || is_set(self.registers.get(CR2), COMMUTATES_ON_TRIGGER)
            || channels.clone().any(|channel| self.mode_bits(channel) & 3 == 3);
        match input {
            ETR => {
                triggers && choice == FROM_ETR
                    || is_set(self.registers.get(SMCR), CLOCKED_BY_ETR)
                    || channels.into_iter().any(|n| self.is_output(n) && is_set(self.mode_bits(n), CLEARED_BY_ETR))
            }
            ITR => triggers && !self.is_encoder() && !(BOTH_EDGES_OF_TI1..=FROM_ETR).contains(&choice),
            BREAKS.. => is_set(self.registers.get(BDTR), [12, 24][(input - BREAKS) % 2]),
            _ => {
                input < 3 && self.is_xor()
                    || input < 2 && self.is_encoder()
                    || triggers
                        && [input == 0, input == 0, input == 1].get(choice.wrapping_sub(4) as usize) == Some(&true)
                    || channels.into_iter().any(|channel| self.captured_input(channel) == Some(input))
            }
        }
    }

    fn source_of(&self, input: usize, cx: &mut Context) -> Source {
        let pin = |line| cx.pins.routed(Signal::new(cx.name, line)).map_or(Source::Nothing, Source::Pin);
        let options = self.registers.get(AF1 + 4 * (input as u32 % 2));
        let found = match input {
            ETR => (field(options, 14, 4) == 0).then(|| pin("ETR")),
            ITR => {
                let choice = self.trigger_choice();
                self.kind.masters.signal(if choice < 4 { choice } else { choice - 4 }).map(Source::Signal)
            }
            BREAKS..8 if is_set(options, 0) => Some(pin(["BKIN", "BKIN2"][input - BREAKS])),
            BREAKS..8 => Some(Source::Nothing),
            8.. => match field(options, 1, 7) {
                0 => Some(Source::Nothing),
                one if one.is_power_of_two() => {
                    Some(Source::Signal(Signal::new(COMPARATORS[one.ilog2() as usize], "OUT")))
                }
                _ => None,
            },
            _ => {
                let choice = self.kind.input_choices.iter().find(|it| it.input == input);
                match choice.map(|it| (it.sources, self.registers.field(it.field))) {
                    None | Some((_, 0)) => Some(pin(LINES[input][0])).filter(|_| !self.has_unknown_choice()),
                    Some((sources, value)) => match sources.word(value) {
                        Some("LSI") => Some(Source::SlowClock(cx.wires.clocks.lsi_hz)),
                        Some("MCO") => Some(Source::SlowClock(cx.wires.clocks.output_hz))
                            .filter(|_| cx.wires.clocks.output_hz <= FASTEST_SLOW_HZ),
                        Some("LSE") => Some(Source::SlowClock(LSE_HZ)),
                        _ => sources.signal(value).map(Source::Signal),
                    },
                }
            }
        };
        found.unwrap_or_else(|| {
            cx.report_unmodelled("internal inputs");
            Source::Nothing
        })
    }

    fn has_unknown_choice(&self) -> bool {
        self.kind.layout.input_choices.iter().any(|&offset| {
            let fields = self.kind.input_choices.iter().map(|it| it.field).filter(|it| it.offset == offset);
            fields.fold(self.registers.get(offset), |rest, it| rest & !(((1 << it.width) - 1) << it.shift)) != 0
        })
    }

    pub(super) fn connect_inputs(&mut self, cx: &mut Context) {
        let (mut pins, mut signals) = (Vec::new(), Vec::new());
        for input in 0..INPUTS {
            let source = if self.is_used(input) { self.source_of(input, cx) } else { Source::Nothing };
            let is_new = source != std::mem::replace(&mut self.inputs.sources[input], source);
            let level = match source {
                Source::Pin(pin) => {
                    pins.push(pin);
                    cx.pins.level(pin)
                }
                Source::Signal(signal) => {
                    signals.push(signal);
                    cx.wires.triggers.is_high(signal)
                }
                Source::Nothing | Source::SlowClock(_) => false,
            };
            if is_new {
                self.inputs.levels[input] = level;
                self.inputs.next_slow_edge = Some(cx.now);
            }
        }
        cx.watch(&pins);
        cx.listen(&signals);
        self.follow_slow_clock(cx);
        self.follow_break_inputs();
    }

    /// Passes on the edges of LSI or LSE, one at each deadline.
    pub(super) fn follow_slow_clock(&mut self, cx: &Context) {
        if self.inputs.next_slow_edge.take_if(|due| *due <= cx.now).is_none() {
            return;
        }
        for input in 0..ETR {
            if let Source::SlowClock(hz @ 1..) = self.inputs.sources[input] {
                let halves = cx.now.cycles(2 * hz);
                self.inputs.next_slow_edge = Some(Time::of_cycles(halves + 1, 2 * hz));
                self.set_input(input, halves % 2 == 1, cx);
            }
        }
    }

    pub(super) fn on_pin(&mut self, edge: Edge, cx: &Context) {
        for input in 0..INPUTS {
            if self.inputs.sources[input] == Source::Pin(edge.pin) {
                self.set_input(input, edge.high, cx);
            }
        }
    }

    pub(super) fn on_signal(&mut self, Trigger { signal, change }: Trigger, cx: &Context) {
        for input in 0..INPUTS {
            if self.inputs.sources[input] != Source::Signal(signal) {
                continue;
            }
            self.set_input(input, change != Change::Fall, cx);
            if change == Change::Pulse {
                if matches!(self.slave_mode(), GATED | GATED_AND_RESET) && self.takes_own_clock() {
                    self.count(1);
                }
                self.set_input(input, false, cx);
            }
        }
    }

    fn set_input(&mut self, input: usize, high: bool, cx: &Context) {
        if high == std::mem::replace(&mut self.inputs.levels[input], high) {
            return;
        }
        match input {
            // A break needs no clock.
            BREAKS.. => self.follow_break_inputs(),
            _ if cx.clock_hz == 0 => {}
            ITR => self.on_trigger_edge(high, high),
            ETR => self.on_external_edge(),
            _ => {
                if input < 3 && self.is_xor() {
                    self.on_channel_edge(0);
                }
                if input > 0 || !self.is_xor() {
                    self.on_channel_edge(input);
                }
            }
        }
    }

    fn on_external_edge(&mut self) {
        let (control, high) = (self.registers.get(SMCR), self.external_trigger_is_high());
        if high {
            for channel in 0..self.kind.channels {
                self.channels[channel].is_cleared |=
                    self.is_output(channel) && is_set(self.mode_bits(channel), CLEARED_BY_ETR);
            }
            self.inputs.external_edges = (self.inputs.external_edges + 1) % (1 << field(control, 12, 2));
        }
        let counts = high && self.inputs.external_edges == 0;
        if counts && is_set(control, CLOCKED_BY_ETR) && self.gate_is_open() {
            self.count(1);
        }
        if self.trigger_choice() == FROM_ETR {
            self.on_trigger_edge(high, counts);
        }
    }

    fn on_channel_edge(&mut self, input: usize) {
        let is_active = self.polarised(input);
        let level = is_active != is_set(self.channels[input].enables, 1);
        let is_wanted = |enables: u32| is_set(enables, 1) != level || enables & 0b1010 == 0b1010;
        // A capture comes before the reset that the same edge causes.
        for channel in 0..self.kind.channels.min(4) {
            if self.captured_input(channel) == Some(input) && is_wanted(self.channels[channel].enables) {
                self.capture_prescaled(channel);
            }
        }
        match (input, self.trigger_choice()) {
            (0 | 1, _) if self.is_encoder() => self.decode(input),
            (0, BOTH_EDGES_OF_TI1) => self.on_trigger_edge(true, true),
            (0, TI1) | (1, TI2) => self.on_trigger_edge(is_active, is_wanted(self.channels[input].enables)),
            _ => {}
        }
    }

    /// An edge of one of the encoder's two lines.
    fn decode(&mut self, input: usize) {
        let (own, other) = (self.polarised(input), self.polarised(input ^ 1));
        let in_quadrature = (own == other) == (input == 0);
        let (counts, is_down) = match self.slave_mode() {
            mode @ ..RESET => (is_set(mode, input as u32), in_quadrature),
            // A clock on TI2 and its direction on TI1, then a clock for each direction, then one count for each cycle.
            mode @ (10 | 11) => (input == 1 && (own || mode == 10), !self.polarised(0)),
            mode @ (12 | 13) => (other && (own || mode == 12), input == 0),
            mode => (input == (mode - 14) as usize && !other, in_quadrature),
        };
        if counts || self.slave_mode() < RESET {
            self.counter.is_down = is_down;
        }
        if counts {
            self.count(1);
        }
    }

    /// TRGI has changed. `is_active` says whether this is the edge that acts.
    fn on_trigger_edge(&mut self, high: bool, is_active: bool) {
        let mode = self.slave_mode();
        if is_active {
            for channel in 0..self.kind.channels.min(4) {
                if self.mode_bits(channel) & 3 == 3 && is_set(self.channels[channel].enables, 0) {
                    self.capture(channel);
                }
            }
            if self.kind.has_break && is_set(self.registers.get(CR2), COMMUTATES_ON_TRIGGER) {
                self.commutate();
            }
        }
        if matches!(mode, GATED | GATED_AND_RESET) || is_active && mode != 0 {
            self.flag(TRIGGER);
        }
        if is_active && matches!(mode, RESET | RESET_AND_START) || !high && mode == GATED_AND_RESET {
            self.restart();
        }
        match mode {
            START | RESET_AND_START if is_active => self.registers.set_bit(CR1, COUNTING, true),
            CLOCKED if is_active => self.count(1),
            _ => {}
        }
    }

    /// While a break input is active, neither MOE can be set nor its flag cleared.
    pub(super) fn follow_break_inputs(&mut self) {
        for which in 0..2 {
            let (pin, comparator, options) =
                (BREAKS + which, BREAKS + 2 + which, self.registers.get(AF1 + 4 * which as u32));
            let is_high = |input: usize, is_inverted| {
                self.inputs.sources[input] != Source::Nothing && self.inputs.levels[input] != is_inverted
            };
            let is_joined = [pin, comparator].iter().any(|&input| self.inputs.sources[input] != Source::Nothing);
            let level =
                is_high(pin, is_set(options, 9)) || is_high(comparator, field(options, 10, 4) & options >> 1 != 0);
            if is_joined && level == is_set(self.registers.get(BDTR), [13, 25][which]) {
                self.break_outputs(which as u32);
            }
        }
    }
}
