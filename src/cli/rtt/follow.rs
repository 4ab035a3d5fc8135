//! Shows the console of the process that holds the probe.

use std::time::Duration;

use super::{Args, Deadline};
use crate::cli::log::printer::{Printed, Printer, View};
use crate::cli::log::tell;
use crate::cli::log::watch::Ended;
use crate::cli::report::Exit;
use crate::console::{Console, Cursor, Follower};
use crate::probe::{ProbeName, console_path};
use crate::settings::Settings;
use base::{Error, Job, Result};

const BETWEEN_LOOKS: Duration = Duration::from_millis(30);

pub enum Followed {
    Ended(Ended, Printed),
    /// The process that held the probe has ended.
    OwnerGone,
}

/// Fails with `busy` if the holder shares no console.
pub fn follow(
    busy: Error,
    view: View,
    args: &Args,
    settings: &Settings,
    deadline: Deadline,
    job: &Job,
) -> Result<Followed> {
    let mut follower = Follower::new(console_path(&ProbeName::choose(None, settings)?)?);
    if !follower.owner_is_alive() {
        return Err(busy);
    }
    tell(format!("{busy}, so this follows its console, and sends no input"));
    if args.log.dump_on_fault.is_some() {
        tell("no dump can be saved until that process has ended");
    }
    let console = Console::new()?;
    let printer = Printer::start(console.clone(), Cursor::START, view, None);
    let mut owner_is_gone = false;
    let is_over = |follower: &Follower| follower.has_seen_a_crash && args.ends_when_stopped();
    while !(owner_is_gone || is_over(&follower) || printer.is_done() || deadline.has_passed() || job.is_cancelled()) {
        if !follower.copy_into(&console) {
            owner_is_gone = !follower.owner_is_alive();
            std::thread::sleep(BETWEEN_LOOKS);
        }
    }
    Ok(match printer.finish(job)? {
        Printed::Everything if owner_is_gone => Followed::OwnerGone,
        printed if follower.has_seen_a_crash && !job.is_cancelled() => {
            Followed::Ended(Ended::Failed(Exit::Failed), printed)
        }
        printed => Followed::Ended(Ended::Quietly, printed),
    })
}
