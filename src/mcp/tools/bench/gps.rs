//! `bench_gps`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Object, Report, bench, needed, refuse_misplaced};
use crate::instruments::pod::{Emulation, GpsFix};
use crate::mcp::Call;
use base::Result;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Start,
    Set,
    Status,
    Stop,
}

#[derive(Deserialize, JsonSchema)]
pub struct GpsArgs {
    action: Action,
    /// start: the pin on the board's RX
    tx: Option<String>,
    /// Default 9600
    baud: Option<u32>,
    /// 1 to 10
    rate_hz: Option<u32>,
    /// Some of RMC,VTG,GGA,GSA,GSV,GLL
    sentences: Option<String>,
    #[serde(flatten)]
    fix: GpsFix,
}

#[derive(Serialize, JsonSchema)]
pub struct Gps {
    gps: Object,
}

pub(super) fn gps(call: &Call, args: GpsArgs) -> Result<Report<Gps>> {
    let is_start = args.action == Action::Start;
    refuse_misplaced(&[
        ("tx", args.tx.is_some(), is_start),
        ("baud", args.baud.is_some(), is_start),
        ("rate_hz", args.rate_hz.is_some(), is_start),
        ("sentences", args.sentences.is_some(), is_start),
        ("fix", args.fix != GpsFix::default(), is_start || args.action == Action::Set),
    ])?;
    let (bench, job) = (bench(call)?, &call.job);
    match args.action {
        Action::Start => {
            let (tx, baud, rate_hz) = (needed("tx", args.tx)?, args.baud.unwrap_or(9600), args.rate_hz.unwrap_or(1));
            bench.try_driving(job, |pod| pod.start_gps(&tx, baud, rate_hz, args.sentences.as_deref(), &args.fix))?
        }
        Action::Set => bench.try_driving(job, |pod| pod.set_gps(&args.fix))?,
        Action::Stop => bench.drive(job)?.commands.stop_emulation(Emulation::Gps)?,
        Action::Status => {}
    }
    let gps = bench.observe(job)?.commands.report_on(Emulation::Gps)?.into();
    Ok(Report::new(&bench, Gps { gps }))
}
