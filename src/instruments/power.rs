//! Switching the board's supply, and resetting it.

use std::sync::Arc;
use std::time::Duration;

use super::{Bench, Instruments, Lines};
use crate::instruments::pod::{Carrier, Rail, RailStatus};
use base::{Error, ErrorCode, Job, Result};

/// Time for the last bytes of the old run to come through the network.
const UART_SETTLE: Duration = Duration::from_millis(50);

impl Bench {
    /// With `listen`, the next read of the UART starts with what the board prints as it boots.
    pub fn reset(self: &Arc<Self>, job: &Job, width: Duration, listen: bool) -> Result<()> {
        self.settings.policy.check_halt("resetting the board")?;
        if listen && self.has_instruments() {
            let instruments = self.drive(job)?;
            self.listen_afresh(job)?;
            instruments.hold_reset(true)?;
            let quiet = self.clock.sleep(width.max(UART_SETTLE), job).and_then(|()| self.listen_afresh(job));
            // A fresh job releases the reset even if the call was cancelled.
            return self.drive(&Job::default())?.hold_reset(false).and(quiet);
        }
        if listen {
            self.listen_afresh(job)?;
        }
        if self.has_instruments() {
            return self.try_driving(job, |instruments| instruments.pulse_reset(job, width));
        }
        self.with_lines(job, |lines| lines.pulse_reset(job, width))
    }

    /// Switches the rail off for `off_time` and on again. `listen` is as for [`Bench::reset`].
    pub fn power_cycle(
        self: &Arc<Self>,
        job: &Job,
        rail: Option<Rail>,
        off_time: Duration,
        listen: bool,
    ) -> Result<()> {
        self.settings.policy.check_halt("switching the board off")?;
        let instruments = self.drive(job)?;
        // Opens the UART first, so that a failure leaves the board powered.
        let forget = || if listen { self.listen_afresh(job) } else { Ok(()) };
        forget()?;
        instruments.switch_power(rail, false, Duration::ZERO)?;
        let quiet = self.clock.sleep(off_time.max(UART_SETTLE), job).and_then(|()| forget());
        let on = self.drive(&Job::default())?.switch_power(rail, true, Duration::ZERO);
        quiet.and(on)
    }
}

impl Instruments<'_> {
    /// The rail given, else the wiring's.
    pub fn rail(&self, rail: Option<Rail>) -> Result<Rail> {
        rail.map_or_else(|| self.wiring().map(|wiring| wiring.rail), Ok)
    }

    pub fn rail_status(&self, rail: Option<Rail>) -> Result<RailStatus> {
        let ([usb, external], rail) = (self.commands.rails()?, self.rail(rail)?);
        Ok(if rail == Rail::Usb { usb } else { external })
    }

    /// With no `delay`, the rail is read back, unless the pod's USB console cannot do that.
    pub fn switch_power(&self, rail: Option<Rail>, on: bool, delay: Duration) -> Result<()> {
        if !on {
            self.bench.settings.policy.check_halt("switching the board off")?;
        }
        self.commands.switch_rail(self.rail(rail)?, on, delay)?;
        if self.carrier() == Carrier::UsbConsole {
            return Ok(());
        }
        let status = self.rail_status(rail)?;
        if delay.is_zero() && (status.on != on || (on && status.fault)) {
            let cause = if status.fault { "its fuse has tripped" } else { "it did not follow" };
            return Err(Error::new(
                ErrorCode::VerifyFailed,
                format!("rail {} was switched, but {cause}", status.efuse as u8),
            )
            .hint("Check the board for a short circuit, and the supply of the rail."));
        }
        Ok(())
    }

    pub fn hold_reset(&self, held: bool) -> Result<()> {
        if held {
            self.bench.settings.policy.check_halt("resetting the board")?;
        }
        self.doubt_reset_wire(held)?;
        self.commands.hold_reset(held)
    }

    /// Adds a note unless the wiring says that NRST is connected, which the pod cannot sense.
    pub(super) fn doubt_reset_wire(&self, is_resetting: bool) -> Result<()> {
        if is_resetting && !self.wiring()?.swd_nreset {
            self.bench.note("The wiring does not say that the reset pin is connected (swd_nreset), so the board may not have been reset.");
        }
        Ok(())
    }
}
