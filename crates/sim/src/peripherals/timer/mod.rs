//! The basic, general-purpose and motor-control timers (RM0090, chapters 17 to 20; RM0440, chapters 28 to 31): the time
//! base, its registers, and DMA.

mod channels;
mod counter;
mod fit;
mod inputs;
mod master;
mod outputs;

pub use fit::fit;

use self::channels::{CHANNELS, Channel};
use self::counter::Counter;
use self::inputs::{InputChoice, Inputs};
use super::{Behaviour, Context, Registers, Ticker, Write, field, is_set};
use crate::pins::Edge;
use crate::signals::{Choices, DmaAck, DmaLines, Interrupts, Trigger};
use crate::time::{Time, earliest};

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
const AF1: u32 = 0x60;
const AF2: u32 = 0x64;

// In CR1.
const COUNTING: u32 = 0;
const NO_UPDATES: u32 = 1;
const ONLY_OVERFLOW_FLAGS: u32 = 2;
const ONE_PULSE: u32 = 3;
const DOWN: u32 = 4;
const TOP_IS_PRELOADED: u32 = 7;
const FLAG_IN_COUNT: u32 = 11;
const DITHERING: u32 = 12;
// In CR2.
const CHANNEL_DMA_ON_UPDATE: u32 = 3;
// Events, as SR, EGR and DIER number them. The channels' lie between the first two.
const UPDATE: u32 = 0;
const COMMUTATION: u32 = 5;
const TRIGGER: u32 = 6;
const BREAK: u32 = 7;

/// Where a version keeps the registers that follow BDTR.
#[derive(PartialEq)]
struct Layout {
    /// DCR, which DMAR follows.
    burst: u32,
    /// CCMR3, and CCR5 which CCR6 follows.
    extra_modes: u32,
    extra_compares: u32,
    /// OR and TISEL.
    input_choices: &'static [u32],
    /// ECR. Such a timer can also dither.
    encoder_control: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
struct Kind {
    channels: usize,
    most: u32,
    counts_down: bool,
    /// With a repetition counter, complementary outputs and MOE.
    has_break: bool,
    layout: &'static Layout,
    /// ITR0 and up.
    masters: Choices,
    input_choices: &'static [InputChoice],
}

#[derive(Clone, PartialEq)]
pub struct Timer {
    kind: Kind,
    registers: Registers,
    ticker: Ticker,
    counter: Counter,
    /// Legs to let pass before the next update event.
    repeats: u32,
    channels: [Channel; CHANNELS],
    inputs: Inputs,
    /// The outputs that other peripherals wait for, as a mask of [`master::OUTPUTS`].
    awaited: u32,
    /// The two references whose edges TRGO2 shows, as they were last seen.
    references_sent: [bool; 2],
    /// What has happened since triggers were last sent.
    events: u32,
    /// The events whose DMA requests have not been acknowledged.
    requests: u32,
    /// How far a burst through DMAR has come.
    burst_place: u32,
}

impl Timer {
    fn new(kind: Kind) -> Timer {
        let (layout, if_break) = (kind.layout, |mask: u32| if kind.has_break { mask } else { 0 });
        let can_dither = layout.encoder_control.is_some();
        let held = if can_dither { kind.most | 0xF_FFFF } else { kind.most };
        let enables = ((1 << (4 * kind.channels)) - 1) & (0x33_BBBB | if_break(0x4444));
        let mut rows: Vec<_> = (0x48..0x6C).step_by(4).map(|extra| (extra, 0, !0)).collect();
        rows.extend([
            (CR1, 0, if kind.counts_down { 0xBFF } else { 0xB8F } | u32::from(can_dither) << DITHERING),
            (CR2, 0, !0),
            (SMCR, 0, !0),
            (DIER, 0, 0xF0_7FFF),
            (CCER, 0, enables),
            (PSC, 0, 0xFFFF),
            (ARR, kind.most, held),
            (RCR, 0, if_break(0xFFFF)),
            (BDTR, 0, if_break(!0)),
            (AF1, if_break(1), !0),
            (AF2, if_break(1), !0),
            (layout.burst, 0, 0xF_1F1F),
        ]);
        rows.extend((0..kind.channels.min(4) as u32).flat_map(|n| [(CCMR + n / 2 * 4, 0, !0), (CCR + 4 * n, 0, held)]));
        Timer {
            kind,
            registers: Registers::new(&rows),
            ticker: Ticker::default(),
            counter: Counter { top: kind.most, most: kind.most, divider: 1, ..Counter::default() },
            repeats: 0,
            channels: Default::default(),
            inputs: Inputs::default(),
            awaited: 0,
            references_sent: [false; 2],
            events: 0,
            requests: 0,
            burst_place: 0,
        }
    }

    fn control(&self, bit: u32) -> bool {
        is_set(self.registers.get(CR1), bit)
    }

    fn is_enabled(&self) -> bool {
        self.control(COUNTING) && self.counter.top > 0
    }

