//! Every image on every device, as many at once as there are boards.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::{News, Plan, Subject, Suite};
use crate::limits::MAX_PARALLEL_TEST_RUNS;
use crate::ops::cores;
use crate::ops::flash::{self, Change};
use crate::ops::hardware::Fitting;
use crate::ops::pool::{self, Farm};
use crate::probe::{ProbeName, simulator};
use crate::session::{ConnectRequest, Debugger};
use crate::settings::Settings;
use base::{Job, Result};

pub struct Matrix<'a> {
    pub subjects: &'a [Subject],
    /// With none, each image runs once, on the chip that it or the board tells.
    pub devices: &'a [String],
    pub plan: &'a Plan,
    pub request: &'a ConnectRequest,
    pub farm: Option<&'a Farm>,
    pub settings: &'a Settings,
    /// All of flash is erased before each image.
    pub erases_chip: bool,
    /// The most runs at once. By default the host's cores for the simulator, and else the boards.
    pub threads: Option<NonZero<usize>>,
}

impl Matrix<'_> {
    pub fn runs(&self) -> usize {
        self.subjects.len() * self.devices.len().max(1)
    }

    /// Gives each run's result in order. `tell` and `done` get the run's place in that order.
    pub fn run(
        &self,
        tell: &(dyn Fn(usize, News) + Sync),
        done: &(dyn Fn(usize, &Result<Suite>) + Sync),
        job: &Job,
    ) -> Vec<Result<Suite>> {
        let boards = match (self.farm, self.simulator()) {
            (Some(_), _) => usize::MAX,
            (_, Some(_)) => std::thread::available_parallelism().map_or(1, NonZero::get),
            _ => self.settings.probes.len().max(1),
        };
        let threads = self.threads.map_or(boards, NonZero::get).min(self.runs()).min(MAX_PARALLEL_TEST_RUNS);
        let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let work = || {
            while let Some(index) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < self.runs()) {
                let result = job.check().and_then(|()| self.run_one(index, &|news| tell(index, news), job));
                done(index, &result);
                results.lock().push((index, result));
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..threads {
                // With fewer threads, the others take this one's share.
                let _ = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work);
            }
            work();
        });
        let mut results = results.into_inner();
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// The name of the simulated board, if that is the only one.
    fn simulator(&self) -> Option<String> {
        match (&self.settings.probes[..], self.farm) {
            ([only], None) => {
                ProbeName::parse(only).ok().filter(|it| matches!(it, ProbeName::Sim(_))).map(|it| it.to_string())
            }
            _ => None,
        }
    }

    fn run_one(&self, index: usize, tell: &dyn Fn(News), job: &Job) -> Result<Suite> {
        let per_subject = self.devices.len().max(1);
        let (subject, device) = (&self.subjects[index / per_subject], self.devices.get(index % per_subject));
        // Each run gets a new simulated board, so that none depends on what ran before it.
        let own_board = self.simulator().map(|name| format!("{name}#run-{index}"));
        let mut settings = self.settings.clone();
        settings.device = device.cloned().or(settings.device);
        own_board.iter().for_each(|name| settings.probes = vec![name.clone()]);
        let result = self.run_on_a_board(subject, &settings, tell, job);
        own_board.iter().for_each(|name| simulator::discard(name));
        let name =
            settings.roots.display(&subject.image.path) + &device.map_or(String::new(), |it| format!(" on {it}"));
        result.map_err(|error| if self.runs() > 1 { error.context(name) } else { error })
    }

    fn run_on_a_board(&self, subject: &Subject, settings: &Settings, tell: &dyn Fn(News), job: &Job) -> Result<Suite> {
        let fitting = Fitting::new(subject.image.clone(), None, &subject.defaults, settings)?;
        let connect = |debugger: &Debugger, request: ConnectRequest| {
            let request = fitting.complete(ConnectRequest { halt: request.under_reset, ..request })?;
            let handle = flash::connect(debugger, request, Change::Program(&fitting), settings, job)?;
            Change::Program(&fitting).plan_on(&handle, job).map(|_| handle)
        };
        let turn = pool::take(settings, self.farm, self.request, connect, job)?;
        let image = fitting.admit(&turn.handle, true)?;
        if self.erases_chip {
            flash::erase(&turn.handle, None, job)?;
        }
        let handle = cores::open_for(&turn.debugger, &turn.handle, &image, self.request, job)?;
        super::run(&handle, image, self.plan, tell, job)
    }
}
