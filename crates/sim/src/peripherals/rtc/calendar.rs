//! The RTC with a calendar, two alarms, a wake-up timer and timestamps (RM0090, chapter 26; RM0456, "Real-time clock").
//!
//! It has no shadow registers, so a read is always current. Calibration has no effect.

use super::date::{alarm_matches, later};
use super::{DomainWatch, TICKS_TO_SYNCHRONISE, Tamper, Waker, wake};
use crate::peripherals::{Behaviour, Context, Field, Registers, Ticker, Write, field, is_set};
use crate::pins::{Edge, Pin, Signal};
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
const STAMPS: [u32; 3] = [0x30, 0x34, 0x38];
const CALR: u32 = 0x3C;
const TAFCR: u32 = 0x40;
const ALARM_SUBSECONDS: [u32; 2] = [0x44, 0x48];
const OR: u32 = 0x4C;
const BACKUP: u32 = 0x50;
/// The registers that only version 3 has are given these offsets here.
const SR: u32 = 0x100;
const MISR: u32 = 0x104;
const SCR: u32 = 0x108;
const BINARY_ALARMS: [u32; 2] = [0x10C, 0x110];
const RESERVED: u32 = 0x114;

const RSF: u32 = 5;
const INIT: u32 = 7;
/// BIN: 0 for the calendar alone, 1 for a 32-bit count alone, and more for both.
const BINARY: Field = Field::new(ISR, 8, 2);
const BINARY_BITS_OF_SECOND: Field = Field::new(ISR, 10, 3);
const WUCKSEL: Field = Field::new(CR, 0, 3);
const STAMPS_FALLING: Field = Field::bit(CR, 3);
/// In CR: REFCKON, FMT, ADD1H and SUB1H.
const CALENDAR_BITS: u32 = 0x3_0050;
const FMT: Field = Field::bit(CR, 6);
/// Alarm A, alarm B, the wake-up timer and the timestamp, in the order of their flags.
const ENABLES: Field = Field::new(CR, 8, 4);
const INTERRUPT_ENABLES: Field = Field::new(CR, 12, 4);
const BOTH_ALARMS: u32 = 0b011;
const WAKE_UP: u32 = 1 << 2;
const STAMP: u32 = 1 << 3;
const FIRST_TAMPER: u32 = 5;
const TRIGGERS: [&str; 3] = ["ALARM_A", "ALARM_B", "WAKE"];

#[derive(Clone, Copy, PartialEq)]
pub enum CalendarVersion {
    /// With its flags in ISR, the tamper inputs and the backup registers.
    V2,
    /// With ICSR, SR and SCR.
    V3,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Wiring {
    pub version: CalendarVersion,
    /// The keys guard only the calendar, and not the alarms or the wake-up timer.
    pub guards_calendar_only: bool,
    pub has_binary_mode: bool,
    /// Where the backup registers end.
    pub length: u32,
    pub timestamp_pin: Pin,
    pub tamper_pins: [Pin; 3],
}

#[derive(Clone, PartialEq)]
pub struct CalendarRtc {
    wiring: Wiring,
    watch: DomainWatch,
    registers: Registers,
    ticker: Ticker,
    /// How many of the two keys have been written to WPR.
    keys: u32,
    is_initialising: bool,
    /// When RSF is set again.
    synchronised: Time,
    flags: u32,
    /// The events that other peripherals wait for.
    awaited: u32,
    /// Ticks since SSR last moved, and since the wake-up timer was last reloaded.
    prescaled: u64,
    into_wake_up: u64,
}

impl CalendarRtc {
    pub(super) fn new(wiring: Wiring) -> CalendarRtc {
        let mut rows = vec![(TR, 0, 0x007F_7F7F), (DR, 0x2101, 0x00FF_FF3F), (CR, 0, !0x3_0000), (CALR, 0, 0xF1FF)];
        let is_late = wiring.version == CalendarVersion::V3;
        rows.extend([(PRER, 0x007F_00FF, 0x007F_7FFF), (WUTR, 0xFFFF, if is_late { !0 } else { 0xFFFF })]);
        rows.extend([(ISR, 0, if wiring.has_binary_mode { 0x1F00 } else { 0 }), (SSR, 0xFF, 0)]);
        let plain = [ALARMS, ALARM_SUBSECONDS, BINARY_ALARMS].concat().into_iter();
        rows.extend(plain.chain((OR..wiring.length).step_by(4)).chain([TAFCR]).map(|offset| (offset, 0, !0)));
        CalendarRtc {
            wiring,
            watch: DomainWatch::default(),
            registers: Registers::new(&rows),
            ticker: Ticker::default(),
            keys: 0,
            is_initialising: false,
            synchronised: Time::ZERO,
            flags: 0,
            awaited: 0,
            prescaled: 0,
            into_wake_up: 0,
        }
    }

