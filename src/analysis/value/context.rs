//! What values are read through: the programs, a target, and perhaps a frame.

use std::collections::HashSet;

use super::{FrameContext, Slot, Value};
use crate::analysis::expr::Expression;
use crate::analysis::{Call, Returned, Target};
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Programs, Variable};
use base::{Address, AddressRange, Error, ErrorCode, Means, Result};

/// How often a 64-bit value is read before we give up on seeing its upper half stand still.
const WIDE_READ_ATTEMPTS: usize = 4;

pub struct Context<'a> {
    pub programs: &'a Programs,
    pub target: &'a mut dyn Target,
    /// `None` while the core runs, when only static storage can be read.
    pub frame: Option<&'a FrameContext>,
    /// Whether the expressions are the user's own. See [`Context::for_user`].
    pub(super) is_for_user: bool,
    /// Whether a variable has been looked for in the frame.
    pub(super) has_used_frame: bool,
    /// The address and bytes of the struct or array being shown. Its members are taken from this one read.
    pub(super) window: Option<(u32, Vec<u8>)>,
    /// Set while only the type of an expression is wanted, as in `sizeof`. Nothing is read then.
    pub(super) is_dry: bool,
    /// How many containers are being seen through, which in damaged types could be endless.
    pub(super) nesting: usize,
    notes: Vec<String>,
}

pub struct NamedValue {
    pub name: String,
    pub value: Value,
}

impl<'a> Context<'a> {
    pub fn new(programs: &'a Programs, target: &'a mut dyn Target, frame: Option<&'a FrameContext>) -> Self {
        Self {
            programs,
            target,
            frame,
            is_for_user: false,
            has_used_frame: false,
            window: None,
            is_dry: false,
            nesting: 0,
            notes: Vec::new(),
        }
    }

    /// Lets an expression read a register with a side effect, if it names that register. The caller must show
    /// [`Context::notes`]. The other registers of a peripheral are shown too, which otherwise they are not.
    pub fn for_user(&mut self) -> &mut Self {
        self.is_for_user = true;
        self
    }

    /// Whether anything evaluated so far involved a local or an argument.
    pub fn has_used_frame(&self) -> bool {
        self.has_used_frame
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

    pub(in crate::analysis) fn is_dry(&self) -> bool {
        self.is_dry
    }

    pub(in crate::analysis) fn call(&mut self, call: Call) -> Result<Returned> {
        self.window = None;
        self.target.call(call)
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
        let mut locals = self.variables(|variable| !variable.is_parameter() && !variable.is_artificial());
        if self
            .frame
            .is_some_and(|frame| frame.functions(self.programs).first().is_some_and(|it| it.future().is_some()))
        {
            locals.retain(|local| !["_task_context", "__awaitee"].contains(&local.name.as_str()));
        }
        let saved = self.saved_variables().into_iter().filter(|it| locals.iter().all(|local| local.name != it.name));
        locals.extend(saved.collect::<Vec<_>>());
        locals
    }

    fn variables(&mut self, is_wanted: impl Fn(&Variable) -> bool) -> Vec<NamedValue> {
        let Some(frame) = self.frame else { return Vec::new() };
        let Some(function) = frame.functions(self.programs).into_iter().next() else { return Vec::new() };
        let mut seen = HashSet::new();
        let wanted =
            function.variables(frame.lookup_pc()).into_iter().filter(|v| is_wanted(v) && seen.insert(v.name()));
        wanted.map(|variable| NamedValue { name: variable.name(), value: self.variable(&variable) }).collect()
    }

    /// Whether `address` may be a register, which must be read at its own width and only if wanted.
    pub(super) fn is_peripheral(&self, address: u32) -> bool {
        let is_device = matches!(address, 0x4000_0000..0x6000_0000 | 0xa000_0000..0xc000_0000 | 0xe000_0000..);
        // A section there may be variables in backup SRAM, or registers, as IAR's `@` placement declares them.
        let section = || self.programs.program_at(address)?.section_at(address);
        is_device
            && section().is_none_or(|it| self.target.side_effect(AddressRange::new(it.address, it.size)).is_some())
    }

    /// Whether a pointer to `address` is safe to dereference automatically. On the external bus, a read may reach a
    /// device such as a display.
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
        let Some(effect) = self.target.side_effect(range).filter(|_| self.is_for_user) else {
            return self.target.read(address, buffer);
        };
        self.note(effect.after_reading());
        self.target.read_named(address, buffer)
    }

    /// Reads a 64-bit number that running firmware may change between its two words. The upper word is read before and
    /// after the lower one, until it is the same both times.
    pub(super) fn read_wide(&mut self, address: u32) -> Result<[u8; 8]> {
        let mut bytes = [0; 8];
        self.read(address.wrapping_add(4), &mut bytes[4..])?;
        for _ in 0..WIDE_READ_ATTEMPTS {
            let before = bytes;
            self.read(address, &mut bytes)?;
            if before[4..] == bytes[4..] {
                return Ok(bytes);
            }
        }
        let name = self.programs.describe_data(address).unwrap_or_else(|| Address(address).to_string());
        self.note(format!("{name} changes faster than it can be read, so its two words may be from two updates."));
        Ok(bytes)
    }

    /// A register as it is in `frame`.
    pub(super) fn slot(&mut self, frame: Option<&FrameContext>, register: CoreRegister) -> Result<Slot> {
        let lost = || optimized_out().hint(format!("{register} was not saved. {}", ErrorCode::ValueUnavailable.hint()));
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

pub(super) fn optimized_out() -> Error {
    unavailable("optimized out")
}

/// An operation that the value's type does not allow.
pub(super) fn misuse(message: String) -> Error {
    Error::new(ErrorCode::InvalidExpression, message).hint_by(Means::LookUpCode, "Look up the name's type and members.")
}
