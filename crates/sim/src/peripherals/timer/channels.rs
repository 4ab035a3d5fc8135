//! A timer's capture/compare channels and what they put on their pins.

use super::{BDTR, CCER, CCMR, CCR, SR, Timer};
use crate::peripherals::{Context, field, is_set};
use crate::pins::{Edge, Pin, Pulses, Signal, Wave};

const LINES: [[&str; 2]; 4] = [["CH1", "CH1N"], ["CH2", "CH2N"], ["CH3", "CH3N"], ["CH4", "CH4N"]];
const MAIN_OUTPUT_ON: u32 = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
enum OutputMode {
    Frozen,
    SetOnMatch(bool),
    Toggle,
    Forced(bool),
    Pwm { is_inverted: bool },
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Channel {
    /// The compare value in force.
    pub compare: u32,
    /// OCxREF, in the modes where it has a memory.
    reference: bool,
    /// What the output and its complement were last given.
    waves: [Wave; 2],
}

impl Timer {
    /// A channel's byte of CCMR1 or CCMR2.
    fn mode_bits(&self, channel: usize) -> u32 {
        field(self.registers.get(CCMR + channel as u32 / 2 * 4), channel as u32 % 2 * 8, 8)
    }

    /// A channel's enable and polarity bits, and those of its complement.
    fn enable_bits(&self, channel: usize) -> u32 {
        field(self.registers.get(CCER), 4 * channel as u32, 4)
    }

    pub(super) fn is_output(&self, channel: usize) -> bool {
        self.mode_bits(channel) & 3 == 0
    }

    pub(super) fn is_preloaded(&self, channel: usize) -> bool {
        is_set(self.mode_bits(channel), 3)
    }

    fn output_mode(&self, channel: usize) -> OutputMode {
        match field(self.mode_bits(channel), 4, 3) {
            0 => OutputMode::Frozen,
            mode @ (1 | 2) => OutputMode::SetOnMatch(mode == 1),
            3 => OutputMode::Toggle,
            mode @ (4 | 5) => OutputMode::Forced(mode == 5),
            mode => OutputMode::Pwm { is_inverted: mode == 7 },
        }
    }

    /// Whether the next match changes a pin in a way that no pulse train describes.
    pub(super) fn match_moves_pin(&self, channel: usize) -> bool {
        self.enable_bits(channel) & 0b101 != 0
            && match self.output_mode(channel) {
                OutputMode::Toggle => true,
                OutputMode::SetOnMatch(level) => level != self.channels[channel].reference,
                _ => false,
            }
    }

    pub(super) fn on_match(&mut self, channel: usize) {
        self.registers.set_bit(SR, channel as u32 + 1, true);
        self.events |= 2 << channel;
        match self.output_mode(channel) {
            OutputMode::SetOnMatch(level) => self.channels[channel].reference = level,
            OutputMode::Toggle => self.channels[channel].reference ^= true,
            _ => {}
        }
    }

    fn reference_wave(&mut self, channel: usize, cx: &Context) -> Wave {
        let compare = self.channels[channel].compare;
        match self.output_mode(channel) {
            OutputMode::Forced(level) => self.channels[channel].reference = level,
            OutputMode::Pwm { is_inverted } => {
                self.channels[channel].reference = self.counter.is_below(compare) != is_inverted;
                if self.is_counting()
                    && cx.clock_hz > 0
                    && let Some(pulses) = self.counter.pulses(compare, cx.clock_hz, cx.now.cycles(cx.clock_hz))
                {
                    return invert_if(is_inverted, Wave::Pulses(pulses));
                }
            }
            _ => {}
        }
        Wave::Level(self.channels[channel].reference)
    }

    pub(super) fn drive_pins(&mut self, cx: &mut Context) {
        // Freezing a motor-control timer switches its outputs off, like clearing MOE.
        let is_frozen = cx.wires.is_halted && cx.clock_hz == 0;
        let is_allowed = !self.kind.has_break || is_set(self.registers.get(BDTR), MAIN_OUTPUT_ON) && !is_frozen;
        for (channel, lines) in LINES.iter().enumerate().take(self.kind.channels) {
            let bits = self.enable_bits(channel);
            let mut waves = [Wave::Released; 2];
            if bits & 0b101 != 0 && is_allowed && self.is_output(channel) {
                let reference = self.reference_wave(channel, cx);
                if is_set(bits, 0) {
                    waves[0] = invert_if(is_set(bits, 1), reference);
                }
                if is_set(bits, 2) {
                    waves[1] = invert_if(is_set(bits, 3) != is_set(bits, 0), reference);
                }
            }
            let old = std::mem::replace(&mut self.channels[channel].waves, waves);
            for side in (0..2).filter(|&side| waves[side] != old[side]) {
                cx.pins.set_wave(Signal::new(cx.name, lines[side]), waves[side]);
            }
        }
    }

    /// The pin that an enabled input channel captures from: its own or its neighbour's.
    pub(super) fn capture_pin(&self, channel: usize, cx: &Context) -> Option<Pin> {
        let source = match self.mode_bits(channel) & 3 {
            1 => channel,
            2 => channel ^ 1,
            _ => return None,
        };
        cx.pins.routed(Signal::new(cx.name, LINES[source][0])).filter(|_| is_set(self.enable_bits(channel), 0))
    }

    pub(super) fn capture_on(&mut self, edge: Edge, cx: &Context) {
        for channel in 0..self.kind.channels {
            let bits = self.enable_bits(channel);
            let wants_edge = is_set(bits, 1) != edge.high || is_set(bits, 1) && is_set(bits, 3);
            if wants_edge && self.capture_pin(channel, cx) == Some(edge.pin) {
                self.capture(channel);
            }
        }
    }

    pub(super) fn capture(&mut self, channel: usize) {
        let flag = 2 << channel;
        let status = self.registers.get(SR);
        // A capture on top of an unread one sets the overcapture flag.
        self.registers.set(SR, status | flag | (status & flag) << 8);
        self.registers.set(CCR + 4 * channel as u32, self.counter.count);
    }
}

fn invert_if(is_inverted: bool, wave: Wave) -> Wave {
    match wave {
        Wave::Released => wave,
        Wave::Level(high) => Wave::Level(high != is_inverted),
        Wave::Pulses(pulses) => Wave::Pulses(Pulses { active_high: pulses.active_high != is_inverted, ..pulses }),
    }
}
