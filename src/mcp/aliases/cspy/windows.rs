//! List windows, as pages over our own tables.

use std::collections::BTreeMap;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::context::In;
use super::envelope::{self, Answer, enveloped, good};
use super::{OfSession, breakpoints, main_session, of_session};
use crate::firmware::{Location, Programs};
use crate::limits;
use crate::mcp::aliases::shape::yes;
use crate::mcp::budget::Page;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::{describe, registers, stack, trace};
use crate::probe::simulator::Trace;
use crate::session::{EventCursor, EventKind, SessionHandle};
use crate::settings::Toolset;
use base::{Error, ErrorCode, Result};

const ROWS_BYTES: usize = 48_000;
/// More than ever fit in `ROWS_BYTES`.
const MOST_ROWS: usize = 1000;
const MOST_NOTES: usize = 200;

pub fn tools() -> Vec<Tool> {
    use Effect::{Changes, ReadOnly};
    vec![
        enveloped("listwindow_list_services", ReadOnly, "The session's list windows.", services),
        enveloped("listwindow_get_overview", ReadOnly, "A window's columns and number of rows.", overview),
        enveloped("listwindow_get_rows", ReadOnly, "Some of a window's rows.", rows),
        enveloped(
            "listwindow_sliding_navigate",
            ReadOnly,
            "Choose the chunk of the trace that has the rows.",
            navigate,
        ),
        enveloped("listwindow_get_notifications", ReadOnly, "The stops and resets that changed the windows.", notes),
        enveloped("listwindow_trace_status", ReadOnly, "Whether a window's trace is on.", trace_status),
        enveloped("listwindow_trace_set_enabled", Changes, "Record instructions, on the simulated board.", enable),
        enveloped("listwindow_trace_clear", Changes, "Forget the recorded instructions.", clear),
    ]
}

#[derive(Default)]
pub struct State {
    /// The part of the trace that its window shows, once it has been moved.
    chunk: Option<Range<usize>>,
    notified: EventCursor,
}

/// How many rows there are, and those that were asked for.
type Table = (usize, Vec<Vec<String>>);

enum Rows {
    Live(fn(&Call, &SessionHandle) -> Result<Vec<Vec<String>>>),
    Recorded(fn(&Trace, &Programs, Range<usize>) -> Table),
}

pub struct Window {
    pub name: &'static str,
    title: &'static str,
    columns: &'static [&'static str],
    rows: Rows,
}

const TRACE: &str = "WIN_SLIDING_TRACE_WINDOW";
const WINDOWS: [Window; 7] = [
    Window {
        name: "WIN_BREAKPOINTS",
        title: "Breakpoints",
        columns: &["Id", "Type", "Location", "Enabled", "Hits"],
        rows: Rows::Live(|call, _| {
            let row = |it: breakpoints::Record| {
                vec![it.id.to_string(), it.category, it.ule, it.ours.enabled.to_string(), it.ours.hits.to_string()]
            };
            Ok(breakpoints::all(call)?.into_iter().map(row).collect())
        }),
    },
    Window {
        name: "WIN_CALL_STACK",
        title: "Call Stack",
        columns: &["Address", "Function", "Source"],
        rows: Rows::Live(|call, _| {
            let frames = In::default().resolve(call)?.frames(call, 0, limits::MAX_FRAMES)?;
            Ok(frames.iter().map(|frame| place(&frame.location).into()).collect())
        }),
    },
    Window {
        name: "WIN_REGISTERS",
        title: "Registers",
        columns: &["Name", "Value"],
        rows: Rows::Live(|call, handle| {
            let read = registers::read(handle, Vec::new(), &call.job)?.registers;
            Ok(read.into_iter().map(|register| vec![register.name, text(register.value)]).collect())
        }),
    },
    Window {
        name: "WIN_TASKS",
        title: "Tasks",
        columns: &["Name", "State", "Priority", "Stack free"],
        rows: Rows::Live(|call, handle| {
            let tasks = stack::tasks(handle, &call.job)?.tasks.into_iter();
            Ok(tasks
                .map(|it| vec![it.name, format!("{:?}", it.state), it.priority.to_string(), text(it.stack_free)])
                .collect())
        }),
    },
    Window {
        name: TRACE,
        title: "Trace",
        columns: &["Address", "Function", "Source", "Instruction"],
        rows: Rows::Recorded(|recorded, programs, wanted| {
            let part = Trace { recent: slice(&recorded.recent, wanted).into(), ..Trace::default() };
            let row = |executed: trace::Executed| {
                let what = executed.instruction.into_iter().chain(executed.event).collect::<Vec<_>>().join(" ");
                place(&programs.location(executed.location.address.0)).into_iter().chain([what]).collect()
            };
            (recorded.recent.len(), trace::instructions(&part, programs, usize::MAX).into_iter().map(row).collect())
        }),
    },
    Window {
        name: "WIN_FUNCTION_TRACE",
        title: "Call History",
        columns: &["Event", "From", "To"],
        rows: Rows::Recorded(|recorded, programs, wanted| {
            let calls = trace::calls(recorded, programs, usize::MAX);
            let row = |it: &trace::Transfer| vec![it.event.clone(), text(it.from.as_ref()), it.to.clone()];
            (calls.len(), slice(&calls, wanted).iter().map(row).collect())
        }),
    },
    Window {
        name: "WIN_FUNCTION_PROFILER",
        title: "Function Profiler",
        columns: &["Function", "Instructions"],
        rows: Rows::Recorded(|recorded, programs, wanted| {
            let mut counts = BTreeMap::<_, u64>::new();
            for (address, count) in recorded.counts.iter().filter(|(_, count)| **count > 0) {
                *counts.entry(text(programs.function_at(*address).map(|it| it.name))).or_default() += count;
            }
            let mut counts = Vec::from_iter(counts);
            counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
            (
                counts.len(),
                slice(&counts, wanted).iter().map(|(name, count)| vec![name.clone(), count.to_string()]).collect(),
            )
        }),
    },
];

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn place(location: &Location) -> [String; 3] {
    let line = location.file.as_ref().zip(location.line).map(|(file, line)| format!("{file}:{line}"));
    [location.address.to_string(), text(location.function.as_ref()), text(line)]
}

