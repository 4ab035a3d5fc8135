//! The use of peripherals and modes that have no model, and whether the firmware is waiting on them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use super::{Moment, Recorder};
use crate::time::Time;

/// Firmware is polling once it has made this many reads that told it nothing new, each soon after the one before.
const POLL_READS: u64 = 16;
const POLL_GAP: Time = Time::from_micros(20_000);
/// A loop with a long delay in it is polling after this many such reads, if it uses no other peripheral between them.
const SLOW_POLL_READS: u64 = 3;
/// A working bus is polled during each byte, so firmware is waiting for an absent device only after this long.
const DEVICE_WAIT: Time = Time::from_micros(50_000);
/// A polling loop may look at several registers in turn.
const POLLED_REGISTERS: usize = 8;

/// What firmware expects outside the chip, where the board has nothing. The chip's own side has a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absent {
    /// On an I2C, SPI or CAN bus.
    Slave,
    Sdram,
    /// On another bank of the memory controller.
    ParallelDevice,
    Card,
    Phy,
    UsbDevice,
    Modulator,
}

/// In the order of the variants.
const ABSENT: [(Absent, &str); 7] = [
    (Absent::Slave, "slave device"),
    (Absent::Sdram, "SDRAM chip"),
    (Absent::ParallelDevice, "memory or display"),
    (Absent::Card, "card"),
    (Absent::Phy, "PHY"),
    (Absent::UsbDevice, "plugged-in device"),
    (Absent::Modulator, "microphone or modulator"),
];

/// Something that the simulator lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    /// Such as `USB` or `TIM3`.
    pub peripheral: &'static str,
    /// The mode that its model leaves out, or `None` if it has no model at all.
    pub mode: Option<&'static str>,
    /// Whether firmware can wait for ever because of it. Dead time, for one, only changes what the pins show.
    pub can_block: bool,
}

impl Gap {
    pub const fn whole(peripheral: &'static str) -> Gap {
        Gap { peripheral, mode: None, can_block: true }
    }

    pub const fn lacking(peripheral: &'static str, absent: Absent) -> Gap {
        Gap { peripheral, mode: Some(ABSENT[absent as usize].1), can_block: true }
    }

    pub fn absent(&self) -> Option<Absent> {
        ABSENT.into_iter().find(|(_, name)| self.mode == Some(name)).map(|(absent, _)| absent)
    }

    pub fn is_absent_device(&self) -> bool {
        self.absent().is_some()
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.peripheral)?;
        self.mode.map_or(Ok(()), |mode| write!(f, " {mode}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Polling {
    No,
    /// The firmware is reading it over and over, or was when the core halted.
    Now,
    /// It did so, and stopped without having seen a change.
    GaveUp,
}

/// The accesses to a peripheral that has no model, or to one that is set to a mode that its model leaves out.
/// A debugger's reads are not counted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unmodelled {
    pub gap: Gap,
    pub reads: u64,
    pub writes: u64,
    /// The address and simulated time of the last access.
    pub address: u32,
    pub last_at: Time,
    /// The last instruction that used it. `None` if only a debugger or DMA did.
    pub pc: Option<u32>,
    pub polling: Polling,
    /// Whether the last access was a read.
    pub ended_in_read: bool,
    /// The firmware has since written to another peripheral, apart from those that an error handler might use.
    pub moved_on: bool,
}

impl Unmodelled {
    /// The firmware has jumped to the loop that stands in for the boot ROM.
    pub(crate) fn bootloader(Moment { at, pc }: Moment) -> Unmodelled {
        Unmodelled {
            gap: Gap::whole("ST's bootloader"),
            reads: 1,
            writes: 0,
            address: pc,
            last_at: at,
            pc: Some(pc),
            polling: Polling::Now,
            ended_in_read: true,
            moved_on: false,
        }
    }
}

#[derive(Clone)]
struct Entry {
    used: Unmodelled,
    /// The addresses read lately, each with the value that it gave.
    seen: Vec<(u32, u32)>,
    unchanged_reads: u64,
    /// In run time.
    last_read: Time,
    /// When the unchanged reads began.
    first_read: Time,
    /// The unchanged reads that came after a long gap with nothing else done, and the latest such gap.
    slow_reads: u64,
    slow_gap: Time,
}

impl Entry {
    fn read(&mut self, address: u32, value: u32, run_time: Time) {
        self.used.reads += 1;
        let pause = run_time - std::mem::replace(&mut self.last_read, run_time);
        if pause > POLL_GAP {
            self.unchanged_reads = 0;
        }
        if self.used.moved_on || !self.seen.contains(&(address, value)) {
            self.slow_reads = 0;
        } else if pause > POLL_GAP {
            (self.slow_reads, self.slow_gap) = (self.slow_reads + 1, pause);
        }
        match self.seen.iter_mut().find(|(known, _)| *known == address) {
            Some((_, old)) if *old == value => self.unchanged_reads += 1,
            Some((_, old)) => (*old, self.unchanged_reads, self.used.polling) = (value, 0, Polling::No),
            None => {
                self.seen.truncate(POLLED_REGISTERS - 1);
                self.seen.insert(0, (address, value));
            }
        }
        if self.unchanged_reads <= 1 {
            self.first_read = run_time;
        }
        if self.is_polling() {
            self.used.polling = Polling::GaveUp;
        }
    }

