//! How a command shows progress, hears Ctrl-C and ends.

use std::io::Write;
use std::process::ExitCode;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};

use crate::host::{ErrorCode, Job, Result, text};

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    /// The firmware or the build failed.
    Failed,
    Usage,
    /// The bench or the probe failed.
    Equipment,
    /// The firmware's own exit code.
    Firmware(u8),
}

/// Prints an error, if there is one, and gives the exit code.
pub fn finish(result: Result<Exit>) -> ExitCode {
    let exit = result.unwrap_or_else(|error| {
        let label = style(format!("error[{}]", error.code)).for_stderr().red().bold();
        let _ = writeln!(std::io::stderr(), "{label}: {}", text::for_terminal(&format!("{error}\n  {}", error.hint)));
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

fn exit_for(code: ErrorCode) -> Exit {
    use ErrorCode::*;
    match code {
        ProbeNotFound | ProbeOpenFailed | DeviceBusy | ProbeLost | TargetUnreachable | DeviceMismatch
        | ReadProtected | FlashFailed | VerifyFailed | OutcomeUnknown | BenchUnavailable => Exit::Equipment,
        InvalidArgument | UnknownTool | ToolsetDisabled | PermissionDenied | ConfirmationRequired | PathNotAllowed
        | FileNotFound | ProbeAmbiguous | UnknownDevice | ProjectNotFound | LimitExceeded => Exit::Usage,
        _ => Exit::Failed,
    }
}

/// The job of a command: a signal cancels it, and on a terminal its progress is a bar.
pub fn foreground_job() -> (Job, ProgressBar) {
    let template = ProgressStyle::with_template("{bar:30.cyan/blue} {percent:>3}% {wide_msg}");
    let bar = ProgressBar::no_length().with_style(template.expect("the template is valid"));
    let shown = bar.clone();
    let job = Job::observed(move |progress| {
        shown.set_length(progress.total.unwrap_or(u64::MAX));
        shown.set_position(progress.done);
        shown.set_message(text::for_terminal(&progress.message));
        if progress.total == Some(progress.done) {
            shown.finish_and_clear();
            shown.reset();
        }
    });
    let interrupted = job.clone();
    crate::host::on_termination(move || interrupted.cancel());
    (job, bar)
}
