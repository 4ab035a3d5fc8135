//! Finds a part by its name or its order code.

use chip_data::model::Part;

use super::Series;

pub const DEFAULT_DEVICE: &str = "STM32F401RE";

/// Every part that can be simulated, named without `STM32`.
pub fn part_names() -> impl Iterator<Item = &'static str> {
    let parts = chip_data::parts().chunk_by(|one, next| one.name == next.name);
    parts.map(|cores| cores[0].name.as_str()).filter(|name| has_part(name))
}

/// Whether a part of the table, named without `STM32`, is among them.
pub fn has_part(part: &str) -> bool {
    Series::of(part).is_some()
}

/// The families of those parts, as in `F4`.
pub fn family_names() -> impl Iterator<Item = &'static str> {
    Series::names()
}

/// The table's entry for each core of the part, in any order. Letter case does not matter.
pub(super) fn find(name: Option<&str>) -> Option<&'static [Part]> {
    let upper = name.unwrap_or(DEFAULT_DEVICE).trim().to_ascii_uppercase();
    let short = upper.strip_prefix("STM32").unwrap_or(&upper);
    // What follows the name is the package, the temperature range and the packing, as in T6TR.
    let is_suffix =
        |rest: &str| rest.len() <= 5 && rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let parts = chip_data::parts().chunk_by(|one, next| one.name == next.name);
    let named = parts.filter(|cores| short.strip_prefix(&cores[0].name).is_some_and(is_suffix));
    named.max_by_key(|cores| cores[0].name.len())
}
