//! What a halt means: a stop for callers to hear of, or something to deal with and run on from.

use super::breakpoints::Breakpoints;
use super::{Debuggee, Reason, Run, Stop};
use crate::chip::cortex_m::scs::SCR;
use crate::chip::{Chip, RegionKind, unless_unreadable};
use crate::console::Consoles;
use crate::semihosting::Semihosted;
use base::{Address, Result};

pub(super) enum Halt {
    Stop(Box<Stop>),
    /// A log point, a false condition, a served semihosting call or a step's own breakpoint.
    Passing,
    /// Semihosting wants input that has not come.
    Waiting,
    Unexplained,
}

/// Finds why the core is halted. On the way it counts hits, prints log points and serves semihosting calls.
pub(super) fn explain(
    target: &mut Debuggee,
    breakpoints: &mut Breakpoints,
    consoles: &mut Consoles,
    run: &Run,
    just_stepped: bool,
) -> Result<Halt> {
    let stopping = |stop: Stop| Ok(Halt::Stop(Box::new(stop)));
    let (cause, pc) = (target.core.cause()?, target.pc()?);
    tracing::debug!(pc = %Address(pc), ?cause, just_stepped, "halted");
    if target.has_caught_fault()? {
        return stopping(Stop::new(Reason::Fault));
    }
    if cause.watchpoint
        && let Some(stop) = breakpoints.on_watchpoint(target, consoles, pc)?
    {
        return stopping(stop);
    }
    // Going on steps over a breakpoint at this place, so it is dealt with now whatever halted the core.
    if (cause.breakpoint || cause.watchpoint || just_stepped)
        && let Some(stop) = breakpoints.on_breakpoint(target, consoles, pc)?
    {
        return stopping(stop);
    }
    if cause.breakpoint
        && (just_stepped || !breakpoints.is_trapped(target, &run.step_traps(), pc))
        && target.is_firmware_bkpt(pc)?
    {
        if target.repair_stray_bkpt(pc)? {
            return Ok(Halt::Passing);
        }
        return match consoles.with_reader(&mut target.core, |reader, link| reader.semihost(link))? {
            Semihosted::Resume => {
                let next = target.pc()?;
                breakpoints.on_breakpoint(target, consoles, next)?.map_or(Ok(Halt::Passing), stopping)
            }
            Semihosted::WaitingForInput => Ok(Halt::Waiting),
            Semihosted::Exited(code) => stopping(Stop { exit_code: Some(code), ..Stop::new(Reason::Exit) }),
            Semihosted::NotACall => {
                stopping(Stop::new(Reason::BreakpointHit).noting("This is a BKPT instruction in the firmware."))
            }
        };
    }
    Ok(if cause.breakpoint || cause.watchpoint { Halt::Passing } else { Halt::Unexplained })
}

/// Why the core, halted at `pc` after a reset, is not about to run firmware from flash.
pub(super) fn boot_problem(chip: &Chip, pc: u32) -> Option<String> {
    if chip.is_kind(pc, RegionKind::SystemRom) {
        Some("The chip boots into ST's ROM bootloader. Check BOOT0; a chip that was blank at power-on needs a power cycle.".into())
    } else {
        (pc >= 0xFFFF_FF00).then(|| "The start of flash is blank, so there is nothing to boot.".into())
    }
}

/// For a sleeping core: whether it will leave this sleep by a reset.
pub(super) fn is_in_standby(target: &mut Debuggee) -> Result<bool> {
    const SLEEPDEEP: u32 = 1 << 2;
    /// LPMS is 3 for Standby, and above that for Shutdown.
    const LPMS_STANDBY: u32 = 3;
    Ok(unless_unreadable(target.core.read_word(SCR))?.is_some_and(|scr| scr & SLEEPDEEP != 0)
        && (power_field(target, "PDDS")? == Some(1) || power_field(target, "LPMS")? >= Some(LPMS_STANDBY)))
}

/// Whether PWR still shows a wake from Standby. Firmware usually clears the flag as it starts.
pub(super) fn has_standby_flag(target: &mut Debuggee) -> Result<bool> {
    Ok(power_field(target, "SBF")? == Some(1))
}

fn power_field(target: &mut Debuggee, name: &str) -> Result<Option<u32>> {
    let power = target.chip.built_in_registers().peripheral("PWR");
    let Some(field) = power.and_then(|power| power.registers().find_map(|register| register.field(name))) else {
        return Ok(None);
    };
    unless_unreadable(field.read(&mut |address| target.core.read_word(address)))
}
