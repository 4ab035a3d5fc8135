//! `firmware_test`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::board::BoardChoice;
use super::flash::{self, NEEDS_CONFIRM, ShownPlan};
use crate::firmware::Location;
use crate::firmware::image::Image;
use crate::limits::{self, KIB};
use crate::mcp::budget::Page;
use crate::mcp::reports::BuildReport;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::flash::Change;
use crate::ops::hardware::Fitting;
use crate::ops::output::OutputFile;
use crate::ops::test::{self, Case, Framework, Plan, Selection, Status, Subject, Suite};
use crate::ops::trace::Coverage;
use crate::ops::{cores, firmware};
use crate::project::build::Request;
use crate::session::{ConnectRequest, Leave};
use base::{Error, Result, text};

const DEFAULT_TIMEOUT_MS: u64 = 10_000;
const FAILURES_BYTES: usize = 5 * KIB;
const NAMES_BYTES: usize = KIB;
const MESSAGE_CHARS: usize = 600;
const OUTPUT_CHARS: usize = 400;
const SHOWN_FINDINGS: usize = 3;
const SHOWN_FRAMES: usize = 6;

pub fn tools() -> Vec<Tool> {
    vec![Tool::new(
        "firmware_test",
        Effect::Destructive,
        "Build, flash and run Unity, CppUTest, GoogleTest, ztest, embedded-test or defmt-test tests. Diagnoses crashes and hangs.",
        firmware_test,
    )]
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    file: Option<PathBuf>,
    project: Option<PathBuf>,
    configuration: Option<String>,
    /// Part of the tests' names
    filter: Option<String>,
    /// Per test; default 10000
    timeout_ms: Option<u64>,
    /// Write this .xml
    junit: Option<PathBuf>,
    /// Write this .info (sim only)
    coverage: Option<PathBuf>,
    /// On by default on sim
    checks: Option<bool>,
    #[serde(default)]
    confirm: bool,
    #[serde(flatten)]
    board: BoardChoice,
}

#[derive(Default, Serialize, JsonSchema)]
struct Report {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    build: Option<BuildReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    framework: Option<Framework>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    passed: usize,
    /// With those that did not run or could not be simulated.
    failed: usize,
    ignored: usize,
    filtered_out: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failures: Vec<Failure>,
    /// The names of failures that did not fit. `filter` runs one alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    more_failures: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<Covered>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<ShownPlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
}

#[derive(Serialize, JsonSchema)]
struct Failure {
    name: String,
    /// When the project has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    status: Status,
    message: String,
    /// The file and line of the assertion.
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<String>,
    /// Of a crash, a hang or the first finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Location>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stack: Vec<String>,
    /// What the checks found, beside `message`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<String>,
    /// `debug_connect` opens it.
    #[serde(skip_serializing_if = "Option::is_none")]
    dump: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Covered {
    lines_found: usize,
    lines_hit: usize,
    branches_found: usize,
    branches_hit: usize,
}

fn firmware_test(call: &Call, args: Args) -> Result<Report> {
    let (settings, job) = (&*call.settings, &call.job);
    let plan = Plan {
        selection: Selection { filters: args.filter.into_iter().collect(), ..Selection::default() },
        timeout: limits::wait_from_ms(args.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS))?,
        arguments: Vec::new(),
        dump_folder: test::FAILURES_FOLDER.into(),
        wants_coverage: args.coverage.is_some(),
        checks: args.checks,
        only_lists: false,
    };
    if args.confirm {
        settings.policy.check_halt("flashing")?;
    }
    let junit = args.junit.map(|path| OutputFile::new(&path, &["xml"], false, settings)).transpose()?;
    let lcov = args.coverage.map(|path| OutputFile::new(&path, &["info", "lcov"], false, settings)).transpose()?;
    let (build, subjects) = match (&args.project, args.file) {
        (Some(project), None) => {
            let request = Request::incremental(args.configuration.as_deref());
            let (outcome, subjects) = test::build(project, &request, settings, job)?;
            (Some(BuildReport::new(&outcome, &settings.roots)), subjects)
        }
        (Some(project), file) => {
            let built = firmware::build(project, args.configuration.as_deref(), file, settings, job)?;
            let subject = built.defaults.and_then(|it| Some((it.image.clone()?, it)));
            let subject =
                subject.map(|(file, defaults)| Image::load(&file, None).map(|image| Subject { image, defaults }));
            (Some(BuildReport::new(&built.outcome, &settings.roots)), subject.into_iter().collect::<Result<_>>()?)
        }
        (None, Some(file)) => {
            let defaults = firmware::defaults(None, args.configuration.as_deref(), settings)?;
            (None, vec![Subject { image: Image::load(&settings.roots.readable(file)?, None)?, defaults }])
        }
        (None, None) => return Err(Error::invalid_argument("missing argument `file` or `project`")),
    };
    if subjects.is_empty() {
        return Ok(Report { build, ..Report::default() });
    }
    let (build, mut runs) = (build.map(BuildReport::brief), Vec::new());
    for Subject { image, defaults } in subjects {
        let fitting = Fitting::new(image, args.board.device.as_deref(), &defaults, settings)?;
        let (handle, as_found) =
            args.board.clone().open(call, Some(Change::Program(&fitting)), args.confirm, &defaults)?;
        let close = |leave: Option<Leave>| leave.map(|leave| call.debugger().disconnect_chip(&handle, leave));
        let image = fitting.admit(&handle, args.confirm).inspect_err(|_| drop(close(as_found)))?;
        if !args.confirm {
            let plan = flash::plan(call, &handle, &image);
            close(as_found);
            return Ok(Report { build, plan: Some(plan?), next: Some(NEEDS_CONFIRM), ..Report::default() });
        }
        let core = cores::open_for(call.debugger(), &handle, &image, &ConnectRequest::default(), job);
        let suite = core.and_then(|core| test::run(&core, image, &plan, &|_| {}, job));
        close(if suite.is_ok() { as_found.map(|_| Leave::Running) } else { as_found });
        runs.push(Ok(suite?));
    }
    let mut report = Report { build, ..summarise(runs.iter().flatten().collect(), call) };
    let mut save = |file: OutputFile, contents: String| -> Result<()> {
        let backup = file.write(contents.as_bytes())?.map(|backup| settings.roots.display(&backup));
        report.notes.extend(backup.map(|backup| format!("The earlier report is in {backup}.")));
        Ok(())
    };
    junit.map(|file| save(file, test::junit(&runs))).transpose()?;
    if let Some(file) = lcov {
        let mut all = Coverage::default();
        runs.iter().flatten().for_each(|suite| all.add(&suite.coverage));
        save(file, all.lcov())?;
        report.coverage = Some(Covered {
            lines_found: all.lines_found(),
            lines_hit: all.lines_hit(),
            branches_found: all.branches_found(),
            branches_hit: all.branches_hit(),
        });
    }
    Ok(report)
}

