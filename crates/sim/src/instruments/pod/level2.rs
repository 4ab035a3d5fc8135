//! Firmware 4's protocol, as a front to the commands of firmware 3.9: other names, coded errors and a lease.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Pod, Refusal, Reply, Request};

const EXEMPT_FROM_LEVEL: [&str; 3] = ["status", "ping", "lease_release"];
/// What others may ask of a pod that is leased.
const LIGHT_READS: [&str; 7] =
    ["status", "ping", "la_pins", "target_status", "power_status", "sensor_status", "can_status"];
/// Each new verb, and the old one that does its work.
const VERBS: [(&str, &str); 4] =
    [("la_step", "la"), ("la_pull", "la"), ("can_start", "can_config"), ("can_stop", "can_disable")];
const RETIRED: [&str; 8] =
    ["la", "can_config", "can_disable", "sensor_types", "gps_start", "gps_set", "gps_status", "gps_stop"];
/// The verbs, a new field, the old one, and how many of the new unit make one of the old.
const FIELDS: [(&[&str], &str, &str, f64); 7] = [
    (&["capture", "la_capture", "sensor_la", "generate", "replay"], "sample_rate_hz", "sample_rate_mhz", 1e6),
    (&["capture_dual"], "adc_sample_rate_hz", "adc_rate_mhz", 1e6),
    (&["capture_dual"], "la_sample_rate_hz", "la_rate_mhz", 1e6),
    (&["power_profile"], "sample_rate_hz", "rate_hz", 1.0),
    (&["generate"], "freq_hz", "freq", 1.0),
    (&["spi_start"], "clock_hz", "hz", 1.0),
    (&["dac_out"], "v", "volts", 1.0),
];
/// The old and the new name of a reply's field.
const REPLY_FIELDS: [(&str, &str); 5] = [
    ("adc_rate_hz", "adc_sample_rate_hz"),
    ("la_rate_hz", "la_sample_rate_hz"),
    ("rate_hz", "sample_rate_hz"),
    ("hz", "clock_hz"),
    ("ts", "ts_ms"),
];
/// How a refusal begins, and its code.
const CODES: [(&str, &str); 11] = [
    ("la voltage not set", "BP0001"),
    ("unknown cmd", "BP0002"),
    ("leased", "BP0025"),
    ("lease not held", "BP0027"),
    ("client too old", "BP0030"),
    ("pin conflict", "BP0031"),
    ("pull conflict", "BP0032"),
    ("la voltage can't change", "BP0037"),
    ("trigger timeout", "BP0038"),
    ("busy", "BP0047"),
    ("uart busy", "BP0049"),
];
const PINS_IN_A_PAGE: usize = 8;

/// It runs out by the host's clock, as its holder renews it by that.
pub struct Lease {
    id: String,
    holder: String,
    ends: Instant,
}

impl Lease {
    fn left(&self) -> Duration {
        self.ends.saturating_duration_since(Instant::now())
    }
}

impl Pod {
    /// The same request in the old names. Like a pod, it ignores a field that comes by its old name.
    pub(super) fn admit(&self, mut request: Request) -> Result<Request, Refusal> {
        let verb = request.verb().to_owned();
        if request.get("client_api")? < Some(2) && !EXEMPT_FROM_LEVEL.contains(&&*verb) {
            return Err("client too old".into());
        }
        if RETIRED.contains(&&*verb) {
            return Err("unknown cmd".into());
        }
        let id = request.text(if verb.starts_with("lease_") { "id" } else { "lease" });
        if let Some(lease) = &self.kept.lock().lease
            && !(lease.left().is_zero() || id == Some(&*lease.id) || LIGHT_READS.contains(&&*verb))
        {
            return Err(format!("leased {}", lease.holder));
        }
        for (_, new, old, scale) in FIELDS.into_iter().filter(|(verbs, ..)| verbs.contains(&&*verb)) {
            let value = request.get::<Value>(new)?;
            let scaled = |value: Value| if scale == 1.0 { value } else { json!(value.as_f64().map(|new| new / scale)) };
            request.set(old, value.map(scaled));
        }
        match &*verb {
            "target_power" => request.set("state", request.get::<bool>("enabled")?.map(|on| json!(u8::from(on)))),
            "la_pull" => {
                request.set("pullup", request.text("pull").map(|pull| json!(["on", "off"][usize::from(pull == "off")])))
            }
            "generate" if !request.has("amplitude_v") && !request.has("amplitude_ua") => {
                return Err("missing amplitude_v".into());
            }
            _ if request.text("enc") != Some("dec") => request.set("enc", Some(json!("b64"))),
            _ => {}
        }
        if let Some((_, old)) = VERBS.into_iter().find(|(new, _)| *new == verb) {
            request.set("cmd", Some(json!(old)));
        }
        Ok(request)
    }