    fn is_polling(&self) -> bool {
        let gap = self.used.gap;
        let is_long_enough = !gap.is_absent_device() || self.last_read - self.first_read >= DEVICE_WAIT;
        gap.can_block && self.unchanged_reads >= POLL_READS && is_long_enough
    }

    fn is_polling_slowly(&self, run_time: Time) -> bool {
        let Unmodelled { gap, moved_on, .. } = self.used;
        let is_due_again = run_time - self.last_read <= self.slow_gap + POLL_GAP;
        gap.can_block && !gap.is_absent_device() && !moved_on && self.slow_reads >= SLOW_POLL_READS && is_due_again
    }

    fn write(&mut self) {
        self.used.writes += 1;
        (self.unchanged_reads, self.slow_reads) = (0, 0);
        self.seen.clear();
    }
}

#[derive(Clone, Default)]
pub struct UnmodelledLog(BTreeMap<Gap, Entry>);

impl UnmodelledLog {
    pub fn list(&self, run_time: Time) -> Vec<Unmodelled> {
        let describe = |entry: &Entry| {
            let goes_on =
                entry.is_polling() && run_time - entry.last_read <= POLL_GAP || entry.is_polling_slowly(run_time);
            let polling = if goes_on { Polling::Now } else { entry.used.polling };
            Unmodelled { polling, ..entry.used.clone() }
        };
        let mut list: Vec<Unmodelled> = self.0.values().map(describe).collect();
        list.sort_by_key(|used| Reverse(used.last_at));
        list
    }
}

impl Recorder {
    pub fn note_firmware_write(&mut self, peripheral: &str) {
        /// What reports an error, blinks an LED or keeps the chip alive.
        const HOUSEKEEPING: [&str; 6] = ["GPIO", "ART", "RCC", "FLASH", "PWR", "WDG"];
        for Entry { used, .. } in self.unmodelled.0.values_mut().filter(|entry| !entry.used.moved_on) {
            used.moved_on = used.gap.peripheral != peripheral && !HOUSEKEEPING.iter().any(|it| peripheral.contains(it));
        }
    }

    /// Notes reads, each the same as the last, that a skipped loop would have made.
    pub fn note_repeated_reads(&mut self, gap: Gap, reads: u64) {
        if let Some(entry) = self.unmodelled.0.get_mut(&gap) {
            entry.used.reads += reads;
            entry.unchanged_reads += reads;
        }
    }

    /// Notes a read that gave `value`, or with `None` a write.
    pub fn note_unmodelled(&mut self, gap: Gap, address: u32, value: Option<u32>, pc: Option<u32>, now: Time) {
        let entry = self.unmodelled.0.entry(gap).or_insert_with(|| Entry {
            used: Unmodelled {
                gap,
                reads: 0,
                writes: 0,
                address,
                last_at: now,
                pc,
                polling: Polling::No,
                ended_in_read: false,
                moved_on: false,
            },
            seen: Vec::new(),
            unchanged_reads: 0,
            last_read: Time::ZERO,
            first_read: Time::ZERO,
            slow_reads: 0,
            slow_gap: Time::ZERO,
        });
        (entry.used.address, entry.used.last_at, entry.used.pc) = (address, now, pc.or(entry.used.pc));
        match value {
            Some(value) => entry.read(address, value, self.run_clock.at(now)),
            None => entry.write(),
        }
        (entry.used.ended_in_read, entry.used.moved_on) = (value.is_some(), false);
    }
}
