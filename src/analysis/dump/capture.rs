//! Choosing what goes into a dump, and reading it without disturbing the target.

use std::collections::BTreeSet;
use std::path::Path;

use object::read::elf::{ElfFile32, ProgramHeader};
use object::{LittleEndian, elf};
use schemars::JsonSchema;
use serde::Serialize;

use super::elf_core::{self, Thread};
use super::{Description, FORMAT_VERSION, ImageIdentity, Segment};
use crate::analysis::Target;
use crate::analysis::unwind::{Exception, Frame, Machine, Reached, Stack};
use crate::chip::cortex_m::scs;
use crate::chip::cortex_m::{CoreRegister, Security};
use crate::chip::{Access, Chip, Region, RegionKind, unless_unreadable};
use crate::firmware::{Program, Programs};
use crate::limits::{MAX_FRAMES, MAX_IMAGE_BYTES};
use base::{AddressRange, Error, ErrorCode, Job, Result, files};

const CHUNK_BYTES: u32 = 8192;
/// The vector table as the core sees it after reset, mirrored from the boot memory.
const BOOT_VECTORS: AddressRange = AddressRange::new(0, 0x400);
/// The System Control Block with the fault registers; CPACR; MPU_TYPE and MPU_CTRL; SFSR and SFAR; FPCCR and FPCAR.
const SYSTEM_REGISTERS: [AddressRange; 5] = [
    AddressRange::new(scs::CPUID, 0x40),
    AddressRange::new(scs::CPACR, 4),
    AddressRange::new(scs::MPU_TYPE, 8),
    AddressRange::new(scs::SFSR, 8),
    AddressRange::new(scs::FPCCR, 8),
];
/// Not dumped: reading these clears status bits, or disturbs register transfers, that the debugger relies on.
const DEBUG_REGISTERS: AddressRange = AddressRange::new(scs::DHCSR, 0x10);

pub struct Request<'a> {
    pub simulated: bool,
    /// More memory, such as external RAM or flash that the programs do not use.
    pub extra: &'a [AddressRange],
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Written {
    pub file_bytes: usize,
    pub regions: Vec<Saved>,
    pub peripheral_registers: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<AddressRange>,
    /// The chip's other cores that it holds too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_cores: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Saved {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub range: AddressRange,
}

/// What has been read from halted cores, and is not yet in a file.
#[derive(Default)]
pub struct Capture {
    description: Description,
    threads: Vec<Thread>,
    segments: Vec<Segment>,
    written: Written,
}

impl Capture {
    pub fn of(target: &mut dyn Target, programs: &Programs, chip: &Chip, request: &Request, job: &Job) -> Result<Self> {
        let (description, stack) = describe(target, programs, chip)?;
        let description = Description { simulated: request.simulated, ..description };
        let threads = threads(&stack, &description);
        let mut capture = Self { description, threads, ..Self::default() };
        capture.read_memory(target, chip, memory_ranges(programs, chip, &stack, request.extra)?, job)?;
        let (segments, count) = read_registers(target, chip, job)?;
        capture.segments.extend(segments);
        capture.written.peripheral_registers = count;
        Ok(capture)
    }

    /// Adds another core of the same chip. Memory that both see is held once.
    pub fn add_core(&mut self, target: &mut dyn Target, programs: &Programs, chip: &Chip, job: &Job) -> Result<()> {
        let (description, stack) = describe(target, programs, chip)?;
        let mut memory = memory_ranges(programs, chip, &stack, &[])?;
        let held: Vec<_> = self.written.regions.iter().map(|saved| saved.range).collect();
        memory.retain(|range| !held.iter().any(|held| held.intersection(*range) == Some(*range)));
        self.read_memory(target, chip, memory, job)?;
        let private = read_registers(target, chip, job)?.0.into_iter().filter(Segment::is_private);
        let private = private.map(|segment| (segment.address, hex::encode(segment.bytes))).collect();
        self.description.other_cores.push(Description {
            private,
            simulated: self.description.simulated,
            ..description
        });
        self.written.other_cores.push(chip.core().name.clone());
        Ok(())
    }

