//! What a caller asks to connect to.

use std::path::PathBuf;
use std::sync::Arc;

use super::core_of;
use crate::chip::{Chip, Sources};
use crate::console::{Options, SwoOptions, UartOptions};
use crate::firmware::image::Image;
use crate::firmware::{Program, Programs};
use crate::probe::Claim;
use crate::project::toolchain;
use crate::semihosting::Folder;
use crate::serial::SerialChoice;
use crate::settings::{Interface, Settings};
use base::Result;

/// Paths are as the caller gave them; they are checked against the roots here.
#[derive(Clone, Debug, Default)]
pub struct ConnectRequest {
    pub elf: Option<PathBuf>,
    pub extra_elfs: Vec<PathBuf>,
    pub device: Option<String>,
    /// The chip of a simulated board, where nobody named one and the image tells it.
    pub assumed_device: Option<String>,
    pub probe: Option<String>,
    pub interface: Option<Interface>,
    pub frequency_khz: Option<u32>,
    pub halt: bool,
    pub under_reset: bool,
    pub core: Option<String>,
    /// Chooses the core by its access port instead.
    pub access_port: Option<u8>,
    pub svd: Option<PathBuf>,
    pub dump: Option<PathBuf>,
    /// The session is about to end, so the firmware's output is left in its buffers for the next one.
    pub leaves_console: bool,
    /// The serial port and SWO come from the settings unless they are given here.
    pub console: Options,
}

pub(super) struct Elfs {
    application: Option<Arc<Program>>,
    extras: Vec<Arc<Program>>,
}

impl Elfs {
    /// Those of the core of `chip`. Where one file is given for each core, each core takes its own.
    pub fn of_core(self, chip: &Chip, settings: &Settings) -> Programs {
        let is_for = |program: &Arc<Program>| core_of_program(program, chip).map(|index| index == chip.core_index());
        let (mut application, mut extras) = (self.application, self.extras);
        if application.as_ref().and_then(is_for) == Some(false)
            && let Some(own) = extras.iter().position(|extra| is_for(extra) == Some(true))
        {
            application = Some(extras.remove(own));
        }
        let mut programs = Programs::new(settings.roots.clone());
        application.into_iter().for_each(|program| programs.set_application(program));
        extras.into_iter().filter(|extra| is_for(extra) != Some(false)).for_each(|extra| programs.add(extra));
        programs
    }
}

fn core_of_program(program: &Arc<Program>, chip: &Chip) -> Option<usize> {
    (chip.cores().len() > 1).then(|| core_of(&Image::of_program(program).ok()?, chip))?
}

impl ConnectRequest {
    pub(super) fn load_elfs(&self, settings: &Settings) -> Result<Elfs> {
        let load = |path: &PathBuf| Program::load(&settings.roots.readable(path)?);
        Ok(Elfs {
            application: self.elf.as_ref().map(load).transpose()?,
            extras: self.extra_elfs.iter().map(load).collect::<Result<_>>()?,
        })
    }

    pub(super) fn sources(&self, settings: &Settings) -> Result<Sources> {
        let svd = self.svd.as_ref().map(|path| settings.roots.readable(path)).transpose()?;
        Ok(Sources { target_files: settings.target_files.clone(), svd, svd_folders: toolchain::svd_folders() })
    }

    /// The chip with the core that is named, or else that which the ELF file is for. None if nothing says.
    pub(super) fn chosen_core(&self, chip: &Chip, elfs: &Elfs) -> Result<Option<Chip>> {
        match (&self.core, self.access_port) {
            (Some(core), _) => chip.with_core(core).map(Some),
            (None, Some(port)) => crate::cortex_m::core_behind(chip, port).map(Some),
            (None, None) => {
                let index = elfs.application.as_ref().and_then(|program| core_of_program(program, chip));
                index.map(|index| chip.core_at(index)).transpose()
            }
        }
    }

    pub(super) fn choose_core(&self, chip: Chip, elfs: &Elfs) -> Result<Chip> {
        Ok(self.chosen_core(&chip, elfs)?.unwrap_or(chip))
    }

    pub(super) fn console_options(&self, settings: &Settings, claim: &Claim) -> Options {
        let port = match settings.uart.as_deref() {
            Some(name) if name.eq_ignore_ascii_case("none") => None,
            Some(name) => Some(SerialChoice::Named(name.into())),
            None => claim.usb_serial().map(|serial| SerialChoice::OfProbe(serial.into())),
        };
        let swo = settings.swo_clock_hz.filter(|_| !settings.policy.read_only).map(SwoOptions::at_clock);
        let mut options = self.console.clone();
        options.uart = options.uart.or(port.map(|port| UartOptions { port, baud: settings.baud }));
        options.swo = options.swo.or(swo);
        let is_read_only = settings.policy.read_only;
        options.host.folder = settings.semihosting_dir.clone().map(|roots| Folder { roots, is_read_only });
        options
    }
}

/// A detected name has an `x` for the package, which IDs do not tell.
pub(super) fn is_same_part(one: &str, other: &str) -> bool {
    one.len() == other.len() && one.chars().zip(other.chars()).all(|(a, b)| a == b || a == 'x' || b == 'x')
}
