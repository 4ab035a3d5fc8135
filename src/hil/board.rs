//! A board that one test has to itself, and the evidence that is gathered when the test fails.

use std::cell::Cell;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::pool::{self, Turn};
use super::{Failure, FailureKind, Firmware, Result};
use crate::console::{Cursor, Filter};
use crate::flash::Start;
use crate::limits::{MAX_WAIT, MIB};
use crate::ops::launch::{self, Launching};
use crate::ops::verdict::{Ending, Outcome, Verdict, Watch};
use crate::ops::{control, cores, hardware, run, stack};
use crate::probe::ProbeName;
use crate::project::launch::Launch;
use crate::project::manifest::Manifest;
use crate::session::{ConnectRequest, Reason, SessionHandle};
use crate::settings::Settings;
use base::{Job, files, text};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const RECENT_OUTPUT_BYTES: usize = 2000;

/// Takes a free board from those that `STM32_MCP_PROBE` lists, and waits while other threads or processes hold them.
///
/// With none listed it takes the only USB probe. A missing board is a failure: the simulator is used only when named.
pub fn board() -> Result<Board> {
    let settings = Settings::from_environment()?;
    let manifest = Manifest::find(settings.roots.base(), &settings.roots)?;
    let device = settings.device.clone().or_else(|| manifest.as_ref()?.device.clone());
    let svd = manifest.as_ref().and_then(|manifest| manifest.svd.clone());
    let mut request = ConnectRequest { device, svd, ..ConnectRequest::default() };
    let is_simulated = |probe: &String| matches!(ProbeName::parse(probe), Ok(ProbeName::Sim(_)));
    if request.device.is_none() && !settings.probes.is_empty() && settings.probes.iter().all(is_simulated) {
        // The simulated chip follows the firmware. If that cannot be built, booting it will say so.
        let on_first = ConnectRequest { probe: settings.probes.first().cloned(), ..request.clone() };
        let firmware = Firmware::of_manifest(manifest.as_ref());
        request =
            firmware.and_then(|it| it.fit(&settings, None, |fitting| fitting.complete(on_first))).unwrap_or(request);
    }
    let turn = pool::take(&settings, &request)?;
    if let Some(simulator) = turn.handle.simulator() {
        let table = manifest.as_ref().and_then(|manifest| manifest.simulator.as_ref());
        simulator.surroundings().rebuild(&hardware::circuit_for(turn.handle.chip(), table, &settings)?)?;
    }
    Ok(Board::on(turn.handle.clone(), Arc::new(turn), settings, manifest))
}

/// A board, held until this is dropped. It is then left running, with no breakpoints.
///
/// Dropping it fails the test if the firmware has crashed, given up or reset unasked, and no call has said so.
pub struct Board {
    session: SessionHandle,
    turn: Arc<Turn>,
    pub(super) settings: Settings,
    manifest: Option<Manifest>,
    timeout: Cell<Duration>,
    /// True from when the test starts its firmware until it is told of a crash or a failure.
    pub(super) crash_would_be_news: Cell<bool>,
    /// The end of the console at the last successful wait, if the test has done nothing to the firmware since.
    pub(super) last_match: Cell<Option<Cursor>>,
    /// How many resets came before the test last acted on the firmware.
    earlier_resets: Cell<u64>,
}

impl Board {
    fn on(session: SessionHandle, turn: Arc<Turn>, settings: Settings, manifest: Option<Manifest>) -> Self {
        Self {
            session,
            turn,
            settings,
            manifest,
            timeout: Cell::new(DEFAULT_TIMEOUT),
            crash_would_be_news: Cell::new(false),
            last_match: Cell::new(None),
            earlier_resets: Cell::new(0),
        }
    }

    /// One core of a dual-core chip, such as `cm4`, with its own symbols, console and breakpoints.
    /// What [`board`] gives is the first core. The board is held until both are dropped.
    pub fn core(&self, name: &str) -> Result<Board> {
        let request = ConnectRequest { core: Some(name.into()), ..ConnectRequest::default() };
        let session = self.turn.debugger.session_on_core(&self.session, request, &Job::default())?;
        Ok(Self::on(session, self.turn.clone(), self.settings.clone(), self.manifest.clone()))
    }

