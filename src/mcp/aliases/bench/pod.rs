//! Connecting, the pod's status and settings, the wiring, and the account's pods.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Kept, Object, Report, bench, drive, observe, own, real, seconds, session};
use crate::instruments::pod::{
    Carrier, Channel, Cloud, Direction, Feature, IoVoltage, LanTls, Place, PodStatus, Rail, Role, Wiring,
    saved_connection,
};

use crate::instruments::{Bench, Instruments};
use crate::mcp::Effect::{Changes, Destructive, ReadOnly};
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::{Call, Tool};
use base::{Means, Result};

/// The capabilities that are flags, under the names that the pod has for them.
const CAPABILITIES: [&str; 25] = [
    "scope",
    "dac_replay",
    "dac_deep_replay",
    "dac_cotrig",
    "dac_control_loop",
    "dac_loop_sources",
    "dac_loop_input_map",
    "la_pins",
    "gpio_read",
    "capture_trigger",
    "power_profile",
    "nrst_pin",
    "usb_cc",
    "calibrate",
    "current_out",
    "can",
    "pod_current",
    "dac_limits",
    "sensor_types",
    "gps",
    "ota_sig",
    "tunnel_max_tier",
    "lease_state",
    "cloud_ca",
    "cloud_proxy",
];

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "connect",
            Changes,
            "Take the pod, stop its outputs and return its status. Read the warnings.",
            connect,
        ),
        Tool::new("disconnect", Changes, "Stop the pod's outputs but the rails, and give up its lease.", disconnect),
        Tool::new("status", ReadOnly, "The connection, the pod's capabilities and what is open.", status),
        Tool::new("set_la_voltage", Changes, "Set the pins to the board's I/O voltage: 1.8 or 3.3.", set_la_voltage),
        Tool::new("wiring", ReadOnly, "Which signal is on which pin, and the default rail and baud rate.", wiring),
        Tool::new(
            "set_wiring",
            Changes,
            "Replace the wiring profile; save keeps it in the cloud or a file.",
            set_wiring,
        ),
        Tool::new(
            "usb_network",
            Destructive,
            "Whether the pod's USB is also a network, or switch that off.",
            usb_network,
        ),
        Tool::new(
            "lan_tls",
            Destructive,
            "The pod's certificate; refuse plain TCP, or make and pin a new one.",
            lan_tls,
        ),
        Tool::new("cloud_list_devices", ReadOnly, "The pods of the account, and which are online.", cloud_list_devices),
        Tool::new("command", Destructive, "Send one raw firmware command. Needs --allow raw-bench.", command),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct ConnectArgs {
    /// Default: the server's, else the saved one. Or embeddedci:NAME, usb, discover, sim
    connection: Option<String>,
    /// 1.8 or 3.3
    la_voltage: Option<f64>,
    /// Seconds to wait for another holder
    #[serde(default = "real::<30>")]
    lease_wait: f64,
}

#[derive(Default, Serialize, JsonSchema)]
struct Status {
    connected: bool,
    connection: Option<String>,
    kind: Option<&'static str>,
    leased: bool,
    la_voltage: Option<f64>,
    capabilities: Option<Object>,
    session: Open,
    warnings: Vec<String>,
    firmware: Object,
    wiring_source: Option<&'static str>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Open {
    uart_open: bool,
    can_open: bool,
    power_profile_running: bool,
    last_adc_capture_samples: Option<usize>,
    last_la_capture_samples: Option<u32>,
    idle_disconnect_after: Option<f64>,
}

