//! What a firmware file puts in flash.

mod dfu;
mod elf;
pub mod hex;
mod ram;
mod recognise;
mod records;
mod srec;
mod uf2;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use ram::RamImage;

use super::{Loader, Program};
use crate::limits;
use base::{Address, AddressRange, Error, ErrorCode, Result, files};

/// Where the flash of every STM32 starts.
pub const FLASH_START: u32 = 0x0800_0000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub address: u32,
    pub bytes: Vec<u8>,
}

impl Segment {
    pub fn range(&self) -> AddressRange {
        AddressRange::new(self.address, self.bytes.len() as u32)
    }

    /// The part that lies in `range`.
    pub fn within(&self, range: AddressRange) -> Option<(u32, &[u8])> {
        let shared = self.range().intersection(range)?;
        Some((shared.start(), &self.bytes[(shared.start() - self.address) as usize..][..shared.length as usize]))
    }
}

pub fn bytes_in(segments: &[Segment]) -> usize {
    segments.iter().map(|segment| segment.bytes.len()).sum()
}

/// The lowest architecture that can run an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    V7M,
    V7EM,
    /// With the floating-point unit that only a Cortex-M7 has.
    V7EMWithFpv5,
    V8M,
}

impl std::fmt::Display for Architecture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::V7M => "ARMv7-M",
            Self::V7EM | Self::V7EMWithFpv5 => "ARMv7E-M",
            Self::V8M => "ARMv8-M",
        })
    }
}

#[derive(Clone)]
pub enum Format {
    Elf {
        program: Arc<Program>,
        architecture: Option<Architecture>,
    },
    /// Intel HEX, S-records, UF2 or DfuSe: bytes with their addresses, and no symbols.
    Addressed,
    Binary {
        address_assumed: bool,
    },
}

#[derive(Clone)]
pub struct Image {
    pub path: PathBuf,
    pub format: Format,
    /// In address order; none is empty, and none touches another.
    pub segments: Vec<Segment>,
    /// What whoever flashes it should be told.
    pub notes: Vec<String>,
    /// For an image with no symbols: the ELF file that it was made from.
    pub made_from: Option<Arc<Program>>,
    /// The files that it joins, if there are several. It has the path and format of the first.
    pub parts: Vec<Image>,
    /// For any part of it that lies in external flash.
    pub loaders: Vec<Loader>,
}

impl Image {
    /// Reads an image in any format, whatever the file is called. `address` places a raw binary.
    pub fn load(path: &Path, address: Option<u32>) -> Result<Self> {
        let mut head = Vec::new();
        let file = files::open(path, limits::MAX_IMAGE_BYTES)?;
        file.take(4).read_to_end(&mut head).map_err(|cause| Error::io("read", path, &cause))?;
        let image = if head.starts_with(b"\x7fELF") {
            let program = Program::load(path).map_err(|error| Error { code: ErrorCode::InvalidImage, ..error })?;
            Self::of_program(&program)?
        } else {
            let (format, segments) = recognise::read(path, &files::read(path, limits::MAX_FLASHED_BYTES)?, address)
                .map_err(|error| error.context(path.display()))?;
            let mut image = Self::new(path, format, segments)?;
            if matches!(image.format, Format::Binary { .. }) && recognise::is_plain_text(&image.segments[0].bytes) {
                image.notes.push("The file is plain text, not code, so its characters are stored as they are.".into());
            }
            image
        };
        match (address, &image.format) {
            (Some(address), Format::Elf { .. } | Format::Addressed) if address != image.segments[0].address => {
                let message =
                    format!("{} has its own addresses, from {}", path.display(), Address(image.segments[0].address));
                Err(Error::invalid_argument(message).hint("Leave `address` out. It only places a raw binary."))
            }
            _ => Ok(image),
        }
    }

    /// This image and the files `others` as one, to be flashed together.
    pub fn with_files(self, others: &[PathBuf]) -> Result<Self> {
        let load = |path: &PathBuf| match Self::load(path, None)? {
            Self { format: Format::Binary { .. }, .. } => Err(invalid("a raw binary does not say where it goes")
                .context(path.display())
                .hint("Give its ELF or HEX file, or flash it by itself with an address.")),
            image => Ok(image),
        };
        self.with(others.iter().map(load).collect::<Result<_>>()?)
    }

    pub fn with(self, others: Vec<Self>) -> Result<Self> {
        if others.is_empty() {
            return Ok(self);
        }
        let parts: Vec<Self> = self.files().iter().cloned().chain(others).collect();
        let segments = join(parts.iter().flat_map(|part| part.segments.clone()).collect()).map_err(|error| {
            let names: Vec<_> = parts.iter().map(|part| part.path.display().to_string()).collect();
            error.context(names.join(" with ")).hint("Images that are flashed together must not overlap.")
        })?;
        Ok(Self { segments, notes: parts.iter().flat_map(|part| part.notes.clone()).collect(), parts, ..self })
    }

