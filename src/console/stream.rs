//! Turns one source's bytes into text.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::rtt::terminal;
use super::{Console, Source};

/// Holds back a character until all of it has come. Bytes that are not UTF-8 become `\xNN`, so none is lost.
pub struct Stream {
    console: Console,
    source: Source,
    unfinished: Vec<u8>,
}

impl Console {
    /// A way in for bytes that may not be whole UTF-8.
    pub fn stream(&self, source: Source) -> Stream {
        Stream { console: self.clone(), source, unfinished: Vec::new() }
    }
}

impl Stream {
    pub fn push(&mut self, bytes: &[u8]) {
        let mut bytes = [&std::mem::take(&mut self.unfinished), bytes].concat();
        let switch = if self.source == Source::Rtt(0) { terminal::remove_switches(&mut bytes) } else { None };
        let mut text = String::with_capacity(bytes.len());
        let mut chunks = bytes.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            text.push_str(chunk.valid());
            let may_go_on = str::from_utf8(chunk.invalid()).is_err_and(|error| error.error_len().is_none());
            if may_go_on && chunks.peek().is_none() {
                self.unfinished = chunk.invalid().into();
            } else {
                escape(chunk.invalid(), &mut text);
            }
        }
        self.unfinished.extend(switch);
        self.console.append(self.source, &text);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut text = String::new();
        escape(&self.unfinished, &mut text);
        self.console.append(self.source, &text);
    }
}

fn escape(bytes: &[u8], text: &mut String) {
    for byte in bytes {
        let _ = write!(text, "\\x{byte:02x}");
    }
}

/// A stream for each source that has sent anything.
pub(super) struct Streams {
    pub console: Console,
    open: BTreeMap<Source, Stream>,
}

impl Streams {
    pub fn new(console: Console) -> Self {
        Self { console, open: BTreeMap::new() }
    }

    pub fn push(&mut self, source: Source, bytes: &[u8]) {
        self.open.entry(source).or_insert_with(|| self.console.stream(source)).push(bytes);
    }

    /// Writes out any unfinished characters as `\xNN`.
    pub fn close(&mut self) {
        self.open.clear();
    }
}
