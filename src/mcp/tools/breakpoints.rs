//! Breakpoints, log points and watchpoints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::session::SessionOnly;
use crate::mcp::{Call, Effect, Tool};
use crate::run_control::breakpoints::{Access, Comparators, Listed, Request};
use base::{Error, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "breakpoint_set",
            Effect::Changes,
            "Set a breakpoint, log point or watchpoint; with breakpoint_number, change one.",
            set,
        ),
        Tool::new("breakpoint_clear", Effect::Changes, "Clear one breakpoint, or all.", clear),
        Tool::new(
            "breakpoint_list",
            Effect::ReadOnly,
            "List breakpoints with their hits, and the comparators in use.",
            list,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct SetArgs {
    session_id: Option<String>,
    /// function, file:line or *address; with watch, a variable
    location: Option<String>,
    /// C expression
    condition: Option<String>,
    temporary: Option<bool>,
    enabled: Option<bool>,
    /// Print to the console and run on: "x={x}"
    log: Option<String>,
    watch: Option<Access>,
    breakpoint_number: Option<u32>,
}

impl SetArgs {
    /// An empty condition or log removes the old one.
    fn apply(self, request: &mut Request) {
        let replace = |old: &mut Option<String>, new: Option<String>| {
            *old = new.or(old.take()).filter(|text| !text.trim().is_empty())
        };
        replace(&mut request.condition, self.condition);
        replace(&mut request.log, self.log);
        request.location = self.location.unwrap_or(request.location.clone());
        request.temporary = self.temporary.unwrap_or(request.temporary);
        request.disabled = self.enabled.map_or(request.disabled, |enabled| !enabled);
        request.watch = self.watch.or(request.watch);
    }
}

fn set(call: &Call, args: SetArgs) -> Result<Listed> {
    if args.location.is_none() && args.breakpoint_number.is_none() {
        return Err(Error::invalid_argument("missing argument `location`"));
    }
    call.session(&args.session_id)?.run(&call.job, move |session| match args.breakpoint_number {
        Some(number) => session.change_breakpoint(number, |request| args.apply(request)),
        None => {
            let mut request = Request::default();
            args.apply(&mut request);
            session.set_breakpoint(request)
        }
    })
}

#[derive(Deserialize, JsonSchema)]
struct ClearArgs {
    session_id: Option<String>,
    breakpoint_number: Option<u32>,
    #[serde(default)]
    all: bool,
}

#[derive(Serialize, JsonSchema)]
struct Cleared {
    cleared: Vec<u32>,
}

fn clear(call: &Call, args: ClearArgs) -> Result<Cleared> {
    if args.breakpoint_number.is_some() == args.all {
        return Err(Error::invalid_argument("pass either `breakpoint_number` or `all: true`"));
    }
    let cleared = call
        .session(&args.session_id)?
        .run(&call.job, move |session| session.clear_breakpoints(args.breakpoint_number))?;
    Ok(Cleared { cleared })
}

#[derive(Serialize, JsonSchema)]
struct Breakpoints {
    breakpoints: Vec<Listed>,
    comparators: Comparators,
}

fn list(call: &Call, args: SessionOnly) -> Result<Breakpoints> {
    let (breakpoints, comparators) =
        call.session(&args.session_id)?.run(&call.job, |session| session.list_breakpoints())?;
    Ok(Breakpoints { breakpoints, comparators })
}
