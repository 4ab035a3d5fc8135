//! Firmware 4's sensors, which a client defines by uploading a document.
//!
//! The documents are not compiled. The `name` in one chooses among the models that firmware 3.9 has built in.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{Pod, Reply, Request};

const MOST_BYTES: u64 = 32 << 10;
const MOST_INSTANCES: usize = 8;

#[derive(Default)]
pub struct Definitions {
    upload: Vec<u8>,
    /// The `name` and `kind` of each instance's document.
    instances: BTreeMap<String, (String, String)>,
}

impl Pod {
    pub(super) fn answer_for_definitions(&self, request: &Request) -> Reply {
        if request.verb() == "sensor_define" {
            return self.define(request);
        }
        let mut instances = self.kept.lock().definitions.instances.clone();
        instances.retain(|instance, _| request.text("instance").is_none_or(|asked| asked == instance));
        if request.has("instance") && instances.is_empty() {
            return Err("unknown sensor instance".into());
        }
        let mut entries = Vec::new();
        for (instance, (name, kind)) in &instances {
            // The old commands take as fields of their own what the new ones have in tables.
            let mut old = Request::default();
            for table in ["pins", "values"] {
                let fields = request.get::<BTreeMap<String, Value>>(table)?.unwrap_or_default();
                fields.into_iter().for_each(|(key, value)| old.set(&key, Some(value)));
            }
            for (new, key) in [("address", "addr"), ("baud", "baud"), ("start", "start"), ("len", "len")] {
                old.set(key, request.get(new)?);
            }
            old.set("type", Some(json!(name)));
            let mut run = |action: &str| {
                old.set("cmd", Some(json!(format!("{}_{action}", if kind == "uart" { "gps" } else { "sensor" }))));
                self.answer(&old)
            };
            match request.verb() {
                "sensor_start" => return run("start").and_then(|_| run("set")).map(|_| json!({"instance": instance})),
                "sensor_set" => return run("set").map(|_| json!({"instance": instance})),
                "sensor_regs" => {
                    let bytes: Vec<u8> = serde_json::from_value(run("regs")?).unwrap_or_default();
                    return Ok(json!({"instance": instance, "len": bytes.len(), "data_b64": STANDARD.encode(bytes)}));
                }
                "sensor_stop" => {
                    run("stop")?;
                    self.kept.lock().definitions.instances.remove(instance);
                }
                _ => {
                    let state = run("status")?;
                    entries.push(json!({
                        "instance": instance, "name": name, "kind": kind, "running": state["active"],
                        "values": state.get("values").unwrap_or(&state), "bus": {"writes": state["writes"]},
                    }));
                }
            }
        }
        match request.verb() {
            "sensor_stop" => Ok(json!({"stopped": instances.keys().collect::<Vec<_>>()})),
            "sensor_status" => Ok(json!({"instances": entries})),
            _ => Err("missing instance".into()),
        }
    }

    fn define(&self, request: &Request) -> Reply {
        let total = request.number("total", 1..=MOST_BYTES, None)? as usize;
        let piece = STANDARD.decode(request.require::<String>("data_b64")?).map_err(|_| "invalid data_b64")?;
        let Definitions { upload, instances } = &mut self.kept.lock().definitions;
        upload.truncate(request.number("offset", 0..=upload.len() as u64, None)? as usize);
        upload.extend(piece);
        if upload.len() < total {
            return Ok(json!({"offset": upload.len(), "total": total}));
        }
        let document = Request::parse(&std::mem::take(upload))?;
        let (name, kind): (String, String) = (document.require("name")?, document.require("kind")?);
        if instances.len() >= MOST_INSTANCES {
            return Err("too many sensors".into());
        }
        let report = json!({"name": name, "kind": kind});
        instances.insert(request.require("instance")?, (name, kind));
        Ok(report)
    }
}
