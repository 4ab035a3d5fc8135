//! RCC: oscillators and their ready flags, the clock tree and its output pins, gates, peripheral resets and the cause of
//! the last reset (the chapter "Reset and clock control" of each reference manual).

mod layout;
mod tree;

pub use layout::Layout;
pub use tree::TreeBuilder;

use super::rules::Ruled;
use super::{Behaviour, Context, Field, Registers, Write};
use crate::device::{Fit, Spec};
use crate::observations::{ClockFailure, Moment, ResetCause};
use crate::pins::{Pulses, Wave};
use crate::signals::{Clock, Clocks, Interrupts, PowerMode, Rate};
use crate::time::Time;

/// Where RCC is banked: the registers of whichever core asks, and how far behind them each core's own lie.
const BANKED: std::ops::Range<u32> = 0xD0..0x130;
const BANK_DISTANCE: u32 = 0x60;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let rcc = Rcc { ruled: None, is_interrupting: false, was_stopped: false };
    (spec.kind == "rcc").then(|| Fit::new(rcc).interrupts(&["GLOBAL|RCC"]).clocked_by(Clock::Bus))
}

#[derive(Clone, PartialEq)]
pub struct Rcc {
    /// Its layout is made after the other peripherals have asked for their clocks, so this waits for the first reset.
    ruled: Option<Ruled>,
    is_interrupting: bool,
    was_stopped: bool,
}

/// The registers with their layout, for the length of one call.
struct Live<'a> {
    layout: &'static Layout,
    ruled: &'a mut Ruled,
    crystal_hz: u32,
}

impl Rcc {
    fn live(&mut self, cx: &Context) -> Live<'_> {
        let layout = &cx.chip.device.rcc;
        Live {
            layout,
            ruled: self.ruled.get_or_insert_with(|| layout.at_reset.clone()),
            crystal_hz: cx.wires.crystal_hz,
        }
    }

    fn publish(&mut self, cx: &mut Context) {
        let mut live = self.live(cx);
        let rates = live.follow_switch();
        let is_interrupting = live.set_ready_flags(&rates, cx.wires.second_core_is_awake);
        let (Live { layout, ruled, crystal_hz }, outputs) = (&live, &live.layout.outputs);
        let clocks = Clocks {
            system_hz: rates[outputs.system.0].whole_hz(),
            core_hz: outputs.cores.map(|core| rates[core.0].whole_hz().max(1)),
            ahb_hz: rates[outputs.ahb.0].whole_hz().max(1),
            output_hz: outputs.to_pins.first().map_or(0, |(_, clock)| rates[clock.0].whole_hz()),
            lsi_hz: rates[outputs.lsi.0].whole_hz(),
            flash_hz: rates[outputs.flash.0].whole_hz(),
            crystal_hz: rates[outputs.system.0].is_from_crystal.then_some(*crystal_hz),
            gates: live.gates(),
            rates,
        };
        let releases = ruled.registers.is_set(layout.second_core_boot);
        cx.wires.changed |= clocks != cx.wires.clocks || releases && !cx.wires.second_core_may_boot;
        cx.wires.second_core_may_boot |= releases;
        (cx.wires.clocks, self.is_interrupting) = (clocks, is_interrupting);
        drive_pins(cx);
    }
}

/// Puts the clock outputs on their lines.
fn drive_pins(cx: &mut Context) {
    for &(line, clock) in &cx.chip.device.rcc.outputs.to_pins {
        let rate = cx.wires.clocks.rate(clock);
        let is_running = rate.whole_hz() > 0 && (rate.runs_in_stop || !cx.wires.clocks_are_stopped());
        let pulses = Pulses { hz: rate.whole_hz().saturating_mul(2), period: 2, start: 0, width: 1, active_high: true };
        cx.pins.set_wave(line, if is_running { Wave::Pulses(pulses) } else { Wave::Released });
    }
}

