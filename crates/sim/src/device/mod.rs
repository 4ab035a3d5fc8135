//! The chips that can be simulated, as data.

mod f1;
mod f4;
mod g0;
mod g4;
mod memory;
mod slots;

use std::ops::Range;

pub use memory::{BootMemory, CCM_BASE, FLASH_BASE, RAM_BASE, option_word};

use super::cpu::{Config, Model};
use super::observations::VoltageRange;
use super::peripherals::Slot;
use base::{Error, ErrorCode, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    F1,
    F4,
    G0,
    G4,
}

/// What the chips of a family share.
pub struct Facts {
    model: Model,
    has_mpu: bool,
    systick_calibration: u32,
    pub dpidr: u32,
    pub access_port_id: u32,
    /// The access port counts addresses up within this many bytes, and then wraps.
    pub increment_span: u32,
    pub hsi_hz: u32,
    pub lsi_hz: u32,
    /// The crystal or clock input of the usual board.
    pub hse_hz: u32,
    /// The boot ROM with the factory data and, except on the F4, the option bytes.
    system_memory: Range<u32>,
    pub otp: Range<u32>,
    unique_id: u32,
    flash_size_register: u32,
    option_bytes: u32,
    /// Where addresses without a peripheral read as zero. Elsewhere they are bus errors.
    pub apb: Range<u32>,
    slots: fn() -> Vec<Slot>,
    /// The name, address and length of each peripheral that may have no model.
    stand_ins: &'static [(&'static str, u32, u32)],
}

impl Family {
    pub fn facts(self) -> &'static Facts {
        match self {
            Family::F1 => &f1::FACTS,
            Family::F4 => &f4::FACTS,
            Family::G0 => &g0::FACTS,
            Family::G4 => &g4::FACTS,
        }
    }
}

pub struct Device {
    pub name: &'static str,
    /// Names of boards and header macros that mean this chip.
    aliases: &'static [&'static str],
    pub family: Family,
    pub idcode: u32,
    pub flash_kib: u32,
    pub ram_kib: u32,
    ccm_kib: u32,
    interrupts: u32,
    /// The highest HCLK in MHz for each number of flash wait states at 3.3 V, indexed by [`VoltageRange`].
    wait_states: [&'static [u32]; 3],
    /// The family's peripherals that this chip does not have.
    lacks: &'static [&'static str],
    pub functions: &'static str,
    /// The port that its Nucleo board wires to the probe, or the customary one.
    pub console: &'static str,
}

const DEVICES: [&Device; 8] =
    [&f4::F401RE, &f4::F411RE, &f4::F407VG, &f1::F103C8, &f1::F103RB, &g4::G431CB, &g4::G431RB, &g0::G071RB];

pub fn device_names() -> impl Iterator<Item = &'static str> {
    DEVICES.iter().map(|device| device.name)
}

impl Device {
    /// Finds a chip by name, order code or board, in any letter case. The first is the default.
    pub fn find(name: Option<&str>) -> Result<&'static Device> {
        let Some(name) = name else { return Ok(DEVICES[0]) };
        let upper = name.trim().to_ascii_uppercase().replace('_', "-");
        let short = upper.strip_prefix("STM32").unwrap_or(&upper);
        let is_named = |device: &&Device| {
            // What follows the name is the package, the temperature range and the packing, as in T6TR.
            let is_suffix = |rest: &str| rest.len() <= 5 && rest.bytes().all(|byte| byte.is_ascii_alphanumeric());
            let part = &device.name["STM32".len()..];
            short.strip_prefix(part).is_some_and(is_suffix) || device.aliases.contains(&upper.as_str())
        };
        DEVICES.into_iter().find(is_named).ok_or_else(|| {
            let known = device_names().collect::<Vec<_>>().join(", ");
            Error::new(ErrorCode::UnknownDevice, format!("the simulator has no {name:?}"))
                .hint(format!("It has {known}."))
        })
    }

    /// Above the chip's top speed, this is the most that its manual lists.
    pub fn wait_states_needed(&self, hclk_hz: u32, range: VoltageRange) -> u32 {
        let limits = self.wait_states[range as usize];
        limits.iter().take(limits.len() - 1).take_while(|&&mhz| hclk_hz > mhz * 1_000_000).count() as u32
    }

    pub fn is_boot_rom(&self, address: u32) -> bool {
        self.family.facts().system_memory.contains(&address)
    }

    pub fn core(&self) -> Config {
        let facts = self.family.facts();
        Config {
            model: facts.model,
            interrupts: self.interrupts,
            systick_calibration: facts.systick_calibration,
            has_mpu: facts.has_mpu,
            rom_part: (self.idcode & 0xFFF) as u16,
        }
    }
}
