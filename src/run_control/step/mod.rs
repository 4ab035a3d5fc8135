//! Stepping by control flow.
//!
//! Within a line the core runs freely, with interrupts on, to comparators at every way out of that line. So a delay
//! that waits for a tick finishes. Only instructions whose effect cannot be foreseen are single-stepped, with
//! interrupts masked. A comparator counts only with the stack pointer that it was set for, which tells recursion,
//! interrupts and other tasks from the frame being stepped. Where to stop follows GDB.

mod exits;
mod lines;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::analysis::unwind;
use crate::chip::cortex_m::CoreRegister;
use crate::session::control::FAULTS;
use crate::session::session::Session;
use crate::session::status::{Reason, Stop};
use base::{Error, ErrorCode, Result};
use lines::Line;
use thumb::{Instruction, Operation};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StepMode {
    #[default]
    Over,
    Into,
    Out,
    Instruction,
}

/// A step in progress. The worker advances it at each halt, so that other calls are served meanwhile.
pub(crate) struct Stepping {
    goal: Goal,
    motion: Motion,
    pub origin: u32,
    pub note: Option<String>,
    single_steps: u32,
}

enum Goal {
    /// Stop, for this reason, when the motion ends.
    Arrive(Reason),
    Line(Box<Line>),
}

enum Motion {
    /// One instruction, begun while handling this exception.
    Single { instruction: Option<Instruction>, exception: u32 },
    /// To any of these addresses, with this stack pointer if one is given.
    Run { targets: Vec<u32>, sp: Option<u32> },
}

impl Stepping {
    pub fn is_single_stepping(&self) -> bool {
        matches!(self.motion, Motion::Single { .. })
    }

    pub fn targets(&self) -> &[u32] {
        if let Motion::Run { targets, .. } = &self.motion { targets } else { &[] }
    }
}

impl Session {
    /// Starts a step. Its end is published like any other stop.
    pub fn step(&mut self, mode: StepMode) -> Result<()> {
        self.core()?;
        self.settings.policy.check_halt("stepping")?;
        if !self.is_halted() {
            return Err(Error::new(ErrorCode::TargetRunning, "the core is running"));
        }
        let hidden = self.hidden_inline_frames;
        if mode == StepMode::Into && hidden > 0 {
            // Entering an inlined call moves nothing.
            self.hidden_inline_frames -= 1;
            return self.stop(Stop::new(Reason::Step));
        }
        let pc = self.pc()?;
        let (goal, motion) = match (mode, Line::starting(&self.programs, pc, hidden, mode)) {
            (StepMode::Instruction, _) => (Goal::Arrive(Reason::Step), self.single()?),
            (_, Some(line)) => {
                let motion = self.leave(&line, 0)?;
                (Goal::Line(Box::new(line)), motion)
            }
            (_, None) => (Goal::Arrive(Reason::Step), self.run_to_caller()?),
        };
        self.begin(goal, motion)
    }

    /// Resumes, to stop at `place` at the latest.
    pub fn run_to(&mut self, place: &str) -> Result<()> {
        self.settings.policy.check_halt("running to a place")?;
        let targets: Vec<u32> =
            self.programs.resolve_breakpoint(place)?.locations.iter().map(|at| at.address.0).collect();
        let spare = self.spare_comparators()?.max(1);
        if targets.len() > spare {
            return Err(Error::new(
                ErrorCode::NoComparator,
                format!("`{place}` has {} copies, and {spare} comparators are free", targets.len()),
            ));
        }
        self.halt()?;
        self.begin(Goal::Arrive(Reason::BreakpointHit), Motion::Run { targets, sp: None })
    }

    fn begin(&mut self, goal: Goal, motion: Motion) -> Result<()> {
        let origin = self.pc()?;
        self.prepare_to_run()?;
        // Leaving a BKPT instruction has moved the core on already.
        if self.pc()? != origin && matches!(motion, Motion::Single { .. }) {
            return self.stop(Stop::new(Reason::Step));
        }
        self.stepping = Some(Stepping { goal, motion, origin, note: None, single_steps: 0 });
        self.move_on()?;
        // Most steps are over by now, and need not wait for the next poll.
        self.settle()
    }

