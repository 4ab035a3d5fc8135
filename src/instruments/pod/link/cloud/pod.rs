//! One pod behind the cloud: its commands, its tunnel and its lease.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Cloud, PATIENCE, Request, tunnel};
use crate::instruments::pod::Wire;
use crate::instruments::pod::link::{Traffic, vendor_files};
use base::{Error, ErrorCode, Result};

/// The cloud waits no longer for a command.
const LONGEST_COMMAND: Duration = Duration::from_secs(120);

pub struct CloudPod {
    pub cloud: Arc<Cloud>,
    device: String,
}

impl CloudPod {
    pub fn new(device: &str) -> Result<Self> {
        Ok(Self { cloud: Cloud::account()?, device: device.into() })
    }

    pub fn id(&self) -> Result<String> {
        let devices = self.cloud.devices()?;
        let found = devices.iter().find(|device| device.name == self.device || device.id == self.device);
        found.map(|device| device.id.clone()).ok_or_else(|| {
            Error::new(ErrorCode::BenchUnavailable, format!("the account has no pod called `{:.80}`", self.device))
                .suggest(&self.device, devices.iter().map(|device| &device.name))
        })
    }

    /// The reply to a command that has only one.
    pub fn relay(&self, command: &Value, lease: Option<&str>, patience: Duration) -> Result<Value> {
        let patience = patience.min(LONGEST_COMMAND);
        let body = json!({"command": command, "timeout_ms": patience.as_millis() as u64}).to_string();
        let request = self.cloud.request("POST", &self.path("command", "")).json(&body);
        self.cloud.in_session(&Request { lease, patience: patience + PATIENCE, ..request })?.json()
    }

    pub fn tunnel(&self, traffic: Traffic, lease: Option<&str>) -> Result<Arc<dyn Wire>> {
        let kind = match traffic {
            Traffic::Commands => "",
            Traffic::Capture => "capture",
            Traffic::Upload => "dac",
            Traffic::Uart => "uart",
            Traffic::Debug => "flash",
        };
        let url = self.cloud.request("GET", &self.path("ws", kind)).url;
        let open = |token: &str| {
            tunnel::open(&url, token, lease)
                .map_err(|cause| self.cloud.out_of_reach(cause.to_string().replace(token, "")))
        };
        let opened =
            self.cloud.with_session(open, |opened| opened.as_ref().is_err_and(|refusal| refusal.status == 401))?;
        opened.map_err(|response| response.refusal())
    }

    /// `action` is `lease`, `lease/renew` or `lease/release`. Returns how many seconds the lease now lasts, if it is told.
    pub fn lease(&self, action: &str, id: &str, holder: &str, seconds: u64) -> Result<Option<u64>> {
        let body = json!({"lease_id": id, "run_label": holder, "ttl_seconds": seconds}).to_string();
        let reply = self.cloud.in_session(&self.cloud.request("POST", &self.path(action, "")).json(&body))?.bytes()?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        Ok(vendor_files::seconds_until(&reply["expires_at"]).and_then(|left| left.try_into().ok()))
    }

    fn path(&self, action: &str, kind: &str) -> String {
        format!("/cloud/devices/{action}?{}", Cloud::query(&[("device", &self.device), ("kind", kind)]))
    }
}
