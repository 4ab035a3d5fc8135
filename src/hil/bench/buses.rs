//! The bench as an I2C sensor, a CAN node and an SPI master.

use super::Bench;
use crate::hil::{Failure, FailureKind, Result};
use crate::instruments::SensorRequest;
use crate::instruments::pod::{CanFrame, CanMode};

const LAST_STANDARD_ID: u32 = 0x7FF;

impl Bench<'_> {
    /// Becomes a `bmp280`, `bme280`, `sht4x` or `mpu6050` on the wiring's I2C pins.
    pub fn sensor(&self, model: &str) -> Result<Sensor<'_>> {
        let request = SensorRequest { sensor: model.into(), ..SensorRequest::default() };
        self.with(|instruments| instruments.start_sensor(&request)).map(|()| Sensor(self))
    }

    /// Joins the board's CAN bus, with a terminating resistor.
    pub fn can(&self, bitrate: u32) -> Result<Can<'_>> {
        self.with(|instruments| instruments.open_can(bitrate, CanMode::Normal, true)).map(|()| Can(self))
    }

    /// One transfer as the SPI master, in mode 0 or 3. A pod cannot do this while it is also the board's probe.
    pub fn spi_transfer(&self, hz: u32, mode: u8, bytes: &[u8]) -> Result<Vec<u8>> {
        self.with(|instruments| instruments.transfer_spi([None; 4], hz, mode, bytes)).map(|(received, _)| received)
    }
}

/// An emulated I2C sensor.
pub struct Sensor<'a>(&'a Bench<'a>);

impl Sensor<'_> {
    /// Sets one reading, such as `temperature_c`, `pressure_pa`, `humidity_pct` or `accel_x_g`.
    pub fn set(&self, reading: &str, value: f64) -> Result {
        self.0.with(|instruments| instruments.set_sensor(&[(reading.into(), value)].into()))
    }

    /// How often the firmware has addressed it.
    pub fn transactions(&self) -> Result<u64> {
        let count = self.0.with(|instruments| instruments.commands.sensor_status())?.transactions;
        count.ok_or_else(|| Failure::new(FailureKind::Bench, "the sensor has stopped"))
    }
}

/// The bench's node on the CAN bus. An identifier above 0x7FF is sent with 29 bits.
pub struct Can<'a>(&'a Bench<'a>);

impl Can<'_> {
    /// Sends a frame, and fails if no node acknowledges it.
    pub fn send(&self, id: u32, data: &[u8]) -> Result {
        if self.0.with(|instruments| instruments.send_can(&frame(id, data)))? {
            return Ok(());
        }
        Err(Failure::new(FailureKind::Firmware, format!("no node acknowledges the CAN frame {id:#x}")))
    }

    /// Waits for a frame with this identifier, and returns its data. Other frames stay for later.
    pub fn expect(&self, id: u32) -> Result<Vec<u8>> {
        self.0.wait_for(&format!("the CAN frame {id:#x}"), |instruments, slice| {
            Ok(instruments.receive_can(Some(id), 1, slice)?.pop().map(|received| received.frame.data))
        })
    }

    /// Makes the bench itself answer each frame that has the identifier `request`.
    pub fn respond(&self, request: u32, reply: u32, data: &[u8]) -> Result {
        self.0.with(|instruments| instruments.commands.add_can_reply(&frame(request, &[]), &frame(reply, data)))
    }
}

fn frame(id: u32, data: &[u8]) -> CanFrame {
    CanFrame { id, ext: id > LAST_STANDARD_ID, rtr: false, data: data.into() }
}
