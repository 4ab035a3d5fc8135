//! Runs probe-rs's flash algorithms on the target, in few round trips.

use std::time::{Duration, Instant};

use probe_rs::config::{RawFlashAlgorithm, Target};
use probe_rs::flashing::FlashAlgorithm;
use probe_rs_target::TransferEncoding;

use super::loader::{Lender, Loader};
use super::plan::{Plan, Sector};
use super::routines::{CALLS, CODE, DIGEST, MAILBOX};
use super::sectors::{Digest, Rewrite};
use super::{external, geometry};
use crate::chip::{Chip, Family};
use crate::cortex_m::{Core, Guard, Purpose};
use crate::probe::Width;
use base::{Address, AddressRange, Error, ErrorCode, Job, Result};

/// Room for the routines and their list of calls.
const CONTROL_BYTES: u32 = 1152;
const MAX_CALLS: usize = 64;
/// The sizes to try for each of the two buffers: one fills while the other is programmed.
const BUFFER_SIZES: [u32; 6] = [16384, 8192, 4096, 2048, 1024, 512];
/// Added to the algorithm's own time limits, for a slow link or a busy host.
const SLACK: Duration = Duration::from_secs(5);

/// The last argument of an algorithm's `Init` and the only one of `UnInit`.
#[derive(Clone, Copy)]
enum Operation {
    Erase = 1,
    Program = 2,
    Verify = 3,
}

#[derive(Clone, Copy)]
struct Call {
    name: &'static str,
    function: u64,
    arguments: [u32; 3],
    limit_ms: u32,
}

/// An algorithm in the target's RAM, with our routines and buffers after it.
struct Loaded {
    index: usize,
    algorithm: FlashAlgorithm,
    routines: u32,
    buffer_size: u32,
    /// Whether it has made its memory readable, and not written since.
    is_open: bool,
}

pub struct Runner {
    /// False leaves writing to probe-rs's loader, and checksums to the host.
    pub is_enabled: bool,
    chip: Chip,
    guard: Guard,
    target: Target,
    core_name: String,
    /// A secure core reads a non-secure page as zeros, until the algorithm's `Init` has made every page secure.
    trustzone: bool,
    /// False for flash with ECC, which can read as blank and still refuse to be programmed.
    blank_is_erased: bool,
    loaded: Option<Loaded>,
    running: Vec<Call>,
}

impl Runner {
    pub fn new(chip: &Chip, guard: Guard, target: Target, trustzone: bool) -> Self {
        let (chip, core_name) = (chip.clone(), target.cores[chip.core_index()].name.clone());
        let blank_is_erased =
            matches!(chip.family(), Some(Family::F0 | Family::F1 | Family::F2 | Family::F3 | Family::F4 | Family::F7));
        let running = Vec::new();
        Self { is_enabled: true, chip, guard, target, core_name, trustzone, blank_is_erased, loaded: None, running }
    }

    /// Whether this is a plain algorithm that fits in RAM with our routines. Any other is left to probe-rs.
    pub fn can_run(&self, index: usize) -> bool {
        self.is_enabled && self.lay_out(index).is_some()
    }

    fn is_external(&self, index: usize) -> bool {
        external::is_external(
            &self.chip,
            self.target.flash_algorithms[index].flash_properties.address_range.start as u32,
        )
    }

    /// Makes the memory of `sector` readable. True if it is on the bus, and false if its loader must read it.
    pub fn open(&mut self, core: &mut Core, sector: &Sector) -> Result<bool> {
        if !sector.is_external && !self.trustzone {
            return Ok(true);
        }
        let loaded = self.load(core, sector.algorithm)?;
        let is_on_bus = loaded.algorithm.pc_read.is_none();
        if loaded.is_open {
            return Ok(is_on_bus);
        }
        let (name, [init, uninit]) = (loaded.algorithm.name.clone(), frame(&loaded.algorithm, Operation::Verify));
        let arguments = [sector.range.start(), 4, loaded.routines + CONTROL_BYTES];
        let verify = loaded.algorithm.pc_verify.filter(|_| sector.is_external);
        let verify = verify.map(|function| Call { name: "mapping", function, arguments, limit_ms: 0 });
        // Loaders differ in which of these maps their memory.
        for (step, call) in [init, verify, uninit].into_iter().enumerate() {
            if let Some(call) = call {
                self.start(core, vec![call])?;
                match self.finish(core) {
                    // `Verify` returns an address, which is no failure here.
                    Err(error) if step == 1 && error.code == ErrorCode::FlashFailed => {}
                    finished => finished?,
                }
            }
            let mut read = |address| core.read_sized(address, Width::Word);
            let is_open = match sector.is_external {
                true => !is_on_bus || external::is_mapped(&self.chip, sector.range.start(), &mut read)?,
                false => step == 2,
            };
            if is_open {
                self.loaded.iter_mut().for_each(|loaded| loaded.is_open = true);
                return Ok(is_on_bus);
            }
        }
        Err(failed(format!(
            "{name} does not map {}, so that memory can be neither compared nor verified",
            sector.range.address
        )))
    }

