//! The commands that people type.

mod build;
mod report;
mod rtt;
mod sim;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::host::{Result, SettingsArgs};
use report::Exit;

/// Configure, build, flash, run, observe and diagnose STM32 firmware. With no command, an MCP server on stdio.
#[derive(Parser)]
#[command(name = "stm32-mcp", version)]
struct Stm32Mcp {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: SettingsArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Build a project
    Build(build::Args),
    /// Show a running board's log
    Rtt(rtt::Args),
    /// Serve a simulated board over TCP
    Sim(sim::Args),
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
    report::finish(run(command, settings))
}

pub fn rtt_main() -> ExitCode {
    let Rtt { args, settings } = Rtt::parse();
    report::finish(run(Command::Rtt(args), settings))
}

fn run(command: Command, settings: SettingsArgs) -> Result<Exit> {
    let settings = settings.resolve()?;
    match command {
        Command::Build(args) => build::run(args, settings),
        Command::Rtt(args) => rtt::run(args, settings),
        Command::Sim(args) => sim::run(args, settings),
    }
}
