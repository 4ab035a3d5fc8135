//! The diagnosis that callers get.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use super::Activity;
use super::case::{Case, Finding};
use crate::analysis::unwind::{Detail, Exception, Frame, Trace, TraceFrame};
use crate::firmware::{Location, Programs, SourceLine};
use crate::limits::MAX_PANIC_MESSAGE_BYTES;
use base::{Address, text};

const MAX_SHOWN_FRAMES: usize = 64;
const NO_FAULT: &str = "No fault: ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(with = "String")]
pub enum Cause {
    NullCall,
    WildCall,
    ExecuteNever,
    StackSmashed,
    StackOverflow,
    BadStackPointer,
    BadVector,
    BadExceptionReturn,
    NullPointer,
    BadAddress,
    ImpreciseBusFault,
    MpuViolation,
    UnprivilegedAccess,
    UnalignedAccess,
    DivideByZero,
    FpuDisabled,
    UndefinedInstruction,
    Trap,
    BreakpointInstruction,
    BlockedSupervisorCall,
    SecurityViolation,
    UnhandledInterrupt,
    ErrorHandler,
    Assertion,
    Abort,
    Exit,
    Panic,
    OutOfMemory,
    TaskReturned,
    Deadlock,
    KernelHalt,
    StuckInHandler,
    UnexpectedReset,
    ResetLoop,
    FlashWaitStates,
    ClockFailure,
    NotSimulated,
    WatchdogReset,
    BrownOutReset,
    Unknown,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Diagnosis {
    /// The core took a fault exception. A failed assertion, for one, has a `cause` but is no fault.
    pub faulted: bool,
    /// Absent when nothing is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    pub summary: String,
    /// The cause or the line was deduced, where the hardware recorded too little.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub locked_up: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exception: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    pub registers: Registers,
    pub flags: Vec<&'static str>,
    /// Of the bad access.
    pub address: Option<Address>,
    /// The line to blame, or where a healthy core is. Null when the evidence names no line.
    pub location: Option<Location>,
    pub frames: Vec<TraceFrame>,
    /// Why `frames` ends before the outermost one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frames_end: Option<String>,
    pub hints: Vec<String>,
    /// What the firmware passed to `exit`, if the cause is `Exit` and the value survives.
    #[serde(skip)]
    pub exit_code: Option<i32>,
    #[serde(skip)]
    pub activity: Activity,
    /// For a core with nothing wrong, the words of `summary` before and after the location.
    #[serde(skip)]
    pub whereabouts: Option<(String, String)>,
    /// With no `location`: the tests of which any may have led here.
    #[serde(skip)]
    pub merged_tests: Vec<Location>,
}

/// The fault status registers, and the core registers as they were at the fault.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Registers {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cfsr: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hfsr: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sfsr: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mmfar: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bfar: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pc: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lr: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sp: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xpsr: Option<Address>,
}

const PATHS_MERGED: &str =
    "The optimiser merged these paths, so the frame's line may be any of them. Build with -Og to tell.";

fn one_of(tests: &[Location]) -> String {
    const LISTED: usize = 16;
    let Some(Location { function, file, .. }) = tests.first() else { return String::new() };
    let mut lines: Vec<String> = tests.iter().filter_map(|test| Some(test.line?.to_string())).collect();
    lines.dedup();
    if lines.len() > LISTED {
        lines.splice(LISTED.., ["...".into()]);
    }
    let [function, file] = [function, file].map(|name| name.as_deref().unwrap_or("?"));
    format!(" in {function}, after one of the tests on lines {} of {file}", lines.join(", "))
}

impl Diagnosis {
    /// Blames `test`, which is known to be the one of the `merged_tests` that was taken.
    pub fn settle_on(&mut self, test: Location) {
        let open = one_of(&std::mem::take(&mut self.merged_tests));
        self.summary = self.summary.replacen(&open, &format!(" after the test at {test}"), 1);
        self.hints.retain(|hint| hint != PATHS_MERGED);
        if let Some(frame) = self.frames.iter_mut().find(|frame| frame.location.function == test.function) {
            frame.location.line = test.line;
        }
        self.location = Some(test);
    }

