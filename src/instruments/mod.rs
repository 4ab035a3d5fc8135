//! The instruments around a board. Every bench has a reset line and a UART; a pod, real or simulated, has the rest.

mod analog;
mod buses;
mod captures;
pub mod decode;
mod emulation;
mod export;
mod gpio;
mod in_use;
mod lines;
pub mod pod;
mod power;
mod safety;
mod simulated;
mod summary;
mod terminal;
mod trace;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub use analog::{DacOutput, Fault, FaultKind, LoopReading, LoopRequest, Replay};
pub use buses::{ReceivedFrame, SpiRequest};
pub use captures::CaptureId;
pub use emulation::SensorRequest;
pub use export::{plot, plot_power, vcd};
pub use gpio::{Pin, PinLevels};
pub use in_use::Instruments;
pub use lines::{Lines, Received};
pub use pod::{Entry, Recording};
pub use summary::{AnalogSummary, EdgeKind, LogicSummary, Spread, Timing, TimingRequest};
pub use terminal::Heard;
pub use trace::{Trace, logic_of, rounded};

use self::safety::Tenancy;
use crate::clock::Clock;
use crate::instruments::pod::Pod;
use crate::settings::{Right, Settings};
use base::{Error, ErrorCode, Job, Result};
use sim::Board;

enum Provider {
    Pod(Arc<Pod>),
    /// A debug probe with its serial port.
    Probe(Box<dyn Lines>),
}

/// Threads may share one. Dropping it makes its outputs safe.
pub struct Bench {
    settings: Arc<Settings>,
    provider: Provider,
    clock: Clock,
    /// Whether other processes can reach the same equipment.
    is_shared: bool,
    tenancy: Mutex<Tenancy>,
    terminal: Mutex<terminal::Terminal>,
    captures: Mutex<captures::Captures>,
    can_backlog: Mutex<buses::Backlog>,
    dac: Mutex<analog::Dac>,
}

impl Bench {
    pub fn pod(settings: Arc<Settings>, reach: &pod::Reach) -> Result<Arc<Self>> {
        let pod = Pod::at(reach, &settings)?;
        Ok(Self::new(settings, Provider::Pod(pod), Clock::default()))
    }

    /// The instruments that are wired to a simulated board.
    pub fn simulated(settings: Arc<Settings>, board: Board) -> Arc<Self> {
        let clock = Clock::of(Some(&board));
        Self::new(settings, Provider::Pod(simulated::pod(board)), clock)
    }

    pub fn of_probe(settings: Arc<Settings>, lines: impl Lines + 'static) -> Arc<Self> {
        Self::new(settings, Provider::Probe(Box::new(lines)), Clock::default())
    }

    fn new(settings: Arc<Settings>, provider: Provider, clock: Clock) -> Arc<Self> {
        let is_shared = matches!(provider, Provider::Pod(_)) && clock.simulated().is_none();
        // A debug session may have been listening for a long time, and what it received is older than any call.
        let terminal = Mutex::new(terminal::Terminal::starting_at(match &provider {
            Provider::Pod(pod) => pod.uart().end(),
            Provider::Probe(lines) => lines.received_since(0).map_or(0, |received| received.place),
        }));
        let (tenancy, captures, can_backlog, dac) = Default::default();
        Arc::new(Self { settings, provider, clock, is_shared, tenancy, terminal, captures, can_backlog, dac })
    }

    pub fn name(&self) -> String {
        match &self.provider {
            Provider::Pod(pod) => pod.name().into(),
            Provider::Probe(lines) => lines.name(),
        }
    }

    /// The time of the board on it.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn has_instruments(&self) -> bool {
        matches!(self.provider, Provider::Pod(_))
    }

    pub fn is_simulated(&self) -> bool {
        matches!(&self.provider, Provider::Pod(pod) if pod.is_simulated())
    }

    /// The instruments, for a call that only measures.
    pub fn observe<'a>(&'a self, job: &'a Job) -> Result<Instruments<'a>> {
        match &self.provider {
            Provider::Pod(pod) => Ok(Instruments::new(self, pod, job)),
            Provider::Probe(lines) => {
                let message =
                    format!("the bench is the probe {}, which has only a reset line and a UART", lines.name());
                Err(Error::new(ErrorCode::Unsupported, message)
                    .hint("This needs a BenchPod (start the server with --bench HOST) or the simulated board."))
            }
        }
    }

    /// The instruments, for a call that drives the board. The first leases the pod and makes its outputs safe.
    pub fn drive<'a>(self: &'a Arc<Self>, job: &'a Job) -> Result<Instruments<'a>> {
        self.drive_within(job, self.settings.lease_wait)
    }

    /// Like [`Self::drive`], with a wait of its own for another holder of the pod.
    pub fn drive_within<'a>(self: &'a Arc<Self>, job: &'a Job, wait: Duration) -> Result<Instruments<'a>> {
        self.settings.policy.check_change("driving the bench")?;
        let instruments = self.observe(job)?;
        self.take_over(&instruments, wait)?;
        Ok(instruments)
    }

    /// Like [`Self::drive`], for a call that sends the caller's own commands.
    pub fn drive_raw<'a>(self: &'a Arc<Self>, job: &'a Job) -> Result<Instruments<'a>> {
        self.settings.policy.check_right(Right::RawBench, "a raw bench command")?;
        self.settings.policy.check_halt("a raw bench command, which can reset the board,")?;
        self.drive(job)
    }

    /// Like [`Self::drive`], for `work` that may refuse its arguments. Since taking the pod over stops its outputs,
    /// the work is first rehearsed up to the first command that would change something.
    pub fn try_driving<T>(self: &Arc<Self>, job: &Job, work: impl Fn(&Instruments) -> Result<T>) -> Result<T> {
        self.settings.policy.check_change("driving the bench")?;
        if !self.is_taken_over() {
            let mut rehearsal = self.observe(job)?;
            rehearsal.commands.is_rehearsal = true;
            if let Some(refusal) = work(&rehearsal).err().filter(|error| error.code != ErrorCode::Cancelled) {
                return Err(refusal);
            }
        }
        work(&self.drive(job)?)
    }
}
