//! Environment variables.

use std::borrow::Cow;
use std::sync::LazyLock;

/// The first of these environment variables that is set and not empty.
pub fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()))
}

/// Secrets that no child process gets: the bearer token of `serve --http`, and the keys to a BenchPod and its cloud.
pub const TOKEN_VARIABLES: &[&str] = &[
    "STM32_MCP_TOKEN",
    "EMBEDDEDCI_MCP_TOKEN",
    "BENCHPOD_API_KEY",
    "BENCHPOD_CLIENT_KEY_PEM",
    "BENCHPOD_LEASE",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
];

/// `line` with each token blanked, for what is shown or logged. A build can print one that it read from a file.
pub fn without_tokens(line: &str) -> Cow<'_, str> {
    /// Anything shorter would be found in innocent text, and is no secret.
    const SHORTEST: usize = 8;
    static TOKENS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let tokens = TOKEN_VARIABLES.iter().filter_map(|name| Some(variable(&[name])?.trim().to_owned()));
        tokens.filter(|token| token.len() >= SHORTEST).collect()
    });
    let found = TOKENS.iter().filter(|token| line.contains(*token));
    found.fold(line.into(), |line, token| line.replace(token, "(token withheld)").into())
}
