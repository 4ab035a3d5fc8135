//! The message and place of a Rust panic, read from its `PanicInfo`.
//!
//! `core` ships without types in its debug information, so its structures are recognised by their contents.

use super::case::{Activation, Case};
use crate::analysis::unwind::Machine;
use crate::firmware::Location;
use crate::limits::MAX_PANIC_MESSAGE_BYTES;
use base::Result;

const MAX_PIECES: u32 = 16;
/// `PanicInfo` lives in the small frame of the function that calls the handler.
const MAX_FRAME_WORDS: u32 = 16;
const PLACEHOLDER: u8 = 0xC0;
const LONG_PIECE: u8 = 0x80;

pub struct Panic {
    pub message: String,
    file: String,
    line: u32,
}

impl Panic {
    /// The line that the panic names, if it is in the same file as the project's own call among `callers`.
    pub fn among(self, callers: &[Activation]) -> Option<Location> {
        let file_name = |path: &str| path.rsplit(['/', '\\']).next().map(str::to_owned);
        let culprit = Case::culprit(callers.iter().cloned())?.location;
        if culprit.file.as_deref().and_then(file_name) != file_name(&self.file) {
            return None;
        }
        let is_same = culprit.line == Some(self.line);
        Some(Location { line: Some(self.line), source: culprit.source.clone().filter(|_| is_same), ..culprit })
    }
}

/// `places` are the frames of `core`'s panic functions and of the panic handler.
pub fn read(case: &mut Case, places: &[Activation]) -> Result<Option<Panic>> {
    let mut frames: Vec<usize> = places.iter().map(|place| place.frame).collect();
    frames.dedup();
    for frame in frames.into_iter().filter_map(|index| case.stack.frames.get(index)) {
        let Some((sp, cfa)) = frame.sp().zip(frame.cfa) else { continue };
        let words = case.machine.words(sp, MAX_FRAME_WORDS.min(cfa.saturating_sub(sp) / 4))?.unwrap_or_default();
        for pair in words.windows(2) {
            let &[arguments, location] = pair else { continue };
            let Some([file, length, line, _]) = fixed_words(&mut case.machine, location)? else { continue };
            let Some(file) = text(&mut case.machine, file, length)?.filter(|file| file.ends_with(".rs")) else {
                continue;
            };
            if arguments > sp
                && let Some(message) = message(&mut case.machine, arguments)?
            {
                return Ok(Some(Panic { message, file, line }));
            }
        }
    }
    Ok(None)
}

fn fixed_words<const N: usize>(machine: &mut Machine, address: u32) -> Result<Option<[u32; N]>> {
    Ok(machine.words(address, N as u32)?.and_then(|words| words.try_into().ok()))
}

fn text(machine: &mut Machine, address: u32, length: u32) -> Result<Option<String>> {
    let kept = length.min(MAX_PANIC_MESSAGE_BYTES as u32);
    let bytes = if length == 0 { Some(Vec::new()) } else { machine.bytes(address, kept)? };
    Ok(bytes.and_then(|bytes| match kept == length {
        true => String::from_utf8(bytes).ok(),
        false => (length < 1 << 16).then(|| String::from_utf8_lossy(&bytes).into_owned()),
    }))
}

/// Formats the `fmt::Arguments` at `address`.
fn message(machine: &mut Machine, address: u32) -> Result<Option<String>> {
    let Some([first, second]) = fixed_words(machine, address)? else { return Ok(None) };
    let message = match from_pieces(machine, address, first, second)? {
        Some(message) => Some(message),
        None if second & 1 == 1 => text(machine, first, second >> 1)?,
        None => from_template(machine, first, second)?,
    };
    Ok(message.map(|message| message.chars().take(MAX_PANIC_MESSAGE_BYTES).collect()))
}