fn slice<T>(all: &[T], wanted: Range<usize>) -> &[T] {
    &all[wanted.start.min(all.len())..wanted.end.min(all.len())]
}

pub fn no_recorder() -> Error {
    Error::new(ErrorCode::Unsupported, "trace and coverage need the simulated board, since a probe has no trace port")
        .hint("Start a session whose entry has the driver Simulator.")
}

/// Switches one of the session's recordings. The board's own slows it, and so ends when nobody needs it.
pub(super) fn switch(
    call: &Call,
    handle: &SessionHandle,
    which: fn(&mut OfSession) -> &mut trace::Recording,
    on: bool,
) -> Result<()> {
    let (board, mut kept) = (handle.simulator().ok_or_else(no_recorder)?, of_session(call, handle));
    which(&mut kept).switch(&**board, on);
    if !kept.coverage.is_on() && !kept.trace.is_on() && !call.settings.offers(Toolset::Trace) {
        board.stop_trace();
    }
    Ok(())
}

/// Only the simulated board records.
pub fn of(handle: &SessionHandle) -> Vec<&'static Window> {
    WINDOWS.iter().filter(|window| !window.is_recorded() || handle.simulator().is_some()).collect()
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Named {
    /// From listwindow_list_services
    service_name: String,
}

impl Named {
    fn window(&self, call: &Call) -> Result<(SessionHandle, &'static Window)> {
        let (handle, name) = (main_session(call)?, &self.service_name);
        let found = WINDOWS.iter().find(|it| [it.name, it.title].iter().any(|own| own.eq_ignore_ascii_case(name)));
        match found {
            Some(window) if window.is_recorded() && handle.simulator().is_none() => Err(no_recorder()),
            Some(window) => Ok((handle, window)),
            None => Err(Error::invalid_argument(format!("there is no list window `{name}`"))
                .hint("Take its name from listwindow_list_services.")),
        }
    }
}

impl Window {
    fn is_recorded(&self) -> bool {
        matches!(self.rows, Rows::Recorded(_))
    }

    fn whole(&self, call: &Call, handle: &SessionHandle, wanted: Range<usize>) -> Result<Table> {
        match self.rows {
            Rows::Live(rows) => rows(call, handle).map(|all| (all.len(), slice(&all, wanted).into())),
            Rows::Recorded(rows) => {
                let (programs, mut kept) = (describe::programs(handle, &call.job)?, of_session(call, handle));
                kept.trace.catch_up(&**handle.simulator().ok_or_else(no_recorder)?);
                Ok(rows(kept.trace.kept(), &programs, wanted))
            }
        }
    }

