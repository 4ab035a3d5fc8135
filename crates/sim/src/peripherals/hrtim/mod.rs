//! The high-resolution timer (RM0440, "High-resolution timer"), for counters that run by themselves or that the master
//! resets. Unit 0 is the master, and timers A to F follow it.
//!
//! An output with one rise and one fall in each period costs nothing while it runs. Any other is played edge by edge.

mod events;

use self::events::{Action, Train};
use super::{Behaviour, Context, Field, Registers, Write, field, is_set};
use crate::device::{Fit, Spec};
use crate::pins::{Pulses, Signal, Wave};
use crate::signals::Interrupts;
use crate::time::Time;

const UNITS: usize = 7;
const STRIDE: u32 = 0x80;
// A unit's registers.
const MCR: u32 = 0x00;
const CR: u32 = 0x00;
const ISR: u32 = 0x04;
const ICR: u32 = 0x08;
const DIER: u32 = 0x0C;
const CNT: u32 = 0x10;
const PER: u32 = 0x14;
const REP: u32 = 0x18;
const CMP: [u32; 4] = [0x1C, 0x24, 0x28, 0x2C];
const CMP1_AND_REP: u32 = 0x20;
const DT: u32 = 0x38;
/// The first output's. Its reset register follows, and then the second output's two.
const SET: u32 = 0x3C;
const RSTR: u32 = 0x54;
const OUT: u32 = 0x64;
const PRELOADED: [u32; 13] = [DIER, PER, REP, CMP[0], CMP[1], CMP[2], CMP[3], DT, SET, 0x40, 0x44, 0x48, RSTR];
const PREEN: u32 = 27;
const DTEN: u32 = 8;
const UPDATED: u32 = 6;
// The common ones.
const CR1: u32 = 0x380;
const CR2: u32 = 0x384;
const COMMON_ISR: u32 = 0x388;
const COMMON_ICR: u32 = 0x38C;
const OENR: u32 = 0x394;
const ODISR: u32 = 0x398;
const DLLCR: u32 = 0x3CC;
const DLLRDY: u32 = 16;

const LINES: [[&str; 2]; UNITS - 1] =
    [["CHA1", "CHA2"], ["CHB1", "CHB2"], ["CHC1", "CHC2"], ["CHD1", "CHD2"], ["CHE1", "CHE2"], ["CHF1", "CHF2"]];
/// Each unit's registers, the bits in them that have no model, and what those are. The master lacks some of these.
const LEFT_OUT_OF_UNITS: [(&[u32], u32, &str); 8] = [
    (&[DIER], 0xFFFF_0000, "DMA"),
    (&[DIER], 0x5FA0, "interrupts of captures and outputs"),
    (&[SET, 0x40, 0x44, 0x48], 0x7_FFFF << 12, "external events and those of other timers"),
    (&[DT], 0x0200_0200, "negative dead time"),
    (&[0x5C, 0x60], !0, "captures"),
    (&[OUT], 0x40_0240, "chopper and delayed protection"),
    (&[0x68], 0x3F, "fault inputs"),
    (&[0x6C], !0, "up-down counting"),
];
const LEFT_OUT: [(Field, &str); 4] = [
    (Field::new(MCR, 6, 6), "interleaving and synchronisation"),
    (Field::new(CR2, 16, 6), "swapped outputs"),
    (Field::bit(0x390, DLLRDY), "calibration interrupt"),
    (Field::bit(0x3A0, 0), "burst mode"),
];
/// In a timer's CR: push-pull, interleaving, synchronisation, delayed compares, and updates by others than the master.
const LEFT_OUT_MODES: u32 = 0xF0F9_FDC0;

