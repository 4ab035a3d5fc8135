//! Which of the simulator's chips an image should run on.

use std::collections::BTreeSet;

use super::clues::{Clue, Evidence, Source};
use crate::chip::{Candidates, Chip, CoreKind, RegionKind};
use crate::firmware::image::{Architecture, Format, Image};
use crate::probe::simulator;
use base::{Address, AddressRange, Error, ErrorCode, Result};

/// Where RCC is on the F0, F1, F3, G0, G4, L0 and L4.
const F1_RCC: u32 = 0x4002_1000;
/// Where it is on the F2, F4, F7 and L1.
const F4_RCC: u32 = 0x4002_3800;
/// Then where it is on the H7; the H5; and the U5.
const RCC_ADDRESSES: [u32; 5] = [F1_RCC, F4_RCC, 0x5802_4400, 0x4402_0C00, 0x4602_0C00];
const RCC_BYTES: u32 = 0x100;
const SYSTEM_VECTORS: usize = 16;
/// Every Cortex-M0 has this many interrupts or fewer, so such a table does not tell the chip.
const SHORTEST_TELLING_TABLE: u32 = 33;
/// A start-up file may fill in or leave out a few interrupts that only a sibling has.
const VECTOR_DIFFERENCES: usize = 4;

pub struct Choice {
    pub chip: Chip,
    /// Says what was assumed, if the evidence left the chip open.
    pub note: Option<String>,
}

/// The F1 is the only Cortex-M3 with RCC at its address.
pub fn address_clue(image: &Image) -> Option<Clue> {
    let is_m3 = architecture(image) == Some(Architecture::V7M);
    let parts = (is_m3 && rccs_used(image) == [F1_RCC]).then(|| Candidates::named("STM32F1"))??;
    Some(Clue { source: Source::Addresses, parts })
}

/// Keeps `current` unless the image says otherwise.
pub fn choose(image: &Image, evidence: Option<&Evidence>, current: &str) -> Result<Choice> {
    evidence.map_or_else(|| without_names(image, current), |evidence| by_names(image, evidence, current))
}

fn by_names(image: &Image, evidence: &Evidence, current: &str) -> Result<Choice> {
    let parts = &evidence.parts;
    let is_possible = |name: &&str| parts.run_on(name.trim_start_matches("STM32"));
    let mut chips = simulator::device_names().filter(is_possible).map(Chip::named).collect::<Result<Vec<_>>>()?;
    let used = used_interrupts(image);
    let has_room = prefer(&mut chips, |chip| fits(image, chip));
    let is_sure = parts.is_one_die() || prefer(&mut chips, |chip| is_table_of(&used, chip));
    prefer(&mut chips, |chip| parts.includes(chip));
    let has_its_ram = prefer(&mut chips, |chip| stack_is_at_end_of_ram(image, chip));
    prefer(&mut chips, |chip| chip.name() == current);
    let chip = chips.into_iter().max_by_key(Chip::flash_bytes).filter(|_| is_sure || has_room);
    let chip = chip.ok_or_else(|| lacking(evidence))?;
    let note = if !is_sure && !has_its_ram {
        Some(assumption_note(&format!("names only the {parts}"), &chip))
    } else {
        (!parts.includes(&chip)).then(|| stand_in_note(parts, chip.name()))
    };
    Ok(Choice { chip, note })
}

fn without_names(image: &Image, current: &str) -> Result<Choice> {
    let (rccs, used) = (rccs_used(image), used_interrupts(image));
    let has_its_rcc = |chip: &Chip| {
        rccs.is_empty() || chip.built_in_registers().peripheral("RCC").is_some_and(|rcc| rccs.contains(&rcc.address))
    };
    let mut chips = simulator::device_names().map(Chip::named).collect::<Result<Vec<_>>>()?;
    chips.retain(|chip| has_its_rcc(chip) && has_its_core(image, chip, &rccs));
    let is_sure = prefer(&mut chips, |chip| is_table_of(&used, chip));
    if !prefer(&mut chips, |chip| chip.name() == current) && !is_sure {
        return Err(unnamed(image, &rccs, current));
    }
    let chip = chips.pop().ok_or_else(|| unnamed(image, &rccs, current))?;
    let is_doubtful = !is_sure && !rccs.is_empty() && !stack_is_at_end_of_ram(image, &chip);
    Ok(Choice { note: is_doubtful.then(|| assumption_note("does not name its chip", &chip)), chip })
}

/// Code for a Cortex-M3 runs on an M4, but if it also drives RCC it was written for an F1, F2 or L1.
fn has_its_core(image: &Image, chip: &Chip, rccs: &[u32]) -> bool {
    match architecture(image) {
        Some(Architecture::V7M) if !rccs.is_empty() => chip.core().kind == CoreKind::M3,
        Some(Architecture::V7EMWithFpv5) => chip.core().kind == CoreKind::M7,
        _ => true,
    }
}

