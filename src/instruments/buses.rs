//! The emulated I2C sensor, the CAN node and the SPI master.

use std::collections::VecDeque;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::Instruments;
use crate::instruments::pod::{CanFrame, CanMode, CanStatus, Readings, Role, SpiSettings};
use crate::limits;
use base::{Error, ErrorCode, Means, Result};

const CAN_POLL: Duration = Duration::from_millis(5);
/// This many reads empty the pod's queue of CAN frames.
const CAN_READS_PER_POLL: usize = 8;

/// A field that is `None` comes from the wiring profile.
#[derive(Clone, Debug, Default)]
pub struct SensorRequest {
    pub sensor: String,
    pub sda: Option<String>,
    pub scl: Option<String>,
    pub address: Option<u8>,
    pub readings: Readings,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ReceivedFrame {
    /// The pod's uptime in seconds.
    pub time: f64,
    #[serde(flatten)]
    pub frame: CanFrame,
}

/// Frames taken from the pod and not yet returned.
pub type Backlog = VecDeque<ReceivedFrame>;

impl Instruments<'_> {
    /// Replaces any other sensor, and pulls the bus up where the pod can.
    pub fn start_sensor(&self, request: &SensorRequest) -> Result<()> {
        let sensor = request.sensor.to_ascii_lowercase();
        self.check_readings(&sensor, &request.readings)?;
        let wiring = self.wired()?;
        let sda = wiring.pin_or(request.sda.as_deref(), Role::I2cSda)?;
        let scl = wiring.pin_or(request.scl.as_deref(), Role::I2cScl)?;
        let usual = matches!(sensor.as_str(), "bmp280" | "bme280").then_some(wiring.i2c_address);
        self.commands.start_sensor(&sensor, sda, scl, request.address.or(usual))?;
        if !request.readings.is_empty() {
            // If the readings are refused, the sensor stops, so that the firmware does not read its defaults.
            self.commands.set_sensor(&request.readings).or_else(|cause| self.commands.stop_sensor().and(Err(cause)))?;
        }
        for pin in [sda, scl] {
            if !pin.has_pull_up() || self.commands.set_pull(pin, true).is_err() {
                self.bench.note(format!("The pod cannot pull {pin} up, so the board must."));
            }
        }
        Ok(())
    }

    pub fn set_sensor(&self, readings: &Readings) -> Result<()> {
        let sensor = self.commands.sensor_status()?.sensor.filter(|_| self.keeps_outputs());
        let sensor = sensor.ok_or_else(|| Error::invalid_argument("no sensor is running").hint("Start one first."))?;
        self.check_readings(&sensor, readings)?;
        self.commands.set_sensor(readings)
    }

    fn check_readings(&self, sensor: &str, readings: &Readings) -> Result<()> {
        let models = self.commands.sensor_models()?;
        let Some(model) = models.iter().find(|model| model.sensor == sensor) else {
            let names: Vec<&str> = models.iter().map(|model| model.sensor.as_str()).collect();
            return Err(Error::invalid_argument(format!("the pod cannot emulate a `{sensor:.40}`"))
                .hint(format!("It has {}.", names.join(", "))));
        };
        match readings.keys().find(|name| !model.readings.contains(name)) {
            Some(name) => Err(Error::invalid_argument(format!("a {sensor} has no reading `{name:.40}`"))
                .hint(format!("It has {}.", model.readings.join(", ")))),
            None => Ok(()),
        }
    }

    pub fn open_can(&self, bitrate: u32, mode: CanMode, terminate: bool) -> Result<()> {
        self.commands.open_can(bitrate, mode, terminate)?;
        self.bench.can_backlog.lock().clear();
        Ok(())
    }

    pub fn close_can(&self) -> Result<()> {
        self.bench.can_backlog.lock().clear();
        self.commands.close_can()
    }

