//! An interpreter for the Cortex-M0 to M33, with the private peripheral bus as the core and a debugger see it.
//!
//! It follows the ARMv6-M, ARMv7-M and ARMv8-M Architecture Reference Manuals. A [`Cpu`] is only the core's own
//! state. Whenever it runs, it borrows memory and the rest of the chip as a [`Bus`].
//!
//! Speed comes from doing little per instruction. Each is decoded once, into a handler and its operands. The inner
//! loop checks one deadline, and whatever needs attention (an interrupt, a fault, a halt) moves that deadline to zero.
//! Loops whose outcome is known are skipped, and hot code is translated into the host's.

mod access;
mod bare;
mod bus;
mod cache;
mod checked;
mod code_cache;
mod config;
mod data_cache;
mod exception;
mod execute;
mod fpu;
mod lines;
mod meaning;
mod ppb;
mod protection;
mod registers;
mod run;
mod schedule;
mod security;
mod skip;
mod special;
mod spy;
mod trace;
#[cfg_attr(not(all(feature = "translation", target_os = "linux", target_arch = "x86_64")), path = "untranslated.rs")]
mod translate;

pub use crate::memory::Size;
pub use access::FailedStore;
pub use bare::BareCore;
pub use bus::{Access, Bus, BusError, Devices, Master, Port};
pub use cache::{Cache, CachedMemory, Shortcuts, Starts};
pub(crate) use checked::Scene;
pub use config::{Boot, Config, Model};
pub use schedule::{Runner, Schedule, Tally, TaskStack};
pub(crate) use spy::Written;
pub use spy::{Deed, Doer, Hit, Watch};
pub use trace::{Trace, TraceEntry, TraceKind};

use data_cache::DataCache;
use exception::{Fault, Nvic};
use fpu::Fpu;
use ppb::{DebugBlocks, Mpu, Sau, Scb, SysTick};
use registers::Registers;
use security::Banked;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Sleeping,
    DeepSleep,
    Halted,
    LockedUp,
    InReset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reset {
    PowerOn,
    /// Leaves the debug blocks as they are.
    System,
}

/// Work that an instruction leaves to the outer loop.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trap {
    Fault(Fault),
    Breakpoint,
    SupervisorCall,
    ExceptionReturn(u32),
    /// AIRCR.VECTRESET, which resets the core alone.
    LocalReset,
}

#[derive(Clone, PartialEq)]
pub struct Cpu {
    pub port: Port,
    config: Config,
    boot: Boot,
    /// TrustZone was on at the last reset.
    has_security: bool,
    /// The CSW of the access port through which the debugger reaches the core.
    debug_csw: u32,
    regs: Registers,
    state: State,
    /// The core went to sleep with `wfe`, not `wfi`.
    awaits_event: bool,
    trap: Option<Trap>,
    /// A DWT comparator on the PC or the cycle count must see each instruction.
    checks_code: bool,
    /// A watchpoint must see some loads and stores.
    checks_data: bool,
    /// The lines that the cache holds open must be checked again.
    protection_changed: bool,
    /// When the error of a buffered store reaches the core.
    buffered_fault_due: Option<u64>,
    pub(crate) failed_store: Option<FailedStore>,
    reset_requested: bool,
    clocked_in_sleep: bool,
    /// Cycles in which SysTick was stopped.
    stopped_cycles: u64,
    /// Cycles in which the cycle counter was stopped.
    gated_cycles: u64,
    instructions: u64,
    fpu: Fpu,
    scb: Scb,
    systick: Banked<SysTick>,
    mpu: Banked<Mpu>,
    sau: Sau,
    data_cache: DataCache,
    debug: DebugBlocks,
}

