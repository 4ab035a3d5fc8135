//! Tools that see running firmware without stopping it.

mod console;
mod sample;
mod trace;

use std::path::PathBuf;

use crate::mcp::{Call, Effect, Tool};
use base::{Error, Result};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "console_read",
            Effect::ReadOnly,
            "Read firmware output (RTT, defmt, UART, semihosting, SWO, log points), collected between calls. \
             `until` waits for a regex, and ends early if the core faults or stops.",
            console::read,
        ),
        Tool::new(
            "console_write",
            Effect::Changes,
            "Send text to the firmware. Pass the returned cursor to console_read for the answer.",
            console::write,
        ),
        Tool::new(
            "debug_sample",
            Effect::Changes,
            "While the core runs, sample numeric expressions (statistics, min/max envelope), \
             or with `profile` list the hottest functions and lines.",
            sample::sample,
        ),
    ]
}

pub fn trace_tools() -> Vec<Tool> {
    vec![Tool::new(
        "debug_trace",
        Effect::Changes,
        "The cycle counter and, on the simulated board, the last instructions and calls, and line coverage.",
        trace::trace,
    )]
}

/// Where a result may be saved. The extension keeps a slip from replacing a source file.
fn output_path(call: &Call, path: Option<&str>, extensions: &[&str]) -> Result<Option<PathBuf>> {
    let Some(path) = path else { return Ok(None) };
    call.settings.policy.check_change("writing a file")?;
    let real = call.settings.roots.writable(path)?;
    if !real.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension))) {
        return Err(Error::invalid_argument(format!("`{path}` must end in .{}", extensions.join(" or ."))));
    }
    Ok(Some(real))
}
