//! The simulator against Arm's and ST's manuals, with no debugger but a bare CMSIS-DAP client.

mod board;
mod cpu;
mod structure;

use proptest::test_runner::{Config, RngSeed};

/// Property tests try the same cases each time. `PROPTEST_CASES` replaces the `quick` number of them.
fn seeded(quick: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(quick);
    Config { cases, rng_seed: RngSeed::Fixed(32), failure_persistence: None, ..Config::default() }
}
