//! The CAN node and the SPI master.

use std::collections::VecDeque;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::Instruments;
use crate::instruments::pod::{CanFrame, CanMode, CanStatus, Role, Spi, SpiSettings};
use crate::limits;
use base::{Error, ErrorCode, Job, Means, Result};

const CAN_POLL: Duration = Duration::from_millis(5);
/// This many reads empty the pod's queue of CAN frames.
const CAN_READS_PER_POLL: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct SpiRequest<'a> {
    /// SCK, MOSI, MISO and CS, each the wiring's if it is left out.
    pub pins: [Option<&'a str>; 4],
    pub hz: u32,
    pub mode: u8,
    /// The board is held in reset meanwhile, so that its own master leaves the bus alone.
    pub holds_reset: bool,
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

    /// Gathers frames for the whole of `time`, or until there are `most`.
    pub fn collect_can(&self, most: usize, time: Duration) -> Result<Vec<ReceivedFrame>> {
        let (deadline, mut frames) = (self.bench.clock.deadline(time), Vec::new());
        loop {
            frames.extend(self.receive_can(None, most - frames.len(), deadline.remaining())?);
            if frames.len() >= most || deadline.has_passed() {
                return Ok(frames);
            }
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

    /// One transfer as the bus's master. Returns what came back, and the clock rate achieved.
    pub fn transfer_spi(&self, request: SpiRequest, bytes: &[u8]) -> Result<(Vec<u8>, u32)> {
        if bytes.is_empty() {
            return Err(Error::invalid_argument("a transfer has one byte or more"));
        }
        if bytes.len() > limits::MAX_SPI_BYTES {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("a transfer has at most {} bytes", limits::MAX_SPI_BYTES),
            ));
        }
        self.with_spi(request, |spi| Ok((spi.transfer(bytes)?, spi.hz)))
    }

    /// Makes the pod the bus's master for the length of `work`.
    pub fn with_spi<T>(&self, request: SpiRequest, work: impl FnOnce(&Spi) -> Result<T>) -> Result<T> {
        let SpiRequest { pins: [sck, mosi, miso, cs], hz, mode, holds_reset } = request;
        if !matches!(mode, 0 | 3) || !(190_000..=6_000_000).contains(&hz) {
            return Err(Error::invalid_argument("the pod's SPI has mode 0 or 3, at 190000 to 6000000 Hz"));
        }
        let wiring = self.wired()?;
        let settings = SpiSettings {
            sck: wiring.pin_or(sck, Role::SpiSclk)?,
            mosi: wiring.pin_or(mosi, Role::SpiMosi)?,
            miso: wiring.pin_or(miso, Role::SpiMiso)?,
            cs: wiring.pin_or(cs, Role::SpiCs)?,
            hz,
            mode,
        };
        let releases_reset = holds_reset && !self.commands.is_reset_held()?;
        if releases_reset {
            self.hold_reset(true)?;
        }
        let outcome = self.commands.with_spi(&settings, work);
        if releases_reset {
            // A fresh job releases the reset even if the call was cancelled.
            self.pod.commands(&Job::default()).hold_reset(false)?;
        }
        outcome.map_err(|error| match error.code {
            ErrorCode::PinConflict | ErrorCode::DeviceBusy if self.has_debugger() => error.hint_by(
                Means::Disconnect,
                "The pod's SPI master and SWD share one engine: first end the debug session.",
            ),
            _ => error,
        })
    }
}