impl Cpu {
    /// A core that is held in reset.
    pub fn new(config: Config) -> Cpu {
        Cpu {
            port: Port::new(Nvic::new(&config, false)),
            config,
            boot: Boot::default(),
            has_security: false,
            debug_csw: 0,
            regs: Registers::default(),
            state: State::InReset,
            awaits_event: false,
            trap: None,
            checks_code: false,
            checks_data: false,
            protection_changed: false,
            buffered_fault_due: None,
            failed_store: None,
            reset_requested: false,
            clocked_in_sleep: false,
            stopped_cycles: 0,
            gated_cycles: 0,
            instructions: 0,
            fpu: Fpu::new(false),
            scb: Scb::new(config.model),
            systick: Banked::default(),
            mpu: Banked::new(Mpu::new(&config)),
            sau: Sau::default(),
            data_cache: DataCache::new(&config),
            debug: DebugBlocks::new(config.model),
        }
    }

    /// Takes effect at the next reset.
    pub fn set_boot(&mut self, boot: Boot) {
        self.boot = boot;
    }

    pub fn has_trustzone(&self) -> bool {
        self.has_security
    }

    /// Gives the attributes of the debugger's next accesses, as the MEM-AP's CSW holds them.
    pub fn set_debug_csw(&mut self, csw: u32) {
        self.debug_csw = csw;
    }

    /// Starts from the vector table that [`Boot`] names.
    pub fn reset(&mut self, bus: &mut Bus, kind: Reset) {
        self.hold_in_reset();
        if kind == Reset::PowerOn {
            self.debug.power_on(self.config.model);
        }
        self.data_cache.provide_store(&mut bus.memory);
        bus.memory.cache.clear();
        self.refresh_guards();
        self.follow_regime(bus.memory.cache);
        self.state = State::Running;
        self.scb.banks[self.has_security].vector_table = self.boot.vector_table;
        let vector = |index: u32| {
            bus.memory.read(self.boot.vector_table.wrapping_add(4 * index), Size::Word).unwrap_or(u32::MAX)
        };
        let (stack, entry) = (vector(0), vector(1));
        self.regs.set_sp(stack);
        self.regs.jump(entry);
        self.record(bus, TraceKind::Reset);
        self.catch_reset();
    }

    /// Holds the core in reset until the next [`Cpu::reset`].
    pub fn hold_in_reset(&mut self) {
        self.state = State::InReset;
        self.regs = Registers::default();
        self.has_security = self.boot.trustzone && self.is_v8m();
        self.regs.select_stack(self.has_security);
        self.port.nvic = Nvic::new(&self.config, self.has_security);
        self.fpu = Fpu::new(self.has_security);
        self.scb = Scb::new(self.config.model);
        self.systick = Banked::default();
        self.mpu = Banked::new(Mpu::new(&self.config));
        self.sau = Sau::default();
        self.data_cache = DataCache::new(&self.config);
        (self.trap, self.buffered_fault_due, self.reset_requested) = (None, None, false);
        self.failed_store = None;
        self.debug.note_reset();
    }

    /// Whether AIRCR.SYSRESETREQ was written. The chip then resets itself and the core.
    pub fn take_reset_request(&mut self) -> bool {
        std::mem::take(&mut self.reset_requested)
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// Keeps the core's clock, and so the cycle counter, running during sleep.
    pub fn set_clocked_in_sleep(&mut self, on: bool) {
        self.clocked_in_sleep = on;
    }

    /// Instructions completed, counting those that failed their condition and those of skipped loops.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    fn is_v6m(&self) -> bool {
        self.config.model.is_v6m()
    }

    pub fn is_v8m(&self) -> bool {
        self.config.model.is_v8m()
    }

    fn has_fpu(&self) -> bool {
        self.config.model.has_fpu()
    }

    fn record(&self, bus: &mut Bus, kind: TraceKind) {
        if let Some(trace) = &mut bus.trace {
            trace.record(TraceEntry { address: self.regs.pc, kind });
        }
    }

    /// Chooses between the fast and the checked paths, after a change to what must be checked.
    fn refresh_guards(&mut self) {
        let dwt = self.debug.trace_enabled().then_some(&self.debug.dwt);
        self.checks_code = dwt.is_some_and(|dwt| dwt.watches_execution());
        self.checks_data = dwt.is_some_and(|dwt| dwt.watches_data());
        self.protection_changed = true;
        self.port.attend();
    }
}
