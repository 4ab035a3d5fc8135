//! Listings of a function: its source, or its disassembly with source lines and names.

use std::iter::successors;

use super::{Match, MatchKind, Programs};
use crate::limits::MAX_LISTING_BYTES;
use base::foreign_path;
use base::{Address, AddressRange, Error, ErrorCode, Result};
use thumb::{Destination, Flow, Instruction};

/// Instructions that are shown before the one that was asked for.
const LEAD_IN: usize = 4;
const SOURCE_LINES: u32 = 50;

pub struct Listing {
    pub lines: Vec<String>,
    /// Where a listing that was cut goes on.
    pub next: Option<Address>,
}

enum Item {
    Code(Instruction),
    Data(u32, String),
}

impl Programs {
    /// The first match that is code. An address may be code that no program describes.
    pub fn start_of_listing(&self, query: &str, matches: &[Match]) -> Option<u32> {
        let is_code = |found: &&Match| matches!(found.kind, MatchKind::Function | MatchKind::Inlined | MatchKind::Line);
        let typed = || query.trim().trim_start_matches('*').parse::<Address>().ok();
        matches.iter().find(is_code).and_then(|found| found.address).or_else(typed).map(|address| address.0 & !1)
    }

    /// The bytes to read for a listing of `address`. That is its whole function if known, because Thumb instructions
    /// can be told apart only from a known start. Otherwise it is a short run from `address`.
    pub fn listing_range(&self, address: u32) -> Result<AddressRange> {
        const REACH: u32 = 2048;
        let program = self.program_at(address);
        if program.is_some_and(|program| !program.is_arm()) {
            return Err(Error::new(ErrorCode::Unsupported, "only Arm Thumb code can be disassembled")
                .hint("Use that architecture's objdump."));
        }
        if program.is_none() && matches!(address.saturating_add(64), 0x4000_0001..0x6000_0000 | 0xa000_0001..) {
            return Err(Error::invalid_argument(format!("{} is not in memory that can hold code", Address(address))));
        }
        let function = self
            .function_at(address)
            .and_then(|function| function.ranges.into_iter().find(|range| range.contains(&address)));
        let section_end = program
            .and_then(|program| program.section_at(address))
            .map(|section| section.address.saturating_add(section.size));
        let range = function.unwrap_or(address..address.saturating_add(64).min(section_end.unwrap_or(u32::MAX)));
        let start = if address - range.start <= 4 * REACH { range.start } else { address };
        Ok(AddressRange::new(start, range.end.min(address.saturating_add(REACH)) - start))
    }

    /// The source of the innermost function at `address`. Of a long one, the lines around that address.
    pub fn source_around(&self, address: u32) -> Option<Vec<String>> {
        let (here, function) = (self.line_at(address)?.source, self.inline_chain(address).into_iter().next()?);
        let spans = function.ranges.iter().flat_map(|range| {
            successors(self.line_at(range.start), |span| self.line_at(span.range.end))
                .take_while(|span| span.range.start < range.end)
        });
        let own =
            spans.filter(|span| self.inline_chain(span.range.start).first().is_some_and(|it| it.name == function.name));
        let known = own.map(|span| span.source).chain(function.declared_at()).filter(|source| source.file == here.file);
        let (first, last) =
            known.fold((here.line, here.line), |(first, last), it| (first.min(it.line), last.max(it.line)));
        // After a tail call, the closing brace has no code.
        let last = last + 1;
        let first = first.max(here.line.saturating_sub(SOURCE_LINES / 2).min(last.saturating_sub(SOURCE_LINES - 1)));
        self.sources.excerpt(&here.file, first..=last.min(first + SOURCE_LINES - 1), self.program_at(address)?)
    }

    pub fn stored_code(&self, range: AddressRange) -> Result<&[u8]> {
        let bytes = self
            .program_at(range.start())
            .and_then(|program| program.loaded_bytes(range.start(), range.length as usize));
        bytes.ok_or_else(|| {
            Error::invalid_argument(format!("the file holds no code at {}", range.address))
                .hint("Leave out `file` to read the target's memory.")
        })
    }

