//! The `run` command, which also serves as a cargo runner.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use console::style;
use regex::Regex;

use super::build;
use super::report::{self, Exit};
use crate::console::{Cursor, Filter, Options};
use crate::firmware::image::Image;
use crate::flash::Start;
use crate::limits;
use crate::mcp::reports::BuildReport;
use crate::ops::flash::{Change, connect};
use crate::ops::hardware::Fitting;
use crate::ops::run::{self, Limit};
use crate::ops::verdict::{Outcome, Verdict};
use crate::ops::{cores, firmware};
use crate::project::{Defaults, discover};
use crate::session::{ConnectRequest, Debugger, SessionHandle};
use crate::settings::{Settings, seconds};
use base::{Address, ErrorCode, Job, Result, text};

#[derive(clap::Args)]
pub struct Args {
    /// An ELF, HEX, S-record, UF2, DFU or BIN file, or a project to build first
    #[arg(default_value = ".", value_name = "FILE|PROJECT")]
    file: PathBuf,
    /// Images to flash with it: another core's, a bootloader, or the other half of a TrustZone pair
    #[arg(value_name = "MORE")]
    extra_images: Vec<PathBuf>,
    /// The project's preset, profile, target or configuration
    #[arg(long, short)]
    configuration: Option<String>,
    /// Succeed as soon as the log matches this
    #[arg(long, value_name = "REGEX")]
    until: Option<String>,
    /// Fail if the firmware has neither exited nor matched --until by then [default: never]
    #[arg(long, value_parser = seconds, value_name = "SECONDS")]
    timeout: Option<Duration>,
    /// Run for this long, and succeed if nothing has gone wrong
    #[arg(long, value_parser = seconds, value_name = "SECONDS", conflicts_with_all = ["timeout", "until"])]
    duration: Option<Duration>,
    /// Leave RTT's mode alone, so that the firmware drops output instead of waiting for room
    #[arg(long)]
    no_block: bool,
    /// Where a BIN file goes
    #[arg(long)]
    address: Option<Address>,
    /// Hold NRST while connecting
    #[arg(long)]
    under_reset: bool,
}

pub fn run(args: Args, mut settings: Settings) -> Result<Exit> {
    settings.policy.check_halt("flashing")?;
    let pattern = args.until.as_deref().map(text::pattern).transpose()?;
    let (job, bar) = report::foreground_job();
    let defaults = if args.file.is_dir() || discover::kind_of(&args.file).is_some() {
        let project = build::allow_project(&args.file, &mut settings);
        let built = firmware::build(&project, args.configuration.as_deref(), None, &settings, &job)?;
        bar.suspend(|| report::tell(&build::describe(&BuildReport::new(&built.outcome, &settings.roots))));
        let Some(defaults) = built.defaults else { return Ok(Exit::Failed) };
        defaults
    } else {
        settings.roots.allow(&args.file);
        // For the ELF file beside a HEX or BIN file.
        std::path::absolute(&args.file)
            .iter()
            .flat_map(|file| file.parent())
            .for_each(|it| settings.roots.allow_reading(it));
        Defaults {
            image: std::path::absolute(&args.file).ok(),
            extra_images: Vec::new(),
            ..firmware::defaults(None, None, &settings)?
        }
    };
    let file = settings.roots.readable(defaults.image.as_ref().unwrap_or(&args.file))?;
    let extras = [defaults.built_extra_images(&settings.roots)?, args.extra_images].concat();
    let image = Image::load(&file, args.address.map(|Address(at)| at))?.with_files(&extras)?;
    let console = Options { rtt_blocking: !args.no_block, ..Options::default() };
    let (under_reset, halt) = (args.under_reset, args.under_reset);
    let request = ConnectRequest { under_reset, halt, console, ..ConnectRequest::default() };
    let settings = Arc::new(settings);
    let fitting = Fitting::new(image, None, &defaults, &settings)?;
    let debugger = Debugger::new(settings.clone());
    let handle = connect(&debugger, fitting.complete(request.clone())?, Change::Program(&fitting), &settings, &job)?;
    let image = fitting.admit(&handle, true)?;
    let handle = cores::open_for(&debugger, &handle, &image, &request, &job)?;
    let limit = args.timeout.map(Limit::Timeout).or(args.duration.map(Limit::Duration)).unwrap_or(Limit::None);
    let _hurry = (limit != Limit::None).then(|| handle.clock().hurry());
    let mut from = flash(&handle, image, Start::Run, &job)?;
    let verdict = match follow(&handle, &mut from, pattern.as_ref(), limit, &job) {
        Err(error) if error.code == ErrorCode::Cancelled => return Ok(Exit::Firmware(130)),
        verdict => verdict?,
    };
    let summary = verdict.summary().unwrap_or_default();
    match (verdict.fault(), verdict.outcome) {
        (Some(fault), _) => report::tell(&format!("{} {fault}", style("crashed:").for_stderr().red().bold())),
        (_, Outcome::NotSimulated) => report::tell(summary),
        (_, Outcome::Timeout) if !verdict.ok => report::tell(&format!("timed out: {summary}")),
        (_, Outcome::Stopped) => report::tell(&format!("stopped: {summary}")),
        (_, Outcome::Exited) if !verdict.ok => report::tell(&match verdict.exit_code.filter(|code| *code != 0) {
            Some(code) => format!("the firmware exited with code {code}"),
            None => "the firmware exited before the log matched".into(),
        }),
        _ => {}
    }
    if verdict.outcome == Outcome::Timeout && !verdict.ok && pattern.is_none() && verdict.fault().is_none() {
        report::tell("note: for firmware that never exits, use --duration or --until");
    }
    report::remarks(&verdict, &handle).iter().for_each(|remark| report::tell(&format!("note: {remark}")));
    Ok(if verdict.outcome == Outcome::Stopped { Exit::Failed } else { Exit::of_verdict(&verdict) })
}

