//! The `doctor` command.

use std::fmt::Write;

use super::report::{self, Exit};
use crate::ops::board_trial::{self, Grade};
use crate::ops::doctor;
use crate::probe::usb::RULES_FILE;
use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Result};

#[derive(Default, clap::Args)]
pub struct Args {
    #[arg(long)]
    json: bool,
    /// Try the connected board instead, and write a report. This halts its core for a moment, and leaves flash alone
    #[arg(long)]
    board: bool,
}

pub fn run(args: Args, settings: Settings) -> Result<Exit> {
    if args.board {
        return try_board(&args, &settings);
    }
    let found = doctor::examine(&settings, &[], &Job::default());
    if args.json {
        report::print(&format!("{:#}\n", serde_json::json!(found)));
        return Ok(Exit::Success);
    }
    let mut text = format!("stm32-mcp {}\n", found.version);
    let mut section = |title: &str, lines: Vec<String>| {
        let lines = if lines.is_empty() { vec!["none".into()] } else { lines };
        let _ = write!(text, "\n{}\n  {}\n", console::style(title).bold(), lines.join("\n  "));
    };
    let programs = |programs: &[crate::project::toolchain::Found]| {
        let line = |found: &crate::project::toolchain::Found| {
            format!("{} {} ({})", found.name, found.version.as_deref().unwrap_or_default(), found.path.display())
        };
        programs.iter().map(line).collect()
    };
    let probes = found.probes.iter().map(|probe| format!("{} ({})", probe.name, probe.probe));
    section("Probes", probes.chain(found.configured_probes.clone()).collect());
    if cfg!(target_os = "linux") && !found.probes.is_empty() {
        let rules: std::collections::BTreeSet<_> = found.probes.iter().map(|probe| probe.udev_rule()).collect();
        section(&format!("udev rules, for {RULES_FILE}"), rules.into_iter().collect());
    }
    section("Simulated boards (--probe sim)", vec![found.simulated_devices.join(", ")]);
    section("Toolchains", programs(&found.toolchains));
    section("Vendor tools", programs(&found.vendor_tools));
    section("Roots", found.roots.iter().map(|root| root.display().to_string()).collect());
    section(
        "Problems",
        found.problems.iter().map(|problem| format!("{}\n    {}", problem.message, problem.fix)).collect(),
    );
    report::print(&text);
    Ok(Exit::Success)
}

fn try_board(args: &Args, settings: &Settings) -> Result<Exit> {
    report::tell("This halts the core for a moment, and borrows some RAM and registers. Flash is not touched.");
    // With a handler for Ctrl-C, the trial ends only after it has put everything back.
    let (job, _) = report::foreground_job();
    let found = board_trial::try_board(settings, &job)?;
    let mut text = format!("stm32-mcp {} on {}\n", found.version, found.system);
    for check in &found.checks {
        let grade = match check.grade {
            Grade::Passed => "ok",
            Grade::Failed => "FAILED",
            Grade::Skipped => "skipped",
        };
        let _ = writeln!(text, "{:<11}{grade:<8}{}", check.name, base::text::for_terminal(&check.detail));
    }
    report::print(&if args.json { format!("{:#}\n", serde_json::json!(found)) } else { text.clone() });
    let save = || {
        let here = std::env::current_dir()?;
        let (_, path) = tempfile::Builder::new().prefix("stm32-mcp-board-").suffix(".txt").tempfile_in(here)?.keep()?;
        std::fs::write(&path, &text).map(|()| path)
    };
    let path = save().map_err(|cause| Error::new(ErrorCode::Internal, format!("cannot save the report: {cause}")))?;
    report::tell(&format!("The report is in {}. It holds no serial number and no firmware.", path.display()));
    Ok(if found.ok { Exit::Success } else { Exit::Equipment })
}
