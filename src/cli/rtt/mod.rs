//! The `rtt` command: shows a running board's log.

mod follow;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::log::printer::{Printed, Printer, View};
use super::log::watch::{self, Ended, Rules};
use super::log::{self, input, tell};
use crate::cli::report::{Exit, foreground_job};
use crate::console::{Cursor, Filter, Options, Search};
use crate::firmware::image::Image;
use crate::flash::Start;
use crate::ops;
use crate::ops::hardware::Fitting;
use crate::ops::{cores, firmware};
use crate::project::Defaults;
use crate::session::{ConnectRequest, Debugger, Leave, SessionHandle};
use crate::settings::{Settings, seconds};
use base::{Address, Error, ErrorCode, Job, Result, text};

#[derive(clap::Args)]
#[command(mut_arg("channel", |flag| flag.short('c')))]
pub struct Args {
    /// The firmware's ELF file [default: the image in stm32-mcp.toml; with none, RAM is searched for RTT]
    elf: Option<PathBuf>,
    /// More ELF files: another core's, whose lines are tagged, or a bootloader's
    #[arg(value_name = "MORE")]
    extra_elfs: Vec<PathBuf>,
    /// Program the ELF files first
    #[arg(long)]
    flash: bool,
    /// Reset the board first, to see its boot output
    #[arg(long)]
    reset: bool,
    /// End with success when the output matches, or with failure when the firmware stops
    #[arg(long, value_name = "REGEX")]
    until: Option<String>,
    /// End after this long; a failure if --until has not matched
    #[arg(long, value_parser = seconds, value_name = "SECONDS")]
    timeout: Option<Duration>,
    #[command(flatten)]
    log: log::Args,
    /// Make the firmware wait for room instead of dropping output, until rtt ends
    #[arg(long)]
    block: bool,
    /// Where the RTT control block is
    #[arg(long)]
    address: Option<Address>,
}

/// When following another process's console ends.
#[derive(Clone, Copy)]
struct Deadline(Option<Instant>);