/// Flashes, and says what was done.
pub fn flash(handle: &SessionHandle, image: Image, start: Start, job: &Job) -> Result<Cursor> {
    let bytes: usize = image.segments.iter().map(|segment| segment.bytes.len()).sum();
    let (flashed, from) = run::flash_and_listen(handle, image, start, job)?;
    let board = format!("{}{}", if handle.is_simulated() { "the simulated " } else { "" }, handle.chip().name());
    let done = if flashed.sectors_written == 0 { "already in" } else { "flashed to" };
    report::tell(&format!("{} {bytes} bytes {done} {board}", style("verified:").for_stderr().green().bold()));
    flashed.notes.iter().for_each(|note| report::tell(note));
    Ok(from)
}

/// Prints the log as it comes, while waiting as `firmware_run` does.
pub fn follow(
    handle: &SessionHandle,
    from: &mut Cursor,
    pattern: Option<&Regex>,
    limit: Limit,
    job: &Job,
) -> Result<Verdict> {
    let (console, ended, start) = (handle.console(), AtomicBool::new(false), *from);
    std::thread::scope(|scope| {
        let printer = scope.spawn(|| -> Result<()> {
            let mut has_colour = false;
            loop {
                let is_last = ended.load(Ordering::SeqCst);
                let page = console.read(*from, Filter::All, 64 * limits::KIB)?;
                *from = page.cursor;
                let lost = (page.dropped_bytes > 0)
                    .then(|| format!("printing fell {} bytes behind, which are lost", page.dropped_bytes));
                page.warnings.iter().chain(&lost).for_each(|warning| report::tell(&format!("warning: {warning}")));
                let shown = text::for_terminal(&page.text);
                has_colour |= shown.contains('\x1b');
                if !report::print(&shown) {
                    job.cancel();
                    return Ok(());
                }
                if is_last && !page.more {
                    // Reset the terminal's colour, in case the firmware's output left one set.
                    report::print(if has_colour { "\x1b[0m" } else { "" });
                    return Ok(());
                }
                console.wait(*from, Filter::All, None, Duration::from_secs(1), || {
                    ended.load(Ordering::SeqCst).then_some(())
                })?;
            }
        });
        let verdict = run::until(handle, start, pattern, limit, job);
        ended.store(true, Ordering::SeqCst);
        console.wake();
        printer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(verdict)
    })
}
