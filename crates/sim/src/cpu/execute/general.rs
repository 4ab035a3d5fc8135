//! The handler for every instruction that has no specialised one.

use super::transfer::sign_extend;
use super::{Handler, Operands, alu, dsp, model};
use crate::cpu::exception::Fault;
use crate::cpu::registers::{PC, SCRATCH};
use crate::cpu::{Bus, Cpu, Size, Trap, code_cache};
use thumb::{Address, Barrier, Hint, Indexing, Instruction, Operation, Register, UnaryOp};

pub fn handler(instruction: &Instruction) -> (Handler, Operands) {
    let undefined_float = instruction.operation == Operation::Undefined && model::is_for_coprocessor(instruction);
    let operands = Operands { constant: instruction.address, ..Operands::default() };
    (if undefined_float { reject_float } else { interpret }, operands)
}

fn interpret(cpu: &mut Cpu, bus: &mut Bus, o: Operands) {
    let operation = bus.memory.cache.code.operations[code_cache::slot(o.constant)];
    if let Err(fault) = cpu.execute(bus, operation) {
        cpu.raise(fault);
    }
}

/// A disabled FPU is noticed before a bad encoding.
fn reject_float(cpu: &mut Cpu, _: &mut Bus, _: Operands) {
    cpu.raise(cpu.check_float_access(cpu.regs.is_privileged()).err().unwrap_or(Fault::UNDEFINED_INSTRUCTION));
}

impl Cpu {
    /// The address of a load or store and the base's next value, checked for the alignment that it needs.
    pub(in crate::cpu) fn resolve(&self, address: Address, alignment: u32) -> Result<(u32, u32), Fault> {
        let resolved = address.resolve(|register| self.regs.get(register));
        if resolved.0 & (alignment - 1) == 0 { Ok(resolved) } else { Err(Fault::UNALIGNED) }
    }

    #[inline(always)]
    fn execute(&mut self, bus: &mut Bus, operation: Operation) -> Result<(), Fault> {
        let regs = &mut self.regs;
        match operation {
            Operation::Data { op, set_flags, rd, rn, operand } => {
                let (run, operands) = alu::lower(regs.current_address(), op, set_flags, SCRATCH, rn, operand);
                run(self, bus, operands);
                let result = self.regs.r[SCRATCH as usize];
                if rd == Register::PC { self.branch_to(result) } else { self.regs.set(rd, result) }
            }
            Operation::MoveTop { rd, value } => regs.set(rd, (value as u32) << 16 | regs.get(rd) & 0xFFFF),
            Operation::Divide { signed, rd, rn, rm } => {
                let quotient = match (regs.get(rn), regs.get(rm)) {
                    (_, 0) if self.scb.traps_division_by_zero() => return Err(Fault::DIVIDE_BY_ZERO),
                    (_, 0) => 0,
                    (n, m) if signed => (n as i32).wrapping_div(m as i32) as u32,
                    (n, m) => n / m,
                };
                regs.set(rd, quotient);
            }
            Operation::Unary { op, rd, rm } => regs.set(rd, unary(op, regs.get(rm))),
            Operation::Extract { signed, rd, rn, lsb, width } => {
                let at_top = regs.get(rn) << (32 - lsb - width);
                regs.set(rd, if signed { (at_top as i32 >> (32 - width)) as u32 } else { at_top >> (32 - width) });
            }
            Operation::Insert { rd, rn, lsb, width } => {
                let mask = u32::MAX >> (32 - width) << lsb;
                regs.set(rd, regs.get(rd) & !mask | rn.map_or(0, |rn| regs.get(rn)) << lsb & mask);
            }
            Operation::Multiply { product, rd, rn, rm, ra } => dsp::multiply(regs, product, rd, rn, rm, ra),
            Operation::LongMultiply { product, low, high, rn, rm } => {
                dsp::long_multiply(regs, product, low, high, rn, rm)
            }
            Operation::Extend { signed, from, rd, rn, rm, rotation } => {
                let addend = if let Some(rn) = rn { regs.get(rn) } else { 0 };
                regs.set(rd, dsp::extend(regs.get(rm).rotate_right(rotation as u32), from, signed, addend));
            }
            Operation::Saturate { signed, halves, bits, rd, rn, shift, amount } => {
                let (value, _) = alu::shift_with_carry(regs.get(rn), shift, amount, false);
                dsp::saturate(regs, rd, value, signed, halves, bits);
            }
            Operation::SaturatingAdd { subtract, double, rd, rm, rn } => {
                dsp::saturating_add(regs, subtract, double, rd, rm, rn);
            }
            Operation::Parallel { lanes, mode, signed, rd, rn, rm } => {
                dsp::parallel(regs, lanes, mode, signed, rd, rn, rm)
            }
            Operation::Select { rd, rn, rm } => regs.set(rd, dsp::select(regs.ge, regs.get(rn), regs.get(rm))),
            Operation::Pack { top, rd, rn, rm, amount } => {
                regs.set(rd, dsp::pack(top, regs.get(rn), regs.get(rm), amount))
            }
            Operation::Float(operation) => return self.execute_float(bus, operation),
            _ => return self.execute_memory(bus, operation),
        }
        Ok(())
    }

