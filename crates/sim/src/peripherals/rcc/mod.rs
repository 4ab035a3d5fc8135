//! RCC: oscillators and their ready flags, the clock tree, gates, peripheral resets and the cause of the last reset
//! (RM0090 and RM0008, chapter 7; RM0440 and RM0444, "Reset and clock control").

mod layout;

use std::ops::RangeInclusive;

pub use layout::{Factor, Layout, Pll, Source};

use self::layout::CR;
use super::{Behaviour, Context, Registers, Write, field, is_set};
use crate::observations::{ClockFailure, Moment, ResetCause};
use crate::signals::{Clocks, LSE_HZ, PowerMode, Wires};

const HSE_ON: u32 = 16;
const PLL_ON: u32 = 24;
const RTC_ON: u32 = 15;
const BACKUP_RESET: u32 = 16;
const RESET_FLAGS: u32 = 0xFE00_0000;
/// Outside this range the PLL never locks.
const PLL_RANGE_HZ: RangeInclusive<u64> = 1_000_000..=500_000_000;

#[derive(Clone, PartialEq)]
pub struct Rcc {
    layout: &'static Layout,
    registers: Registers,
}

impl Rcc {
    pub fn new(layout: &'static Layout) -> Rcc {
        let mut rows = layout.rows.to_vec();
        for &(_, enable, reset, enabled) in layout.buses {
            rows.push((enable, enabled, !0));
            rows.extend(reset.map(|offset| (offset, 0, !0)));
        }
        Rcc { layout, registers: Registers::new(&rows) }
    }

    /// The frequency of a source, if it is on and can run.
    fn source_hz(&self, source: Source, wires: &Wires) -> Option<u64> {
        let when_on = |offset, bit, hz: u32| is_set(self.registers.get(offset), bit).then_some(u64::from(hz));
        match source {
            Source::Hsi => when_on(CR, self.layout.hsi_bits.0, self.layout.hsi_hz),
            Source::Hse => when_on(CR, HSE_ON, wires.crystal_hz).filter(|&hz| hz > 0),
            Source::Lsi => when_on(self.layout.csr, 0, self.layout.lsi_hz),
            Source::Lse => when_on(self.layout.bdcr, 0, LSE_HZ),
            Source::Pll => {
                let (hz, _) = self.pll_setting(wires)?;
                (is_set(self.registers.get(CR), PLL_ON) && PLL_RANGE_HZ.contains(&hz)).then_some(hz)
            }
        }
    }

    /// What the PLL is set to give, and the crystal's frequency if that feeds it.
    fn pll_setting(&self, wires: &Wires) -> Option<(u64, Option<u32>)> {
        let (pll, registers) = (&self.layout.pll, &self.registers);
        let (source, input_divider) = (*pll.inputs.get(registers.field(pll.source) as usize)?)?;
        let divider = input_divider.value(registers) * pll.output_divider.value(registers);
        let hz = (self.source_hz(source, wires)? * pll.multiplier.value(registers)).checked_div(divider)?;
        Some((hz, (source == Source::Hse).then_some(wires.crystal_hz)))
    }

    fn log_failure(&self, cx: &mut Context) {
        let [hse_runs, pll_runs] = [Source::Hse, Source::Pll].map(|source| self.source_hz(source, cx.wires).is_some());
        let failure = if is_set(self.registers.get(CR), HSE_ON) && !hse_runs {
            Some(ClockFailure::NoCrystal)
        } else if is_set(self.registers.get(CR), PLL_ON) && !pll_runs {
            Some(match self.pll_setting(cx.wires) {
                Some((hz, crystal_hz)) => ClockFailure::PllOutOfRange { hz, crystal_hz },
                None => ClockFailure::PllHasNoInput,
            })
        } else {
            None
        };
        let has_recovered = |old| if old == ClockFailure::NoCrystal { hse_runs } else { pll_runs };
        cx.logs.recorder.note_clocks(failure, has_recovered, Moment { at: cx.now, pc: cx.pc });
    }

    /// The system clock that this value of SW would give.
    fn system_hz(&self, switch: u32, wires: &Wires) -> Option<u32> {
        let source = (*self.layout.sources.get(switch as usize)?)?;
        let shift = if source == Source::Hsi { self.registers.field(self.layout.hsi_divider) } else { 0 };
        u32::try_from(self.source_hz(source, wires)? >> shift).ok()
    }

    fn rtc_hz(&self, wires: &Wires) -> Option<u64> {
        let bdcr = self.registers.get(self.layout.bdcr);
        match field(bdcr, 8, 2) {
            _ if !is_set(bdcr, RTC_ON) => None,
            1 => self.source_hz(Source::Lse, wires),
            2 => self.source_hz(Source::Lsi, wires),
            3 => self.source_hz(Source::Hse, wires)?.checked_div(self.layout.rtc_divider.value(&self.registers)),
            _ => None,
        }
    }

    fn switch_status(&self) -> u32 {
        field(self.registers.get(self.layout.cfgr), self.layout.switch_width, self.layout.switch_width)
    }

    fn set_ready_flags(&mut self, wires: &Wires) {
        let layout = self.layout;
        for (source, offset, bit) in [
            (Source::Hsi, CR, layout.hsi_bits.1),
            (Source::Hse, CR, HSE_ON + 1),
            (Source::Pll, CR, PLL_ON + 1),
            (Source::Lsi, layout.csr, 1),
            (Source::Lse, layout.bdcr, 1),
        ] {
            self.registers.set_bit(offset, bit, self.source_hz(source, wires).is_some());
        }
        for &(switch, flag) in layout.ready_flags {
            self.registers.set_field(flag, self.registers.field(switch));
        }
    }

