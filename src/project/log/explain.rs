//! Causes and fixes for diagnostics, looked up by code or by phrase.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Diagnostic;

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Explanation {
    /// The code or phrase that it explains.
    pub applies_to: String,
    pub explanation: &'static str,
    pub causes: &'static [String],
    pub fixes: &'static [String],
}

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    codes: Vec<String>,
    #[serde(default)]
    phrases: Vec<String>,
    explanation: String,
    causes: Vec<String>,
    fixes: Vec<String>,
}

#[derive(Deserialize)]
struct Table {
    entry: Vec<Entry>,
}

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("explanations.toml")).expect("the built-in table is valid"));

/// Explains a code, however it is spelt (`177`, `#177-D`, `Error[Pe020]`), or else the message.
pub fn explain(code: Option<&str>, message: &str) -> Option<Explanation> {
    let by_code = code.and_then(|code| {
        let wanted = normal_code(code);
        let entry = TABLE.entry.iter().find(|entry| entry.codes.iter().any(|known| normal_code(known) == wanted))?;
        Some((entry, code.trim()))
    });
    let message = message.to_lowercase().replace(['‘', '’'], "'");
    let (entry, applies_to) = by_code.or_else(|| {
        TABLE.entry.iter().find_map(|entry| {
            entry.phrases.iter().find(|phrase| message.contains(*phrase)).map(|phrase| (entry, phrase.as_str()))
        })
    })?;
    Some(Explanation {
        applies_to: applies_to.to_owned(),
        explanation: &entry.explanation,
        causes: &entry.causes,
        fixes: &entry.fixes,
    })
}

/// One explanation for each kind of diagnostic, in order of first appearance.
pub fn explain_all<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>, most: usize) -> Vec<Explanation> {
    let mut found: Vec<Explanation> = Vec::new();
    for next in diagnostics.into_iter().filter_map(|each| explain(each.code.as_deref(), &each.message)) {
        if found.len() < most && found.iter().all(|known| known.explanation != next.explanation) {
            found.push(next);
        }
    }
    found
}

fn normal_code(code: &str) -> String {
    let code = code.trim().trim_end_matches([':', ']']);
    let code = code.rsplit_once('[').map_or(code, |(_, inner)| inner).to_ascii_uppercase();
    code.trim_start_matches('#').trim_end_matches("-D").to_owned()
}
