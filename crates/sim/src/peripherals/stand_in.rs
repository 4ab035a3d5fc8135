//! The stand-in for a peripheral that has no model.

use std::collections::BTreeMap;

use super::{Behaviour, Context, Write};
use crate::observations::Gap;
use crate::time::Time;

/// Holds what is written and does nothing else.
#[derive(Clone, Default, PartialEq)]
pub struct StandIn {
    words: BTreeMap<u32, u32>,
}

impl Behaviour for StandIn {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        *cx.gap = Some(Gap::whole(cx.name));
        self.words.get(&offset).copied().unwrap_or(0)
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        *cx.gap = Some(Gap::whole(cx.name));
        let word = self.words.entry(offset).or_default();
        *word = data.merge(*word);
    }

    fn reset(&mut self, _cx: &mut Context) {
        self.words.clear();
    }
}
