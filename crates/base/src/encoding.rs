//! Turning a file's bytes into text, and back without changing any that an edit did not touch.

use std::sync::LazyLock;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
pub use encoding_rs::Encoding;
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::{Error, Result, limits, xml};

/// A file's encoding, and how it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextEncoding {
    pub encoding: &'static Encoding,
    pub evidence: Evidence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    ByteOrderMark,
    /// The caller said so.
    Named,
    /// The bytes are valid in the encoding of their XML declaration, or with none in UTF-8.
    Valid,
    Guessed,
}

/// The encoding that a caller's `encoding` argument names.
pub fn named(label: Option<&str>) -> Result<Option<&'static Encoding>> {
    let unknown = |label| {
        Error::invalid_argument(format!("`{label}` is not a known encoding"))
            .hint("Use a name such as utf-8, gbk, big5, shift_jis, euc-kr, windows-1251 or windows-1252.")
    };
    label.map(|label| Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| unknown(label))).transpose()
}

/// The text of a whole file, without its byte order mark.
pub fn decode(bytes: &[u8]) -> (String, TextEncoding) {
    let saved_as = TextEncoding::detect(bytes);
    (saved_as.decode(bytes), saved_as)
}

impl TextEncoding {
    pub fn detect(bytes: &[u8]) -> Self {
        if let Some((encoding, _)) = Encoding::for_bom(bytes) {
            return Self { encoding, evidence: Evidence::ByteOrderMark };
        }
        let stated = xml::declared_encoding(bytes).unwrap_or(UTF_8);
        match stated.decode_without_bom_handling_and_without_replacement(bytes) {
            Some(_) => Self { encoding: stated, evidence: Evidence::Valid },
            None => Self { encoding: Guess::default().after(bytes), evidence: Evidence::Guessed },
        }
    }

    /// The encoding that a caller `named`, or else the detected one.
    pub fn choose(bytes: &[u8], named: Option<&'static Encoding>) -> Result<Self> {
        match (named, Encoding::for_bom(bytes)) {
            (Some(named), Some((marked, _))) if named != marked => {
                Err(Error::invalid_argument(format!("its byte order mark says {}", marked.name()))
                    .hint("Leave `encoding` out."))
            }
            (Some(encoding), None) => Ok(Self { encoding, evidence: Evidence::Named }),
            _ => Ok(Self::detect(bytes)),
        }
    }

    pub fn decode(self, bytes: &[u8]) -> String {
        self.encoding.decode(bytes).0.into_owned()
    }

    /// The name to put in a result, if the encoding is only a guess.
    pub fn guessed(self) -> Option<&'static str> {
        (self.evidence == Evidence::Guessed).then(|| self.encoding.name())
    }

    pub fn is_unicode(self) -> bool {
        self.encoding.output_encoding() == UTF_8
    }
}

/// A guess at a legacy encoding, which improves as it is shown more text.
pub(crate) struct Guess {
    detector: Box<EncodingDetector>,
    sampled: usize,
}

impl Default for Guess {
    fn default() -> Self {
        Self { detector: Box::new(EncodingDetector::new(Iso2022JpDetection::Deny)), sampled: 0 }
    }
}

impl Guess {
    /// The guess once `text` has been seen too.
    pub fn after(&mut self, text: &[u8]) -> &'static Encoding {
        for line in text.split(|byte| *byte == b'\n').filter(|line| !line.is_ascii()) {
            let Some(room @ 1..) = limits::ENCODING_SAMPLE_BYTES.checked_sub(self.sampled) else { break };
            self.sampled += line.len();
            self.detector.feed(&line[..line.len().min(room)], false);
            if line.len() <= room {
                self.detector.feed(b"\n", false);
            }
        }
        self.encoding()
    }

    pub fn encoding(&self) -> &'static Encoding {
        /// A few bytes fit many encodings, and the user's own is the likeliest. English says nothing, since people
        /// everywhere choose it.
        static COUNTRY: LazyLock<Option<String>> = LazyLock::new(|| {
            let locale = sys_locale::get_locale().filter(|locale| !locale.starts_with("en"))?;
            let is_country = |tag: &&str| tag.len() == 2 && tag.bytes().all(|letter| letter.is_ascii_uppercase());
            locale.split('-').find(is_country).map(str::to_ascii_lowercase)
        });
        self.detector.guess(COUNTRY.as_deref().map(str::as_bytes), Utf8Detection::Deny)
    }
}

/// How to save a file that is being edited as text, so that the unedited text gives back exactly its bytes.
#[derive(Clone, Debug)]
pub struct RoundTrip {
    pub saved_as: TextEncoding,
    mark: Vec<u8>,
    /// `saved_as`, unless that would alter some bytes, as in a file that mixes encodings. Then it is Windows-1252,
    /// which has one character for each byte.
    held_as: &'static Encoding,
}

