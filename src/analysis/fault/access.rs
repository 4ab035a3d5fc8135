//! Loads and stores that failed, and what their addresses mean.

use super::Cause;
use super::case::{Case, Finding, NULL_PAGE};
use super::pointer::{self, Source};
use super::status::Flag;
use crate::analysis::unwind::{Exception, Frame, Listing};
use crate::chip::RegionKind;
use crate::chip::cortex_m::scs::{EXTERNAL_MEMORY, MPU_CTRL, PRIVATE_PERIPHERAL_BUS};
use base::{Address, Result};
use thumb::{Direction, Flow, Instruction, MemoryAccess};

/// An address this far past the end of RAM probably comes from an index or pointer that ran off it.
const NEARBY: u32 = 0x1000;
/// An imprecise bus fault comes within a few instructions of the buffered store that caused it.
const MAX_STORE_DELAY: usize = 12;
const MEMORY_CONTROLLERS: [&str; 6] = ["FSMC", "FMC", "QUADSPI", "OCTOSPI", "HSPI", "XSPI"];

/// Zero stands for a register that the frame has lost.
pub fn registers_of(frame: &Frame) -> [u32; 16] {
    std::array::from_fn(|number| frame.register(number).unwrap_or(0))
}

fn access_of(instruction: &Instruction, frame: &Frame) -> Option<MemoryAccess> {
    instruction.access(&registers_of(frame))
}

/// Whether the address of an access does not depend on any of the `unknown` registers, which have a bit each.
pub fn has_known_address(instruction: &Instruction, registers: &[u32; 16], unknown: u16) -> bool {
    let disturbed = std::array::from_fn(|number| registers[number] ^ u32::from(unknown >> number & 1) << 8);
    let address = |registers| instruction.access(registers).map(|access| access.address);
    address(registers) == address(&disturbed)
}

/// A fault raised by the access of `instruction` itself.
pub fn precise(case: &mut Case, frame: &Frame, instruction: &Instruction) -> Result<Option<Finding>> {
    let Some(access) = access_of(instruction, frame) else { return Ok(None) };
    let status = &case.status;
    let unrecorded = status.cfsr.is_none();
    let own = |recorded: Option<u32>| recorded.filter(|at| at.wrapping_sub(access.address) < access.length);
    let natural = access.length.min(4);
    let needed = if status.is_baseline || status.has(Flag::UNALIGNED) { natural } else { access.alignment };

    let (cause, address) =
        if !access.address.is_multiple_of(needed.max(1)) && (unrecorded || status.has(Flag::UNALIGNED)) {
            (Cause::UnalignedAccess, access.address)
        } else if let Some(address) = own(status.mmfar) {
            (Cause::MpuViolation, address)
        } else if let Some(address) = own(status.bfar) {
            (Cause::BadAddress, address)
        } else if let Some(address) = own(status.sfar) {
            (Cause::SecurityViolation, address)
        } else if unrecorded || status.has_any(&[Flag::PRECISERR, Flag::DACCVIOL]) {
            // If the fault address is lost, as when a second fault overwrites it, blame the access only if its own address is bad.
            let by_mpu = status.has(Flag::DACCVIOL) || (unrecorded && mpu_is_on(case)?);
            if by_mpu && exists(case, access.address, Direction::Load) {
                (Cause::MpuViolation, access.address)
            } else if unrecorded || !exists(case, access.address, access.direction) {
                (Cause::BadAddress, access.address)
            } else {
                return Ok(None);
            }
        } else {
            return Ok(None);
        };
    describe(case, frame, instruction, &access, cause, address).map(Some)
}

fn mpu_is_on(case: &mut Case) -> Result<bool> {
    Ok(case.machine.device_word(MPU_CTRL)?.is_some_and(|control| control & 1 != 0))
}

/// Whether the chip has anything at `address` that takes such an access.
fn exists(case: &Case, address: u32, direction: Direction) -> bool {
    let is_peripheral = case.chip.and_then(|chip| chip.describe_address(address)).is_some();
    match case.region_kind(address) {
        Some(kind) => kind == RegionKind::Ram || direction == Direction::Load,
        None if address < NULL_PAGE => direction == Direction::Load,
        None if case.chip.is_none() => case.machine.programs.program_at(address).is_some(),
        None => is_peripheral || PRIVATE_PERIPHERAL_BUS.contains(&address),
    }
}

