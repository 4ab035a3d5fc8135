//! The external memory controller has no model. But ST's start-up code switches its first bank off, which needs none.

use super::stand_in::StandIn;
use super::{Behaviour, Context, Write};
use crate::device::{Fit, Spec};
use crate::observations::Gap;
use crate::signals::Clock;
use crate::time::Time;

const BCR1: u32 = 0;
const MBKEN: u32 = 1;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    (spec.name == "FMC").then(|| Fit::new(Fmc::default()).ungated().clocked_by(Clock::Bus))
}

#[derive(Clone, Default, PartialEq)]
pub struct Fmc(StandIn);

impl Behaviour for Fmc {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        self.0.read(offset, cx)
    }

    fn steady_until(&self, _: u32, _: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        if offset != BCR1 || data.value & MBKEN != 0 {
            *cx.gap = Some(Gap::whole(cx.name));
        }
        self.0.write(offset, data, cx);
    }

    fn reset(&mut self, _: &mut Context) {
        *self = Fmc::default();
    }
}