    fn locate(&self, offset: u32) -> u32 {
        match (self.wiring.version, offset) {
            (CalendarVersion::V2, ..SR) | (_, TR | DR | ISR | PRER | WUTR | WPR | SHIFTR..CALR) => offset,
            (CalendarVersion::V2, _) => RESERVED,
            (_, 0x08) => SSR,
            (_, 0x18) => CR,
            (_, 0x28) => CALR,
            (_, 0x40 | 0x48) => ALARMS[usize::from(offset == 0x48)],
            (_, 0x44 | 0x4C) => ALARM_SUBSECONDS[usize::from(offset == 0x4C)],
            (_, 0x50) => SR,
            (_, 0x54) => MISR,
            (_, 0x5C) => SCR,
            (_, 0x70 | 0x74) => BINARY_ALARMS[usize::from(offset == 0x74)],
            _ => RESERVED,
        }
    }

    /// PREDIV_A and PREDIV_S, each plus one.
    fn dividers(&self) -> [u64; 2] {
        [(16, 7), (0, 15)].map(|(shift, width)| u64::from(field(self.registers.get(PRER), shift, width)) + 1)
    }

    /// The ticks in which the wake-up timer counts from this value past zero.
    fn wake_up_ticks(&self, count: u32) -> u64 {
        let (count, second) = (u64::from(count) + 1, self.dividers().iter().product::<u64>());
        match self.registers.field(WUCKSEL) {
            divider @ 0..4 => count * (16 >> divider),
            4 | 5 => count * second,
            _ => (count + 0x1_0000) * second,
        }
    }

    fn wake_up_period(&self) -> u64 {
        self.wake_up_ticks(self.registers.get(WUTR) & 0xFFFF)
    }

    /// How far into its period WUTOCLR clears the flag, if it does.
    fn wake_up_clearing(&self) -> Option<u64> {
        let (count, cleared_at) = (self.registers.get(WUTR) & 0xFFFF, self.registers.get(WUTR) >> 16);
        (cleared_at != 0).then(|| self.wake_up_ticks(count.saturating_sub(cleared_at)))
    }

    fn interrupting(&self) -> u32 {
        let tampers = self.registers.get(TAFCR);
        let enables = (0..3).filter(|n| is_set(tampers, 2) || is_set(tampers, 16 + 3 * n));
        self.flags & enables.fold(self.registers.field(INTERRUPT_ENABLES), |all, n| all | 1 << (FIRST_TAMPER + n))
    }

    fn status(&self, cx: &Context) -> u32 {
        let has_clock = cx.clock_hz > 0;
        let may_be_written = !self.registers.field(ENABLES) & 7;
        let (is_set_up, is_synchronised) =
            (self.registers.get(DR) >> 16 != 0, has_clock && !self.is_initialising && cx.now >= self.synchronised);
        let states = [is_set_up, is_synchronised, has_clock && self.is_initialising, self.is_initialising];
        let rest = if self.wiring.version == CalendarVersion::V2 { self.flags << 8 } else { self.registers.get(ISR) };
        may_be_written | (4..).zip(states).map(|(bit, on)| u32::from(on) << bit).sum::<u32>() | rest
    }

    /// The steps of SSR until the calendar moves.
    fn steps_to_second(&self) -> u64 {
        let bits = if self.registers.field(BINARY) < 2 { 32 } else { 8 + self.registers.field(BINARY_BITS_OF_SECOND) };
        u64::from(field(self.registers.get(SSR), 0, bits)) + 1
    }

    /// The value of SSR that an alarm waits for, and how many of its bits count, unless it ignores SSR.
    fn subsecond_alarm(&self, alarm: usize) -> Option<(u32, u32)> {
        let setting = self.registers.get(ALARM_SUBSECONDS[alarm]);
        let (wanted, most) = match self.registers.field(BINARY) {
            0 => (setting, 15),
            _ => (self.registers.get(BINARY_ALARMS[alarm]), 32),
        };
        Some((wanted, field(setting, 24, 6).min(most))).filter(|it| it.1 > 0)
    }