    /// The rows count from the start of the chunk.
    fn shown(&self, call: &Call, handle: &SessionHandle, wanted: Range<usize>) -> Result<(Extent, Vec<Vec<String>>)> {
        let chunk = of_session(call, handle).windows.chunk.clone().filter(|_| self.name == TRACE);
        let Range { start, end } = chunk.unwrap_or(0..usize::MAX);
        let at = |row: usize| start.saturating_add(row).min(end);
        let (total, rows) = self.whole(call, handle, at(wanted.start)..at(wanted.end))?;
        let (row_count, is_sliding) = (total.min(end).saturating_sub(start), self.name == TRACE);
        let chunk = Chunk { number_of_rows: row_count, first_row: start, at_start: start == 0, at_end: end >= total };
        Ok((Extent { is_sliding, row_count, chunk_info: is_sliding.then_some(chunk) }, rows))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Chunk {
    number_of_rows: usize,
    first_row: usize,
    at_start: bool,
    at_end: bool,
}

#[derive(Serialize, JsonSchema)]
struct Extent {
    is_sliding: bool,
    row_count: usize,
    /// Null unless it slides.
    #[schemars(with = "serde_json::Value")]
    chunk_info: Option<Chunk>,
}

/// A result about one window.
#[derive(Serialize, JsonSchema)]
struct Of<T> {
    #[serde(flatten)]
    named: Named,
    #[serde(flatten)]
    found: Option<T>,
}

fn about<T>(named: Named, found: T) -> Answer<Of<T>> {
    good(Of { named, found: Some(found) })
}

fn lacking<T>(named: Named, what: &str) -> Answer<Of<T>> {
    let problem = envelope::UNSUPPORTED.saying(format!("{} {what}.", named.service_name));
    Ok((Of { named, found: None }, Some(problem)))
}

#[derive(Deserialize, JsonSchema)]
struct FilterArgs {
    /// Part of a name. The default fits all
    #[schemars(extend("default" = "listwindow"))]
    name_filter: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Service {
    name: &'static str,
    display_name: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct Services {
    read_only: bool,
    services: Vec<Service>,
}

fn services(call: &Call, args: FilterArgs) -> Answer<Services> {
    let part = args.name_filter.filter(|part| part != "listwindow").unwrap_or_default().to_lowercase();
    let mut windows = of(&main_session(call)?);
    windows.retain(|window| [window.name, window.title].iter().any(|name| name.to_lowercase().contains(&part)));
    let services = windows.iter().map(|window| Service { name: window.name, display_name: window.title }).collect();
    good(Services { read_only: false, services })
}

#[derive(Serialize, JsonSchema)]
struct Column {
    title: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct Overview {
    display_name: &'static str,
    #[serde(flatten)]
    extent: Extent,
    columns: Vec<Column>,
}

fn overview(call: &Call, named: Named) -> Answer<Of<Overview>> {
    let (handle, window) = named.window(call)?;
    let columns = window.columns.iter().map(|title| Column { title }).collect();
    about(named, Overview { display_name: window.title, extent: window.shown(call, &handle, 0..0)?.0, columns })
}

#[derive(Deserialize, JsonSchema)]
struct RowsArgs {
    #[serde(flatten)]
    named: Named,
    #[serde(default)]
    first_row: usize,
    #[schemars(extend("default" = 50))]
    max_rows: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Cell {
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Cells {
    cells: Vec<Cell>,
}

#[derive(Serialize, JsonSchema)]
struct Row {
    index: usize,
    row: Cells,
}

#[derive(Serialize, JsonSchema)]
struct SomeRows {
    #[serde(flatten)]
    extent: Extent,
    first_row: usize,
    returned: usize,
    rows: Vec<Row>,
}

fn rows(call: &Call, RowsArgs { named, first_row, max_rows }: RowsArgs) -> Answer<Of<SomeRows>> {
    let (handle, window) = named.window(call)?;
    let (extent, rows) =
        window.shown(call, &handle, first_row..first_row.saturating_add(max_rows.unwrap_or(50).min(MOST_ROWS)))?;
    let cells = |texts: Vec<String>| Cells { cells: texts.into_iter().map(|text| Cell { text }).collect() };
    let rows = rows.into_iter().enumerate().map(|(offset, texts)| Row { index: first_row + offset, row: cells(texts) });
    let rows = Page::new(ROWS_BYTES, 0).take(rows);
    about(named, SomeRows { extent, first_row, returned: rows.len(), rows })
}

#[derive(Deserialize, JsonSchema)]
struct NavigateArgs {
    #[serde(flatten)]
    named: Named,
    /// From 0, the oldest, to 1
    #[schemars(extend("default" = 0.5))]
    fraction: Option<f64>,
    /// The row of the chunk that this place should be
    #[serde(default)]
    chunk_pos: usize,
    #[schemars(extend("default" = 100))]
    min_lines: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Position {
    chunk_pos: usize,
}

#[derive(Serialize, JsonSchema)]
struct Navigated {
    navigate_result: Position,
    #[serde(flatten)]
    extent: Extent,
}

fn navigate(call: &Call, args: NavigateArgs) -> Answer<Of<Navigated>> {
    let ((handle, window), fraction) = (args.named.window(call)?, args.fraction.unwrap_or(0.5));
    if window.name != TRACE {
        return lacking(args.named, "does not slide, and always has all its rows");
    } else if !(0.0..=1.0).contains(&fraction) {
        return Err(Error::invalid_argument("`fraction` must be 0 to 1"));
    }
    let (total, length) = (window.whole(call, &handle, 0..0)?.0, args.min_lines.unwrap_or(100).max(1));
    let place = (fraction * total.saturating_sub(1) as f64).round() as usize;
    let start = place.saturating_sub(args.chunk_pos.min(length - 1)).min(total.saturating_sub(length));
    of_session(call, &handle).windows.chunk = Some(start..start.saturating_add(length));
    let extent = window.shown(call, &handle, 0..0)?.0;
    about(args.named, Navigated { navigate_result: Position { chunk_pos: place - start }, extent })
}

#[derive(Deserialize, JsonSchema)]
struct NotesArgs {
    #[serde(default)]
    clear: bool,
}

#[derive(Serialize, JsonSchema)]
struct Note {
    what: &'static str,
    seq: u64,
    cause: String,
}

#[derive(Serialize, JsonSchema)]
struct Notes {
    /// The latest.
    notes: Vec<Note>,
    /// There are no toolbars.
    toolbar_notes: Vec<Note>,
    note_count: usize,
    toolbar_note_count: usize,
}

fn notes(call: &Call, args: NotesArgs) -> Answer<Notes> {
    let handle = main_session(call)?;
    let mut cursor = of_session(call, &handle).windows.notified;
    let note = |event: crate::session::Event| {
        let cause = match event.kind {
            EventKind::Stopped(stop) => stop.to_string(),
            EventKind::Reset(reset) => reset.to_string(),
            _ => return None,
        };
        Some(Note { what: "kFullUpdate", seq: event.number, cause })
    };
    let mut notes = Vec::from_iter(handle.take_events(&mut cursor).into_iter().filter_map(note));
    if args.clear {
        of_session(call, &handle).windows.notified = cursor;
    }
    let note_count = notes.len();
    notes.drain(..note_count.saturating_sub(MOST_NOTES));
    good(Notes { notes, toolbar_notes: Vec::new(), note_count, toolbar_note_count: 0 })
}

const NO_TRACE: &str = "is not a trace window";

#[derive(Serialize, JsonSchema)]
struct TraceStatus {
    is_enabled: bool,
    can_enable: bool,
    can_clear: bool,
    can_browse: bool,
    is_browsing: bool,
    supports_trace_settings: bool,
}

fn trace_status(call: &Call, named: Named) -> Answer<Of<TraceStatus>> {
    let (handle, window) = named.window(call)?;
    if !window.is_recorded() {
        return lacking(named, NO_TRACE);
    }
    let is_enabled = of_session(call, &handle).trace.is_on();
    let (can_browse, is_browsing, supports_trace_settings) = Default::default();
    let status =
        TraceStatus { is_enabled, can_enable: true, can_clear: true, can_browse, is_browsing, supports_trace_settings };
    about(named, status)
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Enabled {
    #[serde(default = "yes")]
    pub enabled: bool,
}

#[derive(Deserialize, JsonSchema)]
struct EnableArgs {
    #[serde(flatten)]
    named: Named,
    #[serde(flatten)]
    wanted: Enabled,
}

fn enable(call: &Call, EnableArgs { named, wanted }: EnableArgs) -> Answer<Of<Enabled>> {
    let (handle, window) = named.window(call)?;
    if !window.is_recorded() {
        return lacking(named, NO_TRACE);
    }
    switch(call, &handle, |kept| &mut kept.trace, wanted.enabled).and(about(named, wanted))
}

fn clear(call: &Call, named: Named) -> Answer<Of<envelope::Okay>> {
    let (handle, window) = named.window(call)?;
    let Some(board) = handle.simulator().filter(|_| window.is_recorded()) else { return lacking(named, NO_TRACE) };
    let mut kept = of_session(call, &handle);
    kept.trace.clear(&**board);
    kept.windows.chunk = None;
    good(Of { named, found: None })
}
