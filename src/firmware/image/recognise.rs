//! Tells an image's format by its contents, and names the files that are given in place of one by mistake.

use std::path::Path;
use std::sync::LazyLock;

use infer::MatcherType;
use regex::Regex;

use super::{FLASH_START, Format, Segment, dfu, hex, invalid, srec, uf2, vectors};
use base::{Error, Result, text};

/// Enough to get past a licence header.
const HEAD_BYTES: usize = 16 * 1024;

/// The extensions of formats that carry their own addresses. Such a file is never raw data.
const EXTENSIONS: [(&str, &str); 5] = [
    ("elf axf out", "ELF"),
    ("hex ihex ihx", "Intel HEX"),
    ("srec s19 s28 s37 mot", "S-records"),
    ("uf2", "UF2"),
    ("dfu", "DFU"),
];

/// Text that stands where an image should be: a pattern for its start, what it is, and what to do.
const STAND_INS: [(&str, &str, &str); 4] = [
    (
        r#"^([45]\d\d:? [A-Z][a-z]|Not Found\s*$|\{\s*"(message|errors?)"\s*:)"#,
        "a web server's error message",
        "Download the image again.",
    ),
    ("^version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull`."),
    ("^/annex/objects/", "a git-annex pointer", "Run `git annex get`."),
    (r"^@[[:xdigit:]]{4,8}\s", "TI-TXT or a Verilog memory file", "Have the build write ELF or Intel HEX."),
];

/// Reads `file`, the contents of `path`, which is not ELF. `address` places a raw binary.
pub fn read(path: &Path, file: &[u8], address: Option<u32>) -> Result<(Format, Vec<Segment>)> {
    static RECORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?imR)^[\s\u{feff}]*(:|S[0-3])[0-9a-f]{8}").expect("the pattern is valid"));
    let head = text_at_start(file);
    let first_record = head.as_deref().and_then(|head| RECORD.captures(head));
    let segments = match first_record {
        Some(record) if &record[1] == ":" => hex::read(&text::decode(file).0)?,
        Some(_) => srec::read(&text::decode(file).0)?,
        None if file.starts_with(uf2::MAGIC) => uf2::read(file)?,
        None if file.starts_with(dfu::DFUSE_MAGIC) => dfu::read_dfuse(path, file)?,
        None => {
            let (payload, start) = (dfu::payload(file)?, address.unwrap_or(FLASH_START));
            check_raw(file, head.as_deref(), start)?;
            if payload.is_none() {
                check_extension(path)?;
            }
            let segment = Segment { address: start, bytes: payload.unwrap_or(file).to_vec() };
            return Ok((Format::Binary { address_assumed: address.is_none() }, vec![segment]));
        }
    };
    Ok((Format::Addressed, segments))
}

pub fn is_plain_text(file: &[u8]) -> bool {
    file.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

/// The start of the file, if it is text.
fn text_at_start(file: &[u8]) -> Option<String> {
    let head = text::decode(&file[..file.len().min(HEAD_BYTES)]).0;
    let mut characters = head.trim_end_matches(['\0', '\x1a']).chars().take(64);
    let has_letters = head.contains(|c: char| c.is_ascii_alphanumeric());
    (has_letters && characters.all(|c| c.is_whitespace() || !c.is_control())).then_some(head)
}

/// Refuses a file that is recognisably something other than the bytes that belong at `start`.
fn check_raw(file: &[u8], text: Option<&str>, start: u32) -> Result<()> {
    if file.is_empty() {
        return Err(invalid("the file is empty"));
    }
    // Some signatures have only two bytes, which an initial stack pointer can match.
    if text.is_none() && vectors(file).is_some() {
        return Ok(());
    }
    // Erased flash decodes to letters in some code pages, and an image may start with it.
    let is_mostly_ascii =
        |text: &&str| text.chars().take(64).filter(|c| !c.is_ascii()).count() * 4 < text.len().min(64);
    let text = text.filter(is_mostly_ascii).map(str::trim_start);
    let starts_like = |pattern| text.is_some_and(|text| Regex::new(pattern).is_ok_and(|start| start.is_match(text)));
    if let Some((_, what, hint)) = STAND_INS.iter().find(|(pattern, ..)| starts_like(pattern)) {
        return Err(not_an_image(what).hint(*hint));
    }
    // Pictures, sounds, fonts and plain text are stored in flash as they are, though never where the chip boots.
    let is_boot_address = start == FLASH_START;
    let Some(kind) = infer::get(file).or_else(|| infer::get(text?.as_bytes())) else {
        return if is_boot_address && text.is_some() { Err(not_an_image("text")) } else { Ok(()) };
    };
    let hint = match kind.matcher_type() {
        MatcherType::Image | MatcherType::Audio | MatcherType::Font if !is_boot_address => return Ok(()),
        MatcherType::Text => "If it was downloaded, the server sent a page in place of the file.",
        MatcherType::Archive => "If it holds the image, unpack it.",
        _ => "Check that this is the file you meant.",
    };
    let wrap = "To store its bytes as data, wrap them: objcopy -I binary -O ihex --change-addresses ADDRESS.";
    Err(not_an_image(&format!("a .{} file ({})", kind.extension(), kind.mime_type())).hint(format!("{hint} {wrap}")))
}

fn check_extension(path: &Path) -> Result<()> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match EXTENSIONS.iter().find(|(extensions, _)| extensions.split(' ').any(|known| known == extension)) {
        Some((_, format)) => Err(invalid(&format!("the file is called .{extension}, but is not {format}"))),
        None => Ok(()),
    }
}

fn not_an_image(what: &str) -> Error {
    invalid(&format!("it is {what}, not a firmware image")).hint("Check that this is the file you meant.")
}
