//! Stacks, variables and expressions, in a context: a core, a task and a frame.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::envelope::{Bare, Place, bare};
use super::{core, cores, main_session};
use crate::analysis::unwind::{Detail, TraceFrame, Variable};
use crate::analysis::value::Datum;
use crate::firmware::{Location, MatchKind};
use crate::limits;
use crate::mcp::aliases::shape::{NoArgs, given};
use crate::mcp::budget::Page;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::evaluate::Evaluated;
use crate::ops::statement::Statement;
use crate::ops::{describe, stack};
use crate::session::SessionHandle;
use crate::settings::Toolset;
use base::{Error, ErrorCode, Result};

/// In the order of their numbers.
const CONTEXT_TYPES: [&str; 5] = ["CurrentBase", "CurrentInspection", "Stack", "Target", "Task"];
const STACK: usize = 2;
const TARGET: usize = 3;
const TASK: usize = 4;
const LIST_BYTES: usize = 48_000;

pub fn tools() -> Vec<Tool> {
    use Effect::{Destructive, ReadOnly};
    vec![
        Tool::new("debugger_eval_expression", Destructive, "Evaluate a C expression, which may assign.", evaluate),
        Tool::new("debugger_get_thread_list", ReadOnly, "The tasks of the firmware's RTOS.", threads),
        Tool::new("contextmanager_get_stack", ReadOnly, "The frames from `low` through `high`.", frames),
        Tool::new("contextmanager_get_stack_depth", ReadOnly, "How many frames there are.", depth),
        Tool::new("contextmanager_get_context_info", ReadOnly, "A frame's function and place.", |call, args: In| {
            let context = args.resolve(call)?;
            context.frame(call, false).map(|frame| context.info(frame))
        }),
        Tool::new("contextmanager_get_locals", ReadOnly, "A frame's local variables.", |call, args: In| {
            bare(args.resolve(call)?.frame(call, true)?.locals)
        }),
        Tool::new("contextmanager_get_parameters", ReadOnly, "A frame's parameters.", |call, args: In| {
            bare(args.resolve(call)?.frame(call, true)?.arguments)
        }),
        Tool::new("symbols_list_visible", ReadOnly, "The names of a frame's variables.", |call, args: In| {
            visible(call, &args.resolve(call)?)
        }),
        Tool::new("symbols_lookup", ReadOnly, "Find variables and functions by name, with their values.", look_up),
    ]
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct In {
    /// Such as {"type":"Stack","level":1}, {"type":"Target","core":1} or {"type":"Task","task":2}
    context_json: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Type {
    Number(usize),
    Name(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    r#type: Option<Type>,
    level: usize,
    core: usize,
    task: usize,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
struct Reference {
    r#type: usize,
    level: usize,
    core: usize,
    /// Its position in the list of threads, from 1. With 0 it is the core's own stack.
    task: usize,
}

pub struct Context {
    pub handle: SessionHandle,
    reference: Reference,
    task: Option<String>,
}

impl In {
    pub fn resolve(self, call: &Call) -> Result<Context> {
        let invalid = |why: String| Error::invalid_argument(format!("`context_json`: {why}"));
        let written = given(self.context_json).map(|text| serde_json::from_str(&text)).transpose();
        let Written { r#type, level, core: number, task } =
            written.map_err(|cause| invalid(cause.to_string()))?.unwrap_or_default();
        let kind = match r#type {
            None => Some(0),
            Some(Type::Number(number)) => Some(number).filter(|number| *number < CONTEXT_TYPES.len()),
            Some(Type::Name(name)) => CONTEXT_TYPES.iter().position(|known| known.eq_ignore_ascii_case(&name)),
        };
        let kind = kind.ok_or_else(|| invalid(format!("the types are {}", CONTEXT_TYPES.join(", "))))?;
        // A frame that we have given out names its core, which may be 0 beside a launch on core 1.
        let names_core = kind == TARGET || number > 0;
        let handle = if names_core { core(call, number)? } else { main_session(call)? };
        let name = (kind == TASK || task > 0).then(|| {
            let found = stack::tasks(&handle, &call.job)?.tasks.into_iter().nth(task.wrapping_sub(1));
            found.map(|task| task.name).ok_or_else(|| invalid(format!("debugger_get_thread_list has no task {task}")))
        });
        let core = cores(&handle).iter().position(|core| core.id() == handle.id()).unwrap_or(0);
        Ok(Context { task: name.transpose()?, handle, reference: Reference { r#type: STACK, level, core, task } })
    }
}

impl Context {
    fn trace(&self, call: &Call, start: usize, most: usize, variables: bool) -> Result<Vec<TraceFrame>> {
        let detail = Detail { arguments: variables, locals: variables, source: true, hidden: 0, start, most };
        let mut frames = stack::trace(&self.handle, self.task.clone(), detail, &call.job)?.0.frames;
        frames.retain(|frame| frame.frame.is_some());
        Ok(frames)
    }

    fn frame(&self, call: &Call, variables: bool) -> Result<TraceFrame> {
        let level = self.reference.level;
        // A function that left by a tail call may be listed first.
        let found = self.trace(call, level, 2, variables)?.into_iter().next();
        found.ok_or_else(|| Error::invalid_argument(format!("there is no frame {level}")))
    }

    /// Up to `most` frames from `low` on, with recursion spelt out.
    pub fn frames(&self, call: &Call, low: usize, most: usize) -> Result<Vec<TraceFrame>> {
        let (mut frames, most) = (Vec::<TraceFrame>::new(), most.min(limits::MAX_FRAMES));
        while frames.len() < most {
            let next = frames.last().and_then(|last| last.frame).map_or(low, |last| last + 1);
            let mut more = self.trace(call, next, most - frames.len() + 1, false)?;
            let fold = more.iter().position(|frame| frame.repeated_frames.is_some());
            more.truncate(fold.map_or(more.len(), |last| last + 1));
            frames.extend(more);
            if fold.is_none() {
                break;
            }
        }
        frames.truncate(most);
        Ok(frames)
    }

    fn info(&self, frame: TraceFrame) -> Info {
        Info {
            context: Reference { level: frame.frame.unwrap_or(0), ..self.reference },
            exec_location: Place::at(frame.location.address.0),
            function_name: frame.location.function.clone().unwrap_or_default(),
            source_ranges: SourceRange::of(frame.location),
        }
    }

    fn evaluate(&self, call: &Call, expression: &str) -> Result<Evaluated> {
        let frame = Some(self.reference.level).filter(|level| *level > 0);
        Statement::parse(expression).evaluate(&self.handle, frame, self.task.clone(), &call.job)
    }
}

#[derive(Clone, Serialize, JsonSchema)]
struct SourcePosition {
    filename: String,
    line: u32,
    col: u32,
}

/// A whole line.
#[derive(Serialize, JsonSchema)]
pub struct SourceRange {
    filename: String,
    first: SourcePosition,
    last: SourcePosition,
    text: String,
}

impl SourceRange {
    pub fn of(location: Location) -> Vec<Self> {
        let range = |(filename, line): (String, u32)| {
            let first = SourcePosition { filename: filename.clone(), line, col: 1 };
            Self { filename, last: first.clone(), first, text: location.source.unwrap_or_default() }
        };
        Vec::from_iter(location.file.zip(location.line).map(range))
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Info {
    context: Reference,
    source_ranges: Vec<SourceRange>,
    exec_location: Place,
    function_name: String,
}

#[derive(Deserialize, JsonSchema)]
struct StackArgs {
    #[serde(flatten)]
    context: In,
    #[serde(default)]
    low: usize,
    /// -1 is the outermost
    #[schemars(extend("default" = 20))]
    high: Option<i64>,
}

fn frames(call: &Call, args: StackArgs) -> Result<Bare<Vec<Info>>> {
    let (context, high) = (args.context.resolve(call)?, usize::try_from(args.high.unwrap_or(20)).unwrap_or(usize::MAX));
    let frames = context.frames(call, args.low, high.saturating_add(1).saturating_sub(args.low))?;
    bare(Page::new(LIST_BYTES, 0).take(frames.into_iter().map(|frame| context.info(frame))))
}

#[derive(Deserialize, JsonSchema)]
struct DepthArgs {
    #[serde(flatten)]
    context: In,
    #[schemars(extend("default" = 256))]
    max_depth: Option<usize>,
}

fn depth(call: &Call, args: DepthArgs) -> Result<Bare<usize>> {
    let most = args.max_depth.unwrap_or(256);
    let frames = args.context.resolve(call)?.trace(call, 0, limits::MAX_FRAMES, false)?;
    let depth = frames.last().map_or(0, |last| last.frame.unwrap_or(0) + 1 + last.repeated_frames.unwrap_or(0));
    bare(depth.min(most))
}

#[derive(Serialize, JsonSchema)]
struct Thread {
    id: usize,
    name: String,
}

fn threads(call: &Call, _: NoArgs) -> Result<Bare<Vec<Thread>>> {
    let tasks = stack::tasks(&main_session(call)?, &call.job)?.tasks;
    bare((1..).zip(tasks).map(|(id, task)| Thread { id, name: task.name }).collect())
}

#[derive(Serialize, JsonSchema)]
struct Visible {
    locals: Vec<String>,
    parameters: Vec<String>,
    all: Vec<String>,
    count: usize,
}

fn visible(call: &Call, context: &Context) -> Result<Visible> {
    let (frame, names) =
        (context.frame(call, true)?, |all: Vec<Variable>| Vec::from_iter(all.into_iter().map(|it| it.name)));
    let (locals, parameters) = (names(frame.locals), names(frame.arguments));
    let all = Vec::from_iter(locals.iter().chain(parameters.iter().filter(|name| !locals.contains(name))).cloned());
    Ok(Visible { count: all.len(), locals, parameters, all })
}

#[derive(Deserialize, JsonSchema)]
struct ExpressionArgs {
    expression: String,
    #[serde(flatten)]
    context: In,
    /// 0 default, 1 binary, 2 octal, 3 decimal, 4 hex, 5 character, 6 string
    #[serde(default)]
    format: u32,
    /// Put the format's prefix, such as 0x, in `value`
    #[serde(default)]
    dereference: bool,
}

#[derive(Serialize, JsonSchema)]
struct ExprValue {
    expression: String,
    #[serde(rename = "isLValue")]
    is_lvalue: bool,
    #[serde(rename = "hasLocation")]
    has_location: bool,
    location: Option<Place>,
    #[serde(rename = "subExprCount")]
    sub_expr_count: usize,
    #[serde(flatten)]
    ours: Evaluated,
}

impl ExprValue {
    /// C-SPY's `value` is text. A caller that has not chosen its toolset still gets ours.
    fn new(call: &Call, expression: String, mut ours: Evaluated, text: String) -> Self {
        let sub_expr_count = match &ours.value {
            Datum::List(items) => items.len(),
            Datum::Object(members) => members.len(),
            _ => 0,
        };
        if call.settings.lists(Toolset::IarCspyMcp) {
            ours.value = Datum::Text(text);
        }
        let (location, is_stored) = (ours.address.map(|address| Place::at(address.0)), ours.address.is_some());
        Self { expression, is_lvalue: is_stored, has_location: is_stored, location, sub_expr_count, ours }
    }
}

fn evaluate(call: &Call, args: ExpressionArgs) -> Result<ExprValue> {
    let ExpressionArgs { expression, format, dereference, .. } = args;
    if format > 7 {
        return Err(Error::invalid_argument(format!("there is no format {format}")).hint("Use 0 to 7."));
    }
    let ours = args.context.resolve(call)?.evaluate(call, &expression)?;
    let number = match ours.value {
        Datum::Unsigned(number) => Some(i128::from(number)),
        Datum::Signed(number) => Some(number.into()),
        Datum::Bool(truth) => Some(truth.into()),
        Datum::Text(ref text) => ours.number.map(Into::into).or(base::parse_number(text).map(Into::into)),
        _ => None,
    };
    let (prefix, digits) = match (format, number) {
        (1, Some(number @ 0..)) => ("0b", format!("{number:b}")),
        (2, Some(number @ 0..)) => ("0", format!("{number:o}")),
        (3, Some(number)) => ("", number.to_string()),
        (4, Some(number @ 0..)) => ("0x", format!("{number:x}")),
        (5, Some(number @ -128..256)) => ("", format!("'{}'", (number as u8).escape_ascii())),
        (6, _) if ours.display.contains('"') => ("", ours.display.clone()),
        (3, _) if matches!(ours.value, Datum::Float(_)) => ("", ours.display.clone()),
        // An assignment has been made, which an error would hide.
        _ if matches!(format, 0 | 7) || ours.verified.is_some() => ("", ours.display.clone()),
        _ => {
            return Err(Error::new(ErrorCode::Unsupported, format!("this value cannot be shown in format {format}"))
                .hint("Use format 0, or cast it to an unsigned type."));
        }
    };
    let display = format!("{prefix}{digits}");
    let text = if dereference { display.clone() } else { digits };
    Ok(ExprValue::new(call, expression, Evaluated { display, ..ours }, text))
}

#[derive(Deserialize, JsonSchema)]
struct LookUpArgs {
    name: String,
    #[serde(flatten)]
    context: In,
    #[serde(default)]
    prefix: bool,
}

#[derive(Serialize, JsonSchema)]
struct Evaluation {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<ExprValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct LookedUp {
    query: String,
    prefix: bool,
    matches: Vec<String>,
    /// As many as fit.
    evaluations: Vec<Evaluation>,
}

fn look_up(call: &Call, LookUpArgs { name, context, prefix }: LookUpArgs) -> Result<LookedUp> {
    let context = context.resolve(call)?;
    let has_frame = context.handle.status().stop.is_some() || context.task.is_some();
    let mut matches = if has_frame { visible(call, &context)?.all } else { Vec::new() };
    let query = if prefix { format!("{name}*") } else { name.clone() };
    for found in describe::programs(&context.handle, &call.job)?.search(&query)?.matches {
        let is_value = matches!(found.kind, MatchKind::Variable | MatchKind::Function | MatchKind::Enumerator);
        matches.extend(found.name.filter(|name| is_value && !matches.contains(name)));
    }
    // Where nothing fits, the search offers names that only contain the query. Only a plain name is evaluated.
    let is_plain = |own: &str| own.chars().all(|letter| letter.is_alphanumeric() || "_:".contains(letter));
    matches.retain(|own| if prefix { own.starts_with(&name) } else { *own == name });
    let evaluation = |name: &String| {
        let value = context.evaluate(call, name).map(|ours| {
            let text = ours.display.clone();
            ExprValue::new(call, name.clone(), ours, text)
        });
        Evaluation { name: name.clone(), error: value.as_ref().err().map(ToString::to_string), value: value.ok() }
    };
    let evaluations = Page::new(LIST_BYTES, 0).take(matches.iter().filter(|name| is_plain(name)).map(evaluation));
    Ok(LookedUp { query: name, prefix, matches, evaluations })
}
