//! What a failure from probe-rs means. This is the only place that looks inside its errors.

use std::error::Error as Cause;
use std::io;

use probe_rs::architecture::arm::{ArmError, DapError};
use probe_rs::probe::stlink::StlinkError;
use probe_rs::probe::{BoxedProbeError, ProbeCreationError};

use base::{Error, ErrorCode};

/// What an ST-Link's status codes mean. Any other says that the chip does not answer.
const ST_LINK_STATUSES: [(LinkError, &[u8]); 4] = [
    (LinkError::Refused, &[0x0C, 0x11, 0x12, 0x15, 0x18, 0x19, 0x81]),
    (LinkError::Waiting, &[0x07, 0x10, 0x14]),
    (LinkError::Garbled, &[0x0D, 0x13, 0x17, 0x1A]),
    (LinkError::ProbeFailed, &[0x02, 0x03, 0x06, 0x08, 0x0A, 0x0E, 0x1D, 0x20, 0x41, 0x42]),
];
pub(super) const UPGRADE_HINT: &str = "Update it with ST's ST-LINK upgrade tool, which comes with STM32CubeProgrammer.";

/// Why an exchange with the chip failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkError {
    /// The chip answered FAULT. The link is still good.
    Refused,
    /// The chip keeps answering WAIT.
    Waiting,
    /// The debug port can be opened only by erasing the chip.
    Locked,
    /// The probe does not answer.
    ProbeLost,
    /// The probe says that it cannot carry a command out.
    ProbeFailed,
    /// The probe's firmware is too old for this chip.
    OldFirmware,
    /// The chip answers, but bits are wrong.
    Garbled,
    /// The probe answers, but the chip does not.
    Silent,
}

