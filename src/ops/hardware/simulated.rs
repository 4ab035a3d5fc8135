//! Which of the simulator's chips an image should run on.

use std::collections::BTreeSet;

use super::clues::Evidence;
use crate::chip::{Candidates, Chip, CoreKind, RegionKind};
use crate::firmware::image::{Architecture, Format, Image};
use crate::probe::simulator;
use base::{Address, AddressRange, Error, ErrorCode, Result};

const F4_RCC: u32 = 0x4002_3800;
const H7_RCC: u32 = 0x5802_4400;
/// Also the H7's EXTI.
const WIRELESS_RCC: u32 = 0x5800_0000;
/// Each place where RCC can be, and the families that have it there.
const RCC_ADDRESSES: [(u32, &str); 6] = [
    (0x4002_1000, "C0 F0 F1 F3 G0 G4 L0 L4 L5"),
    (F4_RCC, "F4 F7 L1"),
    (H7_RCC, "H7"),
    (0x4402_0C00, "H5"),
    (0x4602_0C00, "U5"),
    (WIRELESS_RCC, "WB WL"),
];
const PERIPHERALS: std::ops::Range<u32> = 0x4000_0000..0x6000_0000;
const PERIPHERAL_BYTES: u32 = 0x400;
const RCC_BYTES: u32 = 0x100;
const SYSTEM_VECTORS: usize = 16;
/// A table shorter than any chip's says nothing: hand-written start-up code stops at the last interrupt that it uses.
const SHORTEST_TELLING_TABLE: u32 = 28;
/// A start-up file may fill in or leave out a few interrupts that only a sibling has.
const VECTOR_DIFFERENCES: usize = 4;

#[derive(Clone)]
pub struct Choice {
    pub chip: Chip,
    /// Says what was assumed, if the evidence left the chip open.
    pub note: Option<String>,
}

/// Keeps the chip that is `plugged_in` unless the image says otherwise.
pub fn choose(image: &Image, evidence: Option<&Evidence>, plugged_in: Option<&str>) -> Result<Choice> {
    match evidence {
        Some(evidence) => by_names(image, evidence, plugged_in),
        None => without_names(image, plugged_in.unwrap_or(simulator::DEFAULT_DEVICE)),
    }
}

/// Of the parts that the names allow, this is the fullest, so that the image meets no smaller sibling's limits.
fn by_names(image: &Image, evidence: &Evidence, plugged_in: Option<&str>) -> Result<Choice> {
    let parts = &evidence.parts;
    let mut chips = simulated(parts.fullest_of_each_size().chain(plugged_in.map(String::from)))?;
    chips.retain(|chip| parts.includes(chip));
    let used = used_interrupts(image);
    prefer(&mut chips, |chip| fits(image, chip));
    let is_sure = parts.is_one_die() || narrow_by_table(&mut chips, &used);
    keep_least(&mut chips, |chip| absent_peripherals(image, chip));
    let has_its_ram = prefer(&mut chips, |chip| stack_is_at_end_of_ram(image, chip));
    prefer(&mut chips, |chip| Some(chip.name()) == plugged_in);
    let chip = fullest(chips).ok_or_else(|| lacking(evidence))?;
    let note = (!is_sure && !has_its_ram).then(|| assumption_note(&format!("names only the {parts}"), &chip));
    Ok(Choice { chip, note })
}

fn without_names(image: &Image, current: &str) -> Result<Choice> {
    let (rccs, used, current) = (rccs_used(image), used_interrupts(image), Chip::named(current)?);
    let is_telling = used.last().is_some_and(|last| last + 1 >= SHORTEST_TELLING_TABLE);
    if rccs.is_empty() && (!is_telling || is_table_of(&used, &current)) && has_its_core(image, &current, &rccs) {
        return Ok(Choice { chip: current, note: None });
    }
    let places = RCC_ADDRESSES.iter().filter(|(address, _)| rccs.is_empty() || rccs.contains(address));
    let families: Vec<_> = places.flat_map(|(_, families)| families.split(' ')).collect();
    let is_shared = families.len() > 1;
    let is_possible = families.iter().any(|family| current.part().is_some_and(|part| part.starts_with(family)));
    let lines = families.into_iter().filter_map(Candidates::named).flat_map(|parts| parts.fullest_of_each_die());
    let mut chips = simulated(lines)?;
    chips.extend(is_possible.then(|| current.clone()));
    chips.retain(|chip| has_its_core(image, chip, &rccs));
    let is_sure = narrow_by_table(&mut chips, &used);
    let mut likeliest = chips.clone();
    keep_least(&mut likeliest, |chip| absent_peripherals(image, chip));
    // Any word can look like an address, so a sibling with one more peripheral does not displace the present chip.
    let is_kept =
        |chip: &Chip| chip.name() == current.name() && likeliest.iter().any(|it| it.family() == chip.family());
    if !prefer(&mut chips, |chip| is_kept(chip) && (!is_sure || fits(image, chip))) {
        chips = likeliest;
    }
    prefer(&mut chips, |chip| fits(image, chip));
    let has_its_ram = prefer(&mut chips, |chip| stack_is_at_end_of_ram(image, chip));
    let is_one_family = chips.iter().all(|chip| chip.family() == chips[0].family());
    // A whole table that fits none of the families that share an RCC address may be that of one that we lack.
    let is_foreign = is_telling && !is_sure && is_shared && chips.iter().all(|chip| chip.name() != current.name());
    let chip =
        fullest(chips).filter(|_| is_one_family && !is_foreign).ok_or_else(|| unnamed(image, &rccs, current.name()))?;
    // Among so many parts, one whose RAM ends at the stack can always be found, so that confirms only the default.
    let is_doubtful = !is_sure && !rccs.is_empty() && (!has_its_ram || chip.name() != simulator::DEFAULT_DEVICE);
    Ok(Choice { note: is_doubtful.then(|| assumption_note("does not name its chip", &chip)), chip })
}

