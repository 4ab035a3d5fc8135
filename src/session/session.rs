//! One board, or one dump, with everything that is known about it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::console_link::{BoardUarts, ConsoleLink};
use super::status::{Published, Status};
use crate::analysis::Target;
use crate::analysis::dump::{self, Dump};
use crate::analysis::fault::{self, Diagnosis};
use crate::chip::Chip;
use crate::console::{self, Console, Link, Reader};
use crate::cortex_m::Core;
use crate::cortex_m::scs::DWT_PCSR;
use crate::firmware::Programs;
use crate::flash::Comparison;
use crate::probe::{Claim, Wiring};
use crate::run_control::breakpoints::Breakpoints;
use crate::run_control::step::Stepping;
use crate::settings::Settings;
use base::{AddressRange, Error, ErrorCode, Job, Result};

/// How to leave the core when a session ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leave {
    Running,
    Halted,
}

pub struct Session {
    pub chip: Chip,
    pub programs: Programs,
    pub settings: Arc<Settings>,
    pub(crate) backend: Backend,
    pub(crate) simulated: bool,
    pub(crate) console: Console,
    pub(crate) reader: Reader,
    /// With no ELF, finding RTT means reading all of RAM, which waits until someone wants the console.
    pub(crate) console_wanted: bool,
    pub(crate) leaves_console: bool,
    /// Where the console ended after the last reset that we did not ask for.
    pub(crate) end_of_reset_mark: Option<console::Cursor>,
    /// Halted for a moment by [`Session::paused`], which publishes no stop.
    pub(crate) is_paused: bool,
    pub(crate) breakpoints: Breakpoints,
    pub(crate) stepping: Option<Stepping>,
    pub(crate) hidden_inline_frames: usize,
    pub(crate) comparison: Option<Comparison>,
    /// Why this chip must not be flashed under its name.
    pub(crate) contradiction: Option<String>,
    pub(crate) image_is_partial: bool,
    pub(crate) frozen: Vec<String>,
    pub(crate) notes: Vec<String>,
    pub(crate) published: Arc<Published>,
}

pub(crate) enum Backend {
    Live(Box<Live>),
    Dump(Box<Dump>),
}

pub(crate) struct Live {
    /// None while the link is lost or the probe is released. It goes before the claim, which must outlive it.
    pub core: Option<Core>,
    pub claim: Claim,
    pub wiring: Wiring,
    pub uarts: Option<BoardUarts>,
    /// Bits of the chip's debug registers to clear on leaving, by address. They outlast a lost link.
    pub borrowed_bits: BTreeMap<u32, u32>,
}

/// A session as `debug_connect` and `debug_session_status` show it.
#[derive(Serialize, JsonSchema)]
pub struct Description {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elf_path: Option<String>,
    /// Whether flash holds the ELF. Absent if that is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_matches: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_difference: Option<Comparison>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frozen_while_halted: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<console::ConsoleStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Session {
    pub fn target(&mut self) -> &mut dyn Target {
        self
    }

    pub fn is_dump(&self) -> bool {
        matches!(self.backend, Backend::Dump(_))
    }

    pub fn dump(&mut self) -> Option<&mut Dump> {
        match &mut self.backend {
            Backend::Dump(dump) => Some(dump),
            Backend::Live(_) => None,
        }
    }

    pub fn is_simulated(&self) -> bool {
        self.simulated
    }

    /// Whether the core has stopped and stays so. A halt that we will resume by ourselves does not count.
    pub fn is_halted(&self) -> bool {
        match &self.backend {
            Backend::Dump(_) => true,
            Backend::Live(live) => live.core.as_ref().is_some_and(Core::is_halted) && self.status().stop.is_some(),
        }
    }

    /// How many inlined calls start exactly here, and have not been stepped into yet.
    pub fn hidden_inline_frames(&self) -> usize {
        self.hidden_inline_frames
    }

    pub fn status(&self) -> Status {
        self.published.status.lock().clone()
    }