    /// The steps of SSR until the next second, or until one of these alarms may match.
    fn steps_to_event(&self, alarms: u32) -> u64 {
        let watched = (0..2).filter(|&n| is_set(alarms, n as u32)).filter_map(|n| self.subsecond_alarm(n));
        let steps =
            |(wanted, bits): (u32, u32)| field(self.registers.get(SSR).wrapping_sub(wanted).wrapping_sub(1), 0, bits);
        watched.map(|alarm| u64::from(steps(alarm)) + 1).fold(self.steps_to_second(), u64::min)
    }

    fn move_calendar(&mut self, seconds: i32) {
        let (time, date) = later(self.registers.get(TR), self.registers.get(DR), self.registers.is_set(FMT), seconds);
        self.registers.set(TR, time);
        self.registers.set(DR, date);
    }

    /// Gives the events that have happened.
    fn count(&mut self, ticks: u64) -> u32 {
        let (enabled, [asynchronous, synchronous], mut events) = (self.registers.field(ENABLES), self.dividers(), 0);
        if enabled & WAKE_UP != 0 {
            self.into_wake_up += ticks;
            events |= if self.into_wake_up >= self.wake_up_period() { WAKE_UP } else { 0 };
            self.into_wake_up %= self.wake_up_period();
        }
        let total = if self.is_initialising { 0 } else { self.prescaled + ticks };
        let (mut steps, mode) = (total / asynchronous, self.registers.field(BINARY));
        self.prescaled = total % asynchronous;
        while steps > 0 {
            let step = steps.min(self.steps_to_event(enabled & !events));
            let is_new_second = step == self.steps_to_second();
            let left = match is_new_second && mode == 0 {
                true => synchronous as u32 - 1,
                false => self.registers.get(SSR).wrapping_sub(step as u32),
            };
            self.registers.set(SSR, left);
            steps -= step;
            if is_new_second && mode != 1 {
                self.move_calendar(1);
            }
            for (n, alarm) in ALARMS.into_iter().enumerate() {
                let is_moment =
                    self.subsecond_alarm(n).map_or(is_new_second, |(wanted, bits)| field(left ^ wanted, 0, bits) == 0);
                let [alarm, time, date] = [alarm, TR, DR].map(|offset| self.registers.get(offset));
                events |= u32::from(is_moment && (mode == 1 || alarm_matches(alarm, time, date))) << n & enabled;
            }
        }
        events
    }

    fn write_status(&mut self, data: Write) {
        if is_set(data.zeros(), RSF) {
            self.synchronised = self.ticker.after(TICKS_TO_SYNCHRONISE).unwrap_or(Time::ZERO);
        }
        if self.wiring.version == CalendarVersion::V2 {
            self.flags &= !(data.zeros() >> 8);
        }
        if self.keys == 2 && is_set(data.lanes, INIT) {
            if self.is_initialising {
                self.registers.write(ISR, data);
                self.registers.set(SSR, if self.registers.is_set(BINARY) { !0 } else { self.dividers()[1] as u32 - 1 });
            }
            self.is_initialising = is_set(data.value, INIT);
        }
    }

    fn stamp(&mut self) {
        if self.flags & STAMP == 0 {
            for (stamp, (source, mask)) in STAMPS.into_iter().zip([(TR, !0), (DR, 0xFFFF), (SSR, !0)]) {
                self.registers.set(stamp, self.registers.get(source) & mask);
            }
        }
        // A second one only sets the overflow flag.
        self.flags |= STAMP | (self.flags & STAMP) << 1;
    }

    fn watch_pins(&mut self, edge: Option<Edge>, cx: &mut Context) {
        let (control, mut pins) = (self.registers.get(TAFCR), Vec::new());
        for ((number, pin), enable) in
            (0..).zip(self.wiring.tamper_pins).zip([0, 3, 5]).filter(|it| is_set(control, it.1))
        {
            let (trigger, is_filtered) = (is_set(control, enable + 1), field(control, 11, 2) != 0);
            let tamper = Tamper { number, pin, trigger, is_filtered, erases: !is_set(control, 17 + 3 * number) };
            pins.push(pin);
            if !tamper.trips(edge, cx) {
                continue;
            }
            self.flags |= 1 << (FIRST_TAMPER + number);
            if tamper.erases {
                (BACKUP..self.wiring.length).step_by(4).for_each(|offset| self.registers.set(offset, 0));
            }
            if is_set(control, 7) {
                self.stamp();
            }
        }
        if self.registers.field(ENABLES) & STAMP != 0 {
            pins.push(self.wiring.timestamp_pin);
            if edge.is_some_and(|it| {
                it.pin == self.wiring.timestamp_pin && it.high != self.registers.is_set(STAMPS_FALLING)
            }) {
                self.stamp();
            }
        }
        cx.watch(&pins);
        wake(Waker::Rtc, self.interrupting() != 0, cx);
    }
}

impl Behaviour for CalendarRtc {
    fn read(&mut self, offset: u32, cx: &mut Context) -> u32 {
        match self.locate(offset) {
            ISR => self.status(cx),
            SR => self.flags,
            MISR => self.interrupting(),
            register if STAMPS.contains(&register) && self.flags & STAMP == 0 => 0,
            register => self.registers.get(register),
        }
    }

