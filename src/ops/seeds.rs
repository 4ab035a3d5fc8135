//! Running one image on many simulated boards, each of which a seed varies, to find a run that fails.

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::describe;
use super::history::USE_THE_SIMULATOR;
use crate::clock::milliseconds;
use crate::limits::MAX_SIMULATED_BOARDS;
use crate::probe::history::PowerCut;
use crate::probe::{ProbeName, simulator};
use crate::session::SessionHandle;
use crate::settings::Settings;
use base::{Address, Error, ErrorCode, Job, Result};

/// The simulated boards that seeds stand for.
pub struct Boards {
    /// The options of the probe that the user named, and those that vary a run.
    options: String,
}

/// How the run of one seed went.
pub struct Trial {
    pub ok: bool,
    pub power_cuts: usize,
}

#[derive(Default)]
pub struct Searched {
    pub first_failure: Option<u32>,
    /// Of the runs that passed, those in which the supply was cut.
    pub runs_with_cuts: u32,
}

impl Boards {
    /// Refuses a real probe. With none named, the simulator is meant.
    pub fn new(cuts_power: bool, settings: &Settings) -> Result<Self> {
        let name = match ProbeName::choose(None, settings)? {
            ProbeName::Sim(name) => name,
            ProbeName::Usb(None) => String::new(),
            real => {
                let message = format!("seeds need the simulator, and the probe is {real}");
                return Err(Error::new(ErrorCode::Unsupported, message).hint(USE_THE_SIMULATOR));
            }
        };
        let own = name.split('#').next().and_then(|name| name.split_once(':')).map(|(_, options)| options);
        let options = own.into_iter().chain(["lock-step", "vary"]).chain(cuts_power.then_some("power-cuts"));
        Ok(Self { options: options.collect::<Vec<_>>().join(",") })
    }

    /// The probe whose board does the same in each run.
    pub fn probe(&self, seed: u32) -> String {
        format!("sim:{},seed={seed}", self.options)
    }

    /// Has `run` try the probes of the seeds from 1 to `count`, one on each core of the host, until one fails. All
    /// seeds before that one are finished, so the answer does not depend on the host.
    pub fn search(&self, count: u32, job: &Job, run: impl Fn(&str) -> Result<Trial> + Sync) -> Result<Searched> {
        let (next, last, done) = (AtomicU64::new(1), AtomicU64::new(count.into()), AtomicU64::new(0));
        let (failures, runs_with_cuts) = (Mutex::new(Vec::new()), AtomicU64::new(0));
        let work = || {
            while let seed = next.fetch_add(1, Ordering::SeqCst)
                && seed <= last.load(Ordering::SeqCst)
            {
                let probe = self.probe(seed as u32);
                let trial = job.check().and_then(|()| run(&probe));
                simulator::discard(&probe);
                match trial {
                    Ok(Trial { ok: true, power_cuts }) => {
                        runs_with_cuts.fetch_add((power_cuts > 0).into(), Ordering::SeqCst);
                    }
                    failed => {
                        last.fetch_min(seed, Ordering::SeqCst);
                        failures.lock().push((seed as u32, failed.err()));
                    }
                }
                job.report("trying seeds", done.fetch_add(1, Ordering::SeqCst) + 1, Some(count.into()));
            }
        };
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_SIMULATED_BOARDS / 2);
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
        job.report("trying seeds", count.into(), Some(count.into()));
        match failures.into_inner().into_iter().min_by_key(|(seed, _)| *seed) {
            Some((seed, Some(error))) => Err(error.context(format!("with seed {seed}"))),
            first => Ok(Searched {
                first_failure: first.map(|(seed, _)| seed),
                runs_with_cuts: runs_with_cuts.into_inner() as u32,
            }),
        }
    }
}

/// A sentence for each time that a seed has cut the supply in this run.
pub fn power_cuts(handle: &SessionHandle, job: &Job) -> Result<Vec<String>> {
    let cuts = handle.simulator().map(|board| board.incidents().power_cuts).unwrap_or_default();
    let programs = describe::programs(handle, job)?;
    let sentence = |PowerCut { moment, address, is_erase }| {
        let (ms, place) = (milliseconds(moment.at.into()), programs.location(moment.pc));
        let doing = if is_erase { "erasing" } else { "programming" };
        format!("The power was cut at {ms} ms, while {place} was {doing} {}.", Address(address))
    };
    Ok(cuts.into_iter().map(sentence).collect())
}
