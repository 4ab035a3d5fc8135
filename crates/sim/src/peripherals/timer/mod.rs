//! The basic, general-purpose and motor-control timers: counting, update events, compare, PWM and input capture
//! (RM0090, chapters 17 to 20).

mod channels;
mod counter;

use self::channels::Channel;
use self::counter::Counter;
use super::{Behaviour, Context, Registers, Ticker, Write, field, is_set};
use crate::pins::{Edge, Pin};
use crate::signals::{Interrupts, TimerOutput, Trigger};
use crate::time::Time;

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const SMCR: u32 = 0x08;
const DIER: u32 = 0x0C;
const SR: u32 = 0x10;
const EGR: u32 = 0x14;
const CCMR: u32 = 0x18;
const CCER: u32 = 0x20;
const CNT: u32 = 0x24;
const PSC: u32 = 0x28;
const ARR: u32 = 0x2C;
const RCR: u32 = 0x30;
const CCR: u32 = 0x34;
const BDTR: u32 = 0x44;

// In CR1.
const COUNTING: u32 = 0;
const NO_UPDATES: u32 = 1;
const ONLY_OVERFLOW_FLAGS: u32 = 2;
const ONE_PULSE: u32 = 3;
const DOWN: u32 = 4;
const TOP_IS_PRELOADED: u32 = 7;

#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    channels: usize,
    most: u32,
    counts_down: bool,
    /// With a repetition counter, complementary outputs and MOE.
    has_break: bool,
}

impl Kind {
    pub const BASIC: Kind = Kind { channels: 0, most: 0xFFFF, counts_down: false, has_break: false };
    pub const ONE_CHANNEL: Kind = Kind { channels: 1, ..Kind::BASIC };
    pub const TWO_CHANNELS: Kind = Kind { channels: 2, ..Kind::BASIC };
    pub const GENERAL: Kind = Kind { channels: 4, counts_down: true, ..Kind::BASIC };
    pub const WIDE: Kind = Kind { most: !0, ..Kind::GENERAL };
    pub const MOTOR: Kind = Kind::GENERAL.with_break();

    pub const fn with_break(self) -> Kind {
        Kind { has_break: true, ..self }
    }
}

#[derive(Clone, PartialEq)]
pub struct Timer {
    kind: Kind,
    registers: Registers,
    ticker: Ticker,
    counter: Counter,
    /// Legs to let pass before the next update event.
    repeats: u32,
    channels: [Channel; 4],
    /// The outputs that other peripherals wait for.
    awaited: Vec<TimerOutput>,
    /// What has happened since triggers were last sent, with the bits that SR uses.
    events: u32,
}

impl Timer {
    pub fn new(kind: Kind) -> Timer {
        let if_break = |mask: u32| if kind.has_break { mask } else { 0 };
        let mut rows = vec![
            (CR1, 0, if kind.counts_down { 0x1BFF } else { 0x1B8F }),
            (CR2, 0, !0),
            (SMCR, 0, !0),
            (DIER, 0, 0x7FFF),
            (CCER, 0, ((1 << (4 * kind.channels)) - 1) & (0xBBBB | if_break(0x4444))),
            (PSC, 0, 0xFFFF),
            (ARR, kind.most, kind.most),
            (RCR, 0, if_break(0xFFFF)),
            (BDTR, 0, if_break(!0)),
        ];
        rows.extend((0..kind.channels as u32).flat_map(|n| [(CCMR + n / 2 * 4, 0, !0), (CCR + 4 * n, 0, kind.most)]));
        rows.extend((0x48..0x6C).step_by(4).map(|extra| (extra, 0, !0)));
        Timer {
            kind,
            registers: Registers::new(&rows),
            ticker: Ticker::default(),
            counter: Counter { top: kind.most, most: kind.most, divider: 1, ..Counter::default() },
            repeats: 0,
            channels: Default::default(),
            awaited: Vec::new(),
            events: 0,
        }
    }

    fn control(&self, bit: u32) -> bool {
        is_set(self.registers.get(CR1), bit)
    }

    fn is_counting(&self) -> bool {
        self.control(COUNTING) && self.counter.top > 0
    }

