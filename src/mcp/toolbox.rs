//! Everything that the server's calls share: the tools, the sessions and the jobs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde_json::Value;

use super::aliases::{self, Action};
use super::jobs::Jobs;
use super::{Arguments, Call, Tool, arguments, schema, tools};
use crate::limits;
use crate::ops::instruments::BenchSlot;
use crate::session::Debugger;
use crate::settings::{Settings, Toolset};
use base::{Error, ErrorCode, Result};

pub struct Toolbox {
    pub settings: Arc<Settings>,
    pub debugger: Debugger,
    pub bench: BenchSlot,
    pub(super) jobs: Jobs,
    pub(super) remembered: Mutex<aliases::Remembered>,
    aliases: LazyLock<Vec<aliases::Alias>>,
    tools: Vec<(Toolset, Tool)>,
}

impl Toolbox {
    pub fn new(settings: Settings) -> Arc<Self> {
        let settings = Arc::new(settings);
        Arc::new(Self {
            debugger: Debugger::new(settings.clone()),
            settings,
            bench: BenchSlot::default(),
            jobs: Jobs::default(),
            remembered: Mutex::default(),
            aliases: LazyLock::new(|| aliases::all().into_iter().flat_map(|(_, table)| table).collect()),
            tools: tools::all(),
        })
    }

    /// The tools that clients see. Any toolset can start a job, so the job tools are always among them.
    pub fn listed(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().filter(|(toolset, _)| self.offers(*toolset)).map(|(_, tool)| tool)
    }

    fn offers(&self, toolset: Toolset) -> bool {
        toolset == Toolset::All || self.settings.offers(toolset)
    }

    /// Runs one call. A panic fails that call alone, and no result passes the size limit.
    pub fn run(call: &Call, name: &str, arguments: Value) -> Result<Value> {
        let result = catch_unwind(AssertUnwindSafe(|| call.invoke(name, arguments)));
        let result = result.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))).map_err(shortened)?;
        let text = result.to_string();
        if text.len() <= limits::MAX_RESULT_BYTES {
            return Ok(result);
        }
        let path = base::files::state_folder("results")?.join(format!("{name}.json"));
        base::files::write_atomically(&path, text.as_bytes())?;
        Err(Error::new(
            ErrorCode::LimitExceeded,
            format!("the call ran, but its result of {} bytes is too large to return", text.len()),
        )
        .hint(format!("Ask for less, or read it from {}.", path.display())))
    }

    pub(super) fn dispatch(&self, call: &Call, name: &str, arguments: Value) -> Result<Value> {
        let arguments = match arguments {
            Value::Object(arguments) => arguments,
            Value::Null => Arguments::new(),
            _ => return Err(Error::invalid_argument("the arguments must be a JSON object")),
        };
        let action = self.aliases.iter().find(|alias| alias.name == name).map(|alias| &alias.action);
        if let Some(Action::Overload { applies, run }) = action
            && applies(call, &arguments)
        {
            return run(call, arguments);
        }
        if let Some(tool) = self.tool(name)? {
            return (tool.handler)(call, arguments::fit(arguments, &schema::input(tool))?);
        }
        match action {
            Some(Action::Same { tool }) => call.invoke(tool, arguments.into()),
            Some(Action::Adapt { run, .. }) => run(call, arguments),
            Some(Action::Instead(advice)) => {
                Err(Error::new(ErrorCode::Unsupported, format!("{name} has no equivalent here")).hint(*advice))
            }
            _ => Err(Error::new(ErrorCode::UnknownTool, format!("there is no tool called `{name}`"))
                .suggest(name, self.listed().map(|tool| tool.name))),
        }
    }

    /// Our own tool called `name`, if there is one. Fails if its toolset is off.
    fn tool(&self, name: &str) -> Result<Option<&Tool>> {
        match self.tools.iter().find(|(_, tool)| tool.name == name) {
            Some((toolset, _)) if !self.offers(*toolset) => {
                let toolset = format!("{toolset:?}").to_lowercase();
                Err(Error::new(
                    ErrorCode::ToolsetDisabled,
                    format!("{name} is in the toolset `{toolset}`, which is off"),
                ))
            }
            found => Ok(found.map(|(_, tool)| tool)),
        }
    }

    /// Checks a call without making it, so that an alias with several steps is refused before its first.
    pub(super) fn check(&self, name: &str, arguments: &Arguments) -> Result<Value> {
        let tool = self.tool(name)?.ok_or_else(|| Error::new(ErrorCode::UnknownTool, name))?;
        let arguments = arguments::fit(arguments.clone(), &schema::input(tool))?;
        (tool.check)(arguments.clone()).map(|()| arguments)
    }

    /// Ends every job and session, leaving the targets running and the bench safe.
    pub fn shut_down(&self) {
        self.jobs.cancel_all();
        self.debugger.close_all();
        self.bench.close();
    }
}

/// Cuts the middle out of a long message: an error may quote an argument of any size.
fn shortened(mut error: Error) -> Error {
    for text in [&mut error.message, &mut error.hint] {
        if text.len() > 2 * limits::KIB {
            let (head, tail) =
                (text.floor_char_boundary(limits::KIB), text.floor_char_boundary(text.len() - limits::KIB / 2));
            text.replace_range(head..tail, " [...] ");
        }
    }
    error
}
