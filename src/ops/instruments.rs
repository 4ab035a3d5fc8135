//! Which bench goes with the board, and the bench's work that involves the user's files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;

use super::output::OutputFile;
use crate::console::{Cursor, Filter, Source};
use crate::instruments::pod::{self, Build, BuildQuery, Cloud, Place};
use crate::instruments::{Bench, Lines, Received, SpiRequest};
use crate::limits;
use crate::probe::{ProbeName, simulator};
use crate::session::SessionHandle;
use crate::settings::{BenchSettings, Settings};
use base::{Error, ErrorCode, Job, Means, Result, files};

/// Names the reset line and UART of the debug session's probe.
const PROBE: &str = "probe";
const UART: Source = Source::Uart(0);
const BUILDS_FOLDER: &str = "bench-builds";
const SEND_TIMEOUT: Duration = Duration::from_secs(30);

/// The one bench of a server or a test: the one that the operator named, else what the debug probe is part of.
#[derive(Default)]
pub struct BenchSlot(Mutex<Slot>);

#[derive(Default)]
struct Slot {
    /// What a caller asked for. It holds until a caller asks for another.
    asked: Option<String>,
    /// The bench in use, and what tells it from any other.
    open: Option<(String, Arc<Bench>)>,
}

impl BenchSlot {
    /// `asked` is `sim`, `probe`, or a pod that a caller may name. A bench that is left is made safe.
    pub fn get(&self, asked: Option<&str>, settings: &Arc<Settings>, sessions: &[SessionHandle]) -> Result<Arc<Bench>> {
        let mut slot = self.0.lock();
        let named = asked.or(slot.asked.as_deref()).or(settings.bench.connection.as_deref());
        let name = match (named, sessions, &slot.open) {
            (Some(name), ..) if name.eq_ignore_ascii_case(PROBE) => ProbeName::Usb(None),
            (Some(name), ..) => ProbeName::choose(Some(&BenchSettings::probe_of(name)), settings)?,
            (None, [session], _) => ProbeName::parse(session.probe_name().ok_or_else(no_bench)?)?,
            (None, _, Some((_, bench))) if bench.has_instruments() => return Ok(bench.clone()),
            (None, ..) => ProbeName::choose(None, settings)?,
        };
        type Open<'a> = Box<dyn FnOnce() -> Result<Arc<Bench>> + 'a>;
        let (identity, open): (String, Open) = match (&name, sessions) {
            (ProbeName::Pod(place), _) => {
                let reach = place.find()?;
                (reach.identity.clone(), Box::new(move || Bench::pod(settings.clone(), &reach)))
            }
            (ProbeName::Sim(label), _) => {
                let board = simulator::plugged_in_or_new(label, settings.device.as_deref())?;
                (format!("{label} {}", board.device()), Box::new(move || Ok(board.bench(settings.clone()))))
            }
            (_, [session]) => {
                (session.id().into(), Box::new(|| Ok(Bench::of_probe(settings.clone(), session.clone()))))
            }
            (_, []) => return Err(no_bench()),
            _ => {
                return Err(Error::new(ErrorCode::ProbeAmbiguous, "several debug sessions could be the bench")
                    .hint("Close all but one."));
            }
        };
        let bench = match &slot.open {
            Some((kept, bench)) if *kept == identity => bench.clone(),
            _ => open()?,
        };
        slot.asked = asked.map(String::from).or(slot.asked.take());
        slot.open = Some((identity, bench.clone()));
        Ok(bench)
    }

    /// Makes the bench's outputs safe, even if a call that was cancelled still holds it.
    pub fn close(&self) {
        let open = self.0.lock().open.take();
        open.iter().for_each(|(_, bench)| bench.close());
    }
}

fn no_bench() -> Error {
    Error::new(ErrorCode::BenchUnavailable, "there is no bench").hint_by(
        Means::SetUpBench,
        "Start the server with --bench HOST for a BenchPod, open a debug session to use the probe's reset line and \
         UART, or choose the connection \"sim\".",
    )
}

#[derive(Serialize, JsonSchema)]
pub struct FoundPod {
    /// What names it as a bench.
    connection: String,
    /// Where a saved pod is, or what one on the LAN calls itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    online: Option<bool>,
}

