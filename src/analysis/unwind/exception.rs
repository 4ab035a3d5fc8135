//! Exceptions, and the frames that the core stacks on entering one.

use super::security::Banks;
use super::{End, Frame, Machine, Reached};
use crate::analysis::value::{FrameRegisters, Slot};
use crate::chip::Chip;
use crate::chip::cortex_m::scs::{CFSR, FPCAR, FPCCR, NON_SECURE_ALIAS, SFAR, SFSR};
use crate::chip::cortex_m::{CoreRegister, Security};
use base::Result;
use thumb::{ItState, Operation};

const STACKING_ERRORS: u32 = 1 << 4 | 1 << 12;
const STACK_LIMIT_HIT: u32 = 1 << 20;
/// AUVIOL and SFARVALID.
const SECURE_MEMORY_HIT: u32 = 1 << 3 | 1 << 6;
const LAZY_STATE_PENDING: u32 = 1;
const SECURE_FPU: u32 = 1 << 26;

/// The registers of the basic frame, which ends with xPSR.
const STACKED: [usize; 7] = [0, 1, 2, 3, 12, 14, 15];
const BASIC_BYTES: u32 = 32;
const FPU_BYTES: u32 = 72;
/// Armv8-M may put a signature, a spare word and r4 to r11 below the basic frame.
const CALLEE_BYTES: u32 = 40;
const WAS_PADDED: u32 = 1 << 9;
/// Bits 20 and 21 are left out, since Armv8-M uses them.
const XPSR_RESERVED: u32 = 0x00C0_0000;

/// An exception number, as in IPSR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exception(pub u16);

impl Exception {
    pub const THREAD: Self = Self(0);
    /// All that a Non-secure function sees of the Secure handler that called it.
    const HIDDEN: Self = Self(1);
    pub const NMI: Self = Self(2);
    pub const HARD_FAULT: Self = Self(3);
    const SV_CALL: Self = Self(11);
    pub const PEND_SV: Self = Self(14);
    /// For frames that were found without their status register.
    pub const UNKNOWN: Self = Self(511);

    pub fn from_xpsr(xpsr: u32) -> Self {
        Self((xpsr & 0x1FF) as u16)
    }

    pub fn is_fault(self) -> bool {
        (3..=7).contains(&self.0)
    }

    /// Kernels switch tasks in SVCall, PendSV and SysTick.
    pub fn may_switch_tasks(self) -> bool {
        matches!(self.0, 11 | 14 | 15)
    }

    pub fn irq(self) -> Option<u32> {
        self.0.checked_sub(16).map(u32::from)
    }

    /// Such as "HardFault", or "USART2 (IRQ 38)".
    pub fn name(self, chip: Option<&Chip>) -> String {
        const FROM_NMI: [&str; 6] = ["NMI", "HardFault", "MemManage", "BusFault", "UsageFault", "SecureFault"];
        match (self.0, self.irq()) {
            _ if self == Self::UNKNOWN => "an interrupt".into(),
            (_, Some(irq)) => match chip.and_then(|chip| chip.interrupt_name(irq)) {
                Some(name) => format!("{name} (IRQ {irq})"),
                None => format!("IRQ {irq}"),
            },
            _ if self == Self::HIDDEN => "a Secure exception".into(),
            (number @ 2..=7, _) => FROM_NMI[usize::from(number) - 2].into(),
            (11, _) => "SVCall".into(),
            (12, _) => "DebugMonitor".into(),
            (14, _) => "PendSV".into(),
            (15, _) => "SysTick".into(),
            (number, _) => format!("exception {number}"),
        }
    }
}

/// What a handler finds in the link register: where the interrupted registers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExcReturn(u32);

impl ExcReturn {
    pub fn new(link: u32) -> Option<Self> {
        // Bit 1 is reserved, which rules out the link register's reset value.
        (link & 0xFFFF_FF82 == 0xFFFF_FF80).then_some(Self(link))
    }

    /// For a basic frame on the process stack.
    pub const fn to_task() -> Self {
        Self(0xFFFF_FFFD)
    }

