//! The RTC with a calendar, two alarms and a wake-up timer (RM0090, chapter 26; RM0440, "Real-time clock").
//!
//! It has no shadow registers, so a read is always current. Calibration has no effect.

use super::date::{alarm_matches, next_second};
use super::{DomainWatch, drive_exti};
use crate::peripherals::{Behaviour, Context, Field, Registers, Ticker, Write, field, is_set};
use crate::signals::Interrupts;
use crate::time::Time;

// The registers are kept at the offsets of version 2.
const TR: u32 = 0x00;
const DR: u32 = 0x04;
const CR: u32 = 0x08;
const ISR: u32 = 0x0C;
const PRER: u32 = 0x10;
const WUTR: u32 = 0x14;
const ALARMS: [u32; 2] = [0x1C, 0x20];
const WPR: u32 = 0x24;
const SSR: u32 = 0x28;
const SHIFTR: u32 = 0x2C;
const CALR: u32 = 0x3C;
const TAFCR: u32 = 0x40;
const ALARM_SUBSECONDS: [u32; 2] = [0x44, 0x48];
const BACKUP: std::ops::Range<u32> = 0x50..0xA0;
/// Version 3 has its flags in registers of their own, which are given these offsets here.
const SR: u32 = 0x100;
const MISR: u32 = 0x104;
const SCR: u32 = 0x108;
const RESERVED: u32 = 0x10C;

