//! Tools that see running firmware without stopping it.

mod console;
mod history;
mod sample;
mod trace;

use crate::mcp::{Effect, Tool};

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
        Tool::new(
            "debug_history",
            Effect::Changes,
            "Simulator: who last wrote `expression`, with no watchpoint; or the `timeline` of tasks and interrupts \
             (load, latency, stacks).",
            history::history,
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
