//! Frames, stacks, and why a stack ends.

use std::fmt;
use std::sync::Arc;

use super::{ExcReturn, Exception, Machine};
use crate::analysis::value::{FrameContext, FrameRegisters, Slot};
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Location, Programs};
use base::{Address, Error, Result};

/// How many callers a frame's context carries, for arguments known only by their value on entry.
const CONTEXT_CALLERS: usize = 7;
const THUMB_STATE: u32 = 1 << 24;

/// One activation of a real function. Functions inlined into it share the frame.
#[derive(Clone)]
pub struct Frame {
    /// The next instruction to run in this frame.
    pub pc: u32,
    pub reached: Reached,
    /// The stack pointer from before the function was called.
    pub cfa: Option<u32>,
    pub registers: FrameRegisters,
    /// The exception that this frame is handling.
    pub exception: Exception,
}

/// How control left a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reached {
    /// The core, or its task, stopped here.
    Stopped,
    Call,
    /// It left by the tail call at `pc`.
    Jump,
    Interrupted {
        by: Exception,
        exc_return: ExcReturn,
    },
}

#[derive(Clone)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub end: End,
}

/// Why there is no further frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Outermost,
    FrameLimit,
    Running,
    LockedUp,
    NoUnwindInformation(u32),
    /// The program counter is not in code, and nothing shows how it got there.
    OutsideCode(u32),
    ReturnAddressLost,
    BadReturnAddress(u32),
    StackUnreadable(u32),
    StackOutOfOrder,
    /// The core could not save the interrupted registers at `sp`.
    StackingFailed {
        sp: u32,
        exc_return: ExcReturn,
    },
    OtherSecurityState,
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Outermost => write!(f, "reached the outermost frame"),
            Self::FrameLimit => write!(f, "reached the limit on frames"),
            Self::Running => write!(f, "the core is running"),
            Self::LockedUp => write!(f, "the core locked up, which loses its program counter"),
            Self::NoUnwindInformation(pc) => write!(f, "no loaded ELF file says how to unwind from {}", Address(pc)),
            Self::OutsideCode(pc) => write!(f, "{} is not in the code of a loaded ELF file", Address(pc)),
            Self::ReturnAddressLost => write!(f, "the last function did not keep its return address"),
            Self::BadReturnAddress(link) => {
                write!(f, "the return address {} follows no call, so the stack may be corrupt", Address(link))
            }
            Self::StackUnreadable(address) => write!(f, "the stack cannot be read at {}", Address(address)),
            Self::StackOutOfOrder => write!(f, "the next frame is not above this one, so the stack may be corrupt"),
            Self::StackingFailed { sp, .. } => {
                write!(f, "the interrupted registers are not on the stack at {}", Address(sp))
            }
            Self::OtherSecurityState => {
                write!(f, "the next frame is in the other TrustZone state, whose stack pointer cannot be read")
            }
        }
    }
}

impl Frame {
    /// The frame that a halted core is in, with all its integer registers.
    pub fn halted(machine: &mut Machine) -> Result<Self> {
        Self::halted_from(machine, 0)
    }

    /// Like [`Frame::halted`], but leaves r0 to r12 until they are needed: each costs a USB probe two round trips.
    pub fn halted_lazily(machine: &mut Machine) -> Result<Self> {
        Self::halted_from(machine, 13)
    }

    fn halted_from(machine: &mut Machine, first: usize) -> Result<Self> {
        let core_is_live = (1 << first) - 1;
        let mut registers = FrameRegisters { core_is_live, fpu_is_live: u32::MAX, ..FrameRegisters::default() };
        let pc = machine.target.register(CoreRegister::PC)?;
        for (number, slot) in (0..).zip(&mut registers.core).skip(first) {
            *slot = machine.register(CoreRegister::R(number))?.map(Slot::live);
        }
        let xpsr = machine.register(CoreRegister::Xpsr)?;
        registers.xpsr = xpsr.map(Slot::live);
        let exception = Exception::from_xpsr(xpsr.unwrap_or(0));
        Ok(Self { pc: pc & !1, reached: Reached::Stopped, cfa: None, registers, exception })
    }

    pub fn register(&self, number: usize) -> Option<u32> {
        self.registers.core.get(number)?.as_ref().map(|slot| slot.value)
    }

