//! Results in libtest's words.

use std::fmt::Write;
use std::time::Instant;

use console::style;
use parking_lot::Mutex;
use serde_json::json;

use super::harness::{Format, Harness};
use crate::cli::log::printer::View;
use crate::cli::report;
use crate::ops::test::{Case, News, Status, Suite};
use base::{Result, text};

/// One run is printed as it goes. Of several, each is printed whole when it ends.
pub struct Printer<'a> {
    harness: &'a Harness,
    runs: Vec<Mutex<Pending>>,
    view: Option<Mutex<View>>,
}

struct Pending {
    text: String,
    started: Instant,
    is_at_line_start: bool,
}

impl<'a> Printer<'a> {
    pub fn new(harness: &'a Harness, runs: usize, view: Option<View>) -> Self {
        match harness.color {
            Some(clap::ColorChoice::Always) => console::set_colors_enabled(true),
            Some(clap::ColorChoice::Never) => console::set_colors_enabled(false),
            _ => {}
        }
        let pending = || Pending { text: String::new(), started: Instant::now(), is_at_line_start: true };
        let view = view.filter(|_| harness.format() != Format::Json).map(Mutex::new);
        Self { harness, view, runs: (0..runs).map(|_| Mutex::new(pending())).collect() }
    }

    fn print(&self, run: usize, shown: &str, starts_a_line: bool) {
        let mut pending = self.runs[run].lock();
        if starts_a_line && !pending.is_at_line_start {
            pending.text.push('\n');
        }
        pending.text += &text::for_terminal(shown);
        pending.is_at_line_start = if shown.is_empty() { pending.is_at_line_start } else { shown.ends_with('\n') };
        if self.runs.len() == 1 {
            report::print(&std::mem::take(&mut pending.text));
        }
    }

    fn print_json(&self, run: usize, event: &serde_json::Value) {
        self.print(run, &format!("{}\n", report::json(event)), true);
    }

    pub fn tell(&self, run: usize, news: News) {
        if let (News::Finished(_), Some(view)) = (&news, &self.view) {
            let _ = view.lock().end_line();
        }
        match (news, self.harness.format()) {
            (News::Started(suite, tests), format) => {
                self.runs[run].lock().started = Instant::now();
                let Suite { name, device, is_simulated, .. } = suite;
                if format == Format::Json {
                    let event = json!({"type": "suite", "event": "started", "test_count": tests, "image": name, "device": device, "simulated": is_simulated});
                    return self.print_json(run, &event);
                }
                let tests = tests.map_or("the tests".into(), |count| format!("{count} test{}", plural(count)));
                let simulated = if *is_simulated { "the simulated " } else { "" };
                self.print(run, &format!("\nrunning {tests} of {name} on {simulated}{device}\n"), true);
            }
            (News::Output(record), format) => match &self.view {
                Some(view) => drop(view.lock().show_now(record)),
                None if !self.harness.nocapture => {}
                None if format == Format::Json => report::tell(&record.text),
                None => self.print(run, &record.text, false),
            },
            (News::Finished(case), Format::Json) => {
                self.print_json(run, &json!({"type": "test", "event": "started", "name": case.name}));
                let (name, time, stdout) = (&case.name, case.duration.as_secs_f64(), self.details(case));
                let event = match case.status {
                    Status::Passed => "ok",
                    Status::Ignored => "ignored",
                    _ => "failed",
                };
                self.print_json(
                    run,
                    &json!({"type": "test", "event": event, "name": name, "exec_time": time, "stdout": stdout}),
                );
            }
            (News::Finished(case), Format::Terse) if case.is_ok() => {
                self.print(run, if case.status == Status::Passed { "." } else { "i" }, false);
            }
            (News::Finished(case), _) => {
                let word = match case.status {
                    Status::Passed => style("ok").green(),
                    Status::Failed => style("FAILED").red(),
                    Status::Ignored => style("ignored").yellow(),
                    Status::NotRun => style("NOT RUN").red(),
                    Status::NotSimulated => style("NOT SIMULATED").red(),
                };
                self.print(run, &format!("test {} ... {word}\n", case.name), true);
            }
        }
    }

