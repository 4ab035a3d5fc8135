//! Damaged requests, replies and wiring profiles never panic, and a damaged capture is never taken for a good one.

use base::ErrorCode;
use proptest::prelude::*;
use stm32_mcp::internals::instruments::decode::{self, Parity, SpiLines, UartFormat};
use stm32_mcp::internals::instruments::pod::{Channel, Wiring};
use stm32_mcp::internals::instruments::{AnalogSummary, LogicSummary, vcd};

use crate::support::pod_streams::{CAPTURE_REPLY, DAP_PACKETS, REQUESTS, captured, served};
use crate::support::seeded;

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