    fn read_memory(
        &mut self,
        target: &mut dyn Target,
        chip: &Chip,
        memory: Vec<AddressRange>,
        job: &Job,
    ) -> Result<()> {
        let total: u64 = memory.iter().map(|range| u64::from(range.length)).sum();
        let (mut segments, mut done) = (Vec::new(), 0);
        for range in memory {
            for offset in (0..range.length).step_by(CHUNK_BYTES as usize) {
                job.check()?;
                job.report("reading memory", done, Some(total));
                let chunk = AddressRange::new(range.start() + offset, CHUNK_BYTES.min(range.length - offset));
                if !append(target, &mut segments, chunk)? {
                    self.written.unreadable.push(chunk);
                }
                done += u64::from(chunk.length);
            }
        }
        self.written.regions.extend(segments.iter().map(|segment| Saved {
            name: chip.region_at(segment.address).map(|region| region.name.clone()),
            range: AddressRange::new(segment.address, segment.bytes.len() as u32),
        }));
        self.segments.extend(segments);
        Ok(())
    }

    pub fn write(self, path: &Path) -> Result<Written> {
        let file = elf_core::write(&self.description, &self.threads, &self.segments)?;
        files::write_atomically(path, &file)?;
        Ok(Written { file_bytes: file.len(), unreadable: joined(self.written.unreadable), ..self.written })
    }
}

fn describe(target: &mut dyn Target, programs: &Programs, chip: &Chip) -> Result<(Description, Stack)> {
    let mut machine = Machine::new(target, programs);
    let stack = Frame::halted(&mut machine).and_then(|frame| Stack::from_frame(&mut machine, frame, MAX_FRAMES))?;
    let mut description = Description {
        version: FORMAT_VERSION,
        device: Some(chip.name().into()),
        core: Some(chip.core().name.to_string()),
        reset_by_debugger: machine.target.was_reset_by_debugger(),
        images: programs.iter().map(|program| identity(program)).collect(),
        ..Description::default()
    };
    for register in CoreRegister::all() {
        let value = machine.register(register)?;
        description.registers.extend(value.map(|value| (register.to_string(), value)));
    }
    Ok((description, stack))
}

/// The boot vectors and the memory-mapped registers, with a count of the latter.
fn read_registers(target: &mut dyn Target, chip: &Chip, job: &Job) -> Result<(Vec<Segment>, usize)> {
    let (mut segments, mut count) = (Vec::new(), 0);
    if chip.region_at(0).is_none() {
        append(target, &mut segments, BOOT_VECTORS)?;
    }
    for run in register_runs(target, chip)? {
        job.check()?;
        if append(target, &mut segments, run)? {
            count += run.length as usize / 4;
            continue;
        }
        for offset in (0..run.length).step_by(4) {
            count += usize::from(append(target, &mut segments, AddressRange::new(run.start() + offset, 4))?);
        }
    }
    Ok((segments, count))
}

/// False if the range cannot be read.
fn append(target: &mut dyn Target, segments: &mut Vec<Segment>, range: AddressRange) -> Result<bool> {
    let mut bytes = vec![0; range.length as usize];
    if unless_unreadable(target.read(range.start(), &mut bytes))?.is_none() {
        return Ok(false);
    }
    match segments.last_mut().filter(|last| last.address.wrapping_add(last.bytes.len() as u32) == range.start()) {
        Some(last) => last.bytes.extend(bytes),
        None => segments.push(Segment { address: range.start(), bytes }),
    }
    Ok(true)
}

fn identity(program: &Program) -> ImageIdentity {
    ImageIdentity {
        file: program.path().file_name().unwrap_or_default().to_string_lossy().into_owned(),
        sha256: files::sha256_hex(program.bytes()),
        build_id: program.build_id().map(hex::encode),
    }
}

/// The core's registers. A core file cannot tell GDB the process stack pointer, so code that was interrupted on that
/// stack is given as a second thread.
fn threads(stack: &Stack, description: &Description) -> Vec<Thread> {
    let on_process_stack = |frame: &&Frame| {
        matches!(frame.reached, Reached::Interrupted { exc_return, .. } if exc_return.uses_process_stack())
            && frame.exception == Exception::THREAD
    };
    let frames = stack.frames.first().into_iter().chain(stack.frames.iter().find(on_process_stack));
    let thread = |frame: &Frame| {
        let single = |number: u8| {
            let is_live = frame.registers.fpu_is_live >> number & 1 == 1;
            let live = || description.registers.get(&CoreRegister::S(number).to_string()).copied().filter(|_| is_live);
            frame.registers.fpu[usize::from(number)].map(|slot| slot.value).or_else(live)
        };
        Thread {
            core: std::array::from_fn(|n| if n < 16 { frame.register(n) } else { frame.xpsr() }.unwrap_or(0)),
            fpu: (0..32).map(single).collect(),
        }
    };
    frames.map(thread).collect()
}

