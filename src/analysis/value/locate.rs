//! Running a variable's DWARF location in a frame.

use gimli::{EvaluationResult as Needs, Location, Operation, ValueType};

use super::context::{optimized_out, unavailable};
use super::place::{Piece, Residence, Source};
use super::{Context, FrameContext, NamedValue, Value};
use crate::chip::cortex_m::CoreRegister;
use crate::firmware::{Bound, DwarfExpression, Length, Reader, Storage, Type, TypeKind, Variable};
use crate::limits::MAX_DWARF_OPERATIONS;
use base::{Error, ErrorCode, Result};

const ADDRESS_MASK: u64 = 0xffff_ffff;
/// How deep expressions may nest. One may need a frame base, or an entry value that the caller's expression computes.
const MAX_NESTING: usize = 8;

/// The frame that an expression runs in, and how deeply it is nested in others.
#[derive(Clone, Copy)]
pub(super) struct Site<'f> {
    pub frame: Option<&'f FrameContext>,
    pub nesting: usize,
}

impl<'f> Site<'f> {
    pub fn frame(self) -> Result<&'f FrameContext> {
        self.frame
            .ok_or_else(|| Error::new(ErrorCode::TargetRunning, "this value is in a frame, and the core is running"))
    }

    pub fn nested(self, frame: &'f FrameContext) -> Result<Self> {
        (self.nesting < MAX_NESTING)
            .then_some(Self { frame: Some(frame), nesting: self.nesting + 1 })
            .ok_or_else(optimized_out)
    }
}

fn not_understood(cause: impl std::fmt::Display) -> Error {
    unavailable(format!("location not understood: {cause}")).hint("The debug information may be damaged.")
}

/// The 32-bit registers that hold a value which begins in the register with this DWARF number.
fn registers_from(number: u16) -> Result<Vec<CoreRegister>> {
    match number {
        0..16 => Ok((number as u8..16).map(CoreRegister::R).collect()),
        64..96 => Ok((number as u8 - 64..32).map(CoreRegister::S).collect()),
        256..272 => Ok((2 * (number - 256) as u8..32).map(CoreRegister::S).collect()),
        _ => Err(not_understood(format!("register {number}"))),
    }
}