fn connect(call: &Call, args: ConnectArgs) -> Result<Status> {
    let (settings, wait) = (&call.settings, seconds("lease_wait", args.lease_wait)?);
    let voltage = args.la_voltage.map(IoVoltage::from_volts).transpose()?;
    voltage.map(|voltage| voltage.check_allowed(settings)).transpose()?;
    let bench = match (args.connection.filter(|name| !name.trim().is_empty()), own::bench(call)) {
        (Some(name), _) => own::bench_named(call, Some(&name))?,
        (None, Err(none)) if none.means == Some(Means::SetUpBench) && saved_connection()?.is_some() => {
            own::bench_named(call, Some(&Place::Saved.to_string()))?
        }
        (None, operators) => operators?,
    };
    *session(call).lock() = Kept::default();
    if !settings.policy.read_only {
        let pod = bench.drive_within(&call.job, wait)?;
        match voltage {
            Some(voltage) => drop(pod.commands.choose_io_voltage(settings, voltage)?),
            None if settings.bench.io_volts.is_some() || pod.wiring()?.io_voltage.is_some() => {
                pod.commands.prepare_pins(settings)?
            }
            None => {}
        }
    } else if voltage.is_some() {
        settings.policy.check_change("changing the I/O voltage")?;
    }
    describe(call, &bench)
}

fn disconnect(call: &Call, _: NoArgs) -> Result<Status> {
    *session(call).lock() = Kept { is_disconnected: true, ..Kept::default() };
    let Ok(bench) = own::bench(call) else { return Ok(Status::default()) };
    bench.release()?;
    Ok(Status { warnings: bench.take_notes(), ..Status::default() })
}

fn status(call: &Call, _: NoArgs) -> Result<Status> {
    let unconnected = |why: &str| Status { warnings: vec![format!("not connected: {why}")], ..Status::default() };
    if session(call).lock().is_disconnected {
        return Ok(unconnected("call connect"));
    }
    match bench(call) {
        Err(none) if none.means == Some(Means::SetUpBench) => Ok(unconnected("no pod is named; call connect")),
        bench => describe(call, &*bench?),
    }
}

fn describe(call: &Call, bench: &Bench) -> Result<Status> {
    let pod = bench.observe(&call.job)?;
    let (status, leased, wiring) = (pod.commands.status()?, pod.is_leased(), pod.wiring());
    let la_voltage = status.io_voltage().map(IoVoltage::volts);
    let mut warnings = bench.take_notes();
    warnings.extend(status.safe_mode.then(|| "the pod is in safe mode".into()));
    warnings.extend(status.lease_holder().filter(|_| !leased).map(|holder| format!("{holder} holds this pod")));
    warnings.extend(wiring.as_ref().err().map(ToString::to_string));
    warnings.extend(
        la_voltage.is_none().then(|| "the I/O voltage is not set: call set_la_voltage with the board's".into()),
    );
    let can_open = status.has(Feature::Can) && pod.commands.can_status()?.open;
    let kept = session(call).lock();
    Ok(Status {
        connected: true,
        connection: Some(bench.name()),
        kind: Some(match pod.carrier() {
            Carrier::Tcp | Carrier::Tls if bench.name() == Place::Discover.to_string() => "discover",
            Carrier::Tcp | Carrier::Tls => "tcp",
            Carrier::UsbNetwork => "usb_net",
            Carrier::UsbConsole => "serial",
            Carrier::Cloud => "embeddedci",
        }),
        leased,
        la_voltage,
        capabilities: Some(capabilities(&status).into()),
        session: Open {
            uart_open: pod.uart().is_some(),
            can_open,
            power_profile_running: kept.is_profiling,
            last_adc_capture_samples: kept
                .last_adc
                .as_ref()
                .and_then(|it| it.analog.as_ref())
                .map(|adc| adc.values.len()),
            last_la_capture_samples: kept
                .last_logic
                .as_ref()
                .and_then(|it| it.logic.as_ref())
                .map(|logic| logic.samples),
            idle_disconnect_after: call.settings.bench.idle_timeout.filter(|_| leased).map(|time| time.as_secs_f64()),
        },
        warnings,
        firmware: status.report.into(),
        wiring_source: wiring.ok().as_ref().map(source_of),
    })
}

