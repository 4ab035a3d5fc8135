//! The board, or dump, that a command looks at. It is left as it was found.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;

use super::firmware::{self, Firmware};
use super::report::{self, Output};
use crate::firmware::image::Image;
use crate::flash::Start;
use crate::ops;
use crate::ops::run::{self, Limit};
use crate::session::{ConnectRequest, Debugger, Leave, SessionHandle};
use crate::settings::{Settings, seconds};
use base::{Error, Job, Result};

#[derive(clap::Args)]
#[group(id = "attach_flags")]
pub struct Args {
    /// The firmware's ELF file; repeat for a bootloader's or another core's [default: the image in stm32-mcp.toml]
    #[arg(long, value_name = "FILE")]
    elf: Vec<PathBuf>,
    /// Which core of a dual-core chip
    #[arg(long)]
    core: Option<String>,
    /// Program the ELF files first, and let them run
    #[arg(long)]
    flash: bool,
    /// How long they run first
    #[arg(long, requires = "flash", value_parser = seconds, default_value = "1", value_name = "SECONDS")]
    after: Duration,
    #[command(flatten)]
    pub output: Output,
}

/// Whether a command takes the text that is waiting in the firmware's buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Log {
    Read,
    Left,
}

pub struct Attached {
    pub handle: SessionHandle,
    pub job: Job,
    pub bar: ProgressBar,
    debugger: Debugger,
    leave: Leave,
}

impl Args {
    pub fn attach(&self, dump: Option<&Path>, log: Log, mut settings: Settings) -> Result<Attached> {
        self.elf.iter().map(PathBuf::as_path).chain(dump).for_each(|file| settings.roots.allow(file));
        let absolute = |file: &Path| std::path::absolute(file).unwrap_or_else(|_| file.into());
        let mut elfs = self.elf.iter().map(|elf| absolute(elf));
        let request = ConnectRequest {
            elf: elfs.next(),
            extra_elfs: elfs.collect(),
            core: self.core.clone(),
            dump: dump.map(absolute),
            leaves_console: log == Log::Left && !self.flash,
            ..ConnectRequest::default()
        };
        let ((job, bar), settings) = (report::foreground_job(), Arc::new(settings));
        let debugger = Debugger::new(settings.clone());
        let request = ops::firmware::to_connect(request, None, None, None, &settings)?;
        if !self.flash {
            let handle = debugger.connect(request, &job)?;
            handle.status().warning.iter().for_each(|warning| report::tell(&format!("warning: {warning}")));
            return Ok(Attached { leave: ops::flash::as_found(&handle, &settings), handle, job, bar, debugger });
        }
        settings.policy.check_halt("flashing")?;
        let Some(elf) = request.elf.as_deref().filter(|_| dump.is_none()) else {
            return Err(Error::invalid_argument("--flash needs --elf, and no dump"));
        };
        let image = Image::load(elf, None)?.with_files(&request.extra_elfs)?;
        let firmware = Firmware { image, defaults: ops::firmware::defaults(None, None, &settings)? };
        let (main, image) = firmware.connect(&debugger, &request, &settings, &job)?;
        let hurry = main.clock().hurry();
        let from = firmware::flash(&main, image, Start::Run, &job)?;
        run::until(&main, from, None, Limit::Duration(self.after), &job)?;
        drop(hurry);
        let handle = if self.core.is_some() { debugger.session_on_core(&main, request, &job)? } else { main };
        Ok(Attached { handle, job, bar, debugger, leave: Leave::Running })
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if let Err(cause) = self.debugger.disconnect_chip(&self.handle, self.leave) {
            report::tell(&format!("could not detach cleanly: {cause}"));
        }
    }
}
