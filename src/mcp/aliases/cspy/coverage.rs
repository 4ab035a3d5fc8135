//! Code coverage, on the simulated board. One of C-SPY's steps is a source line here.

use std::fmt::Write;

use quick_xml::escape::escape;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::envelope::{Answer, Okay, enveloped, good};
use super::windows::{Enabled, no_recorder, switch};
use super::{main_session, of_session};
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::budget::Page;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::describe;
use crate::ops::trace::{Coverage, CoveredLine};
use crate::project::paths;
use base::{Result, foreign_path};

const RESULT_BYTES: usize = 48_000;

pub fn tools() -> Vec<Tool> {
    use Effect::{Changes, ReadOnly};
    vec![
        enveloped("coverage_get_status", ReadOnly, "Whether coverage can be, and is being, collected.", status),
        enveloped(
            "coverage_set_enabled",
            Changes,
            "Collect coverage, on the simulated board.",
            |call, wanted: Enabled| {
                switch(call, &main_session(call)?, |kept| &mut kept.coverage, wanted.enabled).and(good(wanted))
            },
        ),
        enveloped("coverage_reset", Changes, "Count again from zero.", |call, _: NoArgs| {
            let handle = main_session(call)?;
            of_session(call, &handle).coverage.clear(&**handle.simulator().ok_or_else(no_recorder)?);
            good(Okay { ok: true })
        }),
        enveloped("coverage_get_report", ReadOnly, "Coverage by module, function or line.", report),
        enveloped("coverage_get_xml", ReadOnly, "Coverage of each line, as XML.", xml),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Status {
    supported: bool,
    enabled: bool,
    /// Whether any has been collected.
    initialized: bool,
    session_id: String,
}

fn status(call: &Call, _: NoArgs) -> Answer<Status> {
    let handle = main_session(call)?;
    let mut kept = of_session(call, &handle);
    handle.simulator().iter().for_each(|board| kept.coverage.catch_up(&***board));
    good(Status {
        supported: handle.simulator().is_some(),
        enabled: kept.coverage.is_on(),
        initialized: kept.coverage.kept().total > 0,
        session_id: handle.id().into(),
    })
}

/// The program's name, and its lines by file and number.
fn lines(call: &Call, refresh: bool) -> Result<(String, Vec<CoveredLine>)> {
    let handle = main_session(call)?;
    let (board, programs) = (handle.simulator().ok_or_else(no_recorder)?, describe::programs(&handle, &call.job)?);
    programs.require("coverage")?;
    let mut kept = of_session(call, &handle);
    if refresh {
        kept.coverage.catch_up(&**board);
    }
    let name = programs.iter().next().map(|program| paths::stem(program.path())).unwrap_or_default();
    Ok((name, Coverage::of(kept.coverage.kept(), &programs).lines()))
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Level {
    Module,
    Function,
    Step,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct ReportArgs {
    level: Level,
    /// Part of a function's or a file's name
    r#match: String,
    uncovered_only: bool,
    max_items: usize,
    refresh: bool,
}

impl Default for ReportArgs {
    fn default() -> Self {
        Self { level: Level::Function, r#match: String::new(), uncovered_only: false, max_items: 200, refresh: true }
    }
}

#[derive(Serialize, JsonSchema)]
struct Counts {
    /// The lines that ran, with every way of their branches.
    exec_count: usize,
    total_count: usize,
    percent: Option<f64>,
}

impl Counts {
    fn of(lines: &[CoveredLine]) -> Self {
        let (exec_count, total_count) = (lines.iter().filter(|line| state(line) == EXECUTED).count(), lines.len());
        let percent = (total_count > 0).then(|| (1000.0 * exec_count as f64 / total_count as f64).round() / 10.0);
        Self { exec_count, total_count, percent }
    }
}

const EXECUTED: &str = "executed";

fn state(line: &CoveredLine) -> &'static str {
    match line {
        CoveredLine { runs: 0, .. } => "not_executed",
        CoveredLine { has_untaken_way: true, .. } => "partial",
        _ => EXECUTED,
    }
}

#[derive(Serialize, JsonSchema)]
struct Step {
    start_line: u32,
    end_line: u32,
    status: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct Item {
    module: String,
    file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(flatten)]
    step: Option<Step>,
    #[serde(flatten)]
    counts: Counts,
}

#[derive(Serialize, JsonSchema)]
struct Program {
    name: String,
    #[serde(flatten)]
    counts: Counts,
}

#[derive(Serialize, JsonSchema)]
struct Report {
    level: Level,
    r#match: String,
    uncovered_only: bool,
    program: Program,
    count: usize,
    truncated: bool,
    items: Vec<Item>,
}

fn report(call: &Call, args: ReportArgs) -> Answer<Report> {
    let ReportArgs { level, r#match, uncovered_only, max_items, refresh } = args;
    let (name, mut lines) = lines(call, refresh)?;
    if level == Level::Function {
        lines.sort_by(|a, b| (&a.file, &a.function).cmp(&(&b.file, &b.function)));
    }
    let are_one = |a: &CoveredLine, b: &CoveredLine| match level {
        Level::Module => a.file == b.file,
        Level::Function => (&a.file, &a.function) == (&b.file, &b.function),
        Level::Step => false,
    };
    let item = |lines: &[CoveredLine]| {
        let (first, file) = (&lines[0], foreign_path::file_name(&lines[0].file));
        Item {
            module: file.rsplit_once('.').map_or(file, |(stem, _)| stem).into(),
            file: first.file.clone(),
            function: first.function.clone().filter(|_| level != Level::Module),
            line: (level == Level::Function).then_some(first.line),
            step: (level == Level::Step).then(|| Step {
                start_line: first.line,
                end_line: first.line,
                status: state(first),
            }),
            counts: Counts::of(lines),
        }
    };
    let part = r#match.trim().to_lowercase();
    let mut items = Vec::from_iter(lines.chunk_by(are_one).map(item));
    items.retain(|item| item.function.iter().chain([&item.file]).any(|name| name.to_lowercase().contains(&part)));
    items.retain(|item| !uncovered_only || item.counts.exec_count < item.counts.total_count);
    let (count, program) = (items.len(), Program { name, counts: Counts::of(&lines) });
    let items = Page::new(RESULT_BYTES, 0).take(items.into_iter().take(max_items));
    good(Report { level, r#match, uncovered_only, program, count, truncated: items.len() < count, items })
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct XmlArgs {
    max_chars: usize,
    refresh: bool,
}

impl Default for XmlArgs {
    fn default() -> Self {
        Self { max_chars: 200_000, refresh: true }
    }
}

#[derive(Serialize, JsonSchema)]
struct Xml {
    length: usize,
    truncated: bool,
    xml: String,
}

fn xml(call: &Call, args: XmlArgs) -> Answer<Xml> {
    let (name, lines) = lines(call, args.refresh)?;
    let mut xml = format!("<coverage program='{}'>\n", escape(&name));
    for file in lines.chunk_by(|a, b| a.file == b.file) {
        let _ = writeln!(xml, "<file name='{}'>", escape(&file[0].file));
        for line in file {
            let _ = writeln!(xml, "<line number='{}' runs='{}' status='{}'/>", line.line, line.runs, state(line));
        }
        xml += "</file>\n";
    }
    xml += "</coverage>";
    let length = xml.len();
    xml.truncate(xml.floor_char_boundary(args.max_chars.min(RESULT_BYTES)));
    good(Xml { length, truncated: xml.len() < length, xml })
}
