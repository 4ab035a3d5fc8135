//! The `test` command, which also serves as a cargo runner.

mod harness;
mod printer;

use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget};

pub use harness::Harness;

use super::log::printer::View;
use super::report::{self, Exit};
use super::{build, firmware};
use crate::firmware::image::Image;
use crate::mcp::reports::BuildReport;
use crate::ops::output::OutputFile;
use crate::ops::pool::Farm;
use crate::ops::test::{self, Framework, Matrix, Plan, Status, Subject, Suite};
use crate::ops::trace::Coverage;
use crate::project::{Defaults, discover, paths};
use crate::session::ConnectRequest;
use crate::settings::{Settings, seconds};
use base::{ErrorCode, Job, Result};
use printer::Printer;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const IMAGE_EXTENSIONS: [&str; 8] = ["elf", "axf", "out", "hex", "bin", "srec", "uf2", "dfu"];

#[derive(clap::Args)]
pub struct Args {
    /// A test image, or a project to build first
    #[arg(default_value = ".", value_name = "FILE|PROJECT")]
    first: PathBuf,
    /// More images, and parts of the names of the tests to run
    #[arg(value_name = "FILE|FILTER")]
    more: Vec<String>,
    /// Chip or board; repeat to run on each [default: the project's, else the image's or the board's]
    #[arg(long = "device", id = "device", alias = "chip", env = "STM32_MCP_DEVICE", value_name = "DEVICE")]
    devices: Vec<String>,
    /// For each test [default: 60]
    #[arg(long, value_parser = seconds, value_name = "SECONDS")]
    timeout: Option<Duration>,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "PATH")]
    junit: Option<PathBuf>,
    /// Write line and branch coverage as lcov. Needs --probe sim
    #[arg(long, value_name = "PATH")]
    coverage: Option<PathBuf>,
    /// Turn off the simulator's checks for overruns, races and uninitialised reads, which also cost time
    #[arg(long)]
    no_checks: bool,
    /// Where the dumps of crashes and hangs go [default: target/hil-failures]
    #[arg(long, env = "STM32_MCP_HIL_OUTPUT", value_name = "DIR")]
    dump_dir: Option<PathBuf>,
    /// An argument for the firmware's `main`, through semihosting; repeat for more
    #[arg(long = "arg", allow_hyphen_values = true, value_name = "TEXT")]
    arguments: Vec<String>,
    /// Take boards with these tags from labgrid, such as board=nucleo,site=lab
    #[arg(long, env = "STM32_MCP_LABGRID", value_name = "TAGS")]
    labgrid: Option<String>,
    /// Leave out the tests whose names contain this; repeat for more
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Hold NRST while connecting
    #[arg(long, alias = "connect-under-reset")]
    under_reset: bool,
    #[command(flatten)]
    choice: build::Choice,
    #[command(flatten)]
    harness: Harness,
}

/// What to do with the images.
#[derive(Default)]
pub struct Errand {
    pub filters: Vec<String>,
    pub timeout: Option<Duration>,
    pub request: ConnectRequest,
    pub dump_dir: Option<PathBuf>,
    pub devices: Vec<String>,
    pub arguments: Vec<String>,
    pub farm: Option<Farm>,
    pub erases_chip: bool,
    pub checks: Option<bool>,
    /// How to show the log as it comes.
    pub view: Option<View>,
    pub junit: Option<OutputFile>,
    pub coverage: Option<OutputFile>,
}

pub fn run(mut args: Args, mut settings: Settings) -> Result<Exit> {
    args.harness.skip_test.append(&mut args.skip);
    settings.policy.check_halt("flashing")?;
    // Under cargo, a filter such as `tests` may well be the name of a folder too.
    let is_image =
        |word: &String| Path::new(word).is_file() || IMAGE_EXTENSIONS.contains(&&*paths::extension(word.as_ref()));
    let (files, filters): (Vec<_>, Vec<_>) = args.more.into_iter().partition(is_image);
    let errand = Errand {
        filters,
        timeout: args.timeout,
        request: ConnectRequest { under_reset: args.under_reset, ..ConnectRequest::default() },
        dump_dir: args.dump_dir,
        devices: args.devices,
        arguments: args.arguments,
        checks: args.no_checks.then_some(false),
        farm: args.labgrid.as_deref().map(Farm::new).transpose()?,
        junit: args.junit.map(|path| report_file(&path, &["xml"], &mut settings)).transpose()?,
        coverage: args.coverage.map(|path| report_file(&path, &["info", "lcov"], &mut settings)).transpose()?,
        ..Errand::default()
    };
    let (job, bar) = report::foreground_job();
    let mut subjects = Vec::new();
    for path in [args.first].into_iter().chain(files.into_iter().map(PathBuf::from)) {
        if path.is_dir() || discover::kind_of(&path).is_some() {
            let project = build::allow_project(&path, &mut settings);
            let (outcome, built) = test::build(&project, &args.choice.request(), &settings, &job)?;
            bar.suspend(|| report::tell(&build::describe(&BuildReport::new(&outcome, &settings.roots))));
            if built.is_empty() {
                return Ok(Exit::Failed);
            }
            subjects.extend(built);
        } else {
            args.choice.request().cargo.check_unused(path.display())?;
            firmware::allow_image(&path, &mut settings);
            let image = Image::load(&settings.roots.readable(std::path::absolute(&path).unwrap_or(path))?, None)?;
            let defaults = crate::ops::firmware::defaults(None, None, &settings)?;
            subjects.push(Subject { image, defaults: Defaults { extra_images: Vec::new(), ..defaults } });
        }
    }
    run_images(&subjects, errand, &args.harness, settings, (&job, &bar))
}

