//! The parts that a name may mean, however little it says: `STM32F4`, `stm32f10x_hd` or `STM32F407VGTx`.

use std::collections::BTreeMap;
use std::fmt;

use super::dies::Die;
use super::names::{self, Code};
use super::{Chip, Family};
use chip_data::model::Part;

/// Never empty.
#[derive(Clone, Debug)]
pub struct Candidates(Vec<&'static Part>);

impl Candidates {
    pub fn named(name: &str) -> Option<Self> {
        let upper = name.to_ascii_uppercase();
        let short = upper.strip_prefix("STM32").unwrap_or(&upper);
        let parts: Vec<_> = match names::resolve(name) {
            Some(named) if named.exact => vec![named.part],
            // A header such as `stm32f103xb.h` serves the smaller flash sizes of its die too.
            Some(named) => {
                let is_alike = |part: &&Part| named.name.ends_with('x') || die_of(part) == die_of(named.part);
                names::line_of(Code::of(&named.part.name)?.line).map(|(part, _)| part).filter(is_alike).collect()
            }
            None => {
                let start = short.split(['X', '_']).next().filter(|start| start.len() >= 2)?;
                names::line_of(start).map(|(part, _)| part).collect()
            }
        };
        Self::unless_empty(parts)
    }

    /// The parts of the line of `chip` that are made of the same die.
    pub fn on_die_of(chip: &Chip) -> Option<Self> {
        let name = chip.part()?;
        let line = || names::line_of(Code::of(name).map_or(name, |code| code.line)).map(|(part, _)| part);
        let own = line().find(|part| part.name == name)?;
        Self::unless_empty(line().filter(|part| die_of(part) == die_of(own)).collect())
    }

    /// The parts that both allow.
    pub fn and(&self, other: &Self) -> Option<Self> {
        let is_shared = |part: &&Part| other.0.iter().any(|theirs| theirs.name == part.name);
        Self::unless_empty(self.0.iter().copied().filter(is_shared).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn has_family(&self, family: Family) -> bool {
        self.families().any(|own| own == family)
    }

    pub fn shares_family_with(&self, other: &Self) -> bool {
        self.families().any(|family| other.has_family(family))
    }

    pub fn includes(&self, chip: &Chip) -> bool {
        self.0.iter().any(|part| Some(part.name.as_str()) == chip.part())
    }

    /// Whether they are all made of one die, and so differ only in package, flash size and what is switched off.
    pub fn is_one_die(&self) -> bool {
        self.0.iter().all(|part| runs_on(part, &self.0[0].name))
    }

    /// For each line, die and flash size, the name of the part with the most peripherals and pins.
    pub fn fullest_of_each_size(&self) -> impl Iterator<Item = String> + use<> {
        self.fullest_of_each(|part| part.flash_kib)
    }

    /// The same for each line and die, with the most flash.
    pub fn fullest_of_each_die(&self) -> impl Iterator<Item = String> + use<> {
        self.fullest_of_each(|_| 0)
    }

    fn fullest_of_each(&self, size: fn(&Part) -> u32) -> impl Iterator<Item = String> + use<> {
        let mut parts = self.0.clone();
        parts.sort_by_key(|part| (part.flash_kib, part.rank));
        let keyed = parts.into_iter().map(|part| ((&part.name[..4], die_of(part), size(part)), part));
        keyed.collect::<BTreeMap<_, _>>().into_values().map(|part| format!("STM32{}", part.name))
    }

    fn families(&self) -> impl Iterator<Item = Family> {
        self.0.iter().filter_map(|part| Some(Family::of(&part.name)?.0))
    }

    fn unless_empty(parts: Vec<&'static Part>) -> Option<Self> {
        (!parts.is_empty()).then_some(Self(parts))
    }
}

/// The start that their names share, such as `STM32F407VG`, `STM32F446` or `STM32F4`. Where a line has several dies,
/// the largest flash size follows as in ST's headers: `STM32F103xE`.
impl fmt::Display for Candidates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let largest = self.0.iter().max_by_key(|part| part.flash_kib).unwrap_or(&self.0[0]);
        let shared = |part: &&Part| part.name.bytes().zip(largest.name.bytes()).take_while(|(a, b)| a == b).count();
        let start = &largest.name[..self.0.iter().map(shared).min().unwrap_or(0)];
        write!(f, "STM32{start}")?;
        match Code::of(&largest.name).filter(|code| code.line == start && self.is_one_die()) {
            Some(code) if names::line_of(start).count() > self.count() => write!(f, "x{}", code.flash),
            _ => Ok(()),
        }
    }
}

fn die_of(part: &Part) -> Option<u32> {
    Die::of(&part.name).map(|die| die.id)
}

fn runs_on(part: &Part, other: &str) -> bool {
    Die::of(&part.name).zip(Die::of(other)).is_some_and(|(own, other)| other.can_stand_for(own))
}
