//! What every bench has: a reset line and a UART.

use std::sync::Arc;
use std::time::Duration;

use super::{Bench, Instruments, Provider};
use crate::instruments::pod::{Role, UartSettings};
use base::{Job, Result};

pub struct Received {
    pub bytes: Vec<u8>,
    /// The position for the next read.
    pub place: u64,
    /// Bytes that were discarded before they could be read.
    pub dropped: u64,
}

pub trait Lines: Send + Sync {
    fn name(&self) -> String;
    fn pulse_reset(&self, job: &Job, width: Duration) -> Result<()>;
    /// Makes sure that the UART is being listened to.
    fn listen(&self, job: &Job) -> Result<()>;
    fn received_since(&self, place: u64) -> Result<Received>;
    fn send(&self, job: &Job, bytes: &[u8]) -> Result<()>;
}

impl Bench {
    pub(super) fn with_lines<T>(self: &Arc<Self>, job: &Job, work: impl FnOnce(&dyn Lines) -> Result<T>) -> Result<T> {
        match &self.provider {
            Provider::Pod(_) => work(&self.drive(job)?),
            Provider::Probe(lines) => work(&**lines),
        }
    }
}

impl Instruments<'_> {
    /// A setting that is `None` keeps its value if the UART is open, and otherwise comes from the wiring.
    pub fn open_uart(&self, rx: Option<&str>, tx: Option<&str>, baud: Option<u32>) -> Result<()> {
        let (wiring, open) = (self.wired()?, self.uart());
        let pin = |name: Option<&str>, present, role| match (name, present) {
            (None, Some(pin)) => Ok(pin),
            _ => wiring.pin_or(name, role),
        };
        self.commands.open_uart(UartSettings {
            rx: pin(rx, open.map(|open| open.rx), Role::UartRx)?,
            tx: pin(tx, open.map(|open| open.tx), Role::UartTx)?,
            baud: baud.or(open.map(|open| open.baud)).unwrap_or(wiring.uart_baud),
        })
    }

    pub fn uart(&self) -> Option<UartSettings> {
        self.pod.uart().settings()
    }

    pub fn close_uart(&self) {
        self.pod.uart().close();
    }
}

impl Lines for Instruments<'_> {
    fn name(&self) -> String {
        self.pod.name().into()
    }

    fn pulse_reset(&self, _: &Job, width: Duration) -> Result<()> {
        self.doubt_reset_wire(true)?;
        self.commands.pulse_reset(width)
    }

    fn listen(&self, _: &Job) -> Result<()> {
        if self.uart().is_some() { Ok(()) } else { self.open_uart(None, None, None) }
    }

    fn received_since(&self, place: u64) -> Result<Received> {
        self.pod.uart().check_open()?;
        let (start, bytes) = self.pod.uart().since(place);
        Ok(Received { place: start + bytes.len() as u64, dropped: start.saturating_sub(place), bytes })
    }

    fn send(&self, _: &Job, bytes: &[u8]) -> Result<()> {
        self.commands.write_uart(bytes)
    }
}
