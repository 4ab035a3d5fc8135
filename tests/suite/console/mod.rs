//! Consoles, sampling, trace and the `rtt` command.

mod command;
mod defmt;
mod fake;
mod itm;
mod log;
mod plot;
mod rtt;
mod sampling;
mod second_opinion;
mod semihosting;
#[cfg(unix)]
mod serial;
mod served;
mod tools;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run. `PROPTEST_CASES` asks for more.
fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(cases);
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}