    /// Answers the commands that are new, or whose replies have another form.
    pub(super) fn answer_at_level_2(&self, request: &Request) -> Reply {
        match request.verb() {
            "status" => self.status_at_level_2(request),
            "la_pins" => {
                let (mut reply, from) = (self.answer(request)?, request.number("from", 1..=14, Some(1))? as usize);
                let rest = reply["pins"].as_array().map_or(Vec::new(), |pins| pins[from - 1..].to_vec());
                reply["pins"] = rest.iter().take(PINS_IN_A_PAGE).cloned().collect();
                if rest.len() > PINS_IN_A_PAGE {
                    reply["next"] = json!(from + PINS_IN_A_PAGE);
                }
                Ok(reply)
            }
            verb if verb.starts_with("lease_") => self.change_lease(request),
            verb if verb.starts_with("sensor_") => self.answer_for_definitions(request),
            _ => self.answer(request),
        }
    }

    fn status_at_level_2(&self, request: &Request) -> Reply {
        let mut status = self.answer(request)?;
        let caps = status.as_object_mut().and_then(|fields| fields.shift_remove("caps")).unwrap_or_default();
        let is_deep = caps.as_array().is_some_and(|names| names.contains(&json!("dac_deep_replay")));
        let kept = self.kept.lock();
        let lease = kept.lease.as_ref().filter(|lease| !lease.left().is_zero());
        let held = |lease: &Lease| json!({"held": true, "holder": lease.holder, "left_s": lease.left().as_secs()});
        for (key, value) in [
            ("version", json!("4.0.1")),
            ("api", json!(2)),
            ("min_client_api", json!(2)),
            ("features_rev", json!(13)),
            ("gateware", json!(59)),
            ("fpga_image", json!(if is_deep { "deep" } else { "loop" })),
            ("hw", json!([])),
            ("lease", lease.map_or(json!({"held": false}), held)),
        ] {
            status[key] = value;
        }
        Ok(status)
    }

    fn change_lease(&self, request: &Request) -> Reply {
        let (id, seconds) = (request.require("id")?, request.number("ttl_s", 10..=1800, Some(120))?);
        let slot = &mut self.kept.lock().lease;
        let holder = match (request.verb(), slot.take().filter(|lease| !lease.left().is_zero())) {
            ("lease_acquire", _) => request.require("holder")?,
            ("lease_renew", Some(lease)) => lease.holder,
            ("lease_release", Some(_)) => return Ok(json!({"lease": {"held": false}})),
            _ => return Err("lease not held".into()),
        };
        let lease = slot.insert(Lease { id, holder, ends: Instant::now() + Duration::from_secs(seconds) });
        Ok(json!({"lease": {"held": true, "holder": lease.holder, "left_s": seconds}}))
    }
}

/// Puts a line of a reply into the new names.
pub fn reword(line: &mut Value) {
    let message = line["message"].as_str().unwrap_or_default();
    let Some((_, code)) = CODES.into_iter().find(|(start, _)| message.starts_with(start)) else { return rename(line) };
    let words = || message.split([' ', ';']);
    let pin = words().find_map(|word| word.strip_prefix("LA")?.parse::<u8>().ok());
    let arguments = match code {
        "BP0025" => json!({"holder": message.strip_prefix("leased "), "purpose": "bench"}),
        "BP0031" => json!({"la": pin, "owner": words().skip_while(|word| *word != "by").nth(1)}),
        "BP0038" => json!({"la": pin, "edge": words().nth(3)}),
        _ => pin.map_or(json!({}), |pin| json!({"la": pin})),
    };
    *line = json!({"status": "error", "code": code, "args": arguments});
}

fn rename(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().filter(|item| item.is_object()).for_each(rename),
        Value::Object(fields) => {
            for (old, new) in REPLY_FIELDS {
                if let Some(value) = fields.shift_remove(old) {
                    fields.insert(new.into(), value);
                }
            }
            fields.values_mut().for_each(rename);
        }
        _ => {}
    }
}
