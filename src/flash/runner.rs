//! Runs probe-rs's flash algorithms on the target, in few round trips.

use std::time::{Duration, Instant};

use probe_rs::config::{RawFlashAlgorithm, Target};
use probe_rs::flashing::FlashAlgorithm;
use probe_rs_target::TransferEncoding;

use super::loader::{Lender, Loader};
use super::routines::{CALLS, CODE, DIGEST, MAILBOX};
use super::sectors::{Digest, Rewrite};
use crate::chip::{Chip, Family};
use crate::cortex_m::{Core, Guard, Purpose};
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
}

pub struct Runner {
    guard: Guard,
    target: Target,
    core_name: String,
    enabled: bool,
    /// False for flash with ECC, which can read as blank and still refuse to be programmed.
    blank_is_erased: bool,
    loaded: Option<Loaded>,
    running: Vec<Call>,
}

impl Runner {
    pub fn new(chip: &Chip, guard: Guard, target: Target, enabled: bool) -> Self {
        let core_name = target.cores[chip.core_index()].name.clone();
        let blank_is_erased =
            matches!(chip.family(), Some(Family::F0 | Family::F1 | Family::F2 | Family::F3 | Family::F4 | Family::F7));
        Self { guard, target, core_name, enabled, blank_is_erased, loaded: None, running: Vec::new() }
    }

    /// Whether this is a plain algorithm that fits in RAM with our routines. Any other is left to probe-rs.
    pub fn can_run(&self, index: usize) -> bool {
        self.enabled && self.lay_out(index).is_some()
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
        if rewrite.is_blank && self.blank_is_erased {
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
        let mut pages: Vec<_> = rewrite.pages(page_size).collect();
        if is_last {
            pages.reverse();
        }
        for pages in pages.chunks((MAX_CALLS - 2).min((buffer_size / page_size) as usize)) {
            *buffer ^= 1;
            let start = buffers + *buffer * buffer_size;
            let bytes: Vec<u8> = pages.iter().flat_map(|(_, bytes)| bytes.iter().copied()).collect();
            core.write(self.guard.permit(start, bytes.len(), Purpose::Upkeep)?, &bytes)?;
            let calls =
                pages.iter().zip((start..).step_by(page_size as usize)).map(|((address, bytes), source)| Call {
                    name: "programming",
                    function: algorithm.pc_program_page,
                    arguments: [*address, bytes.len() as u32, source],
                    limit_ms: algorithm.flash_properties.program_page_timeout,
                });
            self.start(core, framed(&algorithm, Operation::Program, calls.collect()))?;
        }
        Ok(())
    }

    fn lay_out(&self, index: usize) -> Option<Loaded> {
        let raw = &self.target.flash_algorithms[index];
        let page_size = raw.flash_properties.page_size;
        let is_plain = raw.data_load_address.is_none()
            && raw.pc_read.is_none()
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
            Some(Loaded { index, routines: *algorithm.page_buffers.first()? as u32, algorithm, buffer_size })
        })
    }

    fn load(&mut self, core: &mut Core, index: usize) -> Result<&Loaded> {
        if self.loaded.as_ref().is_none_or(|loaded| loaded.index != index) {
            self.finish(core)?;
            let loaded = self.lay_out(index).ok_or_else(|| failed("the flash algorithm does not fit in RAM".into()))?;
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
        self.finish(core)
    }
}

/// Puts the algorithm's `Init` before `calls` and its `UnInit` after them.
fn framed(algorithm: &FlashAlgorithm, operation: Operation, calls: Vec<Call>) -> Vec<Call> {
    let call =
        |name, function: Option<u64>, arguments| Some(Call { name, function: function?, arguments, limit_ms: 0 });
    let flash = algorithm.flash_properties.address_range.start as u32;
    let init = call("unlocking flash", algorithm.pc_init, [flash, 0, operation as u32]);
    let uninit = call("locking flash", algorithm.pc_uninit, [operation as u32, 0, 0]);
    init.into_iter().chain(calls).chain(uninit).collect()
}

fn failed(message: String) -> Error {
    Error::new(ErrorCode::FlashFailed, message)
}
