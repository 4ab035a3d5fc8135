//! A board with a test image in it: starting the firmware, reading its log, and the evidence for a failure.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::{Case, Framework, News, Plan, Status, Suite};
use crate::clock::Deadline;
use crate::console::{Cursor, Detail, Record, Source};
use crate::firmware::Programs;
use crate::firmware::image::Image;
use crate::flash::Start;
use crate::limits::{MAX_TEST_DUMPS, MAX_TEST_NOTES, MAX_TEST_OUTPUT_BYTES};
use crate::ops::checks::{self, Finding};
use crate::ops::trace::Coverage;
use crate::ops::verdict::{Ending, Outcome, Verdict, Watch};
use crate::ops::{console, describe, run, stack};
use crate::session::SessionHandle;
use crate::settings::{Settings, Toolset};
use base::{Error, ErrorCode, Job, Result, files};

/// How often a real board is looked at when nothing wakes the wait.
const POLL: Duration = Duration::from_millis(5);

pub(super) struct Rig<'a> {
    pub handle: &'a SessionHandle,
    pub plan: &'a Plan,
    pub job: &'a Job,
    pub programs: Programs,
    pub suite: Suite,
    tell: &'a dyn Fn(News),
    settings: Arc<Settings>,
    /// The image's file name.
    pub file_name: String,
    cursor: Cursor,
    dumps: usize,
    /// Of this boot's findings: how many the simulator had, and how many they came to once worded.
    taken_findings: (usize, usize),
}

impl<'a> Rig<'a> {
    pub fn flash(
        handle: &'a SessionHandle,
        image: Image,
        plan: &'a Plan,
        tell: &'a dyn Fn(News),
        job: &'a Job,
    ) -> Result<Self> {
        if plan.wants_coverage && handle.simulator().is_none() {
            return Err(Error::new(ErrorCode::Unsupported, "coverage needs the simulated board in this process")
                .hint("Use the probe `sim`, or leave coverage out."));
        }
        if plan.wants_coverage && !image.symbols().is_some_and(|program| program.has_debug_info()) {
            return Err(Error::new(ErrorCode::NoSymbols, "coverage needs an ELF file with debug information")
                .hint("Compile with -g."));
        }
        let can_check = handle.simulator().is_some() && handle.chip().core_index() == 0;
        checks::set(handle, plan.checks.unwrap_or(can_check) && !plan.only_lists)?;
        let settings = handle.run(job, |session| {
            // A result that was dropped from a full buffer could not be reported.
            session.with_console(|reader, _| {
                reader.block_rtt_from_next_build();
                Ok(())
            })?;
            Ok(session.settings.clone())
        })?;
        let mut suite = Suite {
            name: settings.roots.display(&image.path),
            device: handle.chip().name().into(),
            is_simulated: handle.is_simulated(),
            framework: image.symbols().and_then(|program| Framework::of(program)),
            ..Suite::default()
        };
        let file_name = image.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (flashed, cursor) = run::flash_and_listen(handle, image, Start::Halt, job)?;
        suite.notes = flashed.notes;
        if let Some(board) = handle.simulator().filter(|_| plan.wants_coverage) {
            board.restart_trace();
        }
        let programs = describe::programs(handle, job)?;
        Ok(Self {
            handle,
            plan,
            job,
            programs,
            suite,
            tell,
            settings,
            file_name,
            cursor,
            dumps: 0,
            taken_findings: (0, 0),
        })
    }

    pub fn announce(&self, tests: Option<usize>) {
        (self.tell)(News::Started(&self.suite, tests));
    }

    /// Runs the firmware from reset.
    pub fn boot(&mut self, command_line: String) -> Result<()> {
        console::set_command_line(self.handle, command_line, self.job)?;
        console::reset_and_listen(self.handle, self.job)?;
        (self.cursor, self.taken_findings) = (self.handle.console().boot(), (0, 0));
        Ok(())
    }

    /// Lets the firmware run up to its next piece of news. Fails if the link is lost.
    pub fn pass_time(&self, deadline: &Deadline, watch: &Watch) -> Result<()> {
        if !deadline.drive(self.job) && !self.handle.status().is_over() {
            self.handle.console().wait_for_change(self.cursor, POLL);
        }
        self.job.check()?;
        watch.cut_off().map_or(Ok(()), |lost| Err(lost.context("the link was lost during the tests")))
    }

    /// What the firmware has printed since the last call, and an empty record for each reset.
    pub fn read(&mut self) -> Result<Vec<Record>> {
        let (log, mut records) = (self.handle.console(), Vec::new());
        let end = log.end();
        while self.cursor < end {
            let batch = log.records(self.cursor, end)?;
            self.cursor = batch.last().map(Record::end).filter(|last| *last > self.cursor).unwrap_or(end);
            records.extend(batch);
        }
        records.retain(|record| record.source != Source::Note || record.detail == Detail::Reset);
        records.iter_mut().filter(|record| record.detail == Detail::Reset).for_each(|mark| mark.text.clear());
        records.iter().filter(|it| !it.text.is_empty()).for_each(|record| (self.tell)(News::Output(record)));
        Ok(records)
    }

