//! Shows a console's text as it comes, for `run` and `rtt` alike.

mod clock;
pub mod defmt;
pub mod input;
pub mod printer;
pub mod screen;
pub mod watch;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use console::style;
use printer::View;
use screen::{Layout, Screen, Time};

use crate::console::{Filter, Level, Source};
use crate::ops::stack;
use crate::session::SessionHandle;
use crate::settings::Settings;
use base::{Error, Job, Result, text};

#[derive(clap::Args)]
#[group(id = "log_flags")]
pub struct Args {
    /// Show only this RTT channel, and send input to it; repeat for more
    #[arg(long, alias = "rtt-up-channels", value_name = "N")]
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
    #[command(flatten)]
    defmt: defmt::Args,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    /// Also append the output to a file, with the date and time
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Save a dump in this folder at each crash
    #[arg(long, value_name = "DIR")]
    pub dump_on_fault: Option<PathBuf>,
}

impl Args {
    /// Checks the flags now, since the first crash may be days away.
    pub fn check(&self, settings: &Settings) -> Result<()> {
        if let Some(folder) = &self.dump_on_fault {
            settings.policy.check_halt("--dump-on-fault")?;
            let writable = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
            writable.map_err(|cause| Error::io("write to", folder, &cause))?;
        }
        if self.source.iter().any(|source| source.is_swo()) && settings.swo_clock_hz.is_none() {
            return Err(Error::invalid_argument("SWO needs the core's clock frequency").hint("Add --swo-clock-hz."));
        }
        Ok(())
    }

    pub fn filters(&self) -> Vec<Filter> {
        let channels = self.channel.iter().map(|channel| Filter::Only(Source::Rtt(*channel)));
        let chosen: Vec<Filter> = channels.chain(self.source.iter().copied()).collect();
        if chosen.is_empty() { vec![Filter::All] } else { chosen }
    }

    /// Where standard input goes. With `None`, the console chooses.
    pub fn input(&self) -> Option<Source> {
        self.filters().first().and_then(|filter| filter.input().ok().flatten())
    }

    pub fn view(&self) -> Result<View> {
        let time = if self.timestamps { Time::OfDay } else { Time::Hidden };
        let mut screens: Vec<Screen> =
            self.log.iter().map(|path| self.file(path, Time::WithDate)).collect::<Result<_>>()?;
        let layout = if self.json { Layout::Json } else { Layout::of_terminal(time) };
        screens.push(Screen::of_terminal(layout, self.defmt.style()?));
        Ok(View { screens, sources: self.filters(), least_level: self.level, until: None })
    }

    /// A screen that appends to a file.
    pub fn file(&self, path: &Path, time: Time) -> Result<Screen> {
        let layout = if self.json { Layout::Json } else { Layout::Text { colour: false, time } };
        Ok(Screen::new(open_to_append(path)?, layout, self.defmt.style()?))
    }

    /// Ends the log file, if there is one, with how the run ended.
    pub fn conclude(&self, ending: &str) -> Result<()> {
        let Some(path) = self.log.as_deref().filter(|_| !ending.is_empty()) else { return Ok(()) };
        let time = if self.json { String::new() } else { clock::now() + " " };
        writeln!(open_to_append(path)?, "{time}{}", console::strip_ansi_codes(&text::for_terminal(ending)))
            .map_err(|cause| Error::io("write to", path, &cause))
    }

    /// Saves a dump if one is wanted, and says so in the log.
    pub fn dump(&self, handle: &SessionHandle) {
        let Some(folder) = &self.dump_on_fault else { return };
        let path = folder.join(format!("crash-{}.core", clock::for_file_name()));
        match stack::write_dump(handle, path.clone(), Vec::new(), &Job::default()) {
            Ok(_) => handle.console().mark(&format!("saved {}", path.display())),
            Err(cause) => handle.console().warn(&format!("no dump was saved: {cause}")),
        }
    }
}

fn open_to_append(path: &Path) -> Result<File> {
    // Opening a FIFO blocks until someone reads it.
    if path.metadata().is_ok_and(|file| !file.is_file()) {
        return Err(Error::invalid_argument(format!("{} is not an ordinary file", path.display())));
    }
    File::options().create(true).append(true).open(path).map_err(|cause| Error::io("open", path, &cause))
}

/// Writes a remark to standard error. It is not part of the log.
pub fn tell(message: impl AsRef<str>) {
    let line = format!("rtt: {}", text::for_terminal(message.as_ref()));
    let _ = writeln!(io::stderr(), "{}", style(line).for_stderr().dim());
}
