//! What every command shares: its output, its progress bar, Ctrl-C and its exit code.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::LazyLock;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use regex::{Captures, Regex};
use serde::Serialize;

use crate::ops::output::OutputFile;
use crate::ops::verdict::{Outcome, Verdict};
use crate::session::SessionHandle;
use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Result, text, variable};

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    /// The firmware or the build failed.
    Failed,
    Usage,
    /// The bench or the probe failed, or the simulator lacks what the firmware needs.
    Equipment,
    /// The firmware's own exit code.
    Firmware(u8),
}

impl Exit {
    /// For firmware that failed with `code`. A code over 255 becomes 1, since truncating it could give 0.
    pub fn of_firmware(code: i32) -> Self {
        Self::Firmware(u8::try_from(code).unwrap_or(1))
    }

    pub fn of_verdict(verdict: &Verdict) -> Self {
        match verdict.exit_code.filter(|code| *code != 0) {
            _ if verdict.ok => Self::Success,
            _ if verdict.outcome == Outcome::NotSimulated => Self::Equipment,
            Some(code) => Self::of_firmware(code),
            None => Self::Failed,
        }
    }
}

/// A verdict's notes, without the console's warnings, which were printed among the log.
pub fn remarks(verdict: &Verdict, handle: &SessionHandle) -> Vec<String> {
    let (mut remarks, printed) = (verdict.notes(), handle.console().warnings());
    remarks.retain(|remark| !printed.contains(remark));
    if !verdict.not_simulated.is_empty() {
        remarks.push(format!("Used, but not simulated: {}.", verdict.not_simulated.join(", ")));
    }
    remarks
}

pub fn board_name(handle: &SessionHandle) -> String {
    format!("{}{}", if handle.is_simulated() { "the simulated " } else { "" }, handle.chip().name())
}

#[derive(clap::Args)]
pub struct Output {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

impl Output {
    pub fn show(&self, result: &impl Serialize, for_people: impl FnOnce() -> String) {
        let shown = if self.json { json(result) } else { text::for_terminal(&for_people()) };
        if !shown.is_empty() {
            print(&(shown + "\n"));
        }
    }
}

/// One line.
pub fn json(value: &impl Serialize) -> String {
    json_for_terminal(&serde_json::to_string(value).unwrap_or_default()).into()
}

/// A person who types a path may write it, wherever it is.
pub fn output_file(typed: &Path, extensions: &[&str], settings: &mut Settings) -> Result<OutputFile> {
    let path = std::path::absolute(typed).map_err(|cause| Error::io("write", typed, &cause))?;
    settings.roots.allow(&path);
    OutputFile::new(&path, extensions, false, settings)
}

pub fn save(file: &OutputFile, contents: &[u8]) -> Result<()> {
    let backup = file.write(contents)?.map(|path| format!("; the file that was there is now {}", path.display()));
    tell(&format!("saved {}{}", file.path.display(), backup.unwrap_or_default()));
    Ok(())
}

/// How hints name the tools' arguments, and the flags that a person types for them.
const FLAGS_FOR_ARGUMENTS: [(&str, &str); 6] = [
    ("under_reset: true", "--under-reset"),
    ("under_reset", "--under-reset"),
    ("elf_path", "--elf"),
    ("frequency_khz", "--frequency-khz"),
    ("`device`", "--device"),
    ("`probe`", "--probe"),
];

/// Prints an error, if there is one, and gives the exit code.
pub fn finish(result: Result<Exit>) -> ExitCode {
    let exit = result.unwrap_or_else(|error| {
        let label = style(format!("error[{}]", error.code)).for_stderr().red().bold();
        let hint = FLAGS_FOR_ARGUMENTS.iter().fold(error.hint.clone(), |hint, (name, flag)| hint.replace(name, flag));
        let _ = writeln!(std::io::stderr(), "{label}: {}", text::for_terminal(&format!("{error}\n  {hint}")));
        exit_for(error.code)
    });
    ExitCode::from(match exit {
        Exit::Success => 0,
        Exit::Failed => 1,
        Exit::Usage => 2,
        Exit::Equipment => 3,
        Exit::Firmware(code) => code,
    })
}

pub fn exit_for(code: ErrorCode) -> Exit {
    use ErrorCode::*;
    match code {
        _ if code.is_equipment() => Exit::Equipment,
        InvalidArgument | UnknownTool | ToolsetDisabled | PermissionDenied | ConfirmationRequired | PathNotAllowed
        | FileNotFound | ProbeAmbiguous | UnknownDevice | NoSession | ProjectNotFound | LimitExceeded => Exit::Usage,
        _ => Exit::Failed,
    }
}

/// Writes to standard output at once. False means that nobody is reading it any more.
pub fn print(text: &str) -> bool {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).is_ok()
}

/// Escapes the control characters that JSON allows in a string, such as U+009B, which starts a terminal command.
pub fn json_for_terminal(json: &str) -> Cow<'_, str> {
    static CONTROL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\x7f-\x9f]").expect("the pattern is valid"));
    CONTROL.replace_all(json, |found: &Captures| {
        found[0].chars().map(|control| format!("\\u{:04x}", u32::from(control))).collect::<String>()
    })
}

/// Writes a line of our own to standard error, away from the firmware's log.
pub fn tell(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text::for_terminal(line.trim_end()));
}

/// Sends our log, and probe-rs's if a level is chosen, to standard error or a file. Never to standard output.
pub fn start_logging() -> Result<()> {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::fmt::writer::BoxMakeWriter;
    use tracing_subscriber::prelude::*;
    let level = variable(&["STM32_MCP_LOG", "STMCP_LOG_LEVEL"]).map(|level| {
        level.trim().parse::<LevelFilter>().map_err(|_| {
            Error::invalid_argument(format!("STM32_MCP_LOG or STMCP_LOG_LEVEL is `{level}`"))
                .hint("Set it to off, error, warn, info, debug or trace.")
        })
    });
    let level = level.transpose()?;
    let targets = Targets::new()
        .with_default(level.unwrap_or(LevelFilter::OFF))
        .with_target("stm32_mcp", level.unwrap_or(LevelFilter::WARN));
    let file = variable(&["STM32_MCP_LOG_FILE", "STMCP_LOG_FILE"])
        .map(|path| {
            let file = std::fs::File::options().create(true).append(true).open(&path);
            file.map_err(|cause| Error::invalid_argument(format!("cannot open the log file {path}: {cause}")))
        })
        .transpose()?;
    let writer =
        file.map_or(BoxMakeWriter::new(std::io::stderr), |file| BoxMakeWriter::new(std::sync::Mutex::new(file)));
    tracing_subscriber::registry().with(tracing_subscriber::fmt::layer().with_writer(writer)).with(targets).init();
    Ok(())
}

/// The job of a command: a signal cancels it, and on a terminal its progress is a bar.
pub fn foreground_job() -> (Job, ProgressBar) {
    let template = ProgressStyle::with_template("{bar:30.cyan/blue} {percent:>3}% {wide_msg}");
    let bar = ProgressBar::no_length().with_style(template.expect("the template is valid"));
    let shown = bar.clone();
    let job = Job::observed(move |progress| {
        // Resetting the bar redraws it, so that is put off until there is progress to show.
        if shown.is_finished() {
            shown.reset();
        }
        shown.set_length(progress.total.unwrap_or(u64::MAX));
        shown.set_position(progress.done);
        shown.set_message(text::for_terminal(&progress.message));
        if progress.total == Some(progress.done) {
            shown.finish_and_clear();
        }
    });
    let interrupted = job.clone();
    base::on_termination(move || interrupted.cancel());
    (job, bar)
}
