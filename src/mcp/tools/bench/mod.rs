//! The bench instruments' tools. Units are volts, amperes, seconds and hertz.

mod analog;
mod buses;
mod capture;
mod decode;
mod gpio;
mod gps;
mod pod;
mod power;
mod setup;
mod spi;
mod uart;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

pub(in crate::mcp) use self::setup::Object;
pub(in crate::mcp) use self::spi::{SpiPins, hex_bytes};
pub(in crate::mcp) use self::uart::LineEnding;
use crate::instruments::Bench;
use crate::mcp::Effect::{Changes, Destructive, ReadOnly};
use crate::mcp::{Call, Tool};
use crate::settings::seconds;
use base::{Error, Result};

pub(in crate::mcp) const USB_NETWORK_IS_OFF: &str =
    "The pod's USB is now only a console. The vendor's `benchpod usb-network on` undoes that.";

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "bench_status",
            ReadOnly,
            "What the bench is and can do, its wiring, and what is switched on. Pins in bench tools are 1-14 or wiring \
             names; units are V, A, s and Hz. Guide: resource benchpod://help.",
            setup::status,
        ),
        Tool::new(
            "bench_setup",
            Changes,
            "Choose the bench, its I/O voltage or its wiring profile, or release it. Not needed when the server was \
             started with them.",
            setup::setup,
        ),
        Tool::new(
            "bench_power",
            Destructive,
            "Switch the board's supply or reset it. With until or timeout, returns what it then prints on the UART.",
            power::power,
        ),
        Tool::new(
            "bench_power_profile",
            ReadOnly,
            "Current, voltage and energy over a time, or between start and stop. Steps of 100 uA: too coarse for Stop \
             or Standby.",
            power::profile,
        ),
        Tool::new(
            "bench_uart",
            Changes,
            "Read or write the board's UART. It opens on first use and keeps what comes between calls. A write with \
             until or timeout also reads the answer.",
            uart::uart,
        ),
        Tool::new(
            "bench_gpio",
            Destructive,
            "Read, drive, wait for, pulse, pull or release the bench's pins.",
            gpio::gpio,
        ),
        Tool::new(
            "bench_capture",
            Changes,
            "Record all pins, the ADC or both, and get a summary. To catch something that you cause: arm with a \
             trigger, cause it, collect. Then use bench_decode.",
            capture::capture,
        ),
        Tool::new(
            "bench_decode",
            Changes,
            "Decode a kept capture as UART, I2C or SPI, measure its timing, or save it as VCD. Pins default to the wiring.",
            decode::decode,
        ),
        Tool::new(
            "bench_sensor",
            Changes,
            "Be an I2C sensor for the firmware (bmp280, bme280, sht4x, mpu6050) and set what it reads.",
            buses::sensor,
        ),
        Tool::new(
            "bench_can",
            Destructive,
            "Be a node on the board's CAN bus: open it, write and read frames, or add a rule that answers one.",
            buses::can,
        ),
        Tool::new(
            "bench_spi",
            Destructive,
            "One SPI transfer with the bench as master. Not while debugging through the same pod.",
            spi::spi,
        ),
        Tool::new(
            "bench_spi_flash",
            Destructive,
            "Identify, read or program an SPI flash chip. Programming verifies, and keeps the bytes around the file.",
            spi::flash,
        ),
        Tool::new(
            "bench_gps",
            Changes,
            "Be a GPS receiver that sends NMEA sentences on a pin, and set its fix.",
            gps::gps,
        ),
        Tool::new(
            "bench_analog",
            Destructive,
            "Read the ADC, or make the DAC hold a level, play a waveform or replay samples until off. Save ADC captures as recordings.",
            analog::analog,
        ),
        Tool::new(
            "bench_control_loop",
            Destructive,
            "Make the DAC follow a curve of the ADC in the pod's gateware, to emulate a source or a plant.",
            analog::control_loop,
        ),
        Tool::new(
            "bench_pod",
            Destructive,
            "Find BenchPods; read or change a pod's calibration and network settings; download a build from its cloud.",
            pod::pod,
        ),
        Tool::new(
            "bench_command",
            Destructive,
            "Send one raw BenchPod command. Needs --allow raw-bench.",
            setup::command,
        ),
    ]
}

/// A result, with what the caller should also know.
#[derive(Serialize, JsonSchema)]
pub(in crate::mcp) struct Report<T> {
    #[serde(flatten)]
    result: T,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    simulated: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

impl<T> Report<T> {
    pub fn new(bench: &Bench, result: T) -> Self {
        Self { result, simulated: bench.is_simulated(), notes: bench.take_notes() }
    }
}

pub(in crate::mcp) fn bench(call: &Call) -> Result<Arc<Bench>> {
    bench_named(call, None)
}

pub(in crate::mcp) fn bench_named(call: &Call, name: Option<&str>) -> Result<Arc<Bench>> {
    call.toolbox.bench.get(name, &call.settings, &call.debugger().sessions())
}

pub(in crate::mcp) fn duration(name: &str, value: Option<f64>) -> Result<Option<Duration>> {
    value.map(|value| seconds(&value.to_string()).map_err(|error| error.context(format!("`{name}`")))).transpose()
}

pub(in crate::mcp) fn duration_or(name: &str, value: Option<f64>, default: f64) -> Result<Duration> {
    Ok(duration(name, value)?.unwrap_or(Duration::from_secs_f64(default)))
}

/// An argument that this action cannot do without.
pub(in crate::mcp) fn needed<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::invalid_argument(format!("this action needs `{name}`")))
}

/// Refuses an argument that was given although this action would ignore it. Each row is a name, whether it was given,
/// and whether it applies.
fn refuse_misplaced(arguments: &[(&str, bool, bool)]) -> Result<()> {
    match arguments.iter().find(|(_, is_given, applies)| *is_given && !applies) {
        Some((name, ..)) => Err(Error::invalid_argument(format!("this action takes no `{name}`"))),
        None => Ok(()),
    }
}

fn number<T: TryFrom<u64>>(name: &str, text: Option<&str>) -> Result<Option<T>> {
    let refuse = || Error::invalid_argument(format!("`{name}` is not a number in range, such as 18 or \"0x12\""));
    let parse = |text| base::parse_number(text).and_then(|number| T::try_from(number).ok()).ok_or_else(refuse);
    text.map(parse).transpose()
}
