//! `bench_status`, `bench_setup` and `bench_command`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Report, bench, bench_named};
use crate::instruments::pod::{
    CanStatus, Carrier, DacPath, Feature, IoVoltage, RailStatus, SensorStatus, UartSettings, Wiring,
};
use crate::instruments::{Bench, Pin};
use crate::mcp::{Arguments, Call};
use base::Result;

/// What a pod may have beyond power, a UART, logic captures and a sensor.
const CAPABILITIES: [(Feature, &str); 11] = [
    (Feature::Reset, "reset"),
    (Feature::PowerProfile, "power_profile"),
    (Feature::Gpio, "gpio"),
    (Feature::Trigger, "trigger"),
    (Feature::Can, "can"),
    (Feature::Spi, "spi"),
    (Feature::Gps, "gps"),
    (Feature::Definitions, "sensor_definitions"),
    (Feature::Adc, "adc"),
    (Feature::Dac, "dac"),
    (Feature::LoopSources, "control_loop"),
];

/// The schema of an object with any keys, written in the only form that all clients accept.
#[derive(Default, Serialize, Deserialize)]
pub struct Object(pub Arguments);

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self(if let Value::Object(fields) = value { fields } else { Arguments::new() })
    }
}

impl JsonSchema for Object {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Object".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "object"})
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct StatusArgs {}

#[derive(Default, Serialize, JsonSchema)]
pub struct BenchOverview {
    /// A pod's address, `sim`, or a probe.
    bench: String,
    capabilities: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    firmware: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<Carrier>,
    /// Another program holds the pod's lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    leased_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    la_voltage: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rails: Vec<RailStatus>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    reset_held: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    safe_mode: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pins_in_use: Vec<Pin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uart: Option<UartSettings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sensor: Option<SensorStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    can: Option<CanStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dac_path: Option<DacPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wiring_source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wiring: Option<Object>,
    /// The file that the wiring was saved to.
    #[serde(skip_serializing_if = "Option::is_none")]
    saved: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup_path: Option<String>,
}

pub(super) fn status(call: &Call, _: StatusArgs) -> Result<Report<BenchOverview>> {
    let bench = bench(call)?;
    Ok(Report::new(&bench, describe(call, &bench)?))
}

fn describe(call: &Call, bench: &Bench) -> Result<BenchOverview> {
    if !bench.has_instruments() {
        return Ok(BenchOverview {
            bench: bench.name(),
            capabilities: vec!["reset", "uart"],
            ..BenchOverview::default()
        });
    }
    let instruments = bench.observe(&call.job)?;
    let commands = instruments.commands;
    let (pod, wiring) = (commands.status()?, instruments.wiring()?);
    let (link, la_voltage) = (Some(instruments.carrier()), pod.io_voltage().map(IoVoltage::volts));
    if link == Some(Carrier::UsbConsole) {
        let (bench, firmware) = (bench.name(), Some(pod.firmware));
        return Ok(BenchOverview {
            bench,
            capabilities: vec!["power"],
            firmware,
            link,
            la_voltage,
            ..BenchOverview::default()
        });
    }
    let optional = CAPABILITIES.into_iter().filter(|(feature, _)| pod.has(*feature)).map(|(_, name)| name);
    // A pod that is leased to another program does not tell of its reset line.
    let is_free = instruments.is_leased() || pod.lease_holder().is_none();
    let mut pins_in_use = if pod.has(Feature::Gpio) { instruments.pin_table(&[])? } else { Vec::new() };
    pins_in_use.retain(|pin| pin.owner.is_some() || pin.pull.is_some());
    Ok(BenchOverview {
        bench: bench.name(),
        capabilities: ["power", "uart", "logic", "sensor"].into_iter().chain(optional).collect(),
        link,
        leased_to: pod.lease_holder().filter(|_| !is_free),
        la_voltage,
        rails: commands.rails()?.into(),
        reset_held: is_free && pod.has(Feature::Reset) && commands.is_reset_held()?,
        safe_mode: pod.safe_mode,
        pins_in_use,
        uart: instruments.uart(),
        sensor: Some(commands.sensor_status()?).filter(|sensor| sensor.active),
        can: pod.has(Feature::Can).then(|| commands.can_status()).transpose()?.filter(|can| can.open),
        dac_path: instruments.dac_path(),
        wiring: Some(Object(wiring.fields())),
        wiring_source: Some(wiring.source),
        firmware: Some(pod.firmware),
        saved: None,
        backup_path: None,
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct SetupArgs {
    /// sim, probe, a pod that the server was started with, or one that bench_pod lists
    connection: Option<String>,
    /// The board's I/O voltage: 1.8 or 3.3
    la_voltage: Option<f64>,
    /// A whole profile, as bench_status shows it
    wiring: Option<Object>,
    /// Keep the wiring in a file
    #[serde(default)]
    save: bool,
    /// Stop all outputs but the supply, and let others use the pod
    #[serde(default)]
    release: bool,
}

pub(super) fn setup(call: &Call, args: SetupArgs) -> Result<Report<BenchOverview>> {
    let voltage = args.la_voltage.map(IoVoltage::from_volts).transpose()?;
    let wiring = args.wiring.map(|profile| Wiring::from_fields(profile.0, "bench_setup")).transpose()?;
    // All that can be refused is checked before the first change.
    if voltage.is_some() || wiring.is_some() {
        // The wiring says which pins get driven, by the debugger too.
        call.settings.policy.check_change("changing the wiring or the I/O voltage")?;
    }
    voltage.map(|voltage| voltage.check_allowed(&call.settings)).transpose()?;
    let bench = bench_named(call, args.connection.as_deref())?;
    let (mut saved, mut backup_path) = (None, None);
    if args.save {
        let wiring = wiring.clone().map_or_else(|| bench.observe(&call.job)?.wiring(), Ok)?;
        let (path, backup) = wiring.save(&call.settings)?;
        saved = Some(call.settings.roots.display(&path));
        backup_path = backup.map(|path| call.settings.roots.display(&path));
    }
    if let Some(wiring) = wiring {
        let instruments = bench.observe(&call.job)?;
        let present = instruments.commands.status()?.io_voltage();
        if voltage.is_none() && wiring.io_voltage.zip(present).is_some_and(|(wanted, present)| wanted != present) {
            bench.note("The pins are not yet at the wiring's la_mv. Release them all, and pass la_voltage.");
        }
        instruments.choose_wiring(wiring);
    }
    if let Some(voltage) = voltage {
        bench.drive(&call.job)?.commands.choose_io_voltage(&call.settings, voltage)?;
    }
    if args.release && bench.has_instruments() {
        // Acquiring the bench first also stops any outputs that a crashed run left on.
        bench.drive(&call.job)?;
        bench.release()?;
    }
    Ok(Report::new(&bench, BenchOverview { saved, backup_path, ..describe(call, &bench)? }))
}

#[derive(Deserialize, JsonSchema)]
pub struct CommandArgs {
    /// With its verb in cmd
    command: Object,
}

#[derive(Serialize, JsonSchema)]
pub struct Replies {
    replies: Vec<Object>,
}

pub(super) fn command(call: &Call, args: CommandArgs) -> Result<Report<Replies>> {
    let bench = bench(call)?;
    let lines = bench.drive_raw(&call.job)?.commands.raw(&args.command.0.into())?;
    let replies = lines.into_iter().filter_map(|line| line.as_object().cloned()).map(Object).collect();
    Ok(Report::new(&bench, Replies { replies }))
}
