//! Damaged requests, replies and wiring profiles never panic, and a damaged capture is never taken for a good one.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::*;
use stm32_mcp::internals::bench::decode::{self, Parity, SpiLines, UartFormat};
use stm32_mcp::internals::bench::{AnalogSummary, LogicSummary, vcd};
use stm32_mcp::internals::host::{ErrorCode, Job, Result};
use stm32_mcp::internals::link::pod::{AdcSource, Capture, CaptureRequest, Channel, Dial, Pod, Sampling, Wire, Wiring};
use stm32_mcp::internals::sim::{self, Board};

use crate::support::seeded;

const REQUESTS: &str = r#"{"cmd":"la_voltage","mv":3300}
{"cmd":"gpio","la":[7,8],"mode":"output","level":1}
{"cmd":"la","la":7,"steps":2,"delay_us":4,"dir_la":14,"direction":1}
{"cmd":"sensor_start","type":"bme280","sda":1,"scl":2,"addr":"0x76"}
{"cmd":"sensor_set","temperature_c":20.5,"humidity_pct":3}
{"cmd":"sensor_regs","start":"0xf7","len":8}
{"cmd":"can_config","bitrate":500000,"mode":"normal"}
{"cmd":"can_write","id":5,"ext":1,"data":[1,2]}
{"cmd":"can_status"}
{"cmd":"generate","waveform":"sine","freq":50.0,"path":"3v3","amplitude_v":1,"offset_v":1.5,"duration_ms":9}
{"cmd":"load_bin","total":4}
abcd{"cmd":"replay","samples":2,"sample_rate_mhz":0.01}
{"cmd":"dac_control_loop","curve":"AAD__w","k":9,"vmin":1,"vmax":900,"tick_div":64,"in_mv_per_unit":2,"in_min":0,"in_max":5}
{"cmd":"capture_dual","adc_samples":3,"la_samples":9,"la_rate_mhz":1.0,"stop_dac_after_us":1,"trigger":{"la":8,"edge":"high"}}
{"cmd":"spi_start","sck":9,"mosi":13,"miso":10,"cs":6,"hz":6000000,"mode":3}
{"cmd":"spi_xfer","tx":"nw"}
{"cmd":"spi_stop"}
{"cmd":"dap_start","swclk":11,"swdio":12,"packet_size":64}
"#;
const DAP_PACKETS: &[u8] = b"\x02\x00\x00\xFF\x02\x00\x02\x01\x04\x00\x05\x00\x01\x02\x00\x00{\"cmd\":\"ping\"}\n";
const CAPTURE_REPLY: &str = r#"{"status":"ok","data":"pong"}
{"status":"ok","adc_rate_hz":400000,"la_rate_hz":1000000,"data":[63052,65535],"more":true}
{"status":"chunk","b64":"BgDoAw","more":1}
{"status":"chunk","la":true,"la_edges":[[0,1],[3,256],[40,7]],"la_upto":60,"more":false}
"#;

type Damage = Vec<(prop::sample::Index, usize, Vec<u8>)>;

fn damage() -> impl Strategy<Value = Damage> {
    let tokens = "-|0|9|1e308|1e-308|18446744073709551615|4294967295|65535|null|true|\"|\\[|\\{|\n|é";
    let junk = prop_oneof![prop::collection::vec(any::<u8>(), 0..3), tokens.prop_map(String::into_bytes)];
    prop::collection::vec((any::<prop::sample::Index>(), 0..3usize, junk), 1..4)
}

/// Half of the damage falls on a digit, where it is most likely to leave the syntax whole.
fn damaged(good: &[u8], damage: &Damage) -> Vec<u8> {
    let mut bytes = good.to_vec();
    for (place, removed, junk) in damage {
        let at = place.index(bytes.len());
        let at = if at % 2 == 0 { at + bytes[at..].iter().position(u8::is_ascii_digit).unwrap_or(0) } else { at };
        bytes.splice(at..(at + removed).min(bytes.len()), junk.iter().copied());
    }
    bytes
}

fn served(requests: &[u8]) -> String {
    let board = Board::new(None, "lock-step".parse().unwrap()).unwrap();
    board.hold_reset(true);
    let mut connection = sim::bench::Pod::new(board).connect();
    connection.receive(requests);
    String::from_utf8_lossy(&(0..6).filter_map(|_| connection.poll()).flatten().collect::<Vec<_>>()).into()
}

/// A pod that answers a capture with these bytes and then hangs up.
struct Scripted(Vec<u8>, Mutex<Vec<u8>>);

impl Dial for Scripted {
    fn dial(&self) -> io::Result<Arc<dyn Wire>> {
        Ok(Arc::new(Self(self.0.clone(), Mutex::default())))
    }
}

