//! The independent and the window watchdog (RM0090, chapters 21 and 22).

use super::{Behaviour, Context, Registers, Ticker, Write, field, is_set};
use crate::device::{Fit, Spec};
use crate::observations::{Moment, ResetCause};
use crate::signals::{Clock, Interrupts};
use crate::time::Time;

const KR: u32 = 0x00;
const PR: u32 = 0x04;
const RLR: u32 = 0x08;
const STATUS: u32 = 0x0C;
const WINR: u32 = 0x10;
const EWCR: u32 = 0x14;
/// EWIF in SR, and EWIC in EWCR.
const WARNING_FLAG: u32 = 14;
const WARNING_ENABLE: u32 = 15;
const FULL_COUNT: u32 = 0xFFF;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let fit = match spec.kind {
        "iwdg" => {
            let (has_window, warns) = (spec.register("WINR").is_some(), spec.register("EWCR").is_some());
            Fit::new(IndependentWatchdog { has_window, warns, ..Default::default() }).ungated().clocked_by(Clock::Lsi)
        }
        "wwdg" => {
            let timebase = spec.field("WDGTB");
            Fit::new(WindowWatchdog { timebase: (timebase.shift, timebase.width), ..Default::default() })
        }
        _ => return None,
    };
    // With two cores, each has a window watchdog of its own.
    Some(fit.interrupts(&[if spec.name == "WWDG2" { "1:WWDG" } else { "0:GLOBAL" }]))
}

fn note_refresh(watchdog: ResetCause, cx: &mut Context) {
    let bites = cx.wires.reset_request == Some(watchdog);
    cx.logs.recorder.incidents.note_refresh(watchdog, Moment { at: cx.now, pc: cx.pc }, bites);
}

#[derive(Clone, Default, PartialEq)]
pub struct IndependentWatchdog {
    has_window: bool,
    /// Whether it has an early wake-up interrupt, and with that a wider prescaler.
    warns: bool,
    has_warned: bool,
    registers: Registers,
    ticker: Ticker,
    is_running: bool,
    is_unlocked: bool,
    count: u32,
    /// LSI ticks since the counter last moved.
    prescaled: u64,
}

impl IndependentWatchdog {
    fn divider(&self) -> u64 {
        4 << self.registers.get(PR).min(if self.warns { 8 } else { 6 })
    }

    fn reload(&mut self) {
        (self.count, self.prescaled) = (self.registers.get(RLR), 0);
    }

    fn ticks_left(&self) -> u64 {
        ((u64::from(self.count) + 1) * self.divider()).saturating_sub(self.prescaled)
    }

    /// The ticks until the count falls below EWIT, if that will interrupt.
    fn ticks_to_warning(&self) -> Option<u64> {
        let (control, threshold) = (self.registers.get(EWCR), self.registers.get(EWCR) & FULL_COUNT);
        let is_ahead = is_set(control, WARNING_ENABLE) && threshold > 0 && self.count >= threshold;
        is_ahead.then(|| self.ticks_left().saturating_sub(u64::from(threshold) * self.divider()))
    }

    fn bite(&mut self, cx: &mut Context) {
        self.is_running = false;
        cx.wires.reset_request = Some(ResetCause::IndependentWatchdog);
    }

    fn take_key(&mut self, key: u32, cx: &mut Context) {
        self.is_unlocked = key == 0x5555;
        let window = self.registers.get(WINR);
        match key {
            0xAAAA if self.is_running && self.has_window && self.count > window => self.bite(cx),
            0xAAAA => self.reload(),
            0xCCCC => self.is_running = true,
            _ => return,
        }
        note_refresh(ResetCause::IndependentWatchdog, cx);
    }
}

impl Behaviour for IndependentWatchdog {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        if offset == STATUS { u32::from(self.has_warned) << WARNING_FLAG } else { self.registers.get(offset) }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        self.has_warned &= !(offset == EWCR && is_set(data.value, WARNING_FLAG));
        if offset == KR {
            self.take_key(data.value & 0xFFFF, cx);
        } else if self.is_unlocked {
            self.registers.write(offset, data);
            if offset == WINR && self.has_window {
                self.reload();
            }
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        let window = if self.has_window { FULL_COUNT } else { 0 };
        let (prescaler, warning) = if self.warns { (15, 1 << WARNING_ENABLE | FULL_COUNT) } else { (7, 0) };
        let rows = [(PR, 0, prescaler), (RLR, FULL_COUNT, FULL_COUNT), (WINR, window, window), (EWCR, 0, warning)];
        *self = IndependentWatchdog {
            registers: Registers::new(&rows),
            ticker: Ticker::starting(cx),
            is_running: cx.wires.option_bytes.hardware_watchdog && cx.name != "IWDG2",
            count: FULL_COUNT,
            has_window: self.has_window,
            warns: self.warns,
            ..IndependentWatchdog::default()
        };
    }

