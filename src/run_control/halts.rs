//! What a halt means: a stop for callers to hear of, or something to deal with and run on from.

use super::breakpoints::Breakpoints;
use super::{Debuggee, Reason, Run, Stop};
use crate::chip::{Chip, RegionKind};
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

/// Firmware clears PWR's Standby flag as it starts, so a core that was asleep counts too if the image can enter Standby.
pub(super) fn woke_from_standby(target: &mut Debuggee, was_asleep: bool) -> Result<bool> {
    const ENTERS_STANDBY: [&str; 4] =
        ["HAL_PWR_EnterSTANDBYMode", "PWR_EnterSTANDBYMode", "HAL_PWREx_EnterSHUTDOWNMode", "pwr_set_standby_mode"];
    if was_asleep && ENTERS_STANDBY.iter().any(|name| target.programs.symbol(name).is_some()) {
        return Ok(true);
    }
    let registers = target.chip.built_in_registers();
    let flag =
        ["CSR", "CSR1", "SR1", "SR", "PMSR", "CPUCR"].iter().find_map(|name| registers.field("PWR", name, "SBF"));
    let value =
        flag.map(|flag| crate::chip::unless_unreadable(flag.read(&mut |address| target.core.read_word(address))));
    Ok(value.transpose()?.flatten() == Some(1))
}
