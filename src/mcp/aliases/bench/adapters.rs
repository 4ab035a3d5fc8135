//! The tools of embeddedci-mcp that need more than other names for their arguments.

use serde_json::{Value, json};

use super::forward;
use crate::instruments::pod::DacPath;
use crate::mcp::{Arguments, Call};
use base::{Error, ErrorCode, Result};

/// Removes an argument. That server's callers say "none" with a null or an empty text or list.
fn take(arguments: &mut Arguments, name: &str) -> Option<Value> {
    arguments.remove(name).filter(|value| !value.is_null() && *value != "" && *value != json!([]))
}

fn take_all(arguments: &mut Arguments, names: &[&str]) -> Arguments {
    names.iter().filter_map(|name| Some(((*name).into(), take(arguments, name)?))).collect()
}

/// Refuses an argument whose meaning would be lost.
fn refuse(arguments: &mut Arguments, names: &[&str], advice: &str) -> Result<()> {
    match take_all(arguments, names).keys().next() {
        Some(name) => Err(Error::new(ErrorCode::Unsupported, format!("`{name}` is not supported")).hint(advice)),
        None => Ok(()),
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
    forward(call, "bench_power", arguments, json!({"action": action}), &[("pulse", "off_time")])
}

/// As with `flash_program`, nothing is written without `confirm`.
pub fn flash(call: &Call, mut arguments: Arguments) -> Result<Value> {
    refuse(&mut arguments, &["build", "repo", "ref", "artifact"], "The vendor's cloud is not supported. Give `file`.")?;
    refuse(&mut arguments, &["extra_configs", "extra_args"], "Flashing does not go through OpenOCD. Leave it out.")?;
    let mut status = call.invoke("bench_status", json!({}))?;
    let pins = take_all(&mut arguments, &["swclk", "swdio", "nreset"]);
    if let Some(wiring) = status["wiring"].as_object_mut().filter(|_| !pins.is_empty()) {
        // A pin that is given by name is already where the wiring says.
        wiring.extend(
            pins.into_iter().filter(|(_, pin)| !pin.is_string()).map(|(name, pin)| (format!("swd_{name}"), pin)),
        );
        call.invoke("bench_setup", json!({"wiring": wiring}))?;
    }
    if let Some(rail) = take(&mut arguments, "target_power") {
        call.invoke("bench_power", json!({"action": "on", "efuse": rail}))?;
    }
    let probe = match status["bench"].as_str() {
        Some(name) if name != "sim" && status["firmware"].is_string() => format!("benchpod://{name}"),
        name => name.unwrap_or_default().into(),
    };
    let mut defaults = json!({});
    if call.debugger().sessions().is_empty() {
        defaults["probe"] = json!(probe);
        if take(&mut arguments, "connect_under_reset") == Some(json!(true)) {
            call.invoke("debug_connect", json!({"probe": probe, "under_reset": true}))?;
            defaults = json!({});
        }
    }
    take_all(
        &mut arguments,
        &["target", "verify", "timeout", "connect_attempts", "connect_under_reset", "server_side"],
    );
    forward(call, "flash_program", arguments, defaults, &[("load_address", "address"), ("reset", "run")])
}

pub fn power_cycle_and_capture(call: &Call, mut arguments: Arguments) -> Result<Value> {
    forward(call, "bench_uart", take_all(&mut arguments, &["rx", "tx", "baud"]), json!({"action": "open"}), &[])?;
    // The delay only gave that server time to open the UART.
    let renames = [("delay", ""), ("duration", "timeout"), ("until_regex", "until"), ("off_settle", "off_time")];
    forward(call, "bench_power", arguments, json!({"action": "cycle", "timeout": 4}), &renames)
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
    // That server counted bytes of four samples.
    let samples = take(&mut arguments, "samples").and_then(|count| count.as_u64()).unwrap_or(4096).saturating_mul(4);
    let rate = take_all(&mut arguments, &["sample_rate_hz"]);
    forward(call, "bench_capture", rate, json!({"samples": samples, "sample_rate_hz": 500_000}), &[])?;
    forward(call, "bench_decode", arguments, json!({"protocol": "i2c"}), &[("register", "")])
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
    if take(&mut arguments, "capture") == Some(json!("new")) {
        forward(call, "bench_capture", sampling, json!({"samples": 16384}), &[])?;
    }
    forward(call, "bench_decode", arguments, json!({}), &[("rx", "pin")])
}

pub fn dac_output(call: &Call, arguments: Arguments) -> Result<Value> {
    if arguments.get("path").is_some_and(|path| *path == "off") {
        return call.invoke("bench_analog", json!({"action": "off"}));
    }
    forward(call, "bench_analog", arguments, json!({"action": "level"}), &[("path", "dac_path"), ("volts", "level")])
}

fn check_routed(arguments: &mut Arguments) -> Result<()> {
    if take(arguments, "route") == Some(json!(false)) {
        return Err(Error::new(ErrorCode::Unsupported, "`route: false` is not supported")
            .hint("Give dac_path. For a loopback, capture with source cal1 afterwards."));
    }
    Ok(())
}

pub fn generate(call: &Call, mut arguments: Arguments) -> Result<Value> {
    check_routed(&mut arguments)?;
    forward(call, "bench_analog", arguments, json!({"action": "waveform"}), &[("sample_rate_hz", "")])
}

pub fn replay(call: &Call, mut arguments: Arguments) -> Result<Value> {
    check_routed(&mut arguments)?;
    if take(&mut arguments, "from_last_capture") != Some(json!(true))
        && arguments.get("volts").is_none_or(Value::is_null)
    {
        return Err(Error::invalid_argument("give `volts` or `from_last_capture`"));
    }
    // That server took a fault's level as a DAC code.
    let path: DacPath =
        arguments.get("dac_path").and_then(|path| serde_json::from_value(path.clone()).ok()).unwrap_or_default();
    if let Some(level) = arguments.get_mut("fault").and_then(|fault| fault.get_mut("level")) {
        *level = json!(level.as_u64().map(|code| path.value(code.min(u16::MAX.into()) as u16)));
    }
    let fit = take(&mut arguments, "mapping") == Some(json!("fit"));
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
        _ => json!({"action": "input", "fixed_input": place, "sweep_step": step}),
    };
    forward(call, "bench_control_loop", arguments, input, &[])
}

pub fn can_respond(call: &Call, mut arguments: Arguments) -> Result<Value> {
    if take(&mut arguments, "clear") == Some(json!(true)) {
        return call.invoke("bench_can", json!({"action": "clear_rules"}));
    }
    let renames = [("match_id", "id"), ("match_ext", "ext"), ("reply_data", "data")];
    forward(call, "bench_can", arguments, json!({"action": "respond"}), &renames)
}
