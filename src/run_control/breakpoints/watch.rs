//! What a watchpoint watches, and for how long.

use super::Access;
use crate::analysis::expr::Expression;
use crate::analysis::unwind::{self, Frame};
use crate::analysis::value::{Context, Datum, Limits, Value};
use crate::limits::MAX_FRAMES;
use crate::probe::Width;
use crate::run_control::Debuggee;
use base::{AddressRange, Error, Result};

#[derive(Clone)]
pub(super) struct Watch {
    pub range: AddressRange,
    pub access: Access,
    /// `None` for a bare address.
    value: Option<Value>,
    /// The value when the core last ran on. `None` if reading it would have a side effect.
    last: Option<Datum>,
    /// For a local, the call whose frame holds it.
    pub owner: Option<Activation>,
}

/// One call of a function, from its entry to its return.
#[derive(Clone)]
pub(super) struct Activation {
    pub function: String,
    entry: u32,
    /// The stack pointer before the call, which tells this call from a recursive one.
    cfa: u32,
    /// The PC and stack pointer right after its return, if the caller is known.
    pub returns_to: Option<(u32, u32)>,
}

impl Watch {
    /// An object is watched whole. A bare address stands for the word there.
    pub fn new(target: &mut Debuggee, text: &str, access: Access) -> Result<Self> {
        let mut watch = match base::parse_number(text.trim().trim_start_matches('*')).map(u32::try_from) {
            Some(Ok(address)) => {
                let range = AddressRange::new(address, 1 << address.trailing_zeros().min(2));
                Self { range, access, value: None, last: None, owner: None }
            }
            _ => Self::of_expression(target, text, access)?,
        };
        watch.reread(target)?;
        Ok(watch)
    }

    fn of_expression(target: &mut Debuggee, text: &str, access: Access) -> Result<Self> {
        let expression = Expression::parse(text)?;
        let (value, is_local, arguments) = target.in_frame(|context| {
            let (value, is_local) = (expression.evaluate(context)?, context.has_used_frame());
            let arguments = if is_local { context.arguments() } else { Vec::new() };
            Ok((value, is_local, arguments))
        })?;
        let range = value.storage().filter(|range| range.length > 0).ok_or_else(|| {
            Error::invalid_argument(format!("`{text}` is not an object in memory, so it cannot be watched"))
                .hint("Watch a variable, `*pointer` or an address. A local in a register has no address.")
        })?;
        if value.bit_width().is_some() && access != Access::Write {
            let message =
                format!("`{text}` is a bit field, and reads of it cannot be told from reads of its neighbours");
            return Err(
                Error::invalid_argument(message).hint("Watch it for writes, or watch the struct that holds it.")
            );
        }
        // An argument that was passed on the stack lies in the caller's frame, but ends with the callee's.
        let is_argument = arguments.iter().filter_map(|it| it.value.storage()).any(|own| own.contains(range.start()));
        let mut owner = None;
        if is_local {
            let frames = frames(target)?;
            let index = frames.iter().position(|frame| is_argument || holds(frame, range));
            owner = index.and_then(|index| Activation::of(target, &frames[index], frames.get(index + 1)));
        }
        Ok(Self { range, access, value: Some(value), last: None, owner })
    }

    /// Reads the value, and gives the previous one and the new one.
    pub fn reread(&mut self, target: &mut Debuggee) -> Result<(Option<Datum>, Option<Datum>)> {
        let (programs, range) = (target.programs, self.range);
        let now = match &self.value {
            _ if target.chip.read_side_effect(range).is_some() => None,
            Some(value) => Some(value.render(&mut Context::new(programs, target, None), Limits::BRIEF).value),
            None => {
                let width = [Width::Byte, Width::Half].into_iter().find(|width| width.bytes() == range.length);
                Some(Datum::Unsigned(target.core.read_sized(range.start(), width.unwrap_or(Width::Word))?.into()))
            }
        };
        Ok((std::mem::replace(&mut self.last, now.clone()), now))
    }

    /// A comparator sees the whole word, so only a new value shows that a bit field itself was written.
    pub fn needs_a_change(&self) -> bool {
        self.last.is_some() && self.value.as_ref().is_some_and(|value| value.bit_width().is_some())
    }

    /// Whether another call's frame now holds the local. This catches an end that no trap saw, as after `longjmp` or
    /// with no comparator to spare. Another task's stack proves nothing, since the owner may only be switched out.
    pub fn has_lost_its_frame(&self, target: &mut Debuggee) -> Result<bool> {
        let Some(owner) = &self.owner else { return Ok(false) };
        let frames = frames(target)?;
        let is_owner = |frame: &Frame| {
            Activation::of(target, frame, None).is_some_and(|it| (it.entry, it.cfa) == (owner.entry, owner.cfa))
        };
        Ok(!frames.iter().any(is_owner) && frames.iter().any(|frame| holds(frame, self.range)))
    }
}

impl Activation {
    fn of(target: &Debuggee, frame: &Frame, caller: Option<&Frame>) -> Option<Self> {
        let function = target.programs.function_at(frame.lookup_pc())?;
        let returns_to = caller.and_then(|caller| Some((caller.pc, caller.sp()?)));
        Some(Self { function: function.name, entry: function.entry, cfa: frame.cfa?, returns_to })
    }
}

fn frames(target: &mut Debuggee) -> Result<Vec<Frame>> {
    let programs = target.programs;
    Ok(unwind::unwind(target, programs, MAX_FRAMES)?.frames)
}

fn holds(frame: &Frame, range: AddressRange) -> bool {
    frame.sp().zip(frame.cfa).is_some_and(|(sp, cfa)| (sp..cfa).contains(&range.start()))
}