    /// Like [`Frame::register`], but also reads one that has been left in the core.
    pub fn fetch(&self, machine: &mut Machine, number: usize) -> Result<Option<Slot>> {
        match self.registers.core.get(number) {
            Some(None) if self.registers.core_is_live >> number & 1 == 1 => {
                Ok(machine.register(CoreRegister::R(number as u8))?.map(Slot::live))
            }
            slot => Ok(slot.copied().flatten()),
        }
    }

    pub(super) fn with_all_registers(&self, machine: &mut Machine) -> Result<Self> {
        let mut whole = self.clone();
        for (number, slot) in whole.registers.core.iter_mut().enumerate() {
            *slot = self.fetch(machine, number)?;
        }
        Ok(whole)
    }

    pub fn sp(&self) -> Option<u32> {
        self.register(13)
    }

    pub fn lr(&self) -> Option<u32> {
        self.register(14)
    }

    pub fn xpsr(&self) -> Option<u32> {
        self.registers.xpsr.as_ref().map(|slot| slot.value)
    }

    /// Whether a branch to an even address has asked for Arm state, which Cortex-M lacks.
    pub fn left_thumb_state(&self) -> bool {
        self.xpsr().is_some_and(|xpsr| xpsr & THUMB_STATE == 0)
    }

    pub fn is_caller(&self) -> bool {
        self.reached == Reached::Call
    }

    /// An address inside the instruction that this frame is at. A return address may already be in the next function.
    pub fn lookup_pc(&self) -> u32 {
        self.pc.wrapping_sub(self.is_caller().into())
    }

    /// One for each inlined function and the real one, innermost first.
    pub fn locations(&self, programs: &Programs) -> Vec<Location> {
        programs.frame_locations(self.pc, self.is_caller())
    }
}

impl Stack {
    pub fn empty(end: End) -> Self {
        Self { frames: Vec::new(), end }
    }

    /// The frames from `index` outwards.
    #[must_use]
    pub fn outward_from(&self, index: usize) -> Self {
        Self { frames: self.frames.iter().skip(index).cloned().collect(), end: self.end }
    }

    /// Whether thread mode, running or interrupted, is on the process stack.
    pub fn thread_uses_process_stack(&self, machine: &mut Machine) -> Result<bool> {
        let thread = self.frames.iter().find(|frame| frame.exception == Exception::THREAD);
        Ok(match (thread.map(|frame| frame.reached), self.end) {
            (Some(Reached::Interrupted { exc_return, .. }), _) | (None, End::StackingFailed { exc_return, .. }) => {
                exc_return.uses_process_stack()
            }
            (Some(_), _) => machine.register(CoreRegister::Control)?.is_some_and(|control| control & 2 != 0),
            (None, _) => false,
        })
    }

    /// What evaluating variables needs of the real frame `index`.
    pub fn context(&self, index: usize, inline_depth: usize) -> Option<FrameContext> {
        Some(FrameContext { inline_depth, ..self.context_with_callers(index, CONTEXT_CALLERS)? })
    }

    fn context_with_callers(&self, index: usize, callers: usize) -> Option<FrameContext> {
        let frame = self.frames.get(index)?;
        let has_caller = callers > 0 && self.frames.get(index + 1).is_some_and(Frame::is_caller);
        Some(FrameContext {
            pc: frame.pc,
            is_return_address: frame.is_caller(),
            inline_depth: 0,
            registers: frame.registers.clone(),
            cfa: frame.cfa,
            future: None,
            caller: has_caller.then(|| self.context_with_callers(index + 1, callers - 1)).flatten().map(Arc::new),
        })
    }

    /// The context of a frame as a stack trace numbers them, counting inlined functions.
    pub fn numbered_context(&self, programs: &Programs, number: usize) -> Result<FrameContext> {
        let mut first = 0;
        for (index, frame) in self.frames.iter().enumerate() {
            let count = frame.locations(programs).len();
            if let Some(context) = (number < first + count).then(|| self.context(index, number - first)).flatten() {
                return Ok(context);
            }
            first += count;
        }
        Err(Error::invalid_argument(format!("there is no frame {number}: the stack has {first} ({})", self.end))
            .hint("A stack trace numbers the frames from 0."))
    }
}
