//! Probes on USB, through probe-rs's drivers.

use nusb::MaybeFuture;
use probe_rs::probe::list::{Accessibility, Lister, ProbeListItem};
use probe_rs::probe::{DebugProbeError, DebugProbeInfo, Probe};
use schemars::JsonSchema;
use serde::Serialize;

use super::failure::{OpenError, UPGRADE_HINT, innermost};
use base::{Error, ErrorCode, Result};

const ST_VENDOR_ID: u16 = 0x0483;
pub const RULES_FILE: &str = "/etc/udev/rules.d/69-stm32-mcp.rules";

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
        let DebugProbeInfo { vendor_id, identifier, serial_number, .. } = listed.info.clone();
        let serial = serial_number.filter(|serial| !serial.is_empty());
        let serial = serial.map(|text| as_st_shows(&text).filter(|_| vendor_id == ST_VENDOR_ID).unwrap_or(text));
        UsbProbe { probe: full_name(&listed.info, serial.as_deref()), name: identifier, serial, listed }
    };
    listed.into_iter().map(describe).collect()
}

fn full_name(info: &DebugProbeInfo, serial: Option<&str>) -> String {
    let suffix = serial.filter(|serial| !serial.is_empty()).map(|serial| format!(":{serial}")).unwrap_or_default();
    format!("{:04x}:{:04x}{suffix}", info.vendor_id, info.product_id)
}

/// An old ST-Link's serial number is 12 bytes, each sent as a character. ST's tools and OpenOCD show those bytes in
/// hex, where probe-rs shows the hex of the characters' UTF-8, or else the characters.
fn as_st_shows(listed: &str) -> Option<String> {
    let text = hex::decode(listed).map_or(Ok(listed.into()), String::from_utf8).ok()?;
    let bytes: Vec<u8> = text.chars().map(|letter| u8::try_from(letter).ok()).collect::<Option<_>>()?;
    (bytes.len() == 12 && !text.is_ascii()).then(|| hex::encode_upper(bytes))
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
    /// Its name as probe-rs spells it, under which its lease and its files are kept.
    pub(super) fn identity(&self) -> String {
        full_name(&self.listed.info, self.listed.info.serial_number.as_deref())
    }

    /// The line of a udev rules file that lets the user at the desk, and the group `plugdev`, open this probe.
    pub fn udev_rule(&self) -> String {
        let DebugProbeInfo { vendor_id, product_id, .. } = self.listed.info;
        format!(
            "ATTRS{{idVendor}}==\"{vendor_id:04x}\", ATTRS{{idProduct}}==\"{product_id:04x}\", MODE=\"660\", \
             GROUP=\"plugdev\", TAG+=\"uaccess\""
        )
    }

    fn is_called(&self, name: &str) -> bool {
        let (ids, identity, listed) = (self.probe.get(..9), self.identity(), &self.listed.info.serial_number);
        [Some(self.probe.as_str()), ids, self.serial.as_deref(), Some(identity.as_str()), listed.as_deref()]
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
        // probe-rs's drivers for CMSIS-DAP and the J-Link do not say why they cannot claim a probe.
        let own = OpenError::of(cause).is_none().then(|| self.try_to_claim().err()).flatten();
        let cause = own.as_ref().map_or(cause as &(dyn std::error::Error + 'static), |own| own);
        let text = innermost(cause);
        let failed = |why: &str| Error::new(ErrorCode::ProbeOpenFailed, format!("{} {why}: {text}", self.name));
        match OpenError::of(cause) {
            Some(OpenError::OldFirmware) => failed("has old firmware").hint(UPGRADE_HINT),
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

    fn try_to_claim(&self) -> std::io::Result<()> {
        const VENDOR_CLASS: u8 = 0xFF;
        let info = &self.listed.info;
        let is_it = |device: &nusb::DeviceInfo| {
            (device.vendor_id(), device.product_id(), device.serial_number())
                == (info.vendor_id, info.product_id, info.serial_number.as_deref())
        };
        let Some(device) = nusb::list_devices().wait().ok().and_then(|mut all| all.find(is_it)) else { return Ok(()) };
        let own = device.interfaces().find(|interface| interface.class() == VENDOR_CLASS);
        let Some(number) = own.map(|own| info.interface.unwrap_or(own.interface_number())) else { return Ok(()) };
        device.open().wait()?.claim_interface(number).wait()?;
        Ok(())
    }

    fn no_permission(&self) -> Error {
        Error::new(ErrorCode::ProbeOpenFailed, format!("no udev rule lets this user open {}", self.name)).hint(format!(
            "Put this line in {RULES_FILE}, run `sudo udevadm control --reload`, and plug the probe in again: {}",
            self.udev_rule()
        ))
    }
}