fn summarise(suites: Vec<&Suite>, call: &Call) -> Report {
    let mut report = Report::default();
    let (mut page, mut names) = (Page::new(FAILURES_BYTES, 0), Page::new(NAMES_BYTES, 0));
    for suite in &suites {
        (report.framework, report.device) = (report.framework.or(suite.framework), Some(suite.device.clone()));
        report.passed += suite.count(Status::Passed);
        report.ignored += suite.count(Status::Ignored);
        report.filtered_out += suite.filtered_out;
        for case in suite.cases.iter().filter(|case| !case.is_ok()) {
            report.failed += 1;
            let failure = Failure { image: (suites.len() > 1).then(|| suite.name.clone()), ..failure(case, call) };
            if page.admits(&failure) {
                report.failures.push(failure);
            } else if names.admits(&failure.name) {
                report.more_failures.push(failure.name);
            }
        }
        let news: Vec<_> = suite.notes.iter().filter(|note| !report.notes.contains(note)).cloned().collect();
        report.notes.extend(news);
    }
    report.notes.truncate(limits::MAX_TEST_NOTES);
    let is_idle = suites.iter().all(|suite| suite.cases.is_empty());
    report.notes.extend(is_idle.then(|| "No test matches `filter`.".into()));
    Report { ok: report.failed == 0 && !is_idle, ..report }
}

fn failure(case: &Case, call: &Call) -> Failure {
    let plain = |raw: &str| text::for_terminal(&console::strip_ansi_codes(raw.trim()));
    let output = plain(&case.output);
    let start = output.char_indices().rev().nth(OUTPUT_CHARS).map_or(0, |(index, _)| index);
    let (location, frames) = match (&case.diagnosis, case.findings.first()) {
        (Some(diagnosis), _) => (diagnosis.location.clone(), diagnosis.frames.iter()),
        (None, Some(finding)) => (Some(finding.location.clone()), finding.frames.iter()),
        (None, None) => (None, [].iter()),
    };
    let findings = case.findings.iter().map(|finding| &finding.message).filter(|message| **message != case.message);
    Failure {
        name: plain(&case.name).chars().take(MESSAGE_CHARS).collect(),
        image: None,
        status: case.status,
        message: plain(&case.message).chars().take(MESSAGE_CHARS).collect(),
        at: case
            .place
            .as_ref()
            .map(|(file, line)| plain(&format!("{file}:{line}")).chars().take(MESSAGE_CHARS).collect()),
        location,
        findings: findings.take(SHOWN_FINDINGS).map(|message| plain(message)).collect(),
        stack: frames
            .take(SHOWN_FRAMES)
            .map(|frame| frame.to_string().chars().take(OUTPUT_CHARS / 2).collect())
            .collect(),
        output: Some(output[start..].to_owned()).filter(|output| !output.is_empty()),
        dump: case.dump.as_ref().map(|dump| call.settings.roots.display(dump)),
    }
}
