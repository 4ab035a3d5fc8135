//! The chip, crystal, image and SVD that a project or a folder gives a call that names none.

use std::path::{Path, PathBuf};

use super::manifest::Manifest;
use super::{Project, build, crystal, paths, plan};
use crate::chip::Chip;
use base::{Result, Roots};

/// Paths have not been checked against the roots, and the image may not have been built yet.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Defaults {
    pub device: Option<String>,
    pub image: Option<PathBuf>,
    /// Flashed with `image`: another core's, a bootloader, or the other half of a TrustZone pair.
    pub extra_images: Vec<PathBuf>,
    pub svd: Option<PathBuf>,
    pub ioc: Option<PathBuf>,
    /// For external flash.
    pub loaders: Vec<PathBuf>,
    /// `HSE_VALUE` in the project's flags or headers.
    pub hse_hz: Option<u32>,
    /// The `[simulator]` table.
    pub simulator: Option<toml::Table>,
}

impl Defaults {
    /// What the nearest `stm32-mcp.toml` says.
    pub fn of_folder(folder: &Path, roots: &Roots) -> Result<Self> {
        let stated = Manifest::find(folder, roots)?.map(Self::from).unwrap_or_default();
        let extra_images = stated.extra_images.into_iter().map(plan::latest).collect();
        Ok(Self { image: stated.image.map(plan::latest), extra_images, ..stated })
    }

    /// The real paths of the extra images.
    pub fn built_extra_images(&self, roots: &Roots) -> Result<Vec<PathBuf>> {
        self.extra_images.iter().map(|image| paths::built_image(image, roots)).collect()
    }

    /// The real path of the SVD.
    pub fn readable_svd(&self, roots: &Roots) -> Result<Option<PathBuf>> {
        self.svd.as_deref().map(|svd| paths::readable(svd, roots)).transpose()
    }
}

impl From<Manifest> for Defaults {
    fn from(manifest: Manifest) -> Self {
        let Manifest { device, image, extra_images, svd, loaders, simulator, .. } = manifest;
        Self { device, image, extra_images, svd, loaders, simulator, ..Self::default() }
    }
}

impl Project {
    /// What `stm32-mcp.toml` says, and for the rest what the project's own files say.
    pub fn defaults(&self, configuration: Option<&str>, roots: &Roots) -> Result<Defaults> {
        let chosen = self.configuration(configuration)?;
        let stated = self.stated_defaults(&chosen.name, roots)?;
        let found = || match build::existing_images(self, chosen, roots).as_slice() {
            [only] => Some(only.clone()),
            _ => None,
        };
        Ok(Defaults {
            device: stated.device.or_else(|| chosen.device.clone().filter(|device| is_known(device))),
            image: stated.image.or_else(|| chosen.output.clone()).map(plan::latest).or_else(found),
            extra_images: stated.extra_images.into_iter().map(plan::latest).collect(),
            svd: stated.svd,
            loaders: stated.loaders,
            simulator: stated.simulator,
            ioc: crystal::ioc_file(self, roots),
            hse_hz: crystal::hse_value(chosen, roots),
        })
    }

    /// The `image` in `stm32-mcp.toml` is that of the default configuration, so other configurations do not get it.
    pub(super) fn stated_defaults(&self, configuration: &str, roots: &Roots) -> Result<Defaults> {
        let mut stated = Manifest::of(&self.path, roots)?.map(Defaults::from).unwrap_or_default();
        let is_default = self.configuration(None).is_ok_and(|default| default.name == configuration);
        stated.image = stated.image.filter(|_| is_default);
        stated.extra_images.retain(|_| is_default);
        Ok(stated)
    }
}

/// A project may name a bare core or a placeholder as its device. The chip is then detected instead.
fn is_known(device: &str) -> bool {
    Chip::named(device).is_ok()
}
