//! Memory access through one access port, on any probe.

use std::time::{Duration, Instant};

use probe_rs::architecture::arm::memory::ArmMemoryInterface;
use probe_rs::architecture::arm::{ArmDebugInterface, ArmError, FullyQualifiedApAddress};
use self_cell::{MutBorrow, self_cell};

use super::dap::{MemoryAp, SharedClient};
use super::{LinkError, Op, Width, link_error};
use crate::chip::cortex_m::scs::CPUID;
use crate::settings::Savings;
use base::{Error, ErrorCode, Means, Result};

/// How long an [`Op::Await`] reads from the host before it gives up.
const AWAIT_PATIENCE: Duration = Duration::from_millis(100);

type Memory<'a> = Box<dyn ArmMemoryInterface + 'a>;

self_cell!(
    /// Making a memory interface costs several round trips, so it is kept together with the probe that it borrows.
    struct Held {
        owner: MutBorrow<Box<dyn ArmDebugInterface>>,
        #[not_covariant]
        dependent: Memory,
    }
);

pub struct Port {
    held: Held,
    batches: Option<MemoryAp>,
    savings: Savings,
    operations: u64,
    broken: Option<Error>,
}

impl Port {
    /// On failure the interface comes back, so that another access port can be tried.
    pub fn open(
        interface: Box<dyn ArmDebugInterface>,
        ap: &FullyQualifiedApAddress,
        client: Option<SharedClient>,
        savings: Savings,
    ) -> Result<Self, (Box<dyn ArmDebugInterface>, Error)> {
        let held = Held::try_new_or_recover(MutBorrow::new(interface), |owner| owner.borrow_mut().memory_interface(ap))
            .map_err(|(owner, cause)| (owner.into_inner(), link_error(&cause)))?;
        let mut port = Self { held, batches: None, savings, operations: 0, broken: None };
        if let (Some(client), Ok(index), Savings::All) = (client, ap.ap_v1(), savings) {
            match port.with_memory(|memory| memory.generic_status()) {
                Ok(csw) => port.batches = Some(MemoryAp::new(client, index, csw.into())),
                Err(error) => return Err((port.into_interface(), error)),
            }
        }
        Ok(port)
    }

    pub fn into_interface(self) -> Box<dyn ArmDebugInterface> {
        self.held.into_owner().into_inner()
    }

    /// Whether several operations cost no more than one, so that reading ahead is free.
    pub fn is_batched(&self) -> bool {
        self.batches.is_some()
    }

    /// None unless the port is batched.
    pub fn packet_size(&self) -> Option<usize> {
        self.batches.as_ref().map(MemoryAp::packet_size)
    }

    /// The operations so far that went through probe-rs's driver. Each costs an ST-Link two USB exchanges.
    #[cfg(feature = "internals")]
    pub fn operations(&self) -> u64 {
        self.operations
    }

    /// Why the link is unusable, once it is.
    pub fn broken(&self) -> Option<&Error> {
        self.broken.as_ref()
    }

    /// Marks the link as broken, when what looked like a bus fault turns out to be a failure of the link.
    pub fn give_up(&mut self, why: &Error) {
        self.broken.get_or_insert(why.clone());
    }

    /// Clears the broken state, after an error that a reset is expected to cause.
    pub fn forgive(&mut self) {
        self.broken.take_if(|error| error.code == ErrorCode::TargetUnreachable);
    }

    /// Runs `ops` in order, and returns the words read. Writes have reached the chip when it returns.
    pub fn run(&mut self, ops: &[Op]) -> Result<Vec<u32>> {
        let result = match &mut self.batches {
            Some(batches) => batches.run(ops),
            None => {
                let (merge, count) = (self.savings != Savings::None, &mut self.operations);
                self.held.with_dependent_mut(|_, memory| run_singly(&mut **memory, ops, merge, count))
            }
        };
        // A wait that runs out is how a running core is polled, and is no failure.
        if result.as_ref().is_err_and(|cause| !matches!(cause, ArmError::Timeout)) {
            tracing::info!(batched = self.is_batched(), "these accesses failed: {}", Op::summary(ops));
        }
        self.note(result)
    }

    pub fn read_word(&mut self, address: u32) -> Result<u32> {
        Ok(self.run(&[Op::Read(address)])?[0])
    }

    pub fn write_word(&mut self, address: u32, value: u32) -> Result<()> {
        self.run(&[Op::Write(address, value)]).map(drop)
    }

