//! The built-in table, unpacked a section at a time.

pub mod model;
pub mod pattern;

use std::io::Read;
use std::sync::LazyLock;

use flate2::bufread::DeflateDecoder;
use serde::de::DeserializeOwned;

use model::{Contents, DmaChannel, Index, Instance, Interrupt, Memory, Part, Span};

static TABLE: &[u8] = include_bytes!("../table.bin");
const CHECKED: &str = "the table is generated, and a test unpacks all of it";

/// The index, and the sections behind it.
static INDEX: LazyLock<(Index, &[u8])> = LazyLock::new(|| {
    let (length, rest) = TABLE.split_first_chunk().expect(CHECKED);
    let (index, sections) = rest.split_at(u32::from_le_bytes(*length) as usize);
    (decode(&inflate(index)), sections)
});

/// All that the table says of one core of one part, short of the registers.
#[derive(Default)]
pub struct Description {
    pub memory: Vec<Memory>,
    pub peripherals: Vec<Instance>,
    pub interrupts: Vec<Interrupt>,
    pub dma_channels: Vec<DmaChannel>,
    pub pins: Vec<String>,
}

pub fn parts() -> &'static [Part] {
    &INDEX.0.parts
}

pub fn describe(part: &Part) -> Description {
    let pool = inflate(packed(part.pool));
    let items: Vec<&[u8]> = postcard::from_bytes(&pool).expect(CHECKED);
    let item = |position: u32| items[position as usize];
    let contents: Contents = decode(item(part.contents));
    Description {
        memory: decode(item(contents.memory)),
        peripherals: contents.peripherals.iter().map(|&position| decode(item(position))).collect(),
        interrupts: decode(item(contents.interrupts)),
        dma_channels: decode(item(contents.dma_channels)),
        pins: decode(item(contents.pins)),
    }
}

pub fn core_peripherals(mainline: bool) -> Vec<Instance> {
    section(if mainline { INDEX.0.mainline_core } else { INDEX.0.baseline_core })
}

pub fn section<T: DeserializeOwned>(span: Span) -> T {
    decode(&inflate(packed(span)))
}

fn packed(span: Span) -> &'static [u8] {
    &INDEX.1[span.offset as usize..][..span.length as usize]
}

fn inflate(packed: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    DeflateDecoder::new(packed).read_to_end(&mut bytes).expect(CHECKED);
    bytes
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(bytes).expect(CHECKED)
}