    fn execute_memory(&mut self, bus: &mut Bus, operation: Operation) -> Result<(), Fault> {
        let privileged = self.regs.is_privileged();
        match operation {
            Operation::Transfer { load, bytes, signed, unprivileged, rt, address } => {
                let (size, privileged) = (Size::of(bytes), privileged && !unprivileged);
                let (at, base) = self.resolve(address, 1)?;
                if !load {
                    self.store_as(bus, at, size, self.regs.get(rt), privileged)?;
                    self.write_back(address, base);
                    return Ok(());
                }
                let value = self.load_as(bus, at, size, privileged)?;
                self.write_back(address, base);
                match rt {
                    Register::PC => self.exchange_to(value),
                    _ => self.regs.set(rt, if signed { sign_extend(value, size.bytes()) } else { value }),
                }
            }
            Operation::Dual { load: true, rt, rt2, address } => {
                let (at, base) = self.resolve(address, 4)?;
                let (first, second) = (self.load::<4>(bus, at)?, self.load::<4>(bus, at.wrapping_add(4))?);
                self.write_back(address, base);
                self.regs.set(rt, first);
                self.regs.set(rt2, second);
            }
            Operation::Dual { rt, rt2, address, .. } => {
                let (at, base) = self.resolve(address, 4)?;
                self.store::<4>(bus, at, self.regs.get(rt))?;
                self.store::<4>(bus, at.wrapping_add(4), self.regs.get(rt2))?;
                self.write_back(address, base);
            }
            Operation::Exclusive { status, bytes, rt, address } => {
                let ((at, _), size) = (self.resolve(address, bytes.into())?, Size::of(bytes));
                let (register, value) = match status {
                    None => (rt, self.load_as(bus, at, size, privileged)?),
                    Some(status) if self.regs.exclusive => {
                        self.store_unbuffered(bus, at, size, self.regs.get(rt), privileged)?;
                        (status, 0)
                    }
                    Some(status) => (status, 1),
                };
                self.regs.set(register, value);
                self.regs.exclusive = status.is_none();
            }
            Operation::TableBranch { halfwords, rn, rm } => {
                let at = self.regs.get(rn).wrapping_add(self.regs.get(rm) << u8::from(halfwords));
                let offset = if halfwords { self.load::<2>(bus, at)? } else { self.load::<1>(bus, at)? };
                self.branch_to(self.regs.r[PC].wrapping_add(2 * offset));
            }
            _ => return self.execute_system(operation),
        }
        Ok(())
    }

    fn execute_system(&mut self, operation: Operation) -> Result<(), Fault> {
        match operation {
            Operation::Hint(Hint::Wfi) => self.sleep(false),
            Operation::Hint(Hint::Wfe) => self.sleep(true),
            Operation::Hint(Hint::Sev) => self.port.send_event(),
            Operation::Barrier { kind: Barrier::Dsb, .. } if self.buffered_fault_due.is_some() => {
                self.buffered_fault_due = Some(self.port.cycles);
                self.port.attend();
            }
            Operation::Hint(_) | Operation::Barrier { .. } | Operation::Preload { .. } => {}
            Operation::ClearExclusive => self.regs.exclusive = false,
            Operation::ChangeState { disable, primask, faultmask } => self.change_state(disable, primask, faultmask),
            Operation::ReadSpecial { rd, special } => self.regs.set(rd, self.read_special(special)),
            Operation::WriteSpecial { rn, special, mask } => self.write_special(special, mask, self.regs.get(rn)),
            Operation::SupervisorCall(_) => self.defer(Trap::SupervisorCall),
            Operation::Breakpoint(_) => self.abandon(Trap::Breakpoint),
            Operation::Coprocessor => return Err(Fault::NO_COPROCESSOR),
            // An IT inside an IT block arrives here too.
            _ => return Err(Fault::UNDEFINED_INSTRUCTION),
        }
        Ok(())
    }

    fn write_back(&mut self, address: Address, base: u32) {
        if address.indexing != Indexing::Offset {
            self.regs.set(address.base, base);
        }
    }
}

fn unary(op: UnaryOp, value: u32) -> u32 {
    match op {
        UnaryOp::Rev => value.swap_bytes(),
        UnaryOp::Rev16 => value.swap_bytes().rotate_right(16),
        UnaryOp::Revsh => (value as i16).swap_bytes() as u32,
        UnaryOp::Rbit => value.reverse_bits(),
        UnaryOp::Clz => value.leading_zeros(),
    }
}
