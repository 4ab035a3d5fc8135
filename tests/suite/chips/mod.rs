//! Chips: names, the built-in table, SVD files, registers and the peripheral check.

mod check;
mod families;
mod identity;
mod ioc;
mod names;
mod svd;
mod table;
mod tools;

use proptest::test_runner::{Config, RngSeed};
use stm32_mcp::internals::chip::Chip;
use stm32_mcp::internals::host::{Error, ErrorCode, Result};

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

/// Repeatable property tests of `quick` cases, or `PROPTEST_CASES`.
fn seeded(quick: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(quick);
    Config { cases, rng_seed: RngSeed::Fixed(32), failure_persistence: None, ..Config::default() }
}
