//! The firmware that a command names: a file, or a project to build first.

use std::path::{Path, PathBuf};

use console::style;
use indicatif::ProgressBar;

use super::{build, report};
use crate::console::Cursor;
use crate::firmware::image::{Image, bytes_in};
use crate::flash::{Flashed, Start};
use crate::mcp::reports::BuildReport;
use crate::ops::flash::{Change, connect};
use crate::ops::hardware::Fitting;
use crate::ops::{cores, firmware, run};
use crate::project::build::Request;
use crate::project::{Defaults, discover};
use crate::session::{ConnectRequest, Debugger, SessionHandle};
use crate::settings::Settings;
use base::{Address, Job, Result};

#[derive(clap::Args)]
#[group(id = "firmware_flags")]
pub struct Args {
    /// An ELF, HEX, S-record, UF2, DFU or BIN file, or a project to build first
    #[arg(default_value = ".", value_name = "FILE|PROJECT")]
    pub file: PathBuf,
    /// Images to flash with it: another core's, a bootloader, or the other half of a TrustZone pair
    #[arg(value_name = "MORE")]
    pub extra_images: Vec<PathBuf>,
    #[command(flatten)]
    choice: build::Choice,
    /// Where a BIN file goes
    #[arg(long, alias = "base-address")]
    address: Option<Address>,
    /// Hold NRST while connecting
    #[arg(long, alias = "connect-under-reset")]
    pub under_reset: bool,
}

#[derive(Clone)]
pub struct Firmware {
    pub image: Image,
    pub defaults: Defaults,
}

impl Args {
    /// `None` if the build failed, which has then been reported.
    pub fn load(&self, settings: &mut Settings, job: &Job, bar: &ProgressBar) -> Result<Option<Firmware>> {
        let defaults = if self.file.is_dir() || discover::kind_of(&self.file).is_some() {
            let project = build::allow_project(&self.file, settings);
            let built = firmware::build_as(&project, &self.choice.request(), None, settings, job)?;
            bar.suspend(|| report::tell(&build::describe(&BuildReport::new(&built.outcome, &settings.roots))));
            let Some(defaults) = built.defaults else { return Ok(None) };
            defaults
        } else {
            let Request { cargo, .. } = self.choice.request();
            cargo.check_unused(self.file.display())?;
            allow_image(&self.file, settings);
            Defaults {
                image: std::path::absolute(&self.file).ok(),
                extra_images: Vec::new(),
                ..firmware::defaults(None, None, settings)?
            }
        };
        let file = settings.roots.readable(defaults.image.as_ref().unwrap_or(&self.file))?;
        let extras = [&defaults.built_extra_images(&settings.roots)?[..], &self.extra_images].concat();
        let image = Image::load(&file, self.address.map(|Address(at)| at))?.with_files(&extras)?;
        Ok(Some(Firmware { image, defaults }))
    }

    pub fn connect_request(&self) -> ConnectRequest {
        ConnectRequest { under_reset: self.under_reset, halt: self.under_reset, ..ConnectRequest::default() }
    }
}

/// A person who types a path may read it, wherever it is, and the ELF file beside a HEX or BIN file.
pub fn allow_image(file: &Path, settings: &mut Settings) {
    settings.roots.allow(file);
    std::path::absolute(file).iter().flat_map(|file| file.parent()).for_each(|it| settings.roots.allow_reading(it));
}

impl Firmware {
    /// Connects to each core that the image is for. Gives the main one, and the image as it is to be flashed.
    pub fn connect(
        self,
        debugger: &Debugger,
        request: &ConnectRequest,
        settings: &Settings,
        job: &Job,
    ) -> Result<(SessionHandle, Image)> {
        let fitting = Fitting::new(self.image, None, &self.defaults, settings)?;
        let handle = connect(debugger, fitting.complete(request.clone())?, Change::Program(&fitting), settings, job)?;
        let image = fitting.admit(&handle, true)?;
        Ok((cores::open_for(debugger, &handle, &image, request, job)?, image))
    }
}

/// Flashes for a command that goes on to watch the firmware, and says what was done.
pub fn flash(handle: &SessionHandle, image: Image, start: Start, job: &Job) -> Result<Cursor> {
    let bytes = bytes_in(&image.segments);
    let (flashed, from) = run::flash_and_listen(handle, image, start, job)?;
    report::tell(&describe(handle, bytes, &flashed));
    Ok(from)
}

pub fn describe(handle: &SessionHandle, bytes: usize, flashed: &Flashed) -> String {
    let done = match (flashed.sectors_written, flashed.sectors_skipped) {
        (0, 0) => "loaded into",
        (0, _) => "already in",
        _ => "flashed to",
    };
    let label = style("verified:").for_stderr().green().bold();
    [&[format!("{label} {bytes} bytes {done} {}", report::board_name(handle))], &flashed.notes[..]].concat().join("\n")
}
