//! A board that one test has to itself, and the evidence that is gathered when the test fails.

use std::cell::Cell;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use super::pool::{self, Turn};
use super::{Failure, FailureKind, Firmware, Result};
use crate::console::{Cursor, Filter};
use crate::flash::Start;
use crate::limits::{MAX_WAIT, MIB};
use crate::probe::ProbeName;
use crate::project::manifest::Manifest;
use crate::session::{ConnectRequest, Reason, Session, SessionHandle};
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
        request = firmware.and_then(|it| it.fit(&settings, |fitting| fitting.complete(on_first))).unwrap_or(request);
    }
    let turn = pool::take(&settings, &request)?;
    Ok(Board { turn, settings, manifest, timeout: Cell::new(DEFAULT_TIMEOUT), crash_would_be_news: Cell::new(false) })
}

/// A board, held until this is dropped. It is then left running, with no breakpoints.
///
/// Dropping it fails the test if the firmware has crashed and no call has said so.
pub struct Board {
    turn: Turn,
    settings: Settings,
    manifest: Option<Manifest>,
    timeout: Cell<Duration>,
    /// True from when the test starts its firmware until it is told of a crash or a failure.
    pub(super) crash_would_be_news: Cell<bool>,
}

impl Board {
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
        self.resume()
    }

    /// Like [`Board::boot_with`], but stays halted at the reset vector, so that breakpoints can be set first.
    pub fn load(&self, firmware: &Firmware) -> Result {
        let image = firmware.fit(&self.settings, |fitting| fitting.admit(self.session(), true))?;
        self.run(move |session| session.flash(&image, Start::Halt, &Job::default()).map(drop))
    }

    /// Builds firmware without flashing it, and gives the path of its image.
    pub fn build(&self, firmware: &Firmware) -> Result<PathBuf> {
        Ok(firmware.built(&self.settings)?.0)
    }

    pub(super) fn session(&self) -> &SessionHandle {
        &self.turn.handle
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout.get()
    }

    pub(super) fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> base::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.session().run(&Job::default(), work)?)
    }

    /// The failure of a wait for `what`, with the evidence.
    pub(super) fn not_seen(&self, what: &str, timeout: Duration) -> Failure {
        self.crash_would_be_news.set(false);
        let status = self.session().status();
        let (kind, instead) = match (status.lost, status.stop) {
            (Some(lost), _) => (FailureKind::Bench, format!("the link is down: {lost}")),
            (None, Some(stop)) => (FailureKind::Firmware, format!("the core stopped: {stop}")),
            (None, None) => (FailureKind::Firmware, format!("{timeout:?} passed")),
        };
        Failure::new(kind, format!("expected {what}, but {instead}\n{}", self.evidence()))
    }

    /// Describes the board's state, and saves its whole log and a dump.
    fn evidence(&self) -> String {
        let console = self.session().console();
        let output = |bytes| console.tail(Cursor::START, console.end(), Filter::All, bytes).unwrap_or_default();
        let recent = output(RECENT_OUTPUT_BYTES);
        let mut report = format!("\n{} at {}; recent output:\n", self.device(), self.probe());
        for line in recent.text.lines().chain(recent.warnings.iter().map(String::as_str)) {
            let _ = writeln!(report, "  | {line}");
        }
        let (log, dump) = (self.evidence_path("log"), self.evidence_path("core"));
        let (job, dump_path) = (Job::default(), dump.clone());
        let diagnosis = self.session().run(&job, Session::diagnose).map(|diagnosis| diagnosis.to_string());
        let dumped = self.session().run(&job, move |session| session.write_dump(&dump_path, &[], &Job::default()));
        let logged = files::write_atomically(&log, output(8 * MIB).text.as_bytes());
        let _ = writeln!(report, "\n{}", diagnosis.unwrap_or_else(|cause| format!("no diagnosis: {cause}")).trim_end());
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

impl Drop for Board {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", text::for_terminal(&self.evidence()));
            return;
        }
        let stop =
            self.crash_would_be_news.get().then(|| self.run(|session| Ok(session.status().stop)).ok()?).flatten();
        if stop.is_some_and(|stop| stop.reason == Reason::Fault) {
            panic!("{}", self.not_seen("the firmware to keep running", Duration::ZERO));
        }
    }
}