/// An older report is replaced. Any other file is backed up first, since its name may be a slip.
fn report_file(typed: &Path, usual_extensions: &[&str], settings: &mut Settings) -> Result<OutputFile> {
    settings.roots.allow(typed);
    let is_usual = usual_extensions.contains(&&*paths::extension(typed));
    OutputFile::new(&std::path::absolute(typed).unwrap_or_else(|_| typed.into()), &[], is_usual, settings)
}

pub fn run_images(
    subjects: &[Subject],
    errand: Errand,
    harness: &Harness,
    mut settings: Settings,
    (job, bar): (&Job, &ProgressBar),
) -> Result<Exit> {
    // The results are the progress.
    bar.set_draw_target(ProgressDrawTarget::hidden());
    let dump_folder = errand.dump_dir.unwrap_or_else(|| test::FAILURES_FOLDER.into());
    settings.roots.allow(&dump_folder);
    let plan = Plan {
        selection: harness.selection(errand.filters),
        timeout: errand.timeout.unwrap_or(DEFAULT_TIMEOUT),
        arguments: errand.arguments,
        dump_folder: std::path::absolute(&dump_folder).unwrap_or(dump_folder),
        wants_coverage: errand.coverage.is_some(),
        checks: errand.checks,
        only_lists: harness.list,
    };
    let (request, farm, threads) = (&errand.request, errand.farm.as_ref(), harness.test_threads);
    let matrix = Matrix {
        subjects,
        devices: &errand.devices,
        plan: &plan,
        request,
        farm,
        settings: &settings,
        threads,
        erases_chip: errand.erases_chip,
    };
    if harness.list {
        return list(&matrix, harness, job);
    }
    let printer = Printer::new(harness, matrix.runs(), errand.view);
    let runs = matrix.run(&|run, news| printer.tell(run, news), &|run, result| printer.conclude(run, result), job);
    if job.is_cancelled() {
        return Ok(Exit::Firmware(130));
    }
    printer.sum_up(&runs);
    if let Some(file) = errand.junit {
        report::save(&file, test::junit(&runs).as_bytes())?;
    }
    if let Some(file) = errand.coverage.filter(|_| runs.iter().any(Result::is_ok)) {
        let mut coverage = Coverage::default();
        runs.iter().flatten().for_each(|suite| coverage.add(&suite.coverage));
        report::save(&file, coverage.lcov().as_bytes())?;
        let (lines, branches) = (coverage.lines_found(), coverage.branches_found());
        report::tell(&format!(
            "covered {} of {lines} lines and {} of {branches} branches",
            coverage.lines_hit(),
            coverage.branches_hit()
        ));
    }
    Ok(exit(&runs))
}

fn list(matrix: &Matrix, harness: &Harness, job: &Job) -> Result<Exit> {
    let mut names = Vec::new();
    for subject in matrix.subjects {
        if let Some(known) = test::listed(&subject.image, &matrix.plan.selection)? {
            names.extend(known);
            continue;
        }
        let (subjects, devices) = (std::slice::from_ref(subject), matrix.devices.get(..1).unwrap_or_default());
        for suite in (Matrix { subjects, devices, ..*matrix }).run(&|_, _| {}, &|_, _| {}, job) {
            for case in suite?.cases {
                if case.status != Status::NotRun && !case.is_ok() {
                    report::tell(&format!("the tests could not be listed: {}", case.explanation()));
                    return Ok(Exit::Failed);
                }
                names.push(case.name);
            }
        }
    }
    report::print(&printer::listing(&names, harness));
    Ok(Exit::Success)
}

/// A test that failed outranks a board that did.
fn exit(runs: &[Result<Suite>]) -> Exit {
    let suites = || runs.iter().flatten();
    let having = |status| suites().any(|suite| suite.count(status) > 0);
    // Cargo gives its filter to every test program, and most then match nothing.
    let is_rust = |suite: &Suite| matches!(suite.framework, Some(Framework::EmbeddedTest | Framework::DefmtTest));
    let error = runs.iter().find_map(|run| run.as_ref().err());
    match error {
        _ if having(Status::Failed) => Exit::Failed,
        Some(error) if error.code == ErrorCode::Timeout => Exit::Equipment,
        Some(error) => report::exit_for(error.code),
        None if having(Status::NotSimulated) => Exit::Equipment,
        None if having(Status::NotRun) => Exit::Failed,
        None if suites().all(|suite| suite.cases.is_empty() && !is_rust(suite)) => {
            report::tell("no test matches the filters");
            Exit::Failed
        }
        None => Exit::Success,
    }
}
