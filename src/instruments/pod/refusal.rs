//! Turns the pod's error texts, which quote its wire commands, into our own errors and hints.

use std::fmt;

use crate::limits;
use base::{Error, ErrorCode, Means, Result};

/// Refusals by how they begin. The first match wins.
const KINDS: &[(&str, ErrorCode, Option<Means>, &str)] = &[
    ("la voltage not set", ErrorCode::InvalidArgument, Some(Means::SetIoVoltage), "Set the board's I/O voltage."),
    (
        "la voltage can't change",
        ErrorCode::PinConflict,
        Some(Means::ReleaseBench),
        "End the debug session, and free the pins.",
    ),
    (
        "pull conflict",
        ErrorCode::PinConflict,
        Some(Means::SetGpio),
        "Use another pin, or switch this one's pull-down off.",
    ),
    (
        "trigger timeout",
        ErrorCode::Timeout,
        None,
        "Check the pin and the edge, or capture without a trigger to see the levels.",
    ),
    ("busy: a cloud job", ErrorCode::DeviceBusy, None, "Wait until that job has finished."),
    ("busy", ErrorCode::DeviceBusy, None, "A capture, upload or pulse train is running. Wait for it to end."),
    ("uart busy", ErrorCode::DeviceBusy, None, "Another program has the pod's one UART. Close it there."),
    ("locked:", ErrorCode::PermissionDenied, None, "The pod's own LAN policy forbids this."),
    ("forbidden:", ErrorCode::PermissionDenied, None, "The pod's own policy forbids this."),
    ("refused:", ErrorCode::PermissionDenied, None, "Stay inside the DAC limits that are stored on the pod."),
    (
        "unknown cmd",
        ErrorCode::Unsupported,
        None,
        "This pod's firmware lacks the command. Versions 3.9.x are supported.",
    ),
    ("this BenchPod has no analog", ErrorCode::Unsupported, None, "This needs the analog model of the pod."),
];

/// How to free a pin, by how its owner's name begins.
const RELEASES: &[(&str, Option<Means>, &str)] = &[
    ("gpio", Some(Means::ReleaseGpio), FREE_IT),
    ("uart", Some(Means::CloseUart), FREE_IT),
    ("swd", Some(Means::Disconnect), FREE_IT),
    ("i2c", Some(Means::StopSensor), FREE_IT),
    ("step", None, "Wait until the pulses have ended."),
];
const FREE_IT: &str = "Free it.";

pub fn explain(message: &str) -> Error {
    if let Some((pin, rest)) = message.strip_prefix("pin conflict: ").and_then(|rest| rest.split_once(" is in use by "))
    {
        let owner: String = rest.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').take(32).collect();
        let release = RELEASES.iter().find(|(prefix, ..)| owner.starts_with(prefix));
        let (_, means, hint) = release.copied().unwrap_or(("", Some(Means::ReleaseBench), FREE_IT));
        return Error::new(ErrorCode::PinConflict, format!("{pin:.8} is in use by {owner}")).hint_by(means, hint);
    }
    let cause = message.split('{').next().unwrap_or_default();
    let cause =
        if cause.len() < message.len() { cause.rsplit_once([';', '(']).map_or(cause, |cut| cut.0) } else { cause };
    let text = format!("the pod refused: {:.300}", cause.trim());
    match KINDS.iter().find(|(start, ..)| message.starts_with(start)) {
        Some(&(_, code, means, hint)) => Error::new(code, text).hint_by(means, hint),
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
            .hint_by(Means::BenchStatus, "The command may have taken effect. Check the pod's state."),
        _ => error,
    }
}

pub fn check_raw_reply_length(lines: usize) -> Result<()> {
    if lines > limits::MAX_RAW_POD_REPLY_LINES {
        return Err(Error::new(ErrorCode::LimitExceeded, "the reply is too long to return")
            .hint_by(Means::Capture, "Take a capture."));
    }
    Ok(())
}
