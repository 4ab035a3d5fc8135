//! The `demo` command: the whole loop on the simulated board, with nothing to install.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use console::style;

use super::firmware::flash;
use super::log::printer::{Printer, View};
use super::log::screen::{Layout, Screen, Time};
use super::report::{self, Exit};
use crate::console::{Cursor, Filter, Level};
use crate::firmware::image::Image;
use crate::flash::Start;
use crate::ops::breakpoints;
use crate::ops::control::{self, Motion};
use crate::ops::run::{self, Limit};
use crate::ops::verdict::{Outcome, Verdict};
use crate::run_control::breakpoints::Request;
use crate::session::{ConnectRequest, Debugger, SessionHandle};
use crate::settings::{Policy, Settings};
use base::{Error, Job, Result, Roots, files};

const ELF: &[u8] = include_bytes!("../../hil/firmware/images/demo.elf");
const SOURCE: &str = include_str!("../../hil/firmware/demo/main.c");
/// Where the ELF says that its source is.
const SOURCE_PATH: &str = "hil/firmware/demo/main.c";
const PATIENCE: Limit = Limit::Timeout(Duration::from_secs(30));

pub fn run(settings: Settings) -> Result<Exit> {
    let folder = tempfile::tempdir().map_err(|cause| Error::io("create a folder in", &std::env::temp_dir(), &cause))?;
    let elf = folder.path().join("demo.elf");
    files::write_atomically(&elf, ELF)?;
    files::write_atomically(&folder.path().join(Path::new(SOURCE_PATH)), SOURCE.as_bytes())?;
    // The demo runs on the simulated board, so the user's probe and restrictions do not apply.
    let settings = Settings {
        roots: Roots::only(folder.path())?,
        policy: Policy::default(),
        probes: Vec::new(),
        uart: None,
        ..settings
    };
    let (debugger, (job, _bar)) = (Debugger::new(Arc::new(settings)), report::foreground_job());
    let heading = |text: &str| report::print(&format!("{}\n", style(text).cyan().bold()));

    let request =
        ConnectRequest { probe: Some("sim".into()), device: Some("STM32F401RE".into()), ..ConnectRequest::default() };
    let handle = debugger.connect(request, &job)?;
    let mut from = flash(&handle, Image::load(&elf, None)?, Start::Halt, &job)?;

    heading("Running, with a breakpoint on raise_alarm");
    let request = Request { location: "raise_alarm".into(), ..Default::default() };
    breakpoints::set(&handle, request, &job)?;
    control::start(&handle, Motion::Resume, &job)?;
    let stopped = follow(&handle, &mut from, &job)?;
    let Some(location) =
        stopped.status.stop.and_then(|stop| stop.location).filter(|_| stopped.outcome == Outcome::Stopped)
    else {
        report::tell("the firmware did not reach the breakpoint");
        return Ok(Exit::Failed);
    };
    heading(&format!("Stopped at the breakpoint in {location}; running on"));

    control::start(&handle, Motion::Resume, &job)?;
    let crashed = follow(&handle, &mut from, &job)?;
    let Some(diagnosis) = crashed.diagnosis.filter(|diagnosis| diagnosis.faulted) else {
        report::tell("the firmware did not crash as it should");
        return Ok(Exit::Failed);
    };
    heading("Crashed");
    report::print(&format!("{}\n", diagnosis.to_string().trim_end()));
    Ok(Exit::Success)
}

/// Prints the log until the firmware stops.
fn follow(handle: &SessionHandle, from: &mut Cursor, job: &Job) -> Result<Verdict> {
    let screens = vec![Screen::of_terminal(Layout::of_terminal(Time::Hidden), Default::default())];
    let view = View { screens, sources: vec![Filter::All], least_level: Level::Trace, until: None };
    let printer = Printer::start(handle.console().clone(), *from, view, Some(job.clone()));
    let verdict = run::until(handle, *from, None, PATIENCE, job);
    *from = handle.console().end();
    printer.finish(job).and(verdict)
}