    fn publish(&mut self, wires: &mut Wires) {
        self.set_ready_flags(wires);
        let (layout, width) = (self.layout, self.layout.switch_width);
        let cfgr = self.registers.get(layout.cfgr);
        let switch = field(cfgr, 0, width);
        if self.system_hz(switch, wires).is_some() {
            self.registers.set(layout.cfgr, cfgr ^ (self.switch_status() ^ switch) << width);
        }
        let system_hz = self.system_hz(self.switch_status(), wires).unwrap_or(layout.hsi_hz);
        let [ahb, apb1, apb2] = layout.prescalers;
        let ahb_shift = [0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 6, 7, 8, 9][field(cfgr, ahb, 4) as usize];
        let ahb_hz = (system_hz >> ahb_shift).max(1);
        let apb_hz = |position| ahb_hz >> field(cfgr, position, 3).saturating_sub(3);
        let selections = layout.ccipr.map_or(0, |offset| self.registers.get(offset));
        let mut clocks = Clocks {
            system_hz,
            ahb_hz,
            apb1_hz: apb_hz(apb1),
            apb2_hz: apb_hz(apb2),
            selections,
            hsi_hz: layout.hsi_hz,
            lsi_hz: layout.lsi_hz,
            ..Clocks::default()
        };
        clocks.adc_hz = clocks.apb2_hz / (2 * (self.registers.field(layout.adc_divider) + 1));
        clocks.rtc_hz = self.rtc_hz(wires).unwrap_or(0) as u32;
        clocks.crystal_hz = match layout.sources.get(self.switch_status() as usize) {
            Some(Some(Source::Hse)) => Some(wires.crystal_hz),
            Some(Some(Source::Pll)) => self.pll_setting(wires).and_then(|(_, crystal_hz)| crystal_hz),
            _ => None,
        };
        for &(bus, enable, reset, _) in layout.buses {
            clocks.enabled.set(bus, self.registers.get(enable));
            clocks.held_in_reset.set(bus, reset.map_or(0, |offset| self.registers.get(offset)));
        }
        wires.changed |= clocks != wires.clocks;
        wires.clocks = clocks;
    }

    /// Stop mode switches HSE and the PLL off, so the chip wakes on HSI.
    fn fall_back_to_hsi(&mut self) {
        let layout = self.layout;
        self.registers.set_bit(CR, layout.hsi_bits.0, true);
        self.registers.set_bit(CR, HSE_ON, false);
        self.registers.set_bit(CR, PLL_ON, false);
        let hsi = layout.sources.iter().position(|&source| source == Some(Source::Hsi)).unwrap_or(0) as u32;
        let others = self.registers.get(layout.cfgr) >> layout.switch_width << layout.switch_width;
        self.registers.set(layout.cfgr, others | hsi);
    }

    fn flags_for(&self, cause: ResetCause) -> u32 {
        // Every internal reset also pulls NRST low.
        const PIN: u32 = 1 << 26;
        match cause {
            ResetCause::PowerOn => self.layout.power_on_flags,
            ResetCause::Pin => PIN,
            ResetCause::Software | ResetCause::Debugger => PIN | 1 << 28,
            ResetCause::IndependentWatchdog => PIN | 1 << 29,
            ResetCause::WindowWatchdog => PIN | 1 << 30,
            ResetCause::StandbyExit => 0,
        }
    }
}

impl Behaviour for Rcc {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let layout = self.layout;
        if offset == layout.bdcr && !cx.wires.backup_is_writable {
            return;
        }
        let old = self.registers.get(offset);
        self.registers.write(offset, data);
        if self.system_hz(self.switch_status(), cx.wires).is_none() {
            // The hardware refuses to stop the clock that it runs on.
            self.registers.set(offset, old);
        } else if offset == layout.csr && is_set(data.value, layout.remove_flags_bit) {
            self.registers.set(offset, self.registers.get(offset) & !RESET_FLAGS);
        } else if offset == layout.bdcr && is_set(data.value, BACKUP_RESET) {
            self.registers.set(offset, 1 << BACKUP_RESET);
            cx.wires.backup_resets = cx.wires.backup_resets.wrapping_add(1);
        }
        cx.report_if_set(layout.unmodelled, offset, data);
        self.log_failure(cx);
        self.publish(cx.wires);
    }

    fn reset(&mut self, cx: &mut Context) {
        let cause = cx.wires.resetting.unwrap_or(ResetCause::PowerOn);
        let old = std::mem::replace(self, Rcc::new(self.layout)).registers;
        let (bdcr, csr) = (self.layout.bdcr, self.layout.csr);
        let mut flags = self.flags_for(cause);
        if cause != ResetCause::PowerOn {
            flags |= old.get(csr) & RESET_FLAGS;
            self.registers.set(bdcr, old.get(bdcr));
        }
        self.registers.set(csr, flags);
        self.publish(cx.wires);
    }

    fn rewire(&mut self, cx: &mut Context) {
        if cx.wires.power_mode == PowerMode::Stop {
            self.fall_back_to_hsi();
            self.publish(cx.wires);
        }
    }
}
