//! What the core was in the middle of, for a caller that compares two diagnoses to see whether it makes progress.

use super::case::Case;
use super::stops;
use crate::analysis::rtos;
use crate::analysis::unwind::Exception;
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::Location;
use base::Result;

#[derive(Clone, Default)]
pub struct Activity {
    /// The active exception handlers, innermost first.
    pub handlers: Vec<Handler>,
    /// The registers of thread mode, if its frame was found.
    pub thread_registers: Option<Vec<Option<u32>>>,
    /// Thread mode sleeps or branches to itself, so it loses nothing by being interrupted.
    pub thread_is_idle: bool,
    /// The core branches to itself with PRIMASK set, so it will never run other code.
    pub is_parked: bool,
    /// Thread mode is awake with PRIMASK set.
    pub masks_interrupts: bool,
}

#[derive(Clone)]
pub struct Handler {
    pub exception: Exception,
    /// The address of its first instruction.
    pub entry: Option<u32>,
    /// Where it is, in the project's own code if it has any.
    pub location: Option<Location>,
    pub runs_tasks: bool,
    /// It has just run a WFI or WFE.
    pub is_asleep: bool,
}

impl Activity {
    pub(super) fn of(case: &mut Case) -> Result<Self> {
        let mut activity = Self::default();
        let frames = case.stack.frames.clone();
        if let Some(innermost) = frames.first() {
            let is_masked = case.machine.register(CoreRegister::Primask)?.is_some_and(|mask| mask != 0);
            activity.is_parked = is_masked && stops::does_nothing(case, innermost)?;
            activity.masks_interrupts =
                is_masked && innermost.exception == Exception::THREAD && !stops::is_asleep(case, innermost)?;
        }
        for (index, frame) in frames.iter().enumerate().filter(|(_, frame)| !frame.is_caller()) {
            if frame.exception == Exception::THREAD {
                activity.thread_registers = Some((0..16).map(|number| frame.register(number)).collect());
                activity.thread_is_idle = stops::is_asleep(case, frame)? || stops::endless_loop(case, frame)?.is_some();
                break;
            }
            activity.handlers.push(Handler {
                exception: frame.exception,
                entry: case.machine.vector(frame.exception)?.map(|vector| vector & !1),
                location: Case::culprit(case.places_from(index)).map(|place| place.location),
                is_asleep: stops::is_asleep(case, frame)?,
                runs_tasks: case.places_from(index).any(|place| rtos::dispatches_tasks(place.function())),
            });
        }
        Ok(activity)
    }
}
