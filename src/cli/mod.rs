//! The commands that people type.

mod build;
mod demo;
mod doctor;
mod report;
mod rtt;
mod run;
mod serve;
mod simulate;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::settings::SettingsArgs;
use base::Result;
use report::Exit;

/// Configure, build, flash, run, observe and diagnose STM32 firmware. With no command, an MCP server on stdio.
#[derive(Parser)]
#[command(name = "stm32-mcp", version)]
struct Stm32Mcp {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    settings: SettingsArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the tools over MCP
    Serve(serve::ServeArgs),
    /// Flash, run, stop and diagnose a crash on the simulated board
    Demo,
    /// Check probes, compilers and vendor tools
    Doctor(doctor::Args),
    /// Flash and run firmware, show its log and explain a crash. Also a cargo runner
    Run(run::Args),
    /// Call any tool once, and print its result
    Call(serve::CallArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Build a project
    Build(build::Args),
    /// Show a running board's log
    Rtt(rtt::Args),
    /// Serve a simulated board over TCP
    Sim(simulate::Args),
}

/// Show a running board's log.
#[derive(Parser)]
#[command(name = "rtt", version)]
struct Rtt {
    #[command(flatten)]
    args: rtt::Args,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub fn main() -> ExitCode {
    let Stm32Mcp { command, settings } = Stm32Mcp::parse();
    report::finish(run(command.unwrap_or_else(|| Command::Serve(serve::ServeArgs::parse_from([""]))), settings))
}

pub fn rtt_main() -> ExitCode {
    let Rtt { args, settings } =
        Rtt::from_arg_matches(&rtt_command().get_matches()).unwrap_or_else(|error| error.exit());
    report::finish(run(Command::Rtt(args), settings))
}

/// Its help leaves out the settings that only a server or a build uses.
fn rtt_command() -> clap::Command {
    const UNUSED: [&str; 8] =
        ["toolsets", "max_sessions", "allow", "idle_timeout", "job_after", "connection", "io_volts", "wiring_file"];
    Rtt::command().mut_args(|flag| {
        let name = flag.get_id().as_str();
        let is_unused = UNUSED.contains(&name) || name.ends_with("_path");
        flag.hide(is_unused)
    })
}

fn run(command: Command, settings: SettingsArgs) -> Result<Exit> {
    base::share_heaps_between_threads();
    report::start_logging()?;
    let settings = settings.resolve()?;
    crate::ops::firmware::check_protected_ranges(&settings)?;
    match command {
        Command::Serve(args) => serve::serve(args, settings),
        Command::Demo => demo::run(settings),
        Command::Doctor(args) => doctor::run(args, settings),
        Command::Run(args) => run::run(args, settings),
        Command::Call(args) => serve::call(args, settings),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Stm32Mcp::command(), "stm32-mcp", &mut script);
            clap_complete::generate(shell, &mut rtt_command(), "rtt", &mut script);
            report::print(&String::from_utf8_lossy(&script));
            Ok(Exit::Success)
        }
        Command::Build(args) => build::run(args, settings),
        Command::Rtt(args) => rtt::run(args, settings),
        Command::Sim(args) => simulate::run(args, settings),
    }
}