    /// The word at `address`, as soon as `bits` are set in it where the probe can wait for that by itself.
    pub fn read_awaiting(&mut self, address: u32, bits: u32) -> Result<Option<u32>> {
        if !self.is_batched() {
            return self.read_word(address).map(Some);
        }
        match self.run(&[Op::Await { address, bits }, Op::Read(address)]) {
            Err(error) if error.code == ErrorCode::Timeout => Ok(None),
            words => Ok(Some(words?[0])),
        }
    }

    /// Lends probe-rs's own interface, for its chip-specific sequences and SWO.
    pub fn with_memory<T>(
        &mut self,
        work: impl FnOnce(&mut dyn ArmMemoryInterface) -> Result<T, ArmError>,
    ) -> Result<T> {
        // probe-rs caches the CSW's access size, and a batch may have changed it. Reading a word restores it.
        if self.is_batched() {
            self.run(&[Op::Read(CPUID)])?;
        }
        let result = self.held.with_dependent_mut(|_, memory| {
            let value = work(&mut **memory)?;
            memory.flush().map(|()| value)
        });
        self.note(result)
    }

    /// Lends the probe's side of the link, for work that makes no memory access of ours.
    pub fn with_interface<T>(
        &mut self,
        work: impl FnOnce(&mut dyn ArmDebugInterface) -> Result<T, ArmError>,
    ) -> Result<T> {
        let result = self.held.with_dependent_mut(|_, memory| {
            let interface = memory.get_arm_debug_interface()?;
            let value = work(interface)?;
            interface.flush().map(|()| value)
        });
        self.note(result)
    }

    fn note<T>(&mut self, result: Result<T, ArmError>) -> Result<T> {
        result.map_err(|cause| match cause {
            ArmError::Timeout => Error::new(ErrorCode::Timeout, "the core did not respond in time").hint_by(
                Means::Reset,
                "It may be held in reset, or have no clock. Connect with under_reset: true, or reset it.",
            ),
            cause => {
                let kind = LinkError::of(&cause);
                let error = kind.explain(&cause);
                if kind != LinkError::Refused {
                    self.broken = Some(error.clone());
                }
                error
            }
        })
    }
}

/// Runs operations one at a time through probe-rs. With `merge`, a ready flag and the data near it are one read.
fn run_singly(
    memory: &mut dyn ArmMemoryInterface,
    mut ops: &[Op],
    merge: bool,
    count: &mut u64,
) -> Result<Vec<u32>, ArmError> {
    let mut words = Vec::new();
    while let Some(op) = ops.split_off_first() {
        *count += 1;
        match *op {
            Op::Read(address) | Op::ReadNarrow(address, Width::Word) => {
                words.push(memory.read_word_32(address.into())?)
            }
            Op::ReadNarrow(address, Width::Half) => words.push(memory.read_word_16(address.into())?.into()),
            Op::ReadNarrow(address, Width::Byte) => words.push(memory.read_word_8(address.into())?.into()),
            Op::Write(address, value) | Op::WriteNarrow(address, Width::Word, value) => {
                memory.write_word_32(address.into(), value)?;
            }
            Op::WriteNarrow(address, Width::Half, value) => memory.write_word_16(address.into(), value as u16)?,
            Op::WriteNarrow(address, Width::Byte, value) => memory.write_word_8(address.into(), value as u8)?,
            Op::ReadBlock(address, length) => {
                let start = words.len();
                words.resize(start + length, 0);
                memory.read_32(address.into(), &mut words[start..])?;
            }
            Op::WriteBlock(address, block) => memory.write_32(address.into(), block)?,
            Op::Await { address, bits } => {
                let merged = match ops.first() {
                    Some(Op::Read(next)) if merge && next.wrapping_sub(address) < 12 => {
                        Some((next - address) as usize / 4)
                    }
                    _ => None,
                };
                let (mut block, started) = (vec![0; merged.unwrap_or(0) + 1], Instant::now());
                loop {
                    let overdue = started.elapsed() > AWAIT_PATIENCE;
                    memory.read_32(address.into(), &mut block)?;
                    if block[0] & bits == bits {
                        break;
                    } else if overdue {
                        return Err(ArmError::Timeout);
                    }
                    *count += 1;
                }
                if let Some(index) = merged {
                    words.push(block[index]);
                    ops = &ops[1..];
                }
            }
        }
    }
    memory.flush()?;
    Ok(words)
}
