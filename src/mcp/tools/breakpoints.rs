//! Breakpoints, log points and watchpoints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::session::SessionOnly;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::breakpoints::{self, Change};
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

fn set(call: &Call, args: SetArgs) -> Result<Listed> {
    if args.location.is_none() && args.breakpoint_number.is_none() {
        return Err(Error::invalid_argument("missing argument `location`"));
    }
    let SetArgs { session_id, location, condition, temporary, enabled, log, watch, breakpoint_number } = args;
    let (handle, change) = (call.session(&session_id)?, Change { location, condition, log, temporary, enabled, watch });
    if let Some(number) = breakpoint_number {
        return breakpoints::change(&handle, number, change, &call.job);
    }
    let mut request = Request::default();
    change.apply(&mut request);
    breakpoints::set(&handle, request, &call.job)
}

#[derive(Deserialize, JsonSchema)]
struct ClearArgs {
    session_id: Option<String>,
    breakpoint_number: Option<u32>,
    #[serde(default)]
    all: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Cleared {
    pub cleared: Vec<u32>,
}

fn clear(call: &Call, args: ClearArgs) -> Result<Cleared> {
    if args.breakpoint_number.is_some() == args.all {
        return Err(Error::invalid_argument("pass either `breakpoint_number` or `all: true`"));
    }
    let cleared = breakpoints::clear(&call.session(&args.session_id)?, args.breakpoint_number, &call.job)?;
    Ok(Cleared { cleared })
}

#[derive(Serialize, JsonSchema)]
struct Breakpoints {
    breakpoints: Vec<Listed>,
    comparators: Comparators,
}

fn list(call: &Call, args: SessionOnly) -> Result<Breakpoints> {
    let (breakpoints, comparators) = breakpoints::list(&call.session(&args.session_id)?, &call.job)?;
    Ok(Breakpoints { breakpoints, comparators })
}
