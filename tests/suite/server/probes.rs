//! Choosing among USB probes, saying why one will not open, and surviving a probe that talks nonsense.

use std::io;

use base::ErrorCode;
use probe_rs::architecture::arm::{ArmError, DapError};
use probe_rs::probe::list::{Accessibility, ProbeListItem};
use probe_rs::probe::stlink::StlinkError;
use probe_rs::probe::{
    DebugProbe, DebugProbeError, DebugProbeInfo, DebugProbeSelector, ProbeCreationError, ProbeFactory,
};
use proptest::prelude::*;
use stm32_mcp::internals::probe::{LinkError, Op, dap, link_error, usb};

/// A driver whose probes fail to open in the way that their serial number names.
#[derive(Debug)]
struct Failing;

impl std::fmt::Display for Failing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ST-LINK")
    }
}

impl ProbeFactory for Failing {
    fn open(&self, selector: &DebugProbeSelector) -> Result<Box<dyn DebugProbe>, DebugProbeError> {
        let usb = |kind, text: &str| ProbeCreationError::Usb(io::Error::new(kind, text)).into();
        Err(match selector.serial_number.as_deref() {
            Some("old") => StlinkError::ProbeFirmwareOutdated(26).into(),
            Some("held") => usb(io::ErrorKind::ResourceBusy, "interface is busy"),
            _ => usb(io::ErrorKind::Unsupported, "incompatible driver is installed for this device"),
        })
    }

    fn list_probes(&self) -> Vec<ProbeListItem> {
        Vec::new()
    }
}

fn plugged_in(serials: &[&str]) -> Vec<usb::UsbProbe> {
    let item = |serial: &&str| ProbeListItem {
        info: DebugProbeInfo::new("STLink V2-1", 0x0483, 0x374B, Some((*serial).into()), &Failing, None, false),
        accessibility: if *serial == "locked" { Accessibility::PermissionDenied } else { Accessibility::Accessible },
    };
    usb::describe(serials.iter().map(item).collect())
}

#[test]
fn several_probes_are_listed_and_never_guessed_between() {
    let choose = |serials, wanted| usb::choose(plugged_in(serials), wanted).map(|probe| probe.probe);
    assert_eq!(choose(&["A1"], None).unwrap(), "0483:374b:A1");
    for name in ["b2", "0483:374B:B2"] {
        assert_eq!(choose(&["A1", "B2"], Some(name)).unwrap(), "0483:374b:B2");
    }
    for name in [None, Some("0483:374b")] {
        let error = choose(&["A1", "B2"], name).unwrap_err();
        assert!(
            error.code == ErrorCode::ProbeAmbiguous && error.message.contains("A1") && error.message.contains("B2")
        );
    }
    assert!(choose(&["A1", "A1"], Some("A1")).unwrap_err().hint.contains("share a serial"));
    assert!(choose(&["A1"], Some("C3")).unwrap_err().message.contains("0483:374b:A1"));
}

#[test]
fn each_reason_for_not_opening_has_its_own_remedy() {
    for (serial, code, remedy) in [
        ("locked", ErrorCode::ProbeOpenFailed, r#"ATTRS{idVendor}=="0483", ATTRS{idProduct}=="374b""#),
        ("old", ErrorCode::ProbeOpenFailed, "upgrade"),
        ("held", ErrorCode::DeviceBusy, "IDE"),
        ("driverless", ErrorCode::ProbeOpenFailed, "STSW-LINK009"),
    ] {
        let error = plugged_in(&[serial])[0].open().unwrap_err();
        assert!(error.code == code && error.hint.contains(remedy), "{serial}: {error:?}");
    }
}

#[test]
fn a_lost_probe_is_told_from_a_silent_chip() {
    let unplugged = DebugProbeError::from(StlinkError::Usb(io::ErrorKind::NotConnected.into()));
    assert_eq!(link_error(&ArmError::from(unplugged)).code, ErrorCode::ProbeLost);
    assert_eq!(link_error(&ArmError::from(DapError::NoAcknowledge)).code, ErrorCode::TargetUnreachable);
    assert_eq!(link_error(&ArmError::from(DapError::FaultResponse)).code, ErrorCode::MemoryUnreadable);
}

#[test]
fn link_errors_are_told_by_their_types_and_never_by_their_words() {
    let st_link = |code: u8| ArmError::from(DebugProbeError::from(StlinkError::CommandFailed(code.into())));
    let nested = |cause: DapError| ArmError::NoTargetResponse { source: Box::new(cause.into()) };
    for (cause, kind) in [
        (st_link(0x11), LinkError::Refused),
        (st_link(0x19), LinkError::Refused),
        (st_link(0x10), LinkError::Waiting),
        (st_link(0x09), LinkError::Silent),
        (nested(DapError::WaitResponse), LinkError::Waiting),
        (ArmError::MissingPermissions("erase_all".into()), LinkError::Locked),
        (DebugProbeError::from(ProbeCreationError::NotFound).into(), LinkError::ProbeLost),
        (ArmError::Other("FaultResponse in Usb(..)".into()), LinkError::Silent),
        (DebugProbeError::Usb(io::Error::other("WaitResponse")).into(), LinkError::ProbeLost),
    ] {
        assert_eq!(LinkError::of(&cause), kind, "{cause:?}");
    }
}

/// Answers each command with its own number and then the next scripted bytes.
struct Scripted(std::vec::IntoIter<Vec<u8>>);

impl dap::Transport for Scripted {
    fn exchange(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.0.next().map(|rest| [&request[..1], &rest].concat()).ok_or(io::ErrorKind::BrokenPipe.into())
    }
}

proptest! {
    #![proptest_config(crate::support::seeded(256))]

    #[test]
    fn garbled_answers_give_an_error_or_every_word(size: u16, answers in prop::collection::vec(prop::collection::vec(0..8u8, 0..16), 0..4)) {
        let greeting = [[&[2][..], &size.to_le_bytes()].concat(), vec![0]];
        let client = dap::Client::open(Box::new(Scripted([greeting.to_vec(), answers].concat().into_iter()))).unwrap();
        if let Ok(words) = dap::MemoryAp::new(client, 0, 0).run(&[Op::ReadBlock(0x2000_0000, 2)]) {
            prop_assert_eq!(words.len(), 2);
        }
    }
}
