//! The chip and crystal that an image was built for. They choose the simulated board, and keep an image off a chip
//! of another family.

mod clues;
mod crystal;
mod simulated;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::analysis::peripheral_check::Intent;
use crate::chip::{Candidates, Chip, Family};
use crate::cubemx::ioc::Document;
use crate::firmware::Program;
use crate::firmware::image::{FLASH_START, Format, Image};
use crate::probe::circuit::{Circuit, SecondBoard, SecondBoardRequest, circuit_of};
use crate::probe::{self, ProbeName};
use crate::project::build::freshness;
use crate::project::{Defaults, paths};
use crate::session::{ConnectRequest, SessionHandle};
use crate::settings::Settings;
use base::{Error, ErrorCode, Result, Roots};
use clues::{Clue, Evidence, Source};

/// How many folders above its image CubeMX may leave the `.ioc`, as in `EWARM/app/Exe/app.out`.
const IOC_DEPTH: usize = 4;

#[cfg(feature = "internals")]
thread_local! {
    /// How often this thread has chosen a simulated chip, for tests that count work.
    pub static CHOICES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// An image that is about to be flashed, with what it needs of the board.
pub struct Fitting<'a> {
    image: Image,
    /// The image itself, or for a HEX or BIN file the ELF file beside it that has the same contents.
    program: Option<Arc<Program>>,
    ioc: Option<Intent>,
    evidence: Option<Evidence>,
    /// The caller or `--device` named the chip, which overrules the evidence.
    is_overruled: bool,
    /// For an image that joins several files, each of them.
    parts: Vec<Self>,
    /// The simulated chip that was last chosen, and the one that was plugged in then. Choosing unpacks dozens of chips.
    chosen: Mutex<Option<(Option<String>, simulated::Choice)>>,
    defaults: &'a Defaults,
    settings: &'a Settings,
}

impl<'a> Fitting<'a> {
    /// `device` is what the caller named. Refuses a HEX or BIN file that is left over from an earlier build.
    pub fn new(image: Image, device: Option<&str>, defaults: &'a Defaults, settings: &'a Settings) -> Result<Self> {
        if let Some(main) = image.parts.first() {
            let fit = |part: &Image| Self::new(part.clone(), device, defaults, settings);
            let (main, parts) = (fit(main)?, image.parts.iter().map(fit).collect::<Result<_>>()?);
            return Ok(Self { image, parts, ..main });
        }
        let roots = &settings.roots;
        let beside = freshness::elf_beside(&image, roots);
        if let Some(elf) = beside.as_ref().filter(|elf| freshness::is_superseded(&image, elf)) {
            let (image, elf) = (roots.display(&image.path), roots.display(elf));
            return Err(Error::new(
                ErrorCode::ImageMismatch,
                format!("{image} is older than {elf}, and differs from it"),
            )
            .hint(format!("Flash {elf}, or make {image} again. To flash the old build, copy it to another name.")));
        }
        let twin = || Program::load(&beside.filter(|elf| freshness::holds_elf(&image, elf))?).ok();
        let program = image.program().cloned().or_else(twin);
        let mut clues = program.as_deref().map(clues::of_program).unwrap_or_default();
        let ioc = defaults.ioc.clone().or_else(|| namesake_ioc(&image.path, roots));
        let ioc = ioc.and_then(|path| Intent::new(Document::load(&paths::readable(&path, roots).ok()?).ok()?).ok());
        let of_ioc = ioc.as_ref().and_then(|ioc| Candidates::named(ioc.device()?));
        // An `.ioc` that the project has outgrown says nothing of this image.
        let ioc = ioc
            .filter(|_| of_ioc.as_ref().is_some_and(|parts| clues.iter().all(|it| it.parts.shares_family_with(parts))));
        clues.extend(of_ioc.filter(|_| ioc.is_some()).map(|parts| Clue { source: Source::Ioc, parts }));
        let is_overruled = device.is_some() || settings.device.is_some();
        Ok(Self {
            image,
            program,
            ioc,
            evidence: Evidence::weigh(clues),
            is_overruled,
            parts: Vec::new(),
            chosen: Mutex::default(),
            defaults,
            settings,
        })
    }

