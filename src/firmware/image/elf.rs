//! The loadable part of an ELF file. Segments decide, not sections: Keil's sections misplace initialised data.

use object::LittleEndian as LE;
use object::elf::{EM_ARM, ET_EXEC, FileHeader32, PT_LOAD, SHF_ALLOC, SHT_ARM_ATTRIBUTES, SHT_NOBITS, SectionHeader32};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use super::{Architecture, Segment, invalid};
use crate::limits;
use base::{Error, ErrorCode, Result};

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
    let (mut segments, mut total) = (Vec::new(), 0);
    for segment in header.program_headers(LE, file).map_err(|_| damaged())? {
        if segment.p_type(LE) != PT_LOAD || segment.p_filesz(LE) == 0 {
            continue;
        }
        let bytes = segment.data(LE, file).map_err(|()| damaged())?;
        // GNU ld may stretch the first segment down over the file's own header, and with it over a bootloader.
        let lead_in = if segment.p_offset(LE) == 0 { first_contents(sections).ok_or_else(damaged)? } else { 0 };
        let bytes = bytes.get(lead_in as usize..).unwrap_or_default();
        total += bytes.len();
        if total > limits::MAX_FLASHED_BYTES {
            return Err(invalid("it loads more than any chip holds"));
        }
        segments.push(Segment { address: segment.p_paddr(LE).wrapping_add(lead_in), bytes: bytes.to_vec() });
    }
    Ok((segments, architecture(sections, file)))
}

/// The file offset of the first byte that belongs to the program.
fn first_contents(sections: &[SectionHeader32<LE>]) -> Option<u32> {
    let has_contents = |section: &&SectionHeader32<LE>| {
        section.sh_flags(LE) & SHF_ALLOC != 0 && section.sh_type(LE) != SHT_NOBITS && section.sh_size(LE) > 0
    };
    sections.iter().filter(has_contents).map(|section| section.sh_offset(LE)).min()
}

/// Reads `Tag_CPU_arch` from the build attributes. ARMv6-M runs anywhere, and so gives none.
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
    match attributes.read_integer().ok()? {
        10 => Some(Architecture::V7M),
        13 => Some(Architecture::V7EM),
        17 | 21 => Some(Architecture::V8M),
        _ => None,
    }
}
