//! Tries a connected board, with no compiler and without touching its flash.

use schemars::JsonSchema;
use serde::Serialize;

use crate::chip::{Chip, Sources, Verdict};
use crate::cortex_m::{Attached, Attachment, Guard, Trial};
pub use crate::cortex_m::{Check, Grade};
use crate::probe::{Claim, ProbeName, Wiring};
use crate::settings::Settings;
use base::{Job, Result};

/// It holds no serial number, path or firmware, so that it can be sent to anyone.
#[derive(Serialize, JsonSchema)]
pub struct Report {
    pub version: &'static str,
    pub system: String,
    pub ok: bool,
    pub checks: Vec<Check>,
}

/// A board that fails is a report. An error means that there is no probe to try, or that the policy forbids it.
pub fn try_board(settings: &Settings, job: &Job) -> Result<Report> {
    settings.policy.check_halt("trying the board")?;
    settings.policy.check_target_write("trying the board")?;
    let sources = Sources { target_files: settings.target_files.clone(), ..Sources::default() };
    let named = settings.device.as_deref().map(|name| Chip::find(name, &sources)).transpose()?;
    let probe = ProbeName::choose(None, settings)?;
    let claim = Claim::take(&probe, named.as_ref().map(Chip::name), "doctor".into(), settings, job)?;
    let wiring = Wiring { interface: settings.interface, frequency_khz: settings.frequency_khz };
    let mut checks = check_probe(&claim, wiring)?;
    let fastest_khz = claim.speed.khz();

    let attachment = Attachment { claim: &claim, wiring, under_reset: false, settings };
    match attachment.attach(named.as_ref(), &|identity, _| identity.chip(&sources)) {
        Err(error) => checks.push(Check::new("identity", false, format!("{error}. {}", error.hint))),
        Ok(attached) => {
            let khz = claim.speed.khz();
            let fallback = (khz < fastest_khz).then(|| format!("; the wires do not carry {fastest_khz} kHz"));
            checks.push(Check::new("clock", true, format!("{khz} kHz{}", fallback.unwrap_or_default())));
            if let Err(error) = check_chip(attached, settings, &mut checks) {
                let detail = format!("{error}. The firmware may have been disturbed, so reset the board.");
                checks.push(Check::new("link", false, detail));
            }
        }
    }
    Ok(Report {
        version: env!("CARGO_PKG_VERSION"),
        system: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        ok: checks.iter().all(|check| check.grade != Grade::Failed),
        checks,
    })
}

fn check_probe(claim: &Claim, wiring: Wiring) -> Result<Vec<Check>> {
    let (mut probe, _) = claim.open(wiring)?;
    // Many clones of the ST-Link measure nothing useful, so only a chip that does not answer is a failure.
    let voltage = match probe.get_target_voltage().ok().flatten() {
        Some(volts) if volts >= crate::cortex_m::LEAST_VOLTS => Check::new("voltage", true, format!("{volts:.2} V")),
        Some(volts) => Check::skipped("voltage", &format!("{volts:.2} V: the board is off, or VTref is not wired")),
        None => Check::skipped("voltage", "this probe does not measure it"),
    };
    Ok(vec![Check::new("probe", true, probe.get_name()), voltage])
}

fn check_chip(attached: Attached, settings: &Settings, checks: &mut Vec<Check>) -> Result<()> {
    let Attached { mut connection, core: mut state, chip, identity, .. } = attached;
    let mut core = connection.lend(&mut state)?;
    let was_running = !core.is_halted();
    let (is_right_chip, detail) = match chip.judge(&identity) {
        Verdict::Contradicts(why) => (false, why),
        Verdict::Warning(doubt) => (true, format!("{}: {doubt}", chip.name())),
        Verdict::Agrees | Verdict::Unknown => (true, format!("{} ({identity})", chip.name())),
    };
    checks.push(Check::new("identity", is_right_chip, detail));
    let guard = Guard::new(chip.clone(), settings.policy.clone());
    let tried = if is_right_chip { Trial { core: &mut core, chip: &chip, guard, checks }.run() } else { Ok(()) };
    tried.and(core.detach(was_running))
}