    /// Reconstructs EXC_RETURN for the frame at `address`, after a handler overwrote it. FPCAR tells the frame's size.
    pub(super) fn deduce(machine: &mut Machine, address: u32, process_stack: bool) -> Result<Self> {
        let has_fpu_state = machine.device_word(FPCAR)? == Some(address.wrapping_add(BASIC_BYTES));
        Ok(Self(0xFFFF_FFE9 | u32::from(process_stack) << 2 | u32::from(!has_fpu_state) << 4))
    }

    pub fn uses_process_stack(self) -> bool {
        self.0 & 1 << 2 != 0
    }

    pub fn has_fpu_state(self) -> bool {
        self.0 & 1 << 4 == 0
    }

    /// Secure code's r4 to r11 are stacked for a Non-secure handler, and stay there for a Secure one chained to it.
    fn has_callee_state(self) -> bool {
        self.frame_state() == Security::Secure && (self.crosses_security_state() || self.0 & 1 << 5 == 0)
    }

    pub(super) fn returns_to_thread(self) -> bool {
        self.0 & 1 << 3 != 0
    }

    pub(super) fn on_stack(self, process: bool) -> Self {
        Self(self.0 & !(1 << 2) | u32::from(process) << 2)
    }

    /// Before Armv8-M, this and the handler's state read as Secure.
    pub fn frame_state(self) -> Security {
        Security::from_bit(self.0 & 1 << 6 != 0)
    }

    pub(super) fn handler_state(self) -> Security {
        Security::from_bit(self.0 & 1 != 0)
    }

    pub fn crosses_security_state(self) -> bool {
        self.frame_state() != self.handler_state()
    }

    /// The size of the stacked frame, without padding.
    pub fn frame_bytes(self) -> u32 {
        BASIC_BYTES + FPU_BYTES * u32::from(self.has_fpu_state()) + CALLEE_BYTES * u32::from(self.has_callee_state())
    }
}

impl Frame {
    /// The frame that the core stacked at `address`. `preserved` gives the registers that it does not stack.
    pub fn unstacked(
        machine: &mut Machine,
        address: u32,
        exc_return: ExcReturn,
        preserved: FrameRegisters,
    ) -> Result<Option<Self>> {
        let mut registers = preserved;
        let Some(words) = machine.words(address, exc_return.frame_bytes() / 4)? else { return Ok(None) };
        let mut slots = (address..).step_by(4).zip(words).map(|(home, value)| Slot::saved(value, home));
        if exc_return.has_callee_state() {
            for (number, slot) in (4..12).zip(slots.by_ref().skip(2)) {
                registers.core[number] = Some(slot);
            }
        }
        for number in STACKED {
            registers.core[number] = slots.next();
        }
        registers.xpsr = slots.next();
        let (Some(pc), Some(xpsr)) = (&registers.core[15], &registers.xpsr) else { return Ok(None) };
        let (pc, xpsr) = (pc.value, xpsr.value);

        let mut size = exc_return.frame_bytes() + if xpsr & WAS_PADDED == 0 { 0 } else { 4 };
        registers.fpu[..16].fill(None);
        registers.fpu_is_live &= 0xFFFF_0000;
        if exc_return.has_fpu_state()
            && let Some(control) = machine.device_word(FPCCR)?
        {
            let reserved_at = address + exc_return.frame_bytes() - FPU_BYTES;
            if control & LAZY_STATE_PENDING != 0 && machine.device_word(FPCAR)? == Some(reserved_at) {
                registers.fpu_is_live |= 0xFFFF;
            } else {
                registers.fpu[..16].fill_with(|| slots.next());
            }
            if control & SECURE_FPU != 0 && exc_return.frame_state() == Security::Secure {
                size += 16 * 4;
            }
        }
        registers.core[13] = Some(Slot::computed(address + size));
        let exception = Exception::from_xpsr(xpsr);
        Ok(Some(Self { pc: pc & !1, reached: Reached::Stopped, cfa: None, registers, exception }))
    }

    /// Whether the unstacked xPSR is a value that the core could have pushed.
    pub fn has_possible_status(&self) -> bool {
        let is_non_secure = matches!(self.reached, Reached::Interrupted { exc_return, .. }
            if exc_return.frame_state() == Security::NonSecure);
        self.xpsr().is_some_and(|xpsr| xpsr & XPSR_RESERVED == 0)
            && !matches!(self.exception.0, 8..=10 | 13)
            && (self.exception != Exception::HIDDEN || is_non_secure)
    }

