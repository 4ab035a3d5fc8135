//! What programs and people depend on: the released tools, the old servers' names, and the generated pages.

mod pages;
mod released;
mod servers;

use crate::support::{repository, stale};

/// Fails if the committed file is not `expected`. With `UPDATE=1`, rewrites it instead.
#[track_caller]
fn assert_current(path: &str, expected: &str) {
    if let Some(difference) = stale(&repository(path), expected) {
        panic!("{difference}");
    }
}
