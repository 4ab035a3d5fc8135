//! Where a project states the frequency of its crystal.

use std::path::{Path, PathBuf};

use super::{Configuration, Project, paths};
use base::Roots;

/// The frequencies that the HSE of some STM32 accepts.
pub const HSE_RANGE_HZ: std::ops::RangeInclusive<u32> = 1_000_000..=50_000_000;

/// The frequency in a definition of `HSE_VALUE`, such as `((uint32_t)8000000U)`.
pub fn parse_hse_value(body: &str) -> Option<u32> {
    let words = body.split("/*").next()?.split("//").next()?.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut numbers = words.filter_map(|word| base::parse_number(word.trim_end_matches(['u', 'U', 'l', 'L'])));
    let hz = numbers.next().filter(|_| numbers.next().is_none())?;
    u32::try_from(hz).ok().filter(|hz| HSE_RANGE_HZ.contains(hz))
}

/// `HSE_VALUE` from the compiler's flags, or else from the HAL's configuration header if that gives only one.
pub(super) fn hse_value(configuration: &Configuration, roots: &Roots) -> Option<u32> {
    if let Some(value) = configuration.defines.iter().rev().find_map(|define| define.strip_prefix("HSE_VALUE=")) {
        return parse_hse_value(value);
    }
    let folders = configuration.include_paths.iter().filter_map(|folder| paths::readable(folder, roots).ok());
    let mut headers = folders.flat_map(|folder| paths::glob(&folder, "stm32*_conf.h"));
    headers.find_map(|header| {
        let text = paths::read_text(&header, roots).ok()?;
        let definitions = text.lines().filter_map(|line| {
            line.trim_start()
                .strip_prefix('#')?
                .trim_start()
                .strip_prefix("define")?
                .trim_start()
                .strip_prefix("HSE_VALUE")
        });
        let values: Vec<u32> = definitions.filter_map(parse_hse_value).collect();
        values.first().copied().filter(|first| values.iter().all(|value| value == first))
    })
}

/// The project's only `.ioc` file. CubeMX puts an IDE's project in a folder beside it.
pub(super) fn ioc_file(project: &Project, roots: &Roots) -> Option<PathBuf> {
    let is_in_ide_folder = ["MDK-ARM", "EWARM", "STM32CubeIDE"].iter().any(|name| project.folder().ends_with(name));
    let folder: &Path = if is_in_ide_folder { project.folder().parent()? } else { project.folder() };
    let mut found = paths::glob(&paths::readable(folder, roots).ok()?, "*.ioc");
    found.pop().filter(|_| found.is_empty())
}
