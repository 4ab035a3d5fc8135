//! What differs from one run of a real board to the next, drawn from a seed: RAM's noise, when interrupts strike, and
//! when the supply fails.
//!
//! Each reset from outside draws it afresh, so a run depends on the seed and not on how it was flashed.

use crate::device::RAM_BASE;
use crate::dice::Dice;
use crate::history::PowerCut;
use crate::machine::Machine;
use crate::observations::{Moment, ResetCause};
use crate::peripherals::Context;

/// A seed chooses one of these as its longest stall, in cycles.
const LONGEST_STALLS: [u32; 3] = [8, 32, 128];
/// Stalls take at most one cycle in so many, as a real chip's wait states might.
const CYCLES_PER_STALL: u64 = 8;
const MOST_CUTS: u32 = 3;
/// A cut comes within 2 to 2^this flash operations, so that both short and long jobs are cut.
const LONGEST_WAIT_BITS: u32 = 12;
/// An erase lasts far longer than a write, so one in this many is cut as well.
const ERASES_PER_CUT: u32 = 4;

/// Stalls the core now and then, which moves its instructions against the timers and so against the interrupts.
#[derive(Clone, PartialEq)]
pub struct Jitter {
    dice: Dice,
    longest: u32,
    /// The cycle up to which the time for stalls has been spent.
    spent_until: u64,
}

impl Jitter {
    /// How many cycles to stall for, at the cycle `now`.
    pub fn stall(&mut self, now: u64) -> u64 {
        let longest = u64::from(self.longest);
        self.spent_until = self.spent_until.max(now.saturating_sub(longest * CYCLES_PER_STALL));
        let stall = u64::from(self.dice.word()) % ((now - self.spent_until) / CYCLES_PER_STALL + 1);
        self.spent_until += stall * CYCLES_PER_STALL;
        stall
    }
}

#[derive(Clone, PartialEq)]
pub struct PowerCuts {
    dice: Dice,
    cuts_left: u32,
    operations_left: u32,
    /// Code in flash has used the flash controller, so this is the firmware and not a debugger's algorithm in RAM.
    is_firmware: bool,
    /// From a cut until the reset that it causes.
    is_cutting: bool,
}

impl PowerCuts {
    fn draw_wait(&mut self) {
        let bits = 1 + self.dice.below(LONGEST_WAIT_BITS).min(self.dice.below(LONGEST_WAIT_BITS));
        self.operations_left = self.dice.below(1 << bits);
    }
}

impl Context<'_> {
    /// Called at each write to the flash controller.
    pub fn note_flash_user(&mut self) {
        if let Some(cuts) = &mut self.wires.power_cuts {
            cuts.is_firmware |= self.pc < RAM_BASE && self.master == Some(crate::cpu::Master::Core);
        }
    }

    /// Changes bytes of flash, unless the supply fails meanwhile. Then only some of the bits change.
    pub fn change_flash(&mut self, address: u32, length: u32, is_erase: bool, change: impl FnMut(&mut [u8])) {
        let Some(cuts) = self.wires.power_cuts.as_mut().filter(|cuts| cuts.is_firmware) else {
            self.memory.change(address, length, change);
            return;
        };
        if cuts.is_cutting {
            return;
        }
        let is_due = cuts.operations_left == 0 || is_erase && cuts.dice.below(ERASES_PER_CUT) == 0;
        cuts.operations_left = cuts.operations_left.saturating_sub(1);
        let before = (is_due && cuts.cuts_left > 0).then(|| self.memory.bytes(address, length)).flatten();
        self.memory.change(address, length, change);
        let Some(before) = before else { return };
        // The supply may fail as the operation starts, at any point in it, or as it ends.
        let (progress, mut before) = (cuts.dice.below(4), before.into_iter());
        self.memory.change(address, length, |cells| {
            for (cell, old) in cells.iter_mut().zip(&mut before) {
                let [some, others, ..] = cuts.dice.word().to_le_bytes();
                let changed = [0, some & others, some | others, 0xFF][progress as usize];
                *cell = *cell & changed | old & !changed;
            }
        });
        (cuts.cuts_left, cuts.is_cutting) = (cuts.cuts_left - 1, true);
        cuts.draw_wait();
        self.wires.reset_request = Some(ResetCause::PowerOn);
        let moment = Moment { at: self.now, pc: self.pc };
        self.logs.recorder.incidents.power_cuts.push(PowerCut { moment, address, is_erase });
    }
}

impl Machine {
    /// Called at each reset. Returns whether a seeded cut of the supply caused it.
    pub(crate) fn vary(&mut self, cause: ResetCause) -> bool {
        let (options, device, now) = (self.options().clone(), self.device(), self.state.cpu.port.cycles());
        if matches!(cause, ResetCause::Debugger | ResetCause::Pin) {
            let mut dice = Dice(options.seed);
            let mut own_dice = || Dice(u64::from(dice.word()) << 32);
            let (mut noise, mut timing, mut supply) = (own_dice(), own_dice(), own_dice());
            if options.varies {
                let longest = timing.pick(&LONGEST_STALLS);
                self.state.cpu.port.jitter = Some(Jitter { dice: timing, longest, spent_until: now });
                self.with_soc(|soc| {
                    for (base, length) in device.rams_but(0..0) {
                        soc.memory.change(base, length, |cells| noise.fill(cells));
                    }
                });
            }
            if options.cuts_power {
                let cuts_left = 1 + supply.below(MOST_CUTS);
                let cuts =
                    PowerCuts { dice: supply, cuts_left, operations_left: 0, is_firmware: false, is_cutting: false };
                self.state.soc.wires.power_cuts.insert(cuts).draw_wait();
            }
        }
        self.state.soc.wires.power_cuts.as_mut().is_some_and(|cuts| std::mem::take(&mut cuts.is_cutting))
    }
}
