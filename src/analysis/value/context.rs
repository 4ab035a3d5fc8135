//! What values are read through: the programs, a target, and perhaps a frame.

use std::collections::HashSet;

use super::{FrameContext, Slot, Value};
use crate::analysis::Target;
use crate::analysis::expr::Expression;
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Programs, Variable};
use base::{Address, AddressRange, Error, ErrorCode, Result};

/// Says what reading these addresses would do, if anything, such as "reading USART2.DR takes a received byte".
pub type SideEffects<'a> = &'a dyn Fn(AddressRange) -> Option<String>;

pub struct Context<'a> {
    pub programs: &'a Programs,
    pub target: &'a mut dyn Target,
    /// `None` while the core runs, when only static storage can be read.
    pub frame: Option<&'a FrameContext>,
    pub(super) side_effects: Option<SideEffects<'a>>,
    /// A copy of the aggregate that is being shown, so that its members cost no more reads and are of one moment.
    pub(super) window: Option<(u32, Vec<u8>)>,
    /// Set while only the type of an expression is wanted.
    pub(super) is_dry: bool,
    notes: Vec<String>,
}

pub struct NamedValue {
    pub name: String,
    pub value: Value,
}

impl<'a> Context<'a> {
    pub fn new(programs: &'a Programs, target: &'a mut dyn Target, frame: Option<&'a FrameContext>) -> Self {
        Self { programs, target, frame, side_effects: None, window: None, is_dry: false, notes: Vec::new() }
    }

    /// Without this, a peripheral's registers are read only when one is named.
    #[must_use]
    pub fn knowing(self, side_effects: SideEffects<'a>) -> Self {
        Self { side_effects: Some(side_effects), ..self }
    }

    /// What the reader should know about the values read so far.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(in crate::analysis) fn note(&mut self, note: String) {
        if !self.is_dry && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Runs `work` for its type alone: every scalar reads as 1.
    pub(in crate::analysis) fn dry<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.is_dry, true);
        let result = work(self);
        self.is_dry = before;
        result
    }

    /// A variable with static storage, such as `xTickCount` or `tasks.c::xTickCount`, whatever the frame.
    pub fn global(&mut self, name: &str) -> Result<Value> {
        let frame = self.frame.take();
        let value = Expression::parse(name).and_then(|name| name.evaluate(self));
        self.frame = frame;
        value
    }

    pub fn arguments(&mut self) -> Vec<NamedValue> {
        self.variables(Variable::is_parameter)
    }

    /// Innermost block first, without those that an inner one hides.
    pub fn locals(&mut self) -> Vec<NamedValue> {
        self.variables(|variable| !variable.is_parameter() && !variable.is_artificial())
    }

    fn variables(&mut self, is_wanted: impl Fn(&Variable) -> bool) -> Vec<NamedValue> {
        let Some(frame) = self.frame else { return Vec::new() };
        let Some(function) = frame.functions(self.programs).into_iter().next() else { return Vec::new() };
        let mut seen = HashSet::new();
        let wanted =
            function.variables(frame.lookup_pc()).into_iter().filter(|v| is_wanted(v) && seen.insert(v.name()));
        wanted.map(|variable| NamedValue { name: variable.name(), value: self.variable(&variable) }).collect()
    }

    /// Whether reading `address` may do something.
    pub(super) fn is_peripheral(&self, address: u32) -> bool {
        let is_device = matches!(address, 0x4000_0000..0x6000_0000 | 0xa000_0000..0xc000_0000 | 0xe000_0000..);
        // Backup SRAM lies among the peripherals, and a linker script may place variables there.
        is_device && self.programs.program_at(address).is_none()
    }

    /// Whether a pointer to `address` may be followed unasked. A display may be mapped on the external bus.
    pub(super) fn is_plain_memory(&self, address: u32) -> bool {
        matches!(address, 1..0x4000_0000) || (address != 0 && self.programs.program_at(address).is_some())
    }

    pub(super) fn read(&mut self, address: u32, buffer: &mut [u8]) -> Result<()> {
        let copied = self
            .window
            .as_ref()
            .and_then(|(start, bytes)| bytes.get(address.checked_sub(*start)? as usize..)?.get(..buffer.len()));
        if let Some(bytes) = copied {
            buffer.copy_from_slice(bytes);
            return Ok(());
        }
        let range = AddressRange::new(address, buffer.len() as u32);
        if range.end() > 1 << 32 {
            return Err(Error::new(
                ErrorCode::MemoryUnreadable,
                format!("{} is at the end of memory", Address(address)),
            ));
        }
        if let Some(effect) = self.side_effects.filter(|_| self.is_peripheral(address)).and_then(|effect| effect(range))
        {
            self.note(effect);
        }
        self.target.read(address, buffer)
    }

    /// A register as it is in `frame`.
    pub(super) fn slot(&mut self, frame: Option<&FrameContext>, register: CoreRegister) -> Result<Slot> {
        let lost = || unavailable(format!("optimized out: {register} was not saved"));
        let Some(registers) = frame.map(|frame| &frame.registers) else {
            return self.target.register(register).map(Slot::live);
        };
        let known = match register {
            CoreRegister::R(number) => match registers.core.get(usize::from(number)) {
                Some(None) if registers.core_is_live >> number & 1 == 1 => None,
                slot => Some(slot.copied().flatten().ok_or_else(lost)?),
            },
            CoreRegister::Xpsr => return registers.xpsr.ok_or_else(lost),
            CoreRegister::S(number) => match registers.fpu.get(usize::from(number)) {
                Some(None) if registers.fpu_is_live >> number & 1 == 1 => None,
                slot => Some(slot.copied().flatten().ok_or_else(lost)?),
            },
            _ => None,
        };
        known.map_or_else(|| self.target.register(register).map(Slot::live), Ok)
    }
}

/// A value that cannot be had at this point of the program.
pub(super) fn unavailable(reason: impl Into<String>) -> Error {
    Error::new(ErrorCode::ValueUnavailable, reason)
}

pub(super) const OPTIMIZED_OUT: &str = "optimized out";

pub(super) fn optimized_out() -> Error {
    unavailable(OPTIMIZED_OUT)
}

/// An operation that the value's type does not allow.
pub(super) fn misuse(message: String) -> Error {
    Error::new(ErrorCode::InvalidExpression, message).hint("code_lookup shows a name's type and members.")
}
