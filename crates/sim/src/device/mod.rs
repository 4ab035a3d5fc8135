//! The chips that can be simulated, as data. Only this folder knows one family from another.

mod description;
mod f1;
mod f4;
mod g0;
mod g4;
mod memory;
mod slots;

use std::ops::Range;

pub use description::Description;
pub use memory::{BootMemory, FLASH_BASE, RAM_BASE};
pub use slots::Slot;

use self::memory::OptionBytes;
use crate::cpu::{Config, Model};
use crate::error::{Error, Result};
use crate::observations::VoltageRange;
use crate::pins::Pin;
use crate::signals::Gate;

const PA13_AND_PA14: &[Pin] = &[Pin::new(0, 13), Pin::new(0, 14)];

/// What the chips of a family share.
pub struct Family {
    model: Model,
    has_mpu: bool,
    systick_calibration: u32,
    pub dpidr: u32,
    pub access_port_id: u32,
    /// The access port counts addresses up within this many bytes, and then wraps.
    pub increment_span: u32,
    pub has_jtag: bool,
    /// The pins that must stay in alternate function 0 for SWD to work. None where AFIO decides.
    pub swd_pins: &'static [Pin],
    /// The crystal or clock input of the usual board.
    pub hse_hz: u32,
    /// The boot ROM with the factory data.
    system_memory: Range<u32>,
    pub otp: Range<u32>,
    unique_id: u32,
    flash_size_register: u32,
    option_bytes: OptionBytes,
    /// The address and value of each of the factory's ADC readings.
    calibration: &'static [(u32, u16)],
    /// The sizes of the first sectors or pages of flash. The last size repeats.
    sector_kib: &'static [u32],
    /// Whether the chip boots its ROM if flash was blank at power-on.
    pub checks_for_empty_flash: bool,
    /// The controller of external memory, and its clock gate.
    pub memory_controller: Option<(&'static str, Gate)>,
    /// Where addresses without a peripheral read as zero. Elsewhere they are bus errors.
    pub apb: Range<u32>,
    slots: fn() -> Vec<Slot>,
    /// The name, address and length of each peripheral that has no model.
    stand_ins: &'static [(&'static str, u32, u32)],
}

/// Core-coupled memory.
#[derive(Clone, Copy)]
enum Ccm {
    None,
    /// A RAM of its own, which DMA cannot reach.
    CoreOnly {
        kib: u32,
    },
    /// A second address for the end of the main RAM.
    TopOfRam {
        kib: u32,
    },
}

pub struct Device {
    pub name: &'static str,
    /// Names of boards and header macros that mean this chip.
    aliases: &'static [&'static str],
    pub family: &'static Family,
    pub idcode: u32,
    pub flash_kib: u32,
    pub ram_kib: u32,
    ccm: Ccm,
    interrupts: u16,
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
        DEVICES.into_iter().find(is_named).ok_or_else(|| Error::UnknownDevice(name.into()))
    }

    /// Above the chip's top speed, this is the most that its manual lists.
    pub fn wait_states_needed(&self, hclk_hz: u32, range: VoltageRange) -> u32 {
        let limits = self.wait_states[range as usize];
        limits.iter().take(limits.len() - 1).take_while(|&&mhz| hclk_hz > mhz * 1_000_000).count() as u32
    }

    pub fn core(&self) -> Config {
        Config {
            model: self.family.model,
            interrupts: self.interrupts,
            systick_calibration: self.family.systick_calibration,
            mpu_regions: if self.family.has_mpu { 8 } else { 0 },
            cache_kib: 0,
            dtcm_kib: 0,
            rom_part: (self.idcode & 0xFFF) as u16,
        }
    }
}
