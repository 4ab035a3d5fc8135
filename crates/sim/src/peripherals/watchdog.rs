//! The independent and the window watchdog (RM0090, chapters 21 and 22).

use super::{Behaviour, Context, Registers, Ticker, Write, field, is_set};
use crate::observations::ResetCause;
use crate::signals::Interrupts;
use crate::time::Time;

const KR: u32 = 0x00;
const PR: u32 = 0x04;
const RLR: u32 = 0x08;
const WINR: u32 = 0x10;
const FULL_COUNT: u32 = 0xFFF;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Version {
    #[default]
    V1,
    /// IWDG has a window too, and WWDG a wider prescaler.
    V2,
}

#[derive(Clone, Default, PartialEq)]
pub struct IndependentWatchdog {
    version: Version,
    registers: Registers,
    ticker: Ticker,
    is_running: bool,
    is_unlocked: bool,
    count: u32,
    /// LSI ticks since the counter last moved.
    prescaled: u64,
}

impl IndependentWatchdog {
    pub fn new(version: Version) -> IndependentWatchdog {
        IndependentWatchdog { version, ..IndependentWatchdog::default() }
    }

    fn divider(&self) -> u64 {
        4 << self.registers.get(PR).min(6)
    }

    fn reload(&mut self) {
        (self.count, self.prescaled) = (self.registers.get(RLR), 0);
    }

    fn ticks_left(&self) -> u64 {
        ((u64::from(self.count) + 1) * self.divider()).saturating_sub(self.prescaled)
    }

    fn bite(&mut self, cx: &mut Context) {
        self.is_running = false;
        cx.wires.reset_request = Some(ResetCause::IndependentWatchdog);
    }

    fn take_key(&mut self, key: u32, cx: &mut Context) {
        self.is_unlocked = key == 0x5555;
        let window = self.registers.get(WINR);
        match key {
            0xAAAA if self.is_running && self.version == Version::V2 && self.count > window => self.bite(cx),
            0xAAAA => self.reload(),
            0xCCCC => self.is_running = true,
            _ => {}
        }
    }
}

impl Behaviour for IndependentWatchdog {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        self.registers.get(offset)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        if offset == KR {
            self.take_key(data.value & 0xFFFF, cx);
        } else if self.is_unlocked {
            self.registers.write(offset, data);
            if offset == WINR && self.version == Version::V2 {
                self.reload();
            }
        }
    }

    fn reset(&mut self, cx: &mut Context) {
        let window = if self.version == Version::V2 { FULL_COUNT } else { 0 };
        *self = IndependentWatchdog {
            registers: Registers::new(&[(PR, 0, 7), (RLR, FULL_COUNT, FULL_COUNT), (WINR, window, window)]),
            ticker: Ticker::starting(cx),
            is_running: cx.chip.options.hardware_watchdog,
            count: FULL_COUNT,
            ..IndependentWatchdog::new(self.version)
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
        self.prescaled += ticks;
        self.count -= (self.prescaled / self.divider()) as u32;
        self.prescaled %= self.divider();
    }

    fn deadline(&self) -> Option<Time> {
        self.ticker.after(self.ticks_left()).filter(|_| self.is_running)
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
    pub fn new(version: Version) -> WindowWatchdog {
        WindowWatchdog { timebase: if version == Version::V2 { (11, 3) } else { (7, 2) }, ..WindowWatchdog::default() }
    }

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