fn simulated(names: impl Iterator<Item = String>) -> Result<Vec<Chip>> {
    names.filter(|name| simulator::has_device(name)).map(|name| Chip::named(&name)).collect()
}

fn fullest(chips: Vec<Chip>) -> Option<Chip> {
    chips.into_iter().max_by_key(|chip| (chip.flash_bytes(), chip.rank()))
}

/// Code for a Cortex-M3 runs on an M4, but if it also drives RCC it was written for an F1, F2 or L1.
fn has_its_core(image: &Image, chip: &Chip, rccs: &[u32]) -> bool {
    let kind = chip.core().kind;
    match architecture(image) {
        Some(Architecture::V7M) if !rccs.is_empty() => kind == CoreKind::M3,
        Some(Architecture::V7EM) if !rccs.is_empty() => matches!(kind, CoreKind::M4 | CoreKind::M7),
        Some(Architecture::V7EMWithFpv5) => kind == CoreKind::M7,
        Some(Architecture::V8M) => kind == CoreKind::M33,
        _ => true,
    }
}

fn architecture(image: &Image) -> Option<Architecture> {
    if let Format::Elf { architecture, .. } = image.format { architecture } else { None }
}

fn assumption_note(what_it_says: &str, chip: &Chip) -> String {
    format!("The image {what_it_says}, so the {} was assumed. Pass `device` if it is another.", chip.name())
}

/// Keeps only the chips that pass `test`, if any does.
fn prefer(chips: &mut Vec<Chip>, test: impl Fn(&Chip) -> bool) -> bool {
    let is_any = chips.iter().any(&test);
    chips.retain(|chip| !is_any || test(chip));
    is_any
}

fn keep_least(chips: &mut Vec<Chip>, measure: impl Fn(&Chip) -> usize) {
    let measures: Vec<_> = chips.iter().map(measure).collect();
    let (least, mut measures) = (measures.iter().min(), measures.iter());
    chips.retain(|_| measures.next() == least);
}

/// Keeps the chips whose interrupts are most like the image's, and says whether any is alike enough.
fn narrow_by_table(chips: &mut Vec<Chip>, used: &BTreeSet<u32>) -> bool {
    let is_any = prefer(chips, |chip| is_table_of(used, chip));
    if is_any {
        keep_least(chips, |chip| used.symmetric_difference(&interrupts_of(chip)).count());
    }
    is_any
}

fn lacking(evidence: &Evidence) -> Error {
    let Evidence { parts, source, .. } = evidence;
    let message = format!("the simulator lacks the {parts} that the image is built for, going by its {source}");
    Error::new(ErrorCode::UnknownDevice, message).hint(format!(
        "This says nothing about the firmware. Use a real board, or pass `device` to try it on a part of the {}.",
        simulator::families().join(", ")
    ))
}

fn unnamed(image: &Image, rccs: &[u32], current: &str) -> Error {
    let core = match architecture(image) {
        Some(Architecture::V7M) => Some("is built for a Cortex-M3".into()),
        Some(Architecture::V7EMWithFpv5) => Some("is built for a Cortex-M7".into()),
        Some(Architecture::V8M) => Some("is built for a Cortex-M33".into()),
        _ => None,
    };
    let signs: Vec<String> =
        core.into_iter().chain(rccs.first().map(|&rcc| format!("has RCC at {}", Address(rcc)))).collect();
    let why = if signs.is_empty() { String::new() } else { format!(": it {}", signs.join(" and ")) };
    let message = format!("the image does not name its chip, and is not for the simulated {current}{why}");
    Error::new(ErrorCode::UnknownDevice, message)
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

/// Those of [`RCC_ADDRESSES`] that the image has a pointer into.
fn rccs_used(image: &Image) -> Vec<u32> {
    let pointers = image.segments.iter().flat_map(|segment| words(&segment.bytes)).filter(|word| word % 4 == 0);
    let blocks: BTreeSet<u32> = pointers.map(|pointer| pointer & !(RCC_BYTES - 1)).collect();
    let is_used = |rcc: &u32| blocks.contains(rcc) && (*rcc != WIRELESS_RCC || !blocks.contains(&H7_RCC));
    let rccs: Vec<u32> = RCC_ADDRESSES.into_iter().map(|(address, _)| address).filter(is_used).collect();
    // For a constant address GCC may load the start of its 4 KiB and add the rest. That is CRC's address too, so it
    // counts only where no RCC is found otherwise.
    if rccs.is_empty() && blocks.contains(&(F4_RCC & !0xFFF)) { vec![F4_RCC] } else { rccs }
}

/// How many of the peripherals that the image seems to point at the chip lacks.
fn absent_peripherals(image: &Image, chip: &Chip) -> usize {
    let words = image.segments.iter().flat_map(|segment| words(&segment.bytes));
    let mut bases: BTreeSet<u32> =
        words.filter(|word| word % PERIPHERAL_BYTES == 0 && PERIPHERALS.contains(word)).collect();
    chip.built_in_registers().peripherals().iter().for_each(|peripheral| _ = bases.remove(&peripheral.address));
    bases.len()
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

fn interrupts_of(chip: &Chip) -> BTreeSet<u32> {
    chip.interrupts().iter().map(|interrupt| interrupt.number).collect()
}

fn is_table_of(used: &BTreeSet<u32>, chip: &Chip) -> bool {
    let own = interrupts_of(chip);
    used.last() == own.last()
        && used.last().is_some_and(|last| last + 1 >= SHORTEST_TELLING_TABLE)
        && used.symmetric_difference(&own).count() <= VECTOR_DIFFERENCES
}
