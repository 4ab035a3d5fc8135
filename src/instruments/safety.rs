//! Taking a pod over and leaving it. Its outputs outlive any connection, so a run that crashed leaves them live.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Bench, Instruments};
use crate::instruments::pod::{Carrier, Emulation, Feature, PodLease};
use base::lease::Lease;
use base::{ErrorCode, Job, Result};

#[derive(Default)]
pub struct Tenancy {
    /// `Some` while this process drives the pod. The lock is held while the pod is being taken over or released.
    hold: Arc<Mutex<Option<Hold>>>,
    calls: usize,
    last_call: Option<Instant>,
    notes: Vec<String>,
}

struct Hold {
    /// Against other machines, and then against other processes on this one.
    _leases: (Option<Arc<PodLease>>, Option<Lease>),
}

impl Tenancy {
    pub fn begin_call(&mut self) {
        self.calls += 1;
    }

    pub fn end_call(&mut self) {
        self.calls -= 1;
        self.last_call = Some(Instant::now());
    }

    fn idle_for(&self) -> Duration {
        self.last_call.filter(|_| self.calls == 0).map_or(Duration::ZERO, |call| call.elapsed())
    }
}

impl Bench {
    /// Returns the notes that no result has carried yet.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.tenancy.lock().notes)
    }

    pub fn note(&self, note: impl Into<String>) {
        let (note, notes) = (note.into(), &mut self.tenancy.lock().notes);
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// Makes the outputs safe and gives up the lease, if this process has driven the bench. The next call that
    /// drives takes it again.
    pub fn release(&self) -> Result<()> {
        let (job, hold) = (Job::default(), self.tenancy.lock().hold.clone());
        let mut hold = hold.lock();
        self.captures.lock().disarm();
        let Some(_held) = hold.take() else { return Ok(()) };
        let instruments = self.observe(&job)?;
        if !instruments.has_debugger() {
            instruments.pod.uart().close();
        }
        instruments.make_safe()
    }

    /// Releases the bench at exit. A failure goes to the log, since no call is left to report it.
    pub fn close(&self) {
        if let Err(cause) = self.release() {
            tracing::warn!("the outputs of {} may still be live: {cause}", self.name());
        }
        self.take_notes().iter().for_each(|note| tracing::warn!("{note}"));
    }

    pub(super) fn is_taken_over(&self) -> bool {
        let hold = self.tenancy.lock().hold.clone();
        hold.lock().is_some()
    }

    pub(super) fn take_over(self: &Arc<Self>, instruments: &Instruments, wait: Duration) -> Result<()> {
        let hold = self.tenancy.lock().hold.clone();
        let mut hold = hold.lock();
        if hold.is_some() {
            return Ok(());
        }
        let (key, since) = (format!("instruments of {}", instruments.pod.identity()), Instant::now());
        let local =
            self.is_shared.then(|| Lease::take(&key, false, "the bench tools", wait, instruments.job)).transpose()?;
        let held = Hold { _leases: (instruments.commands.lease(wait.saturating_sub(since.elapsed()))?, local) };
        instruments.make_safe()?;
        *hold = Some(held);
        if let Some(timeout) = self.settings.bench.idle_timeout.filter(|_| self.is_shared) {
            let bench = Arc::downgrade(self);
            thread::spawn(move || release_when_idle(&bench, timeout));
        }
        Ok(())
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.close();
    }
}

/// Releases the pod after `timeout` without a call, but never while a debug session goes through it.
fn release_when_idle(bench: &Weak<Bench>, timeout: Duration) {
    let mut wait = timeout;
    loop {
        thread::sleep(wait.max(Duration::from_millis(100)));
        let Some(bench) = bench.upgrade() else { return };
        let (idle, hold) = {
            let tenancy = bench.tenancy.lock();
            (tenancy.idle_for(), tenancy.hold.clone())
        };
        if hold.lock().is_none() {
            return;
        }
        wait = timeout.saturating_sub(idle);
        if wait.is_zero() && bench.observe(&Job::default()).is_ok_and(|instruments| !instruments.has_debugger()) {
            let seconds = timeout.as_secs_f64();
            bench.note(format!(
                "After {seconds} s without a call the pod was released: its pins, sensor, CAN, UART and DAC stopped."
            ));
            return bench
                .release()
                .unwrap_or_else(|cause| bench.note(format!("Its outputs may still be live: {cause}")));
        }
    }
}

impl Instruments<'_> {
    /// Stops everything that drives the board. The rails stay as they are, so that firmware is left running.
    /// If the pod refuses one step, the others still run.
    fn make_safe(&self) -> Result<()> {
        if self.carrier() == Carrier::UsbConsole {
            return Ok(());
        }
        let commands = self.commands;
        let status = commands.status()?;
        let pins = if status.has(Feature::Gpio) { commands.pins()? } else { Vec::new() };
        let owns = |prefix| pins.iter().any(|pin| pin.owner.as_ref().is_some_and(|owner| owner.starts_with(prefix)));
        if super::gpio::is_pulsing(pins.iter().map(|pin| &pin.owner)) {
            self.bench.note(super::gpio::STILL_PULSING);
        }
        let steps: [(bool, &dyn Fn() -> Result<()>); 9] = [
            (status.has(Feature::Dac), &|| self.dac_off().map(drop)),
            (owns("gpio"), &|| commands.release_pins(&[])),
            (status.has(Feature::Definitions), &|| commands.stop_defined_sensors()),
            (true, &|| {
                if commands.sensor_status()?.active { commands.stop_emulation(Emulation::Sensor) } else { Ok(()) }
            }),
            (owns("spi"), &|| commands.stop_spi()),
            (owns("gps"), &|| commands.stop_emulation(Emulation::Gps)),
            (status.has(Feature::Can), &|| self.close_can()),
            (status.has(Feature::Reset), &|| commands.hold_reset(false)),
            (true, &|| {
                pins.iter().filter(|pin| pin.pull().is_some()).try_for_each(|pin| commands.set_pull(pin.channel, false))
            }),
        ];
        for (_, step) in steps.into_iter().filter(|(is_needed, _)| *is_needed) {
            match step() {
                Err(cause) if matches!(cause.code, ErrorCode::InvalidArgument | ErrorCode::Unsupported) => {
                    self.bench.note(format!("An output could not be made safe: {cause}"));
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }
}
