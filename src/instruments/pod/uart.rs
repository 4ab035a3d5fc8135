//! The pod's one UART: a connection of raw bytes, read in the background so that nothing is missed between calls.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::connection::Connection;
use super::link::Traffic;
use super::{Channel, Commands, Role, Wire, Wiring};
use crate::limits;
use base::{Error, ErrorCode, Means, Result};

/// `rx` is the pin that the pod listens on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct UartSettings {
    pub rx: Channel,
    pub tx: Channel,
    pub baud: u32,
}

impl UartSettings {
    pub fn of(wiring: &Wiring) -> Result<Self> {
        Ok(Self { rx: wiring.role(Role::UartRx)?, tx: wiring.role(Role::UartTx)?, baud: wiring.uart_baud })
    }
}

/// Received bytes are kept when the UART is closed and opened again. Each reader has its own position.
#[derive(Default)]
pub struct Uart {
    proxy: Mutex<Option<Proxy>>,
    log: Arc<Mutex<Log>>,
}

#[derive(Default)]
struct Log {
    bytes: VecDeque<u8>,
    forgotten: u64,
    /// A connection to a pod in this process, which readers empty themselves so that they miss nothing sent so far.
    direct: Option<Connection>,
}

impl Log {
    fn append(&mut self, bytes: Vec<u8>) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(limits::POD_UART_KEPT_BYTES);
        self.bytes.drain(..excess);
        self.forgotten += excess as u64;
    }

    fn catch_up(&mut self) {
        let Some(mut connection) = self.direct.take() else { return };
        let is_open = connection.wire.receive(&mut connection.unread).is_ok();
        self.append(std::mem::take(&mut connection.unread));
        self.direct = is_open.then_some(connection);
    }
}

struct Proxy {
    settings: UartSettings,
    wire: Arc<dyn Wire>,
    stop: Arc<AtomicBool>,
    /// None for a pod in this process.
    reader: Option<JoinHandle<()>>,
    log: Arc<Mutex<Log>>,
    /// How many `+` the bytes sent so far end with.
    pluses: usize,
}

impl Uart {
    /// `None` while it is closed, or once the pod has hung up.
    pub fn settings(&self) -> Option<UartSettings> {
        self.proxy.lock().as_ref().filter(|proxy| proxy.is_alive()).map(|proxy| proxy.settings)
    }

    pub fn check_open(&self) -> Result<()> {
        self.settings().map(drop).ok_or_else(closed)
    }

    /// The number of bytes received so far.
    pub fn end(&self) -> u64 {
        let mut log = self.log.lock();
        log.catch_up();
        log.forgotten + log.bytes.len() as u64
    }

    /// The bytes from `place` on, and where they start, which is later if some are no longer kept.
    pub fn since(&self, place: u64) -> (u64, Vec<u8>) {
        let mut log = self.log.lock();
        log.catch_up();
        let skipped = place.saturating_sub(log.forgotten).min(log.bytes.len() as u64);
        (log.forgotten + skipped, log.bytes.range(skipped as usize..).copied().collect())
    }

    pub fn close(&self) {
        *self.proxy.lock() = None;
    }
}

impl Commands<'_> {
    /// Does nothing if it is already open with these settings.
    pub fn open_uart(&self, settings: UartSettings) -> Result<()> {
        let baud = settings.baud;
        if !Wiring::BAUD_RATES.contains(&baud) {
            return Err(Error::invalid_argument(format!("{baud} baud is outside {:?}", Wiring::BAUD_RATES)));
        }
        self.check_may_change()?;
        let mut proxy = self.pod.uart.proxy.lock();
        if !proxy.as_ref().is_some_and(|open| open.is_alive() && open.settings == settings) {
            *proxy = None;
            *proxy = Some(self.start_proxy(settings)?);
        }
        Ok(())
    }

    pub fn write_uart(&self, bytes: &[u8]) -> Result<()> {
        let mut slot = self.pod.uart.proxy.lock();
        let proxy = slot.as_mut().filter(|proxy| proxy.is_alive()).ok_or_else(closed)?;
        let lost = |cause| Error::new(ErrorCode::OutcomeUnknown, format!("lost the pod's UART while writing: {cause}"));
        proxy.wire.send(bytes).map_err(lost)?;
        proxy.pluses = bytes.iter().fold(proxy.pluses, |pluses, byte| if *byte == b'+' { pluses + 1 } else { 0 });
        if proxy.pluses == 3 {
            // `+++` and a second of silence turn the connection back into one that takes commands.
            let settings = proxy.settings;
            thread::sleep(Duration::from_millis(120));
            *slot = None;
            *slot = Some(self.start_proxy(settings)?);
        }
        Ok(())
    }

    fn start_proxy(&self, settings: UartSettings) -> Result<Proxy> {
        let UartSettings { rx, tx, baud } = settings;
        let mut connection = self.connect(Traffic::Uart)?;
        connection
            .ask::<IgnoredAny>(self.job, &json!({"cmd": "uart_proxy_start", "rx": rx, "tx": tx, "baud": baud}))?;
        let (wire, log, stop) = (connection.wire.clone(), self.pod.uart.log.clone(), Arc::new(AtomicBool::new(false)));
        if wire.is_in_process() {
            log.lock().direct = Some(connection);
            return Ok(Proxy { settings, wire, stop, reader: None, log, pluses: 0 });
        }
        let (stopped, filled) = (stop.clone(), log.clone());
        let reader = thread::Builder::new()
            .name("pod uart".into())
            .spawn(move || listen(connection, &filled, &stopped))
            .map_err(|cause| Error::new(ErrorCode::Internal, format!("cannot start a thread: {cause}")))?;
        Ok(Proxy { settings, wire, stop, reader: Some(reader), log, pluses: 0 })
    }
}

fn closed() -> Error {
    Error::new(ErrorCode::ConsoleUnavailable, "the pod's UART is closed").hint_by(Means::OpenUart, "Open it.")
}

fn listen(mut connection: Connection, log: &Mutex<Log>, stop: &AtomicBool) {
    loop {
        log.lock().append(std::mem::take(&mut connection.unread));
        if stop.load(Ordering::Relaxed) || connection.wire.receive(&mut connection.unread).is_err() {
            return connection.close();
        }
    }
}

impl Proxy {
    fn is_alive(&self) -> bool {
        let mut log = self.log.lock();
        log.catch_up();
        log.direct.is_some() || self.reader.as_ref().is_some_and(|reader| !reader.is_finished())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        // The pins are free once the reader has closed the connection. Its panic would have been reported already.
        let _ = self.reader.take().map(JoinHandle::join);
        let mut log = self.log.lock();
        log.catch_up();
        log.direct.take().iter_mut().for_each(Connection::close);
    }
}
