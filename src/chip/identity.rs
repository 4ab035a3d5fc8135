//! Asks a chip what it is, and compares the answer with a name.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use super::dies::Die;
use super::names::{self, Code};
use super::{Chip, CoreKind, Family, Origin, ReadWord, Sources, unless_unreadable};
use crate::chip::cortex_m::scs::CPUID;
use base::{Error, ErrorCode, Result};
use chip_data::model::{MemoryKind, Part};

/// Every genuine F1 has this debug port. Clones have that of a later Cortex-M3.
const F1_DPIDR: u32 = 0x1BA0_1477;
const F1_MEDIUM_DENSITY: u32 = 0x410;

/// What a chip says about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub cpuid: u32,
    /// DBGMCU_IDCODE.
    pub idcode: Option<u32>,
    pub flash_kib: Option<u32>,
    pub dpidr: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Agrees,
    /// There is nothing to compare.
    Unknown,
    /// Odd, but safe to flash.
    Warning(String),
    /// The connected chip is not the named one, so nothing should be erased.
    Contradicts(String),
}

impl Identity {
    pub fn read(read: ReadWord, dpidr: Option<u32>) -> Result<Self> {
        let mut identity = Self { cpuid: read(CPUID)?, idcode: None, flash_kib: None, dpidr };
        let addresses: &[u32] = match identity.core() {
            CoreKind::M0 | CoreKind::M0Plus => &[0x4001_5800],
            CoreKind::M3 => &[0xE004_2000],
            CoreKind::M4 | CoreKind::M7 => &[0xE004_2000, 0x5C00_1000],
            CoreKind::M33 => &[0xE004_4000, 0x4402_4000],
            CoreKind::M55 | CoreKind::Other => &[],
        };
        for &address in addresses {
            identity.idcode = unless_unreadable(read(address))?.filter(|idcode| ![0, u32::MAX].contains(idcode));
            if identity.idcode.is_some() {
                break;
            }
        }
        if let Some(die) = identity.die() {
            let address = die.system.flash_size;
            let size = unless_unreadable(read(address & !3))?.map(|word| (word >> (8 * (address & 3))) & 0xFFFF);
            identity.flash_kib = size.and_then(|size| match (die.id, size) {
                (_, 0xFFFF) => None,
                // Two dies of the L1 have encodings of their own.
                (0x436, 0) => Some(384),
                (0x436, 1) => Some(256),
                (0x429, _) => Some(size & 0xFF),
                (_, 0) => None,
                _ => Some(size),
            });
        }
        Ok(identity)
    }

    /// Detects the chip. The IDs do not tell the package, nor which of the lines that share a die it is.
    pub fn chip(&self, sources: &Sources) -> Result<Chip> {
        let Some((part, name)) = self.likeliest() else {
            return Err(Error::new(
                ErrorCode::UnknownDevice,
                format!("the chip is not an STM32 that can be detected ({self})"),
            ));
        };
        let mut lines: Vec<_> = self.parts().filter_map(|part| Some(Code::of(&part.name)?.line)).collect();
        lines.dedup();
        let note = format!(
            "detected as STM32{} ({self}); the registers and pins of the STM32{} are assumed, so pass `device` if it is another",
            lines.join("/"),
            part.name
        );
        Origin { note: Some(note), ..Origin::find(&name, sources)? }.into_chip()
    }

    fn core(&self) -> CoreKind {
        CoreKind::from_cpuid(self.cpuid)
    }

