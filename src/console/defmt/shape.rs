//! Measures a frame before `defmt-decoder` sees it.
//!
//! That crate allocates whatever a slice's length asks for and recurses as deep as values nest. With a damaged frame
//! either aborts the process, which no `catch_unwind` can prevent.

use std::collections::{BTreeMap, HashMap};

use defmt_parser::{Fragment, ParserMode, Type};
use object::{Object, ObjectSymbol};

use crate::limits::MAX_DEFMT_FRAME_BYTES;

const MAX_DEPTH: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    /// More bytes may complete the frame.
    Short,
    Malformed,
}

/// The name of a symbol that stands for an interned string.
#[derive(serde::Deserialize)]
struct Interned {
    tag: String,
    data: String,
}

/// The types of the arguments that follow a format string's index.
struct Shape {
    /// The arguments, if the string is a log statement.
    whole: Option<Vec<Type>>,
    /// The arguments, if it formats a value. An enum has one list for each variant, chosen by its discriminant.
    variants: Vec<Option<Vec<Type>>>,
}

#[derive(Default)]
pub struct Shapes {
    by_index: HashMap<u64, Shape>,
    timestamp: Vec<Type>,
    /// False for a build made without `DEFMT_LOG`.
    pub logs_below_error: bool,
}

impl Shapes {
    pub fn read(elf: &[u8]) -> Self {
        let mut shapes = Self::default();
        let Ok(elf) = object::File::parse(elf) else { return shapes };
        for symbol in elf.symbols() {
            let Some(string) = symbol.name().ok().and_then(|name| serde_json::from_str::<Interned>(name).ok()) else {
                continue;
            };
            match string.tag.strip_prefix("defmt_") {
                Some("timestamp") => shapes.timestamp = argument_types(&string.data).unwrap_or_default(),
                None | Some("bitflags_value") => {}
                Some(tag) => {
                    shapes.logs_below_error |= matches!(tag, "trace" | "debug" | "info" | "warn" | "println");
                    let variants = string.data.split('|').map(argument_types).collect();
                    shapes.by_index.insert(symbol.address(), Shape { whole: argument_types(&string.data), variants });
                }
            }
        }
        shapes
    }

    /// The length of the frame at the start of `bytes`.
    pub fn measure(&self, bytes: &[u8]) -> Result<usize, Misfit> {
        let mut walk = Walk { shapes: self, bytes, length: 0, values: 0 };
        let statement = walk.shape()?.whole.as_ref().ok_or(Misfit::Malformed)?;
        walk.arguments(&self.timestamp, 0)?;
        walk.arguments(statement, 0)?;
        Ok(walk.length)
    }
}

/// Each argument is sent once, in the order of its position, and its bit fields travel together.
fn argument_types(format: &str) -> Option<Vec<Type>> {
    let mut types = BTreeMap::new();
    for fragment in defmt_parser::parse(format, ParserMode::ForwardsCompatible).ok()? {
        let Fragment::Parameter(parameter) = fragment else { continue };
        let known = types.entry(parameter.index).or_insert(parameter.ty.clone());
        if let (Type::BitField(all), Type::BitField(bits)) = (known, parameter.ty) {
            *all = all.start.min(bits.start)..all.end.max(bits.end);
        }
    }
    Some(types.into_values().collect())
}

struct Walk<'a> {
    shapes: &'a Shapes,
    bytes: &'a [u8],
    length: usize,
    /// Counted apart from the length, since a value may take no bytes.
    values: usize,
}

impl<'a> Walk<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], Misfit> {
        let end =
            self.length.checked_add(count).filter(|end| *end <= MAX_DEFMT_FRAME_BYTES).ok_or(Misfit::Malformed)?;
        self.bytes.get(std::mem::replace(&mut self.length, end)..end).ok_or(Misfit::Short)
    }

    fn number(&mut self, width: usize) -> Result<usize, Misfit> {
        Ok(self.take(width)?.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    fn shape_at(&self, index: usize) -> Result<&'a Shape, Misfit> {
        self.shapes.by_index.get(&(index as u64)).ok_or(Misfit::Malformed)
    }

    fn shape(&mut self) -> Result<&'a Shape, Misfit> {
        let index = self.number(2)?;
        self.shape_at(index)
    }

    /// An index, then `count` values of the shape that it names.
    fn values(&mut self, count: usize, depth: u32) -> Result<(), Misfit> {
        self.values = self.values.saturating_add(count);
        if self.values > MAX_DEFMT_FRAME_BYTES {
            return Err(Misfit::Malformed);
        }
        let variants = &self.shape()?.variants;
        for _ in 0..count {
            let chosen = self.number(match variants.len() {
                ..=1 => 0,
                2..=256 => 1,
                _ => 2,
            })?;
            self.arguments(variants.get(chosen).and_then(Option::as_ref).ok_or(Misfit::Malformed)?, depth + 1)?;
        }
        Ok(())
    }

    fn arguments(&mut self, types: &[Type], depth: u32) -> Result<(), Misfit> {
        if depth > MAX_DEPTH {
            return Err(Misfit::Malformed);
        }
        types.iter().try_for_each(|argument| self.argument(argument, depth))
    }

    fn argument(&mut self, argument: &Type, depth: u32) -> Result<(), Misfit> {
        let length = match argument {
            Type::Bool | Type::I8 | Type::U8 => 1,
            Type::I16 | Type::U16 | Type::IStr => 2,
            Type::I32 | Type::U32 | Type::Isize | Type::Usize | Type::F32 | Type::Char => 4,
            Type::I64 | Type::U64 | Type::F64 => 8,
            Type::I128 | Type::U128 => 16,
            Type::BitField(bits) => {
                usize::from(bits.end.div_ceil(8).saturating_sub(bits.start / 8)).next_power_of_two()
            }
            Type::U8Array(length) => *length,
            Type::Str | Type::U8Slice => self.number(4)?,
            Type::Format => return self.values(1, depth),
            Type::FormatArray(count) => return self.values(*count, depth),
            Type::FormatSlice => return self.number(4).and_then(|count| self.values(count, depth)),
            Type::Debug | Type::Display => {
                while self.number(1)? != 0xFF {}
                0
            }
            Type::FormatSequence => {
                while let index @ 1.. = self.number(2)? {
                    self.arguments(self.shape_at(index)?.whole.as_ref().ok_or(Misfit::Malformed)?, depth + 1)?;
                }
                0
            }
        };
        self.take(length).map(drop)
    }
}
