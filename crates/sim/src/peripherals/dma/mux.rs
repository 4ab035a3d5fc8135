//! DMAMUX, which chooses the request that each DMA channel serves, holds it back until a synchronising event, or makes
//! requests out of triggers (RM0440, "DMA request multiplexer").

use super::Demand;
use crate::peripherals::{Behaviour, Context, Write, field, is_set};
use crate::signals::{Choices, Interrupts, NUMBERED, Trigger};

const OUTPUTS: usize = 16;
const GENERATORS: usize = 8;
const CSR: u32 = 0x80;
const CFR: u32 = 0x84;
const RGCR: u32 = 0x100;
const RGSR: u32 = 0x140;
const RGCFR: u32 = 0x144;
// In both kinds of control register.
const OVERRUN_INTERRUPTS: u32 = 8;
const AWAITS_EVENT: u32 = 16;
/// In an output's.
const SENDS_EVENT: u32 = 9;

#[derive(Clone, Copy, PartialEq)]
pub struct Inputs {
    pub generators: u32,
    pub synchronisers: Choices,
    pub triggers: Choices,
}

/// An output or a generator.
#[derive(Clone, Copy, Default, PartialEq)]
struct Counter {
    control: u32,
    /// The requests that may still pass.
    left: u32,
}

impl Counter {
    fn batch(self) -> u32 {
        field(self.control, 19, 5) + 1
    }
}

#[derive(Clone, PartialEq)]
pub struct Dmamux {
    inputs: Inputs,
    /// The outputs, then the generators.
    counters: [Counter; OUTPUTS + GENERATORS],
    overruns: u32,
}

impl Dmamux {
    pub(super) fn new(inputs: Inputs) -> Dmamux {
        Dmamux { inputs, counters: Default::default(), overruns: 0 }
    }

    fn generator_of(&self, output: usize) -> Option<usize> {
        let request = self.counters[output].control & 0xFF;
        (1..=self.inputs.generators).contains(&request).then(|| OUTPUTS + request as usize - 1)
    }

    /// What a DMA channel on this output waits for.
    pub fn demand(&self, output: usize) -> Demand {
        let Counter { control, left } = self.counters[output];
        match self.generator_of(output) {
            _ if control & 0xFF == 0 || is_set(control, AWAITS_EVENT) && left == 0 => Demand::Idle,
            Some(generator) if self.counters[generator].left == 0 => Demand::Idle,
            Some(_) => Demand::Bus,
            None => Demand::Request(control & 0xFF),
        }
    }

    /// Whether it must be told of each transfer.
    pub fn counts(&self, output: usize) -> bool {
        self.counters[output].control & (1 << AWAITS_EVENT | 1 << SENDS_EVENT) != 0
            || self.generator_of(output).is_some()
    }

    pub fn count_transfer(&mut self, output: usize, cx: &mut Context) {
        if let Some(generator) = self.generator_of(output) {
            self.counters[generator].left = self.counters[generator].left.saturating_sub(1);
        }
        let counter = &mut self.counters[output];
        counter.left = if counter.left == 0 { counter.batch() } else { counter.left } - 1;
        if counter.left == 0 && is_set(counter.control, SENDS_EVENT) {
            cx.pulse(NUMBERED[output]);
        }
    }

    /// The multiplexer of a counter's event and the input chosen, if it waits for one.
    fn event_of(&self, index: usize) -> Option<(Choices, u32)> {
        let control = self.counters[index].control;
        let (choices, shift) =
            if index < OUTPUTS { (self.inputs.synchronisers, 24) } else { (self.inputs.triggers, 0) };
        is_set(control, AWAITS_EVENT).then_some((choices, field(control, shift, 5)))
    }

    fn counter_at(&mut self, offset: u32) -> Option<&mut Counter> {
        match offset {
            ..0x40 => self.counters.get_mut(offset as usize / 4),
            RGCR..RGSR => self.counters.get_mut(OUTPUTS + (offset - RGCR) as usize / 4),
            _ => None,
        }
    }
}

impl Behaviour for Dmamux {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        match offset {
            CSR => self.overruns & 0xFFFF,
            RGSR => self.overruns >> OUTPUTS,
            _ => self.counter_at(offset).map_or(0, |counter| counter.control),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        match offset {
            CFR => self.overruns &= !(data.value & 0xFFFF),
            RGCFR => self.overruns &= !(data.value << OUTPUTS),
            _ => {}
        }
        if let Some(counter) = self.counter_at(offset) {
            let old = std::mem::replace(&mut counter.control, 0);
            counter.control = data.merge(old);
            counter.left *= u32::from(is_set(old & counter.control, AWAITS_EVENT));
            let events = (0..self.counters.len()).filter_map(|index| self.event_of(index));
            let signals: Vec<_> = events.filter_map(|(choices, selector)| cx.trigger_from(choices, selector)).collect();
            cx.listen(&signals);
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        *self = Dmamux::new(self.inputs);
        cx.listen(&[]);
    }

    fn interrupts(&self) -> Interrupts {
        let is_raised =
            |(index, it): (u32, &Counter)| is_set(self.overruns, index) && is_set(it.control, OVERRUN_INTERRUPTS);
        Interrupts((self.overruns != 0 && (0..).zip(&self.counters).any(is_raised)).into())
    }

    fn on_trigger(&mut self, trigger: Trigger, _cx: &mut Context) {
        for index in 0..self.counters.len() {
            let signal = self.event_of(index).and_then(|(choices, selector)| choices.signal(selector));
            let counter = &mut self.counters[index];
            if signal == Some(trigger.signal) && trigger.change.is_among(field(counter.control, 17, 2)) {
                self.overruns |= u32::from(counter.left > 0) << index;
                counter.left = counter.batch();
            }
        }
    }
}
