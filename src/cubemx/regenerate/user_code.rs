//! The blocks between `USER CODE BEGIN` and `USER CODE END`, which regeneration should keep.

use std::sync::LazyLock;

use regex::Regex;

static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:/\*|//|#|;)[ \t]*USER CODE (BEGIN|END)([^*\r\n]*)(?:\*/)?").expect("the pattern is valid")
});

/// The tags of the blocks in `old` that hold something which `new` no longer has under that tag.
pub(super) fn lost(old: &str, new: &str) -> Vec<String> {
    let mut kept = blocks(new);
    let mut is_lost = |block: &(&str, String)| match kept.iter().position(|other| other == block) {
        Some(position) => {
            kept.swap_remove(position);
            false
        }
        None => true,
    };
    blocks(old).into_iter().filter(|block| is_lost(block)).map(|(tag, _)| tag.to_owned()).collect()
}

/// Each block that is not empty, without its white space. One that was never closed runs to the next marker.
fn blocks(text: &str) -> Vec<(&str, String)> {
    let markers: Vec<_> = MARKER.captures_iter(text).collect();
    let mut found = Vec::new();
    for (position, marker) in markers.iter().enumerate().filter(|(_, marker)| &marker[1] == "BEGIN") {
        let end = markers.get(position + 1).map_or(text.len(), |next| next.get_match().start());
        let tag = marker.get(2).map_or("", |tag| tag.as_str().trim());
        let body: String = text[marker.get_match().end()..end].split_whitespace().collect();
        // CubeMX itself fills the header with one comment.
        let is_one_comment = body.starts_with("/*") && body.find("*/") == body.len().checked_sub(2);
        if !(body.is_empty() || (tag == "Header" && is_one_comment && body.contains("STMicroelectronics"))) {
            found.push((tag, body));
        }
    }
    found
}
