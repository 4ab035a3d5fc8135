//! The tools of embeddedci-mcp that need more than other names for their arguments.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::instruments::pod::DacPath;
use crate::mcp::aliases::row::{forward, no_more, only, take_flag, take_number, take_seconds, take_text, translate};
use crate::mcp::{Arguments, Call};
use base::{Error, ErrorCode, Result};

/// Removes an argument. The replaced server treats null, "" and [] as absent.
pub fn take(arguments: &mut Arguments, name: &str) -> Option<Value> {
    arguments.remove(name).filter(|value| !value.is_null() && *value != "" && *value != json!([]))
}

fn take_all(arguments: &mut Arguments, names: &[&str]) -> Arguments {
    names.iter().filter_map(|name| Some(((*name).into(), take(arguments, name)?))).collect()
}

/// Refuses an argument whose meaning would be lost.
pub fn refuse(arguments: &mut Arguments, names: &[&str], advice: &str) -> Result<()> {
    match take_all(arguments, names).keys().next() {
        Some(name) => Err(Error::new(ErrorCode::Unsupported, format!("`{name}` is not supported")).hint(advice)),
        None => Ok(()),
    }
}

pub fn connect(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let deadline = Instant::now() + take_seconds(&mut arguments, "lease_wait")?.unwrap_or_default();
    loop {
        match forward(call, "bench_setup", arguments.clone(), json!({}), &[]) {
            Err(busy) if busy.code == ErrorCode::DeviceBusy && Instant::now() < deadline => {
                call.job.sleep(Duration::from_millis(100))?
            }
            result => return result,
        }
    }
}

pub fn reset_target(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let action = match take(&mut arguments, "action").as_ref().map(|action| action.as_str()) {
        None | Some(Some("pulse")) => "reset",
        Some(Some("hold")) => "hold_reset",
        Some(Some("release")) => "release_reset",
        Some(Some("status")) => "status",
        Some(_) => return Err(Error::invalid_argument("`action` is pulse, hold, release or status")),
    };
    let width = if action == "reset" { "off_time" } else { "" };
    forward(call, "bench_power", arguments, json!({"action": action}), &[("pulse", width)])
}

pub fn power_cycle_and_capture(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let uart = take_all(&mut arguments, &["rx", "tx", "baud"]);
    // That server switches the board off, waits for `off_settle`, and has the pod switch it on after `delay`.
    let off_time = take_seconds(&mut arguments, "off_settle")?.unwrap_or(Duration::from_millis(300))
        + take_seconds(&mut arguments, "delay")?.unwrap_or_default();
    let defaults = json!({"action": "cycle", "timeout": 4, "off_time": off_time.as_secs_f64()});
    let cycle = translate(arguments, defaults, &[("duration", "timeout"), ("until_regex", "until")]);
    call.toolbox.check("bench_power", &cycle)?;
    cycle.get("until").and_then(Value::as_str).map(base::text::pattern).transpose()?;
    call.settings.policy.check_halt("switching the board off")?;
    forward(call, "bench_uart", uart, json!({"action": "open"}), &[])?;
    call.invoke("bench_power", cycle.into())
}

pub fn sensor(call: &Call, mut arguments: Arguments, action: &str) -> Result<Value> {
    let mut values = take_all(&mut arguments, &["temperature_c", "pressure_pa"]);
    match take(&mut arguments, "values") {
        Some(Value::Object(more)) => values.extend(more),
        Some(_) => return Err(Error::invalid_argument("`values` is an object of numbers")),
        None => {}
    }
    forward(call, "bench_sensor", arguments, json!({"action": action, "values": values}), &[])
}

pub fn i2c_sensor_capture(call: &Call, mut arguments: Arguments) -> Result<Value> {
    refuse(&mut arguments, &["register"], "Leave it out. The decoded messages show each register and its value.")?;
    // That server counts bytes, each of four samples.
    let samples = 4 * u64::from(take_number(&mut arguments, "samples", 4096)?);
    let rate = take_all(&mut arguments, &["sample_rate_hz"]);
    let decode = translate(arguments, json!({"protocol": "i2c"}), &[]);
    call.toolbox.check("bench_decode", &decode)?;
    forward(call, "bench_capture", rate, json!({"samples": samples, "sample_rate_hz": 500_000}), &[])?;
    call.invoke("bench_decode", decode.into())
}

