//! What an ELF file says without its debug information: sections, symbols and what is really code.

use std::borrow::Cow;
use std::sync::Arc;

use gimli::LittleEndian;
use object::{Architecture, Object, ObjectKind, ObjectSection, SectionFlags, elf};

use super::dwarf::Reader;
use super::symbols::{SymbolKind, SymbolTable};
use crate::limits::MAX_IMAGE_BYTES;

#[derive(Clone)]
pub struct Section {
    pub name: String,
    /// Where it runs, which for initialised data is not where it is stored.
    pub address: u32,
    /// Where its contents are stored, if it has any.
    pub load_address: Option<u32>,
    pub size: u32,
    pub allocated: bool,
    pub executable: bool,
    pub writable: bool,
    pub has_contents: bool,
    pub(super) contents: Reader,
}

impl Section {
    pub fn holds(&self, address: u32) -> bool {
        self.allocated && address.checked_sub(self.address).is_some_and(|offset| offset < self.size)
    }
}

pub(super) struct Elf {
    pub is_arm: bool,
    pub build_id: Option<Vec<u8>>,
    pub sections: Vec<Section>,
    pub symbols: SymbolTable,
    pub debug_link: Option<DebugLink>,
}

/// The file that `objcopy --only-keep-debug` moved the debug information to.
pub(super) struct DebugLink {
    pub name: String,
    /// The CRC-32 of that whole file.
    pub crc: u32,
}

impl Elf {
    /// The error says what is wrong with the file.
    pub fn read(bytes: &Arc<[u8]>) -> Result<Self, String> {
        let file = parse(bytes)?;
        if file.kind() == ObjectKind::Relocatable {
            return Err("it is an object file that has not been linked".into());
        }
        let sections = sections_of(&file, bytes);
        let debug_link = file.gnu_debuglink().ok().flatten();
        Ok(Self {
            is_arm: file.architecture() == Architecture::Arm,
            build_id: file.build_id().ok().flatten().map(<[u8]>::to_vec),
            debug_link: debug_link.map(|(name, crc)| DebugLink { name: String::from_utf8_lossy(name).into(), crc }),
            symbols: SymbolTable::read(&file, &sections),
            sections,
        })
    }

    /// Takes the symbols and debug sections from the file that `stripped`'s debug link names.
    pub fn with_code_of(mut self, stripped: &Self) -> Self {
        self.sections.retain(|section| stripped.section(&section.name).is_none());
        self.sections.splice(..0, stripped.sections.iter().cloned());
        Self { build_id: stripped.build_id.clone(), debug_link: None, ..self }
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    pub fn is_code(&self, address: u32) -> bool {
        self.sections.iter().any(|section| section.executable && section.holds(address))
    }

    /// `address` without Arm's Thumb bit.
    pub fn code_address(&self, address: u32) -> u32 {
        if self.is_arm { address & !1 } else { address }
    }

    /// Linkers leave the records of discarded code at address 0. Real code may be there too (flash on nRF, ITCM on
    /// STM32H7), and then it begins and ends with a function symbol.
    pub fn is_live_code(&self, start: u32, end: u32) -> bool {
        let is_function = |symbol: &super::Symbol| symbol.kind == SymbolKind::Function;
        let ends_a_function = || {
            let last = self.symbols.covering(end.saturating_sub(1));
            last.is_some_and(|(symbol, symbol_end)| is_function(symbol) && symbol_end == end)
        };
        start < end
            && self.is_code(start)
            && (start > 1 || (self.symbols.starting_at(0).any(is_function) && ends_a_function()))
    }
}

fn parse(bytes: &[u8]) -> Result<object::File<'_>, String> {
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err("it is not an ELF file".into());
    }
    let file = object::File::parse(bytes).map_err(|cause| format!("it is damaged or cut short ({cause})"))?;
    if file.is_little_endian() { Ok(file) } else { Err("it is big-endian".into()) }
}

/// The sections of any ELF file, linked or not.
pub(super) fn read_sections(bytes: &Arc<[u8]>) -> Result<Vec<Section>, String> {
    Ok(sections_of(&parse(bytes)?, bytes))
}

fn sections_of(file: &object::File, bytes: &Arc<[u8]>) -> Vec<Section> {
    file.sections().filter_map(|section| read_section(&section, file, bytes)).collect()
}

/// Matches the section to a segment by file offset. Addresses would not do: Keil puts all sections in one segment,
/// wherever they run.
fn load_address(section: &object::Section, parsed: &object::File) -> Option<u32> {
    let (offset, _) = section.file_range()?;
    let object::File::Elf32(file) = parsed else { return section.address().try_into().ok() };
    let endian = file.endian();
    let mut segments = file.elf_program_headers().iter().filter(|segment| segment.p_type.get(endian) == elf::PT_LOAD);
    segments.find_map(|segment| {
        let within = u32::try_from(offset).ok()?.checked_sub(segment.p_offset.get(endian))?;
        segment.p_paddr.get(endian).checked_add(within).filter(|_| within < segment.p_filesz.get(endian))
    })
}

fn read_section(section: &object::Section, parsed: &object::File, file: &Arc<[u8]>) -> Option<Section> {
    let SectionFlags::Elf { sh_flags } = section.flags() else { return None };
    let has = |flag: u32| sh_flags & u64::from(flag) != 0;
    let compressed = section.compressed_data().ok().filter(|data| data.uncompressed_size <= MAX_IMAGE_BYTES as u64);
    let contents = match (compressed.and_then(|data| data.decompress().ok()), section.file_range()) {
        (Some(Cow::Owned(bytes)), _) => Reader::new(bytes.into(), LittleEndian),
        (Some(Cow::Borrowed(bytes)), Some((offset, _))) if !bytes.is_empty() => {
            let start = usize::try_from(offset).ok()?;
            Reader::new(file.clone(), LittleEndian).range(start..start + bytes.len())
        }
        _ => Reader::new(Arc::default(), LittleEndian),
    };
    Some(Section {
        name: String::from_utf8_lossy(section.name_bytes().ok()?).replace(".zdebug_", ".debug_"),
        address: section.address().try_into().ok()?,
        load_address: load_address(section, parsed),
        size: section.size().try_into().ok()?,
        allocated: has(elf::SHF_ALLOC),
        executable: has(elf::SHF_EXECINSTR),
        writable: has(elf::SHF_WRITE),
        has_contents: !contents.bytes().is_empty(),
        contents,
    })
}
