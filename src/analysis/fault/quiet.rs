//! A core that has not faulted: it may still be stuck, deadlocked or just out of a watchdog reset.

use super::case::{Activation, Case, Finding};
use super::{Cause, instruction, overflow, polling, stops};
use crate::analysis::rtos;
use crate::analysis::unwind::{Exception, Frame};
use crate::chip::cortex_m::CoreRegister;
use crate::chip::{Family, RegionKind};
use base::{Address, Result};
use thumb::{Instruction, ItState, Operation};

const DEFAULT_HANDLERS: [&str; 3] = ["Default_Handler", "DefaultHandler", "DefaultHandler_"];

pub fn explain(case: &mut Case) -> Result<Finding> {
    let reset = reset_cause(case)?;
    let mut finding = match (stuck(case)?, &reset) {
        (Some(finding), _) => finding,
        (None, Some((cause, how))) => {
            let place = case.places_from(0).next().map_or(String::new(), |place| place.location.to_string());
            Finding::new(*cause, format!("no fault, but RCC records a reset by {how}; the core is now at {place}"))
        }
        (None, None) => whereabouts(case)?,
    };
    if let Some((cause, how)) = reset {
        let advice = match cause {
            Cause::WatchdogReset => "Something kept the firmware from refreshing it in time.",
            _ => "Check the supply voltage under load.",
        };
        finding.hints.push(format!("A reset by {how} happened since RCC's flags were last cleared. {advice}"));
    }
    if case.status.cfsr.unwrap_or(0) | case.status.hfsr.unwrap_or(0) != 0 {
        finding.hints.push("The flags are left from an earlier fault, whose handler returned.".into());
    }
    Ok(finding)
}

fn stuck(case: &mut Case) -> Result<Option<Finding>> {
    if let Some(finding) = stops::explain(case)? {
        return Ok(Some(finding));
    }
    let Some(frame) = case.stack.frames.first().cloned() else { return Ok(None) };
    if let Some(Instruction { operation: Operation::Breakpoint(code), .. }) =
        case.machine.instruction(frame.pc, ItState::OUTSIDE)?
        && code != instruction::SEMIHOSTING
        && case.machine.programs.is_code(frame.pc)
    {
        return Ok(Some(case.blame(instruction::breakpoint(code), 0)));
    }
    for frame in case.stack.frames.clone().iter().filter(|frame| !frame.is_caller()) {
        if let Some(finding) = unhandled_interrupt(case, frame)? {
            return Ok(Some(case.without_place(finding)));
        }
    }
    let whole = case.stack.clone();
    if let Some(finding) = overflow::explain(case, &whole)? {
        return Ok(Some(finding));
    }
    // Until start-up has cleared RAM, it holds the tasks of the last run.
    let is_starting = |place: Activation| ["Reset", "Reset_Handler", "SystemInit"].contains(&place.function());
    if case.places_from(0).next().is_some_and(is_starting) {
        return Ok(None);
    }
    let rtos::Troubles { overflows, deadlock } = rtos::troubles(&mut case.machine)?;
    if let Some(overflow) = overflows.first() {
        return Ok(Some(overflow::unnoticed(case, overflow)));
    }
    let hint = "The task list shows where each task waits. Take mutexes in one order everywhere.";
    Ok(deadlock.map(|what| case.without_place(Finding::new(Cause::Deadlock, what).hint(hint))))
}

