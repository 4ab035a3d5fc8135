//! Committed files that tests generate.

use std::path::Path;

/// How the committed file differs from `expected`, if it does. With `UPDATE=1`, the file is rewritten first.
pub fn stale(path: &Path, expected: &str) -> Option<String> {
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, expected).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap_or_default();
    (committed != expected).then(|| {
        let difference = similar::TextDiff::from_lines(committed.as_str(), expected);
        let difference = difference.unified_diff().context_radius(1).to_string();
        format!(
            "{} is stale. If this is right, run the test with UPDATE=1 and commit it:\n{difference}",
            path.display()
        )
    })
}
