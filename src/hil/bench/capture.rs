//! Recording the pins and the ADC, and reading what was recorded.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::Bench;
use crate::hil::{Failure, FailureKind, Result};
use crate::instruments::decode::{self, Parity, SpiLines, UartFormat};
use crate::instruments::pod::{self, AdcSource, CaptureRequest, Role, Sampling, Trigger, TriggerEdge, Wiring};
use crate::instruments::{EdgeKind, Timing, TimingRequest, vcd};
use base::files;

/// The longest that a pod waits. The test's own deadline comes first.
const TRIGGER_TIMEOUT: Duration = Duration::from_secs(600);

impl Bench<'_> {
    /// Sets up a capture of all pins for this long, at 1 MHz.
    pub fn record(&self, duration: Duration) -> Recorder<'_> {
        Recorder { bench: self, duration, logic_hz: 1e6, adc_hz: None, trigger: None }
    }
}

/// A capture that has not been started.
#[must_use]
pub struct Recorder<'a> {
    bench: &'a Bench<'a>,
    duration: Duration,
    logic_hz: f64,
    adc_hz: Option<f64>,
    trigger: Option<(String, TriggerEdge)>,
}

impl<'a> Recorder<'a> {
    /// Samples the pins at this rate, up to 12 MHz.
    pub fn at_hz(self, logic_hz: f64) -> Self {
        Self { logic_hz, ..self }
    }

    /// Also samples the ADC, at up to 400 kHz.
    pub fn with_adc(self, rate_hz: f64) -> Self {
        Self { adc_hz: Some(rate_hz), ..self }
    }

    /// Begins when this pin rises.
    pub fn on_rising(self, pin: &str) -> Self {
        Self { trigger: Some((pin.into(), TriggerEdge::Rising)), ..self }
    }

    /// Begins when this pin falls.
    pub fn on_falling(self, pin: &str) -> Self {
        Self { trigger: Some((pin.into(), TriggerEdge::Falling)), ..self }
    }

    /// Arms the capture and returns, so that the test can cause what it waits for.
    pub fn start(self) -> Result<Recording<'a>> {
        let sampling =
            |rate_hz: f64| Sampling { samples: (self.duration.as_secs_f64() * rate_hz).round() as u32, rate_hz };
        self.bench.with(|instruments| {
            let wiring = instruments.wiring()?;
            let trigger = self.trigger.as_ref().map(|(pin, edge)| {
                wiring.pin(pin).map(|channel| Trigger { channel, edge: *edge, timeout: TRIGGER_TIMEOUT })
            });
            instruments.arm_capture(CaptureRequest {
                logic: Some(sampling(self.logic_hz)),
                analog: self.adc_hz.map(|rate_hz| (sampling(rate_hz), AdcSource::Ext)),
                trigger: trigger.transpose()?,
                stop_dac_after: None,
            })?;
            Ok(Recording { bench: self.bench, wiring })
        })
    }
}

/// A capture that is armed or running.
#[must_use]
pub struct Recording<'a> {
    bench: &'a Bench<'a>,
    wiring: Wiring,
}

impl Recording<'_> {
    /// Waits, for as long as the board's timeout, until it has triggered and ended.
    pub fn finish(self) -> Result<Capture> {
        let (_, samples) = self
            .bench
            .wait_for("the capture to trigger and end", |instruments, slice| instruments.collect_capture(slice))?;
        Ok(Capture { samples, wiring: self.wiring })
    }
}

/// From a start to the next start or stop.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct I2cMessage {
    /// The 7-bit address.
    pub address: u8,
    /// Whether the master read.
    pub read: bool,
    /// Whether the address, and each byte that the master wrote, was acknowledged.
    pub acknowledged: bool,
    /// The bytes after the address.
    pub data: Vec<u8>,
}

/// What was recorded. Buses are decoded on the wiring's pins, and what the capture cuts off is left out.
pub struct Capture {
    samples: Arc<pod::Capture>,
    wiring: Wiring,
}

impl Capture {
    /// The 8N1 bytes on a pin, such as `uart_rx`, which is on the board's TX. A bad frame is a failure.
    pub fn uart(&self, pin: &str, baud: u32) -> Result<Vec<u8>> {
        let format = UartFormat { baud, data_bits: 8, parity: Parity::None };
        let traffic = decode::uart(&self.samples, self.wiring.pin(pin)?, format)?;
        match traffic.errors {
            0 => Ok(traffic.bytes),
            errors => Err(Failure::new(FailureKind::Firmware, format!("{pin} has {errors} bad frames at {baud} baud"))),
        }
    }

    /// The messages on the I2C bus.
    pub fn i2c(&self) -> Result<Vec<I2cMessage>> {
        let messages = decode::i2c(&self.samples, self.wiring.role(Role::I2cSda)?, self.wiring.role(Role::I2cScl)?)?;
        let whole = messages.into_iter().filter(|message| !message.incomplete);
        Ok(whole
            .map(|m| I2cMessage { address: m.address, read: m.read, acknowledged: m.acknowledged, data: m.data })
            .collect())
    }

    /// The bytes on MOSI and on MISO in each SPI transfer.
    pub fn spi(&self, mode: u8) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let [mosi, miso, cs] = [Role::SpiMosi, Role::SpiMiso, Role::SpiCs].map(|role| self.wiring.wired(role));
        let transfers = decode::spi(
            &self.samples,
            SpiLines { sclk: self.wiring.role(Role::SpiSclk)?, mosi, miso, cs },
            mode,
            false,
        )?;
        Ok(transfers
            .into_iter()
            .filter(|transfer| !transfer.incomplete)
            .map(|transfer| (transfer.mosi, transfer.miso))
            .collect())
    }

    /// A pin's frequency, and the part of each period that it is high. A pin with no steady rhythm is a failure.
    pub fn pwm(&self, pin: &str) -> Result<(f64, f64)> {
        let timing = self.timing(pin, None)?;
        let unsteady = || {
            Failure::new(
                FailureKind::Firmware,
                format!("{pin} has no steady rhythm in its {} rising edges", timing.edge_count),
            )
        };
        timing.cycle.map(|cycle| (cycle.frequency_hz, cycle.duty)).ok_or_else(unsteady)
    }

    /// The longest time from a rising edge of one pin to the next of another.
    pub fn delay(&self, from: &str, to: &str) -> Result<Duration> {
        let unanswered =
            || Failure::new(FailureKind::Firmware, format!("no rising edge of {from} is followed by one of {to}"));
        self.timing(from, Some(to))?.delay.map(|delay| Duration::from_secs_f64(delay.max)).ok_or_else(unanswered)
    }

    /// The ADC's samples.
    pub fn volts(&self) -> Result<Vec<f64>> {
        let analog = self
            .samples
            .analog
            .as_ref()
            .ok_or_else(|| Failure::new(FailureKind::Test, "the capture was made without `with_adc`"))?;
        Ok(analog.values.iter().map(|&volts| volts.into()).collect())
    }

    /// Writes it as a value change dump, for PulseView or GTKWave.
    pub fn save_vcd(&self, path: impl AsRef<Path>) -> Result {
        Ok(files::save(path.as_ref(), vcd(&self.samples, &self.wiring).as_bytes()).map(drop)?)
    }

    fn timing(&self, from: &str, to: Option<&str>) -> Result<Timing> {
        let rising = |name| self.wiring.pin(name).map(|pin| (pin, EdgeKind::Rising));
        let request =
            TimingRequest { from: rising(from)?, to: to.map(rising).transpose()?, after: 0.0, most_listed: 0 };
        Ok(Timing::of(&self.samples, &request)?)
    }
}
