//! Halting debug: the debugger's registers, debug events, stepping and vector catch (ARMv7-M, chapter C1).

use super::Write;
use super::dwt::Dwt;
use super::fpb::Fpb;
use super::itm::Itm;
use crate::cpu::exception::Exception;
use crate::cpu::registers::{bit, flag};
use crate::cpu::{Bus, Cpu, Master, Model, State};
use crate::memory::Memory;

pub const DFSR: u32 = 0xD30;
pub const DHCSR: u32 = 0xDF0;
const DCRSR: u32 = 0xDF4;
const DCRDR: u32 = 0xDF8;
pub const DEMCR: u32 = 0xDFC;
pub const DSCSR: u32 = 0xE08;
pub const DAUTHSTATUS: u32 = 0xFB8;

const DEBUG_KEY: u32 = 0xA05F;
const C_DEBUGEN: u32 = 1 << 0;
const C_HALT: u32 = 1 << 1;
const C_STEP: u32 = 1 << 2;
const C_MASKINTS: u32 = 1 << 3;
const C_SNAPSTALL: u32 = 1 << 5;

const VC_CORERESET: u32 = 1 << 0;
const VC_MMERR: u32 = 1 << 4;
const VC_NOCPERR: u32 = 1 << 5;
const VC_CHKERR: u32 = 1 << 6;
const VC_STATERR: u32 = 1 << 7;
const VC_BUSERR: u32 = 1 << 8;
const VC_INTERR: u32 = 1 << 9;
const VC_HARDERR: u32 = 1 << 10;
const VC_SFERR: u32 = 1 << 11;
const MON_EN: u32 = 1 << 16;
const MON_PEND: u32 = 17;
/// MON_EN, MON_STEP and MON_REQ, which unlike the rest do not outlast a system reset.
const MONITOR_BITS: u32 = 0x000D_0000;
const TRCENA: u32 = 1 << 24;

// The bits of the DSCSR.
const SBRSELEN: u32 = 0;
const SBRSEL: u32 = 1;
const CDS: u32 = 16;
const CDSKEY: u32 = 17;

// The causes in the DFSR.
const HALTED: u32 = 1 << 0;
const BKPT: u32 = 1 << 1;
pub const DWTTRAP: u32 = 1 << 2;
const VCATCH: u32 = 1 << 3;

/// For each configurable fault, the CFSR bits that each catch covers.
const FAULT_CATCHES: [(Exception, u32, u32); 8] = [
    (Exception::MEM_MANAGE, 0x0000_0003, VC_MMERR),
    (Exception::MEM_MANAGE, 0x0000_0038, VC_INTERR),
    (Exception::USAGE_FAULT, 0x0010_0000, VC_INTERR),
    (Exception::BUS_FAULT, 0x0000_0700, VC_BUSERR),
    (Exception::BUS_FAULT, 0x0000_3800, VC_INTERR),
    (Exception::USAGE_FAULT, 0x0007_0000, VC_STATERR),
    (Exception::USAGE_FAULT, 0x0008_0000, VC_NOCPERR),
    (Exception::USAGE_FAULT, 0x0300_0000, VC_CHKERR),
];

/// Everything that only a power-on reset clears.
#[derive(Clone, PartialEq)]
pub struct DebugBlocks {
    pub fpb: Fpb,
    pub dwt: Dwt,
    pub itm: Itm,
    /// The control bits of the DHCSR.
    control: u32,
    /// DCRDR.
    data: u32,
    register_ready: bool,
    /// DEMCR.
    exceptions: u32,
    /// The bits of the DSCSR that choose a security state for the debugger.
    bank_choice: u32,
    /// DFSR.
    causes: u32,
    /// DFSR bits of the events that will stop the core after this instruction.
    pub(super) arriving: u32,
    was_reset: bool,
    /// The instruction count when the DHCSR was last read.
    retired_when_read: u64,
    halts: u64,
}

impl DebugBlocks {
    pub fn new(model: Model) -> DebugBlocks {
        DebugBlocks {
            fpb: Fpb::new(model),
            dwt: Dwt::new(model),
            itm: Itm::default(),
            control: 0,
            data: 0,
            register_ready: true,
            exceptions: 0,
            bank_choice: 0,
            causes: 0,
            arriving: 0,
            was_reset: true,
            retired_when_read: 0,
            halts: 0,
        }
    }

