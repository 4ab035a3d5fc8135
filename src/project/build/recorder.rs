//! Sends a build's output to its log file, to the log parser and to the progress report.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use crate::limits;
use crate::project::log::{self, Log};
use crate::project::paths;
use base::process::{Ending, LineDecoder, Program};
use base::{Error, Job, Result, Roots, files};

pub struct Recorder<'a> {
    pub job: &'a Job,
    pub log: Log,
    file: BufWriter<File>,
    path: PathBuf,
    written: usize,
    deadline: Instant,
    compiled: u64,
    sources: u64,
}

/// How µVision and iarbuild announce each phase after compiling, and the message that reports it.
pub const PHASES: [(&str, &str); 4] =
    [("linking...", "linking"), ("Linking", "linking"), ("Program Size:", "sizing"), ("FromELF:", "generating")];
const LOG_FOLDER: &str = "build-logs";

/// `roots`, and the logs of the latest runs for reading.
pub fn roots_with_logs(roots: &Roots) -> Roots {
    let mut roots = roots.clone();
    if let Ok(folder) = files::state_folder(LOG_FOLDER) {
        roots.allow_reading(&folder);
    }
    roots
}

impl<'a> Recorder<'a> {
    /// `timeout` is for all the programs of the run together.
    pub fn new(name: &str, sources: usize, timeout: Duration, job: &'a Job) -> Result<Self> {
        let folder = files::state_folder(LOG_FOLDER)?;
        let mut old = paths::glob(&folder, "*.log");
        old.truncate(old.len().saturating_sub(limits::KEPT_LOGS - 1));
        for path in old {
            let _ = std::fs::remove_file(path);
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        let created = tempfile::Builder::new().prefix(&format!("{now}-{name}-")).suffix(".log").tempfile_in(&folder);
        let (file, path) =
            created.and_then(|file| Ok(file.keep()?)).map_err(|cause| Error::io("write in", &folder, &cause))?;
        let (file, deadline) = (BufWriter::new(file), Instant::now() + timeout.min(limits::MAX_WAIT));
        Ok(Self { job, log: Log::default(), file, path, written: 0, deadline, compiled: 0, sources: sources as u64 })
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Runs `program`, and records each line for which `keep` returns true.
    pub fn run(&mut self, program: &Program, mut keep: impl FnMut(&str) -> bool) -> Result<Ending> {
        let mut decoder = LineDecoder::default();
        let ending = program.clone().timeout(self.time_left()).run(self.job, |bytes| {
            let line = decoder.decode(bytes);
            if keep(&line) {
                self.record(&line);
            }
        });
        self.log.guessed_encoding = decoder.guessed().or(self.log.guessed_encoding);
        self.log.settle();
        ending.inspect(|ending| self.note_ending(*ending))
    }

    pub fn note_ending(&mut self, ending: Ending) {
        self.log.exit_code = if let Ending::Exited(code) = ending { Some(code) } else { None };
    }

    pub fn record(&mut self, line: &str) {
        if log::is_licence_line(line) {
            return;
        }
        self.written = self.written.saturating_add(line.len() + 1);
        if self.written < limits::MAX_LOG_BYTES {
            // If the disk is full, only the log file is lost and the build goes on.
            let _ = writeln!(self.file, "{line}");
        }
        self.log.push(line);
        self.report_progress(line.trim());
    }

    pub fn finish(mut self) -> (Log, PathBuf) {
        self.log.settle();
        let _ = self.file.flush();
        (self.log, self.path)
    }

    fn report_progress(&mut self, line: &str) {
        if let Some((done, total, step)) = counted_step(line) {
            self.job.report(log::cut(step, 80), done, Some(total));
        } else if let Some(file) = compiled_file(line) {
            self.compiled += 1;
            // Progress stays short of the end, since the count of sources is an estimate and linking follows.
            let total = (self.sources > 0).then(|| self.sources.max(self.compiled) + 1);
            self.job.report(log::cut(file, 80), self.compiled, total);
        } else if let Some((_, phase)) = PHASES.iter().find(|(start, _)| line.starts_with(start)) {
            let all = self.sources.max(self.compiled);
            self.job.report(*phase, all, Some(all + 1));
        }
    }
}

/// Ninja's `[3/20] step`, or `[ 45%] step` from CMake's makefiles.
fn counted_step(line: &str) -> Option<(u64, u64, &str)> {
    let (count, step) = line.strip_prefix('[')?.split_once("] ")?;
    let (done, total) = count.split_once('/').or_else(|| Some((count.strip_suffix('%')?, "100")))?;
    Some((done.trim().parse().ok()?, total.parse().ok()?, step))
}

fn compiled_file(line: &str) -> Option<&str> {
    let is_source = |word: &&str| paths::is_source(word.as_ref());
    let announced = ["compiling ", "assembling ", "Compiling "].iter().find_map(|verb| line.strip_prefix(verb));
    match announced {
        Some(file) => Some(file.trim_end_matches('.')),
        None if line.contains(" -c ") => line.split([' ', '"']).find(is_source),
        // iarbuild prints the name alone.
        None => Some(line).filter(|line| !line.contains(' ')).filter(is_source),
    }
}
