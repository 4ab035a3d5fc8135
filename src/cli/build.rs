//! The `build` command.

use std::fmt::Write as _;
use std::path::PathBuf;
use std::time::Duration;

use console::style;

use crate::cli::report::{self, Exit, foreground_job};
use crate::limits;
use crate::mcp::reports::BuildReport;
use crate::ops::project;
use crate::project::build::{Action, CargoChoice, Request};
use crate::project::paths;
use crate::settings::{Settings, seconds};
use base::{Result, text};

#[derive(clap::Args)]
pub struct Args {
    /// A project file, or a folder with one project
    #[arg(default_value = ".")]
    project: PathBuf,
    #[command(flatten)]
    choice: Choice,
    /// Remove what was built
    #[arg(long, conflicts_with = "rebuild")]
    clean: bool,
    /// Build everything again
    #[arg(long)]
    rebuild: bool,
    /// End the build after this long [default: 600]
    #[arg(long, value_parser = seconds, value_name = "SECONDS")]
    timeout: Option<Duration>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// What to build of a project.
#[derive(clap::Args)]
pub struct Choice {
    /// The project's preset, profile, target or configuration
    #[arg(long, short, alias = "profile")]
    configuration: Option<String>,
    /// The same as --configuration release
    #[arg(long, conflicts_with = "configuration")]
    release: bool,
    #[command(flatten)]
    cargo: CargoChoice,
}

impl Choice {
    pub fn request(&self) -> Request {
        let configuration = self.configuration.as_deref().or(self.release.then_some("release"));
        Request { cargo: self.cargo.clone(), ..Request::incremental(configuration) }
    }
}

pub fn run(args: Args, mut settings: Settings) -> Result<Exit> {
    let project = allow_project(&args.project, &mut settings);
    let request = Request {
        action: Action::from_flags(args.clean, args.rebuild),
        timeout: args.timeout.unwrap_or(limits::DEFAULT_PROGRAM_TIMEOUT),
        ..args.choice.request()
    };
    let (job, bar) = foreground_job();
    let outcomes = project::build(&project, &request, &settings, &job);
    bar.finish_and_clear();
    let mut exit = Exit::Success;
    for outcome in outcomes? {
        let report = BuildReport::new(&outcome, &settings.roots);
        let shown = if args.json { report::json(&report) } else { describe(&report) };
        report::print(&(shown + "\n"));
        exit = if report.ok { exit } else { Exit::Failed };
    }
    Ok(exit)
}

/// A project that a person typed may be used wherever it is. Gives its absolute path.
pub(super) fn allow_project(typed: &std::path::Path, settings: &mut Settings) -> PathBuf {
    let project = std::path::absolute(typed).unwrap_or_else(|_| typed.into());
    settings.roots.allow(if project.is_dir() { &project } else { paths::folder_of(&project) });
    project
}

/// A build's result for a person: what is wrong, then the verdict.
pub(super) fn describe(report: &BuildReport) -> String {
    let mut lines = String::new();
    let found = &report.diagnostics;
    for (label, list) in [(style("warning").yellow(), &found.warnings), (style("error").red().bold(), &found.errors)] {
        for each in list {
            let numbers = [each.line, each.column].into_iter().flatten().map(|number| number.to_string());
            let place: String = each.file.iter().cloned().chain(numbers).map(|part| part + ":").collect();
            let code = each.code.as_ref().map_or(String::new(), |code| format!(" {code}"));
            let _ = writeln!(lines, "{}", format!("{place} {label}{code}: {}", each.message).trim_start());
            for detail in each.source.iter().chain(&each.note) {
                let _ = writeln!(lines, "    {detail}");
            }
        }
    }
    for line in &report.log_tail {
        let _ = writeln!(lines, "| {line}");
    }
    for explanation in found.explanations.iter().filter(|_| !report.ok) {
        let _ =
            writeln!(lines, "{}: {} {}", style("help").cyan(), explanation.explanation, explanation.fixes.join(" "));
    }
    let counts = format!("errors: {}, warnings: {}", found.error_count, found.warning_count);
    let _ = match &report.reason {
        Some(reason) => write!(lines, "{}: {reason} ({counts})", style("Failed").red().bold()),
        None => write!(
            lines,
            "{} {} in {:.1} s ({counts})",
            style("Finished").green().bold(),
            report.configuration,
            report.duration_ms as f64 / 1000.0
        ),
    };
    for image in report.artifact.iter().chain(&report.artifacts) {
        let _ = write!(lines, "\n{image}");
    }
    if let Some(size) = &report.size {
        let _ = write!(lines, ": {} bytes of flash, {} of RAM", size.flash, size.ram);
    }
    if !report.ok || found.next_offset.is_some() {
        let _ = write!(lines, "\nThe whole log is in {}", report.log_path);
    }
    text::for_terminal(&lines)
}
