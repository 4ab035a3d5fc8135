//! Decodes defmt frames, as they arrive, with the table in one build's ELF file.

mod rzcobs;
mod shape;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use defmt_decoder::{Encoding, Frame, Locations};
use shape::{Misfit, Shapes};

use super::{Console, Level, Logged, Record, Source};
use crate::limits::MAX_DEFMT_FRAME_BYTES;

const BETWEEN_WARNINGS: Duration = Duration::from_secs(1);

pub struct Table {
    strings: defmt_decoder::Table,
    locations: Locations,
    shapes: Shapes,
}

impl Table {
    /// `None` if the firmware does not use defmt, or if the table is unusable, which is added to `problems`.
    pub fn read(elf: &[u8], problems: &mut Vec<String>) -> Option<Self> {
        let strings = match catch_unwind(|| defmt_decoder::Table::parse(elf)).ok()? {
            Ok(strings) => strings?,
            Err(cause) => {
                problems.push(format!("defmt cannot be decoded: {}", cause.to_string().lines().next()?));
                return None;
            }
        };
        let locations = catch_unwind(|| strings.get_locations(elf).ok()).ok().flatten().unwrap_or_default();
        let shapes = Shapes::read(elf);
        if !shapes.logs_below_error {
            problems.push(
                "this build has no defmt messages below the error level. Set DEFMT_LOG=info when building".into(),
            );
        }
        Some(Self { strings, locations, shapes })
    }

    /// The frame at the start of `bytes`, and its length.
    fn decode(&self, bytes: &[u8]) -> Result<(Logged, usize), Misfit> {
        let length = self.shapes.measure(bytes)?;
        let decode = || self.strings.decode(&bytes[..length]).ok().map(|(frame, _)| self.describe(&frame));
        // The decoder panics on values that no firmware sends but a damaged frame can hold.
        let logged = catch_unwind(AssertUnwindSafe(decode)).ok().flatten().ok_or(Misfit::Malformed)?;
        Ok((logged, length))
    }

    fn describe(&self, frame: &Frame<'_>) -> Logged {
        let location = self.locations.get(&frame.index());
        let mut message = frame.display_message().to_string();
        message.truncate(message.floor_char_boundary(MAX_DEFMT_FRAME_BYTES));
        Logged {
            message,
            level: frame.level().map(|level| match level {
                defmt_parser::Level::Trace => Level::Trace,
                defmt_parser::Level::Debug => Level::Debug,
                defmt_parser::Level::Info => Level::Info,
                defmt_parser::Level::Warn => Level::Warn,
                defmt_parser::Level::Error => Level::Error,
            }),
            timestamp: frame.display_timestamp().map(|time| time.to_string()).filter(|time| !time.is_empty()),
            file: location.map(|location| location.file.display().to_string()),
            line: location.map(|location| location.line),
            module: location.map(|location| location.module.clone()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Framing {
    InStep,
    /// rzCOBS: the next zero ends a frame whose start was missed.
    Seeking,
    /// Bytes were lost in the raw encoding, which has no delimiter to resynchronise on.
    Lost,
}

/// One channel's stream of frames.
pub struct Decoder {
    table: Arc<Table>,
    source: Source,
    unfinished: Vec<u8>,
    framing: Framing,
    bad_frames: u64,
    reported: (u64, Option<Duration>),
}

impl Decoder {
    pub fn new(table: Arc<Table>, source: Source) -> Self {
        Self { table, source, unfinished: Vec::new(), framing: Framing::InStep, bad_frames: 0, reported: (0, None) }
    }

    fn is_raw(&self) -> bool {
        self.table.strings.encoding() == Encoding::Raw
    }

    /// Starts decoding between the bytes `before` and `first` of a running stream. True if that is inside a frame.
    pub fn join(&mut self, before: Option<u8>, first: Option<u8>) -> bool {
        let mid_frame = !self.is_raw() && before != Some(0) && first != Some(0);
        if mid_frame {
            self.framing = Framing::Seeking;
        }
        mid_frame
    }

    /// Carries on after missing bytes, the last of which was `before`.
    pub fn skip_gap(&mut self, before: Option<u8>) {
        self.unfinished.clear();
        self.framing = match before {
            _ if self.is_raw() => Framing::Lost,
            Some(0) => Framing::InStep,
            _ => Framing::Seeking,
        };
    }

    pub fn push(&mut self, bytes: &[u8], console: &Console) {
        let frames = if self.is_raw() { self.push_raw(bytes) } else { self.push_rzcobs(bytes) };
        console.push(frames.into_iter().map(|logged| Record::logged(self.source, logged)).collect());
        let (reported, reported_at) = self.reported;
        let problem = if self.framing == Framing::Lost && reported_at.is_none() {
            "defmt lost its place, and the raw encoding cannot find it again until a reset. Use rzCOBS".into()
        } else if self.bad_frames > reported
            && reported_at.is_none_or(|time| console.clock().now() >= time + BETWEEN_WARNINGS)
        {
            format!("malformed defmt frames skipped so far: {}. Bytes were lost", self.bad_frames)
        } else {
            return;
        };
        console.warn(&format!("{}: {problem}, or the ELF file is not the build that is running", self.source));
        self.reported = (self.bad_frames, Some(console.clock().now()));
    }

    fn push_raw(&mut self, bytes: &[u8]) -> Vec<Logged> {
        let mut frames = Vec::new();
        self.unfinished.extend_from_slice(bytes);
        let mut done = 0;
        while self.framing == Framing::InStep {
            match self.table.decode(&self.unfinished[done..]) {
                Ok((frame, length)) => {
                    frames.push(frame);
                    done += length;
                }
                Err(Misfit::Short) => break,
                Err(Misfit::Malformed) => self.framing = Framing::Lost,
            }
        }
        self.unfinished.drain(..if self.framing == Framing::Lost { self.unfinished.len() } else { done });
        frames
    }

    fn push_rzcobs(&mut self, bytes: &[u8]) -> Vec<Logged> {
        let mut frames = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == 0) {
            let body = piece.strip_suffix(&[0]);
            if self.framing == Framing::InStep {
                self.unfinished.extend_from_slice(body.unwrap_or(piece));
            }
            if self.unfinished.len() > 2 * MAX_DEFMT_FRAME_BYTES {
                self.bad_frames += 1;
                self.skip_gap(None);
            }
            if body.is_some() {
                self.framing = Framing::InStep;
                match std::mem::take(&mut self.unfinished) {
                    encoded if encoded.is_empty() => {}
                    encoded => match self.decode_rzcobs(&encoded) {
                        Some(frame) => frames.push(frame),
                        None => self.bad_frames += 1,
                    },
                }
            }
        }
        frames
    }

    fn decode_rzcobs(&self, encoded: &[u8]) -> Option<Logged> {
        let bytes = rzcobs::decode(encoded)?;
        let (frame, length) = self.table.decode(&bytes).ok()?;
        // The encoding pads with a few zeros. Anything else left over means that this is not the frame it looks like.
        let padding = &bytes[length..];
        (padding.len() <= rzcobs::MAX_PADDING && padding.iter().all(|byte| *byte == 0)).then_some(frame)
    }
}
