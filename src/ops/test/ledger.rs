//! The tests of one boot, from what the framework prints and what the gate sees.
//!
//! Text can come long after the gate has seen later tests start, so the two are joined by name and never by time. A
//! test with no result of its own passes only once a summary vouches for it.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::dialect::{self, Event, Totals};
use super::rig::Tail;
use super::{Case, Framework, Status};
use crate::console::Source;
use crate::limits::{MAX_REPEATED_SUITES, MAX_TEST_LINE_BYTES, MAX_TESTS};
use crate::ops::checks::Finding;

/// The lines of an assertion's report that make a message.
const MESSAGE_LINES: usize = 12;

pub(super) struct Entry {
    pub case: Case,
    /// The gate saw it start, so it can be passed over in another boot.
    pub is_gated: bool,
    pub is_passed_over: bool,
    /// GoogleTest takes even the tests that it leaves out through the gate.
    has_begun: bool,
    is_open: bool,
    presumed: Status,
    started: Duration,
}

/// An assertion's report. It belongs to an entry, or else to the next failure.
struct Complaint {
    entry: Option<usize>,
    case: Case,
    lines_left: usize,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub framework: Option<Framework>,
    pub entries: Vec<Entry>,
    /// No test has started since the last summary.
    pub has_summary: bool,
    /// So many suites have begun with a test that had run before, that the firmware must be in a loop.
    pub is_repeating: bool,
    repeated_suites: usize,
    pub now: Duration,
    /// Entries that have their result, and that nobody has taken.
    finished: Vec<usize>,
    /// Findings that belong to no test, and that nobody has taken.
    strays: Vec<Case>,
    by_name: HashMap<String, Vec<usize>>,
    /// The first entry for each name and whatever else tells its test apart.
    identities: HashMap<(String, String), usize>,
    /// The first entry that no summary covers.
    uncovered: usize,
    /// Where results come from. Some firmware prints everything twice.
    source: Option<Source>,
    unfinished_lines: BTreeMap<Source, String>,
    output: Tail,
    group: String,
    /// The open entry whose start was printed last.
    announced: Option<usize>,
    complaint: Option<Complaint>,
}