/// Older compilers: a slice of strings, with an argument after each.
fn from_pieces(machine: &mut Machine, address: u32, pieces: u32, count: u32) -> Result<Option<String>> {
    let pieces = if (1..=MAX_PIECES).contains(&count) { machine.words(pieces, count * 2)? } else { None };
    let Some((pieces, [_, _, one, one_count, other, other_count])) = pieces.zip(fixed_words(machine, address)?) else {
        return Ok(None);
    };
    // One slice holds the arguments. The other is null unless they are formatted specially, perhaps out of order.
    let (arguments, argument_count) = if one == 0 { (other, other_count) } else { (one, one_count) };
    let mut message = String::new();
    for (index, [start, length]) in (0..).zip(pieces.as_chunks().0) {
        let Some(piece) = text(machine, *start, *length)? else { return Ok(None) };
        message += &piece;
        if one != 0 && other != 0 {
            message += if index + 1 < count { "{}" } else { "" };
        } else if index < argument_count {
            message += &argument(machine, arguments, index)?;
        }
    }
    Ok(Some(message))
}

/// Newer compilers: one byte string of counted pieces and placeholders.
fn from_template(machine: &mut Machine, mut at: u32, arguments: u32) -> Result<Option<String>> {
    let (mut message, mut next_argument) = (String::new(), 0);
    for _ in 0..MAX_PIECES * 2 {
        let Some([kind, low, high]) = machine.constant(at)?.or(machine.constant::<1>(at)?.map(|[kind]| [kind, 0, 0]))
        else {
            return Ok(None);
        };
        let (header, length) = match kind {
            0 => break,
            1..LONG_PIECE => (1, u32::from(kind)),
            LONG_PIECE => (3, u16::from_le_bytes([low, high]).into()),
            PLACEHOLDER.. => {
                let field = |bit: u8, bytes: u32| if kind & bit == 0 { 0 } else { bytes };
                at = at.wrapping_add(1 + field(1, 4) + field(2, 2) + field(4, 2));
                if kind & 8 != 0 {
                    next_argument = machine.constant(at)?.map_or(0, u16::from_le_bytes).into();
                }
                message += &argument(machine, arguments, next_argument)?;
                (at, next_argument) = (at.wrapping_add(field(8, 2)), next_argument + 1);
                continue;
            }
            _ => return Ok(None),
        };
        let Some(piece) = text(machine, at.wrapping_add(header), length)? else { return Ok(None) };
        message += &piece;
        at = at.wrapping_add(header + length);
    }
    Ok(Some(message))
}

/// An argument is a value and its formatting function, whose name gives the type. Other types are left as `{}`.
fn argument(machine: &mut Machine, arguments: u32, index: u32) -> Result<String> {
    let Some([value, formatter]) = fixed_words(machine, arguments.wrapping_add(index * 8))? else {
        return Ok("{}".into());
    };
    let programs = machine.programs;
    let symbol = programs.symbol_at(formatter & !1).map(|(symbol, _)| symbol.name.clone());
    let function = programs.function_at(formatter & !1).map(|function| function.name);
    let names = symbol.into_iter().chain(function).collect::<Vec<_>>().join(" ");
    let has = |word: &str| names.split(|c: char| !c.is_alphanumeric()).any(|part| part == word);
    if names.contains('&') {
        let slice = if has("str") { fixed_words(machine, value)? } else { None };
        let text = slice.map(|[start, length]| text(machine, start, length)).transpose()?;
        return Ok(text.flatten().unwrap_or("{}".into()));
    }
    let widths = [("8", 1), ("16", 2), ("32", 4), ("size", 4), ("64", 8)];
    let integer = ["u", "i"].into_iter().flat_map(|sign| widths.map(|(bits, bytes)| (sign, bits, bytes)));
    let Some((sign, _, width)) = integer.into_iter().find(|(sign, bits, _)| has(&format!("{sign}{bits}"))) else {
        return Ok("{}".into());
    };
    let Some(bytes) = machine
        .bytes(value, width)?
        .filter(|_| names.contains("core::fmt::num") || names.starts_with(&format!("<{sign}")))
    else {
        return Ok("{}".into());
    };
    let number = bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte));
    let unused = 64 - width * 8;
    Ok(match sign {
        _ if has("LowerHex") || has("UpperHex") => format!("{number:#x}"),
        "i" => ((number << unused) as i64 >> unused).to_string(),
        _ => number.to_string(),
    })
}