pub fn set_pull(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let enabled = take(&mut arguments, "enabled").and_then(|enabled| enabled.as_bool());
    let enabled = enabled.ok_or_else(|| Error::invalid_argument("`enabled` is true or false"))?;
    forward(
        call,
        "bench_gpio",
        arguments,
        json!({"action": if enabled { "pull_on" } else { "pull_off" }}),
        &[("las", "pins")],
    )
}

pub fn decode_la(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let sampling = take_all(&mut arguments, &["samples", "sample_rate_hz"]);
    let is_new = is_other_choice(&mut arguments, "capture", ["last", "new"])?;
    let decode = translate(arguments, json!({}), &[("rx", "pin")]);
    call.toolbox.check("bench_decode", &decode)?;
    if is_new {
        forward(call, "bench_capture", sampling, json!({"samples": 16384}), &[])?;
    }
    call.invoke("bench_decode", decode.into())
}

/// Takes out an argument with two choices, and tells whether it is the second, which is not the default.
fn is_other_choice(arguments: &mut Arguments, name: &str, [usual, other]: [&str; 2]) -> Result<bool> {
    match take_text(arguments, name) {
        Some(choice) if choice != usual && choice != other => {
            Err(Error::invalid_argument(format!("`{name}` is {usual} or {other}")))
        }
        choice => Ok(choice.is_some_and(|choice| choice == other)),
    }
}

pub fn dac_output(call: &Call, arguments: Arguments) -> Result<Value> {
    if arguments.get("path").is_some_and(|path| *path == "off") {
        no_more(arguments, &["path"])?;
        return call.invoke("bench_analog", json!({"action": "off"}));
    }
    forward(call, "bench_analog", arguments, json!({"action": "level"}), &[("path", "dac_path"), ("volts", "level")])
}

fn check_routed(arguments: &mut Arguments) -> Result<()> {
    only(arguments, "route", &["true"], "Give dac_path. For a loopback, capture with source cal1 afterwards.")
}

pub fn generate(call: &Call, mut arguments: Arguments) -> Result<Value> {
    check_routed(&mut arguments)?;
    refuse(&mut arguments, &["sample_rate_hz"], "Leave it out, or use replay to play samples at a given rate.")?;
    forward(call, "bench_analog", arguments, json!({"action": "waveform"}), &[])
}

pub fn replay(call: &Call, mut arguments: Arguments) -> Result<Value> {
    check_routed(&mut arguments)?;
    if take_flag(&mut arguments, "from_last_capture", false)? != arguments.get("volts").is_none_or(Value::is_null) {
        return Err(Error::invalid_argument("give either `volts` or `from_last_capture`"));
    }
    // The replaced server gives an injected fault's level as a DAC code, not in volts.
    let path: DacPath =
        arguments.get("dac_path").and_then(|path| serde_json::from_value(path.clone()).ok()).unwrap_or_default();
    if let Some(level) = arguments.get_mut("fault").and_then(|fault| fault.get_mut("level")) {
        *level = json!(level.as_u64().map(|code| path.value(code.min(u16::MAX.into()) as u16)));
    }
    let fit = is_other_choice(&mut arguments, "mapping", ["faithful", "fit"])?;
    forward(call, "bench_analog", arguments, json!({"action": "replay", "fit": fit}), &[("volts", "values")])
}

pub fn loop_input(call: &Call, mut arguments: Arguments) -> Result<Value> {
    let source = take(&mut arguments, "source");
    let mut part = |name| take(&mut arguments, name).and_then(|code| code.as_f64()).map(|code| code / 65535.0);
    let (place, step) = (part("input_code"), part("step"));
    let input = match source.as_ref().and_then(Value::as_str) {
        Some("adc") => {
            return Err(Error::new(ErrorCode::Unsupported, "a running loop cannot go back to the ADC")
                .hint("Start it again with bench_control_loop."));
        }
        Some("sweep") => json!({"action": "input", "sweep_step": step}),
        None | Some("fixed") => json!({"action": "input", "fixed_input": place, "sweep_step": step}),
        Some(_) => return Err(Error::invalid_argument("`source` is adc, fixed or sweep")),
    };
    forward(call, "bench_control_loop", arguments, input, &[])
}

pub fn can_respond(call: &Call, mut arguments: Arguments) -> Result<Value> {
    if take_flag(&mut arguments, "clear", false)? {
        no_more(arguments, &["match_ext", "reply_ext"])?;
        return call.invoke("bench_can", json!({"action": "clear_rules"}));
    }
    let renames = [("match_id", "id"), ("match_ext", "ext"), ("reply_data", "data")];
    forward(call, "bench_can", arguments, json!({"action": "respond"}), &renames)
}
