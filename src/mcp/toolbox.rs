//! Everything that the server's calls share: the tools, the sessions and the jobs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::aliases::{self, Replaced, Theirs};
use super::jobs::Jobs;
use super::{Arguments, Call, Tool, arguments, hints, schema, tools};
use crate::limits;
use crate::ops::instruments::BenchSlot;
use crate::session::Debugger;
use crate::settings::{Settings, Toolset};
use base::{Error, ErrorCode, Result};

pub struct Toolbox {
    /// As the operator gave them. A call has its own, with the client's roots.
    pub settings: Arc<Settings>,
    pub debugger: Debugger,
    pub bench: BenchSlot,
    pub(super) jobs: Jobs,
    pub(super) remembered: aliases::Remembered,
    theirs: LazyLock<Vec<Theirs>>,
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
            remembered: aliases::Remembered::default(),
            theirs: LazyLock::new(aliases::all),
            tools: tools::all(),
        })
    }

    /// Puts `folders` in place of a working directory that is too wide.
    pub(super) fn use_roots(&self, folders: &[PathBuf]) -> Result<()> {
        self.settings.with_roots(folders).map(|settings| self.debugger.change_settings(settings))
    }

    /// The tools that clients see. A chosen server's tool hides ours of the same name.
    pub fn listed(&self) -> Vec<&Tool> {
        let has_jobs = self.settings.job_after.is_some();
        let is_listed = |toolset| if toolset == Toolset::All { has_jobs } else { self.settings.lists(toolset) };
        let ours = self.tools.iter().filter(|(toolset, _)| is_listed(*toolset)).map(|(_, tool)| tool);
        let theirs = self.chosen().filter(|theirs| !self.withholds(theirs)).map(|theirs| &theirs.tool);
        let mut names = std::collections::HashSet::new();
        theirs.chain(ours).filter(|tool| names.insert(tool.name)).collect()
    }

    /// The tools of the replaced servers that `--toolsets` names, in its order.
    fn chosen(&self) -> impl Iterator<Item = &Theirs> {
        let servers = self.settings.toolsets.iter().filter(|toolset| toolset.is_a_server());
        servers.flat_map(|toolset| self.theirs.iter().filter(|theirs| theirs.server.toolset == *toolset))
    }

    fn withholds(&self, theirs: &Theirs) -> bool {
        self.settings.withheld.iter().any(|start| theirs.tool.name.starts_with(start))
    }

    /// The chosen server that has a tool called `name`.
    pub(super) fn server_of(&self, name: &str) -> Option<&'static Replaced> {
        self.chosen().find(|theirs| theirs.tool.name == name).map(|theirs| theirs.server)
    }

    /// Runs one call. A panic fails that call alone, and no result passes the size limit.
    pub fn run(call: &Call, name: &str, arguments: Value) -> Result<Value> {
        let toolbox = &call.toolbox;
        let result = catch_unwind(AssertUnwindSafe(|| match toolbox.theirs_for(call, name, &arguments) {
            Some(theirs) => toolbox.call_theirs(call, theirs, arguments).map(|result| call.labelled(result)),
            None => call.invoke(name, arguments),
        }));
        let named = |error: Error| match toolbox.server_of(name) {
            // The server's wording of the error still needs to know its next step.
            Some(server) => Error { means: error.means, ..hints::naming(error, server.means) },
            None => hints::naming_the_tool(error),
        };
        let result =
            result.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))).map_err(named).map_err(shortened)?;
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

    /// The replaced server's tool that a client means, where it may have the name of one of ours.
    fn theirs_for(&self, call: &Call, name: &str, arguments: &Value) -> Option<&Theirs> {
        let claimed = aliases::SERVERS.iter().find(|server| (server.claims)(call, name, arguments));
        match claimed {
            Some(server) => self.theirs.iter().find(|it| it.server.toolset == server.toolset && it.tool.name == name),
            None => self.chosen().find(|theirs| theirs.tool.name == name),
        }
    }

    fn call_theirs(&self, call: &Call, theirs: &Theirs, arguments: Value) -> Result<Value> {
        let Theirs { needs, tool, .. } = theirs;
        self.check_offered(*needs, tool.name)?;
        if self.withholds(theirs) {
            return Err(Error::new(ErrorCode::ToolsetDisabled, format!("the IDE service of {} is off", tool.name))
                .hint("Start the server without --no-ide-services and --ide-services."));
        }
        (tool.handler)(call, arguments::fit(as_object(arguments)?, &schema::input(tool))?)
    }

    /// Calls our own tool called `name`, or else a replaced server's.
    pub(super) fn dispatch(&self, call: &Call, name: &str, arguments: Value) -> Result<Value> {
        let arguments = as_object(arguments)?;
        if let Some(tool) = self.tool(name)? {
            return (tool.handler)(call, arguments::fit(arguments, &schema::input(tool))?);
        }
        if let Some(theirs) = self.theirs.iter().find(|theirs| theirs.tool.name == name) {
            return self.call_theirs(call, theirs, arguments.into());
        }
        let mut refusals = aliases::SERVERS.iter().flat_map(|server| server.refusals);
        if let Some((_, advice)) = refusals.find(|(names, _)| names.contains(&name)) {
            return Err(Error::new(ErrorCode::Unsupported, format!("{name} has no equivalent here")).hint(*advice));
        }
        Err(Error::new(ErrorCode::UnknownTool, format!("there is no tool called `{name}`"))
            .suggest(name, self.listed().iter().map(|tool| tool.name)))
    }

    /// Our own tool called `name`, if there is one. Fails if its toolset is off.
    fn tool(&self, name: &str) -> Result<Option<&Tool>> {
        let found = self.tools.iter().find(|(_, tool)| tool.name == name);
        found.map(|(toolset, tool)| self.check_offered(*toolset, name).map(|()| tool)).transpose()
    }

    fn check_offered(&self, toolset: Toolset, name: &str) -> Result<()> {
        if toolset == Toolset::All || self.settings.offers(toolset) {
            return Ok(());
        }
        let toolset = format!("{toolset:?}").to_lowercase();
        Err(Error::new(ErrorCode::ToolsetDisabled, format!("{name} is in the toolset `{toolset}`, which is off")))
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

fn as_object(arguments: Value) -> Result<Arguments> {
    match arguments {
        Value::Object(arguments) => Ok(arguments),
        Value::Null => Ok(Arguments::new()),
        _ => Err(Error::invalid_argument("the arguments must be a JSON object")),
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
