//! The simulated bench as a BenchPod with firmware 3.9 or 4, in-process or over TCP.
//!
//! Nothing here is shared with our client of that protocol, so that each checks the other.

mod analog;
mod buses;
mod capture;
mod connection;
mod definitions;
mod gps;
mod level2;
mod pins;
mod request;
mod server;
mod spi_flash;
mod stored;
mod supply;
mod swd;

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

pub use connection::Connection;
pub use server::PodServer;

use self::request::Request;
use self::supply::Supply;
use super::analog::{ADC_OFFSET_VOLTS, ADC_VOLTS_PER_COUNT};
use super::{Bench, Refusal};
use crate::Board;
use crate::pins::Pins;

const CAPABILITIES: [&str; 25] = [
    "la",
    "uart",
    "scope",
    "analog",
    "la_pins",
    "gpio_read",
    "capture_trigger",
    "capture_b64",
    "power_profile",
    "nrst_pin",
    "can",
    "sensor_types",
    "spi_master",
    "gps",
    "cal_dmm",
    "usb_net_setting",
    "lan_tls",
    "calibrate",
    "current_out",
    "dac",
    "dac_replay",
    "generate16",
    "dac_cotrig",
    "dac_loop_sources",
    "dac_loop_input_map",
];

/// The `data` of a reply.
type Reply = Result<Value, Refusal>;

#[derive(Clone)]
pub struct Pod {
    board: Board,
    supply: Arc<Mutex<Supply>>,
    kept: Arc<Mutex<Kept>>,
    is_at_level_2: bool,
}

/// What no pin of the board depends on.
#[derive(Default)]
struct Kept {
    spi_flash: spi_flash::SpiFlash,
    stored: stored::Stored,
    lease: Option<level2::Lease>,
    definitions: definitions::Definitions,
}

impl Pod {
    pub fn new(board: Board) -> Self {
        Self { board, supply: Arc::default(), kept: Arc::default(), is_at_level_2: false }
    }

    /// A pod with firmware 4, which speaks level 2 of the protocol.
    pub fn at_level_2(board: Board) -> Self {
        Self { is_at_level_2: true, ..Self::new(board) }
    }

    pub fn connect(&self) -> Connection {
        Connection::new(self.clone())
    }

    /// Brings the instruments up to the present time before and after `change`.
    fn with_bench<R>(&self, change: impl FnOnce(&mut Bench, &mut Pins) -> R) -> R {
        self.board.with_bench(|bench, pins| {
            bench.advance(pins);
            let outcome = change(bench, pins);
            bench.advance(pins);
            outcome
        })
    }

    /// Carries out a command that is answered at once, in one line.
    fn answer(&self, request: &Request) -> Reply {
        let instrument = match request.verb() {
            "ping" => return Ok(json!("pong")),
            "target_power" => return self.switch_rail(request),
            "target_status" => return Ok(self.rail_switches()),
            "power_status" => return Ok(self.rail_meters()),
            "spi_flash" => return self.use_spi_flash(request),
            "calibrate" => return self.calibrate(request),
            "usb_network" => return self.usb_network(request),
            "lan_tls" => return self.lan_tls(request),
            "status" => status,
            "la_voltage" => pins::voltage,
            "la_pins" => pins::table,
            "gpio" => pins::gpio,
            "la" => pins::resistor_or_pulses,
            "analog_path" => analog::route,
            "adc_read" => analog::read,
            "dac_out" => analog::set_volts,
            "current_out" => analog::set_current,
            "generate" => analog::generate,
            "replay" => analog::replay,
            "dac_stop" => analog::stop,
            "dac_control_loop" => analog::start_loop,
            "dac_loop_input" => analog::set_loop_input,
            "dac_loop_probe" => analog::probe_loop,
            "fpga_image" => analog::load_image,
            "sensor_types" => buses::sensor_types,
            "sensor_start" => buses::start_sensor,
            "sensor_set" => buses::set_sensor,
            "sensor_status" => buses::sensor_status,
            "sensor_regs" => buses::sensor_registers,
            "sensor_stop" => buses::stop_sensor,
            "gps_start" => gps::start,
            "gps_set" => gps::set,
            "gps_status" => gps::status,
            "gps_stop" => gps::stop,
            "can_config" => buses::configure_can,
            "can_write" => buses::write_can,
            "can_read" => buses::read_can,
            "can_respond" => buses::respond_on_can,
            "can_status" => buses::can_status,
            "can_term" => buses::terminate_can,
            "can_disable" => buses::disable_can,
            "spi_start" => buses::start_spi,
            "spi_status" => buses::spi_status,
            "spi_stop" => buses::stop_spi,
            _ => return Err("unknown cmd".into()),
        };
        self.with_bench(|bench, pins| instrument(bench, pins, request))
    }
}

fn status(bench: &mut Bench, pins: &mut Pins, _: &Request) -> Reply {
    let tripped = analog::running_loop(bench, pins).is_ok_and(|control| control.tripped);
    let image = if bench.analog.has_deep_replay { "dac_deep_replay" } else { "dac_control_loop" };
    Ok(json!({
        "version": "3.9.4", "simulated": true, "board": "stm32h563", "board_rev": "v3", "analog": true,
        "nrst_pin": true, "la_vccio_mv": bench.header.millivolts, "adc_bits": 16, "adc_channels": 1,
        "adc_cal_a_uv": whole(ADC_OFFSET_VOLTS * 1e6), "adc_cal_b_nv": whole(ADC_VOLTS_PER_COUNT * 1e9),
        "adc_cal_unwrap": true, "safe_mode": false, "loop_tripped": tripped,
        "caps": CAPABILITIES.into_iter().chain([image]).collect::<Vec<_>>(),
    }))
}

/// A pod sends integers without a decimal point.
fn whole(number: f64) -> i64 {
    number.round() as i64
}
