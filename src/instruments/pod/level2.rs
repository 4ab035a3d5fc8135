//! Level 2 of the protocol, from firmware 4. Commands are written for level 1, and translated here.

use serde_json::{Map, Value, json};

type Fields = Map<String, Value>;

/// A verb, its field at level 1, that field at level 2, and the factor between their units.
const RENAMED: [(&str, &str, &str, Option<f64>); 9] = [
    ("la_capture", "sample_rate_mhz", "sample_rate_hz", Some(1e6)),
    ("capture_dual", "adc_rate_mhz", "adc_sample_rate_hz", Some(1e6)),
    ("capture_dual", "la_rate_mhz", "la_sample_rate_hz", Some(1e6)),
    ("generate", "sample_rate_mhz", "sample_rate_hz", Some(1e6)),
    ("replay", "sample_rate_mhz", "sample_rate_hz", Some(1e6)),
    ("power_profile", "rate_hz", "sample_rate_hz", None),
    ("generate", "freq", "freq_hz", None),
    ("spi_start", "hz", "clock_hz", None),
    ("dac_out", "volts", "v", None),
];

/// Features of every pod that numbers its features in place of listing them.
const OF_EVERY_POD: [&str; 15] = [
    "la",
    "uart",
    "la_pins",
    "gpio_read",
    "capture_trigger",
    "capture_b64",
    "power_profile",
    "can",
    "spi_master",
    "sensors",
    "usb_net_setting",
    "lan_tls",
    "ota_sig",
    "lease_state",
    "tunnel_max_tier",
];
const OF_ANALOG_PODS: [&str; 11] = [
    "scope",
    "dac",
    "dac_replay",
    "dac_cotrig",
    "dac_loop_sources",
    "dac_loop_input_map",
    "dac_limits",
    "calibrate",
    "cal_dmm",
    "current_out",
    "generate16",
];

pub fn translate(request: &mut Fields) {
    let verb = request.get("cmd").and_then(Value::as_str).unwrap_or_default().to_owned();
    let mut rename = |old: &str, new: &str, convert: &dyn Fn(Value) -> Value| {
        if let Some(value) = request.shift_remove(old) {
            request.insert(new.into(), convert(value));
        }
    };
    for (_, old, new, factor) in RENAMED.into_iter().filter(|row| row.0 == verb) {
        let scaled = |value: Value| match value.as_f64().zip(factor) {
            Some((number, factor)) => json!((number * factor).round() as u64),
            None => value,
        };
        rename(old, new, &scaled);
    }
    let verb = match &*verb {
        "target_power" => return rename("state", "enabled", &|state| json!(state == 1)),
        "can_config" => "can_start",
        "can_disable" => "can_stop",
        "la" if request.contains_key("steps") => "la_step",
        "la" => {
            // LA7 and LA8 have their resistor to ground.
            let direction = if request.get("la").and_then(Value::as_u64) > Some(6) { "down" } else { "up" };
            let is_on = request.shift_remove("pullup").is_some_and(|state| state == "on");
            request.insert("pull".into(), json!(if is_on { direction } else { "off" }));
            "la_pull"
        }
        _ => return,
    };
    request.insert("cmd".into(), verb.into());
}

/// The names that firmware 3.9 would list, for a status that gives `features_rev` and facts about the hardware.
pub fn features(status: &Value) -> Vec<String> {
    let mut names = Vec::from(OF_EVERY_POD);
    if status["analog"] != false {
        names.extend(OF_ANALOG_PODS);
        names.extend(match status["fpga_image"].as_str() {
            Some("loop") => Some("dac_control_loop"),
            Some("deep") => Some("dac_deep_replay"),
            _ => None,
        });
    }
    names.extend(status["hw"].as_array().into_iter().flatten().filter_map(Value::as_str));
    names.into_iter().map(String::from).collect()
}