    fn advance(&mut self, cx: &mut Context) {
        let ticks = self.ticker.advance(cx);
        if !self.is_running {
            return;
        }
        if ticks >= self.ticks_left() {
            return self.bite(cx);
        }
        self.has_warned |= self.ticks_to_warning().is_some_and(|left| ticks >= left);
        self.prescaled += ticks;
        self.count -= (self.prescaled / self.divider()) as u32;
        self.prescaled %= self.divider();
    }

    fn deadline(&self) -> Option<Time> {
        self.ticker.after(self.ticks_to_warning().unwrap_or(self.ticks_left())).filter(|_| self.is_running)
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(self.has_warned.into())
    }
}

const CR: u32 = 0x00;
const CFR: u32 = 0x04;
const SR: u32 = 0x08;
const EARLY_WARNING: u32 = 9;
/// The counter warns at this value and resets the chip below it.
const LAST_COUNT: u32 = 0x40;

#[derive(Clone, Default, PartialEq)]
pub struct WindowWatchdog {
    ticker: Ticker,
    is_running: bool,
    count: u32,
    configuration: u32,
    has_warned: bool,
    /// Bus ticks since the counter last moved.
    prescaled: u64,
    /// The position and width of WDGTB.
    timebase: (u32, u32),
}

impl WindowWatchdog {
    fn divider(&self) -> u64 {
        4096 << field(self.configuration, self.timebase.0, self.timebase.1)
    }

    fn bite(&mut self, cx: &mut Context) {
        self.is_running = false;
        cx.wires.reset_request = Some(ResetCause::WindowWatchdog);
    }
}

impl Behaviour for WindowWatchdog {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        match offset {
            CR => self.count | u32::from(self.is_running) << 7,
            CFR => self.configuration,
            SR => self.has_warned.into(),
            _ => 0,
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        match offset {
            CR => {
                let is_too_early = self.is_running && self.count > self.configuration & 0x7F;
                self.count = data.merge(self.count) & 0x7F;
                self.is_running |= is_set(data.value, 7);
                if is_too_early || self.is_running && self.count < LAST_COUNT {
                    self.bite(cx);
                }
                note_refresh(ResetCause::WindowWatchdog, cx);
            }
            CFR => {
                let writable = 0x7F | 1 << EARLY_WARNING | ((1 << self.timebase.1) - 1) << self.timebase.0;
                let stays_set = self.configuration & 1 << EARLY_WARNING;
                self.configuration = data.merge(self.configuration) & writable | stays_set;
            }
            SR => self.has_warned &= !is_set(data.zeros(), 0),
            _ => {}
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        let timebase = self.timebase;
        let ticker = Ticker::starting(cx);
        *self = WindowWatchdog { ticker, count: 0x7F, configuration: 0x7F, timebase, ..WindowWatchdog::default() };
    }

    fn advance(&mut self, cx: &mut Context) {
        self.prescaled += self.ticker.advance(cx);
        let steps = self.prescaled / self.divider();
        self.prescaled %= self.divider();
        let to_last = u64::from(self.count.wrapping_sub(LAST_COUNT) & 0x7F);
        // The counter runs freely even before the watchdog is started.
        self.count = self.count.wrapping_sub(steps as u32) & 0x7F;
        if self.is_running && steps > 0 {
            self.has_warned |= steps >= to_last;
            if steps > to_last {
                self.bite(cx);
            }
        }
    }

    fn deadline(&self) -> Option<Time> {
        let steps = u64::from(self.count.saturating_sub(LAST_COUNT).max(1));
        self.ticker.after((steps * self.divider()).saturating_sub(self.prescaled)).filter(|_| self.is_running)
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(u32::from(self.has_warned && is_set(self.configuration, EARLY_WARNING)))
    }
}