    fn die(&self) -> Option<&'static Die> {
        match (self.idcode? & 0xFFF, self.core()) {
            // The first revision of the F405 and F407 reports the F2's ID.
            (0x411, CoreKind::M4) => Die::with_id(0x413),
            (id, _) => Die::with_id(id),
        }
    }

    fn parts(&self) -> impl Iterator<Item = &'static Part> {
        let id = self.die().map(|die| die.id);
        chip_data::parts().iter().filter(move |part| id.is_some() && Die::of(&part.name).map(|die| die.id) == id)
    }

    /// The part with this die and flash size that has the most RAM, so that no image for a sibling is refused. Of
    /// several it is the best equipped. The name has `x` for the package.
    fn likeliest(&self) -> Option<(&'static Part, String)> {
        let distance = |part: &Part| part.flash_kib.abs_diff(self.flash_kib.unwrap_or(u32::MAX));
        let least = self.parts().map(distance).min()?;
        let mut candidates: Vec<_> = self.parts().filter(|part| distance(part) == least).collect();
        candidates.sort_by_key(|part| Reverse(part.rank));
        let mut lines = BTreeSet::new();
        candidates.retain(|part| lines.insert(Code::of(&part.name).map(|code| code.line)));
        let part = match candidates.as_slice() {
            [only] => *only,
            _ => candidates.into_iter().min_by_key(|part| Reverse(ram_bytes(part)))?,
        };
        let code = Code::of(&part.name)?;
        Some((part, format!("STM32{}x{}{}", code.line, code.flash, code.tail.trim_start_matches('-'))))
    }
}

fn ram_bytes(part: &Part) -> u32 {
    let is_main_ram = |memory: &&chip_data::model::Memory| memory.kind == MemoryKind::Ram && memory.address >> 28 == 2;
    chip_data::describe(part).memory.iter().filter(is_main_ram).map(|memory| memory.size).sum()
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CPUID {:#010x}", self.cpuid)?;
        self.idcode.map_or(Ok(()), |idcode| write!(f, ", IDCODE {idcode:#010x}"))?;
        self.dpidr.map_or(Ok(()), |dpidr| write!(f, ", DPIDR {dpidr:#010x}"))?;
        self.flash_kib.map_or(Ok(()), |kib| write!(f, ", {kib} KiB of flash"))
    }
}

impl Chip {
    pub fn judge(&self, seen: &Identity) -> Verdict {
        let Some(named) = &self.0.origin.stm32 else { return Verdict::Unknown };
        let (name, own_die) = (self.name(), Die::of(&named.part.name));
        let looks_like =
            || seen.likeliest().map_or_else(|| format!("a {}", seen.core()), |(_, name)| format!("an {name}"));
        let contradiction =
            || Verdict::Contradicts(format!("{name} was named, but the chip looks like {} ({seen})", looks_like()));
        let warning = |what: &str| Verdict::Warning(format!("the chip {what} ({seen})"));
        let core_agrees = self.cores().iter().any(|core| core.kind == seen.core());

        let (Some(own_die), Some(die)) = (own_die, seen.die()) else {
            return match seen.idcode {
                _ if !core_agrees || seen.die().is_some() => contradiction(),
                Some(_) if own_die.is_some() => {
                    warning(&format!("has a device ID that no STM32 has, and may be a clone of the {name}"))
                }
                _ => Verdict::Unknown,
            };
        };
        if !die.can_stand_for(own_die) {
            return contradiction();
        }
        let own_kib = named.part.flash_kib;
        let line = Code::of(&named.part.name).map_or("", |code| code.line);
        let fits_the_name = |kib| {
            kib == own_kib
                || (!named.exact && kib < own_kib && names::line_of(line).any(|(part, _)| part.flash_kib == kib))
        };
        let odd_size = seen.flash_kib.filter(|kib| !fits_the_name(*kib));
        // Most STM32F103C8 hold the 128 KiB of a CB, and people use it knowingly.
        if odd_size.is_some_and(|kib| kib < own_kib) && die.id != F1_MEDIUM_DENSITY {
            return contradiction();
        }
        let odd_port = self.family() == Some(Family::F1) && seen.dpidr.is_some_and(|dpidr| dpidr != F1_DPIDR);
        match odd_size {
            _ if odd_port || !core_agrees => {
                warning(&format!("has IDs that a genuine {name} does not, and may be a clone"))
            }
            Some(kib) => warning(&format!("reports {kib} KiB of flash, where the {name} has {own_kib} KiB")),
            None if die.id != own_die.id => {
                warning(&format!("looks like {}, which flashes like the {name}", looks_like()))
            }
            None => Verdict::Agrees,
        }
    }
}
