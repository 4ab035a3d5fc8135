//! Memory, registers and code.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::context::{In, SourceRange};
use super::envelope::{Bare, Place, bare, check_zone};
use super::main_session;
use crate::chip::{Access, Reading, Selection};
use crate::limits;
use crate::mcp::budget::Page;
use crate::mcp::tools::memory as own;
use crate::mcp::{Call, Effect, Tool};
use crate::ops::{describe, memory, registers};
use crate::session::SessionHandle;
use base::{Address, Error, Result};

const CORE_GROUPS: [&str; 2] = ["CPU Registers (ABI)", "Current CPU Registers"];
/// What one call disassembles.
const LISTING_BYTES: u32 = 400;
const REGISTER_BYTES: usize = 48_000;

pub fn tools() -> Vec<Tool> {
    use Effect::{Destructive, ReadOnly};
    vec![
        Tool::new("memory_read", ReadOnly, "Read `count` words of `wordsize` bytes, as hex in memory order.", read),
        Tool::new("memory_write_hex", Destructive, "Write bytes, and read them back.", write),
        Tool::new("debugger_register_snapshot", ReadOnly, "The core's registers, or a peripheral's.", snapshot),
        Tool::new("disassembly_disassemble_range", ReadOnly, "The instructions that start in a range.", disassemble),
        Tool::new("sourcelookup_get_source_ranges", ReadOnly, "The source line at an address.", source_ranges),
    ]
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Words {
    #[serde(default)]
    zone_id: u32,
    address: u32,
    #[serde(default = "one_byte")]
    wordsize: usize,
    #[serde(default = "eight_bits")]
    bitsize: usize,
}

fn one_byte() -> usize {
    1
}

fn eight_bits() -> usize {
    8
}

impl Words {
    /// The session and the address, as our own tools take them.
    fn place(&self, call: &Call) -> Result<(Option<String>, String)> {
        check_zone(self.zone_id)?;
        if ![1, 2, 4, 8].contains(&self.wordsize) || ![8, 8 * self.wordsize].contains(&self.bitsize) {
            return Err(Error::invalid_argument("a word has 1, 2, 4 or 8 bytes, of 8 bits each"));
        }
        Ok((Some(main_session(call)?.id().into()), self.address.to_string()))
    }
}

#[derive(Deserialize, JsonSchema)]
struct ReadArgs {
    #[serde(flatten)]
    words: Words,
    #[schemars(extend("default" = 16))]
    count: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Read {
    #[serde(flatten)]
    words: Words,
    count: usize,
    hex: String,
    byte_len: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

fn read(call: &Call, ReadArgs { words, count }: ReadArgs) -> Result<Read> {
    let ((session_id, address), count) = (words.place(call)?, count.unwrap_or(16));
    let read =
        own::read(call, own::ReadArgs { session_id, address, length: Some(count.saturating_mul(words.wordsize)) })?;
    Ok(Read { words, count, hex: read.bytes_hex, byte_len: read.length, note: read.note })
}

#[derive(Deserialize, JsonSchema)]
struct WriteArgs {
    #[serde(flatten)]
    words: Words,
    data_hex: String,
    count: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Written {
    /// Whether it read back as written.
    ok: bool,
    zone_id: u32,
    address: u32,
    count: usize,
    written_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

fn write(call: &Call, WriteArgs { words, data_hex, count }: WriteArgs) -> Result<Written> {
    let ((session_id, address), size) = (words.place(call)?, words.wordsize);
    let bytes = data_hex.split_whitespace().map(str::len).sum::<usize>() / 2;
    let count = count.unwrap_or(bytes / size);
    if count.saturating_mul(size) != bytes {
        return Err(Error::invalid_argument(format!("`data_hex` has {bytes} bytes, not {count} words of {size}")));
    }
    let written = own::write(call, own::WriteArgs { session_id, address, bytes_hex: data_hex })?;
    let Words { zone_id, address, .. } = words;
    Ok(Written { ok: written.verified, zone_id, address, count, written_bytes: bytes, note: written.note })
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct SnapshotArgs {
    /// Or a peripheral, such as RCC
    group: String,
    limit: usize,
}

impl Default for SnapshotArgs {
    fn default() -> Self {
        Self { group: CORE_GROUPS[0].into(), limit: 64 }
    }
}

#[derive(Serialize, JsonSchema)]
struct Register {
    name: String,
    alias: String,
    description: String,
    bit_size: u32,
    location: Option<Place>,
    readonly: bool,
    writeonly: bool,
    raw_hex: Option<String>,
    value_unsigned_le: Option<u32>,
    read_error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Snapshot {
    group: String,
    requested_group: String,
    available_groups: Vec<String>,
    total_in_group: usize,
    returned: usize,
    registers: Vec<Register>,
}

fn snapshot(call: &Call, SnapshotArgs { group, limit }: SnapshotArgs) -> Result<Snapshot> {
    let handle = main_session(call)?;
    let peripherals = handle.chip().register_maps().take(1).flat_map(|map| map.peripherals());
    let available_groups =
        Vec::from_iter(CORE_GROUPS.map(String::from).into_iter().chain(peripherals.map(|it| it.name.clone())));
    let is_of_core = group.is_empty() || group.contains("CPU");
    let readings = registers::read(&handle, Vec::from_iter((!is_of_core).then(|| group.clone())), &call.job)?.registers;
    let total_in_group = readings.len();
    let registers = Page::new(REGISTER_BYTES, 0).take(readings.into_iter().take(limit).map(|it| register(&handle, it)));
    let shown = if is_of_core && !CORE_GROUPS.contains(&&*group) { CORE_GROUPS[0].into() } else { group.clone() };
    Ok(Snapshot {
        group: shown,
        requested_group: group,
        available_groups,
        total_in_group,
        returned: registers.len(),
        registers,
    })
}

fn register(handle: &SessionHandle, Reading { name, value, address, note, .. }: Reading) -> Register {
    let (bytes, access) = match address.map(|_| handle.chip().resolve(&name)) {
        Some(Ok(Selection::Register(register))) => (register.bytes(), Some(register.access)),
        _ => (4, None),
    };
    let (read_error, description) = if value.is_some() { (None, note) } else { (note, None) };
    Register {
        name: name.to_uppercase(),
        alias: name,
        description: description.unwrap_or_default(),
        bit_size: 8 * bytes,
        location: address.map(|address| Place::at(address.0)),
        readonly: access == Some(Access::ReadOnly),
        writeonly: access == Some(Access::WriteOnly),
        raw_hex: value.map(|value| hex::encode(&value.0.to_le_bytes()[..bytes.min(4) as usize])),
        value_unsigned_le: value.map(|value| value.0),
        read_error,
    }
}

#[derive(Deserialize, JsonSchema)]
struct RangeArgs {
    #[serde(default)]
    from_zone_id: u32,
    from_address: u32,
    #[serde(default)]
    to_zone_id: u32,
    to_address: u32,
    #[serde(flatten)]
    context: In,
}

#[derive(Serialize, JsonSchema)]
struct Disassembled {
    location: Place,
    instructions: Vec<String>,
    #[serde(rename = "_function")]
    function: String,
    offset: u32,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    result: Vec<Disassembled>,
    /// The same, one line for each.
    disassembly: Vec<String>,
    /// Where a range that was too long goes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_address: Option<u32>,
}

fn disassemble(call: &Call, args: RangeArgs) -> Result<Listing> {
    check_zone(args.from_zone_id).and(check_zone(args.to_zone_id))?;
    let (first, last) = (args.from_address & !1, args.to_address);
    if last < first {
        return Err(Error::invalid_argument("`to_address` lies before `from_address`"));
    }
    let handle = args.context.resolve(call)?.handle;
    let programs = describe::programs(&handle, &call.job)?;
    // Thumb instructions can be told apart only from a known start, and the last may have four bytes.
    let start = programs.listing_range(first)?.start();
    let last_shown = last.min(first.saturating_add(LISTING_BYTES));
    let length = ((last_shown & !1) - start) as usize;
    let read = |more: usize| memory::read(&handle, start.to_string(), length + more, &call.job);
    let mut items = programs.instructions(start, &read(4).or_else(|_| read(2))?.bytes);
    items.retain(|(address, _)| (first..=last_shown).contains(address));
    let describe = |(address, text): &(u32, String)| {
        let symbol = programs.symbol_at(*address).map(|(symbol, offset)| (symbol.linkage_name.clone(), offset));
        let (function, offset) = symbol.unwrap_or_default();
        let function = function[..function.floor_char_boundary(limits::KIB / 16)].into();
        Disassembled { location: Place::at(*address), instructions: vec![text.clone()], function, offset }
    };
    Ok(Listing {
        result: items.iter().map(describe).collect(),
        disassembly: items.iter().map(|(address, text)| format!("{} {text}", Address(*address))).collect(),
        next_address: (last_shown < last).then_some((last_shown & !1) + 2),
    })
}

#[derive(Deserialize, JsonSchema)]
struct AddressArgs {
    #[serde(default)]
    zone_id: u32,
    address: u32,
}

fn source_ranges(call: &Call, args: AddressArgs) -> Result<Bare<Vec<SourceRange>>> {
    check_zone(args.zone_id)?;
    for core in main_session(call)?.all_cores().iter().rev() {
        let ranges = SourceRange::of(describe::programs(core, &call.job)?.location(args.address));
        if !ranges.is_empty() {
            return bare(ranges);
        }
    }
    bare(Vec::new())
}
