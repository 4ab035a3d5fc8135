//! Core dumps: written as ELF core files that GDB also opens, and read from those or from probe-rs's.

mod capture;
mod elf_core;

use std::collections::BTreeMap;
use std::path::Path;

pub use capture::{Capture, Request, Written};
use probe_rs::{CoreDump, RegisterId};
use probe_rs_debug::DebugRegisters;
use serde::{Deserialize, Serialize};

use super::Target;
use super::unwind::{TraceFrame, other_architectures};
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Program, Programs};
use crate::limits::{MAX_FRAMES, MAX_IMAGE_BYTES};
use base::{Address, Error, ErrorCode, Result, files};

/// Raised only by a change that older readers would misread. New fields need no new version.
const FORMAT_VERSION: u32 = 1;

/// What a dump says about itself. This is stored data: never rename or remove a field.
#[derive(Default, Serialize, Deserialize)]
struct Description {
    version: u32,
    device: Option<String>,
    core: Option<String>,
    #[serde(default)]
    simulated: bool,
    #[serde(default)]
    reset_by_debugger: bool,
    #[serde(default)]
    images: Vec<ImageIdentity>,
    registers: BTreeMap<String, u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    other_cores: Vec<Description>,
    /// For one of `other_cores`: what it alone sees, in hex by address. The file's segments are the first core's view.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    private: BTreeMap<u32, String>,
}

#[derive(Serialize, Deserialize)]
struct ImageIdentity {
    file: String,
    sha256: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    build_id: Option<String>,
}

struct Segment {
    address: u32,
    bytes: Vec<u8>,
}

impl Segment {
    /// Whether each core has its own here: the boot vectors, and the private peripheral bus.
    fn is_private(&self) -> bool {
        self.address == 0 || self.address >= 0xE000_0000
    }
}

/// A core at one moment. It cannot run or be written to.
pub struct Dump {
    description: Description,
    /// Where segments overlap, the first is used.
    segments: Vec<Segment>,
    /// Code from ELF files, for where the dump has none.
    stand_ins: Vec<Segment>,
    /// probe-rs's own dump, kept for its unwinder if the core is not a Cortex-M.
    other_architecture: Option<CoreDump>,
}

impl Dump {
    pub fn open(path: &Path) -> Result<Self> {
        Self::parse(&files::read(path, MAX_IMAGE_BYTES)?).map_err(|error| error.context(path.display()))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if let Some((description, segments)) = elf_core::read(bytes)? {
            return Ok(Self { description, segments, stand_ins: Vec::new(), other_architecture: None });
        }
        let dump = CoreDump::load_raw(bytes).map_err(|_| not_a_dump("it is not a core dump"))?;
        Ok(Self::from_probe_rs(dump))
    }

    fn from_probe_rs(mut dump: CoreDump) -> Self {
        // probe-rs assumes, without checking, that each range's length matches its data.
        for (range, bytes) in &mut dump.data {
            range.end = range.start.saturating_add(bytes.len() as u64);
        }
        let segment = |(range, bytes): &(std::ops::Range<u64>, Vec<u8>)| {
            Some(Segment { address: range.start.try_into().ok()?, bytes: bytes.clone() })
        };
        let segments = dump.data.iter().filter_map(segment).collect();
        if !dump.core_type.is_cortex_m() {
            return Self {
                description: Description::default(),
                segments,
                stand_ins: Vec::new(),
                other_architecture: Some(dump),
            };
        }
        let value = |register: CoreRegister| {
            let (selector, shift, mask) = match register {
                CoreRegister::R(number) => (number.into(), 0, u32::MAX),
                CoreRegister::Xpsr => (16, 0, u32::MAX),
                CoreRegister::Msp => (17, 0, u32::MAX),
                CoreRegister::Psp => (18, 0, u32::MAX),
                CoreRegister::Primask => (20, 0, 0xFF),
                CoreRegister::Basepri => (20, 8, 0xFF),
                CoreRegister::Faultmask => (20, 16, 0xFF),
                CoreRegister::Control => (20, 24, 0xFF),
                CoreRegister::Fpscr => (33, 0, u32::MAX),
                CoreRegister::S(number) => (64 + u16::from(number), 0, u32::MAX),
                CoreRegister::Msplim | CoreRegister::Psplim | CoreRegister::Of(..) => return None,
            };
            let value: u32 = (*dump.registers.get(&RegisterId(selector))?).try_into().ok()?;
            Some((register.to_string(), value >> shift & mask))
        };
        let description =
            Description { registers: CoreRegister::all().filter_map(value).collect(), ..Default::default() };
        Self { description, segments, stand_ins: Vec::new(), other_architecture: None }
    }

    /// `None` for a dump made by probe-rs, which does not record the device.
    pub fn device(&self) -> Option<&str> {
        self.description.device.as_deref()
    }

