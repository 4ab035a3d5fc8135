//! A command's fields. As on a real pod, those that no command asks for are ignored.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Refusal;
use crate::instruments::header::Line;
use crate::options::parse_number;

#[derive(Default)]
pub struct Request(Map<String, Value>);

impl Request {
    pub fn parse(line: &[u8]) -> Result<Self, Refusal> {
        serde_json::from_slice(line).map(Self).map_err(|_| "invalid json".into())
    }

    pub fn verb(&self) -> &str {
        self.text("cmd").unwrap_or_default()
    }

    /// `None` removes the field.
    pub fn set(&mut self, key: &str, value: Option<Value>) {
        match value {
            Some(value) => self.0.insert(key.into(), value),
            None => self.0.shift_remove(key),
        };
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    pub fn flag(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| *value == true || *value == 1)
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Refusal> {
        self.0.get(key).map(|value| T::deserialize(value).map_err(|_| format!("invalid {key}"))).transpose()
    }

    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T, Refusal> {
        self.get(key)?.ok_or_else(|| format!("missing {key}"))
    }

    pub fn nested(&self, key: &str) -> Result<Option<Self>, Refusal> {
        Ok(self.get(key)?.map(Self))
    }

    /// A whole number, which may also come as hex text.
    pub fn number(&self, key: &str, range: RangeInclusive<u64>, default: Option<u64>) -> Result<u64, Refusal> {
        let Some(value) = self.0.get(key) else { return default.ok_or_else(|| format!("missing {key}")) };
        let number = value.as_str().map_or(value.as_u64(), parse_number);
        number.filter(|number| range.contains(number)).ok_or_else(|| format!("{key} out of range"))
    }

    /// A rate that is given in megahertz, in hertz.
    pub fn rate(&self, key: &str, default_hz: f64) -> Result<f64, Refusal> {
        Ok(self.get::<f64>(key)?.filter(|megahertz| *megahertz > 0.0).map_or(default_hz, |megahertz| megahertz * 1e6))
    }

    pub fn line(&self, key: &str) -> Result<Line, Refusal> {
        Line::numbered(self.require(key)?).ok_or_else(|| format!("{key} out of range"))
    }

    /// One pin or a list of them.
    pub fn lines(&self, key: &str) -> Result<Vec<Line>, Refusal> {
        let Ok(numbers) = self.require::<Vec<u64>>(key) else { return Ok(vec![self.line(key)?]) };
        numbers.into_iter().map(|number| Line::numbered(number).ok_or_else(|| format!("{key} out of range"))).collect()
    }

    pub fn bytes(&self, key: &str) -> Result<Vec<u8>, Refusal> {
        URL_SAFE_NO_PAD.decode(self.require::<String>(key)?.trim_end_matches('=')).map_err(|_| format!("invalid {key}"))
    }
}

pub fn base64(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn words(bytes: &[u8]) -> Vec<u16> {
    bytes.chunks_exact(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]])).collect()
}