    /// Whether the count follows the timer's own clock just now.
    fn is_running(&self) -> bool {
        self.is_enabled() && self.takes_own_clock()
    }

    /// ARR or a compare register, without the fraction that dithering adds.
    fn whole(&self, register: u32) -> u32 {
        self.registers.get(register) >> (4 * u32::from(self.control(DITHERING))) & self.kind.most
    }

    fn count(&mut self, mut ticks: u64) {
        let mut rounds = 0u32;
        while self.is_enabled() {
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
            // A match with the value at which the count starts again belongs to the next period, and its preloads.
            self.match_within(leg - u64::from(!self.counter.is_centred));
            if self.repeats > 0 {
                self.repeats -= 1;
            } else {
                self.update(true);
                rounds += 1;
            }
            self.counter.turn();
            if !self.counter.is_centred {
                self.match_here();
            }
            if rounds == 3 {
                // Every preload is in force and every flag is set by now, so whole rounds change nothing.
                let round = (self.counter.period() * self.counter.divider).saturating_mul(u64::from(self.repeats) + 1);
                ticks %= round.max(1);
                rounds += 1;
            }
        }
    }

    /// The events that raise DMA requests, with the requests of each.
    fn requests_of(&self, events: u32) -> u32 {
        let channels_follow_update = is_set(self.registers.get(CR2), CHANNEL_DMA_ON_UPDATE);
        let events = if channels_follow_update { events & !0x1E | ((events & 1) * 0x1E) } else { events };
        events & field(self.registers.get(DIER), 8, 7)
    }

    /// Sets an event's flag, and raises its DMA request.
    fn flag(&mut self, event: u32) {
        self.registers.set_bit(SR, event, true);
        self.requests |= self.requests_of(1 << event);
    }

    /// The update event, from an overflow or from a reset of the counter.
    fn update(&mut self, is_overflow: bool) {
        if self.control(NO_UPDATES) {
            return;
        }
        self.counter.divider = u64::from(self.registers.get(PSC)) + 1;
        self.repeats = self.registers.get(RCR);
        self.load_shadows(true);
        self.events |= 1 << UPDATE;
        if is_overflow || !self.control(ONLY_OVERFLOW_FLAGS) {
            self.flag(UPDATE);
        }
        if is_overflow && self.control(ONE_PULSE) {
            self.registers.set_bit(CR1, COUNTING, false);
        }
        self.recover_outputs();
    }

    /// What UG does, and a trigger in reset mode.
    fn restart(&mut self) {
        self.update(false);
        self.events |= 1 << master::RESTART;
        self.counter.is_down &= !self.counter.is_centred;
        self.counter.count = if self.counter.is_down { self.counter.top } else { 0 };
        self.counter.prescaled = 0;
    }

    /// Puts ARR and the compare values in force: all at an update event, otherwise those that are not preloaded.
    fn load_shadows(&mut self, is_update: bool) {
        if is_update || !self.control(TOP_IS_PRELOADED) {
            self.counter.top = self.whole(ARR);
        }
        for channel in 0..self.kind.channels {
            if is_update || !self.is_preloaded(channel) {
                self.channels[channel].compare = self.whole(self.compare_register(channel));
            }
        }
    }

    fn generate(&mut self, events: u32) {
        if is_set(events, UPDATE) {
            self.restart();
        }
        for channel in (0..self.kind.channels.min(4)).filter(|&channel| is_set(events, channel as u32 + 1)) {
            match self.is_output(channel) {
                true => self.flag(channel as u32 + 1),
                false => self.capture(channel),
            }
        }
        if is_set(events, TRIGGER) {
            self.flag(TRIGGER);
        }
        if is_set(events, COMMUTATION) && self.kind.has_break {
            self.commutate();
        }
        for input in (0..2).filter(|input| is_set(events, BREAK + input)) {
            self.break_outputs(input);
        }
    }

    fn configure(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        self.load_shadows(false);
        let layout = self.kind.layout;
        match offset {
            CR1 => {
                self.counter.is_centred = field(self.registers.get(CR1), 5, 2) != 0;
                if !self.counter.is_centred && !self.is_encoder() {
                    self.counter.is_down = self.control(DOWN);
                }
                if self.control(DITHERING) {
                    cx.report_ignored("dithering");
                }
            }
            DIER => self.requests &= field(self.registers.get(DIER), 8, 7),
            PSC | ARR | RCR | CCR..BDTR => {}
            _ if offset == layout.burst => self.burst_place = 0,
            _ if Some(offset) == layout.encoder_control && is_set(data.value, 0) => {
                cx.report_unmodelled("encoder index")
            }
            _ => {
                self.load_modes(false);
                self.connect_inputs(cx);
            }
        }
    }

