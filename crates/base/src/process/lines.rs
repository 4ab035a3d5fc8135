//! Splits a stream of bytes into lines, and decodes each by itself, since one log can mix encodings.

use std::borrow::Cow;

use crate::encoding::Guess;
use crate::{limits, without_tokens};

/// Holds the unfinished line between chunks. What a line has beyond the limit is dropped.
#[derive(Debug, Default)]
pub struct Lines {
    partial: Vec<u8>,
    after_return: bool,
}

impl Lines {
    /// LF, CRLF and a lone CR each end a line.
    pub fn push(&mut self, mut bytes: &[u8], mut on_line: impl FnMut(&[u8])) {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let (line, rest) = bytes.split_at(end);
            let is_return = rest.starts_with(b"\r");
            if !self.partial.is_empty() {
                self.keep(line);
                on_line(&self.partial);
                self.partial.clear();
            } else if !(line.is_empty() && self.after_return) {
                on_line(&line[..line.len().min(limits::MAX_LINE_BYTES)]);
            }
            self.after_return = is_return;
            bytes = &rest[1..];
        }
        self.keep(bytes);
    }

    /// Shows a last line that has no end.
    pub fn finish(&mut self, mut on_line: impl FnMut(&[u8])) {
        if !self.partial.is_empty() {
            on_line(&std::mem::take(&mut self.partial));
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = limits::MAX_LINE_BYTES - self.partial.len();
        self.partial.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }
}

/// Decodes the lines of one log. Each is UTF-8, or else in the one legacy encoding that all the others share.
#[derive(Default)]
pub struct LineDecoder(Option<Guess>);

impl LineDecoder {
    /// The text of a line, without terminal escape sequences and tokens.
    pub fn decode<'a>(&mut self, line: &'a [u8]) -> Cow<'a, str> {
        let decoded = str::from_utf8(line).map_or_else(
            |_| self.0.get_or_insert_default().after(line).decode_without_bom_handling(line).0,
            Cow::Borrowed,
        );
        let plain = without_escapes(decoded);
        if let Cow::Owned(blanked) = without_tokens(&plain) {
            return blanked.into();
        }
        plain
    }

    /// The name of the legacy encoding, if a line needed one.
    pub fn guessed(&self) -> Option<&'static str> {
        self.0.as_ref().map(|guess| guess.encoding().name())
    }
}

/// Decodes a line that stands alone.
pub fn decode_line(line: &[u8]) -> Cow<'_, str> {
    LineDecoder::default().decode(line)
}

fn without_escapes(decoded: Cow<'_, str>) -> Cow<'_, str> {
    if memchr::memchr(0x1b, decoded.as_bytes()).is_none() {
        return decoded;
    }
    let mut pieces = decoded.split('\x1b');
    let mut plain = pieces.next().unwrap_or("").to_owned();
    for piece in pieces {
        plain.push_str(match piece.split_at_checked(1) {
            Some(("[", rest)) => rest.split_once(|c| ('@'..='~').contains(&c)).map_or("", |(_, after)| after),
            // A hyperlink, as GCC puts around a warning's flag.
            Some(("]", rest)) => rest.split_once('\x07').map_or("", |(_, after)| after),
            Some((_, rest)) => rest,
            None => piece,
        });
    }
    Cow::Owned(plain)
}
