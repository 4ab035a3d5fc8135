//! Reading one moment of the past as a halted core is read.

use std::ops::Range;

use crate::analysis::expr::Expression;
use crate::analysis::unwind::{self, Exception, Machine, Stack};
use crate::analysis::value::{Context, Datum, Limits, Value};
use crate::analysis::{Target, blame, library, rtos};
use crate::chip::Chip;
use crate::firmware::{Location, Programs};
use crate::limits::{MAX_FRAMES, MAX_MEMORY_ACCESS_BYTES};
use crate::ops::verdict::Simulated;
use crate::probe::history::Replay;
use crate::session::SessionHandle;
use base::{AddressRange, Error, ErrorCode, Job, Result};

/// What thread mode is called where there is no task.
pub const MAIN: &str = "main";

pub fn look<T>(replay: &mut Replay, look: impl FnOnce(&mut dyn Target) -> T) -> T {
    replay.view(|view| look(&mut Simulated(view)))
}

/// What the core was running, in one context.
pub struct Running {
    /// The task, the interrupt or [`MAIN`].
    pub context: String,
    pub task: Option<rtos::Task>,
    /// Innermost first.
    pub places: Vec<Location>,
}

impl Running {
    /// The core has just run the instruction at `pc`, while handling `exception`.
    pub fn after(pc: u32, exception: u16, target: &mut dyn Target, programs: &Programs, chip: &Chip) -> Result<Self> {
        let (stack, exception) = (unwind::unwind(target, programs, MAX_FRAMES)?, Exception(exception));
        let task = if exception == Exception::THREAD { task_of(&stack, target, programs)? } else { None };
        let context = match &task {
            Some(task) => task.name.clone(),
            None if exception == Exception::THREAD => MAIN.into(),
            None => exception.name(Some(chip)),
        };
        let own = stack.frames.iter().skip_while(|frame| frame.exception != exception);
        let callers = own.take_while(|frame| frame.exception == exception).skip(1);
        let places = blame::places(programs, pc).into_iter();
        Ok(Self { context, task, places: places.chain(callers.flat_map(|it| it.locations(programs))).collect() })
    }

    /// The innermost place in the project's own code.
    pub fn own_place(&self) -> Option<&Location> {
        self.places.iter().find(|place| !library::holds(place))
    }
}

pub fn task_of(stack: &Stack, target: &mut dyn Target, programs: &Programs) -> Result<Option<rtos::Task>> {
    let machine = &mut Machine::new(target, programs);
    let is_on_process_stack = stack.thread_uses_process_stack(machine)?;
    rtos::running_task(machine, is_on_process_stack)
}

/// The memory that an expression names now.
pub struct Subject {
    pub range: AddressRange,
    /// None for a bare address, which stands for the word there.
    pub value: Option<Value>,
    pub is_local: bool,
}

impl Subject {
    pub fn named(handle: &SessionHandle, text: &str, job: &Job) -> Result<Self> {
        if let Some(Ok(address)) = base::parse_number(text.trim().trim_start_matches('*')).map(u32::try_from) {
            let range = AddressRange::new(address, 1 << address.trailing_zeros().min(2));
            return Ok(Self { range, value: None, is_local: false });
        }
        let expression = Expression::parse(text)?;
        let (value, is_local) = handle.run(job, move |session| {
            session.in_frame(|context| Ok((expression.evaluate(context)?, context.has_used_frame())))
        })?;
        let range = value.storage().filter(|range| range.length > 0).ok_or_else(|| {
            Error::invalid_argument(format!("`{text}` is not an object in memory, so it has no history"))
                .hint("Name a variable, `*pointer`, a register or an address. A local in a register has no address.")
        })?;
        if range.length as usize > MAX_MEMORY_ACCESS_BYTES {
            let message = format!("`{text}` has {} bytes, over the limit of {MAX_MEMORY_ACCESS_BYTES}", range.length);
            return Err(Error::new(ErrorCode::LimitExceeded, message).hint("Name a member or an element."));
        }
        Ok(Self { range, value: Some(value), is_local })
    }

    pub fn addresses(&self) -> Range<u32> {
        addresses(self.range)
    }

    /// Null if it cannot be read.
    pub fn read(&self, target: &mut dyn Target, programs: &Programs) -> Datum {
        if let Some(value) = &self.value {
            return value.render(&mut Context::new(programs, target, None), Limits::BRIEF).value;
        }
        let mut word = [0; 4];
        let read = target.read(self.range.start(), &mut word[..self.range.length as usize]);
        read.map_or(Datum::Null, |()| Datum::Unsigned(u32::from_le_bytes(word).into()))
    }
}

pub fn addresses(range: AddressRange) -> Range<u32> {
    range.start()..range.start().saturating_add(range.length)
}
