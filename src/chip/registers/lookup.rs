//! Finds peripherals, registers and fields by name, however the manual or the header spells it.

use std::sync::LazyLock;

use regex::Regex;

use super::{FieldRef, Peripheral, RegisterMap, RegisterRef};
use crate::chip::{Chip, CoreKind};
use base::{Address, AddressRange, Error, ErrorCode, Means, Result};

const OTHER_PERIPHERAL_NAMES: [(&str, &str); 6] = [
    ("DBG", "DBGMCU"),
    ("STK", "SYSTICK"),
    ("SYST", "SYSTICK"),
    ("OTGFS", "USB_OTG_FS"),
    ("OTGHS", "USB_OTG_HS"),
    ("ETHERNET", "ETH"),
];

/// What a name such as `RCC`, `USART2.SR` or `GPIOA.MODER.MODER5` means.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    Peripheral(&'a Peripheral),
    Register(RegisterRef<'a>),
    Field(FieldRef<'a>),
}

/// Case and separators do not matter.
fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !b"_.".contains(byte)).map(|byte| byte.to_ascii_uppercase())
}

fn same(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// A name is preferred to an alias. Brackets may be added to a name, but not dropped: `X[1]` may be the manual's `X2`.
fn find<T: Copy>(items: &[T], wanted: &str, names: impl Fn(&T) -> (&str, &[String])) -> Option<T> {
    let by_name = |wanted: &str| items.iter().find(|item| same(names(item).0, wanted));
    let by_alias = || items.iter().find(|item| names(item).1.iter().any(|alias| same(alias, wanted)));
    by_name(wanted).or_else(by_alias).or_else(|| by_name(&wanted.replace(['[', ']'], ""))).copied()
}

/// The headers' `DMA1_Stream5.CR` and `DMA1_Channel1.CCR` are the manuals' `DMA1.S5CR` and `DMA1.CCR1`.
fn without_dma_channel(path: &str) -> String {
    static CHANNEL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)^(DMA\d)_(?:(S)tream(\d)|Channel(\d))\.(\w+)").expect("the pattern is valid")
    });
    if path.contains('_') { CHANNEL.replace(path, "$1.$2$3$5$4").into() } else { path.into() }
}

impl RegisterMap {
    /// A chip's only peripheral of a kind may be named with or without its `1`, as in `ADC` or `ADC1`.
    pub fn peripheral(&self, name: &str) -> Option<&Peripheral> {
        let called = |name: &str| self.peripherals.iter().find(|one| same(&one.name, name));
        called(name)
            .or_else(|| called(OTHER_PERIPHERAL_NAMES.iter().find(|(other, _)| same(other, name))?.1))
            .or_else(|| called(name.strip_suffix('1').filter(|stem| !stem.ends_with(|c: char| c.is_ascii_digit()))?))
            .or_else(|| {
                let numbered = name.ends_with(|c: char| c.is_ascii_digit());
                called(&format!("{name}1")).filter(|_| !numbered && called(&format!("{name}2")).is_none())
            })
    }

    pub fn field(&self, peripheral: &str, register: &str, field: &str) -> Option<FieldRef<'_>> {
        self.peripheral(peripheral)?.register(register)?.field(field)
    }

    /// Also takes `USART2->SR`, `RCC_CR` and an address.
    pub fn resolve(&self, path: &str) -> Result<Selection<'_>> {
        if let Ok(address) = path.parse::<Address>() {
            let found = self.registers_in(AddressRange::new(address.0, 1)).next().map(Selection::Register);
            let unknown = || Error::new(ErrorCode::UnknownRegister, format!("no known register is at {address}"));
            return found.ok_or_else(|| unknown().hint_by(Means::ReadMemory, "Read the address as plain memory."));
        }
        let path = without_dma_channel(&path.trim().replace("->", "."));
        let (head, rest) = path.split_once('.').unwrap_or((&path, ""));
        let joined = || {
            let mut splits = head.rmatch_indices('_').map(|(at, _)| (&head[..at], &path[at + 1..]));
            splits.find_map(|(head, rest)| Some((self.peripheral(head)?, rest)))
        };
        let Some((peripheral, rest)) = self.peripheral(head).map(|one| (one, rest)).or_else(joined) else {
            let error = Error::new(ErrorCode::UnknownRegister, format!("there is no peripheral `{head}`"));
            return Err(error.suggest(head, self.peripherals.iter().map(|one| &one.name)));
        };
        if rest.is_empty() { Ok(Selection::Peripheral(peripheral)) } else { peripheral.resolve(rest) }
    }
}