impl Wire for Scripted {
    fn send(&self, request: &[u8]) -> io::Result<()> {
        let status = br#"{"status":"ok","data":{"version":"3.9.0","caps":["scope"]}}"#;
        *self.1.lock().unwrap() =
            if request.starts_with(br#"{"cmd":"ping"}"#) { self.0.clone() } else { [status, &b"\n"[..]].concat() };
        Ok(())
    }

    fn receive(&self, into: &mut Vec<u8>) -> io::Result<()> {
        let mut reply = self.1.lock().unwrap();
        let length = Some(reply.len().min(7)).filter(|length| *length > 0).ok_or(io::ErrorKind::UnexpectedEof)?;
        into.extend(reply.drain(..length));
        Ok(())
    }

    fn hang_up(&self) {}
}

fn captured(reply: Vec<u8>) -> Result<Capture> {
    let request = CaptureRequest {
        logic: Some(Sampling { samples: 60, rate_hz: 1.1e6 }),
        analog: Some((Sampling { samples: 4, rate_hz: 4e5 }, AdcSource::Ext)),
        stop_dac_after: Some(Duration::ZERO),
        trigger: None,
    };
    let job = Job::default();
    Pod::over("scripted", Box::new(Scripted(reply, Mutex::default())))
        .commands(&job)
        .arm_capture(request)?
        .collect(&job)
}

#[test]
fn the_undamaged_inputs_are_good() {
    let replies = served(&[REQUESTS.as_bytes(), DAP_PACKETS].concat());
    assert!(!replies.contains("\"error\"") && replies.ends_with("\"pong\"}\n"), "{replies}");

    // The volts are those that the vendor's SDK gives for these counts.
    let capture = captured(CAPTURE_REPLY.into()).unwrap();
    let volts: Vec<_> = capture.analog.unwrap().values.iter().map(|volts| format!("{volts:.4}")).collect();
    assert_eq!(volts, ["2.4997", "0.0074", "0.0003", "-0.9974"]);
    assert_eq!(capture.logic.unwrap().rate_hz, 1e6, "the time base is the rate achieved");
    for (whole, cut) in
        [("\"la_upto\":60", "\"la_upto\":50"), (",65535]", "]"), ("\"la_rate_hz\":1000000,", ""), ("[40,", "[2,")]
    {
        assert_eq!(captured(CAPTURE_REPLY.replace(whole, cut).into()).unwrap_err().code, ErrorCode::BenchUnavailable);
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn the_simulated_pod_survives_damaged_requests(damage in damage()) {
        let replies = served(&[b"{\"cmd\":\"ping\"}\n", &damaged(&[REQUESTS.as_bytes(), DAP_PACKETS].concat(), &damage)[..]].concat());
        prop_assert!(replies.starts_with("{\"status\":\"ok\",\"data\":\"pong\"}\n"), "{}", replies);
    }

    #[test]
    fn a_damaged_capture_is_refused_or_whole(damage in damage()) {
        let Ok(capture) = captured(damaged(CAPTURE_REPLY.as_bytes(), &damage)) else { return Ok(()) };
        let (logic, analog) = (capture.logic.as_ref().unwrap(), capture.analog.as_ref().unwrap());
        prop_assert!(logic.changes.is_sorted_by(|a, b| a.0 < b.0) && logic.changes[0].0 == 0 && analog.values.len() == 4);
        let pins: Vec<Channel> = Channel::all().collect();
        let _ = decode::uart(&capture, pins[0], UartFormat { baud: 300_000, data_bits: 8, parity: Parity::Odd });
        let _ = decode::i2c(&capture, pins[0], pins[8]);
        let _ = decode::spi(&capture, SpiLines { sclk: pins[0], mosi: Some(pins[1]), miso: None, cs: Some(pins[8]) }, 0, false);
        prop_assert!(LogicSummary::of(&capture, &Wiring::default()).is_ok());
        prop_assert_eq!(AnalogSummary::of(analog, 9).envelope.len(), 4);
        prop_assert!(vcd(&capture, &Wiring::default()).contains("#0\n"));
    }

    #[test]
    fn a_damaged_profile_is_refused_or_survives_saving(damage in damage(), is_toml: bool) {
        let good = if is_toml { "la_mv = 3300\ni2c_addr = 0x44\n[[signals]]\nname = 'A1'\nla = 5\n" } else { super::wiring::VERSION_1 };
        if let Ok(wiring) = Wiring::parse(&String::from_utf8_lossy(&damaged(good.as_bytes(), &damage)), "test") {
            prop_assert_eq!(Wiring::parse(&serde_json::to_string(&wiring.fields()).unwrap(), "test").unwrap(), wiring);
        }
    }
}
