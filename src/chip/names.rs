//! Finds the part that a name means: an order code, a CubeMX name or a header macro.

use super::dies::Die;
use base::{Error, ErrorCode};
use chip_data::{self, model::Part};

/// Macros of the Standard Peripheral Library, and modules, with what they stand for.
const OTHER_NAMES: [(&str, &str); 16] = [
    ("F10X_LD", "F103X6"),
    ("F10X_MD", "F103XB"),
    ("F10X_HD", "F103XE"),
    ("F10X_XL", "F103XG"),
    ("F10X_CL", "F107XC"),
    ("F10X_LD_VL", "F100X6"),
    ("F10X_MD_VL", "F100XB"),
    ("F10X_HD_VL", "F100XE"),
    ("F40_41XXX", "F407XX"),
    ("F427_437XX", "F427XX"),
    ("F429_439XX", "F429XX"),
    ("F469_479XX", "F469XX"),
    ("WB1MM", "WB15CC"),
    ("WB5MM", "WB55VG"),
    ("WBA5M", "WBA55UG"),
    ("WL5MO", "WL55JC"),
];
const CORE_SUFFIXES: [(&str, &str); 5] =
    [("M7", "cm7"), ("M4", "cm4"), ("M0P", "cm0p"), ("M0PLUS", "cm0p"), ("M0+", "cm0p")];
/// The package, temperature range, options and packing that may follow a part's name, as in `T6ATR`.
const LONGEST_TAIL: usize = 7;

/// An STM32, named exactly or not.
#[derive(Clone)]
pub struct Named {
    pub name: String,
    /// The part itself, or of several that fit the one with the most flash and peripherals.
    pub part: &'static Part,
    pub exact: bool,
    pub core: Option<&'static str>,
}

/// A name taken apart: `L151`, `C`, `B` and `-A`.
pub struct Code<'a> {
    pub line: &'a str,
    pub pins: &'a str,
    pub flash: &'a str,
    pub tail: &'a str,
}

impl<'a> Code<'a> {
    pub fn of(name: &'a str) -> Option<Self> {
        let (line, rest) = name.split_at_checked(if name.starts_with("WBA") { 5 } else { 4 })?;
        let (pins, rest) = rest.split_at_checked(1)?;
        let (flash, tail) = match rest.strip_prefix('(') {
            Some(group) => group.split_once(')')?,
            None => rest.split_at_checked(1)?,
        };
        let plain = tail.len() <= LONGEST_TAIL && tail.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        plain.then_some(Self { line, pins, flash, tail })
    }

    /// A letter after the package and temperature marks the L1's later dies.
    fn variant(&self) -> &'static str {
        match (self.line.starts_with("L1"), self.tail.as_bytes()) {
            (true, [b'A'] | [b'-', b'A'] | [_, _, b'A', ..]) => "-A",
            (true, [b'X'] | [b'-', b'X'] | [_, _, b'X', ..]) => "-X",
            _ => "",
        }
    }
}

/// The parts of a line such as `F103`.
pub fn line_of(line: &str) -> impl Iterator<Item = (&'static Part, Code<'static>)> {
    let named = chip_data::parts().iter().filter(move |part| part.name.starts_with(line));
    named.filter_map(|part| Some((part, Code::of(&part.name)?)))
}

pub fn resolve(text: &str) -> Option<Named> {
    let upper = text.to_ascii_uppercase();
    let (body, core) = split_core(upper.strip_prefix("STM32").unwrap_or(&upper));
    let other = OTHER_NAMES.iter().find(|(name, _)| *name == body || (name.starts_with('W') && body.starts_with(name)));
    let code = Code::of(other.map_or(body, |(_, meant)| meant))?;

    let fitting = |any_pins: bool| -> Vec<&'static Part> {
        let flash_fits = |own: &str| code.flash == "X" || code.flash.split('-').any(|flash| flash == own);
        let fits =
            |own: &Code| (any_pins || own.pins == code.pins) && flash_fits(own.flash) && own.tail == code.variant();
        line_of(code.line).filter(|(_, own)| fits(own)).map(|(part, _)| part).collect()
    };
    // X is also the pin count of some real parts, such as the STM32H743XI.
    let written_as_wildcard = code.flash == "X" || text.contains(&format!("{}x", code.line));
    let any_pins = code.pins == "X" && (written_as_wildcard || fitting(false).is_empty());
    let candidates = fitting(any_pins);
    let part = *candidates.iter().max_by_key(|part| (part.flash_kib, part.rank))?;

    let same_die =
        |other: &&Part| Die::of(&part.name).zip(Die::of(&other.name)).is_none_or(|(a, b)| a.can_stand_for(b));
    if !candidates.iter().all(same_die) {
        return None;
    }
    let wildcards = any_pins || code.flash == "X";
    let name = if wildcards {
        let pins = if any_pins { "x" } else { code.pins };
        let flash = if code.flash == "X" { "x" } else { Code::of(&part.name)?.flash };
        format!("STM32{}{pins}{flash}{}", code.line, code.variant().trim_start_matches('-'))
    } else {
        format!("STM32{}", part.name)
    };
    Some(Named { name, part, exact: !wildcards && code.flash.len() == 1, core })
}

/// Takes off a suffix such as `-cm4`, IAR's `_M0+` or Keil's `:CM0P`.
fn split_core(body: &str) -> (&str, Option<&'static str>) {
    let split = body.rsplit_once(['-', '_', ':']).and_then(|(part, suffix)| {
        let (_, core) = CORE_SUFFIXES.iter().find(|(known, _)| *known == suffix.trim_start_matches('C'))?;
        Some((part, Some(*core)))
    });
    split.unwrap_or((body, None))
}

/// The error for a name that means no part, or several that differ.
pub fn unknown(text: &str, others: impl IntoIterator<Item = String>) -> Error {
    let upper = text.to_ascii_uppercase();
    let start = upper.strip_prefix("STM32").unwrap_or(&upper).trim_end_matches('X');
    let mut longer: Vec<_> = line_of(start).map(|(part, _)| format!("STM32{}", part.name)).collect();
    longer.dedup();
    if start.len() >= 2 && !longer.is_empty() {
        let count = longer.len();
        let spread: Vec<_> = longer.into_iter().step_by(count.div_ceil(16)).collect();
        return Error::new(
            ErrorCode::UnknownDevice,
            format!("`{text}` is only the start of a name: {count} parts begin so"),
        )
        .hint(format!(
            "Add the pin-count and flash-size letters from the chip's marking, as in {}.",
            spread.join(", ")
        ));
    }
    let ours = chip_data::parts().iter().map(|part| format!("STM32{}", part.name));
    Error::new(ErrorCode::UnknownDevice, format!("`{text}` is not a known chip or board"))
        .suggest(text, ours.chain(others))
}

impl super::Chip {
    /// Every name under which a session could know this chip: each part of its family, also with `x` for its package
    /// or its flash size.
    pub fn spellings(&self) -> std::collections::BTreeSet<String> {
        let is_kin =
            |part: &&Part| super::Family::of(&part.name).is_some_and(|(family, _)| Some(family) == self.family());
        let mut names = std::collections::BTreeSet::from([self.name().to_owned()]);
        for part in chip_data::parts().iter().filter(is_kin) {
            let Some(Code { line, pins, flash, tail }) = Code::of(&part.name) else { continue };
            let tail = tail.trim_start_matches('-');
            names.insert(format!("STM32{}", part.name));
            names.extend(
                [("x", flash), (pins, "x"), ("x", "x")].map(|(pins, flash)| format!("STM32{line}{pins}{flash}{tail}")),
            );
        }
        names
    }
}
