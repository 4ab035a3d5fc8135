//! Whether firmware passed. Every front end asks here, so that all give the same answer and the same warnings.
//!
//! A [`Watch`] notices during a wait that the firmware cannot go on, and gives the [`Verdict`] when the wait ends.

mod handlers;
mod hindsight;
mod look;
mod resets;
mod simulator;
mod watch;

use schemars::JsonSchema;
use serde::Serialize;

pub use look::{Simulated, diagnose};
pub use simulator::not_simulated;
pub use watch::Watch;

use self::resets::Resets;
use crate::analysis::fault::{Cause, Diagnosis};
use crate::analysis::unwind::Exception;
use crate::console::Cursor;
use crate::ops::checks::Finding;
use crate::session::{Reason, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Matched,
    Exited,
    Fault,
    /// At a breakpoint, or by request.
    Stopped,
    Timeout,
    /// It ran for its time without failing, but the checks found something.
    Findings,
    NotSimulated,
    BuildFailed,
}

/// How a wait ended, unless the core ended it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The awaited text arrived, and ends at this cursor.
    Matched(Cursor),
    /// The awaited text, value or stop did not come.
    Missed,
    /// The firmware should have exited by now.
    ExitAwaited,
    /// Nothing was awaited, so firmware that is still running has done nothing wrong.
    Elapsed,
}

pub struct Verdict {
    pub ok: bool,
    pub outcome: Outcome,
    pub status: Status,
    /// What is wrong, or else where the core is. There is none if nothing called for halting the core.
    pub diagnosis: Option<Diagnosis>,
    /// The firmware's own, from semihosting or from a call to `exit`.
    pub exit_code: Option<i32>,
    pub warnings: Vec<String>,
    /// The peripherals and modes that this run used and the simulator lacks.
    pub not_simulated: Vec<String>,
    /// What the checks found, first cause first.
    pub findings: Vec<Finding>,
    /// Without the checks it would have passed.
    pub fails_only_checks: bool,
}

/// A verdict on the core as it is now, laid out around its diagnosis.
#[derive(Serialize, JsonSchema)]
pub struct Diagnosed {
    pub ok: bool,
    /// Absent when all is well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_simulated: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl From<Verdict> for Diagnosed {
    fn from(Verdict { ok, outcome, findings, diagnosis, not_simulated, warnings, .. }: Verdict) -> Self {
        let (outcome, diagnosis) = ((!ok).then_some(outcome), diagnosis.unwrap_or_default());
        Self { ok, outcome, findings, diagnosis, not_simulated, notes: warnings }
    }
}

/// What a [`Watch`] found when the wait ended.
struct Evidence {
    ending: Ending,
    status: Status,
    diagnosis: Option<Diagnosis>,
    resets: Resets,
    reset_after_match: bool,
    warnings: Vec<String>,
}

impl Verdict {
    fn of(evidence: Evidence) -> Self {
        let Evidence { ending, status, mut diagnosis, resets, reset_after_match, mut warnings } = evidence;
        let (reason, semihosted) =
            status.stop.as_ref().map_or((None, None), |stop| (Some(stop.reason), stop.exit_code));
        let called_exit = diagnosis.as_ref().filter(|diagnosis| diagnosis.cause == Some(Cause::Exit));
        let exit_code = semihosted.or(called_exit.and_then(|diagnosis| diagnosis.exit_code));
        let has_exited = semihosted.is_some() || called_exit.is_some();
        let is_matched = matches!(ending, Ending::Matched(_));
        if let Some(last) = diagnosis.as_mut().filter(|diagnosis| is_matched && stands_at_bkpt(diagnosis)) {
            // A test may end that way once it has printed its result.
            warnings.push(format!("After the match: {}", last.summary));
            (last.cause, last.hints) = (None, Vec::new());
        }
        if let Some(quiet) = diagnosis.as_mut().filter(|diagnosis| !diagnosis.is_crash()) {
            let place = quiet.location.as_ref().map_or(String::new(), |location| format!(" at {location}"));
            let parked = format!("The core loops for ever with interrupts masked{place}, as error handlers do");
            if let Some(code) = semihosted.filter(|code| *code != 0) {
                quiet.summary = format!("The firmware exited with code {code}{place}.");
            } else if quiet.activity.is_parked && !has_exited && reason.is_none() {
                // A test may park the core once it has printed its result.
                if is_matched {
                    warnings.push(format!("{parked}."));
                } else {
                    quiet.summary = format!("{parked} (an inference).");
                    (quiet.cause, quiet.inferred, quiet.hints) = (Some(Cause::ErrorHandler), true, Vec::new());
                }
            }
        }
        let has_crashed =
            reason == Some(Reason::Fault) || !has_exited && diagnosis.as_ref().is_some_and(Diagnosis::is_crash);

        // Whoever stops at a breakpoint after a reset is debugging that reset.
        let is_debugged = reason.is_some() && !has_exited && !is_matched;
        let bad_reset =
            resets.failure(is_matched || has_exited, reset_after_match).filter(|_| !has_crashed && !is_debugged);
        let has_failed = has_crashed || bad_reset.is_some();
        match bad_reset {
            Some(failure) => diagnosis = Some(failure),
            None => warnings.extend(resets.warning()),
        }

        let exited_well = exit_code.is_none_or(|code| code == 0);
        let (outcome, ok) = match ending {
            _ if has_failed => (Outcome::Fault, false),
            Ending::Matched(_) if exited_well => (Outcome::Matched, true),
            _ if has_exited => (Outcome::Exited, exited_well && ending != Ending::Missed),
            _ if reason.is_some() => (Outcome::Stopped, ending == Ending::Elapsed),
            _ => (Outcome::Timeout, ending == Ending::Elapsed),
        };
        Self {
            ok,
            outcome,
            status,
            diagnosis,
            exit_code,
            warnings,
            not_simulated: Vec::new(),
            findings: Vec::new(),
            fails_only_checks: false,
        }
    }

