//! A timer's capture/compare channels, up to their reference signals.

use super::{CCER, CCMR, CCR, COMMUTATION, COUNTING, CR1, CR2, SR, Timer};
use crate::peripherals::{field, is_set};
use crate::pins::Wave;

/// The last two have no pins.
pub const CHANNELS: usize = 6;
/// In CR2.
const MODES_ARE_PRELOADED: u32 = 0;

/// OCxM.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum OutputMode {
    #[default]
    Frozen,
    SetOnMatch(bool),
    Toggle,
    Forced(bool),
    Pwm {
        is_inverted: bool,
    },
    /// A PWM mode that rests while the counter is stopped.
    Retriggerable {
        is_inverted: bool,
    },
    /// PWM modes whose output also depends on the neighbouring channel.
    Combined {
        is_inverted: bool,
    },
    Asymmetric {
        is_inverted: bool,
    },
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Channel {
    /// The compare value, the mode and the four bits of CCER that are in force.
    pub compare: u32,
    pub mode: OutputMode,
    pub enables: u32,
    /// OCxREF, in the modes where it has a memory.
    pub held: bool,
    /// ETR has forced the reference low until the next update.
    pub is_cleared: bool,
    /// The edges that the input prescaler has swallowed.
    pub edges: u32,
    /// What the output and its complement were last given.
    pub waves: [Wave; 2],
}

impl Channel {
    /// It remembers its pins, so that it can release them.
    pub fn after_reset(self) -> Channel {
        Channel { waves: self.waves, ..Channel::default() }
    }
}

/// A channel's bit in SR.
pub fn event_of(channel: usize) -> u32 {
    [1, 2, 3, 4, 16, 17][channel]
}

impl Timer {
    /// A channel's byte of its CCMR, with the fourth bit of OCxM at bit 16.
    pub(super) fn mode_bits(&self, channel: usize) -> u32 {
        let register = if channel < 4 { CCMR + channel as u32 / 2 * 4 } else { self.kind.layout.extra_modes };
        self.registers.get(register) >> (channel % 2 * 8) & 0x1_00FF
    }

    pub(super) fn compare_register(&self, channel: usize) -> u32 {
        let first = if channel < 4 { CCR } else { self.kind.layout.extra_compares };
        first + channel as u32 % 4 * 4
    }

    pub(super) fn is_output(&self, channel: usize) -> bool {
        self.mode_bits(channel) & 3 == 0
    }

    pub(super) fn is_preloaded(&self, channel: usize) -> bool {
        is_set(self.mode_bits(channel), 3)
    }

    /// Puts modes and enables in force. With CCPC they wait for a commutation.
    pub(super) fn load_modes(&mut self, is_commutation: bool) {
        let waits = self.kind.has_break && is_set(self.registers.get(CR2), MODES_ARE_PRELOADED) && !is_commutation;
        for channel in 0..self.kind.channels {
            let (bits, enables) = (self.mode_bits(channel), field(self.registers.get(CCER), 4 * channel as u32, 4));
            if waits && channel < 3 {
                self.channels[channel].enables = self.channels[channel].enables & 0b0101 | enables & 0b1010;
                continue;
            }
            let is_inverted = is_set(bits, 4);
            let mode = match field(bits, 4, 3) | field(bits, 16, 1) << 3 {
                _ if !self.is_output(channel) => OutputMode::Frozen,
                1 | 2 => OutputMode::SetOnMatch(is_inverted),
                3 => OutputMode::Toggle,
                4 | 5 => OutputMode::Forced(is_inverted),
                6 | 7 => OutputMode::Pwm { is_inverted },
                8 | 9 => OutputMode::Retriggerable { is_inverted },
                12 | 13 => OutputMode::Combined { is_inverted },
                14 | 15 => OutputMode::Asymmetric { is_inverted },
                _ => OutputMode::Frozen,
            };
            let held = self.reference(channel);
            self.channels[channel] = Channel { mode, enables, held, ..self.channels[channel] };
        }
    }