impl Context<'_> {
    /// `variable` in this frame. If it cannot be found, reading the value says why.
    pub fn variable(&mut self, variable: &Variable) -> Value {
        let value = self.described_variable(variable);
        let saved = if value.absence().is_some() { self.saved_variables() } else { Vec::new() };
        let is_it = |saved: &NamedValue| {
            saved.name == variable.name() && saved.value.ty().to_string() == value.ty().to_string()
        };
        saved.into_iter().find(is_it).map_or(value.clone(), |saved| saved.value)
    }

    pub(super) fn described_variable(&mut self, variable: &Variable) -> Value {
        let site = Site { frame: self.frame, nesting: 0 };
        let ty = self.with_lengths(variable.ty(), site);
        let place = self.place_of(variable, &ty, site).unwrap_or_else(|reason| Residence::of(Source::Absent(reason)));
        Value::new(ty, place)
    }

    fn place_of(&mut self, variable: &Variable, ty: &Type, site: Site) -> Result<Residence> {
        let storage = variable.storage(site.frame.map(FrameContext::lookup_pc));
        self.has_used_frame |= matches!(storage, Storage::Computed(_));
        match storage {
            Storage::Static(address) => Ok(Residence::Memory(address)),
            Storage::Constant(bytes) => Ok(Residence::of(Source::Bytes(bytes.into()))),
            Storage::OptimizedOut => Err(optimized_out()),
            Storage::Discarded => Err(unavailable("discarded by the linker").hint("Nothing in the image uses it.")),
            Storage::Computed(expression) if variable.has_one_location() && self.awaits_prologue(&expression, site) => {
                Err(unavailable("not stored yet").hint("The function's prologue has not run. Step to its first line."))
            }
            Storage::Computed(expression) => self.place(&expression, 8 * u64::from(ty.size().unwrap_or(0)), site),
        }
    }

    fn awaits_prologue(&self, expression: &DwarfExpression, site: Site) -> bool {
        let is_in_frame = matches!(
            expression.operations().next(),
            Some(Operation::FrameOffset { .. } | Operation::RegisterOffset { .. })
        );
        let Some(frame) = site.frame.filter(|frame| is_in_frame && !frame.is_return_address) else { return false };
        let function = self.programs.function_at(frame.pc);
        function.is_some_and(|function| (function.entry..self.programs.after_prologue(&function)).contains(&frame.pc))
    }

    /// Gives a variable-length array the lengths that it has in this frame.
    fn with_lengths(&mut self, ty: Type, site: Site) -> Type {
        let TypeKind::Array { element, length } = ty.kind() else { return ty };
        if ty.size().is_some() {
            return ty;
        }
        let length = match length {
            Length::Variable { bound, extra } => {
                let bound = match bound {
                    Bound::Computed(expression) => self.run_to_number(expression, None, site),
                    Bound::Held(variable) => self
                        .place_of(variable, &variable.ty(), site)
                        .and_then(|place| Value::new(variable.ty(), place).to_u32(self)),
                };
                bound.map_or(Length::Unknown, |bound| Length::Fixed(bound.wrapping_add(*extra)))
            }
            other => other.clone(),
        };
        self.with_lengths(element.clone(), site).array_of(length)
    }

    /// Each piece is evaluated separately, so that an unavailable piece does not hide the others.
    fn place(&mut self, expression: &DwarfExpression, width: u64, site: Site) -> Result<Residence> {
        let mut pieces = Vec::new();
        let (mut start, mut rest) = (expression.bytes().clone(), expression.bytes().clone());
        while !rest.bytes().is_empty() {
            let length = start.bytes().len() - rest.bytes().len();
            if let Operation::Piece { size_in_bits, bit_offset } =
                Operation::parse(&mut rest, expression.encoding()).map_err(not_understood)?
            {
                let (skip, width) = (bit_offset.unwrap_or(0).min(Piece::ENDLESS), size_in_bits.min(Piece::ENDLESS));
                let place = self.whole_place(&expression.part(start.range_to(..length)), skip + width, site);
                pieces.extend(place.unwrap_or_else(|reason| Residence::of(Source::Absent(reason))).pieces(skip, width));
                start = rest.clone();
            }
        }
        match &pieces[..] {
            [] => self.whole_place(expression, width, site),
            [Piece { source: Source::Memory(address), skip: 0, width: only }] if *only >= width => {
                Ok(Residence::Memory(*address))
            }
            _ => Ok(Residence::Pieces(pieces.into(), 0)),
        }
    }

    fn whole_place(&mut self, expression: &DwarfExpression, width: u64, site: Site) -> Result<Residence> {
        Ok(match self.run(expression, None, site)? {
            Location::Empty => return Err(optimized_out()),
            Location::Address { address } => Residence::Memory(address as u32),
            Location::Register { register } => self.in_registers(register.0, width, site)?,
            Location::Bytes { value } => Residence::of(Source::Bytes(value.bytes().into())),
            Location::Value { value } => Residence::of(Source::Bytes(bytes_of(value, expression).into())),
            Location::ImplicitPointer { value, byte_offset } => {
                Residence::of(Source::PointerTo(expression.variable(value).ok_or_else(optimized_out)?, byte_offset))
            }
        })
    }

    fn in_registers(&mut self, number: u16, width: u64, site: Site) -> Result<Residence> {
        let frame = site.frame()?;
        let registers = registers_from(number)?.into_iter().take(width.div_ceil(32).max(1) as usize);
        let piece = |register| {
            let source =
                self.slot(Some(frame), register).map_or_else(Source::Absent, |slot| Source::Register(register, slot));
            Piece { source, skip: 0, width: 32 }
        };
        Ok(Residence::Pieces(registers.map(piece).collect(), 0))
    }

    fn typed_read(&mut self, place: &Residence, size: u32, value_type: ValueType) -> Result<gimli::Value> {
        let mut bytes = place.read(self, 0, size.min(8) as u64 * 8)?;
        bytes.resize(8, 0);
        Ok(from_bits(bytes.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes)), value_type))
    }

    /// Runs an expression that gives an address or a number.
    pub(super) fn run_to_number(
        &mut self,
        expression: &DwarfExpression,
        object: Option<u32>,
        site: Site,
    ) -> Result<u32> {
        Ok(bits_of(self.run_to_value(expression, object, site)?) as u32)
    }

    pub(super) fn run_to_value(
        &mut self,
        expression: &DwarfExpression,
        object: Option<u32>,
        site: Site,
    ) -> Result<gimli::Value> {
        // gimli takes the top of the stack for an address unless the expression ends with DW_OP_stack_value.
        let ends_as_location =
            matches!(expression.operations().last(), Some(Operation::Register { .. } | Operation::StackValue));
        let closed =
            [expression.bytes().bytes(), if ends_as_location { &[] } else { &[gimli::DW_OP_stack_value.0] }].concat();
        match self.run(&expression.part(Reader::new(closed.into(), gimli::LittleEndian)), object, site)? {
            Location::Value { value } => Ok(value),
            Location::Register { register } => {
                let place = self.in_registers(register.0, 32, site)?;
                self.typed_read(&place, 4, ValueType::Generic)
            }
            _ => Err(optimized_out()),
        }
    }

    fn run(&mut self, expression: &DwarfExpression, object: Option<u32>, site: Site) -> Result<Location<Reader>> {
        if expression.bytes().bytes().is_empty()
            || expression.operations().any(|op| matches!(op, Operation::Uninitialized))
        {
            return Ok(Location::Empty);
        }
        let mut evaluation = gimli::Evaluation::new(expression.bytes().clone(), expression.encoding());
        evaluation.set_max_iterations(MAX_DWARF_OPERATIONS);
        if let Some(object) = object {
            evaluation.set_initial_value(object.into());
            evaluation.set_object_address(object.into());
        }
        let value_type = |offset| expression.value_type(offset).ok_or_else(|| not_understood("a base type"));
        let mut needs = evaluation.evaluate();
        loop {
            needs = match needs {
                Ok(Needs::Complete) => {
                    return Ok(evaluation.result().pop().map_or(Location::Empty, |piece| piece.location));
                }
                Ok(Needs::RequiresMemory { address, size, base_type, .. }) => {
                    // A DWARF expression must not read a peripheral, since the read could have side effects.
                    if self.is_peripheral(address as u32) {
                        return Err(optimized_out());
                    }
                    evaluation.resume_with_memory(self.typed_read(
                        &Residence::Memory(address as u32),
                        size.into(),
                        value_type(base_type)?,
                    )?)
                }
                Ok(Needs::RequiresRegister { register, base_type }) => {
                    let value_type = value_type(base_type)?;
                    let width = value_type.bit_size(ADDRESS_MASK);
                    let place = self.in_registers(register.0, width.into(), site)?;
                    evaluation.resume_with_register(self.typed_read(&place, width / 8, value_type)?)
                }
                Ok(Needs::RequiresFrameBase) => evaluation.resume_with_frame_base(self.frame_base(site)?.into()),
                Ok(Needs::RequiresCallFrameCfa) => {
                    let cfa = site.frame()?.cfa.ok_or_else(|| unavailable("unknown: the frame cannot be unwound"))?;
                    evaluation.resume_with_call_frame_cfa(cfa.into())
                }
                Ok(Needs::RequiresEntryValue(inner)) => {
                    evaluation.resume_with_entry_value(self.entry_value(&expression.part(inner.0), site)?)
                }
                Ok(Needs::RequiresParameterRef(offset)) => {
                    let parameter = expression.local_variable(offset).ok_or_else(optimized_out)?;
                    evaluation.resume_with_parameter_ref(bits_of(self.dropped_parameter(&parameter, site)?))
                }
                Ok(Needs::RequiresRelocatedAddress(address)) => {
                    evaluation.resume_with_relocated_address(linked(address)?)
                }
                Ok(Needs::RequiresIndexedAddress { index, relocate }) => {
                    let address =
                        expression.indexed_address(index).ok_or_else(|| not_understood("an address index"))?;
                    evaluation.resume_with_indexed_address(if relocate { linked(address)? } else { address })
                }
                Ok(Needs::RequiresBaseType(offset)) => evaluation.resume_with_base_type(value_type(offset)?),
                Ok(Needs::RequiresTls(_)) => return Err(unavailable("thread-local, which is not supported")),
                Ok(_) => return Err(not_understood("an unusual operation")),
                Err(gimli::Error::DivisionByZero) => return Err(optimized_out()),
                Err(cause) => return Err(not_understood(cause)),
            };
        }
    }

    fn frame_base(&mut self, site: Site) -> Result<u32> {
        let frame = site.frame()?;
        let function = self.programs.function_at(frame.lookup_pc());
        let base = function.and_then(|function| function.frame_base(frame.lookup_pc())).ok_or_else(optimized_out)?;
        self.run_to_number(&base, None, site.nested(frame)?)
    }
}

