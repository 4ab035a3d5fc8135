//! What only the simulated board knows: where it falls short of a real chip, and where it forgives more than one.

use std::time::Duration;

use super::{Outcome, Verdict, capitalised, finding, hindsight, look};
use crate::analysis::fault::{Cause, Diagnosis};
use crate::chip::cortex_m::scs::{EXTERNAL_MEMORY, NVIC_ISER};
use crate::chip::{Candidates, Chip, RegionKind};
use crate::firmware::Programs;
use crate::ops::describe;
use crate::probe::simulator::{Absent, ClockFailure, Gap, Observations, Polling, Starts, Unmodelled};
use crate::session::SessionHandle;
use base::{Job, Result};

const MEMORY_CONTROLLERS: [&str; 3] = ["FSMC", "FMC", "QUADSPI"];
/// A loop that waits for a clock lies within this many bytes of the write that switched it on.
const NEARBY_BYTES: u32 = 64;
/// A loop that polls is noticed at least this often, even when it is skipped.
const BETWEEN_POLLS: Duration = Duration::from_millis(20);
/// Half the time for which a handler is watched before it is called stuck, so only handlers have run in it.
const WHILE_STUCK: Duration = Duration::from_secs(1);
const NOT_THE_FIRMWARE: &str = "This says nothing against the firmware.";
const MAY_BE_EITHER: &str = "The firmware may also have failed by itself.";
const CLOCK_THE_CONVERTER: &str = "Choose a running clock for the ADC in RCC, or set CKMODE after the ADC is enabled and \
    reset in RCC. With embassy, set `config.rcc.adc` or the ADC's entry in `config.rcc.mux`.";
const NAME_THE_CRYSTAL: &str =
    "The crystal was only assumed. Name the real one, as in the probe \"sim:hse-hz=8000000\".";

/// The peripherals and modes that this run has used and the simulator lacks.
pub fn not_simulated(handle: &SessionHandle) -> Vec<String> {
    let used = handle.simulator().into_iter().flat_map(|board| board.observations().unmodelled);
    let mut names: Vec<String> = used.map(|used| used.gap.to_string()).collect();
    names.sort();
    names
}

/// Whether the firmware is why the probe cannot reach the simulated chip.
pub fn debug_port_is_off(handle: &SessionHandle) -> bool {
    handle.simulator().map(|board| board.observations()).is_some_and(|seen| {
        seen.debug_port_off.is_some() || seen.swd_switched_off.is_some() && handle.status().lost.is_some()
    })
}

/// Whether the simulator has seen too few wait states, or a boot loop with no resets.
pub fn has_seen_failure(handle: &SessionHandle, job: &Job) -> Result<bool> {
    let Some(seen) = handle.simulator().map(|board| board.observations()) else { return Ok(false) };
    Ok(seen.too_few_wait_states.is_some() || keeps_starting(seen.starts, &describe::programs(handle, job)?))
}

/// A program in assembly may have its main loop at the reset vector, so this needs a `main` elsewhere.
fn keeps_starting(starts: Starts, programs: &Programs) -> bool {
    starts.count >= Starts::LOOP && programs.symbol("main").is_some_and(|main| main.address & !1 != starts.address)
}

/// Corrects a verdict that was reached as for a real board.
pub fn amend(verdict: &mut Verdict, handle: &SessionHandle, programs: &Programs, job: &Job) -> Result<()> {
    let Some(seen) = handle.simulator().map(|board| board.observations()) else { return Ok(()) };
    verdict.not_simulated = not_simulated(handle);
    if let Some((how, moment)) = seen.swd_switched_off {
        verdict.warnings.push(format!(
            "{}, at {}. From then on only the UART's text arrives, and the next flash needs under_reset. \
             In CubeMX, set SYS > Debug to Serial Wire.",
            capitalised(how),
            programs.location(moment.pc),
        ));
    }
    verdict.diagnosis.iter_mut().for_each(|diagnosis| hindsight::settle(diagnosis, &seen, handle, programs, job));
    jumps_to_start(verdict, seen.starts, programs);
    let correction = match clock_problem(verdict, &seen, programs) {
        Some(problem) => Some(problem),
        None => missing_model(verdict, &seen, handle, job)?.or_else(|| unpromised_flash(verdict, handle.chip())),
    };
    if let Some(diagnosis) = correction {
        let is_excused = diagnosis.cause == Some(Cause::NotSimulated);
        verdict.outcome = if is_excused { Outcome::NotSimulated } else { Outcome::Fault };
        (verdict.ok, verdict.exit_code, verdict.diagnosis) = (false, None, Some(diagnosis));
    }
    Ok(())
}

/// A jump to the reset handler starts the firmware afresh, though the chip records no reset.
fn jumps_to_start(verdict: &mut Verdict, starts: Starts, programs: &Programs) {
    if !keeps_starting(starts, programs) {
        return;
    }
    let entry = programs.location(starts.address);
    let summary = format!("The firmware keeps starting afresh, with no reset: it jumps to {entry}.");
    if matches!(verdict.outcome, Outcome::Timeout | Outcome::Matched) {
        let hint = "Set a breakpoint there. After a call, lr shows where it came from.";
        let failure = finding(Cause::ResetLoop, summary, hint);
        (verdict.ok, verdict.outcome, verdict.diagnosis) = (false, Outcome::Fault, Some(failure));
    } else {
        verdict.warnings.push(summary);
    }
}