impl Ledger {
    pub fn new(framework: Option<Framework>) -> Self {
        Self { framework, ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() > MAX_TESTS
    }

    /// Takes text as it comes, in pieces of any size.
    pub fn feed(&mut self, source: Source, text: &str) {
        for piece in text.split_inclusive(['\n', '\r']) {
            let line = self.unfinished_lines.entry(source).or_default();
            line.push_str(piece);
            if piece.ends_with(['\n', '\r']) || line.len() > MAX_TEST_LINE_BYTES {
                let line = std::mem::take(line);
                let line = line.trim_end_matches(['\n', '\r']);
                if !line.is_empty() {
                    self.feed_line(source, line, &format!("{line}\n"));
                }
            }
        }
    }

    /// Takes one whole line, which is `shown` with whatever a logger adds.
    pub fn feed_line(&mut self, source: Source, line: &str, shown: &str) {
        let line = console::strip_ansi_codes(line);
        let line = line.trim_end();
        self.framework = self.framework.or_else(|| dialect::recognise(line));
        let framework = self.framework.filter(|_| self.source.is_none_or(|chosen| chosen == source));
        let events = framework.map(|framework| dialect::events(framework, line)).unwrap_or_default();
        if events.is_empty() {
            return self.take_plain_line(source, line, shown);
        }
        self.source = Some(source);
        events.into_iter().for_each(|event| self.apply(event));
    }

    fn take_plain_line(&mut self, source: Source, line: &str, shown: &str) {
        let is_own = self.source == Some(source);
        // The quiet frameworks print these for each test. They also end an assertion's report.
        if self.framework.is_some() && line.chars().all(|mark| matches!(mark, '.' | '!')) {
            return self.complaint.iter_mut().for_each(|complaint| complaint.lines_left = 0);
        }
        let Some(complaint) = self.complaint.as_mut().filter(|it| it.lines_left > 0 && is_own) else {
            return self.output.push(shown);
        };
        complaint.lines_left -= 1;
        complaint.case.message += &format!("\n{}", line.trim_start_matches('\t'));
    }

    /// Takes the lines that have no end yet, when no more will come.
    pub fn flush(&mut self) {
        self.unfinished_lines.keys().copied().collect::<Vec<_>>().into_iter().for_each(|it| self.feed(it, "\n"));
    }

    fn apply(&mut self, event: Event) {
        // One read of a console can hold a thousand summaries, and each can tell of as many tests as the limit.
        if self.is_full() {
            return;
        }
        // Only Unity's users run several suites in one boot. The others list their failures again at the end.
        let is_epilogue = self.has_summary && self.framework != Some(Framework::Unity);
        match event {
            Event::Summary(totals) => self.take_summary(totals),
            _ if is_epilogue || self.is_repeating => {}
            Event::Group(name) => self.group = name,
            Event::Start { name, presumed } => {
                self.file_complaint(self.announced);
                let name = self.qualified(name);
                let Some(index) = self.open_entry(&name).or_else(|| self.add(&name, String::new())) else { return };
                let entry = &mut self.entries[index];
                (entry.has_begun, entry.presumed) = (true, presumed);
                self.announced = Some(index);
                self.output.take();
            }
            Event::Complaint { name, place, text } => {
                let entry = name.and_then(|name| self.open_entry(&name).or_else(|| self.add(&name, String::new())));
                entry.into_iter().for_each(|index| self.entries[index].presumed = Status::Failed);
                self.file_complaint(self.announced);
                let case = Case { place, message: text, ..Case::default() };
                self.complaint = Some(Complaint { entry, case, lines_left: MESSAGE_LINES });
            }
            Event::End { name, status, place, message } => {
                let file = place.as_ref().map_or(String::new(), |(file, _)| file.clone());
                let index = match name.map(|name| self.qualified(name)) {
                    Some(name) => self.open_entry(&name).or_else(|| self.add(&name, file)),
                    None => self.announced,
                };
                let Some(index) = index else { return };
                self.file_complaint(Some(index));
                let case = &mut self.entries[index].case;
                case.place = case.place.take().or(place);
                case.message += &message;
                self.close(index, status);
            }
            Event::Recap { name, status } => {
                let is_new = !self.by_name.contains_key(&name);
                let index = if is_new { self.add(&name, String::new()) } else { self.open_entry(&name) };
                index.into_iter().for_each(|index| self.close(index, Some(status)));
            }
        }
    }

    fn qualified(&self, name: String) -> String {
        if self.group.is_empty() { name } else { format!("{}.{name}", self.group) }
    }

    fn open_entry(&self, name: &str) -> Option<usize> {
        self.by_name.get(name)?.iter().copied().find(|index| self.entries[*index].is_open)
    }

    /// Adds a test, unless the firmware is in a loop. The second of one name is called `name#2`.
    fn add(&mut self, name: &str, identity: String) -> Option<usize> {
        let index = self.entries.len();
        let has_run_before = *self.identities.entry((name.into(), identity)).or_insert(index) < self.uncovered;
        self.repeated_suites += usize::from(has_run_before && self.has_summary);
        self.is_repeating = self.repeated_suites > MAX_REPEATED_SUITES;
        if self.is_repeating {
            return None;
        }
        let namesakes = self.by_name.entry(name.into()).or_default();
        namesakes.push(index);
        let name = if namesakes.len() > 1 { format!("{name}#{}", namesakes.len()) } else { name.into() };
        self.entries.push(Entry {
            case: Case::named(name, Status::NotRun),
            is_gated: false,
            is_passed_over: false,
            has_begun: true,
            is_open: true,
            presumed: Status::Passed,
            started: self.now,
        });
        self.has_summary = false;
        Some(index)
    }

    /// Notes that the gate has seen a test start. None if the firmware is repeating itself.
    pub fn arrive(&mut self, name: &str, identity: u32, is_ignored: bool) -> Option<&mut Entry> {
        let announced = self.open_entry(name).filter(|index| !self.entries[*index].is_gated);
        if let Some(before) = self.latest().filter(|_| announced.is_none()) {
            let entry = &mut self.entries[before];
            entry.case.duration = self.now.saturating_sub(entry.started);
            entry.case.output += &self.output.take();
        }
        let index = announced.or_else(|| self.add(name, identity.to_string()))?;
        let entry = &mut self.entries[index];
        entry.is_gated = true;
        entry.has_begun = announced.is_some() || self.framework != Some(Framework::GoogleTest);
        entry.presumed = if is_ignored { Status::Ignored } else { Status::Passed };
        Some(entry)
    }

    /// Gives the checks' latest findings to the running test. Call it before feeding the text that came with them.
    pub fn take_findings(&mut self, findings: Vec<Finding>) {
        let Some(message) = findings.first().map(|first| first.message.clone()) else { return };
        // The core stops at the gate, so no later test can have started.
        let is_at_work = |entry: &Entry| entry.is_gated && entry.is_open && !entry.is_passed_over;
        let gated = self.entries.len().checked_sub(1).filter(|last| is_at_work(&self.entries[*last]));
        match gated.or(self.announced) {
            Some(index) => self.entries[index].case.findings.extend(findings),
            None => self.strays.push(Case { findings, ..Case::outside(message) }),
        }
    }

    /// Notes the test that the framework's own variables name, unless it has been seen.
    pub fn suspect(&mut self, name: &str) {
        if !self.by_name.contains_key(name) {
            self.add(name, String::new());
        }
    }

    /// The test that is running, as far as is known.
    pub fn latest(&self) -> Option<usize> {
        let index = self.entries.len().checked_sub(1)?;
        let entry = &self.entries[index];
        (entry.is_open && entry.has_begun && !entry.is_passed_over).then_some(index)
    }

    fn close(&mut self, index: usize, status: Option<Status>) {
        let is_latest = index + 1 == self.entries.len();
        self.announced.take_if(|announced| *announced == index);
        let entry = &mut self.entries[index];
        (entry.is_open, entry.case.status) = (false, status.unwrap_or(entry.presumed));
        if is_latest || entry.case.duration.is_zero() {
            entry.case.duration = self.now.saturating_sub(entry.started);
        }
        entry.case.output += &self.output.take();
        if entry.case.status == Status::Passed {
            (entry.case.place, entry.case.message) = (None, String::new());
        }
        entry.case.heed_findings();
        self.finished.push(index);
    }

    /// Gives the last report to its test, else to `fallback`. With neither, something outside the tests has failed.
    fn file_complaint(&mut self, fallback: Option<usize>) {
        let Some(Complaint { entry, case, .. }) = self.complaint.take() else { return };
        let index = entry.or(fallback).unwrap_or_else(|| self.add_outside(String::new()));
        let own = &mut self.entries[index].case;
        if own.message.len() < MAX_TEST_LINE_BYTES {
            let place = case.place.as_ref().filter(|_| own.place.is_some());
            let place = place.map_or(String::new(), |(file, line)| format!("{file}:{line}: "));
            own.message = format!("{}\n{place}{}", own.message, case.message.trim()).trim().into();
        }
        own.place = own.place.take().or(case.place);
    }

    fn add_outside(&mut self, message: String) -> usize {
        self.add_closed(Case::outside(message))
    }

    fn add_closed(&mut self, case: Case) -> usize {
        let (presumed, started, index) = (case.status, self.now, self.entries.len());
        let [is_gated, is_passed_over, has_begun, is_open] = [false; 4];
        self.entries.push(Entry { case, is_gated, is_passed_over, has_begun, is_open, presumed, started });
        self.finished.push(index);
        index
    }

    fn take_summary(&mut self, totals: Totals) {
        if self.is_repeating {
            return;
        }
        self.file_complaint(self.announced);
        self.output.take();
        let first = if self.has_summary && totals.tests.is_none() { 0 } else { self.uncovered };
        let stretch = &self.entries[first..];
        let counted = || stretch.iter().filter(|entry| entry.has_begun && !entry.is_passed_over);
        // GoogleTest counts the tests that the gate has passed over as well.
        let is_comparable =
            self.framework != Some(Framework::GoogleTest) || !stretch.iter().any(|it| it.is_passed_over);
        let total = totals.tests.filter(|_| is_comparable).unwrap_or(counted().count());
        // A fixture's own filter acts behind the gate, so nothing tells which of the silent tests ran.
        let drops_silent = total < counted().count();
        let is_kept = |entry: &&Entry| !(drops_silent && entry.is_open && entry.presumed != Status::Failed);
        let result = |entry: &Entry| if entry.is_open { entry.presumed } else { entry.case.status };
        let having =
            |status| stretch.iter().filter(is_kept).filter(|it| !it.is_passed_over && result(it) == status).count();
        let unnamed = total.saturating_sub(counted().filter(is_kept).count()).min(MAX_TESTS + 1);
        let unexplained = totals.failed.saturating_sub(having(Status::Failed));
        let unnamed_ignored = totals.ignored.saturating_sub(having(Status::Ignored));

        for index in first..self.entries.len() {
            let entry = &self.entries[index];
            if entry.is_open && is_kept(&entry) && (entry.has_begun || entry.presumed == Status::Ignored) {
                // One of the silent tests may be the failure whose report was lost.
                let is_doubtful = unexplained > unnamed && entry.presumed == Status::Passed;
                self.close(index, is_doubtful.then_some(Status::NotRun));
            }
            self.entries[index].is_open = false;
        }
        for number in 0..unnamed {
            let status = match number.checked_sub(unexplained) {
                None => Status::Failed,
                Some(rest) if rest < unnamed_ignored => Status::Ignored,
                Some(_) => Status::Passed,
            };
            let message = if status == Status::Failed { "Only the summary tells of it." } else { "" }.into();
            self.add_closed(Case { message, ..Case::named(format!("(unnamed {})", self.entries.len() + 1), status) });
        }
        if unexplained > unnamed {
            self.add_outside("The summary tells of a failure that the output does not.".into());
        }
        (self.has_summary, self.uncovered) = (true, self.entries.len());
    }

    /// Ends the boot early. Gives the entry that was running, for the caller to fail, or else one for the boot itself.
    pub fn abandon(&mut self, running: Option<usize>) -> &mut Entry {
        let running = running.filter(|index| self.entries[*index].case.status != Status::Passed);
        let index = running.unwrap_or_else(|| self.add_outside(String::new()));
        self.file_complaint(Some(index));
        if self.entries[index].is_open {
            self.close(index, Some(Status::Failed));
        }
        self.entries[index].case.output += &self.output.take();
        for other in 0..self.entries.len() {
            if self.entries[other].is_open && self.entries[other].presumed == Status::Failed {
                self.close(other, None);
            }
        }
        &mut self.entries[index]
    }

    /// The entries that have got their results since the last call.
    pub fn take_finished(&mut self) -> Vec<Case> {
        let finished = std::mem::take(&mut self.finished).into_iter().map(|index| &self.entries[index]);
        let cases = finished.filter(|entry| !entry.is_passed_over).map(|entry| entry.case.clone());
        std::mem::take(&mut self.strays).into_iter().chain(cases).collect()
    }

    /// The tests that started and have no result.
    pub fn unfinished(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_open && entry.has_begun && !entry.is_passed_over)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The results that `text` gives, whether it comes whole or a character at a time.
    fn results(text: &str) -> String {
        let read = |pieces: Vec<&str>| {
            let mut ledger = Ledger::default();
            pieces.into_iter().for_each(|piece| ledger.feed(Source::Uart(0), piece));
            ledger.flush();
            assert!(ledger.has_summary, "{text}");
            describe(&mut ledger)
        };
        assert_eq!(read(vec![text]), read(text.split_inclusive(|_| true).collect()));
        assert_eq!(read(vec![text]), read(vec![&text.replace('\n', "\r\n")]));
        read(vec![text])
    }

    fn describe(ledger: &mut Ledger) -> String {
        let place = |case: &Case| case.place.as_ref().map_or(String::new(), |(file, line)| format!(" {file}:{line}"));
        let cases =
            ledger.take_finished().into_iter().map(|case| format!("{} {:?}{}", case.name, case.status, place(&case)));
        cases.collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn unity_is_read_in_each_of_its_forms() {
        for (line, file) in [
            ("C:\\src\\a.c:7:sum:FAIL: Expected 1: Was 2", "C:\\src\\a.c"),
            ("no line end ../a.c:7:sum:\x1b[41mFAIL\x1b[0m", "../a.c"),
            ("(a.c:7) sum:FAIL: x", "a.c"),
            ("file://a.c:7 sum:FAIL: x", "a.c"),
            ("<SRCREF line=7 file=\"a.c\">sum</SRCREF> FAIL: x", "a.c"),
        ] {
            assert_eq!(results(&format!("{line}\n1 Tests 1 Failures 0 Ignored \n")), format!("sum Failed {file}:7"));
        }
    }

    #[test]
    fn a_failure_that_only_the_summary_counts_is_not_lost() {
        assert_eq!(results("a.c:1:a:PASS\na.c:2:b:F\n2 Tests 1 Failures 0 Ignored"), "a Passed, (unnamed 2) Failed");
        let mut ledger = Ledger::new(Some(Framework::CppUTest));
        ledger.arrive("g.a", 0, false);
        ledger.feed(
            Source::Rtt(0),
            ".\nErrors (1 failures, 1 tests, 1 ran, 1 checks, 0 ignored, 0 filtered out, 0 ms)\n",
        );
        assert_eq!(describe(&mut ledger), "g.a NotRun, (outside any test) Failed");
    }

    #[test]
    fn every_suite_counts_until_the_firmware_seems_to_loop() {
        let suite = |file| format!("{file}.c:1:a:PASS\n1 Tests 0 Failures 0 Ignored\n");
        assert_eq!(results(&(0..50).map(suite).collect::<String>()).matches("Passed").count(), 50);
        assert_eq!(results(&suite(0).repeat(2)), "a Passed, a#2 Passed");
        assert_eq!(results(&suite(0).repeat(50)).matches("Passed").count(), 1 + MAX_REPEATED_SUITES);
    }

    #[test]
    fn text_that_comes_late_goes_to_its_own_test_and_a_copy_of_it_to_none() {
        let mut ledger = Ledger::new(Some(Framework::Unity));
        ledger.arrive("a", 1, false);
        ledger.arrive("b", 2, false);
        for source in [Source::Uart(0), Source::Rtt(0)] {
            ledger.feed(source, "a.c:1:a:FAIL\n");
        }
        assert_eq!((describe(&mut ledger).as_str(), ledger.latest()), ("a Failed a.c:1", Some(1)));
    }

    #[test]
    fn ztest_is_read_in_its_old_and_new_words() {
        let new = "Running TESTSUITE s\nSTART - a\n PASS - a in 0.001 seconds\nSTART - b\n\n    Assertion failed at m.c:9: b: x\n \
                   FAIL - b in 0.001 seconds\nTESTSUITE s failed.\n - PASS - [s.a] duration = 0.001 seconds\n \
                   - FAIL - [s.b] duration = 0.001 seconds\n - SKIP - [s.c] duration = 0.000 seconds\nPROJECT EXECUTION FAILED\n";
        assert_eq!(results(new), "s.a Passed, s.b Failed m.c:9, s.c Ignored");
        let old = "Running test suite s\nstarting test - a\nPASS - a\nPROJECT EXECUTION FAILED\n";
        assert_eq!(results(old), "s.a Passed, (outside any test) Failed");
    }
}
