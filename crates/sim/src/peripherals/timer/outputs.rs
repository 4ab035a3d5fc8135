//! What a timer's channels put on their pins: polarity, dead time, and the states after a break.
//!
//! A plain PWM signal is described to the pin as a pulse train, and costs nothing. Any other is stepped from event to event.

use super::channels::{Channel, OutputMode};
use super::{ARR, BDTR, BREAK, CCER, CR1, CR2, ONE_PULSE, PSC, Timer};
use crate::peripherals::{Context, field, is_set};
use crate::pins::{Pulses, Signal, Wave};

pub const LINES: [[&str; 2]; 4] = [["CH1", "CH1N"], ["CH2", "CH2N"], ["CH3", "CH3N"], ["CH4", "CH4N"]];
const BOTH_ENABLES: u32 = 0b101;
/// In a channel's byte of CCMR.
pub const CLEARED_BY_ETR: u32 = 7;
// In BDTR.
const DRIVES_WHEN_IDLE: u32 = 10;
const DRIVES_WHEN_OFF: u32 = 11;
const RECOVERS: u32 = 14;
const MAIN_OUTPUT_ON: u32 = 15;

impl Timer {
    fn pin_channels(&self) -> impl Iterator<Item = usize> {
        (0..self.kind.channels.min(4)).filter(|&n| self.channels[n].enables & BOTH_ENABLES != 0 && self.is_output(n))
    }

    /// Whether the next match changes a pin in a way that no pulse train describes.
    pub(super) fn match_moves_pin(&self, channel: usize) -> bool {
        let Channel { enables, mode, held, .. } = self.channels[channel];
        enables & BOTH_ENABLES != 0 && (mode == OutputMode::Toggle || mode == OutputMode::SetOnMatch(!held))
    }

    fn is_stepped(&self, channel: usize) -> bool {
        use OutputMode::{Asymmetric, Combined, Retriggerable};
        matches!(self.channels[channel].mode, Retriggerable { .. } | Combined { .. } | Asymmetric { .. })
            || self.channels[channel].is_cleared
            || self.is_grouped(channel)
    }

    pub(super) fn outputs_are_stepped(&self) -> bool {
        self.registers.get(CCER) != 0 && self.pin_channels().any(|channel| self.is_stepped(channel))
    }

    /// Whether the next update event changes what the pins do.
    pub(super) fn outputs_await_update(&self) -> bool {
        let is_stale = |n: usize| self.channels[n].compare != self.whole(self.compare_register(n));
        self.pin_channels().next().is_some()
            && (self.control(ONE_PULSE)
                || self.counter.count > self.counter.top
                || self.counter.top != self.whole(ARR)
                || self.counter.divider != u64::from(self.registers.get(PSC)) + 1
                || field(self.registers.get(BDTR), RECOVERS, 2) == 1
                || self.pin_channels().any(is_stale))
    }

    /// `input` is 0 for BRK and 1 for BRK2.
    pub(super) fn break_outputs(&mut self, input: u32) {
        if self.kind.has_break {
            self.registers.set_bit(BDTR, MAIN_OUTPUT_ON, false);
            self.flag(BREAK + input);
        }
    }

    /// At an update event, undoes a break or a clearing whose cause has gone.
    pub(super) fn recover_outputs(&mut self) {
        if is_set(self.registers.get(BDTR), RECOVERS) {
            self.registers.set_bit(BDTR, MAIN_OUTPUT_ON, true);
            self.follow_break_inputs();
        }
        if !self.external_trigger_is_high() {
            self.channels.iter_mut().for_each(|channel| channel.is_cleared = false);
        }
    }

    fn reference_wave(&self, channel: usize, cx: &Context) -> Wave {
        let Channel { mode, compare, .. } = self.channels[channel];
        if let OutputMode::Pwm { is_inverted } = mode
            && self.is_running()
            && cx.clock_hz > 0
            && !self.is_stepped(channel)
            && let Some(pulses) = self.counter.pulses(compare, cx.clock_hz, cx.now.cycles(cx.clock_hz))
        {
            return invert_if(is_inverted, Wave::Pulses(pulses));
        }
        Wave::Level(self.combined_reference(channel))
    }

    /// DTG, in ticks of the timer's clock.
    fn dead_time(&self) -> u64 {
        let setting = u64::from(self.registers.get(BDTR) & 0xFF);
        let samples = match setting >> 5 {
            0..4 => setting,
            4 | 5 => (64 + setting % 64) * 2,
            6 => (32 + setting % 32) * 8,
            _ => (32 + setting % 32) * 16,
        };
        samples << field(self.registers.get(CR1), 8, 2)
    }

    fn waves(&self, channel: usize, cx: &Context) -> [Wave; 2] {
        let (bits, breaks) = (self.channels[channel].enables, self.registers.get(BDTR));
        // Freezing a motor-control timer switches its outputs off, like clearing MOE.
        let is_frozen = cx.wires.is_halted && cx.clock_hz == 0;
        if bits & BOTH_ENABLES == 0 || !self.is_output(channel) {
            return [Wave::Released; 2];
        }
        if self.kind.has_break && (is_frozen || !is_set(breaks, MAIN_OUTPUT_ON)) {
            let idle = |side: u32| is_set(self.registers.get(CR2), 8 + 2 * channel as u32 + side);
            return [0, 1].map(|side| is_set(breaks, DRIVES_WHEN_IDLE).then(|| idle(side)).into());
        }
        let reference = self.reference_wave(channel, cx);
        [0, 1].map(|side| {
            let active = match bits & BOTH_ENABLES {
                BOTH_ENABLES => delay_rise(invert_if(side == 1, reference), self.dead_time()),
                _ if is_set(bits, 2 * side) => reference,
                _ => is_set(breaks, DRIVES_WHEN_OFF).then_some(false).into(),
            };
            invert_if(is_set(bits, 2 * side + 1), active)
        })
    }

    pub(super) fn drive_pins(&mut self, cx: &mut Context) {
        for (channel, lines) in LINES.iter().enumerate().take(self.kind.channels) {
            if self.channels[channel].enables == 0 && self.channels[channel].waves == [Wave::Released; 2] {
                continue;
            }
            let waves = self.waves(channel, cx);
            let old = std::mem::replace(&mut self.channels[channel].waves, waves);
            for side in (0..2).filter(|&side| waves[side] != old[side]) {
                cx.pins.set_wave(Signal::new(cx.name, lines[side]), waves[side]);
            }
        }
    }
}

fn invert_if(is_inverted: bool, wave: Wave) -> Wave {
    match wave {
        Wave::Released => wave,
        Wave::Level(high) => Wave::Level(high != is_inverted),
        Wave::Pulses(pulses) => Wave::Pulses(Pulses { active_high: pulses.active_high != is_inverted, ..pulses }),
    }
}

/// Puts off the rising edges of a pulse train.
fn delay_rise(wave: Wave, ticks: u64) -> Wave {
    let Wave::Pulses(pulses @ Pulses { period, start, width, .. }) = wave else { return wave };
    let (rise, high) = if pulses.active_high { (start, width) } else { (start + width, period - width) };
    match high.checked_sub(ticks) {
        None | Some(0) => Wave::Level(false),
        Some(width) => Wave::Pulses(Pulses { start: (rise + ticks) % period, width, active_high: true, ..pulses }),
    }
}
