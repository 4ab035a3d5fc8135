//! `bench_sensor` and `bench_can`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, bench, duration_or, needed, number, refuse_misplaced};
use crate::instruments::pod::{CanFrame, CanMode, CanStatus, Emulation, Readings, SensorModel, SensorStatus};
use crate::instruments::{Instruments, ReceivedFrame, SensorRequest};
use crate::limits;
use crate::mcp::Call;
use base::Result;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SensorAction {
    Start,
    Set,
    Status,
    Registers,
    Models,
    Stop,
}

#[derive(Deserialize, JsonSchema)]
pub struct SensorArgs {
    action: SensorAction,
    /// Default bmp280
    sensor: Option<String>,
    /// Such as {"temperature_c": 21.5}; models lists them
    #[serde(default)]
    values: Readings,
    address: Option<String>,
    sda: Option<String>,
    scl: Option<String>,
    /// registers: the first
    start: Option<String>,
    length: Option<u16>,
}

#[derive(Serialize, JsonSchema)]
pub struct Sensor {
    #[serde(flatten)]
    status: SensorStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    registers_hex: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    models: Vec<SensorModel>,
}

pub(super) fn sensor(call: &Call, args: SensorArgs) -> Result<Report<Sensor>> {
    let is_start = args.action == SensorAction::Start;
    refuse_misplaced(&[
        ("values", !args.values.is_empty(), is_start || args.action == SensorAction::Set),
        ("address", args.address.is_some(), is_start),
        ("sda", args.sda.is_some(), is_start),
        ("scl", args.scl.is_some(), is_start),
    ])?;
    let address = number("address", args.address.as_deref())?;
    let (bench, job) = (bench(call)?, &call.job);
    let commands = bench.observe(job)?.commands;
    let (mut registers_hex, mut models) = (None, Vec::new());
    match args.action {
        SensorAction::Start => {
            let request = SensorRequest {
                sensor: args.sensor.unwrap_or("bmp280".into()),
                address,
                sda: args.sda,
                scl: args.scl,
                readings: args.values,
            };
            bench.try_driving(job, |pod| pod.start_sensor(&request))?
        }
        SensorAction::Set => {
            let values = needed("values", Some(&args.values).filter(|values| !values.is_empty()))?;
            bench.try_driving(job, |pod| pod.set_sensor(values))?
        }
        SensorAction::Stop => bench.drive(job)?.commands.stop_emulation(Emulation::Sensor)?,
        SensorAction::Status => {}
        SensorAction::Models => models = commands.sensor_models()?,
        SensorAction::Registers => {
            let start: u8 = number("start", args.start.as_deref())?.unwrap_or(0);
            let length = args.length.unwrap_or(256).min(256 - u16::from(start));
            registers_hex = Some(hex::encode(commands.sensor_registers(start, length)?));
        }
    }
    Ok(Report::new(&bench, Sensor { status: commands.sensor_status()?, registers_hex, models }))
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum CanAction {
    Open,
    Write,
    Read,
    Respond,
    ClearRules,
    Status,
    Close,
}

#[derive(Deserialize, JsonSchema)]
pub struct CanArgs {
    action: CanAction,
    /// Default 500000
    bitrate: Option<u32>,
    /// internal and external are loopbacks
    mode: Option<CanMode>,
    /// Switch in 120 ohms
    #[serde(default)]
    term: bool,
    /// To write, to wait for, or to answer
    id: Option<String>,
    /// 29-bit id
    #[serde(default)]
    ext: bool,
    #[serde(default)]
    rtr: bool,
    /// Bytes to write, or of the answer
    #[serde(default)]
    data: Vec<u8>,
    reply_id: Option<String>,
    #[serde(default)]
    reply_ext: bool,
    /// read: default 1
    timeout: Option<f64>,
    max_frames: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Can {
    /// False when a frame went unacknowledged, or none came.
    ok: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    frames: Vec<ReceivedFrame>,
    #[serde(flatten)]
    status: CanStatus,
}

pub(super) fn can(call: &Call, args: CanArgs) -> Result<Report<Can>> {
    let id = number("id", args.id.as_deref())?;
    let frame = || Ok(CanFrame { id: needed("id", id)?, ext: args.ext, rtr: args.rtr, data: args.data.clone() });
    let reply_id = number("reply_id", args.reply_id.as_deref())?;
    if matches!(args.action, CanAction::Write | CanAction::Respond) {
        needed("id", id)?;
    }
    let is_open = args.action == CanAction::Open;
    refuse_misplaced(&[
        ("bitrate", args.bitrate.is_some(), is_open),
        ("mode", args.mode.is_some(), is_open),
        ("reply_id", reply_id.is_some(), args.action == CanAction::Respond),
    ])?;
    let bench = bench(call)?;
    let act = |instruments: &Instruments| {
        let (mut ok, mut frames) = (true, Vec::new());
        match args.action {
            CanAction::Open => {
                instruments.open_can(args.bitrate.unwrap_or(500_000), args.mode.unwrap_or_default(), args.term)?
            }
            CanAction::Write => ok = instruments.send_can(&frame()?)?,
            CanAction::Read => {
                let most = args.max_frames.unwrap_or(32).clamp(1, limits::MAX_LISTED_POINTS);
                frames = instruments.receive_can(id, most, duration_or("timeout", args.timeout, 1.0)?)?;
                ok = !frames.is_empty();
            }
            CanAction::Respond => {
                let request: Result<CanFrame> = frame();
                let id = needed("reply_id", reply_id)?;
                instruments.commands.add_can_reply(
                    &request?,
                    &CanFrame { id, ext: args.reply_ext, rtr: false, data: args.data.clone() },
                )?;
            }
            CanAction::ClearRules => instruments.commands.clear_can_replies()?,
            CanAction::Close => instruments.close_can()?,
            CanAction::Status => {}
        }
        Ok(Can { ok, frames, status: instruments.commands.can_status()? })
    };
    let can = if args.action == CanAction::Status {
        act(&bench.observe(&call.job)?)
    } else {
        bench.try_driving(&call.job, act)
    };
    Ok(Report::new(&bench, can?))
}
