//! Tools that explain a stopped or stuck core: its stack, its fault, its tasks, and a dump of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::dump;
use crate::analysis::fault::{Diagnosis, Registers};
use crate::analysis::rtos::TaskList;
use crate::analysis::unwind::{Detail, End, TraceFrame};
use crate::firmware::Location;
use crate::mcp::reports::stacks::{cut_diagnosis, cut_findings, cut_frames, cut_tasks};
use crate::mcp::{Call, Effect, Tool};
use crate::ops::output::OutputFile;
use crate::ops::stack;
use crate::ops::verdict::{Diagnosed, Ending, Outcome, Watch};
use base::{AddressRange, Error, ErrorCode, Result};

/// Leaves room under 8 KB for the rest of the result.
const STACK_BYTES: usize = 7400;
/// More than ever fit in `STACK_BYTES`.
const STACK_FRAMES: usize = 256;
/// A healthy diagnosis stays under 400 bytes if its function, file and summary together take no more than this.
const HEALTHY_TEXT_BYTES: usize = 140;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "stack_trace",
            Effect::ReadOnly,
            "The call stack with arguments, innermost first, through inlined calls and interrupts. A running core is \
             paused briefly.",
            stack_trace,
        ),
        Tool::new(
            "fault_diagnose",
            Effect::ReadOnly,
            "Explain a crash or hang: the cause, the line to blame, the stack and what to try. Covers faults, stack \
             overflow, asserts, panics, deadlock and watchdog resets. Call it before resetting.",
            fault_diagnose,
        ),
        Tool::new(
            "task_list",
            Effect::ReadOnly,
            "Tasks of FreeRTOS, ThreadX, Zephyr, RTX5, RT-Thread or embassy: state, priority, unused stack, waits, \
             backtraces, free heap, deadlocks.",
            task_list,
        ),
        Tool::new(
            "debug_dump",
            Effect::Changes,
            "Save registers, RAM and peripherals as an ELF core file, for debug_connect's `dump` or GDB.",
            debug_dump,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct SessionArgs {
    pub session_id: Option<String>,
}

pub fn fault_diagnose(call: &Call, args: SessionArgs) -> Result<Diagnosed> {
    let verdict = Watch::of_run(&call.session(&args.session_id)?, &call.job).verdict(Ending::Elapsed)?;
    let whole = Diagnosed::from(verdict);
    let is_running_well = whole.diagnosis.cause.is_none() && matches!(whole.outcome, None | Some(Outcome::Findings));
    let diagnosis = if is_running_well { healthy(whole.diagnosis) } else { cut_diagnosis(whole.diagnosis) };
    Ok(Diagnosed { findings: cut_findings(&whole.findings), diagnosis, ..whole })
}

/// Leaves out the core registers and the stack, and says the place once.
fn healthy(diagnosis: Diagnosis) -> Diagnosis {
    let summary = diagnosis.brief_summary();
    let Diagnosis { location, hints, flags, registers, .. } = diagnosis;
    let location = location.map(|mut location| {
        let used = summary.len() + location.function.as_ref().map_or(0, String::len);
        if let Some(file) = location.file.as_mut().filter(|file| used + file.len() > HEALTHY_TEXT_BYTES) {
            *file = file.rsplit(['/', '\\']).next().unwrap_or_default().into();
        }
        Location { source: None, source_is_newer: false, ..location }
    });
    let registers = Registers { pc: None, lr: None, sp: None, xpsr: None, ..registers };
    Diagnosis { summary, location, hints, flags, registers, ..Diagnosis::default() }
}

fn task_list(call: &Call, args: SessionArgs) -> Result<TaskList> {
    let mut list = stack::tasks(&call.session(&args.session_id)?, &call.job)?;
    if let (None, Some(note)) = (list.rtos, list.notes.last_mut()) {
        *note += " stack_trace shows the running code.";
    }
    Ok(cut_tasks(list))
}

#[derive(Deserialize, JsonSchema)]
struct StackArgs {
    session_id: Option<String>,
    /// RTOS task name
    task: Option<String>,
    #[serde(default)]
    locals: bool,
    /// First frame, from next_start
    #[serde(default)]
    start: usize,
}

#[derive(Serialize, JsonSchema)]
struct StackTrace {
    frames: Vec<TraceFrame>,
    /// Why there are no more.
    end: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_start: Option<usize>,
}

fn stack_trace(call: &Call, args: StackArgs) -> Result<StackTrace> {
    let StackArgs { session_id, task, locals, start } = args;
    let detail = Detail { arguments: true, locals, source: true, hidden: 0, start, most: STACK_FRAMES };
    let (mut trace, end) = stack::trace(&call.session(&session_id)?, task, detail, &call.job)?;
    let next_start = cut_frames(&mut trace.frames, STACK_BYTES).iter().find_map(|frame| frame.frame).or(trace.next);
    let end = match end {
        _ if next_start.is_some() => "cut for length; pass next_start as `start` for more".into(),
        Some(end @ (End::LockedUp | End::StackingFailed { .. })) => format!("{end}; try fault_diagnose"),
        Some(end) => end.to_string(),
        None => "probe-rs-debug found no further frame".into(),
    };
    Ok(StackTrace { frames: trace.frames, end, next_start })
}

#[derive(Deserialize, JsonSchema)]
struct DumpArgs {
    session_id: Option<String>,
    path: String,
    /// More memory, as START+LENGTH
    #[serde(default)]
    extra_ranges: Vec<String>,
    /// With no backup
    #[serde(default)]
    overwrite: bool,
}

#[derive(Serialize, JsonSchema)]
struct Dumped {
    path: String,
    #[serde(flatten)]
    written: dump::Written,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup_path: Option<String>,
}

fn debug_dump(call: &Call, args: DumpArgs) -> Result<Dumped> {
    let file = OutputFile::new(args.path.as_ref(), &[], args.overwrite, &call.settings)?;
    let shown = call.settings.roots.display(&file.path);
    // Only a dump may be overwritten, so that a mistyped path cannot destroy a source file or an image.
    if file.path.exists() && dump::Dump::open(&file.path).is_err() {
        return Err(Error::new(ErrorCode::FileExists, format!("{shown} exists, and is not a dump")));
    }
    let extra = args.extra_ranges.iter().map(|range| range.parse()).collect::<Result<Vec<AddressRange>>>()?;
    let session = call.session(&args.session_id)?;
    let (written, backup) = file.write_with(|path| stack::write_dump(&session, path.into(), extra, &call.job))?;
    Ok(Dumped { path: shown, written, backup_path: backup.map(|path| call.settings.roots.display(&path)) })
}