    pub fn power_on(&mut self, model: Model) {
        *self = DebugBlocks { halts: self.halts, retired_when_read: self.retired_when_read, ..DebugBlocks::new(model) };
    }

    pub fn note_reset(&mut self) {
        self.was_reset = true;
        self.arriving = 0;
        // Only a vector catch keeps a core halted through a reset.
        self.control &= !C_HALT;
        self.exceptions &= !MONITOR_BITS;
    }

    #[inline(always)]
    pub fn trace_enabled(&self) -> bool {
        self.exceptions & TRCENA != 0
    }

    pub fn masks_interrupts(&self) -> bool {
        self.control & C_MASKINTS != 0
    }

    pub fn wants_step(&self) -> bool {
        self.control & (C_HALT | C_STEP) == C_STEP
    }

    /// Whether the debugger has asked for the Secure or the Non-secure registers, and not for the running code's.
    pub(super) fn chosen_bank(&self) -> Option<bool> {
        bit(self.bank_choice, SBRSELEN).then_some(bit(self.bank_choice, SBRSEL))
    }

    pub(super) fn can_halt(&self) -> bool {
        self.control & C_DEBUGEN != 0
    }
}

impl Cpu {
    /// How often the core has entered Debug state, steps included.
    pub fn halt_count(&self) -> u64 {
        self.debug.halts
    }

    /// Halts a core of the past, with the debug settings of the `present` one.
    pub(crate) fn halt_for_debugger_of(&mut self, present: &Cpu) {
        let past = std::mem::replace(&mut self.debug, present.debug.clone());
        self.debug.dwt.take_counter_of(&past.dwt);
        (self.debug.causes, self.debug.arriving) = (0, 0);
        self.halt(HALTED);
        self.refresh_guards();
    }

    /// Carries out a resume, step, halt or local reset that a debugger's write asked for.
    pub(in crate::cpu) fn obey_debugger(&mut self, bus: &mut Bus) {
        if self.trap.is_some() {
            self.settle(bus);
        }
        if self.state == State::Halted && self.debug.control & C_HALT == 0 {
            self.state = State::Running;
        }
        if self.debug.wants_step() && self.state != State::InReset {
            self.single_step(bus);
            self.debug.arriving |= if self.state == State::Halted { 0 } else { HALTED };
        }
        self.deliver_debug_events();
    }

    pub(in crate::cpu) fn deliver_debug_events(&mut self) {
        let requested = self.debug.control & C_HALT != 0 && !matches!(self.state, State::Halted | State::InReset);
        let causes = std::mem::take(&mut self.debug.arriving) | if requested { HALTED } else { 0 };
        if causes == 0 {
        } else if self.debug.can_halt() {
            self.halt(causes);
        } else if self.debug.exceptions & MON_EN != 0 {
            self.debug.causes |= causes;
            self.port.nvic.pend(Exception::DEBUG_MONITOR);
        }
    }

    pub(in crate::cpu) fn hit_breakpoint(&mut self) {
        self.debug.causes |= BKPT;
        if self.debug.can_halt() {
            self.halt(BKPT);
        } else if self.monitor_is_ready() {
            self.port.nvic.pend(Exception::DEBUG_MONITOR);
        } else {
            self.escalate_breakpoint();
        }
    }

    pub(in crate::cpu) fn monitor_is_ready(&self) -> bool {
        self.debug.exceptions & MON_EN != 0 && self.would_preempt(Exception::DEBUG_MONITOR)
    }

    pub(in crate::cpu) fn catch_reset(&mut self) {
        self.catch(VC_CORERESET);
        self.deliver_debug_events();
    }

    /// A fault that escalates is caught as a HardFault, not as what it was.
    pub(in crate::cpu) fn catch_vector(&mut self, exception: Exception) {
        let (number, secure) = (Exception(exception.number()), self.regs.secure);
        let faults = self.scb.banks[secure || number == Exception::BUS_FAULT && self.has_security].fault_status;
        if number == Exception::SECURE_FAULT {
            self.catch(VC_SFERR);
        } else if number == Exception::HARD_FAULT {
            let bad_vector = bit(self.scb.hard_fault_status, 1);
            self.catch(VC_HARDERR | if bad_vector { VC_INTERR } else { 0 });
        }
        for (fault, status, catch) in FAULT_CATCHES {
            if fault == number && faults & status != 0 {
                self.catch(catch);
            }
        }
    }