/// The pods that announce themselves on the LAN, or else the saved one and those on USB and in the cloud. Also says
/// why the cloud's are missing.
pub fn find_pods(on_lan: bool, job: &Job) -> Result<(Vec<FoundPod>, Vec<String>)> {
    let found = |connection: String, name| FoundPod { connection, name, online: None };
    if on_lan {
        return Ok((
            pod::discover(job)?.into_iter().map(|pod| found(pod.address, Some(pod.name))).collect(),
            Vec::new(),
        ));
    }
    let mut pods = Vec::from_iter(pod::saved_connection()?.map(|saved| found(Place::Saved.to_string(), Some(saved))));
    pods.extend(pod::consoles().into_iter().map(|port| found(Place::Usb(None).to_string(), Some(port))));
    match Cloud::account().and_then(|cloud| cloud.devices()) {
        Ok(devices) => {
            let in_cloud =
                |name, online| FoundPod { online: Some(online), ..found(Place::Cloud(name).to_string(), None) };
            pods.extend(devices.into_iter().map(|device| in_cloud(device.name, device.online)));
            Ok((pods, Vec::new()))
        }
        Err(cause) => Ok((pods, vec![format!("No cloud pod is listed: {cause}.")])),
    }
}

/// Puts a file of a build that was uploaded to the cloud into the first root.
pub fn download_build(query: &BuildQuery, settings: &Settings) -> Result<(Build, PathBuf)> {
    settings.policy.check_change("downloading a build")?;
    if query.is_empty() {
        return Err(Error::invalid_argument("give `build`, or `repo` and `ref`"));
    }
    let (build, bytes) = Cloud::account()?.download_build(query)?;
    let name = Cloud::quoted(&format!("{}-{}", build.job_id, build.name.rsplit('/').next().unwrap_or_default()));
    let folder = settings.roots.writable(BUILDS_FOLDER)?;
    std::fs::create_dir_all(&folder).map_err(|cause| Error::io("create", &folder, &cause))?;
    let file = OutputFile::new(&folder.join(name), &[], true, settings)?;
    file.write(&bytes).map(|_| (build, file.path))
}

pub fn load_spi_image(path: &Path, settings: &Settings) -> Result<Vec<u8>> {
    let bytes = files::read(&settings.roots.readable(path)?, limits::MAX_SPI_FLASH_BYTES)?;
    let is_hex = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("hex"));
    if bytes.is_empty() || is_hex || path.extension().is_some_and(|extension| extension == "elf") {
        return Err(Error::new(ErrorCode::InvalidImage, format!("{} is not an image of raw bytes", path.display()))
            .hint("Give a .bin file, such as objcopy -O binary makes."));
    }
    Ok(bytes)
}

/// Returns the bytes, unless they go to `file`.
pub fn read_spi_flash(
    bench: &Arc<Bench>,
    request: SpiRequest,
    address: usize,
    length: usize,
    file: Option<&Path>,
    settings: &Settings,
    job: &Job,
) -> Result<Option<Vec<u8>>> {
    if file.is_none() && length > limits::MAX_SHOWN_SPI_BYTES {
        return Err(Error::invalid_argument(format!("more than {} bytes need a `file`", limits::MAX_SHOWN_SPI_BYTES)));
    }
    let file = file.map(|file| OutputFile::new(file, &[], false, settings)).transpose()?;
    let bytes = bench.try_driving(job, |pod| pod.with_spi(request, |spi| spi.read_flash(address, length)))?;
    let Some(file) = file else { return Ok(Some(bytes)) };
    if let Some(backup) = file.write(&bytes)? {
        bench.note(format!("The file that was replaced is kept as {}.", settings.roots.display(&backup)));
    }
    Ok(None)
}

/// The session already has the probe's serial port open, so its text comes from the console.
impl Lines for SessionHandle {
    fn name(&self) -> String {
        self.probe_name().unwrap_or_default().into()
    }

    fn pulse_reset(&self, job: &Job, _: Duration) -> Result<()> {
        self.run(job, |session| session.reset(false))
    }

    fn listen(&self, job: &Job) -> Result<()> {
        // Writing nothing fails, with the reason, where there is no UART.
        self.run(job, |session| session.with_console(|reader, link| reader.write(link, Some(UART), &[]))).map(drop)
    }

    fn received_since(&self, place: u64) -> Result<Received> {
        let (console, mut received) = (self.console(), Received { bytes: Vec::new(), place, dropped: 0 });
        let end = console.end();
        while let records @ [_, ..] = &console.records(Cursor(received.place), end)?[..] {
            for record in records {
                received.dropped += record.start.0.saturating_sub(received.place);
                received.place = record.end().0.max(received.place + 1);
                received.bytes.extend(record.text.bytes().filter(|_| record.is_from(Filter::Uart)));
            }
        }
        Ok(received)
    }

    fn send(&self, job: &Job, bytes: &[u8]) -> Result<()> {
        match self.send_input(Some(UART), bytes, SEND_TIMEOUT, job)?.bytes {
            sent if sent < bytes.len() => {
                Err(Error::new(ErrorCode::Timeout, format!("the UART took only {sent} bytes")))
            }
            _ => Ok(()),
        }
    }
}
