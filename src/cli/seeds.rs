//! `run --seeds` and `run --seed`.

use std::sync::Arc;

use regex::Regex;

use super::firmware::Firmware;
use super::report::{self, Exit};
use crate::flash::Start;
use crate::ops::run::{self, Limit};
use crate::ops::seeds::{self, Boards, Searched, Trial};
use crate::ops::verdict::Outcome;
use crate::session::{ConnectRequest, Debugger, SessionHandle};
use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Result};

#[derive(clap::Args)]
#[group(id = "seed_flags")]
#[command(group = clap::ArgGroup::new("seeded").args(["seeds", "seed"]))]
pub struct Args {
    /// On the simulator, try this many runs that differ in timing and in RAM's noise, and show the first that fails
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    seeds: Option<u32>,
    /// Repeat the run of this seed
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// Have seeds also cut the power while the firmware writes flash
    #[arg(long, requires = "seeded")]
    power_cuts: bool,
}

/// What is done to each board.
pub struct Run<'a> {
    pub firmware: &'a Firmware,
    pub request: ConnectRequest,
    pub pattern: Option<&'a Regex>,
    pub limit: Limit,
    pub checks: bool,
    pub settings: &'a Arc<Settings>,
}

impl Args {
    pub fn is_given(&self) -> bool {
        self.seeds.is_some() || self.seed.is_some()
    }

    /// The request for the run that is to be shown, or none if all seeds have passed.
    pub fn choose(&self, run: Run, json: bool, job: &Job) -> Result<Option<ConnectRequest>> {
        if !self.is_given() {
            return Ok(Some(run.request));
        }
        let boards = Boards::new(self.power_cuts, run.settings)?;
        let on = |seed| Some(ConnectRequest { probe: Some(boards.probe(seed)), ..run.request.clone() });
        let Some(count) = self.seeds else { return Ok(on(self.seed.unwrap_or_default())) };
        if run.limit == Limit::None {
            return Err(
                Error::invalid_argument("each run of --seeds needs an end").hint("Add --timeout or --duration.")
            );
        }
        let Searched { first_failure, runs_with_cuts } = boards.search(count, job, |probe| run.try_on(probe, job))?;
        let Some(seed) = first_failure else {
            report::tell(&match (self.power_cuts, runs_with_cuts) {
                (false, _) => format!("all {count} seeds passed"),
                (true, 0) => {
                    format!("all {count} seeds passed, but the power was never cut: they wrote little or no flash")
                }
                (true, runs) => format!("all {count} seeds passed, and the power was cut in {runs} of them"),
            });
            if json {
                let line = serde_json::json!({"source": "verdict", "ok": true, "seeds": count, "runs_with_cuts": runs_with_cuts});
                report::print(&format!("{line}\n"));
            }
            return Ok(None);
        };
        let (cuts, probe) = (if self.power_cuts { " --power-cuts" } else { "" }, boards.probe(seed));
        report::tell(&format!(
            "seed {seed} is the first that fails. Repeat it with --seed {seed}{cuts}, or on the probe {probe}"
        ));
        Ok(on(seed))
    }

    /// Says what a seed has done to the run that was shown. One that the search saw fail must not pass now.
    pub fn conclude(&self, exit: Exit, handle: &SessionHandle, job: &Job) -> Result<Exit> {
        seeds::power_cuts(handle, job)?.iter().for_each(|cut| report::tell(&format!("note: {cut}")));
        if exit == Exit::Success && self.seeds.is_some() {
            let message = "the seed failed in the search and passed when repeated";
            return Err(Error::new(ErrorCode::OutcomeUnknown, message)
                .hint("Something outside the board differed, such as its input or a file that it reads."));
        }
        Ok(exit)
    }
}

impl Run<'_> {
    fn try_on(&self, probe: &str, job: &Job) -> Result<Trial> {
        let debugger = Debugger::new(self.settings.clone());
        let request = ConnectRequest { probe: Some(probe.into()), ..self.request.clone() };
        let (handle, image) = self.firmware.clone().connect(&debugger, &request, self.settings, job)?;
        crate::ops::checks::set(&handle, self.checks)?;
        // A job of its own keeps the progress of flashing off the search's bar.
        let (_, from) = run::flash_and_listen(&handle, image, Start::Run, &Job::default())?;
        let verdict = run::until(&handle, from, self.pattern, self.limit, job)?;
        let ok = verdict.ok && verdict.outcome != Outcome::Stopped;
        Ok(Trial { ok, power_cuts: seeds::power_cuts(&handle, job)?.len() })
    }
}
