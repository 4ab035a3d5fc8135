//! The loadable part of an ELF file.
//!
//! Segments give the addresses, because Keil's sections have only the address in RAM of initialised data. A section
//! that lies in no segment, as `objcopy --add-section` leaves it, goes to its own address, as with GDB's `load`.

use object::LittleEndian as LE;
use object::elf::{EM_ARM, ET_EXEC, FileHeader32, PT_LOAD, SHF_ALLOC, SHT_ARM_ATTRIBUTES, SHT_NOBITS, SectionHeader32};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use super::{Architecture, Segment, invalid};
use crate::limits;
use base::{AddressRange, Error, ErrorCode, Result};

pub fn read(file: &[u8]) -> Result<(Vec<Segment>, Option<Architecture>)> {
    let header = FileHeader32::<LE>::parse(file)
        .ok()
        .filter(|header| header.is_little_endian() && header.e_machine(LE) == EM_ARM);
    let header = header.ok_or_else(|| {
        Error::new(ErrorCode::ImageMismatch, "it was not built for a 32-bit little-endian Arm core")
            .hint("Build it with a cross compiler, such as arm-none-eabi-gcc.")
    })?;
    if header.e_type(LE) != ET_EXEC {
        return Err(invalid("it is an object file or library, not a linked program"));
    }
    let damaged = || invalid("the file is truncated or damaged");
    let sections = header.section_headers(LE, file).map_err(|_| damaged())?;
    let contents = || sections.iter().filter(|section| has_contents(section));
    // What each part loads, and the range of the file that each segment takes up.
    let (mut parts, mut in_segments) = (Vec::new(), Vec::new());
    for segment in header.program_headers(LE, file).map_err(|_| damaged())? {
        if segment.p_type(LE) != PT_LOAD || segment.p_filesz(LE) == 0 {
            continue;
        }
        let bytes = segment.data(LE, file).map_err(|()| damaged())?;
        // GNU ld may stretch the first segment down over the file's own header, and with it over a bootloader.
        let lead_in = match segment.p_offset(LE) {
            0 => contents().map(|section| section.sh_offset(LE)).min().ok_or_else(damaged)?,
            _ => 0,
        };
        parts.push((segment.p_paddr(LE).wrapping_add(lead_in), bytes.get(lead_in as usize..).unwrap_or_default()));
        in_segments.push(AddressRange::new(segment.p_offset(LE), segment.p_filesz(LE)));
    }
    for section in contents() {
        let in_file = AddressRange::new(section.sh_offset(LE), section.sh_size(LE));
        if !in_segments.iter().any(|segment| segment.overlaps(in_file)) {
            parts.push((section.sh_addr(LE), section.data(LE, file).map_err(|_| damaged())?));
        }
    }
    if parts.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > limits::MAX_FLASHED_BYTES {
        return Err(invalid("it loads more than any chip holds"));
    }
    let segments = parts.into_iter().map(|(address, bytes)| Segment { address, bytes: bytes.to_vec() });
    Ok((segments.collect(), architecture(sections, file)))
}

/// Where the section `name` is loaded.
pub fn load_range(file: &[u8], name: &str) -> Option<AddressRange> {
    let header = FileHeader32::<LE>::parse(file).ok()?;
    let (_, section) = header.sections(LE, file).ok()?.section_by_name(LE, name.as_bytes())?;
    let offset = section.sh_offset(LE);
    let segment = header.program_headers(LE, file).ok()?.iter().find(|segment| {
        segment.p_type(LE) == PT_LOAD && AddressRange::new(segment.p_offset(LE), segment.p_filesz(LE)).contains(offset)
    });
    let address = segment.map_or(section.sh_addr(LE), |it| it.p_paddr(LE).wrapping_add(offset - it.p_offset(LE)));
    has_contents(section).then(|| AddressRange::new(address, section.sh_size(LE)))
}

fn has_contents(section: &SectionHeader32<LE>) -> bool {
    section.sh_flags(LE) & SHF_ALLOC != 0 && section.sh_type(LE) != SHT_NOBITS && section.sh_size(LE) > 0
}

/// Reads `Tag_CPU_arch` from the build attributes. `None` for ARMv6-M, which every Cortex-M can run.
fn architecture(sections: &[SectionHeader32<LE>], file: &[u8]) -> Option<Architecture> {
    let section = sections.iter().find(|section| section.sh_type(LE) == SHT_ARM_ATTRIBUTES)?;
    let mut vendors = section.attributes(LE, file).ok()?.subsections().ok()?.map_while(Result::ok);
    let mut attributes =
        vendors.find(|vendor| vendor.vendor() == b"aeabi")?.subsubsections().next().ok()??.attributes();
    loop {
        match attributes.read_tag().ok()?? {
            4 | 5 | 67 => drop(attributes.read_string().ok()?),
            6 => break,
            _ => return None,
        }
    }
    let architecture = attributes.read_integer().ok()?;
    // Tags 7 to 10 are numbers. The last is Tag_FP_arch, where 7 and 8 mean FPv5.
    let mut later = std::iter::from_fn(|| Some((attributes.read_tag().ok()??, attributes.read_integer().ok()?)));
    let has_fpv5 = matches!(later.find(|(tag, _)| *tag >= 10), Some((10, 7 | 8)));
    match architecture {
        10 => Some(Architecture::V7M),
        13 if has_fpv5 => Some(Architecture::V7EMWithFpv5),
        13 => Some(Architecture::V7EM),
        17 | 21 => Some(Architecture::V8M),
        _ => None,
    }
}