    /// The chip, such as `STM32F401RE`.
    pub fn device(&self) -> &str {
        self.session().chip().name()
    }

    /// The probe, in a form that `--probe` accepts.
    pub fn probe(&self) -> &str {
        self.session().probe_name().unwrap_or_default()
    }

    /// Whether this is the simulated board.
    pub fn is_simulated(&self) -> bool {
        self.session().is_simulated()
    }

    /// The simulated board's own time since it was made. None for a real board.
    pub fn simulated_time(&self) -> Option<Duration> {
        self.session().clock().simulated()
    }

    /// Lets the firmware run for `span`. On the simulator that passes as fast as the host can go.
    pub fn sleep(&self, span: Duration) -> Result {
        Ok(self.session().clock().sleep(span, &Job::default())?)
    }

    /// Sets the deadline of each later wait. It is 10 seconds at first.
    pub fn set_timeout(&self, timeout: Duration) {
        self.timeout.set(timeout.min(MAX_WAIT));
    }

    /// Builds the firmware that `stm32-mcp.toml` names, flashes what differs, and runs it from reset.
    pub fn boot(&self) -> Result {
        self.boot_with(&Firmware::of_manifest(self.manifest.as_ref())?)
    }

    /// Like [`Board::boot`], for this firmware.
    pub fn boot_with(&self, firmware: &Firmware) -> Result {
        self.load(firmware)?;
        self.resume_cores(true)
    }

    /// Like [`Board::boot_with`], but stays halted at the reset vector, so that breakpoints can be set first.
    pub fn load(&self, firmware: &Firmware) -> Result {
        let image =
            firmware.fit(&self.settings, self.manifest.as_ref(), |fitting| fitting.admit(self.session(), true))?;
        cores::open_for(&self.turn.debugger, self.session(), &image, &ConnectRequest::default(), &Job::default())?;
        run::flash(self.session(), image, Start::Halt, &Job::default())?;
        Ok(())
    }

    /// Does what an entry of a `launch.json` says: flashes its images, resets, and runs to its symbol. The board stays
    /// this one, whatever probe the entry names. With no `name` it is the first entry.
    pub fn launch(&self, launch_json: &str, name: Option<&str>) -> Result {
        let (settings, job) = (&self.settings, &Job::default());
        let launching = Launching::new(Launch::read(launch_json, name, &settings.roots)?, settings)?;
        self.stimulate();
        launching.load(&self.turn.debugger, self.session(), settings, job)?;
        for file in launching.request.elf.iter().chain(&launching.request.extra_elfs) {
            launch::add_symbols(self.session(), file, settings, job)?;
        }
        let missed = |error: base::Error| Failure::new(FailureKind::Firmware, error.message);
        launching.run_to_symbol(self.session(), job).map_err(missed)
    }

    /// Adds the symbols of an ELF file that the board already holds, such as a bootloader's.
    pub fn add_symbols(&self, file: impl AsRef<std::path::Path>) -> Result {
        let mut settings = self.settings.clone();
        let file = settings.roots.base().join(file);
        settings.roots.allow(&file);
        Ok(launch::add_symbols(self.session(), &file, &settings, &Job::default())?)
    }

    /// Builds firmware without flashing it, and gives the path of its image.
    pub fn build(&self, firmware: &Firmware) -> Result<PathBuf> {
        Ok(firmware.built(&self.settings)?.0)
    }

    pub(super) fn session(&self) -> &SessionHandle {
        &self.session
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout.get()
    }

    /// Notes that the test is about to act on the firmware, which may rightly make it reset once.
    pub(super) fn stimulate(&self) {
        self.last_match.set(None);
        self.earlier_resets.set(Watch::resets(self.session()));
    }

    fn verdict(&self, ending: Ending) -> base::Result<Verdict> {
        Watch::of_run(self.session(), &Job::default()).after_resets(self.earlier_resets.get()).verdict(ending)
    }

