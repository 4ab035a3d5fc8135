//! Turns the pod's error codes and texts, which quote its wire commands, into our own errors and hints.

use std::fmt;

use serde_json::Value;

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
    ("busy: leased", ErrorCode::DeviceBusy, None, "Wait until its holder has finished; --lease-wait does."),
    (
        "lease lost",
        ErrorCode::DeviceBusy,
        Some(Means::ReleaseBench),
        "Ask the user before using it again. To do so, release it first.",
    ),
    (
        "not paired",
        ErrorCode::PermissionDenied,
        None,
        "Ask the user to pair this computer with the vendor's `benchpod setup`, whose key we share.",
    ),
    ("busy", ErrorCode::DeviceBusy, None, "A capture, upload or pulse train is running. Wait for it to end."),
    ("uart busy", ErrorCode::DeviceBusy, None, "Another program has the pod's one UART. Close it there."),
    ("locked:", ErrorCode::PermissionDenied, None, "The pod's own LAN policy forbids this."),
    ("forbidden:", ErrorCode::PermissionDenied, None, "The pod's own policy forbids this."),
    ("refused:", ErrorCode::PermissionDenied, None, "Stay inside the DAC limits that are stored on the pod."),
    ("unknown cmd", ErrorCode::Unsupported, None, "This pod's firmware lacks the command."),
    ("this BenchPod has no analog", ErrorCode::Unsupported, None, "This needs the analog model of the pod."),
];

/// The codes that have a kind of their own, each in the words of the kinds above. `{name}` is one of its arguments.
const CODES: &[(&[u16], &str)] = &[
    (&[1], "la voltage not set"),
    (&[2], "unknown cmd {cmd}"),
    (&[4, 5, 50], "busy: SWD, SPI and I2C share one engine, which is in use"),
    (&[16, 47, 48, 51, 52, 66], "busy"),
    (&[25], "busy: leased to {holder}"),
    (&[26], "lease lost: it was stopped by {by}"),
    (&[31], "pin conflict: LA{la} is in use by {owner}"),
    (&[32, 33], "pull conflict: LA{la}"),
    (&[37], "la voltage can't change while pins are in use"),
    (&[38, 39], "trigger timeout: no {edge} edge on LA{la}"),
    (&[40, 41, 42, 43, 44], "locked: this needs the cloud or USB"),
    (&[45], "forbidden: this needs an owner or an administrator"),
    (&[46], "this BenchPod has no analog front end"),
    (&[49], "uart busy"),
    (&[81], "not paired with this computer"),
];

/// How to free a pin, by how its owner's name begins.
const RELEASES: &[(&str, Option<Means>, &str)] = &[
    ("gpio", Some(Means::ReleaseGpio), FREE_IT),
    ("uart", Some(Means::CloseUart), FREE_IT),
    ("swd", Some(Means::Disconnect), FREE_IT),
    ("i2c", Some(Means::StopSensor), FREE_IT),
    ("gps", None, "Stop the GPS receiver."),
    ("step", None, "Wait until the pulses have ended."),
];
const FREE_IT: &str = "Free it.";

/// Level 1 refuses in words, level 2 with a code and its arguments. The cloud calls the words `error`.
pub fn of_reply(reply: &Value) -> Error {
    let code = reply["code"].as_str().unwrap_or_default();
    let (number, arguments) = (code.strip_prefix("BP").and_then(|number| number.parse().ok()), &reply["args"]);
    let fill = |words: &str| {
        arguments.as_object().into_iter().flatten().fold(words.to_owned(), |words, (name, value)| {
            words.replace(&format!("{{{name}}}"), &value.as_str().map_or_else(|| value.to_string(), Into::into))
        })
    };
    let known = CODES.iter().find(|(codes, _)| number.is_some_and(|number| codes.contains(&number)));
    match (reply["message"].as_str().or(reply["error"].as_str()), known) {
        _ if number == Some(30) => other_level(format!("{:.20}", arguments["min_client_api"].to_string())),
        (_, Some((_, words))) => explain(&fill(words)),
        (Some(message), _) => explain(message),
        (None, None) => Error::invalid_argument(format!("the pod refused: {code:.12} {:.200}", arguments.to_string()))
            .hint("The code is explained at embeddedci.com/docs/errors."),
    }
}

fn explain(message: &str) -> Error {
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
    Error::new(
        ErrorCode::Unsupported,
        format!("the pod speaks protocol level {level}, and only levels 1 and 2 are supported"),
    )
    .hint("Update stm32-mcp, or use the vendor's own tools for this pod. Nothing on it was changed.")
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