impl LinkError {
    pub fn of(cause: &(dyn Cause + 'static)) -> Self {
        chain(cause).find_map(Self::shown_by).unwrap_or(Self::Silent)
    }

    fn shown_by(cause: &(dyn Cause + 'static)) -> Option<Self> {
        // probe-rs does not export the status's type, but it can be made from its code.
        fn is_among<Status: From<u8> + PartialEq>(status: &Status, codes: &[u8]) -> bool {
            codes.iter().any(|code| Status::from(*code) == *status)
        }
        let driver = cause.downcast_ref::<BoxedProbeError>();
        match (cause.downcast_ref(), driver.and_then(BoxedProbeError::downcast_ref)) {
            (Some(DapError::FaultResponse), _) => return Some(Self::Refused),
            (Some(DapError::WaitResponse), _) => return Some(Self::Waiting),
            (Some(DapError::IncorrectParity), _) => return Some(Self::Garbled),
            (_, Some(StlinkError::CommandFailed(status))) => {
                return ST_LINK_STATUSES.iter().find(|(_, codes)| is_among(status, codes)).map(|(kind, _)| *kind);
            }
            (_, Some(StlinkError::ProbeFirmwareOutdated(_))) => return Some(Self::OldFirmware),
            _ => {}
        }
        let is_locked = matches!(cause.downcast_ref(), Some(ArmError::MissingPermissions(_)))
            || matches!(cause.downcast_ref(), Some(probe_rs::Error::MissingPermissions(_)));
        let is_lost = cause.is::<io::Error>()
            || cause.is::<ProbeCreationError>()
            || driver.is_some_and(|error| has_variant(error, &["UsbError(", "HidApi(", "source: Timeout"]));
        is_locked.then_some(Self::Locked).or(is_lost.then_some(Self::ProbeLost))
    }

    /// The error for a caller, with what to try.
    pub fn explain(self, cause: &(dyn Cause + 'static)) -> Error {
        tracing::info!(kind = ?self, ?cause, "an exchange with the chip failed");
        match self {
            Self::Refused => Error::new(ErrorCode::MemoryUnreadable, "the chip refused the access"),
            Self::Waiting => Error::new(
                ErrorCode::TargetUnreachable,
                "the chip keeps answering WAIT, as it does asleep with its debug clock off",
            )
            .hint(
                "Connect with under_reset: true, which restarts the firmware. To attach without a reset, have the \
                 firmware set DBG_SLEEP in DBGMCU_CR.",
            ),
            Self::Locked => Error::new(ErrorCode::ReadProtected, "the chip's debug port is locked"),
            Self::ProbeLost => {
                Error::new(ErrorCode::ProbeLost, format!("the probe does not answer: {}", innermost(cause)))
            }
            Self::ProbeFailed => {
                Error::new(ErrorCode::ProbeLost, format!("the probe reports a failure of its own: {}", innermost(cause)))
                    .hint("Plug it in again. If that does not help, update its firmware.")
            }
            Self::OldFirmware => Error::new(
                ErrorCode::ProbeOpenFailed,
                "the ST-Link's firmware is older than V2J28, and cannot reach this chip's other access ports",
            )
            .hint(UPGRADE_HINT),
            Self::Garbled => Error::new(ErrorCode::TargetUnreachable, "the wires to the chip garble its answers").hint(
                "Call again: the clock is lowered unless frequency_khz fixes it. Shorten the wires, and check the ground.",
            ),
            Self::Silent => Error::new(
                ErrorCode::TargetUnreachable,
                format!("the probe works, but the chip does not: {}", innermost(cause)),
            )
            .hint(
                "Check power and wiring, and with long wires lower frequency_khz. If the firmware reuses the SWD pins (PA13, PA14) or enters Stop or Standby, \
                 connect with under_reset: true, or power-cycle with BOOT0 high. Read-out protection level 2 looks the same.",
            ),
        }
    }
}

pub fn link_error(cause: &(dyn Cause + 'static)) -> Error {
    LinkError::of(cause).explain(cause)
}

/// Why a USB probe could not be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OpenError {
    OldFirmware,
    /// Another program holds it.
    Busy,
    Denied,
    NoDriver,
}

impl OpenError {
    pub fn of(cause: &(dyn Cause + 'static)) -> Option<Self> {
        tracing::info!(?cause, "the probe could not be opened");
        chain(cause).find_map(|cause| {
            if let Some(driver) = cause.downcast_ref::<BoxedProbeError>() {
                return has_variant(driver, &["ProbeFirmwareOutdated("]).then_some(Self::OldFirmware);
            }
            let error = cause.downcast_ref::<io::Error>()?;
            let of_usb = error.get_ref().and_then(|inner| inner.downcast_ref()).map(nusb::Error::kind);
            match (error.kind(), of_usb) {
                (io::ErrorKind::ResourceBusy, _) | (_, Some(nusb::ErrorKind::Busy)) => Some(Self::Busy),
                // Only Linux has permissions for USB devices. Elsewhere this means that the device is in use.
                (io::ErrorKind::PermissionDenied, _) if cfg!(target_os = "linux") => Some(Self::Denied),
                (io::ErrorKind::PermissionDenied, _) => Some(Self::Busy),
                (io::ErrorKind::Unsupported, _) => Some(Self::NoDriver),
                _ => None,
            }
        })
    }
}

/// probe-rs does not export the error type of its CMSIS-DAP driver, so its variants can be told only by their names.
fn has_variant(error: &BoxedProbeError, names: &[&str]) -> bool {
    let variants = format!("{error:?}");
    names.iter().any(|name| variants.contains(name))
}

fn chain<'a>(cause: &'a (dyn Cause + 'static)) -> impl Iterator<Item = &'a (dyn Cause + 'static)> {
    std::iter::successors(Some(cause), |cause| (*cause).source())
}

/// The last message in a chain of causes, which is the one that says what happened.
pub(super) fn innermost(cause: &(dyn Cause + 'static)) -> String {
    chain(cause).last().unwrap_or(cause).to_string().trim_end_matches('.').to_owned()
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