impl Live<'_> {
    fn rates(&self) -> Vec<Rate> {
        self.layout.tree.rates(&self.ruled.registers, self.crystal_hz)
    }

    fn is_running(&self, rates: &[Rate]) -> bool {
        rates[self.layout.outputs.system.0].hz > 0.0
    }

    /// The system clock changes once the source that SW asks for is ready.
    fn follow_switch(&mut self) -> Vec<Rate> {
        let (layout, registers) = (self.layout, &mut self.ruled.registers);
        let old = registers.field(layout.switch_status);
        registers.set_field(layout.switch_status, registers.field(layout.switch));
        let rates = self.rates();
        if self.is_running(&rates) {
            return rates;
        }
        self.ruled.registers.set_field(layout.switch_status, old);
        self.rates()
    }

    /// Returns whether any of them interrupts.
    fn set_ready_flags(&mut self, rates: &[Rate], second_core_is_awake: bool) -> bool {
        let (layout, registers) = (self.layout, &mut self.ruled.registers);
        for source in &layout.sources {
            let is_on = source.switch == Field::ABSENT || registers.is_set(source.switch);
            let is_ready = source.clock.map_or(is_on, |clock| rates[clock.0].hz > 0.0);
            if is_ready && !registers.is_set(source.ready) && registers.is_set(source.interrupt_enable) {
                registers.set_field(source.interrupt_flag, true);
            }
            registers.set_field(source.ready, is_ready);
        }
        let is_in_use = layout.second_domain.iter().any(|&offset| registers.get(offset) != 0);
        registers.set_field(layout.second_domain_ready, second_core_is_awake || is_in_use);
        layout.sources.iter().any(|source| registers.is_set(source.interrupt_flag))
    }

    /// The registers, with a peripheral enabled if either core has enabled it.
    fn gates(&self) -> Registers {
        let mut gates = self.ruled.registers.clone();
        for (&offset, distance) in self.layout.enables.iter().zip(self.layout.second_enables.into_iter().cycle()) {
            gates.set(offset, gates.get(offset) | gates.get(offset + distance));
        }
        gates
    }

    /// Where the register at `offset` is kept.
    fn home(&self, offset: u32, core: usize) -> u32 {
        match offset {
            _ if !self.layout.is_banked => offset,
            // Both cores are shown the first one's causes of reset.
            _ if BANKED.contains(&offset) && core == 1 && offset != BANKED.start => offset + 2 * BANK_DISTANCE,
            _ if BANKED.contains(&offset.wrapping_sub(BANK_DISTANCE)) => offset - BANK_DISTANCE,
            _ => offset,
        }
    }

    fn log_failure(&self, rates: &[Rate], cx: &mut Context) {
        let (layout, registers) = (self.layout, &self.ruled.registers);
        let [hse_runs, pll_runs] = [layout.outputs.hse, layout.outputs.pll].map(|clock| rates[clock.0].hz > 0.0);
        let setting = rates[layout.outputs.pll_setting.0];
        let failure = if registers.is_set(layout.hse_on) && !hse_runs {
            Some(ClockFailure::NoCrystal)
        } else if !registers.is_set(layout.pll_on) || pll_runs {
            None
        } else if setting.hz == 0.0 {
            Some(ClockFailure::PllHasNoInput)
        } else {
            let crystal_hz = setting.is_from_crystal.then_some(self.crystal_hz);
            Some(ClockFailure::PllOutOfRange { hz: setting.hz as u64, crystal_hz })
        };
        let has_recovered = |old| match old {
            ClockFailure::NoCrystal => hse_runs,
            ClockFailure::PllHasNoInput | ClockFailure::PllOutOfRange { .. } => pll_runs,
            ClockFailure::ConverterHasNoClock(_) => false,
        };
        cx.logs.recorder.note_clocks(failure, has_recovered, Moment { at: cx.now, pc: cx.pc });
    }

    /// Stop mode switches HSE and the PLLs off, so the chip wakes on an internal oscillator.
    fn wake_from_stop(&mut self) {
        let (layout, registers) = (self.layout, &mut self.ruled.registers);
        layout.off_in_stop.iter().for_each(|&switch| registers.set_field(switch, false));
        let (choice, clocks) = layout.wake_clock;
        let (oscillator, source) = clocks[usize::from(registers.is_set(choice))];
        registers.set_field(oscillator, true);
        registers.set_field(layout.switch, source);
    }
}

impl Behaviour for Rcc {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let live = self.live(cx);
        live.ruled.registers.get(live.home(offset, cx.core()))
    }

    fn steady_until(&self, _offset: u32, _cx: &Context) -> Time {
        Time::NEVER
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let live = self.live(cx);
        let (layout, offset) = (live.layout, live.home(offset, cx.core()));
        let domain = if offset == layout.backup.0 { layout.backup.1 } else { 0 };
        let guarded =
            layout.locked_bits(&live.ruled.registers, offset) | if cx.wires.backup_is_writable { 0 } else { domain };
        let data = Write { value: data.value & !guarded, lanes: data.lanes & !guarded };
        let old = live.ruled.registers.get(offset);
        live.ruled.write(offset, data);
        let rates = live.rates();
        let (is_running, registers) = (live.is_running(&rates), &mut live.ruled.registers);
        if !is_running {
            // The hardware refuses to stop the clock that it runs on.
            registers.set(offset, old);
        }
        if layout.remove_flags.is_set_by(offset, data) {
            layout.reset_flags.iter().for_each(|&(_, flag)| registers.set_field(flag, false));
        }
        if layout.backup_reset.is_set_by(offset, data) {
            registers.set(offset, registers.get(offset) & !domain | 1 << layout.backup_reset.shift);
            cx.wires.backup_resets = cx.wires.backup_resets.wrapping_add(1);
        }
        for source in layout.sources.iter().filter(|source| source.interrupt_clear.is_set_by(offset, data)) {
            registers.set_field(source.interrupt_flag, false);
        }
        if is_running {
            live.log_failure(&rates, cx);
        }
        self.publish(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        let cause = cx.wires.resetting.unwrap_or(ResetCause::PowerOn);
        let Live { layout, ruled, .. } = self.live(cx);
        let old = std::mem::replace(ruled, layout.at_reset.clone()).registers;
        let registers = &mut ruled.registers;
        if cause != ResetCause::PowerOn {
            let (offset, domain) = layout.backup;
            registers.set(offset, registers.get(offset) & !domain | old.get(offset) & domain);
            layout.reset_flags.iter().for_each(|&(_, flag)| registers.set_field(flag, old.field(flag)));
        }
        layout.flags_for(cause).for_each(|flag| registers.set_field(flag, true));
        (self.was_stopped, cx.wires.second_core_may_boot) = (false, false);
        self.publish(cx);
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(self.is_interrupting.into())
    }

    fn rewire(&mut self, cx: &mut Context) {
        let was_stopped = std::mem::replace(&mut self.was_stopped, cx.wires.power_mode == PowerMode::Stop);
        let has_woken = was_stopped && !self.was_stopped;
        if has_woken {
            self.live(cx).wake_from_stop();
        }
        if has_woken || cx.chip.device.rcc.second_domain_ready != Field::ABSENT {
            self.publish(cx);
        } else if self.was_stopped {
            drive_pins(cx);
        }
    }
}