fn describe(
    case: &mut Case,
    frame: &Frame,
    instruction: &Instruction,
    access: &MemoryAccess,
    cause: Cause,
    address: u32,
) -> Result<Finding> {
    let source = pointer::source_of_access(case, frame, instruction, access)?;
    let action = if access.direction == Direction::Load { "read" } else { "write" };
    let preposition = if access.direction == Direction::Load { "from" } else { "to" };
    if address < NULL_PAGE && cause != Cause::UnalignedAccess && !matches!(source, Some(Source::Array { .. })) {
        let what = match &source {
            Some(Source::Variable(pointer)) => match pointer.member_at(address) {
                Some(member) => format!("{action} of `{member}` through the null pointer `{}`", pointer.name),
                None => format!("{action} through the null pointer `{}`", pointer.name),
            },
            _ => format!("{action} through a null pointer, at offset {address},"),
        };
        let hint = "Find where the pointer should have been set, or check it before use.";
        return Ok(Finding::new(Cause::NullPointer, what).at_address(address).hint(hint));
    }

    if let Some(Source::Variable(pointer)) = &source
        && let Some(null) = pointer::null_link(case, 0, &pointer.name)
    {
        let what = format!("{action} through `{}`, where `{null}` is null,", pointer.name);
        return Ok(Finding::new(cause, what).at_address(address).hint(pointer::NULL_LINK_HINT));
    }

    let route = match &source {
        Some(Source::Variable(pointer)) => format!(" through `{}`", pointer.name),
        Some(Source::Array { name, range }) if !range.contains(&address) => {
            format!(", out of the bounds of `{name}` ({} bytes at {}),", range.len(), Address(range.start))
        }
        _ => String::new(),
    };
    let access_text = format!("{action} {preposition} {}{route}", name_address(case, address));
    let mut finding = match cause {
        Cause::UnalignedAccess => Finding::new(cause, format!("unaligned {}-byte {access_text}", access.length))
            .hint("Copy the bytes with memcpy, or use a packed struct, instead of casting a byte pointer."),
        Cause::MpuViolation => Finding::new(cause, format!("the MPU refused a {access_text}"))
            .hint("Either the address is wrong, or the MPU region that covers it forbids this access."),
        Cause::SecurityViolation => Finding::new(cause, format!("TrustZone refused a Non-secure {access_text}"))
            .hint("Either the address is wrong, or the SAU lacks a Non-secure region for it: all else is Secure."),
        Cause::BadAddress if PRIVATE_PERIPHERAL_BUS.contains(&address) => {
            Finding::new(Cause::UnprivilegedAccess, format!("unprivileged {access_text}"))
                .hint("System registers need privilege: use them before setting CONTROL.nPRIV, or from a handler.")
        }
        _ => Finding::new(cause, format!("bus error on a {access_text}")),
    };
    if cause == Cause::BadAddress && !matches!(source, Some(Source::Array { .. })) {
        finding.hints.extend(address_hint(case, address)?);
    }
    if finding.hints.is_empty() {
        finding.hints.push("Check the index or pointer; a watchpoint on it shows where it goes wrong.".into());
    }
    Ok(finding.at_address(address))
}

/// The address in words, with the memory or peripheral that is there, or that nothing is.
pub fn name_address(case: &Case, address: u32) -> String {
    let programs = case.machine.programs;
    let past_ram = case.ram().iter().filter_map(|ram| address.checked_sub(ram.end)).find(|past| *past < NEARBY);
    let meaning = match case.region_kind(address) {
        Some(RegionKind::Ram) => programs.describe_data(address).map(|name| format!("`{name}`")).or(Some("RAM".into())),
        Some(RegionKind::Flash) => Some(match programs.describe_data(address) {
            Some(name) => format!("`{name}`, in flash"),
            None => "flash".into(),
        }),
        Some(_) => Some("system memory".into()),
        None => case.chip.and_then(|chip| chip.describe_address(address)).or_else(|| match past_ram {
            Some(0) => Some("just past the end of RAM".into()),
            Some(bytes) => Some(format!("{bytes} bytes past the end of RAM")),
            None if PRIVATE_PERIPHERAL_BUS.contains(&address) => Some("a system register".into()),
            None => as_text(address).map(|text| format!("the text \"{text}\"")),
        }),
    };
    meaning.map_or_else(|| Address(address).to_string(), |meaning| format!("{} ({meaning})", Address(address)))
}

pub fn as_text(word: u32) -> Option<String> {
    let bytes = word.to_le_bytes();
    let is_text = bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b" .,-_/:".contains(byte));
    is_text.then(|| bytes.map(char::from).iter().collect())
}

/// Recognises the fill patterns with which allocators and kernels mark freed or uninitialised memory.
pub fn fill_pattern_hint(address: u32) -> Option<String> {
    let [_, second, third, top] = address.to_le_bytes();
    let hint = match top {
        0xFF if [second, third] == [top; 2] => {
            "That value is about -1: an error code, erased flash, or null minus an offset."
        }
        b' '..=b'~' if [second, third] == [top; 2] => {
            "That value is one character repeated: text has overrun the pointer, or it came from memory with a fill pattern."
        }
        1.. if [second, third] == [top; 2] || address >> 8 == 0xDE_ADBE => {
            "That value is a fill pattern: the pointer came from freed or uninitialised memory."
        }
        _ => return None,
    };
    Some(hint.into())
}

