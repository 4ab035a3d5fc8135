//! The EmbeddedCI BenchPod at protocol level 1. Its wire names and units stay inside this folder.

mod analog;
mod buses;
mod capture;
mod channel;
mod connection;
mod dap;
mod pins;
mod power;
mod refusal;
mod status;
mod tcp;
mod uart;
mod wiring;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

pub use analog::{AdcReading, AdcSource, DacPath, Gateware, LoopInput, LoopPoint, LoopSettings, Shape, Waveform};
pub use buses::{CanFrame, CanMode, CanStatus, Readings, SensorModel, SensorStatus, SpiSettings};
pub use capture::{Analog, ArmedCapture, Capture, CaptureRequest, Logic, Sampling, Trigger, TriggerEdge};
pub use channel::Channel;
use connection::Connection;
pub use connection::{Dial, Wire};
pub use dap::DapLink;
pub use pins::{GpioMode, PinState};
pub use power::{PowerProfile, Rail, RailStatus};
pub use status::{Feature, IoVoltage, PodStatus};
pub use tcp::address_of;
pub use uart::{Uart, UartSettings};
pub use wiring::{Direction, Role, Signal, Wiring};

use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Result};

/// One pod. The instruments and a debug session share it, so they agree on the wiring and share the one UART.
pub struct Pod {
    name: String,
    dial: Box<dyn Dial>,
    level_checked: AtomicBool,
    simulated: AtomicBool,
    chosen: Mutex<Chosen>,
    uart: Uart,
}

/// What calls have chosen. It overrides the settings until this process ends.
#[derive(Default)]
struct Chosen {
    wiring: Option<Wiring>,
    io_voltage: Option<IoVoltage>,
}

impl Pod {
    /// The pod at `host:port`. Nothing is sent yet.
    pub fn at(address: &str) -> Arc<Self> {
        static KNOWN: Mutex<Vec<Weak<Pod>>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock();
        known.retain(|pod| pod.strong_count() > 0);
        known.iter().filter_map(Weak::upgrade).find(|pod| pod.name == address).unwrap_or_else(|| {
            let pod = Self::over(address, Box::new(tcp::Address(address.into())));
            known.push(Arc::downgrade(&pod));
            pod
        })
    }

    /// A pod that is reached in some other way than TCP.
    pub fn over(name: &str, dial: Box<dyn Dial>) -> Arc<Self> {
        let (level_checked, simulated, chosen, uart) = Default::default();
        Arc::new(Self { name: name.into(), dial, level_checked, simulated, chosen, uart })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// From the pod's latest status reply.
    pub fn is_simulated(&self) -> bool {
        self.simulated.load(Ordering::Relaxed)
    }

    pub fn uart(&self) -> &Uart {
        &self.uart
    }

    pub fn commands<'a>(&'a self, job: &'a Job) -> Commands<'a> {
        Commands { pod: self, job, is_rehearsal: false }
    }

    pub fn choose_wiring(&self, wiring: Wiring) {
        self.chosen.lock().wiring = Some(wiring);
    }
}

/// The pod's commands, on behalf of one job. Each takes its own connection, so callers never wait for each other here.
#[derive(Clone, Copy)]
pub struct Commands<'a> {
    pod: &'a Pod,
    job: &'a Job,
    /// Questions are answered, but the first command that would change something fails as cancelled.
    pub is_rehearsal: bool,
}

impl Commands<'_> {
    /// The profile in force: a caller's, the user's stored one, or the defaults.
    pub fn wiring(&self, settings: &Settings) -> Result<Wiring> {
        self.check_level()?;
        if let Some(chosen) = self.pod.chosen.lock().wiring.clone() {
            return Ok(chosen);
        }
        match Wiring::stored(settings)? {
            Some(stored) => Ok(stored),
            None if self.pod.is_simulated() => Wiring::of_simulated_bench(),
            None => Ok(Wiring::default()),
        }
    }

    /// Sends a command as given, and returns each line of the reply.
    pub fn raw(&self, request: &Value) -> Result<Vec<Value>> {
        let mut connection = self.connect()?;
        connection.request(request)?;
        let mut lines = Vec::new();
        connection.chunks(self.job, Duration::ZERO, |line| {
            lines.push(line);
            refusal::check_raw_reply_length(lines.len())
        })?;
        Ok(lines)
    }

    fn dial(&self) -> Result<Connection> {
        Connection::open(&self.pod.name, &*self.pod.dial)
    }

    /// Refuses a pod at another protocol level, which would ignore our fields with no error.
    fn check_level(&self) -> Result<()> {
        if self.pod.level_checked.load(Ordering::Relaxed) { Ok(()) } else { self.status().map(drop) }
    }

    fn connect(&self) -> Result<Connection> {
        self.check_level()?;
        self.dial()
    }

    /// A command that changes nothing.
    fn ask<T: DeserializeOwned>(&self, request: Value) -> Result<T> {
        self.connect()?.ask(self.job, &request)
    }

    /// A command that changes something, so that a lost reply leaves its outcome unknown.
    fn order<T: DeserializeOwned>(&self, request: Value) -> Result<T> {
        self.check_may_change()?;
        self.connect()?.ask(self.job, &request).map_err(refusal::outcome_unknown)
    }

    fn check_may_change(&self) -> Result<()> {
        if self.is_rehearsal { Err(Error::new(ErrorCode::Cancelled, "this was a rehearsal")) } else { self.job.check() }
    }

    fn tell(&self, request: Value) -> Result<()> {
        self.order::<IgnoredAny>(request).map(drop)
    }

    fn tell_verb(&self, verb: &str) -> Result<()> {
        self.tell(json!({"cmd": verb}))
    }
}