fn clock_problem(verdict: &mut Verdict, seen: &Observations, programs: &Programs) -> Option<Diagnosis> {
    let is_a_guess = |crystal_hz: Option<u32>| crystal_hz.is_some() && seen.crystal_is_assumed;
    if let Some(short) = seen.too_few_wait_states {
        let location = programs.location(short.since.pc);
        let summary = format!("Too few flash wait states: {short}, since {location}.");
        // Firmware that set some wait states may have set the right number for its own crystal.
        let problem = match is_a_guess(short.crystal_hz) && short.latency > 0 {
            true => finding(Cause::NotSimulated, summary, NAME_THE_CRYSTAL),
            false => {
                finding(Cause::FlashWaitStates, summary, "A real chip would misread its code. Raise LATENCY first.")
            }
        };
        verdict.warnings.extend(verdict.fault().map(|fault| fault.summary.clone()));
        return Some(Diagnosis { location: Some(location), ..problem });
    }
    let (failure, switched_on) = seen.clock_failure?;
    let sentence = format!("{}.", capitalised(failure));
    let crystal_hz = if let ClockFailure::PllOutOfRange { crystal_hz, .. } = failure { Some(crystal_hz) } else { None };
    let pc = verdict.diagnosis.as_ref().and_then(|diagnosis| diagnosis.registers.pc);
    let is_converter = matches!(failure, ClockFailure::ConverterHasNoClock(_));
    let is_polled = is_converter && seen.now - switched_on.at < BETWEEN_POLLS.into();
    let is_awaited =
        crystal_hz.is_some() || is_polled || pc.is_some_and(|pc| pc.0.abs_diff(switched_on.pc) < NEARBY_BYTES);
    let is_hung = is_awaited && verdict.outcome == Outcome::Timeout;
    if !(is_hung || has_given_up(verdict)) {
        verdict.warnings.push(sentence);
        return None;
    }
    Some(match verdict.fault() {
        _ if is_a_guess(crystal_hz.flatten()) => preceded(verdict, Cause::NotSimulated, &sentence, NAME_THE_CRYSTAL),
        Some(fault) => Diagnosis { summary: format!("{sentence} {}", fault.summary), ..fault.clone() },
        None if is_converter => preceded(verdict, Cause::ClockFailure, &sentence, CLOCK_THE_CONVERTER),
        None => preceded(verdict, Cause::ClockFailure, &sentence, "Check the dividers against the board's crystal."),
    })
}

/// Whether the firmware stopped by its own decision, which the simulator may have caused. A fault is no such stop.
fn has_given_up(verdict: &Verdict) -> bool {
    use Cause::{Abort, Assertion, ErrorHandler, Panic, ResetLoop, StuckInHandler, WatchdogReset};
    let cause = verdict.fault().and_then(|fault| fault.cause);
    matches!(cause, Some(ErrorHandler | Assertion | Abort | Panic | ResetLoop | WatchdogReset | StuckInHandler))
        || verdict.exit_code.is_some_and(|code| code != 0)
}

