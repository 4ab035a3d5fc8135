//! The random number generator (RM0090, chapter 24). Its numbers follow the option `seed`, so that runs repeat.

use super::{Behaviour, Context, Write, is_set};
use crate::dice::Dice;
use crate::signals::Interrupts;
use crate::time::Time;

const CR: u32 = 0x00;
const SR: u32 = 0x04;
const DR: u32 = 0x08;
const RNGEN: u32 = 2;
const IE: u32 = 3;
/// About 40 cycles of its 48 MHz clock.
const TIME_PER_NUMBER: Time = Time::from_micros(1);

#[derive(Clone, Default, PartialEq)]
pub struct Rng {
    control: u32,
    /// Outlasts resets, so that each boot gets new numbers.
    dice: Option<Dice>,
    ready: Option<u32>,
    next: Option<Time>,
}

impl Behaviour for Rng {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let value = match offset {
            CR => self.control,
            SR => self.ready.is_some().into(),
            DR => self.ready.take().unwrap_or(0),
            _ => 0,
        };
        self.advance(cx);
        value
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        if offset == CR {
            self.control = data.merge(self.control) & 0x2C;
            self.advance(cx);
        }
    }

    fn reset(&mut self, _cx: &mut Context) {
        *self = Rng { dice: self.dice.take(), ..Rng::default() };
    }

    fn advance(&mut self, cx: &mut Context) {
        if !is_set(self.control, RNGEN) || self.ready.is_some() {
            self.next = None;
        } else if *self.next.get_or_insert(cx.now + TIME_PER_NUMBER) <= cx.now {
            // The complement keeps these numbers apart from RAM's noise.
            (self.ready, self.next) = (Some(self.dice.get_or_insert(Dice(!cx.chip.options.seed)).word()), None);
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.next
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts((self.ready.is_some() && is_set(self.control, IE)).into())
    }
}