    /// Whether the unstacked words look like a real exception frame, and not like other data.
    pub fn looks_interrupted(&self, machine: &Machine) -> bool {
        let pc_is_even = self.register(15).is_some_and(|pc| pc & 1 == 0);
        self.has_possible_status() && !self.left_thumb_state() && pc_is_even && machine.is_code(self.pc)
    }
}

/// The frame that a handler interrupted. `entry` is the state in which the handler began.
pub(super) fn interrupted(machine: &mut Machine, entry: &Frame, exc_return: ExcReturn) -> Result<Result<Frame, End>> {
    interrupted_across(machine, &mut Banks::default(), entry, exc_return)
}

/// Like [`interrupted`], in a walk that may already have crossed between security states.
pub(super) fn interrupted_across(
    machine: &mut Machine,
    banks: &mut Banks,
    entry: &Frame,
    exc_return: ExcReturn,
) -> Result<Result<Frame, End>> {
    let (sp, exc_return) = match banks.leave_handler(machine, entry, exc_return)? {
        Ok(found) => found,
        Err(end) => return Ok(Err(end)),
    };
    let failed = End::StackingFailed { sp, exc_return };
    if entry.exception.is_fault() && stacking_failed(machine, sp, exc_return)? {
        return Ok(Err(failed));
    }
    let reached = Reached::Interrupted { by: entry.exception, exc_return };
    let frame = Frame::unstacked(machine, sp, exc_return, entry.registers.clone())?;
    Ok(frame.map(|frame| Frame { reached, ..frame }).filter(Frame::has_possible_status).ok_or(failed))
}

/// Like [`interrupted`], for a handler in assembler that overwrote the link register with a call.
pub(super) fn interrupted_without_link(
    machine: &mut Machine,
    banks: Banks,
    entry: &Frame,
) -> Result<Result<Frame, End>> {
    let mut parked = Err(End::ReturnAddressLost);
    for (process, sp) in [(false, entry.sp()), (true, machine.register(CoreRegister::Psp)?)] {
        let Some(sp) = sp else { continue };
        let exc_return = ExcReturn::deduce(machine, sp, process)?;
        let Ok(frame) = interrupted_across(machine, &mut banks.clone(), entry, exc_return)? else { continue };
        if !frame.looks_interrupted(machine) && !super::Arrival::of(machine, &frame)?.is_explained() {
            continue;
        }
        // A kernel starts its first task with an `svc`, whose frame then stays on top of the main stack for ever.
        let before = machine.instruction(frame.pc.wrapping_sub(2), ItState::OUTSIDE)?;
        let follows_svc = before.is_some_and(|before| matches!(before.operation, Operation::SupervisorCall(_)));
        if process || !follows_svc || entry.exception == Exception::SV_CALL {
            return Ok(Ok(frame));
        }
        parked = Ok(frame);
    }
    Ok(parked)
}

fn stacking_failed(machine: &mut Machine, sp: u32, exc_return: ExcReturn) -> Result<bool> {
    let mut status = machine.device_word(CFSR)?.unwrap_or(0);
    let mut limit = if exc_return.uses_process_stack() { CoreRegister::Psplim } else { CoreRegister::Msplim };
    if exc_return.frame_state() == Security::NonSecure && machine.security()? == Some(Security::Secure) {
        let is_near = |address: u32| address.wrapping_sub(sp) < exc_return.frame_bytes();
        if machine.device_word(SFSR)?.is_some_and(|flags| flags & SECURE_MEMORY_HIT == SECURE_MEMORY_HIT)
            && machine.device_word(SFAR)?.is_some_and(is_near)
        {
            return Ok(true);
        }
        status |= machine.device_word(CFSR + NON_SECURE_ALIAS)?.unwrap_or(0);
        limit = limit.of(Security::NonSecure);
    }
    if status & STACK_LIMIT_HIT != 0 {
        // When the frame does not fit either, the core leaves the stack pointer at its limit.
        let limit = machine.register(limit)?;
        return Ok(limit.is_none_or(|limit| sp <= limit));
    }
    Ok(status & STACKING_ERRORS != 0)
}
