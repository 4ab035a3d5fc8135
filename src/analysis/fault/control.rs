//! Calls, returns and vectors that led somewhere no code can run.

use super::case::{Case, Finding, NULL_PAGE};
use super::status::Flag;
use super::{Cause, access, pointer};
use crate::analysis::library;
use crate::analysis::unwind::{Arrival, Frame, Listing};
use crate::analysis::value::FrameContext;
use crate::chip::RegionKind;
use base::{Address, Result};
use thumb::{Destination, Flow, Instruction};

const PERIPHERALS_AND_UP: u32 = 0x4000_0000;

/// `None` if control flow is not what went wrong.
pub fn explain(case: &mut Case, frame: &Frame) -> Result<Option<Finding>> {
    if case.status.has(Flag::VECTTBL) {
        let finding = Finding::new(Cause::BadVector, "the vector table could not be read");
        return Ok(Some(finding.hint("Point SCB->VTOR at this program's vector table.")));
    }
    if case.status.has_any(&[Flag::INVPC, Flag::UNSTKERR, Flag::MUNSTKERR, Flag::INVIS, Flag::INVER]) {
        let finding = Finding::new(Cause::BadExceptionReturn, "a return from an exception found its state damaged");
        return Ok(Some(finding.hint(
            "Something overwrote the handler's stack or the interrupted task's, or a context switch restored a bad \
             stack pointer. The line that did it is unknown.",
        )));
    }
    let fetch_failed = case.status.has_any(&[Flag::IACCVIOL, Flag::IBUSERR]);
    if !frame.has_strayed(&case.machine) && !fetch_failed {
        return Ok(None);
    }
    let arrival = Arrival::of(&mut case.machine, frame)?;
    // Code outside every loaded ELF file may be a bootloader's, so that alone does not show a wild jump.
    let data_fault = case.status.has_any(&[Flag::PRECISERR, Flag::DACCVIOL, Flag::IMPRECISERR, Flag::UNALIGNED]);
    let could_run = !frame.left_thumb_state() && !fetch_failed && case.region_kind(frame.pc) == Some(RegionKind::Flash);
    if could_run && (data_fault || case.status.has_any(&[Flag::DIVBYZERO, Flag::NOCP])) && !is_erased(case, frame.pc)? {
        return Ok(None);
    }
    let finding = match arrival {
        Arrival::Call { call, target } => bad_call(case, frame, &call, target)?,
        Arrival::Jump(jump) => bad_call(case, frame, &jump, frame.pc)?,
        Arrival::Vector => bad_vector(case, frame)?,
        Arrival::Unknown { .. } if !frame.has_strayed(&case.machine) => return Ok(None),
        Arrival::Unknown { last_call } => unexplained_jump(case, frame, last_call)?,
    };
    Ok(Some(finding.at_address(frame.pc).inferred(case.status.cfsr.is_none())))
}

fn is_erased(case: &mut Case, address: u32) -> Result<bool> {
    Ok(case.region_kind(address) == Some(RegionKind::Flash)
        && !case.machine.is_code(address)
        // A dump leaves out the flash that its programs do not use.
        && case.machine.word(address & !3)?.is_some_and(|word| word == u32::MAX))
}

fn bad_call(case: &mut Case, frame: &Frame, call: &Instruction, target: u32) -> Result<Finding> {
    let name = match call.flow() {
        Flow::Call(Destination::Register(register)) | Flow::Branch(Destination::Register(register)) => {
            pointer::variable_in(case, frame, 1, call.address, register)?
        }
        _ => None,
    };
    let through = name.as_ref().map_or(String::new(), |name| format!(" through `{name}`"));
    let place = access::name_address(case, target);
    let finding = if target < NULL_PAGE && !case.machine.is_code(target) {
        let pointer =
            name.map_or("a null function pointer".into(), |name| format!("the null function pointer `{name}`"));
        Finding::new(Cause::NullCall, format!("call through {pointer}"))
            .hint("Set the pointer before this runs, or check it for NULL first.")
    } else if let Some(null) = name.as_deref().and_then(|name| pointer::null_link(case, 1, name)) {
        Finding::new(Cause::NullCall, format!("call{through}, where `{null}` is null,")).hint(pointer::NULL_LINK_HINT)
    } else if frame.left_thumb_state() && case.machine.is_code(target) {
        Finding::new(Cause::WildCall, format!("call{through} to {}, which lacks the Thumb bit,", Address(target)))
            .hint("A function's address must be odd. To start another image, call the second word of its vector table.")
    } else if case.status.has(Flag::IACCVIOL) && target < PERIPHERALS_AND_UP {
        Finding::new(Cause::ExecuteNever, format!("call{through} to {place}, where the MPU forbids execution,"))
            .hint("Either the pointer is wrong, or the MPU region for that code needs its XN bit cleared.")
    } else {
        let erased = "That flash is erased: is the image that it should start programmed?";
        let hint = if is_erased(case, target)? { Some(erased.into()) } else { access::fill_pattern_hint(target) };
        Finding::new(Cause::WildCall, format!("call{through} to {place}, which is not this program's code,"))
            .hint(hint.unwrap_or("The pointer is corrupt or stale; a watchpoint on it shows what writes it.".into()))
    };
    Ok(case.blame(finding, 1))
}

