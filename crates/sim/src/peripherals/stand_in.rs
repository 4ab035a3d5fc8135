//! The stand-in for a peripheral that has no model.

use std::collections::BTreeMap;

use super::{Behaviour, Context, Write};
use crate::observations::Gap;
use crate::time::Time;

/// Holds what is written and does nothing else.
#[derive(Clone, Default, PartialEq)]
pub struct StandIn(BTreeMap<u32, u32>);

impl Behaviour for StandIn {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.0.get(&offset).copied().unwrap_or(0)
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, _cx: &mut Context) {
        let word = self.0.entry(offset).or_default();
        *word = data.merge(*word);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.0.clear();
        *cx.gap = Some(Gap::whole(cx.name));
    }
}
