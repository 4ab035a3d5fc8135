//! Frameworks that run all their tests in one boot, and print a summary.

use std::collections::HashSet;
use std::time::Duration;

use super::gate::{self, Arrival, Gate};
use super::ledger::Ledger;
use super::rig::Rig;
use super::{Case, Framework, Ignored, OUTSIDE, Status, dialect};
use crate::analysis::fault::Cause;
use crate::console::{Detail, Filter};
use crate::limits::{KIB, MAX_TESTS};
use crate::ops::console;
use crate::ops::control::{self, Motion};
use crate::ops::verdict::{Ending, Outcome, Verdict, Watch};
use crate::semihosting;
use crate::session::Reason;
use base::{Error, ErrorCode, Result};

/// How long after a summary Unity may take to start another suite, and defmt-test to tear down.
const EPILOGUE: Duration = Duration::from_secs(1);
/// How long a real serial port may take to deliver what was sent before a crash.
const SERIAL_LATENCY: Duration = Duration::from_millis(50);

struct Run<'a, 'rig> {
    rig: &'a mut Rig<'rig>,
    gate: Gate,
    /// Of this boot.
    ledger: Ledger,
    /// The last test at the gate in this boot, and whether it was let in.
    arrived: Option<(Arrival, bool)>,
    /// The chip has reset since this boot's first test.
    has_reset: bool,
    /// The tests that have been reported or filtered out, in any boot.
    settled: HashSet<String>,
    /// Some test has run in spite of the selection.
    ran_unchosen: bool,
}

/// Why a wait ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Halt {
    /// What was awaited has come.
    Reached,
    TimedOut,
    /// The firmware has exited, crashed or given up.
    Ended,
    Reset,
}

pub(super) fn run(rig: &mut Rig) -> Result<()> {
    let gate = Gate::set(rig.handle, rig.suite.framework, &rig.programs, rig.job)?;
    if rig.plan.only_lists && !gate.is_set() {
        return Err(Error::new(
            ErrorCode::Unsupported,
            "the tests of this image cannot be listed without running them",
        )
        .hint("Pass an ELF file with its symbols, built without link-time optimisation."));
    }
    if rig.plan.selection.ignored != Ignored::Left && !rig.plan.only_lists {
        rig.note("Only embedded-test can be made to run its ignored tests.".into());
    }
    let declared = rig.programs.application().filter(|_| rig.suite.framework == Some(Framework::DefmtTest));
    let declared = declared.map(|program| dialect::defmt_tests(program)).unwrap_or_default();
    rig.announce(None);
    let ledger = Ledger::default();
    let mut run =
        Run { rig, gate, ledger, arrived: None, has_reset: false, settled: HashSet::new(), ran_unchosen: false };
    while run.boot()? {}

    let unfinished: Vec<_> = run.ledger.unfinished().map(|entry| (entry.case.name.clone(), false)).collect();
    for (name, is_ignored) in unfinished.into_iter().chain(declared) {
        if !run.settled.contains(&name) {
            run.settle(Case::named(name, if is_ignored { Status::Ignored } else { Status::NotRun }));
        }
    }
    if run.ledger.is_repeating {
        run.rig.note("The firmware keeps running its tests again, so the run was ended.".into());
    }
    if run.ran_unchosen {
        run.rig.note("This image's tests cannot be passed over, so those that were filtered out ran too.".into());
    }
    if run.rig.suite.cases.is_empty() && run.rig.suite.filtered_out == 0 {
        run.rig.report(Case::outside("The summary counts no tests."));
    }
    Ok(())
}

impl Run<'_, '_> {
    /// Runs the firmware from reset. True if a test has ended it, and another boot can get past that test.
    fn boot(&mut self) -> Result<bool> {
        (self.ledger, self.arrived, self.has_reset) = (Ledger::new(self.rig.suite.framework), None, false);
        let words = [std::slice::from_ref(&self.rig.file_name), &self.rig.plan.arguments].concat();
        self.rig.boot(semihosting::command_line(&words)?)?;
        loop {
            let halt = self.wait(self.rig.plan.timeout, |ledger| ledger.has_summary)?;
            if halt != Halt::Reached {
                let running = self.last_words()?;
                if !self.ledger.has_summary {
                    return self.fail(halt, running);
                }
            }
            if self.ledger.framework == Some(Framework::DefmtTest) {
                self.wait(EPILOGUE, |_| false)?;
            }
            let verdict = self.rig.judge(Ending::Matched(self.rig.handle.console().end()))?;
            self.read()?;
            if verdict.ok && self.ledger.framework == Some(Framework::Unity) {
                self.wait(EPILOGUE, |ledger| !ledger.has_summary || ledger.is_repeating)?;
            }
            self.report_finished();
            if self.ledger.has_summary {
                self.judge_epilogue(verdict);
                return Ok(false);
            }
        }
    }