    /// Which of the device's cores it is of.
    pub fn core(&self) -> Option<&str> {
        self.description.core.as_deref()
    }

    /// Shows the dump as the core of this name saw it.
    pub fn choose_core(&mut self, name: &str) -> Result<()> {
        let Some(first) = self.description.core.clone().filter(|first| first != name) else { return Ok(()) };
        let mut others = std::mem::take(&mut self.description.other_cores).into_iter();
        self.description = others.find(|other| other.core.as_deref() == Some(name)).ok_or_else(|| {
            Error::invalid_argument(format!("the dump holds only the {first}, not the {name}"))
                .hint("Leave `core` out.")
        })?;
        self.segments.retain(|segment| !segment.is_private());
        for (address, digits) in std::mem::take(&mut self.description.private) {
            let bytes = hex::decode(digits).map_err(|cause| not_a_dump(format!("the dump is damaged ({cause})")))?;
            self.segments.push(Segment { address, bytes });
        }
        Ok(())
    }

    pub fn simulated(&self) -> bool {
        self.description.simulated
    }

    /// What flash held at `address`, with no ELF file standing in.
    pub fn recorded(&self, address: u32, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        copy(self.segments.iter(), address, &mut bytes).ok().map(|()| bytes)
    }

    /// Whether the dump holds all the flash that its firmware used. If so, an ELF's code outside it is of another
    /// build.
    pub fn has_whole_firmware(&self) -> bool {
        !self.description.images.is_empty()
    }

    /// Lets the ELF files stand in for flash that the dump lacks.
    pub fn add_code(&mut self, programs: &Programs) {
        for (address, code) in programs.iter().flat_map(|program| constant_sections(program)) {
            self.stand_ins.push(Segment { address, bytes: code.to_vec() });
            if let Some(dump) = &mut self.other_architecture {
                dump.data.push((address.into()..u64::from(address) + code.len() as u64, code.to_vec()));
            }
        }
    }

    /// The stack, if the core is of an architecture that our own unwinder does not know.
    pub fn other_architecture_stack(&mut self, programs: &Programs) -> Result<Option<Vec<TraceFrame>>> {
        let Some(dump) = &mut self.other_architecture else { return Ok(None) };
        let no_program = || Error::new(ErrorCode::NoSymbols, "this core cannot be unwound without its ELF file");
        let program = programs.application().ok_or_else(no_program)?;
        let (registers, core_type, instruction_set) =
            (DebugRegisters::from_coredump(dump), dump.core_type, dump.instruction_set);
        other_architectures::Core { memory: dump, registers, core_type, instruction_set }
            .unwind(program, MAX_FRAMES)
            .map(Some)
    }
}

impl Target for Dump {
    fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        copy(self.segments.iter().chain(&self.stand_ins), address, buffer)
    }

    fn was_reset_by_debugger(&self) -> bool {
        self.description.reset_by_debugger
    }

    fn register(&mut self, register: CoreRegister) -> Result<u32> {
        if let Some(dump) = &self.other_architecture {
            let message = format!("this needs a Cortex-M core, and the dump is of {:?}", dump.core_type);
            return Err(Error::new(ErrorCode::Unsupported, message).hint("Its stack and its memory can still be read."));
        }
        let value = self.description.registers.get(&register.to_string()).copied();
        value.ok_or_else(|| Error::new(ErrorCode::RegisterUnavailable, format!("the dump has no register {register}")))
    }
}

fn copy<'a>(
    segments: impl Iterator<Item = &'a Segment> + Clone,
    mut address: u32,
    mut buffer: &mut [u8],
) -> Result<()> {
    while !buffer.is_empty() {
        let holds = |segment: &&Segment| segment.bytes.len() > address.wrapping_sub(segment.address) as usize;
        let Some(segment) = segments.clone().find(holds) else {
            let message = format!("the dump does not hold {}", Address(address));
            return Err(Error::new(ErrorCode::MemoryUnreadable, message).hint(
                "A dump has on-chip RAM, the programs' flash, and the registers that are clocked and safe to read.",
            ));
        };
        let held = &segment.bytes[address.wrapping_sub(segment.address) as usize..];
        let (now, later) = buffer.split_at_mut(held.len().min(buffer.len()));
        now.copy_from_slice(&held[..now.len()]);
        (address, buffer) = (address.wrapping_add(now.len() as u32), later);
    }
    Ok(())
}

fn constant_sections(program: &Program) -> impl Iterator<Item = (u32, &[u8])> {
    let constant =
        program.sections().iter().filter(|section| section.allocated && !section.writable && section.size > 0);
    constant
        .filter_map(|section| Some((section.address, program.loaded_bytes(section.address, section.size as usize)?)))
}

fn not_a_dump(reason: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidFile, reason).hint("Pass a dump that stm32-mcp or probe-rs wrote.")
}