fn architecture(image: &Image) -> Option<Architecture> {
    if let Format::Elf { architecture, .. } = image.format { architecture } else { None }
}

fn assumption_note(what_it_says: &str, chip: &Chip) -> String {
    format!("The image {what_it_says}, so the {} was assumed. Pass `device` if it is another.", chip.name())
}

pub fn stand_in_note(meant: &dyn std::fmt::Display, simulated: &str) -> String {
    format!("The simulator lacks the {meant}, so its near twin the {simulated} stands in.")
}

/// Keeps only the chips that pass `test`, if any does.
fn prefer(chips: &mut Vec<Chip>, test: impl Fn(&Chip) -> bool) -> bool {
    let is_any = chips.iter().any(&test);
    chips.retain(|chip| !is_any || test(chip));
    is_any
}

fn lacking(evidence: &Evidence) -> Error {
    let Evidence { parts, source, .. } = evidence;
    let message = format!("the simulator lacks the {parts} that the image is built for, going by its {source}");
    Error::new(ErrorCode::UnknownDevice, message).hint(format!(
        "This says nothing about the firmware. Use a real board, or pass `device` to try it on one of {}.",
        simulator::device_names().collect::<Vec<_>>().join(", ")
    ))
}

fn unnamed(image: &Image, rccs: &[u32], current: &str) -> Error {
    let core = match architecture(image) {
        Some(Architecture::V7M) => Some("is built for a Cortex-M3".into()),
        Some(Architecture::V7EMWithFpv5) => Some("is built for a Cortex-M7".into()),
        _ => None,
    };
    let signs: Vec<String> =
        core.into_iter().chain(rccs.first().map(|&rcc| format!("has RCC at {}", Address(rcc)))).collect();
    let why = if signs.is_empty() { String::new() } else { format!(": it {}", signs.join(" and ")) };
    let message = format!("the image does not name its chip, and is not for the simulated {current}{why}");
    Error::new(ErrorCode::UnknownDevice, message)
        .hint(format!("Pass `device`. The simulator has {}.", simulator::device_names().collect::<Vec<_>>().join(", ")))
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

/// Those of [`RCC_ADDRESSES`] that the image has a pointer into.
fn rccs_used(image: &Image) -> Vec<u32> {
    let pointers = image.segments.iter().flat_map(|segment| words(&segment.bytes)).filter(|word| word % 4 == 0);
    let blocks: BTreeSet<u32> = pointers.map(|pointer| pointer & !(RCC_BYTES - 1)).collect();
    let rccs: Vec<u32> = RCC_ADDRESSES.into_iter().filter(|rcc| blocks.contains(rcc)).collect();
    // For a constant address GCC may load the start of its 4 KiB and add the rest. That is CRC's address too, so it
    // counts only where no RCC is found otherwise.
    if rccs.is_empty() && blocks.contains(&(F4_RCC & !0xFFF)) { vec![F4_RCC] } else { rccs }
}

/// Whether the chip has flash for the whole image, and RAM where its stack starts.
fn fits(image: &Image, chip: &Chip) -> bool {
    let has = |address: u32| chip.region_at(address).is_some();
    let in_flash = image.segments.iter().map(|segment| segment.range()).filter(|range| range.start() >> 24 == 0x08);
    image.vectors().is_none_or(|(stack, _)| has(stack - 4)) && in_flash.map(|range| (range.end() - 1) as u32).all(has)
}

/// GCC's linker scripts start the stack there, which tells how much RAM the chip has.
fn stack_is_at_end_of_ram(image: &Image, chip: &Chip) -> bool {
    let ram = chip.memory().iter().filter(|region| region.kind == RegionKind::Ram && region.range.start() >> 28 == 2);
    image.vectors().map(|(stack, _)| u64::from(stack)) == ram.map(|region| region.range.end()).max()
}

/// The interrupts that have a vector. The table ends at the first word that is neither zero nor Thumb code.
fn used_interrupts(image: &Image) -> BTreeSet<u32> {
    let first = &image.segments[0];
    let code: AddressRange = first.range();
    let vectors = words(&first.bytes).skip(SYSTEM_VECTORS).take(256);
    let table = vectors.take_while(|&vector| vector == 0 || vector & 1 == 1 && code.contains(vector));
    (0..).zip(table).filter(|(_, vector)| *vector != 0).map(|(number, _)| number).collect()
}

fn is_table_of(used: &BTreeSet<u32>, chip: &Chip) -> bool {
    let own: BTreeSet<u32> = chip.interrupts().iter().map(|interrupt| interrupt.number).collect();
    used.last() == own.last()
        && used.last().is_some_and(|last| last + 1 >= SHORTEST_TELLING_TABLE)
        && used.symmetric_difference(&own).count() <= VECTOR_DIFFERENCES
}
