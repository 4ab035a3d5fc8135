//! The `rtt` command: shows a running board's log.

mod clock;
mod follow;
mod input;
mod printer;
mod screen;
mod watch;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use console::style;
use printer::{Printed, Printer, View};
use screen::{Layout, Screen, Time};
use watch::Ended;

use crate::cli::report::{Exit, foreground_job};
use crate::console::{Cursor, Filter, Level, Options, Search, Source};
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
    /// Show only this RTT channel, and send input to it; repeat for more
    #[arg(short, long, value_name = "N")]
    channel: Vec<u8>,
    /// Show only rtt, defmt, uart, semihosting or swo; repeat for more
    #[arg(short, long)]
    source: Vec<Filter>,
    /// Hide defmt messages below this level
    #[arg(short, long, ignore_case = true, default_value = "trace")]
    level: Level,
    /// Start each line with the host's time (UTC)
    #[arg(short, long)]
    timestamps: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Also append the output to a file, with the date and time
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Save a dump in this folder at each crash
    #[arg(long, value_name = "DIR")]
    dump_on_fault: Option<PathBuf>,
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
    let printer = Printer::start(handle.console().clone(), from, view);
    if !settings.policy.read_only {
        input::forward(handle.clone(), args.filters().first().and_then(|filter| filter.input().ok().flatten()));
    }
    let ended = watch::watch(&handle, &args, &printer, span, &job);
    let detached =
        handle.others().iter().chain([&handle]).try_for_each(|core| debugger.disconnect(core, Leave::Running));
    let printed = printer.finish(&job)?;
    if let Err(cause) = detached {
        tell(format!("could not detach cleanly: {cause}"));
    }
    Ok(args.exit(ended, printed))
}

/// Flashes or resets if asked to, and gives the place from which to show the console.
fn start(handle: &SessionHandle, image: Option<Image>, args: &Args, job: &Job) -> Result<Cursor> {
    handle.others().iter().chain([handle]).try_for_each(|core| ops::console::listen(core, job))?;
    match image {
        Some(image) => drop(super::run::flash(handle, image, Start::Run, job)?),
        None if args.reset => ops::console::reset_and_listen(handle, job)?,
        None => {}
    }
    let simulated = if handle.is_simulated() { " (simulated)" } else { "" };
    let keys = if io::stdin().is_terminal() { ". Type a line to send it; Ctrl-C quits" } else { "" };
    tell(format!("{}{simulated} on {}{keys}", handle.chip().name(), handle.probe_name().unwrap_or_default()));
    handle.status().warning.into_iter().for_each(|warning| handle.console().warn(&warning));
    Ok(handle.console().boot())
}

/// Writes a remark to standard error. It is not part of the log.
fn tell(message: impl AsRef<str>) {
    let line = format!("rtt: {}", text::for_terminal(message.as_ref()));
    let _ = writeln!(io::stderr(), "{}", style(line).for_stderr().dim());
}

impl Args {
    /// Fills in the project's defaults, and checks the flags now, since the first crash may be days away.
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
        if let Some(folder) = &self.dump_on_fault {
            settings.policy.check_halt("--dump-on-fault")?;
            let writable = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
            writable.map_err(|cause| Error::io("write to", folder, &cause))?;
        }
        if self.source.iter().any(|source| source.is_swo()) && settings.swo_clock_hz.is_none() {
            return Err(Error::invalid_argument("SWO needs the core's clock frequency").hint("Add --swo-clock-hz."));
        }
        Ok(defaults)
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

    fn filters(&self) -> Vec<Filter> {
        let channels = self.channel.iter().map(|channel| Filter::Only(Source::Rtt(*channel)));
        let chosen: Vec<Filter> = channels.chain(self.source.iter().copied()).collect();
        if chosen.is_empty() { vec![Filter::All] } else { chosen }
    }

    fn view(&self) -> Result<View> {
        let until = self.until.as_deref().map(text::pattern).transpose()?;
        let layout = |colour, time| if self.json { Layout::Json } else { Layout::Text { colour, time } };
        let colour = console::colors_enabled() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let time = if self.timestamps { Time::OfDay } else { Time::Hidden };
        let mut screens = Vec::new();
        if let Some(path) = &self.log {
            // Opening a FIFO blocks until someone reads it.
            if path.metadata().is_ok_and(|file| !file.is_file()) {
                return Err(Error::invalid_argument(format!("{} is not an ordinary file", path.display())));
            }
            let file = File::options()
                .create(true)
                .append(true)
                .open(path)
                .map_err(|cause| Error::io("open", path, &cause))?;
            screens.push(Screen::new(file, None, layout(false, Time::WithDate)));
        }
        screens.push(Screen::new(io::stdout(), Some(Box::new(io::stderr())), layout(colour, time)));
        let until = until.map(|pattern| Search::new(Filter::All, Some(pattern)));
        Ok(View { screens, sources: self.filters(), least_level: self.level, until })
    }

    /// A script needs its exit code at the first crash. A person, or someone collecting dumps, wants to keep watching.
    fn ends_when_stopped(&self) -> bool {
        self.until.is_some() || self.timeout.is_some() && self.dump_on_fault.is_none()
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
            (Ended::Failed(_) | Ended::NothingToShow, None) => Exit::Failed,
            (Ended::Quietly, None) => Exit::Success,
        }
    }
}