/// A symbol's address, which is 0 when the linker discarded it.
fn linked(address: u64) -> Result<u64> {
    if address == 0 { Err(optimized_out()) } else { Ok(address) }
}

pub(super) fn bits_of(value: gimli::Value) -> u64 {
    match value {
        gimli::Value::F32(value) => value.to_bits().into(),
        gimli::Value::F64(value) => value.to_bits(),
        integer => integer.to_u64(ADDRESS_MASK).unwrap_or(0),
    }
}

pub(super) fn from_bits(bits: u64, value_type: ValueType) -> gimli::Value {
    match value_type {
        ValueType::F32 => gimli::Value::F32(f32::from_bits(bits as u32)),
        ValueType::F64 => gimli::Value::F64(f64::from_bits(bits)),
        integer => gimli::Value::from_u64(integer, bits).unwrap_or(gimli::Value::Generic(bits)),
    }
}

/// Untyped DWARF arithmetic is 32 bits wide, so only a plain constant can supply a wider value.
fn bytes_of(value: gimli::Value, expression: &DwarfExpression) -> Vec<u8> {
    match expression.operations().take(3).collect::<Vec<_>>()[..] {
        [Operation::UnsignedConstant { value }, Operation::StackValue] => value.to_le_bytes().into(),
        [Operation::SignedConstant { value }, Operation::StackValue] => value.to_le_bytes().into(),
        _ => {
            let size = value.value_type().bit_size(ADDRESS_MASK).max(32) / 8;
            bits_of(value).to_le_bytes().into_iter().take(size as usize).collect()
        }
    }
}