    pub(super) fn read_debug(&mut self, memory: &Memory, offset: u32, master: Master) -> u32 {
        let spinning = self.is_spinning(memory);
        let debug = &mut self.debug;
        match offset {
            DFSR => debug.causes,
            DHCSR => {
                // A core that reads this is running, and its count of instructions is not up to date.
                let retired = master == Master::Core
                    || std::mem::replace(&mut debug.retired_when_read, self.instructions) != self.instructions;
                let was_reset = std::mem::replace(&mut debug.was_reset, self.state == State::InReset);
                debug.control
                    | flag(debug.register_ready, 16)
                    | flag(self.state == State::Halted, 17)
                    | flag(matches!(self.state, State::Sleeping | State::DeepSleep), 18)
                    | flag(self.state == State::LockedUp, 19)
                    | flag(self.has_security, 20)
                    | flag(retired || spinning, 24)
                    | flag(was_reset, 25)
            }
            DCRDR => debug.data,
            DSCSR if self.has_security && master == Master::Debugger => debug.bank_choice | flag(self.regs.secure, CDS),
            // Every kind of debugging is allowed, in each security state that there is.
            DAUTHSTATUS if self.config.model.is_v8m() => 0x0F | if self.has_security { 0xF0 } else { 0 },
            DEMCR => debug.exceptions | flag(self.port.nvic.is_pending(Exception::DEBUG_MONITOR), MON_PEND),
            _ => 0,
        }
    }

    pub(super) fn write_debug(&mut self, Write { offset, value, .. }: Write, master: Master) {
        match offset {
            DFSR => self.debug.causes &= !value,
            DHCSR if value >> 16 == DEBUG_KEY => self.write_dhcsr(value, master),
            DCRSR => {
                // A running core never answers.
                self.debug.register_ready = self.state == State::Halted;
                match (self.debug.register_ready, bit(value, 16)) {
                    (true, true) => self.set_register(value & 0x7F, self.debug.data),
                    (true, false) => self.debug.data = self.register(value & 0x7F),
                    (false, _) => {}
                }
            }
            DCRDR => self.debug.data = value,
            DSCSR if self.has_security && master == Master::Debugger => {
                self.debug.bank_choice = value & 3;
                if self.state == State::Halted && !bit(value, CDSKEY) {
                    self.regs.select_stack(bit(value, CDS));
                }
            }
            DEMCR => {
                self.sync_cycle_counter();
                if self.is_v6m() {
                    self.debug.exceptions = value & (VC_CORERESET | VC_HARDERR | TRCENA);
                } else {
                    self.debug.exceptions =
                        value & (0x7F1 | MONITOR_BITS | TRCENA | if self.has_security { VC_SFERR } else { 0 });
                    self.port.nvic.set_pending(Exception::DEBUG_MONITOR, bit(value, MON_PEND));
                }
                self.refresh_guards();
            }
            _ => {}
        }
    }

    fn write_dhcsr(&mut self, value: u32, master: Master) {
        let could_halt = self.debug.can_halt();
        // Firmware cannot turn halting debug on or off.
        let enabled = if master == Master::Debugger { value & C_DEBUGEN != 0 } else { could_halt };
        let writable = C_HALT | C_STEP | C_MASKINTS | if self.is_v6m() { 0 } else { C_SNAPSTALL };
        self.debug.control = if enabled { C_DEBUGEN | value & writable } else { 0 };
    }

    fn catch(&mut self, catches: u32) {
        if self.debug.can_halt() && self.debug.exceptions & catches != 0 {
            self.debug.arriving |= VCATCH;
        }
    }

    fn halt(&mut self, causes: u32) {
        self.debug.halts += u64::from(self.state != State::Halted);
        self.debug.causes |= causes;
        self.debug.control |= C_HALT;
        self.debug.register_ready = true;
        self.state = State::Halted;
        self.port.end_run();
    }
}