    /// The failure of a wait for `what`, with the evidence.
    pub(super) fn not_seen(&self, what: &str, timeout: Duration) -> Failure {
        self.crash_would_be_news.set(false);
        let (status, verdict) = (self.session().status(), self.verdict(Ending::Missed));
        let unsimulated = verdict.as_ref().ok().filter(|verdict| verdict.outcome == Outcome::NotSimulated);
        if let Some(summary) = unsimulated.and_then(Verdict::summary) {
            return Failure::new(
                FailureKind::Bench,
                format!("{summary}\nexpected {what}\n{}", self.evidence(&verdict)),
            );
        }
        let (kind, instead) = match (status.lost.filter(|_| verdict.is_err()), status.stop) {
            (Some(lost), _) => (FailureKind::Bench, format!("the link is down: {lost}")),
            (None, Some(stop)) => (FailureKind::Firmware, format!("the core stopped: {stop}")),
            (None, None) => (FailureKind::Firmware, format!("{timeout:?} passed")),
        };
        Failure::new(kind, format!("expected {what}, but {instead}\n{}", self.evidence(&verdict)))
    }

    /// Describes the board's state, and saves its whole log and a dump.
    fn evidence(&self, verdict: &base::Result<Verdict>) -> String {
        let console = self.session().console();
        let output = |bytes| console.tail(Cursor::START, console.end(), Filter::All, bytes).unwrap_or_default();
        let recent = output(RECENT_OUTPUT_BYTES);
        let mut report = format!("\n{} at {}; recent output:\n", self.device(), self.probe());
        for line in recent.text.lines() {
            let _ = writeln!(report, "  | {line}");
        }
        let (log, dump) = (self.evidence_path("log"), self.evidence_path("core"));
        let dumped = stack::write_dump(self.session(), dump.clone(), Vec::new(), &Job::default());
        let logged = files::write_atomically(&log, output(8 * MIB).text.as_bytes());
        let _ = match verdict {
            Ok(verdict) => {
                let diagnosis = verdict.diagnosis.iter().map(|diagnosis| format!("\n{diagnosis}"));
                let lines = diagnosis.chain(warnings(verdict).map(|warning| format!("\nNote: {warning}")));
                writeln!(report, "{}", lines.collect::<String>())
            }
            Err(cause) => writeln!(report, "\nno diagnosis: {cause}"),
        };
        for (what, path, saved) in [("log", log, logged), ("dump", dump, dumped.map(drop))] {
            let _ = write!(
                report,
                "\n{what}: {}",
                saved.map_or_else(|e| format!("not saved: {e}"), |()| path.display().to_string())
            );
        }
        report
    }

    fn evidence_path(&self, extension: &str) -> PathBuf {
        let folder = base::variable(&["STM32_MCP_HIL_OUTPUT"]).unwrap_or_else(|| "target/hil-failures".into());
        let test =
            std::thread::current().name().unwrap_or("test").replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        self.settings.roots.base().join(folder).join(format!("{test}-{}.{extension}", self.device()))
    }
}

fn warnings(verdict: &Verdict) -> impl Iterator<Item = String> {
    let lacking = (!verdict.not_simulated.is_empty()).then(|| verdict.not_simulated.join(", "));
    verdict.warnings.clone().into_iter().chain(lacking.map(|names| format!("Used, but not simulated: {names}.")))
}

impl Drop for Board {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", text::for_terminal(&self.evidence(&self.verdict(Ending::Elapsed))));
            return;
        }
        let status = self.crash_would_be_news.get().then(|| control::refresh(self.session(), &Job::default()).ok());
        // A test that leaves the core at a breakpoint or an exit has seen how far the firmware got.
        if status.is_none_or(|status| status.and_then(|it| it.stop).is_some_and(|stop| stop.reason != Reason::Fault)) {
            return;
        }
        let verdict = self.verdict(self.last_match.get().map_or(Ending::Elapsed, Ending::Matched));
        let kind = match verdict.as_ref().map(|verdict| verdict.outcome) {
            Ok(Outcome::Fault) => FailureKind::Firmware,
            Ok(Outcome::NotSimulated) => FailureKind::Bench,
            _ => return verdict.iter().flat_map(warnings).for_each(|note| eprintln!("{}", text::for_terminal(&note))),
        };
        panic!("{}", Failure::new(kind, format!("expected the firmware to keep running\n{}", self.evidence(&verdict))));
    }
}
