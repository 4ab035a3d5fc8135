//! The instruments around a board, for tests. Units are volts, amperes and hertz.
//!
//! ```no_run
//! use stm32_mcp::hil;
//!
//! fn reports_overheating() -> hil::Result {
//!     let board = hil::board()?;
//!     let bench = board.bench()?;
//!     let sensor = bench.sensor("bmp280")?;
//!     board.boot()?;
//!
//!     sensor.set("temperature_c", 80.0)?;
//!     bench.pin("ALARM")?.expect_high()
//! }
//! ```

mod analog;
mod buses;
mod capture;
mod pin;

use std::sync::Arc;
use std::time::Duration;

pub use analog::Wave;
pub use buses::{Can, Gps, Sensor};
pub use capture::{Capture, I2cMessage, Recorder, Recording};
pub use pin::Pin;

use super::{Board, Result};
use crate::instruments::{self, Instruments};
use crate::ops::instruments::BenchSlot;
use base::{Job, text};

/// How often a wait checks whether the firmware has crashed.
const WAIT_SLICE: Duration = Duration::from_millis(50);
const OFF_TIME: Duration = Duration::from_millis(300);
const RESET_TIME: Duration = Duration::from_millis(100);

impl Board {
    /// The bench that `STM32_MCP_BENCH` names, else the one that the board's probe is part of.
    ///
    /// A plain probe has only a reset line and a UART. Using an instrument that is missing is a failure.
    pub fn bench(&self) -> Result<Bench<'_>> {
        let settings = Arc::new(self.settings().clone());
        let inner = BenchSlot::default().get(None, &settings, std::slice::from_ref(self.session()))?;
        let bench = Bench { board: self, inner, job: Job::default() };
        if bench.inner.has_instruments() {
            // Outputs that a killed test run left on are stopped before the firmware starts.
            bench.with(|_| Ok(()))?;
        }
        Ok(bench)
    }
}

/// A board's instruments. Their outputs are made safe when this is made, and again when it is dropped.
pub struct Bench<'a> {
    board: &'a Board,
    inner: Arc<instruments::Bench>,
    job: Job,
}

/// What a board drew from its supply.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Consumption {
    /// The mean current.
    pub mean_amperes: f64,
    /// The highest current.
    pub peak_amperes: f64,
    /// The mean supply voltage.
    pub volts: f64,
    /// The energy.
    pub joules: f64,
}

impl Bench<'_> {
    /// Switches the board's supply on or off.
    pub fn set_power(&self, on: bool) -> Result {
        self.with(|instruments| instruments.switch_power(None, on, Duration::ZERO))?;
        if on { self.reconnect() } else { Ok(()) }
    }

    /// Switches the board off and on. [`Bench::expect_uart`] then starts with what it prints as it boots.
    pub fn power_cycle(&self) -> Result {
        self.inner.power_cycle(&self.job, None, OFF_TIME, true)?;
        self.reconnect()
    }

    /// Pulses the reset line. [`Bench::expect_uart`] then starts with what the board prints as it boots.
    pub fn reset(&self) -> Result {
        Ok(self.inner.reset(&self.job, RESET_TIME, true)?)
    }

    /// Measures the supply for this long, in steps of 100 µA.
    pub fn measure_power(&self, duration: Duration) -> Result<Consumption> {
        let profile =
            self.with(|instruments| instruments.commands.measure_power(instruments.rail(None)?, 500.0, duration, 0))?;
        Ok(Consumption {
            mean_amperes: profile.avg_current,
            peak_amperes: profile.peak_current,
            volts: profile.avg_voltage,
            joules: profile.energy,
        })
    }

    /// Sends exactly this text to the board's UART.
    pub fn send_uart(&self, text: &str) -> Result {
        Ok(self.inner.write_uart(&self.job, text.as_bytes())?)
    }

    /// Waits for a regular expression on the UART, and returns the unread text through the line that matches.
    pub fn expect_uart(&self, pattern: &str) -> Result<String> {
        let (regex, timeout) = (text::pattern(pattern)?, self.board.timeout());
        let has_stopped = || self.board.session().status().is_over();
        let heard = self.inner.read_uart(&self.job, Some(&regex), timeout, has_stopped)?;
        if heard.matched == Some(true) {
            return Ok(heard.text);
        }
        let start = heard.text.floor_char_boundary(heard.text.len().saturating_sub(crate::limits::BENCH_TEXT_BYTES));
        Err(self
            .board
            .not_seen(&format!("`{}` on the UART after {:?}", pattern.escape_debug(), &heard.text[start..]), timeout))
    }

    fn with<T>(&self, work: impl FnOnce(&Instruments) -> base::Result<T>) -> Result<T> {
        Ok(work(&self.inner.drive(&self.job)?)?)
    }

    /// Repeats `attempt` with a short timeout until it has a result, the firmware stops or time is up.
    fn wait_for<T>(
        &self,
        what: &str,
        attempt: impl Fn(&Instruments, Duration) -> base::Result<Option<T>>,
    ) -> Result<T> {
        let timeout = self.board.timeout();
        let deadline = self.board.session().clock().unhurried_deadline(timeout);
        loop {
            let is_last = deadline.has_passed() || self.board.session().status().is_over();
            match self.with(|instruments| attempt(instruments, WAIT_SLICE))? {
                Some(found) => return Ok(found),
                None if is_last => return Err(self.board.not_seen(what, timeout)),
                None => {}
            }
        }
    }

    /// The debug port lost power too, so the first access may fail before the session reconnects.
    fn reconnect(&self) -> Result {
        let touch = || self.board.read_memory(0x0800_0000, 4).map(drop);
        touch().or_else(|_| touch())
    }
}
