//! Run control's view of a session, and the stops that it publishes.
//!
//! `requests`, `edits` and `lifecycle` are what a session calls. They move the core through `motion`.

mod boot;
mod call;
mod edits;
mod lifecycle;
mod motion;
mod ram_image;
mod requests;

use super::breakpoints::Breakpoints;
use super::state::RunState;
use super::{Debuggee, News, Reason, Reset, Run, State, Stop};
use crate::analysis::fault::{self, Cause, Diagnosis};
use crate::console::Consoles;
use crate::firmware::SourceLine;
use crate::firmware::image::RamImage;
use base::Result;

/// The parts of a session that run control borrows.
pub struct Control<'a> {
    pub target: Debuggee<'a>,
    pub run: &'a mut Run,
    pub breakpoints: &'a mut Breakpoints,
    pub consoles: &'a mut Consoles,
    /// What the core runs after our resets, in place of what it would boot.
    pub ram_image: Option<&'a RamImage>,
    /// An error if the firmware must not be started, as when flash holds a partial image.
    pub may_start: Result<()>,
    /// Whether another process may be following the console, and so needs each crash explained there.
    pub may_be_followed: bool,
}

impl Control<'_> {
    /// Whether the core has stopped and stays so. A halt that we will resume by ourselves does not count.
    pub fn is_halted(&self) -> bool {
        self.target.core.is_halted() && self.run.stop().is_some()
    }

    /// Diagnoses the core as it is, halted or not. A fault is diagnosed once for each stop.
    pub fn diagnose(&mut self) -> Result<Diagnosis> {
        if let Some(known) = &self.run.diagnosis {
            return Ok(known.clone());
        }
        let (programs, chip) = (self.target.programs, self.target.chip);
        let mut diagnosis = fault::diagnose(&mut self.target, programs, chip)?;
        // A panic that ends in a loop has no stop at which the console would have been drained.
        if diagnosis.cause == Some(Cause::Panic) {
            self.consoles.drain(&mut self.target.core)?;
        }
        if let Some(panic) = self.consoles.log.logged_panic() {
            let source =
                panic.file.zip(panic.line).map(|(file, line)| SourceLine { file: file.into(), line: line as u32 });
            diagnosis.take_panic_from_log(&panic.message, source, programs);
        }
        tracing::info!("diagnosed: {}", diagnosis.summary);
        // What a failing link could not read is shown as unknown, and must be read again next time.
        let is_whole = self.is_halted() && !self.target.core.is_link_broken();
        if is_whole && self.run.stop().is_some_and(|stop| stop.reason == Reason::Fault) {
            self.run.diagnosis = Some(diagnosis.clone());
        }
        Ok(diagnosis)
    }

    fn arm(&mut self) -> Result<()> {
        self.breakpoints.arm(&mut self.target, &self.run.step_traps())
    }

    fn halted_by_reset(&mut self, stop: Stop) {
        let reset = Reset { requested: true, ..Reset::default() };
        self.run.enter(RunState::Halted(State::Halted, stop), Some(News::Reset(reset)));
    }

    fn stop(&mut self, stop: Stop) -> Result<()> {
        self.stop_as(State::Halted, stop)
    }

    fn stop_as(&mut self, shown: State, mut stop: Stop) -> Result<()> {
        stop.note = stop.note.or_else(|| self.run.stepping()?.note.clone());
        self.run.abandon_step();
        self.arm()?;
        // Whoever waits for output must have it all before hearing of the stop.
        self.consoles.drain(&mut self.target.core)?;
        let (pc, is_fault) = (self.target.pc()?, stop.reason == Reason::Fault);
        stop.location =
            self.target.programs.frame_locations(pc, false).into_iter().nth(*self.target.hidden_inline_frames);
        self.run.enter(RunState::Halted(shown, stop), Some(News::Stopped));
        if is_fault
            && self.may_be_followed
            && let Ok(diagnosis) = self.diagnose()
        {
            self.consoles.log.tell_followers_of_crash(&diagnosis.to_string());
        }
        Ok(())
    }
}
