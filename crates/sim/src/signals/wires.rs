//! The chip-wide signals that one peripheral drives and others follow.

use std::collections::BTreeMap;

use super::{AnalogOutputs, BusWires, Clocks, Triggers};
use crate::cpu::Port;
use crate::observations::{ResetCause, VoltageRange};
use crate::options::ReadProtection;
use crate::peripherals::Registers;
use crate::peripherals::adc::AdcTeam;
use crate::pins::{Pin, SerialFormat};
use crate::variation::PowerCuts;

/// DBGMCU's outputs.
#[derive(Clone, Default, PartialEq)]
pub struct DebugControl {
    pub in_sleep: bool,
    pub in_stop: bool,
    pub in_standby: bool,
    pub trace_pin: bool,
    /// Its registers, for the bits that stop peripherals while the core is halted.
    pub frozen: Registers,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PowerMode {
    #[default]
    Run,
    Stop,
    Standby,
}

/// The option bytes that are in force.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct LoadedOptions {
    pub read_protection: ReadProtection,
    pub hardware_watchdog: bool,
    pub trustzone: bool,
    /// For each core, its vector table at reset, where an option chooses that.
    pub boot_address: [Option<u32>; 2],
    /// For each core, whether it starts without waiting for the other, where an option chooses that.
    pub starts_at_reset: [Option<bool>; 2],
}

#[derive(Clone, Default, PartialEq)]
pub struct Wires {
    /// Set after changing anything here that another peripheral depends on.
    pub changed: bool,
    pub clocks: Clocks,
    /// The board's crystal, or zero for none.
    pub crystal_hz: u32,
    pub crystal_is_assumed: bool,
    pub flash_latency: u32,
    pub option_bytes: LoadedOptions,
    pub voltage_range: VoltageRange,
    /// The highest clock for each number of wait states in that range.
    pub wait_state_limits: &'static [u32],
    pub has_second_core: bool,
    /// RCC or PWR has let the second core out of reset.
    pub second_core_may_boot: bool,
    /// It has started, and is not in a deep sleep.
    pub second_core_is_awake: bool,
    /// The core whose turn it is, and what has come for the other meanwhile.
    pub core: usize,
    pub for_other_core: Vec<CoreInput>,
    pub debug: DebugControl,
    pub is_halted: bool,
    pub power_mode: PowerMode,
    /// Whether PWR turns a deep sleep into Standby rather than Stop.
    pub deep_sleep_is_standby: bool,
    /// From this pin to the end of its port, the pins are cut off from the chip.
    pub first_isolated_pin: Option<Pin>,
    /// The RAM that stays powered in Standby.
    pub retained_ram: std::ops::Range<u32>,
    pub backup_is_writable: bool,
    /// Counts the resets of the backup domain.
    pub backup_resets: u32,
    /// The wake-up signals of the RTC and of the tamper inputs.
    pub backup_wakes: [bool; 2],
    /// The levels of the EXTI lines that peripherals drive.
    pub exti_lines: u32,
    pub reset_request: Option<ResetCause>,
    pub power_cuts: Option<PowerCuts>,
    /// The system reset under way; `None` while RCC resets one peripheral.
    pub resetting: Option<ResetCause>,
    /// Flash was blank at power-on, so the chip boots its ROM.
    pub flash_seemed_empty: bool,
    /// A debugger has connected since power-on.
    pub debugger_was_seen: bool,
    /// AFIO's SWJ_CFG has switched SWD off.
    pub swd_is_disabled: bool,
    /// The GPIO port that each EXTI line listens to.
    pub exti_ports: [u8; 16],
    pub triggers: Triggers,
    pub analog: AnalogOutputs,
    pub adc_teams: [AdcTeam; 2],
    pub buses: BusWires,
    /// The serial ports whose receivers are on, each with its pin and format, so that a terminal can send to it.
    pub serial_receivers: BTreeMap<&'static str, (Pin, SerialFormat)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CoreInput {
    Interrupt(super::Irq, bool),
    Event,
}

impl CoreInput {
    pub fn reach(self, port: &mut Port) {
        match self {
            CoreInput::Interrupt(irq, level) => port.set_irq(irq, level),
            CoreInput::Event => port.send_event(),
        }
    }
}

impl Wires {
    /// `port` is that of the core whose turn it is.
    pub fn tell_core(&mut self, core: usize, input: CoreInput, port: &mut Port) {
        if core == self.core {
            input.reach(port);
        } else if self.has_second_core {
            self.for_other_core.push(input);
            port.end_run();
        }
    }

    pub fn core_hz(&self, core: usize) -> u32 {
        if self.clocks_are_stopped() { 0 } else { self.clocks.core_hz[core] }
    }

    /// Whether a low-power mode has stopped every clock but LSI and the RTC's. DBGMCU can keep them going in Stop.
    pub fn clocks_are_stopped(&self) -> bool {
        match self.power_mode {
            PowerMode::Run => false,
            PowerMode::Stop => !self.debug.in_stop,
            PowerMode::Standby => true,
        }
    }
}
