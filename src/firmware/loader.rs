//! Loaders for external flash: a CMSIS pack's `.FLM`, or STM32CubeProgrammer's `.stldr`.
//!
//! Each is a program that runs from RAM, with a structure that describes its memory. Both become an algorithm in
//! probe-rs's form, so that flashing knows only one way of calling them.

use std::path::{Path, PathBuf};

use object::elf::SHF_ALLOC;
use object::read::elf::ElfFile32;
use object::{Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, SectionFlags};
use probe_rs_target::{FlashProperties, RawFlashAlgorithm, SectorDescription};

use crate::limits;
use base::{Error, ErrorCode, Result, Roots, files};

/// The least and the most that a sector may hold.
const SECTOR_BYTES: std::ops::RangeInclusive<u64> = 256..=4 << 20;
const STACK_BYTES: u32 = 4096;
/// A `.stldr` writes any length, and states no times.
const ST_PAGE_BYTES: u32 = 4096;
const ST_TIMEOUT_MS: u32 = 10_000;

#[derive(Clone, Debug)]
pub enum Loader {
    /// One of probe-rs's algorithms.
    BuiltIn(String),
    File(Box<RawFlashAlgorithm>),
}

impl Loader {
    /// Whether `choice` names one of probe-rs's algorithms, and not a file.
    pub fn is_name(choice: &Path) -> bool {
        choice.extension().is_none() && choice.components().count() == 1
    }

    pub fn load_all<'a>(choices: impl IntoIterator<Item = &'a PathBuf>, roots: &Roots) -> Result<Vec<Self>> {
        let load = |choice: &PathBuf| {
            if Self::is_name(choice) {
                return Ok(Self::BuiltIn(choice.to_string_lossy().into()));
            }
            let path = roots.readable(choice)?;
            let algorithm = parse(&files::read(&path, limits::MAX_IMAGE_BYTES)?).map_err(|why| {
                Error::new(ErrorCode::InvalidFile, format!("{} is not a flash loader: {why}", roots.display(&path)))
                    .hint("Give the board's .FLM from its CMSIS pack, or its .stldr from STM32CubeProgrammer.")
            })?;
            let name = path.file_name().unwrap_or_default().to_string_lossy().into();
            Ok(Self::File(Box::new(RawFlashAlgorithm { name, ..algorithm })))
        };
        choices.into_iter().map(load).collect()
    }
}

type Elf<'a> = ElfFile32<'a, LittleEndian>;
type Parsed<T> = Result<T, String>;