    pub(super) fn add_findings(&mut self, findings: Vec<Finding>) {
        self.fails_only_checks = self.ok && !findings.is_empty();
        self.ok &= findings.is_empty();
        if self.fails_only_checks && self.outcome == Outcome::Timeout {
            self.outcome = Outcome::Findings;
        }
        // Advice on how to find the line is of no use once a finding has one.
        let unplaced =
            self.diagnosis.iter_mut().filter(|it| it.location.is_none() && it.faulted && !findings.is_empty());
        unplaced.for_each(|diagnosis| diagnosis.hints.clear());
        self.findings = findings;
    }

    /// Takes in the verdict on the chip's other core, which has this `name`. A crash there fails the run too.
    fn add_other_core(&mut self, name: &str, other: Self) {
        let has_failed = other.outcome == Outcome::Fault || other.exit_code.is_some_and(|code| code != 0);
        let of_other = |text: &str| format!("On the {name}: {text}");
        let news = other.warnings.iter().filter(|warning| !self.warnings.contains(warning)).map(|it| of_other(it));
        self.warnings.extend(news.collect::<Vec<_>>());
        let Some(mut diagnosis) = other.diagnosis.filter(|_| has_failed) else { return };
        diagnosis.summary = of_other(&diagnosis.summary);
        match self.outcome {
            Outcome::Fault | Outcome::NotSimulated => self.warnings.push(diagnosis.summary),
            _ => (self.ok, self.outcome, self.diagnosis) = (false, Outcome::Fault, Some(diagnosis)),
        }
    }

    /// The diagnosis, if it blames the firmware.
    pub fn fault(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref().filter(|diagnosis| diagnosis.is_crash() || self.outcome == Outcome::Fault)
    }

    /// For a run with no fault that neither matched nor exited well: what the simulator lacks, or where the core is.
    pub fn summary(&self) -> Option<&str> {
        let is_plain_pass =
            self.fails_only_checks || self.ok && matches!(self.outcome, Outcome::Matched | Outcome::Exited);
        let diagnosis = self.diagnosis.as_ref().filter(|_| self.fault().is_none() && !is_plain_pass);
        diagnosis.map(|diagnosis| diagnosis.summary.as_str())
    }

    /// The warnings, and the hints that go with [`Verdict::summary`].
    pub fn notes(&self) -> Vec<String> {
        let has_symbols = |diagnosis: &Diagnosis| diagnosis.location.as_ref().is_none_or(|at| at.function.is_some());
        let explained = self.diagnosis.as_ref().filter(|it| self.summary().is_some() && (!self.ok || has_symbols(it)));
        explained.into_iter().flat_map(|diagnosis| &diagnosis.hints).chain(&self.warnings).cloned().collect()
    }
}

/// Whether the core is at a `bkpt` in thread mode that is no part of a known panic or error handler.
fn stands_at_bkpt(diagnosis: &Diagnosis) -> bool {
    let is_in_thread = diagnosis.registers.xpsr.is_some_and(|xpsr| Exception::from_xpsr(xpsr.0) == Exception::THREAD);
    diagnosis.cause == Some(Cause::BreakpointInstruction) && !diagnosis.faulted && is_in_thread
}

/// A diagnosis that does not come from the core's present state, and so has no stack.
fn finding(cause: Cause, summary: String, hint: &str) -> Diagnosis {
    Diagnosis { cause: Some(cause), summary, hints: vec![hint.into()], ..Diagnosis::default() }
}

fn capitalised(clause: impl ToString) -> String {
    let mut sentence = clause.to_string();
    sentence.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    sentence
}
