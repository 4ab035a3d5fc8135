//! A register's value, decoded.

use schemars::JsonSchema;
use serde::Serialize;

use super::{FieldRef, RegisterRef};
use crate::host::Address;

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
        Reading {
            value: Some(Address(value)),
            fields: self.fields().map(|field| field.decode(value)).collect(),
            ..self.unread()
        }
    }
}

impl FieldRef<'_> {
    /// This field in a value of its register.
    pub fn decode(self, register: u32) -> FieldValue {
        let value = self.extract(register);
        FieldValue { name: self.name.clone(), value, meaning: self.meaning(value).map(str::to_owned) }
    }
}
