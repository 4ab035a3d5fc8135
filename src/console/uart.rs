//! Reads a serial port on its own thread, since the system's buffer is small and the probe's worker may be busy.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Console, Source};
use crate::serial::{Serial, SerialChoice};
use base::{Error, ErrorCode, Job, Result};

const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UartOptions {
    pub port: SerialChoice,
    pub baud: u32,
}

pub(super) struct Uart {
    pub options: UartOptions,
    /// The port's handle for writing, or why it is not open.
    port: Arc<Mutex<Result<Serial>>>,
    job: Job,
    thread: Option<JoinHandle<()>>,
}

impl Uart {
    /// Tries to open the port before returning. A port that is unplugged later is reopened when it comes back.
    pub fn start(options: UartOptions, console: Console) -> Self {
        let port = Arc::new(Mutex::new(Serial::open(&options.port, options.baud)));
        let job = Job::default();
        let thread = port.lock().is_ok().then(|| {
            let (options, port, job) = (options.clone(), port.clone(), job.clone());
            std::thread::spawn(move || keep_reading(&options, &port, &console, &job))
        });
        Self { options, port, job, thread }
    }

    /// The open port's name.
    pub fn name(&self) -> Result<String> {
        self.port.lock().as_ref().map(|port| port.name().into()).map_err(Error::clone)
    }

    pub fn write(&self, bytes: &[u8]) -> Result<usize> {
        self.port.lock().as_mut().map_err(|cause| cause.clone())?.write(bytes)
    }
}

impl Drop for Uart {
    fn drop(&mut self) {
        self.job.cancel();
        // Joining the thread closes the port before anyone opens it again.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn keep_reading(options: &UartOptions, port: &Mutex<Result<Serial>>, console: &Console, job: &Job) {
    while let Err(cause) = read_until_lost(port, console, job) {
        console.warn(&format!("{cause}. It will be opened again when it is back"));
        *port.lock() = Err(Error::new(ErrorCode::ConsoleUnavailable, cause.message).hint("Check its cable."));
        loop {
            if job.sleep(BETWEEN_ATTEMPTS).is_err() {
                return;
            }
            if let Ok(again) = Serial::open(&options.port, options.baud) {
                console.mark(&format!("{} is back", again.name()));
                *port.lock() = Ok(again);
                break;
            }
        }
    }
}

fn read_until_lost(port: &Mutex<Result<Serial>>, console: &Console, job: &Job) -> Result<()> {
    let mut reading = port.lock().as_ref().map_err(Error::clone)?.try_clone()?;
    let mut stream = console.stream(Source::Uart(0));
    let mut buffer = [0; 4096];
    while !job.is_cancelled() {
        let count = reading.read(&mut buffer)?;
        stream.push(&buffer[..count]);
    }
    Ok(())
}
