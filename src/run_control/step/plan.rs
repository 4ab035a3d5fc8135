//! A step in progress: where it ends, and how the core moves next.

use super::awaits::{Awaiting, Progress};
use super::exits::leave;
use super::lines::{self, Line, StepMode};
use super::motion::Motion;
use crate::run_control::breakpoints::StepTraps;
use crate::run_control::debuggee::FAULTS;
use crate::run_control::{Debuggee, Reason, Stop};
use base::Result;
use thumb::{Instruction, Operation};

/// The worker advances a step at each halt, so that other calls are served meanwhile.
#[derive(Clone)]
pub(in crate::run_control) struct Stepping {
    goal: Goal,
    motion: Motion,
    pub origin: u32,
    /// For the stop that ends the step.
    pub note: Option<String>,
    pub single_steps: u32,
}

#[derive(Clone)]
enum Goal {
    /// End the step when the motion ends.
    Arrive,
    /// Stop at any of these addresses, each with the number of inlined calls that are not entered there.
    Reach(Vec<(u32, usize)>),
    Line(Box<Line>),
    Await(Box<Awaiting>),
}

impl Stepping {
    /// Plans a step from where the core is halted, with `spare` comparators free.
    pub fn new(target: &mut Debuggee, spare: usize, mode: StepMode) -> Result<Self> {
        let origin = target.pc()?;
        let (goal, motion) = match (mode, Line::starting(target.programs, origin, *target.hidden_inline_frames, mode)) {
            (StepMode::Instruction, _) => (Goal::Arrive, Motion::single(target)?),
            (StepMode::Over, _) if let Some(awaiting) = Awaiting::starting(target)? => {
                (Goal::Await(Box::new(awaiting)), Awaiting::onwards(target, spare)?)
            }
            (_, Some(line)) => {
                let motion = leave(target, spare, &line, 0)?;
                (Goal::Line(Box::new(line)), motion)
            }
            (_, None) => (Goal::Arrive, Motion::to_caller(target)?),
        };
        Ok(Self { goal, motion, origin, note: None, single_steps: 0 })
    }

    /// A run from `origin` that ends at any of `targets`.
    pub fn running_to(origin: u32, targets: Vec<(u32, usize)>) -> Self {
        let motion = Motion::Run { targets: targets.iter().map(|(address, _)| *address).collect(), sp: None };
        let goal = Goal::Reach(targets);
        Self { goal, motion, origin, note: None, single_steps: 0 }
    }

    pub fn is_single_stepping(&self) -> bool {
        matches!(self.motion, Motion::Single { .. })
    }

    pub fn traps(&self) -> StepTraps {
        let targets = if let Motion::Run { targets, .. } = &self.motion { targets.clone() } else { Vec::new() };
        StepTraps { targets, origin: Some(self.origin) }
    }

    /// Chooses the next motion, or returns the stop that ends the step.
    pub fn advance(&mut self, target: &mut Debuggee, spare: usize) -> Result<Option<Stop>> {
        let pc = target.pc()?;
        let stepped = match &self.motion {
            Motion::Run { targets, sp } => {
                if !targets.contains(&pc) || sp.is_some() && *sp != Some(target.sp()?) {
                    return Ok(None);
                }
                None
            }
            Motion::Single { instruction, exception } => {
                if fell_into_interrupt(target, instruction.as_ref(), *exception)? {
                    self.motion = Motion::to_caller(target)?;
                    return Ok(None);
                }
                *instruction
            }
        };
        let line = match &mut self.goal {
            Goal::Reach(places) => {
                *target.hidden_inline_frames = places.iter().find(|(at, _)| *at == pc).map_or(0, |(_, depth)| *depth);
                return Ok(Some(Stop::new(Reason::BreakpointHit)));
            }
            Goal::Arrive => {
                let by_line = matches!(self.motion, Motion::Run { .. });
                *target.hidden_inline_frames = if by_line { target.programs.unentered_inline_frames(pc) } else { 0 };
                return Ok(Some(Stop::new(Reason::Step)));
            }
            Goal::Await(awaiting) => {
                match awaiting.arrive(target, spare, stepped.as_ref())? {
                    Progress::Move(motion) => self.motion = motion,
                    Progress::Stop { hidden } => {
                        *target.hidden_inline_frames = hidden;
                        return Ok(Some(Stop::new(Reason::Step)));
                    }
                }
                return Ok(None);
            }
            Goal::Line(line) => line,
        };
        self.motion = match line.arrive(target.programs, pc, stepped.as_ref()) {
            lines::Verdict::Stop { hidden } => {
                *target.hidden_inline_frames = hidden;
                return Ok(Some(Stop::new(Reason::Step)));
            }
            lines::Verdict::StopAt(address) => {
                self.goal = Goal::Arrive;
                Motion::Run { targets: vec![address], sp: None }
            }
            lines::Verdict::ReturnTo(address) => Motion::Run { targets: vec![address], sp: Some(target.sp()?) },
            lines::Verdict::Single => Motion::single(target)?,
            lines::Verdict::Leave => leave(target, spare, line, self.single_steps)?,
        };
        Ok(None)
    }
}

/// Early Cortex-M7s take an interrupt despite the mask.
fn fell_into_interrupt(target: &mut Debuggee, instruction: Option<&Instruction>, before: u32) -> Result<bool> {
    let changes_mode = instruction.is_none_or(|instruction| {
        matches!(instruction.operation, Operation::SupervisorCall(_))
            || before != 0 && instruction.flow() != thumb::Flow::Next
    });
    let now = target.exception()?;
    Ok(!changes_mode && now != before && now != 0 && !FAULTS.contains(&now))
}
