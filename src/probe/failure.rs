//! What a failure from probe-rs means for the user.

use base::{Error, ErrorCode};

/// Tells a refused access (`MEMORY_UNREADABLE`), a silent chip and a lost probe apart.
pub fn link_error(cause: &dyn std::error::Error) -> Error {
    // The drivers keep their status types private, so their names are all that there is to go by.
    let names = format!("{cause:?}");
    let any = |wanted: &[&str]| wanted.iter().any(|name| names.contains(name));
    if any(&["FaultResponse", "ApFault", "DpFault", "ApError", "StickyError", "ApWdataError", "JtagWriteError"]) {
        Error::new(ErrorCode::MemoryUnreadable, "the chip refused the access")
    } else if any(&["WaitResponse", "ApWait", "DpWait"]) {
        Error::new(ErrorCode::TargetUnreachable, "the chip keeps answering WAIT, as it does asleep with its debug clock off")
            .hint("Connect with under_reset: true, which restarts the firmware. To attach without a reset, have the firmware set DBG_SLEEP in DBGMCU_CR.")
    } else if any(&["Usb(", "UsbError(", "source: Timeout", "HidApi(", "ProbeCouldNotBeCreated"]) {
        Error::new(ErrorCode::ProbeLost, format!("the probe does not answer: {}", innermost(cause)))
    } else if any(&["MissingPermissions"]) {
        Error::new(ErrorCode::ReadProtected, "the chip's debug port is locked")
    } else {
        Error::new(ErrorCode::TargetUnreachable, format!("the probe works, but the chip does not: {}", innermost(cause)))
            .hint(
                "Check power and wiring. If the firmware reuses the SWD pins (PA13, PA14) or enters Stop or Standby, \
                 connect with under_reset: true, or power-cycle with BOOT0 high. Read-out protection level 2 looks the same.",
            )
    }
}

/// The last message in a chain of causes, which is the one that says what happened.
pub fn innermost(mut cause: &dyn std::error::Error) -> String {
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    cause.to_string().trim_end_matches('.').to_owned()
}

/// A link that fails during a write leaves it unknown whether the write arrived.
pub fn outcome_unknown(error: Error) -> Error {
    match error.code {
        ErrorCode::ProbeLost | ErrorCode::TargetUnreachable | ErrorCode::Timeout => {
            Error::new(ErrorCode::OutcomeUnknown, format!("the write may or may not have happened: {error}"))
        }
        _ => error,
    }
}