    /// Fills in `request` from the defaults, and for the simulator chooses a chip if nothing has named one.
    pub fn complete(&self, request: ConnectRequest) -> Result<ConnectRequest> {
        let mut request = super::firmware::complete(request, self.defaults, self.settings)?;
        let is_named = request.device.is_some() || self.settings.device.is_some() || request.dump.is_some();
        if !is_named && let Ok(ProbeName::Sim(name)) = ProbeName::choose(request.probe.as_deref(), self.settings) {
            let current = probe::simulator::plugged_in(&name).map(|board| board.device());
            let chosen = self.simulated_chip(current)?.chip;
            request.assumed_device = (Some(chosen.name()) != current).then(|| chosen.name().into());
        }
        Ok(request)
    }

    /// Whether `handle` is on a simulated chip that nobody named, and the image needs another one.
    pub fn needs_another_board(&self, handle: &SessionHandle) -> Result<bool> {
        let Some(board) = handle.simulator().filter(|_| !self.is_overruled && !handle.is_chip_named()) else {
            return Ok(false);
        };
        Ok(match self.defaults.device.as_deref().and_then(Candidates::named) {
            Some(parts) => !parts.includes(&Chip::named(board.device())?),
            None => self.simulated_chip(Some(board.device()))?.chip.name() != board.device(),
        })
    }

    /// Checks that the image belongs on the session's chip, and returns it with notes on what was assumed. If it
    /// `will_be_flashed`, a simulated board gets the project's circuit and the image's crystal.
    pub fn admit(&self, handle: &SessionHandle, will_be_flashed: bool) -> Result<Image> {
        let (chip, mut notes) = (handle.chip(), Vec::new());
        if self.needs_another_board(handle)? {
            let message = format!("the image is not for the simulated {} that this session has", chip.name());
            return Err(Error::new(ErrorCode::DeviceMismatch, message)
                .hint("Name the chip as `device`, or end the session so that the image can choose it."));
        }
        if let Some(board) = handle.simulator() {
            let circuit = circuit_for(chip, self.defaults.simulator.as_ref(), self.settings)?;
            if will_be_flashed {
                board.surroundings().fit(&circuit)?;
                board.fit_crystal(self.crystal_hz(chip));
                // A non-secure image by itself leaves TrustZone as it is, since its secure half may be there already.
                let is_secure = self.image.segments.iter().any(|segment| chip.is_secure_alias(segment.address));
                if is_secure || self.image.segments[0].address == FLASH_START {
                    board.fit_trustzone(is_secure);
                }
            }
            if !self.is_overruled && !handle.is_chip_named() && self.defaults.device.is_none() {
                notes.extend(self.simulated_chip(Some(board.device()))?.note);
            }
        }
        let mut image = self.admit_to(chip)?;
        image.notes.append(&mut notes);
        Ok(image)
    }

    /// Like [`Self::admit`], where there is no session.
    pub fn admit_to(&self, chip: &Chip) -> Result<Image> {
        if let [main, others @ ..] = &self.parts[..] {
            return main.admit_to(chip)?.with(others.iter().map(|part| part.admit_to(chip)).collect::<Result<_>>()?);
        }
        let mut admitted = self.image.clone();
        admitted.loaders = super::flash::loaders(self.defaults, self.settings)?;
        // A raw binary may be placed elsewhere than it was linked, and the symbols would then be wrong.
        let start = |image: &Image| image.segments[0].address;
        let is_in_place = |program: &Arc<Program>| {
            matches!(self.image.format, Format::Addressed)
                || Image::of_program(program).is_ok_and(|linked| start(&linked) == start(&self.image))
        };
        admitted.made_from = self.program.clone().filter(|elf| self.image.program().is_none() && is_in_place(elf));
        let is_foreign =
            |it: &&Evidence| it.is_firm && chip.family().is_some_and(|family| !it.parts.has_family(family));
        if let Some(Evidence { parts, source, .. }) = self.evidence.as_ref().filter(is_foreign) {
            let image = self.settings.roots.display(&self.image.path);
            let message =
                format!("{image} is built for the {parts}, going by its {source}, but the chip is an {}", chip.name());
            if !self.is_overruled {
                return Err(Error::new(ErrorCode::ImageMismatch, message).hint(format!(
                    "Flash this board's own firmware. If the image is meant for it, pass device {}.",
                    chip.name()
                )));
            }
            admitted.notes.push(format!("{message}."));
        }
        let roots = &self.settings.roots;
        if let Some(source) = self.program.as_ref().and_then(|program| freshness::edited_source(program, roots)) {
            admitted.notes.push(format!("{} has changed since this image was built.", roots.display(&source)));
        }
        Ok(admitted)
    }

