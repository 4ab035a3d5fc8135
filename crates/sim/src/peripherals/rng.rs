//! The random number generator (RM0090, chapter 24). Its numbers follow the option `seed`, so that runs repeat.

use super::{Behaviour, Context, Registers, Write, is_set};
use crate::device::{Fit, Spec};
use crate::dice::Dice;
use crate::signals::Interrupts;
use crate::time::Time;

const CR: u32 = 0x00;
const SR: u32 = 0x04;
const DR: u32 = 0x08;
const RNGEN: u32 = 2;
const IE: u32 = 3;
const IGNORES_CLOCK_ERRORS: u32 = 5;
const CONDRST: u32 = 30;
/// CECS and CEIS.
const CLOCK_ERROR: u32 = 0x22;
const CYCLES_PER_NUMBER: u64 = 40;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let rng = Rng { is_configurable: spec.version != "v1", ..Rng::default() };
    (spec.kind == "rng").then(|| Fit::new(rng).interrupts(&["GLOBAL"]))
}

#[derive(Clone, Default, PartialEq)]
pub struct Rng {
    /// With settings for its noise source and health tests, which have no effect.
    is_configurable: bool,
    registers: Registers,
    /// Outlasts resets, so that each boot gets new numbers.
    dice: Option<Dice>,
    ready: Option<u32>,
    next: Option<Time>,
}

impl Rng {
    fn is(&self, bit: u32) -> bool {
        is_set(self.registers.get(CR), bit)
    }
}

impl Behaviour for Rng {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let value = match offset {
            SR if self.is(RNGEN) && cx.clock_hz == 0 && !self.is(IGNORES_CLOCK_ERRORS) => CLOCK_ERROR,
            SR => self.ready.is_some().into(),
            DR => self.ready.take().unwrap_or(0),
            _ => self.registers.get(offset),
        };
        self.advance(cx);
        value
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.registers.write(offset, data);
        self.advance(cx);
    }

    fn reset(&mut self, _cx: &mut Context) {
        let settings = if self.is_configurable { !0 } else { 0 };
        self.registers = Registers::new(&[(CR, 0, 0x2C | settings), (0x0C, 0, settings), (0x10, 0, settings)]);
        (self.ready, self.next) = (None, None);
    }

    fn advance(&mut self, cx: &mut Context) {
        if !self.is(RNGEN) || self.is(CONDRST) || self.ready.is_some() || cx.clock_hz == 0 {
            self.next = None;
        } else if *self.next.get_or_insert(cx.now + Time::of_cycles(CYCLES_PER_NUMBER, cx.clock_hz)) <= cx.now {
            // The complement keeps these numbers apart from RAM's noise.
            (self.ready, self.next) = (Some(self.dice.get_or_insert(Dice(!cx.chip.options.seed)).word()), None);
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.next
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((self.ready.is_some() && self.is(IE)).into())
    }
}