impl RoundTrip {
    /// Also gives the text to edit.
    pub fn of(bytes: &[u8], saved_as: TextEncoding) -> (String, Self) {
        let (mark, body) = bytes.split_at(Encoding::for_bom(bytes).map_or(0, |(_, length)| length));
        let hold = |held_as: &'static Encoding| {
            (held_as.decode_without_bom_handling(body).0.into_owned(), Self { saved_as, mark: mark.into(), held_as })
        };
        Some(hold(saved_as.encoding))
            .filter(|(text, trip)| trip.encode(text).is_ok_and(|again| again == bytes))
            .unwrap_or_else(|| hold(WINDOWS_1252))
    }

    /// The bytes of the whole file.
    pub fn encode(&self, text: &str) -> Result<Vec<u8>> {
        Ok([self.mark.clone(), encode(text, self.held_as)?].concat())
    }

    /// `new` as it must be put into the text. Anything but ASCII needs a file in Unicode, or a named encoding.
    pub fn admit(&self, new: &str) -> Result<String> {
        let TextEncoding { encoding, evidence } = self.saved_as;
        if !(new.is_ascii() || self.saved_as.is_unicode() || evidence == Evidence::Named) {
            let message =
                format!("the file is not Unicode (it reads as {}), and the new text is not ASCII", encoding.name());
            return Err(Error::invalid_argument(message)
                .hint("If the file's own text reads rightly in that encoding, pass it as `encoding`. Or use ASCII."));
        }
        Ok(self.held_as.decode_without_bom_handling(&encode(new, encoding)?).0.into_owned())
    }
}

/// Fails rather than lose a character that the encoding lacks.
fn encode(text: &str, encoding: &'static Encoding) -> Result<Vec<u8>> {
    // encoding_rs reads UTF-16 but does not write it.
    if encoding == UTF_16LE {
        return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
    }
    if encoding == UTF_16BE {
        return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
    }
    match encoding.encode(text) {
        (bytes, _, false) => Ok(bytes.into_owned()),
        _ => Err(Error::invalid_argument(format!("{} cannot hold this text", encoding.name()))
            .hint("Use ASCII, or save the file as UTF-8 first.")),
    }
}

#[cfg(test)]
mod tests {
    use encoding_rs::{BIG5, EUC_KR, GBK, SHIFT_JIS, WINDOWS_1251};

    use super::*;

    #[test]
    fn legacy_encodings_are_told_apart_and_called_guesses() {
        for (encoding, text) in [
            (WINDOWS_1252, "/* créé le 3 février, Größe ändern */"),
            (WINDOWS_1251, "/* Привет, инициализация порта */"),
            (SHIFT_JIS, "/* 初期化します */"),
            (BIG5, "/* 初始化串口，溫度過高時關閉 */"),
            (GBK, "/* 初始化串口，温度过高时关闭 */"),
            (EUC_KR, "/* 직렬 포트를 초기화합니다 */"),
        ] {
            let (decoded, saved_as) = decode(&encoding.encode(text).0);
            assert_eq!((&*decoded, saved_as.guessed()), (text, Some(encoding.name())));
        }
    }

    #[test]
    fn xml_is_read_as_it_declares_unless_it_cannot_be() {
        let (text, saved_as) = decode(b"<?xml version='1.0' encoding='iso-8859-1'?><a>\xc3\xa9</a>");
        assert!(text.ends_with("<a>Ã©</a>") && saved_as.guessed().is_none());
        let mislabelled = GBK.encode("<?xml version=\"1.0\" encoding=\"UTF-8\"?><a>温度过高时关闭</a>").0;
        assert_eq!(decode(&mislabelled).1.guessed(), Some("GBK"));
    }

    #[test]
    fn any_bytes_come_back_and_new_text_is_in_the_named_encoding() {
        let mixed = [&GBK.encode("// 温度\n").0, "// 好\n".as_bytes(), b"\xff\x81"].concat();
        for bytes in [&mixed[..], b"\xef\xbb\xbfa\xff", b"\xff\xfea\0\0\xd8", b"\xfe\xff\0a"] {
            let (text, trip) = RoundTrip::of(bytes, TextEncoding::detect(bytes));
            assert_eq!(trip.encode(&text).unwrap(), bytes);
        }
        assert!(RoundTrip::of(&mixed, TextEncoding::detect(&mixed)).1.admit("湿").is_err());
        let (text, trip) = RoundTrip::of(&mixed, TextEncoding::choose(&mixed, Some(GBK)).unwrap());
        assert_eq!(trip.encode(&(text + &trip.admit("湿").unwrap())).unwrap(), [&mixed[..], b"\xca\xaa"].concat());
    }
}
