//! The DMA channels that an `.ioc` file uses. CubeMX has three ways of writing one.

use super::configuration::{BDMA_REQUESTS, DMA_REQUESTS, List, MEMORY_TO_MEMORY};
use super::ioc::Document;
use crate::chip::fits;

/// The controllers whose channels are described by their own parameters.
pub(super) const GENERAL_PURPOSE: &str = "GPDMA# HPDMA# LPDMA#";
const LINKED_LIST: &str = "LINKEDLIST";

pub(super) struct UsedChannel {
    /// `USART2_RX`, `MEMTOMEM` or `LINKEDLIST`.
    pub request: String,
    /// As the built-in table names it: `DMA1_CH5`.
    pub channel: String,
    pub keys: Keys,
}

pub(super) enum Keys {
    /// `Dma.USART2_RX.0.Instance` and so on, where 0 is the request's place in `list`.
    Listed { list: &'static List, prefix: String },
    /// `GPDMA1.REQUEST_GPDMACH3` and the controller's other parameters that end so, with a virtual pin.
    Suffixed,
    /// The MDMA's nested lists, which are only read.
    Nested,
}

impl UsedChannel {
    pub fn all_in(document: &Document) -> Vec<Self> {
        let entry = |(key, value): (&str, &str)| {
            let (owner, name) = key.rsplit_once('.')?;
            if name == "Instance" && fits("Dma.* Bdma#.* Mdma.*", owner) {
                let keys = match owner.split('.').next()? {
                    "Dma" => Keys::Listed { list: &DMA_REQUESTS, prefix: owner.into() },
                    "Bdma" => Keys::Listed { list: &BDMA_REQUESTS, prefix: owner.into() },
                    _ => Keys::Nested,
                };
                return Some(Self { request: owner.rsplit('.').nth(1)?.into(), channel: channel_name(value), keys });
            }
            let (channel, request) = if name.starts_with("REQUEST_") && fits(GENERAL_PURPOSE, owner) {
                let request = value.split_once("_REQUEST_")?.1;
                (format!("{owner}_CH{}", number_of(name)), if request == "SW" { MEMORY_TO_MEMORY } else { request })
            } else if name == "Mode" && fits("VP_[GHL]PDMA#_VS_[GHL]PDMACH#", owner) {
                // A channel that software or a linked list drives has its virtual pin, and no request.
                let (controller, suffix) = owner.strip_prefix("VP_")?.split_once("_VS_")?;
                document.get(&format!("{controller}.REQUEST_{suffix}")).is_none().then_some(())?;
                let request = if value.starts_with(LINKED_LIST) { LINKED_LIST } else { MEMORY_TO_MEMORY };
                (format!("{controller}_CH{}", number_of(suffix)), request)
            } else {
                return None;
            };
            Some(Self { request: request.into(), channel, keys: Keys::Suffixed })
        };
        document.entries().filter_map(entry).collect()
    }
}

pub(super) fn channel_name(any_spelling: &str) -> String {
    any_spelling.trim().to_ascii_uppercase().replace("STREAM", "CH").replace("CHANNEL", "CH")
}

pub(super) fn number_of(channel: &str) -> &str {
    channel.rsplit("CH").next().unwrap_or_default()
}

/// `GPDMA1` and `GPDMACH3` for `GPDMA1_CH3`.
pub(super) fn controller_and_suffix(channel: &str) -> (&str, String) {
    let controller = channel.split('_').next().unwrap_or_default();
    (controller, format!("{}CH{}", controller.trim_end_matches(|c: char| c.is_ascii_digit()), number_of(channel)))
}
