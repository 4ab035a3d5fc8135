//! The emulated I2C sensor and GPS receiver.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::capture::i2c_lines;
use super::{DeviceReply, Report, STOPPED, Stopped, clipped, drive, observe, real, whole, within_range};
use crate::instruments::decode::{self, I2cMessage};
use crate::instruments::pod::{CaptureRequest, Emulation, GpsFix, Readings, Role, Sampling};
use crate::instruments::{Instruments, SensorRequest};
use crate::mcp::Effect::{Changes, ReadOnly};
use crate::mcp::aliases::shape::NoArgs;
use crate::mcp::{Call, Tool};
use base::{Error, Result};

pub fn tools() -> Vec<Tool> {
    let (sensor, gps) = ("Stop the emulated sensor.", "Stop the emulated GPS.");
    vec![
        Tool::new("enable_i2c_sensor", Changes, "Be an I2C sensor for the firmware, with pull-ups.", enable_sensor),
        Tool::new("set_i2c_sensor", Changes, "Change what the emulated sensor reads.", set_sensor),
        Tool::new("disable_i2c_sensor", Changes, sensor, |call, _: NoArgs| disable(call, Emulation::Sensor)),
        Tool::new(
            "i2c_sensor_status",
            ReadOnly,
            "The sensor, and how often the firmware addressed it.",
            |call, _: NoArgs| observe(call, |pod| report(pod, Emulation::Sensor)),
        ),
        Tool::new("i2c_sensor_types", ReadOnly, "The built-in sensor models and their readings.", |call, _: NoArgs| {
            observe(call, |pod| Ok(DeviceReply::from(json!({"types": pod.commands.sensor_types()?}))))
        }),
        Tool::new("i2c_sensor_regs", ReadOnly, "The emulated sensor's registers.", registers),
        Tool::new("i2c_sensor_capture", Changes, "Capture and decode the sensor's I2C bus.", capture),
        Tool::new("enable_gps", Changes, "Be a GPS receiver that sends NMEA sentences on a pin.", enable_gps),
        Tool::new("set_gps", Changes, "Change the emulated GPS fix.", |call, fix: GpsFix| {
            drive(call, |pod| pod.set_gps(&fix).and_then(|()| report(pod, Emulation::Gps)))
        }),
        Tool::new("disable_gps", Changes, gps, |call, _: NoArgs| disable(call, Emulation::Gps)),
        Tool::new("gps_status", ReadOnly, "The emulated GPS and its fix.", |call, _: NoArgs| {
            observe(call, |pod| report(pod, Emulation::Gps))
        }),
    ]
}

fn report(pod: &Instruments, emulation: Emulation) -> Result<DeviceReply> {
    pod.commands.report_on(emulation).map(Into::into)
}

fn disable(call: &Call, emulation: Emulation) -> Result<Report<Stopped>> {
    drive(call, |pod| pod.commands.stop_emulation(emulation).map(|()| STOPPED))
}

#[derive(Deserialize, JsonSchema)]
struct Values {
    temperature_c: Option<f64>,
    pressure_pa: Option<f64>,
    /// Other readings, such as {"humidity_pct": 40}
    #[serde(default)]
    values: Readings,
}

impl Values {
    fn readings(mut self) -> Readings {
        self.values.extend(self.temperature_c.map(|value| ("temperature_c".into(), value)));
        self.values.extend(self.pressure_pa.map(|value| ("pressure_pa".into(), value)));
        self.values
    }
}

#[derive(Deserialize, JsonSchema)]
struct SensorArgs {
    sda: Option<String>,
    scl: Option<String>,
    address: Option<u8>,
    /// bmp280, bme280, sht4x or mpu6050
    #[serde(default = "bmp280")]
    sensor: String,
    #[serde(flatten)]
    values: Values,
}

fn bmp280() -> String {
    "bmp280".into()
}

fn enable_sensor(
    call: &Call,
    SensorArgs { sda, scl, address, sensor, values }: SensorArgs,
) -> Result<Report<DeviceReply>> {
    let request = SensorRequest { sensor, sda, scl, address, readings: values.readings() };
    drive(call, |pod| {
        pod.start_sensor(&request)?;
        let (mut reply, wiring) = (pod.commands.report_on(Emulation::Sensor)?, pod.wiring()?);
        if let Some(fields) = reply.as_object_mut() {
            fields.insert("sda".into(), json!(wiring.pin_or(request.sda.as_deref(), Role::I2cSda)?));
            fields.insert("scl".into(), json!(wiring.pin_or(request.scl.as_deref(), Role::I2cScl)?));
        }
        Ok(reply.into())
    })
}

