//! Property tests that try the same cases each time.

use proptest::test_runner::{Config, RngSeed};

/// `PROPTEST_CASES` replaces the `quick` number of cases.
pub fn seeded(quick: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(quick);
    Config { cases, rng_seed: RngSeed::Fixed(32), failure_persistence: None, ..Config::default() }
}
