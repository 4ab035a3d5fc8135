//! Showing and matching text that came from outside.

use std::sync::LazyLock;

use regex::Regex;

pub use super::encoding::{TextEncoding, decode};
use super::{Error, Result};

/// Removes whatever could take over a terminal, or hide its output, from text that came from firmware or a file.
/// Bold, faint, italics, underlining and text colours stay. Concealing, backgrounds and black text go.
pub fn for_terminal(text: &str) -> String {
    static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
        // The parameters of SGR, from ECMA-48.
        let style = r"0*(?:[1-4]|2[2-4]|3[1-79]|49|9[0-7]|38;5;[0-9]+|38;2;[0-9]+;[0-9]+;[0-9]+)?";
        let other = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\p{Cc}&&[^\n\t]]";
        Regex::new(&format!(r"(\x1b\[{style}(?:;{style})*m)|{other}")).expect("the pattern is valid")
    });
    CONTROL.replace_all(text, "$1").into_owned()
}

/// Up to three of `known` that a person who wrote `wrong` may have meant, best first.
pub fn nearest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> Vec<String> {
    let wrong = wrong[..wrong.floor_char_boundary(100)].to_lowercase();
    let mut scored: Vec<(f64, String)> = known
        .into_iter()
        .filter_map(|name| {
            let score = strsim::jaro_winkler(&wrong, &name.as_ref().to_lowercase());
            (score > 0.75).then(|| (score, name.as_ref().to_owned()))
        })
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    scored.dedup();
    scored.into_iter().take(3).map(|(_, name)| name).collect()
}

/// Compiles a caller's pattern, in which `^` and `$` match at each line.
pub fn pattern(source: &str) -> Result<Regex> {
    regex::RegexBuilder::new(source).multi_line(true).crlf(true).build().map_err(|cause| {
        Error::invalid_argument(format!("bad regular expression: {cause}"))
            .hint("Put a backslash before each of ( ) [ ] . * + ? that is meant literally.")
    })
}

#[cfg(test)]
mod tests {
    use super::for_terminal;

    #[test]
    fn colours_reach_a_terminal_and_nothing_that_hides_text_does() {
        for colour in ["\x1b[m", "\x1b[0m", "\x1b[01;31m", "\x1b[38;5;8m", "\x1b[38;2;8;40;8m"] {
            assert_eq!(for_terminal(colour), colour);
        }
        for hiding in ["\x1b[8m", "\x1b[1;08m", "\x1b[31;41m", "\x1b[2J", "\u{9b}", "\x1b]0;title\x07", "\r"] {
            assert_eq!(for_terminal(&format!("a{hiding}b")), "ab", "{hiding:?}");
        }
    }
}