pub fn fit(spec: &'static Spec) -> Option<Fit> {
    let lines = ["MASTER", "TIMA", "TIMB", "TIMC", "TIMD", "TIME", "TIMF"];
    (spec.kind == "hrtim").then(|| Fit::new(Hrtim::default()).interrupts(&lines))
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Unit {
    /// Since its cycle began.
    ticks: u64,
    /// Those that have ended since its last repetition event.
    cycles: u64,
    /// Its outputs, before dead time and polarity.
    levels: [bool; 2],
}

#[derive(Clone, Default, PartialEq)]
pub struct Hrtim {
    /// As written, and as in force.
    written: Registers,
    active: Registers,
    units: [Unit; UNITS],
    clock_hz: u32,
    /// The tick that it has caught up to, and the next at which it must run.
    tick: u64,
    due: Option<u64>,
}

impl Hrtim {
    fn get(&self, unit: usize, register: u32) -> u32 {
        self.active.get(STRIDE * unit as u32 + register)
    }

    /// A cycle of the clock has two to the power of this many ticks: 32, or as many as a wave's rate has room for.
    fn resolution(&self) -> u32 {
        self.clock_hz.leading_zeros().min(5)
    }

    fn tick_hz(&self) -> u32 {
        self.clock_hz << self.resolution()
    }

    fn holds_updates(&self, unit: usize) -> bool {
        is_set(self.active.get(CR1), unit as u32)
    }

    fn stale(&self, unit: usize) -> impl Iterator<Item = u32> {
        let offsets = PRELOADED.into_iter().map(move |register| STRIDE * unit as u32 + register);
        offsets.filter(|&offset| self.written.get(offset) != self.active.get(offset))
    }

    fn load(&mut self, unit: usize) {
        self.stale(unit).collect::<Vec<_>>().into_iter().for_each(|at| self.active.set(at, self.written.get(at)));
        self.active.set_bit(STRIDE * unit as u32 + ISR, UPDATED, true);
    }

    /// An output's level after so many ticks. Only the last events matter, since each toggle is a deadline.
    fn level_after(&self, unit: usize, output: usize, ticks: u64) -> bool {
        let (actions, level) = (self.actions(unit, output), self.units[unit].levels[output]);
        let Some(last) = actions.iter().filter_map(|action| action.train.last(ticks)).max() else { return level };
        let latest = || actions.iter().filter(|action| action.train.last(ticks) == Some(last));
        if latest().any(|action| action.sets && action.resets) { !level } else { latest().all(|action| action.sets) }
    }

    fn pass(&mut self, ticks: u64) {
        let (mut units, mut flags) = (self.units, [0; UNITS]);
        for (index, unit) in units.iter_mut().enumerate() {
            if index > 0 {
                unit.levels = [0, 1].map(|output| self.level_after(index, output, ticks));
            }
            flags[index] = self.flags(index).map(|(bit, train)| u32::from(train.next <= ticks) << bit).sum();
            if let Some(cycle) = self.cycle(index) {
                unit.ticks = (cycle.period - cycle.next + ticks) % cycle.period;
                unit.cycles = (unit.cycles + cycle.count(ticks)) % (u64::from(self.get(index, REP) & 0xFF) + 1);
            }
        }
        self.units = units;
        for (unit, flags) in flags.into_iter().enumerate() {
            self.active.set(STRIDE * unit as u32 + ISR, self.get(unit, ISR) | flags);
            if is_set(flags, UPDATED) {
                self.load(unit);
            }
        }
    }

    /// What a pin does from now on, and after how many ticks that must be worked out again.
    fn wave(&self, unit: usize, output: usize) -> (Wave, Option<u64>) {
        let settings = self.get(unit, OUT);
        let is_inverted = is_set(settings, 1 + 16 * output as u32);
        if !is_set(self.active.get(OENR), (2 * (unit - 1) + output) as u32) {
            return (Wave::Level(is_set(settings, 3 + 16 * output as u32) != is_inverted), None);
        }
        // With dead time, the second output is the opposite of the first.
        let (source, is_opposite) = if is_set(settings, DTEN) { (0, output == 1) } else { (output, false) };
        let delay = if is_set(settings, DTEN) { self.dead_times(unit)[output] } else { 0 };
        let (mut actions, level) = (self.actions(unit, source), self.units[unit].levels[source]);
        actions.sort_by_key(|action| action.train.next);
        if let [first, second] = actions[..]
            && (first.sets, first.resets, second.sets, second.resets) == (!level, level, level, !level)
            && (first.train.period == second.train.period && first.train.next != second.train.next)
            && self.clock_hz > 0
        {
            let Train { period, .. } = first.train;
            let [rise, fall] =
                if level == is_opposite { [first, second] } else { [second, first] }.map(|it| it.train.next);
            let (start, width) =
                ((self.tick + rise + delay) % period, ((fall + period - rise) % period).saturating_sub(delay));
            let pulses = Pulses { hz: self.tick_hz(), period, start, width, active_high: !is_inverted };
            return (if width == 0 { Wave::Level(is_inverted) } else { Wave::Pulses(pulses) }, None);
        }
        let changes = |action: &&Action| if level { action.resets } else { action.sets };
        (Wave::Level(level ^ is_opposite ^ is_inverted), actions.iter().find(changes).map(|action| action.train.next))
    }

    /// Sets the pins' waves, and finds the next event that cannot wait for an access.
    fn plan(&mut self, cx: &mut Context) {
        let mut events = Vec::new();
        for unit in 0..UNITS {
            let awaited =
                self.get(unit, DIER) & !self.get(unit, ISR) | u32::from(self.stale(unit).count() > 0) << UPDATED;
            events.extend(self.flags(unit).filter(|&(bit, _)| is_set(awaited, bit)).map(|(_, train)| train.next));
            for (output, line) in unit.checked_sub(1).into_iter().flat_map(|timer| LINES[timer].into_iter().enumerate())
            {
                let (wave, change) = self.wave(unit, output);
                cx.pins.set_wave(Signal::new(cx.name, line), wave);
                events.extend(change);
            }
        }
        self.due = events.into_iter().min().map(|ticks| self.tick + ticks);
    }

    fn write_unit(&mut self, unit: usize, register: u32, data: Write, cx: &mut Context) {
        let base = STRIDE * unit as u32;
        for (_, _, mode) in LEFT_OUT_OF_UNITS.iter().filter(|row| row.0.contains(&register) && data.value & row.1 != 0)
        {
            cx.report_unmodelled(mode);
        }
        match register {
            ISR => {}
            ICR => self.active.set(base + ISR, self.get(unit, ISR) & !data.value),
            CNT => self.units[unit].ticks = self.span(unit, data.value),
            CMP1_AND_REP => {
                self.write_unit(unit, CMP[0], Write { value: data.value & 0xFFFF, lanes: !0 }, cx);
                self.write_unit(unit, REP, Write { value: data.value >> 16, lanes: !0 }, cx);
            }
            _ => {
                let is_for_output = unit > 0 && (SET..SET + 16).contains(&register);
                // Its lowest bit sets or resets the output at once.
                if is_for_output && is_set(data.value, 0) {
                    self.units[unit].levels[(register - SET) as usize / 8] = (register - SET).is_multiple_of(8);
                }
                let value = data.merge(self.written.get(base + register)) & !u32::from(is_for_output);
                self.written.set(base + register, value);
                if !PRELOADED.contains(&register) || !is_set(self.get(unit, CR), PREEN) {
                    self.active.set(base + register, value);
                }
            }
        }
        if register == CR && unit > 0 && data.value & LEFT_OUT_MODES != 0 {
            cx.report_unmodelled("choice of mode");
        }
    }
}

impl Behaviour for Hrtim {
    fn read(&mut self, offset: u32, _cx: &mut Context) -> u32 {
        let unit = (offset / STRIDE) as usize;
        match offset % STRIDE {
            _ if unit >= UNITS => self.active.get(offset),
            ISR if unit > 0 => {
                let [first, second] = self.units[unit].levels.map(u32::from);
                self.get(unit, ISR) | first << 20 | second << 21
            }
            ISR => self.get(unit, ISR),
            CNT => {
                ((self.units[unit].ticks << 5) >> self.resolution() >> field(self.get(unit, CR), 0, 3)) as u32 & 0xFFFF
            }
            _ => self.written.get(offset),
        }
    }

    fn write(&mut self, offset: u32, data: Write, cx: &mut Context) {
        cx.report_if_set(&LEFT_OUT, offset, data);
        match offset {
            ..CR1 => self.write_unit((offset / STRIDE) as usize, offset % STRIDE, data, cx),
            CR2 => {
                (0..UNITS).filter(|&unit| is_set(data.value, unit as u32)).for_each(|unit| self.load(unit));
                (0..UNITS)
                    .filter(|&unit| is_set(data.value, 8 + unit as u32))
                    .for_each(|unit| self.units[unit].ticks = 0);
            }
            COMMON_ISR => {}
            COMMON_ICR => self.active.set(COMMON_ISR, self.active.get(COMMON_ISR) & !data.value),
            OENR => self.active.set(OENR, self.active.get(OENR) | data.value),
            ODISR => self.active.set(OENR, self.active.get(OENR) & !data.value),
            _ => self.active.write(offset, data),
        }
        if offset == DLLCR && data.value & 3 != 0 {
            self.active.set_bit(COMMON_ISR, DLLRDY, true);
        }
        // A timer that the master resets stands still until that counts.
        let is_left_out = |unit| self.is_counting(unit) && self.cycle(unit).is_none() && self.get(unit, PER) != 0;
        if (0..UNITS).any(|unit| is_left_out(unit) && (self.is_counting(0) || field(self.get(unit, RSTR), 4, 5) == 0)) {
            cx.report_unmodelled("single shots and resets by other events than the master's");
        }
        self.plan(cx);
    }

    fn reset(&mut self, cx: &mut Context) {
        let mut registers = Registers::open(STRIDE * (UNITS as u32 + 1));
        (0..UNITS as u32).for_each(|unit| registers.set(STRIDE * unit + PER, 0xFFDF));
        *self = Hrtim { written: registers.clone(), active: registers, ..Hrtim::default() };
        self.plan(cx);
    }

    fn advance(&mut self, cx: &mut Context) {
        let (tick, is_running) = (cx.now.cycles(self.tick_hz()), (0..UNITS).any(|unit| self.is_counting(unit)));
        if tick > self.tick && is_running {
            self.pass(tick - self.tick);
        }
        self.tick = tick;
        let is_retuned = cx.clock_hz != self.clock_hz;
        if is_retuned {
            let old = self.resolution();
            self.clock_hz = cx.clock_hz;
            let new = self.resolution();
            self.units.iter_mut().for_each(|unit| unit.ticks = (unit.ticks << new) >> old);
            self.tick = cx.now.cycles(self.tick_hz());
        }
        if is_retuned || self.due.is_some_and(|due| due <= tick) {
            self.plan(cx);
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.due.filter(|_| self.clock_hz > 0).map(|due| Time::of_cycles(due, self.tick_hz()))
    }

    fn interrupts(&self) -> Interrupts {
        Interrupts(
            (0..UNITS).map(|unit| u32::from(self.get(unit, ISR) & self.get(unit, DIER) & 0xFFFF != 0) << unit).sum(),
        )
    }
}
