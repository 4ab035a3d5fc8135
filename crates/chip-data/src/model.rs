//! What the built-in table holds. The generator in `svd/` compiles this file too, so it uses nothing but serde.
//!
//! The table is a little-endian `u32`, a packed [`Index`] of that many bytes, and the sections that [`Span`]s point
//! to. Everything packed is postcard, then raw deflate.

use serde::{Deserialize, Serialize};

/// Where a packed section lies, counted from the end of the index.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Span {
    pub offset: u32,
    pub length: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Index {
    /// Sorted by name. A dual-core part has one entry for each core.
    pub parts: Vec<Part>,
    /// `Vec<Instance>`: the core peripherals of ARMv6-M.
    pub baseline_core: Span,
    /// `Vec<Instance>`: the core peripherals of ARMv7-M and ARMv8-M Mainline.
    pub mainline_core: Span,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Part {
    /// Without `STM32`: `F401RE`, `L151CB-A`.
    pub name: String,
    /// Empty on a single-core part.
    pub core: String,
    pub flash_kib: u32,
    /// When an inexact name fits several parts, the one with the highest rank is chosen.
    pub rank: u32,
    /// `Vec<&[u8]>`: the postcard items that similar parts share.
    pub pool: Span,
    /// The item that is this part's [`Contents`].
    pub contents: u32,
}

/// Positions in a part's pool.
#[derive(Debug, Serialize, Deserialize)]
pub struct Contents {
    /// `Vec<Memory>`.
    pub memory: u32,
    /// Each an [`Instance`].
    pub peripherals: Vec<u32>,
    /// `Vec<Interrupt>`.
    pub interrupts: u32,
    /// `Vec<DmaChannel>`.
    pub dma_channels: u32,
    /// `Vec<String>`.
    pub pins: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Memory {
    pub name: String,
    pub kind: MemoryKind,
    pub address: u32,
    pub size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryKind {
    Flash,
    Ram,
    Eeprom,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interrupt {
    /// Without `_IRQn`.
    pub name: String,
    pub number: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DmaChannel {
    /// `DMA1_CH5`, also where the manual says stream.
    pub name: String,
    pub controller: String,
    /// The request multiplexer and its channel that feed this one.
    pub mux: Option<(String, u32)>,
}

/// One peripheral of a part.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Instance {
    pub name: String,
    pub address: u32,
    /// The design and its version, such as `usart_v2`. Empty when the registers are unknown.
    pub layout: String,
    /// Which of the design's blocks of registers it has, such as `LPUART` or `TIM_GP16`.
    pub block: String,
    /// `Vec<Register>`.
    pub registers: Option<Span>,
    /// Bytes from the address to the end of the last register.
    pub size: u32,
    pub clock: Option<Clock>,
    pub pins: Vec<PinRoute>,
    pub remap: Option<Remap>,
    pub dma: Vec<DmaRoute>,
    pub interrupts: Vec<InterruptLine>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clock {
    /// The RCC bit that turns the clock on.
    pub enable: Option<FieldName>,
    /// The RCC bit that holds the peripheral in reset.
    pub reset: Option<FieldName>,
    pub kernel: KernelClock,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum KernelClock {
    /// `PCLK1`, `PCLK2_TIM` and so on.
    Fixed(String),
    /// An RCC field whose enumerated values name clocks.
    Selected(FieldName),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FieldName {
    pub register: String,
    pub field: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PinRoute {
    pub pin: String,
    /// Without the peripheral: `TX`.
    pub signal: String,
    pub af: Option<u8>,
}

/// How the F1 family moves all pins of a peripheral at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remap {
    /// In AFIO.
    pub field: FieldName,
    /// Each value of the field, and the pins that it connects.
    pub groups: Vec<(u8, Vec<String>)>,
}

/// One way in which a peripheral's DMA request can be served.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DmaRoute {
    pub signal: String,
    pub via: DmaVia,
    /// What the channel or multiplexer must select.
    pub request: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum DmaVia {
    Channel(String),
    /// Any channel behind this multiplexer.
    Mux(String),
    /// Any channel of this controller.
    Controller(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InterruptLine {
    /// `GLOBAL`, `EV`, `UP` and so on.
    pub signal: String,
    pub interrupt: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Register {
    pub name: String,
    pub aliases: Vec<String>,
    pub offset: u32,
    pub bits: u32,
    pub access: Access,
    /// Lowest bit first.
    pub fields: Vec<Field>,
    /// Only an SVD file supplies this and `description`.
    #[serde(skip)]
    pub changed_by_reading: bool,
    #[serde(skip)]
    pub description: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    #[default]
    ReadWrite,
    ReadOnly,
    WriteOnly,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    /// The field's bits, which need not be adjacent.
    pub mask: u32,
    pub values: Vec<(String, u32)>,
    /// Only an SVD file supplies this and `description`.
    #[serde(skip)]
    pub on_write: OnWrite,
    #[serde(skip)]
    pub description: Option<String>,
}

/// What a write does to a field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnWrite {
    #[default]
    Stores,
    Nothing,
    /// A one clears a flag, and a zero leaves it.
    OneClears,
    /// A zero clears a flag, and a one leaves it.
    ZeroClears,
    /// A one sets, toggles or starts something, and a zero does nothing.
    OneActs,
    /// No value is known to leave the field alone.
    Unknown,
}

/// The mask of `width` bits from `offset` up. Bits past the 32nd are dropped.
pub fn bit_mask(offset: u32, width: u32) -> u32 {
    1u32.checked_shl(width).map_or(u32::MAX, |limit| limit - 1).checked_shl(offset).unwrap_or(0)
}
