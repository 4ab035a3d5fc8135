//! The installed CubeMX: where it is, and running a script with it.

mod preflight;
mod script;
mod stage;

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;

pub(super) use preflight::{as_java_reads, names_a_program, restore_preferences};
pub(super) use script::Script;
pub(super) use stage::Stage;

use super::diagnostic::has_error;
use super::{Code, Context, Diagnostic};
use crate::limits;
use crate::project::paths;
use crate::project::toolchain::{self, Tool};
use crate::settings::Settings;
use base::lock::Lock;
use base::process::{Ending, Event, Program, decode_line};
use base::text::for_terminal;
use base::{Result, files, variable};

/// How long CubeMX has to exit by itself once the outcome is known.
const EXIT_GRACE: Duration = Duration::from_secs(3);
/// Some commands may not print `OK`, so a run need not have one for each.
const LEAST_ANSWERS: usize = 2;

pub struct CubeMx {
    launcher: PathBuf,
}

/// How a run went. CubeMX exits with 0 even when a command failed.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Run {
    pub succeeded: bool,
    pub exit_code: Option<i32>,
    pub timed_out: bool,
    pub duration_seconds: f64,
    pub stdout: String,
    pub stderr: String,
    #[serde(skip)]
    pub(super) diagnostics: Vec<Diagnostic>,
}

impl CubeMx {
    pub fn require(settings: &Settings) -> Result<Self> {
        toolchain::require(Tool::CubeMx, settings).map(|launcher| Self { launcher })
    }

    /// The program and its first arguments. On Windows the launcher would return before its JVM has finished.
    pub fn invocation_prefix(&self) -> Vec<PathBuf> {
        let java = paths::folder_of(&self.launcher).join("jre").join("bin").join("java.exe");
        if cfg!(windows) && java.is_file() {
            return vec![java, "-jar".into(), self.launcher.clone()];
        }
        vec![self.launcher.clone()]
    }

    /// The `db` folder, which a macOS bundle keeps among its resources.
    pub(super) fn database(&self) -> Option<PathBuf> {
        let real = dunce::canonicalize(&self.launcher).ok()?;
        ["db", "../Resources/db"].iter().map(|way| paths::join(paths::folder_of(&real), way)).find(|db| db.is_dir())
    }

    pub(super) fn run(&self, script: Script, stage: &Stage, doing: &str, context: &Context) -> Result<Run> {
        let (script_path, errors_path) = (stage.private_file("script.txt"), stage.private_file("stderr.txt"));
        files::write_atomically(&script_path, script.text().as_bytes())?;
        let prefix = self.invocation_prefix();
        let only_starts = cfg!(windows) && prefix.len() == 1;
        let program = Program::new(&prefix[0])
            .args(&prefix[1..])
            .arg("-q")
            .arg(&script_path)
            .current_dir(paths::folder_of(&self.launcher))
            .errors_to(&errors_path)
            .timeout(context.timeout)
            .linger(if only_starts { context.timeout } else { Duration::ZERO });

        context.job.report(doing, 0, None);
        // Two copies of CubeMX would share one folder of settings.
        let _turn = Lock::take("cubemx", "another run of CubeMX", limits::CUBEMX_TURN_WAIT, context.job)?;
        let started = Instant::now();
        let mut output = Output::default();
        let ending = program.run_polling(context.job, |event| match event {
            Event::Line(line) => {
                output.push(&decode_line(line));
                ControlFlow::Continue(())
            }
            Event::Tick { .. } if output.decided.is_some_and(|at| at.elapsed() > EXIT_GRACE) => ControlFlow::Break(()),
            Event::Tick { .. } => ControlFlow::Continue(()),
        })?;
        let duration_seconds = started.elapsed().as_millis() as f64 / 1000.0;
        let errors = Output::of_file(&errors_path);

        let mut diagnostics = Vec::from_iter(failure(ending, &output, &errors, context.timeout));
        let succeeded = !has_error(&diagnostics);
        if output.has_preferences_noise || errors.has_preferences_noise {
            diagnostics.push(Code::JavaPreferences.saying("Java warned about its preferences, which is harmless"));
        } else if succeeded && !errors.text(true).trim().is_empty() {
            diagnostics.push(Code::NonfatalStderr.saying("CubeMX wrote to standard error; see cubemx.stderr"));
        }
        Ok(Run {
            succeeded,
            exit_code: if let Ending::Exited(code) = ending { Some(code) } else { None },
            timed_out: ending == Ending::TimedOut,
            duration_seconds,
            stdout: output.text(succeeded),
            stderr: errors.text(succeeded),
            diagnostics,
        })
    }
}