    /// The memory operations that have gone through probe-rs's driver on this connection.
    #[cfg(feature = "internals")]
    pub fn driver_operations(&self) -> u64 {
        let Backend::Live(live) = &self.backend else { return 0 };
        live.core.as_ref().map_or(0, |core| core.port.operations())
    }

    pub fn describe(&self) -> Description {
        let is_outdated = self.programs.application().is_some_and(|program| program.is_outdated());
        let outdated =
            is_outdated.then(|| "The ELF file has changed since it was loaded. Flash it to use the new one.".into());
        Description {
            elf_path: self.programs.application().map(|program| self.settings.roots.display(program.path())),
            image_matches: self.comparison.as_ref().map(Comparison::is_equal),
            image_difference: self.comparison.clone().filter(|comparison| !comparison.is_equal()),
            frozen_while_halted: self.frozen.clone(),
            console: (self.console_wanted && !self.is_dump()).then(|| self.reader.status()),
            notes: self
                .notes
                .iter()
                .chain(&self.contradiction)
                .cloned()
                .chain(outdated)
                .chain(self.programs.missing_debug_files())
                .collect(),
        }
    }

    pub fn diagnose(&mut self) -> Result<Diagnosis> {
        let (programs, chip) = (self.programs.clone(), self.chip.clone());
        let diagnose = |session: &mut Self| fault::diagnose(session, &programs, &chip);
        // The fault registers tell the cause even of a core that may not be halted.
        if self.settings.policy.may_halt() { self.paused(diagnose) } else { diagnose(self) }
    }

    /// Whether a running core is in `Error_Handler`, a failed assertion or the like. This does not halt it.
    pub fn is_at_dead_end(&mut self) -> Result<bool> {
        Ok(self.read_word_or_none(DWT_PCSR).is_some_and(|pc| fault::is_dead_end(&self.programs, pc)))
    }

    /// Saves a dump, with the `extra` memory. A running core is halted meanwhile.
    pub fn write_dump(&mut self, path: &Path, extra: &[AddressRange], job: &Job) -> Result<dump::Written> {
        let (programs, chip) = (self.programs.clone(), self.chip.clone());
        let request = dump::Request { path, simulated: self.simulated, extra };
        self.paused(|session| dump::write(session, &programs, &chip, &request, job))
    }

    pub fn with_console<T>(&mut self, work: impl FnOnce(&mut Reader, &mut dyn Link) -> Result<T>) -> Result<T> {
        self.console_wanted = true;
        self.with_reader(work)
    }

    pub(crate) fn with_reader<T>(&mut self, work: impl FnOnce(&mut Reader, &mut dyn Link) -> Result<T>) -> Result<T> {
        let Live { core, uarts, .. } = self.backend.live()?;
        let core = core.as_mut().ok_or_else(no_link)?;
        work(&mut self.reader, &mut ConsoleLink { core, uarts: uarts.as_mut() })
    }

    pub(crate) fn drain_console(&mut self) -> Result<()> {
        if self.console_wanted { self.with_reader(|reader, link| reader.drain(link)) } else { Ok(()) }
    }

    pub(crate) fn core(&mut self) -> Result<&mut Core> {
        self.backend.core()
    }

    pub(crate) fn publish(&self, change: impl FnOnce(&mut Status)) {
        change(&mut self.published.status.lock());
        self.published.changed.notify_all();
        self.console.wake();
    }
}

impl Backend {
    pub fn live(&mut self) -> Result<&mut Live> {
        match self {
            Self::Live(live) => Ok(live),
            Self::Dump(_) => Err(Error::new(ErrorCode::Unsupported, "this session is a dump, which can only be read")
                .hint("Connect to the board to do this.")),
        }
    }

    pub fn core(&mut self) -> Result<&mut Core> {
        self.live()?.core.as_mut().ok_or_else(no_link)
    }
}

fn no_link() -> Error {
    Error::new(ErrorCode::ProbeLost, "the link to the board is down")
}