    fn simulated_chip(&self, plugged_in: Option<&str>) -> Result<simulated::Choice> {
        let plugged_in = plugged_in.or(self.evidence.is_none().then_some(probe::simulator::DEFAULT_DEVICE));
        let mut chosen = self.chosen.lock();
        if let Some((_, choice)) = chosen.as_ref().filter(|(then, _)| then.as_deref() == plugged_in) {
            return Ok(choice.clone());
        }
        #[cfg(feature = "internals")]
        CHOICES.set(CHOICES.get() + 1);
        let choice = simulated::choose(&self.image, self.evidence.as_ref(), plugged_in)?;
        *chosen = Some((plugged_in.map(Into::into), choice.clone()));
        Ok(choice)
    }

    /// What is known of the board comes before what the firmware believes.
    fn crystal_hz(&self, chip: &Chip) -> Option<u32> {
        let family = chip.family()?;
        (chip.board().and_then(|board| board.hse_hz))
            .or_else(|| self.ioc.as_ref().filter(|ioc| ioc.has_crystal())?.hse_hz(family))
            .or_else(|| crystal::of_program(self.program.as_ref()?, family == Family::F1))
            .or(self.defaults.hse_hz)
    }
}

/// The circuit of a `[simulator]` table, on the board that `chip` was named by.
pub fn circuit_for(chip: &Chip, table: Option<&toml::Table>, settings: &Settings) -> Result<Circuit> {
    let pulled_up = chip.board().filter(|board| board.button_rests_high);
    circuit_of(table, pulled_up.and_then(|board| board.button.as_deref()), |request| second_board(request, settings))
}

/// Loads a second simulated board's firmware, which chooses its chip and crystal as the first board's does.
pub fn second_board(request: SecondBoardRequest, settings: &Settings) -> Result<SecondBoard> {
    let SecondBoardRequest { image, device, crystal_hz, join } = request;
    let load = || {
        let (image, defaults) = (Image::load(&paths::readable(&image, &settings.roots)?, None)?, Defaults::default());
        let fitting = Fitting::new(image, device.as_deref(), &defaults, settings)?;
        let chip = match &device {
            Some(name) => Chip::named(name)?,
            None => Chip::named(fitting.simulated_chip(None)?.chip.name())?,
        };
        let flash = fitting.image.segments.iter().map(|segment| (segment.address, segment.bytes.to_vec())).collect();
        let crystal_hz = crystal_hz.or_else(|| fitting.crystal_hz(&chip));
        Ok(SecondBoard { device: chip.name().to_string(), crystal_hz, flash, join })
    };
    load().map_err(|error: Error| error.context("the second board"))
}

/// For a session that flashes nothing: its ELF file chooses the chip of a simulated board that does not exist yet.
pub fn complete_for_symbols(
    request: ConnectRequest,
    defaults: &Defaults,
    settings: &Settings,
) -> Result<ConnectRequest> {
    let is_new_board = matches!(
        ProbeName::choose(request.probe.as_deref(), settings),
        Ok(ProbeName::Sim(name)) if probe::simulator::plugged_in(&name).is_none()
    );
    let elf = request.elf.as_ref().filter(|_| is_new_board && request.device.is_none());
    // Connecting reports what is wrong with the file.
    match elf.and_then(|elf| Image::load(&settings.roots.readable(elf).ok()?, None).ok()) {
        Some(image) => Fitting::new(image, None, defaults, settings)?.complete(request),
        None => super::firmware::complete(request, defaults, settings),
    }
}

/// CubeMX names the image after the `.ioc`.
fn namesake_ioc(image: &Path, roots: &Roots) -> Option<PathBuf> {
    let name = format!("{}.ioc", paths::stem(image));
    image.ancestors().skip(1).take(IOC_DEPTH).find_map(|folder| roots.readable(folder.join(&name)).ok())
}