fn bad_vector(case: &mut Case, frame: &Frame) -> Result<Finding> {
    let table = Address(case.machine.vector_table()?.unwrap_or(0));
    let entry = Address(case.machine.vector(frame.exception)?.unwrap_or(frame.pc));
    let name = frame.exception.name(case.chip);
    let what = format!("the vector of {name} in the table at {table} is {entry}, which is no handler");
    let finding = Finding::new(Cause::BadVector, what)
        .hint("Fill in that entry before enabling the interrupt, and check that SCB->VTOR names the right table.");
    Ok(case.without_place(finding))
}

/// Explains a wild program counter that no call accounts for. It came from a return or an untraceable tail call.
fn unexplained_jump(case: &mut Case, frame: &Frame, last_call: Option<Instruction>) -> Result<Finding> {
    let programs = case.machine.programs;
    let text = access::as_text(frame.pc | u32::from(!frame.left_thumb_state()));
    let place = match &text {
        Some(text) => format!("{} (the text \"{text}\")", Address(frame.pc)),
        None => access::name_address(case, frame.pc),
    };
    let last =
        last_call.map_or(String::new(), |call| format!("; the last call was at {}", programs.location(call.address)));
    let in_register = [0, 1, 2, 3, 12].iter().any(|n| frame.register(*n).is_some_and(|value| value & !1 == frame.pc));
    if let Some(call) = last_call.filter(|_| text.is_some() || !in_register)
        && let Some(listing) = Listing::around(&mut case.machine, call.address)?
        && let Some(finding) = overrun_buffer(case, frame, &listing)?
    {
        let what = format!("{} returned to {place}, because {}", listing.function.name, finding.what);
        return Ok(Finding { what, ..finding });
    }
    if programs.is_empty() || (in_register && text.is_none()) {
        let what = format!("a jump through a bad pointer, or a return through a damaged stack, led to {place}{last}");
        return Ok(Finding::new(Cause::Unknown, what).hint("Look for a function pointer in what that call ran."));
    }
    let what = format!("a function returned to {place}, so its return address on the stack was overwritten{last}");
    Ok(Finding::new(Cause::StackSmashed, what).inferred(true).hint(
        "The line that overwrote it is unknown. Look for a local array that is overrun in that function or its \
         callers; -fstack-protector-strong stops at the function.",
    ))
}

/// Blames a function's call of `strcpy` or the like, if nothing else in it can have overrun its local array.
pub fn overrun_buffer(case: &mut Case, frame: &Frame, listing: &Listing) -> Result<Option<Finding>> {
    let programs = case.machine.programs;
    let callee = |call: &Instruction| match call.flow() {
        Flow::Call(Destination::Address(target)) => Some(programs.symbol_at(target).map_or("", |(it, _)| &it.name)),
        Flow::Call(_) => Some(""),
        _ => None,
    };
    let calls = listing.instructions().filter_map(|call| Some((call, callee(call)?)));
    let calls: Vec<_> = calls.filter(|(_, name)| *name != "__stack_chk_fail").collect();
    let [(call, writer)] = calls[..] else { return Ok(None) };
    if !library::writes_buffers(writer) || listing.has_loop() {
        return Ok(None);
    }
    let scope = FrameContext { pc: call.address, registers: frame.registers.clone(), ..FrameContext::default() };
    let locals = case.machine.context(Some(&scope)).locals();
    let arrays = locals.iter().filter(|local| local.value.ty().peeled().element().is_some());
    let arrays: Vec<_> = arrays.map(|array| format!("`{}` ({})", array.name, array.value.ty())).collect();
    if arrays.is_empty() {
        return Ok(None);
    }
    let what = format!("{writer} overran the local array {}", arrays.join(" or "));
    let finding = Finding::new(Cause::StackSmashed, what).hint("Limit the length to the array's size.");
    Ok(Some(Finding { blame: Some(programs.location(call.address)), ..finding.inferred(true) }))
}
