//! CMSIS-DAP packets through a pod's SWD pins. Each packet follows its length as two bytes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use serde_json::json;

use super::connection::{Connection, garbled};
use super::link::Traffic;
use super::{Pod, PodLease, Role, UartSettings};
use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Result};

/// A longer packet makes the pod leave SWD mode with no error.
const MAX_PACKET_BYTES: usize = 1024;
/// A board takes about two seconds after power-on to answer steadily.
const TARGET_WAIT: Duration = Duration::from_secs(3);

pub struct DapLink {
    pub is_simulated: bool,
    connection: Connection,
    _lease: Option<Arc<PodLease>>,
}

impl DapLink {
    /// Claims the SWD pins of the wiring profile, and opens its UART so that the console has it.
    pub fn open(pod: &Pod, settings: &Settings, job: &Job) -> Result<Self> {
        let commands = pod.commands(job);
        let lease = commands.lease(settings.lease_wait)?;
        commands.prepare_pins(settings)?;
        let wiring = commands.wiring(settings)?;
        let mut connection = commands.connect(Traffic::Debug)?;
        let start = json!({
            "cmd": "dap_start", "swclk": wiring.role(Role::SwdSwclk)?, "swdio": wiring.role(Role::SwdSwdio)?,
            "packet_size": MAX_PACKET_BYTES, "wait_ms": TARGET_WAIT.as_millis() as u64,
        });
        connection.ask::<IgnoredAny>(job, &start)?;
        // Opening the UART drives a pin, so it needs a wiring profile. Debugging works without it.
        let wants_uart = !wiring.is_default() && !settings.policy.read_only && settings.uart.is_none();
        if wants_uart
            && pod.uart.settings().is_none()
            && let Err(cause) = UartSettings::of(&wiring).and_then(|uart| commands.open_uart(uart))
        {
            tracing::info!("the console has no UART from the pod: {cause}");
        }
        Ok(Self { is_simulated: pod.is_simulated(), connection, _lease: lease })
    }

    pub fn exchange(&mut self, packet: &[u8], timeout: Duration) -> Result<Vec<u8>> {
        if !(1..=MAX_PACKET_BYTES).contains(&packet.len()) {
            return Err(Error::new(ErrorCode::Internal, format!("a pod takes no packet of {} bytes", packet.len())));
        }
        self.connection.send(&[&(packet.len() as u16).to_le_bytes(), packet].concat())?;
        let (job, deadline) = (Job::default(), Instant::now() + timeout);
        let header = self.connection.bytes(&job, 2, deadline)?;
        match usize::from(u16::from_le_bytes([header[0], header[1]])) {
            length @ 1..=MAX_PACKET_BYTES => self.connection.bytes(&job, length, deadline),
            length => Err(garbled(format!("a debug packet claims {length} bytes"))),
        }
    }
}

impl Drop for DapLink {
    fn drop(&mut self) {
        self.connection.close();
    }
}
