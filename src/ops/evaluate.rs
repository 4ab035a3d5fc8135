//! Evaluating an expression in a session, and assigning to it under the write guard.

use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::expr::{Expression, Write};
use crate::analysis::value::{Context, Datum, FrameContext, Limits, Value};
use crate::analysis::{Call, Returned, Target, rtos};
use crate::chip::cortex_m::CoreRegister;
use crate::chip::{Chip, SideEffect};
use crate::firmware::TypeKind;
use crate::session::{Session, SessionHandle};
use base::{Address, AddressRange, Error, ErrorCode, Job, Result};

pub struct Question {
    expression: Expression,
    new_value: Option<Expression>,
    frame: Option<usize>,
    task: Option<String>,
}

impl Question {
    pub fn new(expression: &str, new_value: Option<&str>, frame: Option<usize>, task: Option<String>) -> Result<Self> {
        let expression = Expression::parse(expression)?;
        let new_value = new_value.map(Expression::parse).transpose().map_err(|error| error.context("in `assign`"))?;
        Ok(Self { expression, new_value, frame, task })
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Evaluated {
    pub value: Datum,
    #[serde(rename = "type")]
    pub ty: String,
    pub display: String,
    /// An enumerator's number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    /// Why `value` is null.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// After `assign`: whether it read back as written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

pub fn answer(handle: &SessionHandle, question: Question, job: &Job) -> Result<Evaluated> {
    let worker_job = job.clone();
    handle.run(job, move |session| answer_in(session, &question, &worker_job))
}

/// Evaluates a condition in the innermost frame, or among the globals while the core runs.
#[cfg(any(feature = "hil", feature = "internals"))]
pub fn is_true(handle: &SessionHandle, condition: Expression, job: &Job) -> Result<bool> {
    handle.run(job, move |session| session.in_frame(|context| condition.evaluate(context.for_user())?.is_true(context)))
}

fn answer_in(session: &mut Session, question: &Question, job: &Job) -> Result<Evaluated> {
    if question.new_value.is_some() {
        session.settings.policy.check_target_write("assigning to a variable")?;
    }
    // A task's frames mean something only while the scheduler stands still.
    if question.task.is_some() {
        session.paused(|session| evaluate(session, question, job))
    } else {
        evaluate(session, question, job)
    }
}

fn evaluate(session: &mut Session, question: &Question, job: &Job) -> Result<Evaluated> {
    let Some(new_value) = &question.new_value else {
        return in_context(session, question, job, |cx| show(&question.expression.evaluate(cx)?, cx));
    };
    let ((place, writes), mut notes) = in_context(session, question, job, |cx| {
        Ok((question.expression.assignment(new_value, cx)?, cx.notes().to_vec()))
    })?;
    let (mut verified, mut is_readable) = (true, true);
    for write in writes {
        match write {
            Write::Memory { address, bytes } => {
                let written = session.write_memory(address, &bytes, job)?;
                is_readable &= session.chip.read_side_effect(AddressRange::new(address, bytes.len() as u32)).is_none();
                verified &= written.verified;
                notes.extend(written.note);
            }
            Write::Register { register, value } => {
                let now = session.write_register(register, value)?;
                verified &= now == value;
                notes.extend((now != value).then(|| format!("{register} reads back as {}.", Address(now))));
            }
        }
    }
    let shown = in_context(session, question, job, |cx| match place.address() {
        Some(_) if !is_readable => show(&place.unread(), cx),
        // The expression might name another place by now.
        Some(_) => show(&place, cx),
        None => show(&question.expression.evaluate(cx)?, cx),
    })?;
    notes.extend(shown.notes);
    Ok(Evaluated { verified: Some(verified), notes, ..shown })
}

fn frame(session: &mut Session, question: &Question) -> Result<Option<FrameContext>> {
    let (programs, task) = (session.programs.clone(), question.task.as_deref());
    match (task, question.frame) {
        (None, None | Some(0)) => session.frame(),
        (None, Some(_)) if !session.is_halted() => {
            Err(Error::new(ErrorCode::TargetRunning, "a running core has no frames"))
        }
        (_, number) => {
            let hidden = if task.is_none() { session.hidden_inline_frames() } else { 0 };
            rtos::frame_context(session, &programs, task, number.unwrap_or(0).saturating_add(hidden)).map(Some)
        }
    }
}

fn in_context<T>(
    session: &mut Session,
    question: &Question,
    job: &Job,
    work: impl FnOnce(&mut Context) -> Result<T>,
) -> Result<T> {
    let (programs, frame) = (session.programs.clone(), frame(session, question)?);
    work(Context::new(&programs, &mut Caller { session, job }, frame.as_ref()).for_user())
}

/// A session in which an expression may call functions.
struct Caller<'a> {
    session: &'a mut Session,
    job: &'a Job,
}

impl Target for Caller<'_> {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        self.session.read(address, buffer)
    }

    fn read_named(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        self.session.read_named(address, buffer)
    }

    fn side_effect(&self, range: AddressRange) -> Option<SideEffect> {
        self.session.side_effect(range)
    }

    fn chip(&self) -> Option<&Chip> {
        Some(&self.session.chip)
    }

    fn offers_calls(&self) -> bool {
        !self.session.is_dump()
    }

    fn call(&mut self, call: Call) -> Result<Returned> {
        self.session.call_function(call, self.job)
    }

    fn is_running(&self) -> bool {
        Target::is_running(&*self.session)
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        self.session.register(register)
    }
}

fn show(value: &Value, cx: &mut Context) -> Result<Evaluated> {
    let rendered = value.try_render(cx, Limits::FULL)?;
    let number = match (value.ty().kind(), &rendered.value) {
        (TypeKind::Enum(enumeration), Datum::Text(name)) => enumeration
            .enumerators
            .iter()
            .find(|(known, _)| known == name)
            .and_then(|(_, number)| (*number).try_into().ok()),
        _ => None,
    };
    let cut =
        rendered.truncated.then(|| "The value is cut. Ask for a member, or a range such as array[256]@100.".into());
    Ok(Evaluated {
        ty: value.ty().to_string().chars().take(300).collect(),
        number,
        address: value.address().map(Address),
        unavailable: (rendered.value == Datum::Null).then(|| {
            value.absence().map_or_else(
                || rendered.display.trim_matches(['<', '>']).into(),
                |reason| format!("{reason}. {}", reason.hint),
            )
        }),
        truncated: rendered.truncated,
        verified: None,
        notes: cx.notes().iter().cloned().chain(cut).collect(),
        value: rendered.value,
        display: rendered.display,
    })
}
