//! What the built-in table says of one peripheral of a part: all that a model needs to fit itself.

use std::sync::OnceLock;

use chip_data::model::{self, FieldName, Instance, Register};

use super::facts::{Facts, Series, number};
use crate::peripherals::Field;
use crate::pins::Pin;

pub struct Spec {
    /// `USART2`.
    pub name: &'static str,
    /// The design, its version and its block of registers, as stm32-metapac spells them: `usart`, `v4`, `LPUART`.
    /// They are empty where the registers are unknown.
    pub kind: &'static str,
    pub version: &'static str,
    pub block: &'static str,
    pub base: u32,
    pub series: Series,
    /// DBGMCU_IDCODE.DEV_ID.
    pub die: u32,
    pub instance: &'static Instance,
    /// The whole part, as its first core sees it.
    pub table: &'static chip_data::Description,
    pub facts: &'static Facts,
    pub(super) registers: OnceLock<Vec<Register>>,
}

/// There is only ever one of each, so a model may hold one and still derive its comparison.
impl PartialEq for Spec {
    fn eq(&self, other: &Spec) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Spec {
    /// Unpacked when first asked for.
    pub fn registers(&self) -> &[Register] {
        self.registers.get_or_init(|| self.instance.registers.map(chip_data::section).unwrap_or_default())
    }

    /// A register's offset. `A|B` is the first that exists.
    pub fn register(&self, names: &str) -> Option<u32> {
        names.split('|').find_map(|name| self.registers_called(name).next()).map(|register| register.offset)
    }

    /// `REGISTER.FIELD`, `FIELD` in the first register that has it, a whole `REGISTER`, or `OFFSET:BIT[/WIDTH]` for
    /// what the table lacks. `A|B` is the first that exists, and with none it is [`Field::ABSENT`].
    pub fn field(&self, names: &str) -> Field {
        let whole = |name| Some(Field::new(self.register(name)?, 0, 32));
        let find = |name| self.described(name).map(|(field, _)| field).or_else(|| placed(name)).or_else(|| whole(name));
        names.split('|').find_map(find).unwrap_or(Field::ABSENT)
    }

    /// A field, with the names of its values.
    pub fn described(&self, path: &str) -> Option<(Field, &[(String, u32)])> {
        let (register, name) = path.rsplit_once('.').map_or((None, path), |(register, name)| (Some(register), name));
        let registers = || self.registers().iter().filter(|it| register.is_none_or(|name| is_called(it, name)));
        let fields = || registers().flat_map(|register| register.fields.iter().map(|field| (register.offset, field)));
        let by_alias = || fields().find(|(_, field)| field.aliases.iter().any(|alias| alias == name));
        let (offset, field) = fields().find(|(_, field)| field.name == name).or_else(by_alias)?;
        Some((position(offset, field), &field.values))
    }

    /// A field that the table refers to.
    pub fn named(&self, FieldName { register, field }: &FieldName) -> Field {
        self.field(&format!("{register}.{field}"))
    }

    /// Every field, with its register's name and its own.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &str, Field)> {
        self.registers().iter().flat_map(|register| {
            register.fields.iter().map(|field| (&*register.name, &*field.name, position(register.offset, field)))
        })
    }

    /// Each signal, such as `TX` or `IN5`, with each pin that can carry it.
    pub fn pins(&self) -> impl Iterator<Item = (&'static str, Pin)> + use<> {
        self.instance.pins.iter().filter_map(|route| Some((route.signal.as_str(), pin(&route.pin)?)))
    }

    /// The EXTI line that a peripheral's signal drives, where that line detects edges.
    pub fn exti_line(&self, unit: &str, signal: &str) -> Option<u32> {
        self.facts.all("exti").find(|row| row.words().skip(1).eq([unit, signal])).map(|row| row.number(0))
    }

    fn registers_called(&self, name: &str) -> impl Iterator<Item = &Register> {
        self.registers().iter().filter(move |register| is_called(register, name))
    }
}

/// The analog twin of a pin, such as `PC2_C`, is joined to it by a switch that is closed at reset.
pub(super) fn pin(name: &str) -> Option<Pin> {
    name.trim_end_matches("_C").parse().ok()
}

fn is_called(register: &Register, name: &str) -> bool {
    register.name == name || register.aliases.iter().any(|alias| alias == name)
}

/// Of a field in several pieces, the lowest.
fn position(offset: u32, field: &model::Field) -> Field {
    let shift = field.mask.trailing_zeros() % 32;
    Field::new(offset, shift, (field.mask >> shift).trailing_ones())
}

fn placed(text: &str) -> Option<Field> {
    let (offset, bits) = text.split_once(':')?;
    let (shift, width) = bits.split_once('/').unwrap_or((bits, "1"));
    Some(Field::new(number(offset)? as u32, shift.parse().ok()?, width.parse().ok()?))
}
