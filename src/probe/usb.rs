//! Probes on USB, through probe-rs's drivers.

use probe_rs::probe::list::{Accessibility, Lister, ProbeListItem};
use probe_rs::probe::{DebugProbeError, DebugProbeInfo, Probe};
use schemars::JsonSchema;
use serde::Serialize;

use super::failure::{OpenError, innermost};
use base::{Error, ErrorCode, Result};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct UsbProbe {
    /// What to pass as `probe`.
    pub probe: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
    #[serde(skip)]
    listed: ProbeListItem,
}

/// The probes that are plugged in.
pub fn list() -> Vec<UsbProbe> {
    describe(Lister::new().list_all_with_access())
}

pub fn describe(listed: Vec<ProbeListItem>) -> Vec<UsbProbe> {
    let describe = |listed: ProbeListItem| {
        let DebugProbeInfo { vendor_id, product_id, identifier, serial_number, .. } = listed.info.clone();
        let serial = serial_number.filter(|serial| !serial.is_empty());
        let suffix = serial.as_ref().map(|serial| format!(":{serial}")).unwrap_or_default();
        UsbProbe { probe: format!("{vendor_id:04x}:{product_id:04x}{suffix}"), name: identifier, serial, listed }
    };
    listed.into_iter().map(describe).collect()
}

/// The one probe that `wanted` names. It never guesses between several.
pub fn choose(probes: Vec<UsbProbe>, wanted: Option<&str>) -> Result<UsbProbe> {
    let names = |probes: &[UsbProbe]| {
        probes.iter().map(|probe| format!("{} ({})", probe.probe, probe.name)).collect::<Vec<_>>().join(", ")
    };
    let matching: Vec<_> =
        probes.iter().filter(|probe| wanted.is_none_or(|name| probe.is_called(name))).cloned().collect();
    match (matching.as_slice(), wanted) {
        ([only], _) => Ok(only.clone()),
        ([], Some(wanted)) if !probes.is_empty() => Err(Error::new(
            ErrorCode::ProbeNotFound,
            format!("no probe is called `{wanted}`; there is {}", names(&probes)),
        )
        .hint("Pass one of those as `probe`.")),
        ([], _) => Err(Error::new(ErrorCode::ProbeNotFound, "no debug probe is plugged in")),
        ([first, rest @ ..], _) => {
            let error =
                Error::new(ErrorCode::ProbeAmbiguous, format!("there are several probes: {}", names(&matching)));
            let twins = rest.iter().all(|other| other.probe == first.probe);
            Err(if twins { error.hint("They share a serial number, as clones do. Unplug all but one.") } else { error })
        }
    }
}

impl UsbProbe {
    fn is_called(&self, name: &str) -> bool {
        let ids = self.probe.get(..9);
        [Some(self.probe.as_str()), ids, self.serial.as_deref()]
            .into_iter()
            .flatten()
            .any(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn open(&self) -> Result<Probe> {
        if self.listed.accessibility == Accessibility::PermissionDenied {
            return Err(self.no_permission());
        }
        self.listed.info.open().map_err(|cause| self.open_error(&cause))
    }

    fn open_error(&self, cause: &DebugProbeError) -> Error {
        let text = innermost(cause);
        let failed = |why: &str| Error::new(ErrorCode::ProbeOpenFailed, format!("{} {why}: {text}", self.name));
        match OpenError::of(cause) {
            Some(OpenError::OldFirmware) => failed("has old firmware")
                .hint("Update it with ST's ST-LINK upgrade tool, which comes with STM32CubeProgrammer."),
            Some(OpenError::Busy) => {
                Error::new(ErrorCode::DeviceBusy, format!("another program holds {}: {text}", self.name))
                    .hint("End the debug session in your IDE, or close STM32CubeProgrammer, OpenOCD or the GDB server.")
            }
            Some(OpenError::Denied) => self.no_permission(),
            Some(OpenError::NoDriver) => failed("has no usable USB driver")
                .hint("Install ST's driver (STSW-LINK009) for an ST-Link, or WinUSB with Zadig for another probe."),
            None => failed("cannot be opened").hint("Plug it in again, and close other programs that may be using it."),
        }
    }

    fn no_permission(&self) -> Error {
        let DebugProbeInfo { vendor_id, product_id, .. } = self.listed.info;
        Error::new(ErrorCode::ProbeOpenFailed, format!("no udev rule lets this user open {}", self.name)).hint(format!(
            "Put this line in /etc/udev/rules.d/69-stm32-mcp.rules, run `sudo udevadm control --reload`, and plug the \
             probe in again: ATTRS{{idVendor}}==\"{vendor_id:04x}\", ATTRS{{idProduct}}==\"{product_id:04x}\", \
             MODE=\"660\", GROUP=\"plugdev\", TAG+=\"uaccess\""
        ))
    }
}
