//! `bench_pod`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{USB_NETWORK_IS_OFF, bench, needed, refuse_misplaced};
use crate::instruments::pod::{AdcSource, BuildQuery, Calibrating, Calibration, CalibrationPart, DacPath, LanTls};
use crate::mcp::Call;
use crate::ops::instruments::{FoundPod, download_build, find_pods};
use base::Result;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Discover,
    Calibration,
    CalibrateOffset,
    CalibrateDac,
    CalibrateAdc,
    ClearCalibration,
    Tls,
    UsbNetwork,
    DownloadBuild,
}

#[derive(Deserialize, JsonSchema)]
struct Point {
    code: u16,
    volts: f64,
}

#[derive(Deserialize, JsonSchema)]
pub struct PodArgs {
    /// list: saved, USB and cloud pods. discover: those on the LAN. calibrate_offset: with the current input open
    action: Action,
    dac_path: Option<DacPath>,
    /// calibrate_dac: two DAC codes, and what a meter read at each
    points: Option<[Point; 2]>,
    /// calibrate_adc: the loopback
    source: Option<AdcSource>,
    /// clear_calibration: default all
    part: Option<CalibrationPart>,
    /// tls: close or open the plain port
    https_only: Option<bool>,
    /// tls: make and pin a new certificate
    #[serde(default)]
    regenerate: bool,
    /// usb_network: only the pod's console can undo it
    #[serde(default)]
    switch_off: bool,
    /// download_build: its id, or repo and ref for the latest
    #[serde(default)]
    build: String,
    #[serde(default)]
    repo: String,
    #[serde(default)]
    r#ref: String,
    #[serde(default)]
    artifact: String,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Administered {
    #[serde(skip_serializing_if = "Option::is_none")]
    pods: Option<Vec<FoundPod>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calibration: Option<Calibration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<LanTls>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usb_network: Option<bool>,
    /// The downloaded build.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

pub(super) fn pod(call: &Call, args: PodArgs) -> Result<Administered> {
    let (action, job) = (args.action, &call.job);
    let query = BuildQuery { build: &args.build, repo: &args.repo, reference: &args.r#ref, artifact: &args.artifact };
    refuse_misplaced(&[
        ("dac_path", args.dac_path.is_some(), action == Action::CalibrateDac),
        ("points", args.points.is_some(), action == Action::CalibrateDac),
        ("source", args.source.is_some(), action == Action::CalibrateAdc),
        ("part", args.part.is_some(), action == Action::ClearCalibration),
        ("https_only", args.https_only.is_some(), action == Action::Tls),
        ("regenerate", args.regenerate, action == Action::Tls),
        ("switch_off", args.switch_off, action == Action::UsbNetwork),
        ("build", !query.is_empty(), action == Action::DownloadBuild),
    ])?;
    let mut result = Administered::default();
    let step = match action {
        Action::List | Action::Discover => {
            (result.pods, result.notes) =
                find_pods(action == Action::Discover, job).map(|(pods, notes)| (Some(pods), notes))?;
            return Ok(result);
        }
        Action::DownloadBuild => {
            result.file = Some(call.settings.roots.display(&download_build(&query, &call.settings)?.1));
            return Ok(result);
        }
        Action::CalibrateOffset => Some(Calibrating::Offset),
        Action::CalibrateDac => {
            let points = needed("points", args.points)?.map(|point| (point.code, point.volts));
            Some(Calibrating::Dac(needed("dac_path", args.dac_path)?, points))
        }
        Action::CalibrateAdc => Some(Calibrating::AdcGain(needed("source", args.source)?)),
        Action::ClearCalibration => Some(Calibrating::Clear(args.part)),
        Action::Calibration | Action::Tls | Action::UsbNetwork => None,
    };
    let (bench, changes) = (bench(call)?, args.https_only.is_some() || args.regenerate || args.switch_off);
    let pod = if changes { bench.drive(job)? } else { bench.observe(job)? };
    match (action, step) {
        (_, Some(step)) => result.calibration = Some(bench.try_driving(job, |pod| pod.commands.calibrate(step))?),
        (Action::Tls, _) => result.tls = Some(pod.commands.lan_tls(args.https_only, args.regenerate)?),
        (Action::UsbNetwork, _) => result.usb_network = Some(pod.commands.usb_network(args.switch_off)?),
        _ => result.calibration = Some(pod.commands.calibration()?),
    }
    result.notes = bench.take_notes();
    result.notes.extend(args.switch_off.then(|| USB_NETWORK_IS_OFF.into()));
    Ok(result)
}