    /// Leaves out the first `count` bytes of a raw binary. The rest goes where they would have.
    pub fn skip_first(&mut self, count: usize) -> Result<()> {
        if count >= self.segments[0].bytes.len() || !self.parts.is_empty() {
            return Err(invalid(&format!("{count} bytes cannot be skipped")).context(self.path.display()));
        }
        self.segments[0].bytes.drain(..count);
        Ok(())
    }

    /// Leaves out the ELF file's section `name`, if it has one that is loaded.
    pub fn skip_section(&mut self, name: &str) -> Result<()> {
        self.parts.iter_mut().try_for_each(|part| part.skip_section(name))?;
        let Some(hole) = self.program().and_then(|program| elf::load_range(program.bytes(), name)) else {
            return Ok(());
        };
        let above = u32::try_from(hole.end()).ok().map(|end| AddressRange::new(end, end.wrapping_neg()));
        let sides = [Some(AddressRange::new(0, hole.start())), above];
        let kept = self.segments.iter().flat_map(|segment| sides.iter().flatten().filter_map(|it| segment.within(*it)));
        self.segments = kept.map(|(address, bytes)| Segment { address, bytes: bytes.to_vec() }).collect();
        if self.segments.is_empty() {
            return Err(invalid(&format!("it holds nothing to load but {name}")).context(self.path.display()));
        }
        Ok(())
    }

    /// Each file of it by itself.
    pub fn files(&self) -> &[Self] {
        if self.parts.is_empty() { std::slice::from_ref(self) } else { &self.parts }
    }

    /// Its own symbols, or those of the ELF file that it was made from.
    pub fn symbols(&self) -> Option<&Arc<Program>> {
        self.program().or(self.made_from.as_ref())
    }

    pub fn of_program(program: &Arc<Program>) -> Result<Self> {
        let (segments, architecture) =
            elf::read(program.bytes()).map_err(|error| error.context(program.path().display()))?;
        Self::new(program.path(), Format::Elf { program: program.clone(), architecture }, segments)
    }

    fn new(path: &Path, format: Format, segments: Vec<Segment>) -> Result<Self> {
        let segments = join(segments).map_err(|error| error.context(path.display()))?;
        if segments.is_empty() {
            return Err(invalid("it holds nothing to load").context(path.display()));
        }
        Ok(Self {
            path: path.into(),
            format,
            segments,
            notes: Vec::new(),
            made_from: None,
            parts: Vec::new(),
            loaders: Vec::new(),
        })
    }

    pub fn program(&self) -> Option<&Arc<Program>> {
        if let Format::Elf { program, .. } = &self.format { Some(program) } else { None }
    }

    /// The initial stack pointer and the reset vector, if the image starts with a vector table.
    pub fn vectors(&self) -> Option<(u32, u32)> {
        vectors(&self.segments[0].bytes)
    }
}

pub fn vectors(bytes: &[u8]) -> Option<(u32, u32)> {
    let [stack, reset, ..] = bytes.as_chunks().0 else { return None };
    let (stack, reset) = (u32::from_le_bytes(*stack), u32::from_le_bytes(*reset));
    (stack % 4 == 0 && (0x1000_0000..0x4000_0000).contains(&stack) && reset & 1 == 1).then_some((stack, reset & !1))
}

/// Sorts segments and joins those that touch. They may overlap only where they agree.
pub fn join(mut segments: Vec<Segment>) -> Result<Vec<Segment>> {
    segments.retain(|segment| !segment.bytes.is_empty());
    segments.sort_by_key(|segment| segment.address);
    let mut joined: Vec<Segment> = Vec::new();
    for segment in segments {
        if segment.range().end() > 1 << 32 {
            return Err(invalid(&format!("data at {} runs past the end of memory", Address(segment.address))));
        }
        match joined.last_mut().filter(|last| last.range().end() >= segment.address.into()) {
            None => joined.push(segment),
            Some(last) => {
                let shared = last.within(segment.range()).map_or(&[][..], |(_, bytes)| bytes);
                let Some(rest) = segment.bytes.strip_prefix(shared) else {
                    return Err(invalid(&format!("it has two different contents for {}", Address(segment.address))));
                };
                last.bytes.extend_from_slice(rest);
            }
        }
    }
    Ok(joined)
}

fn invalid(why: &str) -> Error {
    Error::new(ErrorCode::InvalidImage, why)
}
