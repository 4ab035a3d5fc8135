//! Tools that explain a stopped or stuck core: its stack, its fault, its tasks, and a dump of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::dump;
use crate::analysis::fault::Diagnosis;
use crate::analysis::rtos::{self, TaskList};
use crate::analysis::unwind::{Detail, Machine, Trace, TraceFrame};
use crate::mcp::{Call, Effect, Tool};
use crate::session::Session;
use base::{AddressRange, Error, ErrorCode, Result};

/// Leaves room under 8 KB for the rest of the result.
const STACK_BYTES: usize = 7400;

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
            "FreeRTOS tasks: state, priority, unused stack bytes, what each waits on, backtraces, free heap, deadlocks.",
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
struct SessionArgs {
    session_id: Option<String>,
}

/// Runs an analysis that can tell something, if less, about a core that may not be halted.
fn inspect<T: Send + 'static>(call: &Call, args: &SessionArgs, work: fn(&mut Session) -> Result<T>) -> Result<T> {
    let may_halt = call.settings.policy.may_halt();
    let session = call.session(&args.session_id)?;
    let seen = session.run(&call.job, move |session| if may_halt { session.paused(work) } else { work(session) });
    seen.inspect(|_| drop(session.report_status()))
}

fn fault_diagnose(call: &Call, args: SessionArgs) -> Result<Diagnosis> {
    inspect(call, &args, Session::diagnose)
}

fn task_list(call: &Call, args: SessionArgs) -> Result<TaskList> {
    inspect(call, &args, |session| {
        let programs = session.programs.clone();
        rtos::tasks(session.target(), &programs)
    })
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
    call.session(&args.session_id)?.run(&call.job, move |session| session.paused(|session| trace(session, &args)))
}

fn trace(session: &mut Session, args: &StackArgs) -> Result<StackTrace> {
    let (programs, chip) = (session.programs.clone(), session.chip.clone());
    let foreign = session.dump().map(|dump| dump.other_architecture_stack(&programs)).transpose()?.flatten();
    let (trace, end) = if let Some(frames) = foreign {
        (Trace::page(frames, args.start, STACK_BYTES), "probe-rs-debug found no further frame".into())
    } else {
        let hidden = if args.task.is_none() { session.hidden_inline_frames() } else { 0 };
        let stack = rtos::stack_of(session.target(), &programs, args.task.as_deref())?;
        let (locals, start) = (args.locals, args.start);
        let detail = Detail { arguments: true, locals, source: true, hidden, start, budget: STACK_BYTES };
        (Trace::new(&mut Machine::new(session.target(), &programs), Some(&chip), &stack, detail), stack.end.to_string())
    };
    let end = if trace.next.is_some() { "cut for length; pass next_start as `start` for more".into() } else { end };
    Ok(StackTrace { frames: trace.frames, end, next_start: trace.next })
}

#[derive(Deserialize, JsonSchema)]
struct DumpArgs {
    session_id: Option<String>,
    path: String,
    /// More memory, as START+LENGTH
    #[serde(default)]
    extra_ranges: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Dumped {
    path: String,
    #[serde(flatten)]
    written: dump::Written,
}

fn debug_dump(call: &Call, args: DumpArgs) -> Result<Dumped> {
    call.settings.policy.check_change("writing a dump file")?;
    let path = call.settings.roots.writable(&args.path)?;
    let shown = call.settings.roots.display(&path);
    // A slip of the path must not cost a source file or an image.
    if path.exists() && dump::Dump::open(&path).is_err() {
        return Err(Error::new(ErrorCode::FileExists, format!("{shown} exists, and is not a dump")));
    }
    let extra = args.extra_ranges.iter().map(|range| range.parse()).collect::<Result<Vec<AddressRange>>>()?;
    let job = call.job.clone();
    let session = call.session(&args.session_id)?;
    let written = session.run(&call.job, move |session| session.write_dump(&path, &extra, &job))?;
    Ok(Dumped { path: shown, written })
}
