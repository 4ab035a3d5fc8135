//! The `flash` tool of embeddedci-mcp, which also chooses the SWD pins and switches the board on.

use std::time::Duration;

use serde_json::{Value, json};

use super::adapters::{refuse, take};
use crate::instruments::pod::{Rail, Wiring};
use crate::mcp::aliases::row::{ALWAYS_VERIFIES, only, take_seconds, take_text, translate, within};
use crate::mcp::tools::bench::bench;
use crate::mcp::tools::flash::{NEEDS_CONFIRM, check_program};
use crate::mcp::{Arguments, Call};
use crate::settings::BenchSettings;
use base::{Error, Job, Result};

/// The last three say how that server runs OpenOCD. Here the chip is detected, and connecting retries by itself.
const RENAMES: [(&str, &str); 6] = [
    ("load_address", "address"),
    ("reset", "run"),
    ("connect_under_reset", "under_reset"),
    ("target", ""),
    ("connect_attempts", ""),
    ("server_side", ""),
];

/// The wiring and the supply change only with `confirm`, and change back if the flash then fails.
pub fn flash(call: &Call, mut arguments: Arguments) -> Result<Value> {
    refuse(&mut arguments, &["build", "repo", "ref", "artifact"], "The vendor's cloud is not supported. Give `file`.")?;
    refuse(&mut arguments, &["extra_configs", "extra_args"], "Flashing does not go through OpenOCD. Leave it out.")?;
    only(&mut arguments, "verify", &["true"], ALWAYS_VERIFIES)?;
    let limit = take_seconds(&mut arguments, "timeout")?;
    let rail = take(&mut arguments, "target_power").map(serde_json::from_value::<Rail>).transpose();
    let rail = rail.map_err(|_| Error::invalid_argument("`target_power` is 1 or 2"))?;

    call.toolbox.check("bench_status", &Arguments::new())?;
    let bench = bench(call)?;
    let present = bench.has_instruments().then(|| bench.observe(&call.job)?.wiring()).transpose()?;
    let rewired = present.as_ref().map(|present| rewire(present, &mut arguments)).transpose()?.flatten();
    let is_on = rail.map(|rail| bench.observe(&call.job)?.rail_status(Some(rail))).transpose()?.map(|rail| rail.on);
    let rail = rail.filter(|_| is_on == Some(false));
    let probe = present.is_some().then(|| BenchSettings::probe_of(&bench.name()));
    let defaults = json!({"probe": probe.filter(|_| call.debugger().sessions().is_empty())});
    let program = translate(arguments, defaults, &RENAMES);
    let plan = check_program(call, &program)?;
    let run = || within(call, limit, || call.invoke("flash_program", program.clone().into()));
    if rewired.is_none() && rail.is_none() {
        return run();
    }
    if call.toolbox.check("flash_program", &program)?["confirm"] != true {
        // The chip cannot be asked until it has power and the right pins, so only a named one has a plan.
        return Ok(json!({"ok": false, "plan": plan, "verified": false, "next": NEEDS_CONFIRM}));
    }
    let switch = |job: &Job, on| match rail {
        Some(_) => bench.drive(job)?.switch_power(rail, on, Duration::ZERO),
        None => Ok(()),
    };
    let instruments = bench.observe(&call.job)?;
    rewired.iter().for_each(|wiring| instruments.choose_wiring(wiring.clone()));
    switch(&call.job, true).and_then(|()| run()).inspect_err(|_| {
        rewired.and(present).into_iter().for_each(|wiring| instruments.choose_wiring(wiring));
        // The call's own job may have been cancelled.
        if let Err(cause) = switch(&Job::default(), false) {
            bench.note(format!("The board could not be switched off again: {cause}"));
        }
    })
}

/// `present` with the SWD pins that the call names, if that makes it different.
fn rewire(present: &Wiring, arguments: &mut Arguments) -> Result<Option<Wiring>> {
    let mut fields = present.fields();
    for role in ["swclk", "swdio"] {
        if let Some(pin) = take_text(arguments, role) {
            fields.insert(format!("swd_{role}"), json!(present.pin(&pin)?));
        }
    }
    fields.extend(take(arguments, "nreset").map(|is_wired| ("swd_nreset".into(), is_wired)));
    (fields != present.fields()).then(|| Wiring::from_fields(fields, "flash")).transpose()
}
