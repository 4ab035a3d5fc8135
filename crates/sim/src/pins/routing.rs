//! Alternate functions: which peripheral line reaches which pin, and what peripherals put on their lines.

use std::sync::Arc;

use super::track::{Track, Wave};
use super::{Mode, Pad, Pin, Pins, Signal};
use crate::time::Time;

#[derive(Clone, PartialEq)]
pub(super) struct Line {
    pub(super) signal: Signal,
    /// The pins that can carry it, each with its AF number or AFIO remap value.
    choices: Arc<[(Pin, u8)]>,
    /// Set on chips whose AFIO chooses the pins for a whole peripheral. On the others each pin chooses its function.
    remap: Option<u8>,
    pins: Vec<Pin>,
    pub(super) track: Track,
}

/// A peripheral's line, and the pins that can carry it, each with its AF number or AFIO remap value.
pub struct Function {
    pub signal: Signal,
    pub choices: Arc<[(Pin, u8)]>,
}

impl Line {
    pub(super) fn new(Function { signal, choices }: &Function) -> Line {
        Line { signal: *signal, choices: Arc::clone(choices), remap: None, pins: Vec::new(), track: Track::default() }
    }
}

impl Pins {
    /// The pin that carries `signal` now.
    pub fn routed(&self, signal: Signal) -> Option<Pin> {
        self.lines[self.line_index(signal)?].pins.first().copied()
    }

    /// The level that a peripheral sees on its line, if that is routed.
    pub fn input(&self, signal: Signal) -> Option<bool> {
        self.routed(signal).map(|pin| self.level(pin))
    }

    pub fn output_now(&mut self, signal: Signal, high: bool) {
        self.output_all(signal, [(self.now, high)]);
    }

    /// Queues a waveform on a peripheral's line.
    pub fn output_all(&mut self, signal: Signal, levels: impl IntoIterator<Item = (Time, bool)>) {
        let now = self.now;
        self.change_line(signal, |track| {
            levels.into_iter().for_each(|(at, high)| track.plan(Wave::Level(high), at, now))
        });
    }

    /// Replaces whatever a peripheral's line does or was going to do.
    pub fn set_wave(&mut self, signal: Signal, wave: Wave) {
        self.change_line(signal, |track| track.replace(wave));
    }

    /// Sets AFIO's remap value for every peripheral.
    pub(crate) fn remap(&mut self, value_for: impl Fn(&str) -> u8) {
        for line in &mut self.lines {
            line.remap = Some(value_for(line.signal.unit));
        }
        self.reroute();
        self.sample();
    }

    /// Whether any routing has changed since the last call.
    pub(crate) fn take_rerouted(&mut self) -> bool {
        std::mem::take(&mut self.rerouted)
    }

    pub(crate) fn release_lines(&mut self) {
        self.lines.iter_mut().for_each(|line| line.track.replace(Wave::Released));
        self.sample();
    }

    pub(super) fn reroute(&mut self) {
        self.pads.iter_mut().for_each(|pad| pad.lines.clear());
        for (index, line) in self.lines.iter_mut().enumerate() {
            let mut pins = Vec::new();
            for &(pin, selector) in line.choices.iter() {
                let pad = &mut self.pads[pin.index()];
                let is_selected = match (line.remap, pad.config.mode) {
                    (None, Mode::Alternate(function)) => function == selector,
                    (Some(remap), Mode::Alternate(_)) => remap == selector,
                    // With AFIO, a plain input pin feeds a peripheral's input.
                    (Some(remap), Mode::Input) => remap == selector && line.signal.line != "TX",
                    // So does an output, which is what the LL library makes of an input that is given a speed.
                    (Some(remap), Mode::Output) => remap == selector && line.signal.line == "RX",
                    _ => false,
                };
                if is_selected {
                    pins.push(pin);
                    pad.lines.push(index);
                }
            }
            self.rerouted |= pins != line.pins;
            line.pins = pins;
        }
    }

    pub(super) fn carries_i2c(&self, pad: &Pad) -> bool {
        matches!(pad.config.mode, Mode::Alternate(_))
            && pad.lines.iter().any(|&line| matches!(self.lines[line].signal.line, "SCL" | "SDA"))
    }

    fn line_index(&self, signal: Signal) -> Option<usize> {
        self.lines.binary_search_by_key(&signal, |line| line.signal).ok()
    }

    fn change_line(&mut self, signal: Signal, change: impl FnOnce(&mut Track)) {
        let Some(index) = self.line_index(signal) else { return };
        change(&mut self.lines[index].track);
        if self.lines[index].pins.iter().any(|&pin| self.is_observed(pin)) {
            self.sample();
        }
    }
}
