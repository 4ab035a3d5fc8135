//! The lines in which a tool states its totals, its sizes and its verdict.

use schemars::JsonSchema;
use serde::Serialize;

use crate::limits;

/// What the tools said about the whole run.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Summary {
    /// The tool's own totals, which can differ from the diagnostics that it printed.
    pub reported_errors: Option<u64>,
    pub reported_warnings: Option<u64>,
    /// The target that µVision says it built.
    pub target: Option<String>,
    /// The image that µVision says it made.
    pub image: Option<String>,
    /// How long µVision says it took.
    pub elapsed: Option<String>,
    pub size: Option<Size>,
    pub regions: Vec<Region>,
    pub(super) says_failed: bool,
    pub(super) says_succeeded: bool,
    size_table_follows: bool,
    iar_sizes: [u64; 3],
}

/// Memory use in bytes, with the parts under the names that the tool gave them.
#[derive(Debug, Default, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Size {
    pub flash: u64,
    pub ram: u64,
    #[serde(flatten)]
    pub parts: std::collections::BTreeMap<&'static str, u64>,
}

/// A row of GNU ld's memory table.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Region {
    pub name: String,
    pub used: u64,
    pub size: u64,
}

const FAILED: &[&str] = &["Build failed", "Target not created", "-- Configuring incomplete"];
const SUCCEEDED: &[&str] =
    &["Build succeeded", "Build is up to date", "Configuration is up-to-date", "ninja: no work to do", "Finished `"];

impl Summary {
    /// Takes in `line`, which has no leading white space, and says whether it was a summary line.
    pub(super) fn read(&mut self, line: &str) -> bool {
        if FAILED.iter().any(|start| line.starts_with(start)) {
            self.says_failed = true;
        } else if SUCCEEDED.iter().any(|start| line.starts_with(start)) {
            self.says_succeeded = true;
        } else if let Some(time) = line.strip_prefix("Build Time Elapsed:") {
            self.elapsed = Some(super::cut(time.trim(), limits::DIAGNOSTIC_SOURCE_BYTES));
        } else {
            let read = match line.as_bytes().first() {
                Some(b'"') => self.keil_totals(line),
                Some(b'B' | b'R') => {
                    self.keil_target(line).or_else(|| self.eclipse(line)).or_else(|| self.region(line))
                }
                Some(b'P') => self.keil_size(line).or_else(|| self.region(line)),
                Some(b'T') => self.iar_totals(line).or_else(|| self.region(line)),
                Some(b'0'..=b'9') => self.gnu_size(line).or_else(|| self.iar_size(line)),
                Some(b't') if line.split_whitespace().take(3).eq(["text", "data", "bss"]) => {
                    self.size_table_follows = true;
                    Some(())
                }
                _ => self.keil_flash(line).or_else(|| self.region(line)),
            };
            return read.is_some();
        }
        true
    }

    /// Logs of several targets have a summary for each.
    fn add_totals(&mut self, errors: Option<u64>, warnings: Option<u64>) {
        for (total, more) in [(&mut self.reported_errors, errors), (&mut self.reported_warnings, warnings)] {
            if let Some(more) = more {
                *total = Some(total.unwrap_or(0).saturating_add(more));
            }
        }
        self.says_failed |= errors.is_some_and(|errors| errors > 0);
        self.says_succeeded |= errors == Some(0);
    }

    fn keil_totals(&mut self, line: &str) -> Option<()> {
        let (image, counts) = line.strip_prefix('"')?.split_once("\" - ")?;
        let (errors, warnings) = counts.split_once(" Error(s),")?;
        self.add_totals(Some(first_number(errors)?), first_number(warnings));
        self.image = Some(image.to_owned());
        Some(())
    }

    fn keil_target(&mut self, line: &str) -> Option<()> {
        let name = line.strip_prefix("Build target '").or_else(|| line.strip_prefix("Rebuild target '"))?;
        self.target = Some(name.strip_suffix('\'')?.to_owned());
        Some(())
    }

