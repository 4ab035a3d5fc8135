//! The variables that an async function keeps in its future, which is where they are across an `.await`.

use super::{Context, FrameContext, NamedValue, Value};
use crate::firmware::{Await, Location, Member, Type};
use crate::limits::MAX_DWARF_DEPTH;
use base::Result;

/// An async function that waits, or has yet to be polled.
#[derive(Clone)]
pub struct Suspended {
    pub location: Location,
    pub future: Future,
}

#[derive(Clone, Debug)]
pub struct Future {
    pub ty: Type,
    pub address: u32,
}

impl Suspended {
    pub fn context(&self) -> FrameContext {
        FrameContext { future: Some(self.future.clone()), ..FrameContext::default() }
    }
}

impl Future {
    /// The `.await` at which it last gave up the core. `None` if it has finished.
    pub fn state(&self, cx: &mut Context) -> Result<Option<Await>> {
        let Some(tag) = self.ty.record().and_then(|record| record.variants()?.discriminant.as_ref()) else {
            return Ok(None);
        };
        let was_dry = std::mem::replace(&mut cx.is_dry, false);
        let state = self.part(tag).to_number(cx);
        cx.is_dry = was_dry;
        let state = state?.to_i128();
        Ok(self.ty.awaits().into_iter().find(|it| it.state == state))
    }

    pub fn part(&self, member: &Member) -> Value {
        Value::at(member.ty.clone(), self.address.wrapping_add(member.offset))
    }
}

impl Context<'_> {
    /// The future of the async function that runs in `frame`. Where the optimiser has lost its address, that follows from
    /// the future of the function that awaits it.
    pub fn running_future(&mut self, frame: &FrameContext) -> Option<Future> {
        self.future_in(frame, 0)
    }

    fn future_in(&mut self, frame: &FrameContext, depth: usize) -> Option<Future> {
        let functions = frame.functions(self.programs);
        let (ty, parameter) = functions.first()?.future().filter(|_| depth < MAX_DWARF_DEPTH)?;
        let mut inner = Context::new(self.programs, &mut *self.target, Some(frame));
        if let Ok(address) = inner.described_variable(&parameter).to_u32(&mut inner) {
            return Some(Future { ty, address });
        }
        let outer = match functions.len() {
            1 => (**frame.caller.as_ref()?).clone(),
            _ => FrameContext { inline_depth: frame.inline_depth + 1, ..frame.clone() },
        };
        let (parent, line) = (self.future_in(&outer, depth + 1)?, outer.source(self.programs));
        let mut awaited = parent.ty.awaits().into_iter().filter(|it| it.source == line).filter_map(|it| it.awaited);
        let own = awaited.find(|awaited| awaited.ty.to_string() == ty.to_string())?;
        Some(Future { ty, address: parent.address.wrapping_add(own.offset) })
    }

    /// The named variables in the future of this frame, the latest of each name.
    pub fn saved_variables(&mut self) -> Vec<NamedValue> {
        let Some((future, members)) = self.frame.and_then(|frame| self.live_members(frame)) else { return Vec::new() };
        let mut found: Vec<NamedValue> = Vec::new();
        for member in members {
            let Some(name) = member.name.clone().filter(|name| !name.starts_with("__")) else { continue };
            found.retain(|earlier| earlier.name != name);
            found.push(NamedValue { name, value: future.part(&member) });
        }
        found
    }

    fn live_members(&mut self, frame: &FrameContext) -> Option<(Future, Vec<Member>)> {
        if let Some(future) = &frame.future {
            return Some((future.clone(), future.state(self).ok()??.variables));
        }
        let (future, line) = (self.running_future(frame)?, frame.source(self.programs)?.line);
        let awaits = future.ty.awaits();
        let lines = || awaits.iter().filter(|it| it.state > 0).filter_map(|it| Some((it.source.as_ref()?.line, it)));
        let (_, before) = lines().filter(|(at, _)| *at <= line).max_by_key(|(at, _)| *at)?;
        // What the last `.await` above kept is there if the function has just come from it, or the next keeps it too.
        let has_resumed_there = future.state(self).ok()?.is_some_and(|last| last.state == before.state);
        let after = lines().filter(|(at, _)| *at > line).min_by_key(|(at, _)| *at).map(|(_, it)| it);
        let is_kept = |member: &&Member| {
            after.is_some_and(|it| {
                it.variables.iter().any(|kept| kept.name == member.name && kept.offset == member.offset)
            })
        };
        let live = before.variables.iter().filter(|member| has_resumed_there || is_kept(member));
        Some((future, live.cloned().collect()))
    }
}