    /// Reads `range`, which lies within the sectors of `plan`.
    pub fn read(&mut self, link: &mut dyn Lender, plan: &Plan, range: AddressRange) -> Result<Vec<u8>> {
        let Some(sector) = plan.sector_at(range.start()) else { return link.read(range) };
        if self.open(&mut link.core()?, sector)? {
            return link.read(range);
        }
        let (core, mut bytes) = (&mut link.core()?, vec![0; range.length as usize]);
        let Loaded { algorithm, routines, buffer_size, .. } = self.load(core, sector.algorithm)?;
        let (function, buffer, size) =
            (algorithm.pc_read.unwrap_or_default(), routines + CONTROL_BYTES, *buffer_size as usize);
        for (address, part) in (range.start()..).step_by(size).zip(bytes.chunks_mut(size)) {
            let arguments = [address, part.len() as u32, buffer];
            self.start(core, vec![Call { name: "reading", function, arguments, limit_ms: 0 }])?;
            self.finish(core)?;
            core.read(buffer, part)?;
        }
        Ok(bytes)
    }

    /// Resets the chip if a loader for external flash has run. It may have changed clocks, pins and caches.
    fn undo_external(&mut self, core: &mut Core) -> Result<()> {
        if self.loaded.as_ref().is_some_and(|loaded| self.is_external(loaded.index)) {
            self.finish(core)?;
            self.loaded = None;
            core.reset_and_halt()?;
        }
        Ok(())
    }

    /// Makes the next call load the algorithm again, after something else has used the RAM.
    pub fn unload(&mut self) {
        self.loaded = None;
        self.running.clear();
    }

    pub fn digests(&mut self, core: &mut Core, algorithm: usize, blocks: &[AddressRange]) -> Result<Vec<Digest>> {
        let routines = self.load(core, self.loaded.as_ref().map_or(algorithm, |loaded| loaded.index))?.routines;
        let mut digests = Vec::new();
        for blocks in blocks.chunks(MAX_CALLS) {
            // Each checksum overwrites its own entry in the list of calls, which the routine has already read.
            let calls = blocks.iter().zip((routines + CALLS..).step_by(16)).map(|(block, entry)| Call {
                name: "the checksum",
                function: (routines + DIGEST).into(),
                arguments: [block.start(), block.length / 4, entry],
                limit_ms: 100,
            });
            self.start(core, calls.collect())?;
            self.finish(core)?;
            let entries = core.read_words(routines + CALLS, 4 * blocks.len())?;
            digests.extend(entries.chunks(4).map(|entry| Digest([entry[0], entry[1]])));
        }
        Ok(digests)
    }

    fn erase(&mut self, core: &mut Core, rewrite: &Rewrite) -> Result<()> {
        if rewrite.is_blank && self.blank_is_erased && !rewrite.sector.is_external {
            return Ok(());
        }
        let algorithm = &self.load(core, rewrite.sector.algorithm)?.algorithm;
        tracing::info!(sector = %rewrite.sector.range, "erasing");
        let erase = Call {
            name: "erasing",
            function: algorithm.pc_erase_sector,
            arguments: [rewrite.sector.range.start(), 0, 0],
            limit_ms: algorithm.flash_properties.erase_sector_timeout,
        };
        let calls = framed(algorithm, Operation::Erase, vec![erase]);
        self.start(core, calls)
    }