const INIT: u32 = 7;
const WUCKSEL: Field = Field::new(CR, 0, 3);
const FMT: Field = Field::bit(CR, 6);
/// Alarm A, alarm B and the wake-up timer, in that order.
const ENABLES: Field = Field::new(CR, 8, 3);
const INTERRUPT_ENABLES: Field = Field::new(CR, 12, 3);
const BOTH_ALARMS: u32 = 0b011;
const WAKE_UP: u32 = 0b100;
const UNMODELLED: [(Field, &str); 4] = [
    (Field::bit(CR, 11), "timestamps"),
    (Field::bit(TAFCR, 0), "tamper detection"),
    (Field::new(ALARM_SUBSECONDS[0], 24, 4), "sub-second alarms"),
    (Field::new(ALARM_SUBSECONDS[1], 24, 4), "sub-second alarms"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum CalendarVersion {
    /// With its flags in ISR, and the backup registers.
    V2,
    /// With ICSR, SR and SCR.
    V3,
}

#[derive(Clone, PartialEq)]
pub struct CalendarRtc {
    version: CalendarVersion,
    /// The EXTI lines of the alarms and of the wake-up timer.
    lines: [u32; 2],
    watch: DomainWatch,
    registers: Registers,
    ticker: Ticker,
    /// How many of the two keys have been written to WPR.
    keys: u32,
    is_initialising: bool,
    /// In the order of [`ENABLES`].
    flags: u32,
    /// Ticks since the last second, and since the wake-up timer was last reloaded.
    into_second: u64,
    into_wake_up: u64,
}

impl CalendarRtc {
    pub fn new(version: CalendarVersion, lines: [u32; 2]) -> CalendarRtc {
        let mut rows = vec![(TR, 0, 0x007F_7F7F), (DR, 0x2101, 0x00FF_FF3F), (CR, 0, 0xE7FC_FFFF), (CALR, 0, 0xE1FF)];
        rows.extend([(PRER, 0x007F_00FF, 0x007F_7FFF), (WUTR, 0xFFFF, 0xFFFF)]);
        let plain = [TAFCR].into_iter().chain(ALARMS).chain(ALARM_SUBSECONDS).chain(BACKUP.step_by(4));
        rows.extend(plain.map(|offset| (offset, 0, !0)));
        CalendarRtc {
            version,
            lines,
            watch: DomainWatch::default(),
            registers: Registers::new(&rows),
            ticker: Ticker::default(),
            keys: 0,
            is_initialising: false,
            flags: 0,
            into_second: 0,
            into_wake_up: 0,
        }
    }

    fn locate(&self, offset: u32) -> u32 {
        match (self.version, offset) {
            (CalendarVersion::V2, ..SR) | (_, TR | DR | ISR | PRER | WUTR | WPR | SHIFTR) => offset,
            (CalendarVersion::V2, _) => RESERVED,
            (_, 0x08) => SSR,
            (_, 0x18) => CR,
            (_, 0x28) => CALR,
            (_, 0x40 | 0x48) => ALARMS[usize::from(offset == 0x48)],
            (_, 0x44 | 0x4C) => ALARM_SUBSECONDS[usize::from(offset == 0x4C)],
            (_, 0x50) => SR,
            (_, 0x54) => MISR,
            (_, 0x5C) => SCR,
            _ => RESERVED,
        }
    }

    /// PREDIV_A and PREDIV_S, each plus one.
    fn dividers(&self) -> [u64; 2] {
        [(16, 7), (0, 15)].map(|(shift, width)| u64::from(field(self.registers.get(PRER), shift, width)) + 1)
    }

    fn ticks_per_second(&self) -> u64 {
        self.dividers().iter().product()
    }

    fn ticks_per_wake_up(&self) -> u64 {
        let count = u64::from(self.registers.get(WUTR)) + 1;
        match self.registers.field(WUCKSEL) {
            divider @ 0..4 => count * (16 >> divider),
            4 | 5 => count * self.ticks_per_second(),
            _ => (count + 0x1_0000) * self.ticks_per_second(),
        }
    }

    fn interrupting(&self) -> u32 {
        self.flags & self.registers.field(INTERRUPT_ENABLES)
    }

    fn status(&self, cx: &Context) -> u32 {
        let has_clock = cx.clock_hz > 0;
        let may_be_written = !self.registers.field(ENABLES) & 7;
        let (is_set_up, is_synchronised) = (self.registers.get(DR) >> 16 != 0, has_clock && !self.is_initialising);
        let states = [is_set_up, is_synchronised, has_clock && self.is_initialising, self.is_initialising];
        let flags = if self.version == CalendarVersion::V2 { self.flags << 8 } else { 0 };
        may_be_written | (4..).zip(states).map(|(bit, on)| u32::from(on) << bit).sum::<u32>() | flags
    }

    fn count(&mut self, ticks: u64) {
        let enabled = self.registers.field(ENABLES);
        if enabled & WAKE_UP != 0 {
            self.into_wake_up += ticks;
            self.flags |= if self.into_wake_up >= self.ticks_per_wake_up() { WAKE_UP } else { 0 };
            self.into_wake_up %= self.ticks_per_wake_up();
        }
        if self.is_initialising {
            return;
        }
        self.into_second += ticks;
        for _ in 0..self.into_second / self.ticks_per_second() {
            let (time, date) = next_second(self.registers.get(TR), self.registers.get(DR), self.registers.is_set(FMT));
            self.registers.set(TR, time);
            self.registers.set(DR, date);
            for (bit, alarm) in (0..).zip(ALARMS) {
                self.flags |= u32::from(alarm_matches(self.registers.get(alarm), time, date)) << bit & enabled;
            }
        }
        self.into_second %= self.ticks_per_second();
    }
}

impl Behaviour for CalendarRtc {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        let [asynchronous, synchronous] = self.dividers();
        match self.locate(offset) {
            ISR => self.status(cx),
            SSR => (synchronous - 1 - self.into_second / asynchronous) as u32,
            SR => self.flags,
            MISR => self.interrupting(),
            register => self.registers.get(register),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let (register, is_unlocked) = (self.locate(offset), self.keys == 2);
        match register {
            _ if !cx.wires.backup_is_writable => return,
            WPR => {
                self.keys = match (self.keys, data.value & 0xFF) {
                    (_, 0xCA) => 1,
                    (1, 0x53) => 2,
                    _ => 0,
                };
            }
            SCR => self.flags &= !data.value,
            ISR => {
                if self.version == CalendarVersion::V2 {
                    self.flags &= !(data.zeros() >> 8);
                }
                if is_unlocked && is_set(data.lanes, INIT) {
                    self.is_initialising = is_set(data.value, INIT);
                    self.into_second *= u64::from(!self.is_initialising);
                }
            }
            TR | DR | PRER if !self.is_initialising => {}
            _ if is_unlocked || register == TAFCR || BACKUP.contains(&register) => {
                self.registers.write(register, data);
                cx.report_if_set(&UNMODELLED, register, data);
                if register == SHIFTR || register == CR && field(data.value, 16, 2) != 0 {
                    cx.report_ignored("shifts and summer time");
                }
            }
            _ => {}
        }
        self.into_wake_up *= u64::from(self.registers.field(ENABLES) & WAKE_UP != 0);
        self.advance(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.advance(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        if self.watch.was_reset(cx) {
            let (watch, ticker) = (self.watch.clone(), Ticker::starting(cx));
            *self = CalendarRtc { watch, ticker, ..CalendarRtc::new(self.version, self.lines) };
        }
        let ticks = self.ticker.advance(cx);
        self.count(ticks);
        let levels = [BOTH_ALARMS, WAKE_UP].map(|causes| u32::from(self.interrupting() & causes != 0));
        drive_exti(levels[0] << self.lines[0] | levels[1] << self.lines[1], cx);
    }

    fn deadline(&self) -> Option<Time> {
        let awaited = self.registers.field(ENABLES) & self.registers.field(INTERRUPT_ENABLES) & !self.flags;
        let second = (awaited & BOTH_ALARMS != 0).then(|| self.ticks_per_second() - self.into_second);
        let wake_up = (awaited & WAKE_UP != 0).then(|| self.ticks_per_wake_up() - self.into_wake_up);
        self.ticker.after(second.into_iter().chain(wake_up).min()?)
    }

    /// For a chip that wires the RTC straight to the NVIC.
    fn interrupts(&self) -> Interrupts {
        Interrupts((self.interrupting() != 0).into())
    }
}