    /// The register that an access to DMAR stands for. A request is repeated until its burst is over.
    fn next_of_burst(&mut self) -> u32 {
        let control = self.registers.get(self.kind.layout.burst);
        let offset = 4 * (field(control, 0, 5) + self.burst_place);
        self.burst_place = if self.burst_place < field(control, 8, 5) { self.burst_place + 1 } else { 0 };
        offset
    }

    fn locate(&mut self, offset: u32) -> u32 {
        if offset == self.kind.layout.burst + 4 { self.next_of_burst() } else { offset }
    }

    /// Passes on what has changed, to other peripherals and to the pins.
    fn publish(&mut self, cx: &mut Context) {
        self.send_triggers(cx);
        self.drive_pins(cx);
    }

    /// The steps to the next event that cannot wait for an access.
    fn steps_to_event(&self) -> Option<u64> {
        let (enables, leg) = (self.registers.get(DIER), self.counter.leg());
        let mut awaited = enables & !self.registers.get(SR) & 0x1F | self.events_for_triggers();
        if enables >> 8 != 0 {
            awaited |=
                (0..5).map(|event| u32::from(self.requests_of(1 << event) & !self.requests != 0) << event).sum::<u32>();
        }
        let is_stepped = self.outputs_are_stepped();
        let is_awaited = |n: usize| is_stepped || is_set(awaited, channels::event_of(n)) || self.match_moves_pin(n);
        let matches = (0..self.kind.channels)
            .filter(|&n| is_awaited(n) && self.is_output(n))
            .map(|n| self.counter.steps_to(self.channels[n].compare).unwrap_or(leg));
        let update = (is_stepped || is_set(awaited, UPDATE) || self.outputs_await_update()).then_some(leg);
        matches.chain(update).min()
    }
}

impl Behaviour for Timer {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        match self.locate(offset) {
            CR1 => self.registers.get(CR1) & !(1 << DOWN) | u32::from(self.counter.is_down) << DOWN,
            CNT if self.control(FLAG_IN_COUNT) => self.counter.count & !(1 << 31) | self.registers.get(SR) << 31,
            CNT => self.counter.count,
            offset @ CCR..BDTR if !self.is_output((offset - CCR) as usize / 4) => {
                self.registers.set_bit(SR, (offset - CCR) / 4 + 1, false);
                self.registers.get(offset)
            }
            offset => self.registers.get(offset),
        }
    }

    fn steady_until(&self, offset: u32, _cx: &Context) -> Time {
        let matches = self.channels[..self.kind.channels].iter().filter_map(|it| self.counter.steps_to(it.compare));
        let steps = match offset {
            _ if offset == self.kind.layout.burst + 4 => return Time::ZERO,
            CNT => 1,
            _ => matches.fold(self.counter.leg(), u64::min),
        };
        self.ticker.after(self.counter.ticks_for(steps)).filter(|_| self.is_running()).unwrap_or(Time::NEVER)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        match self.locate(offset) {
            SR => {
                self.registers.set(SR, self.registers.get(SR) & !data.zeros());
                return self.follow_break_inputs();
            }
            EGR => self.generate(data.value),
            CNT => self.counter.count = data.merge(self.counter.count) & self.kind.most,
            offset => self.configure(offset, data, cx),
        }
        self.publish(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        let channels = self.channels.map(Channel::after_reset);
        *self = Timer { ticker: Ticker::starting(cx), channels, awaited: self.awaited, ..Timer::new(self.kind) };
        self.connect_inputs(cx);
        self.publish(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        let ticks = self.ticker.advance(cx);
        if self.takes_own_clock() {
            self.count(ticks);
        }
        self.follow_slow_clock(cx);
        self.publish(cx);
    }

    fn deadline(&self) -> Option<Time> {
        let steps = if self.is_running() { self.steps_to_event() } else { None };
        earliest(steps.and_then(|steps| self.ticker.after(self.counter.ticks_for(steps))), self.inputs.deadline())
    }

    /// Update, capture/compare, commutation, trigger and break.
    fn interrupts(&self) -> Interrupts {
        let status = self.registers.get(SR);
        // The second break input shares the first one's interrupt.
        let active = self.registers.get(DIER) & (status | status >> 1 & 1 << BREAK);
        Interrupts(active & 1 | u32::from(active & 0x1E != 0) << 1 | field(active, COMMUTATION, 3) << 2)
    }

    fn dma_lines(&self) -> DmaLines {
        DmaLines::of_events(self.requests)
    }

    fn on_dma_ack(&mut self, ack: DmaAck, _cx: &mut Context) {
        if self.burst_place == 0 {
            self.requests &= !ack.lines.events();
        }
    }

    fn rewire(&mut self, cx: &mut Context) {
        self.find_listeners(cx);
        self.connect_inputs(cx);
        self.publish(cx);
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        self.on_pin(edge, cx);
        self.publish(cx);
    }

    fn on_trigger(&mut self, trigger: Trigger, cx: &mut Context) {
        self.on_signal(trigger, cx);
        self.publish(cx);
    }
}