    /// Serves the gate and reports results, until `is_reached` or until no test has started or ended for `limit`.
    fn wait(&mut self, limit: Duration, is_reached: impl Fn(&Ledger) -> bool) -> Result<Halt> {
        let (handle, job) = (self.rig.handle, self.rig.job);
        let (mut watch, mut deadline) = (Watch::of_run(handle, job), handle.clock().deadline(limit));
        loop {
            // All that was printed before a stop is in the log by the time that the stop is published.
            let (stop, earlier) = (handle.status().stop, self.ledger.entries.len());
            self.read()?;
            let has_results = self.report_finished();
            if self.has_reset {
                return Ok(Halt::Reset);
            }
            if self.ledger.is_full() {
                return Err(Error::new(ErrorCode::LimitExceeded, format!("the image has over {MAX_TESTS} tests"))
                    .hint("Split it, or look for a loop that runs them again."));
            }
            match stop {
                _ if is_reached(&self.ledger) => return Ok(Halt::Reached),
                Some(stop) if self.gate.is_at(&stop) => {
                    let runs_test = self.gate.arrival(&stop, job)?.is_none_or(|arrival| self.admit(arrival));
                    if !self.ledger.is_repeating {
                        self.gate.release(runs_test, job)?;
                    }
                }
                Some(stop) if stop.reason == Reason::Fault && handle.run(job, gate::ztest_expects_fault)? => {
                    control::start(handle, Motion::Resume, job)?;
                }
                Some(_) => return Ok(Halt::Ended),
                // A stop that has come since is dealt with in the next round.
                None if watch.is_over() && handle.status().stop.is_none() => return Ok(Halt::Ended),
                None => {}
            }
            if has_results || self.ledger.entries.len() > earlier {
                deadline = handle.clock().deadline(limit);
            }
            if deadline.has_passed() && !self.ledger.is_repeating {
                return deadline.check_covered().map(|()| Halt::TimedOut);
            }
            self.rig.pass_time(&deadline, &watch)?;
        }
    }

    fn read(&mut self) -> Result<()> {
        self.ledger.now = self.rig.handle.clock().now();
        self.ledger.take_findings(self.rig.new_findings());
        for record in self.rig.read()? {
            match &record.detail {
                // What follows is the next boot's. Firmware may reset before its tests, as after setting option bytes.
                _ if self.has_reset => {}
                Detail::Reset => self.has_reset = !self.ledger.entries.is_empty(),
                Detail::Defmt(logged) => self.ledger.feed_line(record.source, &logged.message, &record.text),
                _ => self.ledger.feed(record.source, &record.text),
            }
        }
        self.rig.suite.framework = self.ledger.framework;
        Ok(())
    }

    /// Whether the test at the gate is to run.
    fn admit(&mut self, arrival: Arrival) -> bool {
        if let Some((before, was_let_in)) = &self.arrived {
            let is_same = before.name == arrival.name && before.address != arrival.address;
            // A CppUTest test may run a registry of its own.
            let is_nested =
                self.ledger.framework == Some(Framework::CppUTest) && arrival.stack_pointer < before.stack_pointer;
            if (is_same || is_nested) && *was_let_in {
                return true;
            }
        }
        let Some(entry) = self.ledger.arrive(&arrival.name, arrival.identity, arrival.is_ignored) else { return true };
        let (name, plan) = (entry.case.name.clone(), self.rig.plan);
        let (is_new, is_chosen) = (!self.settled.contains(&name), plan.selection.admits(&name, arrival.is_ignored));
        let runs = is_new && is_chosen && !plan.only_lists;
        entry.is_passed_over = !runs;
        if is_new && !runs {
            self.settled.insert(name.clone());
            match is_chosen {
                true => self.rig.report(Case::named(name, Status::NotRun)),
                false => self.rig.suite.filtered_out += 1,
            }
        }
        self.arrived = Some((arrival, runs));
        runs
    }