fn address_hint(case: &mut Case, address: u32) -> Result<Option<String>> {
    if case.ram().iter().any(|ram| address.wrapping_sub(ram.end) < NEARBY) {
        let is_initial_sp = case.machine.vector(Exception::THREAD)?.is_some_and(|top| top.abs_diff(address) < 64);
        return Ok(Some(match pointer::array_passed(case)? {
            Some(name) => format!("The caller passed `{name}`, so a count or length probably overruns that variable."),
            None if is_initial_sp => "That is about the initial stack pointer, which a read through a null pointer \
                                      yields. Look for one a step earlier, or for a loop that ran off the end of RAM."
                .into(),
            None => "A loop or copy probably ran off the end of its buffer: check its count.".into(),
        }));
    }
    if let Some(chip) = case.chip
        && chip.clock_is_on(address, &mut |at| case.machine.target.read_u32(at))? == Some(false)
    {
        return Ok(Some("That peripheral's clock is off. Enable it in RCC first.".into()));
    }
    Ok(match case.region_kind(address) {
        Some(RegionKind::Flash) => Some("Flash is written only through its controller. Is the data const?".into()),
        _ if as_text(address).is_some() => {
            Some("Text has overwritten the pointer: look for a buffer before it.".into())
        }
        _ => fill_pattern_hint(address).or_else(|| {
            let is_controller = |name: &str| MEMORY_CONTROLLERS.iter().any(|kind| name.starts_with(kind));
            let own = case.chip.map(|chip| chip.built_in_registers().peripherals()).filter(|all| !all.is_empty());
            let hint = match own.is_none_or(|all| all.iter().any(|it| is_controller(&it.name))) {
                true => "That range is for external memory, which answers only once FMC or QUADSPI is set up.",
                false => "That range is for external memory, for which this chip has no controller.",
            };
            EXTERNAL_MEMORY.contains(&address).then(|| hint.into())
        }),
    })
}

/// Explains an imprecise bus fault: a buffered store that failed after the core had moved on.
pub fn imprecise(case: &mut Case, frame: &Frame) -> Result<Finding> {
    let programs = case.machine.programs;
    let hint = if case.status.is_cortex_m7 {
        "ABFSR (0xE000EFA8) names the bus. Marking the range strongly ordered in the MPU makes the fault precise."
    } else {
        "To make it precise, set ACTLR.DISDEFWBUF (write 2 to 0xE000E008) after reset and run it again."
    };
    let Some((store, access)) = failed_store(case, frame)? else {
        let what = format!(
            "imprecise bus fault: a write failed some time before the core reached {}, so its line and address are \
             unknown",
            programs.location(frame.pc)
        );
        return Ok(Finding::new(Cause::ImpreciseBusFault, what).hint(hint));
    };
    let what = format!("imprecise bus fault, from the earlier write to {}", name_address(case, access.address));
    let mut finding = Finding::new(Cause::ImpreciseBusFault, what).at_address(access.address).inferred(true);
    finding.hints.extend(address_hint(case, access.address)?);
    if let Some(innermost) = case.stack.frames.first_mut() {
        innermost.pc = store.address;
    }
    let finding = case.blame(finding.hint(hint), 0);
    if let Some(innermost) = case.stack.frames.first_mut() {
        innermost.pc = frame.pc;
    }
    Ok(finding)
}

/// Searches backwards for a store that certainly ran and whose address, still in registers, is bad.
fn failed_store(case: &mut Case, frame: &Frame) -> Result<Option<(Instruction, MemoryAccess)>> {
    let Some(listing) = Listing::around(&mut case.machine, frame.pc)? else { return Ok(None) };
    let mut changed: u16 = (0..16).filter(|number| frame.register(*number).is_none()).map(|number| 1 << number).sum();
    let mut suspects = Vec::new();
    for earlier in listing.history(frame.pc).into_iter().take(MAX_STORE_DELAY) {
        if matches!(earlier.flow(), Flow::Call(_)) {
            break;
        }
        changed |= earlier.written_registers();
        let Some(access) = access_of(&earlier, frame).filter(|access| access.direction == Direction::Store) else {
            continue;
        };
        let is_known = has_known_address(&earlier, &registers_of(frame), changed);
        if is_known && !earlier.is_conditional() && !exists(case, access.address, Direction::Store) {
            suspects.push((earlier, access));
        }
    }
    let line = |(store, _): &(Instruction, MemoryAccess)| case.machine.programs.location(store.address).line;
    let on_one_line = suspects.iter().all(|suspect| suspects.first().map(line) == Some(line(suspect)));
    Ok(suspects.pop().filter(|_| on_one_line))
}