    pub(super) fn commutate(&mut self) {
        self.load_modes(true);
        self.flag(COMMUTATION);
    }

    pub(super) fn match_within(&mut self, steps: u64) {
        for channel in 0..self.kind.channels {
            if self.counter.steps_to(self.channels[channel].compare).is_some_and(|distance| distance <= steps) {
                self.on_match(channel);
            }
        }
    }

    /// A compare value beyond the top also matches here, where the counter has just started again.
    pub(super) fn match_here(&mut self) {
        for channel in 0..self.kind.channels {
            let compare = self.channels[channel].compare;
            if compare == self.counter.count {
                self.on_match(channel);
            } else if compare > self.counter.top && channel < 4 && self.is_output(channel) {
                self.flag(event_of(channel));
            }
        }
    }

    fn on_match(&mut self, channel: usize) {
        if !self.is_output(channel) {
            return;
        }
        // CMS chooses the directions in which a centred counter flags a match.
        let directions = field(self.registers.get(CR1), 5, 2);
        if directions == 0 || is_set(directions, u32::from(!self.counter.is_down)) {
            // Some motor-control timers lack the last two channels, so unused ones stay silent.
            if channel < 4 || self.channels[channel].mode != OutputMode::Frozen {
                self.flag(event_of(channel));
            }
            self.events |= 1 << event_of(channel);
        }
        let Channel { mode, held, .. } = &mut self.channels[channel];
        match *mode {
            OutputMode::SetOnMatch(level) => *held = level,
            OutputMode::Toggle => *held ^= true,
            _ => {}
        }
    }

    /// OCxREF.
    pub(super) fn reference(&self, channel: usize) -> bool {
        let Channel { compare, mode, held, is_cleared, .. } = self.channels[channel];
        match mode {
            _ if is_cleared => false,
            OutputMode::Frozen | OutputMode::SetOnMatch(_) | OutputMode::Toggle => held,
            OutputMode::Forced(level) => level,
            OutputMode::Retriggerable { is_inverted } if !self.control(COUNTING) => !is_inverted,
            OutputMode::Pwm { is_inverted }
            | OutputMode::Retriggerable { is_inverted }
            | OutputMode::Combined { is_inverted }
            | OutputMode::Asymmetric { is_inverted } => self.counter.is_below(compare) != is_inverted,
        }
    }

    /// Whether GC5Cx joins a channel to the fifth.
    pub(super) fn is_grouped(&self, channel: usize) -> bool {
        self.kind.channels > 4
            && channel < 3
            && is_set(self.registers.get(self.kind.layout.extra_compares), 29 + channel as u32)
    }

    /// OCxREFC: the reference, after it has been combined with other channels'.
    pub(super) fn combined_reference(&self, channel: usize) -> bool {
        let own = self.reference(channel);
        let combined = match self.channels[channel].mode {
            OutputMode::Combined { is_inverted: false } => own || self.reference(channel ^ 1),
            OutputMode::Combined { is_inverted: true } => own && self.reference(channel ^ 1),
            OutputMode::Asymmetric { is_inverted } if self.counter.is_down => {
                self.counter.is_below(self.channels[channel ^ 1].compare) != is_inverted
            }
            _ => own,
        };
        combined && (!self.is_grouped(channel) || self.reference(4))
    }

    /// An edge that an enabled input channel is set to, before its prescaler.
    pub(super) fn capture_prescaled(&mut self, channel: usize) {
        let ratio = 1 << field(self.mode_bits(channel), 2, 2);
        self.channels[channel].edges = (self.channels[channel].edges + 1) % ratio;
        if self.channels[channel].edges == 0 {
            self.capture(channel);
        }
    }

    pub(super) fn capture(&mut self, channel: usize) {
        let event = event_of(channel);
        if is_set(self.registers.get(SR), event) {
            // A capture on top of an unread one sets the overcapture flag.
            self.registers.set_bit(SR, event + 8, true);
        }
        self.flag(event);
        self.events |= 1 << event;
        self.registers.set(self.compare_register(channel), self.counter.count);
    }
}