fn capabilities(status: &PodStatus) -> Value {
    let report = &status.report;
    let has = |name: &str| report[name] == true || status.caps.iter().any(|listed| listed == name);
    let mut capabilities = json!({
        "firmware_version": status.firmware, "analyzer": has("la"), "analog": report["analog"].as_bool(),
        "dac_replay_max_samples": if has("dac_deep_replay") { crate::limits::MAX_ADC_SAMPLES } else { 2048 },
    });
    CAPABILITIES.into_iter().for_each(|name| capabilities[name] = has(name).into());
    for name in ["board", "board_rev", "sig_policy", "lan_policy"] {
        capabilities[name] = report[name].as_str().unwrap_or_default().into();
    }
    for name in ["adc_bits", "flash_kb"] {
        capabilities[name] = report[name].as_u64().unwrap_or_default().into();
    }
    capabilities
}

fn source_of(wiring: &Wiring) -> &'static str {
    match &*wiring.source {
        Wiring::FROM_CLOUD => "server",
        Wiring::DEFAULTS | Wiring::SIMULATED => "defaults",
        "set_wiring" | "bench_setup" | "flash" => "dict",
        _ => "file",
    }
}

#[derive(Deserialize, JsonSchema)]
struct VoltageArgs {
    voltage: f64,
}

#[derive(Serialize, JsonSchema)]
struct Voltage {
    voltage: f64,
    readback: Option<f64>,
}

fn set_la_voltage(call: &Call, args: VoltageArgs) -> Result<Report<Voltage>> {
    let voltage = IoVoltage::from_volts(args.voltage)?;
    drive(call, |pod| {
        Ok(Voltage { voltage: voltage.volts(), readback: pod.commands.choose_io_voltage(&call.settings, voltage)? })
    })
}

#[derive(Serialize, JsonSchema)]
struct Wired {
    source: &'static str,
    version: u32,
    la_voltage: f64,
    efuse: Rail,
    uart_baud: u32,
    i2c_address: u8,
    swd_nreset: bool,
    swd_target: String,
    pins: Vec<WiredPin>,
    signals: Vec<WiredSignal>,
    warnings: Vec<String>,
    profile: Object,
    saved: bool,
}

#[derive(Serialize, JsonSchema)]
struct WiredPin {
    la: Channel,
    wired_to: Option<String>,
    pull: Option<&'static str>,
}

#[derive(Serialize, JsonSchema)]
struct WiredSignal {
    name: String,
    la: Channel,
    direction: Direction,
    active_low: bool,
    description: String,
}

fn wired(call: &Call, pod: &Instruments, saved: bool) -> Result<Wired> {
    let wiring = pod.wiring()?;
    let volts = wiring.io_voltage.map(IoVoltage::volts).or(call.settings.bench.io_volts);
    let unpulled = |role: Role| wiring.wired(role).filter(|pin| !pin.has_pull_up()).map(|pin| (role, pin));
    let unpulled = [Role::I2cSda, Role::I2cScl].into_iter().filter_map(unpulled);
    let mut warnings: Vec<String> =
        unpulled.map(|(role, pin)| format!("{role} is on {pin}, which the pod cannot pull up")).collect();
    warnings.extend(volts.is_none().then(|| "the profile has no la_mv, and 3.3 V is not applied without it".into()));
    let (profile, pulls) = (Value::Object(wiring.fields()), ["4.7k up", "2.2k up", "10k up", "10k down"]);
    let pin = |la: Channel| WiredPin {
        la,
        wired_to: wiring.name_of(la),
        pull: pulls.get(usize::from(la.number() - 1) / 2).copied(),
    };
    let signals = wiring.signals.iter().cloned().map(|signal| WiredSignal {
        name: signal.name,
        la: signal.la,
        direction: signal.direction,
        active_low: signal.active_low,
        description: signal.description,
    });
    Ok(Wired {
        source: source_of(&wiring),
        version: 1,
        la_voltage: volts.unwrap_or(3.3),
        efuse: wiring.rail,
        uart_baud: wiring.uart_baud,
        i2c_address: wiring.i2c_address,
        swd_nreset: wiring.swd_nreset,
        swd_target: profile["swd_target"].as_str().unwrap_or_default().into(),
        pins: Channel::all().map(pin).collect(),
        signals: signals.collect(),
        warnings,
        profile: profile.into(),
        saved,
    })
}

