//! Which bench goes with the board: the one that the operator named, else what the debug probe is part of.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::console::{Cursor, Filter, Source};
use crate::instruments::{Bench, Lines, Received};
use crate::probe::{Claim, ProbeName, simulator};
use crate::session::SessionHandle;
use crate::settings::{BenchSettings, Settings};
use base::{Error, ErrorCode, Job, Means, Result};

/// Names the reset line and UART of the debug session's probe.
const PROBE: &str = "probe";
const UART: Source = Source::Uart(0);
const SEND_TIMEOUT: Duration = Duration::from_secs(30);

/// The one bench of a server or a test.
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
    /// `asked` is `sim`, `probe`, or the address of a pod that the operator named. A bench that is left is made safe.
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
        let (identity, open): (String, Box<dyn FnOnce() -> Arc<Bench>>) = match (&name, sessions) {
            (ProbeName::Pod(_), _) => {
                let address = Claim::identity_of(&name)?;
                (address.clone(), Box::new(move || Bench::pod(settings.clone(), &address)))
            }
            (ProbeName::Sim(label), _) => {
                let board = simulator::plugged_in_or_new(label, settings.device.as_deref())?;
                (format!("{label} {}", board.device()), Box::new(move || board.bench(settings.clone())))
            }
            (_, [session]) => (session.id().into(), Box::new(|| Bench::of_probe(settings.clone(), session.clone()))),
            (_, []) => return Err(no_bench()),
            _ => {
                return Err(Error::new(ErrorCode::ProbeAmbiguous, "several debug sessions could be the bench")
                    .hint("Close all but one."));
            }
        };
        slot.asked = asked.map(String::from).or(slot.asked.take());
        let kept = slot.open.take().filter(|(open, _)| *open == identity);
        Ok(slot.open.insert(kept.unwrap_or_else(|| (identity, open()))).1.clone())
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
