//! The commands that people type.

mod attach;
mod build;
mod completions;
mod demo;
mod doctor;
mod firmware;
mod flash;
mod help;
mod inspect;
mod log;
mod older;
mod probe_rs;
mod report;
mod rtt;
mod run;
mod sample;
mod seeds;
mod serve;
mod simulate;
mod test;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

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
    Serve(Box<serve::ServeArgs>),
    /// Flash, run, stop and diagnose a crash on the simulated board
    Demo,
    /// Check probes, compilers and vendor tools
    Doctor(doctor::Args),
    /// Flash and run firmware, show its log and explain a crash. Also a cargo runner
    Run(Box<run::Args>),
    /// Run the tests in firmware, and report each. Also a cargo runner
    Test(Box<test::Args>),
    /// Program firmware, verify it and start it
    Flash(flash::FlashArgs),
    /// Erase a range of flash, or all of it
    Erase(flash::EraseArgs),
    /// Restart the firmware
    Reset(flash::ResetArgs),
    /// Show memory or a variable, without stopping the core
    Read(inspect::ReadArgs),
    /// Explain a crash or hang, of a board or a dump
    Diagnose(inspect::DumpArgs),
    /// List the scheduler's tasks, what each waits on, and deadlocks
    Tasks(inspect::DumpArgs),
    /// Sample variables while the core runs
    Plot(sample::PlotArgs),
    /// Find where the core spends its time
    Profile(sample::ProfileArgs),
    /// Call any tool once and print its result, or list the tools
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
    let Stm32Mcp { command, settings } = parse(serve::with_command_implied(Stm32Mcp::command));
    report::finish(run(
        command.unwrap_or_else(|| Command::Serve(Box::new(serve::ServeArgs::parse_from([""])))),
        settings,
    ))
}

pub fn rtt_main() -> ExitCode {
    let Rtt { args, settings } = parse(std::env::args_os().collect());
    report::finish(run(Command::Rtt(args), settings))
}

/// Tailoring the help takes time, so it is done only once help, or an error, is to be shown.
fn parse<T: Parser>(line: Vec<std::ffi::OsString>) -> T {
    T::try_parse_from(&line)
        .unwrap_or_else(|error| help::tailored(T::command()).try_get_matches_from(&line).err().unwrap_or(error).exit())
}

fn run(command: Command, mut settings: SettingsArgs) -> Result<Exit> {
    base::share_heaps_between_threads();
    report::start_logging()?;
    if let Command::Serve(args) = &command {
        args.older.apply(&mut settings)?;
    }
    let settings = settings.resolve()?;
    crate::ops::firmware::check_protected_ranges(&settings)?;
    match command {
        Command::Serve(args) => serve::serve(*args, settings),
        Command::Demo => demo::run(settings),
        Command::Doctor(args) => doctor::run(args, settings),
        Command::Run(args) => run::run(*args, settings),
        Command::Test(args) => test::run(*args, settings),
        Command::Flash(args) => flash::flash(args, settings),
        Command::Erase(args) => flash::erase(args, settings),
        Command::Reset(args) => flash::reset(args, settings),
        Command::Read(args) => inspect::read(args, settings),
        Command::Diagnose(args) => inspect::diagnose(args, settings),
        Command::Tasks(args) => inspect::tasks(args, settings),
        Command::Plot(args) => sample::plot(args, settings),
        Command::Profile(args) => sample::profile(args, settings),
        Command::Call(args) => serve::call(args, settings),
        Command::Completions { shell } => {
            report::print(&completions::script(shell));
            Ok(Exit::Success)
        }
        Command::Build(args) => build::run(args, settings),
        Command::Rtt(args) => rtt::run(args, settings),
        Command::Sim(args) => simulate::run(args, settings),
    }
}
