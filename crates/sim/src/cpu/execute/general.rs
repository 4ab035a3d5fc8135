//! The handler for every instruction that has no specialised one.

use super::dsp::sign_extend;
use super::{Handler, Operands, dsp, model};
use crate::cpu::exception::Fault;
use crate::cpu::{Bus, Cpu, Size, Trap, code_cache};
use thumb::{Address, Barrier, Hint, Instruction, Operation, Register, Shift};

pub fn handler(instruction: &Instruction) -> (Handler, Operands) {
    let undefined_float = instruction.operation == Operation::Undefined && model::is_for_coprocessor(instruction);
    (if undefined_float { reject_float } else { interpret }, Operands::default())
}

pub fn interpret(cpu: &mut Cpu, bus: &mut Bus, _: Operands) {
    let operation = bus.memory.cache.code.operations[code_cache::slot(cpu.regs.current_address())];
    if let Err(fault) = cpu.execute(bus, operation) {
        cpu.raise(fault);
    }
    cpu.follow_regime(bus.memory.cache);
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
            // Only a division by zero comes here.
            Operation::Divide { .. } if self.scb.banks[regs.secure].traps_division_by_zero() => {
                return Err(Fault::DIVIDE_BY_ZERO);
            }
            Operation::Divide { rd, .. } => regs.set(rd, 0),
            Operation::Multiply { product, rd, rn, rm, ra } => dsp::multiply(regs, product, rd, rn, rm, ra),
            Operation::LongMultiply { product, low, high, rn, rm } => {
                dsp::long_multiply(regs, product, low, high, rn, rm)
            }
            Operation::Extend { signed, rd, rn, rm, rotation, .. } => {
                let addend = if let Some(rn) = rn { regs.get(rn) } else { 0 };
                regs.set(rd, dsp::extend_two_bytes(regs.get(rm).rotate_right(rotation as u32), signed, addend));
            }
            Operation::Saturate { signed, halves, bits, rd, rn, shift, amount } => {
                let n = regs.get(rn) as i32 as i64;
                let value = (if shift == Shift::Asr { n >> amount } else { n << amount }) as u32;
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
            // Only the unprivileged forms come here.
            Operation::Transfer { load, bytes, signed, rt, address, .. } => {
                let ((at, _), size) = (self.resolve(address, 1)?, Size::of(bytes));
                if !load {
                    return self.store_as(bus, at, size, self.regs.get(rt), false);
                }
                let value = self.load_as(bus, at, size, false)?;
                self.regs.set(rt, if signed { sign_extend(value, size.bytes()) } else { value });
            }
            Operation::Exclusive { status, bytes, rt, address } => self.exclusive(bus, status, bytes, rt, address)?,
            Operation::Ordered { exclusive: true, status, bytes, rt, rn, .. } => {
                self.exclusive(bus, status, bytes, rt, Address::at(rn, 0))?;
            }
            Operation::Ordered { load, bytes, rt, rn, .. } => {
                let ((at, _), size) = (self.resolve(Address::at(rn, 0), bytes.into())?, Size::of(bytes));
                if load {
                    let value = self.load_as(bus, at, size, privileged)?;
                    self.regs.set(rt, value);
                } else {
                    self.store_as(bus, at, size, self.regs.get(rt), privileged)?;
                }
            }
            Operation::BranchNonSecure { link, rm } => self.branch_non_secure(bus, self.regs.get(rm), link)?,
            Operation::LazyFloat { load, rn } => self.transfer_float_state(bus, load, self.regs.get(rn))?,
            _ => return self.execute_system(operation),
        }
        Ok(())
    }

    /// `ldrex`, or with a `status` register `strex`.
    fn exclusive(
        &mut self,
        bus: &mut Bus,
        status: Option<Register>,
        bytes: u8,
        rt: Register,
        address: Address,
    ) -> Result<(), Fault> {
        let ((at, _), size) = (self.resolve(address, bytes.into())?, Size::of(bytes));
        let privileged = self.regs.is_privileged();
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
            // One that changes the security state is run by `pass_gateway_or_pend`.
            Operation::SecureGateway => {}
            Operation::TestTarget { alternate, unprivileged, rd, rn } if self.regs.secure || !alternate => {
                self.regs.set(rd, self.test_target(self.regs.get(rn), alternate, unprivileged));
            }
            Operation::ClearExclusive => self.regs.exclusive = false,
            Operation::ChangeState { disable, primask, faultmask } => self.change_state(disable, primask, faultmask),
            Operation::ReadSpecial { rd, special } => self.regs.set(rd, self.read_special(special)),
            Operation::WriteSpecial { rn, special, mask } => self.write_special(special, mask, self.regs.get(rn))?,
            Operation::SupervisorCall(_) => self.defer(Trap::SupervisorCall),
            Operation::Breakpoint(_) => self.abandon(Trap::Breakpoint),
            Operation::Coprocessor => return Err(Fault::NO_COPROCESSOR),
            // An IT inside an IT block arrives here too.
            _ => return Err(Fault::UNDEFINED_INSTRUCTION),
        }
        Ok(())
    }
}
