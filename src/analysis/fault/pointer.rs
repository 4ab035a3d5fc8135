//! Naming what a register holds, by reading backwards through the instructions that must have run.

use std::ops::Range;

use super::case::Case;
use crate::analysis::expr::Expression;
use crate::analysis::unwind::{Frame, Listing, Machine};
use crate::analysis::value::{FrameContext, NamedValue};
use crate::firmware::{SymbolKind, Type};
use base::Result;
use thumb::{DataOp, Flow, Indexing, Instruction, MemoryAccess, Offset, Operand, Operation, Register};

pub const NULL_LINK_HINT: &str =
    "Address 0 reads as flash, so the null pointer faults only a step later. Set it, or check it first.";

/// The most loads that are followed to build one name, as in `a->b->c`.
const MAX_STEPS: usize = 8;
const MAX_NESTING: usize = 8;
const CALL_CLOBBERS: u16 = 0b0101_0000_0000_1111;

#[derive(Clone)]
pub struct Named {
    pub name: String,
    ty: Type,
}

#[derive(Clone)]
pub enum Source {
    Number(u32),
    Variable(Named),
    /// A static array's address plus an index.
    Array {
        name: String,
        range: Range<u32>,
    },
}

impl Named {
    /// The expression for what lies `offset` bytes into the object that this points to.
    pub fn member_at(&self, offset: u32) -> Option<String> {
        self.pointed_to(offset).map(|member| member.name).filter(|name| !name.starts_with('*'))
    }

    fn pointed_to(&self, offset: u32) -> Option<Self> {
        let (path, ty) = scalar_at(self.ty.peeled().pointee()?, offset)?;
        let name = match path.strip_prefix('.') {
            Some(member) => format!("{}->{member}", self.name),
            None => format!("*{}{path}", self.name),
        };
        Some(Self { name, ty })
    }

    fn inside(&self, offset: u32) -> Option<Self> {
        let (path, ty) = scalar_at(self.ty.clone(), offset)?;
        Some(Self { name: format!("{}{path}", self.name), ty })
    }

    fn is_pointer(&self) -> bool {
        self.ty.peeled().pointee().is_some()
    }
}

/// The path to the scalar that begins `offset` bytes into a `ty`, and its type.
fn scalar_at(mut ty: Type, mut offset: u32) -> Option<(String, Type)> {
    let mut path = String::new();
    for _ in 0..MAX_NESTING {
        let plain = ty.peeled();
        if let Some(element) = plain.element() {
            let size = element.size().filter(|size| *size > 0)?;
            path += &format!("[{}]", offset / size);
            (ty, offset) = (element, offset % size);
        } else if plain.members().is_empty() {
            return (offset == 0).then_some((path, ty));
        } else {
            let covers = |start: u32, ty: &Type| offset.wrapping_sub(start) < ty.size().unwrap_or(0);
            let member = plain.members().iter().find(|member| covers(member.offset, &member.ty))?;
            path.extend(member.name.iter().map(|name| format!(".{name}")));
            (ty, offset) = (member.ty.clone(), offset - member.offset);
        }
    }
    None
}

struct Tracer<'m, 'a> {
    machine: &'m mut Machine<'a>,
    /// The registers as they were at `start`.
    state: &'m Frame,
    context: FrameContext,
    start: u32,
    /// Latest first.
    history: Vec<Instruction>,
}

impl<'m, 'a> Tracer<'m, 'a> {
    /// Traces values backwards from the instruction at `start`, in the physical (not inlined) frame `index`.
    fn new(case: &'m mut Case<'a>, state: &'m Frame, index: usize, start: u32) -> Result<Option<Self>> {
        let Some(listing) = Listing::around(&mut case.machine, start)? else { return Ok(None) };
        let Some(context) = case.stack.context(index, 0) else { return Ok(None) };
        let context = FrameContext { is_return_address: false, registers: state.registers.clone(), ..context };
        Ok(Some(Self { machine: &mut case.machine, state, context, start, history: listing.history(start) }))
    }