impl Deadline {
    fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.map(|timeout| Instant::now() + timeout))
    }

    fn remaining(self) -> Option<Duration> {
        self.0.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    fn has_passed(self) -> bool {
        self.0.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

pub fn run(mut args: Args, mut settings: Settings) -> Result<Exit> {
    let defaults = args.complete(&mut settings)?;
    let mut view = args.view()?;
    let (job, _bar) = foreground_job();
    let settings = Arc::new(settings);
    let debugger = Debugger::new(settings.clone());
    let elf = args.elf.as_deref().filter(|_| args.flash || !args.extra_elfs.is_empty());
    let image = elf.map(|elf| Image::load(elf, None)?.with_files(&args.extra_elfs)).transpose()?;
    let fitting = image
        .clone()
        .filter(|_| args.flash)
        .map(|image| Fitting::new(image, None, &defaults, &settings))
        .transpose()?;
    let request = match &fitting {
        Some(fitting) => fitting.complete(args.connect_request())?,
        None => firmware::complete(args.connect_request(), &defaults, &settings)?,
    };
    let mut deadline = None;
    let handle = loop {
        match debugger.connect(request.clone(), &job) {
            Err(busy) if busy.code == ErrorCode::DeviceBusy && !args.flash && !args.reset => {
                let deadline = *deadline.get_or_insert_with(|| Deadline::after(args.timeout));
                match follow::follow(busy, view, &args, &settings, deadline, &job)? {
                    follow::Followed::Ended(ended, printed) => return Ok(args.exit(ended, printed)),
                    follow::Followed::OwnerGone => view = args.view()?,
                }
            }
            Err(missing) if missing.code == ErrorCode::ProbeNotFound && settings.probes.is_empty() => {
                return Err(missing.hint("Plug one in, or try the simulated board with --probe sim --flash."));
            }
            connected => break connected?,
        }
    };
    let handle =
        image.map_or(Ok(handle.clone()), |image| cores::open_for(&debugger, &handle, &image, &request, &job))?;
    let from = start(&handle, fitting.map(|it| it.admit(&handle, true)).transpose()?, &args, &job)?;
    let span = deadline.map_or(args.timeout, Deadline::remaining);
    let printer = Printer::start(handle.console().clone(), from, view, None);
    if !settings.policy.read_only {
        input::forward(handle.clone(), args.log.input());
    }
    let (awaits_text, ends_when_stopped) = (args.until.is_some(), args.ends_when_stopped());
    let rules = Rules { log: &args.log, awaits_text, ends_when_stopped, ends_at: &|_| false };
    let ended = watch::watch(&handle, rules, &printer, span, &job);
    let detached = debugger.disconnect_chip(&handle, Leave::Running);
    let printed = printer.finish(&job)?;
    if let Err(cause) = detached {
        tell(format!("could not detach cleanly: {cause}"));
    }
    Ok(args.exit(ended, printed))
}

/// Flashes or resets if asked to, and gives the place from which to show the console.
fn start(handle: &SessionHandle, image: Option<Image>, args: &Args, job: &Job) -> Result<Cursor> {
    match image {
        Some(image) => drop(super::firmware::flash(handle, image, Start::Run, job)?),
        None => {
            handle.all_cores().iter().try_for_each(|core| ops::console::listen(core, job))?;
            args.reset.then(|| ops::console::reset_and_listen(handle, job)).transpose()?;
        }
    }
    let simulated = if handle.is_simulated() { " (simulated)" } else { "" };
    let keys = if io::stdin().is_terminal() { ". Type a line to send it; Ctrl-C quits" } else { "" };
    tell(format!("{}{simulated} on {}{keys}", handle.chip().name(), handle.probe_name().unwrap_or_default()));
    handle.status().warning.into_iter().for_each(|warning| handle.console().warn(&warning));
    Ok(handle.console().boot())
}

impl Args {
    /// Fills in the project's defaults, and checks the flags.
    fn complete(&mut self, settings: &mut Settings) -> Result<Defaults> {
        let defaults = Defaults { svd: None, ..Defaults::of_folder(settings.roots.base(), &settings.roots)? };
        match &self.elf {
            // A person who types a path may read it, wherever it is.
            Some(elf) => settings.roots.allow(elf),
            None => {
                (self.elf, self.extra_elfs) = (defaults.image.clone(), defaults.built_extra_images(&settings.roots)?)
            }
        }
        self.extra_elfs.iter().for_each(|elf| settings.roots.allow(elf));
        if self.flash && self.elf.is_none() {
            return Err(Error::invalid_argument("--flash needs an ELF file").hint("Run: rtt app.elf --flash"));
        }
        if self.block {
            settings.policy.check_target_write("--block")?;
        }
        self.log.check(settings).map(|()| defaults)
    }

    fn connect_request(&self) -> ConnectRequest {
        let console = Options {
            rtt_address: self.address.map(|address| address.0),
            rtt_blocking: self.block,
            ..Options::default()
        };
        ConnectRequest {
            elf: self.elf.clone(),
            extra_elfs: self.extra_elfs.clone(),
            console,
            ..ConnectRequest::default()
        }
    }

    fn view(&self) -> Result<View> {
        let until = self.until.as_deref().map(text::pattern).transpose()?;
        Ok(View { until: until.map(|pattern| Search::new(Filter::All, Some(pattern))), ..self.log.view()? })
    }

    /// A script needs its exit code at the first crash. A person, or someone collecting dumps, wants to keep watching.
    fn ends_when_stopped(&self) -> bool {
        self.until.is_some() || self.timeout.is_some() && self.log.dump_on_fault.is_none()
    }

    fn exit(&self, ended: Ended, printed: Printed) -> Exit {
        match (ended, &self.until) {
            _ if printed == Printed::PipeClosed => Exit::Success,
            (Ended::Failed(exit), _) if printed == Printed::Matched || exit != Exit::Failed => exit,
            _ if printed == Printed::Matched => Exit::Success,
            (Ended::Unreachable, _) => Exit::Equipment,
            (_, Some(until)) => {
                tell(format!("`{until}` was not seen"));
                Exit::Failed
            }
            (ended, None) => ended.exit(),
        }
    }
}
