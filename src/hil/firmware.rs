//! What to put on the board.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::{Failure, FailureKind, Result};
use crate::firmware::image::Image;
use crate::ops::firmware::{self, Built};
use crate::ops::hardware::Fitting;
use crate::project::Defaults;
use crate::project::manifest::Manifest;
use crate::settings::Settings;
use base::Job;

/// Each firmware is built once by each test process.
static BUILT: Mutex<BTreeMap<Firmware, Result<(PathBuf, Defaults)>>> = Mutex::new(BTreeMap::new());

/// A project to build, or an image that is already built. Relative paths start at the package's folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Firmware {
    path: PathBuf,
    is_project: bool,
    configuration: Option<String>,
    extra_images: Vec<PathBuf>,
}

impl Firmware {
    /// A CMake, Make, Cargo, CubeIDE, Keil or IAR project, by its file or folder. It is built before it is flashed, so
    /// a stale image cannot pass.
    pub fn project(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), is_project: true, configuration: None, extra_images: Vec::new() }
    }

    /// An ELF, HEX or BIN file, flashed as it is.
    pub fn image(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), is_project: false, configuration: None, extra_images: Vec::new() }
    }

    /// Chooses the project's configuration, target or preset.
    #[must_use]
    pub fn configuration(self, name: impl Into<String>) -> Self {
        Self { configuration: Some(name.into()), ..self }
    }

    /// Adds an ELF or HEX file to flash with it: another core's, a bootloader, or the other half of a TrustZone pair.
    #[must_use]
    pub fn with_image(mut self, path: impl Into<PathBuf>) -> Self {
        self.extra_images.push(path.into());
        self
    }

    pub(super) fn of_manifest(manifest: Option<&Manifest>) -> Result<Self> {
        let stated = manifest.and_then(|manifest| {
            let project = manifest.project.clone().map(Self::project);
            let project = project.map(|project| Self { configuration: manifest.configuration.clone(), ..project });
            project.or_else(|| {
                Some(Self { extra_images: manifest.extra_images.clone(), ..Self::image(manifest.image.clone()?) })
            })
        });
        let missing = "no firmware is named. Set `project` in stm32-mcp.toml, or call boot_with";
        stated.ok_or_else(|| Failure::new(FailureKind::Test, missing))
    }

    /// The path of its image, and what its project says of the board.
    pub(super) fn built(&self, settings: &Settings) -> Result<(PathBuf, Defaults)> {
        if !self.is_project {
            return Ok((self.path.clone(), Defaults::default()));
        }
        BUILT.lock().entry(self.clone()).or_insert_with(|| self.build(settings.clone())).clone()
    }

    /// Builds it, and lends it to `work` ready to be matched with a board. The circuit is that of the tests'
    /// own `manifest`, whichever firmware they boot.
    pub(super) fn fit<T>(
        &self,
        settings: &Settings,
        manifest: Option<&Manifest>,
        work: impl FnOnce(Fitting) -> base::Result<T>,
    ) -> Result<T> {
        let (path, defaults) = self.built(settings)?;
        let loaders = manifest.map_or(defaults.loaders.clone(), |manifest| manifest.loaders.clone());
        let defaults =
            Defaults { loaders, simulator: manifest.and_then(|manifest| manifest.simulator.clone()), ..defaults };
        let image = Image::load(&path, None)?.with_files(&[&defaults.extra_images[..], &self.extra_images].concat())?;
        Ok(work(Fitting::new(image, None, &defaults, settings)?)?)
    }

    fn build(&self, mut settings: Settings) -> Result<(PathBuf, Defaults)> {
        // Whoever wrote the test chose this project, wherever it is.
        let folder = if self.path.is_file() { self.path.parent().unwrap_or(Path::new(".")) } else { &self.path };
        settings.roots.allow(folder);
        let Built { outcome, defaults } =
            firmware::build(&self.path, self.configuration.as_deref(), None, &settings, &Job::default())?;
        if let Some(defaults) = defaults {
            return Ok((outcome.firmware(&settings.roots)?, defaults));
        }
        let cause = outcome.failure.as_deref().unwrap_or_default();
        let mut report = format!("{} does not build: {cause}", self.path.display());
        for error in outcome.log.errors.kept.iter().take(10) {
            let place = error.file.as_ref().map(|file| format!("{file}:{}: ", error.line.unwrap_or_default()));
            report += &format!("\n  {}{}", place.unwrap_or_default(), error.message);
        }
        Err(Failure::new(FailureKind::Firmware, format!("{report}\nlog: {}", outcome.log_path.display())))
    }
}