fn unhandled_interrupt(case: &mut Case, frame: &Frame) -> Result<Option<Finding>> {
    if frame.exception == Exception::THREAD {
        return Ok(None);
    }
    let programs = case.machine.programs;
    let Some(handler) = case.machine.vector(frame.exception)?.map(|vector| vector & !1) else { return Ok(None) };
    let is_default = programs.symbols_at(handler).iter().any(|symbol| DEFAULT_HANDLERS.contains(&symbol.name.as_str()));
    // Vendors' start-up files have a weak handler that only loops, and CubeMX writes one for NMI.
    let only_loops = frame.pc.wrapping_sub(handler) <= 6 && stops::endless_loop(case, frame)?.is_some();
    let is_inside = programs.function_at(frame.pc).is_some_and(|function| function.entry == handler);
    if !(only_loops || is_default && is_inside) {
        return Ok(None);
    }
    let thread = case.stack.frames.iter().find(|frame| frame.exception == Exception::THREAD);
    if thread.and_then(|frame| programs.program_at(frame.pc)).is_some_and(|running| !running.is_code(handler)) {
        let table = Address(case.machine.vector_table()?.unwrap_or(0));
        let what = format!(
            "{} went to another image's handler, through the vector table at {table}",
            frame.exception.name(case.chip)
        );
        return Ok(Some(Finding::new(Cause::BadVector, what).hint("Point SCB->VTOR at this program's vector table.")));
    }
    let outcome =
        if is_default { "has no handler, so the core loops in the default one" } else { "its handler only loops" };
    let what = format!("{} fired but {outcome}", frame.exception.name(case.chip));
    let hint = match (frame.exception.irq().and_then(|irq| case.chip?.interrupt_name(irq)), frame.exception) {
        (Some(name), _) => format!(
            "Define {name}_IRQHandler as the vector table spells it (extern \"C\" in C++), or leave the interrupt off."
        ),
        (_, Exception::NMI) => {
            "On an STM32, NMI means a failed crystal (CSS), or a flash ECC or RAM parity error.".into()
        }
        _ => "Define its handler with the name that the vector table uses (extern \"C\" in C++).".into(),
    };
    Ok(Some(Finding::new(Cause::UnhandledInterrupt, what).hint(hint)))
}

pub fn reset_cause(case: &mut Case) -> Result<Option<(Cause, &'static str)>> {
    let Some(chip) = case.chip.filter(|_| !case.machine.target.was_reset_by_debugger()) else { return Ok(None) };
    let flags = chip.reset_flags(&mut |address| case.machine.target.read_u32(address))?.unwrap_or_default();
    let has = |part: &str| flags.iter().any(|flag| flag.contains(part));
    // On the other families every power-up sets the brown-out flag, and no other flag tells the two apart.
    let flags_power_on = matches!(chip.family(), Some(Family::F2 | Family::F4 | Family::F7 | Family::H7));
    Ok(if has("WWDG") {
        Some((Cause::WatchdogReset, "the window watchdog"))
    } else if has("WDG") {
        Some((Cause::WatchdogReset, "the independent watchdog"))
    } else {
        (flags_power_on && has("BOR") && !has("POR")).then_some((Cause::BrownOutReset, "a brown-out"))
    })
}

fn whereabouts(case: &mut Case) -> Result<Finding> {
    let Some(frame) = case.stack.frames.first().cloned() else { return Ok(Finding::new(None, "no fault")) };
    if case.region_kind(frame.pc) == Some(RegionKind::SystemRom) {
        let finding = Finding::new(None, "no fault, but the core is running ST's ROM bootloader");
        return Ok(finding.hint("Check BOOT0. After programming a blank chip, switch it off and on."));
    }
    let (is_asleep, only_loops) = (stops::is_asleep(case, &frame)?, stops::endless_loop(case, &frame)?.is_some());
    let (what, joint) = match (is_asleep, only_loops, polling::polled(case, &frame)?) {
        (true, ..) => ("the core is waiting for an interrupt".into(), ", "),
        (_, true, _) => ("the core is in an endless loop".into(), ", "),
        (.., Some(polled)) => (format!("the core is polling {polled}"), ", "),
        _ => ("the core is".into(), " "),
    };
    let finding = case.blame_joined(Finding::new(None, what), 0, joint);
    let is_in_delay = case.places_from(0).any(|place| place.function() == "HAL_Delay");
    let mut hints = Vec::new();
    // A pending interrupt ends a WFI even while PRIMASK is set, and any critical section sets it for a moment.
    if (only_loops || is_in_delay)
        && !is_asleep
        && case.machine.register(CoreRegister::Primask)?.is_some_and(|mask| mask != 0)
    {
        hints.push("Interrupts are masked (PRIMASK), so if it waits for one, or for a tick, it waits for ever.".into());
    } else if frame.exception != Exception::THREAD && is_in_delay {
        hints.push("HAL_Delay never returns in a handler unless the tick's interrupt has a higher priority.".into());
    }
    Ok(Finding { hints, is_whereabouts: true, ..finding })
}
