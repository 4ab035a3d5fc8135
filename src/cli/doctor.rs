//! The `doctor` command.

use std::fmt::Write;

use super::report::{self, Exit};
use crate::ops::doctor;
use crate::settings::Settings;
use base::{Job, Result};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, settings: Settings) -> Result<Exit> {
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