    fn count(&mut self, mut ticks: u64) {
        let mut rounds = 0u32;
        while self.is_counting() {
            let leg = self.counter.leg();
            let Some(left) = ticks.checked_sub(self.counter.ticks_for(leg)) else {
                let total = self.counter.prescaled + ticks;
                let steps = total / self.counter.divider;
                self.match_within(steps);
                self.counter.step(steps);
                self.counter.prescaled = total % self.counter.divider;
                return;
            };
            ticks = left;
            self.match_within(leg);
            if self.repeats > 0 {
                self.repeats -= 1;
            } else {
                self.update(true);
                rounds += 1;
            }
            self.counter.turn();
            if rounds == 3 {
                // Every preload is in force and every flag is set by now, so whole rounds change nothing.
                let round = (self.counter.period() * self.counter.divider).saturating_mul(u64::from(self.repeats) + 1);
                ticks %= round.max(1);
                rounds += 1;
            }
        }
    }

    fn match_within(&mut self, steps: u64) {
        for channel in 0..self.kind.channels {
            let distance = self.counter.steps_to(self.channels[channel].compare);
            if distance.is_some_and(|distance| distance <= steps) && self.is_output(channel) {
                self.on_match(channel);
            }
        }
    }

    /// The update event, from an overflow or from software.
    fn update(&mut self, is_overflow: bool) {
        if self.control(NO_UPDATES) {
            return;
        }
        self.counter.divider = u64::from(self.registers.get(PSC)) + 1;
        self.repeats = self.registers.get(RCR);
        self.load_shadows(true);
        self.events |= 1;
        if is_overflow || !self.control(ONLY_OVERFLOW_FLAGS) {
            self.registers.set_bit(SR, 0, true);
        }
        if is_overflow && self.control(ONE_PULSE) {
            self.registers.set_bit(CR1, COUNTING, false);
        }
    }

    /// Puts ARR and the compare values in force: all at an update event, otherwise those that are not preloaded.
    fn load_shadows(&mut self, is_update: bool) {
        if is_update || !self.control(TOP_IS_PRELOADED) {
            self.counter.top = self.registers.get(ARR);
        }
        for channel in 0..self.kind.channels {
            if is_update || !self.is_preloaded(channel) {
                self.channels[channel].compare = self.registers.get(CCR + 4 * channel as u32);
            }
        }
    }

    /// Whether the next update event changes what the pins do.
    fn outputs_await_update(&self) -> bool {
        let is_stale =
            |n: usize| self.is_output(n) && self.channels[n].compare != self.registers.get(CCR + 4 * n as u32);
        self.registers.get(CCER) != 0
            && (self.control(ONE_PULSE)
                || self.counter.count > self.counter.top
                || self.counter.top != self.registers.get(ARR)
                || self.counter.divider != u64::from(self.registers.get(PSC)) + 1
                || (0..self.kind.channels).any(is_stale))
    }

    /// The event behind a trigger output, as a bit of SR. OCxREF counts as rising at its channel's match.
    fn event_of(&self, output: TimerOutput) -> u32 {
        let mode = match output {
            TimerOutput::Compare(channel) => return 1 << channel,
            TimerOutput::Trgo => field(self.registers.get(CR2), 4, 3),
            TimerOutput::Trgo2 => field(self.registers.get(CR2), 20, 4),
        };
        match mode {
            2 => 1,
            3 => 2,
            4..8 => 2 << (mode - 4),
            _ => 0,
        }
    }

    fn send_triggers(&mut self, cx: &mut Context) {
        let events = std::mem::take(&mut self.events);
        let fired = self.awaited.iter().filter(|&&output| self.event_of(output) & events != 0);
        cx.wires.fired_triggers.extend(fired.map(|&output| Trigger(cx.name, output)));
    }

    fn generate(&mut self, events: u32) {
        if is_set(events, 0) {
            self.update(false);
            self.counter.is_down &= !self.counter.is_centred;
            self.counter.count = if self.counter.is_down { self.counter.top } else { 0 };
            self.counter.prescaled = 0;
        }
        for channel in (0..self.kind.channels).filter(|&channel| is_set(events, channel as u32 + 1)) {
            match self.is_output(channel) {
                true => self.registers.set_bit(SR, channel as u32 + 1, true),
                false => self.capture(channel),
            }
        }
    }

