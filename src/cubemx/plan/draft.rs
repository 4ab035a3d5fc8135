//! A document being edited. Every edit goes through here, so a plan cannot change a key without listing it.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::cubemx::Configuration;
use crate::cubemx::configuration::{List, comma_list};
use crate::cubemx::ioc::Document;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Change {
    pub key: String,
    pub before: Option<String>,
    pub after: Option<String>,
    pub reason: String,
    #[serde(skip)]
    pub(super) is_requested: bool,
}

pub(super) struct Draft<'a> {
    original: &'a Document,
    document: Document,
    /// In the order of their first edit.
    edits: Vec<Change>,
    positions: HashMap<String, usize>,
    reason: String,
}

impl<'a> Draft<'a> {
    pub fn of(original: &'a Document) -> Self {
        Self {
            original,
            document: original.clone(),
            edits: Vec::new(),
            positions: HashMap::new(),
            reason: String::new(),
        }
    }

    pub fn document(&self) -> &Document {
        &self.document
    }

    pub fn configuration(&self) -> Configuration {
        Configuration::of(&self.document)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.document.get(key)
    }

    pub fn changes(&self) -> Vec<Change> {
        self.edits.iter().filter(|edit| edit.before != edit.after).cloned().collect()
    }

    /// The reason for the edits that follow.
    pub fn because(&mut self, reason: impl Into<String>) {
        self.reason = reason.into();
    }

    pub fn set(&mut self, key: &str, value: &str) {
        if self.get(key) != Some(value) {
            self.document.set(key, value);
            self.record(key, Some(value));
        }
    }

    pub fn remove(&mut self, key: &str) {
        if self.document.remove(key) {
            self.record(key, None);
        }
    }

    /// Marks the edit of `key` as one that CubeMX must keep exactly.
    pub fn insist_on(&mut self, key: &str) {
        if let Some(position) = self.positions.get(key) {
            self.edits[*position].is_requested = true;
        }
    }

    /// The entries whose keys start with `prefix`, without it.
    pub fn under(&self, prefix: &str) -> Vec<(String, String)> {
        let entries = self.document.entries();
        entries.filter_map(|(key, value)| Some((key.strip_prefix(prefix)?.to_owned(), value.to_owned()))).collect()
    }

    pub fn remove_under(&mut self, prefix: &str) {
        self.under(prefix).iter().for_each(|(rest, _)| self.remove(&format!("{prefix}{rest}")));
    }

    /// Sets `OWNER.NAME` and names it in `OWNER.LIST`, without which CubeMX ignores it. `None` removes both.
    pub fn set_listed(&mut self, owner: &str, list: &str, name: &str, value: Option<&str>) {
        let (key, list_key) = (format!("{owner}.{name}"), format!("{owner}.{list}"));
        let mut names = comma_list(self.get(&list_key));
        match value {
            Some(value) => self.set(&key, value),
            None => self.remove(&key),
        }
        match (value, names.iter().position(|own| own == name)) {
            (Some(_), None) => names.push(name.into()),
            (None, Some(position)) => drop(names.remove(position)),
            _ => return,
        }
        if names.is_empty() { self.remove(&list_key) } else { self.set(&list_key, &names.join(",")) }
    }

    pub fn set_parameter(&mut self, peripheral: &str, name: &str, value: Option<&str>) {
        self.set_listed(peripheral, "IPParameters", name, value);
    }

    pub fn add_to(&mut self, list: &List, value: &str) {
        let mut values = list.values(&self.document);
        if !values.iter().any(|own| own == value) {
            values.push(value.into());
            self.write_list(list, &values);
        }
    }

    /// Moves the last entry into the gap, which keeps the diff short. The order means nothing to CubeMX.
    pub fn take_from(&mut self, list: &List, value: &str) {
        let mut values = list.values(&self.document);
        if let Some(position) = values.iter().position(|own| own == value) {
            values.swap_remove(position);
            self.write_list(list, &values);
        }
    }

    pub fn write_list(&mut self, list: &List, values: &[String]) {
        let is_stale =
            |number: u32, key: &str| number as usize >= values.len() || key != format!("{}{number}", list.prefix);
        let entries = self.document.numbered_entries(list.prefix).into_iter();
        let stale: Vec<String> =
            entries.filter(|(number, key, _)| is_stale(*number, key)).map(|(_, key, _)| key.into()).collect();
        for (number, value) in values.iter().enumerate() {
            self.set(&format!("{}{number}", list.prefix), value);
        }
        stale.iter().for_each(|key| self.remove(key));
        self.set(list.count, &values.len().to_string());
    }

    fn record(&mut self, key: &str, after: Option<&str>) {
        let position = *self.positions.entry(key.into()).or_insert(self.edits.len());
        if position == self.edits.len() {
            let before = self.original.get(key).map(Into::into);
            self.edits.push(Change {
                key: key.into(),
                before,
                after: None,
                reason: String::new(),
                is_requested: false,
            });
        }
        self.edits[position].after = after.map(Into::into);
        self.edits[position].reason.clone_from(&self.reason);
    }
}
