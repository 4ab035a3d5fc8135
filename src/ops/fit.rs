//! Whether an image fits a chip, memory by memory.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::chip::Chip;
use crate::firmware::image::Image;
use crate::firmware::{Loader, Program};
use crate::flash::{Plan, is_external};
use crate::settings::Policy;
use base::AddressRange;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Fit {
    pub name: String,
    pub flash_size: u32,
    pub ram_size: u32,
    pub fits: bool,
    pub regions: Vec<RegionUse>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct RegionUse {
    pub name: String,
    pub used: u64,
    pub size: u32,
    pub percent: f64,
}

pub fn fit(program: &Arc<Program>, chip: &Chip, loaders: Vec<Loader>) -> Fit {
    let parts = program
        .footprints()
        .flat_map(|part| [part.flash, part.ram].into_iter().flatten().map(move |range| (&part.section.name, range)));
    let parts: Vec<_> =
        parts.map(|(name, range)| (name, AddressRange::new(chip.unaliased(range.start()), range.length))).collect();
    let shared = |a: AddressRange, b| a.intersection(b).map_or(0, |both| u64::from(both.length));
    let regions = chip.memory().iter().filter_map(|region| {
        let (used, size) =
            (parts.iter().map(|(_, range)| shared(*range, region.range)).sum::<u64>(), region.range.length);
        (used > 0).then(|| RegionUse {
            name: region.name.clone(),
            used,
            size,
            percent: (used as f64 * 1000.0 / f64::from(size)).round() / 10.0,
        })
    });
    let problem = |(section, range): &(&String, AddressRange)| {
        let held: u64 = chip.memory().iter().map(|region| shared(*range, region.range)).sum();
        let outside = u64::from(range.length).saturating_sub(held);
        (outside > 0 && !is_external(chip, range.start()))
            .then(|| format!("{outside} bytes of {section} ({range}) are outside the memory of {}", chip.name()))
    };
    let mut problems: Vec<_> = parts.iter().filter_map(problem).take(8).collect();
    if let Some(image) = Image::of_program(program).ok().filter(|_| problems.is_empty() && chip.family().is_some()) {
        let refusal =
            Plan::new(chip, None, &Image { loaders, path: "flashing".into(), ..image }, &Policy::default()).err();
        problems.extend(refusal.map(|error| format!("{}. {}", error.message, error.hint)));
    }
    Fit {
        name: chip.name().into(),
        flash_size: chip.flash_bytes(),
        ram_size: chip.ram_bytes(),
        fits: problems.is_empty(),
        regions: regions.collect(),
        problems,
    }
}
