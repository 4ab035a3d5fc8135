//! Running the tests that firmware holds, whichever framework they are written with.
//!
//! embedded-test starts the firmware once for each test (`embedded`). The others run all of theirs in one boot
//! (`sequence`): `dialect` reads what they print, `gate` stops the core as each test starts, and `ledger` joins the two.

mod dialect;
mod embedded;
mod gate;
mod images;
mod junit;
mod ledger;
mod matrix;
mod rig;
mod sequence;

use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

pub use images::{Subject, build};
pub use junit::junit;
pub use matrix::Matrix;

use super::checks::Finding;
use super::trace::Coverage;
use crate::analysis::fault::Diagnosis;
use crate::console::Record;
use crate::firmware::Program;
use crate::firmware::image::Image;
use crate::session::SessionHandle;
use base::{Job, Result};
use rig::Rig;

/// Where dumps go, unless the caller says otherwise.
pub const FAILURES_FOLDER: &str = "target/hil-failures";
/// The name under which a failure that belongs to no test is reported.
const OUTSIDE: &str = "(outside any test)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Framework {
    Unity,
    CppUTest,
    GoogleTest,
    Ztest,
    #[serde(rename = "embedded-test")]
    EmbeddedTest,
    #[serde(rename = "defmt-test")]
    DefmtTest,
}

impl Framework {
    /// By the symbols that each leaves in an image.
    fn of(program: &Program) -> Option<Self> {
        const MARKS: [(&str, Framework); 7] = [
            (embedded::VERSION, Framework::EmbeddedTest),
            ("DEFMT_TEST_COUNT", Framework::DefmtTest),
            ("ztest_thread_stack", Framework::Ztest),
            ("testing::UnitTest::Run", Framework::GoogleTest),
            ("TestRegistry::runAllTests", Framework::CppUTest),
            ("UnityBegin", Framework::Unity),
            ("Unity", Framework::Unity),
        ];
        MARKS.into_iter().find(|(symbol, _)| program.symbol(symbol).is_some()).map(|(_, framework)| framework)
    }
}

impl std::fmt::Display for Framework {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Which tests to run, by libtest's rules.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// With none, every test.
    pub filters: Vec<String>,
    pub skips: Vec<String>,
    pub is_exact: bool,
    pub ignored: Ignored,
}

/// What becomes of the tests that are marked as ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ignored {
    #[default]
    Left,
    Included,
    Only,
}

impl Selection {
    fn admits(&self, name: &str, is_ignored: bool) -> bool {
        let fits = |filter: &String| if self.is_exact { name == filter } else { name.contains(filter) };
        (self.filters.is_empty() || self.filters.iter().any(fits))
            && !self.skips.iter().any(fits)
            && (is_ignored || self.ignored != Ignored::Only)
    }
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub selection: Selection,
    /// For each test that states none of its own.
    pub timeout: Duration,
    /// What follows the image's name in the firmware's command line.
    pub arguments: Vec<String>,
    pub dump_folder: PathBuf,
    pub wants_coverage: bool,
    /// Whether the simulator's checks are on. With None, they are wherever they can be.
    pub checks: Option<bool>,
    /// Only names are wanted. Every test then comes back as not run.
    pub only_lists: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    Ignored,
    /// The run ended before this test had a result.
    #[default]
    NotRun,
    /// The simulator lacks what the test needs.
    NotSimulated,
}

/// One test's result.
#[derive(Clone, Default)]
pub struct Case {
    pub name: String,
    pub status: Status,
    /// Why it did not pass.
    pub message: String,
    /// The file and line that the framework blames.
    pub place: Option<(String, u32)>,
    /// By the firmware's clock.
    pub duration: Duration,
    /// The end of what it printed.
    pub output: String,
    pub diagnosis: Option<Diagnosis>,
    pub dump: Option<PathBuf>,
    /// What the checks found while it ran.
    pub findings: Vec<Finding>,
}

impl Case {
    fn named(name: impl Into<String>, status: Status) -> Self {
        Self { name: name.into(), status, ..Self::default() }
    }