    pub(super) fn new(mut case: Case, finding: Finding, fault: Option<Exception>, locked_up: bool) -> Self {
        let context = finding.context.or(case.stack.frames.first().map(|frame| frame.exception));
        let in_thread = context.is_none_or(|exception| exception == Exception::THREAD);
        let task = case.task.take().map(|task| task.name).filter(|_| in_thread);
        let exception = fault.map(|fault| fault.name(case.chip));

        let mut ending = match (&task, context) {
            (Some(task), _) if !finding.names_task => format!(", in task \"{task}\""),
            (_, Some(handler)) if !in_thread => format!(", in the handler of {}", handler.name(case.chip)),
            _ => String::new(),
        };
        ending += if finding.inferred { " (an inference)." } else { "." };
        let lead = match &exception {
            Some(name) => format!("{name}: "),
            None if finding.is_whereabouts => NO_FAULT.into(),
            None => String::new(),
        };
        let place = finding.blame.as_ref().map_or_else(|| one_of(&finding.merged_tests), |at| format!(" at {at}"));
        let mut summary = format!("{lead}{}{place}{ending}", finding.what);
        if let Some(first) = summary.get_mut(..1) {
            first.make_ascii_uppercase();
        }

        let detail =
            Detail { arguments: true, locals: false, source: true, hidden: 0, start: 0, most: MAX_SHOWN_FRAMES };
        let trace = Trace::new(&mut case.machine, case.chip, &case.stack, detail);
        let (status, innermost) = (&case.status, case.stack.frames.first().filter(|frame| !frame.is_caller()));
        let core = |read: fn(&Frame) -> Option<u32>| innermost.and_then(read).map(Address);
        let mut diagnosis = Self {
            faulted: fault.is_some(),
            cause: finding.cause,
            summary,
            inferred: finding.inferred,
            locked_up,
            exception,
            task,
            registers: Registers {
                cfsr: status.cfsr.map(Address),
                hfsr: status.hfsr.map(Address),
                sfsr: status.sfsr.map(Address),
                mmfar: status.mmfar.map(Address),
                bfar: status.bfar.map(Address),
                pc: core(|frame| Some(frame.pc)),
                lr: core(Frame::lr),
                sp: core(Frame::sp),
                xpsr: core(Frame::xpsr),
            },
            flags: status.names(),
            address: finding.address.map(Address),
            location: finding.blame,
            frames_end: trace.early_end(&case.stack),
            // A stack trace numbers frames from the fault handler's, which is not among these, so they get no numbers.
            frames: trace.frames.into_iter().map(|frame| TraceFrame { frame: None, ..frame }).collect(),
            hints: finding.hints,
            exit_code: finding.exit_code,
            activity: Activity::default(),
            whereabouts: finding.is_whereabouts.then_some((finding.what, ending)),
            merged_tests: finding.merged_tests,
        };
        TraceFrame::keep_callers_source(&mut diagnosis.frames, diagnosis.location.as_ref());
        diagnosis.hints.extend((!diagnosis.merged_tests.is_empty()).then(|| PATHS_MERGED.into()));
        if case.machine.programs.is_empty() {
            diagnosis.hints.push("Connect with elf_path to see functions and lines.".into());
        }
        diagnosis
    }

    /// Takes a panic's message and place from the log, where defmt's macros put them before panicking with neither.
    pub fn take_panic_from_log(&mut self, message: &str, source: Option<SourceLine>, programs: &Programs) {
        if !matches!(self.cause, Some(Cause::Panic | Cause::Trap | Cause::BreakpointInstruction)) {
            return;
        }
        let message = message.trim_start_matches("panicked at '").replacen("'\n", "\n", 1);
        let message = message.trim_end_matches('\'').split_whitespace().collect::<Vec<_>>().join(" ");
        let message: String = text::for_terminal(&message).chars().take(MAX_PANIC_MESSAGE_BYTES).collect();
        // The optimiser may have merged this call with others, so a frame gives only the function and the address.
        let file_name = |path: &str| path.rsplit(['/', '\\']).next().map(str::to_owned);
        let location = source.map(|source| {
            let mut places = self.frames.iter().map(|frame| &frame.location);
            let frame = places.find(|at| at.file.as_deref().and_then(file_name) == file_name(&source.file));
            let Location { function, address, .. } = frame.cloned().unwrap_or_default();
            programs.located(address.0, function, Some(&source))
        });
        let exception = self.exception.as_ref().map_or(String::new(), |name| format!("{name}: "));
        let place = location.as_ref().map_or(String::new(), |location| format!(" at {location}"));
        self.summary = format!("{exception}Rust panicked with {message:?}{place}.");
        (self.cause, self.location, self.inferred, self.hints) = (Some(Cause::Panic), location, false, Vec::new());
    }

    /// The summary as it reads after another sentence, so without saying that there is no fault.
    pub fn sequel(&self) -> String {
        self.whereabouts_at(self.location.as_ref()).unwrap_or_else(|| self.summary.clone())
    }

    /// The summary, naming only the function where a core with nothing wrong is.
    pub fn brief_summary(&self) -> String {
        let function = self.location.as_ref().and_then(|location| location.function.as_deref()?.rsplit("::").next());
        let brief = function.and_then(|function| self.whereabouts_at(Some(function)));
        brief.map_or_else(|| self.summary.clone(), |brief| format!("{NO_FAULT}{brief}"))
    }

    fn whereabouts_at(&self, place: Option<impl fmt::Display>) -> Option<String> {
        let (what, ending) = self.whereabouts.as_ref().filter(|_| self.cause.is_none())?;
        let place = place.map_or(String::new(), |place| format!(" at {place}"));
        Some(format!("{what}{place}{ending}"))
    }

    /// Whether the firmware cannot go on: it faulted, but also `Error_Handler`, an assertion, a deadlock and the like.
    pub fn is_crash(&self) -> bool {
        use Cause::{BrownOutReset, Exit, NotSimulated, WatchdogReset};
        self.faulted || !matches!(self.cause, None | Some(Exit | WatchdogReset | BrownOutReset | NotSimulated))
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![self.summary.clone()];
        if let Some(Location { line: Some(line), source: Some(source), .. }) = &self.location {
            lines.push(format!("  {line} | {}", source.trim()));
        }
        if !self.flags.is_empty() {
            lines.push(format!("Flags: {}", self.flags.join(" ")));
        }
        if !self.frames.is_empty() {
            lines.push("Stack, innermost first:".into());
            lines.extend(self.frames.iter().map(|frame| format!("  {frame}")));
            lines.extend(self.frames_end.iter().map(|end| format!("  ({end})")));
        }
        lines.extend(self.hints.iter().map(|hint| format!("Hint: {hint}")));
        f.write_str(&text::for_terminal(&lines.join("\n")))
    }
}