fn memory_ranges(programs: &Programs, chip: &Chip, stack: &Stack, extra: &[AddressRange]) -> Result<Vec<AddressRange>> {
    if let Some(effect) = extra.iter().find_map(|range| chip.read_side_effect(*range)) {
        return Err(Error::invalid_argument(format!("cannot dump {}: {}", effect.register, effect.effect)));
    }
    // A frame may be in flash that no program covers, such as a bootloader's or an erased one.
    let around_frames = stack.frames.iter().map(|frame| AddressRange::new((frame.pc & !3).saturating_sub(8), 16));
    let used: Vec<_> = programs.iter().flat_map(|program| load_ranges(program)).chain(around_frames).collect();
    let wanted = |region: &Region| match region.kind {
        RegionKind::Flash if !programs.is_empty() => {
            used.iter().filter_map(|range| range.intersection(region.range)).collect()
        }
        RegionKind::Flash if region.alias => Vec::new(),
        RegionKind::Flash | RegionKind::Ram | RegionKind::Eeprom => vec![region.range],
        _ => Vec::new(),
    };
    // Secure code uses memory at its Secure addresses.
    let view = |region: &Region| Some(Region { range: chip.secure_view(region.range)?, ..region.clone() });
    let mut secure: Vec<_> = chip.memory().iter().filter_map(view).collect();
    if !secure.iter().any(|region| used.iter().any(|range| range.overlaps(region.range))) {
        secure.clear();
    }
    let ranges = joined(chip.memory().iter().chain(&secure).flat_map(wanted).chain(extra.iter().copied()).collect());
    let total: u64 = ranges.iter().map(|range| u64::from(range.length)).sum();
    if total > MAX_IMAGE_BYTES as u64 / 2 {
        let message = format!("{total} bytes are too many for one dump; the limit is {}", MAX_IMAGE_BYTES / 2);
        return Err(Error::new(ErrorCode::LimitExceeded, message));
    }
    Ok(ranges)
}

/// Where a program is stored, initial values of variables included, in whole words.
fn load_ranges(program: &Program) -> Vec<AddressRange> {
    let Ok(file) = ElfFile32::<LittleEndian>::parse(program.bytes()) else { return Vec::new() };
    let loaded = file.elf_program_headers().iter().filter(|header| header.p_type(LittleEndian) == elf::PT_LOAD);
    let range = |header: &elf::ProgramHeader32<LittleEndian>| {
        let (start, length) = (header.p_paddr(LittleEndian), header.p_filesz(LittleEndian));
        AddressRange::new(start & !3, length.saturating_add(3 + (start & 3)) & !3)
    };
    loaded.map(range).collect()
}

/// Sorts the ranges, and merges those that touch or overlap.
fn joined(mut ranges: Vec<AddressRange>) -> Vec<AddressRange> {
    ranges.sort_unstable();
    let mut joined: Vec<AddressRange> = Vec::new();
    for range in ranges.into_iter().filter(|range| range.length > 0) {
        match joined.last_mut().filter(|last| last.end() >= range.start().into()) {
            Some(last) => {
                last.length = (last.end().max(range.end()) - u64::from(last.start())).min(u32::MAX.into()) as u32
            }
            None => joined.push(range),
        }
    }
    joined
}

/// The registers that are clocked and that reading does not change.
fn register_runs(target: &mut dyn Target, chip: &Chip) -> Result<Vec<AddressRange>> {
    let (mut words, mut disturbed) = (BTreeSet::new(), BTreeSet::new());
    for peripheral in chip.register_maps().flat_map(|map| map.peripherals()) {
        if chip.clock_is_on(peripheral.address, &mut |address| target.read_u32(address))? == Some(false) {
            continue;
        }
        for register in peripheral.registers().filter(|register| register.access != Access::WriteOnly) {
            let is_safe = register.read_effect().is_none() && !DEBUG_REGISTERS.contains(register.address());
            if is_safe { &mut words } else { &mut disturbed }.insert(register.address() & !3);
        }
    }
    let safe = words.difference(&disturbed).map(|address| AddressRange::new(*address, 4));
    let mut ranges: Vec<_> = safe.chain(SYSTEM_REGISTERS).collect();
    if target.register(CoreRegister::Msp.of(Security::Secure)).is_ok() {
        let non_secure = |range: AddressRange| AddressRange::new(range.start() + scs::NON_SECURE_ALIAS, range.length);
        ranges.extend(SYSTEM_REGISTERS.map(non_secure).into_iter().chain([AddressRange::new(scs::DSCSR, 4)]));
    }
    Ok(joined(ranges))
}
