//! Memory access through one access port, on any probe.

use probe_rs::architecture::arm::memory::ArmMemoryInterface;
use probe_rs::architecture::arm::{ArmDebugInterface, ArmError, FullyQualifiedApAddress};
use self_cell::{MutBorrow, self_cell};

use super::dap::{MemoryAp, SharedClient};
use super::singly::Singly;
use super::st_link::{Attributes, StLink};
use super::{LinkError, Op, link_error};
use crate::chip::cortex_m::scs::CPUID;
use crate::settings::Savings;
use base::{Error, ErrorCode, Means, Result};

/// The ROM table, which every Cortex-M has, and whose reading changes nothing.
const ROM_TABLE: u32 = 0xE00F_F000;

type Memory<'a> = Box<dyn ArmMemoryInterface + 'a>;

self_cell!(
    /// Making a memory interface costs several round trips, so it is kept together with the probe that it borrows.
    struct Held {
        owner: MutBorrow<Box<dyn ArmDebugInterface>>,
        #[not_covariant]
        dependent: Memory,
    }
);

/// What a port needs to know of the probe that it goes through.
#[derive(Clone)]
pub struct Carrier {
    /// There when the probe speaks CMSIS-DAP through our own code.
    pub client: Option<SharedClient>,
    pub khz: u32,
    pub savings: Savings,
}

pub struct Port {
    held: Held,
    batches: Option<MemoryAp>,
    singly: Singly,
    broken: Option<Error>,
}

impl Port {
    /// On failure the interface comes back, so that another access port can be tried.
    pub fn open(
        interface: Box<dyn ArmDebugInterface>,
        ap: &FullyQualifiedApAddress,
        Carrier { client, khz, savings }: Carrier,
    ) -> Result<Self, (Box<dyn ArmDebugInterface>, Error)> {
        let saves = savings != Savings::None;
        let singly = Singly::new(saves, khz, interface.try_dap_probe().is_none().then(|| StLink::new(saves)));
        let held = Held::try_new_or_recover(MutBorrow::new(interface), |owner| owner.borrow_mut().memory_interface(ap))
            .map_err(|(owner, cause)| (owner.into_inner(), link_error(&cause)))?;
        let mut port = Self { held, batches: None, singly, broken: None };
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

    /// Whether each debug register costs one command, as on an ST-Link, so that it pays to skip a ready flag.
    pub fn is_banked(&self) -> bool {
        self.singly.st_link.as_ref().is_some_and(StLink::uses_banks)
    }

    /// On a banked port: whether the last [`Op::Await`] had no need to wait.
    pub fn was_prompt(&self) -> bool {
        self.is_banked() && self.singly.was_prompt
    }

    /// Gives every later access these attributes. probe-rs sees to that on any probe but an ST-Link.
    pub fn require(&mut self, attributes: Attributes) -> Result<()> {
        let Some(st_link) = &mut self.singly.st_link else { return Ok(()) };
        let result = self.held.with_dependent_mut(|_, memory| st_link.require(&mut **memory, attributes));
        self.note(result)
    }

    /// Whether the wires carry 256 transfers at this clock, and patterns in both directions. No memory is written.
    pub fn holds_its_clock(&mut self) -> Result<bool> {
        const TAR: u64 = 0x04;
        const PATTERN: u32 = 0x55AA_F0CC;
        self.lend();
        let carried = self.held.with_dependent_mut(|_, memory| {
            let ap = memory.fully_qualified_address();
            if ap.ap_v1().is_ok() {
                let interface = memory.get_arm_debug_interface()?;
                interface.write_raw_ap_register(&ap, TAR, PATTERN)?;
                if interface.read_raw_ap_register(&ap, TAR)? != PATTERN {
                    return Ok(false);
                }
            }
            self.singly.run(&mut **memory, &[Op::ReadBlock(ROM_TABLE, 256)]).map(|_| true)
        });
        match carried.as_ref().err().map(|cause| LinkError::of(cause)) {
            Some(LinkError::Silent | LinkError::Garbled) => Ok(false),
            Some(LinkError::Refused) => Ok(true),
            _ => self.note(carried),
        }
    }

    /// None unless the port is batched.
    pub fn packet_size(&self) -> Option<usize> {
        self.batches.as_ref().map(MemoryAp::packet_size)
    }

    /// The operations so far that went through probe-rs's driver. Each costs an ST-Link two USB exchanges.
    #[cfg(feature = "internals")]
    pub fn operations(&self) -> u64 {
        self.singly.operations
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
            None => self.held.with_dependent_mut(|_, memory| self.singly.run(&mut **memory, ops)),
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
        self.lend();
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

    /// Forgets what the access port's registers hold, before other code changes them.
    fn lend(&mut self) {
        self.singly.st_link.iter_mut().for_each(StLink::forget);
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