    /// What the checks have found since the last call.
    pub fn new_findings(&mut self) -> Vec<Finding> {
        let found = self.handle.simulator().and_then(|board| board.checks().findings()).map_or(0, |all| all.len());
        if found == self.taken_findings.0 {
            return Vec::new();
        }
        let all = checks::findings(self.handle, &self.programs);
        let (_, taken) = std::mem::replace(&mut self.taken_findings, (found, all.len()));
        all.into_iter().skip(taken).collect()
    }

    /// Judges the boot so far, and keeps the verdict's warnings. Findings are left to [`Rig::new_findings`].
    pub fn judge(&mut self, ending: Ending) -> Result<Verdict> {
        let watch = Watch::of_run(self.handle, self.job);
        // A diagnosis would take longer than most tests do.
        let has_exited_well = self.handle.status().stop.is_some_and(|stop| stop.exit_code == Some(0));
        let mut verdict = if has_exited_well { watch.unobtrusive() } else { watch }.verdict(ending)?;
        verdict.ok |= std::mem::take(&mut verdict.fails_only_checks);
        if !verdict.not_simulated.is_empty() {
            self.note(format!("Used, but not simulated: {}.", verdict.not_simulated.join(", ")));
        }
        verdict.warnings.iter().for_each(|warning| self.note(warning.clone()));
        Ok(verdict)
    }

    pub fn note(&mut self, note: String) {
        if !self.suite.notes.contains(&note) && self.suite.notes.len() < MAX_TEST_NOTES {
            self.suite.notes.push(note);
        }
    }

    /// Fails `case` for what `verdict` says, and saves a dump. `waited` is the time limit, if that ran out.
    pub fn blame(&mut self, case: &mut Case, verdict: Verdict, waited: Option<Duration>) {
        let summary = verdict.diagnosis.as_ref().map_or("", |diagnosis| &diagnosis.summary);
        let cause = match (verdict.outcome, waited) {
            (Outcome::Fault | Outcome::NotSimulated, _) => summary.into(),
            (Outcome::Exited, _) => {
                let code = verdict.exit_code.map_or(String::new(), |code| format!(" with code {code}"));
                format!("The firmware exited{code}.")
            }
            (Outcome::Timeout, Some(limit)) => format!("Timed out after {limit:?}. {summary}"),
            (Outcome::Stopped, _) => format!("The core stopped. {summary}"),
            _ if verdict.warnings.is_empty() => "The chip reset.".into(),
            _ => verdict.warnings.join(" "),
        };
        case.status = if verdict.outcome == Outcome::NotSimulated { Status::NotSimulated } else { Status::Failed };
        case.message = format!("{}\n{cause}", case.message).trim().into();
        case.diagnosis = verdict.diagnosis;
        self.dumps += 1;
        if self.dumps > MAX_TEST_DUMPS {
            return self.note(format!("Only the first {MAX_TEST_DUMPS} failures have a dump."));
        }
        match self.dump(&case.name) {
            Ok(path) => case.dump = Some(path),
            Err(error) => self.note(format!("A dump could not be saved: {error}.")),
        }
    }

    fn dump(&self, test: &str) -> Result<std::path::PathBuf> {
        const LONGEST_NAME: usize = 100;
        let stem = self.file_name.split('.').next().unwrap_or_default();
        let name = format!("{stem}-{test}-{}", self.suite.device);
        let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        let name: String = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        // Images in different folders may have the same name, and so may tests once they are spelt for a file.
        let digest = files::sha256_hex(format!("{}\n{test}", self.suite.name).as_bytes());
        let file = format!("{}-{}.core", &name[..name.len().min(LONGEST_NAME)], &digest[..6]);
        let path = self.settings.roots.writable(self.plan.dump_folder.join(file))?;
        stack::write_dump(self.handle, path.clone(), Vec::new(), self.job).map(|_| path)
    }

    pub fn report(&mut self, case: Case) {
        (self.tell)(News::Finished(&case));
        self.job.report(case.name.clone(), self.suite.cases.len() as u64 + 1, None);
        self.suite.cases.push(case);
    }

    /// Undoes what the run set up, as far as the link allows.
    pub fn finish(mut self) -> Suite {
        let _ = console::set_command_line(self.handle, String::new(), &Job::default());
        let _ = checks::set(self.handle, false);
        self.handle.simulator().iter().for_each(|board| board.checks().stop());
        if let Some(board) = self.handle.simulator().filter(|_| self.plan.wants_coverage) {
            self.suite.coverage = board.trace().map(|trace| Coverage::of(&trace, &self.programs)).unwrap_or_default();
            if !self.settings.offers(Toolset::Trace) {
                board.stop_trace();
            }
        }
        self.suite
    }
}

/// The end of a text that may grow without limit.
#[derive(Default)]
pub(super) struct Tail {
    bytes: VecDeque<u8>,
    is_cut: bool,
}

impl Tail {
    pub fn push(&mut self, text: &str) {
        self.bytes.extend(text.bytes());
        let excess = self.bytes.len().saturating_sub(MAX_TEST_OUTPUT_BYTES);
        self.is_cut |= excess > 0;
        self.bytes.drain(..excess);
    }

    pub fn take(&mut self) -> String {
        let Self { mut bytes, is_cut } = std::mem::take(self);
        format!(
            "{}{}",
            if is_cut { "[earlier output is left out]\n" } else { "" },
            String::from_utf8_lossy(bytes.make_contiguous())
        )
    }
}
