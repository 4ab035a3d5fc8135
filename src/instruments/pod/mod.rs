//! The EmbeddedCI BenchPod, at levels 1 and 2 of its protocol. Its wire names and units stay inside this folder.

mod analog;
mod can;
mod capture;
mod channel;
mod connection;
mod control_loop;
mod dap;
mod lease;
mod level2;
mod link;
mod pins;
mod power;
mod recordings;
mod refusal;
mod sensors;
mod spi;
mod status;
mod stored;
mod uart;
mod wiring;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

pub use analog::{
    AdcReading, AdcSource, AnalogPath, DacLevel, DacPath, Gateware, LoadedGateware, Playback, Played, Shape, Waveform,
};
pub use can::{CanFrame, CanMode, CanStatus};
pub use capture::{Analog, ArmedCapture, Capture, CaptureRequest, Logic, Sampling, Trigger, TriggerEdge};
pub use channel::Channel;
use connection::Connection;
pub use connection::{Dial, Wire};
pub use control_loop::{InputMap, LoopCodes, LoopFeed, LoopInput, LoopSource, LoopState};
pub use dap::DapLink;
pub use lease::PodLease;
pub use link::{Build, BuildQuery, Cloud, Place, Reach, consoles, discover, saved_connection};
use link::{Link, Route, Traffic};
pub use pins::{GpioMode, PinState};
pub use power::{PowerProfile, Rail, RailStatus};
pub use recordings::{Entry, Library, Recording};
pub use sensors::{Definition, Emulation, GpsFix, GpsSettings, Readings, SensorModel, SensorStatus};
pub use spi::{FlashChip, Spi, SpiSettings};
pub use status::{Feature, IoVoltage, PodStatus};
pub use stored::{Calibrating, Calibration, CalibrationPart, LanTls};
pub use uart::{Uart, UartSettings};
pub use wiring::{Direction, Role, Signal, Wiring};

use crate::settings::Settings;
use base::{Error, ErrorCode, Job, Result, variable};

/// How long a pod may take, beyond any wait that the command asks for, unless the operator says otherwise.
const PATIENCE: Duration = Duration::from_secs(30);

/// One pod. The instruments and a debug session share it, so they agree on the wiring and share the one UART.
pub struct Pod {
    identity: String,
    link: Arc<Link>,
    lease: lease::Shared,
    level_checked: AtomicBool,
    simulated: AtomicBool,
    takes_definitions: AtomicBool,
    /// The profile that the cloud has for this pod, once it has been asked.
    cloud_wiring: Mutex<Option<Option<Wiring>>>,
    chosen: Mutex<Chosen>,
    uart: Uart,
}

/// What carries the commands to a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Carrier {
    Tcp,
    Tls,
    UsbNetwork,
    UsbConsole,
    Cloud,
}

/// What calls have chosen. It overrides the settings until this process ends.
#[derive(Default)]
struct Chosen {
    wiring: Option<Wiring>,
    io_voltage: Option<IoVoltage>,
}

impl Pod {
    /// Nothing is sent yet.
    pub fn at(reach: &Reach, settings: &Settings) -> Result<Arc<Self>> {
        static KNOWN: Mutex<Vec<(String, Weak<Pod>)>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock();
        known.retain(|(_, pod)| pod.strong_count() > 0);
        if let Some(pod) = known.iter().filter(|(known, _)| *known == reach.identity).find_map(|(_, pod)| pod.upgrade())
        {
            return Ok(pod);
        }
        let link = Link::new(&reach.name.to_string(), reach.route()?, settings.bench.timeout.unwrap_or(PATIENCE));
        let pod = Self::new(&reach.identity, link);
        known.push((reach.identity.clone(), Arc::downgrade(&pod)));
        Ok(pod)
    }

    /// A pod at the end of any byte stream.
    pub fn over(name: &str, dial: Box<dyn Dial>) -> Arc<Self> {
        Self::new(name, Link::new(name, Route::Direct(dial), PATIENCE))
    }

    fn new(identity: &str, link: Link) -> Arc<Self> {
        let (lease, level_checked, simulated, takes_definitions, cloud_wiring, chosen, uart) = Default::default();
        let (identity, link) = (identity.into(), Arc::new(link));
        Arc::new(Self {
            identity,
            link,
            lease,
            level_checked,
            simulated,
            takes_definitions,
            cloud_wiring,
            chosen,
            uart,
        })
    }

