//! The `run` command, which also serves as a cargo runner.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use console::style;
use regex::Regex;

use super::build;
use super::report::{self, Exit};
use crate::analysis::fault::Diagnosis;
use crate::console::{Cursor, Filter};
use crate::firmware::image::Image;
use crate::flash::Start;
use crate::limits;
use crate::ops::firmware;
use crate::ops::hardware::Fitting;
use crate::ops::run::{self, Outcome, Ran};
use crate::project::{Defaults, discover};
use crate::session::{ConnectRequest, Debugger, SessionHandle};
use crate::settings::{Settings, seconds};
use base::{Address, ErrorCode, Job, Result, text};

#[derive(clap::Args)]
pub struct Args {
    /// An ELF, HEX, S-record, UF2, DFU or BIN file, or a project to build first
    #[arg(default_value = ".", value_name = "FILE|PROJECT")]
    file: PathBuf,
    /// The project's preset, profile, target or configuration
    #[arg(long, short)]
    configuration: Option<String>,
    /// Succeed as soon as the log matches this
    #[arg(long, value_name = "REGEX")]
    until: Option<String>,
    /// Stop waiting after this long [default: never]
    #[arg(long, value_parser = seconds, value_name = "SECONDS")]
    timeout: Option<Duration>,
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
        bar.suspend(|| report::tell(&build::describe(&built.report)));
        let Some(defaults) = built.defaults else { return Ok(Exit::Failed) };
        defaults
    } else {
        settings.roots.allow(&args.file);
        // For the ELF file beside a HEX or BIN file.
        std::path::absolute(&args.file)
            .iter()
            .flat_map(|file| file.parent())
            .for_each(|it| settings.roots.allow_reading(it));
        Defaults { image: std::path::absolute(&args.file).ok(), ..firmware::defaults(None, None, &settings)? }
    };
    let file = settings.roots.readable(defaults.image.as_ref().unwrap_or(&args.file))?;
    let image = Image::load(&file, args.address.map(|Address(at)| at))?;
    let request = ConnectRequest { under_reset: args.under_reset, halt: args.under_reset, ..ConnectRequest::default() };
    let settings = Arc::new(settings);
    let fitting = Fitting::new(image, None, &defaults, &settings)?;
    let debugger = Debugger::new(settings.clone());
    let handle = debugger.connect(fitting.complete(request)?, &job)?;
    let mut from = flash(&handle, fitting.admit(&handle, true)?, Start::Run, &job)?;
    let ran = loop {
        match follow(&handle, &mut from, pattern.as_ref(), args.timeout.unwrap_or(limits::MAX_WAIT), &job) {
            Err(error) if error.code == ErrorCode::Cancelled => return Ok(Exit::Firmware(130)),
            Ok(Ran { outcome: Outcome::Timeout, diagnosis: Some(Diagnosis { cause: None, .. }), .. })
                if args.timeout.is_none() => {}
            result => break result?,
        }
    };
    let exit_code = ran.status.stop.as_ref().and_then(|stop| stop.exit_code);
    match (&ran.diagnosis, ran.outcome) {
        (Some(diagnosis), _) if run::is_crash(diagnosis) => {
            report::tell(&format!("{} {diagnosis}", style("crashed:").for_stderr().red().bold()))
        }
        (Some(diagnosis), Outcome::Timeout) if !ran.is_ok(pattern.is_some()) => {
            report::tell(&format!("timed out: {}", diagnosis.summary))
        }
        (Some(diagnosis), Outcome::Stopped) => report::tell(&format!("stopped: {}", diagnosis.summary)),
        (_, Outcome::Exited) if pattern.is_some() => report::tell("the firmware exited before the log matched"),
        _ => {}
    }
    Ok(match exit_code.filter(|code| *code != 0) {
        Some(code) if ran.outcome != Outcome::Matched => Exit::of_firmware(code),
        _ if ran.is_ok(pattern.is_some()) && ran.outcome != Outcome::Stopped => Exit::Success,
        _ => Exit::Failed,
    })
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
    timeout: Duration,
    job: &Job,
) -> Result<Ran> {
    let (console, ended, start) = (handle.console(), AtomicBool::new(false), *from);
    std::thread::scope(|scope| {
        let printer = scope.spawn(|| -> Result<()> {
            loop {
                let is_last = ended.load(Ordering::SeqCst);
                let page = console.read(*from, Filter::All, 64 * limits::KIB)?;
                *from = page.cursor;
                if !report::print(&text::for_terminal(&page.text)) {
                    job.cancel();
                    return Ok(());
                }
                if is_last && !page.more {
                    return Ok(());
                }
                console.wait(*from, Filter::All, None, Duration::from_secs(1), || {
                    ended.load(Ordering::SeqCst).then_some(())
                })?;
            }
        });
        let mut watch = run::DeadEndWatch::start();
        let ran = run::until(handle, start, pattern, timeout, || watch.is_stuck(handle, job), job);
        ended.store(true, Ordering::SeqCst);
        console.wake();
        printer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(ran)
    })
}