fn wiring(call: &Call, _: NoArgs) -> Result<Report<Wired>> {
    observe(call, |pod| wired(call, pod, false))
}

#[derive(Deserialize, JsonSchema)]
struct WiringArgs {
    /// A whole profile, as `wiring` shows it
    profile: Object,
    #[serde(default)]
    save: bool,
}

fn set_wiring(call: &Call, args: WiringArgs) -> Result<Report<Wired>> {
    let mut wiring = Wiring::from_fields(args.profile.0, "set_wiring")?;
    call.settings.policy.check_change("changing the wiring")?;
    observe(call, |pod| {
        if args.save && pod.commands.save_wiring_in_cloud(&wiring)? {
            wiring.source = Wiring::FROM_CLOUD.into();
        } else if args.save {
            wiring.source = call.settings.roots.display(&wiring.save(&call.settings)?.0);
        }
        pod.choose_wiring(wiring);
        wired(call, pod, args.save)
    })
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Off {
    Off,
}

#[derive(Deserialize, JsonSchema)]
struct UsbArgs {
    /// Only the pod's USB console can switch it on again
    set: Option<Off>,
}

#[derive(Serialize, JsonSchema)]
struct UsbNetwork {
    setting: &'static str,
    note: &'static str,
}

fn usb_network(call: &Call, args: UsbArgs) -> Result<Report<UsbNetwork>> {
    let work = |pod: &Instruments| {
        let setting = if pod.commands.usb_network(args.set.is_some())? { "on" } else { "off" };
        Ok(UsbNetwork { setting, note: args.set.map_or("", |_| own::USB_NETWORK_IS_OFF) })
    };
    if args.set.is_some() { drive(call, work) } else { observe(call, work) }
}

#[derive(Deserialize, JsonSchema)]
struct TlsArgs {
    https_only: Option<bool>,
    #[serde(default)]
    regenerate: bool,
}

fn lan_tls(call: &Call, args: TlsArgs) -> Result<Report<LanTls>> {
    let work = |pod: &Instruments| pod.commands.lan_tls(args.https_only, args.regenerate);
    if args.https_only.is_some() || args.regenerate { drive(call, work) } else { observe(call, work) }
}

#[derive(Serialize, JsonSchema)]
struct Devices {
    auth: &'static str,
    devices: Vec<Device>,
}

#[derive(Serialize, JsonSchema)]
struct Device {
    id: String,
    name: String,
    online: bool,
    /// For connect.
    connection: String,
    last_active_at: Option<String>,
    parameters: BTreeMap<String, String>,
}

fn cloud_list_devices(_: &Call, _: NoArgs) -> Result<Devices> {
    let cloud = Cloud::account()?;
    let as_text = |(name, value): (String, Value)| (name, value.as_str().map_or_else(|| value.to_string(), Into::into));
    let devices = cloud.devices()?.into_iter().map(|device| Device {
        connection: Place::Cloud(device.name.clone()).to_string(),
        id: device.id,
        name: device.name,
        online: device.online,
        last_active_at: device.last_active_at,
        parameters: device.parameters.into_iter().flatten().map(as_text).collect(),
    });
    Ok(Devices { auth: if cloud.uses_login() { "benchpod_login" } else { "api_key" }, devices: devices.collect() })
}

#[derive(Deserialize, JsonSchema)]
struct CommandArgs {
    /// With its verb in cmd
    request: Object,
}

#[derive(Serialize, JsonSchema)]
struct Replied {
    reply: Value,
}

fn command(call: &Call, args: CommandArgs) -> Result<Report<Replied>> {
    let bench = bench(call)?;
    let lines = bench.drive_raw(&call.job)?.commands.raw(&args.request.0.into())?;
    let reply = match &lines[..] {
        [only] if only.get("data").is_some() => only["data"].clone(),
        lines => lines.into(),
    };
    Ok(Report::new(&bench, Replied { reply }))
}
