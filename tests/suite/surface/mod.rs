//! What programs and people depend on: the released tools, the old servers' names, and the generated pages.

mod aliases;
mod pages;
mod released;

use crate::support::repository;

/// Fails if the committed file is not `expected`. With `UPDATE=1`, rewrites it instead.
#[track_caller]
fn assert_current(path: &str, expected: &str) {
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(repository(path), expected).unwrap();
    }
    let committed = std::fs::read_to_string(repository(path)).unwrap_or_default();
    assert!(committed == expected, "{path} is stale: run `UPDATE=1 cargo test surface` and commit it");
}
