//! Runs µVision without its window. It prints nothing, and the end of its log file can come after it has exited.

use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use super::Recorder;
use crate::limits;
use crate::project::Project;
use crate::project::toolchain::{self, Tool};
use crate::settings::Settings;
use base::process::{Ending, Event, LineDecoder, Lines, Program};
use base::{Error, Result};

const LATE_LOG: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command<'a> {
    Build,
    Rebuild,
    /// Cleans every target.
    Clean,
    Flash,
    /// Runs the project's debug script, which writes `log` and ends it with the line `last`.
    Debug {
        log: &'a Path,
        last: &'a str,
    },
}

/// Records the log, and shows each of its lines to `on_line`.
pub fn run(
    command: Command,
    project: &Project,
    target: &str,
    settings: &Settings,
    recorder: &mut Recorder,
    mut on_line: impl FnMut(&str),
) -> Result<Ending> {
    if target.starts_with('-') || target.contains('"') {
        return Err(Error::invalid_argument(format!("UV4 would not take `{target}` for a target")).hint("Rename it."));
    }
    // Each run logs to a new file, so that an earlier run's success is never read as this one's.
    let stage = tempfile::tempdir().map_err(|cause| Error::io("write in", &std::env::temp_dir(), &cause))?;
    let output = stage.path().join("uv4.log");
    let (flag, followed, closing) = match command {
        Command::Build => ("-b", &*output, " Error(s), "),
        Command::Rebuild => ("-r", &*output, " Error(s), "),
        Command::Clean => ("-c", &*output, "Clean done"),
        Command::Flash => ("-f", &*output, "Flash Load finished"),
        Command::Debug { log, last } => ("-d", log, last),
    };
    let program = Program::new(toolchain::require(Tool::Uv4, settings)?)
        .current_dir(project.folder())
        .arg(flag)
        .arg(&project.path)
        .args(["-t", target, "-j0", "-o"])
        .arg(&output)
        .timeout(recorder.time_left())
        .linger(LATE_LOG);
    let (job, mut decoder) = (recorder.job, LineDecoder::default());
    let mut show = |bytes: &[u8]| {
        let line = decoder.decode(bytes);
        recorder.record(&line);
        on_line(&line);
        line.contains(closing)
    };
    let (mut log, mut closed) = (GrowingFile::default(), false);
    let ending = program.run_polling(job, |event| {
        let Event::Tick { exited } = event else { return ControlFlow::Continue(()) };
        log.read(followed, |line| closed |= show(line));
        if exited && closed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    log.finish(followed, |line| _ = show(line));
    if followed != output {
        GrowingFile::default().finish(&output, |line| _ = show(line));
    }
    recorder.log.guessed_encoding = decoder.guessed();
    recorder.log.settle();
    recorder.note_ending(ending);
    Ok(ending)
}

/// Explains how a failed run ended.
pub fn describe(ending: Ending) -> String {
    let meaning = match ending {
        Ending::Exited(2) => ": errors",
        Ending::Exited(3) => ": fatal errors",
        Ending::Exited(11 | 13) => ": it cannot write the project file",
        Ending::Exited(12) => ": it does not know the device, so install its pack",
        Ending::Exited(15) => ": a bad import file",
        Ending::Exited(20) => ": it could not convert the project",
        Ending::TimedOut => {
            ". It may have been showing a hidden dialog about a pack, a licence or a probe: open the project in µVision"
        }
        _ => "",
    };
    format!("UV4 {ending}{meaning}")
}

#[derive(Default)]
struct GrowingFile {
    file: Option<File>,
    lines: Lines,
}

impl GrowingFile {
    /// Shows the lines that are new. The file need not exist yet.
    fn read(&mut self, path: &Path, on_line: impl FnMut(&[u8])) -> usize {
        self.file = self.file.take().or_else(|| File::open(path).ok());
        let mut new = Vec::new();
        if let Some(file) = &self.file {
            let _ = file.take(limits::MIB as u64).read_to_end(&mut new);
        }
        self.lines.push(&new, on_line);
        new.len()
    }

    fn finish(mut self, path: &Path, mut on_line: impl FnMut(&[u8])) {
        for _ in 0..limits::MAX_LOG_BYTES / limits::MIB {
            if self.read(path, &mut on_line) < limits::MIB {
                break;
            }
        }
        self.lines.finish(on_line);
    }
}