    fn keil_flash(&mut self, line: &str) -> Option<()> {
        let is_progress = line.starts_with("Erase ") || line.starts_with("Full Chip Erase ");
        (is_progress && line.contains("Programming Done.") && !line.contains("Failed"))
            .then(|| self.says_succeeded = true)
    }

    fn keil_size(&mut self, line: &str) -> Option<()> {
        let mut values = line.strip_prefix("Program Size: Code=")?.split('=').map(first_number);
        let (code, ro, rw, zi) = (values.next()??, values.next()??, values.next()??, values.next()??);
        self.set_size(&[code, ro, rw], &[rw, zi], &[("code", code), ("ro_data", ro), ("rw_data", rw), ("zi_data", zi)]);
        Some(())
    }

    fn iar_totals(&mut self, line: &str) -> Option<()> {
        match line.strip_prefix("Total number of ")?.split_once(':')? {
            ("errors", count) => self.add_totals(first_number(count), None),
            ("warnings", count) => self.add_totals(None, first_number(count)),
            _ => return None,
        }
        Some(())
    }

    fn iar_size(&mut self, line: &str) -> Option<()> {
        let (number, kind) = line.strip_suffix(" memory")?.split_once(" bytes of read")?;
        let bytes = number.replace(['\'', ' ', ','], "").parse().ok()?;
        self.iar_sizes = match (kind.starts_with("only"), kind.ends_with("code"), self.iar_sizes) {
            (true, true, _) => [bytes, 0, 0],
            (true, false, [code, _, ram]) => [code, bytes, ram],
            (false, _, [code, ro, ram]) => [code, ro, ram.saturating_add(bytes)],
        };
        let [code, ro, rw] = self.iar_sizes;
        self.set_size(&[code, ro], &[rw], &[("code", code), ("ro_data", ro), ("rw_data", rw)]);
        Some(())
    }

    fn gnu_size(&mut self, line: &str) -> Option<()> {
        if !std::mem::take(&mut self.size_table_follows) {
            return None;
        }
        let mut values = line.split_whitespace().map(|word| word.parse().ok());
        let (text, data, bss) = (values.next()??, values.next()??, values.next()??);
        self.set_size(&[text, data], &[data, bss], &[("text", text), ("data", data), ("bss", bss)]);
        self.says_succeeded = true;
        Some(())
    }

    /// `10:00:02 Build Failed. 3 errors, 0 warnings. (took 2s)`; older versions give no counts.
    fn eclipse(&mut self, line: &str) -> Option<()> {
        let verdict = line.strip_prefix("Build F")?;
        self.says_failed |= verdict.starts_with("ailed");
        self.says_succeeded |= verdict.starts_with("inished");
        if let Some((errors, warnings)) = verdict.split_once(" errors, ") {
            self.add_totals(first_number(errors), first_number(warnings));
        }
        Some(())
    }

    /// `FLASH: 4320 B 64 KB 6.59%`
    fn region(&mut self, line: &str) -> Option<()> {
        let (name, figures) = line.strip_suffix('%')?.split_once(':')?;
        let mut words = figures.split_whitespace();
        let mut bytes = || {
            let (number, unit) = (words.next()?.parse::<u64>().ok()?, words.next()?);
            number.checked_mul(1 << (10 * ["B", "KB", "MB", "GB"].iter().position(|known| *known == unit)?))
        };
        let region = Region { name: name.to_owned(), used: bytes()?, size: bytes()? };
        self.regions.retain(|known| known.name != name);
        if self.regions.len() < limits::LOG_REGIONS && name.len() <= limits::DIAGNOSTIC_SOURCE_BYTES {
            self.regions.push(region);
        }
        Some(())
    }

    fn set_size(&mut self, flash: &[u64], ram: &[u64], parts: &[(&'static str, u64)]) {
        let sum = |values: &[u64]| values.iter().fold(0u64, |sum, value| sum.saturating_add(*value));
        self.size = Some(Size { flash: sum(flash), ram: sum(ram), parts: parts.iter().copied().collect() });
    }
}

fn first_number(text: &str) -> Option<u64> {
    text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}
