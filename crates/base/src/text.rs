//! Text as people and programs really save it.

use std::sync::LazyLock;

use encoding_rs::{Encoding, GBK, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use regex::Regex;

use super::{Error, Result};

/// How a file was saved, so that an edit can be saved the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextEncoding {
    pub encoding: &'static Encoding,
    pub has_bom: bool,
}

impl TextEncoding {
    /// Goes by the byte order mark, then tries UTF-16, UTF-8, GBK and last Windows-1252, which accepts any bytes.
    pub fn detect(bytes: &[u8]) -> Self {
        if let Some((encoding, _)) = Encoding::for_bom(bytes) {
            return Self { encoding, has_bom: true };
        }
        let head = &bytes[..bytes.len().min(512)];
        let mostly_zero = |first| head.iter().skip(first).step_by(2).filter(|b| **b == 0).count() * 4 > head.len();
        let valid =
            |encoding: &'static Encoding| encoding.decode_without_bom_handling_and_without_replacement(bytes).is_some();
        let encoding = match (mostly_zero(0), mostly_zero(1)) {
            (false, true) => UTF_16LE,
            (true, false) => UTF_16BE,
            _ if valid(UTF_8) => UTF_8,
            _ if valid(GBK) && !looks_western(bytes) => GBK,
            _ => WINDOWS_1252,
        };
        Self { encoding, has_bom: false }
    }

    /// The bytes of a whole file. Fails rather than lose a character that the encoding lacks.
    pub fn encode(self, text: &str) -> Result<Vec<u8>> {
        let text = if self.has_bom { format!("\u{feff}{text}") } else { text.to_owned() };
        if self.encoding == UTF_16LE {
            return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        }
        if self.encoding == UTF_16BE {
            return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        match self.encoding.encode(&text) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => Err(Error::invalid_argument(format!(
                "the file's encoding, {}, cannot hold this text",
                self.encoding.name()
            ))
            .hint("Use ASCII, or save the file as UTF-8 first.")),
        }
    }
}

/// Much Windows-1252 is valid GBK too. But its high bytes stand alone or inside words, where Chinese comes in pairs.
fn looks_western(bytes: &[u8]) -> bool {
    let runs: Vec<&[u8]> = bytes.chunk_by(|a, b| a.is_ascii() == b.is_ascii()).collect();
    let (mut western, mut chinese) = (0, 0);
    for (index, run) in runs.iter().enumerate().filter(|(_, run)| !run.is_ascii()) {
        let before = index.checked_sub(1).and_then(|index| runs[index].last());
        let is_in_a_word =
            [before, runs.get(index + 1).map(|next| &next[0])].iter().all(|it| it.is_some_and(u8::is_ascii_lowercase));
        if run.len() == 1 || run.len() == 2 && is_in_a_word { western += 1 } else { chinese += run.len() }
    }
    western > chinese
}

/// The text of a whole file, without its byte order mark.
pub fn decode(bytes: &[u8]) -> (String, TextEncoding) {
    let saved_as = TextEncoding::detect(bytes);
    (saved_as.encoding.decode(bytes).0.into_owned(), saved_as)
}

/// Removes whatever could take over a terminal from text that came from firmware or a file. Colours stay.
pub fn for_terminal(text: &str) -> String {
    static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\x1b\[[0-9;]*m)|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\p{Cc}&&[^\n\t]]")
            .expect("the pattern is valid")
    });
    CONTROL.replace_all(text, "$1").into_owned()
}

/// Up to three of `known` that a person who wrote `wrong` may have meant, best first.
pub fn nearest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> Vec<String> {
    let wrong = wrong[..wrong.floor_char_boundary(100)].to_lowercase();
    let mut scored: Vec<(f64, String)> = known
        .into_iter()
        .filter_map(|name| {
            let score = strsim::jaro_winkler(&wrong, &name.as_ref().to_lowercase());
            (score > 0.75).then(|| (score, name.as_ref().to_owned()))
        })
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    scored.dedup();
    scored.into_iter().take(3).map(|(_, name)| name).collect()
}

/// Compiles a caller's pattern, in which `^` and `$` match at each line.
pub fn pattern(source: &str) -> Result<Regex> {
    regex::RegexBuilder::new(source).multi_line(true).crlf(true).build().map_err(|cause| {
        Error::invalid_argument(format!("bad regular expression: {cause}"))
            .hint("Put a backslash before each of ( ) [ ] . * + ? that is meant literally.")
    })
}