fn set_sensor(call: &Call, values: Values) -> Result<Report<DeviceReply>> {
    let readings = Some(values.readings()).filter(|readings| !readings.is_empty());
    let readings = readings.ok_or_else(|| Error::invalid_argument("no reading is given"))?;
    drive(call, |pod| pod.set_sensor(&readings).and_then(|()| report(pod, Emulation::Sensor)))
}

#[derive(Deserialize, JsonSchema)]
struct RegistersArgs {
    #[serde(default)]
    start: u8,
    #[serde(default = "whole::<256>")]
    length: u32,
}

#[derive(Serialize, JsonSchema)]
struct Registers {
    start: u8,
    bytes: Vec<u8>,
}

fn registers(call: &Call, RegistersArgs { start, length }: RegistersArgs) -> Result<Report<Registers>> {
    let length = within_range::<u16>("length", length, 1..=256)?.min(256 - u16::from(start));
    observe(call, |pod| Ok(Registers { start, bytes: pod.commands.sensor_registers(start, length)? }))
}

#[derive(Deserialize, JsonSchema)]
struct CaptureArgs {
    /// Each is four samples of the bus
    #[serde(default = "whole::<4096>")]
    samples: u32,
    #[serde(default = "real::<500_000>")]
    sample_rate_hz: f64,
    /// Say whether this device was addressed
    address: Option<u8>,
    /// With address: give what was read from this register
    register: Option<u8>,
}

#[derive(Serialize, JsonSchema)]
struct Traffic {
    transactions: usize,
    addresses: Vec<String>,
    trace: String,
    truncated: bool,
    addressed: Option<bool>,
    register_value: Option<Vec<u8>>,
}

fn capture(call: &Call, args: CaptureArgs) -> Result<Report<Traffic>> {
    let samples = 4 * within_range::<u32>("samples", args.samples, 64..=65536)?;
    if args.register.is_some() && args.address.is_none() {
        return Err(Error::invalid_argument("`register` needs `address`"));
    }
    observe(call, |pod| {
        let (pins, wiring) = (pod.commands.pins()?, pod.wiring()?);
        let line = |role: Role| match pins.iter().find(|pin| pin.owner == Some(role.to_string())) {
            Some(pin) => Ok(pin.channel),
            None => wiring.role(role),
        };
        let logic = Some(Sampling { samples, rate_hz: args.sample_rate_hz });
        let (_, capture) = pod.capture(CaptureRequest { logic, ..CaptureRequest::default() })?;
        let messages = decode::i2c(&capture, line(Role::I2cSda)?, line(Role::I2cScl)?)?;
        let (lines, addresses) = (i2c_lines(&messages), messages.iter().map(|message| message.address));
        let (trace, truncated) = clipped(&lines.join("\n"));
        let its_own: Vec<&I2cMessage> =
            messages.iter().filter(|message| Some(message.address) == args.address).collect();
        let reads_register = |pair: &&[&I2cMessage]| {
            !pair[0].read && pair[1].read && args.register.is_some_and(|it| pair[0].data.starts_with(&[it]))
        };
        Ok(Traffic {
            transactions: lines.len(),
            addresses: std::collections::BTreeSet::from_iter(addresses)
                .iter()
                .map(|it| format!("0x{it:02X}"))
                .collect(),
            trace,
            truncated,
            addressed: args.address.map(|_| !its_own.is_empty()),
            register_value: its_own.windows(2).find(reads_register).map(|pair| pair[1].data.clone()),
        })
    })
}

#[derive(Deserialize, JsonSchema)]
struct GpsArgs {
    /// The pin on the board's RX
    tx: String,
    #[serde(default = "whole::<9600>")]
    baud: u32,
    #[serde(default = "whole::<1>")]
    rate_hz: u32,
    /// Some of RMC,VTG,GGA,GSA,GSV,GLL
    sentences: Option<String>,
    #[serde(flatten)]
    fix: GpsFix,
}

fn enable_gps(call: &Call, args: GpsArgs) -> Result<Report<DeviceReply>> {
    drive(call, |pod| {
        pod.start_gps(&args.tx, args.baud, args.rate_hz, args.sentences.as_deref(), &args.fix)?;
        report(pod, Emulation::Gps)
    })
}
