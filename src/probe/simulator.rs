//! What a simulated board in this process can tell, and a real one cannot.
//!
//! Code above `probe/` reaches the simulator only through [`Simulator`]. What it returns is plain data.

use std::collections::BTreeMap;
use std::sync::Arc;

use sim::Board;
use sim::cpu::TraceKind;
pub use sim::cpu::{FailedStore, Starts};
pub use sim::{Absent, ClockFailure, Gap, Observations, Polling, ResetCause, Resets, Unmodelled};

use super::checks::Checks;
use super::circuit::Surroundings;
use super::history::{Incidents, Past, Replay};
use super::simulated;
use crate::instruments::Bench;
use crate::limits::TRACE_DEPTH;
use crate::settings::Settings;
use base::Result;

pub trait Simulator: Send + Sync {
    /// The part that is simulated.
    fn device(&self) -> &'static str;

    /// Whether the chip is in Stop or Standby.
    fn is_stopped(&self) -> bool;

    /// What the firmware has used that is not modelled, and what it has got wrong.
    fn observations(&self) -> Observations;

    fn restart_observations(&self);

    /// Changes the crystal, unless the probe's name gives one. None is the usual board's.
    fn fit_crystal(&self, hz: Option<u32>);

    /// Sets or clears the option bit TZEN, unless the probe's name sets it.
    fn fit_trustzone(&self, is_on: bool);

    /// Starts recording instructions, and forgets any recorded before.
    fn restart_trace(&self);

    fn stop_trace(&self);

    /// None unless recording has been started.
    fn trace(&self) -> Option<Trace>;

    /// Calls `look` once, with time standing still. This works while the firmware has the debug port off.
    fn with_view(&self, look: &mut dyn FnMut(&mut dyn View));

    /// What has been recorded since the observations were restarted.
    fn past(&self) -> Past;

    /// Takes the board back to where `replay` stands, and halts it there.
    fn rewind(&self, replay: Replay);

    fn incidents(&self) -> Incidents;

    fn surroundings(&self) -> Surroundings;

    fn checks(&self) -> Checks;

    /// The instruments that are wired to the board.
    fn bench(&self, settings: Arc<Settings>) -> Arc<Bench>;
}

impl dyn Simulator + '_ {
    /// Like [`Simulator::with_view`], for a look that has a result.
    pub fn view<T>(&self, mut look: impl FnMut(&mut dyn View) -> T) -> T {
        let mut seen = None;
        self.with_view(&mut |view| seen = Some(look(view)));
        seen.unwrap_or_else(|| unreachable!("with_view calls its argument"))
    }
}

/// The core and its memory at one instant.
pub trait View {
    /// None where the bus would fault.
    fn word(&mut self, address: u32) -> Option<u32>;

    /// By its selector in the DCRSR.
    fn register(&self, selector: u32) -> u32;
}

/// What the core has executed since recording began.
#[derive(Default)]
pub struct Trace {
    /// The last steps, oldest first, each with its address.
    pub recent: Vec<(u32, Step)>,
    /// How often each instruction ran to its end, by address.
    pub counts: BTreeMap<u32, u64>,
    /// How often each branch was taken, by its address and its target.
    pub jumps: BTreeMap<(u32, u32), u64>,
    /// Instructions seen, skipped and faulting ones included.
    pub total: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Plain,
    /// Failed the condition of its IT block.
    Skipped,
    Call {
        target: u32,
    },
    Return {
        target: u32,
    },
    Faulted,
    /// Not an instruction: the address is the handler's.
    Exception {
        number: u16,
    },
    /// Not an instruction: the address is the reset handler's.
    Reset,
}

pub const DEFAULT_DEVICE: &str = sim::DEFAULT_DEVICE;

/// Whether this part, named with `STM32`, can be simulated.
pub fn has_device(name: &str) -> bool {
    name.strip_prefix("STM32").is_some_and(sim::has_part)
}

/// The families whose every part can be simulated.
pub fn families() -> Vec<String> {
    sim::family_names().map(|family| format!("STM32{family}")).collect()
}

/// Whether `id` is the unique ID that every simulated chip has unless it was given a `serial`.
pub fn is_default_id(id: &[u8]) -> bool {
    id == sim::unique_id(0)
}

/// The board behind the probe `name`, if one has been made.
pub fn plugged_in(name: &str) -> Option<Arc<dyn Simulator>> {
    simulated::plugged_in(name).map(shared)
}

/// The board behind the probe `name`. If there is none yet, one is made with this `device`.
pub fn plugged_in_or_new(name: &str, device: Option<&str>) -> Result<Arc<dyn Simulator>> {
    plugged_in(name).map_or_else(|| simulated::board(name, device).map(shared), Ok)
}

/// Takes away the boards behind the probe `name`, to make room for others.
pub fn discard(name: &str) {
    simulated::discard(name);
}

pub(super) fn shared(board: Board) -> Arc<dyn Simulator> {
    Arc::new(board)
}

impl Simulator for Board {
    fn device(&self) -> &'static str {
        Board::device(self)
    }

    fn is_stopped(&self) -> bool {
        self.activity() == sim::Activity::Stopped
    }

    fn observations(&self) -> Observations {
        Board::observations(self)
    }

    fn restart_observations(&self) {
        Board::restart_observations(self);
        self.forget_findings();
    }

    fn fit_crystal(&self, hz: Option<u32>) {
        Board::fit_crystal(self, hz);
    }

    fn fit_trustzone(&self, is_on: bool) {
        Board::fit_trustzone(self, is_on);
    }

    fn restart_trace(&self) {
        self.start_trace(TRACE_DEPTH);
    }

    fn stop_trace(&self) {
        Board::stop_trace(self);
    }

    fn trace(&self) -> Option<Trace> {
        let step = |kind| match kind {
            TraceKind::Plain | TraceKind::Jump { .. } => Step::Plain,
            TraceKind::Skipped => Step::Skipped,
            TraceKind::Call { target } => Step::Call { target },
            TraceKind::Return { target } => Step::Return { target },
            TraceKind::Faulted => Step::Faulted,
            TraceKind::Exception { number } => Step::Exception { number },
            TraceKind::Reset => Step::Reset,
        };
        Board::trace(self).map(|trace| Trace {
            recent: trace.recent().map(|entry| (entry.address, step(entry.kind))).collect(),
            counts: trace.coverage().into_iter().collect(),
            jumps: trace.jumps().clone(),
            total: trace.total(),
        })
    }

    fn with_view(&self, look: &mut dyn FnMut(&mut dyn View)) {
        Board::view(self, |view| look(view));
    }

    fn past(&self) -> Past {
        Board::past(self)
    }

    fn rewind(&self, replay: Replay) {
        Board::rewind(self, replay);
    }

    fn incidents(&self) -> Incidents {
        Board::incidents(self)
    }

    fn checks(&self) -> Checks {
        Checks(self.clone())
    }

    fn surroundings(&self) -> Surroundings {
        Surroundings(self.clone())
    }

    fn bench(&self, settings: Arc<Settings>) -> Arc<Bench> {
        Bench::simulated(settings, self.clone())
    }
}

impl View for sim::View<'_> {
    fn word(&mut self, address: u32) -> Option<u32> {
        sim::View::word(self, address)
    }

    fn register(&self, selector: u32) -> u32 {
        sim::View::register(self, selector)
    }
}
