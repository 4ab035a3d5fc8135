//! The `flash` tool, which also chooses the SWD pins and switches the board on.

use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Report, bench, real, seconds, whole, within_range, yes};
use crate::instruments::pod::{BuildQuery, Rail, Wiring};
use crate::mcp::aliases::shape::{ALWAYS_VERIFIES, unsupported, within};
use crate::mcp::tools::flash::{NEEDS_CONFIRM, check_program};
use crate::mcp::{Arguments, Call, Effect, Tool};
use crate::ops::instruments::download_build;
use crate::settings::BenchSettings;
use base::{Error, ErrorCode, Job, Result};

pub fn tools() -> Vec<Tool> {
    let description = "Flash and verify a file or an uploaded build over SWD. Writes only with confirm: true.";
    vec![Tool::new("flash", Effect::Destructive, description, flash)]
}

#[derive(Deserialize, JsonSchema)]
struct FlashArgs {
    swclk: Option<String>,
    swdio: Option<String>,
    /// Such as target/stm32f4x.cfg; the chip is detected, and must fit it
    #[serde(default)]
    target: String,
    #[serde(default)]
    file: String,
    /// The reset pin is wired
    nreset: Option<bool>,
    /// Where a BIN goes
    #[serde(default)]
    load_address: String,
    /// Switch this rail on first
    target_power: Option<Rail>,
    #[serde(default = "yes")]
    verify: bool,
    /// false leaves the core halted
    #[serde(default = "yes")]
    reset: bool,
    connect_under_reset: Option<bool>,
    /// Not supported
    #[serde(default)]
    extra_configs: Vec<String>,
    /// Not supported
    #[serde(default)]
    extra_args: Vec<String>,
    #[serde(default = "real::<300>")]
    timeout: f64,
    #[serde(default = "whole::<5>")]
    connect_attempts: u32,
    /// In place of file: an uploaded build, or the latest of repo and ref
    #[serde(default)]
    build: String,
    #[serde(default)]
    repo: String,
    #[serde(default)]
    r#ref: String,
    #[serde(default)]
    artifact: String,
    /// true is not supported
    server_side: Option<bool>,
    #[serde(default)]
    confirm: bool,
}

#[derive(Default, Serialize, JsonSchema)]
struct Flashed {
    ok: bool,
    returncode: u8,
    target_unreachable: bool,
    stalled: bool,
    stdout_tail: String,
    stderr_tail: String,
    artifact: Option<FlashedBuild>,
}

#[derive(Serialize, JsonSchema)]
struct FlashedBuild {
    build: String,
    name: String,
    repo: Option<String>,
    r#ref: Option<String>,
    sha: Option<String>,
}

impl FlashArgs {
    fn check(&self, call: &Call) -> Result<()> {
        let no_openocd = "Flashing does not go through OpenOCD. Leave it out.";
        let is_other_maker = self.family().is_some_and(|family| !family.starts_with("STM32"));
        for (is_given, argument, advice) in [
            (!self.extra_configs.is_empty(), "extra_configs", no_openocd),
            (!self.extra_args.is_empty(), "extra_args", no_openocd),
            (!self.verify, "verify: false", ALWAYS_VERIFIES),
            (self.server_side == Some(true), "server_side: true", "Leave it out: the build is flashed from here."),
            (
                is_other_maker && call.settings.device.is_none(),
                "target",
                "Only an STM32 is detected. Start the server with --device.",
            ),
        ] {
            if is_given {
                return Err(unsupported(argument, advice));
            }
        }
        Ok(())
    }

    /// `STM32F4` for `target/stm32f4x.cfg`.
    fn family(&self) -> Option<String> {
        let name = Path::new(&self.target).file_stem()?.to_str()?.to_uppercase();
        name.split(['X', '_']).next().map(Into::into)
    }

