//! A register's value, decoded.

use schemars::JsonSchema;
use serde::Serialize;

use super::{FieldRef, RegisterRef};
use base::Address;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Reading {
    pub name: String,
    /// Absent when it was not read; `note` says why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FieldValue {
    pub name: String,
    pub value: u32,
    /// The value's enumerated name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meaning: Option<String>,
}

impl Reading {
    /// Without the fields that are zero.
    #[must_use]
    pub fn brief(mut self) -> Self {
        self.fields.retain(|field| field.value != 0);
        self
    }

    #[must_use]
    pub fn noting(mut self, note: impl AsRef<str>) -> Self {
        let note = note.as_ref();
        self.note = Some(self.note.map_or_else(|| note.to_owned(), |earlier| format!("{earlier}; {note}")));
        self
    }
}

impl RegisterRef<'_> {
    /// Its name and address, with no value.
    pub fn unread(self) -> Reading {
        Reading { name: self.to_string(), address: Some(Address(self.address())), ..Reading::default() }
    }

    pub fn decode(self, value: u32) -> Reading {
        let is_shown = |field: &FieldRef| !field.is_write_only() && !field.name.starts_with("CNF_OUT");
        Reading {
            value: Some(Address(value)),
            fields: self.fields().filter(is_shown).map(|field| field.decode(value)).collect(),
            ..self.unread()
        }
    }
}

impl FieldRef<'_> {
    /// This field in a value of its register.
    pub fn decode(self, register: u32) -> FieldValue {
        let value = self.extract(register);
        FieldValue { name: self.name.clone(), value, meaning: self.view(register).meaning(value).map(str::to_owned) }
    }

    /// On the F1, what a pin's CNF bits mean depends on whether its MODE bits make it an output.
    fn view(self, register: u32) -> Self {
        let of_pin = |stem: &str| self.register.field(&format!("{stem}{}", self.name.strip_prefix("CNF")?));
        of_pin("MODE").filter(|mode| mode.extract(register) != 0).and_then(|_| of_pin("CNF_OUT")).unwrap_or(self)
    }
}
