//! Matches the fault flags with the instruction that faulted.
//!
//! A flag counts only if the instruction could have raised it, since flags from older faults stay set. Where there are no
//! flags, as on Cortex-M0, the instruction and the registers are all the evidence.

use super::case::{Case, Finding};
use super::status::{FaultRegisters, Flag};
use super::{Cause, access, control, pointer, security};
use crate::analysis::blame;
use crate::analysis::unwind::{Exception, Frame};
use crate::chip::cortex_m::Security;
use crate::chip::cortex_m::scs::CPACR;
use base::{Address, Result};
use thumb::{Instruction, ItState, Operation};

pub const SEMIHOSTING: u8 = 0xAB;
const FPU_ACCESS: u32 = 0xF << 20;
/// GCC writes this `udf` where it has proved that a pointer is null, and for `__builtin_trap`.
const GCC_TRAP: u16 = 0xFF;

pub fn explain(case: &mut Case, frame: &Frame) -> Result<Finding> {
    if let Some(finding) = security::explain(case, frame)? {
        return Ok(finding);
    }
    if let Some(finding) = control::explain(case, frame)? {
        return Ok(finding);
    }
    let instruction = case.machine.instruction(frame.pc, ItState::from_xpsr(frame.xpsr().unwrap_or(0)))?;
    let unrecorded = case.status.cfsr.is_none();
    if case.status.cfsr.unwrap_or(0) == 0
        && let Some(finding) = blocked_supervisor_call(case, frame)?
    {
        return Ok(finding.inferred(unrecorded));
    }
    if let Some(instruction) = &instruction {
        let own = match usage_fault(case, frame, instruction)? {
            None => access::precise(case, frame, instruction)?,
            found => found,
        };
        if let Some(finding) = own {
            let finding = case.blame(finding.inferred(unrecorded), 0);
            let own_line = finding.blame.as_ref().filter(|blamed| blamed.address.0 == frame.pc);
            let moved = own_line.and_then(|blamed| blame::statement_before_brace(case.machine.programs, blamed));
            return Ok(Finding { blame: moved.or(finding.blame), ..finding });
        }
    }
    if case.status.has(Flag::IMPRECISERR) {
        return access::imprecise(case, frame);
    }
    Ok(match blocked_supervisor_call(case, frame)? {
        Some(finding) => finding.inferred(true),
        None => from_flags_alone(case, frame, instruction.as_ref()),
    })
}

/// The core stacks the address after an `svc`.
fn blocked_supervisor_call(case: &mut Case, frame: &Frame) -> Result<Option<Finding>> {
    let before = case.machine.instruction(frame.pc.wrapping_sub(2), ItState::OUTSIDE)?;
    let Some(Instruction { operation: Operation::SupervisorCall(_), address, .. }) = before else { return Ok(None) };
    let or_handler =
        if frame.exception == Exception::THREAD { "" } else { " or a handler of at least its priority was running" };
    let what = format!("an svc instruction could not be taken, because interrupts were masked{or_handler},");
    let finding = Finding::new(Cause::BlockedSupervisorCall, what)
        .hint("Make supervisor and kernel calls only with interrupts enabled, and not from interrupt handlers.");
    if let Some(innermost) = case.stack.frames.first_mut() {
        innermost.pc = address;
    }
    Ok(Some(case.blame(finding, 0)))
}

fn usage_fault(case: &mut Case, frame: &Frame, instruction: &Instruction) -> Result<Option<Finding>> {
    let may_be = |flag| case.status.has(flag) || case.status.cfsr.is_none();
    Ok(Some(match instruction.operation {
        Operation::Divide { rm, .. } if may_be(Flag::DIVBYZERO) && frame.register(rm.index()) == Some(0) => {
            let divisor = pointer::variable_in(case, frame, 0, instruction.address, rm)?;
            let named = divisor.map_or(String::new(), |name| format!(", as `{name}` is 0,"));
            Finding::new(Cause::DivideByZero, format!("division by zero{named}")).hint("Check the divisor first.")
        }
        Operation::Float(_) if case.status.is_baseline || case.status.has(Flag::NOCP) => fpu_disabled(case)?,
        Operation::PermanentlyUndefined(code) if may_be(Flag::UNDEFINSTR) => {
            let finding = Finding::new(Cause::Trap, "the program reached a trap instruction (udf)");
            finding.hint(if code == GCC_TRAP {
                "GCC emits it for __builtin_trap, and on paths that must use a null pointer or divide by zero."
            } else {
                "Compilers emit it for deliberate traps, and where control should never arrive."
            })
        }
        Operation::Breakpoint(code) if !case.status.has(Flag::IMPRECISERR) => breakpoint(code),
        Operation::Undefined | Operation::Coprocessor if may_be(Flag::UNDEFINSTR) || may_be(Flag::NOCP) => {
            undefined(instruction)
        }
        _ => return Ok(None),
    }))
}

