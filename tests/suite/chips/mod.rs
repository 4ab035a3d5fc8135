//! Chips: names, the built-in table, SVD files, registers and the peripheral check.

mod check;
mod families;
mod identity;
mod ioc;
mod names;
mod side_effects;
mod svd;
mod table;
mod tools;

use base::{Error, ErrorCode, Result};
use stm32_mcp::internals::chip::Chip;

fn chip(name: &str) -> Chip {
    Chip::named(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// A reader of these words, to which every other address faults.
fn memory(words: &[(u32, u32)]) -> impl FnMut(u32) -> Result<u32> {
    move |address| {
        let word = words.iter().find(|(at, _)| *at == address).map(|(_, word)| *word);
        word.ok_or_else(|| Error::new(ErrorCode::MemoryUnreadable, "fault"))
    }
}

use crate::support::seeded;
