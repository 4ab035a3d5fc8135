//! The bench as an I2C sensor, a GPS receiver, a CAN node and an SPI master.

use super::Bench;
use crate::hil::{Failure, FailureKind, Result};
use crate::instruments::pod::{CanFrame, CanMode, GpsFix};
use crate::instruments::{SensorRequest, SpiRequest};

const LAST_STANDARD_ID: u32 = 0x7FF;
const FLASH_BUS: SpiRequest = SpiRequest { pins: [None; 4], hz: 6_000_000, mode: 0, holds_reset: true };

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
        let request = SpiRequest { hz, mode, ..SpiRequest::default() };
        self.with(|instruments| instruments.transfer_spi(request, bytes)).map(|(received, _)| received)
    }

    /// Reads the flash chip on the wiring's SPI pins, with the board held in reset meanwhile.
    pub fn read_spi_flash(&self, address: usize, length: usize) -> Result<Vec<u8>> {
        self.with(|instruments| instruments.with_spi(FLASH_BUS, |spi| spi.read_flash(address, length)))
    }

    /// Writes and verifies that chip likewise. Its other bytes are kept.
    pub fn write_spi_flash(&self, address: usize, bytes: &[u8]) -> Result {
        self.with(|instruments| instruments.with_spi(FLASH_BUS, |spi| spi.program_flash(address, bytes, true, true)))
            .map(drop)
    }

    /// Becomes a GPS receiver that sends NMEA sentences on `pin` once a second.
    pub fn gps(&self, pin: &str, baud: u32) -> Result<Gps<'_>> {
        self.with(|instruments| instruments.start_gps(pin, baud, 1, None, &GpsFix::default())).map(|()| Gps(self))
    }
}

/// An emulated GPS receiver.
pub struct Gps<'a>(&'a Bench<'a>);

impl Gps<'_> {
    /// Gives it a fix at these degrees north and east.
    pub fn set_position(&self, latitude: f64, longitude: f64) -> Result {
        self.set(GpsFix {
            latitude_deg: Some(latitude),
            longitude_deg: Some(longitude),
            fix: Some(1),
            ..GpsFix::default()
        })
    }

    /// Sets its speed in km/h, and its course in degrees.
    pub fn set_motion(&self, speed: f64, course: f64) -> Result {
        self.set(GpsFix { speed_kmh: Some(speed), course_deg: Some(course), ..GpsFix::default() })
    }

    /// Makes it report that it has no fix.
    pub fn lose_fix(&self) -> Result {
        self.set(GpsFix { fix: Some(0), ..GpsFix::default() })
    }

    fn set(&self, fix: GpsFix) -> Result {
        self.0.with(|instruments| instruments.set_gps(&fix))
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
        count.ok_or_else(|| Failure::new(FailureKind::Bench, "the sensor has stopped, or the pod does not count"))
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