pub fn breakpoint(code: u8) -> Finding {
    let (what, hint) = match code {
        SEMIHOSTING => ("a semihosting call found no debugger", "Build without semihosting, or attach before reset."),
        _ => ("the program reached a bkpt instruction", "Remove it: with no debugger attached it is a HardFault."),
    };
    Finding::new(Cause::BreakpointInstruction, what).hint(hint)
}

fn fpu_disabled(case: &mut Case) -> Result<Finding> {
    let is_on = case.machine.device_word(CPACR)?.is_some_and(|access| access & FPU_ACCESS == FPU_ACCESS);
    let hint = if is_on && case.machine.security()? == Some(Security::NonSecure) {
        "CPACR allows the FPU now. Secure code must also give it to Non-secure code: SCB->NSACR |= 3 << 10."
    } else if is_on {
        "CPACR allows the FPU now, so it was enabled too late."
    } else if case.machine.security()? == Some(Security::NonSecure) {
        "Secure code must set SCB->NSACR |= 3 << 10, and then Non-secure code SCB->CPACR |= 0xF << 20."
    } else {
        "Set SCB->CPACR |= 0xF << 20 before any floating-point code, as SystemInit does. If the chip has no FPU, \
         build with -mfloat-abi=soft."
    };
    Ok(Finding::new(Cause::FpuDisabled, "a floating-point instruction ran with the FPU off").hint(hint))
}

fn undefined(instruction: &Instruction) -> Finding {
    let what = format!("this core has no instruction {:#x} (`{instruction}`)", instruction.encoding);
    Finding::new(Cause::UndefinedInstruction, what)
        .hint("Check that -mcpu and -mfpu suit the chip, for libraries too, and that flash holds this build.")
}

/// For a fault whose flags do not fit the instruction. Its line is blamed only if the instruction is undefined.
fn from_flags_alone(case: &Case, frame: &Frame, instruction: Option<&Instruction>) -> Finding {
    let status = &case.status;
    if let Some(instruction) = instruction.filter(|_| status.has(Flag::UNDEFINSTR)) {
        return case.blame(undefined(instruction), 0);
    }
    let (cause, what) = meaning_of_flags(status);
    let mut finding = Finding { address: status.address(), ..Finding::new(cause, what) };
    if let Some(address) = finding.address {
        finding.what += &format!(" for {}", Address(address));
    }
    if instruction.is_none() || matches!(cause, Cause::SecurityViolation | Cause::ExecuteNever) {
        return case.blame(finding, 0);
    }
    finding.what += &format!("; the core was at {}", case.machine.programs.location(frame.pc));
    finding.hint("The instruction there does not explain it. Verify that flash holds this build.")
}

/// The cause that the flags alone suggest.
pub fn meaning_of_flags(status: &FaultRegisters) -> (Cause, &'static str) {
    let meanings = [
        (Flag::STKOF, Cause::StackOverflow, "a stack reached its limit"),
        (Flag::STKERR, Cause::BadStackPointer, "registers could not be saved on the stack, which may have overflowed"),
        (Flag::MSTKERR, Cause::StackOverflow, "the stack ran into an MPU guard region"),
        (Flag::INVSTATE, Cause::WildCall, "a call or return went to a null or even address"),
        (Flag::IACCVIOL, Cause::ExecuteNever, "an instruction was fetched from where that is forbidden"),
        (Flag::IBUSERR, Cause::WildCall, "an instruction was fetched from where there is no memory"),
        (Flag::DACCVIOL, Cause::MpuViolation, "the MPU refused a data access"),
        (Flag::PRECISERR, Cause::BadAddress, "a data access got a bus error"),
        (Flag::IMPRECISERR, Cause::ImpreciseBusFault, "an earlier write got an imprecise bus error"),
        (Flag::UNALIGNED, Cause::UnalignedAccess, "an access was unaligned"),
        (Flag::DIVBYZERO, Cause::DivideByZero, "something was divided by zero"),
        (Flag::NOCP, Cause::FpuDisabled, "the FPU or a coprocessor was used while off"),
        (Flag::UNDEFINSTR, Cause::UndefinedInstruction, "an instruction was undefined"),
        (Flag::LSPERR, Cause::BadStackPointer, "the FPU's registers could not be saved on the stack"),
        (Flag::MLSPERR, Cause::BadStackPointer, "the MPU refused to let the FPU's registers be saved on the stack"),
        (Flag::AUVIOL, Cause::SecurityViolation, "Non-secure code was refused access to Secure memory"),
        (Flag::INVEP, Cause::SecurityViolation, "Non-secure code branched to Secure memory, and not to a gateway"),
        (Flag::INVTRAN, Cause::SecurityViolation, "Secure code branched to Non-secure memory without bxns or blxns"),
    ];
    match meanings.iter().find(|(flag, ..)| status.has(*flag)) {
        Some(&(_, cause, what)) => (cause, what),
        None if status.sfsr.is_some() => (Cause::SecurityViolation, "a TrustZone boundary was crossed illegally"),
        None => (Cause::Unknown, "nothing that the core recorded shows a cause"),
    }
}