    fn outside(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::named(OUTSIDE, Status::Failed) }
    }

    /// A test in which the checks have found a mistake fails, whatever its framework says.
    fn heed_findings(&mut self) {
        if let Some(first) = self.findings.first().filter(|_| self.is_ok()) {
            (self.status, self.message, self.place) = (Status::Failed, first.message.clone(), None);
        }
    }

    /// Why it did not pass, for people: the findings, which are the first cause, then the message, diagnosis and dump.
    pub fn explanation(&self) -> String {
        let place = self.place.as_ref().map_or(String::new(), |(file, line)| format!("{file}:{line}: "));
        // The message has the diagnosis's first line already.
        let diagnosis = self.diagnosis.as_ref().map(ToString::to_string).unwrap_or_default();
        let diagnosis = diagnosis.split_once('\n').map_or(String::new(), |(_, rest)| format!("\n{rest}"));
        let dump = self.dump.as_ref().map_or(String::new(), |dump| format!("\nDump: {}", dump.display()));
        let findings: String = self.findings.iter().map(|finding| format!("Found: {finding}\n")).collect();
        let is_a_finding = self.findings.first().is_some_and(|first| first.message == self.message);
        let message = if is_a_finding { "" } else { &self.message };
        let failure = format!("{place}{message}{diagnosis}{dump}");
        format!("{findings}{}", failure.trim_start()).trim().into()
    }

    pub fn is_ok(&self) -> bool {
        matches!(self.status, Status::Passed | Status::Ignored)
    }
}

/// The results of one image on one board.
#[derive(Default)]
pub struct Suite {
    /// The image, as results show a path.
    pub name: String,
    pub device: String,
    pub is_simulated: bool,
    pub framework: Option<Framework>,
    pub cases: Vec<Case>,
    pub filtered_out: usize,
    pub notes: Vec<String>,
    pub coverage: Coverage,
}

impl Suite {
    pub fn count(&self, status: Status) -> usize {
        self.cases.iter().filter(|case| case.status == status).count()
    }

    pub fn is_ok(&self) -> bool {
        self.cases.iter().all(Case::is_ok)
    }
}

/// What a run tells as it goes.
pub enum News<'a> {
    /// The image is in flash. The number of tests is known only of some frameworks.
    Started(&'a Suite, Option<usize>),
    Output(&'a Record),
    Finished(&'a Case),
}

/// None also for a file that is not an ELF file.
pub fn framework_of(file: &Path) -> Option<Framework> {
    Framework::of(&*Program::load(&dunce::canonicalize(file).ok().filter(|file| file.is_file())?).ok()?)
}

/// The names of the chosen tests, if the image gives them without being run.
pub fn listed(image: &Image, selection: &Selection) -> Result<Option<Vec<String>>> {
    let Some(program) = image.symbols() else { return Ok(None) };
    let tests = match Framework::of(program) {
        Some(Framework::EmbeddedTest) => embedded::declared(program)?
            .map(|tests| tests.into_iter().map(|test| (test.name, test.ignored)).collect::<Vec<_>>()),
        Some(Framework::DefmtTest) => Some(dialect::defmt_tests(program)),
        _ => None,
    };
    let chosen = |(name, is_ignored): (String, bool)| selection.admits(&name, is_ignored).then_some(name);
    Ok(tests.map(|tests| tests.into_iter().filter_map(chosen).collect()))
}

/// The results that a framework's output gives by itself.
#[cfg(feature = "internals")]
pub fn results_in(output: &str) -> Vec<Case> {
    let mut ledger = ledger::Ledger::default();
    ledger.feed(crate::console::Source::Semihosting, output);
    ledger.flush();
    ledger.take_finished()
}

/// Flashes `image` and runs its tests. An error means that the board or the request was at fault, never a test.
pub fn run(handle: &SessionHandle, image: Image, plan: &Plan, tell: &dyn Fn(News), job: &Job) -> Result<Suite> {
    let _hurry = handle.clock().hurry();
    let mut rig = Rig::flash(handle, image, plan, tell, job)?;
    let ran = handle.awaiting(|| match rig.suite.framework {
        Some(Framework::EmbeddedTest) => embedded::run(&mut rig),
        _ => sequence::run(&mut rig),
    });
    let suite = rig.finish();
    ran.map(|()| suite)
}