fn parse(file: &[u8]) -> Parsed<RawFlashAlgorithm> {
    let elf = Elf::parse(file).ok().filter(|elf| elf.architecture() == Architecture::Arm);
    let elf = elf.ok_or("it is not a whole ELF file for Arm")?;
    let (description, is_cmsis) = match (elf.symbol_by_name("FlashDevice"), elf.symbol_by_name("StorageInfo")) {
        (Some(device), _) if elf.symbol_by_name("ProgramPage").is_some() => (device, true),
        (_, Some(storage)) => (storage, false),
        _ => return Err("it has neither `FlashDevice` with `ProgramPage`, nor `StorageInfo`".into()),
    };
    let home = description.section_index().and_then(|index| elf.section_by_index(index).ok());
    let described = home
        .as_ref()
        .and_then(|home| home.data().ok()?.get(description.address().checked_sub(home.address())? as usize..));
    let words: Vec<u32> =
        described.unwrap_or_default().as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)).collect();
    let flash_properties = if is_cmsis { cmsis_memory(&words) } else { st_memory(&words) };
    let flash_properties = flash_properties.ok_or("the description of its memory is cut short")?;
    check_sectors(&flash_properties)?;

    let address_of = |name: &str| Some(elf.symbol_by_name(name).filter(|it| !it.is_undefined())?.address() & !1);
    let init = address_of("Init").ok_or("it has no function `Init`")?;
    // The description is not loaded unless it shares a section with the code.
    let mut sections: Vec<_> = elf.sections().collect();
    sections.retain(|section| {
        matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(SHF_ALLOC) != 0)
            && section.size() > 0
            && (Some(section.index()) != description.section_index()
                || (section.address()..section.address() + section.size()).contains(&init))
    });
    let start = sections.iter().map(|section| section.address()).min().unwrap_or(init);
    let end = sections.iter().map(|section| section.address() + section.size()).max().unwrap_or(init);
    if end - start > limits::MAX_LOADER_BYTES as u64 {
        return Err(format!("it spreads from {start:#010x} to {end:#010x}, which is more than one RAM"));
    }
    let mut instructions = vec![0; (end - start).next_multiple_of(4) as usize];
    for section in &sections {
        let bytes = section.data().map_err(|_| "it is truncated")?;
        instructions[(section.address() - start) as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    let find = |name: &str| address_of(name).filter(|address| (start..end).contains(address)).map(|at| at - start);
    let need = |name: &str| find(name).ok_or(format!("it has no function `{name}`"));
    let data = elf.section_by_name("PrgData").and_then(|data| data.address().checked_sub(start));
    let mut algorithm = RawFlashAlgorithm {
        // A `.FLM` is linked at zero, and runs anywhere.
        load_address: (start != 0 || !is_cmsis).then_some(start),
        data_section_offset: data.unwrap_or(end - start),
        stack_size: Some(STACK_BYTES),
        ..RawFlashAlgorithm::default()
    };
    if is_cmsis {
        (algorithm.pc_init, algorithm.pc_uninit) = (Some(need("Init")?), find("UnInit"));
        algorithm.pc_verify = find("Verify");
        (algorithm.pc_erase_sector, algorithm.pc_program_page) = (need("EraseSector")?, need("ProgramPage")?);
    } else {
        let smallest = flash_properties.sectors.iter().map(|run| run.size as u32).min().unwrap_or(1);
        let mut adapt = |offset: u64, prepare| {
            let at = instructions.len() as u64;
            instructions.extend(adapter((start + offset) as u32, prepare, smallest - 1));
            at
        };
        algorithm.pc_init = Some(adapt(need("Init")?, [CLEAR_R0, NOP]));
        algorithm.pc_erase_sector = adapt(need("SectorErase")?, LAST_ADDRESS_IN_R1);
        algorithm.pc_program_page = adapt(need("Write")?, [NOP; 2]);
        algorithm.pc_read = find("Read").map(|read| adapt(read, [NOP; 2]));
    }
    Ok(RawFlashAlgorithm { instructions, flash_properties, ..algorithm })
}

const NOP: u16 = 0x46C0;
const CLEAR_R0: u16 = 0x2000;
/// `ldr r1, constant` and `adds r1, r0`.
const LAST_ADDRESS_IN_R1: [u16; 2] = [0x4904, 0x1809];

/// Thumb code that calls one of ST's functions, which return 1 for success where CMSIS's return 0.
fn adapter(function: u32, prepare: [u16; 2], constant: u32) -> impl Iterator<Item = u8> {
    #[rustfmt::skip]
    let code = [
        0xB510, // push {r4, lr}
        prepare[0], prepare[1],
        0x4B02, // ldr  r3, function
        0x4798, // blx  r3
        0x3801, // subs r0, #1
        0xBD10, // pop  {r4, pc}
        NOP,
    ];
    code.into_iter().flat_map(u16::to_le_bytes).chain([function | 1, constant].into_iter().flat_map(u32::to_le_bytes))
}

/// CMSIS's `struct FlashDevice`. After a version, a name and a type, each run of sectors is a size and an offset.
fn cmsis_memory(words: &[u32]) -> Option<FlashProperties> {
    let &[start, length, page_size, _, erased, program_page_timeout, erase_sector_timeout, ref runs @ ..] =
        words.get(33..)?
    else {
        return None;
    };
    let runs = runs.as_chunks().0.iter().take_while(|[size, _]| *size != u32::MAX);
    Some(FlashProperties {
        address_range: start.into()..u64::from(start) + u64::from(length),
        page_size,
        erased_byte_value: erased as u8,
        program_page_timeout,
        erase_sector_timeout,
        sectors: runs.map(|&[size, offset]| SectorDescription { size: size.into(), address: offset.into() }).collect(),
    })
}

/// ST's `struct StorageInfo`. After a name and a type, each of up to ten runs of sectors is a count and a size.
fn st_memory(words: &[u32]) -> Option<FlashProperties> {
    let &[start, length, _, erased, ref runs @ ..] = words.get(26..)? else { return None };
    let runs = runs.as_chunks().0.iter().take(10).take_while(|[count, _]| *count != 0);
    let sectors = runs.scan(0u64, |next, &[count, size]| {
        let address = std::mem::replace(next, next.saturating_add(u64::from(count) * u64::from(size)));
        Some(SectorDescription { size: size.into(), address })
    });
    Some(FlashProperties {
        address_range: start.into()..u64::from(start) + u64::from(length),
        page_size: ST_PAGE_BYTES,
        erased_byte_value: erased as u8,
        program_page_timeout: ST_TIMEOUT_MS,
        erase_sector_timeout: ST_TIMEOUT_MS,
        sectors: sectors.collect(),
    })
}

fn check_sectors(FlashProperties { sectors, page_size, .. }: &FlashProperties) -> Parsed<()> {
    let is_sound =
        |run: &SectorDescription| SECTOR_BYTES.contains(&run.size) && (run.size | run.address).is_multiple_of(4);
    let follows = |[run, next]: &[SectorDescription; 2]| {
        next.address > run.address && (next.address - run.address).is_multiple_of(run.size)
    };
    if *page_size == 0 || !page_size.is_multiple_of(4) {
        Err(format!("it describes pages of {page_size} bytes"))
    } else if let Some(run) = sectors.iter().find(|run| !is_sound(run)) {
        Err(format!("it describes sectors of {} bytes", run.size))
    } else if sectors.first().is_none_or(|first| first.address != 0) || !sectors.array_windows().all(follows) {
        Err("its sectors do not follow each other from the start of its memory".into())
    } else {
        Ok(())
    }
}