    fn configure(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        self.load_shadows(false);
        match offset {
            CR1 => {
                self.counter.is_centred = field(self.registers.get(CR1), 5, 2) != 0;
                if !self.counter.is_centred {
                    self.counter.is_down = self.control(DOWN);
                }
            }
            CR2 if field(data.value, 20, 4) >= 8 => cx.report_unmodelled("triggers from channels 5 and 6"),
            SMCR if data.value & 0x1_4007 != 0 => cx.report_unmodelled("slave and encoder modes"),
            DIER if data.value & 0x7F00 != 0 => cx.report_unmodelled("DMA requests"),
            BDTR if data.value & 0x10FF != 0 => cx.report_ignored("dead time and break input"),
            // OR or TISEL, by version. The motor-control timers have channels 5 and 6 at some of these offsets.
            0x50 | 0x5C | 0x68 if data.value != 0 && !(self.kind.has_break && self.kind.channels == 4) => {
                cx.report_unmodelled("internal inputs")
            }
            CCMR..=CCER => self.rewire(cx),
            _ => {}
        }
    }
}

impl Behaviour for Timer {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        match offset {
            CR1 => self.registers.get(CR1) & !(1 << DOWN) | u32::from(self.counter.is_down) << DOWN,
            CNT => self.counter.count,
            CCR..BDTR if !self.is_output((offset - CCR) as usize / 4) => {
                self.registers.set_bit(SR, (offset - CCR) / 4 + 1, false);
                self.registers.get(offset)
            }
            _ => self.registers.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        match offset {
            SR => return self.registers.set(SR, self.registers.get(SR) & !data.zeros()),
            EGR => {
                if data.value & 0x1E0 != 0 {
                    cx.report_unmodelled("commutation, trigger and break events");
                }
                self.generate(data.value);
            }
            CNT => self.counter.count = data.merge(self.counter.count) & self.kind.most,
            _ => self.configure(offset, data, cx),
        }
        self.send_triggers(cx);
        self.drive_pins(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.registers.set(CCER, 0);
        self.drive_pins(cx);
        *self = Timer { ticker: Ticker::starting(cx), ..Timer::new(self.kind) };
        cx.watch(&[]);
    }

    fn advance(&mut self, cx: &mut Context) {
        let ticks = self.ticker.advance(cx);
        self.count(ticks);
        self.send_triggers(cx);
        if self.registers.get(CCER) != 0 {
            self.drive_pins(cx);
        }
    }

    fn deadline(&self) -> Option<Time> {
        if !self.is_counting() {
            return None;
        }
        let triggers = self.awaited.iter().fold(0, |events, &output| events | self.event_of(output));
        let awaited = self.registers.get(DIER) & !self.registers.get(SR) | triggers;
        let leg = self.counter.leg();
        let matches = (0..self.kind.channels)
            .filter(|&n| self.is_output(n) && (is_set(awaited, n as u32 + 1) || self.match_moves_pin(n)))
            .map(|n| self.counter.steps_to(self.channels[n].compare).unwrap_or(leg));
        let update = (is_set(awaited, 0) || self.outputs_await_update()).then_some(leg);
        self.ticker.after(self.counter.ticks_for(matches.chain(update).min()?))
    }

    /// The update interrupt, then capture/compare.
    fn interrupts(&self) -> Interrupts {
        let active = self.registers.get(DIER) & self.registers.get(SR);
        Interrupts(active & 1 | u32::from(active & 0x1E != 0) << 1)
    }

    fn rewire(&mut self, cx: &mut Context) {
        let pins: Vec<Pin> = (0..self.kind.channels).filter_map(|channel| self.capture_pin(channel, cx)).collect();
        cx.watch(&pins);
        self.awaited = cx.wires.awaited_triggers.values().filter(|it| it.0 == cx.name).map(|it| it.1).collect();
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        if cx.clock_hz > 0 {
            self.capture_on(edge, cx);
        }
    }
}
