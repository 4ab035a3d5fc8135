//! Turns the pod's error texts, which quote its wire commands, into errors whose hints name our tools.

use std::fmt;

use crate::limits;
use base::{Error, ErrorCode, Result};

/// Refusals by how they begin. The first match wins.
const KINDS: &[(&str, ErrorCode, &str)] = &[
    ("la voltage not set", ErrorCode::InvalidArgument, "Give the board's I/O voltage to bench_setup as la_voltage."),
    (
        "la voltage can't change",
        ErrorCode::PinConflict,
        "End the debug session, and call bench_setup with release: true.",
    ),
    ("pull conflict", ErrorCode::PinConflict, "Switch the pin's pull-down off with bench_gpio, or use another pin."),
    (
        "trigger timeout",
        ErrorCode::Timeout,
        "Check the pin and the edge, or capture without a trigger to see the levels.",
    ),
    ("busy: a cloud job", ErrorCode::DeviceBusy, "Wait until that job has finished."),
    ("busy", ErrorCode::DeviceBusy, "A capture, upload or pulse train is running. Wait for it to end."),
    ("uart busy", ErrorCode::DeviceBusy, "Another program has the pod's one UART. Close it there."),
    ("locked:", ErrorCode::PermissionDenied, "The pod's own LAN policy forbids this."),
    ("forbidden:", ErrorCode::PermissionDenied, "The pod's own policy forbids this."),
    ("refused:", ErrorCode::PermissionDenied, "Stay inside the DAC limits that are stored on the pod."),
    ("unknown cmd", ErrorCode::Unsupported, "This pod's firmware lacks the command. Versions 3.9.x are supported."),
    ("this BenchPod has no analog", ErrorCode::Unsupported, "This needs the analog model of the pod."),
];

/// How to free a pin, by how its owner's name begins.
const RELEASES: &[(&str, &str)] = &[
    ("gpio", "Free it with bench_gpio, action release."),
    ("uart", "Free it with bench_uart, action close."),
    ("swd", "Free it with debug_disconnect."),
    ("i2c", "Free it with bench_sensor, action stop."),
    ("step", "Wait until the pulses have ended."),
];

pub fn explain(message: &str) -> Error {
    if let Some((pin, rest)) = message.strip_prefix("pin conflict: ").and_then(|rest| rest.split_once(" is in use by "))
    {
        let owner: String = rest.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').take(32).collect();
        let release = RELEASES.iter().find(|(prefix, _)| owner.starts_with(prefix));
        return Error::new(ErrorCode::PinConflict, format!("{pin:.8} is in use by {owner}"))
            .hint(release.map_or("Free it with bench_setup, release: true.", |(_, how)| how));
    }
    let cause = message.split('{').next().unwrap_or_default();
    let cause =
        if cause.len() < message.len() { cause.rsplit_once([';', '(']).map_or(cause, |cut| cut.0) } else { cause };
    let text = format!("the pod refused: {:.300}", cause.trim());
    match KINDS.iter().find(|(start, ..)| message.starts_with(start)) {
        Some(&(_, code, hint)) => Error::new(code, text).hint(hint),
        None => Error::invalid_argument(text),
    }
}

pub fn other_level(level: impl fmt::Display) -> Error {
    Error::new(ErrorCode::Unsupported, format!("the pod speaks protocol level {level}, and only level 1 is supported"))
        .hint("Use a pod with firmware 3.9, or the vendor's own tools for this one. Nothing on it was changed.")
}

/// For a command that may have been carried out although no reply came.
pub fn outcome_unknown(error: Error) -> Error {
    match error.code {
        ErrorCode::BenchUnavailable => Error::new(ErrorCode::OutcomeUnknown, error.message)
            .hint("The command may have taken effect. Look with bench_status."),
        _ => error,
    }
}

pub fn check_raw_reply_length(lines: usize) -> Result<()> {
    if lines > limits::MAX_RAW_POD_REPLY_LINES {
        return Err(Error::new(ErrorCode::LimitExceeded, "the reply is too long to return").hint("Use bench_capture."));
    }
    Ok(())
}