    fn program(&mut self, core: &mut Core, rewrite: &Rewrite, is_last: bool, buffer: &mut u32) -> Result<()> {
        let Loaded { algorithm, routines, buffer_size, .. } = self.load(core, rewrite.sector.algorithm)?;
        let (algorithm, buffers, buffer_size) = (algorithm.clone(), routines + CONTROL_BYTES, *buffer_size);
        tracing::info!(sector = %rewrite.sector.range, "programming");
        let page_size = algorithm.flash_properties.page_size;
        let word = geometry::checked_word(&self.chip).filter(|_| !rewrite.sector.is_external);
        let mut pages: Vec<_> = rewrite.runs(page_size, word.unwrap_or(page_size)).collect();
        if is_last {
            pages.reverse();
        }
        let mut rest = &pages[..];
        while !rest.is_empty() {
            let ends = rest.iter().take(MAX_CALLS - 2).scan(0usize, |end, (_, bytes)| {
                *end += bytes.len();
                Some(*end)
            });
            let pages;
            (pages, rest) = rest.split_at(ends.take_while(|end| *end <= buffer_size as usize).count());
            *buffer ^= 1;
            let start = buffers + *buffer * buffer_size;
            let bytes: Vec<u8> = pages.iter().flat_map(|(_, bytes)| bytes.iter().copied()).collect();
            core.write(self.guard.permit(start, bytes.len(), Purpose::Upkeep)?, &bytes)?;
            let calls = pages.iter().scan(start, |source, (address, bytes)| {
                let length = bytes.len() as u32;
                Some(Call {
                    name: "programming",
                    function: algorithm.pc_program_page,
                    arguments: [*address, length, std::mem::replace(source, *source + length)],
                    limit_ms: algorithm.flash_properties.program_page_timeout,
                })
            });
            self.start(core, framed(&algorithm, Operation::Program, calls.collect()))?;
        }
        Ok(())
    }

    fn lay_out(&self, index: usize) -> Option<Loaded> {
        let raw = &self.target.flash_algorithms[index];
        let page_size = raw.flash_properties.page_size;
        let is_plain = raw.data_load_address.is_none()
            && (raw.pc_read.is_none() || self.is_external(index))
            && raw.rtt_location.is_none()
            && raw.transfer_encoding.unwrap_or_default() == TransferEncoding::Raw
            && page_size > 0
            && page_size.is_multiple_of(4);
        BUFFER_SIZES.into_iter().filter(|size| is_plain && *size >= page_size).find_map(|buffer_size| {
            // probe-rs places the code, the stack and a page buffer. A huge page makes room for our routines and buffers.
            let mut roomy: RawFlashAlgorithm = raw.clone();
            roomy.flash_properties.page_size = CONTROL_BYTES + 2 * buffer_size;
            roomy.stack_size = Some(raw.stack_size.unwrap_or(0).max(1024));
            let mut algorithm =
                FlashAlgorithm::assemble_from_raw_with_core(&roomy, &self.core_name, &self.target).ok()?;
            algorithm.flash_properties.page_size = page_size;
            Some(Loaded {
                index,
                routines: *algorithm.page_buffers.first()? as u32,
                algorithm,
                buffer_size,
                is_open: false,
            })
        })
    }

    fn load(&mut self, core: &mut Core, index: usize) -> Result<&Loaded> {
        if self.loaded.as_ref().is_none_or(|loaded| loaded.index != index) {
            self.finish(core)?;
            self.undo_external(core)?;
            let name = &self.target.flash_algorithms[index].name;
            let loaded = self
                .lay_out(index)
                .ok_or_else(|| failed(format!("{name} does not fit in the RAM of {}", self.chip.name())))?;
            let Loaded { algorithm, routines, .. } = &loaded;
            let mut words = algorithm.instructions.clone();
            words.resize((routines - algorithm.load_address as u32) as usize / 4, 0);
            words.extend(CODE.as_chunks().0.iter().map(|[low, high]| u32::from(*low) | u32::from(*high) << 16));
            let address = algorithm.load_address as u32;
            tracing::info!(name = algorithm.name, at = %Address(address), words = words.len(), "loading a flash algorithm");
            core.flush()?;
            let permit = self.guard.permit(address, 4 * words.len(), Purpose::Upkeep)?;
            if core.write_and_read_back(permit, &words)? != words {
                return Err(failed(format!("the RAM at {} does not hold the flash algorithm", Address(address))));
            }
            const THUMB: u32 = 1 << 24;
            let registers = [(9, algorithm.static_base as u32), (13, algorithm.stack_top as u32), (16, THUMB)];
            core.set_registers(self.guard.permit_registers(Purpose::Upkeep)?, &registers)?;
            self.loaded = Some(loaded);
        }
        self.loaded.as_ref().ok_or_else(|| failed("no flash algorithm is loaded".into()))
    }