    fn steady_until(&self, _offset: u32, cx: &Context) -> Time {
        if cx.now < self.synchronised {
            return Time::ZERO;
        }
        let step = self.dividers()[0].saturating_sub(self.prescaled);
        self.ticker.after(step.min(self.wake_up_period().saturating_sub(self.into_wake_up))).unwrap_or(Time::NEVER)
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        let register = self.locate(offset);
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
            ISR => self.write_status(data),
            TAFCR | OR..SR => self.registers.write(register, data),
            TR | DR | PRER if !self.is_initialising => {}
            TR | DR | PRER | CALR | SHIFTR if self.keys != 2 => {}
            CR if self.keys != 2 && self.wiring.guards_calendar_only => {
                self.registers
                    .write(CR, Write { value: data.value & !CALENDAR_BITS, lanes: data.lanes & !CALENDAR_BITS });
            }
            _ if self.keys != 2 && !self.wiring.guards_calendar_only => {}
            SHIFTR => {
                self.registers.set(SSR, self.registers.get(SSR).wrapping_add(data.value & 0x7FFF));
                self.move_calendar(is_set(data.value, 31).into());
            }
            _ => {
                self.registers.write(register, data);
                if register == CR && field(data.value, 16, 2) != 0 {
                    self.move_calendar(if is_set(data.value, 16) { 3600 } else { -3600 });
                }
                if register == CR && field(data.value, 21, 2) != 0 {
                    cx.report_ignored("output pin");
                }
            }
        }
        self.into_wake_up *= u64::from(self.registers.field(ENABLES) & WAKE_UP != 0);
        self.watch_pins(None, cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        self.advance(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        if self.watch.was_reset(cx) {
            let (watch, ticker) = (self.watch.clone(), Ticker::starting(cx));
            *self = CalendarRtc { watch, ticker, ..CalendarRtc::new(self.wiring) };
            cx.watch(&[]);
        }
        let ticks = self.ticker.advance(cx);
        let events = self.count(ticks);
        self.flags |= events;
        if self.wake_up_clearing().is_some_and(|after| self.into_wake_up >= after) {
            self.flags &= !WAKE_UP;
        }
        self.awaited = 0;
        for (event, line) in (0..).zip(TRIGGERS) {
            self.awaited |= u32::from(cx.wires.triggers.is_awaited(Signal::new(cx.name, line))) << event;
            if is_set(events, event) {
                cx.pulse(line);
            }
        }
        wake(Waker::Rtc, self.interrupting() != 0, cx);
    }

    fn deadline(&self) -> Option<Time> {
        let awaited =
            self.registers.field(ENABLES) & (self.registers.field(INTERRUPT_ENABLES) & !self.flags | self.awaited);
        let alarm = (awaited & BOTH_ALARMS != 0 && !self.is_initialising)
            .then(|| (self.steps_to_event(awaited) * self.dividers()[0]).saturating_sub(self.prescaled));
        let clearing = self.wake_up_clearing().filter(|_| self.flags & WAKE_UP != 0);
        let wake_up = clearing.or((awaited & WAKE_UP != 0).then(|| self.wake_up_period()));
        let ticks = alarm.into_iter().chain(wake_up.map(|at| at.saturating_sub(self.into_wake_up))).min()?;
        self.ticker.after(ticks).filter(|&at| at < Time::NEVER)
    }

    fn on_edge(&mut self, edge: Edge, cx: &mut Context) {
        self.watch_pins(Some(edge), cx);
    }

    /// The alarms, the wake-up timer, and timestamps with tampering.
    fn interrupts(&self) -> Interrupts {
        let active = self.interrupting();
        Interrupts(u32::from(active & BOTH_ALARMS != 0) | (active & WAKE_UP) >> 1 | u32::from(active >= STAMP) << 2)
    }
}