    /// Carries the step on from a halt that gave no reason to stop.
    pub(crate) fn advance_step(&mut self) -> Result<()> {
        let Some(mut stepping) = self.stepping.take() else { return self.go() };
        let next = self.next_motion(&mut stepping);
        self.stepping = Some(stepping);
        match next {
            Ok(None) => self.move_on(),
            Ok(Some(stop)) => self.stop(stop),
            Err(error) => self.stop(Stop::new(Reason::Step).noting(format!("The step could not go on: {error}"))),
        }
    }

    /// Gives `stepping` its next motion, or returns the stop that ends it.
    fn next_motion(&mut self, stepping: &mut Stepping) -> Result<Option<Stop>> {
        let pc = self.pc()?;
        let stepped = match &stepping.motion {
            Motion::Run { targets, sp } => {
                if !targets.contains(&pc) || sp.is_some() && *sp != Some(self.sp()?) {
                    return Ok(None);
                }
                None
            }
            Motion::Single { instruction, exception } => {
                if self.fell_into_interrupt(instruction.as_ref(), *exception)? {
                    stepping.motion = self.run_to_caller()?;
                    return Ok(None);
                }
                *instruction
            }
        };
        let line = match &mut stepping.goal {
            Goal::Arrive(reason) => {
                let by_line = matches!(stepping.motion, Motion::Run { .. }) && *reason == Reason::Step;
                self.hidden_inline_frames = if by_line { self.programs.unentered_inline_frames(pc) } else { 0 };
                return Ok(Some(Stop::new(*reason)));
            }
            Goal::Line(line) => line,
        };
        stepping.motion = match line.arrive(&self.programs, pc, stepped.as_ref()) {
            lines::Verdict::Stop { hidden } => {
                self.hidden_inline_frames = hidden;
                return Ok(Some(Stop::new(Reason::Step)));
            }
            lines::Verdict::StopAt(address) => {
                stepping.goal = Goal::Arrive(Reason::Step);
                Motion::Run { targets: vec![address], sp: None }
            }
            lines::Verdict::ReturnTo(address) => Motion::Run { targets: vec![address], sp: Some(self.sp()?) },
            lines::Verdict::Single => self.single()?,
            lines::Verdict::Leave => self.leave(line, stepping.single_steps)?,
        };
        Ok(None)
    }

    /// Early Cortex-M7s take an interrupt despite the mask.
    fn fell_into_interrupt(&mut self, instruction: Option<&Instruction>, before: u32) -> Result<bool> {
        let changes_mode = instruction.is_none_or(|instruction| {
            matches!(instruction.operation, Operation::SupervisorCall(_))
                || before != 0 && instruction.flow() != thumb::Flow::Next
        });
        let now = self.exception()?;
        Ok(!changes_mode && now != before && now != 0 && !FAULTS.contains(&now))
    }

    fn move_on(&mut self) -> Result<()> {
        let Some(stepping) = &mut self.stepping else { return Ok(()) };
        if stepping.is_single_stepping() {
            stepping.single_steps += 1;
            return self.step_instruction();
        }
        let targets = stepping.targets().to_vec();
        if let (Some(number), Some(stepping)) = (self.displaced_breakpoint(&targets)?, &mut self.stepping) {
            stepping.note =
                Some(format!("Every comparator was in use, so breakpoint {number} was off during this step."));
        }
        self.go()
    }

    fn single(&mut self) -> Result<Motion> {
        let pc = self.pc()?;
        let code = self.code_at(pc, 4)?;
        let code = if code.is_empty() { self.code_at(pc, 2)? } else { code };
        Ok(Motion::Single { instruction: thumb::disassemble(pc, &code).next(), exception: self.exception()? })
    }

    fn run_to_caller(&mut self) -> Result<Motion> {
        let programs = self.programs.clone();
        let stack = unwind::unwind(self, &programs, 2)?;
        match stack.frames.get(1) {
            Some(caller) => {
                Ok(Motion::Run { targets: vec![caller.pc], sp: caller.registers.core[13].map(|sp| sp.value) })
            }
            None => Err(Error::new(ErrorCode::Unsupported, format!("there is no caller to return to: {}", stack.end))
                .hint("Step by instruction, or use debug_run with `to`.")),
        }
    }

    fn sp(&mut self) -> Result<u32> {
        self.core()?.register(CoreRegister::SP)
    }
}