    /// Starts `calls` as soon as those before them have finished, and does not wait for them.
    fn start(&mut self, core: &mut Core, calls: Vec<Call>) -> Result<()> {
        self.finish(core)?;
        let Some(Loaded { routines, .. }) = self.loaded else { return Ok(()) };
        let entries = calls.iter().flat_map(|call| call.arguments.into_iter().chain([call.function as u32 | 1]));
        let words: Vec<u32> = [u32::MAX, 0].into_iter().chain(entries).chain([0; 4]).collect();
        let permit = self.guard.permit(routines + MAILBOX, 4 * words.len(), Purpose::Upkeep)?;
        core.call(self.guard.permit_registers(Purpose::Upkeep)?, routines, permit, &words)?;
        self.running = calls;
        Ok(())
    }

    /// Waits for the calls that are running, and checks that each has run and succeeded.
    fn finish(&mut self, core: &mut Core) -> Result<()> {
        let calls = std::mem::take(&mut self.running);
        let Some(Loaded { routines, .. }) = self.loaded.as_ref().filter(|_| !calls.is_empty()) else { return Ok(()) };
        let limit = SLACK + Duration::from_millis(calls.iter().map(|call| u64::from(call.limit_ms)).sum());
        let started = Instant::now();
        loop {
            let overdue = started.elapsed() > limit;
            core.observe_until_halted()?;
            if core.is_halted() {
                break;
            } else if overdue || core.is_locked_up() {
                core.halt()?;
                return Err(failed(format!("the flash algorithm did not finish within {} s", limit.as_secs())));
            } else if !core.is_batched() {
                std::thread::sleep((started.elapsed() / 2).clamp(Duration::from_millis(2), Duration::from_millis(50)));
            }
        }
        let mailbox = core.read_words(routines + MAILBOX, 2)?;
        let entries_read = (mailbox[1].wrapping_sub(routines + CALLS) / 16) as usize;
        match (mailbox[0], calls.get(entries_read.wrapping_sub(1))) {
            (0, None) if entries_read == calls.len() + 1 => Ok(()),
            (code, Some(call)) => {
                Err(failed(format!("{} at {} failed with code {code}", call.name, Address(call.arguments[0]))))
            }
            _ => Err(failed("a reset or a fault interrupted the flash algorithm".into())),
        }
    }
}

impl Loader for Runner {
    fn write(&mut self, link: &mut dyn Lender, rewrites: &[Rewrite], job: &Job) -> Result<()> {
        let core = &mut link.core()?;
        let total: u64 = rewrites.iter().map(|rewrite| u64::from(rewrite.image_bytes)).sum();
        let (mut done, mut buffer) = (0, 0);
        let [first, rest @ ..] = rewrites else { return Ok(()) };
        self.undo_external(core)?;
        self.loaded.iter_mut().for_each(|loaded| loaded.is_open = false);
        self.erase(core, first)?;
        for rewrite in rest.iter().chain([first]) {
            if job.is_cancelled() {
                return self.finish(core).and(job.check());
            }
            job.report(format!("writing {}", rewrite.sector.range.address), done, Some(total + 1));
            if rewrite.sector != first.sector {
                self.erase(core, rewrite)?;
            }
            self.program(core, rewrite, rewrite.sector == first.sector, &mut buffer)?;
            done += u64::from(rewrite.image_bytes);
        }
        self.finish(core)?;
        // A cache that the loader has switched on must not answer for flash when it is verified.
        self.undo_external(core)
    }
}

/// The algorithm's `Init` and `UnInit`, where it has them.
fn frame(algorithm: &FlashAlgorithm, operation: Operation) -> [Option<Call>; 2] {
    let call =
        |name, function: Option<u64>, arguments| Some(Call { name, function: function?, arguments, limit_ms: 0 });
    let flash = algorithm.flash_properties.address_range.start as u32;
    let init = call("unlocking flash", algorithm.pc_init, [flash, 0, operation as u32]);
    [init, call("locking flash", algorithm.pc_uninit, [operation as u32, 0, 0])]
}

fn framed(algorithm: &FlashAlgorithm, operation: Operation, calls: Vec<Call>) -> Vec<Call> {
    let [init, uninit] = frame(algorithm, operation);
    init.into_iter().chain(calls).chain(uninit).collect()
}

fn failed(message: String) -> Error {
    Error::new(ErrorCode::FlashFailed, message)
}
