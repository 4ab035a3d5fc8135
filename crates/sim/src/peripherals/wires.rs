//! The signals that run between peripherals, and the records that they keep for the board.

use super::{Bus, Clock, Gate, Slot, is_set};
use crate::device::Device;
use crate::observations::{Recorder, ResetCause, VoltageRange};
use crate::options::Options;
use crate::uart::SerialLog;

pub const LSE_HZ: u32 = 32_768;

/// One bit for each peripheral, laid out like RCC's enable registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GateBits([u32; 6]);

impl GateBits {
    pub fn set(&mut self, bus: Bus, bits: u32) {
        self.0[bus as usize] = bits;
    }

    pub fn has(&self, gate: Gate) -> bool {
        is_set(self.0[gate.bus as usize], gate.bit)
    }
}

/// What RCC hands out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clocks {
    pub system_hz: u32,
    pub ahb_hz: u32,
    pub apb1_hz: u32,
    pub apb2_hz: u32,
    /// The crystal's frequency, if the system clock comes from it.
    pub crystal_hz: Option<u32>,
    /// RCC_CCIPR.
    pub selections: u32,
    pub enabled: GateBits,
    pub held_in_reset: GateBits,
}

/// What DBGMCU asks for.
#[derive(Clone, Copy, Debug, Default)]
pub struct DebugControl {
    pub in_sleep: bool,
    pub in_stop: bool,
    pub in_standby: bool,
    pub trace_pin: bool,
    pub frozen: GateBits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PowerMode {
    #[default]
    Run,
    Stop,
    Standby,
}

pub struct Wires {
    pub device: &'static Device,
    pub options: Options,
    /// Set after changing anything here that another peripheral depends on.
    pub changed: bool,
    pub clocks: Clocks,
    /// Zero for none.
    pub crystal_hz: u32,
    pub crystal_is_assumed: bool,
    pub flash_latency: u32,
    pub voltage_range: VoltageRange,
    pub debug: DebugControl,
    pub is_halted: bool,
    pub power_mode: PowerMode,
    /// Where a deep sleep leads, as PWR is set.
    pub deep_sleep_is_standby: bool,
    pub backup_is_writable: bool,
    pub reset_request: Option<ResetCause>,
    /// The system reset under way; `None` while RCC resets one peripheral.
    pub resetting: Option<ResetCause>,
    /// Flash was blank at power-on, so the chip boots its ROM.
    pub flash_seemed_empty: bool,
    /// A debugger has connected since power-on.
    pub debugger_was_seen: bool,
    /// The F1's SWJ_CFG has switched SWD off.
    pub swd_is_disabled: bool,
    pub exti_ports: [u8; 16],
    pub dma_selectors: [u8; 16],
    pub serial: SerialLog,
    pub recorder: Recorder,
    pub sectors_erased: u64,
    pub bytes_programmed: u64,
}

impl Wires {
    pub fn new(device: &'static Device, options: Options) -> Wires {
        Wires {
            device,
            crystal_is_assumed: options.hse_hz.is_none(),
            crystal_hz: options.hse_hz.unwrap_or(device.family.facts().hse_hz),
            flash_latency: 0,
            voltage_range: VoltageRange::Highest,
            options,
            changed: false,
            clocks: Clocks::default(),
            debug: DebugControl::default(),
            is_halted: false,
            power_mode: PowerMode::Run,
            deep_sleep_is_standby: false,
            backup_is_writable: false,
            reset_request: None,
            resetting: None,
            flash_seemed_empty: false,
            debugger_was_seen: false,
            swd_is_disabled: false,
            exti_ports: [0; 16],
            dma_selectors: [0; 16],
            serial: SerialLog::default(),
            recorder: Recorder::default(),
            sectors_erased: 0,
            bytes_programmed: 0,
        }
    }

    /// Whether a low-power mode has stopped every clock but LSI. DBGMCU can keep them going in Stop.
    pub fn clocks_are_stopped(&self) -> bool {
        match self.power_mode {
            PowerMode::Run => false,
            PowerMode::Stop => !self.debug.in_stop,
            PowerMode::Standby => true,
        }
    }

    /// Whether a peripheral's registers answer.
    pub fn is_enabled(&self, slot: &Slot) -> bool {
        slot.gate.is_none_or(|gate| self.clocks.enabled.has(gate))
    }

    pub fn clock_hz(&self, slot: &Slot) -> u32 {
        let is_frozen = self.is_halted && slot.freeze.is_some_and(|bit| self.debug.frozen.has(bit));
        let is_stopped = self.clocks_are_stopped() && slot.clock != Clock::Lsi;
        if is_frozen || is_stopped || !self.is_enabled(slot) {
            return 0;
        }
        let facts = self.device.family.facts();
        let bus_hz = match slot.gate.map(|gate| gate.bus) {
            Some(Bus::Apb1 | Bus::Apb1High) => self.clocks.apb1_hz,
            Some(Bus::Apb2) => self.clocks.apb2_hz,
            _ => self.clocks.ahb_hz,
        };
        match slot.clock {
            Clock::Timer if bus_hz != self.clocks.ahb_hz => bus_hz * 2,
            Clock::Bus | Clock::Timer => bus_hz,
            Clock::Selected(shift) => {
                [bus_hz, self.clocks.system_hz, facts.hsi_hz, LSE_HZ][(self.clocks.selections >> shift & 3) as usize]
            }
            Clock::Lsi => facts.lsi_hz,
        }
    }
}
