//! What must never be written, and what the option bytes say.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use super::dies::{BankOption, Die};
use super::pattern::fits;
use super::registers::{BIT_BAND, PERIPHERALS, SECURE_PERIPHERALS};
use super::{Chip, CoreKind, Family, ReadWord, Reading, RegionKind, unless_unreadable};
use base::{AddressRange, Result};

const FLASH_CONTROLLER_BYTES: u32 = 0x400;
/// How far above flash its secure alias lies.
const SECURE_FLASH: u32 = 0x0400_0000;
/// The registers that show the option bytes in force, best first. The order matters: the H5's OPTCR shows none.
const OPTION_REGISTERS: [&str; 5] = ["OPTSR_CUR", "NVSR", "OPTR", "OBR", "OPTCR"];
const MORE_OPTION_REGISTERS: &str = "OPTCR[12] OPTSR2_CUR OBW?SR WRPR# WRPROT# WRP[12][AB]R WRP*_CUR WPSN_CUR* WRPSR";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forbidden {
    pub range: AddressRange,
    pub what: String,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct OptionBytes {
    pub read_protection: ReadProtection,
    /// Only on parts where an option bit can choose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dual_bank: Option<bool>,
    /// The independent watchdog runs from reset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware_watchdog: Option<bool>,
    pub registers: Vec<Reading>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum ReadProtection {
    #[serde(rename = "level 0")]
    Level0,
    /// Only the non-secure side of a TrustZone part can be debugged.
    #[serde(rename = "level 0.5")]
    Level0_5,
    #[serde(rename = "level 1")]
    Level1,
    #[serde(rename = "level 2")]
    Level2,
}

impl fmt::Display for ReadProtection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Chip {
    /// Covers the option bytes, OTP and the flash controller except its wait states, under every alias.
    pub fn forbidden_writes(&self) -> Vec<Forbidden> {
        let has = |kinds: &[CoreKind]| kinds.contains(&self.core().kind);
        let mut forbidden = Vec::new();
        let mut forbid = |start, length, what: &str| {
            forbidden.push(Forbidden { range: AddressRange::new(start, length), what: what.to_owned() });
        };
        for region in self.memory() {
            let what = match region.kind {
                RegionKind::Otp => "one-time programmable memory",
                RegionKind::OptionBytes => "the option bytes",
                _ => continue,
            };
            forbid(region.range.start(), region.range.length, what);
            if has(&[CoreKind::M33]) {
                forbid(region.range.start() + SECURE_FLASH, region.range.length, what);
            }
        }
        // The N6 has no flash, and its fuses are programmed through BSEC.
        let (unit, what, harmless) = match self.family() {
            Some(Family::N6) => ("BSEC", "the fuse controller", 0),
            Some(Family::Wb0) => ("FLASH", "the flash controller's key, control and option registers", 0),
            _ => ("FLASH", "the flash controller's key, control and option registers", 4),
        };
        if let Some(controller) = self.built_in_registers().peripheral(unit) {
            let (start, length) =
                (controller.address + harmless, controller.size.max(FLASH_CONTROLLER_BYTES) - harmless);
            forbid(start, length, what);
            if has(&[CoreKind::M33, CoreKind::M55]) {
                forbid(start ^ SECURE_PERIPHERALS, length, what);
            }
            if has(&[CoreKind::M3, CoreKind::M4]) && start < PERIPHERALS + BIT_BAND.length / 32 {
                forbid(BIT_BAND.start() + (start - PERIPHERALS) * 32, length * 32, what);
            }
        }
        forbidden
    }

    /// Whether the option bit TZEN is set. It costs no read on a chip that lacks it.
    pub fn has_trustzone_on(&self, read: ReadWord) -> Result<bool> {
        /// How the H5 says "enabled" in a whole byte.
        const ENABLED: u32 = 0xB4;
        let Some(flash) = self.built_in_registers().peripheral("FLASH") else { return Ok(false) };
        let Some(field) = ["OPTSR2_CUR", "OPTR"].iter().find_map(|name| flash.register(name)?.field("TZEN")) else {
            return Ok(false);
        };
        Ok(matches!(field.read(read)?, 1 | ENABLED))
    }

    /// Read from the flash controller, which answers even when the flash is protected. `None` where the part has no
    /// option bytes that we know, or they cannot be read.
    pub fn option_bytes(&self, read: ReadWord) -> Result<Option<OptionBytes>> {
        let Some(flash) = self.built_in_registers().peripheral("FLASH") else { return Ok(None) };
        let Some(main) = OPTION_REGISTERS.iter().find_map(|name| flash.register(name)) else { return Ok(None) };
        let Some(value) = unless_unreadable(read(main.address()))? else { return Ok(None) };
        let field = |names: &str| main.fields().find(|field| fits(names, &field.name));
        let Some(level) = field("RDP RDPRT RDPROT PRODUCT_STATE NVSTATE") else { return Ok(None) };

        let trust_zone = field("TZEN").is_some_and(|field| field.extract(value) == 1);
        let read_protection = match (level.name.as_str(), level.width(), level.extract(value)) {
            ("PRODUCT_STATE", _, 0xED | 0x17 | 0x2E) | ("NVSTATE", _, 0xB4) => ReadProtection::Level0,
            ("PRODUCT_STATE", _, 0xC6) => ReadProtection::Level0_5,
            ("PRODUCT_STATE", _, 0x5C) => ReadProtection::Level2,
            (_, 1 | 2, 0) | (_, 8, 0xAA) => ReadProtection::Level0,
            (_, 8, 0x55) if trust_zone => ReadProtection::Level0_5,
            (_, 2, 3) | (_, 8, 0xCC) => ReadProtection::Level2,
            _ => ReadProtection::Level1,
        };
        let is_set = |bit: u32| value >> bit & 1 == 1;
        let kib = self.flash_bytes() / 1024;
        let dual_bank = self.part().and_then(Die::of).and_then(|die| die.bank_option).map(|option| match option {
            BankOption::DualWhenSet(bit) => is_set(bit),
            BankOption::SingleWhenSet(bit) => !is_set(bit),
            BankOption::BelowFullSize { bit, full_kib } => kib >= full_kib || is_set(bit),
            BankOption::BySize { full_kib } => is_set(if kib >= full_kib { 22 } else { 21 }),
        });
        let hardware_watchdog = field("WDG_SW IWDG#_SW").map(|field| field.extract(value) == 0);

        let mut registers = vec![main.decode(value)];
        for register in flash.registers().filter(|register| fits(MORE_OPTION_REGISTERS, &register.name)) {
            registers.extend(unless_unreadable(read(register.address()))?.map(|value| register.decode(value).brief()));
        }
        Ok(Some(OptionBytes { read_protection, dual_bank, hardware_watchdog, registers }))
    }
}