    /// The file, which for an uploaded build is downloaded first.
    fn image(&self, call: &Call) -> Result<(String, Option<FlashedBuild>)> {
        let query =
            BuildQuery { build: &self.build, repo: &self.repo, reference: &self.r#ref, artifact: &self.artifact };
        match (self.file.is_empty(), query.is_empty()) {
            (false, true) => Ok((self.file.clone(), None)),
            (true, false) => {
                let (build, path) = download_build(&query, &call.settings)?;
                let shown = FlashedBuild {
                    build: build.job_id,
                    name: build.name,
                    repo: build.repo,
                    r#ref: build.r#ref,
                    sha: build.sha,
                };
                Ok((path.display().to_string(), Some(shown)))
            }
            _ => Err(Error::invalid_argument("give either `file` or an uploaded build")),
        }
    }

    /// `present` with the SWD pins that the call names, if that makes it different.
    fn rewired(&self, present: &Wiring) -> Result<Option<Wiring>> {
        let mut fields = present.fields();
        for (role, pin) in [("swd_swclk", &self.swclk), ("swd_swdio", &self.swdio)] {
            fields.extend(pin.as_deref().map(|pin| present.pin(pin)).transpose()?.map(|pin| (role.into(), json!(pin))));
        }
        fields.extend(self.nreset.map(|is_wired| ("swd_nreset".into(), is_wired.into())));
        (fields != present.fields()).then(|| Wiring::from_fields(fields, "flash")).transpose()
    }

    /// Fails, with nothing written, if the chip answers and is not the target's.
    fn check_chip(&self, call: &Call, program: &Arguments) -> Result<()> {
        let Some(family) = self.family().filter(|family| family.starts_with("STM32")) else { return Ok(()) };
        let mut rehearsal = program.clone();
        rehearsal.retain(|name, _| !["confirm", "under_reset"].contains(&name.as_str()));
        let planned = call.invoke("flash_program", rehearsal.into()).unwrap_or_default();
        match planned["plan"]["device"].as_str().filter(|device| !device.starts_with(&family)) {
            Some(device) => {
                Err(Error::invalid_argument(format!("the chip is an {device}, and `target` is for an {family}")))
            }
            None => Ok(()),
        }
    }
}

/// The wiring and the supply change only with `confirm`, and change back if the flash then fails.
fn flash(call: &Call, args: FlashArgs) -> Result<Report<Flashed>> {
    args.check(call)?;
    let (limit, attempts) =
        (seconds("timeout", args.timeout)?, within_range("connect_attempts", args.connect_attempts, 1..=20)?);
    let bench = bench(call)?;
    let pod = bench.observe(&call.job)?;
    let (present, (file, artifact)) = (pod.wiring()?, args.image(call)?);
    let rewired = args.rewired(&present)?;
    let is_off = args.target_power.map(|rail| pod.rail_status(Some(rail))).transpose()?.is_some_and(|rail| !rail.on);
    let probe = call.debugger().sessions().is_empty().then(|| BenchSettings::probe_of(&bench.name()));
    let program = json!({
        "file": file, "address": Some(&args.load_address).filter(|address| !address.is_empty()), "run": args.reset,
        "under_reset": args.connect_under_reset, "probe": probe, "confirm": args.confirm,
    });
    let program = program.as_object().cloned().unwrap_or_default();
    check_program(call, &program)?;
    if !args.confirm {
        let stderr_tail = NEEDS_CONFIRM.into();
        return Ok(Report::new(&bench, Flashed { returncode: 1, stderr_tail, artifact, ..Flashed::default() }));
    }
    let switch = |job: &Job, on| {
        if is_off { bench.drive(job)?.switch_power(args.target_power, on, Duration::ZERO) } else { Ok(()) }
    };
    let attempt =
        || args.check_chip(call, &program).and_then(|()| call.invoke("flash_program", program.clone().into()));
    let had_uart = pod.uart().is_some();
    rewired.iter().for_each(|wiring| pod.choose_wiring(wiring.clone()));
    let outcome = within(call, Some(limit), || {
        switch(&call.job, true)?;
        let is_final =
            |outcome: &Result<Value>| !outcome.as_ref().is_err_and(|error| error.code == ErrorCode::TargetUnreachable);
        (1..attempts).map(|_: u32| attempt()).find(is_final).unwrap_or_else(attempt)
    });
    if !had_uart && probe.is_some() {
        pod.close_uart();
    }
    let flashed = match outcome {
        Ok(done) => {
            let stdout_tail = format!(
                "{} bytes are verified in the {}",
                done["plan"]["bytes"],
                done["plan"]["device"].as_str().unwrap_or("chip")
            );
            Flashed { ok: true, stdout_tail, artifact, ..Flashed::default() }
        }
        Err(error) => {
            rewired.and(Some(present)).into_iter().for_each(|wiring| pod.choose_wiring(wiring));
            // The call's own job may have been cancelled.
            if let Err(cause) = switch(&Job::default(), false) {
                bench.note(format!("The board could not be switched off again: {cause}"));
            }
            let (target_unreachable, stalled) =
                (error.code == ErrorCode::TargetUnreachable, error.code == ErrorCode::Timeout);
            if !(target_unreachable
                || stalled
                || matches!(error.code, ErrorCode::FlashFailed | ErrorCode::VerifyFailed))
            {
                return Err(error);
            }
            let stderr_tail = format!("{}. {}", error.message, error.hint);
            Flashed { returncode: 1, target_unreachable, stalled, stderr_tail, artifact, ..Flashed::default() }
        }
    };
    Ok(Report::new(&bench, flashed))
}
