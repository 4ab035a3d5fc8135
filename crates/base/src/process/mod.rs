//! The one way to run another program: its output streams, it has a deadline, and nothing it started outlives it.

mod lines;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod tree;

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

pub use lines::{LineDecoder, Lines, decode_line};

use super::{Error, ErrorCode, Job, Result, TOKEN_VARIABLES, limits};
use tree::Tree;

const TICK: Duration = Duration::from_millis(20);
/// How long to wait for the last output when a daemon that left the tree still holds the pipe.
const DRAIN: Duration = Duration::from_secs(1);

/// A program and its arguments. No shell reads them, and its standard input is closed.
#[derive(Debug, Clone)]
pub struct Program {
    path: PathBuf,
    arguments: Vec<OsString>,
    folder: Option<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    search_first: Vec<PathBuf>,
    errors_to: Option<PathBuf>,
    timeout: Duration,
    linger: Duration,
}

/// How a run ended. A cancelled run is the error `CANCELLED` instead.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    /// Ended by a signal that we did not send.
    Killed,
    TimedOut,
    /// The watcher asked to stop.
    Stopped,
}

#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// A line of standard output or error, without its end.
    Line(&'a [u8]),
    /// Time to look at other things, such as a log file.
    Tick { exited: bool },
}

impl Program {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            arguments: Vec::new(),
            folder: None,
            variables: Vec::new(),
            search_first: Vec::new(),
            errors_to: None,
            timeout: limits::DEFAULT_PROGRAM_TIMEOUT,
            linger: Duration::ZERO,
        }
    }

    /// Another program, with the same arguments and surroundings.
    pub fn with_path(self, path: PathBuf) -> Self {
        Self { path, ..self }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Puts `folder` before the rest of the child's `PATH`.
    pub fn path_first(mut self, folder: impl Into<PathBuf>) -> Self {
        self.search_first.push(folder.into());
        self
    }

    /// Writes standard error to a new file, instead of merging it with standard output.
    pub fn errors_to(mut self, file: impl Into<PathBuf>) -> Self {
        self.errors_to = Some(file.into());
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(limits::MAX_WAIT);
        self
    }

    /// After the program exits, lets what it started work on for this long, or until the watcher breaks.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.linger = linger;
        self
    }

    /// Runs to the end, showing each line to `on_line`.
    pub fn run(&self, job: &Job, mut on_line: impl FnMut(&[u8])) -> Result<Ending> {
        self.run_polling(job, |event| {
            if let Event::Line(line) = event {
                on_line(line);
            }
            ControlFlow::Continue(())
        })
    }

    /// Runs a program that prints little, and gives the start of what it printed.
    pub fn output(&self, job: &Job) -> Result<(Ending, String)> {
        let mut text = String::new();
        let ending = self.run(job, |line| {
            if text.len() < limits::MAX_PROGRAM_OUTPUT_BYTES {
                text.push_str(&decode_line(line));
                text.push('\n');
            }
        })?;
        Ok((ending, text))
    }

    /// Runs until the program ends or `watch` breaks. The whole process tree is gone on return.
    pub fn run_polling(&self, job: &Job, mut watch: impl FnMut(Event) -> ControlFlow<()>) -> Result<Ending> {
        job.check()?;
        let (mut tree, chunks) = self.start().map_err(|cause| self.failure(&cause))?;
        let mut deadline = Instant::now() + self.timeout;
        let mut lines = Lines::default();
        let mut exit = None;
        let ending = loop {
            let mut seen_enough = false;
            match chunks.recv_timeout(TICK) {
                Ok(chunk) => lines.push(&chunk, |line| seen_enough |= watch(Event::Line(line)).is_break()),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => job.sleep(TICK / 4)?,
            }
            job.check()?;
            if exit.is_none()
                && let Some(status) = tree.try_wait().map_err(|cause| self.failure(&cause))?
            {
                exit = Some(status.code().map_or(Ending::Killed, Ending::Exited));
                deadline = Instant::now() + self.linger;
            }
            if seen_enough || watch(Event::Tick { exited: exit.is_some() }).is_break() {
                break exit.unwrap_or(Ending::Stopped);
            }
            if Instant::now() >= deadline {
                break exit.unwrap_or(Ending::TimedOut);
            }
        };
        drop(tree);
        let mut show = |line: &[u8]| _ = watch(Event::Line(line));
        let mut patience = DRAIN;
        while !patience.is_zero() && !job.is_cancelled() {
            let asked = Instant::now();
            let Ok(chunk) = chunks.recv_timeout(patience) else { break };
            patience = patience.saturating_sub(asked.elapsed() + Duration::from_millis(1));
            lines.push(&chunk, &mut show);
        }
        lines.finish(show);
        Ok(ending)
    }

    fn start(&self) -> io::Result<(Tree, Receiver<Vec<u8>>)> {
        let (mut output, input) = io::pipe()?;
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input);
        if let Some(file) = &self.errors_to {
            command.stderr(std::fs::File::create(file)?);
        }
        command.envs(self.variables.iter().cloned());
        for name in TOKEN_VARIABLES {
            command.env_remove(name);
        }
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        if !self.search_first.is_empty() {
            let inherited = std::env::var_os("PATH").unwrap_or_default();
            let folders = self.search_first.iter().cloned().chain(std::env::split_paths(&inherited));
            command.env("PATH", std::env::join_paths(folders).map_err(io::Error::other)?);
        }
        let tree = Tree::spawn(command)?;
        let (sender, chunks) = mpsc::sync_channel(16);
        std::thread::Builder::new().name("child output".into()).spawn(move || {
            let mut buffer = vec![0; 64 * limits::KIB];
            loop {
                match output.read(&mut buffer) {
                    Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                    Ok(length @ 1..) if sender.send(buffer[..length].to_vec()).is_ok() => {}
                    _ => break,
                }
            }
        })?;
        Ok((tree, chunks))
    }

    fn failure(&self, cause: &io::Error) -> Error {
        Error::new(ErrorCode::ToolFailed, format!("cannot run {}: {cause}", self.path.display()))
            .hint("Check that the program is installed and may be run.")
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Killed => f.write_str("was killed by a signal"),
            Self::TimedOut => f.write_str("timed out, and was ended with all that it had started"),
            Self::Stopped => f.write_str("was stopped"),
        }
    }
}
