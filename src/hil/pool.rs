//! Takes a board for a test, and says which it is.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::Result;
pub use crate::ops::pool::Turn;
use crate::ops::pool::{self, Farm};
use crate::session::{ConnectRequest, Debugger};
use crate::settings::Settings;
use base::{ErrorCode, Job};

/// Its places are held until the process ends.
static FARM: LazyLock<base::Result<Option<Farm>>> =
    LazyLock::new(|| base::variable(&["STM32_MCP_LABGRID"]).map(|tags| Farm::new(&tags)).transpose());
static ANNOUNCED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn take(settings: &Settings, request: &ConnectRequest) -> Result<Turn> {
    let (farm, job) = (FARM.as_ref().map_err(Clone::clone)?, Job::default());
    let connect = |debugger: &Debugger, request: ConnectRequest| {
        if request.under_reset {
            announce("the chip does not answer; trying again under reset");
        }
        debugger.connect(request, &job).map_err(|error| match error.code {
            ErrorCode::ProbeNotFound => error.hint("Plug the board in, and name it in STM32_MCP_PROBE."),
            _ => error,
        })
    };
    let turn = pool::take(settings, farm.as_ref(), request, connect, &job)?;
    let (handle, probe) = (&turn.handle, turn.handle.probe_name().unwrap_or_default());
    if ANNOUNCED.lock().insert(probe.into()) {
        let simulated = if handle.is_simulated() { "a SIMULATED " } else { "" };
        announce(&format!("testing on {simulated}{} at {probe}", handle.chip().name()));
    }
    Ok(turn)
}

/// Writes to standard error directly, because the test harness hides `eprintln!` when a test passes.
fn announce(message: &str) {
    let _ = writeln!(std::io::stderr(), "hil: {message}");
}