    /// The pod only queues a frame. Returns false if the bus's error count rose just afterwards, as it does when no
    /// node acknowledges.
    pub fn send_can(&self, frame: &CanFrame) -> Result<bool> {
        let before = self.open_can_status()?;
        self.commands.send_can(frame)?;
        // Long enough for a few retransmissions at the lowest bit rate.
        self.bench.clock.sleep(Duration::from_millis(20), self.job)?;
        let after = self.commands.can_status()?;
        let is_failing = after.bus_off || after.tec > before.tec || after.tec >= 128;
        if is_failing {
            self.bench
                .note("No node acknowledges the frame, and the pod keeps trying. Check the bit rate and the firmware.");
        }
        Ok(!is_failing)
    }

    /// Waits for a frame, with `id` if that is given, and returns up to `most` such. Others stay for a later call.
    pub fn receive_can(&self, id: Option<u32>, most: usize, timeout: Duration) -> Result<Vec<ReceivedFrame>> {
        self.open_can_status()?;
        let deadline = self.bench.clock.deadline(timeout);
        loop {
            let is_late = deadline.has_passed();
            self.drain_can()?;
            let mut frames = Vec::new();
            self.bench.can_backlog.lock().retain(|received| {
                let is_taken = frames.len() < most && id.is_none_or(|id| id == received.frame.id);
                frames.extend(is_taken.then(|| received.clone()));
                !is_taken
            });
            if !frames.is_empty() || is_late {
                return Ok(frames);
            }
            deadline.pause(CAN_POLL, self.job)?;
        }
    }

    fn drain_can(&self) -> Result<()> {
        for _ in 0..CAN_READS_PER_POLL {
            let frames = self.commands.take_can_frames()?;
            if frames.is_empty() {
                break;
            }
            let mut backlog = self.bench.can_backlog.lock();
            backlog.extend(frames.into_iter().map(|(time, frame)| ReceivedFrame { time, frame }));
            let excess = backlog.len().saturating_sub(limits::KEPT_CAN_FRAMES);
            if backlog.drain(..excess).len() > 0 {
                self.bench.note("The oldest unread CAN frames were dropped.");
            }
        }
        Ok(())
    }

    fn open_can_status(&self) -> Result<CanStatus> {
        let closed =
            || Error::invalid_argument("the CAN port is closed").hint("Open it first, with the bus's bit rate.");
        Some(self.commands.can_status()?).filter(|status| status.open && self.keeps_outputs()).ok_or_else(closed)
    }

    /// One transfer as the bus's master. `pins` are SCK, MOSI, MISO and CS, each the wiring's if left out.
    /// Returns what came back, and the clock rate achieved.
    pub fn transfer_spi(&self, pins: [Option<&str>; 4], hz: u32, mode: u8, bytes: &[u8]) -> Result<(Vec<u8>, u32)> {
        if !matches!(mode, 0 | 3) || !(190_000..=6_000_000).contains(&hz) || bytes.is_empty() {
            return Err(Error::invalid_argument(
                "the pod sends one byte or more, in SPI mode 0 or 3, at 190000 to 6000000 Hz",
            ));
        }
        if bytes.len() > limits::MAX_SPI_BYTES {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("a transfer has at most {} bytes", limits::MAX_SPI_BYTES),
            ));
        }
        let (wiring, [sck, mosi, miso, cs]) = (self.wired()?, pins);
        let settings = SpiSettings {
            sck: wiring.pin_or(sck, Role::SpiSclk)?,
            mosi: wiring.pin_or(mosi, Role::SpiMosi)?,
            miso: wiring.pin_or(miso, Role::SpiMiso)?,
            cs: wiring.pin_or(cs, Role::SpiCs)?,
            hz,
            mode,
        };
        self.commands.transfer_spi(&settings, bytes).map_err(|error| match error.code {
            ErrorCode::PinConflict | ErrorCode::DeviceBusy if self.has_debugger() => error.hint_by(
                Means::Disconnect,
                "The pod's SPI master and SWD share one engine: first end the debug session.",
            ),
            _ => error,
        })
    }
}