    /// Lists `bytes`, which lie at `start`, from a little before `address`.
    pub fn listing(&self, start: u32, bytes: &[u8], address: u32) -> Listing {
        let items = self.items(start, bytes);
        let place = |item: &Item| match item {
            Item::Code(instruction) => instruction.address,
            Item::Data(address, _) => *address,
        };
        let first = items.partition_point(|item| place(item) < address & !1).saturating_sub(LEAD_IN);
        let (mut lines, mut shown, mut size) = (Vec::new(), None, 0);
        for item in items.iter().skip(first) {
            let at = place(item);
            if size > MAX_LISTING_BYTES {
                return Listing { lines, next: Some(Address(at)) };
            }
            let before = lines.len();
            let text = match item {
                Item::Code(instruction) => {
                    let source = self.line_at(at).map(|span| span.source);
                    if let Some(source) = source.as_ref().filter(|_| source != shown) {
                        let text = self.located(at, None, Some(source)).source.unwrap_or_default();
                        lines.push(
                            format!("{}:{} {text}", foreign_path::file_name(&source.file), source.line)
                                .trim_end()
                                .into(),
                        );
                    }
                    shown = source;
                    format!("{instruction}{}", self.remark(instruction, start, bytes).unwrap_or_default())
                }
                Item::Data(_, text) => text.clone(),
            };
            lines.push(format!("{} {text}", Address(at)));
            size += lines[before..].iter().map(|line| line.len() + 3).sum::<usize>();
        }
        Listing { lines, next: None }
    }

    /// Each instruction or datum in `bytes`, which lie at `start`, with its address.
    pub fn instructions(&self, start: u32, bytes: &[u8]) -> Vec<(u32, String)> {
        let describe = |item| match item {
            Item::Code(it) => (it.address, format!("{it}{}", self.remark(&it, start, bytes).unwrap_or_default())),
            Item::Data(address, text) => (address, text),
        };
        self.items(start, bytes).into_iter().map(describe).collect()
    }

    fn items(&self, start: u32, bytes: &[u8]) -> Vec<Item> {
        let is_data = |offset: usize| {
            let address = start.wrapping_add(offset as u32);
            self.program_at(address).is_some_and(|program| program.is_code(address) && program.is_data_in_code(address))
        };
        let (mut items, mut offset) = (Vec::new(), 0);
        while offset + 2 <= bytes.len() {
            let (address, kind) = (start.wrapping_add(offset as u32), is_data(offset));
            let end = (offset..bytes.len()).step_by(2).find(|later| is_data(*later) != kind).unwrap_or(bytes.len());
            let length = match (kind, &bytes[offset..end]) {
                (false, code) => {
                    items.extend(thumb::disassemble(address, code).map(Item::Code));
                    code.len()
                }
                (true, [a, b, c, d, ..]) if address % 4 == 0 => {
                    items.push(Item::Data(address, format!(".word {}", Address(u32::from_le_bytes([*a, *b, *c, *d])))));
                    4
                }
                (true, rest) => {
                    let half = rest.first_chunk().map_or(0, |half| u16::from_le_bytes(*half));
                    items.push(Item::Data(address, format!(".short {half:#06x}")));
                    2
                }
            };
            offset += length;
        }
        items
    }

    /// Names a branch's destination, or gives the constant that a load fetches.
    fn remark(&self, instruction: &Instruction, start: u32, bytes: &[u8]) -> Option<String> {
        if let Flow::Branch(Destination::Address(to)) | Flow::Call(Destination::Address(to)) = instruction.flow() {
            return Some(format!(" <{}>", self.describe_address(to)?));
        }
        let literal = instruction.literal_address()?;
        let listed = literal.checked_sub(start).and_then(|offset| bytes.get(offset as usize..)?.first_chunk());
        let value =
            u32::from_le_bytes(*listed.or_else(|| self.program_at(literal)?.loaded_bytes(literal, 4)?.first_chunk())?);
        let name = self.describe_address(value).filter(|_| value != 0).map(|name| format!(" <{name}>"));
        Some(format!(" ; {}{}", Address(value), name.unwrap_or_default()))
    }
}
