//! A chip's memory map.

use probe_rs::config::{MemoryRegion, Target};
use schemars::JsonSchema;
use serde::Serialize;

use super::Chip;
use super::dies::System;
use super::pattern::fits;
use base::AddressRange;
use chip_data::model::{Memory, MemoryKind};

/// RAM that stm32-metapac leaves out, by part.
const MORE_RAM: [(&str, &str, AddressRange); 3] = [
    ("F7*", "ITCM", AddressRange::new(0, 16 << 10)),
    ("H7[AB]*", "SRD_SRAM", AddressRange::new(0x3800_0000, 32 << 10)),
    ("U5*", "SRAM4", AddressRange::new(0x2800_0000, 16 << 10)),
];

/// Nordic's counterpart of the option bytes, which probe-rs leaves unnamed.
const NORDIC_UICR: [u64; 4] = [0x1000_1000, 0x00FF_8000, 0x01FF_8000, 0x00FF_D000];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Region {
    pub name: String,
    pub kind: RegionKind,
    #[serde(flatten)]
    pub range: AddressRange,
    /// The same memory as another region, at a second address.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub alias: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RegionKind {
    Flash,
    Ram,
    Eeprom,
    Otp,
    OptionBytes,
    SystemRom,
}

impl Chip {
    /// Sorted by address.
    pub fn memory(&self) -> &[Region] {
        &self.0.memory
    }

    pub fn region_at(&self, address: u32) -> Option<&Region> {
        self.memory().iter().find(|region| region.range.contains(address))
    }

    pub fn flash_bytes(&self) -> u32 {
        self.total(RegionKind::Flash)
    }

    pub fn ram_bytes(&self) -> u32 {
        self.total(RegionKind::Ram)
    }

    fn total(&self, kind: RegionKind) -> u32 {
        let regions = self.memory().iter().filter(|region| region.kind == kind && !region.alias);
        regions.fold(0, |sum, region| sum.saturating_add(region.range.length))
    }
}

/// Where a dual-core H7 shows SRAM1 to SRAM3 on the Cortex-M4's code bus, and where they start.
pub(super) const H7_D2_ALIAS: (AddressRange, u32) = (AddressRange::new(0x1000_0000, 0x4_8000), 0x3000_0000);

pub fn of_part(part: &str, listed: &[Memory]) -> Vec<Region> {
    let region = |name: &str, kind, range| Region { name: name.to_owned(), kind, range, alias: false };
    let mut regions = Vec::new();
    for memory in listed {
        let kind = match memory.kind {
            MemoryKind::Flash => RegionKind::Flash,
            MemoryKind::Ram => RegionKind::Ram,
            MemoryKind::Eeprom => RegionKind::Eeprom,
        };
        let has_twin = |stem: &str| listed.iter().any(|other| other.name.trim_end_matches("_DCODE") == stem);
        let alias = memory.name.strip_suffix("_ICODE").is_some_and(has_twin);
        regions.push(Region { alias, ..region(&memory.name, kind, AddressRange::new(memory.address, memory.size)) });
    }
    for (parts, name, range) in MORE_RAM {
        if fits(parts, part) && !regions.iter().any(|region| region.range.overlaps(range)) {
            regions.push(region(name, RegionKind::Ram, range));
        }
    }
    if fits("H745* H747* H755* H757*", part) {
        regions.push(Region { alias: true, ..region("RAM_D2_ALIAS", RegionKind::Ram, H7_D2_ALIAS.0) });
    }
    if let Some(system) = System::of(part) {
        regions.extend(system.rom.iter().map(|&range| region("SYSTEM", RegionKind::SystemRom, range)));
        regions.extend(system.otp.iter().map(|&range| region("OTP", RegionKind::Otp, range)));
        regions.extend(system.option_bytes.iter().map(|&range| region("OPTIONS", RegionKind::OptionBytes, range)));
    }
    regions.sort_by_key(|region| region.range);
    regions
}

/// probe-rs does not say what a non-volatile region is for, so that is guessed from its name.
pub fn of_target(target: &Target) -> Vec<Region> {
    let convert = |region: &MemoryRegion| {
        let (name, kind, alias) = match region {
            MemoryRegion::Ram(ram) => (ram.name.clone(), RegionKind::Ram, ram.is_alias),
            MemoryRegion::Nvm(nvm) => {
                let kind = match nvm.name.as_deref().unwrap_or_default().to_ascii_uppercase() {
                    name if fits("*OTP* *FUSE*", &name) => RegionKind::Otp,
                    name if fits("*UICR* *OPT*", &name) => RegionKind::OptionBytes,
                    _ if target.name.starts_with("nRF") && NORDIC_UICR.contains(&nvm.range.start) => {
                        RegionKind::OptionBytes
                    }
                    name if name.contains("EEPROM") => RegionKind::Eeprom,
                    _ => RegionKind::Flash,
                };
                (nvm.name.clone(), kind, nvm.is_alias)
            }
            MemoryRegion::Generic(_) => return None,
        };
        let range = region.address_range();
        let range =
            AddressRange::new(range.start.try_into().ok()?, range.end.checked_sub(range.start)?.try_into().ok()?);
        Some(Region { name: name.unwrap_or_else(|| format!("{kind:?}").to_uppercase()), kind, range, alias })
    };
    let mut regions: Vec<_> = target.memory_map.iter().filter_map(convert).collect();
    regions.sort_by_key(|region| region.range);
    regions
}

impl super::Chip {
    /// Where the memories of these kinds are.
    pub fn ranges_of(&self, kinds: &[RegionKind]) -> Vec<AddressRange> {
        self.memory().iter().filter(|region| kinds.contains(&region.kind)).map(|region| region.range).collect()
    }

    pub fn is_kind(&self, address: u32, kind: RegionKind) -> bool {
        self.region_at(self.unaliased(address)).is_some_and(|region| region.kind == kind)
    }
}
