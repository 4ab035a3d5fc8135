//! What every reader of XML checks before it parses.

use encoding_rs::Encoding;

/// Refuses a document with over `limit` tags, before a parser spends memory on each. The error says why.
pub fn check_tag_count(xml: &str, limit: usize) -> Result<(), String> {
    match memchr::memchr_iter(b'<', xml.as_bytes()).nth(limit) {
        Some(_) => Err(format!("it has over {limit} tags")),
        None => Ok(()),
    }
}

/// The encoding in a declaration such as `<?xml version="1.0" encoding="iso-8859-1"?>`. A declaration that can be read
/// as ASCII is not in UTF-16, whatever it says, and then stands for UTF-8.
pub(crate) fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let declaration = bytes.strip_prefix(b"<?xml")?.split(|byte| *byte == b'>').next()?;
    let rest = &declaration[memchr::memmem::find(declaration, b"encoding")?..];
    let label = rest.split(|byte| matches!(byte, b'"' | b'\'')).nth(1)?;
    Encoding::for_label_no_replacement(label).map(Encoding::output_encoding)
}