    /// As it was asked for.
    pub fn name(&self) -> &str {
        &self.link.name
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    pub fn carrier(&self) -> Carrier {
        match &self.link.route {
            Route::Lan(lan) if lan.is_on_usb() => Carrier::UsbNetwork,
            Route::Lan(lan) if lan.uses_tls() => Carrier::Tls,
            Route::Direct(_) | Route::Lan(_) => Carrier::Tcp,
            Route::Console(_) => Carrier::UsbConsole,
            Route::Cloud(_) => Carrier::Cloud,
        }
    }

    /// Whether this process holds the cloud's or the pod's lease.
    pub fn is_leased(&self) -> bool {
        self.link.lease.lock().is_some()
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
    /// The profile in force: a caller's, the user's file, the cloud's, or the defaults.
    pub fn wiring(&self, settings: &Settings) -> Result<Wiring> {
        self.check_level()?;
        if let Some(chosen) = self.pod.chosen.lock().wiring.clone() {
            return Ok(chosen);
        }
        match Wiring::stored(settings)?.map_or_else(|| self.wiring_in_cloud(), |stored| Ok(Some(stored)))? {
            Some(stored) => Ok(stored),
            None if self.pod.is_simulated() => Wiring::of_simulated_bench(),
            None => Ok(Wiring::default()),
        }
    }

    /// The account that goes with this pod. A simulated pod that is not reached through the cloud has none.
    pub fn account(&self) -> Result<Option<Arc<Cloud>>> {
        self.check_level()?;
        match &self.pod.link.route {
            Route::Cloud(pod) => Ok(Some(pod.cloud.clone())),
            _ => (!self.pod.is_simulated() && Cloud::has_user()).then(Cloud::account).transpose(),
        }
    }

    /// Stores the profile in the cloud, and returns false if the pod is not reached through that.
    pub fn save_wiring_in_cloud(&self, wiring: &Wiring) -> Result<bool> {
        let Route::Cloud(pod) = &self.pod.link.route else { return Ok(false) };
        pod.cloud.save_wiring(&pod.id()?, &wiring.fields().into()).map(|()| true)
    }

    /// A failure is not passed over, since the default pins may be wired to something else.
    fn wiring_in_cloud(&self) -> Result<Option<Wiring>> {
        let mut fetched = self.pod.cloud_wiring.lock();
        if let Some(wiring) = &*fetched {
            return Ok(wiring.clone());
        }
        let is_local = variable(&["BENCHPOD_WIRING_SOURCE"]).is_some_and(|source| source.trim() == "local");
        let Some(cloud) = self.account()?.filter(|_| !is_local) else { return Ok(None) };
        let fetch = || {
            let id = match &self.pod.link.route {
                Route::Cloud(pod) => Some(pod.id()?),
                Route::Console(_) => None,
                _ => match self.ask::<Value>(json!({"cmd": "cloud_status"})) {
                    Err(unknown) if unknown.code == ErrorCode::Unsupported => None,
                    status => status?["device_id"].as_str().map(String::from),
                },
            };
            let profile = id.filter(|id| !id.is_empty()).map(|id| cloud.wiring_of(&id)).transpose()?.flatten();
            profile.map(Wiring::from_cloud).transpose()
        };
        let wiring = fetch().map_err(|error| {
            let hint = format!("{} To do without it, give a profile, or set BENCHPOD_WIRING_SOURCE=local.", error.hint);
            error.context("reading the pod's wiring from the cloud").hint(hint)
        })?;
        Ok(fetched.insert(wiring).clone())
    }

    /// Sends a command as given, and returns each line of the reply.
    pub fn raw(&self, request: &Value) -> Result<Vec<Value>> {
        let mut connection = self.connect(Traffic::Commands)?;
        connection.request_as_given(request)?;
        let mut lines = Vec::new();
        connection.chunks(self.job, Duration::ZERO, |line| {
            lines.push(line);
            refusal::check_raw_reply_length(lines.len())
        })?;
        Ok(lines)
    }

    /// Refuses a pod at an unknown protocol level, which would ignore our fields with no error.
    fn check_level(&self) -> Result<()> {
        if self.pod.level_checked.load(Ordering::Relaxed) { Ok(()) } else { self.status().map(drop) }
    }

    fn connect(&self, traffic: Traffic) -> Result<Connection> {
        self.check_level()?;
        self.pod.link.open(traffic)
    }

    /// A command that changes nothing.
    fn ask<T: DeserializeOwned>(&self, request: Value) -> Result<T> {
        self.check_level()?;
        T::deserialize(self.pod.link.ask(self.job, &request, false)?).map_err(connection::garbled)
    }

    /// A command that changes something, so that a lost reply leaves its outcome unknown.
    fn order<T: DeserializeOwned>(&self, request: Value) -> Result<T> {
        self.check_may_change()?;
        self.check_level()?;
        let data = self.pod.link.ask(self.job, &request, true)?;
        T::deserialize(data).map_err(|cause| refusal::outcome_unknown(connection::garbled(cause)))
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