fn missing_model(
    verdict: &Verdict,
    seen: &Observations,
    handle: &SessionHandle,
    job: &Job,
) -> Result<Option<Diagnosis>> {
    let first = |is_cause: &dyn Fn(&Unmodelled) -> bool, how: &'static str| {
        seen.unmodelled.iter().find(|used| used.gap.can_block && is_cause(used)).map(|used| (used.gap, how))
    };
    // Firmware that has moved on to other peripherals coped, unless it then never did what was awaited.
    let has_missed = !verdict.ok && verdict.outcome == Outcome::Timeout;
    let polled = || {
        first(&|used| used.polling == Polling::Now, "the firmware is waiting on it").or(first(
            &|used| used.polling == Polling::GaveUp && (!used.moved_on || has_missed),
            "the firmware gave up waiting on it",
        ))
    };
    let address = verdict.fault().and_then(|fault| fault.address);
    let mut blame = NOT_THE_FIRMWARE;
    let is_slave = |used: &Unmodelled| used.gap.absent() == Some(Absent::Slave);
    let found = if has_given_up(verdict) {
        // Programs drive absent displays without noticing, so only a deliberate stop is put down to a silent bus.
        let cause = verdict.fault().and_then(|fault| fault.cause);
        let is_deliberate = matches!(cause, None | Some(Cause::ErrorHandler | Cause::Panic));
        let was_read = |used: &Unmodelled| used.ended_in_read && !is_slave(used);
        let was_asked = |used: &Unmodelled| is_deliberate && used.gap.is_absent_device();
        let timed_out = |used: &Unmodelled| is_deliberate && used.polling == Polling::GaveUp;
        // A wait for an SPI device writes as much as it reads, so it does not look like polling.
        let holds_handler = |used: &Unmodelled| {
            cause == Some(Cause::StuckInHandler) && is_slave(used) && seen.now - used.last_at < WHILE_STUCK.into()
        };
        let likely = polled()
            .or(first(&|used| was_asked(used) && !used.moved_on, "the firmware gave up when it did not answer"));
        // Start-up code often sets everything up first, and only then acts on what failed.
        let possible = first(&|used| was_read(used) && !used.moved_on, "the firmware gave up after reading it")
            .or(first(&timed_out, "a wait on it had timed out before the firmware gave up"))
            .or(first(&holds_handler, "a handler keeps asking for it"));
        if likely.is_none() {
            blame = MAY_BE_EITHER;
        }
        likely.or(possible)
    } else if address.is_some_and(|address| EXTERNAL_MEMORY.contains(&address.0)) {
        first(&|used| MEMORY_CONTROLLERS.contains(&used.gap.peripheral), "the firmware used the memory behind it")
    } else if verdict.fault().is_some() {
        blame = MAY_BE_EITHER;
        let was_read_back = |used: &Unmodelled| used.gap.absent() == Some(Absent::Sdram) && used.reads > 0;
        first(&was_read_back, "the firmware read zeros in place of what it had stored there")
    } else if verdict.outcome != Outcome::Timeout || seen.unmodelled.is_empty() {
        None
    } else {
        // Firmware that has an interrupt enabled may be busy with other things, unless it is in Stop or Standby.
        let is_stalled = !verdict.ok || handle.simulator().is_some_and(|board| board.is_stopped());
        let enabled = if is_stalled { enabled_interrupts(handle, job)? } else { Vec::new() };
        let raises = |used: &Unmodelled| {
            let is_its_own =
                |name: &String| name.starts_with(used.gap.peripheral) || used.gap.peripheral.ends_with(name);
            !is_slave(used) && enabled.iter().any(is_its_own)
        };
        polled().or(first(&raises, "the firmware has enabled its interrupt, which never comes"))
    };
    Ok(found.map(|(gap, how)| {
        let hint = format!("{blame} Run it on a real board, or {}.", remedy(gap));
        preceded(verdict, Cause::NotSimulated, &format!("{gap} is not simulated, and {how}."), &hint)
    }))
}

/// A part is often a larger one's die, whose extra flash is there but untested. Much firmware for the F103C8 uses it.
fn unpromised_flash(verdict: &Verdict, chip: &Chip) -> Option<Diagnosis> {
    let address = verdict.fault()?.address?;
    let holds = |chip: &Chip| chip.ranges_of(&[RegionKind::Flash]).iter().any(|flash| flash.contains(address.0));
    let larger = Chip::named(&Candidates::on_die_of(chip)?.fullest_of_each_die().next()?).ok()?;
    (holds(&larger) && !holds(chip)).then(|| {
        let (name, larger) = (chip.name(), larger.name());
        let sentence =
            format!("{address} is past the flash that ST promises for the {name}, but real ones may have it.");
        let hint = format!("If the firmware means to use that flash, simulate the {larger}, which is the same die.");
        preceded(verdict, Cause::NotSimulated, &sentence, &hint)
    })
}

fn remedy(gap: Gap) -> String {
    let (what, part) = match gap.absent() {
        Some(Absent::Slave) if gap.peripheral.contains("I2C") => {
            ("an I2C device with its address and pins", r#""registers", address = 0x3C, scl = "PB8", sda = "PB9""#)
        }
        Some(Absent::Slave) if gap.peripheral.contains("SPI") => (
            "an sd-card, a display or registers on its pins",
            r#""sd-card", sck = "PA5", miso = "PA6", mosi = "PA7", cs = "PA4""#,
        ),
        Some(Absent::Sdram) => ("it on its bank", r#""sdram", bank = 2, size_kib = 8192"#),
        Some(Absent::ParallelDevice) => ("an sram or a display on its bank", r#""display", bank = 1"#),
        Some(Absent::Card) => ("a card", r#""sd-card""#),
        Some(Absent::Phy) => ("one", r#""lan8742""#),
        _ => return "leave that part out".into(),
    };
    format!("fit {what} in stm32-mcp.toml, as in [simulator] parts = [{{type = {part}}}]")
}

fn enabled_interrupts(handle: &SessionHandle, job: &Job) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for index in 0..4 {
        let enabled = look::word(handle, NVIC_ISER + 4 * index, job)?.unwrap_or(0);
        let numbers = (0..32).filter(|bit| enabled >> bit & 1 == 1).map(|bit| 32 * index + bit);
        names.extend(numbers.filter_map(|irq| handle.chip().interrupt_name(irq).map(String::from)));
    }
    Ok(names)
}

/// The verdict's diagnosis with another cause, whose `sentence` comes first.
fn preceded(verdict: &Verdict, cause: Cause, sentence: &str, hint: &str) -> Diagnosis {
    let before = verdict.diagnosis.clone().unwrap_or_default();
    let summary = format!("{sentence} {}", capitalised(before.sequel()));
    Diagnosis {
        faulted: false,
        cause: Some(cause),
        summary: summary.trim_end().into(),
        hints: vec![hint.into()],
        ..before
    }
}
