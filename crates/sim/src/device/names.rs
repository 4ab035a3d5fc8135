//! Finds a part by its name, its order code or its board.

use chip_data::model::Part;

use super::Series;

/// The parts that the tests and the examples use. The first is the default.
const USUAL: [&str; 8] = [
    "STM32F401RE",
    "STM32F411RE",
    "STM32F407VG",
    "STM32F103C8",
    "STM32F103RB",
    "STM32G431CB",
    "STM32G431RB",
    "STM32G071RB",
];

/// Boards and header macros whose names do not hold a part's.
const ALIASES: &[(&str, &str)] = &[
    ("F401XE", "F401RE"),
    ("F411XE", "F411RE"),
    ("F407XX", "F407VG"),
    ("F4DISCOVERY", "F407VG"),
    ("F407G-DISC1", "F407VG"),
    ("F103XB", "F103RB"),
    ("BLUEPILL", "F103C8"),
    ("BLUE-PILL", "F103C8"),
    ("G431XX", "G431RB"),
    ("B-G431B-ESC1", "G431CB"),
    ("G071XX", "G071RB"),
];

pub fn device_names() -> impl Iterator<Item = &'static str> {
    USUAL.into_iter()
}

/// Every part that can be simulated, named without `STM32`.
pub fn part_names() -> impl Iterator<Item = &'static str> {
    let parts = chip_data::parts().chunk_by(|one, next| one.name == next.name);
    parts.map(|cores| cores[0].name.as_str()).filter(|name| Series::of(name).is_some())
}

/// The families of those parts, as in `F4`.
pub fn family_names() -> impl Iterator<Item = &'static str> {
    Series::names()
}

/// The table's entry for each core of the part, in any order. Letter case does not matter.
pub(super) fn find(name: Option<&str>) -> Option<&'static [Part]> {
    let upper = name.unwrap_or(USUAL[0]).trim().to_ascii_uppercase().replace('_', "-");
    let short = upper.strip_prefix("STM32").or(upper.strip_prefix("NUCLEO-")).unwrap_or(&upper);
    let short = ALIASES.iter().find(|(alias, _)| *alias == short).map_or(short, |(_, part)| part);
    // What follows the name is the package, the temperature range and the packing, as in T6TR.
    let is_suffix =
        |rest: &str| rest.len() <= 5 && rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let parts = chip_data::parts().chunk_by(|one, next| one.name == next.name);
    let named = parts.filter(|cores| short.strip_prefix(&cores[0].name).is_some_and(is_suffix));
    named.max_by_key(|cores| cores[0].name.len())
}
