//! probe-rs's descriptions of chips, which hold the flash algorithms and debug sequences.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use probe_rs::config::{ChipFamily, MemoryRegion, RawFlashAlgorithm, Registry, Target};

use super::memory::{Region, RegionKind};
use super::names::Code;
use base::{Error, ErrorCode, Result, files};

/// The files in `targets/`.
const BUNDLED: [&str; 1] = [include_str!("../../targets/mps2.yaml")];

/// Loading takes tens of milliseconds and megabytes, so an STM32 is named and described without it.
static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::from_builtin_families();
    for yaml in BUNDLED {
        registry.add_target_family_from_yaml(yaml).expect("a test loads the bundled targets");
    }
    registry
});

/// The targets in the user's files. A folder stands for the `.yaml` files in it.
pub fn from_files(paths: &[PathBuf]) -> Result<Registry> {
    let mut registry = Registry::new();
    for path in paths {
        let files = if path.is_dir() { files_in(path, &["yaml", "yml"]) } else { vec![path.clone()] };
        for file in files {
            registry.add_target_family_from_yaml(&files::read_text(&file)?).map_err(|cause| {
                let detail = std::error::Error::source(&cause).map_or_else(|| cause.to_string(), ToString::to_string);
                Error::new(
                    ErrorCode::InvalidFile,
                    format!("{} is not a probe-rs target file: {detail}", file.display()),
                )
                .hint("probe-rs's target-gen makes one from a CMSIS pack.")
            })?;
        }
    }
    Ok(registry)
}

/// The files of a folder that have one of `extensions`, in any case, sorted.
pub fn files_in(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let wanted =
        |path: &PathBuf| path.extension().is_some_and(|own| extensions.iter().any(|e| own.eq_ignore_ascii_case(e)));
    let mut files: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(wanted).collect();
    files.sort();
    files
}

/// Another maker's chip.
pub fn built_in(name: &str) -> Option<Target> {
    REGISTRY.get_target_by_name(name).ok()
}

pub fn built_in_names() -> impl Iterator<Item = String> {
    names(&REGISTRY).filter(|name| !name.starts_with("STM32")).map(str::to_owned)
}

pub fn names(registry: &Registry) -> impl Iterator<Item = &str> {
    registry.families().iter().flat_map(|family| &family.variants).map(|chip| chip.name.as_str())
}

/// The target for an STM32, named without `STM32`. probe-rs lacks a few parts, and a sibling then serves.
pub fn for_part(part: &str, memory: &[Region]) -> Option<Target> {
    let ours = Code::of(part)?;
    let likeness = |name: &&str| {
        let name = name.trim_start_matches("STM32");
        let theirs = Code::of(name);
        let same_variant =
            |theirs: &Code| theirs.tail.get(2..).unwrap_or_default() == ours.tail.trim_start_matches('-');
        theirs.map(|theirs| (theirs.flash == ours.flash, theirs.pins == ours.pins, same_variant(&theirs), name == part))
    };
    let line = format!("STM32{}", ours.line);
    let name = names(&REGISTRY).filter(|name| name.starts_with(&line)).max_by_key(likeness)?;
    let mut target = built_in(name)?;
    // probe-rs puts the U3's second bank inside its first, and a sibling may have more flash.
    for region in &mut target.memory_map {
        if let MemoryRegion::Nvm(theirs) = region
            && let Some(bank) =
                memory.iter().find(|ours| ours.kind == RegionKind::Flash && theirs.name.as_ref() == Some(&ours.name))
            && (part.starts_with("U3")
                || Code::of(&name["STM32".len()..]).is_some_and(|theirs| theirs.flash != ours.flash))
        {
            theirs.range = bank.range.start().into()..bank.range.end();
        }
    }
    borrow_missing_algorithms(&mut target, memory);
    Some(target)
}

/// probe-rs gives some parts no algorithm for their flash or their EEPROM, though their family has one.
fn borrow_missing_algorithms(target: &mut Target, memory: &[Region]) {
    let Some(family) = family_of(&target.name) else { return };
    let mut kin: Vec<_> = family.variants.iter().collect();
    kin.sort_by_key(|chip| Reverse(chip.name.bytes().zip(target.name.bytes()).take_while(|(a, b)| a == b).count()));
    let by_kinship =
        || kin.iter().flat_map(|chip| &chip.flash_algorithms).filter_map(|name| family.get_algorithm(name));
    for region in memory.iter().filter(|region| matches!(region.kind, RegionKind::Flash | RegionKind::Eeprom)) {
        let wanted = u64::from(region.range.start())..region.range.end();
        let covers = |algorithm: &&RawFlashAlgorithm| {
            let range = &algorithm.flash_properties.address_range;
            range.start <= wanted.start && wanted.end <= range.end
        };
        if target.flash_algorithms.iter().any(|algorithm| covers(&algorithm)) {
            continue;
        }
        let borrowed = by_kinship().find(covers).cloned();
        target.flash_algorithms.extend(borrowed.map(|it| RawFlashAlgorithm {
            default: false,
            cores: Vec::new(),
            ..it
        }));
    }
}

fn family_of(name: &str) -> Option<&'static ChipFamily> {
    REGISTRY.families().iter().find(|family| {
        family.variants.iter().any(|chip| chip.name == name || chip.package_variants.iter().any(|it| it == name))
    })
}

impl super::Chip {
    /// All of probe-rs's flash algorithms for the chip's family, those for ST's boards among them.
    pub fn family_algorithms(&self) -> &'static [RawFlashAlgorithm] {
        self.target().ok().and_then(|target| family_of(&target.name)).map_or(&[], |family| &family.flash_algorithms)
    }
}