    /// True if there was any.
    fn report_finished(&mut self) -> bool {
        let finished = self.ledger.take_finished();
        let has_any = !finished.is_empty();
        finished.into_iter().for_each(|case| self.settle(case));
        has_any
    }

    /// Reports a result, unless the test has one from an earlier boot or was not chosen.
    fn settle(&mut self, case: Case) {
        let is_new = self.settled.insert(case.name.clone());
        // What goes wrong outside the tests does so in every boot.
        if case.name == OUTSIDE
            && self.rig.suite.cases.iter().any(|it| it.name == OUTSIDE && it.message == case.message)
        {
            return;
        }
        let is_chosen = self.rig.plan.selection.admits(&case.name, case.status == Status::Ignored);
        // A crash is reported even if nobody chose its test, since it has kept later ones from running.
        if case.name == OUTSIDE || case.diagnosis.is_some() || is_new && is_chosen {
            self.rig.report(case);
        } else if is_new {
            self.rig.suite.filtered_out += 1;
            self.ran_unchosen |= case.status != Status::NotRun;
        }
    }

    /// Takes the last output of a boot that cannot go on, and gives the entry that was running.
    fn last_words(&mut self) -> Result<Option<usize>> {
        let Rig { handle, job, .. } = *self.rig;
        if handle.simulator().is_none() {
            job.sleep(SERIAL_LATENCY)?;
        }
        self.read()?;
        let running = self.ledger.latest();
        self.ledger.flush();
        if running.is_none() && self.arrived.is_none() && !self.ledger.has_summary {
            handle.run(job, gate::unity_test).ok().flatten().iter().for_each(|name| self.ledger.suspect(name));
        }
        Ok(self.ledger.latest().or(running))
    }

    /// Reports what ended the boot before its summary. True if another boot can get further.
    fn fail(&mut self, halt: Halt, running: Option<usize>) -> Result<bool> {
        let Rig { handle, job, plan, .. } = *self.rig;
        let mut verdict = self.rig.judge(Ending::Missed)?;
        if halt == Halt::Reset && verdict.outcome != Outcome::Fault {
            // Where the next boot has got to says nothing. The verdict's warning tells of the reset.
            (verdict.outcome, verdict.diagnosis) = (Outcome::Matched, None);
        }
        let (framework, has_tests) = (self.ledger.framework, !self.ledger.entries.is_empty());
        let entry = self.ledger.abandon(running);
        if entry.case.name == OUTSIDE && verdict.fault().is_none() {
            entry.case.message = match (framework, has_tests) {
                (None, _) => "No test framework was recognised in the image or its output.",
                (_, false) => "No test started.",
                (_, true) => "No summary came.",
            }
            .into();
        }
        self.rig.blame(&mut entry.case, verdict, Some(plan.timeout).filter(|_| halt == Halt::TimedOut));
        let (is_in_a_test, goes_on) = (entry.case.name != OUTSIDE, entry.is_gated);
        let is_new = !self.settled.contains(&entry.case.name);
        if !is_in_a_test && handle.console().read(handle.console().boot(), Filter::All, KIB)?.sources.is_empty() {
            let reasons = console::explain_silence(handle, Filter::All, job);
            reasons.into_iter().for_each(|reason| self.rig.note(format!("Nothing was printed: {reason}.")));
        }
        if is_in_a_test && !goes_on {
            self.rig.note("The tests after the one that ended the run did not run.".into());
        }
        self.report_finished();
        Ok(goes_on && is_new)
    }

    /// Fails the run for what the firmware did just after its summary.
    fn judge_epilogue(&mut self, verdict: Verdict) {
        // Firmware may end on a BKPT, and its exit code may count the failures, or tests that were passed over.
        let is_bkpt = verdict.status.stop.as_ref().is_some_and(|stop| stop.reason == Reason::BreakpointHit);
        let is_explained = !self.rig.suite.is_ok() || self.ledger.entries.iter().all(|entry| entry.is_passed_over);
        let is_excused = is_bkpt && verdict.fault().is_none_or(|it| it.cause == Some(Cause::BreakpointInstruction))
            || verdict.outcome == Outcome::Exited && is_explained;
        if !verdict.ok && !is_excused {
            let mut case = Case::outside("After the summary:");
            self.rig.blame(&mut case, verdict, None);
            self.rig.report(case);
        }
    }
}
