//! Reads the rows of `facts/` that apply to one part. `facts/shared.txt` describes them.

use chip_data::pattern::fits;

/// The files are ours, and a test builds every part from them.
const CHECKED: &str = "a row of facts/ is missing or misspelt";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Series {
    C0,
    F0,
    F1,
    F3,
    F4,
    F7,
    G0,
    G4,
    H5,
    H7,
    L0,
    L1,
    L4,
    L5,
    U5,
    Wb,
    Wl,
}

const SERIES: &[(Series, &str, &str)] = &[
    (Series::C0, "C0*", include_str!("facts/c0.txt")),
    (Series::F0, "F0*", include_str!("facts/f0.txt")),
    (Series::F1, "F1*", include_str!("facts/f1.txt")),
    (Series::F3, "F3*", include_str!("facts/f3.txt")),
    (Series::F4, "F4*", include_str!("facts/f4.txt")),
    (Series::F7, "F7*", include_str!("facts/f7.txt")),
    (Series::G0, "G0*", include_str!("facts/g0.txt")),
    (Series::G4, "G4*", include_str!("facts/g4.txt")),
    (Series::H5, "H5*", include_str!("facts/h5.txt")),
    (Series::H7, "H7[2345AB]*", include_str!("facts/h7.txt")),
    (Series::L0, "L0*", include_str!("facts/l0.txt")),
    (Series::L1, "L1*", include_str!("facts/l1.txt")),
    (Series::L4, "L4*", include_str!("facts/l4.txt")),
    (Series::L5, "L5*", include_str!("facts/l5.txt")),
    (Series::U5, "U5*", include_str!("facts/u5.txt")),
    (Series::Wb, "WB[135]*", include_str!("facts/wb.txt")),
    (Series::Wl, "WL[5E]*", include_str!("facts/wl.txt")),
];

impl Series {
    /// `part` is named without `STM32`.
    pub fn of(part: &str) -> Option<Series> {
        SERIES.iter().find(|(_, parts, _)| fits(parts, part)).map(|row| row.0)
    }

    /// Their names, as in `F4`.
    pub fn names() -> impl Iterator<Item = &'static str> {
        SERIES.iter().map(|(_, parts, _)| &parts[..2])
    }
}

/// The words of a row, after its key.
#[derive(Clone, Copy)]
pub struct Row(pub &'static str);

impl Row {
    pub fn words(self) -> std::str::SplitWhitespace<'static> {
        self.0.split_whitespace()
    }

    pub fn word(self, index: usize) -> &'static str {
        self.words().nth(index).expect(CHECKED)
    }

    pub fn number(self, index: usize) -> u32 {
        number(self.word(index)).expect(CHECKED) as u32
    }

    pub fn range(self) -> std::ops::Range<u32> {
        self.number(0)..self.number(1)
    }
}

/// Hexadecimal after `0x`, or else as in `12`, `4.2` and `16e6`.
pub fn number(word: &str) -> Option<f64> {
    match word.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok().map(f64::from),
        None => word.parse().ok().filter(|_| word.starts_with(|first: char| first.is_ascii_digit())),
    }
}

/// Each row with its section's position and its key, the most particular first.
pub struct Facts(Vec<(usize, &'static str, Row)>);

impl Facts {
    pub fn of(series: Series, part: &str) -> Facts {
        let own = SERIES.iter().filter(|row| row.0 == series).map(|row| row.2);
        let lines = own.chain([include_str!("facts/shared.txt")]).flat_map(str::lines);
        let (mut section, mut rows) = (None, Vec::new());
        for (position, line) in lines.enumerate().filter(|(_, line)| !line.starts_with('#')) {
            if let Some(parts) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                section = fits(parts, part).then_some(position);
            } else if let (Some(section), Some((key, words))) = (section, line.split_once(' ')) {
                rows.push((section, key, Row(words)));
            }
        }
        Facts(rows)
    }

    pub fn all(&self, key: &str) -> impl DoubleEndedIterator<Item = Row> {
        self.0.iter().filter(move |row| row.1 == key).map(|row| row.2)
    }

    /// The rows of the first section that has any.
    pub fn group(&self, key: &str) -> impl Iterator<Item = Row> {
        let section = self.0.iter().find(|row| row.1 == key).map(|row| row.0);
        self.0.iter().filter(move |row| Some(row.0) == section && row.1 == key).map(|row| row.2)
    }

    pub fn first(&self, key: &str) -> Option<Row> {
        self.all(key).next()
    }

    /// The first row of a kind that every part has.
    pub fn one(&self, key: &str) -> Row {
        self.first(key).expect(CHECKED)
    }
}