    fn details(&self, case: &Case) -> String {
        let output = if self.harness.nocapture || self.view.is_some() { "" } else { case.output.trim_end() };
        format!("{output}\n{}", case.explanation()).trim().into()
    }

    pub fn conclude(&self, run: usize, result: &Result<Suite>) {
        result.iter().for_each(|suite| self.print_result(run, suite));
        report::print(&std::mem::take(&mut self.runs[run].lock().text));
        match result {
            Ok(suite) => suite.notes.iter().for_each(|note| report::tell(&format!("note: {note}"))),
            Err(error) if error.code == base::ErrorCode::Cancelled => {}
            Err(error) => drop(report::finish(Err(error.clone()))),
        }
    }

    fn print_result(&self, run: usize, suite: &Suite) {
        let (passed, ignored) = (suite.count(Status::Passed), suite.count(Status::Ignored));
        let (failed, filtered_out) = (suite.cases.len() - passed - ignored, suite.filtered_out);
        let seconds = self.runs[run].lock().started.elapsed().as_secs_f64();
        if self.harness.format() == Format::Json {
            let event = if suite.is_ok() { "ok" } else { "failed" };
            let event = json!({
                "type": "suite", "event": event, "passed": passed, "failed": failed, "ignored": ignored,
                "measured": 0, "filtered_out": filtered_out, "exec_time": seconds,
            });
            return self.print_json(run, &event);
        }
        let mut shown = String::new();
        let successes: Vec<_> = suite.cases.iter().filter(|it| it.is_ok() && self.harness.show_output).collect();
        let failures: Vec<_> = suite.cases.iter().filter(|case| !case.is_ok()).collect();
        for (title, cases) in [("successes", successes), ("failures", failures)] {
            if cases.is_empty() {
                continue;
            }
            let _ = writeln!(shown, "\n{title}:\n");
            for (case, details) in cases.iter().map(|it| (it, self.details(it))).filter(|(_, it)| !it.is_empty()) {
                let _ = writeln!(shown, "---- {} stdout ----\n{details}\n", case.name);
            }
            let _ = writeln!(shown, "{title}:");
            cases.iter().for_each(|case| shown += &format!("    {}\n", case.name));
        }
        let verdict = if suite.is_ok() { style("ok").green() } else { style("FAILED").red() };
        let _ = writeln!(
            shown,
            "\ntest result: {verdict}. {passed} passed; {failed} failed; {ignored} ignored; 0 measured; \
             {filtered_out} filtered out; finished in {seconds:.2}s\n"
        );
        self.print(run, &shown, true);
    }

    /// After several runs, says which went wrong.
    pub fn sum_up(&self, runs: &[Result<Suite>]) {
        if runs.len() < 2 || self.harness.format() == Format::Json {
            return;
        }
        let bad = runs.iter().filter_map(|run| match run {
            Ok(suite) => (!suite.is_ok()).then(|| format!("    {} on {}\n", suite.name, suite.device)),
            Err(error) => Some(format!("    {error}\n")),
        });
        let bad: Vec<_> = bad.collect();
        let (good, lead_in) = (runs.len() - bad.len(), if bad.is_empty() { "" } else { ". These did not:" });
        report::print(&text::for_terminal(&format!("{good} of {} runs passed{lead_in}\n{}", runs.len(), bad.concat())));
    }
}

pub fn listing(names: &[String], harness: &Harness) -> String {
    let line = |name: &String| match harness.format() {
        Format::Json => report::json(&json!({"type": "test", "event": "discovered", "name": name})) + "\n",
        _ => format!("{name}: test\n"),
    };
    let mut listing: String = names.iter().map(line).collect();
    if harness.format() == Format::Pretty {
        let _ = writeln!(listing, "\n{} test{}, 0 benchmarks", names.len(), plural(names.len()));
    }
    text::for_terminal(&listing)
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}
