//! The file: a 32-bit Arm ELF core with a segment for each range of memory, and notes for GDB and for us.

use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, elf};
use serde::Deserialize;

use super::{Description, FORMAT_VERSION, Segment, not_a_dump};
use crate::chip::cortex_m::CoreRegister;
use base::{Error, ErrorCode, Result};

const OUR_NOTE: (&str, u32) = ("STM32MCP", 1);
const THREAD_NOTE: (&str, u32) = ("CORE", elf::NT_PRSTATUS);
const FPU_NOTE: (&str, u32) = ("LINUX", elf::NT_ARM_VFP);
const GDB_TARGET_NOTE: (&str, u32) = ("GDB", 0xFF00_0000);
const FILE_HEADER_BYTES: u16 = 52;
const SEGMENT_HEADER_BYTES: u16 = 32;

/// Where `struct elf_prstatus` keeps its fields on Arm, in words.
const STATUS_WORDS: usize = 37;
const THREAD_ID_WORD: usize = 6;
const REGISTERS_WORD: usize = 18;

/// The note has room for 32 double registers, of which a Cortex-M has half, and then FPSCR.
const FPU_WORDS: usize = 65;

pub struct Thread {
    /// r0 to r15, then xPSR.
    pub core: [u32; 17],
    /// s0 to s31, if the core has them and all are known.
    pub fpu: Option<Vec<u32>>,
}

pub fn write(description: &Description, threads: &[Thread], segments: &[Segment]) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(description).map_err(|cause| Error::new(ErrorCode::Internal, cause.to_string()))?;
    let mut notes = note(OUR_NOTE, &json);
    let fpscr = description.registers.get(&CoreRegister::Fpscr.to_string()).copied();
    for (id, Thread { core, fpu }) in (1..).zip(threads) {
        let mut status = [0; STATUS_WORDS];
        status[THREAD_ID_WORD] = id;
        status[REGISTERS_WORD..][..core.len()].copy_from_slice(core);
        notes.extend(note(THREAD_NOTE, &little_endian(&status)));
        if let Some((mut words, fpscr)) = fpu.clone().zip(fpscr) {
            words.resize(FPU_WORDS - 1, 0);
            words.push(fpscr);
            notes.extend(note(FPU_NOTE, &little_endian(&words)));
        }
    }
    notes.extend(note(GDB_TARGET_NOTE, target_description(fpscr.is_some()).as_bytes()));

    let contents = segments.iter().map(|segment| (elf::PT_LOAD, segment.address, &segment.bytes));
    let contents: Vec<_> = [(elf::PT_NOTE, 0, &notes)].into_iter().chain(contents).collect();
    let count = u16::try_from(contents.len()).map_err(|_| Error::new(ErrorCode::LimitExceeded, "too many ranges"))?;
    let halves = |values: &[u16]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>();

    let mut file = [&elf::ELFMAG[..], &[elf::ELFCLASS32, elf::ELFDATA2LSB, elf::EV_CURRENT], &[0; 9]].concat();
    file.extend(halves(&[elf::ET_CORE, elf::EM_ARM]));
    file.extend(little_endian(&[elf::EV_CURRENT.into(), 0, FILE_HEADER_BYTES.into(), 0, elf::EF_ARM_EABI_VER5]));
    file.extend(halves(&[FILE_HEADER_BYTES, SEGMENT_HEADER_BYTES, count, 0, 0, 0]));
    let mut offset = u32::from(FILE_HEADER_BYTES) + u32::from(SEGMENT_HEADER_BYTES) * u32::from(count);
    for (kind, address, bytes) in &contents {
        let size = bytes.len() as u32;
        let (in_memory, align) = if *kind == elf::PT_LOAD { (size, 1) } else { (0, 4) };
        let flags = elf::PF_R | elf::PF_W | elf::PF_X;
        file.extend(little_endian(&[*kind, offset, *address, *address, size, in_memory, flags, align]));
        offset += size;
    }
    contents.iter().for_each(|(.., bytes)| file.extend_from_slice(bytes));
    Ok(file)
}

fn little_endian(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn note((name, kind): (&str, u32), content: &[u8]) -> Vec<u8> {
    let mut bytes = little_endian(&[name.len() as u32 + 1, content.len() as u32, kind]);
    for part in [&[name.as_bytes(), &[0]].concat(), content] {
        bytes.extend(part);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
    }
    bytes
}

/// Without this GDB takes the core for an application processor, and cannot unwind exception frames.
fn target_description(has_fpu: bool) -> String {
    let names = (0..13).map(|number| format!("r{number}")).chain(["sp", "lr", "pc", "xpsr"].map(String::from));
    let registers: String = names.map(|name| format!("<reg name=\"{name}\" bitsize=\"32\"/>")).collect();
    let feature = |name, registers| format!("<feature name=\"org.gnu.gdb.arm.{name}\">{registers}</feature>");
    let mut features = feature("m-profile", registers);
    if has_fpu {
        let doubles = (0..16).map(|number| format!("<reg name=\"d{number}\" bitsize=\"64\" type=\"ieee_double\"/>"));
        features += &feature("vfp", doubles.chain(["<reg name=\"fpscr\" bitsize=\"32\"/>".into()]).collect());
    }
    format!("<target><architecture>arm</architecture>{features}</target>\0")
}

/// `None` if the file may be one of probe-rs's instead.
pub fn read(bytes: &[u8]) -> Result<Option<(Description, Vec<Segment>)>> {
    if !bytes.starts_with(&elf::ELFMAG) {
        return Ok(None);
    }
    let damaged = |cause: &dyn std::fmt::Display| not_a_dump(format!("the dump is damaged or cut short ({cause})"));
    let header = elf::FileHeader32::<LittleEndian>::parse(bytes).map_err(|cause| damaged(&cause))?;
    if header.e_type(LittleEndian) != elf::ET_CORE {
        return Err(not_a_dump("it is a program, not a core dump").hint("Pass a program as elf_path."));
    }
    if header.e_machine(LittleEndian) != elf::EM_ARM {
        return Ok(None);
    }
    let (mut description, mut segments, mut total) = (None, Vec::new(), 0);
    for entry in header.program_headers(LittleEndian, bytes).map_err(|cause| damaged(&cause))? {
        let content = entry.data(LittleEndian, bytes).map_err(|()| damaged(&"a segment lies outside the file"))?;
        total += content.len();
        if total > bytes.len() {
            return Err(damaged(&"its segments overlap"));
        }
        if entry.p_type(LittleEndian) == elf::PT_LOAD {
            segments.push(Segment { address: entry.p_vaddr(LittleEndian), bytes: content.to_vec() });
        }
        let Some(mut notes) = entry.notes(LittleEndian, bytes).map_err(|cause| damaged(&cause))? else { continue };
        while let Some(note) = notes.next().map_err(|cause| damaged(&cause))? {
            if (note.name(), note.n_type(LittleEndian)) == (OUR_NOTE.0.as_bytes(), OUR_NOTE.1) {
                check_version(note.desc())?;
                description = Some(serde_json::from_slice(note.desc()).map_err(|cause| damaged(&cause))?);
            }
        }
    }
    Ok(Some((description.ok_or_else(|| not_a_dump("this core file was not written by stm32-mcp"))?, segments)))
}

fn check_version(json: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_slice(json) {
        Ok(Versioned { version }) if version > FORMAT_VERSION => {
            let message = format!("the dump has format {version}, and this release reads up to {FORMAT_VERSION}");
            Err(Error::new(ErrorCode::Unsupported, message).hint("Update stm32-mcp."))
        }
        _ => Ok(()),
    }
}
