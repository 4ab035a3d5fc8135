//! Requests and replies as lines of JSON, on a connection that some commands turn into raw bytes.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{level2, refusal};
use crate::limits;
use base::{Error, ErrorCode, Job, Result};

/// The longest request that a pod reads, without its line end.
const MAX_REQUEST_BYTES: usize = 1279;

/// A two-way byte stream to a pod.
pub trait Wire: Send + Sync {
    fn send(&self, bytes: &[u8]) -> io::Result<()>;
    /// Appends what has come, waiting only briefly for it. The end of the stream is an error.
    fn receive(&self, into: &mut Vec<u8>) -> io::Result<()>;
    /// Whether the pod is in this process, where its time may run far ahead of a thread that receives.
    fn is_in_process(&self) -> bool {
        false
    }
    /// Says that nothing more will be sent.
    fn hang_up(&self);
}

pub trait Dial: Send + Sync {
    fn dial(&self) -> io::Result<Arc<dyn Wire>>;
}

/// What each request carries besides its own fields.
pub struct Envelope {
    pub is_at_level_2: bool,
    pub lease: Option<String>,
}

impl Envelope {
    /// A request of level 1, as the pod is to get it.
    pub fn seal(&self, request: &Value) -> Result<Value> {
        self.enclose(request, self.is_at_level_2)
    }

    /// Null fields are left out, since a pod would read them as zero.
    fn enclose(&self, request: &Value, translates: bool) -> Result<Value> {
        let mut fields = request.as_object().cloned().unwrap_or_default();
        fields.retain(|_, value| !value.is_null());
        if translates {
            level2::translate(&mut fields);
        }
        fields.extend(self.is_at_level_2.then(|| ("client_api".into(), 2.into())));
        fields.extend(self.lease.as_deref().map(|id| ("lease".into(), id.into())));
        let request = Value::Object(fields);
        match request.to_string().len() {
            ..=MAX_REQUEST_BYTES => Ok(request),
            length => {
                let message = format!("the command has {length} bytes, and a pod takes {MAX_REQUEST_BYTES}");
                Err(Error::new(ErrorCode::LimitExceeded, message))
            }
        }
    }
}

pub struct Connection {
    pod: String,
    envelope: Envelope,
    patience: Duration,
    pub wire: Arc<dyn Wire>,
    /// Received and not yet used. Raw bytes can arrive together with the reply that announces them.
    pub unread: Vec<u8>,
}

impl Connection {
    pub fn new(pod: &str, wire: Arc<dyn Wire>, envelope: Envelope, patience: Duration) -> Self {
        Self { pod: pod.into(), envelope, patience, wire, unread: Vec::new() }
    }

    pub fn send(&self, bytes: &[u8]) -> Result<()> {
        self.wire.send(bytes).map_err(|cause| self.lost(cause))
    }

    pub fn request(&self, request: &Value) -> Result<()> {
        self.send(&self.encode(request)?)
    }

    pub fn request_as_given(&self, request: &Value) -> Result<()> {
        self.send(format!("{}\n", self.envelope.enclose(request, false)?).as_bytes())
    }

    pub fn encode(&self, request: &Value) -> Result<Vec<u8>> {
        Ok(format!("{}\n", self.envelope.seal(request)?).into_bytes())
    }

    /// Sends a command and returns the `data` of its one reply.
    pub fn ask<T: DeserializeOwned>(&mut self, job: &Job, request: &Value) -> Result<T> {
        self.request(request)?;
        self.data(job)
    }

    pub fn data<T: DeserializeOwned>(&mut self, job: &Job) -> Result<T> {
        let reply = self.reply(job, self.patience)?;
        T::deserialize(reply.get("data").unwrap_or(&Value::Null)).map_err(garbled)
    }

    /// Gives each line of a long reply to `take`. The first line may take `wait` to arrive.
    pub fn chunks<T: DeserializeOwned>(
        &mut self,
        job: &Job,
        wait: Duration,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut patience = self.patience.saturating_add(wait);
        for _ in 0..limits::MAX_POD_REPLY_LINES {
            let line = self.reply(job, patience)?;
            let more = line.get("more").and_then(|more| Flag::deserialize(more).ok()).is_some_and(|more| more.0);
            take(T::deserialize(line).map_err(garbled)?)?;
            if !more {
                return Ok(());
            }
            patience = self.patience;
        }
        Err(garbled("the reply does not end"))
    }

    /// The next `length` raw bytes.
    pub fn bytes(&mut self, job: &Job, length: usize, deadline: Instant) -> Result<Vec<u8>> {
        while self.unread.len() < length {
            self.receive(job, deadline)?;
        }
        Ok(self.unread.drain(..length).collect())
    }

    /// Hangs up, and gives the pod a moment to do the same, since only then are the session's pins free.
    pub fn close(&mut self) {
        self.wire.hang_up();
        let deadline = Instant::now() + Duration::from_secs(2);
        while self.receive(&Job::default(), deadline).is_ok() {
            self.unread.clear();
        }
    }

    fn reply(&mut self, job: &Job, patience: Duration) -> Result<Value> {
        let deadline = Instant::now() + patience.min(limits::MAX_WAIT);
        let line = loop {
            match memchr::memchr(b'\n', &self.unread) {
                Some(end) => match self.unread.drain(..=end).collect::<Vec<u8>>() {
                    line if line.trim_ascii().is_empty() => {}
                    // The cloud's tunnel counts off an upload in lines of its own.
                    line if line.starts_with(br#"{"ack":"#) && Instant::now() < deadline => {}
                    line => break line,
                },
                None if self.unread.len() > limits::MAX_POD_LINE_BYTES => return Err(garbled("a line does not end")),
                None => self.receive(job, deadline)?,
            }
        };
        accepted(serde_json::from_slice(&line).map_err(garbled)?)
    }

    fn receive(&mut self, job: &Job, deadline: Instant) -> Result<()> {
        job.check()?;
        if Instant::now() >= deadline {
            return Err(self.lost("it does not answer"));
        }
        self.wire.receive(&mut self.unread).map_err(|cause| self.lost(cause))
    }

    fn lost(&self, cause: impl fmt::Display) -> Error {
        Error::new(ErrorCode::BenchUnavailable, format!("lost the pod at {}: {cause}", self.pod))
    }
}

fn accepted(reply: Value) -> Result<Value> {
    match reply["status"].as_str() {
        Some("ok" | "chunk") => Ok(reply),
        Some("error") => Err(refusal::of_reply(&reply)),
        _ => Err(garbled("it has no status")),
    }
}

pub fn data_of(reply: Value) -> Result<Value> {
    accepted(reply).map(|reply| reply["data"].clone())
}

pub fn garbled(cause: impl fmt::Display) -> Error {
    let cause: String = cause.to_string().chars().take(200).collect();
    Error::new(ErrorCode::BenchUnavailable, format!("the pod's reply makes no sense: {cause}"))
        .hint("Check that this address is a BenchPod's, and set BENCHPOD_TLS=on if its port has TLS.")
}

pub fn to_base64(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn from_base64(text: &str) -> Result<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).map_err(garbled)
}

/// A boolean that a pod sends as `true` and `false` or as 1 and 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flag(pub bool);

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(on) => Ok(Self(on)),
            Value::Number(number) => Ok(Self(number.as_f64() != Some(0.0))),
            other => Err(serde::de::Error::custom(format!("{other} is not a flag"))),
        }
    }
}

/// Reads a [`Flag`] into a plain `bool` field.
pub fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Flag::deserialize(deserializer).map(|flag| flag.0)
}