fn failure(ending: Ending, output: &Output, errors: &Output, timeout: Duration) -> Option<Diagnostic> {
    let (code, mut message) = match (output.failure.as_ref().or(errors.failure.as_ref()), ending) {
        (Some(failure), _) => (Code::ProcessFailed, format!("CubeMX {failure}")),
        (None, Ending::TimedOut) => (
            Code::ProcessFailed,
            format!(
                "CubeMX timed out after {} s. It may have been showing a hidden dialog, about the clock tree, a \
                 half-configured peripheral, a migration, a download or a licence: open the file in CubeMX to see \
                 it. If it is only slow, raise STM32_MCP_CUBEMX_TIMEOUT_SECONDS",
                timeout.as_secs_f64()
            ),
        ),
        (None, Ending::Exited(0) | Ending::Stopped) if output.answers >= LEAST_ANSWERS => return None,
        (None, Ending::Exited(0) | Ending::Stopped) => {
            (Code::ScriptResponseMissing, "CubeMX ended without answering OK to its commands".into())
        }
        (None, _) => (Code::ProcessFailed, format!("CubeMX {ending}")),
    };
    if cfg!(target_os = "linux") && output.answers == 0 && variable(&["DISPLAY"]).is_none() {
        message.push_str(". DISPLAY is not set, and CubeMX needs an X display: start the server under xvfb-run");
    }
    Some(code.saying(message))
}

/// The start and the end of one stream, and what it said about the outcome.
#[derive(Default)]
struct Output {
    head: String,
    tail: VecDeque<String>,
    tail_bytes: usize,
    is_cut: bool,
    answers: usize,
    failure: Option<String>,
    /// When CubeMX printed `KO` or its last line. It may never exit after that.
    decided: Option<Instant>,
    has_preferences_noise: bool,
}

impl Output {
    const HEAD_BYTES: usize = limits::CUBEMX_FAILURE_OUTPUT_BYTES / 4;
    const CUT: &str = "[...]\n";
    const TAIL_BYTES: usize = limits::CUBEMX_FAILURE_OUTPUT_BYTES - Self::HEAD_BYTES - Self::CUT.len();

    fn of_file(path: &Path) -> Self {
        let mut output = Self::default();
        match files::read(path, limits::MAX_TEXT_FILE_BYTES) {
            Ok(bytes) => bytes.split_inclusive(|byte| *byte == b'\n').for_each(|line| output.push(&decode_line(line))),
            Err(error) => output.push(&error.message),
        }
        output
    }

    fn push(&mut self, line: &str) {
        let line = for_terminal(line);
        let line = line.trim_end();
        match line.trim_start() {
            "OK" => self.answers += 1,
            "KO" if self.failure.is_none() => {
                let last = self.tail.back().map(String::as_str).or(self.head.lines().next_back()).unwrap_or_default();
                self.failure = Some(format!("answered KO after `{}`", last.trim_end()));
            }
            text if text.contains("Exception in code generation") => {
                self.failure.get_or_insert_with(|| format!("said `{text}`"));
            }
            text => self.has_preferences_noise |= text.contains("java.util.prefs") || text.contains("prefs root node"),
        }
        if self.failure.is_some() || line.ends_with("Bye bye") {
            self.decided.get_or_insert_with(Instant::now);
        }
        let line = format!("{}\n", &line[..line.floor_char_boundary(Self::HEAD_BYTES)]);
        if self.tail.is_empty() && self.head.len() + line.len() <= Self::HEAD_BYTES {
            return self.head.push_str(&line);
        }
        self.tail_bytes += line.len();
        self.tail.push_back(line);
        while self.tail_bytes > Self::TAIL_BYTES {
            self.tail_bytes -= self.tail.pop_front().map_or(self.tail_bytes, |dropped| dropped.len());
            self.is_cut = true;
        }
    }

    fn text(&self, only_end: bool) -> String {
        let mut text = self.head.clone() + if self.is_cut { Self::CUT } else { "" };
        text.extend(self.tail.iter().map(String::as_str));
        let start = if only_end { text.len().saturating_sub(limits::CUBEMX_SUCCESS_OUTPUT_BYTES) } else { 0 };
        text.split_off(text.ceil_char_boundary(start))
    }
}
