//! The RTC that is a 32-bit counter with one alarm (RM0008, chapter 18). Writes take effect at once.

use super::{DomainWatch, TICKS_TO_SYNCHRONISE, Waker, wake};
use crate::peripherals::{Behaviour, Context, Ticker, Write};
use crate::signals::Interrupts;
use crate::time::Time;

const CRH: u32 = 0x00;
const CRL: u32 = 0x04;
// Each of these is the high half of a pair.
const PRL: u32 = 0x08;
const DIV: u32 = 0x10;
const CNT: u32 = 0x18;
const ALR: u32 = 0x20;

// CRL. CRH has the first three's interrupt enables in the same places.
const SECF: u32 = 1 << 0;
const ALRF: u32 = 1 << 1;
const OWF: u32 = 1 << 2;
const RSF: u32 = 1 << 3;
const CNF: u32 = 1 << 4;
const RTOFF: u32 = 1 << 5;

#[derive(Clone, Default, PartialEq)]
pub struct CounterRtc {
    watch: DomainWatch,
    ticker: Ticker,
    enables: u32,
    flags: u32,
    /// When RSF is set again.
    synchronised: Time,
    reload: u32,
    /// Ticks since the counter last moved.
    prescaled: u64,
    count: u32,
    alarm: u32,
}

impl CounterRtc {
    fn period(&self) -> u64 {
        u64::from(self.reload) + 1
    }

    /// The steps until the counter leaves this value, which is when the alarm and the overflow are flagged.
    fn steps_past(&self, value: u32) -> u64 {
        u64::from(value.wrapping_sub(self.count)) + 1
    }

    fn follow_backup_reset(&mut self, cx: &Context) {
        if self.watch.was_reset(cx) {
            (self.reload, self.prescaled, self.count, self.alarm) = (0x8000, 0, 0, !0);
            self.ticker = Ticker::starting(cx);
        }
    }
}

impl Behaviour for CounterRtc {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let pair = match offset & !4 {
            CRH => {
                self.enables << 16
                    | self.flags
                    | RTOFF
                    | if cx.clock_hz > 0 && cx.now >= self.synchronised { RSF } else { 0 }
            }
            DIV => self.reload.saturating_sub(self.prescaled as u32),
            CNT => self.count,
            _ => 0,
        };
        if offset & 4 == 0 { pair >> 16 } else { pair & 0xFFFF }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let half = data.value & 0xFFFF;
        let merged = |pair: u32| if offset & 4 == 0 { half << 16 | pair & 0xFFFF } else { pair & !0xFFFF | half };
        match (offset, offset & !4) {
            _ if !cx.wires.backup_is_writable => {}
            (CRH, _) => self.enables = half & (SECF | ALRF | OWF),
            (CRL, _) => {
                self.flags = self.flags & half & !CNF | half & CNF;
                if half & RSF == 0 {
                    self.synchronised = self.ticker.after(TICKS_TO_SYNCHRONISE).unwrap_or(Time::ZERO);
                }
            }
            _ if self.flags & CNF == 0 => {}
            (_, PRL) => (self.reload, self.prescaled) = (merged(self.reload) & 0xF_FFFF, 0),
            (_, CNT) => (self.count, self.prescaled) = (merged(self.count), 0),
            (_, ALR) => self.alarm = merged(self.alarm),
            _ => {}
        }
        self.advance(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.advance(cx);
        (self.enables, self.flags) = (0, 0);
    }

    fn advance(&mut self, cx: &mut Context) {
        self.follow_backup_reset(cx);
        let ticks = self.prescaled + self.ticker.advance(cx);
        let steps = ticks / self.period();
        for (flag, needed) in [(SECF, 1), (ALRF, self.steps_past(self.alarm)), (OWF, self.steps_past(!0))] {
            self.flags |= if steps >= needed { flag } else { 0 };
        }
        (self.count, self.prescaled) = (self.count.wrapping_add(steps as u32), ticks % self.period());
        wake(Waker::Rtc, self.flags & ALRF != 0, cx);
    }

    fn deadline(&self) -> Option<Time> {
        // The alarm reaches EXTI even with its own interrupt off.
        let awaited = (self.enables | ALRF) & !self.flags;
        let events = [(SECF, 1), (ALRF, self.steps_past(self.alarm)), (OWF, self.steps_past(!0))];
        let steps = events.into_iter().filter(|(flag, _)| awaited & flag != 0).map(|(_, steps)| steps).min()?;
        self.ticker.after(steps * self.period() - self.prescaled).filter(|&at| at < Time::NEVER)
    }

    /// Its own, and the alarm's line to EXTI.
    fn interrupts(&self) -> Interrupts {
        Interrupts(u32::from(self.flags & self.enables != 0) | self.flags & ALRF)
    }
}