    /// The variables in scope `undone` instructions earlier. Their locations and types are valid, but not their values.
    fn variables(&mut self, undone: usize) -> Vec<NamedValue> {
        let earlier = undone.checked_sub(1).and_then(|index| self.history.get(index));
        self.context.pc = earlier.map_or(self.start, |instruction| instruction.address);
        let mut variables = Vec::new();
        for depth in 0..self.machine.programs.inline_chain(self.context.pc).len() {
            self.context.inline_depth = depth;
            let mut context = self.machine.context(Some(&self.context));
            variables.extend(context.locals().into_iter().chain(context.arguments()));
        }
        variables
    }

    fn source(&mut self, register: Register, undone: usize, steps: usize) -> Result<Option<Source>> {
        let Some(steps) = steps.checked_sub(1) else { return Ok(None) };
        if register == Register::SP {
            let moved = self.history.iter().take(undone).any(|earlier| writes(earlier, register));
            return Ok(self.state.sp().filter(|_| !moved).map(Source::Number));
        }
        let held = self.variables(undone).into_iter().find(|variable| variable.value.register() == Some(register.0));
        if let Some(NamedValue { name, value }) = held {
            return Ok(Some(Source::Variable(Named { name, ty: value.ty().clone() })));
        }
        let writer = self.history.iter().position(|earlier| writes(earlier, register));
        let is_frame_pointer = register == Register(7) && writer.is_none_or(|index| index >= undone);
        let found = self.history.iter().enumerate().skip(undone).find(|(_, earlier)| writes(earlier, register));
        let Some((index, &instruction)) = found.filter(|_| !is_frame_pointer) else {
            let is_unchanged = writer.is_none() || is_frame_pointer;
            return Ok(self.state.register(register.index()).filter(|_| is_unchanged).map(Source::Number));
        };
        if instruction.is_conditional() {
            return Ok(None);
        }
        let undone = index + 1;
        if let Some(literal) = instruction.literal_address() {
            return Ok(self.machine.constant(literal)?.map(u32::from_le_bytes).map(Source::Number));
        }
        match instruction.operation {
            Operation::Transfer { load: true, rt, address, .. } if rt == register => {
                self.load(address, 0, undone, steps)
            }
            Operation::Dual { load: true, rt, rt2, address } if rt == register || rt2 == register => {
                self.load(address, if rt == register { 0 } else { 4 }, undone, steps)
            }
            Operation::MoveTop { value, .. } => Ok(match self.source(register, undone, steps)? {
                Some(Source::Number(low)) => Some(Source::Number(u32::from(value) << 16 | low & 0xFFFF)),
                _ => None,
            }),
            Operation::Data { op: DataOp::Mov, operand: Operand::Register { rm, amount: 0, .. }, .. } => {
                self.source(rm, undone, steps)
            }
            Operation::Data { op: DataOp::Mov, operand, .. } => Ok(operand.constant().map(Source::Number)),
            Operation::Data { op: DataOp::Add, rn, operand: Operand::Register { rm, .. }, .. } => {
                for part in [rn, rm] {
                    if let Some(array) = self.source(part, undone, steps)?.and_then(|base| self.indexed(base)) {
                        return Ok(Some(array));
                    }
                }
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    /// What a load from `address` plus `extra` fetched.
    fn load(&mut self, address: thumb::Address, extra: i32, undone: usize, steps: usize) -> Result<Option<Source>> {
        let base = self.source(address.base, undone, steps)?;
        let offset = match (address.offset, address.indexing) {
            (_, Indexing::Post) => extra,
            (Offset::Immediate(offset), _) => i32::from(offset) + extra,
            (Offset::Register { .. }, _) => return Ok(base.and_then(|base| self.element(base))),
        };
        Ok(match base {
            Some(Source::Number(base)) => {
                self.stored_at(base.wrapping_add_signed(offset), undone).map(Source::Variable)
            }
            Some(Source::Variable(pointer)) => pointer.pointed_to(offset as u32).map(Source::Variable),
            Some(array) if offset == 0 => self.element(array),
            _ => None,
        })
    }

    fn element(&mut self, base: Source) -> Option<Source> {
        let Source::Array { name, .. } = self.indexed(base)? else { return None };
        let ty = self.machine.context(None).global(&name).ok()?.ty().peeled().element()?;
        let (path, ty) = scalar_at(ty, 0)?;
        Some(Source::Variable(Named { name: format!("{name}[...]{path}"), ty }))
    }

    /// The static array that `base` points into.
    fn indexed(&mut self, base: Source) -> Option<Source> {
        let Source::Number(address) = base else { return matches!(base, Source::Array { .. }).then_some(base) };
        let (global, start) = self.global_at(address)?;
        global.ty.peeled().element()?;
        Some(Source::Array { range: start..start.saturating_add(global.ty.size()?), name: global.name })
    }

    fn global_at(&mut self, address: u32) -> Option<(Named, u32)> {
        let (symbol, _) = self.machine.programs.symbol_at(address).filter(|(it, _)| it.kind == SymbolKind::Data)?;
        let value = self.machine.context(None).global(&symbol.name).ok()?;
        let named = Named { name: symbol.name.clone(), ty: value.ty().clone() };
        (value.address() == Some(symbol.address)).then_some((named, symbol.address))
    }

    fn stored_at(&mut self, address: u32, undone: usize) -> Option<Named> {
        let local = self.variables(undone).into_iter().find_map(|NamedValue { name, value }| {
            let offset = address.checked_sub(value.address()?).filter(|offset| Some(*offset) < value.ty().size())?;
            Named { name, ty: value.ty().clone() }.inside(offset)
        });
        local.or_else(|| self.global_at(address).and_then(|(global, start)| global.inside(address - start)))
    }
}

fn writes(instruction: &Instruction, register: Register) -> bool {
    let clobbered = if matches!(instruction.flow(), Flow::Call(_)) { CALL_CLOBBERS } else { 0 };
    (instruction.written_registers() | clobbered) >> register.index() & 1 != 0
}

/// The variable whose value `register` had at the instruction `start` of the real frame `index`.
pub fn variable_in(
    case: &mut Case,
    state: &Frame,
    index: usize,
    start: u32,
    register: Register,
) -> Result<Option<String>> {
    let Some(mut tracer) = Tracer::new(case, state, index, start)? else { return Ok(None) };
    Ok(match tracer.source(register, 0, MAX_STEPS)? {
        Some(Source::Variable(variable)) => Some(variable.name),
        _ => None,
    })
}

/// The pointer or array behind an access by the innermost frame.
pub fn source_of_access(
    case: &mut Case,
    frame: &Frame,
    instruction: &Instruction,
    access: &MemoryAccess,
) -> Result<Option<Source>> {
    let Some(mut tracer) = Tracer::new(case, frame, 0, instruction.address)? else { return Ok(None) };
    let index = match instruction.operation {
        Operation::Transfer { address: thumb::Address { offset: Offset::Register { rm, .. }, .. }, .. } => Some(rm),
        _ => None,
    };
    for register in [access.base].into_iter().chain(index) {
        match tracer.source(register, 0, MAX_STEPS)? {
            Some(Source::Variable(pointer)) if pointer.is_pointer() => return Ok(Some(Source::Variable(pointer))),
            Some(base @ Source::Array { .. }) => return Ok(Some(base)),
            Some(base) if index.is_some() => {
                if let Some(array) = tracer.indexed(base) {
                    return Ok(Some(array));
                }
            }
            _ => {}
        }
    }
    Ok(None)
}

/// The one static array whose address the innermost frame's caller passed to it.
pub fn array_passed(case: &mut Case) -> Result<Option<String>> {
    let Some(caller) = case.stack.frames.get(1).filter(|frame| frame.is_caller()).cloned() else { return Ok(None) };
    let Some(call) = case.machine.call_before(caller.pc | 1)? else { return Ok(None) };
    let Some(mut tracer) = Tracer::new(case, &caller, 1, call.address)? else { return Ok(None) };
    let mut arrays = Vec::new();
    for argument in (0..4).map(Register) {
        if let Some(Source::Array { name, .. }) =
            tracer.source(argument, 0, MAX_STEPS)?.and_then(|at| tracer.indexed(at))
        {
            arrays.push(name);
        }
    }
    Ok(arrays.pop().filter(|_| arrays.is_empty()))
}

/// The first pointer of a chain such as `a->b->c` that is null in a frame.
pub fn null_link<'n>(case: &mut Case, frame: usize, chain: &'n str) -> Option<&'n str> {
    let (chain, frame) = (chain.trim_start_matches('*'), case.stack.context(frame, 0)?);
    let context = &mut case.machine.context(Some(&frame));
    let mut links = chain.match_indices("->").map(|(end, _)| &chain[..end]);
    links.find(|link| Expression::parse(link).and_then(|link| link.address(context)) == Ok(0))
}