impl Peripheral {
    /// With or without a prefix such as `RCC_`, `DMA_` or `TIMx_`.
    pub fn register(&self, name: &str) -> Option<RegisterRef<'_>> {
        let registers: Vec<_> = self.registers().collect();
        find(&registers, name, |one| (&one.name, &one.aliases))
            .or_else(|| find(&registers, self.unprefixed(name), |one| (self.unprefixed(&one.name), &one.aliases)))
    }

    pub(super) fn unprefixed<'n>(&self, name: &'n str) -> &'n str {
        let own = self.name.trim_start_matches("SEC_");
        let stem = if own.starts_with("GPIO") { "GPIO" } else { own.trim_end_matches(|c: char| c.is_ascii_digit()) };
        match name.split_once('_') {
            Some((prefix, rest))
                if same(prefix, own) || same(prefix.trim_end_matches(['x', 'X']), stem.trim_end_matches('X')) =>
            {
                rest
            }
            _ => name,
        }
    }

    /// A register's name may hold dots of its own.
    fn resolve(&self, path: &str) -> Result<Selection<'_>> {
        let (name, field) = path.rsplit_once('.').unwrap_or((path, ""));
        let Some(register) = self.register(name) else {
            return self.register(path).map(Selection::Register).ok_or_else(|| self.lacks(name));
        };
        if field.is_empty() {
            return Ok(Selection::Register(register));
        }
        // A timer's CCMR has one set of fields for input and another for output.
        let views = || self.registers().filter(move |view| view.offset == register.offset);
        let found = register.field(field).or_else(|| views().find_map(|view| view.field(field)));
        found.map(Selection::Field).or_else(|| self.register(path).map(Selection::Register)).ok_or_else(|| {
            Error::new(ErrorCode::UnknownRegister, format!("{register} has no field `{field}`"))
                .hint_by(Means::DescribeChip, format!("List the fields of register \"{register}\"."))
                .suggest(field, views().flat_map(RegisterRef::fields).map(|field| field.name.clone()))
        })
    }

    fn lacks(&self, name: &str) -> Error {
        if self.registers().next().is_none() {
            return Error::new(ErrorCode::UnknownRegister, format!("the registers of {} are not known", self.name))
                .hint("Pass the chip's SVD file as `svd`.");
        }
        let error = Error::new(ErrorCode::UnknownRegister, format!("{} has no register `{name}`", self.name));
        match self.registers().find_map(|register| register.field(name)) {
            Some(field) => error.hint(format!("Did you mean the field {field}?")),
            None => error
                .hint_by(Means::DescribeChip, format!("Give \"{}\" as the register, to list its registers.", self.name))
                .suggest(name, self.registers().map(|register| register.name.clone())),
        }
    }
}

impl<'a> RegisterRef<'a> {
    pub fn field(self, name: &str) -> Option<FieldRef<'a>> {
        find(&self.fields().collect::<Vec<_>>(), name, |one| (&one.name, &one.aliases))
    }
}

impl FieldRef<'_> {
    /// The value with an enumerated name, in this field or in another view of the same bits.
    pub fn value_named(self, name: &str) -> Option<u32> {
        let named = |view: Self| view.values.iter().find(|(own, _)| same(own, name.trim())).map(|(_, value)| *value);
        named(self).or_else(|| self.register.fields().filter(|view| view.mask == self.mask).find_map(named))
    }
}

impl Chip {
    /// Looks in the SVD file first. What that lacks may still be in the built-in table.
    pub fn resolve(&self, path: &str) -> Result<Selection<'_>> {
        let secure = matches!(self.core().kind, CoreKind::M33 | CoreKind::M55)
            && path.trim().to_ascii_uppercase().starts_with("SEC_");
        let plain = self.built_in_registers();
        let built_in =
            if secure { self.0.secure_registers.get_or_init(|| plain.secure_view()) } else { plain }.resolve(path);
        match self.svd().map(|svd| svd.registers.resolve(path)) {
            Some(Err(error)) => built_in.or(Err(error)),
            Some(found) => found,
            None if self.family().is_some() => built_in,
            None => built_in.map_err(|error| {
                error.hint("Only an STM32's registers are built in. Pass the chip's SVD file as `svd`.")
            }),
        }
    }
}
