//! Taking captures, at once or in the background, and keeping the latest for decoding.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Bench, Instruments};
use crate::instruments::pod::{ArmedCapture, Capture, CaptureRequest};
use crate::limits;
use base::{Error, ErrorCode, Job, Means, Result};

pub type CaptureId = u32;

#[derive(Default)]
pub struct Captures {
    kept: VecDeque<(CaptureId, Arc<Capture>)>,
    armed: Option<(Job, JoinHandle<Result<Capture>>)>,
}

impl Captures {
    pub fn disarm(&mut self) {
        if let Some((job, collector)) = self.armed.take() {
            job.cancel();
            // The pod is free for the next capture once this one has ended. Its result is discarded.
            let _ = collector.join();
        }
    }

    fn keep(&mut self, capture: Capture) -> (CaptureId, Arc<Capture>) {
        let entry = (self.kept.back().map_or(1, |(id, _)| id.wrapping_add(1)), Arc::new(capture));
        self.kept.push_back(entry.clone());
        self.kept.drain(..self.kept.len().saturating_sub(limits::KEPT_CAPTURES));
        entry
    }
}

impl Bench {
    /// The capture with this `id`, or the latest.
    pub fn capture(&self, id: Option<CaptureId>) -> Result<(CaptureId, Arc<Capture>)> {
        let captures = self.captures.lock();
        let found = captures.kept.iter().rev().find(|(kept, _)| id.is_none_or(|id| id == *kept));
        found.cloned().ok_or_else(|| {
            let error = Error::invalid_argument("there is no such capture");
            match captures.armed {
                Some(_) => error.hint("Collect the armed capture first."),
                None => {
                    error.hint_by(Means::Capture, format!("The last {} are kept. Take one.", limits::KEPT_CAPTURES))
                }
            }
        })
    }
}

impl Instruments<'_> {
    pub fn capture(&self, request: CaptureRequest) -> Result<(CaptureId, Arc<Capture>)> {
        let capture = self.arm(request)?.collect(self.job)?;
        Ok(self.bench.captures.lock().keep(capture))
    }

    /// Starts a capture and returns, so that the caller can cause what it waits for.
    pub fn arm_capture(&self, request: CaptureRequest) -> Result<()> {
        let (armed, job) = (self.arm(request)?, Job::default());
        self.bench.captures.lock().armed = Some((job.clone(), thread::spawn(move || armed.collect(&job))));
        Ok(())
    }

    /// `None` if the armed capture has not ended within `timeout`. It then stays armed.
    pub fn collect_capture(&self, timeout: Duration) -> Result<Option<(CaptureId, Arc<Capture>)>> {
        let deadline = Instant::now() + timeout;
        loop {
            let mut captures = self.bench.captures.lock();
            if captures.armed.is_none() {
                return Err(Error::invalid_argument("no capture is armed").hint("Arm one first."));
            }
            if let Some((_, collector)) = captures.armed.take_if(|(_, collector)| collector.is_finished()) {
                let failed = |_| Error::new(ErrorCode::Internal, "collecting the capture panicked");
                return Ok(Some(captures.keep(collector.join().map_err(failed)??)));
            }
            if Instant::now() >= deadline {
                return Ok(None);
            }
            drop(captures);
            self.job.sleep(Duration::from_millis(5))?;
        }
    }

    /// Replaces a capture that is still armed.
    fn arm(&self, request: CaptureRequest) -> Result<ArmedCapture> {
        request.duration()?;
        match self.collect_capture(Duration::ZERO) {
            Ok(Some((id, _))) => {
                self.bench.note(format!("The capture that was armed had ended, and is capture_id {id}."))
            }
            Ok(None) => self.bench.note("The capture that was armed had not ended, and was dropped."),
            Err(_) => {}
        }
        self.bench.captures.lock().disarm();
        if request.logic.is_some() || request.trigger.is_some() {
            self.wired()?;
        }
        let source = request.analog.map(|(_, source)| source);
        self.commands
            .arm_capture(request)
            .inspect(|_| source.into_iter().for_each(|source| self.note_routing(source.into())))
    }
}
